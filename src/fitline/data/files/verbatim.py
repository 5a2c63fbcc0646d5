"""Every column of a file as polars frames, for writing out again beside new columns."""

from collections.abc import Iterator
from datetime import time
from typing import Any

import numpy as np
import polars as pl

from fitline.data.batch import Kind
from fitline.data.cleaning.levels import label_of
from fitline.data.files.jsonlines import JsonLinesTable
from fitline.data.files.parts import PartsTable, name_in
from fitline.data.frames.lazy import LazyTable
from fitline.data.ruled import RuledTable
from fitline.data.stored import PolarsColumn, Stored
from fitline.data.streamed import StreamedTable
from fitline.data.table import Table, Wanted
from fitline.data.threads import map_in_order
from fitline.forks import check_polars

_DECLARED = "declared"
"""The name of a Series whose source gives its type, so that its text is surely text."""
_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{6})?)?$"
_WHOLE_ENDINGS = (r"^-?[0-9]+$", r"\.0$")
"""A program writes whole numbers one way. Where a column has both, 1 and 1.0 may be two codes."""
_SMALL_OR_LARGE = r"^-?[1-9](\.[0-9]*[1-9])?e(-|\+)[0-9]{2}$"


def verbatim_frames(table: Table, typed: bool) -> Iterator[pl.DataFrame]:
    """The rows in order, with text as it was written, so that a code such as 007 or 1.10 survives.

    If `typed`, all frames have one schema. The columns that a pass has computed with are then the numbers
    or dates that it used, and others are so only if every cell would be written the same again. Otherwise
    the one change is that decimal commas become points in the columns computed with.
    """
    check_polars()
    assert isinstance(table, RuledTable)
    used = {
        name: kind
        for name, kind in table.computed_with.items()
        if typed or (kind is Kind.NUMBER and table.converter(name).spelling.decimal == ",")
    }
    types = _types(table, used) if typed and not isinstance(table, LazyTable) else {}
    for columns in _pieces(table, used):
        for name, dtype in types.items():
            column = columns[name]
            columns[name] = (column if dtype == pl.String else _restored(column)).cast(dtype)
        yield pl.DataFrame(columns)


def _pieces(table: RuledTable, used: Wanted) -> Iterator[dict[str, pl.Series]]:
    if isinstance(table, PartsTable):
        for index in range(len(table.paths)):
            part, sources = table.part(index, used)
            names = {name: name_in(part, name) for name in table.names}
            for columns in _pieces(part, {sources[name]: kind for name, kind in used.items()}):
                absent = pl.Series([None] * len(next(iter(columns.values()))))
                yield {name: absent if own is None else columns[own] for name, own in names.items()}
        return
    runs: Any = [map(table.stored, table.names)]
    if isinstance(table, StreamedTable):
        pieces = map_in_order(lambda load: load(), table.loads(dict.fromkeys(table.names, Kind.TEXT)))
        runs = (map(PolarsColumn, piece.frame.get_columns()) for piece in pieces if piece.frame.height)
    for run in runs:
        named = zip(table.names, run, strict=True)
        yield {name: _series(table, name, column, used.get(name)) for name, column in named}


def _series(table: RuledTable, name: str, column: Stored, kind: Kind | None) -> pl.Series:
    if isinstance(column, PolarsColumn) and table.origin.typed and column.series.dtype != pl.Object:
        return column.series.alias(_DECLARED * (not isinstance(table, JsonLinesTable)))
    if kind and not column.kind:
        values = pl.Series("", np.asarray(table.convert(name, column, kind)), nan_to_null=True)
        if kind is Kind.DATE:
            return values.cast(pl.Date) if (values.dt.time() == time()).all() else values
        is_whole = (values == values.floor()) & (values.abs() < 2**53)
        return values.cast(pl.Int64) if is_whole.all() else values
    if column.text is not None:
        return column.text.alias("")
    cells = column[:]
    if cells.dtype != object:
        return pl.Series(cells, nan_to_null=True)
    texts = [cell or None if isinstance(cell, str) else label_of(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String)


def _restored(cells: pl.Series) -> pl.Series:
    """Text as the numbers or dates that would be written just so, if all of it is, and otherwise as it is."""
    if cells.dtype != pl.String or cells.name == _DECLARED:
        return cells
    if not cells.count():
        return cells.cast(pl.Null)
    if not cells.str.contains(r"^-?[0-9]{16,}$|^-0$").any():
        for dtype in (pl.Int64, pl.Float64):
            values = cells.cast(dtype, strict=False)
            if values.count() == cells.count() and values.is_finite().all():
                again = values.cast(pl.String).str.strip_suffix(".0")
                if ((again == cells.str.strip_suffix(".0")) | cells.str.contains(_SMALL_OR_LARGE)).all():
                    return values
    if not cells.str.contains(_MOMENT).all():
        return cells
    is_day = cells.str.len_bytes() == 10
    moments = (cells + " 00:00:00").zip_with(is_day, cells)
    values = moments.str.to_datetime("%F %T%.f", time_unit="us", strict=False)
    return cells if values.count() < cells.count() else values.cast(pl.Date) if is_day.all() else values


def _types(table: RuledTable, used: Wanted) -> dict[str, Any]:
    """The type that holds all of each column. It takes a pass to find out."""
    found: dict[str, set[Any]] = {name: set() for name in table.names}
    ends: dict[str, set[str]] = {name: set() for name in table.names}
    for columns in _pieces(table, used):
        for name, column in columns.items():
            if pl.String not in found[name]:
                found[name].add(dtype := _restored(column).dtype)
                if column.dtype == pl.String and dtype.is_numeric():
                    ends[name] |= {end for end in _WHOLE_ENDINGS if column.str.contains(end).any()}
                    found[name] |= {pl.String} if len(ends[name]) > 1 else set()
    return {name: _common_type(types - {pl.Null}) for name, types in found.items()}


def _common_type(types: set[Any]) -> Any:
    if len(types) == 1:
        return types.pop()
    if types and all(one.is_numeric() for one in types):
        return pl.Int64 if all(one.is_integer() for one in types) else pl.Float64
    return pl.Datetime("us") if types and all(one in (pl.Date, pl.Datetime) for one in types) else pl.String
