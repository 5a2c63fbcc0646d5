"""Iterators of batches. They can be read only once, so what they yield is spooled for later passes."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Batch, joined
from fitline.data.files.text import reading_errors
from fitline.data.frames import is_arrow_stream, library, open_frame
from fitline.data.matrix import array_names
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.origin import IN_MEMORY
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.spool import NoRoomError, Spool, Ticket, packed
from fitline.data.stored import Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError

_RECORDS_A_BATCH = 4096
# Fewer rows than this cost more to hand to a thread than to summarise.
_FEWEST_ROWS = 16384


def is_stream(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(hasattr(item, "columns") for item in data)
    if library(data) == "pyarrow":
        return hasattr(data, "to_batches")
    return isinstance(data, Iterable) and library(data) != "numpy" and not isinstance(data, bytes | set)


def _is_record(item: Any) -> bool:
    return isinstance(item, Mapping) and all(np.isscalar(v) or not np.iterable(v) for v in item.values())


def open_stream(data: Any, options: ReadOptions) -> Table:
    """The table of an iterator of frames, dicts of columns, 2-D arrays, records or paths."""
    if is_arrow_stream(data):
        table = IteratorTable(_arrow_batches(data), options)
        # A database runs no other query until its result is read, so that is done at once.
        all(table.rereadable for _ in table._all_parts())
        return table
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
    return IteratorTable(items, options)


def _arrow_batches(data: Any) -> Iterator[Any]:
    """pyarrow, where it is installed, keeps the order of a factor's levels, which polars drops."""
    with reading_errors(f"the {type(data).__name__}"):
        if find_spec("pyarrow"):
            import pyarrow as pa

            with pa.RecordBatchReader.from_stream(data) as reader:
                yield reader.schema.empty_table()
                yield from reader
        else:
            import polars as pl

            yield pl.DataFrame(data)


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


class IteratorTable(RuledTable):
    def __init__(self, items: Iterator[Any], options: ReadOptions) -> None:
        self._items = items
        self._spool = Spool()
        self._parts: list[_Part | None] = []
        """None stands for one that there was no room for."""
        self._stored: dict[str, Stored] = {}
        first = _open_batch(next(items), 1, options)
        super().__init__(first.names, options, IN_MEMORY)
        self.row_name_columns = first.row_name_columns
        self._keep(first)

    def stored(self, name: str) -> Stored:
        """The first batch that has any value of this column, since an empty one has no telling type."""
        if name not in self._stored:
            for part in self._all_parts():
                column = self._column(part, name)
                self._stored.setdefault(name, column)
                if column.fault or column.has_values():
                    self._stored[name] = column
                    break
        return self._stored[name]

    def blocks(self, name: str) -> Iterator[Stored]:
        return (self._column(part, name) for part in self._all_parts())

    def first_cells(self, name: str) -> list[object]:
        cells = (cell for column in self.blocks(name) for cell in column[:SAMPLE_CELLS].tolist())
        return list(islice(cells, SAMPLE_CELLS))

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        self.prepare(wanted)
        waiting: list[Batch] = []
        start = 0
        for part in self._all_parts():
            if part.rows:
                waiting.append(self.converted(wanted, partial(self._column, part), part.rows, start))
                start += part.rows
            if waiting and start - waiting[0].start >= min(size, _FEWEST_ROWS):
                yield from joined(waiting, wanted).cuts(size)
                waiting = []
        self.rows = start
        if waiting:
            yield from joined(waiting, wanted).cuts(size)

    def _all_parts(self) -> Iterator[_Part]:
        for index in count():
            if index < len(self._parts):
                if (part := self._parts[index]) is None:
                    raise NoRoomError
                yield part
            elif items := list(islice(self._items, 1)):
                yield self._keep(_open_batch(items[0], index + 1, self.options))
            else:
                return

    def _keep(self, batch: MemoryTable) -> _Part:
        columns = {name: _packed_column(batch, name) for name in self.names}
        part = _Part(len(self._parts) + 1, batch.rows, columns)
        self._parts.append(None if self._parts else part)  # Every look at the columns starts at the first.
        if part.number > 1 and self.rereadable:
            try:
                tickets = {n: c if isinstance(c, str) else self._spool.put(c) for n, c in columns.items()}
                self._parts[-1] = part._replace(columns=tickets)
            except NoRoomError:  # A fit that needs one pass should not fail for the sake of a second.
                self.rereadable = False
        return part

    def _column(self, part: _Part, name: str) -> Stored:
        held = part.columns[name]
        if isinstance(held, str):
            raise FitlineError(f"Batch {part.number:,} of the iterator cannot be used. {held}")
        return pickle.loads(held) if isinstance(held, bytes) else self._spool.get(held)


def _packed_column(batch: MemoryTable, name: str) -> bytes | str:
    try:
        return packed(batch.stored(batch.resolve(name)))
    except FitlineError as error:
        return str(error)
    except Exception:  # Pickling an arbitrary object can raise anything.
        return f"Column {name!r} holds objects that cannot be copied. Convert it to numbers or text."
