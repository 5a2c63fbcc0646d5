"""How well a least squares fit does, as a whole."""

import math
from dataclasses import dataclass

from fitline.moments.moments import Moments
from fitline.solvers.solution import Solution


@dataclass(frozen=True)
class Goodness:
    """NaN stands for undefined, and `notes` says why."""

    centred: bool
    total_squares: float
    df_model: int
    df_residual: int
    sigma: float
    r_squared: float
    adj_r_squared: float
    log_likelihood: float
    aic: float
    bic: float
    notes: tuple[str, ...]


def goodness(moments: Moments, solution: Solution, centred: bool) -> Goodness:
    n, rank, left = moments.tally.observations, solution.rank, solution.residual_squares
    total, df = moments.total_squares(centred), n - rank
    size = math.sqrt(moments.total_squares(centred=False))
    notes = []
    if not centred:
        notes.append("The model has no constant, so R² is uncentred: it is not comparable with the usual R².")
    constant = math.sqrt(abs(total)) <= 2.0**-60 * size
    if constant:
        notes.append("The response is constant, so R², the errors and the p-values are undefined.")
    elif df <= 0:
        notes.append(
            "There are no more rows than coefficients, so R², the errors and the p-values are undefined."
        )
    elif left == 0:
        notes.append("The fit is perfect: every residual is zero, so t, F and the p-values are undefined.")
    elif math.sqrt(left) <= moments.rounding[moments.response] * size:
        notes.append("The fit is perfect but for the data's rounding, which is all that the errors measure.")
    defined = df > 0 and not constant
    unexplained = (min(left / total, 1.0) if rank > centred else 1.0) if defined else math.nan
    log_likelihood = math.nan
    if defined and left > 0:
        log_likelihood = (moments.tally.log_weights - n * (math.log(2 * math.pi * left / n) + 1)) / 2
    return Goodness(
        centred,
        total,
        rank - centred,
        df,
        math.sqrt(left / df) if defined else math.nan,
        1 - unexplained,
        1 - unexplained * (n - centred) / df if defined else math.nan,
        log_likelihood,
        2 * rank - 2 * log_likelihood,
        rank * math.log(n) - 2 * log_likelihood,
        tuple(notes),
    )
