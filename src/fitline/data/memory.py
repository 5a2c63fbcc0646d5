"""Tables that are already in memory. Their columns are looked at only when asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Column, Kind
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import IN_MEMORY, Provenance
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.stored import Stored, pandas_values
from fitline.data.table import Wanted, scattered_positions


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
        origin: Provenance = IN_MEMORY,
    ) -> None:
        super().__init__(names, options, origin)
        self.rows = rows
        self._fetch = fetch
        self._places = dict(zip(names, range(len(names)), strict=True))
        self._stored: dict[str, Stored] = {}

    def _forget(self) -> None:
        super()._forget()
        self._prepared: dict[tuple[str, Kind], Stored | Column] = {}

    def stored(self, name: str) -> Stored:
        if name not in self._stored:
            place = self._places.get(name)
            self._stored[name] = self._index_level(name) if place is None else self._fetch(place)
        return self._stored[name]

    def _index_level(self, name: str) -> Stored:
        return pandas_values(self.pandas_index.get_level_values(name).array)

    def blocks(self, name: str) -> Iterator[Stored]:
        yield self.stored(name)

    def later_cells(self, name: str) -> list[object]:
        return self.stored(name)[scattered_positions(self.rows, SAMPLE_CELLS)].tolist()

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        return Batch(0, self.rows, self._columns(wanted)).cuts(size)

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
        index = self.pandas_index
        label = position if index is None else index[position : position + 1].tolist()[0]
        return super().describe_row(position) if label == position else f"the row with index {label!r}"

    def extended(self, columns: Mapping[str, Stored]) -> "MemoryTable":
        """This table with further columns."""
        table = MemoryTable((*self.names, *columns), self._fetch, self.rows, self.options, self.origin)
        table._stored, table.pandas_index = {**self._stored, **columns}, self.pandas_index
        table.captions, table.remembered = self.captions, self.remembered
        table.index_names = [name for name in self.index_names if name not in columns]
        return table

    def _columns(self, wanted: Wanted) -> dict[str, Any]:
        """Converted, or still as stored if a batch needs only to slice them."""
        prepared = self._prepared
        for key in wanted.items():
            if key not in prepared:
                name, kind = key
                column = self._usable(name)
                ready = self.is_ready(name, column, kind)
                prepared[key] = column if ready else self.convert(name, column, kind)
        return {key[0]: prepared[key] for key in wanted.items()}
