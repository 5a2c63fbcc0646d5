"""Writing a long table, a frame at a time, as CSV, Parquet or xlsx."""

import io
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl

from fitline.atomic import replacing
from fitline.console import printable
from fitline.document.csv_text import inert_frame
from fitline.document.workbook import MAX_ROWS, MAX_TEXT, Sheet, new_book
from fitline.errors import FitlineError

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_DIGITS = MAX_ROWS, 16_384, 15


def table_format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise FitlineError(f"Cannot write {path}. End its name with .csv, .parquet or .xlsx.")
    return suffix


def write_table(frames: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> None:
    """The file appears only once all the frames are in it."""
    write = _WRITERS[table_format(path)]
    with replacing(path) as scratch:
        write(frames, scratch)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With text in the place of what a cell cannot hold."""

    def flat(column: pl.Series) -> pl.Series:
        if not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration, pl.Object)):
            return column
        return pl.Series(column.name, [None if v is None else str(v) for v in column.to_list()], pl.String)

    return pl.DataFrame([flat(column) for column in frame])


def write_csv(frames: Iterable[pl.DataFrame], stream: IO[bytes], terminal: bool = False) -> None:
    for place, frame in enumerate(frames):
        inert_frame(_flat(frame)).write_csv(text := io.BytesIO(), include_header=not place)
        if terminal:
            stream.write("\n".join(map(printable, text.getvalue().decode().split("\n"))).encode())
        else:
            stream.write(text.getbuffer())


def _csv(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as stream:
        write_csv(frames, stream)


def _parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    # polars streams from files, and cannot be handed frames one by one.
    with tempfile.TemporaryDirectory(prefix=".fitline-", dir=path.parent) as folder:
        parts = []
        for place, frame in enumerate(frames):
            parts.append(Path(folder, f"{place}.arrow"))
            frame.write_ipc(parts[-1])
        try:
            pl.scan_ipc(parts, glob=False, hive_partitioning=False).sink_parquet(path)
        except pl.exceptions.ComputeError as error:  # This is how polars reports a full disk.
            raise OSError(str(error).rpartition("IO error: ")[2]) from None


def _xlsx(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with new_book(path) as book:
        sheet = Sheet(book, "predictions")
        for frame in map(_flat, frames):
            check_fits_a_sheet(max(sheet.row - 1, 0) + frame.height, frame.width)
            sheet.append({column.name: _values(column) for column in frame})


def check_fits_a_sheet(rows: int, columns: int) -> None:
    if rows >= _SHEET_ROWS or columns > _SHEET_COLUMNS:
        raise FitlineError(
            f"A worksheet holds at most {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns. "
            "Write .csv or .parquet."
        )


def _values(column: pl.Series) -> list[Any]:
    """A column's cells: as text, if a worksheet's numbers or dates would change any of them."""
    name, column, dtype = column.name, column.alias(""), column.dtype
    if dtype in (pl.Boolean, pl.Float64):
        return column.to_list()
    if dtype in (pl.Date, pl.Datetime) and not (column.dt.year() < 1900).any():
        return column.to_list()
    texts = column.cast(pl.String)
    if dtype.is_numeric():
        significant = texts if dtype.is_integer() else texts.str.strip_chars("-0.")
        if not (significant.str.count_matches(r"\d") > _CELL_DIGITS).any():
            return texts.cast(float).to_list()
    if (texts.str.len_chars() > MAX_TEXT).any():
        raise FitlineError(
            f"Column {name!r} has text of over {MAX_TEXT:,} characters, which is more than a "
            "worksheet's cell holds. Write .csv or .parquet."
        )
    return texts.to_list()


_WRITERS = {".csv": _csv, ".parquet": _parquet, ".xlsx": _xlsx}
