"""The part that tables in memory and in files share: applying the rules of reading to columns."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fitline.data.batch import Array, Coded, Column, Kind
from fitline.data.cleaning.convert import Converter
from fitline.data.cleaning.spelling import Spelling, Tally, dates_as_numbers, learn_spelling, plain_cell
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin
from fitline.data.stored import Distinct, NumpyColumn, PolarsColumn, Stored
from fitline.data.table import Table
from fitline.errors import FitlineError, listing

ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|rownames|row\.names|")
"""What pandas and R call a column that was once an index."""
SAMPLE_CELLS = 400
_BULK_CELLS = 2000
_MOST_LEVELS_COMPARED = 2000


class RuledTable(Table):
    """Subclasses supply the stored columns; this decides what each holds and converts it."""

    def __init__(self, names: Sequence[str], options: ReadOptions, origin: Origin) -> None:
        self.names = names
        self.options = options
        self.origin = origin
        self.paths = origin.paths
        self.source = origin.source
        self.row_name_columns = origin.row_name_columns or [
            name for name in names[:2] if ROW_NAMES.fullmatch(name)
        ]
        self._converters: dict[str, Converter] = {}
        self._tallies: dict[str, Tally] = {}
        self._level_notes: dict[str, dict[str, None]] = {}
        self._spellings_seen: dict[str, dict[str, str]] = {}

    @abstractmethod
    def stored(self, name: str) -> Stored:
        """A column, or at least its first rows."""

    @abstractmethod
    def evidence(self, name: str) -> Iterator[Sequence[Any]]:
        """Cells of an untyped column: first a sample, then all the rest in case that settles nothing."""

    def kind(self, name: str) -> Kind:
        return self._usable(name).kind or self.converter(name).spelling.kind

    def declared_levels(self, name: str) -> Sequence[str] | None:
        levels = self._usable(name).levels
        if levels is None:
            return None
        return self.converter(name).levels(Distinct(np.empty(0, np.int32), levels)).labels

    def unit(self, name: str) -> str:
        if self._usable(name).kind in (Kind.NUMBER, Kind.DATE):
            return ""
        spelling = self.converter(name).spelling
        return spelling.currency + spelling.unit

    def row_labels(self, positions: Array) -> Array:
        return self.origin.row_numbers(positions)

    def describe_row(self, position: int) -> str:
        if not self.source:
            return super().describe_row(position)
        return f"{self.origin.row_word} {self.row_labels(np.array([position]))[0]} of {self.source}"

    def notes(self, names: Sequence[str]) -> list[str]:
        notes = list(self.origin.notes)
        commas = []
        for name in map(self.resolve, names if self._converters or self.origin.remarks else ()):
            notes += filter(None, [self.origin.remarks.get(name)])
            if name in self._converters:
                spelling = self._converters[name].spelling
                notes += [*spelling.notes, *self._level_notes.get(name, ())]
                if spelling.kind is Kind.NUMBER and name in self._tallies and self._tallies[name].marks[","]:
                    commas.append(name)
        if commas and not self.options.decimal:
            notes.append(f"Commas were read as decimal marks in {listing(commas)}.")
        return notes

    def converter(self, name: str) -> Converter:
        if name not in self._converters:
            column = self.stored(name)
            if column.kind:
                spelling = Spelling(column.kind, notes=(f"{name} is in days.",) * column.is_duration)
            else:
                spelling = self._learn(name)
            self._converters[name] = Converter(name, spelling, self.options.missing, self.origin.typed)
        return self._converters[name]

    def _learn(self, name: str) -> Spelling:
        tally = self._tallies[name] = Tally(self.options)
        for cells in self.evidence(name):
            if tally.is_empty and not self.origin.typed and (dates := dates_as_numbers(name, cells)):
                return dates
            tally.add(cells)
            spelling = learn_spelling(name, tally, self.options, self._decimal_marks, self.origin.sep)
            if tally.kind is Kind.DATE:
                settled = bool(spelling.date_order) or not tally.orders.keys() - {""}
            elif tally.kind is Kind.TEXT or tally.marks or self.options.decimal:
                settled = True
            else:
                settled = not self.in_memory and bool(spelling.decimal or not tally.two_way_number)
            if settled and not tally.is_empty:
                break
        return spelling

    def is_ready(self, name: str, column: Stored, kind: Kind) -> bool:
        """Whether a column's values can be used as they are stored."""
        if column.is_duration:
            self.converter(name)
        return (
            column.kind is kind
            and kind is not Kind.TEXT
            and not (self.options.missing and kind is Kind.NUMBER)
        )

    def convert(self, name: str, column: Stored, kind: Kind) -> Column:
        if self.is_ready(name, column, kind):
            return column[:]
        converter = self.converter(name)
        if kind is Kind.NUMBER and column.kind is kind:
            return converter.blanked(column[:])
        if (
            kind is not Kind.TEXT
            and isinstance(column, PolarsColumn)
            and column.is_text
            and len(column) > _BULK_CELLS
        ):
            from fitline.data.cleaning.bulk import read_in_bulk

            return read_in_bulk(converter, column.series, kind)
        if kind is Kind.DATE:
            return converter.dates(column.distinct, range(len(column)))
        if kind is Kind.NUMBER:
            plain = converter.plain_numbers(column[:].tolist()) if isinstance(column, NumpyColumn) else None
            return (
                converter.numbers(column.distinct, range(len(column)))
                if plain is None
                else converter.blanked(plain)
            )
        coded = converter.levels(column.distinct)
        if column.kind in (None, Kind.TEXT) and len(coded.labels) <= _MOST_LEVELS_COMPARED:
            self._note_levels(name, column.distinct.cells, coded)
        return coded

    def _note_levels(self, name: str, cells: Iterable[Any], coded: Coded) -> None:
        notes = self._level_notes.setdefault(name, {})
        seen = self._spellings_seen.setdefault(name, {})
        for label in sorted(coded.labels) if len(seen) <= _MOST_LEVELS_COMPARED else ():
            first = seen.setdefault(label.casefold(), label)
            if first != label and len(notes) < 5:
                notes[f"{name} has levels that differ only in case, kept apart: {first!r} and {label!r}."] = (
                    None
                )
        for cell in () if self.origin.typed else map(plain_cell, cells):
            if cell and cell not in self.options.missing and self._converters[name].label(cell) is None:
                remedy = " To keep it, rename it or pass a polars frame." * (cell == "NA")
                notes[f"In {name}, {cell!r} was read as missing, not as a level.{remedy}"] = None

    def _usable(self, name: str) -> Stored:
        if name in self._repeated_names:
            raise FitlineError(f"More than one column is named {name!r}. Give each its own name.")
        column = self.stored(name)
        if column.fault:
            raise FitlineError(
                f"Column {name!r} holds {column.fault}. Convert it, or leave it out of the model."
            )
        return column

    @cached_property
    def _repeated_names(self) -> set[str]:
        if len(self._known_names) == len(self.names):
            return set()
        return {name for name, count in Counter(self.names).items() if count > 1}

    def _decimal_marks(self) -> set[str]:
        return set(self._marks_in_use)

    @cached_property
    def _marks_in_use(self) -> set[str]:
        marks = set()
        for name in self.names[:200]:
            if self.stored(name).kind is None and not self.stored(name).fault:
                tally = Tally(self.options)
                tally.add(next(self.evidence(name), ()))
                if tally.kind is Kind.NUMBER and tally.marks:
                    marks.add(tally.marks.most_common(1)[0][0])
        return marks
