"""Products with a matrix of few columns and many rows, stored columns x rows. BLAS is weak on that shape."""

from typing import Any

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.compiled import LANES, deferred, kernel, worth_compiling

load, multiply_add, splat, store, total = deferred(
    "fitline.numerics.lanes", "load multiply_add splat store total"
)

_FEWEST_ROWS, _MOST_COLUMNS = 2048, 32
_RUN = 4 * LANES
"""The kernels take whole runs of rows, and NumPy the few that are left."""
# In bytes.
_STEP, _TILE = 8 * LANES, 8 * 256


def _compiled_rows(x: Array) -> int:
    suits = (
        len(x) <= _MOST_COLUMNS
        and x.shape[1] >= _FEWEST_ROWS
        and x.flags.c_contiguous
        and x.dtype == np.float64
    )
    return x.shape[1] // _RUN * _RUN if suits and worth_compiling(1e-10 * len(x) * x.size, "narrow") else 0


def gram(x: Array, weights: Array) -> Array:
    """The columns' weighted cross-products."""
    if not (rows := _compiled_rows(x)):
        return (x * weights) @ x.T
    products = np.zeros((len(x), len(x) + 3))
    upper_gram(x, np.ascontiguousarray(weights, np.float64), rows, products)
    square = products[:, : len(x)]
    return np.where(np.tri(len(x), dtype=bool), square.T, square) + gram(x[:, rows:], weights[rows:])


def turned(matrix: Array, x: Array, out: Array | None = None) -> tuple[Array, Array]:
    """`matrix @ x`, and the sum of its squares for each row of data. `out` must be in C order."""
    out, squares = np.empty((len(matrix), x.shape[1])) if out is None else out, np.empty(x.shape[1])
    if rows := _compiled_rows(x):
        _turn(np.array(matrix, order="C"), x, rows, out, squares)
    rest = np.matmul(matrix, x[:, rows:], out=out[:, rows:])
    np.einsum("ij,ij->j", rest, rest, out=squares[rows:])
    return out, squares


@kernel
def upper_gram(x: Array, weights: Array, rows: int, products: Array) -> None:
    """The upper triangle, four at a time. Past the last column it repeats that one, into the padding."""
    base, pitch, last, scales = (
        np.int64(x.ctypes.data),
        x.strides[0],
        len(x) - 1,
        np.int64(weights.ctypes.data),
    )
    for start in range(0, 8 * rows, _TILE):
        for j in range(len(x)):
            for k in range(j, len(x), 4):
                own, first = base + j * pitch, base + k * pitch
                second, third = base + min(k + 1, last) * pitch, base + min(k + 2, last) * pitch
                fourth = base + min(k + 3, last) * pitch
                a = b = c = d = splat(0.0)
                for at in range(start, min(start + _TILE, 8 * rows), _STEP):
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
def _turn(matrix: Array, x: Array, rows: int, out: Array, squares: Array) -> None:
    source, target, sums = np.int64(x.ctypes.data), np.int64(out.ctypes.data), np.int64(squares.ctypes.data)
    for start in range(0, 8 * rows, 4 * _STEP):
        p = q = r = s = splat(0.0)
        for j in range(len(out)):
            a = b = c = d = splat(0.0)
            for k in range(len(x)):
                at, factor = source + k * x.strides[0] + start, splat(matrix[j, k])
                a, b = multiply_add(factor, load(at), a), multiply_add(factor, load(at + _STEP), b)
                c, d = (
                    multiply_add(factor, load(at + 2 * _STEP), c),
                    multiply_add(factor, load(at + 3 * _STEP), d),
                )
            _store_run(target + j * out.strides[0] + start, a, b, c, d)
            p, q = multiply_add(a, a, p), multiply_add(b, b, q)
            r, s = multiply_add(c, c, r), multiply_add(d, d, s)
        _store_run(sums + start, p, q, r, s)


@kernel(inline="always")
def _store_run(address: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(address, a)
    store(address + _STEP, b)
    store(address + 2 * _STEP, c)
    store(address + 3 * _STEP, d)
