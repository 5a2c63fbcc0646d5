"""A quantile's exact minimiser over any number of rows, after Portnoy and Koenker (1997).

A row far from the answer counts only by its side. So the rows near a pilot plane are held, the others are
summed into a fixed pull, and the smaller problem is solved. If every summed row is still on its side, that
is the whole problem's minimum. Those that are not join the rows held.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.numerics.arrays import Array
from fitline.numerics.totals import added
from fitline.solvers import thin
from fitline.solvers.passes import Passes
from fitline.solvers.passes import held as in_memory
from fitline.solvers.simplex import TIED, Points, UnboundedError, Vertex, simplex

_FEW_ROWS = 40_000
_REPAIRS = 4
_NEWTON_STEPS = 40
_NARROWING = 5


class Drawn(NamedTuple):
    """A sample of the points, each multiplied by the number of rows that it stands for."""

    points: Points
    shares: Array
    """Each one's chance of being drawn."""
    whole: bool
    """Whether they are all the rows."""

    @classmethod
    def of(cls, parts: Sequence[Points], shares: Array, rows: int) -> "Drawn":
        points, whole = joined(parts), len(shares) == rows and bool(shares.min() == 1)
        if not whole:
            points.values[:-3] /= shares
            points.values[-2:] /= shares
        return cls(points, shares, whole)


def sample_size(rows: int, width: int) -> int:
    """How many rows to draw for the pilot. The band about it then holds three times as many."""
    size = round(0.5 * (rows * width) ** (2 / 3))
    return rows if rows <= max(_FEW_ROWS, 8 * size) else size


def minimiser(
    passes: Passes[Points], drawn: Drawn, q: float, rows: int, most: int, bread_at: Callable[[Vertex], Array]
) -> Vertex:
    """Over all the `rows`, of which about `most` may be held at once.

    `bread_at` says from the sample how uncertain a plane is in each direction.
    """
    sample, width = drawn.points, len(drawn.points.columns)
    # Where a whole face is optimal, a slight pull picks its lowest corner, whatever the path to it.
    pull = -1e-8 * sample.lengths.sum() / rows * 0.4 ** np.sqrt(np.arange(width))
    responses = sample.response / sample.weights
    some = np.sort(responses[:: max(1, len(sample) // 500)])
    low, middle, high = some[[len(some) // 20, len(some) // 2, -1 - len(some) // 20]]
    # Least squares is the start, with wild responses drawn in.
    start = sample.columns @ responses.clip(middle - 5 * (middle - low), middle + 5 * (high - middle))
    pilot = Vertex(np.array([start, np.zeros(width)]))
    if len(sample) > 1000 and (some[1:] == some[:-1]).mean() > 0.2:
        # Newton's steps never quite reach a plane on which many rows tie. The simplex does, on a few rows.
        with suppress(UnboundedError):
            few = sample.take(np.arange(0, len(sample), max(1, len(sample) // (300 + 30 * width))))
            pilot = Vertex(simplex(few, q, pull, pilot).plane)
    pilot = minimise(sample, q, pull, pilot)
    if len(sample) == rows:
        return pilot
    distances, held = sample.distances(pilot.plane), 3 * len(sample)
    bread = None
    while held <= most:
        band = Band.holding(len(sample) * held // rows, sample, distances, bread) if held < rows else Band()
        with suppress(UnboundedError):
            return narrowed(passes, q, pull, Vertex(pilot.plane), band, held // 2)
        if held >= rows:
            raise UnboundedError
        # The likely cause is that rows of little spread filled the band, and left no room for the others.
        held, bread = min((2 if bread is None else 3) * held, rows), bread_at(pilot)
    raise FitlineError(f"The quantile fit did not converge with {most:,} rows held. Use fewer rows or terms.")


def joined(parts: Sequence[Points]) -> Points:
    return parts[0] if len(parts) == 1 else Points(np.concatenate([part.values for part in parts], axis=1))


def minimise(points: Points, q: float, pull: Array, start: Vertex) -> Vertex:
    """For rows in memory. It narrows them down again and again, until the simplex has few to step over."""
    few = 60 + 12 * len(pull)
    if len(points) > 2 * few:
        held = max(len(points) // _NARROWING, few)
        if start.basis is None:
            start = Vertex(_approach(points, q, pull, start.plane, held))
        distances = points.distances(start.plane)
        if np.count_nonzero(tied := np.abs(distances) < TIED) > held // 2 and start.basis is None:
            with suppress(UnboundedError):
                return _among_ties(points, q, pull, start.plane, distances, tied)
        for count in (held, 5 * held // 2):
            if 1.5 * count < len(points):
                with suppress(UnboundedError):
                    return narrowed(points, q, pull, start, Band.holding(count, points, distances), count)
    return simplex(points, q, pull, start)


def _among_ties(points: Points, q: float, pull: Array, plane: Array, distances: Array, tied: Array) -> Vertex:
    """The plane is the answer if the rows on it can hold it there, which is a fit of their jitter alone."""
    on = points.take(tied.nonzero()[0])
    on.response[:] = on.jitter * on.weights
    pull = pull + points.columns @ ((q - (distances < 0)) * ~tied)
    sides = np.column_stack([on.columns @ on.response, pull + (q - 0.5) * on.columns.sum(axis=1)])
    start, away = np.linalg.lstsq(on.gram(np.ones(len(on))), sides)[0].T
    if away @ sides[:, 1] > np.abs(away @ on.columns).sum() / 2:  # The loss falls along it without end.
        raise UnboundedError
    found = minimise(on, q, pull, Vertex(np.array([start, np.zeros(len(pull))])))
    return Vertex(np.array([plane[0], found.plane[0]]), found.basis)


class Band(NamedTuple):
    """How far from a plane the rows held reach: those that lie on it, by their jitter, and the others."""

    tied: float = TIED
    untied: float = math.inf
    bread: Array | None = None
    """If given, distances count against the uncertainty of the plane at each row."""

    @classmethod
    def holding(cls, count: int, points: Points, distances: Array, bread: Array | None = None) -> "Band":
        sizes = np.abs(distances)
        tied = sizes[sizes < TIED]
        if len(tied) <= count // 2:
            return cls(TIED, _smallest(cls(bread=bread)._remoteness(points, distances), count), bread)
        band = cls(_smallest(tied, count // 2), math.inf, bread)
        return band._replace(untied=_smallest(band._remoteness(points, distances), len(tied) + count // 2))

    def excludes(self, points: Points, distances: Array) -> Array:
        far = self._remoteness(points, distances) > self.untied
        if self.tied < TIED:
            far |= ((sizes := np.abs(distances)) > self.tied) & (sizes < TIED)
        return far

    def _remoteness(self, points: Points, distances: Array) -> Array:
        sizes = np.abs(distances)
        if self.tied < TIED:
            # Many rows share each value, and those that a moving plane would meet first count as nearer.
            sizes *= np.abs(points.jitter - (distances < 0))
        elif self.bread is not None:
            sizes *= points.lengths / (points.lengths_under(self.bread) + 1e-300)
        return sizes


def _smallest(values: Array, rank: int) -> float:
    return float(np.partition(values, rank)[rank]) if rank < len(values) else math.inf


def narrowed(
    rows: Points | Passes[Points], q: float, pull: Array, pilot: Vertex, band: Band, most: int
) -> Vertex:
    """Holds the rows in the `band` about the pilot. It gives up if over `most` others change sides."""
    passes, too_many = (in_memory(rows), 0.9 * len(rows)) if isinstance(rows, Points) else (rows, math.inf)

    def sides(points: Points) -> tuple[Array, Array]:
        distances = points.distances(pilot.plane)
        return band.excludes(points, distances), distances < 0

    def split(points: Points) -> tuple[list[Points], Array]:
        far, below = sides(points)
        return [points.take((~far).nonzero()[0])], points.columns @ ((q - below) * far)

    def crossed(points: Points) -> tuple[list[Points], int]:
        far, below = sides(points)
        wrong = (far & (below != (points.distances(vertex.plane) < 0))).nonzero()[0]
        return [points.take(wrong[:most])], len(wrong)

    def bounded(first: tuple[list[Points], int], second: tuple[list[Points], int]) -> Any:
        parts, count = added(first, second)
        return parts if count <= most else [], count

    parts, summed = passes(split, added)
    held, pull, vertex = joined(parts), pull + summed, pilot
    if len(held) < len(pull) or len(held) > too_many:
        raise UnboundedError
    first_held = len(held)
    for _ in range(_REPAIRS):
        vertex = minimise(held, q, pull, vertex)
        parts, count = passes(crossed, bounded)
        if not count:
            return vertex
        if count > most:
            break
        wrong = joined(parts)
        wrong = wrong.take((~np.isin(wrong.jitter, held.jitter[first_held:])).nonzero()[0])
        if not len(wrong):
            return vertex
        held, pull = joined([held, wrong]), pull - wrong.columns @ (q - sides(wrong)[1])
        if len(held) > too_many:
            break
        if len(wrong) > 4 * len(pull):
            vertex = pilot
    raise UnboundedError


def _approach(points: Points, q: float, pull: Array, plane: Array, held: int) -> Array:
    """Newton's steps, with the density taken from the `held` nearest rows. Only speed depends on them."""
    columns, lengths, coef = points.design, points.lengths, plane[0]
    residuals, width, first = points.residuals(coef), len(pull), 0.0
    for _ in range(_NEWTON_STEPS):
        sizes = np.abs(residuals) / lengths
        if not (reach := _smallest(sizes, held)) > 1e-9 * math.hypot(*coef):
            break
        near = (sizes <= reach).nonzero()[0]
        if not first and 2 * np.count_nonzero(sizes[near] < 1e-9 * reach) > held:
            break
        curvature = thin.gram(thin.rows_of(columns, near), 1 / lengths[near])
        curvature.flat[:: width + 1] += 0.02 * curvature.trace() / width
        force = columns @ (q - (below := residuals < 0)) + pull
        step = 2 * reach * np.linalg.solve(curvature, force)
        change = step @ columns
        for _ in range(8):
            moved = residuals - change
            # The loss falls by force . step, less how far rows go past the plane.
            if np.abs(moved) @ ((moved < 0) != below) < 0.8 * (force @ step):
                break
            step, change = step / 2, change / 2
        else:
            break
        coef, residuals = coef + step, moved
        if reach > 1e6 * (first := first or reach):  # It is running away, for the pull is too strong.
            raise UnboundedError
        if math.hypot(*step) < 0.2 * math.sqrt(width) * reach:
            break
    return np.array([coef, plane[1]])
