"""Rows below a header that show by their words that they are not data: notes, headers and other tables."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.files.grid import CellGrid, Labelled
from fitline.data.files.header import Plan
from fitline.data.files.layout import Pattern, Row, cell_kind, cell_text, filled, has_numeral, is_prose
from fitline.data.files.totals import claim_of
from fitline.data.table import Table
from fitline.errors import FitlineError

_FOOT_ROWS = 200
TITLE_ROWS = 5
_SUMMARY = re.compile(r"count|n|sd|var(?:iance)?|.*[:=]", re.IGNORECASE)
_NO_TITLE = re.compile(r"\W*page \d+( of \d+)?\W*$|[#%*©]|(?:notes?|sources?|copyright)\b", re.IGNORECASE)


class Run(Protocol):
    """Some non-blank rows, however they were split into cells."""

    @property
    def lines(self) -> Array: ...

    def only(self, indexes: Iterable[int]) -> CellGrid: ...

    def unusual(self, plan: Plan) -> Iterable[int]:
        """At least the comments, the rows that start as the header does, and words without a numeral."""

    def labelled(self, plan: Plan, blank: bool) -> Labelled:
        """The cells that claim a total and, if `blank`, the labels that are empty."""

    def amounts(self, plan: Plan) -> Array:
        """Rows x the columns that can be summed, with NaN for whatever is no number."""


class Body(NamedTuple):
    """The rows below a header, in runs, each with whether it is the last."""

    plan: Plan
    runs: Callable[[], Iterator[tuple[Run, bool]]]
    table: Callable[[Any], Table]
    """Makes the table, given a sieve."""


class SecondTableError(FitlineError):
    line = 0
    """Where it starts, with its title."""


def _is_note(row: Row, pattern: Pattern, at_foot: bool = False, set_off: bool = False) -> bool:
    """More passes for a note at the foot, and more again below a blank line."""
    (hits, misses), cells = pattern.match(row), filled(row)
    if pattern.is_comment(row) and (not hits or pattern.spaced):
        return True
    if len(cells) == 1 and re.fullmatch(r"\(\d+ rows?.*\)|```", cells[0]):
        return at_foot
    if not cells or cell_kind(cells[0]) is not Kind.TEXT:
        return False
    sparse, prose = len(cells) < pattern.used, is_prose(cells[0]) or bool(_NO_TITLE.match(cells[0]))
    if not at_foot:
        stray = sparse and not has_numeral(row) and (misses or len(row) < pattern.width)
        return bool(stray and _NO_TITLE.match(cells[0]))
    misplaced = next(place for place, cell in enumerate(row) if filled([cell])) in pattern.typed
    if hits:
        summary = _SUMMARY.fullmatch(cells[0]) or (set_off and is_prose(" ".join(cells)))
        return bool(summary and misplaced) or (len(cells) == 2 and cells[0].endswith((":", "=")))
    if set_off or len(row) == 1 < pattern.width:
        return bool(sparse or misses) and (pattern.used > 1 or prose)
    return (sparse and (prose or misplaced)) or (prose and misplaced and pattern.used > 1)


def foot(run: Run, plan: Plan) -> tuple[list[int], int | None]:
    """The notes below the data, and the last row if it has no label but looks like a total."""
    size, pattern = len(run.lines), plan.pattern
    plain = size and pattern.match(run.only([size - 1]).rows[0]) == (len(pattern.typed), 0)
    top = max(0, size - (_FOOT_ROWS // 10 if plain else _FOOT_ROWS))
    tail, notes = run.only(range(top, size)), []
    end, gaps = len(tail.rows), np.flatnonzero(np.diff(tail.lines) > 1) + 1
    while end > 1 or (end and tail.lines[0] > plan.first_line):
        end -= 1
        if any(claim_of(cell) for cell in filled(tail.rows[end])[:1]) and has_numeral(tail.rows[end]):
            continue
        apart = gaps[gaps <= end].max(initial=0)
        set_off = apart > 0 and not any(map(pattern.is_data, tail.rows[apart : end + 1]))
        if not _is_note(tail.rows[end], pattern, True, set_off):
            break
        notes.append(top + end)
    last = next((index for index in reversed(range(top, size)) if index not in notes), None)
    if last is None or not plan.summed:
        return notes, None
    # A sum of many rows dwarfs its neighbours, which spares other files the arithmetic.
    sizes = abs(tail.only(range(max(0, last - top - 8), last - top + 1)).amounts(plan))
    dwarfs = np.count_nonzero(sizes[-1] > 1.5 * np.nan_to_num(sizes[:-1]).max(axis=0, initial=0))
    unnamed = not filled(tail.rows[last - top][plan.places[0] :][:1])
    return notes, last if unnamed or 2 * dwarfs >= max(1, np.isfinite(sizes[-1]).sum()) else None


def _new_table(plan: Plan, row: Row, line: int, above: CellGrid) -> int | None:
    """The line on which a row of words starts another table. The same header does so only under a title."""
    pattern, names, start = plan.pattern, filled(row), line
    gaps = np.diff([*above.lines, line]) > 1
    for index in reversed(range(len(above.rows))):
        other, cells = above.rows[index], filled(above.rows[index])
        hits, misses = pattern.match(other)
        lone = len(cells) == 1 < pattern.used and (misses or len(other) < pattern.width or gaps[index - 1])
        if not (lone or (not hits and is_prose(" ".join(cells)))):
            break
        if cells not in plan.top and not _NO_TITLE.match(cells[0]):
            start = above.lines[index]
    apart = start < line or (len(gaps) > 1 and gaps[-1] and not gaps[-2])
    if names == plan.header:
        return start if start < line else None
    if len(names) == 1:
        return (
            start
            if pattern.used > 1
            and names[0] == cell_text(row[plan.places[0]])
            and (apart or is_prose(names[0]))
            else None
        )
    akin = len({*names} & {*plan.header}) > 1 or names[:1] == plan.header[:1]
    words = all(cell_kind(name) is Kind.TEXT and name not in pattern.missing for name in names)
    named = akin or (words and (apart or len(names) > 2) and not is_prose(names[0]))
    return start if named and len({*names}) == len(names) else None


def intruders(plan: Plan, run: Run, before: Run | None, notes: list[int]) -> list[int]:
    """Comments, notes and the header again. `before` is the previous run, and `notes` are the foot's."""
    found, pattern = [], plan.pattern
    indexes = sorted({*run.unusual(plan)} - {*notes})
    for index, row in zip(indexes, run.only(indexes).rows, strict=True):
        cells = filled(row)
        if cells != plan.header and (cells in plan.top or _is_note(row, pattern)):
            found.append(index)
        elif pattern.typed and (
            plan.starts_as_header(row) or (not has_numeral(row) and pattern.match(row)[1])
        ):
            above = run.only(range(max(0, index - TITLE_ROWS), index))
            if before is not None and index < TITLE_ROWS:
                more = before.only(range(len(before.lines))[index - TITLE_ROWS :])
                above = CellGrid([*more.rows, *above.rows], np.append(more.lines, above.lines))
            start = _new_table(plan, row, run.lines[index], above)
            if start and not (plan.pooled and (cells == plan.header or len(cells) == 1)):
                word = plan.origin.row_word
                error = SecondTableError(
                    f"{plan.origin.source} holds more than one table: the first starts in {word} "
                    f"{plan.first_line - bool(plan.header)}, and another in {word} {start}. "
                    "Choose one with --table 1 or --table 2 (table= in Python)."
                )
                error.line = int(start)
                raise error
            found += [index] * bool(start or cells == plan.header)
    return found


def chosen_table(open_rows: Callable[[int, int | None], Body], number: int | str | None) -> Body:
    """`open_rows` finds the table after one line, or from the top given 0, and before another."""
    start, body = 0, open_rows(0, None)
    for passed in range(1, int(number or 0) + 1) if number != "all" else ():
        try:
            before = None
            for run, last in body.runs():
                intruders(body.plan, run, before, foot(run, body.plan)[0] if last else [])
                before = run
        except SecondTableError as error:
            if passed == number:
                return open_rows(start, error.line)
            start, body = error.line - 1, open_rows(error.line - 1, None)
        else:
            if passed != number:
                raise FitlineError(
                    f"{body.plan.origin.source} has no table {number}. Its last is --table {passed}."
                )
    return body
