"""Where a table came from, for messages and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError


class Stamp(NamedTuple):
    """A file's size and time of last change."""

    path: Path
    state: tuple[int, int] | None

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        try:
            status = path.stat()
        except OSError:
            return cls(path, None)
        return cls(path, (status.st_size, status.st_mtime_ns))

    def check(self) -> None:
        if self != Stamp.of(self.path):
            raise FitlineError(
                f"{self.path} has changed or gone since it was first read. Fit the model again."
            )


class _Holder:
    """Keeps a temporary file open. A copy sent to another process does not own it."""

    def __init__(self, file: Any = None) -> None:
        self._file = file

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Holder, ()

    def __del__(self) -> None:
        if self._file:
            self._file.close()


@dataclass(frozen=True)
class Provenance:
    source: str = ""
    paths: Sequence[Path] = ()
    notes: Sequence[str] = ()
    remarks: Mapping[str, str] = field(default_factory=dict)
    """Notes that matter only if their column is used."""
    row_name_columns: Sequence[str] = ()
    typed: bool = True
    """False for text files and spreadsheets, whose cells people type."""
    sep: str | None = None
    row_word: str = "row"
    first_row: int = 0
    lines: Sequence[int] | Array | None = None
    """Each row's line or spreadsheet row, where they are known."""
    stamps: Sequence[Stamp] = ()
    spool: _Holder | None = None

    def holding(self, spool: Any) -> "Provenance":
        return replace(self, spool=_Holder(spool)) if spool else self

    def row_numbers(self, positions: Array) -> Array:
        return positions + self.first_row if self.lines is None else np.asarray(self.lines, int)[positions]


IN_MEMORY = Provenance()
