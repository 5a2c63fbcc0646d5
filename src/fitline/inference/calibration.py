"""Reading x off a fitted line or curve, from a measured y."""

from typing import Any

import numpy as np

from fitline.covariance.covariance import Covariance
from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError, check_whole
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.fitting.prediction import interval_work
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.inverse import invert
from fitline.inference.calibration_curve import FLAT_LINE, CalibrationCurve, amount_column
from fitline.numerics.distributions import t_critical


def calibration(model: Model, y: Any, level: float, replicates: int, weights: Any) -> dict[str, Array]:
    """y and x are in their columns' own units, whatever the formula does to them."""
    covariance, design = model.errors("calibration"), model.design
    check_whole("replicates", replicates, 1, 10**9)
    model.require_convergence("Calibration")
    model.new_case_errors("calibration")
    interval_work(model, "prediction", level)  # What has no prediction interval has none to turn round.
    name = amount_column(model)
    try:
        measured = np.array(y, np.float64, ndmin=1)
        precisions = np.broadcast_to(np.array(1 if weights is None else weights, np.float64), measured.shape)
    except (TypeError, ValueError):
        raise FitlineError(
            "y must be a number or a list of them, and weights one number or one for each."
        ) from None
    if measured.ndim > 1 or np.isinf(measured).any() or (precisions <= 0).any():
        raise FitlineError("y must be a finite number or a list of them, and each weight above 0.")
    heights, repeats = _as_response(model, measured), precisions * replicates
    weighted = weights is None and model.selection.has_precisions
    lowest, highest = model.ranges.get(name, (0.0, 1.0))  # A column of true and false has no recorded range.
    if weighted or not _is_straight(design) or np.ndim(covariance.coefficient_df):
        with np.errstate(all="ignore"):
            found = _off_curve(CalibrationCurve.of(model, weighted), heights, repeats, level)
    else:
        ends = Evaluator(Batch(0, 2, {name: np.array([lowest, highest])}), design.states)
        found = _off_line(design, covariance, ends, heights, repeats, level)
    slack = 1e-9 * (highest - lowest)
    inside = (lowest - slack <= found[0]) & (found[0] <= highest + slack)
    columns = dict(zip(("estimate", "std_error", "lower", "upper"), found, strict=True))
    return {"y": measured, **columns, "extrapolated": ~np.isnan(measured) & ~inside}


def recovered(estimates: Array, nominal: Array) -> Array:
    """As a percentage; NaN for a blank."""
    return np.asarray(100 * estimates / np.where(nominal == 0, np.nan, nominal))


def recoveries(model: Model) -> dict[str, Array]:
    """Each fitted standard, read back off the curve."""
    name, reading = amount_column(model, "Recovery"), reading_column(model)

    def work(rows: Rows) -> Array:
        evaluator = Evaluator(rows.batch, {})
        return np.array([rows.block.pick(evaluator.column(one)[0]) for one in (name, reading)])

    model.require_convergence("Recovery")
    nominal, y = np.concatenate(list(model.fitted_rows("Recovery").map(work)), axis=1)
    with np.errstate(all="ignore"):
        estimates = CalibrationCurve.of(model, False, "Recovery").amounts(_as_response(model, y))
    return {"nominal": nominal, "y": y, "estimate": estimates, "recovery": recovered(estimates, nominal)}


def _is_straight(design: Design) -> bool:
    """In some function of x."""
    blocks = design.dense_blocks
    return (
        len(blocks) == 1
        and len(blocks[0].powers) == 1
        and not (design.terms.offsets or blocks[0].powers[0][0].call)
    )


def _off_curve(curve: CalibrationCurve, y: Array, repeats: Array, level: float) -> list[Array]:
    x = curve.amounts(y)
    points = curve.at(x)
    error = np.sqrt(points.line_variance + points.own_variance / repeats) / np.abs(curve.slopes(x))
    return [x, error, *curve.interval(y, x, repeats, level)]


def _off_line(
    design: Design, covariance: Covariance, ends: Evaluator, y: Array, repeats: Array, level: float
) -> list[Array]:
    on_line, error = _on_line(covariance, y, repeats, level)
    x, slopes, reached = invert(design.dense_blocks[0].powers[0][0], ends, on_line)
    lower, upper = np.where(~reached[0] & (x[1] == x[2]), np.nan, np.sort(x[1:], axis=0))
    return [*np.where(reached[0], [x[0], error * np.abs(slopes[0])], np.nan), lower, upper]


def reading_column(model: Model) -> str:
    response = model.design.terms.response
    if len(response.columns) != 1:
        raise FitlineError(
            f"Calibration takes y as one column's value, and {response.label} uses several. "
            "Make it a column of its own, and fit on that."
        )
    return response.columns[0]


def _as_response(model: Model, y: Array) -> Array:
    response, name = model.design.terms.response, reading_column(model)
    with np.errstate(all="ignore"):
        values = Evaluator(Batch(0, len(y), {name: y}), model.design.states).value(response.node)[0]
    if (undefined := np.isfinite(y) & ~np.isfinite(values)).any():
        raise FitlineError(
            f"{response.label} is undefined for y = {y[undefined][0]:g}. Give y in the units of {name}."
        )
    return values


def _on_line(covariance: Covariance, y: Array, weights: Array, level: float) -> tuple[Array, Array]:
    """On the formula's scales: rows for x and the two ends of its interval, and then its error.

    The interval holds every x whose prediction interval covers y, whose variance is sigma² / weight.
    """
    solution = covariance.solution
    level_at_shift, slope = solution.predictor.weights[0, :2]
    if not solution.kept.all() or slope == 0:
        raise FitlineError(FLAT_LINE)
    # Rows for the constant and for x less its shift, so that a large offset in x costs no digits.
    directions = np.zeros((2, solution.rank))
    directions[solution.slots] = solution.inverse_factor[0]
    (at_shift, crossed), (_, of_slope) = covariance.of_directions(directions)
    shift = solution.predictor.shift
    offset = (y - shift[-1] - level_at_shift) / slope
    noise = covariance.goodness.sigma**2 / weights
    of_line = at_shift + offset * (2 * crossed + offset * of_slope)
    df = covariance.df_of_directions(directions[0] + np.nan_to_num(offset)[:, None] * directions[1])
    variance, critical = noise + of_line, t_critical(level, covariance.df_with_noise(df, of_line, noise)) ** 2
    steepness, lean = slope**2 - critical * of_slope, critical * (crossed + offset * of_slope)
    flat = steepness <= 0  # The slope cannot be told from zero at this level.
    steepness = np.where(flat, np.inf, steepness)
    middle = offset + lean / steepness
    half_width = np.where(flat, np.inf, np.sqrt((lean / steepness) ** 2 + critical * variance / steepness))
    x = shift[1] + np.array([offset, middle - half_width, middle + half_width])
    return x, np.sqrt(variance) / abs(slope)
