"""Paths of the lasso and the elastic net, and non-negative least squares.

The objective is RSS / (2 * weight) + alpha * sum(l1 * |b| + l2 * b² / 2). Standardising a column is the same
as scaling its `l1` and `l2`, so the solvers know nothing of it.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineWarning
from fitline.solvers.active_set import SLACK, Solver, solver_for
from fitline.solvers.level_products import LevelProducts, level_path
from fitline.solvers.products import Products, RowProducts
from fitline.solvers.sparse_descent import descend

_ALPHAS_AT_ONCE = 10
_MOST_CANDIDATES = 2_500


@dataclass(frozen=True)
class Penalty:
    """Each column's share of the penalty on |b| and on b² / 2."""

    l1: Array
    l2: Array
    positive: bool = False


@dataclass(frozen=True)
class NetPath:
    coefs: Array
    """Columns x alphas."""
    steps: int


def elastic_net_path(
    products: Products,
    penalty: Penalty,
    alphas: Array,
    start: Array | None = None,
    solver: Solver | None = None,
) -> NetPath:
    """The exact solution at each alpha. They are found in the order given, which is quickest descending."""
    if products.yy <= 0 or not products.squares.any():
        return NetPath(np.zeros((products.width, len(alphas))), 0)
    units = np.sqrt(products.yy) / products.lengths
    xy = np.where(products.squares > 0, products.xy * units / products.yy, 0.0)
    share = products.weight / products.yy * units
    scaled = Penalty(penalty.l1 * share, penalty.l2 * share * units, penalty.positive)
    coef = np.zeros(products.width) if start is None else np.where(products.squares > 0, start / units, 0.0)
    if penalty.positive:
        coef = np.maximum(coef, 0.0)
    alphas = np.array(alphas, dtype=np.float64)
    solver = solver or solver_for(products.width, len(alphas))
    if isinstance(products, RowProducts):
        path, steps = _on_candidates(solver, products, xy, scaled, alphas, coef)
    elif (
        isinstance(products, LevelProducts)
        and not penalty.positive
        and (found := level_path(solver, products, xy, scaled.l1, scaled.l2, alphas, coef))
    ):
        path, steps = found
    else:
        everything = np.arange(products.width)
        path, steps = _solve(
            solver, products.correlations(everything, everything), xy, scaled, everything, alphas, coef
        )
    return NetPath(path.T * units[:, None], steps)


def largest_alpha(products: Products, penalty: Penalty) -> float:
    """The least alpha at which every penalised coefficient is zero."""
    free = np.flatnonzero((penalty.l1 == 0) & (products.squares > 0))
    correlation = products.xy
    if len(free):
        lengths = products.lengths[free]
        coef = np.linalg.lstsq(products.correlations(free, free), products.xy[free] / lengths)[0] / lengths
        correlation = correlation - products.times(free, coef)
    held = (penalty.l1 > 0) & (products.squares > 0)
    correlation = correlation[held] if penalty.positive else np.abs(correlation[held])
    return float((correlation / penalty.l1[held]).max(initial=0.0)) / products.weight


def non_negative(products: Products) -> Array:
    """Least squares with no coefficient below zero."""
    nothing = np.zeros(products.width)
    return elastic_net_path(products, Penalty(nothing, nothing, positive=True), np.zeros(1)).coefs[:, 0]


def duality_gap(products: Products, penalty: Penalty, alpha: float, coef: Array) -> float:
    """A bound on how far the objective at `coef` is above its minimum."""
    used = np.flatnonzero(coef)
    l1, l2 = alpha * products.weight * penalty.l1, alpha * products.weight * penalty.l2
    correlation = products.xy - products.times(used, coef[used]) - l2 * coef
    size = correlation if penalty.positive else np.abs(correlation)
    over = (size > l1) & (l1 > 0)
    shrink = (l1[over] / size[over]).min(initial=1.0)
    squares = products.scatter(coef[:, None])[0] + l2 @ coef**2
    gap = (1 - shrink) ** 2 * squares / 2 + l1 @ np.abs(coef) - shrink * correlation @ coef
    return max(float(gap), 0.0) / products.weight


def _solve(
    solver: Solver, gram: Array, xy: Array, penalty: Penalty, columns: Array, alphas: Array, start: Array
) -> tuple[Array, int]:
    path = np.zeros((len(alphas), len(columns)))
    l1, l2 = penalty.l1[columns], penalty.l2[columns]
    steps = solver(gram, xy[columns], l1, l2, alphas, bool(penalty.positive), start[columns], path)
    if steps < 0:
        _warn_unfinished()
    return path, abs(int(steps))


def _on_candidates(
    solver: Solver, products: RowProducts, xy: Array, penalty: Penalty, alphas: Array, coef: Array
) -> tuple[Array, int]:
    """Solve on a few likely columns, check all the others against the rows, and repeat with any that fail."""
    path = np.zeros((len(alphas), products.width))
    lengths, usable = products.lengths[:, None], products.squares > 0

    def gradients(columns: Array, coefs: Array) -> Array:
        gradient = xy[:, None] - products.times(columns, coefs.T / lengths[columns]) / lengths
        return (gradient if penalty.positive else np.abs(gradient)) * usable[:, None]

    done = steps = 0
    used = np.flatnonzero(coef)
    excess = gradients(used, coef[None, used])[:, 0] - alphas[0] * penalty.l1
    kept = used
    while done < len(alphas):
        excess[kept] = np.inf
        excess[~usable] = -np.inf
        count = min(len(kept) + max(100, int(np.count_nonzero(coef))), int(usable.sum()))
        if count > _MOST_CANDIDATES // (2 if products.sparse else 1):
            return path, steps + _finish_by_descent(products, penalty, alphas[done:], coef, path[done:])
        columns = np.sort(np.argpartition(-excess, count - 1)[:count])
        batch = alphas[done : done + _ALPHAS_AT_ONCE]
        solved, taken = _solve(
            solver, products.correlations(columns, columns), xy, penalty, columns, batch, coef
        )
        steps += taken
        excesses = gradients(columns, solved) - np.outer(penalty.l1, batch)
        slack = SLACK * (1 + np.abs(solved).sum(axis=1))
        failing = excesses > slack
        failing[columns] = False
        good = int(np.append(failing.any(axis=0), True).argmax())
        path[done : done + good, columns] = solved[:good]
        done += good
        coef = np.zeros(products.width)
        coef[columns] = solved[max(good - 1, 0)]
        # Without progress the candidates only grow, so the loop ends.
        kept = columns[solved[good - 1 :].any(axis=0)] if good else columns
        excess = excesses[:, min(good, len(batch) - 1) :].max(axis=1)
        excess[failing[:, min(good, len(batch) - 1)]] += 1.0
    return path, steps


def _finish_by_descent(
    products: RowProducts, penalty: Penalty, alphas: Array, coef: Array, path: Array
) -> int:
    steps = 0
    for index, alpha in enumerate(alphas):
        coef, sweeps, converged = descend(
            products, alpha * penalty.l1, alpha * penalty.l2, penalty.positive, coef
        )
        path[index] = coef
        steps += sweeps
        if not converged:
            _warn_unfinished()
    return steps


def _warn_unfinished() -> None:
    message = "The penalised fit stopped before it converged, as columns are nearly alike. Raise alpha."
    warnings.warn(message, FitlineWarning, stacklevel=2)
