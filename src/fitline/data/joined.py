"""A table that is not in memory, beside vectors that are."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fitline.data.batch import Array, Batch, Kind
from fitline.data.frames import check_length, from_columns
from fitline.data.options import DEFAULTS
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError


class JoinedTable(Table):
    def __init__(self, table: Table, extras: Mapping[str, Any]) -> None:
        self._table = table
        self._extras = from_columns(extras, DEFAULTS)
        self.names = (*table.names, *extras)
        for shared in ("rows", "in_memory", "rereadable", "paths", "source", "captions", "row_name_columns"):
            setattr(self, shared, getattr(table, shared))

    def kind(self, name: str) -> Kind:
        return self._holder(name).kind(name)

    def unit(self, name: str) -> str:
        return self._holder(name).unit(name)

    def declared_levels(self, name: str) -> Sequence[str] | None:
        return self._holder(name).declared_levels(name)

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        own = {name: kind for name, kind in wanted.items() if self._holder(name) is self._table}
        rows = self._extras.rows
        beside = next(
            self._extras.batches({name: wanted[name] for name in wanted.keys() - own}, rows or 1), None
        )
        end = 0
        for batch in self._table.batches(own, size):
            end = batch.start + batch.size
            if beside is None or end > rows:
                raise FitlineError(
                    f"{self.names[-1]!r} has {rows:,} values, fewer than the rows. Give one value a row."
                )
            part = beside.cut(batch.start, end)
            yield Batch(
                batch.start,
                batch.size,
                {name: (batch if name in own else part).column(name) for name in wanted},
            )
        check_length(self.names[-1], rows, end, "the data")

    def notes(self, names: Sequence[str]) -> list[str]:
        return self._table.notes([name for name in names if self._holder(name) is self._table])

    def row_labels(self, positions: Array) -> Array:
        return self._table.row_labels(positions)

    def describe_row(self, position: int) -> str:
        return self._table.describe_row(position)

    def share_read(self, rows: int) -> float | None:
        return self._table.share_read(rows)

    def check_unchanged(self) -> None:
        self._table.check_unchanged()

    def _holder(self, name: str) -> Table:
        return self._extras if name in self._extras.names else self._table
