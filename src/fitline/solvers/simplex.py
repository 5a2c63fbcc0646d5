"""The exact minimiser of a quantile's loss over rows in memory, by Barrodale and Roberts' long steps.

A minimiser passes through as many rows as it has coefficients: its basis. A step lets one of them go, and
moves along that edge for as long as the loss falls, past any number of other rows.

Ties would let the steps go round in a circle. So every response is taken to be moved by an infinitesimal
multiple of its `jitter`, which decides the side of a row that lies on the plane and changes nothing else.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.numerics.arrays import Array
from fitline.records import cached_property, record
from fitline.solvers import thin

INFINITESIMAL = 1e-200
TIED = 1e-180
"""A distance below this is a jitter's."""
ROUNDING = 2.0**-42
"""A row this near a plane, relative to the length of its coefficients, lies on it."""
_FLAT = 1e-11
NOT_CONVERGED = "The quantile fit did not converge. Leave out terms that nearly coincide, or extreme weights."


class UnboundedError(Exception):
    """The rows are too few to hold the plane against the pull of those left out."""


@record
class Points:
    """Rows in orthonormal coordinates, each multiplied by its weight. `values` is (columns + 4) x rows."""

    values: Array

    columns = property(lambda self: self.values[:-4])
    response = property(lambda self: self.values[-4])
    jitter = property(lambda self: self.values[-3], doc="Random and unweighted, so it tells rows apart.")
    lengths = property(lambda self: self.values[-2])
    weights = property(lambda self: self.values[-1])

    @property
    def targets(self) -> Array:
        """The response and the jitter, both weighted."""
        return np.array([self.response, self.jitter * self.weights])

    def __len__(self) -> int:
        return self.values.shape[1]

    def take(self, rows: Array) -> "Points":
        return Points(self.values.take(rows, axis=1))

    @cached_property
    def design(self) -> Any:
        return thin.sparse_if_thin(self.columns)

    def gram(self, weights: Array) -> Array:
        return thin.gram(self.design, weights)

    def lengths_under(self, matrix: Array) -> Array:
        return np.sqrt(thin.squared_lengths_under(matrix, self.design))

    def residuals(self, coef: Array) -> Array:
        return self.response - coef @ self.columns

    def distances(self, plane: Array) -> Array:
        """From a plane, which is the coefficients of the response and of the jitter. Positive is above."""
        distances = self.residuals(plane[0]) / self.lengths
        tied = (np.abs(distances) <= ROUNDING * math.hypot(*plane[0])).nonzero()[0]
        if len(tied):
            on = self.take(tied)
            distances[tied] = INFINITESIMAL * (on.jitter * on.weights - plane[1] @ on.columns) / on.lengths
        return distances

    def has_gap(self, coef: Array, distance: float) -> bool:
        """Whether hardly a row lies just beyond this distance from a plane, so that those within it tie."""
        sizes = np.abs(self.residuals(coef)) / self.lengths
        return bool(np.count_nonzero(sizes < 64 * distance) <= 1.01 * np.count_nonzero(sizes <= distance))


class Vertex(NamedTuple):
    plane: Array
    basis: Points | None = None
    """None for a plane that is only a place to start from."""
    blur: float = TIED
    """The errors count a row this near as on the plane."""


def simplex(points: Points, q: float, pull: Array, start: Vertex) -> Vertex:
    """Minimises the loss of the points, less `pull` times the coefficients."""
    width = len(pull)
    plane, basis = start.plane, np.full(width, -1)
    if start.basis and len(found := np.isin(points.jitter, start.basis.jitter).nonzero()[0]) == width:
        basis = found
    # Rounding builds up over the steps, most of all from a distant start, so the end is checked afresh.
    for _ in range(4):
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            steps = _descend(points, q, pull, plane, basis)
        rows = points.take(basis)
        plane = np.linalg.solve(rows.columns.T, rows.targets.T).T
        if not steps:
            break
    return Vertex(plane, rows)


def _descend(points: Points, q: float, pull: Array, plane: Array, basis: Array) -> int:
    """Moves `basis` to the minimum and counts the steps. A place of -1 in it has no row yet."""
    columns, lengths, width = points.columns, points.lengths, len(basis)
    design, rows = points.design, points.design.T
    vacant = width if basis[0] < 0 else 0
    edges = np.eye(width) if vacant else np.linalg.inv(columns[:, basis])
    if not vacant:
        plane = np.linalg.solve(columns[:, basis].T, points.take(basis).targets.T).T
    coef, size = plane[0].copy(), math.hypot(*plane[0])
    residuals, jitter = points.targets - plane @ columns
    filled = basis[: width - vacant]
    for step in range(1000 + 200 * width):
        residuals[np.abs(residuals) <= ROUNDING * size * lengths] = 0.0
        sides = residuals + INFINITESIMAL * jitter
        sides[filled] = np.inf
        scores = q - (sides < 0)
        scores[filled] = 0.5 - (1 - q)
        # With the basis halfway between its two sides, it holds against a force of a half either way.
        forces = edges @ (design @ scores + pull)
        if vacant:
            leaving = width - vacant
            excess = abs(forces[leaving])
        else:
            excesses = np.abs(forces) - (0.5 + _FLAT)
            leaving = (excesses / np.sqrt(np.einsum("ij,ij->i", edges, edges))).argmax()
            if (excess := excesses[leaving]) <= 0:
                return step
        edge = edges[leaving]
        rates = rows @ edge
        entering = _last_crossed(rates if forces[leaving] > 0 else -rates, sides, excess)
        if entering is None or abs(rates[entering]) < 1e-11 * lengths[entering] * math.hypot(*edge):
            raise UnboundedError
        rate = rates[entering]
        coef += (length := residuals[entering] / rate) * edge
        size = max(size, math.hypot(*coef))
        residuals -= length * rates
        jitter -= jitter[entering] / rate * rates
        edge = edge / rate
        _take_off(edges, edges @ columns[:, entering], edge)
        edges[leaving], basis[leaving] = edge, entering
        if vacant:
            vacant -= 1
            filled = basis[: width - vacant]
    raise FitlineError(NOT_CONVERGED)


def _take_off(edges: Array, factors: Array, edge: Array) -> None:
    """Their outer product, in place. With many levels it is mostly zeros."""
    if len(edge) >= 64 and 4 * len(moving := edge.nonzero()[0]) < len(edge):
        edges[:, moving] -= factors[:, None] * edge[moving]
    else:
        edges -= factors[:, None] * edge


def _last_crossed(rates: Array, sides: Array, excess: float) -> int | None:
    """The row at which the loss stops falling. Each that the plane crosses takes its rate off the excess."""
    speeds = rates / sides
    ahead = (speeds > 0).nonzero()[0]
    for count in (64, 4096, len(ahead)):
        first = ahead if 4 * count > len(ahead) else ahead[speeds[ahead].argpartition(-count)[-count:]]
        order = first[speeds[first].argsort()[::-1]]
        if (place := np.abs(rates[order]).cumsum().searchsorted(excess)) < len(order):
            return int(order[place])
    return None
