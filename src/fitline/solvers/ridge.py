"""Paths of ridge regression, which minimises RSS + alpha * sum(shares * b²).

At alpha = 0 this is least squares, and where that has many solutions, the one of least norm.
"""

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.wide import power_of_two
from fitline.solvers.products import EPSILON, Products, RowProducts
from fitline.solvers.sparse_ridge import FEW_ALPHAS, by_steps

WELL_CONDITIONED = 1e-7
"""The least ratio of eigenvalues at which one decomposition serves every alpha to nine digits."""


def ridge_path(products: Products, shares: Array, alphas: Array) -> Array:
    """Coefficients as columns x alphas, or columns x responses x alphas."""
    xy = products.xy.reshape(products.width, -1)
    coefs = np.zeros((*xy.shape, len(alphas)))
    used, count = products.varying, np.count_nonzero(products.squares)
    rows = products if isinstance(products, RowProducts) else None
    if not count:
        pass
    elif rows and rows.sparse and (found := by_steps(rows, shares, alphas)) is not None:
        coefs = found
    elif rows and count >= len(rows.y):
        coefs = _by_rows(rows, shares, alphas)
    else:
        coefs[used] = _by_columns(products.block(used, used), xy[used], shares[used], alphas)
    return coefs.reshape(*products.xy.shape, len(alphas))


def ridge_spectrum(products: Products, shares: Array) -> tuple[Array, int]:
    """The positive eigenvalues against which alpha is measured, and the rank of the unpenalised columns."""
    if isinstance(products, RowProducts):
        matrix, basis = row_kernel(products, shares)
        rank = basis.shape[1]
    else:
        free, inverse = _penalised(products, shares)
        held = np.flatnonzero(inverse)
        link = products.correlations(free, held)
        explained, _, rank, _ = np.linalg.lstsq(products.correlations(free, free), link)
        scale = products.lengths[held] / np.sqrt(shares[held])
        matrix = (products.correlations(held, held) - link.T @ explained) * np.outer(scale, scale)
    values = np.linalg.eigvalsh(matrix)
    return values[_above_rounding(values)], int(rank)


def _penalised(products: Products, shares: Array) -> tuple[Array, Array]:
    """The varying columns with no penalty; and 1 / share for those with one, else 0."""
    varying = products.squares > 0
    inverse = np.divide(1.0, shares, out=np.zeros(len(shares)), where=varying & (shares > 0))
    return np.flatnonzero(varying & (shares == 0)), inverse


def row_kernel(products: RowProducts, shares: Array) -> tuple[Array, Array]:
    """X diag(1 / shares) X' with the unpenalised columns projected out, and an orthonormal basis of those."""
    free, inverse = _penalised(products, shares)
    kernel = products.scaled_kernel(np.sqrt(inverse))
    if not len(free):
        return kernel, np.empty((len(kernel), 0))
    basis, values, _ = np.linalg.svd(products.dense(free).T / products.lengths[free], full_matrices=False)
    basis = basis[:, _above_rounding(values)]
    kernel -= basis @ (basis.T @ kernel)
    kernel -= (kernel @ basis) @ basis.T
    return kernel, basis


def _above_rounding(values: Array) -> Array:
    return values > values.max(initial=0.0) * EPSILON * max(len(values), 32)


def _by_columns(xx: Array, xy: Array, shares: Array, alphas: Array) -> Array:
    coefs, done = np.empty((*xy.shape, len(alphas))), np.zeros(len(alphas), bool)
    free, held = np.flatnonzero(shares == 0), np.flatnonzero(shares)
    if len(alphas) > FEW_ALPHAS and len(held):
        # What the unpenalised columns leave of the others is a plain ridge problem.
        left, correlation = xx[held[:, None], held], xy[held]
        if len(free):
            link = xx[free[:, None], held]
            fits = solve_penalised(xx[free[:, None], free], np.hstack([link, xy[free]]), shares[free], 0.0)
            recipes, alone = np.split(fits, [len(held)], axis=1)
            left, correlation = left - link.T @ recipes, correlation - link.T @ alone
        scale = 1 / np.sqrt(shares[held])[:, None]
        values, vectors = np.linalg.eigh(left * scale * scale.T)
        done = values[0] + alphas > WELL_CONDITIONED * (xx.diagonal()[held] / shares[held]).max()
        rotated = (vectors.T @ (correlation * scale))[:, :, None] / np.where(
            done, values[:, None, None] + alphas, 1.0
        )
        coefs[held] = np.tensordot(vectors * scale, rotated, 1)
        if len(free):
            coefs[free] = alone[:, :, None] - np.tensordot(recipes, coefs[held], 1)
    for index in np.flatnonzero(~done):
        coefs[:, :, index] = solve_penalised(xx, xy, shares, alphas[index])
    return coefs


def solve_penalised(xx: Array, right: Array, shares: Array, alpha: float) -> Array:
    """Solve (xx + alpha diag(shares)) b = right, as accurately whatever the units of the columns."""
    lengths = np.sqrt(xx.diagonal() + alpha * shares)[:, None]
    matrix = xx / lengths
    matrix /= lengths.T
    np.fill_diagonal(matrix, 1.0)
    if (alpha * shares / lengths[:, 0] ** 2).min() > 1e-10 or clearly_definite(matrix):
        return np.linalg.solve(matrix, right / lengths) / lengths
    values, vectors = np.linalg.eigh(matrix)
    kept = _above_rounding(values)
    coef = vectors[:, kept] / values[kept] @ (vectors[:, kept].T @ (right / lengths)) / lengths
    return shortest(coef, vectors[:, ~kept] / lengths, shares) if shares.all() else coef


def clearly_definite(matrix: Array, least: float = 1e-10) -> bool:
    try:
        np.linalg.cholesky(matrix - least * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def shortest(coef: Array, null_space: Array, shares: Array) -> Array:
    """Of the solutions `coef + null_space @ anything`, the one with the least sum(shares * b²)."""
    roots = np.sqrt(shares)[:, None]
    null_space = null_space / power_of_two(np.linalg.norm(null_space * roots, axis=0))
    return coef - null_space @ np.linalg.lstsq(null_space * roots, coef * roots)[0]


def _by_rows(products: RowProducts, shares: Array, alphas: Array) -> Array:
    y = products.y.reshape(len(products.y), -1)
    free, inverse = _penalised(products, shares)
    kernel, basis = row_kernel(products, shares)
    left = y - basis @ (basis.T @ y)
    if len(alphas) <= FEW_ALPHAS and alphas.min() > WELL_CONDITIONED * kernel.trace():
        duals: Array = np.empty((*y.shape, len(alphas)))
        diagonal = kernel.diagonal().copy()
        for index, alpha in enumerate(alphas):
            np.fill_diagonal(kernel, diagonal + alpha)
            duals[:, :, index] = np.linalg.solve(kernel, left)
    else:
        values, vectors = np.linalg.eigh(kernel)
        kept = _above_rounding(values)
        values, vectors = values[kept], vectors[:, kept]
        unsettled = len(values) and values[0] + alphas.min() < WELL_CONDITIONED * values[-1]
        lost = len(values) < len(y) - 1 - len(free) and alphas.min() < WELL_CONDITIONED * kernel.trace()
        # Sparse rows are often empty or alike, which loses eigenvalues but no digits.
        lost = lost and (not products.sparse or is_uneven(products, inverse, alphas))
        if (unsettled or lost) and not len(free):
            return _by_singular_values(products, y, inverse, alphas)
        duals = np.tensordot(vectors, (vectors.T @ left)[:, :, None] / (values[:, None, None] + alphas), 1)
    duals = duals.reshape(len(y), -1)
    coefs = products.against(duals - basis @ (basis.T @ duals)) * inverse[:, None]
    if len(free):
        rest = np.repeat(y, len(alphas), axis=1) - products.fitted(coefs)
        lengths = products.lengths[free, None]
        coefs[free] = np.linalg.lstsq((products.dense(free) / lengths).T, rest)[0] / lengths
    return coefs.reshape(products.width, y.shape[1], len(alphas))


def is_uneven(products: RowProducts, inverse: Array, alphas: Array) -> bool:
    """Whether the longest column would drown both the penalty and a typical column, in the kernel."""
    sizes = (products.squares * inverse)[products.squares > 0]
    return len(sizes) > 0 and bool(WELL_CONDITIONED * sizes.max() > np.median(sizes) + alphas.min())


def kernel_root(products: RowProducts, inverse: Array) -> tuple[Array, Array, Array]:
    """R, for which R'R is the kernel, and the columns that are its first rows once scaled.

    Sparse columns would take too much room, so all but the longest are summed, and the rest of R is
    their own kernel's root. Third comes the inverse of that root.
    """
    count = len(products.y) if products.sparse else products.width
    longest, others = np.argsort(-products.squares * inverse)[:count], inverse.copy()
    root, others[longest] = products.dense(longest) * np.sqrt(inverse[longest, None]), 0.0
    if not others.any():
        return root, longest, np.empty((len(products.y), 0))
    values, vectors = np.linalg.eigh(products.scaled_kernel(np.sqrt(others)))
    kept = _above_rounding(values)
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return np.vstack([root, (vectors * lengths).T]), longest, vectors / lengths


def _by_singular_values(products: RowProducts, y: Array, inverse: Array, alphas: Array) -> Array:
    """Slower than the kernel, but keeps twice the digits."""
    root, longest, to_duals = kernel_root(products, inverse)
    right, values, left = np.linalg.svd(root, full_matrices=False)
    kept = _above_rounding(values)
    values = values[kept, None, None]
    turned = ((left[kept] @ y)[:, :, None] * values / (values**2 + alphas)).reshape(len(values), -1)
    own, rest = np.split(right[:, kept] @ turned, [len(longest)])
    coefs = products.against(to_duals @ rest) * inverse[:, None]
    coefs[longest] = own * np.sqrt(inverse[longest, None])
    return coefs.reshape(products.width, y.shape[1], len(alphas))
