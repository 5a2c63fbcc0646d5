"""What the kernels over a block's dense columns share: reading rows into a tile, and multiplying its lines.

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
load, multiply_add, splat, store = deferred("fitline.numerics.lanes", "load multiply_add splat store")

ROWS = 256
# Sizes in bytes. The padding keeps the tile's lines from all mapping to the same cache sets.
STEP = 8 * LANES
LINE = 8 * ROWS
PITCH = LINE + STEP
_SCRATCH_LINES = 4
# Counts of lines: those that stay in the nearest cache while those in the next are multiplied by them.
_NEAR, _FAR = 8, 192

# The fields of a source. A zero address means that there is none.
ADDRESS, STRIDE, DTYPE, PREFETCH = range(4)
_DTYPES = {np.dtype(dtype): code for code, dtype in enumerate((np.float64, np.float32, np.int64, np.int32))}
# In place of a dtype: of eight float64 columns that lie side by side in each row, the first and the others.
FIRST_OF_EIGHT, ONE_OF_EIGHT = 4, 5

_two_sum = kernel(wide.two_sum, inline="always")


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
    for i in range(count, ROWS):
        lanes.store_one(line + 8 * i, lanes.load_one(line, np.float64))


@kernel(inline="always")
def _eight_in_row(address: int, stride: int, rows: int, start: int, count: int, i: int) -> Any:
    row = start + i if i < count else start
    address += stride * (lanes.load_index(rows + 8 * row) if rows else row)
    lanes.prefetch(address + 2 * STEP)  # The processor does not follow steps as long as a wide row.
    return load(address)


@kernel
def _copy_eight(line: int, address: int, stride: int, rows: int, start: int, count: int) -> None:
    """As `_copy`, for eight columns side by side, to eight lines."""
    for i in range(0, ROWS, LANES):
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
            store(line + column * PITCH + 8 * i, columns[column])


@kernel(inline="always")
def locate(line: int, sources: Array, index: int, rows: int, start: int, count: int) -> tuple[int, int]:
    """Address and stride of a full tile of a column in float64: where it lies, or else copied to `line`.

    The predictors must be asked for in order, each with the next line.
    """
    address, stride, dtype = sources[index, ADDRESS], sources[index, STRIDE], sources[index, DTYPE]
    if dtype == 0 and rows == 0 and count == ROWS:
        return address + stride * start, stride
    if dtype == FIRST_OF_EIGHT:
        _copy_eight(line, address, stride, rows, start, count)
    elif dtype != ONE_OF_EIGHT:
        _copy(line, address, stride, dtype, rows, start, count)
    return line, 8


@kernel(inline="always")
def read(address: int, stride: int, at: int) -> Any:
    return load(address + at) if stride == 8 else lanes.gather(address + stride * (at >> 3), stride)


@kernel(inline="always")
def fill_roots(line: int, sources: Array, rows: int, start: int, count: int) -> bool:
    """The roots of the weights, 0 past the last row. Returns whether any of them differs from 1."""
    if sources[0, ADDRESS]:
        address, stride = locate(line, sources, 0, rows, start, count)
        for at in range(0, LINE, STEP):
            store(line + at, lanes.root(read(address, stride, at)))
    elif start == 0:
        for at in range(0, LINE, STEP):
            store(line + at, splat(1.0))
    for i in range(count, ROWS):
        lanes.store_one(line + 8 * i, 0.0)
    return sources[0, ADDRESS] != 0 or count < ROWS


@kernel
def fill_shifted(tile: int, sources: Array, rows: int, start: int, count: int, shift: Array) -> None:
    """A line for each slot: its column less its shift, times the roots of the weights."""
    fill_roots(tile, sources, rows, start, count)
    for slot in range(1, len(shift)):
        line, offset = tile + slot * PITCH, splat(shift[slot])
        address, stride = locate(line, sources, slot, rows, start, count)
        for at in range(0, LINE, STEP):
            store(line + at, (read(address, stride, at) - offset) * load(tile + at))


@kernel
def multiply_four(tile: int, j: int, k: int, first: int, second: int, square: int, words: int) -> None:
    """Add the products of four lines from j with four from k to a `square` of wide sums.

    A line's worth of memory is prefetched from each of `first` and `second`.
    """
    for at in range(0, 2 * STEP * words, STEP):
        lanes.prefetch(square + at)
    upper, lower = four_products(tile + j * PITCH, tile + k * PITCH, PITCH, LINE, first, second)
    _carry(square, words, upper)
    _carry(square + STEP, words, lower)


@kernel(inline="always")
def four_products(left: int, right: int, pitch: int, length: int, first: int, second: int) -> tuple[Any, Any]:
    """Of four lines with four, over `length` bytes rounded up to a step: two rows, and two more."""
    if lanes.in_one_register():
        return _four_by_four(left, right, pitch, length, first, second)
    upper = _two_by_four(left, right, pitch, length, first)
    return upper, _two_by_four(left + 2 * pitch, right, pitch, length, second)


@kernel(inline="always")
def _two_by_two(left: int, right: int, pitch: int, length: int, ahead: int) -> tuple[Any, Any, Any, Any]:
    s00 = s01 = s10 = s11 = splat(0.0)
    for at in range(0, length, STEP):
        lanes.prefetch(ahead + at // 2)
        a0, a1, b0, b1 = load(left + at), load(left + at + pitch), load(right + at), load(right + at + pitch)
        s00, s01 = multiply_add(a0, b0, s00), multiply_add(a0, b1, s01)
        s10, s11 = multiply_add(a1, b0, s10), multiply_add(a1, b1, s11)
    return s00, s01, s10, s11


@kernel(inline="always")
def _two_by_four(left: int, right: int, pitch: int, length: int, ahead: int) -> Any:
    """Half of `_four_by_four`, to the same bits, in steps that narrow registers can hold."""
    s00, s01, s10, s11 = _two_by_two(left, right, pitch, length, ahead)
    s02, s03, s12, s13 = _two_by_two(left, right + 2 * pitch, pitch, length, ahead + length // 2)
    return lanes.totals((s00, s01, s02, s03, s10, s11, s12, s13))


@kernel(inline="always")
def _four_by_four(left: int, right: int, pitch: int, length: int, first: int, second: int) -> tuple[Any, Any]:
    """Each load feeds four products."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = splat(0.0)
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = splat(0.0)
    for at in range(0, length, STEP):
        lanes.prefetch(first + at)
        lanes.prefetch(second + at)
        a, b = left + at, right + at
        a0, a1, a2, a3 = load(a), load(a + pitch), load(a + 2 * pitch), load(a + 3 * pitch)
        b0, b1, b2, b3 = load(b), load(b + pitch), load(b + 2 * pitch), load(b + 3 * pitch)
        s00, s01 = multiply_add(a0, b0, s00), multiply_add(a0, b1, s01)
        s02, s03 = multiply_add(a0, b2, s02), multiply_add(a0, b3, s03)
        s10, s11 = multiply_add(a1, b0, s10), multiply_add(a1, b1, s11)
        s12, s13 = multiply_add(a1, b2, s12), multiply_add(a1, b3, s13)
        s20, s21 = multiply_add(a2, b0, s20), multiply_add(a2, b1, s21)
        s22, s23 = multiply_add(a2, b2, s22), multiply_add(a2, b3, s23)
        s30, s31 = multiply_add(a3, b0, s30), multiply_add(a3, b1, s31)
        s32, s33 = multiply_add(a3, b2, s32), multiply_add(a3, b3, s33)
    upper = lanes.totals((s00, s01, s02, s03, s10, s11, s12, s13))
    return upper, lanes.totals((s20, s21, s22, s23, s30, s31, s32, s33))


@kernel(inline="always")
def _square_at(j: int, k: int) -> int:
    """Where the sums keep the products of line j with line k, which is no earlier, among 4 x 4 others."""
    return ((k >> 2) * ((k >> 2) + 1) >> 1) + (j >> 2)


@kernel(inline="always")
def _carry(address: int, words: int, carried: Any) -> None:
    for _ in range(words - 1):
        kept, carried = _two_sum(load(address), carried)
        store(address, kept)
        address += 2 * STEP
    store(address, load(address) + carried)


@kernel
def multiply(tile: int, planes: int, sources: Array, slots: int, ahead: int, sums: Array, since: int) -> None:
    """Add the upper triangle of tile @ tile.T to `sums`, from column `since`, a multiple of four.

    `ahead` is the first row to prefetch, or 0.
    """
    slot, pause, wait = 1, (slots - since) // 20, 0
    for far in range(since, planes, _FAR):
        end = min(far + _FAR, planes)
        for near in range(0, end, _NEAR):
            for k in range(max(far, near), end, 4):
                for j in range(near, min(near + _NEAR, k + 1), 4):
                    if k >= slots and (_all_zero(tile, k) or (j >= slots and _all_zero(tile, j))):
                        continue
                    first, second, wait = tile + j * PITCH, tile + k * PITCH, wait - 1
                    if ahead and slot < slots and wait < 0:
                        other = min(slot + 1, slots - 1)
                        first = sources[slot, PREFETCH] + sources[slot, STRIDE] * ahead
                        second = sources[other, PREFETCH] + sources[other, STRIDE] * ahead
                        slot, wait = slot + 2, pause - 1
                    square = np.int64(sums.ctypes.data) + _square_at(j, k) * sums.strides[0]
                    multiply_four(tile, j, k, first, second, square, sums.shape[1])


@kernel(inline="always")
def _all_zero(tile: int, line: int) -> bool:
    """Of four lines of later slices, as dummies and small integers give. Each line's padding has its size."""
    size = 0.0
    for address in range(tile + line * PITCH + LINE, tile + (line + 4) * PITCH, PITCH):
        size += lanes.load_one(address, np.float64)
    return size == 0


@kernel
def unpack(sums: Array, products: Array) -> None:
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
def next_row(rows: int, start: int, size: int) -> int:
    if start + ROWS >= size:
        return 0
    return lanes.load_index(rows + 8 * (start + ROWS)) if rows else start + ROWS


@kernel
def combine(tile: int, weights: Array, lines: int, sources: Array, ahead: int) -> None:
    """`weights` times the tile, four lines at a time. The rows from `ahead` are prefetched meanwhile."""
    count, slots = weights.shape
    for j in range(0, count, 4):
        for at in range(0, LINE, 2 * STEP):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for slot in range(slots):
                a, b = load(tile + slot * PITCH + at), load(tile + slot * PITCH + at + STEP)
                w0, w1 = splat(weights[j, slot]), splat(weights[j + 1, slot])
                w2, w3 = splat(weights[j + 2, slot]), splat(weights[j + 3, slot])
                a0, a1 = multiply_add(a, w0, a0), multiply_add(a, w1, a1)
                a2, a3 = multiply_add(a, w2, a2), multiply_add(a, w3, a3)
                b0, b1 = multiply_add(b, w0, b0), multiply_add(b, w1, b1)
                b2, b3 = multiply_add(b, w2, b2), multiply_add(b, w3, b3)
            line = lines + j * PITCH + at
            for a, b in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
                store(line, a)
                store(line + STEP, b)
                line += PITCH
            for slot in range(1 + j // 4, slots, count // 4):
                address = sources[slot, PREFETCH] + sources[slot, STRIDE] * ahead + at
                lanes.prefetch(address)
                lanes.prefetch(address + STEP)


class Sources:
    """A block as kernels take it. Keep this until they return: it owns what the addresses point to."""

    def __init__(self, block: Block) -> None:
        self._owners: list[Array] = []
        slots, slot, (*others, last) = block.dense_slots, 1, block.strips
        self.table = np.zeros((2 * slots, 4), np.int64)
        """A source for each slot (the weights in slot 0), and then for each one's low word."""
        for strip in others:
            slot = self._describe(strip, slot)
        self._describe(last, slot, spare=1)  # The response is read out of turn, and so is never one of eight.
        if block.weights is not None:
            self._describe(block.weights[None], 0)
        for slot, low in block.lows.items():
            self._describe(low[None], slots + slot)
        self._rows = None if block.rows is None else np.ascontiguousarray(block.rows, np.int64)
        self.arguments = self.table, 0 if self._rows is None else self._rows.ctypes.data, block.size
        """The sources, the address of the rows' index, and their number."""

    def _describe(self, strip: Array, slot: int, spare: int = 0) -> int:
        """Returns the next slot."""
        self._owners.append(strip := strip if strip.dtype in _DTYPES else strip.astype(np.float64))
        address, (across, along), dtype = strip.ctypes.data, strip.strides, _DTYPES[strip.dtype]
        own = self.table[slot : slot + len(strip)]
        own[:] = address, along, dtype, address
        if len(strip) > 1:
            places, eights = np.arange(len(strip)), (len(strip) - spare) // LANES * LANES
            own[:, ADDRESS] += across * places
            # Columns that share their rows' memory each prefetch a share of it.
            own[:, PREFETCH] += (across if abs(across) > abs(along) else ROWS * along // len(strip)) * places
            if across == 8 and dtype == 0:
                own[:eights, DTYPE], own[:eights:LANES, DTYPE] = ONE_OF_EIGHT, FIRST_OF_EIGHT
        return slot + len(strip)


class Workspace:
    """A tile, and the running sums and ranges of each of `count` sets of rows."""

    def __init__(self, slots: int, precision: int, count: int = 1) -> None:
        self._slots, self._depth = slots, precision
        fours = -(-slots * (precision + 1) // 4)
        self._memory = aligned_zeros(_SCRATCH_LINES + 4 * fours, PITCH // 8)
        self.tile = self._memory.ctypes.data + _SCRATCH_LINES * PITCH
        self.sums = aligned_zeros(count, fours * (fours + 1) // 2, max(2, wide.words_for(precision)), 16)
        self.ranges = np.empty((count, slots, 2, LANES))
        self.ranges[:, :, 0], self.ranges[:, :, 1] = np.inf, -np.inf

    def products(self, index: int = 0) -> Wide:
        slots, slices = self._slots, self._depth + 1
        words = summing_words(self._depth, slots * slots)
        unpack(self.sums[index], products := np.empty((words, slices * slots, slices * slots)))
        if words == 1:
            return products
        pairs = products.reshape(words, slices, slots, slices, slots).swapaxes(2, 3)
        return wide.total(pairs.reshape(-1, slots, slots), words)

    def last_products(self) -> Array:
        """The last row of plain `products`."""
        fours, place = divmod(self._slots + 3, 4)
        return self.sums[0, -fours:, :, place::4].sum(axis=1).ravel()[: self._slots]

    def result(self, index: int, origin: Origin) -> DenseSums:
        products, ranges = self.products(index), self.ranges[index]
        return DenseSums(products, ranges[:, 0].min(axis=1), ranges[:, 1].max(axis=1), origin)
