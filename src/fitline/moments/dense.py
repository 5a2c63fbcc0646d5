"""Cross-products of a block's dense columns, on BLAS."""

from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.moments import Origin, summing_words
from fitline.numerics import wide
from fitline.numerics.wide import Wide

_RUN, _NARROW = 512, 32


class DenseSums(NamedTuple):
    products: Wide
    lowest: Array
    highest: Array
    origin: Origin


def _tile_rows(slots: int, precision: int) -> int:
    """Few enough to keep 20 bits in a slice. Long tiles beat cached ones: each call hands the GIL over."""
    if not precision:
        return min(32768, max((1 << 19) // slots // _RUN * _RUN, 4096))
    rows = max((1 << 17) // slots, 4096 if slots > 256 else 2048) >> min(precision, 2)
    return min(8192, rows // _RUN * _RUN)


def weighted_residual(block: Block, columns: Wide, origin: Origin, precise: bool) -> Wide:
    """Shifted `columns`, which are used up, less the pilot and times the weights' roots."""
    last = len(origin.pilot) - 1
    if np.count_nonzero(origin.pilot):
        if precise:
            response = (columns[0, last], columns[1, last])
            for slot in np.flatnonzero(origin.pilot):
                term = wide.pair_product(tuple(columns[:, slot]), (-origin.pilot[slot], 0.0))
                response = wide.pair_sum(response, term)
            columns[:, last] = response
        else:
            columns[0, last] -= origin.pilot @ columns[0, : last + 1]
    if block.weights is not None:
        # Rounding a root changes its row's weight in the last bit, which no fit is sensitive to.
        roots = np.sqrt(block.pick(block.weights), dtype=np.float64)
        if precise:
            return np.array(wide.pair_product(tuple(columns), (roots, 0.0)))
        columns *= roots
    return columns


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
    step, sums = _tile_rows(slots, precision), None
    for start in range(0, block.size, step):
        tile = block.part(start, start + step)
        values = tile.dense()
        lowest, highest = np.minimum.reduce(values, 1), np.maximum.reduce(values, 1)
        if origin is None:
            origin = Origin(np.zeros(slots), np.zeros(slots))
            if centre:
                # Clipping makes a constant column's shift, and so its products, exact.
                means = np.add.reduce(values, 1) / tile.size
                origin.shift[1:] = np.minimum(np.maximum(means, lowest), highest)[1:]
        columns = tile.shifted(origin.shift, precision > 0, values)
        products = _gram(weighted_residual(tile, columns, origin, precision > 0), precision)
        if sums is not None:
            products = wide.total([*sums.products, *products], summing_words(precision, slots * slots))
            lowest, highest = np.minimum(lowest, sums.lowest), np.maximum(highest, sums.highest)
        sums = DenseSums(products, lowest, highest, origin)
        del values, columns  # So that the next tile takes the same memory.
    assert sums is not None
    return sums
