"""Where some values stand in a long column, and what stands at some ranks, with little of it sorted."""

from collections.abc import Sequence

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.arrays import frozen
from fitline.numerics.compiled import kernel, worth_compiling

_BUCKETS = 4096
_SECONDS_A_VALUE = 3e-9


def ranked(
    pieces: Sequence[Array], ends: tuple[float, float], ranks: Array, edges: Array
) -> tuple[Array, Array]:
    """The values at these ranks, and how many are below each edge. All lie within `ends`, or are NaN.

    One pass counts the values in narrow buckets, and another gathers the few buckets that matter.
    """
    size, span = sum(map(len, pieces)), ends[1] - ends[0]
    if size > 10 * _BUCKETS and 1e-300 < span < np.inf and worth_compiling(size * _SECONDS_A_VALUE, "ranks"):
        pieces, scale = [frozen(piece, np.float64) for piece in pieces], _BUCKETS / span
        counts, wanted = np.zeros((2, _BUCKETS + 2), np.int64)
        for piece in pieces:
            _count(piece, ends[0], scale, counts)
        of_ranks = np.searchsorted(counts.cumsum(), ranks, "right")
        of_edges = np.clip((edges - ends[0]) * scale, 0, _BUCKETS).astype(np.intp)
        wanted[of_ranks] = wanted[of_edges] = 1
        if counts @ wanted < size / 2:
            kept, filled = np.empty(counts @ wanted + 1), 0
            for piece in pieces:
                filled = _gather(piece, ends[0], scale, wanted, kept, filled)
            kept, skipped = np.sort(kept[:-1]), np.cumsum(counts * (1 - wanted))
            return kept[ranks - skipped[of_ranks]], np.searchsorted(kept, edges) + skipped[of_edges]
    (ordered := np.concatenate(pieces)).sort()
    return ordered[ranks], np.searchsorted(ordered, edges)


@kernel(inline="always")
def _bucket(value: float, lowest: float, scale: float) -> np.uint32:
    """NaN has the last to itself."""
    place = (value - lowest) * scale
    return np.uint32(place if place < _BUCKETS + 1 else _BUCKETS + 1.0)


@kernel
def _count(values: Array, lowest: float, scale: float, counts: Array) -> None:
    for value in values:
        counts[_bucket(value, lowest, scale)] += 1


@kernel
def _gather(values: Array, lowest: float, scale: float, wanted: Array, kept: Array, filled: int) -> int:
    for value in values:
        # Writing every value, and moving on only past the wanted ones, leaves no branch to mispredict.
        kept[np.uint64(filled)] = value
        filled += wanted[_bucket(value, lowest, scale)]
    return filled
