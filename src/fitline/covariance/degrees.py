"""Degrees of freedom that differ from one test to the next, and what a saved model keeps of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.covariance.meat import Whitened
from fitline.data.batch import Array
from fitline.errors import UnavailableError
from fitline.records import record


class DegreesOfFreedom(ABC):
    coefficients: Array
    """Of each kept coefficient."""
    overall: float
    """Of the test that only the constant matters."""
    moments: "MeatMoments | None"
    bound: "MeatBound | None"
    """Only where there are no `moments`."""

    @abstractmethod
    def of(self, directions: Array) -> Array:
        """Of each of m tests (m x q x rank), whose q directions are independent."""

    def of_rows(self, rows: Whitened) -> Array:
        if self.moments:
            return self.moments.of(rows.within[:, None])
        step = (1 << 22) // max(rows.within.shape[1] + rows.levels, 1)
        parts = (rows.take(np.s_[start : start + step]) for start in range(0, len(rows.within), step))
        return np.concatenate([[], *(self.of(part.dense()[:, None]) for part in parts)])


@record
class MeatMoments:
    """The meat's mean, and the covariance of its upper triangle. Neither grows with the clusters."""

    mean: Array
    covariance: Array

    def of(self, directions: Array) -> Array:
        directions = directions[:, :, : len(self.mean)]  # Levels nested in the clusters have no errors.
        count, q, rank = directions.shape
        (rows, columns), (left, right) = np.triu_indices(rank), np.triu_indices(q)
        result, step = np.empty(count), max(1, (1 << 18) // (len(rows) * len(left)))
        for start in range(0, count, step):
            some = directions[start : start + step]
            some = inverse_roots(some @ self.mean @ some.swapaxes(1, 2)) @ some
            first, second = some[:, left], some[:, right]
            pairs = first[..., rows] * second[..., columns] + first[..., columns] * second[..., rows]
            pairs = (pairs / (1 + (rows == columns))).reshape(-1, len(rows))
            variances = np.einsum("ij,ij->i", pairs @ self.covariance, pairs).reshape(len(some), -1)
            result[start : start + step] = wishart_df(q, variances @ (2 - (left == right)))
        return result


@record
class MeatBound:
    """For more coefficients: df that are never too many, from two matrices of the meat's own size."""

    mean: Array
    spread: Array
    """Along q directions of mean I, q + 1 times its trace bounds the meat's total variance."""

    def of(self, directions: Array) -> Array:
        count, q, rank = (directions := directions[:, :, : len(self.mean)]).shape

        def along(matrix: Array) -> Array:
            return (directions.reshape(count * q, rank) @ matrix).reshape(
                count, q, rank
            ) @ directions.swapaxes(1, 2)

        roots = inverse_roots(along(self.mean))
        traces = np.einsum("mst,mst->m", roots @ along(self.spread), roots)
        return np.maximum(wishart_df(q, (q + 1) * traces), 1.0)


@dataclass(frozen=True, eq=False)
class StoredDf(DegreesOfFreedom):
    """What a saved or pickled model keeps. It holds nothing of any one cluster."""

    coefficients: Array
    overall: float
    moments: MeatMoments | None
    bound: MeatBound | None = None

    def of(self, directions: Array) -> Array:
        if not len(self.coefficients):  # Absorbed effects alone.
            return np.full(len(directions), np.nan)
        if not (kept := self.moments or self.bound):
            raise UnavailableError(
                "Under CR2 this needs degrees of freedom of its own, and a saved model of this size keeps "
                "only those of each coefficient. Fit the data again, or save a fit with se='cr1:COL'."
            )
        return kept.of(directions)


def inverse_roots(means: Array) -> Array:
    """The inverse roots. They are 0 where there is no mean, which leaves the df undefined."""
    values, vectors = np.linalg.eigh(means) if means.shape[1] > 1 else (means[:, 0], np.ones(means.shape))
    return (vectors / np.sqrt(np.where(values > 0, values, np.inf))[:, None]).swapaxes(1, 2)


def wishart_df(q: int, variance: Any) -> Array:
    """The df at which a Wishart matrix of mean I has this total variance."""
    return q * (q + 1) / np.where(variance > 0, variance, np.nan)
