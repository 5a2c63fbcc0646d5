"""Some whole records of delimited text, and the run that polars' columns make of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import MISSING_WORDS
from fitline.data.files.dialect import Records, cell_counts, records, split_cells
from fitline.data.files.grid import CellGrid, Run, amount
from fitline.data.files.header import Plan
from fitline.data.files.layout import NUMERAL, has_numeral
from fitline.data.files.totals import ENDINGS, LONGEST_LABEL, WORDS
from fitline.data.stored import Distinct, PolarsColumn
from fitline.records import cached_property

_ENDINGS = "|".join([ENDINGS, *(f"{w.title()}|{w.upper()}" for w in ENDINGS.split("|") if not w.isascii())])
_WORDS = rf"(?:{_ENDINGS})(?-u:\b{{end-half}})|(?-u:\b)(?:{WORDS})(?-u:\b)"
"""For text whose ASCII letters are in lower case. A search that ignores case is much slower."""
_SPACES = r" \t\r\x00\x1a\xa0"


def _literal(text: str) -> str:
    return "".join(char if char.isalnum() else f"\\x{{{ord(char):x}}}" for char in text)


def _holds(text: bytes, pattern: str) -> bool:
    import polars as pl

    return bool(pl.Series([text]).cast(pl.String).str.contains(pattern)[0])


@dataclass
class Chunk:
    """Nothing is done until it is asked for, and so on the thread that asks."""

    text: bytes
    first_line: int
    sep: str
    source: str
    is_last: bool = True
    before: "Chunk | None" = None

    @cached_property
    def records(self) -> Records:
        return records(self.text, self.sep, self.first_line, self.source)

    @cached_property
    def bounds(self) -> Array:
        """Where each record starts, and where another would."""
        text = self.records.text
        starts = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
        return np.concatenate([[0], starts, [len(text) + 1][text.endswith(b"\n") :]]).astype(int)

    def numbered(self, indexes: Array) -> Array:
        """The lines on which these records start."""
        return self.first_line + (indexes if self.records.offsets is None else self.records.offsets[indexes])

    def grid(self, which: slice | Array = slice(None)) -> CellGrid:
        """Those of these records that are not blank, split without polars."""
        indexes = np.arange(*which.indices(len(self.bounds) - 1)) if isinstance(which, slice) else which
        text, ends = self.records.text, self.bounds[indexes + 1] - 1
        texts = map(text.__getitem__, map(slice, self.bounds[indexes].tolist(), ends.tolist()))
        rows = split_cells(map(bytes.decode, texts), self.sep, self.records.masks)
        return CellGrid.of(rows, self.numbered(indexes))

    def texts(self) -> Any:
        import polars as pl

        return pl.read_lines(self.records.text).to_series()


class SplitChunk(Run):
    """`frame` has a row for each record: some of its cells, named by place, and whether it is `ragged`.

    A row with a number among them is plainly data, so only the others are searched.
    """

    def __init__(self, chunk: Chunk, frame: Any, plan: Plan) -> None:
        self.chunk, self.is_last = chunk, chunk.is_last
        blank, self._unusual = self._searched(frame, plan)
        self._records = np.delete(np.arange(frame.height), blank)
        self.frame = frame[self._records] if len(blank) else frame
        self.lines = chunk.numbered(self._records)
        self.end = int(chunk.numbered(np.array(frame.height)))
        """The line after its last."""

    def _searched(self, frame: Any, plan: Plan) -> tuple[Array, Array]:
        """The records that are blank, and those that are `unusual`."""
        sep, text, typed = _literal(self.chunk.sep), self.chunk.records.text, plan.pattern.typed
        signs = r"[#%] |#\r?$" + f'|[{sep} "]*{_literal(plan.lead or "")}' * bool(plan.lead)
        has_signs = text.startswith((b"#", b"%")) or bool(plan.lead)
        has_signs |= (b"#" in text or b"%" in text) and _holds(text, r"\n[#%][ \r\n]|\n#$")
        bare = _rows_without(f"^{NUMERAL.pattern}" if typed else f"[^{_SPACES}]", frame.get_columns()[:-1])
        if not (has_signs or len(bare)):
            return bare, bare
        texts = self.chunk.texts()
        signed = texts.str.contains(f"^(?:{signs})").arg_true().to_numpy() if has_signs else bare[:0]
        empty = f'(?:[{_SPACES}]*|"[{_SPACES}]*"\\r?)'
        blank = texts[bare].str.contains(f"^{empty}(?:{sep}{empty})*$").to_numpy()
        wordy = bare[~blank] if typed else bare[:0]
        wordy = wordy[~texts[wordy].str.contains(f"(?:^|{sep}){NUMERAL.pattern}").to_numpy()]
        if len(wordy) > 100:
            # A row whose numbers are all missing is data, unless it repeats a title.
            gap = "|".join(map(_literal, [*MISSING_WORDS[:16], *plan.pattern.missing]))
            cells = [f'[ "]*(?:{gap})[ "]*' if p in typed else f"[^{sep}]*" for p in range(plan.width)[:20]]
            titles = "|".join(_literal(row[0][:20]) for row in plan.top[:20]) or "^$"
            gaps = texts[wordy].str.contains(f"^{sep.join(cells)}(?:{sep}|$)")
            wordy = wordy[(~gaps | texts[wordy].str.contains(titles)).to_numpy()]
        return bare[blank], np.union1d(signed, wordy)

    def only(self, indexes: Iterable[int]) -> CellGrid:
        chosen = self._records[np.fromiter(indexes, int)]
        return self.chunk.grid(chosen) if len(chosen) else CellGrid([], chosen)

    def before(self) -> CellGrid:
        return self.chunk.before.grid(slice(-200, None)) if self.chunk.before else self.only([])

    def unusual(self, plan: Plan) -> Iterable[int]:
        return np.searchsorted(self._records, self._unusual).tolist()

    def words(self, place: int) -> Distinct | None:
        cells = self.frame.get_column(str(place), default=None)
        if cells is None or cells.dtype.is_numeric():
            return None
        are_few = cells.head(100).n_unique() < 50
        if not _holds((cells.unique() if are_few else cells).str.join("\n").cast(bytes)[0].lower(), _WORDS):
            return None
        if not are_few:
            cells = cells.set(
                (cells.str.len_chars() >= LONGEST_LABEL) | ~cells.str.to_lowercase().str.contains(_WORDS),
                None,
            )
        return PolarsColumn(cells).distinct

    def is_empty(self, place: int) -> Array:
        return (self.frame[str(place)].fill_null("") == "").to_numpy()

    def amounts(self, plan: Plan) -> Array:
        import polars as pl

        amounts = np.full((len(plan.summed), len(self.lines)), np.nan)
        for row, place, mark in zip(amounts, plan.summed, plan.decimal_marks, strict=True):
            if (values := self.frame.get_column(str(place), default=None)) is None:
                continue
            if values.dtype == pl.String:
                cells, plain = values, values.str.replace_all("[$€£ .]" if mark == "," else "[$€£ ,]", "")
                values = plain.str.replace(",", ".", literal=True).cast(float, strict=False)
                left = {
                    cell: amount(cell, mark) for cell in cells.filter(values.is_null()).drop_nulls().unique()
                }
                values = values.fill_null(cells.replace_strict(left, default=None, return_dtype=pl.Float64))
            row[:] = values.to_numpy()
        return amounts.T

    def misfits(self, plan: Plan) -> tuple[Array, Array]:
        ragged, chunk = np.flatnonzero(self.frame["ragged"].to_numpy()), self.chunk
        if chunk.records.separators >= (plan.width - 1) * len(self.lines):
            return ragged, self._records[:0]
        counts = cell_counts(chunk.records.text, chunk.sep, chunk.bounds)
        return ragged, np.flatnonzero(counts[self._records] <= plan.places[-1])

    def without(self, skipped: list[int], places: list[int]) -> Any:
        frame = type(self.frame)([self.frame[str(place)] for place in places])
        kept = np.ones(len(self.lines), bool)
        kept[skipped] = False
        return frame.filter(kept) if skipped else frame


def _rows_without(pattern: str, columns: list[Any]) -> Array:
    """Those in which no cell is a number, or text of this pattern."""
    if any(column.dtype.is_numeric() and not column.has_nulls() for column in columns):
        return np.empty(0, int)
    rows = np.arange(len(columns[0]))
    # Columns of words are tried last, when few rows are left.
    for column in sorted(columns, key=lambda column: not has_numeral(column[:1].drop_nulls())):
        cells = column if len(rows) == len(column) else column[rows]
        found = cells.is_not_null() if cells.dtype.is_numeric() else cells.str.contains(pattern)
        if not len(rows := rows[~found.fill_null(False).to_numpy()]):
            break
    return rows
