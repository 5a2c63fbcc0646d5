"""Whether a factor names the units of a panel, where nobody has said."""

from contextlib import closing, suppress
from typing import Any

import numpy as np

from fitline.data.batch import Array, Coded, Kind, is_missing
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.roles import says_calendar

_FIRST_ROWS = 100_000
_AT_EACH_END = 16
"""Of a wide table's columns, these may hold the times: keys come first or last."""


def names_units(table: Table, factor: str) -> bool:
    """Months and years are laid out just as units and times are, so only their names tell them apart."""
    if says_calendar(factor):
        return False
    units = _first_codes(table, factor, Kind.TEXT)
    known = units[units >= 0]
    if (levels := len(np.unique(known))) > 2 and np.count_nonzero(np.diff(known)) == levels - 1:
        return True
    for name in dict.fromkeys(
        [*table.names[:_AT_EACH_END], *table.names[-_AT_EACH_END:], *table.index_names]
    ):
        with suppress(FitlineError):  # A column that cannot be read is no clock.
            if name not in getattr(table, "lags", ()) and _is_shared_clock(
                units, _first_codes(table, name, table.kind(name))
            ):
                return True
    return False


def _first_codes(table: Table, name: str, kind: Kind) -> Array:
    """Equal where the first rows' values are, and -1 for a gap."""
    columns: Any = table.map({name: kind}, lambda batch: batch.column(name), _FIRST_ROWS)
    with closing(columns):
        column = next(columns, np.zeros(0))
    codes = column.codes if isinstance(column, Coded) else np.unique(column, return_inverse=True)[1]
    return np.where(is_missing(column), -1, codes).astype(np.int64)


def _is_shared_clock(units: Array, times: Array) -> bool:
    """Whether no unit has a time twice, though many times come twice. The shorter of the two counts."""
    units, times = units[: len(times)], times[: len(units)]
    known = (units >= 0) & (times >= 0)
    units, times, rows = units[known], times[known], int(known.sum())
    if not rows or len(np.unique(times)) > 0.8 * rows:
        return False
    return len(np.unique(units * (times.max() + 1) + times)) == rows
