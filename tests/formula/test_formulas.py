import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline import FitlineError

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

R = json.loads(Path(__file__).with_name("reference.json").read_text())
DATA = pl.DataFrame(R["data"])
DATED = DATA.with_columns(day=(pl.int_range(pl.len()) * 7 + 18_262).cast(pl.Date))


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_agrees_with_r(case):
    fit = fitline.ols(case["formula"], DATA)
    assert fit.coef == pytest.approx(np.array(case["coef"], float), rel=1e-9, nan_ok=True)
    assert fit.se == pytest.approx(np.array(case["se"], float), rel=1e-9, nan_ok=True)
    assert (fit.sigma, fit.log_likelihood) == pytest.approx(
        (case["sigma"], case["log_likelihood"]), rel=1e-11
    )
    assert fit.predict_interval(DATA[[2, 49]]).to_numpy() == pytest.approx(
        np.array(case["interval"]), rel=1e-9
    )


@pytest.mark.parametrize("right", ["x * a + np.log(x)", "center(x) * b + I(z**2)", "0 + a + a:x", "a * b"])
def test_spans_what_formulaic_spans(right):
    from formulaic import model_matrix

    design = model_matrix(right, DATA.to_pandas()).to_numpy(float)
    fitted = design @ np.linalg.lstsq(design, DATA["y"].to_numpy())[0]
    assert fitline.ols(f"y ~ {right}", DATA).predict(DATA) == pytest.approx(fitted, rel=1e-10)


def test_names_of_terms():
    data = DATA.rename({"u": "year built"})
    fit = fitline.ols('y ~ x * b + `year built` + C(a, ref="q") + z**2', data)
    assert fit.terms == ["Intercept", "x", "b[n]", "year built", "C(a)[p]", "C(a)[r]", "z**2", "x:b[n]"]
    assert fit.baselines == {"b": "m", "C(a)": "q"}
    assert fit["z ^ 2"] == fit["z**2"]


def test_levels_follow_declared_then_numeric_order():
    data = pd.DataFrame({"y": np.arange(9.0) ** 2, "k": [10, 9, 2] * 3})
    data["g"] = pd.Categorical(["lo", "hi", "mid"] * 3, ["unused", "lo", "mid", "hi"])
    data["flag"] = data.k > 5
    assert fitline.ols("y ~ g", data).terms[1:] == ["g[mid]", "g[hi]"]
    assert fitline.ols("y ~ C(k, ref=9)", data).terms[1:] == ["C(k)[2]", "C(k)[10]"]
    assert fitline.ols("y ~ flag", data).terms[1:] == ["flag[True]"]
    assert fitline.ols("y ~ k + C(k)", data).aliased == ["C(k)[10]"]


def test_thousands_of_terms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2200, 2000))
    data = {f"v{k}": X[:, k] for k in range(2000)} | {"y": X.sum(axis=1) + rng.normal(size=2200)}
    right = " + ".join(list(data)[:-1])
    assert fitline.ols(f"y ~ {right}", data).coef[1:].mean() == pytest.approx(1, abs=0.01)
    assert fitline.ols(f"y ~ I({right})", data).coef[1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + * z", r"unexpected '\*'.\n    y ~ x \+ \* z\n            \^"),
        ("y ~ (x + z", "closing bracket"),
        ("y = x", "no ~"),
        ("~ x", "no response"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ lg(x)", "Did you mean 'log'"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ x + y", "both sides"),
        ("y ~ 0", "no terms"),
        ("a ~ x", "'a' holds text"),
        ("y ~ log(a)", "'a' holds text"),
        ("y ~ C(a, ref='zz')", "no level 'zz'"),
        ("y ~ C(a, rf='q')", "does not take"),
        ("y ~ poly(x, 0)", "degree"),
        ("y ~ poly(x, 2.5)", "degree must be a whole number"),
        ("y ~ poly(x, 2, raw=3)", "raw must be True or False"),
        ("y ~ log(poly(x, 2))", "several columns"),
        ("y ~ center(x, 2)", r"does not take 2.(.|\n)*Write center\(x\)"),
        ("y ~ standardize(x)", "Did you mean 'scale'"),
        ("y ~ poly(I(0 * x), 2)", "no spread"),
        ("y ~ poly(I(z / abs(z)), 2)", "too few distinct"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nests"),
        ("y ~ " + " * ".join(f"I(x + {k})" for k in range(40)), "more than 100,000 terms"),
        ("y ~ print(1)", "no function"),
        ("y ~ I(__import__('os').getcwd())", "unexpected"),
    ],
)
def test_faults_are_named(formula, message, capsys):
    with pytest.raises(FitlineError, match=message):
        fitline.ols(formula, DATA)
    assert capsys.readouterr().out == ""


def test_a_column_named_like_code_is_a_column(capsys):
    fit = fitline.ols("y ~ .", DATA.select("y", "x", "z").rename({"x": "print(1)", "z": "a`b"}))
    assert fit.terms == ["Intercept", "print(1)", "a`b"]
    assert capsys.readouterr().out == ""


PIECES = [
    *"xzaby+-*/:^(),.~01` <>=!&|[]",
    *re.findall(r"\S+", "ns( bs( cut( offset( factor( month( hour( c( knots= boundary= == %in% pi day Inf"),
    *re.findall(r"\S+", "** 2 1e999 I( C( log( poly( scale( center( raw= ref= 'p'"),
]
SHAPES = ["0", "3", "4", "knots=[2]", "[-Inf, 1, Inf]", "4, boundary=[0, 1]", "knots=[1e999]", "x"]
expressions = st.recursive(
    st.sampled_from([*"xzab012.", "0.5", "1e999", "`u`", "pi", "day", "'p'", "'2020-06-01'", "[2, 5]"]),
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from([*"+-*/:^<>&|", "==", "!=", " in "]), inner),
        st.builds(
            "{}({})".format,
            st.sampled_from(["!", "offset", "factor", "month", "year", "asinh", "floor"]),
            inner,
        ),
        st.builds("{}({}, {})".format, st.sampled_from(["ns", "bs", "cut"]), inner, st.sampled_from(SHAPES)),
        st.builds(
            "{}({})".format, st.sampled_from(["", "-", "I", "C", "log", "exp", "scale", "center"]), inner
        ),
        st.builds("poly({}, {}, raw={})".format, inner, st.integers(0, 4), st.booleans()),
    ),
    max_leaves=7,
)


def assert_usable(fit):
    assert np.isfinite(fit.predict(DATED)).all()
    assert json.dumps(fit.to_dict(), allow_nan=False)


# Each of these is finite on every row, varies, and has many distinct values.
sound_numbers = st.recursive(
    st.sampled_from(["x", "z", "u"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["center({})", "scale({})", "I(2 * {} + 1)", "sin({})", "abs({})"]), inner
    ),
    max_leaves=3,
)
sound_terms = (
    sound_numbers
    | st.sampled_from(["a", "b", "C(a)", "quarter(day)", "I(a == 'p' | x > 4)"])
    | st.builds("{}({}, 4)".format, st.sampled_from(["ns", "bs", "cut"]), sound_numbers)
    | st.builds("poly({}, {}, raw={})".format, sound_numbers, st.integers(1, 3), st.booleans())
)


@settings(max_examples=300)
@given(
    st.builds("{} {} {}".format, sound_terms, st.sampled_from([*"+*:/"]), sound_terms),
    st.just("y") | expressions,
    expressions | st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
)
def test_any_formula_fits_or_is_refused(sound, left, right):
    assert_usable(fitline.ols(f"y ~ {sound}", DATED))
    try:
        fit = fitline.ols(f"{left} ~ {right}", DATED)
    except FitlineError:
        return
    assert_usable(fit)


@settings(max_examples=200)
@given(
    expressions | st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
    st.sampled_from(["where", "weights"]),
)
def test_any_condition_or_weight_is_used_or_refused(text, option):
    try:
        fit = fitline.ols("y ~ x", DATED, **{option: text})
    except FitlineError:
        return
    assert_usable(fit)
