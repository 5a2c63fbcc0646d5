"""Having polars split a file's chunks into columns: as numbers where it can, and otherwise as text."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import is_missing_number
from fitline.data.files.chunk import Chunk, SplitChunk
from fitline.data.files.grid import CellGrid
from fitline.data.files.header import Plan
from fitline.data.stored import Distinct, PolarsColumn, Stored
from fitline.forks import check_polars
from fitline.records import cached_property

Decimals: TypeAlias = Mapping[int, str | None]
"""The columns to parse as numbers, by place, each with its decimal mark if that is known."""

_HIDDEN_POINT = "\x1f"


class Splitter:
    """It learns which columns polars cannot read as numbers, to spare later chunks a failed try."""

    def __init__(self, gaps: Mapping[int, str] = {}) -> None:
        self._untidy: set[int] = set()
        self._gaps = gaps
        """By place, the one word that a column has for a missing number."""

    def split(
        self,
        plan: Plan,
        chunk: Chunk,
        places: list[int],
        marks: Decimals,
        labels: bool,
        lenient: bool = False,
    ) -> SplitChunk:
        """With `labels`, also the cells that may label a total, which costs less than searching the text.

        If `lenient`, a word among numbers is left as a gap.
        """
        import polars as pl

        if labels and np.frombuffer(chunk.records.text, np.uint8).max(initial=0) >= ord("A"):
            places = [*places, *plan.label_places]
        if plan.pattern.typed.keys().isdisjoint(places):  # Its numbers show most rows to be data.
            places = [*places, *list(plan.pattern.typed)[:1]]
        places = list(dict.fromkeys(places))
        marks = {place: mark for place, mark in marks.items() if place not in self._untidy}
        try:
            return SplitChunk(chunk, _scan(plan, chunk, places, marks, self._gaps, lenient), plan)
        except pl.exceptions.ComputeError:
            run = SplitChunk(chunk, _scan(plan, chunk, places, {}, {}), plan)
        for place, mark in () if chunk.is_last else marks.items():
            self._learn(plan, run, place, mark)
        return run

    def _learn(self, plan: Plan, run: SplitChunk, place: int, mark: str | None) -> None:
        cells = run.frame[str(place)]
        digits = cells.str.replace(",", ".", literal=True) if mark == "," else cells
        unread = digits.cast(float, strict=False).is_null() & (cells != "").fill_null(False)
        for word in cells.filter(unread).head(50) if place not in self._gaps else ():
            if word != "." and (is_missing_number(word) or word in plan.options.missing):
                self._gaps = {place: word, **self._gaps}
        # The header again says nothing of the rows below it.
        strays = (unread & (cells != self._gaps.get(place, ""))).arg_true()
        if not strays.is_in(list(run.unusual(plan))).all():
            self._untidy.add(place)


def _scan(
    plan: Plan,
    chunk: Chunk,
    places: list[int],
    marks: Decimals,
    gaps: Mapping[int, str],
    lenient: bool = False,
) -> Any:
    import polars as pl

    text, masks = chunk.records.text, chunk.records.masks
    comma = "," in marks.values()
    numbers = {p: pl.Float64 if mark else pl.Int64 for p, mark in marks.items() if mark != "." or not comma}
    if comma and b"." in text:
        # Told of decimal commas, polars still takes 1.234 for a fraction, so points are hidden from it.
        text, masks = text.replace(b".", _HIDDEN_POINT.encode()), {**masks, _HIDDEN_POINT: "."}
    # Two spare columns catch rows that are too long, which polars overlooks unless it reads them all.
    names = [str(place) for place in range(plan.width + 2)]
    frame = pl.scan_csv(
        f"{chunk.sep.join(names)}\n".encode() + text,
        separator=chunk.sep,
        schema={name: numbers.get(place, pl.String) for place, name in enumerate(names)},
        quote_char='"' if b'"' in text else None,
        decimal_comma=comma,
        null_values={names[place]: word for place, word in gaps.items() if place in numbers} or None,
        truncate_ragged_lines=True,
        ignore_errors=lenient,
    )
    columns = [
        names[p] if p in numbers or not masks else pl.col(names[p]).str.replace_many(masks) for p in places
    ]
    ragged = pl.any_horizontal(pl.col(*(names[p] for p in plan.unnamed), *names[-2:]).str.len_bytes() > 0)
    if chunk.sep == " ":
        ragged |= pl.col(names[-3]).is_null()
    return frame.select(*columns, ragged=ragged.fill_null(False)).collect()


def held_columns(run: SplitChunk, head: CellGrid, plan: Plan, skipped: list[int]) -> Sequence[Stored]:
    """Of a file that is one run, which starts with the rows of `head`."""
    top = head.without([index for index in skipped if index < len(head.rows)])
    marks, spelt = dict(zip(plan.summed, plan.decimal_marks, strict=True)), _Spelt(run, plan, skipped)
    return [
        _NumeralColumn(marks[place], cells.to_numpy(), top, spelt, place)
        if cells.dtype.is_numeric()
        else PolarsColumn(cells)
        for place, cells in zip(plan.places, run.without(skipped, plan.places), strict=True)
    ]


class _Spelt:
    """A run split again, into text."""

    def __init__(self, run: SplitChunk, plan: Plan, skipped: list[int]) -> None:
        self._chunk, self._plan, self._skipped = run.chunk, plan, skipped

    @cached_property
    def frame(self) -> Any:
        check_polars()
        run = Splitter().split(self._plan, self._chunk, self._plan.places, {}, False)
        return run.without(self._skipped, self._plan.places)


class _NumeralColumn(Stored):
    """Text that was split as numbers. Below the `top` rows, its spelling is seldom asked for."""

    def __init__(self, mark: str, numbers: Array, top: CellGrid, spelt: _Spelt, place: int) -> None:
        self.parsed: tuple[str, Array] = mark, numbers
        self._top, self._spelt, self._place = top, spelt, place

    @property
    def text(self) -> Any:
        return self._spelt.frame[str(self._place)]

    def __len__(self) -> int:
        return len(self.parsed[1])

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice) and rows.indices(len(self))[1] <= len(self._top.rows):
            return np.array(self._top.column(self._place, rows), object)
        return self.text[rows].to_numpy()

    def _factorise(self) -> Distinct:
        return PolarsColumn(self.text).distinct
