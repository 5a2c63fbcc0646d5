"""Delimited text files: small ones are held, and large ones read again a chunk at a time."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.files.chunk import Chunk, Scanner
from fitline.data.files.dialect import declared_separator, ends_in_quotes, guess_separator
from fitline.data.files.grid import CellGrid, held_table
from fitline.data.files.header import Plan, plan_table
from fitline.data.files.intruders import Body, chosen_table
from fitline.data.files.layout import HEAD_ROWS
from fitline.data.files.limits import LONGEST_LINE, MOST_COLUMNS, check_cells, check_columns
from fitline.data.files.sieve import Sieve, grid_body
from fitline.data.files.text import TextFile, count_byte, count_lines
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.stored import NumpyColumn, PolarsColumn, Stored
from fitline.data.streamed import Load, Piece, StreamedTable
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError
from fitline.forks import polars_is_stuck

_PREAMBLE = re.compile(rb"(?:(?:[#%][ #].*|#|[ \t,;]*)\r?\n)*+")
_HEAD_LINES = HEAD_ROWS + 100
_WORTH_POLARS = 1 << 21
"""Python splits this many bytes in about the time that polars takes to import."""
_bytes_split = 0


def delimited_body(
    file: TextFile, head: bytes, whole: bool, options: ReadOptions, origin: Provenance
) -> Body:
    """`head` is the file's first chunk, and `whole` says that the table is to be held in memory."""
    if 20 * head.count(b"\0", 0, 4096) > len(head[:4096]) or re.search(rb"(?s)[\1-\7].*[\1-\7]", head[:512]):
        raise FitlineError(
            f"{origin.source} is neither text nor a format that fitline reads. "
            "Save it as CSV, or if it is UTF-16 text, set --encoding utf-16-le."
        )
    declared = declared_separator(head)
    # Only the last of very many comments or blank lines can bear on the header.
    comments = _PREAMBLE.match(head)[0].count(b"\n") - HEAD_ROWS // 4  # type: ignore[index]
    top = max(comments if options.skip_rows is None else options.skip_rows, 1 if declared else 0)
    origin = replace(origin, notes=[f"Skipped the first {top} line{'s' * (top > 1)}."] * bool(top))

    def open_rows(after: int, stop: int | None) -> Body:
        first = (after or top) + 1
        text = head if first == 1 and not stop else next(_between(file, first, stop), (b"",))[0]
        sep = options.sep or declared or guess_separator(text)
        where = replace(origin, typed=False, sep=sep, row_word="line")
        return _body(
            file, whole, first, stop, text, replace(options, skip_rows=None) if after else options, where
        )

    return chosen_table(open_rows, options.table)


def _body(
    file: TextFile,
    whole: bool,
    first: int,
    stop: int | None,
    text: bytes,
    options: ReadOptions,
    origin: Provenance,
) -> Body:
    """`text` is the first chunk from line `first` on."""
    sep, end = origin.sep or ",", _line_start(text, _HEAD_LINES)
    top = Chunk(text[:end], first, sep, origin.source)
    if ends_in_quotes(top.text, sep):
        top = next(_chunks(file, origin, first, stop))[0]
    if sep != " " and count_byte(top.text, sep) > MOST_COLUMNS:
        check_columns(origin.source, max(line.count(sep.encode()) for line in top.records.text.split(b"\n")))
    head, written = top.grid(_HEAD_LINES), dict(enumerate(top.text.decode().split("\n"), first))
    plan = plan_table(head.rows, head.lines.tolist(), options, origin, written)
    if not whole:
        runs = partial(_chunks, file, origin, plan.first_line, stop)
        return Body(plan, runs, partial(DelimitedTable, file, stop, head.since(plan.first_line), options))
    rest = Chunk(text[_line_start(text, plan.first_line - first) :], plan.first_line, sep, origin.source)
    if _suits_polars(rest.text, plan):
        return Body(plan, lambda: iter([(rest, True)]), partial(_held, rest, options))
    grid = head if end == len(text) else Chunk(text, first, sep, origin.source).grid()
    check_cells(origin.source, len(grid.rows), plan.width)
    if len(plan.places) < plan.width:
        plan = plan_table(grid.rows, grid.lines.tolist(), options, origin, written)
    return grid_body(grid, plan, options)


def _suits_polars(text: bytes, plan: Plan) -> bool:
    """Whether a small file is long and even, and the program has polars or would have gained by it."""
    global _bytes_split
    _bytes_split += len(text)
    lines, separators = count_lines(text), count_byte(text, plan.origin.sep or ",")
    even = len(plan.places) == plan.width and separators >= (plan.width - 1) * lines
    paid = "polars" in sys.modules or _bytes_split > _WORTH_POLARS
    return even and paid and lines > 4 * _HEAD_LINES and not polars_is_stuck()


def _held(chunk: Chunk, options: ReadOptions, sieve: Sieve) -> Table:
    plan = sieve.plan
    text, lines = chunk.without(sieve.skipped(chunk, None, True))
    columns = _checked(chunk.scan(text, plan, plan.places, {}), chunk, lines, plan).get_columns()
    empty = [
        not (cells[0] or "").strip() and not cells.str.contains(r"\S").any()
        for cells in columns
        if len(lines)
    ]
    return held_table(
        plan, options, list(map(PolarsColumn, columns)), empty or [False] * len(columns), lines, sieve.notes()
    )


def _checked(frame: Any, chunk: Chunk, lines: Any, plan: Plan) -> Any:
    if (ragged := frame.drop_in_place("ragged")).any():
        chunk.only(np.searchsorted(chunk.lines, lines[ragged.arg_true().to_numpy()])).cells(plan)
    return frame


def _line_start(text: bytes, index: int) -> int:
    """Where the line with this index starts, or else the end."""
    start = 0
    for _ in range(index):
        if not (start := text.find(b"\n", start) + 1):
            return len(text)
    return start


def _between(file: TextFile, first: int, stop: int | None) -> Iterator[tuple[bytes, int, bool]]:
    """The text from line `first` to just before `stop`, in runs with their first lines."""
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


def _chunks(file: TextFile, origin: Provenance, first: int, stop: int | None) -> Iterator[tuple[Chunk, bool]]:
    """Runs that do not end inside quotes, each with whether it is the last."""
    sep, held = origin.sep or ",", b""
    for text, line, last in _between(file, first, stop):
        first, held = first if held else line, held + text
        # The last rows get a closer look, so they are kept few.
        if (
            last
            and (cut := held.rfind(b"\n", 0, max(0, len(held) - (1 << 18))) + 1)
            and not ends_in_quotes(held[:cut], sep)
        ):
            yield Chunk(held[:cut], first, sep, origin.source), False
            first, held = first + count_byte(held[:cut], "\n"), held[cut:]
        if last or len(held) > 2 * LONGEST_LINE or not ends_in_quotes(held, sep):
            yield Chunk(held, first, sep, origin.source), last
            held = b""


class DelimitedTable(StreamedTable):
    def __init__(
        self, file: TextFile, stop: int | None, head: CellGrid, options: ReadOptions, sieve: Sieve
    ) -> None:
        plan = sieve.plan
        super().__init__(plan.names, options, replace(plan.origin, first_row=plan.first_line))
        self._file, self._stop, self._sieve = file, stop, sieve
        self._head = head.without(sieve.skipped(head, None, False)).cells(plan)
        self._places = dict(zip(plan.names, plan.places, strict=True))
        self._scanner = Scanner(plan)
        self._tidy = True
        self._reaches_foot = True

    def stored(self, name: str) -> Stored:
        return NumpyColumn(self._head[:, self._places[name]])

    def loads(self, wanted: Wanted) -> Iterator[Load]:
        before, first = None, 1 if self._file.span else self.origin.first_row
        for chunk, last in _chunks(self._file, self.origin, first, self._stop):
            yield partial(
                self._load, wanted, chunk, before, last and self._reaches_foot, self._file.share_read
            )
            before = chunk

    def piece_count(self, size: int) -> int:
        return 1 if self._stop or self._sieve.ledger.totals else self._file.piece_count(size)

    def piece(self, index: int, count: int) -> Table:
        if count == 1:
            return self
        piece = self.afresh()
        piece._file = self._file.piece(index, count, self.origin.first_row - 1)
        piece._sieve, piece._reaches_foot = (
            Sieve(self._sieve.plan, self._sieve.ledger, piece=True),
            index == count - 1,
        )
        return piece

    def notes(self, names: Sequence[str]) -> list[str]:
        return [*super().notes(names), *self._sieve.notes()]

    def _load(
        self, wanted: Wanted, chunk: Chunk, before: Chunk | None, last: bool, share: float | None
    ) -> Piece:
        plan, places = self._sieve.plan, [self._places[name] for name in wanted]
        numbers = {name: self.converter(name).spelling for name in wanted if wanted[name] is Kind.NUMBER}
        marks = {
            self._places[name]: spelling.decimal
            for name, spelling in numbers.items()
            if spelling.kind is Kind.NUMBER and not (spelling.unit or spelling.currency)
        }
        size, frame = count_lines(chunk.text), None
        totals = self._sieve.totals
        clear = (
            totals is None or not ((totals >= chunk.first_line) & (totals < chunk.first_line + size)).any()
        )
        if self._tidy and marks and clear and not last and chunk.is_quiet(plan, totals is None):
            frame = self._scanner.numbers(chunk, chunk.records.text, places, marks)
            whole = frame is not None and any(c.dtype.is_numeric() and not c.has_nulls() for c in frame)
            self._tidy = frame is None or whole
            frame = frame if whole else None
        if frame is None:
            text, lines = chunk.without(self._sieve.skipped(chunk, before, last))
            frame = self._scanner.numbers(chunk, text, places, marks)
            frame = self._scanner.texts(chunk, text, places, marks) if frame is None else frame
        else:
            lines = chunk.numbered(np.arange(frame.height))
        offsets = None if len(lines) == size else lines - chunk.first_line
        return Piece(_checked(frame, chunk, lines, plan), size, offsets, share=share)
