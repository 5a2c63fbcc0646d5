"""From the rows of a text file or a sheet to named columns."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.footer import footer_start, is_doubtful_sum, is_sum, total_label
from fitline.data.files.layout import HEAD_ROWS, Pattern, Row, cell_text, filled, find_top, is_blank
from fitline.data.files.limits import check_cells
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin
from fitline.data.ruled import ROW_NAMES
from fitline.data.stored import NumpyColumn
from fitline.errors import FitlineError, listing

AMONG = "a total, a comment or the header again"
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

    def only(self, indexes: Sequence[int]) -> "Grid":
        return Grid([self.rows[index] for index in indexes], [self.lines[index] for index in indexes])

    def without(self, indexes: set[int]) -> "Grid":
        return self.only([i for i in range(len(self.rows)) if i not in indexes]) if indexes else self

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
    check_cells(origin.source, len(grid.rows), max(map(len, rows)))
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
            where = f"{origin.row_word} {grid.lines[top.header]}"
            notes.append(f"The numbers in {where} were read as column names (see --no-header).")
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
    if pairs and whole and origin.sep in (",", ";") and not any(names[place:]):
        raise FitlineError(
            f"Column {place + 1} of {origin.source} has digits but no name, as if numbers had been cut in "
            f"two at a decimal comma ({origin.sep.join(pairs[0])}). Mend the numbers, or name the column."
        )


def grid_table(grid: Grid, plan: Plan, options: ReadOptions) -> MemoryTable:
    """The table in a grid that holds all the rows."""
    origin, pattern = plan.origin, plan.pattern
    body = grid[plan.start :]
    intruders = _intruders(body.rows, plan)
    notes = [*origin.notes, *body.only(sorted(intruders)).skipped_note(origin, AMONG)]
    body = body.without(intruders)
    end = footer_start(body.rows, body.lines, pattern)
    if end < len(body.rows) and is_doubtful_sum(body.rows[end], body.rows[:end], pattern):
        raise FitlineError(
            f"{origin.row_word.capitalize()} {body.lines[end]} of {origin.source} may be data or a total: "
            "its numbers are the sums of those above. If it is a total, delete it or write Total in its "
            "first cell. If it is data, move it up a row."
        )
    notes += body[end:].skipped_note(origin, BELOW)
    body = body[:end]
    rows, width = body.rows, plan.width
    if set(map(len, rows)) - {width}:
        plan.check_widths(body)
        if short := [line for row, line in zip(rows, body.lines, strict=True) if len(row) <= plan.places[-1]]:
            notes.append(f"Cells absent from the end of line {listing(short, 5)} were read as missing.")
    cells = cell_array(rows, width)
    columns = [cells[:, place] for place in plan.places]
    empty = [name for name, column in zip(plan.names, columns, strict=True) if end and is_blank(column)]
    origin = replace(
        origin, notes=notes, lines=body.lines, row_name_columns=[*origin.row_name_columns, *empty]
    )
    return MemoryTable(plan.names, list(map(NumpyColumn, columns)).__getitem__, end, options, origin)


def cell_array(rows: Sequence[Row], width: int) -> Array:
    even = (row if len(row) == width else [*row[:width], *[""] * (width - len(row))] for row in rows)
    return np.fromiter(chain.from_iterable(even), object, len(rows) * width).reshape(len(rows), width)


def _intruders(rows: Sequence[Row], plan: Plan) -> set[int]:
    """Rows among the data that are not data: the header again, comments and subtotals."""
    place = plan.places[0]
    firsts = [row[place] if len(row) > place else "" for row in rows]
    heading = plan.header[place] if plan.header and plan.pattern.typed and len(plan.header) > place else None
    everything = "".join(map(str, firsts)).lower()
    if "total" not in everything and "# " not in everything and heading not in firsts:
        return set()
    found, start = set(), 0
    for index, (row, first) in enumerate(zip(rows, map(str, firsts), strict=True)):
        if (heading and row == plan.header) or (first.startswith("# ") and not plan.pattern.match(row)[0]):
            found.add(index)
        elif "total" in first.lower() and index < len(rows) - 1:
            summed = rows[start:index] if index else rows[1:]
            if total_label(row).lower().startswith("sub") or is_sum(row, summed, plan.pattern):
                found.add(index)
            start = index + 1
    return found
