"""Ridge's exact leave-one-out errors, for many alphas from one decomposition."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.solvers.products import ALL, Products, RowProducts
from fitline.solvers.ridge import WELL_CONDITIONED, is_uneven, kernel_root, ridge_path, row_kernel

_TILE_CELLS = 1 << 16
_TILES_A_TASK = 16


def left_out_errors(
    x: Any, y: Array, weights: Array, products: Products, intercept: bool, alphas: Array
) -> Iterator[tuple[slice, Array]]:
    """Runs of rows, each with the errors (rows x targets x alphas) of the fits that leave each row out."""
    if isinstance(products, RowProducts) and products.width >= len(y):
        return iter([(slice(None), _from_kernel(products, x, y, intercept, alphas))])
    return _from_leverages(
        x if isinstance(x, np.ndarray) else x.tocsr(), y, weights, products, intercept, alphas
    )


def _from_kernel(products: RowProducts, x: Any, y: Array, intercept: bool, alphas: Array) -> Array:
    shares = np.ones(products.width)
    kernel, constant = row_kernel(products, shares)[0], products.roots / np.sqrt(products.weight) * intercept
    # The intercept's direction is given the largest eigenvalue, so that it can be told apart and dropped.
    constant = constant * np.sqrt(2 * kernel.trace() or 1.0)
    if is_uneven(products, shares, alphas):
        _, lengths, turn = np.linalg.svd(np.vstack([constant, kernel_root(products, shares)[0]]), False)
        values, vectors = lengths[::-1] ** 2, turn[::-1].T
    else:
        values, vectors = np.linalg.eigh(kernel + np.outer(constant, constant))
    if intercept:
        values, vectors = values[:-1], vectors[:, :-1]
    inverse = 1 / (np.maximum(values, 0.0)[:, None] + alphas)
    duals = np.tensordot(vectors, (vectors.T @ products.y)[:, :, None] * inverse[:, None], 1)
    weightless = products.roots == 0
    errors = (
        duals / np.where(weightless[:, None], 1.0, products.roots[:, None] * (vectors**2 @ inverse))[:, None]
    )
    if weightless.any():
        coefs = ridge_path(products, shares, alphas).reshape(products.width, -1)
        fitted = (x[np.flatnonzero(weightless)] @ coefs - products.x_mean @ coefs).reshape(
            -1, *errors.shape[1:]
        )
        errors[weightless] = (y[weightless] - products.y_mean)[:, :, None] - fitted
    return errors


def _whitener(xx: Array, alphas: Array) -> tuple[Array, Array]:
    """V and D such that V diag(d) V' is (X'X + alpha)⁻¹, where d is that alpha's column of D."""
    values, vectors = np.linalg.eigh(xx)
    served = values[0] + alphas > WELL_CONDITIONED * values[-1]
    pairs = [(vectors, served / np.where(served, values[:, None] + alphas, 1.0))] if served.any() else []
    for index in np.flatnonzero(~served):
        lengths = np.sqrt(xx.diagonal() + alphas[index])
        values, vectors = np.linalg.eigh((xx + alphas[index] * np.eye(len(xx))) / lengths / lengths[:, None])
        inverse = 1 / np.maximum(values, 1e-14 * values[-1])
        pairs.append((vectors / lengths[:, None], np.outer(inverse, np.arange(len(alphas)) == index)))
    return np.hstack([vectors for vectors, _ in pairs]), np.vstack([inverse for _, inverse in pairs])


def _from_leverages(
    x: Any, y: Array, weights: Array, products: Products, intercept: bool, alphas: Array
) -> Iterator[tuple[slice, Array]]:
    xx, xy = products.block(ALL, ALL), products.xy[:, :, None]
    vectors, inverse = _whitener(xx, alphas)

    def solved(right: Array) -> Array:
        return np.tensordot(vectors, np.tensordot(vectors.T, right, 1) * inverse[:, None], 1)

    # A step of refinement makes up the digits that a shared decomposition loses.
    coefs = solved(xy)
    coefs += solved(xy - np.tensordot(xx, coefs, 1) - alphas * coefs)
    both, fits = np.hstack([coefs.reshape(len(xx), -1), vectors]), coefs[0].size
    step, offsets = min(max(256, _TILE_CELLS // len(xx)), len(y)), products.x_mean @ both

    def errors(start: int) -> tuple[slice, Array]:
        rows = slice(start, min(start + step * _TILES_A_TASK, len(y)))
        # The rows run along the last axis, since NumPy is slow on a short one.
        fitted, leverages = np.empty((fits, rows.stop - start)), np.empty((len(alphas), rows.stop - start))
        centred, room = np.empty((step, len(xx))), np.empty((both.shape[1], step))
        for at in range(0, rows.stop - start, step):
            tile = x[start + at : start + at + step]
            if isinstance(x, np.ndarray):
                tile = np.subtract(tile, products.x_mean, out=centred[: len(tile)])
                turned = np.matmul(both.T, tile.T, out=room[:, : len(tile)])
            else:
                turned = np.subtract(product := tile @ both, offsets, out=product).T
            fitted[:, at : at + step] = turned[:fits]
            leverages[:, at : at + step] = inverse.T @ np.square(turned, out=turned)[fits:]
        residuals = (y[rows] - products.y_mean).T[:, None] - fitted.reshape(y.shape[1], len(alphas), -1)
        residuals /= np.maximum(1 - weights[rows] * (leverages + intercept / products.weight), 1e-300)
        return rows, residuals.transpose(2, 0, 1)

    return map_in_order(errors, range(0, len(y), step * _TILES_A_TASK))
