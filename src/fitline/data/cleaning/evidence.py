"""What a column's cells show of its kind and of how it is written."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.cleaning import numerals
from fitline.data.cleaning.dates import COMPACT_DATE, date_readings
from fitline.data.cleaning.numerals import CLOCK, KNOWN_UNIT, MAGNITUDES, Written, is_punctuation
from fitline.data.cleaning.spelling import Spelling, plain_cell
from fitline.data.options import DATE_ORDERS, ReadOptions
from fitline.data.stored import BULK_CELLS, Stored

DATE_NAME = re.compile(r"date|day|time|datum|fecha|data\b", re.IGNORECASE)
_PLAIN_NUMBERS = re.compile(r"(?:(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|NA)?\n)*+", re.ASCII)
_SURELY_A_POINT = re.compile(r"\.(?:(?!\d{3}\n)|(?<!\d\.)|(?<=\d{4}\.)|(?<=(?<!\d)0\.))")
# Neither can be read, but a column of numbers stays one however many it has, and so gets an error.
_ANNOTATED = re.compile(r"['~≈]-?\d[\d.,]*|[-+]?\d[\d.,]*+(?: ?(?:±|\+/-).*| ?[*#†‡]+)")
_PLACEHOLDER = re.compile(r"[<>≤≥]=? ?[\d.,]+|missing|unknown|n\.?d\.?|nil|tbd|bdl|1:\d\d", re.IGNORECASE)
_MOST_DISTINCT = 20_000
_FEW = 12


class Evidence:
    """That of some of a column's cells. It adds up, so their order does not matter."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self.numbers = self.dates = self.words = self.compact_dates = self._placeholders = 0
        self.distinct_numbers: set[Any] = set()
        self._distinct_words: set[Any] = set()
        self._amounts: set[str] = set()
        self._glued = False
        self.stored_fractions = self.stored_larger = 0
        self.marks: Counter[str] = Counter()
        self.units: Counter[str] = Counter()
        self.currencies: Counter[str] = Counter()
        self.two_way_number = self.punctuation = ""
        self.short_years = self.stored_decimals = False
        self._stored_days: set[int] = set()
        self._orders: Counter[str] = Counter()
        self._extremes: dict[str, tuple[datetime, datetime]] = {}

    def glance(self, name: str, cells: list[Any], later: Callable[[], list[Any]], cheap: bool) -> bool:
        """Add the first cells, and say if they are enough to go on. `cheap` describes the `later` ones."""
        began_as_text = self.add(cells).kind is Kind.TEXT
        # Sorted rows can start with levels that happen to be numbers.
        few = not began_as_text and len(self.distinct_numbers) < _FEW
        if (began_as_text and cheap) or (few and len(list(groupby(map(str, cells)))) < _FEW):
            self.add(later())
        if self.kind is Kind.TEXT:
            return began_as_text and self.words > 10 * (self.numbers + self.dates)
        may_be_serials = 0 < self.numbers == self.compact_dates and not DATE_NAME.search(name)
        return not (self.is_empty or self.words or may_be_serials)

    def consult(self, blocks: Iterable[Stored], so_far: Spelling | None) -> bool:
        """Add the whole column, and say so, or only as much as makes a choice that was open `so_far`."""
        for column in blocks:
            text = column.text if len(column) > BULK_CELLS else None
            if text is not None and text.approx_n_unique() > BULK_CELLS:
                from fitline.data.cleaning.bulk import sample_of, telling_cells

                self.add(*sample_of(text))
                self.add(telling_cells(text, self.kind, self.compact_dates == self.numbers))
            else:
                codes, cells = column.distinct
                step = len(cells) // (2 * BULK_CELLS) + 1 if self.words else 1
                counts = np.bincount(codes + 1, minlength=len(cells) + 1)[1:]
                self.add(cells[::step], (step * counts[::step]).tolist())
            if so_far and not so_far.decimal and self.marks:
                return False
            if so_far and not so_far.date_order and self.date_order(None, False):
                return False
        return True

    def add(self, cells: Sequence[Any], counts: Iterable[int] | None = None) -> "Evidence":
        """Each cell once, unless `counts` says how often."""
        if counts is None and self._add_plain(cells):
            return self
        for cell, count in _counted(cells) if counts is None else zip(cells, counts, strict=True):
            if count:
                self._add_cell(plain_cell(cell), count, isinstance(cell, timedelta))
        return self

    def _add_plain(self, cells: Sequence[Any]) -> bool:
        """A short cut for clean numbers, which most columns are."""
        try:
            text = "\n".join(cells) + "\n"
        except TypeError:
            return False
        distinct = set(cells) - {"", "NA"}
        if not distinct or COMPACT_DATE.match(max(distinct)) or not _PLAIN_NUMBERS.fullmatch(text):
            return False
        if not distinct.isdisjoint(self._options.missing):
            return False
        count = len(cells) - cells.count("") - cells.count("NA")
        if _SURELY_A_POINT.search(text):
            self.marks["."] += count
        elif "." in text:
            self.two_way_number = self.two_way_number or next(cell for cell in cells if "." in cell)
        self.numbers += count
        self.units[""] += count
        self.distinct_numbers |= distinct
        return True

    def _add_cell(self, cell: Any, count: int, is_duration: bool) -> None:
        if cell is None or cell in self._options.missing:
            return
        if isinstance(cell, datetime):
            self.dates += count
            self._stored_days.add(cell.day)
        elif not isinstance(cell, str | bool):
            self._add_number(cell, count)
            self.units[CLOCK * is_duration] += count
            self.stored_fractions += count * bool(0 < abs(cell) <= 1)
            self.stored_larger += count * bool(abs(cell) > 1)
            self.stored_decimals |= bool(cell % 1)
        elif isinstance(cell, bool) or not self._add_text(cell, count):
            self.words += count
            _keep(self._distinct_words, cell)

    def _add_number(self, cell: Any, count: int) -> None:
        self.numbers += count
        self.compact_dates += count * bool(COMPACT_DATE.fullmatch(str(cell).removesuffix(".0")))
        _keep(self.distinct_numbers, cell)

    def _add_text(self, text: str, count: int) -> bool:
        text = numerals.without_footnotes(text, self._options.footnotes)
        if is_punctuation(text) or _PLACEHOLDER.fullmatch(text):
            self._placeholders += count
            self.punctuation = self.punctuation or text * is_punctuation(text)
        elif numerals.is_missing_number(text) or numerals.infinity(text):
            pass
        elif written := numerals.take_apart(text):
            self._add_written(text, written, count)
        elif _ANNOTATED.fullmatch(text):
            self._add_number(text, count)
        elif readings := date_readings(text):
            self.dates += count
            self._orders.update(dict.fromkeys(readings, count))
            self.short_years = self.short_years or not re.search(r"\d{4}", text)
            for order, reading in readings.items():
                first, last = self._extremes.get(order, (reading, reading))
                self._extremes[order] = min(first, reading), max(last, reading)
        else:
            return False
        return True

    def _add_written(self, text: str, written: Written, count: int) -> None:
        if written.unit[:1].isalpha() and len(written.digits) == 4 and date_readings(text):
            self.dates += count  # 2021Q2 is no area.
            return
        if written.unit[:1].isalpha() and written.unit != CLOCK:
            _keep(self._amounts, written.digits)
            self._glued |= not written.spaced or (written.unit.istitle() and len(written.unit) > 2)
        else:
            self._add_number(text, count)
        if written.unit or text != "0":  # Nothing is nothing in any unit.
            self.units[written.unit] += count
        if written.currency:
            self.currencies[written.currency] += count
        if len(marks := written.marks()) == 2:
            self.two_way_number = self.two_way_number or text
        elif marks:
            self.marks[marks] += count

    @property
    def suffixes(self) -> set[str]:
        return {unit for unit in self.units if unit[:1].isalpha() and unit != CLOCK}

    @property
    def is_empty(self) -> bool:
        return not (self.numbers or self.dates or self.words or self._amounts)

    @property
    def kind(self) -> Kind:
        numbers, words = self.numbers, self.words
        distinct_numbers, distinct_words = len(self.distinct_numbers), len(self._distinct_words)
        if suffixed := sum(self.units[suffix] for suffix in self.suffixes):
            if self._has_amounts():
                numbers, distinct_numbers = numbers + suffixed, distinct_numbers + len(self._amounts)
            else:
                words, distinct_words = words + suffixed, distinct_words + len(self._amounts)
        if self.dates > numbers and self.dates >= words:
            return Kind.DATE
        if self._placeholders and not numbers:
            return Kind.TEXT
        return Kind.NUMBER if numbers >= words or distinct_numbers > 5 * distinct_words else Kind.TEXT

    def _has_amounts(self) -> bool:
        """10mg, 3 rooms and 1.2M are amounts, but 1Story, 2nd and 4b are names."""
        suffixes, many = self.suffixes, len(self._amounts) > 10
        if all(map(KNOWN_UNIT.fullmatch, suffixes)) or self.currencies:
            return True
        if suffixes <= MAGNITUDES.keys() and suffixes & set("kKM"):
            return True
        if self._glued:  # One letter after fractions, or beside bare numbers, is a unit or a footnote.
            is_mark = len(letters := "".join(suffixes)) == 1 and (
                self.marks or (letters.islower() and self.numbers)
            )
            return bool(is_mark) or (many and len(suffixes) <= 3)
        return many or len(suffixes) == 1 or max(map(len, suffixes)) <= 3

    @property
    def has_magnitudes(self) -> bool:
        """One letter after every number is no more than a unit."""
        suffixes = self.suffixes
        return suffixes <= MAGNITUDES.keys() and (len(suffixes) > 1 or ("K" in suffixes and "" in self.units))

    @property
    def is_half_converted(self) -> bool:
        """A spreadsheet that takes days for months converts the dates that it can, and leaves the rest."""
        one_way = bool(self._orders["dmy"]) != bool(self._orders["mdy"])
        return one_way and bool(self._stored_days) and max(self._stored_days) <= 12

    def date_order(self, remembered: str | None, is_whole: bool) -> str | None:
        """The order that fits most dates, or None if these cannot settle it."""
        most = max(self._orders[order] for order in DATE_ORDERS)
        tied = [order for order in DATE_ORDERS if self._orders[order] == most]
        if remembered in tied:
            return remembered
        if not most or {"dmy", "mdy"} <= set(tied):
            return None
        # 31/01/24 may be a day of 2031, but only a fair rival if it draws the dates closer together.
        best, *rivals = (self._extremes[order][1] - self._extremes[order][0] for order in tied)
        return tied[0] if all(best <= rival if is_whole else 5 * best < rival for rival in rivals) else None


def _keep(distinct: set[Any], cell: Any) -> None:
    if len(distinct) < _MOST_DISTINCT:
        distinct.add(cell)


def _counted(cells: Sequence[Any]) -> Iterable[tuple[Any, int]]:
    with suppress(TypeError):
        return Counter(cells).items()
    return Counter(map(str, cells)).items()


def is_sure_of(mark: str, cells: list[Any], options: ReadOptions) -> bool:
    """Whether these are numbers with this decimal mark."""
    if mark not in "".join([cell for cell in cells if isinstance(cell, str)]):
        return False
    evidence = Evidence(options).add(cells)
    return evidence.kind is Kind.NUMBER and 2 * evidence.marks[mark] > evidence.marks.total()
