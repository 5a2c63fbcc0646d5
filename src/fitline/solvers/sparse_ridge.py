"""Ridge and the shortest least squares on sparse rows, where conjugate gradients beat a factor."""

import warnings

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineWarning
from fitline.solvers.products import RowProducts
from fitline.solvers.row_steps import ROUNDING, Steps, conjugate_steps

LARGEST_SPARSE_FACTOR = 2_000
FEW_ALPHAS = 4
"""So many factors cost less than one set of eigenvectors."""
_FAINT = 1e-5
"""A penalty below this share of a column's squares does not hold preconditioned steps to the shortest."""
_EVEN_STEPS = 25
"""About what columns of one length take."""
_UNEVEN = 300
"""Squares this far apart slow the steps more than the probes of `_shortened` do."""
_MOST_PROBES = 10


def by_steps(products: RowProducts, shares: Array, alphas: Array, condition: float = np.inf) -> Array | None:
    """Columns x responses x alphas, if the steps are down to rounding in about the time of a factor.

    None if not, or if the problem proves to be worse conditioned than `condition`.
    """
    if not shares.all():
        return None
    y, entries, squares = products.y.reshape(len(products.y), -1), products.columns.nnz, products.squares
    size, length = sorted([int(np.count_nonzero(squares)), len(y)])
    factors, must = min(len(alphas), FEW_ALPHAS + 1), size > LARGEST_SPARSE_FACTOR
    factor_nanoseconds = (size**3 / 150 + 7 * size**2) * factors + entries**2 / length
    affordable = factor_nanoseconds / (3_000 + entries + length) / y.shape[1] / len(alphas)
    most = 10 * size if must else 2 * min(affordable, size)
    # In a wide design, evening out columns that are shorter than a row would only spread the eigenvalues.
    tall, coefs = size < len(y), np.zeros((len(squares), y.shape[1], len(alphas)))
    sizes = np.maximum(squares, squares[squares > 0].min() if tall else squares.sum() / len(y))
    for response, index in np.ndindex(coefs.shape[1:]):
        ridge, found = alphas[index] * shares, None
        is_firm = (ridge > _FAINT * squares).all()
        metric = 1 / (sizes + ridge if is_firm else shares * sizes.max())  # Keeps the sums in range.
        diagonal = (sizes + ridge) * metric
        if not must and affordable < _EVEN_STEPS * (diagonal.max() / diagonal.mean()) ** 0.3:
            return None
        if must and tall and diagonal.max() > _UNEVEN * diagonal.min():
            found = _shortened(products, y[:, response], ridge, shares, sizes + ridge, most)
        found = found or conjugate_steps(products, y[:, response], ridge, 0 * ridge, metric, most)
        if not (found.converged and found.condition <= condition):
            if not must:
                return None
            message = "The sparse fit stopped before it converged. Scale the columns alike, or raise alpha."
            warnings.warn(message, FitlineWarning, stacklevel=2)
        coefs[:, response, index] = found.coef
    return coefs


def _shortened(
    products: RowProducts, y: Array, ridge: Array, shares: Array, sizes: Array, most: float
) -> Steps | None:
    """Preconditioned steps, and then conjugate gradients on the solution's length, within the null space.

    Those take a solve for each way in which the columns are aliased: few, for a few factors' dummies.
    """
    nothing, live = 0 * ridge, products.squares > 0
    first = conjugate_steps(products, y, ridge, nothing, 1 / sizes, most)
    coef, direction, before = first.coef, nothing, 1.0
    for _ in range(_MOST_PROBES * first.converged):
        # What the steps cannot recover of a vector from its fitted values is its part in the null space.
        probe = coef * shares / sizes * live
        seen = conjugate_steps(products, products.fitted(probe), nothing, nothing, 1 / sizes, most)
        if not seen.converged:
            break
        size = (null := probe - seen.coef) ** 2 @ sizes
        if size <= max(1e-13, ROUNDING * seen.condition) ** 2 * (probe**2 @ sizes):
            return first._replace(coef=coef)
        direction, before = null + size / before * direction, size
        coef = coef - size / (direction**2 @ shares) * direction
    return None
