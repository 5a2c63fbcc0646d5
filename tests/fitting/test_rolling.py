"""Every window against a fresh fit of its rows, in both kinds of arithmetic."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.rolling import RollingOLS

import fitline
from fitline.cli import main
from fitline.solvers import windows

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.fixture(params=["compiled", "two words"], autouse=True)
def arithmetic(request, monkeypatch):
    monkeypatch.setattr(windows, "worth_compiling", lambda *_: request.param == "compiled")
    monkeypatch.setattr(windows, "_PIECE", 512)


def series(n, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "y"])
    return data.assign(y=data.y + 3 + data.x - 2 * data.z, w=random.uniform(0.5, 2, n))


def assert_fresh(fits, row, formula, rows, **options):
    fit = fitline.ols(formula, rows, **options)
    assert fits.n[row] == fit.n
    found = [*fits.coef[row], *fits.se[row], fits.sigma[row], fits.r_squared[row]]
    assert found == pytest.approx([*fit.coef, *fit.se, fit.sigma, fit.r_squared], rel=1e-9, abs=0)
    return fit


def prices(data):
    x, z = 10_000 + data.x.cumsum() / 10, 10_000 + data.z.cumsum() / 10
    return data.assign(x=x, z=z, y=x + 2 * z + data.y / 100)


def spoilt(data):
    data = data.copy()
    data.loc[100, "x"], data.loc[400, "y"], data.loc[700, ["x", "z", "y"]] = 1e8, 1e8, 1e8
    return data


@pytest.mark.parametrize("window", [12, 600, None])
@pytest.mark.parametrize(
    ("change", "formula"),
    [(prices, "y ~ x + z"), (prices, "y ~ x + x^2"), (spoilt, "y ~ x + z"), (spoilt, "y ~ x * z - 1")],
)
def test_windows_agree_with_fresh_fits_to_nine_digits(change, formula, window):
    data = change(series(1400))
    data.loc[::29, "y"] = np.nan
    fits = fitline.rolling(formula, data, window=window, weights="w")
    for row in [row for row in (101, 113, 405, 705, 713, 1024, 1299, 1305, 1398) if row >= (window or 0)]:
        rows = data[row + 1 - window if window else 0 : row + 1]
        fit = assert_fresh(fits, row, formula, rows, weights="w")
        assert fits.predicted[row + 1] == pytest.approx(fit.predict(data[row + 1 : row + 2])[0], rel=1e-9)


@given(st.integers(0, 100), st.integers(1, 12), st.integers(16, 70))
def test_equals_statsmodels(seed, columns, window):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(90, columns)), random.normal(size=90)
    y[random.choice(90, 2)] = np.nan
    fits = fitline.rolling(x, y, window=window)
    expected = RollingOLS(y, np.column_stack([np.ones(90), x]), window).fit()
    assert np.allclose(fits.coef, expected.params, rtol=1e-6, equal_nan=True)
    assert np.allclose(fits.se, expected.bse, rtol=1e-6, equal_nan=True)


def test_a_window_never_sees_a_later_row():
    data = series(700)
    changed = data.assign(x=data.x.where(data.index < 600, 1e9), y=data.y.where(data.index < 599, -1e9))
    first, second = (fitline.rolling("y ~ x", own, window=50) for own in (data, changed))
    assert np.array_equal(first.coef[:599], second.coef[:599], equal_nan=True)
    assert np.array_equal(first.predicted[:600], second.predicted[:600], equal_nan=True)
    with pytest.raises(fitline.FitlineError, match="learns from all the rows"):
        fitline.rolling("y ~ scale(x)", data, window=50)


def test_a_window_that_cannot_be_fitted_harms_no_other():
    data = series(200)
    data.loc[40:69, "x"], data.loc[100:129, "z"], data.loc[150:174, "y"] = 0.1, 0.3 * data.x + 7, np.nan
    fits = fitline.rolling("y ~ x + z", data, window=20)
    empty = [*range(19), *range(59, 70), *range(119, 130), *range(167, 177)]
    assert np.flatnonzero(np.isnan(fits.coef).any(axis=1)).tolist() == empty
    assert np.isnan([*fits.coef[empty].T, *fits.se[empty].T, fits.r_squared[empty]]).all()
    assert "22 windows could not be fitted" in fits.notes[-1]
    assert np.isnan(fits.se[166]).all()
    for row in (58, 70, 130, 199):
        assert_fresh(fits, row, "y ~ x + z", data[row - 19 : row + 1])


@pytest.mark.parametrize(
    ("window", "span"), [("45d", pd.Timedelta(days=45)), ("2mo", pd.DateOffset(months=2))]
)
def test_windows_of_time_stay_within_a_unit(window, span):
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(600) % 200, "D")
    data = series(600).assign(date=days, firm=np.arange(600) // 200, g=list("ab") * 300, k=np.arange(600) % 3)
    data = data.sample(frac=0.7, random_state=0)
    options = {"time": "date", "frequency_weights": "k", "where": "z < 1"}
    fits = fitline.rolling("y ~ 0 + g + x", data, window=window, panel="firm", min_rows=15, **options)
    for row in np.flatnonzero((data.date > "2021-02-15") & (data.date.dt.day < 28) & (data.z < 1))[:8]:
        firm, date = data.firm.iloc[row], data.date.iloc[row]
        rows = data[(data.firm == firm) & (data.date > date - span) & (data.date <= date)]
        assert_fresh(fits, row, "y ~ 0 + g + x", rows, **options)
    assert np.isnan(fits.coef[(data.z >= 1) | (fits.n < 15)]).all()
    grouped = fitline.rolling("y ~ 0 + g + x", data, window=window, by="firm", min_rows=15, **options)
    assert np.array_equal(grouped.coef, fits.coef, equal_nan=True)


def test_a_row_with_no_response_is_forecast():
    data = series(40).assign(t=range(40))
    data.loc[39, "y"] = np.nan
    fits = fitline.rolling("y ~ lag(y) + offset(x)", data, window=None, time="t")
    expected = fitline.ols("y ~ lag(y) + offset(x)", data, time="t").predict(data)[-1]
    assert fits.predicted[-1] == pytest.approx(expected)


def test_the_table_the_plot_and_the_command(tmp_path):
    data = series(60).assign(date=pd.date_range("2020-01-01", periods=60), n=np.arange(60.0) ** 2)
    fits = pickle.loads(pickle.dumps(fitline.rolling("y ~ x + n", data, window=20, time="date")))
    assert list(fits.table())[:5] == ["date", "n", "Intercept", "x", "n_2"]
    assert np.array_equal(fits.plot("x").axes[0].lines[0].get_ydata(), fits.coef[:, 1], equal_nan=True)
    assert "41 of 60 rows" in str(fits)
    data.to_csv(source := tmp_path / "in.csv", index=False)
    arguments = ["rolling", str(source), "y ~ x + n", "--window", "20", "--time", "date"]
    assert CliRunner().invoke(main, [*arguments, "-o", str(tmp_path / "out.csv")]).exit_code == 0
    assert np.allclose(pl.read_csv(tmp_path / "out.csv")["se_x"], fits.se[:, 1], equal_nan=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give a window"),
        ({"window": 0}, "window cannot be 0"),
        ({"window": 2.5}, "window cannot be"),
        ({"window": "3m"}, "min, h, d, w, mo"),
        ({"window": "9d"}, "needs each row's date"),
        ({"window": 1}, "cannot fit 2 coefficients"),
        ({"window": 5, "min_rows": 6}, "more than the window"),
        ({"window": 5, "se": "hc3"}, "classical errors"),
        ({"window": 5, "test_size": 0.2}, "no option 'test_size'"),
        ({"window": 5, "time": [1] * 20}, "is repeated"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.rolling("y ~ x", series(20), **options)
