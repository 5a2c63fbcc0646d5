"""Dask's frames and arrays as tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Batch, Kind
from fitline.data.dask.partitioned import PartitionedTable, Reader
from fitline.data.frames import as_array, check_length, has_index, library, open_frame
from fitline.data.matrix import MatrixTable, array_names
from fitline.data.memory import MemoryTable
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import IN_MEMORY
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.stored import Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError


def open_dask(data: Any, options: ReadOptions = DEFAULTS) -> Table:
    """A Dask DataFrame, Series or array. Data in memory that goes with one is made into one."""
    if hasattr(data, "columns") or hasattr(data, "to_frame"):
        if library(data) != "dask":
            raise FitlineError("X is in memory but y or the weights are Dask's. Make them all alike.")
        return DaskFrame(data if hasattr(data, "columns") else data.to_frame(data.name or "x1"), options)
    import dask.array as da

    if library(data) == "dask" and not hasattr(data, "chunks"):
        raise FitlineError(f"The data cannot be a Dask {type(data).__name__}. Pass a DataFrame or an array.")
    array = da.asarray(data)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise FitlineError(
            f"X must be rows and columns of numbers, not {array.dtype} of shape {array.shape}. Convert it."
        )
    return DaskArray(array[:, None] if array.ndim == 1 else array, {})


def _open_partition(frame: Any) -> MemoryTable:
    table = open_frame(frame)
    assert table is not None
    return table


class _Rules(RuledTable):
    """How a frame's cells are read, settled on a few rows so that every worker reads them alike."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame
        self._empty = _open_partition(frame._meta)
        super().__init__(self._empty.names, options, IN_MEMORY)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_frame": None}

    def stored(self, name: str) -> Stored:
        return self._empty.stored(name)

    def evidence(self, name: str) -> Iterator[Sequence[Any]]:
        column = self.select([name])
        yield self.head(column.dropna(), SAMPLE_CELLS).stored(name)[:].tolist()
        for partition in column.partitions:
            yield partition.drop_duplicates().compute().iloc[:, 0].dropna().tolist()

    def select(self, names: Sequence[str]) -> Any:
        labels = dict(zip(self.names, self._frame.columns, strict=True))
        return self._frame[[labels[name] for name in names or self.names[:1]]]

    def head(self, frame: Any, size: int) -> MemoryTable:
        """The first rows of the first partition that has any."""
        for partition in frame.map_partitions(lambda rows: rows.head(size), meta=frame._meta).to_delayed():
            if len(rows := partition.compute()):
                break
        return _open_partition(rows)

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        return self.of(self.head(self.select(list(wanted)), size), wanted, size)

    def of(self, part: MemoryTable, wanted: Wanted, size: int) -> Iterator[Batch]:
        columns = {n: self.convert(n, part.stored(part.resolve(n)), kind) for n, kind in wanted.items()}
        whole = Batch(0, part.rows, columns if part.rows else {})
        return (whole.cut(start, start + size) for start in range(0, part.rows, size))

    def __call__(self, partition: Any, wanted: Wanted, size: int, notes: list[str]) -> Iterator[Batch]:
        yield from self.of(_open_partition(partition), wanted, size)
        notes += self.notes(list(wanted))


class DaskFrame(PartitionedTable):
    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame
        self._rules = _Rules(frame, options)
        self.names = self._rules.names
        self.row_name_columns = self._rules.row_name_columns

    def kind(self, name: str) -> Kind:
        return self._rules.kind(name)

    def unit(self, name: str) -> str:
        return self._rules.unit(name)

    def declared_levels(self, name: str) -> Sequence[str] | None:
        from dask.dataframe.utils import UNKNOWN_CATEGORIES

        levels = self._rules.declared_levels(name)
        if levels is None or UNKNOWN_CATEGORIES not in levels:
            return levels
        # Each partition declares its own. A sorted list is only what that partition happened to hold.
        levels = self._rules.head(self._rules.select([name]), 1).declared_levels(name)
        return None if levels is None or list(levels) == sorted(levels) else levels

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        return next(self._rules.batches(wanted, size), None)

    def notes(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*self._rules.notes(names), *self._worker_notes]))

    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        for name in wanted:
            self._rules.kind(name)
            self._rules.converter(name)
        # Simplifying reads only these columns. Optimising would also merge partitions, differently each pass.
        return self._rules, self._rules.select(list(wanted)).simplify().to_delayed(optimize_graph=False)

    def extended(self, extras: Mapping[str, Any]) -> Table:
        """This table with further vectors: a Series is matched by index, and an array by position."""
        frame = self._frame
        for name, values in extras.items():
            if name in self.names:
                raise FitlineError(f"The data already has a column named {name!r}. Rename it.")
            column = (
                self._by_index(name, values)
                if has_index(values) or hasattr(values, "divisions")
                else self._by_position(name, values)
            )
            try:
                frame = frame.assign(**{name: column})
            except ValueError as error:
                raise _unmatched(name, str(error).partition("\n")[0]) from None
        return DaskFrame(frame, self._rules.options)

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

        values = _one_column(
            name, values if library(values) == "dask" else da.from_array(as_array(name, values), -1)
        )
        if np.isnan(values.shape[0]):
            values = values.copy().compute_chunk_sizes()
        lengths = self.lengths()
        check_length(name, len(values), sum(lengths), "the data")
        return values.rechunk((lengths,))


def _one_column(name: str, values: Any) -> Any:
    if values.ndim == 1:
        return values
    if values.ndim != 2 or (len(values.columns) if hasattr(values, "columns") else values.shape[1]) != 1:
        raise FitlineError(f"{name} must be one column of values. Pass one column.")
    return values[values.columns[0]] if hasattr(values, "columns") else values[:, 0]


def _unmatched(name: str, reason: str) -> FitlineError:
    return FitlineError(f"The rows of {name} cannot be matched with X's ({reason}). Partition them alike.")


@dataclass(frozen=True)
class _BlockReader:
    names: tuple[str, ...]
    others: tuple[str, ...]

    def __call__(self, partition: Any, wanted: Wanted, size: int, notes: list[str]) -> Iterator[Batch]:
        matrix, *vectors = (_plain(block) for block in partition)
        for name, values in zip(self.others, vectors, strict=True):
            if len(values) != len(matrix):
                raise _unmatched(name, f"a chunk has {len(values):,} values for {len(matrix):,} rows")
        table = MatrixTable(matrix, self.names, dict(zip(self.others, vectors, strict=True)))
        yield from table.batches(wanted, size)


def _plain(block: Any) -> Any:
    if np.ma.isMaskedArray(block):
        return np.ma.filled(block.astype(np.float64), np.nan)
    if library(block) not in ("numpy", "pandas"):
        raise FitlineError(f"The Dask array's chunks are {type(block).__name__}. Make them NumPy arrays.")
    block = np.asarray(block)
    return block.view(np.uint8) if block.dtype == bool else block


class DaskArray(PartitionedTable):
    def __init__(self, matrix: Any, others: Mapping[str, Any]) -> None:
        self._matrix = matrix.rechunk({1: -1}) if matrix.numblocks[1] > 1 else matrix
        self._others = others
        self._reader = _BlockReader(array_names(matrix.shape[1]), tuple(others))
        self.names = (*self._reader.names, *others)
        if not np.isnan(matrix.shape[0]):
            self.set_lengths(self._matrix.chunks[0])

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        from dask import delayed

        reader, partitions = self.partitions(wanted)
        first = delayed(lambda blocks: next(reader(blocks, wanted, size, []), None))
        return next(filter(None, (first(blocks).compute() for blocks in partitions)), None)

    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        # Unoptimised, arrays that share their making, as y often shares X's, are made once.
        blocks = (a.to_delayed(optimize_graph=False).ravel() for a in (self._matrix, *self._others.values()))
        return self._reader, list(zip(*blocks, strict=True))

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
        return DaskArray(matrix, others)
