"""Where a table came from, for messages and notes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitline.tables.batch import Array


@dataclass(frozen=True)
class Origin:
    source: str = ""
    paths: Sequence[Path] = ()
    notes: Sequence[str] = ()
    row_name_columns: Sequence[str] = ()
    typed: bool = True
    """False for text files and spreadsheets, whose cells people type."""
    sep: str | None = None
    row_word: str = "row"
    first_row: int = 0
    lines: Sequence[int] | None = None
    """Each row's line or spreadsheet row, where they are known."""

    def row_numbers(self, positions: Array) -> Array:
        return positions + self.first_row if self.lines is None else np.asarray(self.lines, int)[positions]

    def describe_row(self, position: int) -> str:
        number = self.row_numbers(np.array([position]))[0]
        return (
            f"{self.row_word} {number} of {self.source}" if self.source else f"row {number} (counting from 0)"
        )


IN_MEMORY = Origin()
