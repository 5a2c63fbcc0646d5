"""`fitline.describe`: a first look at a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.names import match_name
from fitline.data.options import ReadKeywords
from fitline.data.source import open_table
from fitline.data.table import Table
from fitline.diagnostics.columns import MOST_CORRELATED, ColumnPass, ColumnSummary, ColumnSums
from fitline.document import numbers
from fitline.document.model import Heading, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import FitlineError, check_choice, one_or_more
from fitline.formula.census import stray_cells
from fitline.formula.row_expression import RowExpression
from fitline.formula.row_options import where_for
from fitline.formula.selection import Selection
from fitline.output.description import STATISTICS, column_grids, correlation_grid, date_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_DRAWN, _CELLS_DRAWN = 100_000, 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Description(Printable):
    """What `fitline.describe` returns. Print it, plot it, or index it by a column's name."""

    rows: int
    columns: Sequence[ColumnSummary]
    correlated: Sequence[str]
    correlations: Array
    """Pearson's, between the `correlated` columns, each on the rows where both are present."""
    drawn: Array
    """The rows for the plot of pairs (correlated columns x rows): a sample, if they are many."""
    notes: Sequence[str]

    def __getitem__(self, name: str) -> ColumnSummary:
        names = [column.name for column in self.columns]
        return self.columns[names.index(name if name in names else match_name(name, names))]

    def to_dict(self) -> dict[str, Any]:
        """The same as `fitline describe --json`.

        >>> import fitline
        >>> fitline.describe("example:auto_insurance").to_dict()["columns"][0]["median"]
        14.0
        """
        return numbers.plain(
            {
                "rows": self.rows,
                "columns": [_as_dict(column) for column in self.columns],
                "correlations": {
                    name: dict(zip(self.correlated, row, strict=True))
                    for name, row in zip(self.correlated, self.correlations.tolist(), strict=True)
                },
                "notes": self.notes,
            }
        )

    def plot(self, kind: str = "all", *, ax: Any = None) -> "Figure":
        """The "distributions", the "pairs" or the "correlations"; or "all" of them, which takes no `ax`.

        >>> import fitline
        >>> fitline.describe("example:auto_insurance").plot("pairs").axes[0].get_xlabel()
        'X'
        """
        from fitline.output.plots import overview

        check_choice("The kind of plot", kind, ("all", "distributions", "pairs", "correlations"))
        if kind == "distributions" or (kind == "all" and (len(self.correlated) < 2 or ax is not None)):
            return overview.distributions_plot(ax, self.columns)
        if len(self.correlated) < 2:
            raise FitlineError(f'A plot of {kind} needs two numeric columns. Ask for "distributions".')
        if kind == "correlations":
            return overview.correlations_plot(ax, self.correlated, self.correlations)
        places = self._paired(overview.MOST_PAIRED)
        paired, values = [self[self.correlated[place]] for place in places], self.drawn[places]
        title = "Pairs" + " of the most correlated columns" * (len(places) < len(self.correlated))
        title += f", in {values.shape[1]:,} rows" * (values.shape[1] < self.rows)
        if kind == "pairs":
            return overview.pairs_plot(ax, paired, values, title)
        return overview.overview_plot(self.columns, self.correlated, self.correlations, paired, values, title)

    def _paired(self, most: int) -> list[int]:
        """The column named y, or else the one most tied to the others, and those most correlated with it."""
        strength = np.nan_to_num(np.abs(self.correlations))
        named = (place for place, name in enumerate(self.correlated) if name.lower() == "y")
        hub = next(named, int((strength**2).sum(axis=1).argmax()))
        strength[hub, hub] = 2.0
        chosen = np.argsort(-strength[hub], kind="stable")[:most].tolist()
        return sorted(chosen, key=lambda place: (self.correlated[place].lower() == "y", place))

    def _parts(self) -> list[Part]:
        size = f"{numbers.count(self.rows, 'row')}, {numbers.count(len(self.columns), 'column')}"
        parts: list[Part] = [size, *column_grids(self.columns)]
        if len(self.correlated) > 1:
            parts += [Heading("Correlations"), correlation_grid(self.correlated, self.correlations)]
        return parts + bullets(self.notes, "Notes")


def _as_dict(column: ColumnSummary) -> dict[str, Any]:
    facts = {"name": column.name, "type": column.kind.value, "count": column.count, "missing": column.missing}
    if column.kind is Kind.TEXT:
        return facts | {"distinct": column.distinct, "commonest": dict(column.commonest)}
    for name in STATISTICS:
        value = getattr(column, name)
        dated = column.kind is Kind.DATE and name != "sd" and not math.isnan(value)
        facts[name] = date_text(value) if dated else value
    return facts


def describe(
    data: Any,
    columns: str | Sequence[str] | None = None,
    *,
    where: str | None = None,
    **reading: Unpack[ReadKeywords],
) -> Description:
    """Each column's type, missing count and summary, and the correlations of the numbers and dates.

    >>> import fitline
    >>> description = fitline.describe("example:diabetes", ["bmi", "y"])
    >>> description["bmi"].median, description.correlations[0, 1].round(3).item()
    (25.7, 0.586)
    """
    table, kinds, faults = open_table(data, **reading), {}, {}
    names = table.names if columns is None else one_or_more("columns", columns)
    for name in [table.resolve(str(name)) for name in names]:
        try:
            kinds[name] = table.kind(name)
        except FitlineError as error:
            faults[name] = f"Left out {name}. {error}"
    if not kinds:
        raise FitlineError(
            next(iter(faults.values()), "There are no columns to describe. Name at least one.")
        )
    condition = where_for(table, where)
    try:
        description = description_of(table, kinds, where=condition)
    except FitlineError:
        # A stray cell is just what a first look should show, so it must not stop the look.
        if not (strays := stray_cells(table, kinds)):
            raise
        faults |= {name: f"Described {name} as text. {error}" for name, error in strays.items()}
        description = description_of(table, kinds | dict.fromkeys(strays, Kind.TEXT), where=condition)
    return replace(description, notes=[*table.notes(list(kinds)), *faults.values(), *description.notes])


def description_of(
    table: Table,
    kinds: Mapping[str, Kind],
    selection: Selection | None = None,
    where: RowExpression | None = None,
) -> Description:
    """Of these columns; with a `selection`, on just the rows that a fit would use, each counted once."""
    surveyor = ColumnPass(
        kinds, Selection(where=where) if where else selection, selection is not None, table.in_memory
    )
    selection = surveyor.selection
    survey = table.reduce(selection.wanted(kinds) if selection else kinds, surveyor, ColumnSums.__add__)
    measured = surveyor.measured
    notes = [
        f"{name} has {numbers.count(count, 'infinite value')}, counted as missing."
        for name, count in zip(measured, survey.infinite.tolist(), strict=True)
        if count
    ]
    if survey.sample.share < 1 and measured:
        notes.append(
            f"Quartiles and histograms come from a sample of one row in {1 / survey.sample.share:,.0f}."
        )
    if len(measured) > MOST_CORRELATED:
        notes.append(f"Correlations are among the first {MOST_CORRELATED} numeric columns.")
    with np.errstate(all="ignore"):
        return Description(
            survey.rows,
            surveyor.summaries(survey),
            measured[:MOST_CORRELATED],
            survey.groups[0].correlations() if measured else np.empty((0, 0)),
            survey.sample.few(min(_ROWS_DRAWN, _CELLS_DRAWN // max(1, len(measured))))[:MOST_CORRELATED],
            notes,
        )
