"""A table that is not in memory, beside vectors that are."""

from collections.abc import Iterator, Mapping
from typing import Any

from fitline.data.batch import Batch
from fitline.data.frames import check_length, from_columns
from fitline.data.options import DEFAULTS
from fitline.data.table import Table, Wanted
from fitline.data.wrapped import WrappedTable
from fitline.errors import FitlineError


class JoinedTable(WrappedTable):
    def __init__(self, table: Table, extras: Mapping[str, Any]) -> None:
        super().__init__(table)
        self._extras = from_columns(extras, DEFAULTS)
        self.names, self.rows, self.in_memory = (*table.names, *extras), table.rows, table.in_memory

    def holder(self, name: str) -> Table:
        return self._extras if name in self._extras.names else self.inner

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        own = {name: kind for name, kind in wanted.items() if self.holder(name) is self.inner}
        rows, others = self._extras.rows, {name: kind for name, kind in wanted.items() if name not in own}
        beside, end = next(self._extras.batches(others, rows or 1), None), 0
        for batch in self.inner.batches(own, size):
            end = batch.start + batch.size
            if beside is None or end > rows:
                raise FitlineError(
                    f"{self.names[-1]!r} has {rows:,} values, fewer than the rows. Give one value a row."
                )
            part = beside.cut(batch.start, end)
            yield Batch(batch.start, batch.size, {n: (batch if n in own else part).column(n) for n in wanted})
        check_length(self.names[-1], rows, end, "the data")
