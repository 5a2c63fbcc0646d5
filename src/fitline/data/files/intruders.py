"""Rows below a header that show by their words that they are not data: notes, headers and other tables."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Kind
from fitline.data.files.grid import CellGrid, Run
from fitline.data.files.header import Plan
from fitline.data.files.layout import (
    Pattern,
    Row,
    cell_kind,
    cell_text,
    filled,
    has_numeral,
    is_prose,
    is_units,
)
from fitline.data.files.totals import claim_of, last_digit
from fitline.errors import FitlineError

_FOOT_ROWS = 200
TITLE_ROWS = 5
_SUMMARY = re.compile(r"count|n|sd|var(?:iance)?|.*[:=]", re.IGNORECASE)
_STATISTIC = re.compile(
    r"count|n|s\.?[de]\.?m?|var(?:iance)?|st(?:d|andard)?\.? ?(?:dev|err).*", re.IGNORECASE
)
_ROW_COUNT = re.compile(r"\(\d+ rows?.*\)|\d+ (?:row|record)\S* (?:selected|returned|in set).*|```")
_NO_TITLE = re.compile(r"\W*page \d+( of \d+)?\W*$|[#%*©]|(?:notes?|sources?|copyright)\b", re.IGNORECASE)


class Intruders(NamedTuple):
    """Indexes of a run's rows."""

    within: list[int]
    """Comments, notes and the header again."""
    below: list[int]
    """The notes below the data."""
    likely_total: int | None
    """The last row of data, if it looks like a total whatever its label."""


class SecondTableError(FitlineError):
    line = 0
    """Where it starts, with its title."""


def find_intruders(run: Run, plan: Plan) -> Intruders:
    below, likely_total = _foot(run, plan) if run.is_last else ([], None)
    return Intruders(list(_within(run, plan, below)), below, likely_total)


def _is_note(row: Row, pattern: Pattern, at_foot: bool = False, set_off: bool = False) -> bool:
    """More passes for a note at the foot, and more again below a blank line."""
    (hits, misses), cells = pattern.match(row), filled(row)
    if pattern.is_comment(row) and (not hits or pattern.spaced):
        return True
    if len(cells) < 8 and _ROW_COUNT.fullmatch(" ".join(cells)):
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


def _foot(run: Run, plan: Plan) -> tuple[list[int], int | None]:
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
    closing = tail.only(range(max(0, last - top - 11), last - top + 1))
    return notes, last if _may_be_summary(closing, plan) else None


def _may_be_summary(closing: CellGrid, plan: Plan) -> bool:
    """A sum dwarfs its neighbours, and a mean has more digits. That spares most files the arithmetic."""
    label, sizes = filled(closing.rows[-1][plan.places[0] :][:1]), abs(closing.amounts(plan))
    if not label or _STATISTIC.fullmatch(label[0]):
        return True
    given, known = np.isfinite(sizes[-1]), np.nan_to_num(sizes)
    if 2 * np.count_nonzero(sizes[-1] > 1.5 * known[-9:-1].max(axis=0, initial=0)) >= max(1, given.sum()):
        return True
    if len(sizes) < 8 or not given.any():
        return False
    digits = last_digit(known)
    finer = (50 * digits[-1] < digits[:-4].min(axis=0))[given].all()
    return bool(finer or (known[-4:] > 4 * known[:-4].max(axis=0)).all(axis=1).any())


def _new_table(plan: Plan, row: Row, line: int, above: CellGrid) -> int | None:
    """The line on which a row of words starts another table. The same header does so only under a title."""
    pattern, names, start = plan.pattern, filled(row), line
    gaps = [after - before > 1 for before, after in pairwise([*above.lines.tolist(), line])]
    for index in reversed(range(len(above.rows))):
        other, cells = above.rows[index], filled(above.rows[index])
        lone = len(cells) == 1 < pattern.used
        lone = lone and (len(other) < pattern.width or gaps[index - 1] or pattern.match(other)[1] > 0)
        if not lone and (any(pattern.fits(other)) or not is_prose(" ".join(cells))):
            break
        if cells not in plan.top and not _NO_TITLE.match(cells[0]):
            start = above.lines[index]
    apart = start < line or (len(gaps) > 1 and gaps[-1] and not gaps[-2])
    if names == plan.header:
        return start if start < line else None
    if plan.origin.units and is_units(row) and above.rows and filled(above.rows[-1]) == plan.header:
        return above.lines[-1]
    if len(names) == 1:
        is_title = names[0] == cell_text(row[plan.places[0]]) and (apart or is_prose(names[0]))
        return start if is_title and pattern.used > 1 else None
    akin = len({*names} & {*plan.header}) > 1 or names[:1] == plan.header[:1]
    words = all(cell_kind(name) is Kind.TEXT and name not in pattern.missing for name in names)
    named = akin or (words and (apart or len(names) > 2) and not is_prose(names[0]))
    return start if named and len({*names}) == len(names) else None


def _within(run: Run, plan: Plan, below: list[int]) -> Iterator[int]:
    pattern, indexes = plan.pattern, sorted({*run.unusual(plan)} - {*below})
    if not indexes:
        return

    @cache
    def look(row: Row) -> tuple[list[str], bool, bool]:
        """Its cells, whether it is plainly no data, and whether it may start a table. Pages repeat theirs."""
        if (cells := filled(row)) != plan.header and (cells in plan.top or _is_note(row, pattern)):
            return cells, True, False
        return (
            cells,
            False,
            plan.starts_as_header(row) or (not has_numeral(row) and pattern.match(row)[1] > 0),
        )

    starts = np.setdiff1d(indexes, np.add(indexes, 1)).astype(int)
    over = dict(zip(starts[starts > 0].tolist(), run.only(starts[starts > 0] - 1).rows, strict=True))
    untitled = False  # Whether only notes lie between this row and data, as on most pages.
    for index, row in zip(indexes, run.only(indexes).rows, strict=True):
        cells, is_note, wordy = look(tuple(row))
        if index in over:
            untitled = sum(islice(pattern.fits(over[index]), 2)) == 2
        is_again, untitled = untitled and cells == plan.header, untitled and is_note
        if is_note or (is_again and wordy):
            yield index
        elif pattern.typed and wordy:
            start = _new_table(plan, row, run.lines[index], _rows_above(run, index))
            if start and not (plan.options.table == "all" and (cells == plan.header or len(cells) == 1)):
                word = plan.origin.row_word
                error = SecondTableError(
                    f"{plan.origin.source} holds more than one table: the first starts in {word} "
                    f"{plan.first_line - bool(plan.header)}, and another in {word} {start}. "
                    "Choose one with --table 1 or --table 2 (table= in Python)."
                )
                error.line = int(start)
                raise error
            if start or cells == plan.header:
                yield index


def _rows_above(run: Run, index: int) -> CellGrid:
    above = run.only(range(max(0, index - TITLE_ROWS), index))
    if index >= TITLE_ROWS:
        return above
    more, last = run.before(), slice(index - TITLE_ROWS, None)
    return CellGrid([*more.rows[last], *above.rows], np.append(more.lines[last], above.lines))
