"""Finding where the table starts among a file's rows, and which of them is its header."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple, TypeAlias

from fitline.data.batch import Kind
from fitline.data.cleaning.dates import date_readings
from fitline.data.cleaning.numerals import infinity, is_missing_number, number_label, take_apart
from fitline.data.cleaning.spelling import plain_cell
from fitline.data.options import ReadOptions
from fitline.records import record

Row: TypeAlias = Sequence[Any]

HEAD_ROWS = 400
UNCALCULATED = "#UNCALCULATED"
"""Stands for a workbook's formula that has no value yet."""
NUMERAL = re.compile(r"""[-+(<>$€£¥ "]*[.,]?[0-9]""")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\w\s]+|°.*|\S{1,6}/\S{1,6}|[khmcµμndMG]?(?:g|m|s|l|L|W|Wh|J|N|Pa|V|A|Hz|mol)[23²³]?"
    r"|in .+|(?i:usd|eur|gbp|lbs?|ft|in|mi|mph|mpg|ppm|psi|bar|deg.?"
    r"|min|sec|[hy]rs?|mo|(?:hour|day|week|month|year|unit)s)"
)
_PROSE = re.compile(r"^[#*`©]|:( |$)|(\S+ +){4}|^(?:notes?|sources?)\b", re.IGNORECASE)


def cell_text(cell: Any) -> str:
    cell = plain_cell(cell)
    if isinstance(cell, float):
        return number_label(cell)
    return "" if cell is None else str(cell).removesuffix(" 00:00:00")


@lru_cache(maxsize=4096)
def _text_kind(text: str) -> Kind | None:
    if is_missing_number(text) or text == UNCALCULATED:
        return None
    written = take_apart(text)
    if (written and not written.may_be_name()) or infinity(text):
        return Kind.NUMBER
    return Kind.DATE if date_readings(text) else Kind.TEXT


def cell_kind(cell: Any) -> Kind | None:
    cell = plain_cell(cell)
    if isinstance(cell, str):
        return _text_kind(cell) if len(cell) < 100 else Kind.TEXT
    if cell is None or isinstance(cell, bool):
        return None if cell is None else Kind.TEXT
    return Kind.DATE if isinstance(cell, datetime) else Kind.NUMBER


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(text[:200]))


def has_numeral(row: Row) -> bool:
    for cell in row:  # noqa: SIM110 - every row is asked, and any() is slower
        if NUMERAL.match(cell) if isinstance(cell, str) else not isinstance(cell, bool):
            return True
    return False


def filled(row: Row) -> list[str]:
    return [text for text in map(cell_text, row) if text]


def _is_comment(row: Row, spaced: bool) -> bool:
    if spaced or (len(row) == 1 and row[0] == "#"):
        return row[0] in ("#", "%")
    return isinstance(row[0], str) and row[0][:2] in ("# ", "% ")


def first_table(rows: Sequence[Row], lines: Sequence[int]) -> Sequence[Row]:
    """The rows above a second header, so that a longer table further down cannot pass for the only one."""
    words = [index for index, row in enumerate(rows) if not has_numeral(row)]
    for above, below in pairwise(words):
        between = rows[above + 1 : below]
        if len(between) < 3 or len(filled(rows[above])) < 2 or _is_comment(between[0], True):
            continue
        header = next((i for i in range(below, len(rows) - 1) if has_numeral(rows[i + 1])), below)
        names = filled(rows[header])
        apart = header > below or lines[below] - lines[below - 1] > lines[below - 1] - lines[below - 2]
        # A few details such as `Rate,100` may stand above a wider table.
        details = len(between) < 8 and len(names) > 2 and all(len(filled(row)) <= 2 for row in between)
        named = len({*names}) == len(names) > 1 and all(cell_kind(name) is Kind.TEXT for name in names)
        if apart and named and not details and names != filled(rows[above]):
            return rows[:below]
    return rows


@record
class Pattern:
    """What a row of data looks like."""

    typed: dict[int, Kind]
    """The columns that hold numbers or dates, by place."""
    used: int
    width: int
    missing: tuple[str, ...]
    spaced: bool
    """Whether spaces separate the cells."""

    @classmethod
    def of(cls, rows: Sequence[Row], missing: tuple[str, ...], spaced: bool) -> "Pattern":
        rows = [row for row in rows if not _is_comment(row, spaced)] or rows
        count = max(6, min(24, 3000 // max(map(len, rows))))
        sample = [*rows[:: -(-len(rows) // count)], *rows[-2:-1]]
        kinds = [[None if cell in missing else cell_kind(cell) for cell in row] for row in sample]
        kinds = [row for row in kinds if Kind.NUMBER in row or Kind.DATE in row] or kinds
        width = Counter(map(len, kinds[::-1])).most_common(1)[0][0]
        kinds = [row for row in kinds if len(row) == width] if spaced else kinds
        if len(kinds) > 2:  # A logger's first line is about itself, and may be longer than any other.
            kinds[0] = kinds[0][: max(map(len, kinds[1:]))]
        typed, used = {}, 0
        for place, column in enumerate(zip_longest(*kinds)):
            counts = Counter(filter(None, column))
            used += bool(counts)
            kind = max((Kind.NUMBER, Kind.DATE), key=counts.__getitem__)
            if counts[kind] and counts[kind] >= counts[Kind.TEXT]:
                typed[place] = kind
        return cls(typed, used, width, missing, spaced)

    def is_comment(self, row: Row) -> bool:
        return _is_comment(row, self.spaced)

    def fits(self, row: Row) -> Iterator[bool]:
        """Whether each cell that stands where a number or a date belongs is one."""
        for place, wanted in self.typed.items():
            if place < len(row) and row[place] not in self.missing and (kind := cell_kind(row[place])):
                yield kind is wanted

    def match(self, row: Row) -> tuple[int, int]:
        """How many cells fit, and how many do not."""
        found = list(self.fits(row))
        return sum(found), len(found) - sum(found)

    def is_data(self, row: Row) -> bool:
        hits, misses = self.match(row)
        return hits > misses and not self.is_comment(row)

    def could_name_columns(self, row: Row) -> bool:
        corner = not cell_text(row[0])
        return 2 * (len(filled(row)) + corner) > self.used


class Top(NamedTuple):
    """Indexes among the non-blank rows: of the header, if any, and of the first row of data."""

    header: int | None
    start: int


def find_top(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern, options: ReadOptions) -> Top:
    pinned = options.skip_rows is not None
    if options.header is False or not pattern.typed:
        wide = (i for i, row in enumerate(rows) if pattern.could_name_columns(row) or pattern.is_data(row))
        first = 0 if pinned else next(wide, 0)
        return Top(None, first) if options.header is False else Top(first, first + 1)
    first = _first_data(rows, lines, pattern)
    header = _best_header(rows[: min(first, 1) if pinned else first], lines, pattern)
    if pattern.width == 2 == len(rows[0]) and first > 3 and not pinned and len(filled(rows[first - 1])) == 1:
        return Top(None, first)  # Keys and values, down to the data.
    if header is None:
        first = 0 if pinned else first
        if not (options.header or _names_are_numbers(rows[first], rows[first + 1 :], pattern)):
            while first and _is_empty_record(rows[first - 1], pattern):
                first -= 1
            return Top(None, first)
        header = first
    start = header + 1
    while start < len(rows) - 1 and _describes_columns(rows[start], pattern, start > header + 1):
        start += 1
    return Top(header, start)


def _first_data(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern) -> int:
    """The first row of data, passing over details such as `Year,2024` that have the table below them."""
    first = next((index for index, row in enumerate(rows) if pattern.is_data(row)), len(rows) - 1)
    header = _best_header(rows[:first], lines, pattern)
    headed = header is not None and len(filled(rows[header])) >= pattern.used
    for index in range(first, min(first + 40, len(rows) - 1)):
        row = rows[index]
        all_words = pattern.match(row) == (0, len(pattern.typed))
        if index > first and all_words and len(filled(row[1:])) + 1 >= pattern.used:
            if not headed or (lines[index] - lines[index - 1] > 1 and row != rows[header or 0]):
                return next((i for i in range(index, len(rows)) if pattern.is_data(rows[i])), first)
        elif not _is_detail(row, pattern) and not (header is None and index < 2 and len(row) < pattern.width):
            return first if header is not None or pattern.could_name_columns(rows[first]) else index
    return first


def _is_detail(row: Row, pattern: Pattern) -> bool:
    worded = cell_kind(row[0]) is Kind.TEXT or (len(row) == 1 < pattern.width and not has_numeral(row))
    return worded and (len(filled(row)) <= 2 or 0 in pattern.typed)


def _best_header(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern) -> int | None:
    best = None
    for index, row in enumerate(rows):
        hits, misses = pattern.match(row)
        lacks_corner = len(row) == pattern.width - 1 > 1 and not hits
        if (misses or lacks_corner) and pattern.could_name_columns(row):
            apart = best is not None and lines[index] - lines[best] > index - best
            best = index if best is None or _is_better_header(row, rows[best], apart, pattern) else best
    return best


def _is_empty_record(row: Row, pattern: Pattern) -> bool:
    fits = len(row) == pattern.width and not pattern.match(row)[1]
    return fits and pattern.could_name_columns(row) and not is_prose(cell_text(row[0]))


def is_units(row: Row) -> bool:
    cells = filled(row)
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _is_better_header(row: Row, above: Row, apart: bool, pattern: Pattern) -> bool:
    names, earlier = filled(row), filled(above)
    if len(earlier) > pattern.width >= len(names):
        return True
    if is_units(row) and len(names) <= len(earlier) and not apart:
        return False
    if not apart and len(names) > len(earlier):
        return True
    if gain := len(set(names)) - len(set(earlier)) or pattern.match(above)[0] - pattern.match(row)[0]:
        return gain > 0
    # In a table of two columns, a title with a comma in it is as wide as the header.
    is_title = len(earlier) == len(pattern.typed) == 2 and " " in "".join(earlier)
    return apart or is_title or is_prose(earlier[0])


def _describes_columns(row: Row, pattern: Pattern, stacked: bool) -> bool:
    hits, misses = pattern.match(row)
    return not hits and misses > 0 and (misses > 1 or is_units(row) or (stacked and len(filled(row)) == 1))


def _names_are_numbers(row: Row, below: Sequence[Row], pattern: Pattern) -> bool:
    """Whether a row that looks like data is a header of years, or pandas' 0, 1, 2."""
    if not below or pattern.match(row)[1]:
        return len(filled(row)) >= pattern.used and pattern.match(row)[1] > 0
    places = [place for place in pattern.typed if place < len(row) and cell_text(row[place])]
    names = [cell_text(row[place]) for place in places]
    if not names or not all(name.isdecimal() and len(name) < 5 for name in names):
        return False
    numbers = list(map(int, names))
    cells = [text for other in below[:30] for p in places if p < len(other) and (text := cell_text(other[p]))]
    unlike = 2 * sum(not cell.lstrip("-").isdecimal() for cell in cells) > len(cells)
    corner = not cell_text(row[0]) and 0 in pattern.typed
    if numbers == list(range(len(numbers))):
        return corner or (unlike and len(numbers) > 2 and len(numbers) == len(row))
    steps = {after - before for before, after in pairwise(numbers)}
    years = all(1800 <= number <= 2100 for number in numbers) and all(0 < abs(step) <= 50 for step in steps)
    years_below = 2 * sum(bool(re.fullmatch(r"(1[89]|20)\d\d", cell)) for cell in cells) > len(cells)
    return years and not years_below and (unlike or corner or len(numbers) < len(row) or len(numbers) > 2)
