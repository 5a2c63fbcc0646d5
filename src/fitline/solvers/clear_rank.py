"""The shortest least squares solution in plain arithmetic, where the rows leave no doubt of their rank."""

from contextlib import nullcontext

import numpy as np
from scipy.linalg import lapack

from fitline.data.batch import Array
from fitline.data.threads import one_blas_thread
from fitline.solvers.products import RowProducts
from fitline.solvers.ridge import clearly_definite, shortest
from fitline.solvers.sparse_ridge import LARGEST_SPARSE_FACTOR, by_steps

_CLEAR = 1e-4
"""An eigenvalue of the correlations above this leaves 12 digits before a step of refinement."""
_UNITS = 1e3
"""Lengths further apart would magnify the rounding of a recipe into the shortest solution."""
_MOST_RECIPE_CELLS = 1 << 23
_UNTHREADED_WORK = 1 << 16


def clear_solution(products: RowProducts, intercept: bool, coarse: bool) -> tuple[Array, int | None] | None:
    """Columns x targets, and the rank if it shows; None in any doubt. `coarse` is for float32's values."""
    if not (products.lengths.max() < 1e100 and products.lengths.min() > 1e-100):
        return None
    used, constant = np.flatnonzero(products.squares), products.squares == 0
    if not len(used) or np.count_nonzero(products.x_mean[constant] % 1):
        return None  # A column that seems constant may yet vary in its last bits.
    if coarse and (products.weight * products.x_mean[used] ** 2 > 1e6 * products.squares[used]).any():
        return None  # Its rounding could pass for a difference between columns.
    if products.sparse:
        if min(len(used), len(products.y)) > LARGEST_SPARSE_FACTOR:
            return None
        if (found := by_steps(products, np.ones(products.width), np.zeros(1), 1 / _CLEAR)) is not None:
            return found[:, :, 0], None
    if len(products.y) - intercept < len(used):
        return _by_rows(products, intercept)
    # SciPy's BLAS is not NumPy's, and the two sets of threads would wait on each other.
    with one_blas_thread() if len(used) * products.y.size > _UNTHREADED_WORK else nullcontext():
        return _by_columns(products, used, 2.0**-24 if coarse else 2.0**-49)


def _by_rows(products: RowProducts, intercept: bool) -> tuple[Array, int] | None:
    kernel, rows = products.kernel.copy(), len(products.y)
    size = kernel.trace()
    if intercept:
        kernel += np.outer(products.roots, products.roots * (size / rows / products.weight))
    if not clearly_definite(kernel / size, _CLEAR / rows):
        return None
    coefs = products.against(np.linalg.solve(kernel, products.y))
    coefs += products.against(np.linalg.solve(kernel, products.y - products.fitted(coefs)))
    return coefs, rows - intercept


def _by_columns(products: RowProducts, used: Array, rounding: float) -> tuple[Array, int] | None:
    varying = products.varying
    matrix = products.correlations(varying, varying)
    size = np.abs(matrix).sum(axis=0).max()
    factor, order, rank, _ = lapack.dpstrf(matrix.T, _CLEAR, lower=True, overwrite_a=True)
    kept, aliased = np.split(used[order - 1], [rank])
    factor, lengths = np.asfortranarray(factor[:rank, :rank]), products.lengths[:, None]
    # This estimates the 1-norm, which may be the root of the rank above the eigenvalue's reciprocal.
    if lapack.dpocon(factor, size, "L")[0] * size * np.sqrt(rank) < _CLEAR:
        return None

    def solved(right: Array) -> Array:
        coefs = np.zeros(right.shape)
        coefs[kept] = lapack.dpotrs(factor, right[kept] / lengths[kept], lower=True)[0] / lengths[kept]
        return coefs

    coefs = solved(products.xy)
    coefs += solved(products.against(products.y - products.fitted(coefs)))
    if not len(aliased):
        return coefs, rank
    is_uneven = lengths[used].max() > _UNITS * lengths[used].min()
    if is_uneven or len(aliased) * len(products.y) > _MOST_RECIPE_CELLS:
        return None
    null = np.zeros((products.width, len(aliased)))
    null[aliased, np.arange(len(aliased))] = 1.0
    for _ in range(2):
        null -= solved(products.against(products.fitted(null)))
    if (np.linalg.norm(products.fitted(null), axis=0) > rounding * lengths[:, 0] @ np.abs(null)).any():
        return None
    return shortest(coefs, null, np.ones(products.width)), rank
