"""Each of many responses' products with a dense design, compiled: eight at a time meet a tile of it."""

from dataclasses import replace

import numpy as np

from fitline.formula.block import Block
from fitline.moments.tiles import (
    LINE,
    PITCH,
    PREFETCH,
    ROWS,
    STEP,
    STRIDE,
    Sources,
    Workspace,
    combine,
    fill_shifted,
    locate,
    multiply_four,
    next_row,
    read,
)
from fitline.numerics.arrays import Array, aligned_zeros, frozen
from fitline.numerics.compiled import LANES, deferred, kernel

greater, lesser, load, splat, store = deferred("fitline.numerics.lanes", "greater lesser load splat store")


@kernel
def _response_sums(
    sources: Array, rows: int, size: int, shift: Array, own_shift: Array, pilot: Array, tile: int,
    sums: Array, ranges: Array,
) -> None:  # fmt: skip
    """The tile holds the design, filled up to a multiple of four lines; eight responses; and their pilots."""
    slots, count, fours = len(shift), len(own_shift), sums.shape[1] - 1
    own, fitted = tile + 4 * fours * PITCH, tile + (4 * fours + LANES) * PITCH
    for start in range(0, size, ROWS):
        height, ahead = min(ROWS, size - start), next_row(rows, start, size)
        fill_shifted(tile, sources, rows, start, height, shift)
        for first in range(0, count, LANES):
            stop = min(first + LANES, count)
            if len(pilot):
                combine(tile, pilot[first : first + LANES], fitted, sources, ahead)
            for place in range(first, stop):
                line, extremes = (place - first) * PITCH, np.int64(ranges.ctypes.data) + 2 * STEP * place
                address, stride = locate(own + line, sources, slots + place, rows, start, height)
                least, greatest, offset = load(extremes), load(extremes + STEP), splat(own_shift[place])
                for at in range(0, LINE, STEP):
                    values = read(address, stride, at)
                    least, greatest = lesser(least, values), greater(greatest, values)
                    store(own + line + at, (values - offset) * load(tile + at) - load(fitted + line + at))
                store(extremes, least)
                store(extremes + STEP, greatest)
            for place in range(first, stop, 4):
                k, squares = 4 * fours + place - first, np.int64(sums[place // 4].ctypes.data)
                for four in range(fours + 1):
                    one = slots + min(place + 2 * min(four, 1), count - 1)
                    other = min(one + 1, slots + count - 1)
                    square = squares + four * sums.strides[1]
                    multiply_four(
                        tile, 4 * four if four < fours else k, k,
                        sources[one, PREFETCH] + sources[one, STRIDE] * ahead,
                        sources[other, PREFETCH] + sources[other, STRIDE] * ahead,
                        square, sums.shape[2],
                    )  # fmt: skip


def compiled_response_sums(
    block: Block, shift: Array, responses: list[Array], own_shift: Array, pilot: Array | None
) -> tuple[Array, Array]:
    """`ResponseSums.products` and `ends`, of these strips of responses."""
    slots, count = len(shift), len(own_shift)
    fours = -(-slots // 4)
    slopes = np.zeros((0 if pilot is None else count + -count % 4, slots))
    if pilot is not None:
        slopes[:count, :-1] = pilot.T
    space, sums = Workspace(4 * fours + 2 * LANES, 0, 0), aligned_zeros(-(-count // 4), fours + 1, 2, 4, 4)
    ranges = np.empty((count, 2, LANES))
    ranges[:, 0], ranges[:, 1] = np.inf, -np.inf
    sources = Sources(replace(block, strips=[*block.strips, *responses]))
    inputs = (frozen(one, np.float64) for one in (shift, own_shift, slopes))
    _response_sums(*sources.arguments, *inputs, space.tile, sums, ranges)
    squares = sums[:, :, 0] + sums[:, :, 1]
    products = squares[:, :-1].transpose(1, 2, 0, 3).reshape(4 * fours, -1)[:slots, :count]
    products[-1] = squares[:, -1].diagonal(0, 1, 2).ravel()[:count]
    lowest, highest = np.ascontiguousarray(ranges.transpose(1, 2, 0))
    return products, np.array([lowest.min(axis=0), highest.max(axis=0)])
