"""Telling totals and notes from the rows of data above them."""

import re
from collections.abc import Sequence

from fitline.tables.batch import Kind
from fitline.tables.layout import PROSE, Pattern, Row, cell_kind, cell_text, filled
from fitline.tables.numerals import take_apart

_TOTAL = re.compile(
    r"(?:grand |overall |sub-? ?)?totals?|sums?|summe|gesamt(?:summe)?|totaa?le?|totalt|summa|suma|somme"
    r"|итого|всего|合计|合計|总计|mean|average|avg|median|std\.? ?dev\.?|mittelwert|moyenne",
    re.IGNORECASE,
)


def footer_start(rows: Sequence[Row], lines: Sequence[int], pattern: Pattern, whole: bool) -> int:
    """The index at which totals and notes begin below the data. `whole` says that all rows are given."""
    end = len(rows)
    while end > 1 and len(rows) - end < 200:
        row = rows[end - 1]
        gaps = range(end - 1, max(0, end - 20), -1)
        apart = next((i for i in gaps if lines[i] - lines[i - 1] > 1), None)
        set_off = apart is not None and not any(pattern.is_data(other) for other in rows[apart:end])
        if _is_note(row, pattern, set_off) or _is_labelled_total(row, rows[: end - 1], pattern):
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
        return pattern.used > 1 or bool(PROSE.search(cells[0]))
    return len(cells) < pattern.used and (misses > 0 or bool(PROSE.search(cells[0])))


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
    return any(
        abs(
            _value(row, place, mark) * len(above) / (sum(_value(other, place, mark) for other in above) or 1)
            - 1
        )
        < 0.01
        for place in pattern.typed
        for mark in ".,"
    )


def _value(row: Row, place: int, decimal: str) -> float:
    written = take_apart(cell_text(row[place])) if place < len(row) else None
    return (written and written.value(decimal)) or 0.0


def is_sum(row: Row, others: Sequence[Row], pattern: Pattern) -> bool:
    """Whether a row's numbers are the sums of the other rows'."""
    places = [
        p for p, kind in pattern.typed.items() if p < len(row) and cell_kind(row[p]) is kind is Kind.NUMBER
    ]
    labelled = any("total" in cell.lower() for cell in filled(row)[:1])
    if len(others) < (2 if labelled else 5) or not places:
        return False
    matches = sum(any(_sums_up(row, others, p, decimal) for decimal in ".,") for p in places[:8])
    if labelled or (len(places) == 1 and len(filled(row)) < pattern.used):
        return matches > 0
    return matches >= 2 and 2 * matches > len(places[:8])


def _sums_up(row: Row, others: Sequence[Row], place: int, decimal: str) -> bool:
    total = _value(row, place, decimal)
    near = [abs(_value(other, place, decimal)) for other in others[-12:]]
    # A total of many rows stands out from them, which spares most files the sum.
    if not total or (len(others) > 30 and abs(total) < max(max(near), 5 * sum(near) / len(near))):
        return False
    parts = [_value(other, place, decimal) for other in others]
    return abs(sum(parts) - total) <= 1e-4 * abs(total) and total not in parts
