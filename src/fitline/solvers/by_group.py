"""Many small least squares problems at once, each with an estimate of its error.

This is the plain round of the exact solver, across groups. It decides no question of rank: a group that
comes near one is marked as doubtful, for the exact solver to settle.
"""

from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.moments.by_group import GroupSums
from fitline.moments.moments import relative_error
from fitline.numerics import wide
from fitline.records import cached_property

# The exact solver starts to ask whether a column is aliased at 1.
_NEAR_ALIASING = 0.05
_SAFE_SIZES = (1e-100, 1e100)


def inverse_factors(products: Array, used: Array) -> Array:
    """Upper triangular matrices that make the `used` columns orthonormal, with 0 for the other columns.

    LAPACK's batched Cholesky would stop at the first singular group, where this leaves NaN.
    """
    size = products.shape[1]
    left = np.where(used[:, :, None] & used[:, None], products, np.eye(size)).transpose(1, 2, 0).copy()
    inverse = np.zeros(left.shape)
    for j in range(size):
        inverse[j, j] = used[:, j]
        pivot = np.sqrt(left[j, j])
        row = left[j, j + 1 :] / pivot
        inverse[: j + 1, j] /= pivot
        left[j + 1 :, j + 1 :] -= row[:, None] * row
        inverse[: j + 1, j + 1 :] -= inverse[: j + 1, j, None] * row
    return np.ascontiguousarray(inverse.transpose(2, 0, 1))


def _lengths(products: Array) -> Array:
    return np.sqrt(np.einsum("gii->gi", products))


def _column_norms(scale: Array, matrices: Array) -> Array:
    """The length of each column once the rows are scaled."""
    return np.sqrt(np.einsum("gi,gij,gij->gj", scale * scale, matrices, matrices))


@dataclass(frozen=True)
class GroupSolutions:
    """Every array has a row for each group. The constant's column is first and the response's last."""

    sums: GroupSums
    used: Array
    whitening: Array
    """The shifted columns times it are orthonormal, and the last of them is the residual."""
    amplification: Array
    """By column, how much the last factorisation magnified the errors in its products."""

    @classmethod
    def of(cls, sums: GroupSums, used: Array) -> "GroupSolutions":
        whitening = inverse_factors(sums.products, used)
        return cls(sums, used, whitening, _column_norms(_lengths(sums.products), whitening))

    def refine(self, groups: Array, products: Array) -> "GroupSolutions":
        """Given the products of these groups' whitened rows, which are nearly orthonormal already."""
        whitening, amplification = self.whitening.copy(), self.amplification.copy()
        correction = inverse_factors(products, self.used[groups])
        whitening[groups] = whitening[groups] @ correction
        amplification[groups] = _column_norms(_lengths(products), correction)
        return GroupSolutions(self.sums, self.used, whitening, amplification)

    @cached_property
    def rank(self) -> Array:
        return self.used.sum(axis=1) - 1

    @cached_property
    def residual_squares(self) -> Array:
        return self.whitening[:, -1, -1] ** -2.0

    @cached_property
    def coef(self) -> Array:
        shift, coef = self.sums.shift, self.whitening[:, :-1, -1] / -self.whitening[:, -1:, -1]
        coef[:, 0] += shift[:, -1] - np.einsum("gi,gi->g", shift[:, :-1], coef)
        return coef

    @cached_property
    def height(self) -> Array:
        """The fitted value at the shift."""
        return self.sums.shift[:, -1] - self.whitening[:, 0, -1] / self.whitening[:, -1, -1]

    @cached_property
    def root(self) -> Array:
        """R R' is the inverse of X'WX, for the columns as they were given."""
        root = self.whitening[:, :-1, :-1].copy()
        root[:, 0] -= np.einsum("gi,gij->gj", self.sums.shift[:, :-1], root)
        return root

    @cached_property
    def unit_variances(self) -> Array:
        return np.einsum("gij,gij->gi", self.root, self.root)

    @cached_property
    def _given_lengths(self) -> Array:
        lengths = _lengths(self.sums.products)
        return lengths + np.abs(self.sums.shift) * lengths[:, :1]

    def is_clear(self) -> Array:
        """Whether no column, the response included, could be the others but for the inputs' rounding."""
        given = self._given_lengths
        closeness = np.einsum("gi,gij->gj", self.sums.rounding * given, np.abs(self.whitening))
        ordinary = (given > _SAFE_SIZES[0]) & (given < _SAFE_SIZES[1]) | ~self.used
        return ((closeness < _NEAR_ALIASING) & ordinary).all(axis=1)

    def error(self, df: Array, computed: Array, of_residuals: bool) -> Array:
        """As `Solution.error`. `computed` marks the columns that were rounded in being worked out.

        A coefficient's error counts against its own size where that exceeds its standard error, unless
        the residuals are to be used too.
        """
        sums = self.sums
        product_error = relative_error(0) * np.sqrt(1 + sums.merges / 16)
        stretch, response = np.linalg.norm(self.amplification[:, :-1], axis=1), self.amplification[:, -1]
        sizes = np.where(computed, self._given_lengths, _lengths(sums.products))
        column_error = _column_norms(sizes, self.whitening) * (wide.ROUNDING / 2)
        se = np.sqrt(self.unit_variances) * np.sqrt(self.residual_squares / df)[:, None]
        size = np.maximum(np.abs(self.coef), se)
        least_t = 1.0 if of_residuals else np.min(size / se, axis=1, where=self.used[:, :-1], initial=np.inf)
        # The residual's products with the columns are sums of mixed signs, whose rounding stays small.
        slopes = product_error * stretch * (np.sqrt(np.abs(response**2 - 1)) + 0.125) + column_error[:, -1]
        offsets = np.abs(sums.shift[:, -1]) + np.abs(sums.shift[:, :-1] * self.coef).sum(axis=1)
        intercept = np.where(self.used[:, 0], 4 * wide.ROUNDING * offsets / size[:, 0], 0.0)
        variances = product_error * (stretch**2 + response**2) + 4 * np.linalg.norm(column_error, axis=1)
        return variances + slopes * np.sqrt(df) / least_t + intercept
