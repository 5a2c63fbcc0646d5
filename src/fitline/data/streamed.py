"""Tables too large to hold, which are read again for each pass."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from copy import copy
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from fitline.data.batch import Array, Batch, Column, Kind, joined_column
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.stored import PolarsColumn, Stored
from fitline.data.table import Wanted
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError, RowError
from fitline.forks import check_polars
from fitline.records import record

# polars spreads each chunk over the cores itself; more threads here would only take memory.
_ON_THREADS = partial(map_in_order, most=3)
_MOST_CELLS_KEPT = 3 << 22
_LARGEST_FILE_KEPT = 1 << 28
_GLIMPSE_BYTES = 1 << 14


@record
class Piece:
    """Some rows as they were parsed. It does not know where in the file it lies."""

    frame: Any
    """The wanted columns in order, under any names."""
    lines: int
    offsets: Array | None = None
    """Each row's line within the piece, unless there is a row a line."""
    share: float | None = None
    """How much of the file lies before its end."""
    fail: Callable[[int], object] | None = None
    """Raises what is wrong with the piece, once told its first line."""


Load: TypeAlias = Callable[[], Piece]


class StreamedTable(RuledTable):
    """Subclasses cut the source into loads. This parses them on threads and keeps count of rows and lines."""

    def __init__(self, names: Sequence[str], options: ReadOptions, origin: Provenance) -> None:
        super().__init__(names, options, origin)
        self._reached = 0
        self._is_piece = False
        self._share: float | None = None
        self._jumps: dict[int, Array] = {0: np.array([[0], [origin.first_row]])}
        """By piece, the rows at which a row's line stops following from the last, and those lines."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}}

    def afresh(self) -> Self:
        """A copy that keeps what was learned of the columns, to read only some of the rows with."""
        table = copy(self)
        table.rows, table._jumps, table._is_piece = None, {}, True
        return table

    @abstractmethod
    def loads(self, wanted: Wanted) -> Iterator[Load]:
        """Functions that each parse the next rows of these columns, in any order and on any thread."""

    def _forget(self) -> None:
        super()._forget()
        self._kept: dict[tuple[str, Kind], list[Column]] = {}

    def blocks(self, name: str) -> Iterator[Stored]:
        check_polars()
        loads: Any = self.loads({name: Kind.TEXT})
        with closing(loads):
            for piece in _ON_THREADS(lambda load: load(), loads):
                if piece.frame.height:
                    yield PolarsColumn(piece.frame.to_series())

    def later_cells(self, name: str) -> list[object]:
        with suppress(FitlineError):  # The cut may fall inside a row.
            if (count := self.piece_count(_GLIMPSE_BYTES)) > 1:
                piece: Any = self.piece(3 * count // 4, count)
                return next((column[:SAMPLE_CELLS].tolist() for column in piece.blocks(name)), [])
        return []

    def share_read(self, rows: int) -> float | None:
        return super().share_read(rows) or self._share

    def check_unchanged(self) -> None:
        self.origin.check_unchanged()

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        """From the source, but for the columns that an earlier pass could keep."""
        unread = {name: kind for name, kind in wanted.items() if (name, kind) not in self._kept}
        runs = self._keeping(wanted, wanted)
        if len(unread) < len(wanted) and self.rows and self.rows * len(wanted) <= _MOST_CELLS_KEPT:
            deque(self._keeping(unread, wanted) if unread else (), 0)
            for key in wanted.items():
                self._kept[key] = [joined_column(self._kept[key])]
            runs = iter([Batch(0, self.rows, {key[0]: self._kept[key][0] for key in wanted.items()})])
        for run in runs:
            yield from run.cuts(-(-run.size // -(-run.size // size)))

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        batch = next(self._read(wanted, map), None)
        return batch and batch.cut(0, size)

    def row_labels(self, positions: Array) -> Array:
        if len(positions) and self.rows is None and positions.max() >= self._reached:
            any(batch.start > positions.max() for batch in self._read({}))
        rows, lines = np.hstack([jumps for _, jumps in sorted(self._jumps.items())])
        last = np.searchsorted(rows, positions, "right") - 1
        return lines[last] + positions - rows[last]

    def _keeping(self, read: Wanted, wanted: Wanted) -> Iterator[Batch]:
        """Reads columns, and keeps them if they are small enough. The `wanted` are the last to give way."""
        size = sum(stamp.state[0] for stamp in self.origin.stamps if stamp.state)
        is_small = 0 < size <= _LARGEST_FILE_KEPT and (self.rows or 0) * len(read) <= _MOST_CELLS_KEPT
        kept: list[Batch] | None = [] if is_small and not self._is_piece else None
        for batch in self._read(read):
            if kept is not None:
                kept = [*kept, batch] if (batch.start + batch.size) * len(read) <= _MOST_CELLS_KEPT else None
            yield batch
        if kept and self.rows:
            columns = {key: [batch.column(key[0]) for batch in kept] for key in read.items()} | self._kept
            keys = sorted(columns, key=lambda key: key not in wanted.items())
            self._kept = {key: columns[key] for key in keys[: _MOST_CELLS_KEPT // self.rows]}

    def _read(self, wanted: Wanted, run: Callable[..., Iterator[Any]] = _ON_THREADS) -> Iterator[Batch]:
        check_polars()
        self.prepare(wanted)
        start, line = 0, self.origin.first_row
        loads: Any = self.loads(wanted or {self.names[0]: Kind.TEXT})
        with closing(loads):
            for piece, columns in run(partial(self._converted, wanted), loads):
                if piece.fail:
                    piece.fail(line)
                rows = piece.frame.height
                self._record(piece, start, line)
                if isinstance(columns, RowError):
                    raise RowError(columns.template, start + columns.position)
                if rows:
                    yield Batch(start, rows, columns)
                start, line = start + rows, line + piece.lines
        self.rows = start

    def _converted(self, wanted: Wanted, load: Load) -> tuple[Piece, dict[str, Column] | RowError]:
        piece = load()
        try:
            stored = zip(wanted.items(), map(PolarsColumn, piece.frame.get_columns()), strict=False)
            return piece, {name: self.convert(name, column, kind) for (name, kind), column in stored}
        except RowError as error:
            return piece, error

    def _record(self, piece: Piece, start: int, line: int) -> None:
        offsets = np.zeros(1, int) if piece.offsets is None else piece.offsets
        jumps = np.flatnonzero(np.diff(offsets, prepend=-2) != 1)
        if piece.frame.height:
            self._jumps[start] = np.array([start + jumps, line + offsets[jumps]])
        self._reached = max(self._reached, start + piece.frame.height)
        self._share = piece.share
