"""Products for the robust and quantile solvers, whose columns x rows may be mostly a factor's zeros."""

from typing import Any

import numpy as np

from fitline.moments import narrow
from fitline.numerics.arrays import Array


def sparse_if_thin(x: Array) -> Any:
    """As a sparse matrix, where a factor of many levels makes that quicker to multiply."""
    if len(x) < 64 or 10 * np.count_nonzero(used := x != 0) > x.size:
        return x
    from scipy.sparse import csr_array

    columns, rows = np.divmod(np.flatnonzero(used), x.shape[1])
    return csr_array((x[columns, rows], rows, columns.searchsorted(np.arange(len(x) + 1))), x.shape)


def squared_lengths_under(matrix: Array, x: Any) -> Array:
    """Of each row of the data, times the matrix. `x` may be sparse."""
    if isinstance(x, np.ndarray):
        return narrow.squared_lengths(matrix @ x)
    # Each row meets only the entries of the matrix's square that lie among its own few columns.
    square, counts = matrix.T @ matrix, np.diff((x := x.tocsc()).indptr)
    used = np.arange(counts.max(initial=1)) < counts[:, None]
    places, values = np.zeros(used.shape, np.intp), np.zeros(used.shape)
    places[used], values[used] = x.indices, x.data
    total = np.zeros(len(counts))
    for place, value in zip(places.T, values.T, strict=True):
        total += value * np.einsum("ij,ij->i", square.take(places + len(square) * place[:, None]), values)
    return np.abs(total)


def gram(x: Any, weights: Array) -> Array:
    return narrow.gram(x, weights) if isinstance(x, np.ndarray) else (x * weights @ x.T).toarray()


def rows_of(x: Any, rows: Array) -> Any:
    return x.take(rows, axis=1) if isinstance(x, np.ndarray) else x[:, rows]
