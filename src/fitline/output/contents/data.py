"""The report's account of the data: only of the rows and columns that the model used."""

import re

import numpy as np

from fitline.data.batch import Kind
from fitline.document import cells
from fitline.document.parts import Bullets
from fitline.errors import listing
from fitline.inference.summaries import ColumnSummary
from fitline.models.describe import Description
from fitline.models.fit import Fit
from fitline.output.description import date_text
from fitline.output.report.content import Block, Cell, Correlation, Facts, Histogram, Table

_MOST_IN_MATRIX = 12
_MOST_PAIRS = 10
# A note on skipped lines quotes them, and so the totals of columns that the model does not use.
_QUOTED_LINE = re.compile(r"""(Skipped [^:]*): ['"].*""", re.DOTALL)


def provenance(fit: Fit) -> list[Block]:
    source = [("Source", fit.table.source)] if fit.table and fit.table.source else []
    aliased = [("Aliased", listing(fit.aliased, 20))] if fit.aliased else []
    notes = [
        _QUOTED_LINE.sub(r"\1.", note)
        for note in fit.notes
        if note not in (*fit.goodness.notes, *fit.covariance.notes)
    ]
    return [Facts([*source, *fit._data_facts().pairs, *aliased]), *([Bullets(notes)] if notes else [])]


def _measured_row(column: ColumnSummary) -> list[Cell]:
    places = (column.mean, column.minimum, column.median, column.maximum)
    # A large offset must not round the whole range to one figure.
    offset = abs(column.mean) / column.sd if column.sd > 0 else 0.0
    digits = int(np.clip(2 + np.ceil(np.log10(max(offset, 1.0))), 4, 15))
    mean, *rest = (
        date_text(value, "D" if column.sd > 3 else "s")
        if column.kind is Kind.DATE
        else cells.brief(value, digits)
        for value in places
    )
    return [column.name, Histogram(column.heights.tolist()), mean, cells.brief(column.sd, 4), *rest]


def _text_row(column: ColumnSummary) -> list[Cell]:
    commonest = ", ".join(f"{level} ({count:,})" for level, count in column.commonest)
    levels = "many" if column.distinct is None else cells.fixed(column.distinct, 0)
    return [column.name, levels, commonest]


def distributions(fit: Fit, description: Description) -> list[Block]:
    columns = description.columns
    blocks: list[Block] = []
    if measured := [_measured_row(column) for column in columns if column.kind is not Kind.TEXT]:
        blocks.append(
            Table(["Column", "Distribution", "Mean", "Std. dev.", "Least", "Median", "Greatest"], measured)
        )
    if texts := [_text_row(column) for column in columns if column.kind is Kind.TEXT]:
        blocks.append(Table(["Column", "Levels", "Commonest (rows)"], texts))
    notes = [
        *description.notes,
        *["Each row counts once here, whatever its weight."] * bool(fit.selection.weights),
    ]
    return blocks + ([Bullets(notes)] if notes else [])


def _correlation(value: float) -> Correlation:
    return Correlation(**vars(cells.fixed(value, 2)))


def correlations(description: Description) -> list[Block]:
    """The whole matrix while it can be read, and else the strongest pairs."""
    names, matrix = description.correlated, description.correlations
    if len(names) < 2:
        return []
    if len(names) <= _MOST_IN_MATRIX:
        rows: list[list[Cell]] = [
            [names[row], *map(_correlation, matrix[row, :row].tolist()), *[""] * (len(names) - 1 - row)]
            for row in range(1, len(names))
        ]
        return [Table(["", *names[:-1]], rows)]
    first, second = np.triu_indices(len(names), 1)
    strongest = np.argsort(-np.abs(matrix[first, second]), kind="stable")[:_MOST_PAIRS]
    rows = [
        [names[i], names[j], _correlation(matrix[i, j])]
        for i, j in zip(first[strongest], second[strongest], strict=True)
    ]
    return [
        f"The strongest pairs among {len(names):,} columns.",
        Table(["Column", "With", "Correlation"], rows),
    ]
