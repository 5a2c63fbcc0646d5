"""The plain sums of a small block, with the choice of their origin, in one compiled call.

What `plan` and `compiled_sums` do in Python for a large table would here take longer than the sums.
"""

import math

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.dense import DenseSums
from fitline.moments.kernel import plain_sums
from fitline.moments.moments import Origin
from fitline.moments.tiles import (
    ADDRESS,
    DTYPE,
    FIRST_OF_EIGHT,
    ONE_OF_EIGHT,
    PITCH,
    PREFETCH,
    ROWS,
    STEP,
    STRIDE,
    unpack,
)
from fitline.numerics.cholesky import invert_factor
from fitline.numerics.compiled import LANES, deferred, kernel

lanes = deferred("fitline.numerics.lanes")

_MOST_CANCELLATION = 1000.0
"""Past this, the products' rounding could move a coefficient by 1e-11 of its standard error."""
# The rows of what is kept by slot.
_LOWEST, _HIGHEST, _SHIFT, _PILOT = range(4)


def small_sums(block: Block, origin: Origin | None, centre: bool, may_pilot: bool) -> DenseSums:
    """With no origin given, it is near the block's mean if `centre`, and has a pilot if one may and must."""
    # A matrix is read where it lies. Copying the other columns costs less than asking for their addresses.
    strips, slots, matrix = block.strips, block.dense_slots, (0, 0, 0, 0)
    if len(strips) > 1 and len(first := strips[0]) > 1 and first.dtype == np.float64 and block.rows is None:
        strips, matrix = strips[1:], (len(first), first.ctypes.data, *first.strides)  # type: ignore[assignment]
    if block.weights is not None:
        strips = [*strips, block.weights[None]]
    if block.rows is not None:
        strips = [strip.take(block.rows, axis=1) for strip in strips]
    others = np.concatenate(strips, out=np.empty((sum(map(len, strips)), block.size)))
    products, by_slot = np.empty((1, slots, slots)), np.zeros((4, slots))
    if origin:
        by_slot[_SHIFT], by_slot[_PILOT] = origin.shift, origin.pilot
        centre = may_pilot = False
    _small_sums(*matrix, others, bool(centre), bool(may_pilot), products, by_slot)
    origin = origin or Origin(by_slot[_SHIFT], by_slot[_PILOT])
    return DenseSums(products, by_slot[_LOWEST], by_slot[_HIGHEST], origin)


@kernel
def _sum(sources: Array, rows: int, products: Array, by_slot: Array) -> None:
    slots, none = by_slot.shape[1], np.int64(0)
    fours = (slots + 3) // 4
    memory, ranges = np.zeros(4 * fours * PITCH + STEP, np.uint8), np.empty((slots, 2, LANES))
    tile, sums = (np.int64(memory.ctypes.data) + STEP) & -STEP, np.zeros((fours * (fours + 1) // 2, 2, 16))
    ranges[:, 0], ranges[:, 1] = np.inf, -np.inf
    shift, pilot = by_slot[_SHIFT], by_slot[_PILOT]
    plain_sums(sources, none, rows, shift, pilot, tile, sums, np.int64(ranges.ctypes.data), none)
    memory[0] = 0  # Numba frees an array after its last use, and does not count its address as one.
    unpack(sums, products)
    for slot in range(slots):
        by_slot[_LOWEST, slot], by_slot[_HIGHEST, slot] = ranges[slot, 0].min(), ranges[slot, 1].max()


@kernel
def _centre(products: Array, shift: Array) -> None:
    """Moves both to the means, shortened as in `best_origin`."""
    weight = products[0, 0]
    for j in range(1, len(shift)):
        for k in range(1, len(shift)):
            products[j, k] -= products[0, j] / weight * products[0, k]
        if products[j, j] > 0:
            grid = math.ldexp(1.0, math.frexp(math.sqrt(products[j, j] / weight))[1] - 10)
            shift[j] = np.rint((shift[j] + products[0, j] / weight) / grid) * grid


@kernel
def _pilot(products: Array, rows: int, pilot: Array) -> None:
    """Fills in the slopes, if the fit is so close that the residuals' squares would cancel."""
    last = len(products) - 2
    inverse = np.zeros((last + 1, last + 1))
    if not invert_factor(products, np.arange(1, last + 2), inverse):
        return
    # With the columns scaled to length 1, these are the squared sizes of the inverse and of the line.
    of_factor = of_line = 0.0
    for j in range(last + 1):
        of_line += products[j + 1, j + 1] * inverse[j, last] ** 2
        for k in range(j, last):
            of_factor += products[j + 1, j + 1] * inverse[j, k] ** 2
    if of_line + math.sqrt(of_factor * of_line * rows) > _MOST_CANCELLATION:
        for j in range(last):
            pilot[j + 1] = inverse[j, last] / -inverse[last, last]


@kernel
def _small_sums(
    width: int, address: int, across: int, along: int, others: Array, centre: bool, may_pilot: bool,
    products: Array, by_slot: Array,
) -> None:  # fmt: skip
    """The columns are those of a matrix in float64, and then `others`, which end with any weights."""
    slots, rows = by_slot.shape[1], others.shape[1]
    sources = np.zeros((slots, 4), np.int64)
    for place in range(width + len(others)):
        source = sources[(place + 1) % slots]
        if place < width:
            source[ADDRESS], source[STRIDE] = address + across * place, along
            if across == 8 and place < width // LANES * LANES:
                source[DTYPE] = ONE_OF_EIGHT if place % LANES else FIRST_OF_EIGHT
        else:
            source[ADDRESS], source[STRIDE] = np.int64(others[place - width].ctypes.data), 8
        source[PREFETCH] = source[ADDRESS]
    if centre or may_pilot:
        sample, step = sources.copy(), -(-rows // ROWS)
        for slot in range(slots):
            sample[slot, STRIDE] *= step
            if centre and slot:  # About its first value, a constant column's mean is exact.
                by_slot[_SHIFT, slot] = lanes.load_one(sources[slot, ADDRESS], np.float64)
        _sum(sample, rows // step, products, by_slot)
        if centre:
            _centre(products[0], by_slot[_SHIFT])
        if may_pilot:
            _pilot(products[0], rows, by_slot[_PILOT])
    _sum(sources, rows, products, by_slot)
