"""The diagnostics of a model, from one shared pass over its rows."""

import math
from collections.abc import Iterator
from operator import add

import numpy as np

from fitline.data.batch import Array
from fitline.diagnostics.battery import QUESTIONS, battery, not_computed
from fitline.diagnostics.checks import Examiner, unevenness
from fitline.diagnostics.findings import Checks, Tests
from fitline.diagnostics.influence import RowInfluence, Scale, influence
from fitline.diagnostics.overlap import collinearity
from fitline.diagnostics.serial import MAX_LAGS
from fitline.diagnostics.survey import MOST_NOTABLE, surveyed, why_no_residuals
from fitline.diagnostics.verdicts import PLOTS, Check, ranked
from fitline.errors import FitlineError, check_whole
from fitline.fitting.model import Model


def _why_unexamined(model: Model, purpose: str) -> str:
    model.least_squares("diagnostics")
    return why_no_residuals(model.fitted_rows(purpose))


def influence_batches(model: Model, dfbetas: bool = False) -> Iterator[tuple[Array, dict[str, Array]]]:
    """The rows' positions, and their labels and statistics."""
    model.least_squares("measures of influence")
    rows = model.fitted_rows("Influence")
    return ((at, {"row": rows.table.row_labels(at)} | columns) for at, columns in influence(rows, dfbetas))


def all_influence(model: Model, dfbetas: bool) -> tuple[Array, dict[str, Array]]:
    positions, parts = zip(*influence_batches(model, dfbetas), strict=True)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return np.concatenate(positions), columns


def worst_rows(model: Model, count: int) -> tuple[Array, dict[str, Array]]:
    check_whole("count", count, 1, MOST_NOTABLE)
    purpose = "Finding the worst rows"
    model.least_squares("measures of influence")
    worst = surveyed(model, purpose).worst(count)
    return worst.positions, {"row": model.data(purpose).row_labels(worst.positions)} | worst.columns()


def press(model: Model) -> float:
    if _why_unexamined(model, "PRESS"):
        return math.nan
    if not model.estimate.within:
        return surveyed(model, "PRESS").press
    scale = Scale.of(fitted := model.fitted_rows("PRESS"))  # The survey's leverages may be rough.
    return fitted.with_leverages("PRESS").reduce(
        lambda own: RowInfluence.of(own, fitted.solution.unit_leverages(own.block), scale).press, add
    )


def assumption_tests(model: Model, lags: int = 1) -> Tests:
    check_whole("lags", lags, 1, MAX_LAGS)
    if reason := _why_unexamined(model, purpose := "Testing the assumptions"):
        return Tests(tuple(not_computed(name, reason) for name in QUESTIONS), math.nan, math.nan)
    found = surveyed(model, purpose)
    results = battery(model.fitted_rows(purpose), found, model.goodness.centred, int(lags))
    return Tests(results, found.shape.skew, found.shape.kurtosis)


def interval_caution(model: Model) -> str:
    """What to say beside prediction intervals, which give every row one spread even under robust errors."""
    estimate, covariance = model.estimate, model.covariance
    if not (covariance and covariance.errors.allows_uneven_variance and estimate.is_least_squares):
        return ""
    try:
        found = model.once(unevenness)
    except FitlineError:  # The rows are gone or changed, and the intervals need none.
        return ""
    if not (found and found.is_real):
        return ""
    return (
        f"{found.summary}. Prediction intervals give every row one spread, "
        "so they are too narrow for some and too wide for others. Use weights, or fitline.quantile."
    )


def assumption_checks(model: Model) -> Checks:
    if reason := _why_unexamined(model, purpose := "Checking the assumptions"):
        found = [Check(name, "unclear", reason) for name in PLOTS if name != "collinearity"]
    else:
        found = Examiner(model, surveyed(model, purpose)).checks()
    return Checks(ranked([*found, collinearity(model)]))
