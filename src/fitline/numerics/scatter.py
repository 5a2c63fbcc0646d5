"""Means and variances that merge without cancellation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class MeanAndSquares:
    """The fields are numbers, or arrays that merge elementwise. With no weight, the mean counts for nothing.

    >>> both = MeanAndSquares.of(np.array([1.0, 2.0])) + MeanAndSquares.of(np.array([6.0]))
    >>> float(both.mean), float(both.squares)
    (3.0, 14.0)
    """

    weight: Any = 0.0
    mean: Any = 0.0
    squares: Any = 0.0
    """The weighted sum of squares about the mean."""

    @classmethod
    def of(cls, values: NDArray[Any], weights: NDArray[Any] | None = None) -> "MeanAndSquares":
        """Along the last axis."""
        weight = float(values.shape[-1] if weights is None else weights.sum())
        if not weight:
            return cls()

        def average(terms: NDArray[Any]) -> Any:
            return (terms if weights is None else terms * weights).sum(axis=-1) / weight

        # Measured from the first value, a constant has its exact mean and no squares.
        mean = values[..., 0] + average(values - values[..., :1])
        return cls(weight, mean, weight * average((values - mean[..., None]) ** 2))

    def __add__(self, other: "MeanAndSquares") -> "MeanAndSquares":
        weight = self.weight + other.weight
        divisor = np.where(weight > 0, weight, 1)
        step = np.where((self.weight > 0) & (other.weight > 0), other.mean - self.mean, 0.0)
        mean = np.where(self.weight > 0, self.mean, other.mean) + step * other.weight / divisor
        between = step * step * self.weight * other.weight / divisor
        return MeanAndSquares(weight, mean, self.squares + other.squares + between)
