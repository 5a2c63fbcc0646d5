"""How a column was read. A model keeps this, and reads new data the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from fitline.data.options import ReadOptions
from fitline.errors import FitlineError


@dataclass(frozen=True)
class ColumnReading:
    """The fields are keys of the model file, and hold only what JSON can."""

    missing: tuple[str, ...] = ()
    """The further cells that meant a missing value."""
    decimal: str | None = None
    date_order: str | None = None
    unit: str = ""
    """The currency or unit written beside the numbers."""
    magnitudes: bool = False
    """Whether K, M and B stood for thousands, millions and billions."""
    footnotes: str = ""
    sep: str | None = None
    """The separator of the file in which `decimal` held."""
    not_missing: tuple[str, ...] = ()
    """Cells such as NA that were levels."""
    numerals: tuple[str, ...] = ()
    """The levels that are numbers, as they were spelt, if any has a decimal mark."""
    numeric_levels: bool = False
    """Whether the levels were stored as numbers, and so had no spelling."""

    @property
    def screens_numbers(self) -> bool:
        """Whether even stored numbers have to be looked at."""
        return bool(self.missing) or self.unit == "%"

    def applied_to(self, options: ReadOptions) -> ReadOptions:
        """The options, with what they leave unsaid of missing cells and footnotes filled in from this."""
        if not (self.missing or self.not_missing or self.footnotes):
            return options
        kept = tuple(cell for cell in self.missing if cell not in options.not_missing)
        return replace(
            options,
            missing=options.missing or kept,
            not_missing=options.not_missing or self.not_missing,
            footnotes=options.footnotes or self.footnotes,
        )


Readings: TypeAlias = Mapping[str, ColumnReading]
NOTHING = ColumnReading()


class UnsettledError(FitlineError):
    """A cell that the rows seen so far do not account for. The pass consults the rest, and starts again."""

    table: Any = None
    """The table that can settle it. A copy sent to another process has none."""

    def __init__(self, column: str, levels: bool = False) -> None:
        super().__init__(
            f"Column {column!r} is not written alike throughout. "
            "Say how to read it with --decimal or --date-order (decimal= or date_order= in Python)."
        )
        self.column, self.levels = column, levels

    def __reduce__(self) -> tuple[Any, ...]:
        return UnsettledError, (self.column, self.levels)
