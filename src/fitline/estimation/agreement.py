"""On how many digits another method's coefficients agree with the exact ones."""

import math

import numpy as np

from fitline.data.batch import Array
from fitline.moments.moments import Moments
from fitline.solvers.solution import Solution

ALL_DIGITS = 15
ENOUGH_DIGITS = 6


def relative_differences(coef: Array, solution: Solution, moments: Moments) -> Array:
    """For each column; NaN if it is aliased.

    A coefficient that is all but zero has no digits to agree on. Its difference counts against a millionth
    of the size at which it would explain the whole response.
    """
    spread = max(moments.total_squares(centred=True), 1e-12 * moments.total_squares(centred=False))
    negligible = 1e-6 * math.sqrt(spread) * np.sqrt(solution.unit_variances)
    with np.errstate(all="ignore"):
        return np.abs(coef - solution.coef) / np.maximum(np.abs(solution.coef), negligible + 1e-300)


def agreeing_digits(differences: Array) -> int:
    """Of the worst coefficient.

    >>> agreeing_digits(np.array([3e-9, np.nan, 0.0]))
    8
    """
    worst = np.fmax.reduce(differences, initial=10.0**-ALL_DIGITS)
    return max(0, math.floor(1e-9 - math.log10(min(worst, 1.0))))
