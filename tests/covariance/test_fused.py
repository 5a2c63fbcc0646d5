"""The quick pass, on NumPy and compiled, gives the general pass's errors."""

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline.covariance import clustered, fused, heteroskedastic

ERRORS = ["hc0", "hc1", "hc2", "hc3", "cr1:g", "cr1:g,h", "cr1:many"]
MODELS = [
    (fitline.ols, "y ~ w + x + z + u + I(2 * w)"),
    (fitline.ols, "y ~ 0 + x + offset(w)"),
    (fitline.ols, "y ~ w + x + z + u | h"),
    (fitline.iv, "y ~ w | x ~ z + u"),
    (fitline.iv, "y ~ 1 | x + w ~ z + u + v"),
    (fitline.iv, "y ~ w | h | x ~ z"),
]


def table(rows=1500):
    random = np.random.default_rng(0)
    z, u, v, shared = random.normal(size=(4, rows))
    data = pd.DataFrame({"z": z.astype(np.float32), "u": u + 100, "v": np.rint(3 * v).astype(int)})
    data["x"], data["w"] = z + u + shared, v - z + random.normal(size=rows)
    data["y"] = 50 + data["x"] + shared + random.normal(size=rows) * (1 + np.abs(z))
    data["weight"] = random.uniform(0, 2, rows).round(1)
    return data.assign(
        g=random.integers(40, size=rows),
        h=random.integers(25, size=rows),
        many=random.integers(900, size=rows),
    )


def figures(fit):
    found = [*np.ravel(fit.vcov), fit.f_statistic, fit.digits]
    if hasattr(fit, "first_stage"):
        found += [value for stage in fit.first_stage.values() for value in (*stage.se, stage.conditional_f)]
        found += [fit.wu_hausman.statistic, *np.ravel(len(fit.first_stage) > 1 or fit.anderson_rubin)]
    return np.array(found, float)


def general(monkeypatch):
    for module in (clustered, heteroskedastic):
        monkeypatch.setattr(module, "fused", lambda *_, **__: None)


@pytest.fixture(params=[False, True], ids=["numpy", "compiled"])
def passes(request, monkeypatch):
    """It has an entry for each quick pass."""
    made = []
    monkeypatch.setattr(fused, "worth_compiling", lambda *_: made.append(1) or request.param)
    return made


@pytest.mark.filterwarnings("ignore:Aliased")
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("function", "formula"), MODELS)
def test_one_pass_gives_the_same_figures(function, formula, gaps, passes, monkeypatch):
    data, options = table(), {"weights": "weight"} if gaps else {}
    if gaps:
        data.loc[::7, "x"] = np.nan
        data.loc[data["g"] == 3, "weight"] = 0.0
    errors = [se for se in ERRORS if not ("| h" in formula and se in ("hc2", "hc3"))]
    quick = [figures(function(formula, data, se=se, **options)) for se in errors]
    assert len(passes) == len(errors)
    general(monkeypatch)
    for se, found in zip(errors, quick, strict=True):
        expected = figures(function(formula, data, se=se, **options))
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14, err_msg=se)


@pytest.mark.parametrize("se", ["hc1", "hc3"])
def test_a_row_of_leverage_one_is_still_noticed(se, passes):
    fit = fitline.ols("y ~ x + own", table().assign(own=np.arange(1500) == 700).astype(float), se=se)
    assert passes
    assert any("1 row has leverage 1" in note for note in fit.notes)


@pytest.mark.parametrize("se", ["hc1", "cr1:g,many"])
def test_batches_with_their_own_labels_add_up(se, passes, monkeypatch):
    import dask.dataframe

    data = table().astype({"g": str, "many": str})
    parts = dask.dataframe.from_pandas(data, npartitions=4)
    found = figures(fitline.iv("y ~ w | x ~ z + u", parts, se=se))
    general(monkeypatch)
    expected = figures(fitline.iv("y ~ w | x ~ z + u", data, se=se))
    digits = 10
    np.testing.assert_allclose(np.delete(found, digits), np.delete(expected, digits), rtol=1e-9)
