"""The one set of rules for cells, which tables in memory, in a file and in many files share.

A column is read as its first cells suggest. A later cell that they do not account for has the whole
column consulted, and the pass begun again. So the result is that of looking at every cell first, at
any size, and a tidy column costs no second pass.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, Kind
from fitline.data.cleaning.spelling import Spelling
from fitline.data.names import fold
from fitline.data.options import DEFAULTS, ReadOptions
from fitline.data.origin import Provenance
from fitline.data.reading import NOTHING, ColumnReading, Readings, UnsettledError
from fitline.data.stored import Distinct, Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, RowError, listing
from fitline.records import cached_property

if TYPE_CHECKING:
    from fitline.data.cleaning.convert import Converter
    from fitline.data.cleaning.evidence import Evidence
    from fitline.data.cleaning.levels import Labeller

ROW_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|rownames|row\.names|")
"""What pandas, Dask and R call a column that was once an index."""
SAMPLE_CELLS = 400


class RuledTable(Table):
    """Subclasses supply the stored columns; this decides what each holds and converts it."""

    bare_parts = False
    """Whether some of the table's files may leave out a column's unit."""

    def __init__(self, names: Sequence[str], options: ReadOptions, origin: Provenance) -> None:
        self.names, self.options, self.origin = names, options, origin
        self.paths, self.source = origin.paths, origin.source
        self.remembered: Readings = {}
        self.row_name_columns = origin.row_name_columns or list(filter(ROW_NAMES.fullmatch, names[:2]))
        self._forget()

    def _forget(self) -> None:
        """Start with nothing known of the cells."""
        self._converters: dict[str, Converter] = {}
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
        return self._new_labeller(name).levels(Distinct(np.empty(0, np.int32), levels), True).labels

    def time_zone(self, name: str) -> str | None:
        return self._usable(name).zone

    def left_aside(self) -> list[str]:
        return [*self.row_name_columns, *filter(self._is_empty, () if self.origin.typed else self.names)]

    def _is_empty(self, name: str) -> bool:
        from fitline.data.cleaning.numerals import are_empty

        if not (first := self.first_cells(name)) or not are_empty(first):
            return False
        return all(are_empty(column.distinct.cells) for column in self.blocks(name))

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
                if spelling.kind is Kind.NUMBER and "," in spelling.marks:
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
        return self.converter(name).reading(kind, self._old(name), self._separator)

    def units(self, names: Iterable[str]) -> dict[str, str]:
        own = {name: self.resolve(name) for name in names if self.has(name)}
        texts = {name: self.converter(o).spelling for name, o in own.items() if not self.stored(o).kind}
        return {name: how.unit for name, how in texts.items() if how.unit}

    def read_as(self, readings: Readings) -> Table:
        known, remembered = self._known_names, {}
        for name, reading in readings.items():
            screens = reading.screens_numbers or reading.numerals or self.options is not DEFAULTS
            for own in [name] if name in known else [own for own in known if fold(own) == fold(name)]:
                if screens or self.stored(own).kind not in (Kind.NUMBER, Kind.DATE):
                    remembered[own] = reading
        if not remembered:
            return self
        table = copy(self)
        table.remembered, table._last_sample = {**self.remembered, **remembered}, (None, None)
        table._forget()
        return table

    def _old(self, name: str) -> ColumnReading:
        return self.remembered.get(name, NOTHING)

    def _options_for(self, name: str) -> ReadOptions:
        return self._old(name).applied_to(self.options)

    def _new_labeller(self, name: str) -> Labeller:
        from fitline.data.cleaning.levels import Labeller

        return Labeller(name, self._options_for(name), self._old(name))

    def labeller(self, name: str) -> Labeller:
        return self._labellers.get(name) or self._labellers.setdefault(name, self._new_labeller(name))

    def converter(self, name: str) -> Converter:
        if name not in self._converters:
            self._converters[name] = self._new_converter(name)
        return self._converters[name]

    def _new_converter(self, name: str) -> Converter:
        column, options = self.stored(name), self._options_for(name)
        if column.kind:
            notes, percent = (f"{name} is in days.",) * column.is_duration, self._old(name).unit == "%"
            from fitline.data.cleaning.convert import Converter

            return Converter(name, Spelling(column.kind, notes=notes, fractions_only=percent), options)
        from fitline.data.cleaning.evidence import Evidence

        # Where every cell is known to be a number, a few show how they are written.
        seen, all_numbers = Evidence(options), self.in_memory and column.parsed
        cells = column[: SAMPLE_CELLS // 8].tolist() if all_numbers else self.first_cells(name)
        if self.in_memory and self.rows == len(cells):
            return self._decided(name, seen.add(cells), True)
        if seen.glance(name, cells, list if all_numbers else partial(self.later_cells, name), self.in_memory):
            return self._decided(name, seen, False)
        return self._consulted(name)

    def _consulted(self, name: str, so_far: Spelling | None = None) -> Converter:
        from fitline.data.cleaning.evidence import Evidence

        seen = Evidence(self._options_for(name))
        return self._decided(name, seen, seen.consult(self.blocks(name), so_far))

    def _decided(self, name: str, seen: Evidence, is_whole: bool) -> Converter:
        options, old, typed = self._options_for(name), self._old(name), self.origin.typed
        from fitline.data.cleaning.decide import Surroundings, decide

        around = Surroundings(options, old, typed, self._separator, self._uses_mark, self.bare_parts)
        spelling = decide(name, seen, around, is_whole)
        if spelling.kind is Kind.NUMBER and old.unit:
            found = "K, M and B" if spelling.magnitudes and not old.magnitudes else spelling.full_unit
            self._check_unit(name, found, old.unit, "the data that was fitted")
        from fitline.data.cleaning.convert import Converter

        return Converter(name, spelling, options, is_whole)

    def _check_unit(self, name: str, found: str, expected: str, holder: str) -> None:
        if found not in ("", expected):
            raise FitlineError(
                f"Column {name!r} is in {found} in {self.source or 'the new data'}, but in {expected} "
                f"in {holder}. Convert it to one unit."
            )

    def settle(self, doubt: UnsettledError) -> bool:
        name = doubt.column
        if doubt.levels:
            self.labeller(name).settle(column.distinct.cells for column in self.blocks(name))
            return True
        old, was_text = self.converter(name).spelling, name in self._presumed_text
        self._converters[name] = self._consulted(name, old)
        self._presumed_text.discard(name)
        new = self.converter(name).spelling
        if was_text and new.kind is not Kind.TEXT:  # Then the words at its top are strays: name the first.
            self.reduce({name: new.kind}, lambda batch: None, lambda first, second: None)
        return new.keeps_values_of(old)

    def prepare(self, wanted: Wanted) -> None:
        """Decide how these columns are read, before threads or workers each would."""
        for name, kind in wanted.items():
            column = self._usable(name)
            if kind is Kind.TEXT:
                self.labeller(name)
                continue
            self.computed_with[name] = kind
            if not self.is_ready(name, column, kind):
                self.converter(name)

    def is_ready(self, name: str, column: Stored, kind: Kind) -> bool:
        """Whether a column's values can be used as they are stored."""
        if column.kind is not kind or kind is Kind.TEXT:
            return False
        screened = self.options.missing or name in self.remembered or name in self._converters
        return kind is Kind.DATE or not (screened or column.is_duration)

    def convert(self, name: str, column: Stored, kind: Kind) -> Column:
        try:
            if kind is Kind.TEXT:
                return self._levels(name, column)
            self.computed_with[name] = kind
            return column[:] if self.is_ready(name, column, kind) else self.converter(name).read(column, kind)
        except UnsettledError as doubt:
            doubt.table = self
            raise

    def converted(self, wanted: Wanted, stored: Callable[[str], Stored], rows: int, start: int = 0) -> Batch:
        """A run of rows that begins at `start`, given its columns by name."""
        try:
            return Batch(start, rows, {n: self.convert(n, stored(n), kind) for n, kind in wanted.items()})
        except RowError as error:
            raise RowError(error.template, start + error.position) from None

    def _levels(self, name: str, column: Stored) -> Coded:
        coded = self.labeller(name).levels(column.distinct, self.origin.typed)
        if name in self._presumed_text:
            cells = [*coded.labels[:: len(coded.labels) // 50 + 1]]
            cells += [coded.labels[code] for code in coded.codes[:: len(coded) // 50 + 1] if code >= 0]
            from fitline.data.cleaning.evidence import Evidence

            seen = Evidence(self._options_for(name)).add(cells)
            if seen.kind is not Kind.TEXT and not seen.is_empty:
                raise UnsettledError(name)
        return coded

    def follow(self, whole: RuledTable, name: str, own: str, kind: Kind) -> None:
        """Read the column `own` as one of the parts of `whole`, in which it is called `name`."""
        if kind is Kind.TEXT:
            self._labellers[own] = whole.labeller(name)
            self._presumed_text |= {own} if name in whole._presumed_text else set()
            return
        if stated := whole.origin.units.get(name):
            self._check_unit(name, self.origin.units.get(own, ""), stated, "the first file")
        shared = whole.converter(name)
        spelling, unit = shared.spelling, shared.spelling.full_unit
        if whole.stored(name).kind:  # The others hold numbers, and so tell nothing of this file's text.
            spelling = replace(self.converter(own).spelling, fractions_only=spelling.fractions_only)
        elif unit or self._separator != whole._separator:
            self.remembered = {**self.remembered, own: replace(whole._reading(name, kind), unit="")}
            mine = self.converter(own).spelling
            if unit and not (mine.full_unit or mine.only_zeros):
                spelling = replace(spelling, unit="", fractions_only=unit == "%")
            elif unit:
                self._check_unit(name, mine.full_unit, unit, "the other files")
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
            from fitline.data.cleaning.evidence import is_sure_of

            self._marks_in_use[mark] = any(is_sure_of(mark, cells, self.options) for cells in heads)
        return self._marks_in_use[mark]
