"""Delimited text files: small ones are held, and large ones read again a chunk at a time."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.data.batch import Kind
from fitline.data.files.chunk import Chunk
from fitline.data.files.dialect import declared_separator, guess_separator, records_end
from fitline.data.files.grid import CellGrid, Run
from fitline.data.files.header import Plan, plan_table
from fitline.data.files.layout import HEAD_ROWS
from fitline.data.files.limits import LONGEST_LINE, MOST_COLUMNS, check_cells, check_columns
from fitline.data.files.sieve import Body, Sieve, chosen_table
from fitline.data.files.splitter import Splitter, held_columns
from fitline.data.files.text import TextFile, count_byte, count_lines
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.stored import Stored
from fitline.data.streamed import Load, Piece, StreamedTable
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError
from fitline.forks import polars_is_stuck
from fitline.records import record

_PREAMBLE = re.compile(rb"(?:(?:[#%][ #].*|#|[ \t,;]*)\r?\n)*+")
_HEAD_LINES = HEAD_ROWS + 100
_WORTH_POLARS = 1 << 21
"""Python splits this many bytes in about the time that polars takes to import."""
_FEWEST_BYTES = 1 << 15
_bytes_split = 0


def delimited_body(file: TextFile, head: bytes, held: bool, options: ReadOptions, origin: Provenance) -> Body:
    """`head` is the file's first chunk, and `held` says that the table is to be held in memory."""
    start = head[:4096].rstrip(b"\0")  # A logger fills its last block with zeros.
    if 20 * start.count(b"\0") > len(start) or re.search(rb"(?s)[\1-\7].*[\1-\7]", start[:512]):
        raise FitlineError(
            f"{origin.source} is neither text nor a format that fitline reads. "
            "Save it as CSV, or if it is UTF-16 text, set --encoding utf-16-le."
        )
    declared = declared_separator(head)
    # Only the last of very many comments or blank lines can bear on the header.
    comments = _PREAMBLE.match(head)[0].count(b"\n") - HEAD_ROWS // 4  # type: ignore[index]
    top = max(comments if options.skip_rows is None else options.skip_rows, 1 if declared else 0)
    notes = [f"Skipped the first {top} line{'s' * (top > 1)}."] * bool(top)

    def find(options: ReadOptions, after: int, stop: int | None) -> Body:
        first = (after or top) + 1
        text = head if first == 1 and not stop else next(_between(file, first, stop), (b"",))[0]
        sep = options.sep or declared or guess_separator(text)
        where = replace(origin, notes=notes, typed=False, sep=sep, row_word="line")
        return _body(_Section(file, sep, first, stop), text, held, options, where)

    return chosen_table(find, options)


@record
class _Section:
    """A file's lines from `first` to just before `stop`."""

    file: TextFile
    sep: str
    first: int
    stop: int | None

    def chunk(self, text: bytes) -> Chunk:
        return Chunk(text, self.first, self.sep, self.file.source)

    def chunks(self) -> Iterator[Chunk]:
        before = None
        for text, line, last in self._whole_records():
            yield Chunk(text, line, self.sep, self.file.source, last, before)
            before = Chunk(text, line, self.sep, self.file.source)  # A chain of them would hold the file.

    def _whole_records(self) -> Iterator[tuple[bytes, int, bool]]:
        """As `_between`, but no run ends inside quotes."""
        first, held = self.first, b""
        for text, line, last in _between(self.file, self.first, self.stop):
            first, held = first if held else line, held + text
            end = len(held) if last or len(held) > 2 * LONGEST_LINE else records_end(held, self.sep)
            if 2 * end >= len(held):
                text, held = held[:end], held[end:]
                yield text, first, last
                first += count_byte(text, "\n") if held else 0


def _body(section: _Section, text: bytes, held: bool, options: ReadOptions, origin: Provenance) -> Body:
    """`text` is the section's first run."""
    sep, cuts = section.sep, (_line_start(text, _HEAD_LINES + more) for more in range(20))
    end = next((cut for cut in cuts if records_end(text[:cut], sep) == cut), None)
    top = next(section.chunks()) if end is None else section.chunk(text[:end])
    if sep != " " and count_byte(top.text, sep) > MOST_COLUMNS:
        check_columns(origin.source, max(line.count(sep.encode()) for line in top.records.text.split(b"\n")))
    head = top.grid(slice(_HEAD_LINES))
    written = dict(enumerate(top.text.decode().split("\n"), section.first))
    plan = plan_table(head.rows, head.lines.tolist(), options, origin, written)
    below, splitter = replace(section, first=plan.first_line), Splitter()
    if not held:
        table = partial(DelimitedTable, below, splitter, head.between(below.first))
        return Body(plan, partial(_runs, below, splitter), table)
    rest = below.chunk(text[_line_start(text, below.first - section.first) :])
    if _suits_polars(rest.text) and not plan.unnamed:
        marks = dict(zip(plan.summed, plan.decimal_marks, strict=True))
        run = Splitter(dict.fromkeys(marks, "NA")).split(plan, rest, plan.places, marks, False)
        return Body.held(plan, run, partial(held_columns, run, head.between(below.first)))
    grid = head if end == len(text) else section.chunk(text).grid()
    check_cells(origin.source, len(grid.rows), plan.width)
    if plan.unnamed:  # Such a column may have cells further down.
        plan = plan_table(grid.rows, grid.lines.tolist(), options, origin, written)
    rows = grid.between(plan.first_line)
    return Body.held(plan, rows, rows.columns)


def _runs(section: _Section, splitter: Splitter, plan: Plan) -> Iterator[Callable[[], Run]]:
    marks = {p: mark for p, mark in zip(plan.summed, plan.decimal_marks, strict=True) if p < plan.width}
    places = [plan.places[0], *marks]
    return (partial(splitter.split, plan, chunk, places, marks, True) for chunk in section.chunks())


def _suits_polars(text: bytes) -> bool:
    """Whether a small file is long, and the program has polars or would have gained by it."""
    global _bytes_split
    _bytes_split += len(text)
    paid = "polars" in sys.modules or _bytes_split > _WORTH_POLARS
    return paid and len(text) > _FEWEST_BYTES and count_lines(text) > _HEAD_LINES and not polars_is_stuck()


def _line_start(text: bytes, index: int) -> int:
    """Where the line with this index starts, or else the end."""
    start = 0
    for _ in range(index):
        if not (start := text.find(b"\n", start) + 1):
            return len(text)
    return start


def _between(file: TextFile, first: int, stop: int | None) -> Iterator[tuple[bytes, int, bool]]:
    """The lines from `first` to just before `stop`, in runs, each with its line and whether it is last."""
    line = 1
    for text, last in file.chunks():
        end = line + count_byte(text, "\n")
        if stop and stop <= end:
            text, last = text[: _line_start(text, stop - line)], True
        if first < end or last:
            yield text[_line_start(text, first - line) :], max(first, line), last
        if last:
            return
        line = end


class DelimitedTable(StreamedTable):
    def __init__(self, section: _Section, splitter: Splitter, head: CellGrid, sieve: Sieve) -> None:
        self._section, self._splitter, self._sieve, self._plan = (
            section,
            splitter,
            sieve,
            (plan := sieve.plan),
        )
        super().__init__(plan.names, plan.options, replace(plan.origin, first_row=plan.first_line))
        head.is_last = False
        self._head = dict(zip(plan.names, head.columns(plan, skipped := sieve.skipped(head)), strict=True))
        self._has_pages = bool(skipped)
        """Whether words among the numbers are likely to be in rows that are skipped."""
        self._places = dict(zip(plan.names, plan.places, strict=True))
        self._reaches_foot = True

    def stored(self, name: str) -> Stored:
        return self._head[name]

    def loads(self, wanted: Wanted) -> Iterator[Load]:
        for chunk in self._section.chunks():
            chunk.is_last &= self._reaches_foot
            yield partial(self._load, wanted, chunk, self._section.file.share_read)

    def piece_count(self, size: int) -> int:
        return 1 if self._section.stop or self._sieve.ledger.totals else self._section.file.piece_count(size)

    def piece(self, index: int, count: int) -> Table:
        if count == 1:
            return self
        piece, section = self.afresh(), self._section
        piece._section = replace(section, file=section.file.piece(index, count, section.first - 1), first=1)
        piece._sieve = Sieve(self._plan, self._sieve.ledger, piece=True)
        piece._reaches_foot = index == count - 1
        return piece

    def notes(self, names: Sequence[str]) -> list[str]:
        return [*super().notes(names), *self._sieve.notes()]

    def _load(self, wanted: Wanted, chunk: Chunk, share: float | None) -> Piece:
        places = [self._places[name] for name in wanted]
        numbers = {name: self.converter(name).spelling for name in wanted if wanted[name] is Kind.NUMBER}
        marks = {self._places[name]: own.decimal for name, own in numbers.items() if own.are_bare_numbers}
        lenient = self._has_pages
        run = self._splitter.split(self._plan, chunk, places, marks, self._sieve.totals is None, lenient)
        frame = run.without(skipped := self._sieve.skipped(run), places)
        if lenient and any(frame[str(place)].has_nulls() for place in marks):
            self._has_pages = False  # A gap in a row that is kept may have been a word.
            return self._load(wanted, chunk, share)
        lines, size = np.delete(run.lines, skipped), run.end - chunk.first_line
        return Piece(frame, size, None if len(lines) == size else lines - chunk.first_line, share=share)
