"""Cross-products that involve factors. They are sums by level, so a wide factor needs no dummies."""

from dataclasses import replace
from functools import reduce

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block, CodedColumns
from fitline.moments.dense import weighted_residual
from fitline.moments.moments import Origin
from fitline.numerics import wide
from fitline.numerics.arrays import frozen
from fitline.numerics.compiled import kernel, worth_compiling
from fitline.numerics.totals import group_sums
from fitline.numerics.wide import Wide

_NARROW = 40
_TILE_CELLS = 1 << 18

_two_sum = kernel(wide.two_sum, inline="always")
_two_product = kernel(wide.two_product, inline="always")


def _product(a: Wide | None, b: Wide | None, precision: int) -> Wide | None:
    """None stands for a column of ones."""
    if a is None or b is None:
        return b if a is None else a
    return wide.product(a, b, wide.words_for(precision))


@kernel
def _add_by_code(codes: Array, lines: Array, values: Array, precise: bool, sums: Array) -> None:
    """Into two words. `lines` and `values` have one word or two, or `values` none for a column of ones."""
    for row in range(len(codes)):
        code = codes[row]
        for line in range(lines.shape[1]):
            high, low = lines[0, line, row], lines[1, line, row] if len(lines) > 1 else 0.0
            if len(values) and precise:
                low = low * values[0, row] + (high * values[1, row] if len(values) > 1 else 0.0)
                high, lost = _two_product(high, values[0, row])
                low += lost
            elif len(values):
                high *= values[0, row]
            sums[code, line, 0], lost = _two_sum(sums[code, line, 0], high)
            sums[code, line, 1] += lost + low


class _Adder:
    """Adds to a wide target, lines x codes, each line times `values`, summed over each code's rows."""

    def __init__(self, precision: int, compiled: bool) -> None:
        self.precision, self.compiled = precision, compiled

    def __call__(self, target: Wide, codes: Array, lines: Wide | None, values: Wide | None = None) -> None:
        count = 1 if lines is None else lines.shape[1]
        width = target[0].size // count
        if lines is None:
            parts = [np.bincount(codes, minlength=width)]
        elif self.compiled:
            given = lines, np.empty((0, 0)) if values is None else values
            words = (frozen(one, np.float64) for one in given)
            sums = np.zeros((width, count, 2))
            _add_by_code(frozen(codes, np.intp), *words, self.precision > 0, sums)
            parts = list(sums.T)
        else:
            # Slices keep a long running sum from drifting.
            terms = lines if values is None else wide.product(lines, values, wide.words_for(self.precision))
            slices, rests = wide.cut(
                terms, 1 + (self.precision + 1) // 2, min(50, 52 - len(codes).bit_length())
            )
            places = (codes + width * np.arange(count)[:, None]).ravel()
            parts = [np.bincount(places, part.ravel(), count * width) for part in (*slices, rests[-1])]
        parts = [part.reshape(target.shape[1:]) for part in parts]
        if len(target) == 1:
            target += reduce(np.add, parts)
        else:
            target[:] = wide.total([*target, *parts], len(target))


def _values(tile: Block, cells: CodedColumns) -> Wide | None:
    if cells.values is None:
        return None
    return np.array([tile.pick(word) for word in (cells.values, cells.low) if word is not None])


def add_cell_sums(products: Array, block: Block, values: Array) -> None:
    """Add to `products`, with a row for each slot, the cells' plain products with `values` (rows x m)."""
    for cells in block.cells:
        factors = None if cells.values is None else block.pick(cells.values)
        sums = group_sums(block.pick(cells.codes), values, cells.width, factors)
        products[cells.offset : cells.offset + cells.width] += sums


def _as_dummies(block: Block) -> int:
    """How many of the leading factors to multiply as dummies: every pair of many is dear to sum by level."""
    widths = [cells.width for cells in block.cells[:-1] if cells.width <= _NARROW]
    sums = len(widths) * (block.dense_slots + len(widths) / 2)
    return len(widths) if sums * (1 + 4000 / block.size) > 6 * sum(widths) > 60 else 0


def with_cells(dense: Wide, block: Block, origin: Origin, precision: int) -> tuple[Wide, Wide]:
    """The `products` and `diagonal` of a block's moments, given the products of its dense columns."""
    narrow, last, words = _as_dummies(block), block.cells[-1], wide.words_for(precision)
    slots, coded = block.cells[narrow].offset, block.cells[narrow:]
    saving = block.size * slots * len(coded) * (1 + 4 * precision) * 4e-9
    add = _Adder(precision, precision <= 1 and worth_compiling(saving, "cells"))
    products = np.zeros((words, last.offset, last.offset + last.width))
    squares = np.zeros((words, products.shape[2]))
    crossed = sum(cells.width for cells in coded[:-1]) * last.width
    step = max(min(_TILE_CELLS // slots, 1 << 16), 2048, last.width * 4, crossed // 4)
    for start in range(0, block.size, step):
        tile = block.part(start, start + step)
        lines = replace(tile, cells=tile.cells[:narrow]).expanded(origin.shift, slots, precision > 0)
        lines = weighted_residual(tile, lines, origin, precision > 0)
        if narrow:
            among = products[:, :slots, :slots]
            among[:] = wide.total([*among, *wide.gram(lines, max(precision, 1))], words)
        roots = None if tile.weights is None else lines[:, 0]
        earlier: list[tuple[CodedColumns, Array, Wide | None]] = []
        for cells in tile.cells[narrow:]:
            codes, values = tile.pick(cells.codes), _product(_values(tile, cells), roots, precision)
            span = slice(cells.offset, cells.offset + cells.width)
            add(products[:, :slots, span], codes, lines, values)
            if cells.values is not None:
                add(squares[:, span], codes, values[:, None], values)  # type: ignore[index]
            for other, other_codes, other_values in earlier:
                both = _product(other_values, values, precision)
                target = products[:, other.offset : other.offset + other.width, span]
                add(target, other_codes * cells.width + codes, None if both is None else both[:, None])
            earlier.append((cells, codes, values))
    products[:, : dense.shape[1], : dense.shape[1]] = dense[:words]
    for cells in coded:
        span = slice(cells.offset, cells.offset + cells.width)
        if cells.values is None:
            squares[:, span] = products[:, 0, span]
        if cells is not last:
            products[:, span, : cells.offset] = products[:, : cells.offset, span].swapaxes(1, 2)
    inner = np.arange(slots, last.offset)
    products[:, inner, inner] = squares[:, inner]
    return products, squares[:, last.offset :]
