"""`Fit.update`: the old rows' moments, carried over to the new design, plus those of the new rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.covariance import Covariance
from fitline.data.options import ReadKeywords
from fitline.data.source import with_columns
from fitline.data.table import NoRowsError, Table
from fitline.errors import FitlineError
from fitline.estimation.least_squares import accurate, with_enough_bits
from fitline.fitting.chronology import lags_among
from fitline.fitting.model import Model
from fitline.fitting.pipeline import reading_notes
from fitline.fitting.prediction import new_table
from fitline.formula.relearn import relearn
from fitline.formula.row_options import weighting_for
from fitline.formula.selection import GIVEN_WEIGHTS, Selection
from fitline.methods.ols import LeastSquaresEstimate
from fitline.moments.carried import carried
from fitline.moments.moments import Moments
from fitline.moments.sample import Sample
from fitline.moments.summarise import checked
from fitline.solvers.solution import Solution

# A few rows get ample bits at once: it costs nothing, and later updates cannot come back for more.
_FEW_CELLS = 1 << 14
_MOST_REMARKS = 24


def update(model: Model, rows: Any, y: Any, weights: Any, reading: ReadKeywords) -> Model:
    old, settled_on = check_updatable(model)
    table, selection = _new_rows(model, rows, y, weights, reading)
    design = relearn(model.design, model.n, table, selection)
    settled = not model.estimate.aliased and settled_on.residual_squares > 0
    moments, solution = _solved(carried(old, model.design, design, settled), Sample(table, design, selection))
    if settled and design.states != model.design.states:
        solution = replace(solution, error=max(solution.error, settled_on.error))

    estimate = LeastSquaresEstimate.of_least_squares(design, model.selection, moments, solution)
    wanted = selection.wanted(design.terms.kinds)
    remarks = tuple(dict.fromkeys([*model.remarks, *reading_notes(table, wanted)]))
    return replace(
        model.without_rows(),
        estimate=estimate,
        covariance=Covariance(CLASSICAL, estimate),
        remarks=remarks[: max(_MOST_REMARKS, len(model.remarks))],
        readings={**model.readings, **table.readings(wanted)},
    )


def check_updatable(model: Model) -> tuple[Moments, Solution]:
    if model.design.terms.absorbed:
        reason = "new rows would change its absorbed effects, and with them every old row's demeaned values"
    elif type(model.estimate) is not LeastSquaresEstimate:
        method = "gradient descent" if model.estimate.is_least_squares else model.estimate.title.lower()
        reason = f"its method ({method}) would take other steps on more rows"
    elif (errors := model.errors().errors) != CLASSICAL:
        reason = f"its {errors.name} errors need every old row's residual under the new coefficients"
    elif lags := lags_among(model.design.terms.kinds, model.selection.order):
        reason = f"{lags[0]} needs the old rows for the first of the new"
    elif model.selection.impute:
        reason = "new rows would move the medians that fill the old rows' gaps"
    elif model.holdout:
        reason = "it held rows out for testing, and more rows would change which"
    else:
        return model.least_squares("An update")
    raise FitlineError(f"The fit cannot be updated exactly: {reason}. Fit all the rows again.")


def _new_rows(
    model: Model, rows: Any, y: Any, weights: Any, reading: ReadKeywords
) -> tuple[Table, Selection]:
    selection, response = model.selection, model.design.terms.response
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
        selection = replace(selection, weights=weights, weighting=None)
    elif weights is not None:
        extras[GIVEN_WEIGHTS] = np.atleast_1d(weights) if np.isscalar(weights) else weights
        selection = replace(selection, weights=GIVEN_WEIGHTS, weighting=None)
    named = [name for name in selection.wanted(model.design.terms.kinds) if name not in extras]
    table = with_columns(new_table(model, rows, reading, named), extras)
    if isinstance(weights, str):
        selection = replace(selection, weighting=weighting_for(table, weights))
    return table, selection


def _solved(old: Moments, sample: Sample) -> tuple[Moments, Solution]:
    """The new rows are summed about the old origin, however far off, with as many bits as that takes.

    Moving the old sums instead would magnify their errors, and they cannot be summed again.
    """

    design, table = sample.design, sample.table

    def attempt(precision: int, final: bool) -> tuple[Moments, Solution]:
        summariser = sample.plan(precision, old.origin)
        moments = replace(old, precision=max(old.precision, precision))
        with suppress(NoRowsError):
            new = table.reduce(summariser.wanted, summariser, Moments.__add__, summariser.batch_rows)
            moments = checked(design, moments + new)
        return moments, accurate(moments, design.slots, final, precedence=design.precedence)

    few = table.rows is not None and table.rows * design.response_slot <= _FEW_CELLS
    return with_enough_bits(attempt, table, 3 if few else 1)
