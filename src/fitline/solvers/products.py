"""The centred cross-products that penalised fits and subset searches work from.

They are held as a matrix where that is small, and as the rows themselves where it would not be.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.compiled import worth_compiling
from fitline.records import cached_property
from fitline.solvers.compressed import gram

EPSILON = float(np.finfo(np.float64).eps)
_TILE_CELLS = 1 << 15
ALL = slice(None)
Columns: TypeAlias = Array | slice
"""Some columns' places, or `ALL`."""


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
    def block(self, left: Columns, right: Columns) -> Array:
        """These rows and columns of X'WX, not to be written to."""

    @abstractmethod
    def times(self, columns: Columns, coefs: Array) -> Array:
        """These columns of X'WX times a matrix of coefficients."""

    def scatter(self, coefs: Array) -> Array:
        """The weighted sum of squared centred residuals, for each column of `coefs`."""
        explained = np.einsum("jk,jk->k", coefs, 2 * self.xy[:, None] - self.times(ALL, coefs))
        return np.maximum(self.yy - explained, 0.0)

    @property
    def width(self) -> int:
        return len(self.squares)

    @cached_property
    def lengths(self) -> Array:
        """What to divide each column by for unit length; 1 for a column that does not vary."""
        return np.sqrt(np.where(self.squares > 0, self.squares, 1.0))

    @property
    def varying(self) -> Columns:
        return ALL if self.squares.all() else np.flatnonzero(self.squares)

    def correlations(self, left: Columns, right: Columns) -> Array:
        matrix = self.block(left, right) / self.lengths[left, None]
        return np.divide(matrix, self.lengths[right], out=matrix)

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

    def block(self, left: Columns, right: Columns) -> Array:
        return self.xx[left][:, right]

    def times(self, columns: Columns, coefs: Array) -> Array:
        return self.xx[columns].T @ coefs


@dataclass(frozen=True)
class RowProducts(Products):
    """The centred design is `columns.T - outer(roots, offsets)`, so that sparse columns stay sparse."""

    columns: Any
    """Columns x rows, each row times the root of its weight: an array, or a CSR or CSC matrix."""
    offsets: Array
    roots: Array
    y: Array
    """Centred, and times the roots of the weights."""

    @property
    def sparse(self) -> bool:
        return not isinstance(self.columns, np.ndarray)

    @cached_property
    def by_column(self) -> Any:
        """Columns x rows, in the form from which columns are picked."""
        return self.columns.tocsr() if self.sparse else self.columns

    @cached_property
    def by_row(self) -> Any:
        """Rows x columns, likewise."""
        return self.columns.T.tocsr() if self.sparse else self.columns.T

    @cached_property
    def kernel(self) -> Array:
        """The products of the centred rows with each other."""
        if not self.sparse:
            return self.by_row @ self.columns
        link = self.columns.T @ self.offsets - self.roots * (self.offsets @ self.offsets) / 2
        return _sparse_gram(self.columns) - np.column_stack([link, self.roots]) @ np.array([self.roots, link])

    def scaled_kernel(self, scales: Array) -> Array:
        """As if each column were multiplied by its scale."""
        if (scales == 1)[self.varying].all():
            return self.kernel.copy()
        columns = _scaled_lines(self.by_column, scales) if self.sparse else self.columns * scales[:, None]
        return replace(self, columns=columns, offsets=self.offsets * scales).kernel

    def _picked(self, columns: Columns) -> Any:
        return self.columns if isinstance(columns, slice) else self.by_column[columns]

    def fitted(self, coefs: Array, columns: Columns = ALL) -> Array:
        """The centred design times coefficients."""
        if coefs.size == len(coefs) < self.width and (self.sparse or 3 * len(coefs) > self.width):
            # For one vector, picking these columns costs more than passing over them all.
            coefs, given = np.zeros((self.width, *coefs.shape[1:])), coefs
            coefs[columns], columns = given, ALL
        product = self._picked(columns).T @ coefs
        if self.sparse:
            product -= np.dot(self.roots[:, None], self.offsets[None, columns] @ coefs)
        return product

    def against(self, vectors: Array) -> Array:
        """The transpose of the centred design times vectors."""
        product = self.columns @ vectors
        return product - np.multiply.outer(self.offsets, self.roots @ vectors) if self.sparse else product

    def dense(self, columns: Columns) -> Array:
        """Some centred columns, as columns x rows."""
        part = self._picked(columns)
        return part.toarray() - np.outer(self.offsets[columns], self.roots) if self.sparse else part

    def block(self, left: Columns, right: Columns) -> Array:
        part = self._picked(left)
        if not self.sparse:
            return part @ (part if left is right else self._picked(right)).T
        product = _sparse_gram(part.T) if left is right else (part @ self._picked(right).T).toarray()
        means = self.offsets * np.sqrt(self.weight)
        product -= np.outer(means[left], means[right])
        return product

    def times(self, columns: Columns, coefs: Array) -> Array:
        if not coefs.any():
            return np.zeros((self.width, *coefs.shape[1:]))
        return self.against(self.fitted(coefs, columns))

    def among(self, columns: Array) -> Self:
        """The products of these columns alone."""
        names = "x_mean", "squares", "xy", "offsets"
        picked = {name: getattr(self, name)[columns] for name in names}
        return replace(self, columns=self._picked(columns), **picked)

    def as_matrix(self) -> MatrixProducts:
        xx, constant = self.block(ALL, ALL), self.squares == 0
        xx[constant] = xx[:, constant] = 0.0
        np.fill_diagonal(xx, self.squares)
        return MatrixProducts(self.weight, self.x_mean, self.y_mean, self.squares, self.xy, self.yy, xx)

    def scatter(self, coefs: Array) -> Array:
        used = np.flatnonzero(coefs.any(axis=1))
        return ((self.y[:, None] - self.fitted(coefs[used], used)) ** 2).sum(axis=0)

    def response(self, index: int) -> Self:
        return replace(super().response(index), y=self.y[:, index])


def varies(squares: Array, mean: Array, weight: float) -> Array:
    """Whether a column's spread is more than the rounding of its values."""
    return squares > weight * (4 * EPSILON * mean) ** 2


def _sparse_gram(matrix: Any) -> Array:
    """matrix.T @ matrix, as an array."""
    rows = matrix.tocsr()
    if worth_compiling(2e-4 + 5e-9 * rows.nnz**2 / rows.shape[0], "sparse"):
        return gram(rows)
    return (rows.T @ rows).toarray()


def row_products(x: Any, y: Array, weights: Array | None, intercept: bool) -> RowProducts:
    """The products of an array or a CSR or CSC matrix, which is left unchanged. A gap spoils `squares`."""
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    weight = float(len(y) if weights is None else weights.sum())
    y_mean, deviations, yy = _centred(y.reshape(len(y), -1), weights, intercept)
    if y.ndim == 1:
        y_mean, deviations, yy = y_mean[0], deviations[:, 0], yy[0]
    if isinstance(x, np.ndarray):
        x_mean, rows, squares = _centred(x, weights, intercept)
        columns, offsets = rows.T, np.zeros(len(x_mean))
    else:
        x_mean, columns, offsets, squares = _sparse_columns(x, weights, intercept)
    xy = columns @ deviations
    xy[squares == 0] = 0.0
    return RowProducts(weight, x_mean, y_mean, squares, xy, yy, columns, offsets, roots, deviations)


def _centred(rows: Array, weights: Array | None, intercept: bool) -> tuple[Array, Array, Array]:
    """The means; the deviations times the roots of the weights, a column at a time; and their squares."""
    given, weight = (np.ones(len(rows)), len(rows)) if weights is None else (weights, weights.sum())
    deviations, step = np.empty(rows.shape, order="F"), max(128, _TILE_CELLS // max(rows.shape[1], 1))
    for start in range(0, len(rows), step):
        deviations[start : start + step] = rows[start : start + step]
    mean = np.zeros(rows.shape[1])
    if intercept:
        deviations -= (mean := given @ deviations / weight)
    if weights is not None:
        deviations *= (given := np.sqrt(weights))[:, None]
    squares = np.vecdot(deviations.T, deviations.T)
    # The mean's own rounding shows only where the mean is larger than the spread.
    if (weight * mean**2 > squares).any():
        rest = given @ deviations / weight
        deviations -= rest if weights is None else np.outer(rest, given).T
        mean, squares = mean + rest, squares - weight * rest**2
    if (constant := np.isfinite(squares) & ~varies(squares, mean, weight)).any():
        squares[constant] = deviations[:, constant] = 0.0
    return mean, deviations, squares


def _sparse_columns(x: Any, weights: Array | None, intercept: bool) -> tuple[Array, Any, Array, Array]:
    """The means, the weighted columns, what is still to be taken off them, and their centred squares."""
    from scipy import sparse

    if not x.has_canonical_format:
        x = x.astype(np.float64, copy=True)
        x.sum_duplicates()
    layout = sparse.csc_array if x.format == "csr" else sparse.csr_array
    columns = layout((x.data.astype(np.float64, copy=False), x.indices, x.indptr), x.shape[::-1])
    given = np.ones(x.shape[0]) if weights is None else weights
    weight = given.sum()
    mean = columns @ given / weight * intercept
    squares = _with_values(columns, columns.data**2) @ given - weight * mean**2
    # A column that is mostly not zero is centred where it stands, which spares it the cancellation.
    if (full := weight * mean**2 > 3 * squares).any():
        columns, offsets = columns.tocsr(), mean * ~full
        mean[full], rows, squares[full] = _centred(columns[full].toarray().T, weights, True)
        return mean, _with_lines(_weighted(columns, weights), full, rows.T), offsets, squares
    return mean, _weighted(columns, weights), mean, squares


def _with_lines(matrix: Any, replaced: Array, lines: Array) -> Any:
    """A CSR matrix with some of its rows replaced by dense ones."""
    counts = np.diff(matrix.indptr)
    kept, counts = np.repeat(~replaced, counts), np.where(replaced, matrix.shape[1], counts)
    old, new = np.repeat(~replaced, counts), np.repeat(replaced, counts)
    values, places = np.empty(len(new)), np.empty(len(new), matrix.indices.dtype)
    values[old], places[old] = matrix.data[kept], matrix.indices[kept]
    values[new], places[new] = lines.ravel(), np.tile(np.arange(matrix.shape[1]), len(lines))
    return type(matrix)((values, places, np.append(0, counts.cumsum())), matrix.shape)


def _weighted(columns: Any, weights: Array | None) -> Any:
    if weights is None:
        return columns
    if columns.format == "csc":
        return _scaled_lines(columns, np.sqrt(weights))
    return _with_values(columns, columns.data * np.sqrt(weights)[columns.indices])


def _scaled_lines(matrix: Any, scales: Array) -> Any:
    """With each row of a CSR matrix, or each column of a CSC matrix, multiplied by its scale."""
    return _with_values(matrix, matrix.data * np.repeat(scales, np.diff(matrix.indptr)))


def _with_values(matrix: Any, values: Array) -> Any:
    """The constructor would check the layout again, which takes longer than a small product."""
    twin = copy(matrix)
    twin.data = values
    return twin
