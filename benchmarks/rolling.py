"""Rolling fits, lags and Newey-West errors in a panel."""

import numpy as np
import pandas as pd
import polars as pl
import polars_ols  # noqa: F401  It registers the least_squares namespace.
import statsmodels.api as sm
from harness import Race

import fitline


def series(rows, columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    named = {f"x{place}": x[:, place] for place in range(columns)}
    return pl.DataFrame(named | {"y": x.sum(axis=1) + random.normal(size=rows)})


def last_slopes(coefficients):
    return list(coefficients.to_series()[-1].values())[:-1]


def fit_by_peer(data, window):
    names = [name for name in data.columns if name.startswith("x")]
    options = {"window_size": window or len(data), "add_intercept": True, "mode": "coefficients"}
    return pl.col("y").least_squares.rolling_ols(*names, **options)


def rolling_race(rows, columns, window, goal):
    data = series(rows, columns)
    return Race(
        f"{rows:,} x {columns}, {f'window {window:,}' if window else 'expanding'}, with errors",
        lambda: fitline.rolling("y ~ .", data, window=window).coef[-1, 1:],
        {"polars-ols, without": (lambda: last_slopes(data.select(fit_by_peer(data, window))), goal)},
    )


def panel(units, periods):
    rows = np.arange(units * periods)
    return series(len(rows), 3).with_columns(firm=rows % units, day=rows // units).rechunk()


def panel_race(data):
    return Race(
        f"{len(data):,} x 3 in 1,000 units, window 252, with errors",
        lambda: fitline.rolling("y ~ .", data, window=252, time="day", panel="firm").coef[-1, 1:],
        {"polars-ols, without": (lambda: last_slopes(data.select(fit_by_peer(data, 252).over("firm"))), 2)},
    )


def lag_race(data):
    def peer():
        rows = data.sort_values(["firm", "day"])
        lags = pd.concat([rows.groupby("firm").x0.shift(k) for k in range(5)], axis=1, keys=range(5)).dropna()
        options = {"groups": rows.firm[lags.index].to_numpy(), "maxlags": 4, "use_correction": False}
        return (
            sm.OLS(rows.y[lags.index], sm.add_constant(lags)).fit(cov_type="hac-panel", cov_kwds=options).bse
        )

    return Race(
        f"five lags and Newey-West errors, {len(data):,} shuffled rows in 1,000 units",
        lambda: fitline.ols("y ~ lag(x0, 0:4)", data, time="day", panel="firm", se="hac:4").se,
        {"pandas and statsmodels": (peer, 2)},
    )


def races(folder):
    for window in (252, 20, 50_000, None):
        yield rolling_race(1_000_000, 3, window, 10 if window == 252 else 2)
    for rows, columns in ((300_000, 10), (100_000, 30)):
        for window in (60, 5000):
            yield rolling_race(rows, columns, window, 2)
    yield rolling_race(2500, 3, 252, 2)
    yield panel_race(data := panel(1000, 1000))
    yield lag_race(data.to_pandas().sample(frac=1, random_state=0))
