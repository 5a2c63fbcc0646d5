"""Tables that are already in memory. Their columns are looked at only when asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Column, Kind
from fitline.data.matrix import scattered_positions
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import IN_MEMORY, Origin
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.stored import Stored
from fitline.data.table import Wanted


class MemoryTable(RuledTable):
    """`fetch` gives the column at a place among `names`."""

    in_memory = True
    rows: int

    def __init__(
        self,
        names: Sequence[str],
        fetch: Callable[[int], Stored],
        rows: int,
        options: ReadOptions = DEFAULTS,
        origin: Origin = IN_MEMORY,
    ) -> None:
        super().__init__(names, options, origin)
        self.rows = rows
        self._fetch = fetch
        self._places = dict(zip(names, range(len(names)), strict=True))
        self._stored: dict[str, Stored] = {}
        self._prepared: dict[tuple[str, Kind], Stored | Column] = {}

    def stored(self, name: str) -> Stored:
        if name not in self._stored:
            self._stored[name] = self._fetch(self._places[name])
        return self._stored[name]

    def evidence(self, name: str) -> Iterator[Sequence[Any]]:
        column = self.stored(name)
        yield column[scattered_positions(self.rows, SAMPLE_CELLS)].tolist()
        if self.rows > SAMPLE_CELLS:
            yield column.distinct.cells

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        columns = self._columns(wanted)
        for start in range(0, self.rows, size):
            rows = slice(start, min(start + size, self.rows))
            yield Batch(start, rows.stop - start, {name: column[rows] for name, column in columns.items()})

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        if self.rows <= size:
            return next(self.batches(wanted, size), None)
        rows = scattered_positions(self.rows, size)
        return Batch(0, len(rows), {name: column[rows] for name, column in self._columns(wanted).items()})

    def row_labels(self, positions: Array) -> Array:
        if self.pandas_index is None:
            return super().row_labels(positions)
        return np.asarray(self.pandas_index[positions])

    def describe_row(self, position: int) -> str:
        label = (
            position if self.pandas_index is None else self.pandas_index[position : position + 1].tolist()[0]
        )
        return super().describe_row(position) if label == position else f"the row with index {label!r}"

    def extended(self, columns: Mapping[str, Stored]) -> "MemoryTable":
        """This table with further columns."""
        table = MemoryTable((*self.names, *columns), self._fetch, self.rows, self.options, self.origin)
        table._stored = {**self._stored, **columns}
        table.pandas_index, table.captions = self.pandas_index, self.captions
        return table

    def _columns(self, wanted: Wanted) -> dict[str, Stored | Column]:
        prepared = self._prepared
        for key in wanted.items():
            if key not in prepared:
                name, kind = key
                column = self._usable(name)
                ready = self.is_ready(name, column, kind)
                prepared[key] = column if ready else self.convert(name, column, kind)
        return {key[0]: prepared[key] for key in wanted.items()}
