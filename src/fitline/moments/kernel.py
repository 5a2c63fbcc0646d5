"""Cross-products of a block's dense columns, compiled: for tall data, where BLAS is weak.

Columns are passed by address and stride, so that one compilation serves every layout and any number of
separate arrays. A few hundred rows at a time are copied into a tile that stays in cache, one line a
column, and the next rows are prefetched while the tile is multiplied.
"""

from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.dense import DenseSums
from fitline.moments.moments import Origin, summing_words
from fitline.numerics import wide
from fitline.numerics.arrays import aligned_zeros
from fitline.numerics.compiled import LANES, deferred, kernel
from fitline.numerics.wide import Wide

lanes = deferred("fitline.numerics.lanes")
greater, lesser, load, multiply_add, splat, store, total = deferred(
    "fitline.numerics.lanes", "greater lesser load multiply_add splat store total"
)

_ROWS = 256
_BITS = wide.slice_bits(_ROWS)
# Sizes in bytes. The padding keeps the tile's lines from all mapping to the same cache sets.
_STEP = 8 * LANES
_LINE = 8 * _ROWS
_PITCH = _LINE + _STEP
_SCRATCH_LINES = 4
# Counts of lines: those that stay in the nearest cache while those in the next are multiplied by them.
_NEAR, _FAR = 8, 192

# The fields of a source. A zero address means that there is none.
_ADDRESS, _STRIDE, _DTYPE, _PREFETCH = range(4)
_DTYPES = {np.dtype(dtype): code for code, dtype in enumerate((np.float64, np.float32, np.int64, np.int32))}
# In place of a dtype: of eight float64 columns that lie side by side in each row, the first and the others.
_FIRST_OF_EIGHT, _ONE_OF_EIGHT = 4, 5

_two_sum = kernel(wide.two_sum, inline="always")
_two_product = kernel(wide.two_product, inline="always")


@kernel(inline="always")
def _copy_as(dtype: Any, line: int, address: int, stride: int, rows: int, start: int, count: int) -> None:
    for i in range(count):
        row = lanes.load_index(rows + 8 * (start + i)) if rows else start + i
        lanes.store_one(line + 8 * i, lanes.load_one(address + stride * row, dtype))


@kernel
def _copy(line: int, address: int, stride: int, dtype: int, rows: int, start: int, count: int) -> None:
    """Rows from `start` into a line, which is filled up with its first value. `rows` may address an index."""
    if dtype == 0:
        _copy_as(np.float64, line, address, stride, rows, start, count)
    elif dtype == 1:
        _copy_as(np.float32, line, address, stride, rows, start, count)
    elif dtype == 2:
        _copy_as(np.int64, line, address, stride, rows, start, count)
    else:
        _copy_as(np.int32, line, address, stride, rows, start, count)
    for i in range(count, _ROWS):
        lanes.store_one(line + 8 * i, lanes.load_one(line, np.float64))


@kernel(inline="always")
def _eight_in_row(address: int, stride: int, rows: int, start: int, count: int, i: int) -> Any:
    row = start + i if i < count else start
    address += stride * (lanes.load_index(rows + 8 * row) if rows else row)
    lanes.prefetch(address + 2 * _STEP)  # The processor does not follow steps as long as a wide row.
    return load(address)


@kernel
def _copy_eight(line: int, address: int, stride: int, rows: int, start: int, count: int) -> None:
    """As `_copy`, for eight columns side by side, to eight lines."""
    for i in range(0, _ROWS, LANES):
        square = (
            _eight_in_row(address, stride, rows, start, count, i),
            _eight_in_row(address, stride, rows, start, count, i + 1),
            _eight_in_row(address, stride, rows, start, count, i + 2),
            _eight_in_row(address, stride, rows, start, count, i + 3),
            _eight_in_row(address, stride, rows, start, count, i + 4),
            _eight_in_row(address, stride, rows, start, count, i + 5),
            _eight_in_row(address, stride, rows, start, count, i + 6),
            _eight_in_row(address, stride, rows, start, count, i + 7),
        )
        columns = lanes.transposed(square)
        for column in range(LANES):
            store(line + column * _PITCH + 8 * i, columns[column])


@kernel(inline="always")
def _locate(line: int, sources: Array, index: int, rows: int, start: int, count: int) -> tuple[int, int]:
    """Address and stride of a full tile of a column in float64: where it lies, or else copied to `line`.

    The predictors must be asked for in order, each with the next line.
    """
    address, stride, dtype = sources[index, _ADDRESS], sources[index, _STRIDE], sources[index, _DTYPE]
    if dtype == 0 and rows == 0 and count == _ROWS:
        return address + stride * start, stride
    if dtype == _FIRST_OF_EIGHT:
        _copy_eight(line, address, stride, rows, start, count)
    elif dtype != _ONE_OF_EIGHT:
        _copy(line, address, stride, dtype, rows, start, count)
    return line, 8


@kernel(inline="always")
def _read(address: int, stride: int, at: int) -> Any:
    return load(address + at) if stride == 8 else lanes.gather(address + stride * (at >> 3), stride)


@kernel(inline="always")
def _fill_roots(line: int, sources: Array, rows: int, start: int, count: int) -> bool:
    """The roots of the weights, 0 past the last row. Returns whether any of them differs from 1."""
    if sources[0, _ADDRESS]:
        address, stride = _locate(line, sources, 0, rows, start, count)
        for at in range(0, _LINE, _STEP):
            store(line + at, lanes.root(_read(address, stride, at)))
    elif start == 0:
        for at in range(0, _LINE, _STEP):
            store(line + at, splat(1.0))
    for i in range(count, _ROWS):
        lanes.store_one(line + 8 * i, 0.0)
    return sources[0, _ADDRESS] != 0 or count < _ROWS


@kernel(inline="always")
def _multiply_four(tile: int, j: int, k: int, first: int, second: int, sums: Array) -> None:
    """Four lines by four, so that each load feeds four products. Two lines' worth of memory is prefetched."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = splat(0.0)
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = splat(0.0)
    left, right = tile + j * _PITCH, tile + k * _PITCH
    square = np.int64(sums.ctypes.data) + _square_at(j, k) * sums.strides[0]
    for at in range(0, sums.strides[0], _STEP):
        lanes.prefetch(square + at)
    for at in range(0, _LINE, _STEP):
        lanes.prefetch(first + at)
        lanes.prefetch(second + at)
        a, b = left + at, right + at
        a0, a1, a2, a3 = load(a), load(a + _PITCH), load(a + 2 * _PITCH), load(a + 3 * _PITCH)
        b0, b1, b2, b3 = load(b), load(b + _PITCH), load(b + 2 * _PITCH), load(b + 3 * _PITCH)
        s00, s01 = multiply_add(a0, b0, s00), multiply_add(a0, b1, s01)
        s02, s03 = multiply_add(a0, b2, s02), multiply_add(a0, b3, s03)
        s10, s11 = multiply_add(a1, b0, s10), multiply_add(a1, b1, s11)
        s12, s13 = multiply_add(a1, b2, s12), multiply_add(a1, b3, s13)
        s20, s21 = multiply_add(a2, b0, s20), multiply_add(a2, b1, s21)
        s22, s23 = multiply_add(a2, b2, s22), multiply_add(a2, b3, s23)
        s30, s31 = multiply_add(a3, b0, s30), multiply_add(a3, b1, s31)
        s32, s33 = multiply_add(a3, b2, s32), multiply_add(a3, b3, s33)
    _carry(square, sums.shape[1], lanes.totals((s00, s01, s02, s03, s10, s11, s12, s13)))
    _carry(square + _STEP, sums.shape[1], lanes.totals((s20, s21, s22, s23, s30, s31, s32, s33)))


@kernel(inline="always")
def _square_at(j: int, k: int) -> int:
    """Where the sums keep the products of line j with line k, which is no earlier, among 4 x 4 others."""
    return ((k >> 2) * ((k >> 2) + 1) >> 1) + (j >> 2)


@kernel(inline="always")
def _carry(address: int, words: int, carried: Any) -> None:
    for _ in range(words - 1):
        kept, carried = _two_sum(load(address), carried)
        store(address, kept)
        address += 2 * _STEP
    store(address, load(address) + carried)


@kernel
def _multiply(tile: int, planes: int, sources: Array, slots: int, ahead: int, sums: Array) -> None:
    """Add the upper triangle of tile @ tile.T to `sums`. `ahead` is the first row to prefetch, or 0."""
    slot, pause, wait = 1, slots // 20, 0
    for far in range(0, planes, _FAR):
        end = min(far + _FAR, planes)
        for near in range(0, end, _NEAR):
            for k in range(max(far, near), end, 4):
                for j in range(near, min(near + _NEAR, k + 1), 4):
                    if k >= slots and (_all_zero(tile, k) or (j >= slots and _all_zero(tile, j))):
                        continue
                    first, second, wait = tile + j * _PITCH, tile + k * _PITCH, wait - 1
                    if ahead and slot < slots and wait < 0:
                        other = min(slot + 1, slots - 1)
                        first = sources[slot, _PREFETCH] + sources[slot, _STRIDE] * ahead
                        second = sources[other, _PREFETCH] + sources[other, _STRIDE] * ahead
                        slot, wait = slot + 2, pause - 1
                    _multiply_four(tile, j, k, first, second, sums)


@kernel(inline="always")
def _all_zero(tile: int, line: int) -> bool:
    """Of four lines of later slices, as dummies and small integers give. Each line's padding has its size."""
    size = 0.0
    for address in range(tile + line * _PITCH + _LINE, tile + (line + 4) * _PITCH, _PITCH):
        size += lanes.load_one(address, np.float64)
    return size == 0


@kernel
def _unpack(sums: Array, products: Array) -> None:
    """The upper triangle of squares as whole symmetric matrices: all the words, or else their sum."""
    words, planes = products.shape[:2]
    for k0 in range(0, planes, 4):
        for j0 in range(0, k0 + 1, 4):
            square = _square_at(j0, k0)
            for j in range(j0, min(j0 + 4, planes)):
                for k in range(k0, min(k0 + 4, planes)):
                    for word in range(words):
                        value = sums[square, word, 4 * (j - j0) + k - k0]
                        if words == 1:
                            value += sums[square, 1, 4 * (j - j0) + k - k0]
                        products[word, j, k] = products[word, k, j] = value


@kernel(inline="always")
def _next_row(rows: int, start: int, size: int) -> int:
    if start + _ROWS >= size:
        return 0
    return lanes.load_index(rows + 8 * (start + _ROWS)) if rows else start + _ROWS


@kernel
def _plain_sums(
    sources: Array, rows: int, size: int, shift: Array, pilot: Array, tile: int, sums: Array, ranges: int
) -> None:
    slots = len(shift)
    response = tile + (slots - 1) * _PITCH
    for start in range(0, size, _ROWS):
        count = min(_ROWS, size - start)
        weighted = _fill_roots(tile, sources, rows, start, count)
        for turn in range(slots - 1):
            slot = turn if turn else slots - 1  # The response first, since the others subtract from it.
            line, extremes = tile + slot * _PITCH, ranges + 2 * _STEP * slot
            address, stride = _locate(line, sources, slot, rows, start, count)
            least, greatest = load(extremes), load(extremes + _STEP)
            offset, slope = splat(shift[slot]), splat(-pilot[slot])
            for at in range(0, _LINE, _STEP):
                values = _read(address, stride, at)
                least, greatest = lesser(least, values), greater(greatest, values)
                values = (values - offset) * load(tile + at) if weighted else values - offset
                store(line + at, values)
                if line != response:
                    store(response + at, multiply_add(slope, values, load(response + at)))
            store(extremes, least)
            store(extremes + _STEP, greatest)
        _multiply(tile, slots, sources, slots, _next_row(rows, start, size), sums)


@kernel
def _sliced_sums(
    sources: Array, rows: int, size: int, shift: Array, pilot: Array, tile: int, sums: Array, ranges: int,
    precision: int,
) -> None:  # fmt: skip
    """Line `plane * slots + slot` of the tile holds a column's slice; the last plane holds what is left."""
    slots = len(shift)
    roots, lows, fitted, fitted_lows = tile - _PITCH, tile - 2 * _PITCH, tile - 3 * _PITCH, tile - 4 * _PITCH
    for start in range(0, size, _ROWS):
        count = min(_ROWS, size - start)
        weighted = _fill_roots(roots, sources, rows, start, count)
        for slot in range(slots):
            line, extremes = tile + (precision * slots + slot) * _PITCH, ranges + 2 * _STEP * slot
            address, stride = _locate(line, sources, slot, rows, start, count) if slot else (0, 0)
            low_address, low_stride = 0, 0
            if sources[slots + slot, _ADDRESS]:
                low_address, low_stride = _locate(lows, sources, slots + slot, rows, start, count)
            least, greatest, largest = load(extremes), load(extremes + _STEP), splat(0.0)
            offset, slope = splat(-shift[slot]), -pilot[slot]
            for at in range(0, _LINE, _STEP):
                high = _read(address, stride, at) if slot else splat(1.0)
                least, greatest = lesser(least, high), greater(greatest, high)
                high, low = _two_sum(high, offset)
                if low_address:
                    high, low = _two_sum(high, low + _read(low_address, low_stride, at))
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
            store(extremes + _STEP, greatest)
            rounder = splat(lanes.leading_power(largest) * 3.0 * 2.0 ** (52 - _BITS))
            for plane in range(precision):
                largest = splat(0.0)
                for at in range(0, _LINE, _STEP):
                    piece = (load(line + at) + rounder) - rounder
                    high, low = _two_sum(load(line + at) - piece, load(lows + at))
                    store(tile + (plane * slots + slot) * _PITCH + at, piece)
                    store(line + at, high)
                    store(lows + at, low)
                    largest = greater(largest, greater(high, high * -1.0))
                lanes.store_one(tile + ((plane + 1) * slots + slot) * _PITCH + _LINE, total(largest))
                rounder = rounder * 2.0**-_BITS
        _multiply(tile, (precision + 1) * slots, sources, slots, _next_row(rows, start, size), sums)


def _sources(block: Block) -> tuple[Array, list[Array]]:
    """A source for each slot (the weights in slot 0), then for its low word; and the arrays they are in."""
    owners: list[Array] = []

    def described(strip: Array, spare: int = 0) -> list[tuple[int, int, int, int]]:
        owners.append(strip := strip if strip.dtype in _DTYPES else strip.astype(np.float64))
        address, (across, along), dtype = strip.ctypes.data, strip.strides, _DTYPES[strip.dtype]
        # Columns that share their rows' memory each prefetch a share of it.
        share = across if abs(across) > abs(along) else _ROWS * along // len(strip)
        eights = (len(strip) - spare) // LANES if across == 8 and dtype == 0 else 0
        kinds = [_FIRST_OF_EIGHT, *[_ONE_OF_EIGHT] * (LANES - 1)] * eights
        kinds += [dtype] * (len(strip) - len(kinds))
        return [(address + across * n, along, kind, address + share * n) for n, kind in enumerate(kinds)]

    slots = block.dense_slots
    sources = np.zeros((2 * slots, 4), np.int64)
    *others, last = block.strips  # The response is read out of turn, and so alone.
    sources[1:slots] = [source for strip in others for source in described(strip)] + described(last, 1)
    if block.weights is not None:
        sources[:1] = described(block.weights[None])
    for slot, low in block.lows.items():
        sources[slots + slot] = described(low[None])[0]
    return sources, owners


class _Workspace:
    """A tile, and the running sums and ranges of each of `count` sets of rows."""

    def __init__(self, slots: int, precision: int, count: int = 1) -> None:
        self._slots, self._depth = slots, precision
        fours = -(-slots * (precision + 1) // 4)
        self._memory = aligned_zeros(_SCRATCH_LINES + 4 * fours, _PITCH // 8)
        self.tile = self._memory.ctypes.data + _SCRATCH_LINES * _PITCH
        self.sums = aligned_zeros(count, fours * (fours + 1) // 2, max(2, wide.words_for(precision)), 16)
        self.ranges = np.empty((count, slots, 2, LANES))
        self.ranges[:, :, 0], self.ranges[:, :, 1] = np.inf, -np.inf

    def products(self, index: int = 0) -> Wide:
        slots, slices = self._slots, self._depth + 1
        words = summing_words(self._depth, slots * slots)
        _unpack(self.sums[index], products := np.empty((words, slices * slots, slices * slots)))
        if words == 1:
            return products
        pairs = products.reshape(words, slices, slots, slices, slots).swapaxes(2, 3)
        return wide.total(pairs.reshape(-1, slots, slots), words)

    def result(self, index: int, origin: Origin) -> DenseSums:
        products, ranges = self.products(index), self.ranges[index]
        return DenseSums(products, ranges[:, 0].min(axis=1), ranges[:, 1].max(axis=1), origin)


def compiled_sums(block: Block, origin: Origin, precision: int) -> DenseSums:
    space = _Workspace(block.dense_slots, precision)
    sources, _owners = _sources(block)
    rows = None if block.rows is None else np.ascontiguousarray(block.rows, np.int64)
    arguments = (sources, 0 if rows is None else rows.ctypes.data, block.size, origin.shift, origin.pilot)
    outputs = (space.tile, space.sums[0], space.ranges.ctypes.data)
    _sliced_sums(*arguments, *outputs, precision) if precision else _plain_sums(*arguments, *outputs)
    return space.result(0, origin)


def sums_by_fold(
    block: Block, origin: Origin, listed: list[Array], first: int, fold_orders: Array
) -> list[DenseSums]:
    """The plain sums of several sets of rows, such as folds, in one sweep through memory.

    Each set has its `listed` rows. From row `first` come stretches of 256 rows a set, dealt out in turn:
    `fold_orders[stretch, i]` is the set that gets the i-th row of each round.
    """
    space = _Workspace(block.dense_slots, 0, len(listed))
    sources, _owners = _sources(block)
    shared = (origin.shift, origin.pilot, space.tile)
    for rows, sums, ranges in zip(listed, space.sums, space.ranges, strict=True):
        rows = np.ascontiguousarray(rows, np.int64)
        _plain_sums(sources, rows.ctypes.data, len(rows), *shared, sums, ranges.ctypes.data)
    _stretch_sums(sources, first, fold_orders, *shared, space.sums, space.ranges)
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
    strided, sets = sources.copy(), fold_orders.shape[1]
    for stretch in range(len(fold_orders)):
        start = first + stretch * sets * _ROWS
        for turn in range(sets):
            for slot in range(len(shift)):
                stride = sources[slot, _STRIDE]
                strided[slot, _ADDRESS] = sources[slot, _ADDRESS] + stride * (start + turn)
                strided[slot, _STRIDE] = stride * sets
                # One tile ahead is the next stretch, of which each turn prefetches a share.
                strided[slot, _PREFETCH] = sources[slot, _PREFETCH] + stride * (start + turn * _ROWS)
            fold = fold_orders[stretch, turn]
            extremes = np.int64(ranges[fold].ctypes.data)
            _plain_sums(strided, np.int64(0), np.int64(_ROWS), shift, pilot, tile, sums[fold], extremes)
