"""From whatever a user calls data to a table."""

import io
import os
from operator import iadd
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitline.data.batch import Batch, Coded, Column
from fitline.data.frames import library
from fitline.data.frames.arrays import Arrays, open_arrays, open_named, with_columns
from fitline.data.options import ReadKeywords, read_options
from fitline.data.table import NoRowsError, Table
from fitline.errors import FitlineError
from fitline.forks import check_polars

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Arrays", "example", "open_arrays", "open_table", "read", "with_columns"]


def open_table(data: Any, **reading: Unpack[ReadKeywords]) -> Table:
    """The table behind a path, a glob, a list of paths, a frame, a dict of columns or a list of rows."""
    options = read_options(reading)
    several = data if isinstance(data, list | tuple) else [data]
    if several and all(isinstance(item, str | os.PathLike) for item in several):
        from fitline.data.files.files import open_paths

        return open_paths([os.fspath(item) for item in several], options)
    if options.query is not None:
        raise FitlineError(
            "query needs the name of a SQLite or DuckDB file. To choose rows of other data, use where=."
        )
    if isinstance(data, io.IOBase):
        from fitline.data.files.files import open_spooled

        return open_spooled(data, str(getattr(data, "name", "the stream")), options)
    if (table := open_named(data, options)) is not None:
        return table
    from fitline.data.frames.iterators import is_stream, open_stream

    if is_stream(data):
        return open_stream(data, options)
    if library(data) == "numpy" or isinstance(data, list | tuple):
        return open_arrays(data).table
    raise FitlineError(
        f"The data cannot be {type(data).__name__}. Pass a path, a data frame or a dict of columns."
    )


def read(data: Any, **reading: Unpack[ReadKeywords]) -> "pl.DataFrame":
    """A file or frame as fitline understands it: numbers, dates and trimmed text, with nulls for gaps.

    >>> import fitline
    >>> fitline.read({"price": ["$1,200.50", "n/a"], "city": [" Oslo", "Bern "]}).rows()
    [(1200.5, 'Oslo'), (None, 'Bern')]
    """
    import polars as pl

    table = open_table(data, **reading)
    wanted = {name: table.kind(name) for name in table.names}

    def frame_of(batch: Batch) -> list[pl.DataFrame]:
        return [pl.DataFrame({name: _series(batch.column(name)) for name in wanted})]

    try:
        if len(frames := table.reduce(wanted, frame_of, iadd)) > 1:
            check_polars()
    except NoRowsError:
        return pl.DataFrame(schema=list(wanted))
    return pl.concat(frames, how="vertical_relaxed")


def _series(column: Column) -> "pl.Series":
    import polars as pl

    if isinstance(column, Coded):
        return pl.Series([*column.labels, None], dtype=pl.String).gather(column.codes.astype(np.int64))
    return pl.Series(column.astype("M8[us]") if column.dtype.kind == "M" else column, nan_to_null=True)


def example(name: str) -> "pl.DataFrame":
    """One of the bundled tables, which `fitline examples` lists.

    >>> import fitline
    >>> fitline.example("auto_insurance").shape
    (63, 2)
    """
    return read(f"example:{name}")
