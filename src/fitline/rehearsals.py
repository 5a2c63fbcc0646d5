"""Small runs of each job that has kernels, which fill the cache: python -m fitline.rehearsals [JOB ...]"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import fitline
from fitline.numerics import compiled, kernel_cache, kernels
from fitline.numerics.preparing import mark_prepared
from fitline.solvers.products import row_products
from fitline.solvers.ridge import ridge_path
from fitline.solvers.row_descent import descend


def _columns(rows: int = 50_000) -> dict[str, Any]:
    random = np.random.default_rng(0)
    numbers = {name: random.normal(size=rows) for name in ("y", "x", "z")}
    return numbers | {name: random.integers(rows // 10, size=rows) for name in ("a", "b", "c")}


def _effects() -> None:
    for formula in ("y ~ x | a", "y ~ x | a + b", "y ~ x | a + b + c"):
        fitline.ols(formula, _columns(), se="cr1:a")


def _sparse() -> None:
    from scipy import sparse

    x = sparse.eye_array(300, format="csr")
    products, ones = row_products(x, _columns(300)["y"], None, True), np.ones(300)
    products.as_matrix()
    ridge_path(products, ones, ones[:1])


def _descent() -> None:
    from scipy import sparse

    for x in (np.eye(3), sparse.eye_array(3, format="csr")):
        products, ones = row_products(x, np.arange(3.0), None, True), np.ones(3)
        descend(products, products.y, ones, ones, False, ones, patient=False)


JOBS: dict[str, Callable[[], object]] = {
    "sums": lambda: fitline.ols("y ~ x", _columns()),
    "small": lambda: fitline.ols("y ~ x", _columns(200)),
    "scores": lambda: fitline.ols("y ~ x", _columns(100), se="hc1"),
    "small clusters": lambda: fitline.ols("y ~ x + z", _columns(), se="cluster:a").p_values,
    "folds": lambda: fitline.cross_validate("y ~ x", _columns()),
    "precise sums": lambda: fitline.ols("y ~ x + I(x + z / 1e7)", _columns()),
    "cells": lambda: fitline.ols("y ~ x + C(a)", _columns(100)),
    "factor": lambda: fitline.ols(np.random.default_rng(0).normal(size=(200, 120)), _columns(200)["y"]),
    "narrow": lambda: fitline.robust("y ~ x", _columns(), method="huber"),
    "lasso": lambda: fitline.lasso("y ~ x + z", _columns(100)),
    "ranks": lambda: fitline.describe(_columns()),
    "sparse": _sparse,
    "descent": _descent,
    "responses": lambda: fitline.ols(_columns()["x"], np.random.default_rng(0).normal(size=(50_000, 3))),
    "effects": _effects,
    "singletons": lambda: fitline.ols("y ~ x | a + b", {n: c[:8000] for n, c in _columns().items()}),
    "windows": lambda: fitline.rolling("y ~ x", _columns(100), window=20),
    "subsets": lambda: fitline.best_subset("y ~ x + z", _columns(100)),
}


def rehearse(job: str) -> None:
    from filelock import FileLock

    compiled.in_use.update([job, "sums" if job == "folds" else job])
    with FileLock(f"{kernel_cache.folder()}/{job}.lock"):  # Many workers may start at once.
        JOBS[job]()
        mark_prepared(job, kernels.modules_used)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1:]:
        threading.Thread(target=_end_with_parent, daemon=True).start()
    for name in sys.argv[1:] or JOBS:
        rehearse(name)
