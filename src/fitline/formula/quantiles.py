"""Exact quantiles of any number of rows, in bounded memory and a few passes.

A pass counts the values by their leading bits, keeping as many bits as leave a bounded number of buckets. If
that was all the bits, the order statistics are known. If not, the next pass looks only at the buckets that
hold them. The answer is exact, so it cannot depend on how the rows were batched.
"""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.basis import State
from fitline.records import record

_MOST_BUCKETS = 1 << 14
_MAGNITUDE = np.int64(2**63 - 1)


def _flipped(bits: Array) -> Array:
    """Between a float's bits and an integer that sorts as the floats do, either way."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))


@record
class Buckets:
    keys: Array
    counts: Array
    shift: int
    """How many low bits the keys have lost."""

    @classmethod
    def of(cls, x: Array, repeats: Array | None, known: State) -> "Buckets":
        """Of the values that are still in question, after the passes that gave `known`."""
        if repeats is None:
            x = np.sort(x + 0.0)
        else:
            order = np.argsort(x)
            x, repeats = x[order] + 0.0, repeats[order]
        if "lows" in known:
            starts = np.searchsorted(x, np.unique(known["lows"]))
            stops = np.searchsorted(x, np.unique(known["highs"]), "right")
            places = np.concatenate(list(map(np.arange, starts, stops)))
            x, repeats = x[places], None if repeats is None else repeats[places]
        return cls._merged(_flipped(x.view(np.int64)), np.ones(len(x)) if repeats is None else repeats, 0)

    @classmethod
    def _merged(cls, keys: Array, counts: Array, shift: int) -> "Buckets":
        """From sorted keys."""
        if not len(keys):
            return cls(keys, counts, shift)
        changes, more = (keys[1:] ^ keys[:-1]).view(np.uint64), 0
        if np.count_nonzero(changes) >= _MOST_BUCKETS:
            more = int(np.partition(changes, -_MOST_BUCKETS)[-_MOST_BUCKETS]).bit_length()
        starts = np.append(0, np.flatnonzero(changes >= np.uint64(1 << more)) + 1)
        return cls(keys[starts] >> more, np.add.reduceat(counts, starts), shift + more)

    def __add__(self, other: "Buckets") -> "Buckets":
        shift = max(self.shift, other.shift)
        keys = np.concatenate([one.keys >> (shift - one.shift) for one in (self, other)])
        order = np.argsort(keys, kind="stable")
        return self._merged(keys[order], np.concatenate([self.counts, other.counts])[order], shift)

    def narrowed(self, shares: Array, known: State) -> State:
        """`quantiles` at these shares, by R's default rule, or else what the next pass needs."""
        if "lows" in known:
            ranks, fractions = np.array(known["ranks"]), np.array(known["fractions"])
        else:
            places = 1 + (self.counts.sum() - 1) * shares
            ranks, fractions = np.append(np.floor(places), np.ceil(places)) - 1, places % 1
        ends = np.cumsum(self.counts)
        holders = np.minimum(np.searchsorted(ends, ranks, "right"), len(ends) - 1)
        first = self.keys[holders] << self.shift
        lows, highs = (_flipped(bits).view(np.float64) for bits in (first, first + ((1 << self.shift) - 1)))
        if not self.shift:
            below, above = lows.reshape(2, -1)
            return {"quantiles": np.where(below == above, below, (1 - fractions) * below + fractions * above)}
        kept, which = np.unique(holders, return_inverse=True)
        ranks = ranks - ends[holders] + np.cumsum(self.counts[kept])[which]
        return {"lows": lows, "highs": highs, "ranks": ranks, "fractions": fractions}
