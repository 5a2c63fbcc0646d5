"""The tables that describe some columns."""

import math
from collections.abc import Sequence

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.diagnostics.columns import MOST_LEVELS, ColumnSummary
from fitline.document import numbers
from fitline.document.model import Grid, Histogram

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
    if column.kind is Kind.DATE and not math.isnan(value):
        unit = "D" if span > 7 else "s"
        return f"{numbers.brief(value, 4)} days" if statistic == "sd" else date_text(value, unit)
    # Enough digits to tell the values apart, however far from zero they lie.
    apart = statistic != "sd" and 0 < span < math.inf and 0 < abs(value) < math.inf
    offset = math.log10(abs(value)) - math.log10(span) if apart else 0.0
    return numbers.brief(value, min(15, max(5, math.ceil(offset) + 4)))


def _levels(column: ColumnSummary, most: int | None = None, width: int = 200) -> list[str]:
    if column.distinct is None:
        return [f"over {MOST_LEVELS:,}", ""]
    shown = (
        f"{name[:width]}{'…' * (len(name) > width)} ({count:,})" for name, count in column.commonest[:most]
    )
    return [numbers.fixed(column.distinct, 0), ", ".join(shown)]


def distribution_grids(columns: Sequence[ColumnSummary]) -> list[Grid]:
    """As `column_grids`, for a page: a histogram takes the place of the quartiles."""
    shown = [statistic for statistic in STATISTICS if not statistic.endswith("quartile")]
    measured = [
        [column.name, Histogram.of(column.heights.tolist()), *(_cell(column, one) for one in shown)]
        for column in columns
        if column.kind is not Kind.TEXT
    ]
    texts = [[column.name, *_levels(column)] for column in columns if column.kind is Kind.TEXT]
    grids = [
        Grid(["Column", "Distribution", "Mean", "Std. dev.", "Least", "Median", "Greatest"], measured, 2),
        Grid(["Column", "Levels", "Commonest (rows)"], texts),
    ]
    return [grid for grid in grids if grid.rows]


def column_grids(columns: Sequence[ColumnSummary]) -> list[Grid]:
    """A table for each kind of column that there is."""
    figures = ["column", "type", "missing", "mean", "sd", "min", "25%", "median", "75%", "max"]
    rows: dict[Kind, list[list[str]]] = {Kind.NUMBER: [], Kind.DATE: [], Kind.TEXT: []}
    for column in columns:
        row = [column.name, column.kind.value]
        if column.kind is Kind.TEXT:
            row += [numbers.fixed(column.missing, 0), *_levels(column, 3, 20)]
        else:  # A terminal has no room for separators of thousands.
            row += [f"{column.missing:,}", *(_cell(column, one).replace(",", "") for one in STATISTICS)]
        rows[column.kind].append(row)
    texts = [*figures[:3], "levels", "commonest"]
    return [Grid(texts if kind is Kind.TEXT else figures, own, 2) for kind, own in rows.items() if own]


def correlation_grid(names: Sequence[str], correlations: Array, width: float = 90) -> Grid:
    """The matrix below its diagonal or, if that would be too wide to read, its strongest pairs."""
    if len(names) <= _MOST_IN_MATRIX and sum(max(5, len(name)) + 2 for name in names) <= width:
        rows = [
            [name, *(numbers.fixed(r, 2) if at < row else "" for at, r in enumerate(correlations[row, :-1]))]
            for row, name in enumerate(names)
        ]
        return Grid(["", *names[:-1]], rows[1:], shaded=True)
    first, second = np.triu_indices(len(names), 1)
    values = correlations[first, second]
    strongest = np.argsort(-np.abs(values), kind="stable")[:_PAIRS_LISTED]
    rows = [[names[first[at]], names[second[at]], numbers.fixed(values[at], 2)] for at in strongest]
    return Grid(["The strongest pairs", "", "r"], rows, 2, shaded=True)
