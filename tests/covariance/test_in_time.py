"""Newey-West errors and the tests of serial correlation in time order, against their definitions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

import fitline
from fitline.estimation import in_time

ORDER = {"time": "t", "panel": "firm"}


def panel(seed, units=4, periods=25, kept=0.8):
    random, n = np.random.default_rng(seed), units * periods
    data = pd.DataFrame({"firm": np.arange(n) // periods, "t": np.arange(n) % periods})
    data = data.assign(x=random.normal(size=n), y=random.normal(size=n), w=random.uniform(1, 3, n))
    data.loc[random.choice(n, 2), "y"] = np.nan
    return data.sample(frac=kept, random_state=seed)


def apart(data):
    """The periods from the second of two rows to the first; infinite between units."""
    firm, t = data.firm.to_numpy(), data.t.to_numpy()
    return np.where(firm[:, None] == firm, t[:, None] - t, np.inf)


@given(st.integers(0, 1000), st.integers(0, 30), st.booleans())
def test_pairs_count_by_the_periods_between_them(seed, lags, dummies):
    data = panel(seed)
    fit = fitline.ols("y ~ x" + " + C(firm)" * dummies, data, weights="w", se=f"hac:{lags}", **ORDER)
    data = data.dropna()
    design = np.column_stack([np.ones(len(data)), data.x, *(data.firm == f for f in (1, 2, 3) if dummies)])
    plain = sm.WLS(data.y.to_numpy(), design, data.w.to_numpy()).fit()
    scores = design * (plain.resid * data.w.to_numpy())[:, None] @ plain.normalized_cov_params
    expected = scores.T @ np.maximum(0, 1 - np.abs(apart(data)) / (lags + 1)) @ scores
    assert np.allclose(fit.vcov, expected, rtol=1e-9, atol=1e-13)


def test_short_runs_on_disk_give_statsmodels_panel_errors(monkeypatch):
    monkeypatch.setattr(in_time, "_CELLS_IN_MEMORY", 0)
    monkeypatch.setattr(in_time, "_RUN_CELLS", 0)
    data = panel(0, 10, 90, 1).fillna(0.0)
    rows = data.sort_index()
    options = {"groups": rows.firm.to_numpy(), "maxlags": 5, "use_correction": False}
    expected = sm.OLS(rows.y, sm.add_constant(rows.x)).fit(cov_type="hac-panel", cov_kwds=options).bse
    assert fitline.ols("y ~ x", data, se="hac:5", **ORDER).se == pytest.approx(expected.to_numpy(), rel=1e-10)


def test_a_date_out_of_order_is_a_stop():
    data = (
        panel(1, 1, 60, 1)
        .fillna(0.0)
        .assign(date=lambda d: pd.Timestamp("2020-01-01") + pd.to_timedelta(d.t, "D"))
    )
    with pytest.raises(fitline.FitlineError, match=r"date goes back in .*time='date'"):
        fitline.ols("y ~ x + date", data, se="hac:4")
    expected = fitline.ols("y ~ x + date", data.sort_index(), se="hac:4").se
    assert fitline.ols("y ~ x + date", data, se="hac:4", time="date").se == pytest.approx(expected)
    assert fitline.ols("y ~ x + date", data.sort_index()[::-1], se="hac:4").se == pytest.approx(expected)
    assert np.isfinite(fitline.ols("y ~ x + date", data, se="hac:4", time=True).se).all()


def test_only_the_rows_used_must_have_distinct_times():
    data = panel(2)
    with pytest.raises(fitline.FitlineError, match="t is repeated"):
        fitline.ols("y ~ x", data, se="hac:2", time="t")
    expected = fitline.ols("y ~ x", data[data.firm == 1], se="hac:2", time="t").se
    assert fitline.ols("y ~ x", data, se="hac:2", time="t", where="firm == 1").se == pytest.approx(expected)
    assert fitline.ols("y ~ x", data, time="t").check()["independence"].verdict == "unclear"


def test_irregular_moments_are_one_period_apart():
    data = panel(3, 1, 80, 1).fillna(0.0)
    moments = np.sort(np.random.default_rng(0).choice(10**6, 80, replace=False))[data.t]
    expected = fitline.ols("y ~ x", data.sort_index(), se="hac:4").se
    assert fitline.ols("y ~ x", data, se="hac:4", time=moments).se == pytest.approx(expected)


@pytest.mark.parametrize("periods", [20, 60])
def test_serial_tests_follow_the_order(periods):
    data = panel(4, periods=periods)
    tests, data = fitline.ols("y ~ x", data, **ORDER).tests(lags=3), data.dropna()
    design, n = sm.add_constant(data.x.to_numpy()), len(data)
    residuals = sm.OLS(data.y.to_numpy(), design).fit().resid
    earlier = np.column_stack([(apart(data) == lag) @ residuals for lag in (1, 2, 3)])
    expected = n * sm.OLS(residuals, np.hstack([design, earlier])).fit().rsquared
    assert tests["Breusch-Godfrey"].statistic == pytest.approx(expected, rel=1e-9)

    later, first = np.nonzero(apart(data) == 1)
    differences = np.eye(n)[later] - np.eye(n)[first]
    statistic = np.sum((differences @ residuals) ** 2) / (residuals @ residuals)
    assert tests["Durbin-Watson"].statistic == pytest.approx(statistic, rel=1e-10)
    free = differences @ np.linalg.qr(design, mode="complete")[0][:, 2:]
    values = np.linalg.eigvalsh(free.T @ free)
    normal = ndtr((statistic - values.mean()) / np.sqrt(2 * values.var() / n))
    assert tests["Durbin-Watson"].p_value == pytest.approx(normal, abs=1e-9 if n >= 100 else 0.01)


@pytest.mark.parametrize("seed", range(5))
def test_unrelated_random_walks_are_a_problem_that_differences_mend(seed):
    random = np.random.default_rng(seed)
    walks = pd.DataFrame(random.normal(size=(200, 2)).cumsum(axis=0), columns=["x", "y"]).assign(t=range(200))
    data = walks.sample(frac=1, random_state=seed)
    found = fitline.ols("y ~ x + t", data, se="hac:4", time="t").check()["independence"]
    assert found.verdict == "problem"
    assert '"diff(y) ~ diff(x)"' in found.remedy
    assert (
        fitline.ols("diff(y) ~ diff(x)", data, se="hac:4", time="t").check()["independence"].verdict == "ok"
    )


def test_errors_that_fade_are_left_to_enough_lags():
    random, y = np.random.default_rng(0), np.zeros(2000)
    for t in range(1, 2000):
        y[t] = 0.85 * y[t - 1] + random.normal()
    data = {"x": random.normal(size=2000), "y": y}
    few = fitline.ols("y ~ x", data, se="hac:2").check()["independence"]
    assert few.verdict == "warning"
    assert fitline.ols("y ~ x", data, se=few.remedy.split('"')[1]).check()["independence"].verdict == "ok"


@pytest.mark.parametrize("formula", ["y ~ x + C(firm)", "y ~ x | firm + t"])
def test_a_short_panel_is_not_blamed_for_its_effects_and_its_walks_are_found(formula):
    data = panel(5, 200, 3, 1).fillna(0.0)
    fit = fitline.ols(formula, data, **ORDER)
    assert fit.check()["independence"].verdict in ("ok", "unclear")
    assert np.isnan(fit.tests()["Breusch-Godfrey"].p_value)
    walks = panel(5, 5, 200, 1).fillna(0.0).sort_index()
    walks[["x", "y"]] = walks.groupby("firm")[["x", "y"]].cumsum()
    found = fitline.ols(formula, walks, se="hac:4", **ORDER).check()["independence"]
    assert (found.verdict, "diff(y) ~ diff(x)" in found.remedy) == ("problem", True)
