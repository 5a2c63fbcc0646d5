"""Held-out errors, their standard error, and the choice they make among candidate models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.data.batch import Array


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
        reach = np.nan_to_num(self.std_error[best]) if rule == "1se" else 1e-12 * self.mse[best]
        return int((self.mse <= self.mse[best] + reach).argmax())

    @property
    def scheme(self) -> str:
        return f"{len(self.weights):,} folds {self.description}"
