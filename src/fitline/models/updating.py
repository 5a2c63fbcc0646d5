"""`Fit.update`: the old rows' moments, carried over to the new design, plus those of the new rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fitline.data.options import ReadKeywords
from fitline.data.source import with_columns
from fitline.data.table import NoRowsError, Table
from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.formula.relearn import relearn
from fitline.formula.selection import Selection
from fitline.inference.covariance import Covariance
from fitline.inference.goodness import goodness
from fitline.models.fit import Fit, warn_if_aliased
from fitline.models.model import reading_notes
from fitline.models.problem import GIVEN_WEIGHTS
from fitline.moments.carried import carried
from fitline.moments.moments import Moments
from fitline.moments.summarise import checked, plan
from fitline.solvers.least_squares import accurate, spans_constant, with_enough_bits
from fitline.solvers.solution import Solution

# A few rows get ample bits at once: it costs nothing, and later updates cannot come back for more.
_FEW_CELLS = 1 << 14
_MOST_REMARKS = 24


def update(
    fit: Fit, rows: Any, y: Any = None, *, weights: Any = None, **reading: Unpack[ReadKeywords]
) -> Fit:
    check_updatable(fit)
    table, selection = _new_rows(fit, rows, y, weights, reading)
    fit.check_units(table, fit.design.terms.kinds)
    design = relearn(fit.design, fit.n, table, selection)
    settled = not fit.aliased and fit.solution.residual_squares > 0
    moments, solution = _solved(carried(fit.moments, fit.design, design, settled), design, table, selection)
    if settled and design.states != fit.design.states:
        solution = replace(solution, error=max(solution.error, fit.solution.error))
    quality = goodness(moments, solution, spans_constant(design, moments, solution))
    remarks = dict.fromkeys([*fit.remarks, *reading_notes(table, design, selection)])
    updated = replace(
        fit,
        design=design,
        moments=moments,
        line=solution.line,
        coef=solution.coef.copy(),
        table=None,
        units={**fit.units, **table.units(design.terms.kinds)},
        remarks=tuple(remarks)[: max(_MOST_REMARKS, len(fit.remarks))],
        solution=solution,
        goodness=quality,
        covariance=Covariance(fit.covariance.errors, solution, quality),
    )
    warn_if_aliased(updated, stacklevel=4)
    return updated


def check_updatable(fit: Fit) -> None:
    if fit.se_type != "classical":
        reason = f"its {fit.se_type} errors need every old row's residual under the new coefficients"
    elif fit.holdout is not None or fit.selection.subset is not None:
        reason = "it held rows out for testing, and more rows would change which"
    elif fit.descent is not None:
        reason = "it was found by gradient descent, whose steps would all change"
    else:
        return
    raise FitlineError(f"The fit cannot be updated exactly: {reason}. Fit all the rows again.")


def _new_rows(fit: Fit, rows: Any, y: Any, weights: Any, reading: ReadKeywords) -> tuple[Table, Selection]:
    selection, response = fit.selection, fit.design.terms.response
    if weights is not None and selection.weights is None:
        raise FitlineError("The fit has no weights, so the new rows can have none. Fit all the rows again.")
    if weights is None and selection.weights == GIVEN_WEIGHTS:
        raise FitlineError("The fit is weighted. Give the new rows' weights too: weights=, or --weights COL.")
    if y is None and isinstance(rows, np.ndarray) and rows.dtype.names is None:
        raise FitlineError("The new rows have no response. Pass it too, as in update(X, y).")
    if y is not None and response.plain is None:
        raise FitlineError(f"The response is {response.label}, so pass one table that holds its columns too.")
    extras = {} if y is None else {response.label: np.atleast_1d(y) if np.isscalar(y) else y}
    if isinstance(weights, str):
        selection = replace(selection, weights=weights)
    elif weights is not None:
        extras[GIVEN_WEIGHTS] = np.atleast_1d(weights) if np.isscalar(weights) else weights
        selection = replace(selection, weights=GIVEN_WEIGHTS)
    return with_columns(fit.new_table(rows, **reading), extras), selection


def _solved(old: Moments, design: Design, table: Table, selection: Selection) -> tuple[Moments, Solution]:
    """The new rows are summed about the old origin, however far off, with as many bits as that takes.

    Moving the old sums instead would magnify their errors, and they cannot be summed again.
    """

    def attempt(depth: int, final: bool) -> tuple[Moments, Solution]:
        summariser = plan(design, table, selection, depth, old.origin)
        moments = replace(old, depth=max(old.depth, depth))
        with suppress(NoRowsError):
            new = table.reduce(summariser.wanted, summariser, Moments.__add__, summariser.batch_rows)
            moments = checked(design, moments + new)
        return moments, accurate(moments, design.slots, final)

    few = table.rows is not None and table.rows * design.response_slot <= _FEW_CELLS
    return with_enough_bits(attempt, table, 3 if few else 1)
