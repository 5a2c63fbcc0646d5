"""How a column was read. A model keeps this, and reads new data the same way."""

from dataclasses import dataclass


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
