"""What a user can say about how a file is written."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from fitline.errors import FitlineError, check_choice, check_options, is_whole

DATE_ORDERS = ("dmy", "mdy", "ymd")
TOTALS = ("skip", "keep")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " ", "comma": ",", "semicolon": ";"}


class ReadKeywords(TypedDict, total=False):
    """The reading options as keyword arguments. `ReadOptions` says what each means."""

    sep: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None
    skip_rows: int | None
    header: bool | None
    table: int | str | None
    totals: str | None
    missing: str | float | Iterable[str | float] | None
    not_missing: str | Iterable[str] | None
    footnotes: str | None
    date_order: str | None
    query: str | None


@dataclass(frozen=True)
class ReadOptions:
    """Checked reading options. None leaves a choice to the data."""

    sep: str | None = None
    """One character; a space stands for any run of spaces and tabs."""
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    """A sheet's name, or its number counting from 1."""
    skip_rows: int | None = None
    """How many lines or spreadsheet rows lie above the table."""
    header: bool | None = None
    table: int | str | None = None
    """Which of several tables in one file or sheet to read, counting from 1, or "all"."""
    totals: str | None = None
    """Whether to "skip" or "keep" the rows that may be totals."""
    missing: tuple[str, ...] = ()
    """Further cells that mean a missing value."""
    not_missing: tuple[str, ...] = ()
    """Cells such as NA that are levels in a text column."""
    footnotes: str = ""
    """The letters and signs that mark a footnote where they follow a number."""
    date_order: str | None = None
    query: str | None = None
    """A SELECT, for a SQLite or DuckDB file."""


DEFAULTS = ReadOptions()


def read_options(given: ReadKeywords) -> ReadOptions:
    if not given:
        return DEFAULTS
    check_options(given, ReadKeywords.__annotations__)
    check_choice("decimal", given.get("decimal"), (".", ",", None))
    check_choice("header", given.get("header"), (True, False, None))
    check_choice("date_order", given.get("date_order"), (*DATE_ORDERS, None))
    table = int(text) if (text := str(given.get("table"))).isdecimal() else given.get("table")
    check_choice("totals", given.get("totals"), (*TOTALS, None))
    if not isinstance(query := given.get("query"), str | None):
        raise FitlineError(f"query cannot be {query!r}. Give the text of a SELECT.")
    return ReadOptions(
        sep=_separator(given.get("sep")),
        decimal=given.get("decimal"),
        encoding=_encoding(given.get("encoding")),
        sheet=given.get("sheet"),
        skip_rows=_count("skip_rows", given.get("skip_rows"), 0, "the number of lines above the table"),
        table=table
        if isinstance(table, str) and table == "all"
        else _count("table", table, 1, "its number from 1, or 'all'"),
        totals=given.get("totals"),
        header=given.get("header"),
        missing=_markers(given.get("missing")),
        not_missing=_markers(given.get("not_missing")),
        footnotes="".join(_markers(given.get("footnotes"))),
        date_order=given.get("date_order"),
        query=query,
    )


def _count(option: str, count: Any, least: int, wanted: str) -> int | None:
    if count is not None and not (is_whole(count) and count >= least):
        raise FitlineError(f"{option} cannot be {count!r}. Give {wanted}.")
    return count


def _separator(sep: str | None) -> str | None:
    if sep is None:
        return None
    sep = _SEPARATOR_NAMES.get(str(sep).lower(), str(sep))
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
        raise FitlineError(f"sep cannot be {sep!r}. Give one ASCII character, 'tab' or 'space'.")
    return sep


def _encoding(encoding: str | None) -> str | None:
    try:
        if encoding is not None:
            "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise FitlineError(f"There is no encoding {encoding!r}. Try utf-8, cp1250 or shift-jis.") from None
    return encoding


def _markers(missing: object) -> tuple[str, ...]:
    if missing is None:
        return ()
    several = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    return tuple(str(marker).strip() for marker in several)
