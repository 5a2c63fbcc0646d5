"""JSON: an object a line, streamed, or one small document."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.files.limits import check_limit
from fitline.data.files.text import TextFile, count_lines, reading_errors
from fitline.data.frames import from_records, open_frame
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.stored import Stored
from fitline.data.streamed import Load, Piece, StreamedTable
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError

_LARGEST_DOCUMENT = 1 << 28
_TRUTHS = {"true": "True", "false": "False"}
_BOOLEAN = re.compile(rb":\s*(?:true|false)")


def open_json(file: TextFile, head: bytes, whole: bool, options: ReadOptions, origin: Provenance) -> Table:
    first_line = head.lstrip().partition(b"\n")[0].rstrip()
    if not (first_line.startswith(b"{") and first_line.endswith(b"}")) or first_line == head.strip():
        return _document(file, options, origin)
    records, lines = _records(head, 1, origin.source)
    table = from_records(records, options, replace(origin, row_word="line", first_row=1, lines=lines))
    return table if whole else JsonLinesTable(file, table)


def _document(file: TextFile, options: ReadOptions, origin: Provenance) -> Table:
    text = bytearray()
    for chunk, _ in file.chunks():
        text += chunk
        check_limit(origin.source, "bytes of JSON", len(text), _LARGEST_DOCUMENT, "Save it as JSON Lines.")
    with reading_errors(origin.source):
        rows, index = _unwrapped(json.loads(text))
        origin = replace(origin, row_word="record", first_row=1, row_name_columns=index)
        table = open_frame(rows, options, origin)
    if table is None:
        raise FitlineError(f"{origin.source} holds no table. Give a list of objects, or one object a line.")
    return table


def _unwrapped(document: Any) -> tuple[Any, list[str]]:
    """The rows, which a web service or pandas may put beside details of its own, and pandas' index."""
    match document:
        case {"columns": list(names), "data": [list(), *_] as rows} if len({*names}) == len(names):
            return [dict(zip(names, row, strict=True)) for row in rows], []
        case {"schema": {"primaryKey": list(index)}, "data": rows}:
            return rows, index
        case dict():
            match [value for value in document.values() if value and isinstance(value, list)]:
                case [[dict(), *_] as rows]:
                    return rows, []
    return document, []


def _records(chunk: bytes, first_line: int, source: str) -> tuple[list[dict[str, Any]], list[int]]:
    records, lines = [], []
    for line, text in enumerate(chunk.split(b"\n"), first_line):
        if text.strip():
            try:
                record = json.loads(text)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise FitlineError(f"Line {line} of {source} is not a JSON object. Mend or remove it.")
            records.append(record)
            lines.append(line)
    return records, lines


class JsonLinesTable(StreamedTable):
    def __init__(self, file: TextFile, head: MemoryTable) -> None:
        super().__init__(head.names, head.options, replace(head.origin, lines=None))
        self._file = file
        self._head = head

    def stored(self, name: str) -> Stored:
        return self._head.stored(name)

    def loads(self, wanted: Wanted) -> Iterator[Load]:
        for chunk, _ in self._file.chunks():
            yield partial(self._load, wanted, chunk, self._file.share_read)

    def _load(self, wanted: Wanted, chunk: bytes, share: float | None) -> Piece:
        import polars as pl

        lines = count_lines(chunk)
        typed = {name: pl.Float64 if kind is Kind.NUMBER else pl.String for name, kind in wanted.items()}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(b" " + chunk, schema=typed)
            # polars spells a boolean as the text "true", so it cannot read a chunk that has both.
            quoted = pl.String in frame.dtypes and (b'"true"' in chunk or b'"false"' in chunk)
            if frame.height == lines and not (quoted and _BOOLEAN.search(chunk)):
                frame.columns = [str(place) for place in range(frame.width)]
                frame = frame if quoted else frame.with_columns(pl.col(pl.String).replace(_TRUTHS))
                return Piece(frame, lines, share=share)
        try:
            records, offsets = _records(chunk, 0, self.source)
        except FitlineError:
            return Piece(pl.DataFrame(), 0, fail=lambda line: _records(chunk, line, self.source))
        cells = [pl.Series(name, [record.get(name) for record in records], pl.Object) for name in wanted]
        return Piece(pl.DataFrame(cells), lines, np.array(offsets, int), share)
