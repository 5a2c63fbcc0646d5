"""Rows that are held as Python's lists: a small file's, a sheet's, or a few of a large file's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import take_apart
from fitline.data.files.header import Plan
from fitline.data.files.layout import UNCALCULATED, Row, has_numeral, is_blank
from fitline.data.files.totals import claim_of
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.stored import NumpyColumn, Stored
from fitline.errors import listing

Labelled: TypeAlias = dict[int, tuple[int, str]]
"""By row, the place and the text of its label."""


def amount(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        return cell if type(cell) in (int, float) else np.nan
    written = take_apart(cell.strip())
    return np.nan if not written or (value := written.value(decimal)) is None else value


class CellGrid(NamedTuple):
    """Non-blank rows of cells, each with its line or spreadsheet row."""

    rows: Sequence[Row]
    lines: Array

    @classmethod
    def of(cls, rows: Sequence[Row], lines: Array) -> "CellGrid":
        blank = [i for i, row in enumerate(rows) if not (row and str(row[0]) > "!") and is_blank(row)]
        return cls(rows, lines[: len(rows)]).without(blank)

    def only(self, indexes: Iterable[int]) -> "CellGrid":
        indexes = list(indexes)
        return CellGrid([self.rows[index] for index in indexes], self.lines[indexes])

    def without(self, indexes: list[int]) -> "CellGrid":
        return self.only(np.delete(np.arange(len(self.rows)), indexes).tolist()) if indexes else self

    def since(self, line: int) -> "CellGrid":
        start = int(np.searchsorted(self.lines, line))
        return CellGrid(self.rows[start:], self.lines[start:])

    def column(self, place: int) -> list[Any]:
        return [row[place] if place < len(row) else "" for row in self.rows]

    def unusual(self, plan: Plan) -> Iterable[int]:
        lead, is_comment = plan.lead, plan.pattern.is_comment
        for index, row in enumerate(self.rows):
            if not has_numeral(row) or is_comment(row) or (lead and plan.starts_as_header(row)):
                yield index

    def labelled(self, plan: Plan, blank: bool) -> Labelled:
        found: Labelled = {}
        for place in plan.label_places:
            cells = self.column(place)
            labels = {
                c for c in set(cells) if isinstance(c, str) and c.strip("0123456789.,-") and claim_of(c)
            }
            found = {i: (place, cell.strip()) for i, cell in enumerate(cells) if cell in labels} | found
        if blank and (place := plan.places[0]) not in plan.summed:
            return {i: (place, "") for i, cell in enumerate(self.column(place)) if cell == ""} | found
        return found

    def amounts(self, plan: Plan) -> Array:
        marks = zip(plan.summed, plan.decimal_marks, strict=True)
        columns = [[amount(cell, mark) for cell in self.column(place)] for place, mark in marks]
        return np.array(columns, float).reshape(len(columns), len(self.rows)).T

    def cells(self, plan: Plan) -> Array:
        """Rows x the table's width."""
        rows, width = self.rows, plan.width
        if set(map(len, rows)) - {width}:
            for row, line in zip(rows, self.lines.tolist(), strict=True):
                plan.check_width(row, line)
            rows = [[*row[:width], *[""] * (width - len(row))] for row in rows]
        return np.fromiter(chain.from_iterable(rows), object, len(rows) * width).reshape(len(rows), width)

    def table(self, plan: Plan, options: ReadOptions, notes: list[str]) -> MemoryTable:
        cells = self.cells(plan)
        if short := self.lines[np.fromiter(map(len, self.rows), int) <= plan.places[-1]].tolist():
            notes = [*notes, f"Cells absent from the end of line {listing(short, 5)} were read as missing."]
        columns = [NumpyColumn(cells[:, place]) for place in plan.places]
        for column in () if plan.origin.sep else columns:
            if UNCALCULATED in column[:].tolist():
                column.fault = "formulas that were never calculated: open the workbook in Excel, and save it"
        empty = [is_blank(column[:]) for column in columns]
        return held_table(plan, options, columns, empty, self.lines, notes)


def held_table(
    plan: Plan,
    options: ReadOptions,
    columns: Sequence[Stored],
    empty: list[bool],
    lines: Array,
    notes: list[str],
) -> MemoryTable:
    aside = [
        *plan.origin.row_name_columns,
        *(n for n, e in zip(plan.names, empty, strict=True) if e and len(lines)),
    ]
    origin = replace(plan.origin, notes=[*plan.origin.notes, *notes], lines=lines, row_name_columns=aside)
    return MemoryTable(plan.names, columns.__getitem__, len(lines), options, origin)
