"""How well a fit does as a whole, by the same definitions for every method."""

import math
from typing import Any

import numpy as np

from fitline.moments.moments import Moments, Tally
from fitline.records import record
from fitline.solvers.solution import Solution

UNCENTRED = "The model has no constant, so R² is uncentred: it is not comparable with the usual R²."


@record
class Goodness:
    """NaN stands for undefined, and `notes` says why."""

    centred: bool
    """Whether the columns span a constant, so that the total is about the mean and not about zero."""
    weight: float
    mean: float
    total_squares: float
    residual_squares: float
    r_squared: float
    # The rest need a count of the parameters, which a penalised or selected model does not have.
    df_model: int = 0
    df_residual: int = 0
    sigma: float = math.nan
    adj_r_squared: float = math.nan
    log_likelihood: float = math.nan
    aic: float = math.nan
    bic: float = math.nan
    notes: tuple[str, ...] = ()

    @property
    def rmse(self) -> float:
        return math.sqrt(self.residual_squares / self.weight)

    @property
    def spread(self) -> float:
        """The response's root mean square, about what R² is."""
        return math.sqrt(max(self.total_squares, 0.0) / self.weight)


def r_squared(residual_squares: Any, total_squares: float) -> Any:
    """Of any line, which may do worse than the mean. NaN if the response is constant."""
    return 1 - residual_squares / (total_squares if total_squares > 0 else math.nan)


def least_squares_scores(left: Any, total: Any, n: Any, rank: Any, centred: bool) -> tuple[Any, Any, Any]:
    """Sigma, R² and adjusted R², of one fit or of an array of them. Rounding cannot take R² below 0."""
    share = left / total
    unexplained = (share * (share <= 1) + (share > 1)) ** (rank > centred)
    return (left / (n - rank)) ** 0.5, 1 - unexplained, 1 - unexplained * (n - centred) / (n - rank)


def information_criteria(residual_squares: Any, rank: Any, tally: Tally) -> tuple[Any, Any, Any]:
    """The Gaussian log-likelihood, AIC and BIC."""
    n = tally.observations
    log_likelihood = (tally.log_weights - n * (np.log(2 * math.pi * residual_squares / n) + 1)) / 2
    return log_likelihood, 2 * rank - 2 * log_likelihood, rank * math.log(n) - 2 * log_likelihood


def goodness(moments: Moments, solution: Solution, centred: bool, absorbed: int = 0) -> Goodness:
    """Of a least squares fit, which has also estimated this many `absorbed` effects."""
    n, rank, left = moments.tally.observations, solution.rank + absorbed, solution.residual_squares
    weight, (mean, about_mean) = moments.weight, moments.response_spread
    about_zero = about_mean + weight * mean * mean
    total, df, size = about_mean if centred else about_zero, n - rank, math.sqrt(about_zero)
    notes = []
    if not centred:
        notes.append(UNCENTRED)
    constant = math.sqrt(abs(total)) <= 2.0**-60 * size
    if constant:
        notes.append("The response is constant, so R², the errors and the p-values are undefined.")
    elif df <= 0:
        notes.append(
            "There are no more rows than coefficients, so R², the errors and the p-values are undefined."
        )
    elif left == 0:
        notes.append("The fit is perfect: every residual is zero, so t, F and the p-values are undefined.")
    elif math.sqrt(left) <= moments.rounding.item(moments.response) * size:
        notes.append("The fit is perfect but for the data's rounding, which is all that the errors measure.")

    defined, undefined = df > 0 and not constant, (math.nan,) * 3
    sigma, share, adjusted = least_squares_scores(left, total, n, rank, centred) if defined else undefined
    likelihood, aic, bic = information_criteria(left, rank, moments.tally) if defined and left else undefined
    return Goodness(
        centred,
        weight,
        mean,
        total,
        left,
        float(share),
        solution.rank if absorbed else rank - centred,
        df,
        float(sigma),
        float(adjusted),
        float(likelihood),
        float(aic),
        float(bic),
        tuple(notes),
    )
