"""Wald tests of linear restrictions on the coefficients, under any kind of errors."""

from dataclasses import dataclass

import numpy as np

from fitline.covariance.covariance import Covariance, FTest
from fitline.covariance.meat import MAX_JOINT, whitened_contrasts
from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class OrthonormalEffects:
    """Restrictions made orthonormal in turn. A squared effect is the sum of squares that one of them adds."""

    directions: Array
    effects: Array

    def test(self, covariance: Covariance, given: int = 0) -> FTest:
        """Of the restrictions after the first `given`: of what they add to the model that obeys those."""
        return covariance.f_test(self.directions[given:], self.effects[given:])


def effects(solution: Solution, contrasts: Array, targets: Array | float = 0.0) -> OrthonormalEffects:
    """For independent restrictions `contrasts` @ coef = `targets`, with a column for each kept one."""
    from scipy.linalg import solve_triangular

    directions, triangle = np.linalg.qr(whitened_contrasts(solution, contrasts).T)
    gaps = contrasts @ solution.coef[solution.kept] - targets
    return OrthonormalEffects(directions.T, solve_triangular(triangle, gaps, trans="T"))


def selecting(solution: Solution, slots: Array) -> Array:
    """The contrasts that pick out the coefficients of these slots, which must be kept."""
    check_joint(len(slots))
    return np.equal.outer(slots, solution.slots[solution.kept]).astype(np.float64)


def check_joint(count: int) -> None:
    if count > MAX_JOINT:
        raise FitlineError(
            f"This would test {count:,} coefficients at once, and the limit is {MAX_JOINT:,}. "
            "Test the other terms with fit.test, or use fit.anova() with classical errors."
        )
