"""Reading long columns of text at polars' speed. Cells that it leaves are for the rules in `convert`."""

import re
from typing import Any

import polars as pl

from fitline.errors import RowError
from fitline.tables.batch import Array, Kind
from fitline.tables.convert import Converter
from fitline.tables.numerals import GROUP_MARKS, digits_pattern
from fitline.tables.stored import PolarsColumn

_DAYS = {
    None: ["%Y-%m-%d", "%Y/%m/%d"],
    "dmy": ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"],
    "mdy": ["%m/%d/%Y", "%m-%d-%Y"],
}
_TIMES = [
    "",
    " %H:%M:%S%.f",
    "T%H:%M:%S%.f",
    " %H:%M",
    "T%H:%M",
    "T%H:%M:%S%.f%#z",
    " %H:%M:%S%.f%#z",
    " %I:%M:%S %p",
]


def read_in_bulk(converter: Converter, cells: pl.Series, kind: Kind) -> Array:
    """Numbers or dates, with any error's position counted from the first of these cells."""
    read = _numbers(converter, cells) if kind is Kind.NUMBER else _dates(converter, cells)
    values = read.to_numpy(writable=True)
    if read.null_count() > cells.null_count():
        left = (read.is_null() & cells.is_not_null()).arg_true().to_numpy()
        by_rule = converter.numbers if kind is Kind.NUMBER else converter.dates
        values[left] = by_rule(PolarsColumn(cells.gather(left)).distinct, left)
    return converter.blanked(values) if kind is Kind.NUMBER else values


def _numbers(converter: Converter, cells: pl.Series) -> pl.Series:
    spelling = converter.spelling
    if spelling.decimal is None:
        return cells.cast(pl.Int64, strict=False).cast(pl.Float64)
    if spelling.decimal == "." and not spelling.unit and not spelling.currency:
        plain = cells.cast(pl.Float64, strict=False)
        if 5 * (plain.null_count() - cells.null_count()) < len(cells):
            return plain
    currency, unit = re.escape(spelling.currency), re.escape(spelling.unit)
    digits = digits_pattern(spelling.decimal).replace(r"\d", "[0-9]")
    regular = cells.str.contains(rf"^ *-?(?:{currency})?-?{digits} ?{unit}(?:{currency})? *$")
    noise = [sign for sign in (spelling.unit, spelling.currency, *GROUP_MARKS[spelling.decimal]) if sign]
    old, new = [*noise, spelling.decimal], [*[""] * len(noise), "."]
    bare = cells.str.replace_many(old, new).cast(pl.Float64, strict=False)
    return bare if regular.all() else pl.select(pl.when(regular).then(bare)).to_series()


def _dates(converter: Converter, cells: pl.Series) -> pl.Series:
    """By the first format that reads a few cells just as the rules do."""
    few = cells.drop_nulls().head(20)
    try:
        expected = pl.Series(converter.dates(PolarsColumn(few).distinct, range(len(few))))
    except RowError:
        expected = None
    days = [*_DAYS[None], *_DAYS.get(converter.spelling.date_order, ()), "%d %b %Y", "%d-%b-%Y"]
    for form in (day + time for time in _TIMES for day in days) if expected is not None else ():
        if _by_format(few, form).equals(expected):
            # polars takes a two-digit year literally.
            read = _by_format(cells, form)
            return pl.select(pl.when(read.dt.year() > 999).then(read)).to_series()
    return pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells))


def _by_format(cells: Any, form: str) -> pl.Series:
    return cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.replace_time_zone(None)
