"""Least squares on every window of some rows: in float64 where that is enough, and else in two words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field

import numpy as np

from fitline.data.threads import map_in_order
from fitline.numerics.arrays import Array
from fitline.numerics.compiled import LANES, worth_compiling
from fitline.records import record
from fitline.solvers.window_pairs import solve_precisely

_PIECE = 1 << 14
_SECONDS_A_PRODUCT = 3e-8


@record
class WindowProblem:
    """Window i has the rows from `starts[i]` up to `stops[i]`. Neither falls, and `stops` rises by 0 or 1."""

    columns: Sequence[Array]
    """The response last. If `centred`, a constant that is not among them comes first."""
    centred: bool
    starts: Array
    stops: Array
    counts: Array
    """The observations in each window."""
    fitted: Array
    """Which windows to fit at all. These must have a row."""
    used: Array | None = None
    """Where the rows are in `columns`, if they are not all of them in order."""
    weights: Array | None = None
    lows: Mapping[int, Array] = field(default_factory=dict)
    """Low words, by place in `columns`."""

    @property
    def width(self) -> int:
        return len(self.columns) + self.centred

    def solve(self) -> Array:
        """Coefficients, their errors, sigma and R², each a line with an entry for every window."""
        windows = len(self.starts)
        out = np.empty((2 * self.width, -(-windows // LANES) * LANES))
        compiled = worth_compiling(windows * (self.width + 1) ** 3 * _SECONDS_A_PRODUCT, "windows")
        list(map_in_order(lambda span: self._fill(out, span, compiled), self._pieces()))
        return out[:, :windows]

    def _pieces(self) -> Iterator[slice]:
        """None is shorter than its first window, whose rows it must sum again."""
        at = 0
        while at < len(self.starts):
            size = max(_PIECE, int(self.stops[at] - self.starts[at]) // LANES * LANES)
            yield slice(at, min(at + size, len(self.starts)))
            at += size

    def _fill(self, out: Array, span: slice, compiled: bool) -> None:
        first, stop = int(self.starts[span.start]), int(self.stops[span.stop - 1])
        rows = slice(first, stop) if self.used is None else self.used[first:stop]
        starts, stops = (np.subtract(ends[span], first, dtype=np.int64) for ends in (self.starts, self.stops))
        weights = None if self.weights is None else self.weights[rows].astype(np.float64)
        counts, doubtful = np.zeros(len(starts) + LANES), self.fitted[span]
        counts[: len(starts)] = self.counts[span]
        if compiled:
            from fitline.solvers.window_kernel import solve_windows

            padded = np.zeros((stop - first + 1, -(-self.width // LANES) * LANES))
            padded[:, 0] = 1.0
            for place, column in enumerate(self.columns, self.centred):
                padded[:-1, place] = column[rows]
            given = np.empty(0) if weights is None else weights
            doubtful = doubtful & solve_windows(
                padded, given, self.width, self.centred, starts, stops, counts, out, span.start
            )
        if len(again := np.flatnonzero(doubtful)):
            words = np.zeros((2, self.width, stop - first))
            words[0, 0] = 1.0
            for place, column in enumerate(self.columns):
                words[0, place + self.centred] = column[rows]
                words[1, place + self.centred] = self.lows[place][rows] if place in self.lows else 0.0
            out[:, span.start + again] = solve_precisely(
                words, weights, self.centred, starts[again], stops[again], counts[again]
            )
        out[:, span.start + np.flatnonzero(~self.fitted[span])] = np.nan
