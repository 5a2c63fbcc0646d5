"""Held-out errors, their standard error, and the choice they make among candidate models."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.records import cached_property, record
from fitline.schema import TEXT, ArrayOf, Record


@dataclass(frozen=True, eq=False)
class Validation:
    """The mean squared error of each candidate model on each fold, when fitted to the others.

    >>> import fitline
    >>> validation = fitline.lasso("y ~ .", "example:diabetes").validation
    >>> validation.errors.shape, validation.mse.shape, validation.std_error.shape
    ((10, 100), (100,), (100,))
    """

    description: str
    errors: Array
    """Folds x candidates."""
    weights: Array
    """The total weight of each fold: its rows, if there are no weights."""

    @cached_property
    def mse(self) -> Array:
        """The mean squared error over all held-out rows."""
        return self.weights @ self.errors / self.weights.sum()

    @cached_property
    def std_error(self) -> Array:
        """The standard error of `mse`, from the spread of the folds."""
        scale = np.where(self.mse > 0, self.mse, 1.0)
        spread = self.weights @ ((self.errors - self.mse) / scale) ** 2 / self.weights.sum()
        return scale * np.sqrt(spread / (len(self.weights) - 1 or np.nan))

    def choice(self, rule: str) -> int:
        """The best candidate, or by rule "1se" the first, and so simplest, within a standard error of it."""
        best = int(self.mse.argmin())
        margin = np.nan_to_num(self.std_error[best]) if rule == "1se" else 1e-12 * self.mse[best]
        return int((self.mse <= self.mse[best] + margin).argmax())

    @property
    def scheme(self) -> str:
        return f"{len(self.weights):,} folds {self.description}"


@record
class HeldOutError:
    """How well one method predicts rows that it was not fitted to."""

    mse: float
    std_error: float
    baseline_mse: float
    """That of always predicting the training rows' mean."""
    notes: list[str]
    validation: Validation | None = None
    """None where each row was left out in turn with no refit."""
    check_loss: float | None = None
    """Its mean, if the line is a quantile."""

    @classmethod
    def of(cls, description: str, squares: Array, weights: Array, notes: list[str]) -> "HeldOutError":
        """`squares` has each fold's sums of squared errors: the method's, and the training mean's."""
        validation = Validation(description, squares[:, :1] / weights[:, None], weights)
        baseline = float(squares[:, 1].sum() / weights.sum())
        return cls(float(validation.mse[0]), float(validation.std_error[0]), baseline, notes, validation)


def describe_error(mse: float, std_error: float) -> str:
    return (
        f"MSE {numbers.number(mse)}, standard error {numbers.number(std_error, 3)}; "
        f"RMSE {numbers.number(math.sqrt(mse))}"
    )


VALIDATION = Record(
    Validation, description=TEXT, errors=ArrayOf("folds", "candidates"), weights=ArrayOf("folds")
)
