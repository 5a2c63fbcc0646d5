"""The one set of rules for cells, which tables in memory, in a file and in many files share.

A column is read as its first cells suggest. A later cell that they do not account for has the whole
column consulted, and the pass begun again. So the result is that of looking at every cell first, at
any size, and a tidy column costs no second pass.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fitline.data.batch import Array, Coded, Column, Kind
from fitline.data.cleaning.convert import Converter
from fitline.data.cleaning.decide import Surroundings, decide
from fitline.data.cleaning.evidence import consult, first_look, is_sure_of
from fitline.data.cleaning.levels import Labeller
from fitline.data.cleaning.spelling import Spelling, Tally
from fitline.data.names import fold
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import Provenance
from fitline.data.reading import NOTHING, ColumnReading, UnsettledError
from fitline.data.stored import BULK_CELLS, Distinct, NumpyColumn, Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, listing

ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|rownames|row\.names|")
"""What pandas, Dask and R call a column that was once an index."""
SAMPLE_CELLS = 400


class RuledTable(Table):
    """Subclasses supply the stored columns; this decides what each holds and converts it."""

    bare_parts = False
    """Whether some of the table's files may leave out a column's unit."""
    settles_at_once = False
    """Whether a column is converted whole, so that no pass need start again."""
    remembered: Mapping[str, ColumnReading] = {}

    def __init__(self, names: Sequence[str], options: ReadOptions, origin: Provenance) -> None:
        self.names = names
        self.options = options
        self.origin = origin
        self.paths = origin.paths
        self.source = origin.source
        self.row_name_columns = origin.row_name_columns or list(filter(ROW_NAMES.fullmatch, names[:2]))
        self._forget()

    def _forget(self) -> None:
        """Start with nothing known of the cells."""
        self._converters: dict[str, Converter] = {}
        self._tallies: dict[str, Tally] = {}
        self._labellers: dict[str, Labeller] = {}
        self._presumed_text: set[str] = set()
        self._marks_in_use: dict[str, bool] = {}
        self.computed_with: dict[str, Kind] = {}
        """The columns of text that a pass has needed numbers or dates from."""

    @abstractmethod
    def stored(self, name: str) -> Stored:
        """A column, or at least its type and its first rows."""

    @abstractmethod
    def blocks(self, name: str) -> Iterator[Stored]:
        """The whole of a column, a run of rows at a time."""

    def first_cells(self, name: str) -> list[object]:
        return self.stored(name)[:SAMPLE_CELLS].tolist()

    def later_cells(self, name: str) -> list[object]:
        """Some cells from far down, where they can be had without reading those above."""
        return []

    def kind(self, name: str) -> Kind:
        if kind := self._usable(name).kind:
            return kind
        converter = self.converter(name)
        if converter.spelling.kind is Kind.TEXT and not converter.settled:
            self._presumed_text.add(name)
        return converter.spelling.kind

    def declared_levels(self, name: str) -> Sequence[str] | None:
        if (levels := self._usable(name).levels) is None:
            return None
        labeller = Labeller(name, self._options_for(name), self.remembered.get(name, NOTHING))
        return labeller.levels(Distinct(np.empty(0, np.int32), levels), True).labels

    def row_labels(self, positions: Array) -> Array:
        return self.origin.row_numbers(positions)

    def describe_row(self, position: int) -> str:
        if not self.source:
            return super().describe_row(position)
        return f"{self.origin.row_word} {self.row_labels(np.array([position]))[0]} of {self.source}"

    def notes(self, names: Sequence[str]) -> list[str]:
        notes, commas = list(self.origin.notes), []
        has_any = self._converters or self._labellers or self.origin.remarks
        for name in map(self.resolve, names if has_any else ()):
            notes += filter(None, [self.origin.remarks.get(name)])
            if name in self._labellers:
                notes += self._labellers[name].notes()
            if name in self._converters and (name in self.computed_with or name not in self._labellers):
                spelling = self._converters[name].spelling
                notes += spelling.notes
                if spelling.kind is Kind.NUMBER and name in self._tallies and self._tallies[name].marks[","]:
                    commas.append(name)
        if commas and not self.options.decimal:
            notes.append(f"Commas were read as decimal marks in {listing(commas)}.")
        return notes

    def readings(self, wanted: Wanted) -> dict[str, ColumnReading]:
        if self.options is DEFAULTS and not (self._converters or self._labellers):
            return {}
        readings = {name: self._reading(self.resolve(name), kind) for name, kind in wanted.items()}
        return {name: reading for name, reading in readings.items() if reading != NOTHING}

    def _reading(self, name: str, kind: Kind) -> ColumnReading:
        if kind is Kind.TEXT:
            return self.labeller(name).reading()
        spelling, options = self.converter(name).spelling, self._options_for(name)
        tally, old = self._tallies.get(name), self.remembered.get(name, NOTHING)
        missing = tuple(dict.fromkeys([*old.missing, *options.missing]))
        if kind is Kind.DATE:
            return ColumnReading(
                missing, date_order=options.date_order or spelling.date_order or old.date_order
            )
        decimal = spelling.decimal if tally and (tally.marks or tally.two_way_number) else options.decimal
        return ColumnReading(
            missing,
            decimal or old.decimal,
            unit=spelling.currency + spelling.unit or old.unit,
            magnitudes=spelling.magnitudes or old.magnitudes,
            footnotes=options.footnotes,
            sep=self._separator if decimal else old.sep,
        )

    def read_as(self, readings: Mapping[str, ColumnReading]) -> Table:
        known, remembered = self._known_names, {}
        for name, reading in readings.items():
            for own in [name] if name in known else [own for own in known if fold(own) == fold(name)]:
                screens = (
                    reading.missing or reading.unit == "%" or reading.numerals or self.options is not DEFAULTS
                )
                if screens or self.stored(own).kind not in (Kind.NUMBER, Kind.DATE):
                    remembered[own] = reading
        if not remembered:
            return self
        table = copy(self)
        table.remembered, table._last_sample = {**self.remembered, **remembered}, (None, None)
        table._forget()
        return table

    def _options_for(self, name: str) -> ReadOptions:
        return self.remembered.get(name, NOTHING).applied_to(self.options)

    def labeller(self, name: str) -> Labeller:
        if name not in self._labellers:
            labeller = Labeller(name, self._options_for(name), self.remembered.get(name, NOTHING))
            if not (self.origin.typed or self.in_memory):
                labeller.presume(self.first_cells(name))
            self._labellers.setdefault(name, labeller)
        return self._labellers[name]

    def converter(self, name: str) -> Converter:
        if name not in self._converters:
            column = self.stored(name)
            if column.kind:
                notes = (f"{name} is in days.",) * column.is_duration
                percent = self.remembered.get(name, NOTHING).unit == "%"
                spelling = Spelling(column.kind, notes=notes, fractions_only=percent)
                self._converters[name] = Converter(name, spelling, self._options_for(name))
            else:
                self._learn(name)
        return self._converters[name]

    def _learn(self, name: str) -> None:
        tally, cells = Tally(self._options_for(name)), self.first_cells(name)
        if self.in_memory and self.rows == len(cells):
            self._decide(name, tally.add(cells), True)
        elif first_look(name, tally, cells, partial(self.later_cells, name), self.in_memory):
            self._decide(name, tally, False)
        else:
            self._consult(name)

    def _consult(self, name: str, so_far: Spelling | None = None) -> None:
        tally = Tally(self._options_for(name))
        self._decide(name, tally, consult(tally, self.blocks(name), so_far))

    def _decide(self, name: str, tally: Tally, is_whole: bool) -> None:
        options, old = self._options_for(name), self.remembered.get(name, NOTHING)
        around = Surroundings(
            options, old, self.origin.typed, self._separator, self._uses_mark, self.bare_parts
        )
        spelling = decide(name, tally, around, is_whole)
        if spelling.kind is Kind.NUMBER and old.unit:
            found = "K, M and B" if spelling.magnitudes and not old.magnitudes else ""
            self._check_unit(
                name, found or spelling.currency + spelling.unit, old.unit, "the data that was fitted"
            )
        self._tallies[name], self._converters[name] = tally, Converter(name, spelling, options, is_whole)

    def _check_unit(self, name: str, found: str, expected: str, holder: str) -> None:
        if found not in ("", expected):
            raise FitlineError(
                f"Column {name!r} is in {found} in {self.source or 'the new data'}, but in {expected} "
                f"in {holder}. Convert it to one unit."
            )

    def settle(self, doubt: UnsettledError) -> bool:
        name = doubt.column
        if doubt.levels:
            return self.labeller(name).settle(column.distinct.cells for column in self.blocks(name))
        old, was_text = self.converter(name).spelling, name in self._presumed_text
        self._consult(name, old)
        self._presumed_text.discard(name)
        new = self.converter(name).spelling
        if was_text and new.kind is not Kind.TEXT:  # Then the words at its top are strays: name the first.
            self.reduce({name: new.kind}, lambda batch: None, lambda first, second: None)
        return (
            old.date_order in (None, new.date_order)
            and (old.decimal in (None, new.decimal) or not self._tallies[name].two_way_number)
            and not (old.unit and new.magnitudes)
        )

    def prepare(self, wanted: Wanted) -> None:
        """Decide how these columns are read, before threads or workers each would."""
        for name, kind in wanted.items():
            if kind is Kind.TEXT:
                self._usable(name)
                self.labeller(name)
            elif not self.is_ready(name, self._usable(name), kind):
                self.converter(name)
            if kind is not Kind.TEXT:
                self.computed_with[name] = kind

    def is_ready(self, name: str, column: Stored, kind: Kind) -> bool:
        """Whether a column's values can be used as they are stored."""
        if column.kind is not kind or kind is Kind.TEXT:
            return False
        screened = self.options.missing or name in self.remembered or name in self._converters
        return kind is Kind.DATE or not (screened or column.is_duration)

    def convert(self, name: str, column: Stored, kind: Kind) -> Column:
        if kind is not Kind.TEXT:
            self.computed_with[name] = kind
        while True:
            try:
                return self._levels(name, column) if kind is Kind.TEXT else self._values(name, column, kind)
            except UnsettledError as doubt:
                doubt.table = self
                if not self.settles_at_once:
                    raise
                self.settle(doubt)

    def _levels(self, name: str, column: Stored) -> Coded:
        coded = self.labeller(name).levels(column.distinct, self.origin.typed)
        if name in self._presumed_text:
            cells = [*coded.labels[:: len(coded.labels) // 50 + 1]]
            cells += [coded.labels[code] for code in coded.codes[:: len(coded) // 50 + 1] if code >= 0]
            tally = Tally(self._options_for(name)).add(cells)
            if tally.kind is not Kind.TEXT and not tally.is_empty:
                raise UnsettledError(name)
        return coded

    def _values(self, name: str, column: Stored, kind: Kind) -> Array:
        if self.is_ready(name, column, kind):
            return column[:]
        converter = self.converter(name)
        if column.kind is kind:
            values = column[:]
        elif len(column) > BULK_CELLS and column.text is not None:
            from fitline.data.cleaning.bulk import read_in_bulk

            values = read_in_bulk(converter, column.text, kind)
        elif kind is Kind.DATE:
            values = converter.dates(column.distinct, range(len(column)))
        else:
            plain = converter.plain_numbers(column[:].tolist()) if isinstance(column, NumpyColumn) else None
            values = converter.numbers(column.distinct, range(len(column))) if plain is None else plain
        return values if kind is Kind.DATE else converter.screened(values)

    def follow(self, whole: "RuledTable", name: str, own: str, kind: Kind) -> None:
        """Read the column `own` as one of the parts of `whole`, in which it is called `name`."""
        self.settles_at_once = False
        if kind is Kind.TEXT:
            self._labellers[own] = whole.labeller(name)
            self._presumed_text |= {own} if name in whole._presumed_text else set()
            return
        shared = whole.converter(name)
        spelling, unit = shared.spelling, shared.spelling.currency + shared.spelling.unit
        if whole.stored(name).kind:  # The others hold numbers, and so tell nothing of this file's text.
            spelling = replace(self.converter(own).spelling, fractions_only=spelling.fractions_only)
        elif unit or self._separator != whole._separator:
            self.remembered = {**self.remembered, own: replace(whole._reading(name, kind), unit="")}
            mine = self.converter(own).spelling
            if unit and not mine.currency + mine.unit:
                zeros = own in self._tallies and not self._tallies[own].units
                spelling = spelling if zeros else replace(spelling, unit="", fractions_only=unit == "%")
            elif unit:
                self._check_unit(name, mine.currency + mine.unit, unit, "the other files")
            if self._separator != whole._separator:  # Saved in another country, perhaps.
                spelling = replace(spelling, decimal=mine.decimal, commas_open=mine.commas_open)
        self._converters[own] = replace(shared, spelling=spelling)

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
        if len(self._known_names) == len(self.names) + len(self.index_names):
            return set()
        return {name for name, count in Counter(self.names).items() if count > 1}

    @property
    def _separator(self) -> str | None:
        return self.origin.sep if len(self.names) > 1 else None

    def _uses_mark(self, mark: str) -> bool:
        """Whether the first cells of some column are sure of this decimal mark."""
        if mark not in self._marks_in_use:
            heads = (self.first_cells(name) for name in self.names[:200] if not self.stored(name).kind)
            self._marks_in_use[mark] = any(is_sure_of(mark, cells, self.options) for cells in heads)
        return self._marks_in_use[mark]
