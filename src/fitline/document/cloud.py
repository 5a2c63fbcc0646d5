"""The points of a scatter plot, gathered from any number of rows in bounded memory."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array

MOST_POINTS = 5000
"""Beyond this many, marks would hide one another, so the points are counted on a grid."""
LARGEST_DRAWN = 1e300
_MOST_CELLS = 256


@dataclass(frozen=True)
class Extent:
    """The range along one axis, cut at the multiples of a power of two, so that any two cuttings nest."""

    lowest: float = math.inf
    highest: float = -math.inf

    def __add__(self, other: "Extent") -> "Extent":
        return Extent(min(self.lowest, other.lowest), max(self.highest, other.highest))

    @property
    def step(self) -> float:
        size = max(-self.lowest, self.highest)
        finest = max(self.highest / _MOST_CELLS - self.lowest / _MOST_CELLS, size * 2.0**-50, 1e-300)
        return 2.0 ** math.frexp(finest)[1]

    def cells(self, values: Array) -> Array:
        cells = values / self.step
        np.floor(cells, out=cells)
        cells -= self.lowest // self.step
        return cells.astype(np.int32)

    @property
    def edges(self) -> Array:
        return np.arange(self.lowest // self.step, self.highest // self.step + 2) * self.step


@dataclass(frozen=True, eq=False)
class Cloud:
    """The points themselves while they are few, and else how many fall in each cell. Clouds add with `+`.

    >>> cloud = Cloud.of(np.arange(4000.0), np.ones(4000))
    >>> cloud.counts is None, (cloud + cloud).counts.sum().item()
    (True, 8000.0)
    """

    size: int
    across: Extent
    up: Extent
    x: Array
    y: Array
    """The points; or with `counts`, the lower corners of the cells that have any."""
    counts: Array | None = None

    @classmethod
    def of(cls, x: Array, y: Array) -> "Cloud":
        """Points that are missing, or too far out for any axis, are left out."""
        x, y = (np.array(v, np.float64, copy=len(v) <= MOST_POINTS or None) for v in (x, y))
        across, up = (Extent(float(v.min(initial=np.inf)), float(v.max(initial=-np.inf))) for v in (x, y))
        if not all(one.lowest > -LARGEST_DRAWN and one.highest < LARGEST_DRAWN for one in (across, up)):
            finite = (np.abs(x) < LARGEST_DRAWN) & (np.abs(y) < LARGEST_DRAWN)
            return cls.of(x[finite], y[finite])
        return cls(len(x), across, up, x, y)._bounded()

    def __add__(self, other: "Cloud") -> "Cloud":
        size = self.size + other.size
        counts = np.concatenate([self._counts, other._counts]) if size > MOST_POINTS else None
        x, y = np.concatenate([self.x, other.x]), np.concatenate([self.y, other.y])
        return Cloud(size, self.across + other.across, self.up + other.up, x, y, counts)._bounded()

    @property
    def _counts(self) -> Array:
        return np.ones(self.size) if self.counts is None else self.counts

    def grid(self) -> Array:
        """The count in each cell, by `across.edges` and then `up.edges`."""
        shape = len(self.across.edges) - 1, len(self.up.edges) - 1
        cells = self.across.cells(self.x) * shape[1] + self.up.cells(self.y)
        return np.bincount(cells, self.counts, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    def _bounded(self) -> "Cloud":
        if self.size <= MOST_POINTS:
            return self
        grid = self.grid()
        i, j = np.nonzero(grid > 0)
        return Cloud(self.size, self.across, self.up, self.across.edges[i], self.up.edges[j], grid[i, j])
