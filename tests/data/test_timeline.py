"""How long a period is, and so which row is the one before."""

import numpy as np
import pandas as pd
import pytest

import fitline


def dates(freq, start="2019-10-01", **options):
    return pd.date_range(start, periods=40, freq=freq, **options)


FRIDAYS = dates("W-FRI")
CALENDARS = {
    "1": np.arange(1980, 2020),
    "5": np.arange(1800.0, 2000, 5),
    "0.25": 2000 + np.arange(40) / 4,
    "0.0833": np.round(1949 + np.arange(40) / 12, 3),
    "1 day": dates("D"),
    "1 business day": dates("B"),
    "7 days": dates("W"),
    "28 days": dates("4W"),
    "1 week": FRIDAYS.where(np.arange(40) != 5, FRIDAYS - pd.Timedelta(days=1)),
    "1 month": dates("MS"),
    "1 month.": dates("ME"),
    "1 month. ": dates("BME"),
    "1 month..": [int(text) for text in dates("MS").strftime("%Y%m")],
    "1 month. .": dates("MS", tz="Europe/London"),
    "1 quarter": dates("QE"),
    "1 quarter.": pd.period_range("2010Q1", periods=40, freq="Q"),
    "1 year": dates("YS"),
    "1 hour": dates("h"),
    "15 minutes": dates("15min"),
    "1 day.": dates("D", tz="Europe/London"),
    "1 day..": dates("D", tz="America/New_York"),
}


@pytest.mark.parametrize("period", CALENDARS)
def test_a_gap_is_missing_and_never_another_period(period):
    x = np.random.default_rng(0).normal(size=41)
    whole = pd.DataFrame({"t": CALENDARS[period], "x": x[1:], "y": x[:-1]})
    data = whole.drop([10, 20, 21]).sample(frac=1, random_state=0)
    fit = fitline.ols("y ~ lag(x)", data, time="t")
    assert fit.coef == pytest.approx([0, 1], abs=1e-12)
    assert sorted(data.index[np.isnan(fit.fitted)]) == [0, 11, 22]
    assert f"a period is {period.rstrip('. ')}" in fit.notes[0]


def test_units_may_end_their_years_in_different_months():
    ends = [*dates("YE-JUN")[:5], *dates("YE-DEC")[:5]]
    data = pd.DataFrame({"t": ends, "firm": list("aaaaabbbbb"), "y": np.sin(np.arange(10))})
    assert fitline.ols("y ~ lag(y)", data, time="t", panel="firm").n == 8


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, 2, 3, 3, 4, 5], r"t is repeated, in row 2 .* and row 3 .*panel="),
        ([0.0, 0.7, 1.8, 3.7, 4.1, 6.3], "uneven steps"),
        ([0, 3, 7, 12, 18, 25], "uneven steps"),
        (list("abcdef"), "text, which has no order"),
        ([1, 2, 3, np.inf, 5, 6], "infinite in row 3"),
    ],
)
def test_times_that_give_no_periods_are_refused(times, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.ols("y ~ lag(y)", {"t": times, "y": [1, 4, 2, 8, 5, 7]}, time="t")


def test_the_latest_times_are_held_out_and_folds_follow_them():
    random = np.random.default_rng(0)
    data = {
        "t": random.permutation(np.arange(60) // 3),
        "x": random.normal(size=60),
        "y": random.normal(size=60),
    }
    fit = fitline.ols("y ~ x", data, time="t", test_size=0.22, shuffle=False)
    assert np.array_equal(np.isnan(fit.fitted), data["t"] >= 15)
    folds = fitline.ols("y ~ x", data, time="t").cross_validate(3).row_folds()
    assert np.array_equal(folds, data["t"] // 5)
