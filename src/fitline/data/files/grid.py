"""Runs of rows, and the kind that Python holds: a small file's, a sheet's, or a few of a large file's."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import are_empty, take_apart
from fitline.data.files.header import Plan
from fitline.data.files.layout import UNCALCULATED, Row, has_numeral
from fitline.data.files.totals import ENDINGS, WORDS
from fitline.data.stored import Distinct, NumpyColumn, Stored, factorise


def amount(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        return cell if type(cell) in (int, float) else np.nan
    written = take_apart(cell.strip())
    return np.nan if not written or (value := written.value(decimal)) is None else value


class Run(ABC):
    """Some non-blank rows of a table. How they are split into cells is all that differs between files."""

    lines: Array
    """Each row's line or spreadsheet row."""
    is_last = True

    @abstractmethod
    def only(self, indexes: Iterable[int]) -> "CellGrid": ...

    def before(self) -> "CellGrid":
        """The last rows of the run before this."""
        return self.only([])

    @abstractmethod
    def unusual(self, plan: Plan) -> Iterable[int]:
        """At least the comments, the rows that start as the header does, and words without a numeral."""

    @abstractmethod
    def words(self, place: int) -> Distinct | None:
        """At least those of a column's cells that could label a total."""

    @abstractmethod
    def is_empty(self, place: int) -> Array: ...

    @abstractmethod
    def amounts(self, plan: Plan) -> Array:
        """Rows x the columns that can be summed, with NaN for whatever is no number."""

    @abstractmethod
    def misfits(self, plan: Plan) -> tuple[Array, Array]:
        """At least the rows with cells outside the table's columns, and the rows that lack its last."""


@dataclass
class CellGrid(Run):
    rows: Sequence[Row]
    lines: Array

    @classmethod
    def of(cls, rows: Sequence[Row], lines: Array) -> "CellGrid":
        blank = [i for i, row in enumerate(rows) if not (row and "!" < str(row[0]) < "~") and are_empty(row)]
        return cls(rows, lines[: len(rows)]).without(blank)

    def only(self, indexes: Iterable[int]) -> "CellGrid":
        indexes = list(indexes)
        return CellGrid([self.rows[index] for index in indexes], self.lines[indexes])

    def without(self, indexes: list[int]) -> "CellGrid":
        return self.only(np.delete(np.arange(len(self.rows)), indexes).tolist()) if indexes else self

    def between(self, first: int, stop: int | None = None) -> "CellGrid":
        start, end = np.searchsorted(self.lines, [first, stop or np.inf])
        return CellGrid(self.rows[start:end], self.lines[start:end])

    def column(self, place: int, rows: slice = slice(None)) -> list[Any]:
        return [row[place] if place < len(row) else "" for row in self.rows[rows]]

    def unusual(self, plan: Plan) -> Iterable[int]:
        lead, is_comment = plan.lead, plan.pattern.is_comment
        for index, row in enumerate(self.rows):
            if not has_numeral(row) or is_comment(row) or (lead and plan.starts_as_header(row)):
                yield index

    def words(self, place: int) -> Distinct | None:
        cells = self.column(place)
        text = "\n".join([cell for cell in cells if isinstance(cell, str)]).lower()
        words = f"{ENDINGS}|{WORDS}".split("|") if text.islower() or not text.isascii() else []
        return factorise(cells) if any(word in text for word in words) else None

    def is_empty(self, place: int) -> Array:
        return np.array([cell == "" for cell in self.column(place)], bool)

    def amounts(self, plan: Plan) -> Array:
        marks = zip(plan.summed, plan.decimal_marks, strict=True)
        columns = [[amount(cell, mark) for cell in self.column(place)] for place, mark in marks]
        return np.array(columns, float).reshape(len(columns), len(self.rows)).T

    def misfits(self, plan: Plan) -> tuple[Array, Array]:
        lengths = np.fromiter(map(len, self.rows), int)
        odd = (lengths != plan.width) | np.any([~self.is_empty(place) for place in plan.unnamed], axis=0)
        return np.flatnonzero(odd), np.flatnonzero(lengths <= plan.places[-1])

    def columns(self, plan: Plan, skipped: list[int]) -> Sequence[Stored]:
        """The table's columns without these rows."""
        rows, width = self.without(skipped).rows, plan.width
        if {*map(len, rows)} != {width}:
            rows = [[*row[:width], *[""] * (width - len(row))] for row in rows]
        cells = np.fromiter(chain.from_iterable(rows), object, len(rows) * width).reshape(len(rows), width)
        columns = [NumpyColumn(cells[:, place]) for place in plan.places]
        for column in () if plan.origin.sep else columns:
            if UNCALCULATED in column[:].tolist():
                column.fault = "formulas that were never calculated: open the workbook in Excel, and save it"
        return columns
