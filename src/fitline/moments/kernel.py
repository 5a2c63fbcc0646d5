"""Cross-products of a block's dense columns, compiled: for tall data, where BLAS is weak.

Columns are passed by address and stride, so that one compilation serves every layout and any number of
separate arrays. A few hundred rows at a time are copied into a tile that stays in cache.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fitline import wide
from fitline.compiled import kernel
from fitline.formula.block import Block
from fitline.moments.dense import DenseSums
from fitline.moments.moments import Origin
from fitline.tables.batch import Array

_ROWS = 256
_PITCH = _ROWS + 8  # Keeps the tile's lines from all mapping to the same cache sets.
_BITS = wide.slice_bits(_ROWS)
_DTYPES = {np.dtype(dtype): code for code, dtype in enumerate((np.float64, np.float32, np.int64, np.int32))}
_NO_ROWS = np.empty(0, np.int64)

_two_sum = kernel(wide.two_sum, inline="always")
_two_product = kernel(wide.two_product, inline="always")


@intrinsic
def _load(_: Any, address: Any, dtype: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = context.get_value_type(dtype.instance_type)
        value = builder.load(builder.inttoptr(args[0], stored.as_pointer()), align=1)
        return context.cast(builder, value, dtype.instance_type, types.float64)

    return types.float64(address, dtype), generate


@intrinsic
def _load_nth(_: Any, address: Any, index: Any, dtype: Any) -> Any:
    """As `_load`, for neighbouring values, in a form that the compiler can vectorise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = context.get_value_type(dtype.instance_type)
        value = builder.load(builder.gep(builder.inttoptr(args[0], stored.as_pointer()), [args[1]]), align=1)
        return context.cast(builder, value, dtype.instance_type, types.float64)

    return types.float64(address, index, dtype), generate


@kernel(inline="always")
def _copy(
    line: Array, address: int, stride: int, dtype: Any, size: int, rows: Array, start: int, count: int
) -> None:
    if len(rows):
        for i in range(count):
            line[i] = _load(address + stride * rows[np.uint64(start + i)], dtype)
    elif stride == size:
        for i in range(count):
            line[i] = _load_nth(address, start + i, dtype)
    else:
        for i in range(count):
            line[i] = _load(address + stride * (start + i), dtype)


@kernel
def _fetch(line: Array, source: Array, rows: Array, start: int, count: int) -> None:
    address, stride, code = source[0], source[1], source[2]
    if code == 0:
        _copy(line, address, stride, np.float64, 8, rows, start, count)
    elif code == 1:
        _copy(line, address, stride, np.float32, 4, rows, start, count)
    elif code == 2:
        _copy(line, address, stride, np.int64, 8, rows, start, count)
    else:
        _copy(line, address, stride, np.int32, 4, rows, start, count)


@intrinsic
def _ordered(_: Any, value: Any) -> Any:
    """A float as an integer that sorts the same way, or back. Integer extremes vectorise; float ones don't."""
    result = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = context.get_value_type(types.int64)
        bits = builder.bitcast(args[0], integer)
        flipped = builder.xor(bits, builder.lshr(builder.ashr(bits, integer(63)), integer(1)))
        return builder.bitcast(flipped, context.get_value_type(result))

    return result(value), generate


@kernel
def _extremes(line: Array, count: int, shift: float) -> tuple[float, float]:
    """The least and greatest of a line, which is then shifted."""
    least = greatest = _ordered(line[0])
    for i in range(count):
        least, greatest = min(least, _ordered(line[i])), max(greatest, _ordered(line[i]))
        line[i] -= shift
    return _ordered(least), _ordered(greatest)


@kernel(fastmath={"reassoc", "contract"})
def _multiply(tile: Array, planes: int, count: int, out: Array) -> None:
    """The upper triangle of tile @ tile.T, four lines by four so that each load feeds four products."""
    for j in range(0, planes, 4):
        a0, a1, a2, a3 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3]
        for k in range(j, planes, 4):
            b0, b1, b2, b3 = tile[k], tile[k + 1], tile[k + 2], tile[k + 3]
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = (
                0.0
            )
            for i in range(count):
                p, q, r, s = b0[i], b1[i], b2[i], b3[i]
                s00, s01, s02, s03 = s00 + a0[i] * p, s01 + a0[i] * q, s02 + a0[i] * r, s03 + a0[i] * s
                s10, s11, s12, s13 = s10 + a1[i] * p, s11 + a1[i] * q, s12 + a1[i] * r, s13 + a1[i] * s
                s20, s21, s22, s23 = s20 + a2[i] * p, s21 + a2[i] * q, s22 + a2[i] * r, s23 + a2[i] * s
                s30, s31, s32, s33 = s30 + a3[i] * p, s31 + a3[i] * q, s32 + a3[i] * r, s33 + a3[i] * s
            for row, sums in enumerate(
                ((s00, s01, s02, s03), (s10, s11, s12, s13), (s20, s21, s22, s23), (s30, s31, s32, s33))
            ):
                out[j + row, k], out[j + row, k + 1], out[j + row, k + 2], out[j + row, k + 3] = sums


@kernel
def _carry(sums: Array, part: Array, planes: int) -> None:
    """Add the upper triangle of `part`, which is used up, to wide sums."""
    for j in range(planes):
        carried = part[j, j & ~3 :]
        for word in range(len(sums) - 1):
            line = sums[word, j, j & ~3 :]
            for k in range(len(line)):
                line[k], carried[k] = _two_sum(line[k], carried[k])
        line = sums[-1, j, j & ~3 :]
        for k in range(len(line)):
            line[k] += carried[k]


@kernel(fastmath={"contract"})
def _plain_sums(
    sources: Array,
    rows: Array,
    size: int,
    shift: Array,
    anchor: Array,
    tile: Array,
    sums: Array,
    ranges: Array,
) -> None:
    slots = len(shift)
    part = np.zeros(sums.shape[1:])
    roots, response = tile[0], tile[slots - 1]
    roots[:] = 1.0
    for start in range(0, size, _ROWS):
        count = min(_ROWS, size - start)
        for slot in range(1, slots):
            _fetch(tile[slot], sources[0, slot], rows, start, count)
            least, greatest = _extremes(tile[slot], count, shift[slot])
            ranges[0, slot], ranges[1, slot] = min(ranges[0, slot], least), max(ranges[1, slot], greatest)
        for slot in range(1, slots - 1):
            line, slope = tile[slot], anchor[slot]
            for i in range(count):
                response[i] -= slope * line[i]
        if sources[0, 0, 0]:
            _fetch(roots, sources[0, 0], rows, start, count)
            for i in range(count):
                roots[i] = np.sqrt(roots[i])
            for slot in range(1, slots):
                line = tile[slot]
                for i in range(count):
                    line[i] *= roots[i]
        _multiply(tile, slots, count, part)
        _carry(sums, part, slots)


@kernel
def _sliced_sums(
    sources: Array, rows: Array, size: int, shift: Array, anchor: Array, tile: Array, sums: Array, ranges: Array,
    depth: int,
) -> None:  # fmt: skip
    """Line `plane * slots + slot` of the tile holds a column's slice; the last plane holds what is left."""
    slots = len(shift)
    part = np.zeros(sums.shape[1:])
    roots, low = np.ones(_ROWS), np.zeros(_ROWS)
    fitted, fitted_low = np.zeros(_ROWS), np.zeros(_ROWS)
    for start in range(0, size, _ROWS):
        count = min(_ROWS, size - start)
        if sources[0, 0, 0]:
            _fetch(roots, sources[0, 0], rows, start, count)
            for i in range(count):
                roots[i] = np.sqrt(roots[i])
        fitted[:], fitted_low[:] = 0.0, 0.0
        for slot in range(slots):
            high, offset, slope = tile[depth * slots + slot], -shift[slot], anchor[slot]
            low[:] = 0.0
            if slot:
                _fetch(high, sources[0, slot], rows, start, count)
                least, greatest = _extremes(high, count, 0.0)
                ranges[0, slot], ranges[1, slot] = min(ranges[0, slot], least), max(ranges[1, slot], greatest)
                if sources[1, slot, 0]:
                    _fetch(low, sources[1, slot], rows, start, count)
                for i in range(count):
                    value, lost = _two_sum(high[i], offset)
                    high[i], low[i] = _two_sum(value, lost + low[i])
            else:
                high[:] = 1.0
            if slope:
                for i in range(count):
                    term, rest = _two_product(high[i], slope)
                    fitted[i], lost = _two_sum(fitted[i], term)
                    fitted_low[i] += lost + rest + slope * low[i]
            if slot == slots - 1:
                for i in range(count):
                    value, lost = _two_sum(high[i], -fitted[i])
                    high[i], low[i] = _two_sum(value, lost + (low[i] - fitted_low[i]))
            if sources[0, 0, 0]:
                for i in range(count):
                    high[i], lost = _two_product(high[i], roots[i])
                    low[i] = lost + low[i] * roots[i]
            least, greatest = _extremes(high, count, 0.0)
            # 1.5 times the power of two above the largest value, moved up to where it rounds to _BITS bits.
            rounder = _ordered((_ordered(max(abs(least), abs(greatest))) >> 52) << 52) * (
                3.0 * 2.0 ** (52 - _BITS)
            )
            for plane in range(depth):
                piece = tile[plane * slots + slot]
                for i in range(count):
                    piece[i] = (high[i] + rounder) - rounder
                    high[i], low[i] = _two_sum(high[i] - piece[i], low[i])
                rounder *= 2.0**-_BITS
        _multiply(tile, (depth + 1) * slots, count, part)
        _carry(sums, part, (depth + 1) * slots)


def _sources(block: Block) -> tuple[Array, list[Array]]:
    """Address, stride and type of each slot's high and low word (the weights in slot 0), and their owners."""
    owners: list[Array] = []

    def described(strip: Array) -> list[tuple[int, int, int]]:
        owners.append(strip := strip if strip.dtype in _DTYPES else strip.astype(np.float64))
        address, (across, along), code = strip.ctypes.data, strip.strides, _DTYPES[strip.dtype]
        return [(address + across * line, along, code) for line in range(len(strip))]

    sources = np.zeros((2, block.dense_slots, 3), np.int64)
    sources[0, 1:] = [source for strip in block.strips for source in described(strip)]
    if block.weights is not None:
        sources[0, :1] = described(block.weights[None])
    for slot, low in block.lows.items():
        sources[1, slot : slot + 1] = described(low[None])
    return sources, owners


def compiled_sums(block: Block, origin: Origin, depth: int) -> DenseSums:
    slots = block.dense_slots
    planes = slots * (depth + 1)
    padded = -(-planes // 4) * 4
    memory = np.zeros(padded * _PITCH + 8)
    aligned = -memory.ctypes.data % 64 // 8
    tile = memory[aligned : aligned + padded * _PITCH].reshape(padded, _PITCH)
    sums = np.zeros((max(2, wide.words_for(depth)), padded, padded))
    ranges = np.full((2, slots), np.inf)
    ranges[1] = -np.inf
    sources, _owners = _sources(block)
    rows = _NO_ROWS if block.rows is None else np.ascontiguousarray(block.rows, np.int64)
    arguments = (sources, rows, block.size, origin.shift, origin.anchor, tile, sums, ranges)
    _sliced_sums(*arguments, depth) if depth else _plain_sums(*arguments)
    sums = sums[:, :planes, :planes]
    products = np.where(np.tri(planes, dtype=bool), sums.swapaxes(1, 2), sums)
    if depth:
        pairs = products.reshape(-1, depth + 1, slots, depth + 1, slots).swapaxes(2, 3)
        products = wide.total(pairs.reshape(-1, slots, slots), len(sums))
    return DenseSums(products, ranges[0], ranges[1], origin)
