"""Cross-products of a block's dense columns, on BLAS."""

from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.moments import Origin, summing_words
from fitline.numerics import wide
from fitline.numerics.wide import Wide

_RUN, _NARROW = 512, 32
_CACHED_CELLS = 1 << 16


class DenseSums(NamedTuple):
    products: Wide
    lowest: Array
    highest: Array
    origin: Origin


def tile_rows(slots: int, precision: int) -> int:
    """Rows enough to keep BLAS busy, and few enough to stay in cache and to keep 20 bits in a slice."""
    cells = (1 << 17) >> min(precision, 2)
    return min(
        8192 if precision else 32768,
        max(cells // slots // _RUN * _RUN, (4096 if slots > 256 else 2048) >> min(precision, 2)),
    )


def about_origin(block: Block, origin: Origin, precise: bool, values: Array | None = None) -> Wide:
    """The dense columns as they are multiplied: less the origin, and times the weights' roots."""
    return _weighted_residual(block, block.shifted(origin.shift, precise, values), origin, precise)


def _weighted_residual(block: Block, columns: Wide, origin: Origin, precise: bool) -> Wide:
    if np.count_nonzero(origin.pilot):
        if precise:
            response = (columns[0, -1], columns[1, -1])
            for slot in np.flatnonzero(origin.pilot):
                term = wide.pair_product(tuple(columns[:, slot]), (-origin.pilot[slot], 0.0))
                response = wide.pair_sum(response, term)
            columns[:, -1] = response
        else:
            columns[0, -1] -= origin.pilot @ columns[0]
    if block.weights is not None:
        # Rounding a root changes its row's weight in the last bit, which no fit is sensitive to.
        roots = np.sqrt(block.pick(block.weights), dtype=np.float64)
        if precise:
            return np.array(wide.pair_product(tuple(columns), (roots, 0.0)))
        columns *= roots
    return columns


def _shifted_by_rows(tile: Block, shift: Array, space: Array) -> tuple[Wide, Array, Array]:
    """`tile.shifted`, and the ranges, in one sweep through wide row-major strips. `space` is rows x slots."""
    values, slot = space[: tile.size].T, 1
    lowest, highest = np.full(len(shift), np.inf), np.full(len(shift), -np.inf)
    values[0], lowest[0], highest[0] = 1.0 - shift[0], 1.0, 1.0
    for strip in tile.strips:
        own, step = slice(slot, slot := slot + len(strip)), max(_CACHED_CELLS // max(len(strip), 1), 32)
        for start in range(0, tile.size, step):
            piece = strip[:, start : start + step]
            np.subtract(piece, shift[own, None], out=values[own, start : start + step])
            np.minimum(lowest[own], piece.min(axis=1), out=lowest[own])
            np.maximum(highest[own], piece.max(axis=1), out=highest[own])
    return values[None], lowest, highest


def _gram(columns: Wide, precision: int) -> Wide:
    """`wide.gram`. On a few columns, BLAS's general product of short runs far outruns its symmetric one."""
    values = columns[0]
    slots, rows = values.shape
    if precision or slots > _NARROW or rows < _RUN // 2:
        return wide.gram(columns, precision)
    # Without its first row, the left side is not seen as the right's transpose.
    in_runs, products = 0 if rows < 4 * _RUN else rows - rows % _RUN, np.empty((slots, slots))
    np.matmul(values[1:, in_runs:], values[:, in_runs:].T, out=products[1:])
    if in_runs:
        runs = values[:, :in_runs].reshape(slots, -1, _RUN).swapaxes(0, 1)
        products[1:] += np.add.reduce(runs[:, 1:] @ runs.swapaxes(1, 2))
    products[0, 0], products[0, 1:] = np.add.reduce(np.square(values[0])), products[1:, 0]
    return np.maximum(products, products.T)[None]  # The two triangles may round differently.


def dense_sums(block: Block, origin: Origin | None, precision: int, centre: bool) -> DenseSums:
    """With no origin given, it is the first tile's mean if `centre`, else zero."""
    slots = block.dense_slots
    step = tile_rows(slots, precision)
    sums = space = None
    if slots > _NARROW and not precision and block.rows is None and block.is_by_rows:
        space = np.empty((min(step, block.size), slots))
    for start in range(0, block.size, step):
        tile = block.part(start, start + step)
        if origin is not None and space is not None:
            columns, lowest, highest = _shifted_by_rows(tile, origin.shift, space)
        else:
            values = tile.dense()
            lowest, highest = np.minimum.reduce(values, 1), np.maximum.reduce(values, 1)
            if origin is None:
                origin = Origin(np.zeros(slots), np.zeros(slots))
                if centre:
                    # Clipping makes a constant column's shift, and so its products, exact.
                    means = np.add.reduce(values, 1) / tile.size
                    origin.shift[1:] = np.minimum(np.maximum(means, lowest), highest)[1:]
            columns = tile.shifted(origin.shift, precision > 0, values)
        products = _gram(_weighted_residual(tile, columns, origin, precision > 0), precision)
        if sums is not None:
            products = wide.total([*sums.products, *products], summing_words(precision, slots * slots))
            lowest, highest = np.minimum(lowest, sums.lowest), np.maximum(highest, sums.highest)
        sums = DenseSums(products, lowest, highest, origin)
    assert sums is not None
    return sums
