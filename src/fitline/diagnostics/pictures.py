"""The numbers behind the diagnostic plots."""

from dataclasses import dataclass

import numpy as np

from fitline.covariance.meat import whitened_contrasts
from fitline.data.batch import Array
from fitline.diagnostics.influence import RowInfluence
from fitline.diagnostics.survey import MOST_NOTABLE, Survey
from fitline.inference.wald import selecting
from fitline.solvers.solution import Solution

_MOST_QUANTILES = 2000


def smooth(x: Array, y: Array, counts: Array) -> tuple[Array, Array]:
    """A local straight line through the nearest two thirds of the points, or one third if they are many."""
    usable = np.isfinite(x) & np.isfinite(y)
    x, y, counts = x[usable], y[usable], counts[usable]
    if len(x) < 10 or np.ptp(x) <= 1e-12 * np.abs(x).max():
        return np.empty(0), np.empty(0)
    # A curve drawn out to a single far point would only join it to the rest.
    grid = np.unique(np.quantile(x, np.linspace(0.01, 0.99, 60), method="nearest"))
    near = int(len(x) * (2 / 3 if len(x) < 1000 else 1 / 3))
    heights = np.empty(len(grid))
    for place, at in enumerate(grid):
        gaps = x - at
        distances = np.abs(gaps)
        half_width = 1.001 * np.partition(distances, near)[near] or 1e-9 * distances.max()
        inside = np.flatnonzero(distances < half_width)
        gaps, values = gaps[inside] / half_width, y[inside]
        weights = counts[inside] * (1 - np.abs(gaps * gaps * gaps)) ** 3
        weights /= weights.sum()
        centre = weights @ gaps
        slope = weights @ ((gaps - centre) * values) / (weights @ (gaps - centre) ** 2 + 1e-6)
        heights[place] = weights @ values - slope * centre
    return grid, heights


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Standardised residuals in order, against what a normal sample would have in their places."""

    expected: Array
    observed: Array
    low: Array
    high: Array
    """A 95% band for each point on its own."""
    positions: Array
    """The row behind each point."""


def _ordered(points: RowInfluence) -> RowInfluence:
    return points.take(np.argsort(points.standard)[: int(np.isfinite(points.standard).sum())])


def quantiles(survey: Survey) -> Quantiles:
    """Every row if they are few. Else both tails exactly, and between them quantiles of the sample."""
    from scipy.special import betaincinv, ndtri

    n, points = survey.scale.n - survey.leverage_one_rows, _ordered(survey.sample.points)
    counts = points.counts
    if len(counts) > _MOST_QUANTILES:
        notable = _ordered(survey.notable)
        low, high = notable.take(np.arange(MOST_NOTABLE)), notable.take(np.arange(-MOST_NOTABLE, 0))
        between = np.flatnonzero((points.standard > low.standard[-1]) & (points.standard < high.standard[0]))
        counts = counts[between] * (n - low.counts.sum() - high.counts.sum()) / max(counts[between].sum(), 1)
        counts = np.concatenate([low.counts, counts, high.counts])
        points = RowInfluence.joined([low, points.take(between), high])
    ranks = np.round(2 * np.cumsum(counts) - counts + 1) / 2
    offset = 3 / 8 if n <= 10 else 1 / 2
    expected = ndtri((ranks - offset) / (n + 1 - 2 * offset))
    shown = np.arange(len(ranks))
    if len(ranks) > _MOST_QUANTILES:
        shown = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], _MOST_QUANTILES)))
    ranks = ranks[shown]
    lower, upper = (ndtri(betaincinv(ranks, n + 1 - ranks, tail)) for tail in (0.025, 0.975))
    return Quantiles(expected[shown], points.standard[shown], lower, upper, points.positions[shown])


def added_variable(survey: Survey, solution: Solution, place: int) -> tuple[Array, Array]:
    """On the sample: what the other columns leave of one column, and of the response."""
    direction = whitened_contrasts(solution, selecting(solution, solution.slots[[place]]))
    across = survey.sample.design.times(direction.T)[:, 0] / solution.unit_variances[place]
    return across, survey.sample.points.residuals + solution.coef[place] * across
