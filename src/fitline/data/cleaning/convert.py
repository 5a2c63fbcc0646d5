"""Turning a column's cells into numbers or dates, or naming the cell that will not turn."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.cleaning import numerals
from fitline.data.cleaning.dates import date_readings
from fitline.data.cleaning.numerals import MAGNITUDES, Written, is_blank, number_label, take_apart
from fitline.data.cleaning.spelling import Spelling, plain_cell
from fitline.data.options import ReadOptions
from fitline.data.reading import ColumnReading, UnsettledError
from fitline.data.stored import BULK_CELLS, Distinct, NumpyColumn, PolarsColumn, Stored
from fitline.errors import RowError
from fitline.records import cached_property, record

_OR_MISSING = "Correct it, or declare it missing with --missing (missing= in Python)"
_MIXED_PERCENT = (
    "but only some of its cells have a % sign, so a bare 5 could be 5% or 500%. Write them all alike"
)


class _StrayCellError(Exception):
    """Why a cell cannot be read, as the end of a sentence."""


@record
class Converter:
    name: str
    spelling: Spelling
    options: ReadOptions
    settled: bool = True
    """Whether the spelling is the whole column's. If not, a cell against it reopens the question."""

    @cached_property
    def _missing_numbers(self) -> list[float]:
        """The user's markers as numbers, so that -999 also stands for -999.0."""
        written = [number for number in map(take_apart, self.options.missing) if number and not number.unit]
        marks = [m if len(m := number.marks()) == 1 else self.spelling.decimal or "." for number in written]
        return [value for value in map(Written.value, written, marks) if value is not None]

    def read(self, column: Stored, kind: Kind) -> Array:
        """Numbers or dates. The rules read whatever a faster way leaves."""
        if column.kind is kind:
            values = column[:]
        elif column.parsed and kind is Kind.NUMBER and self._agrees_with(column.parsed[0]):
            values = column.parsed[1]
        elif len(column) > BULK_CELLS and column.text is not None:
            from fitline.data.cleaning.bulk import read_in_bulk

            values, left = read_in_bulk(column.text, kind, self.spelling, self.options)
            if len(left):
                values[left] = self._by_rule(PolarsColumn(column.text.gather(left)).distinct, kind, left)
        elif isinstance(column, NumpyColumn) and (plain := self._plain(column[:], kind)) is not None:
            values = plain
        else:
            values = self._by_rule(column.distinct, kind, range(len(column)))
        return values if kind is Kind.DATE else self._screened(values)

    def _agrees_with(self, decimal: str) -> bool:
        return self.spelling.are_bare_numbers and self.spelling.decimal == decimal

    def reading(self, kind: Kind, old: ColumnReading, sep: str | None) -> ColumnReading:
        """What to remember: how these cells were read, and the `old` way where they do not tell."""
        spelling, options = self.spelling, self.options
        missing = tuple(dict.fromkeys([*old.missing, *options.missing]))
        if kind is Kind.DATE:
            order = options.date_order or spelling.date_order or old.date_order
            return ColumnReading(missing, date_order=order)
        decimal = spelling.decimal if spelling.marks or spelling.two_way else options.decimal
        return ColumnReading(
            missing,
            decimal or old.decimal,
            unit=spelling.full_unit or old.unit,
            magnitudes=spelling.magnitudes or old.magnitudes,
            footnotes=options.footnotes,
            sep=sep if decimal else old.sep,
        )

    def _screened(self, numbers: Array) -> Array:
        """These numbers with the missing ones blank, provided that none may be a percentage."""
        if self.options.missing and self._missing_numbers:
            markers = np.array(self._missing_numbers, numbers.dtype if numbers.dtype.kind == "f" else float)
            numbers = np.where(np.isin(numbers, markers), np.nan, numbers)
        if self.spelling.fractions_only and (large := np.abs(numbers) > 1).any():
            value = number_label(numbers[row := int(large.argmax())])
            raise RowError(
                f"Column {self.name!r} is in % elsewhere, but has a bare {value} in {{row}}, where 5 could "
                f"be 5% or 500%. Write it as a percentage, such as {value}%, or as a fraction.",
                row,
            )
        return numbers

    def _plain(self, cells: Sequence[Any] | Array, kind: Kind) -> Array | None:
        """A short cut for numbers that Python reads just as the rules would."""
        if kind is Kind.NUMBER and self.spelling.decimal == "." and not self.spelling.unit:
            cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
            with suppress(TypeError, ValueError, OverflowError):
                if set(map(type, cells)) <= {float, int} or "_" not in "".join(cells):
                    return np.fromiter(map(float, cells), float, len(cells))
        return None

    def _by_rule(self, column: Distinct, kind: Kind, positions: Sequence[int] | Array) -> Array:
        if (plain := self._plain(column.cells, kind)) is not None:
            return np.append(plain, np.nan)[column.codes]
        read, dtype = (self._number, "f8") if kind is Kind.NUMBER else (self._date, "M8[us]")
        values, strays = [], {}
        for code, cell in enumerate(map(plain_cell, column.cells)):
            try:
                values.append(None if cell is None or cell in self.options.missing else read(cell))
            except _StrayCellError as error:
                if not self.settled and isinstance(cell, str) and (take_apart(cell) or date_readings(cell)):
                    raise UnsettledError(self.name) from None
                values.append(None)
                strays[code] = f"{str(cell)[:60]!r} in {{row}}, {error}."
        if strays and (found := np.isin(column.codes, list(strays))).any():
            row = int(found.argmax())
            raise RowError(f"Column {self.name!r} has {strays[column.codes[row]]}", int(positions[row]))
        return np.array([*values, None], dtype)[column.codes]

    def _number(self, cell: Any) -> float | None:
        spelling = self.spelling
        if isinstance(cell, datetime):
            raise _StrayCellError(f"a date where a number is needed. {_OR_MISSING}")
        if not isinstance(cell, str):
            if spelling.unit == "%" and cell and not spelling.stores_fractions:
                raise _StrayCellError(_MIXED_PERCENT)
            return float(cell) if abs(cell) < 2**1023 * 1.99 or isinstance(cell, float) else math.inf
        cell = numerals.without_footnotes(cell, self.options.footnotes)
        if written := take_apart(cell):
            return self._in_unit(written, self._value(written))
        if is_blank(cell):
            return None
        if spelling.kind is Kind.TEXT and cell.lower() in ("true", "false"):
            return float(cell.lower() == "true")
        if (value := numerals.infinity(cell)) is None:
            marked = re.search(r"(?<=\d) ?([*#†‡])+$", cell)
            raise _footnoted(marked[1] + spelling.footnotes) if marked else self._not_a_number()
        return value

    def _value(self, written: Written) -> float:
        spelling, marks = self.spelling, written.marks()
        if marks and (spelling.decimal is None or (spelling.commas_open and "," in written.digits)):
            if not self.settled:
                raise UnsettledError(self.name)
            if len(marks) == 2:
                raise _StrayCellError(
                    f"which could be {written.value('.'):g} or {written.value(','):g}. "
                    "Give the decimal mark with --decimal (decimal= in Python)"
                )
        value = written.value(spelling.decimal or marks or ".", spelling.magnitudes)
        if value is None:
            mark = "point" if spelling.decimal == "." else "comma"
            raise _StrayCellError(
                f"but is read with a decimal {mark}. Correct it, or set --decimal (decimal= in Python)"
            )
        return value

    def _in_unit(self, written: Written, value: float) -> float:
        spelling = self.spelling
        unit = "" if spelling.magnitudes and written.unit in MAGNITUDES else written.unit
        if {unit, spelling.unit} == {"%", ""} and not (written.currency or spelling.currency):
            if value and not (unit and spelling.stores_fractions):
                raise _StrayCellError(_MIXED_PERCENT)
            return value
        if unit != spelling.unit and (value or unit) and spelling.footnotes:
            raise _footnoted(spelling.footnotes)
        if unit and not spelling.unit:
            raise self._not_a_number()
        if value and (unit != spelling.unit or written.currency not in ("", spelling.currency)):
            others = spelling.unit or spelling.currency or "plain numbers"
            raise _StrayCellError(
                f"but its other cells are in {others}. Use one unit, or write C(...) around it for categories"
            )
        return value

    def _not_a_number(self) -> _StrayCellError:
        categories = "; if the column holds categories, write C(...) around it in the formula"
        hint = categories if self.spelling.kind is Kind.NUMBER else ""
        return _StrayCellError(f"which is not a number. {_OR_MISSING}{hint}")

    def _date(self, cell: Any) -> datetime | None:
        if isinstance(cell, datetime):
            return cell
        if isinstance(cell, str) and is_blank(cell):
            return None
        if self.spelling.half_converted:
            raise _StrayCellError(
                "beside dates that a spreadsheet seems to have converted with day and month swapped. "
                "Give the file as it was before, or import it again with the right order of dates"
            )
        readings = date_readings(cell if isinstance(cell, str) else number_label(cell))
        order = self.spelling.date_order
        if found := readings.get("") or readings.get(order or ""):
            return found
        if not readings:
            raise _StrayCellError(f"which is not a date. {_OR_MISSING}")
        if order:
            raise _StrayCellError(f"but its dates are read in the order {order}. {_OR_MISSING}")
        meanings = set(readings.values())
        if len(meanings) != 1 or not self.settled:
            raise _StrayCellError(
                "where the order of day, month and year cannot be told. "
                "Give it with --date-order dmy, mdy or ymd (date_order= in Python)"
            )
        return meanings.pop()


def _footnoted(marks: str) -> _StrayCellError:
    typed = marks if marks.isalpha() else repr(marks)
    return _StrayCellError(
        f"but only some of its numbers are followed by {marks!r}. If that marks a footnote, and is no unit "
        f"or magnitude, give --footnotes {typed} (footnotes= in Python). For categories, write C(...)"
    )
