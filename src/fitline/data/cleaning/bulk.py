"""Reading long columns of text at polars' speed. Cells that it leaves are for the rules in `convert`."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from fitline.data.batch import Array, Kind
from fitline.data.cleaning.dates import date_readings
from fitline.data.cleaning.numerals import CLOCK, GROUP_MARKS, MAGNITUDES, digits_pattern, take_apart
from fitline.data.cleaning.spelling import Spelling
from fitline.data.options import ReadOptions
from fitline.data.stored import DAY, PolarsColumn
from fitline.forks import check_polars

_POWERS = {letter: f"e{power}" for letter, power in MAGNITUDES.items()}
_ISO_FORMS = [
    "%Y-%m-%d",
    "%Y%m%d",
    "%Y%m%dT%H%M%S",
    *(f"%Y-%m-%d{t}%H:%M:%S{end}" for t in " T" for end in ("", "%.f", "%.f%#z")),
]
_PADDED_DAYS = {"dmy": ["%d/%m/%Y", "%d.%m.%Y", "%d/%m/%y"], "mdy": ["%m/%d/%Y", "%m/%d/%y"]}
_SAMPLE_CELLS, _MOST_TELLING = 300, 4000


def sample_of(cells: pl.Series) -> tuple[list[str], list[int]]:
    """A few cells at random, and how many each stands for."""
    check_polars()
    step = len(cells) // _SAMPLE_CELLS + 1
    sample = cells.gather(np.random.default_rng(0).integers(len(cells), size=len(cells) // step)).to_list()
    return sample, [step] * len(sample)


def telling_cells(cells: pl.Series, kind: Kind, may_be_dates: bool) -> list[str]:
    """The few that a sample would miss, and that could settle a decimal mark, a unit or a date's order."""
    cells = cells.drop_nulls()
    if kind is Kind.DATE:
        telling = [cells.filter(cells.str.head(5).is_first_distinct())]
    else:
        rest = cells.filter(~cells.str.contains(r"^-?(?:[0-9]+|[1-9][0-9]{0,2}[.,][0-9]{3})$"))
        shapes = [r"[.,]", r"[.,]([0-9]{1,2}|[0-9]{4,})\b", r"[^ -9]"]
        telling = [cells.filter(cells.str.contains(shapes[0])).head(20)]
        telling += [rest.filter(rest.str.contains(shape)).head(20) for shape in shapes]
        telling += [rest.filter(ends.is_first_distinct()) for ends in (rest.str.head(1), rest.str.tail(1))]
        if may_be_dates:
            telling.append(cells.filter(cells.str.tail(4).is_first_distinct()))
    return pl.concat(telling).head(_MOST_TELLING).to_list()


def read_in_bulk(
    cells: pl.Series, kind: Kind, spelling: Spelling, options: ReadOptions
) -> tuple[Array, Array]:
    """Numbers or dates, and the places of the cells that were left."""
    check_polars()
    if kind is Kind.NUMBER:
        read = _numbers(cells, spelling, options.footnotes)
    else:
        read = _dates(cells, spelling.date_order or "", options.missing)
    left = np.empty(0, int)
    if read.null_count() > cells.null_count():
        left = (read.is_null() & cells.is_not_null()).arg_true().to_numpy()
    return read.to_numpy(writable=True), left


def _numbers(cells: pl.Series, spelling: Spelling, footnotes: str) -> pl.Series:
    decimal, currency, unit = spelling.decimal, spelling.currency, spelling.unit
    if decimal == "." and not (unit or currency):
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    cells = cells.str.strip_chars(" ")
    if unit == CLOCK:
        return pl.Series(_clocks(cells) / DAY, nan_to_null=True)
    cells = _with_leading_minus(cells, _glimpse(cells))
    if footnotes:
        cells = cells.str.strip_chars_end(footnotes + " ")
    power: Any = "e-2" if unit == "%" else None
    if spelling.magnitudes:
        power = cells.str.tail(1).replace_strict(_POWERS, default="")
        cells = cells.zip_with(power == "", cells.str.head(-1))
    if unit:
        cells = _only(cells.str.ends_with(unit), cells).str.strip_suffix(unit).str.strip_chars(" \xa0")
    if currency:
        cells = cells.str.replace(f"-{currency}", f"{currency}-", literal=True)
        cells = cells.str.strip_prefix(currency).str.strip_suffix(currency).str.strip_chars(" \xa0")
    if decimal is None:
        cells, decimal = _only(cells.cast(pl.Int64, strict=False).is_not_null(), cells), "."
    sample = _glimpse(cells)
    if decimal == "," and cells.str.contains(".", literal=True).any():
        sample += "."
    for space in set(sample) & {"\xa0", "\u202f"}:
        cells, sample = cells.str.replace_all(space, " ", literal=True), sample + " "
    if marks := set(sample) & set(GROUP_MARKS[decimal]) - set("," * spelling.commas_open):
        cells = _only(cells.str.contains(f"^-?{digits_pattern(decimal)}$".replace(r"\d", "[0-9]")), cells)
    for mark in marks:
        cells = cells.str.replace_all(mark, "", literal=True)
    plain = cells if decimal == "." else cells.str.replace(",", ".", literal=True)
    return (plain if power is None else plain + power).cast(pl.Float64, strict=False)


def _glimpse(cells: pl.Series) -> str:
    """A few, a line each. A cell with a habit that they lack fails the cast, unless it is a point."""
    return "\n".join([*cells.gather_every(len(cells) // 200 | 1).drop_nulls(), ""])


def _with_leading_minus(cells: pl.Series, sample: str) -> pl.Series:
    for dash in {"−", "–"} & set(sample):
        cells = cells.str.replace(dash, "-", literal=True)
    if ")" in sample:
        bracketed = cells.str.contains(r"^[^0-9(]*\(.*[0-9].*\)$")
        cells = cells.str.replace("(", "-", literal=True).str.head(-1).zip_with(bracketed, cells)
    if "-\n" in sample:
        cells = ("-" + cells.str.head(-1)).zip_with(cells.str.contains("[0-9]-$"), cells)
    return cells


def _only(kept: pl.Series, cells: pl.Series) -> pl.Series:
    return cells if kept.all() else pl.select(pl.when(kept).then(cells)).to_series()


def _each_distinct(cells: pl.Series, read: Callable[[str], Any], dtype: str) -> Array:
    codes, distinct = PolarsColumn(cells).distinct
    return np.array([*map(read, distinct), None], dtype).take(codes)


@lru_cache(maxsize=8192)
def _ticks(text: str, seconds: str = "") -> int | None:
    """Of a time, with `seconds` put in after its minutes."""
    cut = text.find(":") + 3
    written = take_apart((text[:cut] + seconds + text[cut:]).strip())
    return int(written.digits) if written and written.unit == CLOCK and not written.negative else None


def _clocks(cells: pl.Series) -> Array:
    """A day has few minutes, so it is enough to take the seconds out to leave few to read."""
    if cells.head(50).str.count_matches(":", literal=True).max() != 2:
        return _each_distinct(cells, _ticks, "m8[us]")
    cut = cells.str.find(":", literal=True) + 3
    minutes, rest = cells.str.head(cut), cells.str.slice(cut + 3)
    minutes = minutes + rest if rest.str.len_bytes().max() else minutes
    seconds = _each_distinct(cells.str.slice(cut, 3), lambda text: _ticks("0:00", text), "m8[us]")
    return _each_distinct(minutes, lambda text: _ticks(text, ":00"), "m8[us]") + seconds


def _dates(cells: pl.Series, order: str, missing: Sequence[str]) -> pl.Series:
    """By a standard format, or else as a day and a time of day, of each of which there are few."""

    def day(text: str) -> Any:
        readings = {} if text in missing else date_readings(text.strip())
        return readings.get("") or readings.get(order)

    if missing:
        cells = _only(~cells.is_in(missing), cells)
    few = cells.drop_nulls().head(20)
    expected = pl.Series(list(map(day, few)), dtype=pl.Datetime("us"))
    # polars is fast only where every cell has the same length.
    padded = _PADDED_DAYS.get(order, []) if cells.str.len_bytes().min() == cells.str.len_bytes().max() else []
    forms = [*(day + clock for day in padded for clock in (" %H:%M:%S", " %H:%M")), *_ISO_FORMS]
    for form in forms if expected.count() else ():
        if _by_format(few, form).equals(expected):
            read = _by_format(cells, form)
            # It takes two digits for a whole year literally, and turns the century a year later.
            end = datetime(2069 if "%y" in form else 9999, 1, 1)
            return _only(read.is_between(datetime(1000, 1, 1), end, "left"), read)
    if not few.str.contains(":", literal=True).any():
        return pl.Series(_each_distinct(cells, day, "M8[us]"))
    cut = cells.str.find(":", literal=True).cast(pl.Int32) - 2
    clocks = _clocks(cells.str.slice(cut))
    clocks[clocks >= DAY] = np.timedelta64("NaT", "us")
    days = _each_distinct(cells.str.head(cut), lambda text: day(text.rstrip("T, ")), "M8[us]")
    return pl.Series(days + clocks)


def _by_format(cells: pl.Series, form: str) -> pl.Series:
    return cells.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.replace_time_zone(None)
