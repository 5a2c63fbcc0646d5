"""The covariance of a quantile's coefficients: Powell's sandwich, with a bandwidth for each row.

The bread needs each row's density of residuals at 0. One bandwidth cannot serve rows of different spreads,
so each row's is a multiple of the standard error of its own fitted value, found by iteration, as in Brown
and Wang's induced smoothing. The constants were set by benchmarks/rates/quantile.py.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.totals import added
from fitline.records import record
from fitline.solvers import thin
from fitline.solvers.passes import Passes, weighted_median
from fitline.solvers.quantile import Drawn
from fitline.solvers.simplex import Points, Vertex
from fitline.solvers.solution import FULL_LEVERAGE

_WIDTH = 1.7
_WIDEST = 0.2
"""A bandwidth times the density. Near 0.4 the iteration would have no end."""
_BASIS_SHARE = 0.15
"""The plane is made to pass through its basis, so those residuals of 0 are little evidence."""
_SAFE_MARGIN = 2.5
"""In standard errors: how far q must lie inside a tied value's share for the quantile to stay there."""
_FURTHEST = 3.0
"""The bias is measured with noise, so it is extrapolated to no more than this many times itself."""
_STEPS, _PASSES = 25, 3
_SINGULAR = 1e-14
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


class Spread(NamedTuple):
    bread: Array
    meat: Array
    loss: float
    squares: float
    tied_score: float
    """The score that rows on the plane must have for all the scores to add up to 0."""
    leverage_one_rows: int
    leverage_one: Array


@record
class _DensityKernel:
    q: float
    vertex: Vertex
    frequency: bool
    unit: float
    """The mean weight of precisions, by weight, which scales the meat."""
    reach: Any
    """A row's bandwidth times its density, for each unit of its length."""
    typical: float
    """A first guess at 1 / density."""
    widest: float
    """The size of the largest residual. A wider window would only dilute the same rows, without end."""
    gap: float
    """If rows tie on the plane, the step to the next value of the residuals; else 0."""

    def residuals(self, points: Points) -> Array:
        distances = points.distances(self.vertex.plane)
        return np.where(
            np.abs(distances) < self.vertex.blur, 0.0, distances * points.lengths / points.weights
        )

    def counts(self, points: Points, residuals: Array, shares: Array | float = 1.0) -> tuple[Array, Array]:
        """How much each row counts in a density, and which have leverage 1."""
        assert self.vertex.basis
        counts, weights = np.ones(len(points)), points.weights * shares
        tied = (residuals == 0).nonzero()[0]
        on, repeats = points.take(tied), weights[tied] if self.frequency else np.ones(len(tied))
        share = np.broadcast_to(shares, len(points))[tied]
        counts[tied] -= (1 - _BASIS_SHARE) / repeats * np.isin(on.jitter, self.vertex.basis.jitter)
        return counts, tied[on.lengths**2 / on.weights * share / repeats >= FULL_LEVERAGE]

    def windows(self, points: Points) -> Array:
        """Each row's bandwidth times its density."""
        return np.minimum(self.reach * points.lengths / points.weights, _WIDEST)

    def within_reach(self, points: Points, residuals: Array, bread: Array) -> Array:
        """The rows that can have any density."""
        widest = self.reach * max(float(np.linalg.eigvalsh(bread)[-1]), self.typical)
        bounds = 7 * widest * points.lengths / points.weights + (4 * self.gap + 1e-11 * self.typical)
        return (np.abs(residuals) <= bounds).nonzero()[0]

    def densities(
        self, points: Points, residuals: Array, counts: Array, alone: Array, bread: Array | None
    ) -> tuple[Array, Array]:
        """Each row's, and the sums from which the kernel's bias is worked out."""
        sparsity = np.full(len(points), self.typical)
        if bread is not None:
            sparsity = points.lengths_under(bread) / points.lengths
            sparsity[alone] = self.typical
        bandwidths = self.windows(points) * sparsity
        bandwidths = np.maximum(np.minimum(bandwidths, self.widest), max(self.gap / 2, 1e-12 * self.typical))
        scaled = (residuals / bandwidths).clip(-7, 7)
        heights = np.exp(-0.5 * scaled * scaled)
        heights *= counts * (heights > 1e-10)
        mass = heights * points.weights
        return heights / bandwidths / _ROOT_TWO_PI, np.array(
            [mass.sum(), mass @ scaled, (mass * scaled) @ scaled]
        )


def spread(
    passes: Passes[Points], drawn: Drawn, q: float, vertex: Vertex, weight: float, precisions: bool
) -> Spread:
    """`weight` is the rows' total, and unless `precisions` it counts repeats."""
    sample, width = drawn.points, len(vertex.plane[0])
    kernel = _kernel(drawn, q, vertex, weight, not precisions)
    known, guess, densities, curvature, sums = _iterated(kernel, drawn)
    residuals = known[0]
    whole = drawn.whole
    sides = None
    if kernel.gap:
        sides = (
            _sides(kernel, sample, residuals)
            if whole
            else passes(lambda some: _sides(kernel, some, kernel.residuals(some)), np.add)
        )

    def work(points: Points, bread: Array) -> tuple[Array, ...]:
        own, weights = residuals if whole else kernel.residuals(points), points.weights
        counts, alone = known[1:] if whole else kernel.counts(points, own)
        if whole:
            plain, slowed, own_sums = curvature, curvature, sums
        else:
            near = points.take(rows := kernel.within_reach(points, own, bread))
            densities, own_sums = kernel.densities(
                near, own[rows], counts[rows], rows.searchsorted(alone), bread
            )
            plain = slowed = _gram(near, densities)
            if sides is not None:
                slowed = _gram(near, densities * _slowed(kernel, near, sides, bread))
        scores, lone, tied = (q - (own < 0)) * weights, points.take(alone), weights @ (own == 0)
        totals = [scores @ own, (own * weights) @ own, scores.sum() - q * tied, tied, len(lone)]
        squared = points.columns @ points.columns.T if precisions else np.zeros((width, width))
        return plain, slowed, own_sums, np.array(totals), squared, _gram(lone, np.ones(len(lone)))

    for _ in range(_PASSES):
        found = passes(partial(work, bread=_inverse(guess)), added)
        if whole or _settled(guess, found[0], 2.5):
            break
        guess = _damped(guess, found[0])
    _, curvature, sums, (loss, squares, untied_scores, tied, lone), squared, leverage_one = found
    bias = _unbiasing(*sums)
    if whole and loss:
        bread = _inverse(guess)
        # The widest windows hold the noisiest densities, so extrapolating may only widen their errors.
        densities = densities / np.maximum(
            min(bias, 1.0), bias ** _parts_in_bias(kernel, sample, densities, bread)
        )
        densities *= 1.0 if sides is None else _slowed(kernel, sample, sides, bread)
        curvature, bias = _gram(sample, densities), 1.0
    # No window is taken to be quite empty.
    bread = _inverse(curvature + 1e-9 * guess) * bias if loss else np.zeros((width, width))
    meat = q * (1 - q) * (squared if precisions else np.eye(width))
    tied_score = min(max(-untied_scores / (tied or 1), q - 1), q)
    return Spread(bread, meat, loss, squares, tied_score, round(lone), leverage_one)


def sample_bread(drawn: Drawn, q: float, weight: float, precisions: bool, vertex: Vertex) -> Array:
    return _inverse(_iterated(_kernel(drawn, q, vertex, weight, not precisions), drawn)[1])


def _iterated(
    kernel: _DensityKernel, drawn: Drawn
) -> tuple[tuple[Array, Array, Array], Array, Array, Array, Array]:
    """The sample's residuals and counts; the last guess at the bread's inverse; and what that led to."""
    sample, width = drawn.points, len(drawn.points.columns)
    # A sample has fewer rows near the plane, so it needs a wider window.
    pilot = replace(kernel, reach=kernel.reach * drawn.shares**-0.3)
    residuals = kernel.residuals(sample)
    known = residuals, *kernel.counts(sample, residuals, drawn.shares)
    guess = np.eye(width) / kernel.typical
    for step in range(_STEPS):
        densities, sums = pilot.densities(sample, *known, _inverse(guess) if step else None)
        curvature = _gram(sample, densities)
        if step and _settled(guess, curvature, 1.15):
            break
        guess = _damped(guess, curvature)
    return known, guess, densities, curvature, sums


def _damped(guess: Array, curvature: Array) -> Array:
    """An empty window says only that it must be wider, and not by how much."""
    return 0.97 * curvature + 0.03 * guess


def _settled(guess: Array, curvature: Array, factor: float) -> bool:
    """Whether the two are within a factor in every direction."""
    try:
        np.linalg.cholesky(
            np.array([factor * _lifted(guess) - curvature, factor * _lifted(curvature) - guess])
        )
    except np.linalg.LinAlgError:
        return False
    return True


def _kernel(drawn: Drawn, q: float, vertex: Vertex, weight: float, frequency: bool) -> _DensityKernel:
    sample, width = drawn.points, len(vertex.plane[0])
    sizes = np.abs(_DensityKernel(q, vertex, frequency, 1, 0, 0, 0, 0).residuals(sample))
    untied = sizes[sizes > 0]
    tied = (sample.weights * drawn.shares)[sizes == 0].sum() if frequency else len(sample) - len(untied)
    repeats = sample.weights if frequency else 1 / drawn.shares
    typical = 4 * weighted_median(untied, repeats[sizes > 0]) if len(untied) else 1.0
    unit = 1.0 if frequency else (sample.weights**2 @ drawn.shares) / weight
    effective = max(weight / unit, 1.0)
    reach = _WIDTH * (effective / 100) ** 0.2 * math.sqrt(q * (1 - q) * unit / (width / 2) ** 0.75)
    gap = float(untied.min()) if tied > width + 0.5 and len(untied) else 0.0
    return _DensityKernel(q, vertex, frequency, unit, reach, typical, max(float(sizes.max()), typical), gap)


def _gram(points: Points, factors: Array) -> Array:
    """The weighted cross-products, with each row counted `factors` times."""
    if len(points) > 5000 and 2 * np.count_nonzero(factors) < len(points):
        rows = factors.nonzero()[0]
        return thin.gram(thin.rows_of(points.design, rows), factors[rows] / points.weights[rows])
    return points.gram(factors / points.weights)


def _inverse(curvature: Array) -> Array:
    return np.linalg.inv(_lifted(curvature))


def _lifted(curvature: Array) -> Array:
    """Just clear of being singular."""
    return curvature + _SINGULAR * curvature.diagonal().max() * np.eye(len(curvature))


def _unbiasing(total: float, first: float, second: float) -> float:
    """The kernel's density over the true one, were the log density a parabola (Hjort and Jones, 1996)."""
    mean = first / total
    variance = min(max(second / total - mean * mean, 0.25), 2.0)
    return math.sqrt(variance) * math.exp(min(mean * mean / variance / 2, 1.0))


def _parts_in_bias(kernel: _DensityKernel, points: Points, densities: Array, bread: Array) -> Array:
    """A row's bias goes as its window squared, and `_unbiasing` measures that of the average window."""
    windows = kernel.windows(points)
    mass = densities * windows * points.lengths_under(bread) / points.lengths * points.weights
    return np.minimum(windows**2 * (mass.sum() / (mass @ windows**2)), _FURTHEST)


def _sides(kernel: _DensityKernel, points: Points, residuals: Array) -> Array:
    """The sums of the scores if the plane were a hair lower, and less those if it were a hair higher."""
    return np.array([kernel.q - (residuals < 0), (residuals <= 0) - kernel.q]) @ points.columns.T


def _slowed(kernel: _DensityKernel, points: Points, sides: Array, bread: Array) -> Array:
    """Factors on the densities where the quantile of a discrete response might well be the next value.

    It would then jump by the whole gap, however many the rows, so its error must be half of that.
    """
    root = math.sqrt(kernel.q * (1 - kernel.q) * kernel.unit)
    margins = (sides @ points.columns).min(axis=0) / points.lengths / root
    errors = root * points.lengths_under(bread) / points.weights
    doubt = (_SAFE_MARGIN + 1 - margins).clip(0, 1)
    needed = 0.6 * kernel.gap * doubt
    return np.divide(errors, needed, out=np.ones(len(points)), where=needed > errors)
