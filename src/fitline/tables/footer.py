"""Telling totals and notes from the rows of data above them."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeAlias

from fitline.tables.batch import Kind
from fitline.tables.layout import Pattern, Row, cell_kind, cell_text, filled, is_prose
from fitline.tables.numerals import take_apart

Earlier: TypeAlias = Callable[[int], float] | None
"""Gives the sum of the column at a place over the rows before those given, if there are any."""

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
    numeric = (place for place, kind in pattern.typed.items() if kind is Kind.NUMBER and place < len(row))
    places = [place for place in islice(numeric, 8) if cell_kind(row[place]) is Kind.NUMBER]
    labelled = "total" in cell_text(row[0]).lower()
    if len(others) < (2 if labelled else 5) or not places:
        return False
    alone = labelled or (len(places) == 1 and len(filled(row)) < pattern.used)
    needed = 1 if alone else 2 if len(others) > 30 else max(2, len(places) // 2 + 1)
    # A total of many rows stands out from them, which spares most files the sums.
    factor, near = (30, others[-60:]) if earlier else (1.5 * (len(others) > 30), others[-6:])
    for mark in ".," if any("," in str(cell) for other in (row, *near) for cell in other[:40]) else ".":
        usual = {
            place: sum(abs(_value(other, place, mark)) for other in near) / len(near) for place in places
        }
        large = [
            p for p in places if abs(_value(row, p, mark)) > factor * usual[p] and (usual[p] or not earlier)
        ]
        if len(large) >= needed and sum(_sums_up(row, others, p, mark, earlier) for p in large) >= needed:
            return True
    return False


def _sums_up(row: Row, others: Sequence[Row], place: int, decimal: str, earlier: Earlier) -> bool:
    total = _value(row, place, decimal)
    parts = [_value(other, place, decimal) for other in others]
    found = sum(parts) + (earlier(place) if earlier else 0)
    rounding = 1e-4 if earlier or len(parts) > 30 else 1e-6
    return abs(found - total) < rounding * abs(total) and total not in parts
