"""The base of tables that get their rows from another, and have its columns."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy

from fitline.data.batch import Array, Batch, Kind
from fitline.data.reading import ColumnReading, Readings, UnsettledError
from fitline.data.table import Table, Wanted

_SHARED = ("names", "index_names", "row_name_columns", "captions", "paths", "source", "rereadable")


class WrappedTable(Table):
    def __init__(self, inner: Table) -> None:
        self.inner = inner
        for shared in _SHARED:
            setattr(self, shared, getattr(inner, shared))

    def holder(self, name: str) -> Table:
        """The table that this column comes from."""
        return self.inner

    def kind(self, name: str) -> Kind:
        return self.holder(name).kind(name)

    def declared_levels(self, name: str) -> Sequence[str] | None:
        return self.holder(name).declared_levels(name)

    def time_zone(self, name: str) -> str | None:
        return self.holder(name).time_zone(name)

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        return self.inner.batches(wanted, size)

    def left_aside(self) -> list[str]:
        return self.inner.left_aside()

    def notes(self, names: Sequence[str]) -> list[str]:
        return self.inner.notes([name for name in names if self.holder(name) is self.inner])

    def readings(self, wanted: Wanted) -> dict[str, ColumnReading]:
        return self.inner.readings({n: kind for n, kind in wanted.items() if self.holder(n) is self.inner})

    def units(self, names: Iterable[str]) -> dict[str, str]:
        return self.inner.units(names)

    def read_as(self, readings: Readings) -> Table:
        if (inner := self.inner.read_as(readings)) is self.inner:
            return self
        table = copy(self)
        table.inner, table._last_sample = inner, (None, None)
        return table

    def settle(self, doubt: UnsettledError) -> bool:
        return self.inner.settle(doubt)

    def row_labels(self, positions: Array) -> Array:
        return self.inner.row_labels(positions)

    def describe_row(self, position: int) -> str:
        return self.inner.describe_row(position)

    def share_read(self, rows: int) -> float | None:
        return super().share_read(rows) or self.inner.share_read(rows)

    def check_unchanged(self) -> None:
        self.inner.check_unchanged()
