"""Settling the rank by a look at the rows, which costs far less than summing them all with more bits.

Plain moments only suggest that a column is aliased: what the others leave of it is below their rounding.
Its recipe, applied to the rows, leaves a remainder that is rounded only once, and so shows whether it is.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.moments.cells import add_cell_sums
from fitline.moments.moments import MANY_SLOTS, Moments, relative_error
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser
from fitline.numerics import wide
from fitline.solvers.exact import storage_slack
from fitline.solvers.orthonormal import inverse_factor
from fitline.solvers.solution import NOT_IN_RECIPE, Solution

_RIDGE = 2.0**-44
_SUSPECT = 2.0**-30
_MOST_LEVELS = 1000
# Shares of the residual sum of squares. Tied moments need only keep the solver from calling a fit perfect.
_PLAIN_DOUBT, _TIED_DOUBT = 3e-10, 1e-3


class _Ties(NamedTuple):
    """What their recipes leave of the aliased `slots`: `weights` times the columns less `shift`."""

    slots: Array
    weights: Array
    shift: Array
    products: Array
    squares: Array


@dataclass(frozen=True)
class Rank:
    kept: Array
    doubts: Array
    """By slot, the moments' error in a model that drops it and keeps an aliased column in its place."""
    ties: _Ties | None = None
    tied_error: float = math.inf
    """What `tied` leaves of the largest doubt."""

    def slices_lacking(self, moments: Moments, solution: Solution, allowed: float) -> int:
        """For such models, in which the aliased column takes over a term that may dwarf the residuals."""
        doubts = self.doubts * (relative_error(moments.precision) / relative_error(0))
        terms = solution.predictor.weights[0] * moments.lengths
        of_squares = (doubts * terms**2).max() / (solution.residual_squares or math.inf)
        if not moments.precision and self.tied_error <= allowed and of_squares <= _TIED_DOUBT:
            return 0
        return math.ceil(math.log2(max(doubts.max() / allowed, of_squares / _PLAIN_DOUBT, 1)) / 20)

    def tied(self, moments: Moments) -> Moments:
        """The same moments, with each aliased column's products made up of its recipe's and its remainder's.

        Summed on their own they are rounded on their own, which drowns a small part of the recipe.
        """
        if (left := self.ties) is None:
            return moments
        aliased, origin, sums = left.slots, moments.origin, left.products.copy()
        sums[-1] -= (origin.shift[-1] - left.shift[-1]) * sums[0] + origin.pilot @ sums
        sums[aliased] = np.diag(left.squares)
        products, change = moments.products.copy(), np.eye(moments.size)
        products[:, aliased], products[:, :, aliased] = 0.0, 0.0
        products[0, aliased], products[0][:, aliased] = sums.T, sums
        change[:, aliased] = -left.weights
        change[aliased, aliased] = 1.0
        whole = replace(moments, products=products).combined(change[None])
        return replace(moments, products=whole.products, diagonal=whole.diagonal)


def rank_from_rows(sample: Sample, moments: Moments) -> Rank | None:
    """Which of the design's columns to keep. None unless some are aliased, beyond doubt."""
    design, lengths = sample.design, moments.lengths
    order = np.arange(len(design.slots)) if design.precedence is None else design.precedence
    order = order[lengths[design.slots[order]] > 0]
    slots, shift = design.slots[order], moments.origin.shift
    # A factor with most of the slots is eliminated, and more bits then cost less than a square of them all.
    if (
        moments.size - moments.core > max(_MOST_LEVELS, 4 * moments.core)
        or not len(slots)
        or (slots[0] and shift.any())
    ):
        return None
    scale = wide.power_of_two(lengths[slots])
    products = moments.among(slots)[0] / scale / scale[:, None]
    try:
        suspect = np.linalg.cholesky(products + _RIDGE * np.eye(len(slots))).diagonal() ** 2 < _SUSPECT
        if not suspect.any():
            return None
        factor = np.zeros((len(slots), len(slots) - suspect.sum()))
        factor[~suspect] = inverse_factor(products[np.ix_(~suspect, ~suspect)])
    except np.linalg.LinAlgError:
        return None
    # The factor is triangular, so this confines each recipe to the columns before its own.
    earlier = np.flatnonzero(~suspect)[:, None] < np.flatnonzero(suspect)
    recipes = -factor @ (factor.T @ products[:, suspect] * earlier)
    recipes[suspect] = np.eye(suspect.sum())

    weights = np.zeros((moments.size, recipes.shape[1]))
    weights[slots] = recipes / scale[:, None]
    summariser = Summariser(design, sample.selection, rows=sample.table.rows)
    work = _Remainders(summariser, shift, weights, moments.tally.rows == sample.table.rows)
    left = sample.table.reduce(summariser.wanted, work, _Left.__add__, summariser.batch_rows)
    explained = factor.T @ (left.products[slots] / scale[:, None]) * earlier
    sizes = np.abs(recipes - factor @ explained)
    remainder = np.sqrt(np.abs(left.squares - (explained**2).sum(axis=0)) + _SUSPECT * left.squares)
    remainder += (moments.column_error[slots] / scale) @ sizes
    slack = storage_slack(replace(moments, rounding=left.rounding))[slots] / scale
    if not (remainder <= slack @ sizes).all():
        return None
    kept = np.zeros(len(design.slots), bool)
    kept[order[~suspect]] = True
    # The constant only makes up for the rounding of the shifts, and no model swaps it for a column.
    parts = np.where((sizes > NOT_IN_RECIPE) & (slots > 0)[:, None], sizes, np.inf)
    doubts = np.zeros(moments.size)
    doubts[slots] = ((moments.product_error[slots] / scale) ** 2 @ sizes**2 / parts**2).max(axis=1)
    if design.cell_blocks or moments.size <= MANY_SLOTS:
        return Rank(kept, doubts)
    error = 4 * np.sqrt((moments.column_error[slots] / scale) ** 2 @ sizes**2) / parts.min(axis=0)
    own = scale[suspect]
    ties = _Ties(slots[suspect], weights * own, shift, left.products * own, left.squares * own**2)
    return Rank(kept, doubts, ties, float(error.max()))


@dataclass(frozen=True)
class _Left:
    squares: Array
    """Of each remainder."""
    products: Array
    """Slots x remainders."""
    rounding: Array

    def __add__(self, other: "_Left") -> "_Left":
        rounding = np.maximum(self.rounding, other.rounding)
        return _Left(self.squares + other.squares, self.products + other.products, rounding)


@dataclass(frozen=True)
class _Remainders:
    summariser: Summariser
    shift: Array
    weights: Array
    every_row: bool

    def __call__(self, batch: Batch) -> _Left:
        summariser = self.summariser
        block = summariser.whole_block(batch) if self.every_row else summariser.block(batch)[0]
        squares, products = np.zeros(self.weights.shape[1]), np.zeros(self.weights.shape)
        step = max((1 << 19) // (block.dense_slots + len(squares)), 256)
        for start in range(0, block.size, step):
            tile = block.part(start, start + step)
            columns = tile.shifted(self.shift)[0]
            weighted = remainders = tile.times(self.shift, self.weights, columns)
            if tile.weights is not None:
                weighted = remainders * tile.row_weights()[:, None]
            squares += np.einsum("ij,ij->j", weighted, remainders)
            products[: len(columns)] += columns @ weighted
            add_cell_sums(products, tile, weighted)
        # Only a precise pass notices whole numbers, which were stored with no rounding.
        rounding = replace(summariser, precision=1).stored_rounding(block) * bool(block.size)
        return _Left(squares, products, rounding)
