"""Finding the table among a file's rows: what lies above it, its header, and what lies below."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import Any, TypeAlias

from fitline.tables.batch import Kind
from fitline.tables.dates import date_readings
from fitline.tables.numerals import infinity, is_missing_number, number_label, take_apart
from fitline.tables.options import ReadOptions
from fitline.tables.spelling import plain_cell

Row: TypeAlias = Sequence[Any]

HEAD_ROWS = 400
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\w\s]+|°.*|\S{1,6}/\S{1,6}|[kmcµμndMG]?(?:g|m|s|l|L|W|Wh|J|N|Pa|V|A|Hz|mol)[23²³]?|in .+"
    r"|(?i:usd|eur|gbp|lbs?|ft|in|mi|mph|mpg|min|sec|hrs?|(?:hour|day|week|month|year|unit)s|ppm|psi|bar|deg.?)"
)
_TOTAL = re.compile(
    r"(?:grand |overall |sub-? ?)?totals?|sums?|summe|gesamt(?:summe)?|totaa?le?|totalt|summa|suma|somme"
    r"|итого|всего|合计|合計|总计|mean|average|avg|median|std\.? ?dev\.?|mittelwert|moyenne",
    re.IGNORECASE,
)
_PROSE = re.compile(r"^[#*`©]|:( |$)|(\S+ +){4}|^(?:notes?|sources?)\b", re.IGNORECASE)


def cell_text(cell: Any) -> str:
    cell = plain_cell(cell)
    if isinstance(cell, float):
        return number_label(cell)
    return "" if cell is None else str(cell).removesuffix(" 00:00:00")


@lru_cache(maxsize=4096)
def _text_kind(text: str) -> Kind | None:
    if is_missing_number(text):
        return None
    written = take_apart(text)
    if (written and (written.spaced or not written.unit.isalpha() or written.marks())) or infinity(text):
        return Kind.NUMBER
    return Kind.DATE if date_readings(text) else Kind.TEXT


def cell_kind(cell: Any) -> Kind | None:
    cell = plain_cell(cell)
    if isinstance(cell, str):
        return _text_kind(cell) if len(cell) < 100 else Kind.TEXT
    if cell is None or isinstance(cell, bool):
        return None if cell is None else Kind.TEXT
    return Kind.DATE if isinstance(cell, datetime) else Kind.NUMBER


def is_blank(row: Row) -> bool:
    return not any(cell.strip(" \t\0\x1a\xa0") if isinstance(cell, str) else cell is not None for cell in row)


def filled(row: Row) -> list[str]:
    return [text for text in map(cell_text, row) if text]


@dataclass(frozen=True)
class Pattern:
    """What a row of data looks like."""

    typed: dict[int, Kind]
    """The columns that hold numbers or dates, by place."""
    used: int
    width: int
    missing: tuple[str, ...]

    @classmethod
    def of(cls, rows: Sequence[Row], missing: tuple[str, ...]) -> "Pattern":
        count = max(6, min(24, 3000 // max(map(len, rows))))
        sample = [*rows[:: -(-len(rows) // count)], *rows[-2:-1]]
        kinds = [[None if cell in missing else cell_kind(cell) for cell in row] for row in sample]
        kinds = [row for row in kinds if Kind.NUMBER in row or Kind.DATE in row] or kinds
        typed, used = {}, 0
        for place, column in enumerate(zip_longest(*kinds)):
            counts = Counter(filter(None, column))
            used += bool(counts)
            kind = max((Kind.NUMBER, Kind.DATE), key=counts.__getitem__)
            if counts[kind] and counts[kind] >= counts[Kind.TEXT]:
                typed[place] = kind
        return cls(typed, used, Counter(map(len, kinds[::-1])).most_common(1)[0][0], missing)

    def match(self, row: Row) -> tuple[int, int]:
        """How many of a row's cells are the number or date that belongs there, and how many are not."""
        found = [
            kind is wanted
            for place, wanted in self.typed.items()
            if place < len(row) and row[place] not in self.missing and (kind := cell_kind(row[place]))
        ]
        return sum(found), len(found) - sum(found)

    def is_data(self, row: Row) -> bool:
        hits, misses = self.match(row)
        return hits > misses

    def could_name_columns(self, row: Row) -> bool:
        corner = not cell_text(row[0])
        return 2 * (len(filled(row)) + corner) > self.used


@dataclass(frozen=True)
class Top:
    """Indexes among the non-blank rows: of the header, if any, and of the first row of data."""

    header: int | None
    start: int
    doubtful: bool = False


def find_top(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern, options: ReadOptions) -> Top:
    pinned = options.skip_rows is not None
    if options.header is False:
        titles = (i for i, row in enumerate(rows) if pattern.could_name_columns(row) or pattern.is_data(row))
        return Top(None, 0 if pinned else next(titles, 0))
    if not pattern.typed:
        header = (
            0 if pinned else next((i for i, row in enumerate(rows) if pattern.could_name_columns(row)), 0)
        )
        return Top(header, header + 1)
    first = _first_data(rows, pattern)
    above = [i for i in range(min(first, 1) if pinned else first) if _is_header(rows[i], pattern)]
    if not above:
        first = 0 if pinned else first
        if options.header or _names_are_numbers(rows[first], rows[first + 1 :], pattern):
            return Top(first, first + 1, doubtful=not options.header)
        while first and len(rows[first - 1]) == pattern.width and _is_empty_record(rows[first - 1], pattern):
            first -= 1
        return Top(None, first)
    header = above[0]
    for later in above[1:]:
        if _is_better_header(rows[later], rows[header], lines[later] - lines[header] > later - header):
            header = later
    start = header + 1
    while start < first and _describes_columns(rows[start], pattern):
        start += 1
    return Top(header, start)


def _first_data(rows: Sequence[Row], pattern: Pattern) -> int:
    """The first row of data, passing over lines such as `Year,2024` that have a header below them."""
    first = None
    for index, row in enumerate(rows[:60]):
        hits, misses = pattern.match(row)
        if hits > misses or (hits == misses > 0 and index and _is_header(rows[index - 1], pattern)):
            first = index if first is None else first
            is_detail = len(filled(row)) <= 2 and cell_kind(row[0]) is Kind.TEXT
            if not is_detail or index > first + 15:
                return (
                    first if index > first + 15 or pattern.used <= 2 else _after_details(rows, first, index)
                )
        elif first is not None and index + 2 < len(rows) and misses == len(pattern.typed):
            above = any(len(filled(other)) >= len(filled(row)) for other in rows[:first])
            first = first if above and not _PROSE.search(cell_text(rows[first][0])) else None
    if first is None:
        return next((index for index, row in enumerate(rows) if pattern.is_data(row)), len(rows) - 1)
    return first


def _after_details(rows: Sequence[Row], first: int, full: int) -> int:
    return first if any(len(filled(row)) > 2 for row in rows[:first]) else full


def _is_header(row: Row, pattern: Pattern) -> bool:
    hits, misses = pattern.match(row)
    one_short = len(row) == pattern.width - 1 and len(row) > 1
    return (misses > 0 or (one_short and not hits)) and pattern.could_name_columns(row)


def _is_empty_record(row: Row, pattern: Pattern) -> bool:
    return (
        not pattern.match(row)[1] and pattern.could_name_columns(row) and not _PROSE.search(cell_text(row[0]))
    )


def _is_units(row: Row) -> bool:
    cells = filled(row)
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _is_better_header(row: Row, above: Row, apart: bool) -> bool:
    gain = len(set(filled(row))) - len(set(filled(above)))
    if apart and gain >= 0:
        return True
    if _is_units(row) and len(filled(row)) <= len(filled(above)):
        return False
    if len(set(filled(above))) == len(filled(above)) and gain == 0:
        return bool(_PROSE.search(" ".join(filled(above)[:1]))) or (
            len(above) == 2 and " " in "".join(filled(above))
        )
    return gain > 0


def _describes_columns(row: Row, pattern: Pattern) -> bool:
    hits, misses = pattern.match(row)
    return not hits and misses > 0 and (misses > 1 or _is_units(row))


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


def footer_start(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern, whole: bool) -> int:
    """The index at which totals and notes begin below the data. `whole` says that all rows are given."""
    end = len(rows)
    while end > 1 and len(rows) - end < 200:
        row = rows[end - 1]
        gaps = range(end - 1, max(0, end - 20), -1)
        apart = next((i for i in gaps if lines[i] - lines[i - 1] > 1), None)
        set_off = apart is not None and not any(pattern.is_data(other) for other in rows[apart:end])
        if _is_note(row, pattern, set_off) or _is_labelled_total(row, rows[max(0, end - 50) : end - 1]):
            end -= 1
        elif whole and is_sum(row, rows[: end - 1], pattern):
            return end - 1
        else:
            break
    return end


def _is_note(row: Row, pattern: Pattern, set_off: bool) -> bool:
    hits, misses = pattern.match(row)
    cells = filled(row)
    if not cells or cell_kind(cells[0]) is not Kind.TEXT:
        return False
    if hits:
        return len(cells) == 2 and cells[0].endswith((":", "="))
    if set_off or cells[0].startswith("```") or (pattern.width > 1 and len(row) == 1):
        return pattern.used > 1 or bool(_PROSE.search(cells[0]))
    return len(cells) < pattern.used and (misses > 0 or bool(_PROSE.search(cells[0])))


def total_label(row: Row) -> str:
    """The word, such as "Total", with which a row says that it sums others up."""
    labels = (cell.strip(" :*") for cell in row[:4] if isinstance(cell, str))
    return next((label for label in labels if _TOTAL.fullmatch(label)), "")


def _is_labelled_total(row: Row, above: Sequence[Row]) -> bool:
    label = total_label(row)
    if not label or any(total_label(other) == label for other in above):
        return False
    # "Average" is also a grade, but then it stands among other cells, not at the head of its row.
    return filled(row)[0].strip(" :*") == label


def is_sum(row: Row, others: Sequence[Row], pattern: Pattern) -> bool:
    """Whether a row's numbers are the sums of the other rows'."""
    places = [
        p for p, kind in pattern.typed.items() if p < len(row) and cell_kind(row[p]) is kind is Kind.NUMBER
    ]
    labelled = any("total" in cell.lower() for cell in filled(row)[:1])
    if len(others) < (2 if labelled else 5) or not places:
        return False
    matches = sum(any(_sums_up(row[p], others, p, decimal) for decimal in ".,") for p in places[:8])
    if labelled or (len(places) == 1 and len(filled(row)) < pattern.used):
        return matches > 0
    return matches >= 2 and 2 * matches > len(places[:8])


def _sums_up(cell: Any, rows: Sequence[Row], place: int, decimal: str) -> bool:
    def value(cell: Any) -> float:
        written = take_apart(cell_text(cell))
        return (written and written.value(decimal)) or 0.0

    total, found, largest = value(cell), 0.0, 0.0
    if not total:
        return False
    # A total stands out from the rows near it, which spares most files the sum.
    near = [value(row[place]) for row in rows[-12:] if place < len(row)]
    if abs(total) <= max(map(abs, near), default=0) and len(rows) > 30:
        return False
    for row in rows:
        part = value(row[place]) if place < len(row) else 0.0
        found, largest = found + part, max(largest, abs(part))
        if found > 2 * total > 0 and min(near, default=0) >= 0:
            return False
    return abs(found - total) <= 1e-4 * abs(total) and largest != abs(total)
