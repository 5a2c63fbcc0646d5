"""Inputs on which other regression tools go wrong. The values are from R or exact arithmetic."""

import numpy as np
import pandas as pd
import pytest

import fitline
from fitline import FitlineError, FitlineWarning


@pytest.fixture
def d(twelve):
    return twelve.to_pandas()


def near(value):
    return pytest.approx(value, rel=5e-8)


def test_units_and_offsets(d):
    i = d.x - 1
    k = i % 2
    assert fitline.ols(np.column_stack([1e6 * d.x, k]), 100 * k + 2 * d.x + d.z).coef[2] == near(100.323810)
    assert fitline.ols("y ~ x + I(1e-6 * z)", d).coef[2] == near(1322054.70)
    assert fitline.ols(1.8e9 + i, d.y).coef[1] == near(2.58041958)
    assert fitline.ols(1.8e12 + 60000 * i, d.y).coef[1] == near(4.3006993e-5)
    assert fitline.ols(1.8e15 + i, d.y).coef[1] == near(2.58041958)


@pytest.mark.parametrize(("unit", "per_day"), [("D", 1), ("s", 86400), ("ms", 86400e3)])
def test_dates_have_a_slope_per_day(d, unit, per_day):
    fit = fitline.ols("y ~ t", d.assign(t=pd.Timestamp("2027-01-01") + pd.to_timedelta(d.x, unit=unit)))
    assert fit.coef[1] == pytest.approx(369 / 143 * per_day, rel=1e-13)
    assert "per day" in str(fit)


@pytest.mark.parametrize("dtype", [int, np.float32, np.int16])
def test_raw_cubic_in_years(d, dtype):
    fit = fitline.ols("y ~ year + year^2 + year^3", d.assign(year=(2009 + d.x).astype(dtype)))
    assert fit.coef[3] == near(0.0126910127)


def test_float32_rows():
    j = np.arange(200_000)
    X = np.column_stack([2000 + j % 20, j % 7]).astype(np.float32)
    assert fitline.ols(X, 1 + 2 * X[:, 0] + 5 * X[:, 1]).coef == pytest.approx([1, 2, 5], rel=1e-13)


def test_the_later_of_collinear_terms_is_aliased(d):
    with pytest.warns(FitlineWarning, match=r"I\(x \+ z\)"):
        fit = fitline.ols("y ~ x + z + I(x + z)", d)
    assert fit.coef[:3] == near([7.16970547, 2.11816269, 1.32205470])
    assert np.isnan([fit.coef[3], fit.se[3], fit.p_values[3]]).all()
    assert fit.df_residual == 9


def test_powers(d):
    assert fitline.ols("y ~ age + I(age**2)", d.assign(age=np.int8(15 + 5 * d.x))).coef[2] == near(
        0.000559440559
    )
    for square in ("x**2", "I(x^2)"):
        assert fitline.ols(f"y ~ x + {square}", d).coef[2] == near(0.013986014)


def test_near_perfect_fit(d):
    assert fitline.ols(d.x, 1e6 * d.x + d.z / 1000).se[1] == pytest.approx(0.00019285, abs=5e-9)


def test_missing_values(d):
    gap = d.assign(y=d.y.where(d.index != 3))
    for fit in (fitline.ols("y ~ x", gap), fitline.ols(gap.x.to_numpy(), gap.y.to_numpy())):
        assert fit.coef == near([10.8451268, 2.49599466])
        assert (fit.n, fit.n_dropped, fit.notes) == (11, 1, ["Dropped 1 row: y missing in 1."])
    gap = d.assign(x=d.x.where(d.index != 3))
    for call in ("center", "scale"):
        fit = fitline.ols(f"y ~ {call}(x)", gap)
        assert (fit.n, fit.coef[0]) == (11, near(gap.dropna().y.mean()))


def test_infinite_values_are_named(d):
    with pytest.raises(FitlineError, match=r"log\(x - 1\) is infinite in .*0"):
        fitline.ols("y ~ log(x - 1)", d)
    with pytest.raises(FitlineError, match=r"'z' is infinite in .*7"):
        fitline.ols("y ~ x + z", d.assign(z=np.where(d.index >= 7, np.inf, d.z)))


def test_undefined_statistics_say_why(d):
    for fit, reason in (
        (fitline.ols("y ~ x", d[:2]), "no more rows"),
        (fitline.ols(d.x, d.x * 0 + 0.1), "constant"),
    ):
        assert np.isnan([*fit.se, *fit.p_values, fit.r_squared, fit.f_statistic]).all()
        assert reason in fit.notes[0]
        assert fit.to_dict()["r_squared"] is None


def test_r_squared_is_centred_when_the_columns_span_a_constant(d):
    fit = fitline.ols("y ~ x - 1", d)
    assert fit.r_squared == near(0.962356953)
    assert "uncentred" in str(fit)
    usual = fitline.ols("y ~ x + h", d)
    dummies = np.column_stack([d.x, d.h == "m", d.h == "n"]) * 0.1
    for fit in (fitline.ols("y ~ 0 + x + h", d), fitline.ols(dummies, d.y, intercept=False)):
        assert (fit.r_squared, fit.f_statistic) == near((usual.r_squared, usual.f_statistic))
    assert not fitline.ols(1.8e12 + d.x, d.y, intercept=False)._model.goodness.centred


def test_pandas_types(d):
    fit = fitline.ols("y ~ g", d.assign(g=pd.Categorical(d.g, ["0", *"abcd"])))
    assert (len(fit.terms), fit.coef[0]) == (4, near(15.3333333))
    for z in (d.z.astype("Int64").mask(d.index == 2), d.z.astype(object)):
        assert len(fitline.ols("y ~ z + g", d.assign(z=z, g=d.g.astype("string"))).terms) == 5


def test_indexes_are_matched(d):
    assert fitline.ols(d[["x"]], d.y[::-1]).coef == near([9.89393939, 2.58041958])
    with pytest.raises(FitlineError, match="index"):
        fitline.ols(d[["x"]], d.y.set_axis(d.index + 100))


def test_predictions(d):
    assert fitline.ols("y ~ x + z", d).predict(d[["z", "x"]])[-1] == near(43.1640954)
    assert fitline.ols(d[["x", "z"]], d.y).predict(d[["z", "x"]])[-1] == near(43.1640954)
    assert fitline.ols("y ~ center(x)", d).predict(d[-2:]) == near([38.2785548, 40.8589744])
    with pytest.raises(FitlineError, match="level 'e'"):
        fitline.ols("y ~ g", d).predict({"g": ["a", "e"]})
