"""Choosing a model"""

import shutil
import subprocess
import warnings

import numpy as np
from harness import Race
from sklearn import linear_model
from sklearn.model_selection import cross_val_score

import fitline
from fitline import estimators


def data(rows, columns, effects=10, seed=0):
    """Columns that share one factor, of which the first few have an effect."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    x += 0.5 * rng.standard_normal((rows, 1))
    return x, x[:, :effects] @ rng.standard_normal(min(effects, columns)) + rng.standard_normal(rows)


def quietly(model, x, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(x, y)


def lasso_races(x, y, goal):
    size = f"{len(x):,} x {x.shape[1]:,}"

    def no_worse(ours, theirs):
        """At the peer's alpha, fitline's objective is no higher."""

        def objective(model):
            return np.mean((y - model.predict(x)) ** 2) / 2 + theirs.alpha_ * np.abs(model.coef_).sum()

        return objective(estimators.Lasso(theirs.alpha_).fit(x, y)) <= objective(theirs) * (1 + 1e-12)

    peer = {"LassoCV(cv=10, n_jobs=2)": (lambda: quietly(linear_model.LassoCV(cv=10, n_jobs=2), x, y), goal)}
    yield Race(f"lasso, 10 folds, {size}", lambda: fitline.lasso(x, y), peer, agree=no_worse)
    yield Race(
        f"LassoCV, 10 folds, {size}", lambda: estimators.LassoCV(cv=10).fit(x, y), peer, agree=no_worse
    )


def estimator_race(name, x, y, goal, tolerance=1e-6, **options):
    def fitted(module):
        return lambda: quietly(getattr(module, name)(**options), x, y).coef_

    settings = ", ".join(f"{key}={value}" for key, value in options.items())
    job = f"{name}({settings}), {len(x):,} x {x.shape[1]:,}"
    return Race(job, fitted(estimators), {"scikit-learn": (fitted(linear_model), goal)}, tolerance)


def cross_validation_race(x, y, with_peer=False):
    peers = {"one fitline.ols": (lambda: fitline.ols(x, y).coef, 0.5)}
    if with_peer:
        peers["cross_val_score"] = (lambda: cross_val_score(linear_model.LinearRegression(), x, y, cv=10), 2)
    job = f"cross_validate, 10 folds, {len(x):,} x {x.shape[1]:,}"
    return Race(job, lambda: fitline.cross_validate(x, y).coef, peers, agree=lambda *_: True)


class Leaps:
    """One R process with the data loaded, so that only the search is timed."""

    def __init__(self, x, y, path):
        np.column_stack([x, y]).tofile(path)
        script = (
            f'library(leaps); d <- matrix(readBin("{path.as_posix()}", "double", {x.size + len(x)}),'
            f" {len(x)}, byrow=TRUE); p <- ncol(d) - 1; input <- file('stdin', 'r');"
            " while (length(readLines(input, 1))) {"
            " rss <- regsubsets(d[, 1:p], d[, p + 1], nvmax=p)$ress;"
            " cat(format(rss, digits=15), '\\n'); flush(stdout()) }"
        )
        self.process = subprocess.Popen(
            ["Rscript", "-e", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self):
        print(file=self.process.stdin, flush=True)
        return np.array(self.process.stdout.readline().split(), float)


def subset_races(folder):
    for name, effects in (("5 with an effect", 5), ("all with an effect", 30), ("pure noise", 0)):
        x, y = data(500, 30, effects)
        leaps = Leaps(x, y, folder / "subset.bin") if shutil.which("Rscript") else None
        peers = {"R leaps": (leaps, 1)} if leaps else {}
        yield Race(
            f"best_subset, 30 terms, {name}",
            lambda x=x, y=y: fitline.best_subset(x, y).steps()["rss"].to_numpy(),
            peers,
        )
        if leaps:
            leaps.process.communicate()


def races(folder):
    diabetes = fitline.example("diabetes").to_numpy().astype(float)
    small, tall, wide = (diabetes[:, :-1].copy(), diabetes[:, -1].copy()), data(300_000, 80), data(200, 5_000)
    yield from lasso_races(*tall, 10)
    yield from lasso_races(*small, 2)
    yield next(lasso_races(*wide, 2))
    yield cross_validation_race(*tall)
    yield cross_validation_race(*data(2_000_000, 10))
    yield cross_validation_race(*small, with_peer=True)
    yield estimator_race("RidgeCV", *tall, 5)
    yield estimator_race("RidgeCV", *tall, 5, cv=5)
    yield estimator_race("LinearRegression", *tall, 2)
    yield estimator_race("Ridge", *tall, 2)
    yield estimator_race("Lasso", *tall, 2, 1e-3, alpha=0.01)
    yield from subset_races(folder)
