"""How the levels of absorbed factors meet: the weight of each pair, and the levels that hold one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.moments.levels import LevelReader, LevelRows, LevelTable
from fitline.numerics.arrays import frozen
from fitline.numerics.on_demand import compiled_loops, pays_to_compile

NARROW = 64
"""Up to this many levels, a factor's pairs may be kept as a dense matrix."""


def pair_weights(first: Array, second: Array, weights: Array | None, shape: Any, compiled: bool) -> Any:
    """The total weight of each pair of codes: an array if that is small or mostly filled, else sparse."""
    cells = shape[0] * shape[1]
    is_dense = cells <= 1 << 14 or (shape[1] <= NARROW and cells <= 4 * len(first))
    if is_dense and not compiled:
        joint = first.astype(np.intp) * shape[1] + second
        return np.bincount(joint, weights, cells).reshape(shape).astype(np.float64)
    from scipy.sparse import csr_array

    if not compiled:
        return csr_array((np.ones(len(first)) if weights is None else weights, (first, second)), shape)
    from fitline.moments.level_kernels import add_dense_pairs, sparse_pairs

    rows = frozen(first, np.int32), frozen(second, np.int32)
    weights = frozen(np.empty(0) if weights is None else weights, np.float64)
    if is_dense:
        add_dense_pairs(*rows, weights, table := np.zeros(shape))
        return table
    starts, columns = np.zeros(shape[0] + 1, np.int32), np.empty(len(first), np.int32)
    count = sparse_pairs(*rows, weights, shape[1], starts, columns, totals := np.zeros(len(first)))
    matrix = csr_array(shape)  # The constructor would check and copy these.
    matrix.indptr, matrix.indices, matrix.data = starts, columns[:count], totals[:count]
    return matrix


def companions(rows: LevelRows) -> LevelTable:
    """For each level, the sum over its rows of each factor's level: of one row, just where that row is."""
    own = rows.compact()
    table = np.zeros((1, own.starts[-1], len(rows.codes)))
    for factor, levels in enumerate(rows.counted_levels()):
        for places in own.counted_levels():
            table[0, :, factor] += np.bincount(places, levels, own.starts[-1])
    return LevelTable(table, own.levels)


def _peel(counts: Array, companions: Array, waiting: Array, size: int) -> int:
    dropped = 0
    while size:
        size -= 1
        if counts[waiting[size]] == 1:
            dropped += 1
            row = companions[waiting[size]].copy()
            for level in row:
                counts[level] -= 1
                for factor in range(len(row)):
                    companions[level, factor] -= row[factor]
                if counts[level] == 1:
                    waiting[size] = level
                    size += 1
    return dropped


def drop_singletons(counts: Array, companions: Array) -> int:
    """Take rows that are alone in a level off `counts`, until there are none. Gives how many went."""
    alone, waiting = np.flatnonzero(counts == 1), np.empty(len(counts), np.intp)
    waiting[: len(alone)] = alone
    peel = compiled_loops(_peel) if pays_to_compile(4 * companions.size) else _peel
    return int(peel(counts, companions.astype(np.int64), waiting, len(alone)))


@dataclass(frozen=True, eq=False)
class NoSingletons:
    """The mask of the rows none of whose levels was `emptied`."""

    reader: LevelReader
    emptied: Sequence[Array]

    def __call__(self, batch: Batch) -> Array:
        """A row with a gap stays, to be counted under that reason."""
        selection, keep = self.reader.selection, np.ones(batch.size, bool)
        for emptied, codes in zip(self.emptied, self.reader.codes(batch), strict=True):
            keep &= ~emptied.take(codes)
        if (used := selection.choose(batch, self.reader.design.terms.kinds).rows) is None:
            return keep
        result = np.ones(batch.size, bool)
        result[used] = keep[used]
        return result
