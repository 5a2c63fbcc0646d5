"""`dense_sums` of a block that fits in the cache, in one compiled call: NumPy takes twenty."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.dense import DenseSums
from fitline.moments.moments import Origin
from fitline.moments.narrow import upper_gram
from fitline.numerics.compiled import LANES, deferred, kernel

greater, lesser, load, splat, store, total = deferred(
    "fitline.numerics.lanes", "greater lesser load splat store total"
)


def small_sums(block: Block, centre: bool) -> DenseSums:
    """About the block's own mean if `centre`, else about zero."""
    values = block.dense()
    slots = len(values)
    weights = values[0] if block.weights is None else block.row_weights()
    products, by_slot = np.empty((1, slots, slots)), np.zeros((4, slots))
    _small_sums(values, weights, bool(centre), products, by_slot)
    return DenseSums(products, by_slot[0], by_slot[1], Origin(by_slot[2], by_slot[3]))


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


@kernel
def _small_sums(values: Array, weights: Array, centre: bool, products: Array, by_slot: Array) -> None:
    """Fills the first three rows of `by_slot` with the lowest, the highest and the shift."""
    slots, rows = values.shape
    by_slot[0, 0] = by_slot[1, 0] = 1.0
    for slot in range(1, slots):
        column = values[slot]
        by_slot[0, slot], by_slot[1, slot], mean = _range_and_mean(column)
        if centre:
            by_slot[2, slot] = mean
            for row in range(rows):
                column[row] -= mean
    whole, upper = rows // LANES * LANES, np.zeros((slots, slots + 3))
    upper_gram(values, weights, whole, upper)
    for j in range(slots):
        for k in range(j, slots):
            rest = 0.0
            for row in range(whole, rows):
                rest += weights[row] * values[j, row] * values[k, row]
            products[0, j, k] = products[0, k, j] = upper[j, k] + rest
