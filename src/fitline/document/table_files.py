"""Writing a long table, a frame at a time, as CSV, Parquet or xlsx."""

import io
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import polars as pl

from fitline.atomic import replacing
from fitline.document.csv_text import inert_frame
from fitline.document.parts import printable
from fitline.errors import FitlineError

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_WHOLE_IN_A_CELL = 10**15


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
        pl.scan_ipc(parts, glob=False, hive_partitioning=False).sink_parquet(path)


def _xlsx(frames: Iterable[pl.DataFrame], path: Path) -> None:
    from xlsxwriter import Workbook

    with tempfile.TemporaryDirectory() as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        with Workbook(path, options | {"nan_inf_to_errors": True, "remove_timezone": True}) as book:
            sheet, row = book.add_worksheet("predictions"), 0
            for frame in map(_flat, frames):
                check_fits_a_sheet(max(row - 1, 0) + frame.height, frame.width)
                if not row:
                    _write_header(book, sheet, frame.schema)
                    row = 1
                writers, columns = zip(*(_cells(book, sheet, column) for column in frame), strict=True)
                for values in zip(*columns, strict=True):
                    for place, value in enumerate(values):
                        if value is not None:
                            writers[place](row, place, value)
                    row += 1


def check_fits_a_sheet(rows: int, columns: int) -> None:
    if rows >= _SHEET_ROWS or columns > _SHEET_COLUMNS:
        raise FitlineError(
            f"A worksheet holds at most {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns. "
            "Write .csv or .parquet."
        )


def _write_header(book: Any, sheet: Any, schema: pl.Schema) -> None:
    bold = book.add_format({"bold": True})
    sheet.freeze_panes(1, 0)
    for place, (name, dtype) in enumerate(schema.items()):
        sheet.set_column(place, place, min(40, max(20 if dtype == pl.Datetime else 12, len(name) + 2)))
        sheet.write_string(0, place, name, bold)


def _cells(book: Any, sheet: Any, column: pl.Series) -> tuple[Callable[[int, int, Any], Any], list[Any]]:
    """How to write a column's cells, and their values. Text is only ever written as a string."""
    name, column, dtype = column.name, column.alias(""), column.dtype
    if dtype == pl.Boolean:
        return sheet.write_boolean, column.to_list()
    if dtype in (pl.Date, pl.Datetime) and not (column.dt.year() < 1900).any():
        shown = book.add_format({"num_format": "yyyy-mm-dd" + " hh:mm:ss" * (dtype != pl.Date)})
        return lambda row, place, value: sheet.write_datetime(row, place, value, shown), column.to_list()
    if dtype.is_numeric() and not (
        dtype.is_integer() and (column.cast(float).abs() >= _WHOLE_IN_A_CELL).any()
    ):
        return sheet.write_number, column.cast(float).fill_nan(None).to_list()
    texts = column.cast(pl.String)
    if (texts.str.len_chars() > _CELL_CHARACTERS).any():
        raise FitlineError(
            f"Column {name!r} has text of over {_CELL_CHARACTERS:,} characters, which is more than a "
            "worksheet's cell holds. Write .csv or .parquet."
        )
    return sheet.write_string, texts.to_list()


_WRITERS = {".csv": _csv, ".parquet": _parquet, ".xlsx": _xlsx}
