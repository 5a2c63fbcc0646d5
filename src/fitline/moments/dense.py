"""Cross-products of a block's dense columns, on BLAS."""

from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.moments import Origin, summing_words
from fitline.numerics import wide
from fitline.numerics.wide import Wide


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
        max(cells // slots, (4096 if slots > 256 else 2048) >> min(precision, 2)),
    )


def about_origin(block: Block, origin: Origin, precise: bool, values: Array | None = None) -> Wide:
    """The dense columns as they are multiplied: less the origin, and times the weights' roots."""
    columns = block.shifted(origin.shift, precise, values)
    if origin.pilot.any():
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


def dense_sums(block: Block, origin: Origin | None, precision: int, centre: bool) -> DenseSums:
    """With no origin given, it is the first tile's mean if `centre`, else zero."""
    slots = block.dense_slots
    step = tile_rows(slots, precision)
    sums = None
    for start in range(0, block.size, step):
        tile = block.part(start, start + step)
        values = tile.dense()
        lowest, highest = values.min(axis=1), values.max(axis=1)
        if origin is None:
            origin = Origin(np.zeros(slots), np.zeros(slots))
            if centre:
                # Clipping makes a constant column's shift, and so its products, exact.
                origin.shift[1:] = np.minimum(np.maximum(values.sum(axis=1) / tile.size, lowest), highest)[1:]
        products = wide.gram(about_origin(tile, origin, precision > 0, values), precision)
        if sums is not None:
            products = wide.total([*sums.products, *products], summing_words(precision, slots * slots))
            lowest, highest = np.minimum(lowest, sums.lowest), np.maximum(highest, sums.highest)
        sums = DenseSums(products, lowest, highest, origin)
    assert sums is not None
    return sums
