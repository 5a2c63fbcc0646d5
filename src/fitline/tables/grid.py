"""From the rows of a text file or a sheet to named columns."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from fitline.errors import FitlineError, listing
from fitline.tables.footer import footer_start, is_sum, total_label
from fitline.tables.layout import HEAD_ROWS, Pattern, Row, cell_text, filled, find_top, is_blank
from fitline.tables.limits import check_columns
from fitline.tables.memory import MemoryTable
from fitline.tables.options import ReadOptions
from fitline.tables.origin import Origin
from fitline.tables.ruled import ROW_NAMES
from fitline.tables.stored import NumpyColumn

BELOW = "totals or notes below the data"


@dataclass(frozen=True)
class Grid:
    """Non-blank rows of cells, each with its line or spreadsheet row."""

    rows: Sequence[Row]
    lines: Sequence[int]

    @classmethod
    def of(cls, rows: Sequence[Row], lines: Sequence[int]) -> "Grid":
        blank = {i for i, row in enumerate(rows) if not (row and str(row[0]) > "!") and is_blank(row)}
        return cls(rows, lines).without(blank)

    def without(self, indexes: set[int]) -> "Grid":
        if not indexes:
            return self
        kept = [index for index in range(len(self.rows)) if index not in indexes]
        return Grid([self.rows[index] for index in kept], [self.lines[index] for index in kept])

    def __getitem__(self, part: slice) -> "Grid":
        return Grid(self.rows[part], self.lines[part])

    def skipped_note(self, origin: Origin, what: str) -> list[str]:
        if not self.rows:
            return []
        plural = "s" * (len(self.rows) > 1)
        start = ", ".join(filled(self.rows[0]))
        start = start if len(start) < 45 else start[:40] + "..."
        return [
            f"Skipped {origin.row_word}{plural} {listing(self.lines, 5) or 'at the end'}, {what}: {start!r}."
        ]


@dataclass(frozen=True)
class Plan:
    """Where a file's table starts and what its columns are called."""

    names: list[str]
    places: list[int]
    width: int
    """How many cells a row may have."""
    header: Row | None
    start: int
    pattern: Pattern
    origin: Origin

    def check_widths(self, grid: Grid) -> None:
        exact = self.origin.sep == " "
        if set(map(len, grid.rows)) <= {self.width}:
            return
        for row, line in zip(grid.rows, grid.lines, strict=True):
            if not is_blank(row[self.width :]) or (exact and len(row) < self.width):
                remedy = (
                    "Write NA for a missing value, and put quotes around text with spaces"
                    if exact
                    else f"Put quotes around cells that hold {self.origin.sep!r}, or set --sep or --skip-rows"
                )
                raise FitlineError(
                    f"Line {line} of {self.origin.source} has {len(row)} cells, "
                    f"but the table has {self.width} columns. {remedy}."
                )


def plan_table(grid: Grid, options: ReadOptions, origin: Origin, quoted_rows: bool = False) -> Plan:
    """`grid` holds at least the first rows. `quoted_rows` says that they start with a quote, as R's do."""
    if not grid.rows:
        below = " below the skipped rows" if options.skip_rows else ""
        raise FitlineError(f"{origin.source} is empty{below}. Check that it was saved in full.")
    rows = grid.rows[:HEAD_ROWS]
    check_columns(origin.source, max(map(len, rows)))
    pattern = Pattern.of(rows, options.missing)
    top = find_top(rows, grid.lines, pattern, options)
    body = grid.rows[top.start :]
    notes = [
        *origin.notes,
        *grid[: top.start if top.header is None else top.header].skipped_note(origin, "above the table"),
    ]
    if top.header is None:
        header, names = None, [""] * pattern.width
        if options.header is None:
            notes.append("There is no header, so the columns are named c1, c2, ... (see --header).")
    else:
        header = rows[top.header]
        names = _header_names(header, body, pattern, origin.sep not in (",", None) or quoted_rows)
        notes += grid[top.header + 1 : top.start].skipped_note(origin, "which describes the columns")
        if top.doubtful:
            notes.append(
                f"The numbers in {origin.row_word} {grid.lines[top.header]} were read as column names (see --no-header)."
            )
    places = [
        p for p, name in enumerate(names) if name or not is_blank([row[p] for row in body if p < len(row)])
    ]
    if not places:
        raise FitlineError(f"No table was found in {origin.source}. Set --sep or --skip-rows.")
    first = 0 if origin.sep else places[0]
    final = [names[place] or f"c{place - first + 1}" for place in places]
    aside = []
    for place, name in zip(places, final, strict=True) if header else ():
        if place == places[0] and ROW_NAMES.fullmatch(names[place]):
            notes.append(f"The first column, {name}, was taken for row names.")
        elif not names[place]:
            _check_not_split(body, place, names, origin)
            notes.append(f"Column {place + 1} has no name and is called {name}.")
        else:
            continue
        aside.append(name)
    origin = replace(origin, notes=notes, row_name_columns=aside)
    return Plan(final, places, len(names), header, top.start, pattern, origin)


def _header_names(header: Row, body: Sequence[Row], pattern: Pattern, may_lack_corner: bool) -> list[str]:
    names = [unicodedata.normalize("NFC", " ".join(cell_text(cell).split())) for cell in header]
    if names[0] == "#" and len(names) == pattern.width + 1:
        return names[1:]
    if names[0].startswith("# ") and not names[0].startswith("# of "):
        names[0] = names[0][2:]
    sample = [row for row in body[:HEAD_ROWS] if len(row) == pattern.width]
    if may_lack_corner and len(names) == pattern.width - 1 and 2 * len(sample) > len(body[:HEAD_ROWS]):
        labels = [cell_text(row[0]) for row in sample]
        counted = 0 not in pattern.typed or all(map(str.isdecimal, labels))
        if (
            counted
            and len(set(labels)) == len(labels)
            and 2 * len(filled([row[-1] for row in sample])) > len(sample)
        ):
            return ["", *names]
    return names


def _check_not_split(body: Sequence[Row], place: int, names: list[str], origin: Origin) -> None:
    pairs = [filled(row[place - 1 : place + 1]) for row in body[:HEAD_ROWS] if filled(row[place : place + 1])]
    whole = all(cell.lstrip("-").isdecimal() for pair in pairs for cell in pair)
    if whole and origin.sep in (",", ";") and not any(names[place:]):
        raise FitlineError(
            f"Column {place + 1} of {origin.source} has digits but no name, as if numbers had been cut in two "
            f"at a decimal comma ({origin.sep.join(pairs[0] if pairs else [])}). Mend the numbers, or name the column."
        )


def grid_table(grid: Grid, plan: Plan, options: ReadOptions) -> MemoryTable:
    """The table in a grid that holds all the rows."""
    origin, pattern = plan.origin, plan.pattern
    body = grid[plan.start :]
    intruders = _intruders(body.rows, plan)
    notes = (
        [
            *origin.notes,
            *body.without(set(range(len(body.rows))) - intruders).skipped_note(
                origin, "a total, a comment or the header again"
            ),
        ]
        if intruders
        else [*origin.notes]
    )
    body = body.without(intruders)
    end = footer_start(body.rows, body.lines, pattern, whole=True)
    notes += body[end:].skipped_note(origin, BELOW)
    body = body[:end]
    plan.check_widths(body)
    short = [line for row, line in zip(body.rows, body.lines, strict=True) if len(row) <= plan.places[-1]]
    if short:
        notes.append(f"Cells absent from the end of line {listing(short, 5)} were read as missing.")
    columns = list(zip_longest(*body.rows, fillvalue=""))
    columns += [("",) * end] * (plan.width - len(columns))
    empty = [
        name for name, place in zip(plan.names, plan.places, strict=True) if end and is_blank(columns[place])
    ]
    origin = replace(
        origin, notes=notes, lines=body.lines, row_name_columns=[*origin.row_name_columns, *empty]
    )
    stored = [NumpyColumn(np.fromiter(columns[place], object, end)) for place in plan.places]
    return MemoryTable(plan.names, stored.__getitem__, end, options, origin)


def _intruders(rows: Sequence[Row], plan: Plan) -> set[int]:
    """Rows among the data that are not data: the header again, comments and subtotals."""
    found = set()
    start = 0
    firsts = {row[plan.places[0]] for row in rows if len(row) > plan.places[0]}
    suspects = {
        cell for cell in firsts if isinstance(cell, str) and (cell.startswith("#") or "total" in cell.lower())
    }
    if plan.header and plan.pattern.typed:
        suspects |= firsts & set(plan.header[plan.places[0] :][:1])
    for index, row in enumerate(rows) if suspects else ():
        if len(row) <= plan.places[0] or row[plan.places[0]] not in suspects:
            continue
        first = cell_text(row[plan.places[0]])
        if row == plan.header or (first.startswith("# ") and not plan.pattern.match(row)[0]):
            found.add(index)
        elif "total" in first.lower():
            summed = rows[start:index] if index else rows[1:]
            if total_label(row).lower().startswith("sub") or is_sum(row, summed, plan.pattern):
                found.add(index)
            start = index + 1
    return found
