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
