"""Parsing one chunk of delimited text with polars, and noticing when that cannot be trusted."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.data.cleaning.numerals import is_missing_number
from fitline.data.files.text import count_byte, count_lines
from fitline.data.streamed import Piece

Marks: TypeAlias = Mapping[int, str | None]
"""The columns to parse as numbers, by place, each with its decimal mark if that is known."""

_HIDDEN_POINT = "\x1f"


class Scanner:
    """It learns which columns polars cannot read as numbers, to spare later chunks a failed try."""

    def __init__(self, sep: str, width: int, missing: tuple[str, ...]) -> None:
        self._sep = sep
        self._width = width
        self._missing = missing
        self._untidy: set[int] = set()
        self._markers: dict[int, str] = {}

    def piece(self, chunk: bytes, places: list[int], marks: Marks) -> Piece | None:
        """The columns at these places, as numbers or else as text; None if the chunk needs a closer look."""
        import polars as pl

        if b'"' in chunk and self._sep != " " and b" " in chunk:
            chunk = chunk.replace(f'{self._sep} "'.encode(), f'{self._sep}"'.encode())
        marks = {place: mark for place, mark in marks.items() if place not in self._untidy}
        for tried in (marks, {}) if marks else ({},):
            try:
                piece = self._checked(chunk, places, tried)
            except pl.exceptions.PolarsError:
                continue
            if piece and not tried:
                for place, mark in marks.items():
                    self._learn(place, mark, piece.frame[str(place)].drop_nulls())
            return piece
        return None

    def _learn(self, place: int, mark: str | None, cells: Any) -> None:
        digits = cells.str.replace(",", ".", literal=True) if mark == "," else cells
        unread = cells.filter(digits.cast(float, strict=False).is_null())
        if not len(unread):
            return
        marker = self._markers.get(place, unread[0])
        is_missing = marker != "." and (is_missing_number(marker) or marker in self._missing)
        if is_missing and (unread == marker).all():
            self._markers = {**self._markers, place: marker}
        else:
            self._untidy.add(place)

    def _checked(self, chunk: bytes, places: list[int], marks: Marks) -> Piece | None:
        import polars as pl

        *columns, too_long, too_short = self._scan(chunk, places, marks).get_columns()
        rows = pl.DataFrame(columns)
        lines = count_lines(chunk) if b'"' in chunk else rows.height
        if count_byte(chunk, "\r") > lines:
            # Python's csv module doubles the carriage return on Windows.
            mended = chunk.replace(b"\r\r\n", b"\n\n")
            return self._checked(mended, places, marks) if len(mended) < len(chunk) else None
        if too_long.any():
            return None
        if lines == rows.height and not _may_have_blank_rows(columns):
            return None if too_short.any() else Piece(rows, lines)
        offsets, filled = _records(chunk, self._sep)
        if len(offsets) != rows.height or too_short.filter(filled).any():
            return None
        return Piece(rows.filter(filled), lines, offsets[filled])

    def _scan(self, chunk: bytes, places: list[int], marks: Marks) -> Any:
        """The wanted columns, then which rows are too long and which too short."""
        import polars as pl

        comma = "," in marks.values()
        numbers = {
            p: pl.Float64 if mark else pl.Int64 for p, mark in marks.items() if mark != "." or not comma
        }
        # Two spare columns catch rows that are too long, which polars overlooks unless it reads them all.
        names = [str(place) for place in range(self._width + 2)]
        columns = {place: pl.col(names[place]) for place in places}
        if comma and b"." in chunk:
            # Told of decimal commas, polars still takes 1.234 for a fraction, so points are hidden from it.
            chunk = chunk.replace(b".", _HIDDEN_POINT.encode())
            for place in columns.keys() - numbers:
                columns[place] = columns[place].str.replace_all(_HIDDEN_POINT, ".", literal=True)
        frame = pl.scan_csv(
            f"{self._sep.join(names)}\n".encode() + chunk,
            separator=self._sep,
            schema={name: numbers.get(place, pl.String) for place, name in enumerate(names)},
            decimal_comma=comma,
            null_values={names[p]: word for p, word in self._markers.items() if p in numbers} or None,
        )
        too_long = pl.any_horizontal(pl.col(names[-2:]).str.len_bytes() > 0)
        too_short = pl.col(names[-3]).is_null() if self._sep == " " else pl.lit(False)
        return frame.select(*columns.values(), too_long=too_long, too_short=too_short).collect()


def _may_have_blank_rows(columns: list[Any]) -> bool:
    blank = None
    for column in sorted(columns, key=lambda column: not column.dtype.is_numeric()):
        if column.dtype.is_numeric() and not column.has_nulls():
            return False
        empty = column.is_null() if column.dtype.is_numeric() else (column < "!").fill_null(True)
        blank = empty if blank is None else blank & empty
        if not blank.any():
            return False
    return True


def _records(chunk: bytes, sep: str) -> tuple[Array, Array]:
    """The line on which each record starts, and whether it holds anything."""
    codes = np.frombuffer(chunk if chunk.endswith(b"\n") else chunk + b"\n", np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    closing = np.flatnonzero(np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0)
    starts = np.append(0, ends[closing] + 1)[:-1]
    content = (codes > ord(" ")) & (codes != ord(sep)) & (codes != ord('"'))
    return np.append(0, closing + 1)[:-1], np.logical_or.reduceat(content, starts)
