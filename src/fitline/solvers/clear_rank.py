"""The shortest least squares solution in plain arithmetic, where the rows leave no doubt of their rank."""

import numpy as np

from fitline.data.batch import Array
from fitline.solvers.products import RowProducts
from fitline.solvers.ridge import clearly_definite, shortest

_CLEAR = 1e-4
"""An eigenvalue of the correlations above this leaves 12 digits before a step of refinement."""
_ALIASED = 2.0**-49
_UNITS = 1e3
"""Lengths further apart would magnify the rounding of a recipe into the shortest solution."""


def clear_solution(products: RowProducts, intercept: bool) -> tuple[Array, int] | None:
    """Columns x targets, and the rank. None in any doubt, and for dense columns that are independent."""
    if not (products.lengths.max() < 1e100 and products.lengths.min() > 1e-100):
        return None
    used = np.flatnonzero(products.squares)
    if len(used) < products.width and np.count_nonzero(products.x_mean[products.squares == 0] % 1):
        return None  # A column that seems constant may yet vary in its last bits.
    if len(products.y) - intercept < len(used):
        return None if products.sparse else _by_rows(products, intercept)
    return _by_columns(products, used) if len(used) else None


def _by_rows(products: RowProducts, intercept: bool) -> tuple[Array, int] | None:
    columns, rows = products.columns, len(products.y)
    kernel = columns.T @ columns
    size = kernel.trace()
    if intercept:
        kernel += np.outer(products.roots, products.roots * (size / rows / products.weight))
    if not clearly_definite(kernel / size, _CLEAR / rows):
        return None
    coefs = columns @ np.linalg.solve(kernel, products.y)
    coefs += columns @ np.linalg.solve(kernel, products.y - columns.T @ coefs)
    return coefs, rows - intercept


def _by_columns(products: RowProducts, used: Array) -> tuple[Array, int] | None:
    matrix, lengths = products.correlations(used, used), products.lengths[used, None]
    coefs = np.zeros(products.xy.shape)
    if clearly_definite(matrix, _CLEAR):
        if not products.sparse:
            return None
        coefs[used] = np.linalg.solve(matrix, products.xy[used] / lengths) / lengths
        left = products.against(products.y - products.fitted(coefs))[used]
        coefs[used] += np.linalg.solve(matrix, left / lengths) / lengths
        return coefs, len(used)
    if lengths.max() > _UNITS * lengths.min():
        return None
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _CLEAR
    if ((values > 1e-12) & ~kept).any() or kept.all():
        return None
    basis, null = vectors[:, kept] / lengths, vectors[:, ~kept] / lengths
    columns, inverse = products.dense(used), basis / values[kept] @ basis.T
    null -= inverse @ (columns @ (columns.T @ null))
    if (np.linalg.norm(columns.T @ null, axis=0) > _ALIASED * lengths[:, 0] @ np.abs(null)).any():
        return None
    slopes = inverse @ products.xy[used]
    slopes += inverse @ (columns @ (products.y - columns.T @ slopes))
    coefs[used] = shortest(slopes, null, np.ones(len(used)))
    return coefs, int(kept.sum())
