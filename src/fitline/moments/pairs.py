"""How the levels of absorbed factors meet: the weight of each pair, and the levels that hold one row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.moments.levels import LevelReader, LevelRows, LevelTable
from fitline.numerics.arrays import frozen
from fitline.numerics.on_demand import compiled_loops, pays_to_compile
from fitline.records import record

_WORTH_THREADS = 200_000
NARROW = 64
"""Up to this many levels, a factor's pairs may be kept as a dense matrix."""


Run = tuple[Array, Array, Array | None]
"""Some rows' codes of two factors, and any weights."""


def _joined(runs: Sequence[Run]) -> tuple[Array, Array, Array]:
    parts = [(first, second, np.empty(0) if weights is None else weights) for first, second, weights in runs]
    first, second, weights = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return frozen(first, np.int32), frozen(second, np.int32), frozen(weights, np.float64)


def pair_weights(runs: Sequence[Run], shape: Any, compiled: bool) -> Any:
    """The total weight of each pair of codes: an array if that is small or mostly filled, else sparse."""
    cells, rows = shape[0] * shape[1], sum(len(run[0]) for run in runs)
    is_dense = cells <= 1 << 14 or (shape[1] <= NARROW and cells <= 4 * rows)
    if compiled and is_dense:
        from fitline.moments.level_kernels import add_dense_pairs

        table = np.zeros(shape)
        for run in runs:
            add_dense_pairs(*_joined([run]), table)
        return table
    if compiled:
        return _sparse_pairs(runs, shape, rows)
    first, second, weights = _joined(runs)
    weights = weights if len(weights) else np.ones(rows)
    if is_dense:
        return np.bincount(first.astype(np.intp) * shape[1] + second, weights, cells).reshape(shape)
    from scipy.sparse import csr_array

    return csr_array((weights, (first, second)), shape)


def _sparse_pairs(runs: Sequence[Run], shape: Any, rows: int) -> Any:
    """Two threads sort half of the rows each, and then merge half of the levels each."""
    from scipy.sparse import csr_array

    from fitline.moments.level_kernels import merged_pairs, sorted_by_first

    if rows >= 2**31:
        raise FitlineError(f"Two absorbed factors have {rows:,} pairs, and the limit is 2^31. Absorb fewer.")
    spread = map_in_order if rows > _WORTH_THREADS else map

    def sort(some: Sequence[Run]) -> tuple[Array, ...]:
        starts = np.zeros(shape[0] + 1, np.int32)
        return starts, *sorted_by_first(*_joined(some or [(starts[:0], starts[:0], None)]), starts)

    halves = tuple(spread(sort, [runs[: len(runs) // 2], runs[len(runs) // 2 :]]))
    starts, columns, totals = np.zeros(shape[0] + 1, np.int32), np.empty(rows, np.int32), np.empty(rows)
    middle = shape[0] // 2
    room = int(halves[0][0][middle] + halves[1][0][middle])

    def merge(part: tuple[int, int, int]) -> int:
        begin, end, at = part
        return int(merged_pairs(halves, begin, end, shape[1], starts[1:], columns[at:], totals[at:]))

    first, second = spread(merge, [(0, middle, 0), (middle, shape[0], room)])
    starts[middle + 1 :] += first
    for values in (columns, totals):
        values[first : first + second] = values[room : room + second]
    matrix = csr_array(shape)  # The constructor would check and copy these.
    matrix.indptr, matrix.indices, matrix.data = starts, columns[: first + second], totals[: first + second]
    return matrix


def companions(rows: LevelRows) -> LevelTable:
    """By level, from slot 1, the sum over its rows of each factor's level: of one row, where that row is."""
    block = Block([codes[None] for codes in rows.codes], rows.block.length, rows.block.rows)
    return replace(rows, block=block, shift=-np.append(0.0, rows.starts[:-1])).compact().sums()[0]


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
    peel = (
        compiled_loops(_peel)
        if pays_to_compile(4 * companions.shape[1] * len(alone), "singletons")
        else _peel
    )
    return int(peel(counts, companions.astype(np.int64, "C"), waiting, len(alone)))


@record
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
