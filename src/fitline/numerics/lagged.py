"""Sums over pairs of rows at most a few places apart, which stay right across the edges of batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fitline.numerics.arrays import Array
from fitline.records import record

_MOST_CELLS = 1 << 22


@record
class Stretch:
    """Consecutive observations: the sum over the pairs among them, and the first and last few."""

    total: Array
    head: Array
    tail: Array


@dataclass(frozen=True)
class Lagged:
    lags: int
    pairs: Callable[[Array], Array]
    """The sum over a run of observations (one a row), as if nothing came before or after it."""
    repeats: Callable[[Array, Array], Array]
    """What these observations add by occurring so many more times, each already `lags` times in a row."""

    def stretch(self, values: Array, counts: Array | None) -> Stretch:
        """The stretch of these rows, each repeated `counts` times."""
        if counts is None or not len(counts):
            return self._run(values)
        written = np.minimum(counts, self.lags).astype(np.intp)
        step = max(1, _MOST_CELLS // max(1, values.shape[1] * int(written.max())))
        spans = (slice(start, start + step) for start in range(0, len(values), step))
        whole = reduce(self.join, (self._run(values[span].repeat(written[span], axis=0)) for span in spans))
        return Stretch(whole.total + self.repeats(values, counts - written), whole.head, whole.tail)

    def join(self, first: Stretch, second: Stretch) -> Stretch:
        seam = self.pairs(np.vstack([first.tail, second.head]))
        across = seam - self.pairs(first.tail) - self.pairs(second.head)
        head = np.vstack([first.head, second.head])[: self.lags]
        return Stretch(
            first.total + second.total + across, head, self._last(np.vstack([first.tail, second.tail]))
        )

    def _run(self, values: Array) -> Stretch:
        return Stretch(self.pairs(values), values[: self.lags].copy(), self._last(values).copy())

    def _last(self, values: Array) -> Array:
        return values[max(0, len(values) - self.lags) :]
