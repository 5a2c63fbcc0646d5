"""How large a file's parts may be. Rows are not limited."""

from fitline.errors import FitlineError

MOST_COLUMNS = 100_000
LONGEST_LINE = 16 << 20
LARGEST_UNPACKED = 1 << 30
"""Bytes, for the formats that must be read whole: workbooks, Stata, SPSS and JSON arrays."""
MOST_CELLS = 30_000_000
"""Rows times columns, empty cells included, for those formats."""


def check_limit(source: str, what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise FitlineError(f"{source} is past the limit of {limit:,} {what}. {remedy}")


def check_columns(source: str, count: int) -> None:
    check_limit(source, "columns", count, MOST_COLUMNS, "Check its separator and line ends.")


def check_cells(source: str, rows: int, columns: int) -> None:
    check_columns(source, columns)
    remedy = "Delete stray cells far from the table, or save it as CSV or Parquet."
    check_limit(source, "cells, rows times columns", rows * columns, MOST_CELLS, remedy)


def check_unpacked(source: str, size: int) -> None:
    check_limit(source, "bytes unpacked", size, LARGEST_UNPACKED, "Save it as CSV or Parquet.")
