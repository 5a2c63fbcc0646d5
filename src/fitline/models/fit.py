"""The least squares fit that users hold."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from fitline.data.options import ReadKeywords
from fitline.errors import FitlineWarning
from fitline.formula.learn import learn
from fitline.inference.covariance import Errors, covariance
from fitline.inference.goodness import goodness
from fitline.inference.rows import FittedRows
from fitline.models.analysis import Analysable
from fitline.models.estimated import Addendum, aliasing_note
from fitline.models.model import reading_notes
from fitline.models.problem import Problem
from fitline.solvers.least_squares import least_squares, spans_constant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitline.models.descent import Descent
    from fitline.models.holdout import Holdout


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Analysable):
    """A linear model fitted by least squares, as `fitline.ols` returns it. Print it for the summary.

    >>> import fitline
    >>> fit = fitline.ols("Y ~ X", "example:auto_insurance")
    >>> fit.equation
    'Y = 19.9945 + 3.41382 X'
    """

    holdout: "Holdout | None" = None
    """The scores on training and test rows, if `test_size` was given."""
    descent: "Descent | None" = None
    """The history of the iteration, if the solver was "gd"."""

    def _addenda(self) -> dict[str, Addendum]:
        sections: dict[str, Addendum | None] = {"descent": self.descent, "holdout": self.holdout}
        return {key: section for key, section in sections.items() if section is not None}

    def plot(self, kind: str = "fit", *, ax: Any = None, **options: Any) -> "Figure":
        """A matplotlib figure, drawn on `ax` if that is given.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").plot().axes[0].get_xlabel()
        'Number of claims'
        """
        from fitline.models.plotting import plot

        return plot(self, kind, ax, **options)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
        """Write the whole analysis as .html, .xlsx or .md.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").report("report.xlsx").name
        'report.xlsx'
        """
        from fitline.output.contents import write_report

        return write_report(self, path, title=title)

    def update(
        self, rows: Any, y: Any = None, *, weights: Any = None, **reading: Unpack[ReadKeywords]
    ) -> "Fit":
        """A new fit, equal to fitting the old rows and these at once. It needs none of the old rows.

        >>> import fitline
        >>> data = fitline.example("auto_insurance")
        >>> fitline.ols("Y ~ X", data[:40]).update(data[40:]).equation
        'Y = 19.9945 + 3.41382 X'
        """
        from fitline.models.updating import update

        return update(self, rows, y, weights=weights, **reading)


def fit_problem(problem: Problem, errors: Errors) -> Fit:
    table, selection = problem.table, problem.selection
    design = learn(problem.terms, table, selection)
    moments, solution = least_squares(design, table, selection)
    quality = goodness(moments, solution, spans_constant(design, moments, solution))
    return Fit(
        design=design,
        selection=selection,
        moments=moments,
        line=solution.line,
        coef=solution.coef.copy(),
        table=table,
        positional=problem.positional,
        pandas=table.pandas_index is not None,
        remarks=reading_notes(table, design, selection),
        solution=solution,
        goodness=quality,
        covariance=covariance(errors, FittedRows(table, design, selection, moments, solution), quality),
    )


def warn_if_aliased(fit: Fit, stacklevel: int = 3) -> None:
    if fit.solution.rank < len(fit.coef):
        warnings.warn(aliasing_note(fit.aliased), FitlineWarning, stacklevel=stacklevel)
