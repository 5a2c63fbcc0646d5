"""Least squares on awkward inputs, and predictions."""

import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import statsmodels.formula.api as smf
from core import as_polars, correlated, polars_ds_report, slopes
from harness import Race, run_process
from sklearn.linear_model import LinearRegression

import fitline

FIRST_CALL = """
import sys, numpy as np
data = np.load(sys.argv[1])
{}
"""
FIRST_CALLS = {
    "fitline": "import fitline; f = fitline.ols(data[:-1].T, data[-1]); f.se; print(f.coef[1:].tolist())",
    "polars-ds": (
        "import polars as pl, polars_ds as pds; d = pl.DataFrame({f'x{k}': v for k, v in enumerate(data)})\n"
        "r = d.select(pds.lin_reg_report(*d.columns[:-1], target=d.columns[-1], add_bias=True))\n"
        "print(r.to_series().struct['beta'].to_list()[:-1])"
    ),
}


def against_polars_ds(job, X, y, goal=2, **options):
    frame = as_polars(X, y).fill_nan(None)
    peer = {"polars-ds `lin_reg_report`": (lambda: polars_ds_report(frame, **options), goal)}
    return Race(job, lambda: slopes(X, y), peer)


def numeric():
    rng = np.random.default_rng(1)
    for rows, columns in [(5000, 5), (50_000, 20), (200_000, 3), (100_000, 300)]:
        yield against_polars_ds(f"{rows:,} x {columns}", *correlated(rows, columns))
    X, y = correlated(2_000_000, 10)
    yield against_polars_ds("2,000,000 x 10, float32", X.astype(np.float32), y)
    yield against_polars_ds("2,000,000 x 10, integers", (10 * X).astype(np.int64), y)
    yield against_polars_ds("1,000,000 x 5, strided", X[::2, ::2], y[::2])
    weights = rng.random(len(y))
    weighted = {"scikit-learn": (lambda: LinearRegression().fit(X, y, weights).coef_, 2)}
    yield Race("2,000,000 x 10, weights", lambda: slopes(X, y, weights=weights), weighted)
    gaps = np.where(rng.random(X.shape) < 0.005, np.nan, X)
    yield against_polars_ds("2,000,000 x 10, 5% of rows with a gap", gaps, y, null_policy="skip")
    yield against_polars_ds("2,000,000 x 10, no noise", X, X @ rng.normal(size=10), goal=1)
    X[:, 1] = X[:, 0] + 1e-5 * rng.normal(size=len(y))
    yield against_polars_ds("2,000,000 x 10, ill-conditioned", X, y, goal=1)
    X[:, 1] = X[:, 0] + X[:, 2]
    aliased = Race("2,000,000 x 10, one aliased", lambda: fitline.ols(X, y).predict(X[:9]))
    aliased.peers = {"scikit-learn": (lambda: LinearRegression().fit(X, y).predict(X[:9]), 2)}
    yield aliased


def panel(rows, levels):
    rng = np.random.default_rng(2)
    X, y = correlated(rows, 3)
    g, h, k = rng.integers(0, [levels, levels, 12], (rows, 3)).T
    data = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y + np.sin(g) + np.cos(h) + k})
    names = np.array([f"level {number}" for number in range(levels)])
    return data.assign(g=names[g], h=pd.Categorical(names[h]), k=names[k], code=g)


def factors():
    def race(job, data, formula, theirs=None, **peers):
        def ours():
            fit = fitline.ols(formula, data)
            assert fit.se.all()
            return fit.coef[1:3]

        absorbing = (lambda: pyfixest.feols(theirs or formula, data).coef()[["a", "b"]], 2)
        return Race(job, ours, {"pyfixest": absorbing, **peers}, tolerance=1e-5)

    data = panel(400_000, 700)
    yield race("400,000 rows, 700 text levels", data, "y ~ a + b + c + g", "y ~ a + b + c | g")
    yield race("400,000 rows, 700 integer levels", data, "y ~ a + b + c + C(code)", "y ~ a + b + c | code")
    yield race("400,000 rows, two factors of 700", data, "y ~ a + b + c + g + h", "y ~ a + b + c | g + h")
    crossed = (lambda: smf.ols("y ~ a + b + c * k", data).fit().params[["a", "b"]], 2)
    yield race("400,000 rows, text factor times number", data, "y ~ a + b + c * k", statsmodels=crossed)
    many = panel(400_000, 5000)
    yield race("400,000 rows, 5,000 levels", many, "y ~ a + b + c + g", "y ~ a + b + c | g")
    large = panel(4_000_000, 7000)
    yield race("4,000,000 rows, 7,000 levels", large, "y ~ a + b + c + g", "y ~ a + b + c | g")


def predictions():
    X, y = correlated(1_000_000, 10)
    frame = pl.DataFrame(X).to_pandas()
    for kind, data in (("array", X), ("pandas", frame)):
        ours, theirs = fitline.ols(data, y), LinearRegression().fit(data, y)
        for size, new in (("one row", data[:1]), ("1,000,000 x 10", data)):
            peer = {"scikit-learn": (lambda theirs=theirs, new=new: theirs.predict(new), 2)}
            yield Race(f"predict {size}, {kind}", lambda ours=ours, new=new: ours.predict(new), peer)


def first_call(folder):
    for rows in (200_000, 2_000_000):
        path = folder / f"{rows}.npy"
        np.save(path, np.column_stack(correlated(rows, 10)).T.copy())

        def process(name, path=path):
            return json.loads(run_process(sys.executable, "-c", FIRST_CALL.format(FIRST_CALLS[name]), path))

        peer = {"polars-ds `lin_reg_report`": (lambda process=process: process("polars-ds"), 2)}
        yield Race(f"{rows:,} x 10, whole new process", lambda process=process: process("fitline"), peer)


def races(folder):
    yield from numeric()
    yield from factors()
    yield from predictions()
    yield from first_call(folder)
