"""Products with a matrix of few columns and many rows, stored columns x rows. BLAS is weak on that shape."""

import numpy as np

from fitline.formula.block import Block
from fitline.moments.tiles import LINE, PITCH, ROWS, STEP, Sources, Workspace, combine, locate, next_row, read
from fitline.numerics.arrays import Array, frozen
from fitline.numerics.compiled import LANES, deferred, kernel, worth_compiling

load, load_one, multiply_add, splat, store, total = deferred(
    "fitline.numerics.lanes", "load load_one multiply_add splat store total"
)

_FEWEST_ROWS, _MOST_COLUMNS = 2048, 32


def _is_compiled(columns: int, rows: int) -> bool:
    suits = columns <= _MOST_COLUMNS and rows >= _FEWEST_ROWS
    return suits and worth_compiling(1e-10 * columns**2 * rows, "narrow")


def gram(x: Array, weights: Array) -> Array:
    """The columns' weighted cross-products."""
    if len(x) > _MOST_COLUMNS and weights.min(initial=0) >= 0:
        roots = x * np.sqrt(weights)
        return roots @ roots.T  # BLAS sees that this is symmetric, and does half of the work.
    if not (x.flags.c_contiguous and x.dtype == np.float64 and _is_compiled(*x.shape)):
        return (x * weights) @ x.T
    products, rows = np.zeros((len(x), len(x) + 3)), x.shape[1] // LANES * LANES
    _gram(x, np.ascontiguousarray(weights, np.float64), rows, products)
    square = products[:, : len(x)]
    return np.where(np.tri(len(x), dtype=bool), square.T, square) + gram(x[:, rows:], weights[rows:])


def combined(block: Block, shift: Array, matrix: Array, out: Array | None = None) -> Array:
    """Combinations of the shifted slots (combinations x slots), for each row. `out` must be in C order."""
    out, slots = np.empty((len(matrix), block.size)) if out is None else out, block.dense_slots
    if len(matrix) and _is_compiled(max(slots, len(matrix)), block.size):
        weights = np.vstack([matrix[:, :slots], np.zeros((-len(matrix) % 4, slots))])
        sources, space = Sources(block), Workspace(sum(weights.shape), 0)
        _combine(*sources.arguments, frozen(shift, np.float64), frozen(weights, np.float64), space.tile, out)
    else:
        step, dense = max(256, (1 << 16) // slots), matrix[:, :slots].copy()
        for start in range(0, block.size, step):
            part = block.part(start, start + step)
            np.matmul(dense, part.shifted(shift)[0], out=out[:, start : start + step])
    for cells in block.cells:
        codes = block.pick(cells.codes).astype(np.intp)
        values = None if cells.values is None else block.pick(cells.values)
        for line, own in zip(out, matrix[:, cells.offset : cells.offset + cells.width], strict=True):
            if own.any():
                line += own.take(codes) if values is None else own.take(codes) * values
    return out


def squared_lengths(x: Array) -> Array:
    """Of each row of the data."""
    return np.einsum("ij,ij->j", x, x)


@kernel
def _gram(x: Array, weights: Array, rows: int, products: Array) -> None:
    """The upper triangle, four at a time. Past the last column it repeats that one, into the padding."""
    base, pitch, last, scales = (
        np.int64(x.ctypes.data),
        x.strides[0],
        len(x) - 1,
        np.int64(weights.ctypes.data),
    )
    for start in range(0, 8 * rows, LINE):
        for j in range(len(x)):
            for k in range(j, len(x), 4):
                own, first = base + j * pitch, base + k * pitch
                second, third = base + min(k + 1, last) * pitch, base + min(k + 2, last) * pitch
                fourth = base + min(k + 3, last) * pitch
                a = b = c = d = splat(0.0)
                for at in range(start, min(start + LINE, 8 * rows), STEP):
                    weighted = load(own + at) * load(scales + at)
                    a, b = (
                        multiply_add(weighted, load(first + at), a),
                        multiply_add(weighted, load(second + at), b),
                    )
                    c, d = (
                        multiply_add(weighted, load(third + at), c),
                        multiply_add(weighted, load(fourth + at), d),
                    )
                products[j, k] += total(a)
                products[j, k + 1] += total(b)
                products[j, k + 2] += total(c)
                products[j, k + 3] += total(d)


@kernel
def _combine(
    sources: Array, rows: int, size: int, shift: Array, weights: Array, tile: int, out: Array
) -> None:
    """The tile holds the shifted columns, and then their combinations."""
    lines = tile + weights.shape[1] * PITCH
    for at in range(0, LINE, STEP):
        store(tile + at, splat(1.0 - shift[0]))
    for start in range(0, size, ROWS):
        count = min(ROWS, size - start)
        for slot in range(1, weights.shape[1]):
            line, offset = tile + slot * PITCH, splat(shift[slot])
            address, stride = locate(line, sources, slot, rows, start, count)
            for at in range(0, LINE, STEP):
                store(line + at, read(address, stride, at) - offset)
        combine(tile, weights, lines, sources, next_row(rows, start, size))
        for j in range(len(out)):
            line, target = lines + j * PITCH, np.int64(out.ctypes.data) + j * out.strides[0] + 8 * start
            for at in range(0, count // LANES * STEP, STEP):
                store(target + at, load(line + at))
            for i in range(count // LANES * LANES, count):
                out[j, start + i] = load_one(line + 8 * i, np.float64)
