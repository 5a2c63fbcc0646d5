"""Many responses on one design. fitline gives errors too, and the peers only coefficients."""

import numpy as np
import polars as pl
import polars_ds as pds
from harness import Race
from sklearn.linear_model import LinearRegression as ScikitLinearRegression

import fitline
from fitline.estimators import LinearRegression


def slopes(*arguments):
    fits = fitline.ols(*arguments)
    assert fits.se.shape == fits.coef.shape
    return fits.coef[:, 1:]


def _races(rows, columns, count, every_way):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    Y = X @ rng.normal(size=(columns, count)) + rng.normal(size=(rows, count)) + 3
    xs, ys = [f"x{k}" for k in range(columns)], [f"y{k}" for k in range(count)]
    frame = pl.DataFrame(np.asfortranarray(np.hstack([X, Y])), schema=xs + ys)

    def polars_ds():
        return frame.select(pds.lin_reg(*xs, target=ys, add_bias=True))

    def agree(ours, theirs):
        if isinstance(theirs, pl.DataFrame):
            theirs = np.array(list(theirs.item().values()))[:, :-1]
        return np.allclose(ours, theirs, atol=1e-8)

    job, peer = f"{count:,} responses on {rows:,} x {columns}", {"polars-ds `lin_reg`": (polars_ds, 2)}
    both = peer | {"scikit-learn": (lambda: ScikitLinearRegression().fit(X, Y).coef_, 2)}
    yield Race(job, lambda: slopes(X, Y), both, agree=agree)
    if every_way:
        by_columns, formula = np.asfortranarray(Y), f"cbind({', '.join(ys)}) ~ {' + '.join(xs)}"
        yield Race(f"{job}, column-major", lambda: slopes(X, by_columns), peer, agree=agree)
        yield Race(f"{job}, `cbind` on a polars frame", lambda: slopes(formula, frame), peer, agree=agree)
        yield Race(f"{job}, the estimator", lambda: LinearRegression().fit(X, Y).coef_, peer, agree=agree)


def races(folder):
    yield from _races(5000, 10, 1000, True)
    yield from _races(100, 3, 20_000, False)
    yield from _races(500_000, 10, 20, False)
