"""The part of each row's leverage that comes from the absorbed effects."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.estimation.observations import Rows
from fitline.moments.levels import LevelReader
from fitline.records import record
from fitline.solvers.effects import EffectEquations

MAX_EXACT_LEVELS = 10_000
"""Beside the largest factor's. Exact leverages need the dense inverse of their equations."""
_CELLS_AT_ONCE = 1 << 22


@record
class RoughLeverages:
    """As if the factors were crossed evenly: exact for one factor, and for a balanced panel."""

    reader: LevelReader
    inverses: list[Array]

    @classmethod
    def of(cls, reader: LevelReader, equations: EffectEquations) -> "RoughLeverages":
        weights, free = equations.weights, equations.free
        inverses = [
            count / np.count_nonzero(own) / np.where(own > 0, own, np.inf) if at else equations.inverse
            for at, (own, count) in enumerate(zip(weights, free, strict=True))
        ]
        return cls(reader, inverses)

    def __call__(self, rows: Rows) -> Array:
        codes = self.reader.codes(rows.batch)
        first, *others = (own[rows.block.pick(at)] for own, at in zip(self.inverses, codes, strict=True))
        repeats = 1.0 if self.reader.selection.frequency else rows.weights
        return np.minimum(sum(others, first), (1 / repeats + first) / 2)


@record
class ExactLeverages:
    """With G the inverse of the other factors' equations, e a row's dummies and p their mean in its level
    of the largest factor, it is 1 / that level's weight + (e - p)' G (e - p)."""

    reader: LevelReader | None
    """None in a loaded model, which has no rows."""
    starts: dict[int, int]
    inverse: Array
    own: Array
    """For each level of the largest factor, one over its weight, plus p' G p."""
    keys: Array
    crossed: Array
    """For each pair that occurs, in the order of `keys`, that entry of G p."""
    shares: Any
    """p, as a sparse matrix with a row for each level of the largest factor."""

    @classmethod
    def of(cls, reader: LevelReader, equations: EffectEquations) -> "ExactLeverages":
        from scipy.sparse import csr_array, hstack

        factors = [factor for factor in range(1, len(equations.weights)) if equations.free[factor]]
        root = equations.inverse_root(factors)
        inverse, own = root @ root.T, equations.inverse.copy()
        starts = np.cumsum([0, *(len(equations.weights[factor]) for factor in factors)]).tolist()
        keys, crossed, shares = [np.empty(0, np.int64)], [np.empty(0)], None
        if factors:
            pairs = hstack([csr_array(equations.pairs[0, factor]) for factor in factors])
            shares, step = csr_array(pairs * own[:, None]).sorted_indices(), _CELLS_AT_ONCE // len(root)
            for start in range(0, len(own), step):
                some = shares[start : start + step]
                places = some.tocoo()
                crossed.append((some @ inverse)[places.row, places.col])
                keys.append((places.row.astype(np.int64) + start) * len(root) + places.col)
                own[start : start + step] += np.bincount(places.row, places.data * crossed[-1], some.shape[0])
        return cls(
            reader,
            dict(zip(factors, starts, strict=False)),
            inverse,
            own,
            np.concatenate(keys),
            np.concatenate(crossed),
            shares,
        )

    def __call__(self, rows: Rows) -> Array:
        assert self.reader
        return self.of_levels([rows.block.pick(own) for own in self.reader.codes(rows.batch)])

    def of_levels(self, given: Sequence[Array]) -> Array:
        """For rows with these levels of each factor, which need not have occurred together."""
        codes = [own.astype(np.int64) for own in given]
        result, levels = self.own[codes[0]], [codes[factor] + start for factor, start in self.starts.items()]
        for own in levels:
            result -= 2 * self.crossed_at(codes[0], own)
        for first, second in product(levels, repeat=2):
            result += self.inverse[first, second]
        return result

    def crossed_at(self, largest: Array, others: Array) -> Array:
        keys = largest * len(self.inverse) + others
        places = np.searchsorted(self.keys, keys)
        found, step = self.crossed.take(places, mode="clip"), _CELLS_AT_ONCE // len(self.inverse)
        new = np.flatnonzero(self.keys.take(places, mode="clip") != keys)
        for start in range(0, len(new), step):
            some = new[start : start + step]
            pairs = self.shares[largest[some]].tocoo()
            parts = pairs.data * self.inverse[others[some][pairs.row], pairs.col]
            found[some] = np.bincount(pairs.row, parts, len(some))
        return found
