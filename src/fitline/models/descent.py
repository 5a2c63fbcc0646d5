"""`solver="gd"`: a fit whose line was found by gradient descent, and the record of how."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.parts import Facts, Heading, Part, Printable
from fitline.errors import FitlineError, FitlineWarning
from fitline.inference.agreement import ENOUGH_DIGITS, agreeing_digits, relative_differences
from fitline.inference.goodness import goodness
from fitline.models.fit import Fit
from fitline.solvers.gradient import Bowl, descend

MAX_COLUMNS = 5000
DEFAULT_STEPS = 100_000
# A wide model gets fewer steps by default, so that a hopeless descent ends within a minute or so.
_DEFAULT_PRODUCTS = 5 * 10**10


@dataclass(frozen=True, eq=False, repr=False)
class Descent(Printable):
    """How gradient descent went, from all coefficients at zero. It is `fit.descent`.

    >>> import fitline
    >>> descent = fitline.ols("Y ~ X", "example:auto_insurance", solver="gd").descent
    >>> descent.converged, descent.loss[[0, -1]].round(), descent.coef[-1].round(3)
    (True, array([17146.,  1251.]), array([19.994,  3.414]))
    """

    step: Array
    """The steps recorded, from 0: every one, or evenly spaced ones if there are very many."""
    loss: Array
    """The mean squared error after each."""
    coef: Array
    """The coefficients after each (steps x terms), in the data's own units."""
    learning_rate: float
    accelerated: bool
    ran_out: bool
    digits: int
    """On how many digits the result agrees with the exact solution."""

    @property
    def steps(self) -> int:
        return int(self.step[-1])

    @property
    def converged(self) -> bool:
        return self.digits >= ENOUGH_DIGITS

    @property
    def notes(self) -> list[str]:
        if self.converged:
            return []
        steps = numbers.count(self.steps, "step")
        if not self.ran_out:
            cause, remedy = f"it stalled after {steps}, since the columns are nearly collinear", "Use"
        elif self.accelerated:
            cause, remedy = f"it ran out of steps after {self.steps:,}", "Raise max_steps, or use"
        else:
            cause, remedy = (
                f"it ran out of steps after {self.steps:,}",
                "Raise max_steps, change the learning rate, or use",
            )
        return [
            f"Gradient descent did not converge: {cause}. Its coefficients have "
            f"{numbers.count(self.digits, 'correct digit')}. Standard errors, t, p, F and intervals hold "
            "only for the least squares line, and so are undefined; the diagnostics are of that line. "
            f"{remedy} the exact solver."
        ]

    def to_dict(self) -> dict[str, Any]:
        names = ("steps", "converged", "digits", "learning_rate", "accelerated")
        return numbers.plain({name: getattr(self, name) for name in names} | {"loss": self.loss[-1]})

    def _parts(self) -> list[Part]:
        chosen = "chosen from the data, with momentum" if self.accelerated else "as given"
        facts = [
            ("Steps", f"{self.steps:,}, {'converged' if self.converged else 'NOT converged'}"),
            ("Learning rate", f"{numbers.number(self.learning_rate, 3)} on the scaled columns, {chosen}"),
            ("Mean squared error", f"from {numbers.number(self.loss[0])} to {numbers.number(self.loss[-1])}"),
            ("Agreement", f"{numbers.count(self.digits, 'digit')} with the exact solution"),
        ]
        return [Heading("Gradient descent"), Facts(facts)]


def descended(fit: Fit, learning_rate: float | None, max_steps: int | None) -> Fit:
    """The fit with the descent's line. The exact solution only names aliased columns, and judges it."""
    _check(fit, learning_rate, max_steps)
    moments, kept = fit.moments, fit.solution.kept
    slots = fit.design.slots[kept]
    bowl = Bowl.of(moments, slots)
    path = descend(bowl, learning_rate, max_steps or min(DEFAULT_STEPS, _DEFAULT_PRODUCTS // len(slots) ** 2))
    history = np.full((len(path.steps), len(kept)), np.nan)
    history[:, kept] = bowl.coefficients(path.points)
    history[0, kept] = 0.0
    coef, loss = history[-1].copy(), bowl.losses(path.points)
    digits = agreeing_digits(relative_differences(coef, fit.solution, moments))
    descent = Descent(
        path.steps, loss, history, float(path.learning_rate), learning_rate is None, not path.arrived, digits
    )
    solution = replace(fit.solution, error=max(fit.solution.error, 0.9 * 10.0**-digits))
    fit = replace(
        fit,
        coef=coef,
        line=bowl.line(path.points[-1], moments, slots),
        solution=solution,
        covariance=replace(fit.covariance, solution=solution),
        descent=descent,
        remarks=(*fit.remarks, *descent.notes),
    )
    if descent.converged:
        return fit
    warnings.warn(descent.notes[0], FitlineWarning, stacklevel=3)
    return _stopped_short(fit, max(float(loss[-1]) * moments.weight, fit.solution.residual_squares))


def _stopped_short(fit: Fit, left: float) -> Fit:
    """With the scores of a line that leaves these residual squares, and with no uncertainty."""
    own = goodness(fit.moments, replace(fit.solution, residual_squares=left), fit.goodness.centred)
    if not math.isnan(own.r_squared):
        # Unlike the least squares line, this one can do worse than the mean.
        unexplained = left / own.total_squares
        adjusted = unexplained * (own.df_model + own.df_residual) / own.df_residual
        own = replace(own, r_squared=1 - unexplained, adj_r_squared=1 - adjusted)
    unknown = replace(fit.covariance, goodness=replace(own, sigma=math.nan), sandwich=None)
    return replace(fit, goodness=own, covariance=unknown)


def _check(fit: Fit, learning_rate: Any, max_steps: Any) -> None:
    if learning_rate is not None and not (
        isinstance(learning_rate, Real) and 0 < float(learning_rate) < math.inf
    ):
        raise FitlineError(f"learning_rate must be a number above 0, not {learning_rate!r}. Try 0.1.")
    if max_steps is not None and not (isinstance(max_steps, Integral) and int(max_steps) > 0):
        raise FitlineError(f"max_steps must be a whole number above 0, not {max_steps!r}. Try 1000.")
    if not 0 < fit.solution.rank <= MAX_COLUMNS:
        raise FitlineError(
            f"Gradient descent takes 1 to {MAX_COLUMNS:,} coefficients, and this model has "
            f"{fit.solution.rank:,}. Use the exact solver."
        )
