"""Opening the tables and vectors that programs hold: pandas, polars, Arrow, dicts and records."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.limits import check_cells
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import IN_MEMORY, Provenance
from fitline.data.stored import NumpyColumn, PolarsColumn, Stored, pandas_values
from fitline.errors import FitlineError

if TYPE_CHECKING:
    from fitline.data.frames.declared import PandasTypes
    from fitline.data.memory import MemoryTable


def library(data: object) -> str:
    """Which library's object this is, found without importing any."""
    for ancestor in type(data).__mro__:
        package = ancestor.__module__.partition(".")[0]
        if package in ("numpy", "pandas", "polars", "pyarrow", "dask", "scipy"):
            return package
    return ""


def is_arrow_stream(data: object) -> bool:
    """Whether it is a table of some other library, such as DuckDB, that offers its rows as Arrow's."""
    return hasattr(type(data), "__arrow_c_stream__") and not library(data)


def open_frame(
    data: Any, options: ReadOptions = DEFAULTS, origin: Provenance = IN_MEMORY
) -> MemoryTable | None:
    """The table that `data` is, or None if it has no named columns."""
    package = library(data)
    if package in ("pandas", "polars") and hasattr(type(data), "to_frame"):
        data = data.to_frame("x1" if data.name in (None, "") else data.name)
    if package == "pandas" and hasattr(data, "columns"):
        return pandas_table(data, options)
    from fitline.data.memory import MemoryTable

    if package == "polars" and hasattr(data, "height"):
        return MemoryTable(data.columns, partial(_polars_column, data.clone()), data.height, options, origin)
    if package == "pyarrow" and hasattr(data, "column_names"):
        from fitline.data.frames.declared import PandasTypes

        pandas = PandasTypes.of((data.schema.metadata or {}).get(b"pandas", b"").decode())
        table = MemoryTable(data.column_names, partial(_arrow_column, data, pandas), data.num_rows, options)
        table.row_name_columns = [*table.row_name_columns, *pandas.index]
        return table
    if package == "numpy" and data.dtype.names:
        return from_columns({name: data[name] for name in data.dtype.names}, options, origin)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return from_records(data, options, origin)
    return from_columns(data, options, origin) if isinstance(data, Mapping) else None


def pandas_table(frame: Any, options: ReadOptions = DEFAULTS) -> MemoryTable:
    names = [str(name) for name in frame.columns.tolist()]
    from fitline.data.memory import MemoryTable

    table = MemoryTable(names, partial(_pandas_column, frame.copy(deep=False)), len(frame), options)
    table.pandas_index = frame.index
    table.index_names = [name for name in frame.index.names if isinstance(name, str) and name not in names]
    return table


def from_records(
    records: Sequence[Mapping[Any, Any]], options: ReadOptions, origin: Provenance
) -> MemoryTable:
    keys = list(dict.fromkeys(key for record in records for key in record))
    if origin.source:
        check_cells(origin.source, len(records), len(keys))
    fetch = partial(_field_column, list(records), keys)
    from fitline.data.memory import MemoryTable

    return MemoryTable(list(map(str, keys)), fetch, len(records), options, origin)


def _field_column(records: Sequence[Mapping[Any, Any]], keys: list[Any], place: int) -> Stored:
    return NumpyColumn(np.fromiter((record.get(keys[place]) for record in records), object, len(records)))


def _pandas_column(frame: Any, place: int) -> Stored:
    # The public way makes a Series of each column, which adds a tenth to a small fit.
    private = getattr(frame, "_get_column_array", None)
    return pandas_values(private(place) if private else frame.iloc[:, place].array)


def _polars_column(frame: Any, place: int) -> Stored:
    if not (column := PolarsColumn(frame.to_series(place))).is_extension:
        return column
    from fitline.data.frames.declared import as_declared

    return PolarsColumn(as_declared(column.series))


def _arrow_column(table: Any, pandas: PandasTypes, place: int) -> Stored:
    name = table.field(place).name
    from fitline.data.frames.declared import arrow_series

    return PolarsColumn(arrow_series(name, table.column(place), name in pandas.categorical))


def from_columns(
    columns: Mapping[Any, Any], options: ReadOptions, origin: Provenance = IN_MEMORY
) -> MemoryTable:
    """A dict of columns. A single value stands for a column full of it."""
    index = next((values.index for values in columns.values() if has_index(values)), None)
    single = {name for name, values in columns.items() if _is_single(values)}
    stored = {
        name: vector(str(name), values, index) for name, values in columns.items() if name not in single
    }
    first = next(iter(stored), None)
    rows = len(stored[first]) if stored else min(1, len(columns))
    for name, column in stored.items():
        check_length(str(name), len(column), rows, repr(str(first)))
    ordered = [
        vector(name, [values] * rows) if name in single else stored[name] for name, values in columns.items()
    ]
    from fitline.data.memory import MemoryTable

    table = MemoryTable([str(name) for name in columns], ordered.__getitem__, rows, options, origin)
    table.pandas_index = index
    return table


def _is_single(values: Any) -> bool:
    several = hasattr(values, "__iter__") or is_arrow_stream(values)
    return isinstance(values, str | bytes) or not several or getattr(values, "ndim", 1) == 0


def has_index(values: Any) -> bool:
    return hasattr(type(values), "iloc")


def check_length(name: str, length: int, rows: int, other: str) -> None:
    if length != rows:
        raise FitlineError(
            f"{name!r} has {length:,} values, but {other} has {rows:,} rows. Give one value a row."
        )


def as_array(name: str, values: Any) -> Array:
    """An array, in which a list's numbers are not turned into text by a word among them."""
    if isinstance(values, np.ndarray):
        return values if np.ma.is_masked(values) else np.asarray(values)
    if isinstance(values, list) and values and isinstance(values[0], str):
        return np.fromiter(values, object, len(values))
    try:
        array = np.asarray(
            values if isinstance(values, Sequence) or hasattr(values, "__array__") else list(values)
        )
    except (ValueError, TypeError):
        raise FitlineError(
            f"{name} is not an array, or has rows of different lengths. Check its shape."
        ) from None
    return np.array(values, object) if array.dtype.kind in "US" and isinstance(values, Sequence) else array


def vector(name: str, values: Any, index: Any = None) -> Stored:
    """One column from a list, array, Series or one-column frame, put in the order of a pandas `index`."""
    package = library(values)
    if isinstance(values, Mapping):
        values = list(values.values())
    if is_arrow_stream(values):
        import polars as pl

        values, package = pl.DataFrame(values), "polars"
    if package not in ("pandas", "polars", "pyarrow"):
        values = as_array(name, values)
    shape = getattr(values, "shape", (0,))
    if not shape or shape[1:] not in ((), (1,)):
        raise FitlineError(f"{name} must be one column of values, but its shape is {shape}. Pass one column.")
    is_frame = len(shape) == 2
    if package == "pandas":
        values = aligned(name, values.iloc[:, 0] if is_frame else values, index)
        plain = isinstance(values.dtype, np.dtype)
        return pandas_values(values.to_numpy() if plain else getattr(values, "array", values))
    from fitline.data.frames.declared import arrow_series, as_declared

    if package == "polars":
        return PolarsColumn(as_declared(values.to_series() if is_frame else values.clone()))
    if package == "pyarrow":
        return PolarsColumn(arrow_series(name, values.column(0) if is_frame else values))
    return NumpyColumn(values[:, 0] if is_frame else values)


def aligned(name: str, series: Any, index: Any) -> Any:
    if index is None or not has_index(series) or len(series) != len(index) or series.index.equals(index):
        return series
    if index.is_unique and series.index.is_unique and (places := series.index.get_indexer(index)).min() >= 0:
        return series.iloc[places]
    raise FitlineError(
        f"The index of {name} differs from that of the other data, so their rows cannot be matched. "
        "Give them the same index, or pass .to_numpy() to match by position."
    )
