"""The centred cross-products that penalised fits and subset searches work from.

They are held as a matrix where that is small, and as the rows themselves where it would not be.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitline.data.batch import Array

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Products(ABC):
    """X'WX, X'Wy and y'Wy about the means, which are zero for a model with no intercept.

    With several responses, `y_mean`, `xy` and `yy` gain a last axis.
    """

    weight: float
    x_mean: Array
    y_mean: Any
    squares: Array
    """The diagonal of X'WX: exactly zero for a column that does not vary."""
    xy: Array
    yy: Any

    @abstractmethod
    def block(self, left: Array, right: Array) -> Array:
        """These rows and columns of X'WX."""

    @abstractmethod
    def times(self, columns: Array | slice, coefs: Array) -> Array:
        """These columns of X'WX times a matrix of coefficients."""

    def scatter(self, coefs: Array) -> Array:
        """The weighted sum of squared centred residuals, for each column of `coefs`."""
        explained = np.einsum("jk,jk->k", coefs, 2 * self.xy[:, None] - self.times(slice(None), coefs))
        return np.maximum(self.yy - explained, 0.0)

    @property
    def width(self) -> int:
        return len(self.squares)

    @cached_property
    def lengths(self) -> Array:
        """What to divide each column by for unit length; 1 for a column that does not vary."""
        return np.sqrt(np.where(self.squares > 0, self.squares, 1.0))

    def correlations(self, left: Array, right: Array) -> Array:
        return self.block(left, right) / self.lengths[left, None] / self.lengths[right]

    def response(self, index: int) -> Self:
        """The products for one of several responses."""
        return replace(self, y_mean=self.y_mean[index], xy=self.xy[:, index], yy=self.yy[index])

    def intercepts(self, coefs: Array) -> Array:
        return self.y_mean - self.x_mean @ coefs

    def squared_error(self, coefs: Array, trained_on: "Products") -> Array:
        """The weighted sum of squared errors, on these rows, of fits to other rows."""
        bias = (self.y_mean - trained_on.y_mean) - (self.x_mean - trained_on.x_mean) @ coefs
        return self.scatter(coefs) + self.weight * bias**2


@dataclass(frozen=True)
class MatrixProducts(Products):
    xx: Array

    def block(self, left: Array, right: Array) -> Array:
        return self.xx[left[:, None], right]

    def times(self, columns: Array | slice, coefs: Array) -> Array:
        return self.xx[columns].T @ coefs


@dataclass(frozen=True)
class RowProducts(Products):
    """The centred design is `columns.T - outer(roots, offsets)`, so that sparse columns stay sparse."""

    columns: Any
    """Columns x rows, each row times the root of its weight: an array, or a CSR matrix."""
    offsets: Array
    roots: Array
    y: Array
    """Centred, and times the roots of the weights."""

    @property
    def sparse(self) -> bool:
        return not isinstance(self.columns, np.ndarray)

    def fitted(self, coefs: Array, columns: Array | slice = slice(None)) -> Array:
        """The centred design times coefficients."""
        part = self.columns if isinstance(columns, slice) else self.columns[columns]
        return part.T @ coefs - np.multiply.outer(self.roots, self.offsets[columns] @ coefs)

    def against(self, vectors: Array) -> Array:
        """The transpose of the centred design times vectors."""
        product = self.columns @ vectors
        return product - np.multiply.outer(self.offsets, self.roots @ vectors) if self.sparse else product

    def dense(self, columns: Array) -> Array:
        """Some centred columns, as columns x rows."""
        if not self.sparse:
            return self.columns[columns]
        return self.columns[columns].toarray() - np.outer(self.offsets[columns], self.roots)

    def block(self, left: Array, right: Array) -> Array:
        part = self.columns[left]
        product = part @ (part if left is right else self.columns[right]).T
        if not self.sparse:
            return product
        return product.toarray() - self.weight * np.outer(self.offsets[left], self.offsets[right])

    def times(self, columns: Array | slice, coefs: Array) -> Array:
        return self.against(self.fitted(coefs, columns))

    def as_matrix(self) -> MatrixProducts:
        everything, live = np.arange(self.width), self.squares > 0
        xx = self.block(everything, everything) * np.outer(live, live)
        xx[everything, everything] = self.squares
        return MatrixProducts(self.weight, self.x_mean, self.y_mean, self.squares, self.xy, self.yy, xx)

    def scatter(self, coefs: Array) -> Array:
        used = np.flatnonzero(coefs.any(axis=1))
        return ((self.y[:, None] - self.fitted(coefs[used], used)) ** 2).sum(axis=0)

    def response(self, index: int) -> Self:
        return replace(super().response(index), y=self.y[:, index])


def varies(squares: Array, mean: Array, weight: float) -> Array:
    """Whether a column's spread is more than the rounding of its values."""
    return squares > weight * (4 * EPSILON * mean) ** 2


def row_products(x: Any, y: Array, weights: Array | None, intercept: bool) -> RowProducts:
    """The products of a finite float64 array or SciPy sparse matrix, which is left unchanged."""
    weights = np.ones(len(y)) if weights is None else weights
    weight, roots = float(weights.sum()), np.sqrt(weights)
    y_mean, y = _centred(y.T, weights, intercept)
    if isinstance(x, np.ndarray):
        x_mean, columns = _centred(x.T, weights, intercept)
        offsets = np.zeros(len(x_mean))
        squares = np.einsum("ji,ji->j", columns, columns)
        constant = ~varies(squares, x_mean, weight)
        columns[constant] = 0.0
    else:
        x_mean, columns, offsets, squares = _sparse_columns(x, weights, intercept)
        constant = ~varies(squares, x_mean, weight)
    squares[constant] = 0.0
    xy = columns @ y.T
    xy[constant] = 0.0
    yy = (y * y).sum(axis=-1)
    return RowProducts(weight, x_mean, y_mean, squares, xy, yy, columns, offsets, roots, y.T)


def _centred(columns: Array, weights: Array, intercept: bool) -> tuple[Any, Array]:
    """The means, and the deviations times the roots of the weights."""
    # Measuring from one of the values makes a constant column exactly zero.
    origin = columns[..., weights.argmax()] * float(intercept)
    deviations = np.subtract(columns, origin[..., None], order="C")
    rest = deviations @ weights / weights.sum() * float(intercept)
    deviations -= rest[..., None]
    if (weights != 1).any():
        deviations *= np.sqrt(weights)
    return origin + rest, deviations


def _sparse_columns(x: Any, weights: Array, intercept: bool) -> tuple[Array, Any, Array, Array]:
    from scipy import sparse

    columns = sparse.csr_array(x.T, dtype=np.float64, copy=True)
    columns.sum_duplicates()
    width, weight = columns.shape[0], weights.sum()
    mean = columns @ weights / weight * float(intercept)
    owner = np.repeat(np.arange(width), np.diff(columns.indptr))
    stored = weights[columns.indices]
    # A column with no zeros can be centred where it stands, which spares it the cancellation.
    full = np.bincount(owner, stored > 0, width) == np.count_nonzero(weights)
    offsets = np.where(full, 0.0, mean)
    squares = np.bincount(owner, stored * (columns.data - mean[owner]) ** 2, width).astype(np.float64)
    squares += np.maximum(weight - np.bincount(owner, stored, width), 0.0) * offsets**2
    columns.data = (columns.data - (mean - offsets)[owner]) * np.sqrt(stored)
    return mean, columns, offsets, squares
