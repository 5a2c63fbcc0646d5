"""CR2 and CR3 on stacks of very small clusters, eight clusters at once: BLAS takes longer to call on each."""

from typing import Any

import numpy as np

from fitline.numerics.arrays import Array, aligned_zeros, frozen
from fitline.numerics.compiled import LANES, deferred, kernel

lanes = deferred("fitline.numerics.lanes")
load, multiply_add, splat, store = deferred("fitline.numerics.lanes", "load multiply_add splat store")

_STEP = 8 * LANES


@kernel(inline="always")
def _at(matrix: Array, row: int, column: int) -> int:
    """Scratch matrices are rows x columns x lanes."""
    return np.int64(matrix.ctypes.data) + row * matrix.strides[0] + column * _STEP  # type: ignore[return-value]


@kernel(inline="always")
def _take(stack: Array, first: int, matrix: Array) -> None:
    """Eight clusters from `first` into a scratch matrix; zeros past the last."""
    start, (count, height, width) = np.int64(stack.ctypes.data) + first * stack.strides[0], stack.shape
    for row in range(height):
        for column in range(width):
            if first + LANES <= count:
                address = start + row * stack.strides[1] + column * stack.strides[2]
                store(_at(matrix, row, column), lanes.gather(address, stack.strides[0]))
            else:
                for lane in range(LANES):
                    matrix[row, column, lane] = (
                        stack[first + lane, row, column] if first + lane < count else 0
                    )


@kernel(inline="always")
def _dot(left: int, left_step: int, right: int, right_step: int, count: int) -> Any:
    total = splat(0.0)
    for place in range(count):
        total = multiply_add(load(left + place * left_step), load(right + place * right_step), total)
    return total


@kernel
def _adjustments(
    stack: Array, power: float, limit: float, rounding: float, design: Array, square: Array, bounds: Array,
    result: Array,
) -> None:  # fmt: skip
    count, height, width = stack.shape
    hat, total, spare = square[0], square[1], square[2]
    for first in range(0, count, LANES):
        _take(stack, first, design)
        size = splat(0.0)
        for i in range(height):
            for j in range(i + 1):
                entry = _dot(_at(design, i, 0), _STEP, _at(design, j, 0), _STEP, width)
                store(_at(hat, i, j), entry)
                store(_at(hat, j, i), entry)
                size = multiply_add(entry, entry if i == j else entry * 2.0, size)
        store(np.int64(bounds.ctypes.data) + 8 * first, lanes.root(size))
        bound = rounding
        for lane in range(first, first + LANES):
            bound = max(bound, bounds[lane]) if bounds[lane] < limit else bound
        terms = max(1, int(np.log(rounding * (1 - bound)) / np.log(bound)))
        for term in range(terms, 0, -1):  # Horner's rule, on the binomial series.
            ratio = (power + term - 1) / term
            for i in range(height):
                for j in range(i + 1):
                    entry = load(_at(hat, i, j))
                    if term < terms:
                        entry = _dot(_at(hat, i, 0), _STEP, _at(total, j, 0), _STEP, height)
                    entry = entry * ratio + (1.0 if i == j else 0.0)
                    store(_at(spare, i, j), entry)
                    store(_at(spare, j, i), entry)
            total, spare = spare, total
        for lane in range(min(LANES, count - first)):
            for i in range(height):
                for j in range(height):
                    result[first + lane, i, j] = total[i, j, lane]


def adjustments(design: Array, power: float, limit: float, rounding: float) -> tuple[Array, Array]:
    """A bound on each cluster's leverage; and where that is under `limit`, I - H to minus `power`."""
    count, height, width = design.shape
    bounds, result = np.empty(count + LANES), np.empty((count, height, height))
    scratch = aligned_zeros(height, width, LANES), aligned_zeros(3, height, height, LANES)
    _adjustments(_strided(design), float(power), limit, rounding, *scratch, bounds, result)
    return bounds[:count], result


@kernel
def _link_sums(
    stack: Array, adjusting: Array, directions: Array, design: Array, adjustment: Array, lines: Array,
    sums: Array, outer: Array,
) -> None:  # fmt: skip
    count, height, width = stack.shape
    pulls, adjusted, links, direction = _at(lines, 0, 0), _at(lines, 1, 0), _at(lines, 2, 0), _at(lines, 3, 0)
    for first in range(0, count, LANES):
        _take(stack, first, design)
        _take(adjusting, first, adjustment)
        for m in range(len(directions)):
            for a in range(width):
                store(direction + a * _STEP, splat(directions[m, a]))
            for i in range(height):
                store(pulls + i * _STEP, _dot(_at(design, i, 0), _STEP, direction, _STEP, width))
            for i in range(height):
                store(adjusted + i * _STEP, _dot(_at(adjustment, i, 0), _STEP, pulls, _STEP, height))
            for a in range(width):
                link = _dot(_at(design, 0, a), design.strides[0], adjusted, _STEP, height)
                store(links + a * _STEP, link)
                place = _at(outer, m, a * (a + 1) // 2)
                for b in range(0, (a + 1) * _STEP, _STEP):
                    store(place + b, multiply_add(link, load(links + b), load(place + b)))
            own, shared = _dot(pulls, _STEP, pulls, _STEP, height), _dot(links, _STEP, links, _STEP, width)
            store(_at(sums, m, 0), load(_at(sums, m, 0)) + own)
            store(_at(sums, m, 1), load(_at(sums, m, 1)) + (own * own - shared * shared))


def link_sums(design: Array, adjustment: Array, directions: Array) -> tuple[Array, Array, Array]:
    """For each direction, in `satterthwaite`'s terms: Σ P(g, g), Σ P(g, g)² - |U(g)|⁴, and Σ U ⊗ U."""
    (_, height, width), count = design.shape, len(directions)
    sums, outer = aligned_zeros(count, 2, LANES), aligned_zeros(count, width * (width + 1) // 2, LANES)
    shapes = (height, width), (height, height), (4, max(height, width))
    scratch = (aligned_zeros(*shape, LANES) for shape in shapes)
    _link_sums(_strided(design), adjustment, frozen(directions, np.float64), *scratch, sums, outer)
    (rows, columns), products = np.tril_indices(width), np.empty((count, width, width))
    products[:, rows, columns] = products[:, columns, rows] = outer.sum(axis=2)
    return sums[:, 0].sum(axis=1), sums[:, 1].sum(axis=1), products


def _strided(stack: Array) -> Array:
    """One layout, and so one compilation. Nearly every stack is already some columns of a wider one."""
    if not (stack.flags.c_contiguous or stack.flags.f_contiguous):
        return stack
    return np.concatenate([stack, stack[:, :, :1]], axis=2)[:, :, :-1]
