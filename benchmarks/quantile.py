"""Quantile fits.

fitline and pyqreg2 give errors that allow for uneven spread, and pinball-qr gives none.
"""

import numpy as np
from harness import Race
from pinball import QuantileRegressor
from pyqreg import QuantReg

import fitline


def even(rng, rows):
    X = rng.normal(size=(rows, 10))
    return X, X.sum(axis=1) + rng.normal(size=rows)


def skewed(rng, rows):
    X = rng.lognormal(size=(rows, 10))
    return X, X.sum(axis=1) + (0.2 + X[:, 0]) * rng.lognormal(size=rows)


def whole_numbers(rng, rows):
    X = rng.integers(0, 3, (rows, 10)) * 1.0
    return X, np.round(X[:, 0] + rng.normal(size=rows))


def race(name, X, y, q, goal):
    design = np.asfortranarray(np.column_stack([np.ones(len(y)), X]))

    def ours():
        fit = fitline.quantile(X, y, q)
        assert fit.se.all()
        return fit.coef

    def pinball(method):
        fit = QuantileRegressor(tau=q, method=method).fit(X, y)
        return np.append(fit.intercept_, fit.coef_)

    def same_loss(*answers):
        least, theirs = (e @ (q - (e < 0)) for e in (y - design @ np.ravel(coef) for coef in answers))
        return least * (1 - 1e-12) <= theirs <= least * (1 + 1e-6)

    peers = {"pyqreg2": (lambda: QuantReg(y, design).fit(q, seed=0).params, goal)}
    if len(y) <= 10_000:
        peers["pinball-qr, fn"] = (lambda: pinball("fn"), 1)
    if name != "whole numbers":  # Ties make its preprocessing start again and again.
        peers["pinball-qr, pfn"] = (lambda: pinball("pfn"), 1)
    return Race(f"quantile {q}, {len(y):,} x 10, {name}", ours, peers, agree=same_loss)


def races(folder):
    rng = np.random.default_rng(0)
    for rows, goal in ((10_000, 1), (1_000_000, 3)):
        yield race("normal", *even(rng, rows), 0.5, goal)
        yield race("skewed and uneven", *skewed(rng, rows), 0.9, goal)
    yield race("whole numbers", *whole_numbers(rng, 10_000), 0.5, 1)
