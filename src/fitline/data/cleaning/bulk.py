"""Reading long columns of text at polars' speed. Cells that it leaves are for the rules in `convert`."""

from contextlib import suppress

import polars as pl

from fitline.data.batch import Array, Kind
from fitline.data.cleaning.convert import Converter
from fitline.data.cleaning.numerals import GROUP_MARKS, digits_pattern
from fitline.data.stored import PolarsColumn
from fitline.errors import RowError
from fitline.forks import check_polars

_DAYS = {
    None: ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d"],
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
    check_polars()
    read = _numbers(converter, cells) if kind is Kind.NUMBER else _dates(converter, cells)
    values = read.to_numpy(writable=True)
    if read.null_count() > cells.null_count():
        left = (read.is_null() & cells.is_not_null()).arg_true().to_numpy()
        by_rule = converter.numbers if kind is Kind.NUMBER else converter.dates
        values[left] = by_rule(PolarsColumn(cells.gather(left)).distinct, left)
    return converter.blanked(values) if kind is Kind.NUMBER else values


def _numbers(converter: Converter, cells: pl.Series) -> pl.Series:
    spelling = converter.spelling
    decimal, currency, unit = spelling.decimal, spelling.currency, spelling.unit
    cells = cells.str.strip_chars(" ")
    if unit:
        cells = _only(cells.str.ends_with(unit), cells).str.strip_suffix(unit).str.strip_chars(" \xa0")
    if currency:
        cells = cells.str.replace(f"-{currency}", f"{currency}-", literal=True)
        cells = cells.str.strip_prefix(currency).str.strip_suffix(currency).str.strip_chars(" \xa0")
    if decimal is None:
        if unit == "%":
            return (_only(cells.str.contains("^-?[0-9]+$"), cells) + "e-2").cast(pl.Float64, strict=False)
        return cells.cast(pl.Int64, strict=False).cast(pl.Float64)
    # A mark that this sample lacks fails the cast, unless it is a point.
    sample = "".join(cells.gather_every(len(cells) // 200 + 1).drop_nulls())
    if decimal == "," and cells.str.contains(".", literal=True).any():
        sample += "."
    for space in set(sample) & {"\xa0", "\u202f"}:
        cells, sample = cells.str.replace_all(space, " ", literal=True), sample + " "
    if marks := set(sample) & set(GROUP_MARKS[decimal]):
        cells = _only(cells.str.contains(f"^-?{digits_pattern(decimal)}$".replace(r"\d", "[0-9]")), cells)
    for mark in marks:
        cells = cells.str.replace_all(mark, "", literal=True)
    plain = cells if decimal == "." else cells.str.replace(",", ".", literal=True)
    return (plain + "e-2" if unit == "%" else plain).cast(pl.Float64, strict=False)


def _only(kept: pl.Series, cells: pl.Series) -> pl.Series:
    return cells if kept.all() else pl.select(pl.when(kept).then(cells)).to_series()


def _dates(converter: Converter, cells: pl.Series) -> pl.Series:
    """By the first format that reads a few cells just as the rules do."""
    few = cells.drop_nulls().head(20)
    days = [*_DAYS[None], *_DAYS.get(converter.spelling.date_order, ()), "%d %b %Y", "%d-%b-%Y"]
    with suppress(RowError):
        expected = pl.Series(converter.dates(PolarsColumn(few).distinct, range(len(few))))
        for form in (day + time for time in _TIMES for day in days):
            if _by_format(few, form).equals(expected):
                read = _by_format(cells, form)
                # polars takes a two-digit year literally.
                return _only(read.dt.year() > 999, read)
    return pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells))


def _by_format(cells: pl.Series, form: str) -> pl.Series:
    return cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.replace_time_zone(None)
