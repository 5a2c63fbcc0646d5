"""Totals by group, gathered batch by batch in memory that follows the groups and not the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.numerics.arrays import Array

_WORTH_SPARSE = 200_000


@dataclass(frozen=True, eq=False)
class Grouped:
    keys: Array
    """Non-negative integers (parts x groups); a group is one distinct column, which may recur."""
    sums: Array
    """groups x values"""


def added(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, ...]:
    """Merges two batches' results, item by item."""
    return tuple(one + other for one, other in zip(first, second, strict=True))


def group_sums(codes: Array, values: Array, count: int, factors: Array | None = None) -> Array:
    """The totals of `values` (rows x m) for each of `count` codes, each row times any `factors`."""
    if values.shape[1] > 2 and values.size > _WORTH_SPARSE:
        from scipy.sparse import csc_array

        rows = len(codes)
        factors = np.ones(rows) if factors is None else factors
        return csc_array((factors, codes, np.arange(rows + 1)), shape=(count, rows)) @ values
    sums = np.empty((values.shape[1], count))
    for place, column in enumerate(values.T):
        sums[place] = np.bincount(codes, column if factors is None else column * factors, count)
    return sums.T


def numbered(keys: Array) -> tuple[Array, Array]:
    """The distinct columns of `keys`, and the place of each column among them."""
    if not keys.shape[1]:
        return keys, np.empty(0, np.intp)
    sizes = [largest + 1 for largest in keys.max(axis=1).tolist()]
    if len(keys) > 1 and math.prod(sizes) >= 2**62:
        return np.unique(keys, axis=1, return_inverse=True)
    joint = keys[0] if len(keys) == 1 else np.ravel_multi_index(tuple(keys), sizes)
    if math.prod(sizes) <= 8 * len(joint):
        present = np.bincount(joint) > 0
        distinct, places = np.flatnonzero(present), (np.cumsum(present) - 1)[joint]
    else:
        distinct, places = np.unique(joint, return_inverse=True)
    return distinct[None] if len(keys) == 1 else np.array(np.unravel_index(distinct, sizes)), places


def grouped(keys: Array, values: Array) -> Grouped:
    distinct, places = numbered(keys)
    return Grouped(distinct, group_sums(places, values, distinct.shape[1]))


class Totals:
    """Adds up `Grouped` parts. It merges them only when they have doubled, so the time stays linear."""

    def __init__(self, patience: int = 1 << 16) -> None:
        """At least `patience` entries may wait to be merged."""
        self._patience = patience
        self._parts: list[Grouped] = []
        self._waiting = 0
        self.known_groups = 0
        """There are at least this many."""

    def add(self, part: Grouped) -> None:
        self._parts.append(part)
        self._waiting += len(part.sums)
        if self._waiting > max(2 * self.known_groups, self._patience):
            self.merged()

    def merged(self) -> Grouped:
        if self._waiting:
            keys = np.hstack([part.keys for part in self._parts])
            self._parts = [grouped(keys, np.vstack([part.sums for part in self._parts]))]
        self._waiting, self.known_groups = 0, len(self._parts[0].sums)
        return self._parts[0]
