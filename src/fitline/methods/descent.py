"""Least squares by gradient descent, and the record of how it went."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Facts, Heading, Part
from fitline.document.printable import Printable
from fitline.errors import FitlineError, check_whole
from fitline.estimation.agreement import ENOUGH_DIGITS, agreeing_digits, relative_differences
from fitline.estimation.estimate import Estimate
from fitline.estimation.goodness import goodness, r_squared
from fitline.estimation.least_squares import least_squares
from fitline.methods.method import Method
from fitline.methods.ols import LeastSquares, LeastSquaresEstimate
from fitline.moments.sample import Sample
from fitline.schema import COUNT, REAL, TRUTH, ArrayOf, Record
from fitline.solvers.gradient import QuadraticLoss, descend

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
        if self.ran_out:
            cause = f"it ran out of steps after {self.steps:,}"
            remedy = f"Raise max_steps, {'' if self.accelerated else 'change the learning rate, '}or use"
        else:
            steps = numbers.count(self.steps, "step")
            cause, remedy = f"it stalled after {steps}, since the columns are nearly collinear", "Use"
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


@dataclass(frozen=True, eq=False, kw_only=True)
class DescentEstimate(LeastSquaresEstimate):
    """The line is the descent's. The exact solution names aliased columns, judges it, and gives errors."""

    name = "descent"
    stored = Record(
        dict,
        descent=Record(
            Descent,
            step=ArrayOf("steps", dtype="int64"),
            loss=ArrayOf("steps"),
            coef=ArrayOf("steps", "terms"),
            learning_rate=REAL,
            accelerated=TRUTH,
            ran_out=TRUTH,
            digits=COUNT,
        ),
    )
    public = ("descent",)

    descent: Descent

    @property
    def converged(self) -> bool:
        return self.descent.converged

    @property
    def warnings(self) -> list[str]:
        return [*super().warnings, *self.descent.notes]

    def sections(self) -> list[Part]:
        return self.descent._parts()

    def figures(self) -> dict[str, Any]:
        return {"descent": self.descent.to_dict()}


@dataclass(frozen=True)
class GradientDescent(LeastSquares):
    absorbs = False
    learning_rate: Any = None
    max_steps: Any = None

    cross_validate = Method.cross_validate  # The exact solver's short cut would score another line.

    def __post_init__(self) -> None:
        rate = self.learning_rate
        if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
            raise FitlineError(f"learning_rate must be a number above 0, not {rate!r}. Try 0.1.")
        if self.max_steps is not None:
            check_whole("max_steps", self.max_steps, 1, 2**63)

    def estimate(self, sample: Sample) -> Estimate:
        moments, solution = least_squares(sample)
        kept, rate = solution.kept, self.learning_rate
        if not 0 < solution.rank <= MAX_COLUMNS:
            raise FitlineError(
                f"Gradient descent takes 1 to {MAX_COLUMNS:,} coefficients, and this model has "
                f"{solution.rank:,}. Use the exact solver."
            )
        slots = solution.slots[kept]
        loss = QuadraticLoss.of(moments, slots)
        path = descend(loss, rate, self.max_steps or min(DEFAULT_STEPS, _DEFAULT_PRODUCTS // len(slots) ** 2))
        history = np.full((len(path.steps), len(kept)), np.nan)
        history[:, kept] = loss.coefficients(path.points)
        history[0, kept] = 0.0
        losses = loss.losses(path.points)
        digits = agreeing_digits(relative_differences(history[-1], solution, moments))
        descent = Descent(
            path.steps, losses, history, float(path.learning_rate), rate is None, not path.arrived, digits
        )

        solution = replace(solution, error=max(solution.error, 0.9 * 10.0**-digits))
        exact = DescentEstimate.of_least_squares(
            sample.design, sample.selection, moments, solution, descent=descent
        )
        estimate = replace(
            exact, coef=history[-1].copy(), predictor=loss.predictor(path.points[-1], moments, slots)
        )
        if descent.converged:
            return estimate
        left = max(float(losses[-1]) * moments.weight, solution.residual_squares)
        own = goodness(moments, replace(solution, residual_squares=left), exact.goodness.centred)
        # Unlike the least squares line, this one can do worse than the mean.
        if not math.isnan(own.r_squared):
            share = r_squared(left, own.total_squares)
            adjusted = 1 - (1 - share) * (own.df_model + own.df_residual) / own.df_residual
            own = replace(own, r_squared=share, adj_r_squared=adjusted)
        return replace(estimate, goodness=own)
