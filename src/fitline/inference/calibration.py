"""Reading x off a fitted straight line, from a measured y."""

import numpy as np

from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.inference.covariance import Covariance
from fitline.inference.distributions import t_critical
from fitline.tables.batch import Array


def calibrate(
    design: Design, covariance: Covariance, y: Array, weights: Array, level: float
) -> dict[str, Array]:
    """The interval holds every x whose prediction interval covers y, whose variance is sigma² / weight."""
    solution = covariance.solution
    if len(design.dense_panels) != 1 or design.cell_panels:
        raise FitlineError('Calibration needs a straight line with one numeric predictor, such as "y ~ x".')
    level_at_shift, slope = solution.line.weights[0, :2]
    if not solution.kept.all() or slope == 0:
        raise FitlineError(
            "The line is flat, so y says nothing about x. Calibrate over a range where y changes."
        )
    # Rows for the constant and for x less its shift, so that a large offset in x costs no digits.
    directions = np.zeros((2, solution.rank))
    directions[solution.slots] = solution.directions[0]
    (at_shift, crossed), (_, of_slope) = covariance.of_directions(directions)
    shift, critical = solution.line.shift, t_critical(level, covariance.df) ** 2
    offset = (y - shift[-1] - level_at_shift) / slope
    variance = covariance.goodness.sigma**2 / weights + at_shift + offset * (2 * crossed + offset * of_slope)
    steepness, lean = slope**2 - critical * of_slope, critical * (crossed + offset * of_slope)
    if steepness <= 0:  # The slope cannot be told from zero at this level.
        middle, reach = offset, np.inf
    else:
        middle = offset + lean / steepness
        reach = np.sqrt(lean**2 + steepness * critical * variance) / steepness
    return {
        "y": y,
        "estimate": shift[1] + offset,
        "std_error": np.sqrt(variance) / abs(slope),
        "lower": shift[1] + (middle - reach),
        "upper": shift[1] + (middle + reach),
    }
