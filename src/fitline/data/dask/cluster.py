"""Dask's frames and arrays as tables."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from fitline.data.batch import Batch, Kind
from fitline.data.dask.partitioned import PartitionedTable, Reader
from fitline.data.frames import aligned, as_array, check_length, has_index, library, pandas_table
from fitline.data.matrix import MatrixTable, array_names
from fitline.data.memory import MemoryTable
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import IN_MEMORY
from fitline.data.reading import Readings, UnsettledError
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.stored import Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError


def open_dask(data: Any, options: ReadOptions = DEFAULTS) -> Table:
    """A Dask DataFrame, Series or array. Data in memory that goes with one is made into one."""
    if hasattr(data, "columns") or hasattr(data, "to_frame"):
        if library(data) != "dask":
            raise FitlineError("X is in memory but y or the weights are Dask's. Make them all alike.")
        return DaskFrame(data if data.ndim == 2 else data.to_frame(data.name or "x1"), options)
    import dask.array as da

    if library(data) == "dask" and not hasattr(data, "chunks"):
        raise FitlineError(f"The data cannot be a Dask {type(data).__name__}. Pass a DataFrame or an array.")
    array = da.asarray(data)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise FitlineError(
            f"X must be rows and columns of numbers, not {array.dtype} of shape {array.shape}. Convert it."
        )
    return DaskArray(array[:, None] if array.ndim == 1 else array, {}, {})


def _head(frame: Any, size: int) -> MemoryTable:
    """The first rows of the first partition that has any."""
    for partition in frame.map_partitions(lambda rows: rows.head(size), meta=frame._meta).to_delayed():
        if len(rows := partition.compute()):
            break
    return pandas_table(rows)


class DaskFrame(PartitionedTable, RuledTable):
    """How its cells are read is settled here, on a few rows, so that every worker reads them alike."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._empty = frame, pandas_table(frame._meta)
        super().__init__(self._empty.names, options, IN_MEMORY)
        self.index_names = self._empty.index_names

    def stored(self, name: str) -> Stored:
        return self._empty.stored(name)

    def first_cells(self, name: str) -> list[object]:
        return _head(self._select([name]), SAMPLE_CELLS).first_cells(name)

    def later_cells(self, name: str) -> list[object]:
        column = self._select([name])
        return _head(column.partitions[3 * column.npartitions // 4], SAMPLE_CELLS).first_cells(name)

    def blocks(self, name: str) -> Iterator[Stored]:
        return (pandas_table(part.compute()).stored(name) for part in self._select([name]).to_delayed())

    def declared_levels(self, name: str) -> Sequence[str] | None:
        from dask.dataframe.utils import UNKNOWN_CATEGORIES

        levels = super().declared_levels(name)
        if levels is None or UNKNOWN_CATEGORIES not in levels:
            return levels
        # Each partition declares its own. A sorted list is only what that partition happened to hold.
        levels = _head(self._select([name]), 1).declared_levels(name)
        return None if levels is None or list(levels) == sorted(levels) else levels

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        head = _head(self._select(list(wanted)), size)
        return self.converted(wanted, head.stored, head.rows) if head.rows else None

    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        self.prepare(wanted)
        rules = copy(self)
        rules._frame, rules._last_sample = None, (None, None)
        # Simplifying reads only these columns. Optimising would also merge partitions, differently each pass.
        return rules._read, self._select(list(wanted)).simplify().to_delayed(optimize_graph=False)

    def _read(self, partition: Any, wanted: Wanted, size: int, notes: list[str]) -> Iterator[Batch]:
        try:
            yield from self.converted(wanted, pandas_table(partition).stored, len(partition)).cuts(size)
        except UnsettledError as doubt:
            doubt.table = None  # This copy has no rows to consult.
            raise
        notes += self.notes(list(wanted))

    def _select(self, names: Sequence[str]) -> Any:
        labels = dict(zip(self.names, self._frame.columns, strict=True))
        return self._frame[[labels[name] for name in [*filter(labels.__contains__, names)] or self.names[:1]]]

    def extended(self, extras: Mapping[str, Any]) -> Table:
        """This table with further vectors: a Series is matched by index, and an array by position."""
        frame = self._frame
        for name, values in extras.items():
            is_series = has_index(values) or hasattr(values, "divisions")
            column = self._by_index(name, values) if is_series else self._by_position(name, values)
            if is_series and not (frame.known_divisions and column.known_divisions):
                # Dask would shuffle by index, which repeats from one partition to the next in a CSV file.
                if column.npartitions != frame.npartitions:
                    raise _unmatched(name, "their partitions differ, and have unknown divisions")
                meta = frame._meta.assign(**{name: column._meta})
                frame = frame.map_partitions(_paired, column, name, meta=meta, enforce_metadata=False)
                continue
            try:
                frame = frame.assign(**{name: column})
            except ValueError as error:
                raise _unmatched(name, str(error).partition("\n")[0]) from None
        return DaskFrame(frame, self.options).read_as(self.remembered)

    def _by_index(self, name: str, values: Any) -> Any:
        from dask.dataframe import from_pandas

        series = _one_column(name, values)
        if library(series) == "dask":
            return series
        if not (self._frame.known_divisions and series.index.is_unique):
            raise FitlineError(
                f"{name} has a pandas index that cannot be matched with the Dask frame's. "
                "Make it a column of the frame, or pass .to_numpy() to match by position."
            )
        return from_pandas(series, self._frame.npartitions)

    def _by_position(self, name: str, values: Any) -> Any:
        import dask.array as da

        values = values if library(values) == "dask" else da.from_array(as_array(name, values), -1)
        values = _one_column(name, values)
        if np.isnan(values.shape[0]):
            values = values.copy().compute_chunk_sizes()
        lengths = self.lengths()
        check_length(name, len(values), sum(lengths), "the data")
        return values.rechunk((lengths,))


def _paired(rows: Any, values: Any, name: str) -> Any:
    if len(values) != len(rows):
        raise _unmatched(name, f"a partition has {len(values):,} values for {len(rows):,} rows")
    return rows.assign(**{name: aligned(name, values, rows.index).array})


def _one_column(name: str, values: Any) -> Any:
    if values.ndim == 1:
        return values
    if values.ndim != 2 or (len(values.columns) if hasattr(values, "columns") else values.shape[1]) != 1:
        raise FitlineError(f"{name} must be one column of values. Pass one column.")
    return values[values.columns[0]] if hasattr(values, "columns") else values[:, 0]


def _unmatched(name: str, reason: str) -> FitlineError:
    return FitlineError(f"The rows of {name} cannot be matched with X's ({reason}). Partition them alike.")


def _read_blocks(
    names: Sequence[str], readings: Readings, blocks: Any, wanted: Wanted, size: int, notes: list[str]
) -> Iterator[Batch]:
    matrix, *vectors = map(_plain, blocks)
    for name, values in zip(names, vectors, strict=True):
        if len(values) != len(matrix):
            raise _unmatched(name, f"a chunk has {len(values):,} values for {len(matrix):,} rows")
    table = MatrixTable(matrix, array_names(matrix.shape[1]), dict(zip(names, vectors, strict=True)))
    yield from table.read_as(readings).batches(wanted, size)


def _plain(block: Any) -> Any:
    if np.ma.isMaskedArray(block):
        return np.ma.filled(block.astype(np.float64), np.nan)
    if library(block) not in ("numpy", "pandas"):
        raise FitlineError(f"The Dask array's chunks are {type(block).__name__}. Make them NumPy arrays.")
    block = np.asarray(block)
    return block.view(np.uint8) if block.dtype == bool else block


class DaskArray(PartitionedTable):
    def __init__(self, matrix: Any, others: Mapping[str, Any], readings: Readings) -> None:
        self._matrix = matrix.rechunk({1: -1}) if matrix.numblocks[1] > 1 else matrix
        self._others, self._readings = others, readings
        self.names = (*array_names(matrix.shape[1]), *others)
        if not np.isnan(matrix.shape[0]):
            self.set_lengths(self._matrix.chunks[0])

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER

    def read_as(self, readings: Readings) -> Table:
        return DaskArray(self._matrix, self._others, readings) if readings else self

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        from dask import delayed

        reader, partitions = self.partitions(wanted)
        first = delayed(lambda blocks: next(reader(blocks, wanted, size, []), None))
        return next(filter(None, (first(blocks).compute() for blocks in partitions)), None)

    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        # Unoptimised, arrays that share their making, as y often shares X's, are made once.
        blocks = (a.to_delayed(optimize_graph=False).ravel() for a in (self._matrix, *self._others.values()))
        return partial(_read_blocks, tuple(self._others), self._readings), list(zip(*blocks, strict=True))

    def extended(self, extras: Mapping[str, Any]) -> Table:
        import dask.array as da

        matrix, others = self._matrix, dict(self._others)
        for name, values in extras.items():
            values = values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
            values = _one_column(name, values)
            if values.dtype.kind not in "fiub":
                raise FitlineError(f"{name} holds {values.dtype}, not numbers. Convert it.")
            if self.rows is not None and not np.isnan(values.shape[0]):
                check_length(name, len(values), self.rows, "X")
                values = values.rechunk((matrix.chunks[0],))
            elif values.numblocks[0] != matrix.numblocks[0]:
                raise _unmatched(name, "their chunks differ, and have unknown sizes")
            others[name] = values
        return DaskArray(matrix, others, self._readings)
