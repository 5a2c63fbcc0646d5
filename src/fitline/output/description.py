"""The tables that describe some columns."""

import math
from collections.abc import Sequence

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.document import numbers
from fitline.document.parts import Grid
from fitline.inference.summaries import MOST_LEVELS, ColumnSummary

STATISTICS = ("mean", "sd", "minimum", "lower_quartile", "median", "upper_quartile", "maximum")
_MOST_IN_MATRIX, _PAIRS_LISTED = 12, 15


def date_text(days: float, unit: str = "s") -> str:
    """
    >>> date_text(365), date_text(0.5), date_text(0.5, "D")
    ('1971-01-01', '1970-01-01T12:00:00', '1970-01-01')
    """
    moment = np.datetime64(round(days * 86400), "s").astype(f"M8[{unit}]")
    return str(moment).removesuffix("T00:00:00")


def _cell(column: ColumnSummary, statistic: str) -> str:
    value, span = getattr(column, statistic), column.maximum - column.minimum
    if math.isnan(value):
        return numbers.UNDEFINED
    if statistic == "sd":
        return numbers.number(value, 5) + " days" * (column.kind is Kind.DATE)
    if column.kind is Kind.DATE:
        return date_text(value, "D" if span > 7 else "m")
    # Enough digits to tell the values apart, however far from zero they lie, and all of a whole part.
    size = math.log10(abs(value)) if 0 < abs(value) < math.inf else 0.0
    offset = size - math.log10(span) if 0 < span < math.inf else 0.0
    return numbers.number(value, min(15, max(5, math.ceil(offset) + 4, int(size) + 1 if size < 10 else 0)))


def _levels(column: ColumnSummary) -> list[str]:
    if column.distinct is None:
        return [f"over {MOST_LEVELS:,}", ""]
    shown = (f"{level[:20]}{'…' * (len(level) > 20)} ({count:,})" for level, count in column.commonest[:3])
    return [f"{column.distinct:,}", ", ".join(shown)]


def column_grids(columns: Sequence[ColumnSummary]) -> list[Grid]:
    """A table for each kind of column that there is."""
    grids = []
    for kind in (Kind.NUMBER, Kind.DATE, Kind.TEXT):
        text = kind is Kind.TEXT
        rows = [
            [column.name, kind.value, f"{column.missing:,}"]
            + (_levels(column) if text else [_cell(column, statistic) for statistic in STATISTICS])
            for column in columns
            if column.kind is kind
        ]
        headers = ["levels", "commonest"] if text else ["mean", "sd", "min", "25%", "median", "75%", "max"]
        grids += [Grid(["column", "type", "missing", *headers], rows, 2)] * bool(rows)
    return grids


def correlation_grid(names: Sequence[str], correlations: Array) -> Grid:
    """The matrix, or if that would be too wide to read, its strongest pairs."""
    if len(names) <= _MOST_IN_MATRIX and sum(max(5, len(name)) + 2 for name in names) <= 90:
        rows = [[name, *map(numbers.decimals, row)] for name, row in zip(names, correlations, strict=True)]
        return Grid(["", *names], rows)
    first, second = np.triu_indices(len(names), 1)
    values = correlations[first, second]
    strongest = np.argsort(-np.abs(values), kind="stable")[:_PAIRS_LISTED]
    rows = [[names[first[at]], names[second[at]], numbers.decimals(values[at])] for at in strongest]
    return Grid(["strongest pairs", "", "r"], rows, 2)
