"""Turning a column's cells into numbers, dates or levels, or naming the cell that will not turn."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from typing import Any

import numpy as np

from fitline.data.batch import Array, Coded, Kind
from fitline.data.cleaning.dates import date_readings
from fitline.data.cleaning.numerals import (
    MISSING_WORDS,
    infinity,
    is_missing_number,
    number_label,
    take_apart,
)
from fitline.data.cleaning.spelling import Spelling, plain_cell
from fitline.data.stored import Distinct
from fitline.errors import RowError

_MISSING_WORDS = frozenset(MISSING_WORDS)
_TRUTHS = {"true": "True", "false": "False"}
_PLAIN_LABELS = re.compile(r"[\w-]++(?:[ \n][\w-]++)*+", re.ASCII)
_OR_MISSING = "Correct it, or declare it missing with --missing (missing= in Python)"
_MIXED_PERCENT = (
    "but only some of its cells have a % sign, so a bare 5 could be 5% or 500%. Write them all alike"
)


class _StrayCellError(Exception):
    """Why a cell cannot be read, as the end of a sentence."""


@dataclass(frozen=True)
class Converter:
    name: str
    spelling: Spelling
    missing: tuple[str, ...]
    typed: bool
    """Whether the source has types and nulls of its own, so that its text means just what it says."""

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The user's markers as numbers, so that -999 also stands for -999.0."""
        written = filter(None, map(take_apart, self.missing))
        values = (number.value(self.spelling.decimal or ".") for number in written if not number.unit)
        return [value for value in values if value is not None]

    def blanked(self, numbers: Array) -> Array:
        if not self.missing_numbers:
            return numbers
        markers = np.array(self.missing_numbers, numbers.dtype if numbers.dtype.kind == "f" else float)
        return np.where(np.isin(numbers, markers), np.nan, numbers)

    def numbers(self, column: Distinct, positions: Sequence[int] | Array) -> Array:
        values = self.plain_numbers(column.cells)
        if values is None:
            values = np.array(self._each(self._number, column, positions), float)
        return self.blanked(np.append(values, np.nan))[column.codes]

    def dates(self, column: Distinct, positions: Sequence[int] | Array) -> Array:
        return np.array([*self._each(self._date, column, positions), None], "M8[us]")[column.codes]

    def levels(self, column: Distinct) -> Coded:
        if self._are_labels(column.cells):
            return Coded(column.codes, column.cells)
        labels = [self.label(cell) for cell in column.cells]
        distinct = [label for label in dict.fromkeys(labels) if label is not None]
        if len(distinct) == len(labels):
            return Coded(column.codes, distinct)
        places: dict[str | None, int] = {label: place for place, label in enumerate(distinct)}
        recode = np.array([*(places.get(label, -1) for label in labels), -1], column.codes.dtype)
        return Coded(recode[column.codes], distinct)

    def _are_labels(self, cells: Sequence[Any]) -> bool:
        """A short cut for many distinct cells that no rule would change, such as IDs."""
        if set(map(type, cells)) != {str} or not _PLAIN_LABELS.fullmatch("\n".join(cells)):
            return False
        special = {*_MISSING_WORDS, *self.missing, *_TRUTHS, "TRUE", "FALSE"}
        return special.isdisjoint(cells) and not any("\n" in cell for cell in cells)

    def label(self, cell: Any) -> str | None:
        if type(cell) is int and not self.missing:
            return str(cell)
        cell = plain_cell(cell)
        if isinstance(cell, str):
            return self._text_label(cell)
        if isinstance(cell, datetime):
            return str(cell.date() if cell.time() == time() else cell)
        if isinstance(cell, bool):
            return str(cell)
        return None if cell is None or cell in self.missing_numbers else number_label(cell)

    def _text_label(self, text: str) -> str | None:
        if not text or text in self.missing:
            return None
        if not self.typed:
            if text in _MISSING_WORDS:
                return None
            # Digits alone stay as written: 007 and 7 may be two codes, and a long one would be rounded.
            if self.spelling.kind is Kind.NUMBER and text[-1].isdigit() and ("." in text or "," in text):
                with suppress(_StrayCellError):
                    return self.label(self._number(text))
            text = _TRUTHS.get(text.lower(), text)
        text = text.replace("\r\n", "\n")
        return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")

    def plain_numbers(self, cells: Sequence[Any]) -> Array | None:
        """A short cut for cells that Python reads just as the rules would."""
        if self.spelling.decimal != "." or self.spelling.unit:
            return None
        with suppress(TypeError, ValueError, OverflowError):
            if set(map(type, cells)) <= {float, int} or "_" not in "".join(cells):
                return np.fromiter(map(float, cells), float, len(cells))
        return None

    def _each(
        self, read: Callable[[Any], Any], column: Distinct, positions: Sequence[int] | Array
    ) -> list[Any]:
        values, strays = [], {}
        for code, cell in enumerate(map(plain_cell, column.cells)):
            try:
                values.append(None if cell is None or cell in self.missing else read(cell))
            except _StrayCellError as error:
                values.append(None)
                strays[code] = f"{str(cell)[:60]!r} in {{row}}, {error}."
        if strays and (found := np.isin(column.codes, list(strays))).any():
            row = int(found.argmax())
            raise RowError(f"Column {self.name!r} has {strays[column.codes[row]]}", int(positions[row]))
        return values

    def _number(self, cell: Any) -> float | None:
        spelling = self.spelling
        if isinstance(cell, datetime):
            raise _StrayCellError(f"a date where a number is needed. {_OR_MISSING}")
        if not isinstance(cell, str):
            if spelling.unit == "%" and cell and not spelling.stores_fractions:
                raise _StrayCellError(_MIXED_PERCENT)
            return float(cell) if abs(cell) < 2**1023 * 1.99 or isinstance(cell, float) else math.inf
        written = take_apart(cell)
        if written is None:
            if is_missing_number(cell):
                return None
            if spelling.kind is Kind.TEXT and cell.lower() in _TRUTHS:
                return float(cell.lower() == "true")
            if (value := infinity(cell)) is None:
                raise self._not_a_number()
            return value
        marks = written.marks()
        if spelling.decimal is None and len(marks) == 2:
            raise _StrayCellError(
                f"which could be {written.value('.'):g} or {written.value(','):g}. "
                "Give the decimal mark with --decimal (decimal= in Python)"
            )
        value = written.value(spelling.decimal or marks or ".")
        if value is None:
            mark = "point" if spelling.decimal == "." else "comma"
            raise _StrayCellError(
                f"but is read with a decimal {mark}. Correct it, or set --decimal (decimal= in Python)"
            )
        if {written.unit, spelling.unit} == {"%", ""} and not (written.currency or spelling.currency):
            if value and not (written.unit and spelling.stores_fractions):
                raise _StrayCellError(_MIXED_PERCENT)
            return value
        if written.unit and not spelling.unit:
            raise self._not_a_number()
        if value and (written.unit != spelling.unit or written.currency not in ("", spelling.currency)):
            unit = spelling.unit or spelling.currency or "plain numbers"
            raise _StrayCellError(
                f"but its other cells are in {unit}. Use one unit, or write C(...) around it for categories"
            )
        return value

    def _not_a_number(self) -> _StrayCellError:
        categories = "; if the column holds categories, write C(...) around it in the formula"
        hint = categories if self.spelling.kind is Kind.NUMBER else ""
        return _StrayCellError(f"which is not a number. {_OR_MISSING}{hint}")

    def _date(self, cell: Any) -> datetime | None:
        if isinstance(cell, datetime):
            return cell
        if isinstance(cell, str) and is_missing_number(cell):
            return None
        readings = date_readings(cell if isinstance(cell, str) else number_label(cell))
        order = self.spelling.date_order
        if found := readings.get("") or readings.get(order or ""):
            return found
        if not readings:
            raise _StrayCellError(f"which is not a date. {_OR_MISSING}")
        if order:
            raise _StrayCellError(f"but its dates are read in the order {order}. {_OR_MISSING}")
        meanings = set(readings.values())
        if len(meanings) != 1:
            raise _StrayCellError(
                "where the order of day, month and year cannot be told. "
                "Give it with --date-order dmy, mdy or ymd (date_order= in Python)"
            )
        return meanings.pop()
