"""Robust fits, with their errors."""

import shutil

import numpy as np
from harness import Race, best_time, duration, run_process

import fitline

_LMROB = """
library(robustbase); a <- commandArgs(TRUE)
z <- matrix(readBin(a[1], "double", 11 * as.numeric(a[2])), ncol = 11, byrow = TRUE); set.seed(0)
times <- sapply(1:3, function(turn) system.time(fit <<- lmrob(z[, 11] ~ z[, 1:10]))[["elapsed"]])
cat(min(times), format(coef(fit), digits = 12))
"""


def problem(rows, awkward):
    """A twentieth of the rows are outliers. An awkward one has skewed columns, and uneven, skewed noise."""
    random = np.random.default_rng(0)
    x, noise = random.standard_normal((rows, 10)), random.standard_normal(rows)
    if awkward:
        x = np.exp(x)
        noise = (random.exponential(size=rows) - 1) * (0.5 + x[:, 0] / 2)
    return x, 1 + x @ np.linspace(-1, 1, 10) + noise + 20 * (random.random(rows) < 0.05)


def _with_errors(x, y, method):
    fit = fitline.robust(x, y, method=method)
    assert np.isfinite(fit.se).all()
    return fit.coef


def races(folder):
    from sklearn.linear_model import HuberRegressor

    for awkward, kind in enumerate(["normal columns", "skewed columns and uneven noise"]):
        x, y = problem(1_000_000, awkward)
        # scikit-learn estimates the scale in another way, which moves the intercept under skewed noise.
        yield Race(
            f"Huber, 1,000,000 x 10, {kind}",
            lambda x=x, y=y: _with_errors(x, y, "huber")[2:],
            {"scikit-learn, without errors": (lambda x=x, y=y: HuberRegressor().fit(x, y).coef_[1:], 10)},
            tolerance=1e-2,
        )
        if shutil.which("Rscript"):
            x, y = problem(100_000, awkward)
            np.column_stack([x, y]).tofile(path := folder / "rows")
            theirs, *coef = map(float, run_process("Rscript", "-e", _LMROB, str(path), str(len(y))).split())
            answer, ours = best_time(lambda x=x, y=y: _with_errors(x, y, "mm"))
            peer = "lmrob" + " (answer differs)" * (not np.allclose(answer, coef, 1e-4, 1e-5))
            goal = "5" + ", missed" * (theirs < 5 * ours)
            times = f"{duration(ours)} | {peer} | {duration(theirs)} | {theirs / ours:.3g}"
            yield f"| MM, 100,000 x 10, {kind} | {times} | {goal} |"
