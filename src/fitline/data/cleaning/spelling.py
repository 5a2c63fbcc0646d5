"""Learning from a column's cells what it holds and how that is written."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.cleaning.dates import COMPACT_DATE, date_readings, moment
from fitline.data.cleaning.numerals import infinity, is_missing_number, take_apart
from fitline.data.options import DATE_ORDERS, ReadOptions

_PLAIN_NUMBERS = re.compile(r"(?:(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|NA)?\n)*+", re.ASCII)
_DATE_NAME = re.compile(r"date|day|time|datum|fecha|data\b", re.IGNORECASE)
_SERIAL_DATE = re.compile(r"[34]\d{4}(\.\d+)?")
# Neither can be read, but a column of numbers stays one however many it has, and so gets an error.
_ANNOTATED = re.compile(r"['~≈]-?\d[\d.,]*|[-+]?\d[\d.,]*+(?: ?(?:±|\+/-).*|\*+|[dD][-+]\d+)")
_PLACEHOLDER = re.compile(r"[-–—_*.]+|[<>≤≥]=? ?[\d.,]+|missing|unknown|n\.?d\.?|nil|tbd|bdl", re.IGNORECASE)
_MULTIPLES = {"k", "K", "m", "M", "B", "bn"}
_SURELY_A_POINT = re.compile(r"\.(?:(?!\d{3}\n)|(?<!\d\.)|(?<=\d{4}\.)|(?<=(?<!\d)0\.))")


def plain_cell(cell: Any) -> str | float | bool | datetime | None:
    """A cell of any type as trimmed text, a number, a truth value, a time or nothing."""
    if isinstance(cell, str):
        return cell.strip().strip("\0\u200b\ufeff")
    if cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, timedelta | np.timedelta64):
        return plain_cell(np.timedelta64(cell) / np.timedelta64(1, "D"))
    if isinstance(cell, float | int | np.integer | np.floating):
        return cell if cell == cell else None  # type: ignore[return-value]
    if isinstance(cell, np.datetime64):
        return plain_cell(cell.astype("M8[us]").item())
    if isinstance(cell, date):
        return moment(cell)
    if isinstance(cell, Decimal) or hasattr(cell, "denominator"):
        return plain_cell(float(cell))
    return plain_cell(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))


class Tally:
    """What a column's cells show, gathered over as many of them as it takes."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._numbers = self._dates = self._words = self._placeholders = 0
        self._distinct_numbers = self._distinct_words = 0
        self._stored_fractions = self._stored_larger = 0
        self._glued: Counter[str] = Counter()
        self.marks: Counter[str] = Counter()
        self.units: Counter[str] = Counter()
        self.currencies: Counter[str] = Counter()
        self.orders: Counter[str] = Counter()
        self.two_way_number = ""
        self.short_years = False
        self._first: dict[str, datetime] = {}
        self._last: dict[str, datetime] = {}

    def add(self, cells: Sequence[Any]) -> None:
        if not self._add_plain(cells):
            for cell, count in _counted(cells):
                self._add_cell(plain_cell(cell), count)

    def _add_plain(self, cells: Sequence[Any]) -> bool:
        """A short cut for clean numbers, which most columns are."""
        try:
            text = "\n".join(cells) + "\n"
        except TypeError:
            return False
        if not text.strip("NA\n") or not _PLAIN_NUMBERS.fullmatch(text):
            return False
        if _SURELY_A_POINT.search(text):
            self.marks["."] += len(cells)
        elif "." in text:
            self.two_way_number = self.two_way_number or next(cell for cell in cells if "." in cell)
        self._numbers += len(cells)
        self.units[""] += len(cells)
        return True

    def _add_cell(self, cell: Any, count: int) -> None:
        if cell is None or cell in self._options.missing:
            return
        if isinstance(cell, datetime):
            self._dates += count
        elif not isinstance(cell, str | bool):
            self._add_number(count)
            self._stored_fractions += count * bool(0 < abs(cell) <= 1)
            self._stored_larger += count * bool(abs(cell) > 1)
        elif isinstance(cell, bool) or not self._add_text(cell, count):
            self._words += count
            self._distinct_words += 1

    def _add_number(self, count: int, unit: str = "") -> None:
        self._numbers += count
        self._distinct_numbers += 1
        self.units[unit] += count

    def _add_text(self, text: str, count: int) -> bool:
        if is_missing_number(text) or infinity(text):
            return True
        if written := take_apart(text):
            marks = written.marks()
            if written.may_be_name():
                self._glued[written.unit] += count
                return True
            self._add_number(count, written.unit)
            if written.currency:
                self.currencies[written.currency] += count
            if len(marks) == 2:
                self.two_way_number = self.two_way_number or text
            elif marks:
                self.marks[marks] += count
            return True
        if _ANNOTATED.fullmatch(text):
            self._add_number(count)
            return True
        if _PLACEHOLDER.fullmatch(text):
            self._placeholders += count
            return True
        readings = date_readings(text)
        if readings:
            self._dates += count
            self.orders.update(dict.fromkeys(readings, count))
            self.short_years |= not re.search(r"\d{4}", text)
            for order, reading in readings.items():
                self._first[order] = min(reading, self._first.get(order, reading))
                self._last[order] = max(reading, self._last.get(order, reading))
        return bool(readings)

    @property
    def is_empty(self) -> bool:
        return not (self._numbers or self._dates or self._words or self._glued)

    @property
    def kind(self) -> Kind:
        # "10mg" and "20mg" are amounts, but "1st" and "2nd", or "4a" and "4b", are names.
        glued = self._glued.total()
        is_unit = glued == self._glued[self.unit] or _MULTIPLES.issuperset(self._glued)
        numbers, words = self._numbers + glued * is_unit, self._words + glued * (not is_unit)
        if self._dates > numbers and self._dates >= words:
            return Kind.DATE
        if self._placeholders and not numbers:
            return Kind.TEXT
        many = self._distinct_numbers > 5 * (self._distinct_words + len(self._glued))
        return Kind.NUMBER if numbers >= words or many else Kind.TEXT

    @property
    def unit(self) -> str:
        return _commonest(self.units + self._glued)

    @property
    def stores_fractions(self) -> bool:
        """Whether the cells that are numbers, and not text, look like a workbook's percentages."""
        return self._stored_fractions > self._stored_larger

    @property
    def date_order(self) -> str | None:
        """The order that fits most dates, or None if the dates cannot settle it."""
        best = max(DATE_ORDERS, key=self.orders.__getitem__)
        tied = [order for order in DATE_ORDERS if self.orders[order] == self.orders[best]]
        if not self.orders[best] or {"dmy", "mdy"} <= set(tied):
            return None
        # 31/01/24 may be a day of 2031, but only a fair rival if it draws the dates closer together.
        spans = {order: self._last[order] - self._first[order] for order in tied}
        return best if spans[best] == min(spans.values()) else None


def _counted(cells: Sequence[Any]) -> Iterable[tuple[Any, int]]:
    try:
        return Counter(cells).items()
    except TypeError:
        return Counter(map(str, cells)).items()


def _commonest(counts: Counter[str]) -> str:
    return max(counts, key=counts.__getitem__, default="")


@dataclass(frozen=True)
class Spelling:
    """How to read one column's cells. A choice of None is open: a cell that needs it is an error."""

    kind: Kind
    decimal: str | None = "."
    unit: str = ""
    currency: str = ""
    date_order: str | None = None
    notes: tuple[str, ...] = ()
    stores_fractions: bool = False
    """Whether the text 10% may stand among stored numbers such as 0.05."""


def learn_spelling(
    name: str, tally: Tally, options: ReadOptions, marks_elsewhere: Callable[[], set[str]], sep: str | None
) -> Spelling:
    """`marks_elsewhere` gives the decimal marks that the table's other columns are sure of."""
    notes = []
    decimal = options.decimal or _commonest(tally.marks) or None
    if decimal is None and (cell := tally.two_way_number) and tally.kind is Kind.NUMBER:
        decimal, reason = _decimal_from_context(cell, marks_elsewhere(), sep)
        if decimal and (
            reason := reason or ("nothing in the file says otherwise" if tally.currencies else "")
        ):
            written = take_apart(cell)
            assert written is not None
            notes.append(
                f"In {name}, {cell!r} was read as {written.value(decimal):g}, since {reason}. "
                "If that is wrong, give the decimal mark with --decimal (decimal= in Python)."
            )
    elif decimal is None:
        marks = marks_elsewhere() if sep != "," and tally.kind is Kind.NUMBER else set()
        decimal = marks.pop() if len(marks) == 1 else None if sep == ";" else "."
    currency = _commonest(tally.currencies)
    order = options.date_order or tally.date_order
    if tally.kind is Kind.NUMBER and tally.units["%"]:
        notes.append(f"The percentages in {name} were read as fractions: 5% is 0.05.")
    elif tally.kind is Kind.NUMBER and (sign := tally.unit or currency):
        notes.append(f"{name} is in units of {sign}: the {sign} beside its numbers was dropped.")
    if tally.kind is Kind.DATE and order and not options.date_order:
        first = {"d": "day", "m": "month", "y": "year"}[order[0]]
        notes.append(f"The dates in {name} were read {first} first, the order that fits them all.")
    if tally.kind is Kind.DATE and tally.short_years:
        notes.append(f"The two-digit years in {name} were read as 1969 to 2068.")
    return Spelling(tally.kind, decimal, tally.unit, currency, order, tuple(notes), tally.stores_fractions)


def dates_as_numbers(name: str, cells: Sequence[Any]) -> Spelling | None:
    """The spelling of a column of dates such as 20240131, or of a spreadsheet's count of days."""

    def all_match(pattern: re.Pattern[str]) -> bool:
        texts = (str(cell).strip().removesuffix(".0") for cell in cells)
        matches = (pattern.fullmatch(text) for text in texts if not is_missing_number(text))
        return bool(next(matches, None)) and all(matches)

    named = _DATE_NAME.search(name)
    if all_match(COMPACT_DATE) and (named or len(set(cells)) > 4):
        return Spelling(Kind.DATE, notes=(f"The numbers in {name} were read as dates, year first.",))
    if named and all_match(_SERIAL_DATE):
        note = f"{name} looks like a spreadsheet's dates, but was read as numbers: days since 1899-12-30."
        return Spelling(Kind.NUMBER, notes=(note,))
    return None


def _decimal_from_context(cell: str, marks: set[str], sep: str | None) -> tuple[str | None, str]:
    """The decimal mark for a column of cells like 1.234 or 1,234, and the reason if it needs telling."""
    if marks == {","}:
        return ",", "other columns have decimal commas"
    if "." in cell:
        if "," in marks:
            return ".", "other columns have decimal points too"
        return (None if sep == ";" and not marks else "."), ""
    if marks == {"."}:
        return ".", "other columns have decimal points"
    if not marks and sep == ",":
        return ".", "files separated by commas mostly have decimal points"
    if not marks and sep == ";":
        return ",", "files separated by semicolons mostly have decimal commas"
    return None, ""
