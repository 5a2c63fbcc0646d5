"""Every column of a file as polars frames, for writing out again beside new columns.

Text stays as it was written, so that a code such as 007 survives and a stray cell stops nothing.
"""

from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import numpy as np
import polars as pl

from fitline.data.batch import Kind
from fitline.data.cleaning.numerals import number_label
from fitline.data.cleaning.spelling import plain_cell
from fitline.data.files.parts import PartsTable
from fitline.data.memory import MemoryTable
from fitline.data.ruled import RuledTable
from fitline.data.stored import PolarsColumn, Stored
from fitline.data.streamed import LazyTable, StreamedTable
from fitline.data.table import Table
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError
from fitline.forks import check_polars

_CODE = r"^\s*(0\d+|[+-]?\d{16,})\s*$"
"""Digits that would change if they were taken for a number."""


def verbatim_frames(table: Table, typed: bool) -> Iterator[pl.DataFrame]:
    """The rows in order. If `typed`, all frames have one schema, in which numbers and dates are not text.

    Otherwise only numbers with a decimal comma are converted, so that one file does not have two marks.
    """
    check_polars()
    names = table.names
    types = _types(table, typed)
    for part, columns in _pieces(table):
        series = {}
        for name, column in zip(names, columns, strict=True):
            wanted = types.get(name)
            values = _series(column) if wanted in (None, pl.String) else _read(part, name, column)
            series[name] = values if wanted is None else values.cast(wanted)
        yield pl.DataFrame(series)


def _pieces(table: Table) -> Iterator[tuple[RuledTable, list[Stored]]]:
    if isinstance(table, PartsTable):
        for part in map(table.open_part, table.paths):
            places = [_place(part, name) for name in table.names]
            for owner, columns in _pieces(part):
                absent = PolarsColumn(pl.Series([None] * len(columns[0])))
                yield owner, [absent if place is None else columns[place] for place in places]
    elif isinstance(table, MemoryTable):
        yield table, [table.stored(name) for name in table.names]
    else:
        assert isinstance(table, StreamedTable)
        for piece in map_in_order(lambda load: load(), table.loads(dict.fromkeys(table.names, Kind.TEXT))):
            if piece.frame.height:
                yield table, [PolarsColumn(series) for series in piece.frame.get_columns()]


def _place(part: Table, name: str) -> int | None:
    try:
        return part.names.index(part.resolve(name))
    except FitlineError:
        return None


def _series(column: Stored) -> pl.Series:
    if isinstance(column, PolarsColumn):
        return column.series
    values = column[:]
    if values.dtype != object:
        return pl.Series(values, nan_to_null=True)
    return pl.Series([_text(cell) for cell in values.tolist()], dtype=pl.String)


def _text(cell: Any) -> str | None:
    if not isinstance(cell, str):
        cell = plain_cell(cell)
    if isinstance(cell, datetime):
        return str(cell.date() if cell.time() == time() else cell)
    if isinstance(cell, float):
        return number_label(cell)
    return None if cell in (None, "") else str(cell)


def _read(part: RuledTable, name: str, column: Stored) -> pl.Series:
    """The column as numbers or dates if it is text that holds nothing else, and otherwise as it is."""
    written = _series(column)
    if (part.origin.typed and isinstance(column, PolarsColumn)) or written.dtype != pl.String:
        return written
    if written.alias("").str.contains(_CODE).any():
        return written
    try:
        name = part.resolve(name)
        if (kind := part.kind(name)) is Kind.TEXT:
            return written
        values = pl.Series(np.asarray(part.convert(name, column, kind)), nan_to_null=True)
    except FitlineError:
        return written
    if kind is Kind.DATE:
        return values.cast(pl.Date) if (values.dt.time() == time()).all() else values
    whole = ((values == values.floor()) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if whole else values


def _types(table: Table, typed: bool) -> dict[str, Any]:
    """The type that holds all of each column that is to be converted. Text takes a pass to find out."""
    if isinstance(table, LazyTable):
        return {}
    found: dict[str, set[Any]] = {}
    for part, columns in _pieces(table):
        names = {name for name in table.names if typed or _has_decimal_comma(part, name)}
        if not names:
            return {}
        for name, column in zip(table.names, columns, strict=True):
            if name in names and pl.String not in found.setdefault(name, set()):
                found[name].add(_read(part, name, column).dtype)
    return {name: _common_type(types - {pl.Null}) for name, types in found.items()}


def _has_decimal_comma(part: RuledTable, name: str) -> bool:
    try:
        name = part.resolve(name)
        return part.kind(name) is Kind.NUMBER and part.converter(name).spelling.decimal == ","
    except FitlineError:
        return False


def _common_type(types: set[Any]) -> Any:
    if len(types) == 1:
        return types.pop()
    if types and all(one.is_numeric() for one in types):
        return pl.Int64 if all(one.is_integer() for one in types) else pl.Float64
    return pl.Datetime("us") if types and all(one in (pl.Date, pl.Datetime) for one in types) else pl.String
