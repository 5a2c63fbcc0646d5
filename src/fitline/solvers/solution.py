"""What a solver returns, and how it is applied to rows."""

import math
from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.numerics import wide
from fitline.numerics.wide import Wide
from fitline.records import cached_property, record

# A plain sum whose terms are this many times its result still has 12 digits.
_TOLERABLE_CANCELLATION = 4096.0
FULL_LEVERAGE = 1 - 1e-10
"""From here on a row counts as fitted by a coefficient of its own, and its residual as rounding."""
NOT_IN_RECIPE = 1e-12
"""A column with a smaller share in an aliased one is there by rounding alone."""


def padded(values: Array, kept: Array) -> Array:
    """Values of the kept columns in their places among all, with NaN in the others."""
    if len(values) == len(kept):
        return values
    result = np.full(len(kept), np.nan)
    result[kept] = values
    return result


def _times(block: Block, shift: Array, matrix: Wide, scale: Array | None) -> Array:
    """The shifted design times a matrix; in wide arithmetic if the slots' `scale` is given."""
    slots, response = matrix.shape[1], len(shift) - 1
    if scale is not None and (shares := np.abs(matrix[0, response])).any():
        # The response's scale is of what a pilot left, but the rows hold all of it: as much as it cancels.
        scale, column = scale.copy(), shares.argmax()
        scale[response] = wide.power_of_two(np.abs(matrix[0, :, column] * scale).max() / shares[column])
    step = max(256, (1 << 16) // (block.dense_slots if scale is None else slots))
    result = np.empty((block.size, matrix.shape[2]))
    for start in range(0, block.size, step):
        part = block.part(start, start + step)
        if scale is None:
            result[start : start + step] = part.times(shift, matrix[0])
        else:
            rows = (part.expanded(shift, slots, precise=True) / scale[:, None]).swapaxes(1, 2)
            result[start : start + step] = wide.matmul(rows, matrix * scale[:, None], 3)[0]
    return result


@record
class SlotCombinations:
    """Of the shifted slots, in wide arithmetic where their terms cancel."""

    shift: Array
    weights: Wide
    scale: Array | None

    @classmethod
    def of(cls, shift: Array, weights: Wide, scale: Array, lengths: Array) -> "SlotCombinations":
        """`scale` has the size of each slot, and `lengths` that of each combination."""
        cancels = np.linalg.norm(weights[0] * scale[:, None], axis=0) > _TOLERABLE_CANCELLATION * lengths
        return cls(shift, weights, scale if cancels.any() else None)

    @property
    def precise(self) -> bool:
        return self.scale is not None

    def of_block(self, block: Block) -> Array:
        """combinations x rows"""
        if self.precise:
            return _times(block, self.shift, self.weights, self.scale).T
        from fitline.moments.narrow import combined

        return combined(block, self.shift, self.weights[0].T)


@record
class LinearPredictor:
    """A fitted equation by slot: the response is shift[-1] + weights . (columns - shift)."""

    shift: Array
    weights: Wide
    scale: Array | None = None
    """The slots' sizes, kept only where the terms cancel so much that predictions need wide arithmetic."""

    @property
    def precise(self) -> bool:
        return self.scale is not None

    @cached_property
    def intercept(self) -> float:
        """The value where every column is zero."""
        if len(self.shift) > 32:  # Python's floats are quicker only for a few.
            weights = self.weights[:, : len(self.shift)].copy()
            weights[0, -1] = self.shift[-1]
            return float(wide.dot(weights, np.concatenate([[1.0], -self.shift[1:-1], [1.0]]), 1)[0])
        *shifts, height = self.shift.tolist()
        parts = [height]
        for word in self.weights[:, : len(shifts)].tolist():
            parts.append(word[0])
            for slope, shift in zip(word[1:], shifts[1:], strict=True):
                parts += wide.two_product(slope, -shift) if slope else ()
        return math.fsum(parts)

    def predict(self, block: Block) -> Array:
        heights = _times(block, self.shift, self.weights[:, :, None], self.scale)[:, 0]
        return block.with_offset(heights + self.shift[-1])

    def residuals(self, block: Block) -> Array:
        heights = _times(block, self.shift, self.weights[:, :, None], self.scale)[:, 0]
        return (block.response() - self.shift[-1]) - heights


@record
class Eliminated:
    """A wide factor whose levels were solved for by their means. Each adds one plain direction."""

    weights: Array
    """The total weight of each level."""
    columns: Array
    """For each level, its place among the kept columns; the baseline's is the intercept's, 0."""
    baseline: int | None


@record
class Solution:
    """Least squares on some slots of the moments. Arrays follow `slots`, with NaN where not `kept`."""

    slots: Array
    kept: Array
    coef: Array
    residual_squares: float
    error: float
    """An upper estimate of the relative error in the coefficients and their standard errors."""
    predictor: LinearPredictor
    inverse_factor: Wide
    """Kept columns x rank: the shifted columns times it are orthonormal under the weights."""
    unshifted_factor: Array
    """`inverse_factor` for the columns as they were given."""
    scale: Array
    """The size of every slot, as a power of two."""
    eliminated: Eliminated | None = None

    @property
    def rank(self) -> int:
        return len(self.unshifted_factor)

    @cached_property
    def unit_variances(self) -> Array:
        """The diagonal of the inverse of X'WX."""
        variances = np.einsum("ij,ij->i", self.unshifted_factor, self.unshifted_factor)
        if eliminated := self.eliminated:
            variances[eliminated.columns] += 1 / eliminated.weights
            if eliminated.baseline is not None:
                variances[np.delete(eliminated.columns, eliminated.baseline)] += (
                    1 / eliminated.weights[eliminated.baseline]
                )
        return self.padded(variances)

    def padded(self, values: Array) -> Array:
        return padded(values, self.kept)

    @cached_property
    def root(self) -> Array:
        """R, square on the kept columns, with R R' the inverse of X'WX and X R orthonormal."""
        if not (eliminated := self.eliminated):
            return self.unshifted_factor
        levels = np.zeros((self.rank, len(eliminated.weights)))
        if eliminated.baseline is not None:
            levels[eliminated.columns, eliminated.baseline] = -1.0
        levels[eliminated.columns, np.arange(len(eliminated.weights))] = 1.0
        return np.hstack([self.unshifted_factor, levels / np.sqrt(eliminated.weights)])

    def with_levels_as_columns(self) -> "Solution":
        """The same, with no factor eliminated, for a method whose bread is not diagonal in the levels."""
        if not self.eliminated:
            return self
        factor = np.zeros((len(self.inverse_factor), self.rank, self.rank))
        factor[0], factor[:, :, : self.inverse_factor.shape[2]] = self.root, self.inverse_factor
        return replace(self, inverse_factor=factor, unshifted_factor=self.root, eliminated=None)

    @cached_property
    def _slot_factor(self) -> tuple[Wide, Array | None]:
        matrix = np.zeros((len(self.inverse_factor), len(self.scale), self.inverse_factor.shape[2]))
        matrix[:, self.slots[self.kept]] = self.inverse_factor
        cancels = np.abs(matrix[0] * self.scale[:, None]).max(initial=0.0) > _TOLERABLE_CANCELLATION
        return matrix, self.scale if cancels else None

    @cached_property
    def _residual_weights(self) -> tuple[Wide, Array | None]:
        weights = -self.predictor.weights
        weights[0, len(self.predictor.shift) - 1] = 1.0
        size = np.linalg.norm(weights[0] * self.scale)
        cancels = size * size > _TOLERABLE_CANCELLATION**2 * self.residual_squares
        return weights[:, :, None], self.scale if cancels else None

    @property
    def precise(self) -> bool:
        """Whether blocks passed to the methods below should be built with their low words."""
        return self._residual_weights[1] is not None or self._slot_factor[1] is not None

    @property
    def residual_rounding(self) -> float:
        """About the most that `residuals` is off by in any one row, times the root of the row's weight."""
        weights, precise = self._residual_weights
        size = self.residual_squares**0.5 if precise is not None else np.abs(weights[0, :, 0]) @ self.scale
        return float(wide.ROUNDING * size)

    @property
    def combinations(self) -> tuple[Array, Array]:
        """Of the shifted slots, those that `whiten` and `residuals` give, unless it is `precise`."""
        return self._slot_factor[0][0], self._residual_weights[0][0]

    def residuals(self, block: Block) -> Array:
        return _times(block, self.predictor.shift, *self._residual_weights)[:, 0]

    def whiten(self, block: Block) -> Array:
        """X R, unweighted, and accurate however ill-conditioned X is; less any eliminated levels' columns."""
        return _times(block, self.predictor.shift, *self._slot_factor)

    def unit_leverages(self, block: Block) -> Array:
        """x' (X'WX)^-1 x for each row: its leverage if its weight is 1."""
        result = np.empty(block.size)
        step = max(256, (1 << 17) // max(self.inverse_factor.shape[2], 1))
        for start in range(0, block.size, step):
            within = self.whiten(block.part(start, start + step))
            result[start : start + step] = np.einsum("ij,ij->i", within, within)
        if self.eliminated:
            result += 1 / self.eliminated.weights[block.pick(block.cells[-1].codes)]
        return result
