"""Least squares with standard errors."""

import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import statsmodels.formula.api as smf
from harness import FITLINE, Race, run_process
from sklearn.linear_model import LinearRegression

import fitline

SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
fit = smf.ols("Y ~ X", pandas.read_csv(sys.argv[1])).fit()
fit.summary()
print(fit.params.tolist())
"""


def correlated(rows, columns, seed=0):
    """Columns with a correlation of 0.5 and means of up to 100 standard deviations."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X += rng.normal(size=(rows, 1))
    X += rng.uniform(-140, 140, columns)
    return X, 3 + X @ rng.normal(size=columns) + rng.normal(size=rows)


def as_polars(X, y):
    return pl.DataFrame({f"x{k}": np.ascontiguousarray(column) for k, column in enumerate(X.T)} | {"y": y})


def slopes(*arguments, **options):
    fit = fitline.ols(*arguments, **options)
    assert fit.se.all()
    return fit.coef[1:]


def polars_ds_slopes(frame):
    # With its default rank test, polars-ds returns null for uncentred columns.
    found = frame.select(pds.lin_reg(*frame.columns[:-1], target="y", add_bias=True, singular_x_tol=0.0))
    return found.to_series()[0].to_numpy()[:-1]


def polars_ds_report(frame, **options):
    names = [name for name in frame.columns if name.startswith("x")]
    report = frame.select(pds.lin_reg_report(*names, target="y", add_bias=True, **options))
    return report.to_series().struct["beta"].to_numpy()[:-1]


def tall_and_wide(rows, columns):
    X, y = correlated(rows, columns)
    frame = as_polars(X, y)
    pandas = frame.to_pandas()
    shape = f"{rows:,} x {columns:,}"
    peers = {
        "polars-ds `lin_reg`": (lambda: polars_ds_slopes(frame), 2 if columns <= 100 else 1),
        "polars-ds `lin_reg_report`": (lambda: polars_ds_report(frame), 3),
        "scikit-learn": (lambda: LinearRegression().fit(X, y).coef_, 10),
    }
    fastest = dict([next(iter(peers.items()))])
    yield Race(f"{shape}, arrays", lambda: slopes(X, y), peers)
    yield Race(f"{shape}, polars", lambda: slopes("y ~ .", frame), fastest)
    yield Race(f"{shape}, pandas", lambda: slopes("y ~ .", pandas), fastest)


def small():
    frame = fitline.example("diabetes")
    pandas, X, y = frame.to_pandas(), frame.drop("y").to_numpy(order="c"), frame["y"].to_numpy().astype(float)
    predictors = pandas.drop(columns="y")
    formula = f"y ~ {' + '.join(predictors)}"
    yield Race(
        "442 x 10, arrays",
        lambda: slopes(X, y),
        {"scikit-learn": (lambda: LinearRegression().fit(X, y).coef_, 2)},
    )
    yield Race(
        "442 x 10, pandas X and y",
        lambda: slopes(predictors, pandas.y),
        {"scikit-learn": (lambda: LinearRegression().fit(predictors, pandas.y).coef_, 2)},
    )
    yield Race(
        "442 x 10, formula on pandas",
        lambda: slopes(formula, pandas),
        {"statsmodels": (lambda: smf.ols(formula, pandas).fit().params.iloc[1:], 3)},
    )


def whole_command(folder):
    path = folder / "insurance.csv"
    pd.DataFrame(fitline.example("auto_insurance").to_dict(as_series=False)).to_csv(path, index=False)
    yield Race(
        "63 rows, whole command",
        lambda: [
            term["estimate"] for term in json.loads(run_process(FITLINE, "fit", path, "--json"))["terms"]
        ],
        {
            "pandas + statsmodels script": (
                lambda: json.loads(run_process(sys.executable, "-c", SCRIPT, path)),
                3,
            )
        },
    )


def races(folder):
    yield from small()
    yield from whole_command(folder)
    for rows, columns in [(10_000_000, 1), (2_000_000, 10), (300_000, 100), (30_000, 1000)]:
        yield from tall_and_wide(rows, columns)
