"""Cross-products that involve factors: they are counts and sums by level, so no dummy column is made."""

import numpy as np

from fitline import wide
from fitline.formula.block import Block, Cells
from fitline.moments.dense import about_origin
from fitline.moments.moments import Origin
from fitline.tables.batch import Array
from fitline.wide import Pair, Wide

CELL_ERROR = 2.0**-102
"""The rows' products are held in two words, so no depth makes their sums better than this."""


def _product(a: Pair | None, b: Pair | None, precise: bool) -> Pair | None:
    """None stands for a column of ones."""
    if a is None or b is None:
        return b if a is None else a
    return wide.pair_product(a, b) if precise else (a[0] * b[0], 0.0)


def _sums_by_code(codes: Array, width: int, values: Pair | None, precise: bool) -> list[Array]:
    """Parts that add up to each code's sum. Slices keep a long running sum from drifting."""
    if values is None:
        return [np.bincount(codes, minlength=width)]
    words = np.array(np.broadcast_arrays(*values)) if precise else values[0][None]
    slices, rests = wide.cut(words, 2 if precise else 1, min(50, 52 - len(codes).bit_length()))
    return [np.bincount(codes, part, width) for part in (*slices, rests[-1])]


def _values(tile: Block, cells: Cells, roots: Pair | None, precise: bool) -> Pair | None:
    if cells.values is None:
        return roots
    return _product(
        (tile.pick(cells.values), 0.0 if cells.low is None else tile.pick(cells.low)), roots, precise
    )


def _add(target: Wide, parts: list[Array]) -> None:
    target[:] = wide.total([*target, *(part.reshape(target.shape[1:]) for part in parts)], len(target))


def with_cells(dense: Wide, block: Block, origin: Origin, depth: int) -> tuple[Wide, Wide]:
    """The `products` and `diagonal` of a block's moments, given the products of its dense columns."""
    precise, slots, last = depth > 0, block.dense_slots, block.cells[-1]
    words = max(len(dense), 2 if precise else 1)
    products = np.zeros((words, last.offset, last.offset + last.width))
    squares = np.zeros((words, products.shape[2]))
    products[: len(dense), :slots, :slots] = dense
    step = max(8192, min((1 << 18) // slots, 1 << 16), products[0].size // 4)
    for start in range(0, block.size, step):
        tile = block.part(start, start + step)
        columns = about_origin(tile, origin, precise)
        lines: list[Pair | None] = [(columns[0, j], columns[1, j] if precise else 0.0) for j in range(slots)]
        if tile.weights is None:
            lines[0] = None
        earlier: list[tuple[Cells, Array, Pair | None]] = []
        for cells in tile.cells:
            codes, values = tile.pick(cells.codes), _values(tile, cells, lines[0], precise)
            span = slice(cells.offset, cells.offset + cells.width)
            sums = [
                _sums_by_code(codes, cells.width, _product(line, values, precise), precise) for line in lines
            ]
            for slot, parts in enumerate(sums):
                _add(products[:, slot, span], parts)
            if cells.values is not None:
                sums[0] = _sums_by_code(codes, cells.width, _product(values, values, precise), precise)
            _add(squares[:, span], sums[0])
            for other, other_codes, other_values in earlier:
                joint = other_codes * cells.width + codes
                parts = _sums_by_code(
                    joint, other.width * cells.width, _product(other_values, values, precise), precise
                )
                _add(products[:, other.offset : other.offset + other.width, span], parts)
            earlier.append((cells, codes, values))
    for cells in block.cells[:-1]:
        span = slice(cells.offset, cells.offset + cells.width)
        products[:, span, : cells.offset] = products[:, : cells.offset, span].swapaxes(1, 2)
    inner = np.arange(slots, last.offset)
    products[:, inner, inner] = squares[:, inner]
    return products, squares[:, last.offset :]
