"""Cross-products that involve factors: they are counts and sums by level, so no dummy column is made."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block, CodedColumns
from fitline.moments.dense import about_origin
from fitline.moments.moments import Origin
from fitline.numerics import wide
from fitline.numerics.wide import Wide


def _product(a: Wide | None, b: Wide | None, precision: int) -> Wide | None:
    """None stands for a column of ones."""
    if a is None or b is None:
        return b if a is None else a
    return wide.product(a, b, wide.words_for(precision))


def _sums_by_code(codes: Array, width: int, values: Wide | None, precision: int) -> list[Array]:
    """Parts that add up to each code's sum. Slices keep a long running sum from drifting."""
    if values is None:
        return [np.bincount(codes, minlength=width)]
    slices, rests = wide.cut(values, 1 + (precision + 1) // 2, min(50, 52 - len(codes).bit_length()))
    return [np.bincount(codes, part, width) for part in (*slices, rests[-1])]


def _values(tile: Block, cells: CodedColumns) -> Wide | None:
    if cells.values is None:
        return None
    return np.array([tile.pick(word) for word in (cells.values, cells.low) if word is not None])


def _add(target: Wide, parts: list[Array]) -> None:
    target[:] = wide.total([*target, *(part.reshape(target.shape[1:]) for part in parts)], len(target))


def with_cells(dense: Wide, block: Block, origin: Origin, precision: int) -> tuple[Wide, Wide]:
    """The `products` and `diagonal` of a block's moments, given the products of its dense columns."""
    slots, last = block.dense_slots, block.cells[-1]
    words = wide.words_for(precision)
    products = np.zeros((words, last.offset, last.offset + last.width))
    squares = np.zeros((words, products.shape[2]))
    products[:, :slots, :slots] = dense[:words]
    step = max(8192, min((1 << 18) // slots, 1 << 16), products[0].size // 4)
    for start in range(0, block.size, step):
        tile = block.part(start, start + step)
        lines: list[Wide | None] = list(about_origin(tile, origin, precision > 0).swapaxes(0, 1))
        if tile.weights is None:
            lines[0] = None
        earlier: list[tuple[CodedColumns, Array, Wide | None]] = []
        for cells in tile.cells:
            codes, values = tile.pick(cells.codes), _product(_values(tile, cells), lines[0], precision)
            span = slice(cells.offset, cells.offset + cells.width)
            sums = [
                _sums_by_code(codes, cells.width, _product(line, values, precision), precision)
                for line in lines
            ]
            for slot, parts in enumerate(sums):
                _add(products[:, slot, span], parts)
            if cells.values is not None:
                sums[0] = _sums_by_code(codes, cells.width, _product(values, values, precision), precision)
            _add(squares[:, span], sums[0])
            for other, other_codes, other_values in earlier:
                joint, both = other_codes * cells.width + codes, _product(other_values, values, precision)
                parts = _sums_by_code(joint, other.width * cells.width, both, precision)
                _add(products[:, other.offset : other.offset + other.width, span], parts)
            earlier.append((cells, codes, values))
    for cells in block.cells[:-1]:
        span = slice(cells.offset, cells.offset + cells.width)
        products[:, span, : cells.offset] = products[:, : cells.offset, span].swapaxes(1, 2)
    inner = np.arange(slots, last.offset)
    products[:, inner, inner] = squares[:, inner]
    return products, squares[:, last.offset :]
