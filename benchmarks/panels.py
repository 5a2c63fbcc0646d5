"""Absorbed effects: 1,000,000 rows of 100,000 workers, from a pandas frame, with errors."""

import numpy as np
import pandas as pd
from harness import Race

import fitline

YEARS = 10
DESIGNS = ("random firms", "few movers", "firms on a line", "firms in turn")


def firms_of(design, workers, rng):
    """workers x years"""
    count, shape = workers // 10, (workers, YEARS)
    if design == "random firms":
        return rng.integers(count, size=shape)
    if design == "firms on a line":
        return (rng.integers(count, size=(workers, 1)) + rng.integers(-5, 6, shape)).clip(0, count - 1)
    if design == "firms in turn":
        return np.arange(workers * YEARS).reshape(shape) % (workers // 23)
    firms, size = np.empty(shape, int), count // 100
    firms[:, 0] = rng.integers(count, size=workers)
    for year in range(1, YEARS):
        nearby = firms[:, year - 1] // size * size + rng.integers(size, size=workers)
        new = np.where(rng.random(workers) < 0.99, nearby, rng.integers(count, size=workers))
        firms[:, year] = np.where(rng.random(workers) < 0.03, new, firms[:, year - 1])
    return firms


def panel(design, shuffled=False, workers=100_000):
    rng = np.random.default_rng(0)
    firm = firms_of(design, workers, rng).ravel()
    worker, year = np.divmod(np.arange(len(firm)), YEARS)
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firm.max() + 1)[firm] + year / 10
    x1, x2, noise = rng.normal(size=(3, len(firm)))
    x1 += effects / 2
    y = x1 - x2 / 2 + effects + noise
    frame = pd.DataFrame({"y": y, "x1": x1, "x2": x2, "worker": worker, "firm": firm, "year": 2000 + year})
    return frame.iloc[rng.permutation(len(frame))].reset_index(drop=True) if shuffled else frame


def race(job, formula, frame, se="classical", vcov="iid", slow_peer=False):
    import fereg
    import pyfixest

    def ours():
        fit = fitline.ols(formula, frame, se=se)
        return fit.coef, fit.se

    def theirs(library):
        fit = library.feols(formula, frame, vcov=vcov)
        return fit.coef(), fit.se()

    peers = {"fereg": (lambda: theirs(fereg), 2)}
    if slow_peer:
        peers["pyfixest"] = (lambda: theirs(pyfixest), 10)
    return Race(job, ours, peers, tolerance=1e-4)


def races(folder):
    two, three = "y ~ x1 + x2 | worker + firm", "y ~ x1 + x2 | worker + firm + year"
    for design in DESIGNS:
        for shuffled in (False, True):
            frame, job = panel(design, shuffled), f"{design}, {'shuffled' if shuffled else 'sorted'}"
            # With few movers pyfixest gives up after 10,000 iterations, which take over a minute.
            yield race(f"{job}, 2 factors", two, frame, slow_peer=design == "random firms")
            yield race(f"{job}, 3 factors, cr1", three, frame, "cr1:worker", {"CRV1": "worker"})
