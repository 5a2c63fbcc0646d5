"""Degrees of freedom for errors that rest on heavy-tailed scores.

A variance from G scores of excess kurtosis k has the relative variance 2 / df + k / G, where df are those
under normal scores. Satterthwaite's rule turns that back into degrees of freedom.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.covariance.degrees import DegreesOfFreedom, MeatBound, MeatMoments, StoredDf
from fitline.covariance.meat import Whitened
from fitline.data.batch import Array
from fitline.records import cached_property


def wishart_covariance(mean: Array, df: float) -> Array:
    """Of the upper triangle of a matrix that has this mean, and these df in every direction."""
    i, j = np.triu_indices(len(mean))
    return (mean[i][:, i] * mean[j][:, j] + mean[i][:, j] * mean[j][:, i]) / df


def even_df(df: float, rank: int) -> StoredDf:
    """The same for every test."""
    return StoredDf(np.full(rank, df), df, MeatMoments(np.eye(rank), wishart_covariance(np.eye(rank), df)))


@dataclass(frozen=True, eq=False)
class HeavyTailed(DegreesOfFreedom):
    normal: DegreesOfFreedom
    excess: float
    """k / 2G, which is added to 1 / df."""

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredDf, (self.coefficients, self.overall, self.moments, self.bound)

    def _fewer(self, df: Any) -> Any:
        return df / (1 + self.excess * df)

    @property
    def coefficients(self) -> Array:  # type: ignore[override]
        return self._fewer(self.normal.coefficients)

    @property
    def overall(self) -> float:  # type: ignore[override]
        return self._fewer(self.normal.overall)

    @cached_property
    def moments(self) -> MeatMoments | None:  # type: ignore[override]
        if (own := self.normal.moments) is None:
            return None
        return MeatMoments(own.mean, own.covariance + wishart_covariance(own.mean, 1 / self.excess))

    @property
    def bound(self) -> MeatBound | None:  # type: ignore[override]
        own = self.normal.bound
        return own and MeatBound(own.mean, own.spread + self.excess * own.mean)

    def of(self, directions: Array) -> Array:
        return self._fewer(self.normal.of(directions))

    def of_rows(self, rows: Whitened) -> Array:
        return self._fewer(self.normal.of_rows(rows))
