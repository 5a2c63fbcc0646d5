"""Cells in their plainest form, and how a column of them is written."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.cleaning.dates import moment
from fitline.records import record


def plain_cell(cell: Any) -> str | float | bool | datetime | None:
    """A cell of any type as trimmed text, a number, a truth value, a time or nothing."""
    if isinstance(cell, str):
        return cell.strip().strip("\0\u200b\u200e\u200f\u202a\u202c\ufeff")
    if cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, timedelta | np.timedelta64):
        return plain_cell(np.timedelta64(cell) / np.timedelta64(1, "D"))
    if isinstance(cell, float | int | np.integer | np.floating):
        return cell if cell == cell else None  # type: ignore[return-value]
    if isinstance(cell, np.datetime64):
        return plain_cell(cell.astype("M8[us]").item())
    if isinstance(cell, date):
        return moment(cell)
    if isinstance(cell, Decimal) or hasattr(cell, "denominator"):
        # A whole number stays one, since a long ID would be rounded.
        number = float(cell)
        return int(cell) if number.is_integer() and cell == int(cell) else plain_cell(number)
    return plain_cell(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))


@record
class Spelling:
    """How to read one column's cells. A choice of None is open: a cell that needs it cannot be read."""

    kind: Kind
    decimal: str | None = "."
    unit: str = ""
    currency: str = ""
    date_order: str | None = None
    notes: tuple[str, ...] = ()
    magnitudes: bool = False
    commas_open: bool = False
    """Whether a point is only presumed, so that 1,234 could still be either."""
    stores_fractions: bool = False
    """Whether the text 10% may stand among stored numbers such as 0.05."""
    fractions_only: bool = False
    """Whether these bare numbers stand for what were percentages elsewhere."""
    footnotes: str = ""
    """The letters after some of the numbers, if they could mark footnotes."""
    marks: str = ""
    """The decimal marks that some cell is sure of."""
    two_way: bool = False
    """Whether some cell, like 1,234, could be read with either."""
    half_converted: bool = False
    """Whether the stored dates among its text may have day and month swapped."""
    only_zeros: bool = False
    """Whether no cell could show a unit."""

    @property
    def full_unit(self) -> str:
        return self.currency + self.unit

    @property
    def are_bare_numbers(self) -> bool:
        return self.kind is Kind.NUMBER and not self.full_unit

    def keeps_values_of(self, old: "Spelling") -> bool:
        """Whether the cells that `old` could read still mean the same."""
        return (
            old.date_order in (None, self.date_order)
            and (old.decimal in (None, self.decimal) or not self.two_way)
            and not (old.unit and self.magnitudes)
        )
