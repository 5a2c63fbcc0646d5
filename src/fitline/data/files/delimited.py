"""Delimited text files: small ones are read whole, large ones a chunk at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.data.batch import Kind
from fitline.data.files.dialect import declared_separator, guess_separator, single_spaced, split_rows
from fitline.data.files.footer import footer_start
from fitline.data.files.grid import AMONG, Grid, Plan, cell_array, grid_table, plan_table
from fitline.data.files.layout import HEAD_ROWS
from fitline.data.files.limits import check_columns
from fitline.data.files.scanner import Scanner
from fitline.data.files.text import SMALL_FILE, TextFile, count_byte
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin
from fitline.data.stored import NumpyColumn, Stored
from fitline.data.streamed import Load, Piece, StreamedTable
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, RowError

_LINE_END = re.compile(rb"\r\n?|\n")
_TAIL_BYTES = 1 << 14


def open_delimited(file: TextFile, head: bytes, whole: bool, options: ReadOptions, origin: Origin) -> Table:
    """`head` is the file's first chunk, and `whole` says that it is to be read as all there is."""
    if 20 * head.count(b"\0", 0, 4096) > len(head[:4096]) or re.search(
        rb"[\1-\7].*[\1-\7]", head[:512], re.S
    ):
        raise FitlineError(
            f"{origin.source} is neither text nor a format that fitline reads. "
            "Save it as CSV, or if it is UTF-16 text, set --encoding utf-16-le."
        )
    declared = declared_separator(head)
    skipped = max(options.skip_rows or 0, 1 if declared else 0)
    if declared or skipped:
        origin = replace(origin, notes=[f"Skipped the first {skipped} line{'s' * (skipped > 1)}."])
        head = next((chunk for chunk, _ in _after_lines(file, skipped)), b"")
    sep = options.sep or declared or guess_separator(head)
    if len(head) > 2 * SMALL_FILE and sep != " " and b'"' not in head:
        check_columns(origin.source, max(line.count(sep.encode()) for line in head.splitlines()))
    grid = split_rows(head, sep, skipped + 1, origin.source, None if whole else HEAD_ROWS)
    quoted = head.count(b'\n"', 0, 1 << 14) > head.count(b"\n", 0, 1 << 14) / 2
    plan = plan_table(grid, options, replace(origin, typed=False, sep=sep, row_word="line"), quoted)
    if whole:
        return grid_table(grid, plan, options)
    if plan.start >= len(grid.rows):
        raise FitlineError(f"No data was found near the top of {origin.source}. Set --skip-rows.")
    header_line = b""
    if plan.header and plan.pattern.typed:
        line = grid.lines[grid.rows.index(plan.header)] - skipped
        header_line = _LINE_END.split(head, line)[line - 1]
    return DelimitedTable(file, grid[plan.start :], plan, options, header_line)


def _after_lines(file: TextFile, count: int) -> Iterator[tuple[bytes, bool]]:
    for chunk, last in file.chunks():
        start = 0
        while count and (end := _LINE_END.search(chunk, start)):
            start, count = end.end(), count - 1
        if not count and (start < len(chunk) or last):
            yield chunk[start:], last


class DelimitedTable(StreamedTable):
    """polars parses the chunks. One that it cannot is split as a small file would be."""

    def __init__(
        self, file: TextFile, head: Grid, plan: Plan, options: ReadOptions, header_line: bytes
    ) -> None:
        super().__init__(plan.names, options, replace(plan.origin, first_row=head.lines[0]))
        self._file = file
        self._plan = plan
        self._head = cell_array(head.rows, plan.width)
        self._sep = plan.origin.sep or ","
        self._places = dict(zip(plan.names, plan.places, strict=True))
        self._scanner = Scanner(self._sep, plan.width, options.missing)
        self._sums: dict[int, float] = {}
        self._header_line = header_line
        self._intruder_notes: list[str] = []

    def stored(self, name: str) -> Stored:
        return NumpyColumn(self._head[:, self._places[name]])

    def loads(self, wanted: Wanted) -> Iterator[Load]:
        span = self._file.span
        for chunk, last in _after_lines(self._file, 0 if span else self.origin.first_row - 1):
            if span and count_byte(chunk, '"') % 2:
                raise FitlineError(f"{self.source} cannot be cut into pieces between its quotes.")
            yield partial(
                self._load, wanted, chunk, last and not (span and span.more_follow), self._file.share_read
            )

    def piece_count(self, size: int) -> int:
        return self._file.piece_count(size)

    def piece(self, index: int, count: int) -> Table:
        if count == 1:
            return self
        piece = self.afresh()
        piece._file = self._file.piece(index, count, self.origin.first_row - 1)
        return piece

    def notes(self, names: Sequence[str]) -> list[str]:
        return [*super().notes(names), *self._intruder_notes]

    def _load(self, wanted: Wanted, chunk: bytes, last: bool, share: float | None = None) -> Piece:
        chunk, footer = self._cut_footer(chunk) if last else (chunk, None)
        chunk = self._without_intruders(chunk)
        if self._sep == " ":
            chunk = single_spaced(chunk)
        numbers = {name: self.converter(name).spelling for name in wanted if wanted[name] is Kind.NUMBER}
        marks = {
            self._places[name]: spelling.decimal
            for name, spelling in numbers.items()
            if spelling.kind is Kind.NUMBER and not (spelling.unit or spelling.currency)
        }
        piece = self._scanner.piece(chunk, [self._places[name] for name in wanted], marks)
        return replace(piece or self._split(wanted, chunk), footer=footer, share=share)

    def _without_intruders(self, chunk: bytes) -> bytes:
        """Subtotals, comments and the header again are emptied, which leaves the line numbers as they are."""
        size, header = len(chunk), self._header_line
        # Looking for one byte first is far faster, and usually enough.
        if header and max(header) in chunk and header in chunk:
            chunk = _emptied(re.escape(header), chunk)
        if b"#" in chunk and b"\n# " in chunk:
            chunk = _emptied(rb"# \D[^\r\n%b]*" % re.escape(self._sep.strip().encode()), chunk)
        if b"b" in chunk and b"ubtotal" in chunk:
            chunk = _emptied(rb'"?[Ss]ubtotal\b[^\r\n]*', chunk)
        if len(chunk) < size:
            self._intruder_notes = [f"Skipped lines among the data, each {AMONG}."]
        return chunk

    def _split(self, wanted: Wanted, chunk: bytes) -> Piece:
        import polars as pl

        def piece(first_line: int) -> Piece:
            grid = split_rows(chunk, self._sep, first_line, self.source)
            self._plan.check_widths(grid)
            places = {name: self._places[name] for name in wanted}
            columns = {
                name: [row[p] if p < len(row) else None for row in grid.rows] for name, p in places.items()
            }
            frame = pl.DataFrame(columns, schema=dict.fromkeys(wanted, pl.String))
            return Piece(frame, len(chunk.splitlines()), np.array(grid.lines, int) - first_line)

        try:
            return piece(0)
        except FitlineError:
            return Piece(pl.DataFrame(), 0, fail=piece)

    def _cut_footer(self, chunk: bytes) -> tuple[bytes, Grid | None]:
        start = chunk.rfind(b"\n", 0, max(0, len(chunk) - max(_TAIL_BYTES, 200 * self._plan.width))) + 1
        lines = chunk[start:].splitlines(keepends=True)
        while lines and b"".join(lines).count(b'"') % 2:
            start += len(lines.pop(0))
        try:
            tail = split_rows(b"".join(lines), self._sep, 0, self.source)
        except FitlineError:
            return chunk, None
        earlier = partial(self._sum_before, len(chunk) - start)
        end = footer_start(tail.rows, tail.lines, self._plan.pattern, earlier)
        if end == len(tail.rows):
            return chunk, None
        cut = tail.lines[end]
        footer = Grid(tail.rows[end:], [line - cut for line in tail.lines[end:]])
        return chunk[: start + sum(map(len, lines[:cut]))], footer

    def _sum_before(self, tail_bytes: int, place: int) -> float:
        """A column's sum without the file's tail. It costs a pass, so only a likely total asks for it."""
        if place not in self._sums and place in self._plan.places:
            wanted = {self.names[self._plan.places.index(place)]: Kind.NUMBER}
            total = 0.0
            for chunk, last in _after_lines(replace(self._file, span=None), self.origin.first_row - 1):
                load = partial(self._load, wanted, chunk[: len(chunk) - tail_bytes * last], False)
                piece, columns = self._converted(wanted, load)
                if piece.fail or isinstance(columns, RowError):
                    return np.nan
                total += sum(np.nansum(column) for column in columns.values())  # type: ignore[arg-type]
            self._sums[place] = total
        return self._sums.get(place, np.nan)


def _emptied(line: bytes, chunk: bytes) -> bytes:
    return re.sub(rb"(?m)^%b(?=\r?$)" % line, b"", chunk)
