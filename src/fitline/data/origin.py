"""Where a table came from, for messages and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.records import record

if TYPE_CHECKING:
    from pathlib import Path


class Stamp(NamedTuple):
    """A file's size and time of last change."""

    path: "Path"
    state: tuple[int, int] | None

    @classmethod
    def of(cls, path: "Path") -> "Stamp":
        try:
            status = path.stat()
        except OSError:
            return cls(path, None)
        return cls(path, (status.st_size, status.st_mtime_ns))


@record
class Provenance:
    source: str = ""
    paths: Sequence["Path"] = ()
    notes: Sequence[str] = ()
    remarks: Mapping[str, str] = field(default_factory=dict)
    """Notes that matter only if their column is used."""
    units: Mapping[str, str] = field(default_factory=dict)
    """What a row of units says of each column."""
    row_name_columns: Sequence[str] = ()
    typed: bool = True
    """False for text files and spreadsheets, whose cells people type."""
    sep: str | None = None
    row_word: str = "row"
    first_row: int = 0
    lines: Sequence[int] | Array | None = None
    """Each row's line or spreadsheet row, where they are known."""
    stamps: Sequence[Stamp] = ()
    copy: object = None
    """The temporary file that is read, which lasts as long as this does."""

    def check_unchanged(self) -> None:
        for path, state in self.stamps:
            if state != Stamp.of(path).state:
                raise FitlineError(
                    f"{path} has changed or gone since it was first read. Fit the model again."
                )

    def row_numbers(self, positions: Array) -> Array:
        return positions + self.first_row if self.lines is None else np.asarray(self.lines, int)[positions]


IN_MEMORY = Provenance()
