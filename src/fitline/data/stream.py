"""Iterators of batches. They can be read only once, so what they yield is spooled for later passes."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Batch, Kind
from fitline.data.frames import library, open_frame
from fitline.data.gather import joined
from fitline.data.matrix import array_names
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.origin import IN_MEMORY
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.spool import NoRoomError, Spool, Ticket, packed
from fitline.data.stored import Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, RowError

_RECORDS_A_BATCH = 4096
# Fewer rows than this cost more to hand to a thread than to summarise.
_FEWEST_ROWS = 16384


def is_stream(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(_is_frame(item) for item in data)
    if library(data) == "pyarrow":
        return hasattr(data, "read_next_batch") or hasattr(data, "to_batches")
    return isinstance(data, Iterable) and library(data) != "numpy" and not isinstance(data, bytes | set)


def _is_frame(item: Any) -> bool:
    return hasattr(item, "columns")


def _is_record(item: Any) -> bool:
    return isinstance(item, Mapping) and all(np.isscalar(v) or not np.iterable(v) for v in item.values())


def open_stream(data: Any, options: ReadOptions) -> Table:
    """The table of an iterator of frames, dicts of columns, 2-D arrays, records or paths."""
    items = iter(data.to_batches() if hasattr(data, "to_batches") else data)
    first = list(islice(items, 1))
    if not first:
        raise FitlineError("The iterator has no batches. It can be read only once: make a new one.")
    items = chain(iter(first), items)
    if isinstance(first[0], os.PathLike):
        from fitline.data.files.files import open_paths

        return open_paths(sorted(map(os.fspath, items)), options)
    if _is_record(first[0]):
        records = items
        items = iter(lambda: list(islice(records, _RECORDS_A_BATCH)), [])
    return StreamTable(items, options)


def _open_batch(item: Any, number: int, options: ReadOptions) -> MemoryTable:
    if isinstance(item, np.ndarray) and item.ndim == 2:
        item = dict(zip(array_names(item.shape[1]), item.T, strict=True))
    if (table := open_frame(item, options)) is None:
        raise FitlineError(
            f"Batch {number:,} of the iterator is {type(item).__name__}, not a table. "
            "Yield data frames, or dicts of columns."
        )
    return table


class _Part(NamedTuple):
    """One batch as it was yielded. Copying it at once lets the iterator reuse its buffers."""

    number: int
    rows: int
    columns: Mapping[str, Ticket | bytes | str]
    """Each column in the spool or in memory, or else what is wrong with it."""


class StreamTable(RuledTable):
    def __init__(self, items: Iterator[Any], options: ReadOptions) -> None:
        self._items = items
        self._spool = Spool()
        self._parts: list[_Part] = []
        self._pulled = 0
        self._stored: dict[str, Stored] = {}
        first = _open_batch(next(items), 1, options)
        super().__init__(first.names, options, IN_MEMORY)
        self._keep(first)

    def stored(self, name: str) -> Stored:
        """The first batch that has any value of this column, since an empty one has no telling type."""
        if name not in self._stored:
            for part in self._all_parts():
                column = self._column(part, name)
                self._stored.setdefault(name, column)
                if column.fault or _has_values(column):
                    self._stored[name] = column
                    break
        return self._stored[name]

    def evidence(self, name: str) -> Iterator[Sequence[Any]]:
        yield self.stored(name)[:SAMPLE_CELLS].tolist()
        for part in self._all_parts():
            yield self._column(part, name).distinct.cells

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        for name in wanted:
            self.kind(name)
        waiting: list[Batch] = []
        start = 0
        for part in self._all_parts():
            if part.rows:
                waiting.append(self._converted(part, wanted, start))
                start += part.rows
            if waiting and start - waiting[0].start >= min(size, _FEWEST_ROWS):
                yield from _cuts(joined(waiting, wanted), size)
                waiting = []
        self.rows = start
        if waiting:
            yield from _cuts(joined(waiting, wanted), size)

    def _converted(self, part: _Part, wanted: Wanted, start: int) -> Batch:
        try:
            columns = {n: self.convert(n, self._column(part, n), kind) for n, kind in wanted.items()}
        except RowError as error:
            raise RowError(error.template, start + error.position) from None
        return Batch(start, part.rows, columns)

    def _all_parts(self) -> Iterator[_Part]:
        for index in count():
            if index < len(self._parts):
                yield self._parts[index]
            elif index < self._pulled:
                raise NoRoomError
            elif items := list(islice(self._items, 1)):
                yield self._keep(_open_batch(items[0], index + 1, self.options))
            else:
                return

    def _keep(self, batch: MemoryTable) -> _Part:
        self._pulled += 1
        columns = {name: _packed_column(batch, name) for name in self.names}
        part = _Part(self._pulled, batch.rows, columns)
        if self._pulled == 1:
            self._parts.append(part)  # Every look at the columns starts here, so it stays in memory.
        elif self.rereadable:
            try:
                tickets = {n: c if isinstance(c, str) else self._spool.put(c) for n, c in columns.items()}
                self._parts.append(part._replace(columns=tickets))
            except NoRoomError:  # A fit that needs one pass should not fail for the sake of a second.
                self.rereadable = False
        return part

    def _column(self, part: _Part, name: str) -> Stored:
        held = part.columns[name]
        if isinstance(held, str):
            raise FitlineError(f"Batch {part.number:,} of the iterator differs from the first. {held}")
        return pickle.loads(held) if isinstance(held, bytes) else self._spool.get(held)


def _packed_column(batch: MemoryTable, name: str) -> bytes | str:
    try:
        return packed(batch.stored(batch.resolve(name)))
    except FitlineError as error:
        return str(error)
    except Exception:  # Pickling an arbitrary object can raise anything.
        return f"Column {name!r} holds objects that cannot be copied. Convert it to numbers or text."


def _has_values(column: Stored) -> bool:
    if column.kind in (Kind.NUMBER, Kind.DATE):
        return not np.isnan(column[:]).all()
    codes, cells = column.distinct
    return bool((codes >= 0).any()) and any(cell is not None for cell in cells)


def _cuts(batch: Batch, size: int) -> Iterator[Batch]:
    return (batch.cut(start, start + size) for start in range(0, batch.size, size))
