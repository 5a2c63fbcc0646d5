"""Cross-products of a block's dense columns, compiled. One sweep also shifts them and finds their ranges."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.dense import DenseSums
from fitline.moments.moments import Origin
from fitline.moments.tiles import (
    ADDRESS,
    LINE,
    PITCH,
    PREFETCH,
    ROWS,
    STEP,
    STRIDE,
    Sources,
    Workspace,
    fill_roots,
    locate,
    multiply,
    next_row,
    read,
)
from fitline.numerics import wide
from fitline.numerics.compiled import deferred, kernel

lanes = deferred("fitline.numerics.lanes")
greater, lesser, load, multiply_add, splat, store, total = deferred(
    "fitline.numerics.lanes", "greater lesser load multiply_add splat store total"
)

_BITS = wide.slice_bits(ROWS)
_two_sum = kernel(wide.two_sum, inline="always")
_two_product = kernel(wide.two_product, inline="always")


@kernel
def plain_sums(
    sources: Array, rows: int, size: int, shift: Array, pilot: Array, tile: int, sums: Array, ranges: int,
    since: int,
) -> None:  # fmt: skip
    slots = len(shift)
    response = tile + (slots - 1) * PITCH
    for start in range(0, size, ROWS):
        count = min(ROWS, size - start)
        weighted = fill_roots(tile, sources, rows, start, count)
        for turn in range(slots - 1):
            slot = turn if turn else slots - 1  # The response first, since the others subtract from it.
            line, extremes = tile + slot * PITCH, ranges + 2 * STEP * slot
            address, stride = locate(line, sources, slot, rows, start, count)
            least, greatest = load(extremes), load(extremes + STEP)
            offset, slope = splat(shift[slot]), splat(-pilot[slot])
            for at in range(0, LINE, STEP):
                values = read(address, stride, at)
                least, greatest = lesser(least, values), greater(greatest, values)
                values = (values - offset) * load(tile + at) if weighted else values - offset
                store(line + at, values)
                if line != response:
                    store(response + at, multiply_add(slope, values, load(response + at)))
            store(extremes, least)
            store(extremes + STEP, greatest)
        multiply(tile, slots, sources, slots, next_row(rows, start, size), sums, since)


@kernel
def _sliced_sums(
    sources: Array, rows: int, size: int, shift: Array, pilot: Array, tile: int, sums: Array, ranges: int,
    precision: int,
) -> None:  # fmt: skip
    """Line `plane * slots + slot` of the tile holds a column's slice; the last plane holds what is left."""
    slots = len(shift)
    roots, lows, fitted, fitted_lows = tile - PITCH, tile - 2 * PITCH, tile - 3 * PITCH, tile - 4 * PITCH
    for start in range(0, size, ROWS):
        count = min(ROWS, size - start)
        weighted = fill_roots(roots, sources, rows, start, count)
        for slot in range(slots):
            line, extremes = tile + (precision * slots + slot) * PITCH, ranges + 2 * STEP * slot
            address, stride = locate(line, sources, slot, rows, start, count) if slot else (0, 0)
            low_address, low_stride = 0, 0
            if sources[slots + slot, ADDRESS]:
                low_address, low_stride = locate(lows, sources, slots + slot, rows, start, count)
            least, greatest, largest = load(extremes), load(extremes + STEP), splat(0.0)
            offset, slope = splat(-shift[slot]), -pilot[slot]
            for at in range(0, LINE, STEP):
                high = read(address, stride, at) if slot else splat(1.0)
                least, greatest = lesser(least, high), greater(greatest, high)
                high, low = _two_sum(high, offset)
                if low_address:
                    high, low = _two_sum(high, low + read(low_address, low_stride, at))
                if slot == 0:
                    store(fitted + at, splat(0.0))
                    store(fitted_lows + at, splat(0.0))
                elif slot == slots - 1:
                    high, lost = _two_sum(high, load(fitted + at))
                    high, low = _two_sum(high, lost + low + load(fitted_lows + at))
                elif slope:
                    term, rest = _two_product(high, splat(slope))
                    term, lost = _two_sum(load(fitted + at), term)
                    store(fitted + at, term)
                    store(fitted_lows + at, load(fitted_lows + at) + (lost + rest + low * slope))
                if weighted:
                    high, lost = _two_product(high, load(roots + at))
                    low = lost + low * load(roots + at)
                largest = greater(largest, greater(high, high * -1.0))
                store(line + at, high)
                store(lows + at, low)
            store(extremes, least)
            store(extremes + STEP, greatest)
            rounder = splat(lanes.leading_power(largest) * 3.0 * 2.0 ** (52 - _BITS))
            for plane in range(precision):
                largest = splat(0.0)
                for at in range(0, LINE, STEP):
                    piece = (load(line + at) + rounder) - rounder
                    high, low = _two_sum(load(line + at) - piece, load(lows + at))
                    store(tile + (plane * slots + slot) * PITCH + at, piece)
                    store(line + at, high)
                    store(lows + at, low)
                    largest = greater(largest, greater(high, high * -1.0))
                lanes.store_one(tile + ((plane + 1) * slots + slot) * PITCH + LINE, total(largest))
                rounder = rounder * 2.0**-_BITS
        multiply(
            tile, (precision + 1) * slots, sources, slots, next_row(rows, start, size), sums, np.int64(0)
        )


def compiled_sums(block: Block, origin: Origin, precision: int) -> DenseSums:
    space = Workspace(block.dense_slots, precision)
    sources = Sources(block)
    arguments = (*sources.arguments, origin.shift, origin.pilot)
    outputs = (space.tile, space.sums[0], space.ranges.ctypes.data)
    _sliced_sums(*arguments, *outputs, precision) if precision else plain_sums(*arguments, *outputs, 0)
    return space.result(0, origin)


def response_products(block: Block, origin: Origin) -> Array:
    """The last row of the plain sums, without the cost of the others."""
    space, sources = Workspace(block.dense_slots, 0), Sources(block)
    outputs = (space.tile, space.sums[0], space.ranges.ctypes.data)
    plain_sums(*sources.arguments, origin.shift, origin.pilot, *outputs, (block.dense_slots - 1) // 4 * 4)
    return space.last_products()


def sums_by_fold(
    block: Block, origin: Origin, listed: list[Array], first: int, fold_orders: Array
) -> list[DenseSums]:
    """The plain sums of several sets of rows, such as folds, in one sweep through memory.

    Each set has its `listed` rows. From row `first` come stretches of 256 rows a set, dealt out in turn:
    `fold_orders[stretch, i]` is the set that gets the i-th row of each round.
    """
    space = Workspace(block.dense_slots, 0, len(listed))
    sources = Sources(block)
    shared = (origin.shift, origin.pilot, space.tile)
    for rows, sums, ranges in zip(listed, space.sums, space.ranges, strict=True):
        rows = np.ascontiguousarray(rows, np.int64)
        plain_sums(sources.table, rows.ctypes.data, len(rows), *shared, sums, ranges.ctypes.data, 0)
    _stretch_sums(sources.table, first, fold_orders, *shared, space.sums, space.ranges)
    return [space.result(index, origin) for index in range(len(listed))]


@kernel
def _stretch_sums(
    sources: Array,
    first: int,
    fold_orders: Array,
    shift: Array,
    pilot: Array,
    tile: int,
    sums: Array,
    ranges: Array,
) -> None:
    strided, sets, zero = sources.copy(), fold_orders.shape[1], np.int64(0)
    for stretch in range(len(fold_orders)):
        start = first + stretch * sets * ROWS
        for turn in range(sets):
            for slot in range(len(shift)):
                stride = sources[slot, STRIDE]
                strided[slot, ADDRESS] = sources[slot, ADDRESS] + stride * (start + turn)
                strided[slot, STRIDE] = stride * sets
                # One tile ahead is the next stretch, of which each turn prefetches a share.
                strided[slot, PREFETCH] = sources[slot, PREFETCH] + stride * (start + turn * ROWS)
            fold = fold_orders[stretch, turn]
            extremes = np.int64(ranges[fold].ctypes.data)
            plain_sums(strided, zero, np.int64(ROWS), shift, pilot, tile, sums[fold], extremes, zero)
