"""Choosing an `Origin`, from some of the rows or from an earlier pass."""

import math

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.moments import Moments, Origin
from fitline.numerics import wide


def _shortened(means: Array, spreads: Array) -> Array:
    """Subtracting a mean with low bits of its own would round every row the same way."""
    grid = wide.power_of_two(spreads) / 1024
    return np.where(spreads > 0, np.round(means / grid) * grid, means)


def best_origin(moments: Moments, centre: bool, with_pilot: bool = True) -> Origin:
    """The means, and the least squares slopes of the dense columns, as far as plain arithmetic finds them."""
    dense = moments.response + 1
    shift, pilot = np.zeros(dense), np.zeros(dense)
    if centre:
        shift[1:] = _shortened(moments.means()[1:dense], moments.lengths[1:dense] / math.sqrt(moments.weight))
    if with_pilot and dense > 2:
        first = 0 if centre else 1
        scale = wide.power_of_two(moments.lengths[first : dense - 1])
        products = moments.products[0, first : dense - 1, first:dense] / scale[:, None]
        square = products[:, :-1] / scale
        square[np.diag_indices(len(scale))] += 2.0**-40 if moments.precision == 0 else 2.0**-48
        pilot[first:-1] = np.linalg.solve(square, products[:, -1]) / scale
        pilot[0] = 0.0
        pilot += moments.origin.pilot
    return Origin(shift, pilot)


def line_origin(moments: Moments, weights: Array, residual_squares: float) -> Origin:
    """That of dense `moments`, with a line of these `weights` as the pilot."""
    shift, spread = moments.origin.shift.copy(), math.sqrt(residual_squares / moments.weight)
    shift[-1] = _shortened(shift[-1] + weights[0], np.array(spread))
    return Origin(shift, np.append(0.0, weights[1:]))


def mean_origin(block: Block, centre: bool) -> Origin | None:
    """The means and no pilot, which take no products. None if they overflow."""
    values, weights, shift = block.dense()[1:], block.row_weights(), np.zeros(block.dense_slots)
    if centre:
        with np.errstate(all="ignore"):
            steps = values - values[:, :1]  # So that a constant column's shift is exact.
            means = values[:, 0] + steps @ weights / weights.sum()
            shift[1:] = _shortened(means, np.abs(steps).mean(axis=1))
    return Origin(shift, np.zeros(len(shift))) if np.isfinite(shift).all() else None
