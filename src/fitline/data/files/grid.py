"""Runs of rows, and the kind that Python holds: a small file's, a sheet's, or a few of a large file's."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import are_empty, take_apart
from fitline.data.files.header import Plan
from fitline.data.files.layout import UNCALCULATED, Row, has_numeral
from fitline.data.files.totals import claim_of
from fitline.data.stored import NumpyColumn, Stored

Labelled: TypeAlias = dict[int, tuple[int, str]]
"""By row, the place and the text of its label."""


def amount(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        return cell if type(cell) in (int, float) else np.nan
    written = take_apart(cell.strip())
    return np.nan if not written or (value := written.value(decimal)) is None else value


class Run(ABC):
    """Some non-blank rows of a table. How they are split into cells is all that differs between files."""

    lines: Array
    """Each row's line or spreadsheet row."""
    before: "Run | None" = None
    is_last = True

    @abstractmethod
    def only(self, indexes: Iterable[int]) -> "CellGrid": ...

    @abstractmethod
    def unusual(self, plan: Plan) -> Iterable[int]:
        """At least the comments, the rows that start as the header does, and words without a numeral."""

    @abstractmethod
    def labelled(self, plan: Plan, blank: bool) -> Labelled:
        """The cells that claim a total and, if `blank`, the labels that are empty."""

    @abstractmethod
    def amounts(self, plan: Plan) -> Array:
        """Rows x the columns that can be summed, with NaN for whatever is no number."""

    @abstractmethod
    def columns(self, plan: Plan, skipped: list[int]) -> tuple[Sequence[Stored], list[int]]:
        """The table's columns without these rows, and any lines that are known to lack their last cells."""


@dataclass
class CellGrid(Run):
    rows: Sequence[Row]
    lines: Array

    @classmethod
    def of(cls, rows: Sequence[Row], lines: Array) -> "CellGrid":
        blank = [i for i, row in enumerate(rows) if not (row and str(row[0]) > "!") and are_empty(row)]
        return cls(rows, lines[: len(rows)]).without(blank)

    def only(self, indexes: Iterable[int]) -> "CellGrid":
        indexes = list(indexes)
        return CellGrid([self.rows[index] for index in indexes], self.lines[indexes])

    def without(self, indexes: list[int]) -> "CellGrid":
        return self.only(np.delete(np.arange(len(self.rows)), indexes).tolist()) if indexes else self

    def between(self, first: int, stop: int | None = None) -> "CellGrid":
        start, end = np.searchsorted(self.lines, [first, stop or np.inf])
        return CellGrid(self.rows[start:end], self.lines[start:end])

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
            words = (cell for cell in set(cells) if isinstance(cell, str) and cell.strip("0123456789.,-"))
            labels = set(filter(claim_of, words))
            if labels:
                found = {i: (place, cell.strip()) for i, cell in enumerate(cells) if cell in labels} | found
        if blank and (place := plan.places[0]) not in plan.summed:
            return {i: (place, "") for i, cell in enumerate(self.column(place)) if cell == ""} | found
        return found

    def amounts(self, plan: Plan) -> Array:
        marks = zip(plan.summed, plan.decimal_marks, strict=True)
        columns = [[amount(cell, mark) for cell in self.column(place)] for place, mark in marks]
        return np.array(columns, float).reshape(len(columns), len(self.rows)).T

    def columns(self, plan: Plan, skipped: list[int]) -> tuple[Sequence[Stored], list[int]]:
        kept, width = self.without(skipped), plan.width
        rows, lengths = kept.rows, np.fromiter(map(len, kept.rows), int)
        if (lengths != width).any():
            for row, line in zip(rows, kept.lines.tolist(), strict=True):
                plan.check_width(row, line)
            rows = [[*row[:width], *[""] * (width - len(row))] for row in rows]
        cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width).reshape(len(rows), width)
        columns = [NumpyColumn(cells[:, place]) for place in plan.places]
        for column in () if plan.origin.sep else columns:
            if UNCALCULATED in column[:].tolist():
                column.fault = "formulas that were never calculated: open the workbook in Excel, and save it"
        return columns, kept.lines[lengths <= plan.places[-1]].tolist()
