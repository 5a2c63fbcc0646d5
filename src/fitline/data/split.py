"""A table dealt out by group in one pass, so that each group's rows can be read as a table of their own."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, joined_column
from fitline.data.spool import Spool, packed
from fitline.data.table import Table, Wanted
from fitline.data.wrapped import WrappedTable
from fitline.records import cached_property

_BUCKET_CELLS = 1 << 22
_GROUP, _POSITION = range(2)
_Rows: TypeAlias = dict[Any, Any]
"""Columns by name, and under those two keys each row's group and its position in the table."""


def _take(rows: _Rows, which: slice | Array) -> _Rows:
    return {name: _without_unused_labels(column[which]) for name, column in rows.items()}


def _without_unused_labels(column: Column) -> Column:
    if not isinstance(column, Coded) or len(column.labels) <= 32:
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    return Coded(codes - int(used[0] < 0), [column.labels[code] for code in used.tolist() if code >= 0])


class GroupedRows:
    """Neighbouring groups share a bucket that fits in memory, and a larger group has one to itself.

    `group_of` numbers a batch's rows, with -1 for those to leave out, and `sizes` counts each group's rows.
    """

    def __init__(
        self, table: Table, wanted: Wanted, group_of: Callable[[Batch], Array], sizes: Array
    ) -> None:
        self.table, self.wanted, self.group_of, self.sizes = table, wanted, group_of, sizes
        self.room = _BUCKET_CELLS // (len(wanted) + 2)
        ends = np.cumsum(sizes) // self.room
        self._buckets = buckets = np.cumsum((np.diff(ends, prepend=0) > 0) | np.roll(sizes > self.room, 1))
        self._spool = None if table.in_memory else Spool()
        self._pieces: dict[int, list[Any]] = defaultdict(list)
        self._open: tuple[int, _Rows] | None = None

        def deal(batch: Batch) -> list[tuple[int, _Rows]]:
            groups = group_of(batch)
            whole: _Rows = {name: batch.column(name) for name in wanted}
            whole |= {_GROUP: groups, _POSITION: batch.start + np.arange(batch.size)}
            rows = np.flatnonzero(groups >= 0)
            rows = rows[np.argsort(groups[rows], kind="stable")]
            runs = np.split(rows, np.flatnonzero(np.diff(buckets[groups[rows]])) + 1)
            return [(int(buckets[groups[run[0]]]), _take(whole, run)) for run in runs if len(run)]

        for dealt in table.map(wanted, deal):
            for bucket, rows in dealt:
                self._pieces[bucket].append(rows if self._spool is None else self._spool.put(packed(rows)))

    def __getitem__(self, group: int) -> Table:
        return _GroupTable(self, group)

    def rows_of(self, group: int) -> Iterator[_Rows]:
        bucket = int(self._buckets[group])
        pieces = (p if self._spool is None else self._spool.get(p) for p in self._pieces[bucket])
        if self.sizes[group] > self.room:
            yield from pieces
            return
        if self._open is None or self._open[0] != bucket:
            self._open = bucket, _sorted(list(pieces))
        rows = self._open[1]
        yield _take(rows, slice(*np.searchsorted(rows[_GROUP], [group, group + 1])))


def _sorted(pieces: Sequence[_Rows]) -> _Rows:
    if len(pieces) == 1:
        return pieces[0]
    whole = {name: joined_column([piece[name] for piece in pieces]) for name in pieces[0]}
    return _take(whole, np.argsort(np.asarray(whole[_GROUP]), kind="stable"))


class _GroupTable(WrappedTable):
    """Its rows keep the names that they have in the whole table."""

    def __init__(self, split: GroupedRows, group: int) -> None:
        super().__init__(split.table)
        self._split, self._group = split, group
        self.rows = int(split.sizes[group])
        self.in_memory = self.rows <= split.room
        self._held = list(split.rows_of(group)) if self.in_memory else None
        self._stored = {self.inner.resolve(name): (name, kind) for name, kind in split.wanted.items()}

    @property
    def _known_names(self) -> frozenset[str]:  # type: ignore[override]
        return self.inner._known_names

    @cached_property
    def pandas_index(self) -> Any:  # type: ignore[override]
        index = self.inner.pandas_index
        return None if index is None else index[self._positions]

    @cached_property
    def _positions(self) -> Array:
        return np.concatenate([rows[_POSITION] for rows in self._pieces()])

    def _pieces(self) -> Iterator[_Rows]:
        return iter(self._held) if self._held else self._split.rows_of(self._group)

    def row_labels(self, positions: Array) -> Array:
        return self.inner.row_labels(self._positions[positions])

    def describe_row(self, position: int) -> str:
        return self.inner.describe_row(int(self._positions[position]))

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        split, group, stored = self._split, self._group, self._stored
        if any(name not in stored or stored[name][1] is not kind for name, kind in wanted.items()):
            both, size_of = {**split.wanted, **wanted}, split.sizes[[group]]
            own = GroupedRows(self.inner, both, lambda batch: (split.group_of(batch) == group) - 1, size_of)
            yield from own[0].batches(wanted, size)
            return
        start = 0
        for rows in self._pieces():
            batch = Batch(start, len(rows[_GROUP]), {name: rows[stored[name][0]] for name in wanted})
            yield from (batch.cut(first, first + size) for first in range(0, batch.size, size))
            start += batch.size
