"""Predictors, a response and weights that are passed apart, joined into one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array, Column
from fitline.data.frames import (
    as_array,
    check_length,
    has_index,
    is_arrow_stream,
    library,
    open_frame,
    vector,
)
from fitline.data.matrix import MatrixTable, array_names
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.records import record

if TYPE_CHECKING:
    from fitline.data.stored import Stored


@record
class Arrays:
    table: Table
    predictors: tuple[str, ...]
    response: str | None


def open_named(data: Any, options: ReadOptions) -> Table | None:
    """The table of any library's object, or None if it is only rows of values."""
    if isinstance(data, Table):
        return data
    if (package := library(data)) == "polars" and hasattr(type(data), "collect"):
        from fitline.data.frames.lazy import LazyTable
        from fitline.data.origin import IN_MEMORY

        return LazyTable(data, options, IN_MEMORY)
    if package == "dask":
        from fitline.data.dask.cluster import open_dask

        return open_dask(data, options)
    if is_arrow_stream(data) or (package == "pyarrow" and hasattr(data, "read_next_batch")):
        from fitline.data.frames.iterators import open_stream

        return open_stream(data, options)
    return open_frame(data, options)


def open_arrays(X: Any, y: Any = None, extras: Mapping[str, Any] = {}) -> Arrays:
    """`X`, `y` and further named vectors such as weights as one table, with nothing copied."""
    if isinstance(X, Arrays):
        return replace(X, table=with_columns(X.table, extras))
    if arrays := _numeric_arrays(X, y, extras):
        return arrays
    if "dask" in map(library, (y, *extras.values())):
        from fitline.data.dask.cluster import open_dask

        X = open_dask(X)
    table = open_named(X, DEFAULTS)
    if table is None:
        matrix = _matrix(X)
        if _is_plain(matrix, 2) and not any(map(has_index, (y, *extras.values()))):
            vectors = {name: as_array(name, values) for name, values in extras.items()}
            unnamed = y is not None and library(y) in ("", "numpy")
            if arrays := _numeric_arrays(matrix, as_array("y", y) if unnamed else y, vectors):
                return arrays
        from fitline.data.memory import MemoryTable

        table = MemoryTable(array_names(matrix.shape[1]), partial(_matrix_column, matrix), len(matrix))
    predictors = tuple(table.names)
    response = None if y is None else _response_name(y, [*predictors, *extras])
    return Arrays(with_columns(table, {response: y, **extras} if response else extras), predictors, response)


def with_columns(table: Table, extras: Mapping[str, Any]) -> Table:
    """`table` with further vectors, one value a row, under these names."""
    if not extras:
        return table
    if taken := next((name for name in extras if name in table.names), None):
        raise FitlineError(f"The data already has a column named {taken!r}. Rename it.")
    from fitline.data.memory import MemoryTable

    if not isinstance(table, MemoryTable):
        if hasattr(table, "extended"):
            return table.extended(extras)
        from fitline.data.frames.joined import JoinedTable

        return JoinedTable(table, extras)
    index = table.pandas_index
    if index is None:
        index = next((values.index for values in extras.values() if has_index(values)), None)
    columns = {name: vector(name, values, index) for name, values in extras.items()}
    for name, column in columns.items():
        check_length(name, len(column), table.rows, "the data")
    return table.extended(columns)


def _is_plain(values: Any, dimensions: int) -> bool:
    return type(values) is np.ndarray and values.ndim == dimensions and values.dtype.kind in "fiu"


def _numeric_arrays(matrix: Any, y: Any, extras: Mapping[str, Any]) -> Arrays | None:
    """None unless all are NumPy's own arrays of numbers."""
    others: dict[str, Column] = dict(extras) if y is None else {"y": y, **extras}
    if not _is_plain(matrix, 2):
        return None
    for name, values in others.items():
        if not _is_plain(values, 1):
            return None
        check_length(name, len(values), len(matrix), "X")
    names = array_names(matrix.shape[1])
    return Arrays(MatrixTable(matrix, names, others), names, None if y is None else "y")


def _matrix(X: Any) -> Array:
    if library(X) == "scipy":
        raise FitlineError("X is a sparse matrix. Pass X.toarray(), or a table with the categories as text.")
    matrix = as_array("X", X)
    if matrix.ndim not in (1, 2):
        raise FitlineError(f"X must have rows and columns, but its shape is {matrix.shape}. Reshape it.")
    if matrix.dtype == bool:
        matrix = matrix.view(np.uint8)
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _matrix_column(matrix: Array, place: int) -> Stored:
    from fitline.data.stored import NumpyColumn

    return NumpyColumn(matrix[:, place])


def _response_name(y: Any, taken: Sequence[str]) -> str:
    kind = type(y)  # Asking a Series itself for what it lacks is slow.
    columns: Any = (
        y.column_names if hasattr(kind, "column_names") else y.columns if hasattr(kind, "columns") else ()
    )
    own = columns[0] if len(columns) == 1 else getattr(y, "name", None)
    # A Dask array's name is a hash.
    name = own if isinstance(own, str) and own and own not in taken and not hasattr(kind, "chunks") else "y"
    while name in taken:
        name += "_"
    return name
