"""Paths of the lasso and the elastic net, and non-negative least squares.

The objective is RSS / (2 * weight) + alpha * sum(l1 * |b| + l2 * b² / 2). Standardising a column is the same
as scaling its `l1` and `l2`, so the solvers know nothing of it.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineWarning
from fitline.numerics.compiled import worth_compiling
from fitline.solvers.active_set import SLACK, Solver, solver_for
from fitline.solvers.level_products import LevelProducts, level_path
from fitline.solvers.products import ALL, Columns, Products, RowProducts
from fitline.solvers.row_descent import descend

_ALPHAS_AT_ONCE = 10
_MOST_CANDIDATES = 2_500
_SECONDS_SAVED = 0.05
"""By descent: as much as linking, since the other way would link a kernel too."""


@dataclass(frozen=True)
class Penalty:
    """Each column's share of the penalty on |b| and on b² / 2."""

    l1: Array
    l2: Array
    positive: bool = False


@dataclass(frozen=True)
class NetPath:
    coefs: Array
    """Columns x alphas, or columns x responses x alphas."""
    steps: list[int]
    """For each response."""


def elastic_net_path(
    products: Products,
    penalty: Penalty,
    alphas: Array,
    start: Array | None = None,
    solver: Solver | None = None,
) -> NetPath:
    """The exact solution at each alpha. They are found in the order given, which is quickest descending."""
    # From here on the columns and the responses have unit length, and each response has a row.
    yy, live = np.reshape(products.yy, (-1, 1)), products.squares > 0
    spread = np.where(yy > 0, yy, 1.0)
    units = np.sqrt(spread) / products.lengths
    xy = np.ascontiguousarray(products.xy.T * live * units / spread)
    share = products.weight / spread * units
    l1, l2 = penalty.l1 * share, penalty.l2 * share * units
    coefs = np.zeros(xy.shape) if start is None else np.ascontiguousarray(start * live / units)
    if penalty.positive:
        coefs = np.maximum(coefs, 0.0)
    alphas = np.array(alphas, dtype=np.float64)
    solver = solver or solver_for(products.width, len(alphas), len(xy))
    paths, steps, gram = np.zeros((len(xy), len(alphas), products.width)), [0] * len(xy), None
    for index in np.flatnonzero(yy * live.any()).tolist():
        scaled, coef, path = Penalty(l1[index], l2[index], penalty.positive), coefs[index], paths[index]
        if isinstance(products, RowProducts):
            y = products.y.reshape(len(products.y), -1)[:, index] / np.sqrt(yy[index])
            steps[index] = _on_rows(solver, products, y, xy[index], scaled, alphas, coef, path)
        elif (
            isinstance(products, LevelProducts)
            and not penalty.positive
            and (found := level_path(solver, products, xy[index], scaled.l1, scaled.l2, alphas, coef))
        ):
            path[:], steps[index] = found
        else:
            gram = products.correlations(ALL, ALL) if gram is None else gram
            path[:], steps[index] = _solve(solver, gram, xy[index], scaled, ALL, alphas, coef)
    paths *= units[:, None]
    return NetPath(paths.transpose(2, 0, 1).reshape(*products.xy.shape, len(alphas)), steps)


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
    return elastic_net_path(products, Penalty(nothing, nothing, positive=True), np.zeros(1)).coefs[..., 0]


def duality_gaps(products: Products, penalty: Penalty, alpha: float, coefs: Array) -> Array:
    """For each response, a bound on how far the objective at its column of `coefs` is above the minimum."""
    l1, l2 = alpha * products.weight * penalty.l1, alpha * products.weight * penalty.l2
    xy = products.xy.reshape(coefs.shape)
    used = np.flatnonzero(coefs.any(axis=1))
    correlation = xy - products.times(used, coefs[used]) - l2[:, None] * coefs
    size = correlation if penalty.positive else np.abs(correlation)
    over = (size > l1[:, None]) & (l1[:, None] > 0)
    shrink = np.divide(l1[:, None], size, out=np.ones(size.shape), where=over).min(axis=0)
    pull = (correlation * coefs).sum(axis=0)
    squares = products.yy - (xy * coefs).sum(axis=0) - pull
    gaps = (1 - shrink) ** 2 * squares / 2 + l1 @ np.abs(coefs) - shrink * pull
    return np.maximum(gaps, 0.0) / products.weight


def _solve(
    solver: Solver, gram: Array, xy: Array, penalty: Penalty, columns: Columns, alphas: Array, start: Array
) -> tuple[Array, int]:
    path, gram = np.zeros((len(alphas), len(gram))), np.ascontiguousarray(gram)
    l1, l2 = penalty.l1[columns], penalty.l2[columns]
    steps = solver(gram, xy[columns], l1, l2, alphas, bool(penalty.positive), start[columns], path)
    if steps < 0:
        _warn_unfinished()
    return path, abs(int(steps))


def _on_rows(
    solver: Solver,
    products: RowProducts,
    y: Array,
    xy: Array,
    penalty: Penalty,
    alphas: Array,
    coef: Array,
    path: Array,
) -> int:
    """Fill `path`, and return the steps taken. Descent takes what is too large to factor."""
    steps = 0

    def descended(index: int, start: Array, patient: bool) -> bool:
        nonlocal steps
        l1, l2 = alphas[index] * penalty.l1, alphas[index] * penalty.l2
        path[index], rounds, converged = descend(products, y, l1, l2, penalty.positive, start, patient)
        steps += rounds
        return converged

    # For one alpha it is often done before a factor could be set up.
    if len(alphas) == 1 and worth_compiling(_SECONDS_SAVED, "descent"):
        if descended(0, coef, patient=False):
            return steps
        coef = path[0].copy()
        path[0] = 0.0
    done, coef, taken = _on_candidates(solver, products, xy, penalty, alphas, coef, path)
    for index in range(done, len(alphas)):
        if not descended(index, coef, patient=True):
            _warn_unfinished()
        coef = path[index]
    return steps + taken


def _on_candidates(
    solver: Solver,
    products: RowProducts,
    xy: Array,
    penalty: Penalty,
    alphas: Array,
    coef: Array,
    path: Array,
) -> tuple[int, Array, int]:
    """Solve on a few likely columns, check all the others against the rows, and repeat with any that fail.

    Returns how many alphas are done before the columns grow too many, the last solution, and the steps.
    """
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
        room = max(100, int(np.count_nonzero(coef)))
        if len(alphas) == 1:
            room = min(room, 10 + 2 * int(np.count_nonzero(excess > 0) - len(kept)))
        count = min(len(kept) + max(room, 10), int(usable.sum()))
        if count > _MOST_CANDIDATES // (2 if products.sparse else 1):
            break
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
    return done, coef, steps


def _warn_unfinished() -> None:
    message = "The penalised fit stopped before it converged, as columns are nearly alike. Raise alpha."
    warnings.warn(message, FitlineWarning, stacklevel=2)
