"""`dense_sums` of a block that fits in the cache, in one compiled call: NumPy takes twenty."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.dense import DenseSums
from fitline.moments.moments import Origin
from fitline.moments.narrow import upper_gram
from fitline.numerics.cholesky import invert_factor
from fitline.numerics.compiled import LANES, deferred, kernel

greater, lesser, load, splat, store, total = deferred(
    "fitline.numerics.lanes", "greater lesser load splat store total"
)


_RUN = 256
_MOST_CANCELLATION = 1000.0
"""Past this, the products' rounding could move a coefficient by 1e-11 of its standard error."""


def small_sums(block: Block, origin: Origin | None, centre: bool, may_pilot: bool) -> DenseSums:
    """With no origin given, it is the block's mean if `centre`, and has a pilot if one may and must."""
    values = block.dense()
    slots = len(values)
    weights = values[0] if block.weights is None else block.row_weights()
    products, by_slot = np.empty((1, slots, slots)), np.zeros((4, slots))
    if origin:
        by_slot[2], by_slot[3] = origin.shift, origin.pilot
        centre = may_pilot = False
    _small_sums(values, weights, bool(centre), bool(may_pilot), products, by_slot)
    return DenseSums(products, by_slot[0], by_slot[1], origin or Origin(by_slot[2], by_slot[3]))


@kernel
def _range_and_mean(column: Array) -> tuple[float, float, float]:
    whole, address, ends = len(column) // LANES * LANES, np.int64(column.ctypes.data), np.empty((2, LANES))
    least, greatest, sums = splat(np.inf), splat(-np.inf), splat(0.0)
    for at in range(address, address + 8 * whole, 8 * LANES):
        least, greatest, sums = lesser(least, load(at)), greater(greatest, load(at)), sums + load(at)
    store(np.int64(ends.ctypes.data), least)
    store(np.int64(ends.ctypes.data) + 8 * LANES, greatest)
    low, high, together = np.inf, -np.inf, total(sums)
    for lane in range(LANES):
        low, high = min(low, ends[0, lane]), max(high, ends[1, lane])
    for value in column[whole:]:
        low, high, together = min(low, value), max(high, value), together + value
    return low, high, min(max(together / len(column), low), high)


@kernel(fastmath={"reassoc", "contract"})
def _weighted_dot(weights: Array, left: Array, right: Array) -> float:
    together = 0.0
    for row in range(len(weights)):
        together += weights[row] * left[row] * right[row]
    return together


@kernel
def _take_off(values: Array, pilot: Array) -> None:
    response = values[-1]
    for slot in range(1, len(values) - 1):
        slope, column = pilot[slot], values[slot]
        if slope != 0:
            for row in range(len(response)):
                response[row] -= slope * column[row]


@kernel
def _needed_pilot(products: Array, rows: int, pilot: Array) -> bool:
    """Fills in the slopes, if the fit is so close that the residuals' squares would cancel."""
    last = len(products) - 2
    inverse = np.zeros((last + 1, last + 1))
    if not invert_factor(products, np.arange(1, last + 2), inverse):
        return False
    # With the columns scaled to length 1, these are the squared sizes of the inverse and of the line.
    of_factor = of_line = 0.0
    for j in range(last + 1):
        of_line += products[j + 1, j + 1] * inverse[j, last] ** 2
        for k in range(j, last):
            of_factor += products[j + 1, j + 1] * inverse[j, k] ** 2
    if not of_line + np.sqrt(of_factor * of_line * rows) > _MOST_CANCELLATION:
        return False
    for j in range(last):
        pilot[j + 1] = inverse[j, last] / -inverse[last, last]
    return True


@kernel
def _small_sums(
    values: Array, weights: Array, centre: bool, may_pilot: bool, products: Array, by_slot: Array
) -> None:
    """The rows of `by_slot` are the lowest, the highest, the shift and the pilot."""
    slots, rows = values.shape
    by_slot[0, 0] = by_slot[1, 0] = 1.0
    for slot in range(1, slots):
        column = values[slot]
        by_slot[0, slot], by_slot[1, slot], mean = _range_and_mean(column)
        shift = by_slot[2, slot] = mean if centre else by_slot[2, slot]
        for row in range(rows):
            column[row] -= shift
    _take_off(values, by_slot[3])
    whole, upper, square = rows // LANES * LANES, np.zeros((slots, slots + 3)), products[0]
    upper_gram(values, weights, whole, upper)
    for j in range(slots):
        for k in range(j, slots):
            for row in range(whole, rows):
                upper[j, k] += weights[row] * values[j, row] * values[k, row]
            square[j, k] = square[k, j] = upper[j, k]
    if may_pilot and _needed_pilot(square, rows, by_slot[3]):
        _take_off(values, by_slot[3])
        for j in range(slots):
            together = 0.0
            for start in range(0, rows, _RUN):
                run = slice(start, start + _RUN)
                together += _weighted_dot(weights[run], values[j][run], values[-1][run])
            square[j, -1] = square[-1, j] = together
