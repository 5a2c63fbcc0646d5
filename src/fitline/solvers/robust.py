"""The MM-estimate from a sample and passes over the rows, and what the errors of an M-estimate need."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.totals import added
from fitline.records import record
from fitline.solvers import thin
from fitline.solvers.huber import huber, huber_in_passes
from fitline.solvers.m_estimation import (
    EFFICIENT,
    HALF_BREAKDOWN,
    HUBER,
    Cases,
    Loss,
    inverse_root,
    minimise,
    sums_over,
)
from fitline.solvers.passes import Passes, held
from fitline.solvers.s_search import s_estimate, s_loss
from fitline.solvers.solution import FULL_LEVERAGE

FAR = EFFICIENT.c
"""A row this many scales from the line is set aside. The bisquare gives it no weight at all."""
MOST_PASSES = 20
"""Of Huber's iteration. Each stage of MM's may take three times as many."""
NAMED = 25
# Where the loss is this flat, the data all but leave a direction open, and its error is merely very wide.
_LEAST_CURVATURE = 0.05


@record
class RobustLine:
    loss: Loss
    root: Array
    """The coefficients are of the columns times this."""
    coef: Array
    scale: float
    least_scale: float
    """What rounding alone would leave."""
    start: Array | None = None
    """The S-estimate behind an MM-estimate."""

    @property
    def exact(self) -> bool:
        return bool(self.scale <= 1.1 * self.least_scale)


def _whitening(cases: Cases, weights: Array) -> Array:
    """What gives the columns a weighted mean square of 1 and no correlation, with the accuracy of QR."""
    # With the emptiest columns first, and rounding cleared away, a factor's levels stay apart.
    order = np.argsort(np.count_nonzero(cases.x, axis=1), kind="stable")
    triangle = np.asarray(np.linalg.qr((cases.x[order] * np.sqrt(cases.counts * weights)).T, mode="r"))
    triangle[np.triu(np.abs(triangle) < 1e-13 * np.abs(triangle.diagonal()), 1)] = 0.0
    return np.linalg.inv(triangle)[order.argsort()] * np.sqrt(cases.counts @ weights)


def _usual_size(values: Array) -> float:
    some = np.abs(values[:: max(1, len(values) // 500)])
    some = some[some > 0] if some.any() else np.abs(values[values != 0])
    return float(np.sort(some)[(len(some) - 1) // 2]) if len(some) else 0.0


def least_scale(y: Array, taken_off: float) -> float:
    """The scale below which residuals are rounding, for responses that have lost `taken_off`."""
    return 1e-12 * _usual_size(y) + 2.0**-49 * abs(taken_off) or 1e-100


def mm_line(cases: Cases, n: float, least: float, seed: int) -> RobustLine:
    """Of rows that are all of `n` observations, or a sample of them."""
    sizes = np.array([_usual_size(column) or 1.0 for column in cases.x])
    nearness = 1 / np.maximum(((cases.x / sizes[:, None]) ** 2).mean(axis=0) / 9, 1.0)
    root = _whitening(cases, nearness)
    turned = cases.turned(root)
    start, scale = s_estimate(turned, n, least, seed)
    # Far rows that follow the line count in full from here on, and the rest not at all.
    weights = EFFICIENT.weights(turned.residuals(start) / scale)
    change = _whitening(turned, np.maximum(weights, 1e-6 * nearness))
    turned, start = turned.turned(change), np.linalg.solve(change, start)
    coef = minimise(sums_over(held(turned), EFFICIENT), start, scale, least)[0]
    return RobustLine(EFFICIENT, root @ change, coef, scale, least, start)


def huber_line(cases: Cases, least: float) -> RobustLine:
    root = _whitening(cases, np.ones(len(cases.y)))
    turned = cases.turned(root)
    coef = turned.x @ (turned.counts * turned.y) / turned.n
    return RobustLine(HUBER, root, *huber(turned, coef, least), least)


def on_all_rows(line: RobustLine, sample: Cases, n: float, passes: Passes[Cases]) -> RobustLine:
    """From the line of a sample. `passes` gives the rows in the line's coordinates."""
    least = line.least_scale
    if line.start is None:
        coef, scale = huber_in_passes(
            passes, sample.turned(line.root), line.coef, line.scale, least, MOST_PASSES
        )
        return replace(line, coef=coef, scale=scale)

    def settled(loss: Loss, coef: Array, scale: float, total: float | None = None) -> tuple[Array, float]:
        return minimise(sums_over(passes, loss), coef, scale, least, total, near=True, most=3 * MOST_PASSES)

    start, scale = settled(HALF_BREAKDOWN, line.start, line.scale, total=s_loss(n, len(line.coef)))
    return replace(line, coef=settled(EFFICIENT, line.coef, scale)[0], scale=scale, start=start)


class Outcome(NamedTuple):
    """`bread` and `classical` are for the columns times `root`, which the robust weights make orthonormal."""

    root: Array
    bread: Array
    classical: Array
    residual_squares: float
    far: int
    first_far: Array


def outcome(line: RobustLine, passes: Passes[Cases]) -> Outcome:
    sums = _huber_sums if line.start is None else _mm_sums

    def work(cases: Cases) -> tuple:
        residuals = cases.residuals(line.coef)
        u = residuals / line.scale
        far = cases.positions[np.abs(u) >= FAR]
        return cases.counts @ residuals**2, len(far), list(far[:NAMED]), *sums(line, cases, u)

    squares, far, first, weighted, hessian, *own = passes(work, added)
    root = inverse_root(weighted)
    values, vectors = np.linalg.eigh(root.T @ hessian @ root)
    bread = vectors / np.maximum(values, _LEAST_CURVATURE) @ vectors.T
    covariance: Callable[..., Array] = _huber_covariance if line.start is None else _mm_covariance
    classical = line.scale**2 * covariance(root, bread, *own)
    return Outcome(root, bread, classical, float(squares), far, np.array(first[:NAMED], np.int64))


def sandwich(line: RobustLine, found: Outcome, n: float, passes: Passes[Cases]) -> tuple[Array, Array, int]:
    """The covariance under uneven spread, and the cross-products and the count of the rows of leverage 1.

    Scores are inflated as in HC3, and from twice the mean leverage as in Cribari-Neto's HC4. A robust line
    may follow a far row or let it go, and HC3 alone does not see that doubt.
    """
    average = len(line.coef) / n

    def work(cases: Cases) -> tuple[Array, Array, int]:
        residuals = cases.residuals(line.coef)
        weights = line.loss.weights(residuals / line.scale)
        leverages = weights * thin.squared_lengths_under(found.root.T, cases.design)
        alone, high = leverages >= FULL_LEVERAGE, np.flatnonzero(leverages > 2 * average)
        lone, freedom = found.root.T @ cases.x[:, alone], np.where(alone, np.inf, 1 - leverages)
        freedom[high] **= np.minimum(leverages[high] / (2 * average), 2.0)
        meat = cases.gram((weights * residuals / freedom) ** 2)
        return meat, lone @ lone.T, lone.shape[1]

    meat, products, count = passes(work, added)
    bread = found.root @ found.bread
    return bread.T @ meat @ bread, products, count


def _huber_sums(line: RobustLine, cases: Cases, u: Array) -> tuple:
    size = np.abs(u)
    outer, inside = cases.take(beyond := np.flatnonzero(size > HUBER.c)), cases.gram(size <= HUBER.c)
    weighted, squares = outer.gram(HUBER.c / size[beyond]), cases.counts @ np.minimum(size, HUBER.c) ** 2
    return inside + weighted, inside, inside + outer.gram(), cases.n, outer.n, squares


def _huber_covariance(root: Array, _: Array, gram: Array, n: float, beyond: float, squares: float) -> Array:
    """Huber's (1981) formula for errors of one distribution, with its correction for few rows."""
    rank, inside = len(root), 1 - beyond / n
    correction = 1 + rank * (1 - inside) / ((n - 1) * inside)
    return squares / (n - rank) * (correction / inside) ** 2 * np.linalg.inv(root.T @ gram @ root)


def _mm_sums(line: RobustLine, cases: Cases, u: Array) -> tuple:
    _, weights, slopes = EFFICIENT.parts(u)
    first = cases.residuals(line.start) / line.scale  # type: ignore[arg-type]
    rho, first_weights, _ = HALF_BREAKDOWN.parts(first)
    psi, counts, ceiling = weights * u, cases.counts, HALF_BREAKDOWN.ceiling
    return (
        *map(cases.gram, (weights, slopes, psi**2)),
        cases.x @ (counts * slopes * u),
        cases.x @ (counts * psi * rho),
        counts @ (first_weights * first**2),
        counts @ (rho**2 - ceiling**2 / 4),
    )


def _mm_covariance(
    root: Array, bread: Array, meat: Array, drift: Array, crossed: Array, pull: float, spread: float
) -> Array:
    """Croux, Dhaene and Hoorelbeke's (2003) sandwich, which allows for the error of the scale."""
    drift, crossed = drift @ root / (pull or np.inf), crossed @ root
    shared = np.outer(drift, crossed)
    values, vectors = np.linalg.eigh(
        root.T @ meat @ root - shared - shared.T + spread * np.outer(drift, drift)
    )
    return bread @ (vectors * np.maximum(values, 0.0)) @ vectors.T @ bread
