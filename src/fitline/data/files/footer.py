"""Telling totals and notes from the rows of data above them."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import TypeAlias

from fitline.data.batch import Kind
from fitline.data.cleaning.numerals import take_apart
from fitline.data.files.layout import Pattern, Row, cell_kind, cell_text, filled, is_prose

Earlier: TypeAlias = Callable[[int], float] | None
"""Gives the sum of the column at a place over the rows before those given, if there are any."""

_SUMMING = re.compile(r"total|^all\b|^overall", re.IGNORECASE)
_STATISTIC = re.compile(r"(?:min|max)(?:imum)?|count|n|sd|std|var(?:iance)?|.*[:=]", re.IGNORECASE)
_TOTAL = re.compile(
    r"(?:grand |overall |sub-? ?)?totals?|sums?|summe|gesamt(?:summe)?|totaa?le?|totalt|summa|suma|somme"
    r"|итого|всего|合计|合計|总计|mean|average|avg|median|std\.? ?dev\.?|mittelwert|moyenne",
    re.IGNORECASE,
)


def footer_start(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern, earlier: Earlier = None) -> int:
    """The index at which totals and notes begin below the data."""
    end = len(rows)
    while end > 1 and len(rows) - end < 200:
        row = rows[end - 1]
        gaps = range(end - 1, max(0, end - 20), -1)
        apart = next((i for i in gaps if lines[i] - lines[i - 1] > 1), None)
        set_off = apart is not None and not any(pattern.is_data(other) for other in rows[apart:end])
        if _is_note(row, pattern, set_off) or _is_labelled_total(row, rows[: end - 1], pattern):
            end -= 1
        elif is_sum(row, rows[: end - 1], pattern, earlier):
            # With the total named further down, a row that looks like data is data.
            named = not earlier and any(_says_sum(r) and pattern.match(r)[0] for r in rows[end:])
            return end if named and is_doubtful_sum(row, rows[: end - 1], pattern) else end - 1
        else:
            break
    return end


def _is_note(row: Row, pattern: Pattern, set_off: bool) -> bool:
    hits, misses = pattern.match(row)
    cells = filled(row)
    if len(cells) == 1 and re.fullmatch(r"\(\d+ rows?.*\)", cells[0]):
        return True
    if not cells or cell_kind(cells[0]) is not Kind.TEXT:
        return False
    if hits:
        is_label = misses > 0 and (set_off or bool(_STATISTIC.fullmatch(cells[0])))
        return is_label or (len(cells) == 2 and cells[0].endswith((":", "=")))
    if set_off or cells[0].startswith("```") or (pattern.width > 1 and len(row) == 1):
        return pattern.used > 1 or is_prose(cells[0])
    return len(cells) < pattern.used and (misses > 0 or is_prose(cells[0]))


def total_label(row: Row) -> str:
    """The word, such as "Total", with which a row says that it sums others up."""
    labels = (cell.strip(" :*") for cell in row[:4] if isinstance(cell, str))
    return next((label for label in labels if _TOTAL.fullmatch(label)), "")


def _is_labelled_total(row: Row, above: Sequence[Row], pattern: Pattern) -> bool:
    label = total_label(row)
    if not label or filled(row)[0].strip(" :*") != label or label in map(total_label, above):
        return False
    if label.lower() != "average" or pattern.match(row)[1] or len(filled(row)) < pattern.used:
        return True
    # "Average" is also a grade.
    totals = (
        (_value(row, place, mark) * len(above), sum(_value(other, place, mark) for other in above))
        for place in pattern.typed
        for mark in ".,"
    )
    return any(abs(implied - found) < 0.01 * abs(found) for implied, found in totals)


def _value(row: Row, place: int, decimal: str) -> float:
    written = take_apart(cell_text(row[place])) if place < len(row) else None
    return (written and written.value(decimal)) or 0.0


def is_sum(row: Row, others: Sequence[Row], pattern: Pattern, earlier: Earlier = None) -> bool:
    """Whether a row's numbers are the sums of the other rows'."""
    places, labelled = _number_places(row, pattern), _says_sum(row)
    alone = labelled or (len(places) == 1 and len(filled(row)) < pattern.used)
    if len(others) < (2 if labelled else 4 if alone else 5) or not places:
        return False
    many = bool(earlier) or len(others) > 30
    needed = 1 if alone else 2 if many else max(2, len(places) // 2 + 1)
    for mark in (
        ".," if any("," in str(cell) for other in (row, *others[-6:]) for cell in other[:40]) else "."
    ):
        large = [
            place for place in places if not many or _stands_out(row, others, place, mark, bool(earlier))
        ]
        if len(large) >= needed and sum(_sums_up(row, others, p, mark, earlier) for p in large) >= needed:
            return True
    return False


def is_doubtful_sum(row: Row, others: Sequence[Row], pattern: Pattern) -> bool:
    """Whether a row looks just like data, and may be the sum of the others by chance, as 50 after 5 to 20."""
    marked = _says_sum(row) or total_label(row) or pattern.match(row)[1] or len(filled(row)) < pattern.used
    if marked or not is_sum(row, others, pattern):
        return False
    for mark in ".,":
        unrelated: list[list[float]] = []
        for place in _number_places(row, pattern):
            if _sums_up(row, others, place, mark, None):
                parts = [_value(other, place, mark) for other in others]
                if len(parts) > 30 and abs(_value(row, place, mark)) > 3 * max(map(abs, parts)):
                    return False
                if not any(_are_proportional(parts, column) for column in unrelated):
                    unrelated.append(parts)
        if len(unrelated) >= 3:
            return False
    return True


def _are_proportional(first: Sequence[float], second: Sequence[float]) -> bool:
    product = sum(a * b for a, b in zip(first, second, strict=True))
    return abs(product) > 0.999 * math.hypot(*first) * math.hypot(*second)


def _number_places(row: Row, pattern: Pattern) -> list[int]:
    numeric = (place for place, kind in pattern.typed.items() if kind is Kind.NUMBER and place < len(row))
    return [place for place in islice(numeric, 8) if cell_kind(row[place]) is Kind.NUMBER]


def _says_sum(row: Row) -> bool:
    return any(isinstance(cell, str) and _SUMMING.search(cell) for cell in row[:8])


def _stands_out(row: Row, others: Sequence[Row], place: int, decimal: str, streamed: bool) -> bool:
    """A total of many rows is far larger than most of them, which spares other files the sums."""
    size = abs(_value(row, place, decimal))
    near = (abs(_value(other, place, decimal)) for other in reversed(others[-60:]))
    if streamed:
        return bool(first := next(filter(None, near), 0)) and all(size > 10 * x for x in chain([first], near))
    return all(size > other for other in islice(near, 12))


def _sums_up(row: Row, others: Sequence[Row], place: int, decimal: str, earlier: Earlier) -> bool:
    total = _value(row, place, decimal)
    parts = [_value(other, place, decimal) for other in others]
    found = sum(parts) + (earlier(place) if earlier else 0)
    rounding = 1e-4 if earlier or len(parts) > 30 else 1e-6
    return abs(found - total) < rounding * abs(total) and total not in parts
