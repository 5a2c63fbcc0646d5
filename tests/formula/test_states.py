import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline import FitlineError
from fitline.data.batch import Batch
from fitline.formula.learn import checked_design, span_is_learned, states_from_version_1
from fitline.formula.terms import terms_with_kinds

X = np.arange(1.0, 21.0)
TERMS = terms_with_kinds("y ~ poly(x, 2) + abs(scale(center(x)))", {})
STATES = fitline.ols(TERMS.formula, {"x": X, "y": np.sin(X)})._model.design.states


def columns(design):
    return design.block(Batch(0, len(X), {"x": X}), None, response=False).dense()


def test_states_are_plain_json():
    assert json.loads(json.dumps(STATES, allow_nan=False)) == STATES
    assert STATES["center(x)"] == {"mean": 10.5}


def test_version_1_kept_one_state_for_each_argument():
    spreads = {
        "x": {"mean": 1.0, "sd": 2.0, "centres": [0.5, 0.0, 9.0], "norms": [1.0, 2.0, 4.0, 9.0]},
        "center(x)": {"mean": 3.0, "sd": 4.0, "centres": [], "norms": []},
    }
    t = (X - 1) / 2
    expected = [X**0, (t - 0.5) / 2, (t * (t - 0.5) / 2 - 2) / 4, abs(X - 4) / 4]
    assert np.array_equal(columns(checked_design(TERMS, {}, states_from_version_1(TERMS, spreads))), expected)


@pytest.mark.parametrize(
    "damage", [{"sd": 0}, {"mean": None}, {"mean": 10**400}, {"norms": [1, 1]}, {"centres": [[1], [2]]}]
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(FitlineError, match=r"poly\(x, 2\) learned is missing or damaged"):
        checked_design(TERMS, {}, {**STATES, "poly(x, 2)": {**STATES["poly(x, 2)"], **damage}})


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["mean", "sd"]), inner),
    max_leaves=5,
)


@given(st.sampled_from([(key, field) for key in STATES for field in [None, *STATES[key]]]), anything)
def test_any_state_gives_finite_columns_or_is_refused(place, value):
    key, field = place
    assert np.isfinite(columns(checked_design(TERMS, {}, STATES))).all()
    try:
        found = columns(
            checked_design(TERMS, {}, {**STATES, key: {**STATES[key], field: value} if field else value})
        )
    except FitlineError:
        return
    assert found.shape == (4, len(X))
    assert np.isfinite(found).all()


@pytest.mark.parametrize(
    ("formula", "learned"),
    [
        ("y ~ poly(center(x), 2) * scale(z)", False),
        ("y ~ poly(x, 2, raw=True) - 1", False),
        ("y ~ center(x) - 1", True),
        ("y ~ center(x):z", True),
        ("y ~ abs(center(x))", True),
        ("scale(y) ~ x", True),
    ],
)
def test_whether_the_span_is_learned(formula, learned):
    assert span_is_learned(terms_with_kinds(formula, {})) is learned
