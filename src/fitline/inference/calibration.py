"""Reading x off a fitted straight line, from a measured y."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitline.covariance.covariance import Covariance
from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError, check_whole
from fitline.fitting.model import Model
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.inverse import invert
from fitline.numerics.distributions import t_critical


def calibration(model: Model, y: Any, level: float, replicates: int, weights: Any) -> dict[str, Array]:
    covariance = model.new_case_errors("calibration")
    check_whole("replicates", replicates, 1, 10**9)
    model.require_convergence("Calibration")
    if weights is None and model.selection.has_precisions:
        raise FitlineError(
            "The fit is weighted, so calibration needs each measurement's weight. Pass weights=."
        )
    try:
        measured = np.array(y, np.float64, ndmin=1)
        precisions = np.broadcast_to(np.array(1 if weights is None else weights, np.float64), measured.shape)
    except (TypeError, ValueError):
        raise FitlineError(
            "y must be a number or a list of them, and weights one number or one for each."
        ) from None
    if measured.ndim > 1 or np.isinf(measured).any() or (precisions <= 0).any():
        raise FitlineError("y must be a finite number or a list of them, and each weight above 0.")
    return _inverted(model.design, covariance, model.ranges, measured, precisions * replicates, level)


def _inverted(
    design: Design,
    covariance: Covariance,
    ranges: Mapping[str, tuple[float, float]],
    y: Array,
    weights: Array,
    level: float,
) -> dict[str, Array]:
    """y and x are in their columns' own units, whatever the formula does to them."""
    if len(design.dense_blocks) != 1 or design.cell_blocks or len(design.dense_blocks[0].powers) != 1:
        raise FitlineError('Calibration needs a straight line with one numeric predictor, such as "y ~ x".')
    ((predictor, _),) = design.dense_blocks[0].powers
    name = predictor.columns[0]
    lowest, highest = ranges.get(name, (0.0, 1.0))  # A column of true and false has no recorded range.
    ends = Evaluator(Batch(0, 2, {name: np.array([lowest, highest])}), design.states)
    on_line, error = _on_line(covariance, _as_response(design, y), weights, level)
    x, slopes, reached = invert(predictor, ends, on_line)
    estimate = np.where(reached[0], x[0], np.nan)
    lower, upper = np.where(~reached[0] & (x[1] == x[2]), np.nan, np.sort(x[1:], axis=0))
    slack = 1e-9 * (highest - lowest)
    return {
        "y": y,
        "estimate": estimate,
        "std_error": error * np.where(reached[0], np.abs(slopes[0]), np.nan),
        "lower": lower,
        "upper": upper,
        "extrapolated": ~np.isnan(y) & ~((lowest - slack <= estimate) & (estimate <= highest + slack)),
    }


def _as_response(design: Design, y: Array) -> Array:
    response = design.terms.response
    if len(response.columns) != 1:
        raise FitlineError(
            f"Calibration takes y as one column's value, and {response.label} uses several. "
            "Make it a column of its own, and fit on that."
        )
    with np.errstate(all="ignore"):
        values = Evaluator(Batch(0, len(y), {response.columns[0]: y}), design.states).value(response.node)[0]
    if (undefined := np.isfinite(y) & ~np.isfinite(values)).any():
        raise FitlineError(
            f"{response.label} is undefined for y = {y[undefined][0]:g}. "
            f"Give y in the units of {response.columns[0]}."
        )
    return values


def _on_line(covariance: Covariance, y: Array, weights: Array, level: float) -> tuple[Array, Array]:
    """On the formula's scales: rows for x and the two ends of its interval, and then its error.

    The interval holds every x whose prediction interval covers y, whose variance is sigma² / weight.
    """
    solution = covariance.solution
    level_at_shift, slope = solution.predictor.weights[0, :2]
    if not solution.kept.all() or slope == 0:
        raise FitlineError(
            "The line is flat, so y says nothing about x. Calibrate over a range where y changes."
        )
    # Rows for the constant and for x less its shift, so that a large offset in x costs no digits.
    directions = np.zeros((2, solution.rank))
    directions[solution.slots] = solution.inverse_factor[0]
    (at_shift, crossed), (_, of_slope) = covariance.of_directions(directions)
    shift = solution.predictor.shift
    offset = (y - shift[-1] - level_at_shift) / slope
    noise, of_line = (
        covariance.goodness.sigma**2 / weights,
        at_shift + offset * (2 * crossed + offset * of_slope),
    )
    df = covariance.df_of_directions(directions[0] + np.nan_to_num(offset)[:, None] * directions[1])
    variance, critical = noise + of_line, t_critical(level, covariance.df_with_noise(df, of_line, noise)) ** 2
    steepness, lean = slope**2 - critical * of_slope, critical * (crossed + offset * of_slope)
    flat = steepness <= 0  # The slope cannot be told from zero at this level.
    steepness = np.where(flat, np.inf, steepness)
    middle = offset + lean / steepness
    half_width = np.where(flat, np.inf, np.sqrt((lean / steepness) ** 2 + critical * variance / steepness))
    return shift[1] + np.array([offset, middle - half_width, middle + half_width]), np.sqrt(variance) / abs(
        slope
    )
