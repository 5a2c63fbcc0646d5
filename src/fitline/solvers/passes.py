"""What the robust and the quantile solvers ask of their rows: passes over them, draws from them, medians."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.hashing import draws

Part = TypeVar("Part")
Passes = Callable[[Callable[[Part], Any], Callable[[Any, Any], Any]], Any]
"""Runs `work` on all the rows, a part at a time, and merges the results."""


def held(part: Part) -> Passes[Part]:
    return lambda work, _: work(part)


class Draw(NamedTuple):
    rows: Array
    chances: Array
    """Of those rows. Each stands for the inverse of its chance."""


def draw(positions: Array, chances: Array | float, salt: int = 0) -> Draw:
    """It goes by the rows' positions in their table, and not by the batches. A `salt` makes another draw."""
    rows = np.flatnonzero(draws(positions, salt) < chances)
    return Draw(rows, np.minimum(np.broadcast_to(chances, len(positions))[rows], 1.0))


def weighted_median(values: Array, counts: Array, rank: float | None = None) -> float:
    """The value with a count of `rank` below it, by default half; midway where that falls between two."""
    rank = counts.sum() / 2 if rank is None else rank
    if counts.min() == counts.max():
        ends = math.ceil(rank / counts[0]) - 1, math.floor(rank / counts[0])
        low, high = (min(max(end, 0), len(values) - 1) for end in ends)
        # One rank is selected several times faster than two.
        parted = np.partition(values, high)
        return float(parted[high] if low == high else (parted[:high].max() + parted[high]) / 2)
    order = np.argsort(values)
    total = counts[order].cumsum()
    places = np.minimum([total.searchsorted(rank), total.searchsorted(rank, "right")], len(values) - 1)
    return float(values[order[places]].mean())
