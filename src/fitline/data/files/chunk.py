"""A run of delimited text that polars searches and splits. It answers the sieve as a grid does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import MISSING_WORDS
from fitline.data.files.dialect import Records, records, split_cells
from fitline.data.files.grid import CellGrid, Labelled, Run, amount
from fitline.data.files.header import Plan
from fitline.data.files.layout import NUMERAL
from fitline.data.files.text import count_lines
from fitline.data.files.totals import ENDINGS, WORDS, claim_of
from fitline.data.stored import PolarsColumn, Stored

Decimals: TypeAlias = Mapping[int, str | None]
"""The columns to parse as numbers, by place, each with its decimal mark if that is known."""

_HIDDEN_POINT = "\x1f"
_ENDINGS = "|".join([ENDINGS, *(f"{w.title()}|{w.upper()}" for w in ENDINGS.split("|") if not w.isascii())])
_WORDS = rf"(?:{_ENDINGS})(?-u:\b{{end-half}})|(?-u:\b)(?:{WORDS})(?-u:\b)"
"""For text whose ASCII letters are in lower case. A search that ignores case is much slower."""


def _literal(text: str) -> str:
    return "".join(char if char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


def _holds(text: bytes, pattern: str) -> bool:
    import polars as pl

    return bool(pl.Series([text]).cast(pl.String).str.contains(pattern)[0])


def may_hold_label(cells: Any) -> bool:
    if cells.dtype.is_numeric():
        return False
    few = cells.unique() if cells.head(100).n_unique() < 50 else cells
    return _holds(few.str.join("\n").cast(bytes)[0].lower(), _WORDS)


def _has_label_word(texts: Any) -> Any:
    return texts.str.to_lowercase().str.contains(_WORDS)


@dataclass
class Chunk(Run):
    """Nothing is done until it is asked for, and so on the thread that asks."""

    text: bytes
    first_line: int
    sep: str
    source: str
    is_last: bool = True
    before: Run | None = None

    @property
    def records(self) -> Records:
        # cached_property would hold one lock for all chunks.
        if "_records" not in vars(self):
            self._records = records(self.text, self.sep, self.first_line, self.source)
        return self._records

    def numbered(self, indexes: Array) -> Array:
        """The lines on which these records start."""
        return self.first_line + (indexes if self.records.offsets is None else self.records.offsets[indexes])

    def grid(self, most: int | None = None) -> CellGrid:
        """The first records, or all, split without polars."""
        texts = self.records.text.split(b"\n", -1 if most is None else most)[:most]
        rows = split_cells(map(bytes.decode, texts), self.sep, self.records.masks)
        return CellGrid.of(rows, self.numbered(np.arange(len(rows) - (not texts[-1]))))

    def _filled(self) -> tuple[Any, Array]:
        """The records that are not blank, and their lines."""
        import polars as pl

        if "_texts" not in vars(self):
            texts = pl.read_lines(self.records.text or b"\n").to_series()
            blank = r"[ \t\r\x00\x1a\xa0]*"
            blank = f'(?:{blank}|"{blank}"\\r?)'
            empty = texts.str.contains(f"^{blank}(?:{_literal(self.sep)}{blank})*$").to_numpy()
            filled = np.flatnonzero(~empty)
            self._texts = texts.gather(filled) if empty.any() else texts, self.numbered(filled)
        return self._texts

    @property
    def lines(self) -> Array:  # type: ignore[override]
        return self._filled()[1]

    def only(self, indexes: Iterable[int]) -> CellGrid:
        chosen = np.fromiter(indexes, int)
        texts = self._filled()[0].gather(chosen) if len(chosen) else []
        return CellGrid(split_cells(texts, self.sep, self.records.masks), self.lines[chosen])

    def _signs(self, plan: Plan) -> str:
        """How a line starts that may be no data, though it holds a numeral."""
        return r"[#%] |#\r?$" + f'|[{_literal(self.sep)} "]*{_literal(plan.lead or "")}' * bool(plan.lead)

    def has_signs(self, plan: Plan) -> bool:
        possible = b"#" in self.records.text or b"%" in self.records.text or plan.lead
        return bool(possible) and _holds(self.records.text, f"(?m)^(?:{self._signs(plan)})")

    def has_letters(self) -> bool:
        return bool(np.frombuffer(self.records.text, np.uint8).max(initial=0) >= ord("A"))

    def unusual(self, plan: Plan) -> Iterable[int]:
        sep, texts, typed = _literal(self.sep), self._filled()[0], plan.pattern.typed
        signs = texts.str.contains(f"^(?:{self._signs(plan)})").arg_true() if self.has_signs(plan) else []
        if not typed:
            return signs
        wordy = (~texts.str.contains(f"(?:^|{sep}){NUMERAL.pattern}")).arg_true()
        if len(wordy) > 100:
            # A row whose numbers are all missing is data, unless it repeats a title.
            gap = "|".join(map(_literal, [*MISSING_WORDS[:16], *plan.pattern.missing]))
            cells = [f'[ "]*(?:{gap})[ "]*' if p in typed else f"[^{sep}]*" for p in range(plan.width)[:20]]
            titles = "|".join(_literal(row[0][:20]) for row in plan.top[:20]) or "^$"
            gaps = texts[wordy].str.contains(f"^{sep.join(cells)}(?:{sep}|$)")
            wordy = wordy.filter(~gaps | texts[wordy].str.contains(titles))
        return [*signs, *wordy]

    def labelled(self, plan: Plan, blank: bool) -> Labelled:
        first = plan.places[0]
        found: Labelled = {}
        if blank and first not in plan.summed:
            sep = _literal(self.sep)
            empty = self._filled()[0].str.contains(f'^(?:(?:"")?{sep}){{{first + 1}}}').arg_true()
            found = dict.fromkeys(empty.to_list(), (first, ""))
        if not (self.has_letters() and _holds(self.records.text.lower(), _WORDS)):
            return found
        indexes = _has_label_word(self._filled()[0]).arg_true()
        frame = self.scan(self._joined(indexes), plan, plan.label_places, {})
        for place in reversed(plan.label_places):
            cells = frame[str(place)]
            worded = cells.filter(_has_label_word(cells)).unique()
            labels = {label: (place, label.strip()) for label in filter(claim_of, worded)}
            hits = cells.is_in(list(labels))
            rows, texts = indexes.filter(hits).to_list(), cells.filter(hits).to_list()
            found |= zip(rows, map(labels.__getitem__, texts), strict=True)
        return found

    def amounts(self, plan: Plan) -> Array:
        import polars as pl

        marks = dict(zip(plan.summed, plan.decimal_marks, strict=True))
        frame = self.scan(self.without([])[0], plan, list(marks), marks, lenient=True)
        amounts = np.array([frame[str(place)].cast(float, strict=False).to_numpy() for place in plan.summed])
        # Whatever polars did not take for a number is read again, as text.
        unread = np.isnan(amounts)
        rows, columns = np.flatnonzero(unread.any(axis=0)), np.flatnonzero(unread.any(axis=1))
        frame = self.scan(self._joined(rows), plan, list({plan.summed[i] for i in columns}), {})
        for index in columns:
            cells, mark = frame[str(plan.summed[index])], plan.decimal_marks[index]
            plain = cells.str.replace_all("[$€£ .]" if mark == "," else "[$€£ ,]", "")
            values = plain.str.replace(",", ".", literal=True).cast(float, strict=False)
            left = {cell: amount(cell, mark) for cell in cells.filter(values.is_null()).drop_nulls().unique()}
            by_rule = cells.replace_strict(left, default=None, return_dtype=pl.Float64)
            amounts[index, rows] = values.fill_null(by_rule).to_numpy()
        return amounts.T

    def columns(self, plan: Plan, skipped: list[int]) -> tuple[Sequence[Stored], list[int]]:
        text, lines = self.without(skipped)
        return list(map(PolarsColumn, self.checked(self.scan(text, plan, plan.places, {}), lines, plan))), []

    def checked(self, frame: Any, lines: Array, plan: Plan) -> Any:
        """What `scan` gave for these lines, after a closer look at those that may be of the wrong length."""
        if (ragged := frame.drop_in_place("ragged")).any():
            self.only(np.searchsorted(self.lines, lines[ragged.arg_true().to_numpy()])).columns(plan, [])
        return frame

    def _joined(self, indexes: Any) -> bytes:
        return self._filled()[0].gather(indexes).str.join("\n").cast(bytes)[0]

    def without(self, indexes: list[int]) -> tuple[bytes, Array]:
        """The text of the other records, and their lines."""
        kept = np.delete(np.arange(len(self.lines)), indexes)
        text = self.records.text
        return text if len(kept) == count_lines(text) else self._joined(kept), self.lines[kept]

    def scan(
        self,
        text: bytes,
        plan: Plan,
        places: list[int],
        marks: Decimals,
        gaps: Mapping[int, str] = {},
        lenient: bool = False,
    ) -> Any:
        """The columns of some of its records, named by place, and which rows may be of the wrong length."""
        import polars as pl

        comma = "," in marks.values()
        parsed = {p: mark for p, mark in marks.items() if mark != "." or not comma}
        numbers = {p: pl.Float64 if mark else pl.Int64 for p, mark in parsed.items()}
        # Two spare columns catch rows that are too long, which polars overlooks unless it reads them all.
        names = [str(place) for place in range(plan.width + 2)]
        masks = self.records.masks
        if comma and b"." in text:
            # Told of decimal commas, polars still takes 1.234 for a fraction, so points are hidden from it.
            text, masks = text.replace(b".", _HIDDEN_POINT.encode()), {**masks, _HIDDEN_POINT: "."}
        columns = [
            pl.col(names[p]) if p in numbers or not masks else pl.col(names[p]).str.replace_many(masks)
            for p in places
        ]
        frame = pl.scan_csv(
            f"{self.sep.join(names)}\n".encode() + text,
            separator=self.sep,
            schema={name: numbers.get(place, pl.String) for place, name in enumerate(names)},
            decimal_comma=comma,
            null_values={names[place]: word for place, word in gaps.items() if place in numbers} or None,
            truncate_ragged_lines=True,
            ignore_errors=lenient,
        )
        ragged = pl.any_horizontal(pl.col(names[-2:]).str.len_bytes() > 0)
        ragged |= pl.col(names[-3]).is_null() if self.sep == " " and not lenient else pl.lit(False)
        return frame.select(*columns, ragged=ragged).collect()
