"""Ridge's exact leave-one-out errors, for many alphas from one decomposition."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.solvers.products import Products, RowProducts
from fitline.solvers.ridge import WELL_CONDITIONED, ridge_path, row_kernel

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
    values, vectors = np.linalg.eigh(kernel + (2 * kernel.trace() + 1) * np.outer(constant, constant))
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


def _whiteners(products: Products, alphas: Array) -> list[tuple[Array, Array]]:
    """Pairs (V, D) such that the sum of (x V)² D is x' (X'X + alpha)⁻¹ x for each alpha."""
    everything = np.arange(products.width)
    xx = products.block(everything, everything)
    values, vectors = np.linalg.eigh(xx)
    served = values[0] + alphas > WELL_CONDITIONED * values[-1]
    pairs = [(vectors, served / np.where(served, values[:, None] + alphas, 1.0))] if served.any() else []
    for index in np.flatnonzero(~served):
        lengths = np.sqrt(products.squares + alphas[index])
        values, vectors = np.linalg.eigh((xx + alphas[index] * np.eye(len(xx))) / lengths / lengths[:, None])
        inverse = 1 / np.maximum(values, 1e-14 * values[-1])
        pairs.append((vectors / lengths[:, None], np.outer(inverse, np.arange(len(alphas)) == index)))
    return pairs


def _from_leverages(
    x: Any, y: Array, weights: Array, products: Products, intercept: bool, alphas: Array
) -> Iterator[tuple[slice, Array]]:
    coefs = ridge_path(products, np.ones(products.width), alphas).reshape(products.width, -1)
    whiteners, dense = _whiteners(products, alphas), isinstance(x, np.ndarray)
    step = max(256, _TILE_CELLS // products.width)

    def times(tile: Any, matrix: Array) -> Array:
        return tile @ matrix if dense else tile @ matrix - products.x_mean @ matrix

    def errors(rows: slice) -> Array:
        tile = x[rows] - products.x_mean if dense else x[rows]
        leverages = np.full((tile.shape[0], len(alphas)), intercept / products.weight)
        for vectors, inverse in whiteners:
            turned = times(tile, vectors)
            leverages += np.square(turned, out=turned) @ inverse
        residuals = (y[rows] - products.y_mean)[:, :, None] - times(tile, coefs).reshape(
            -1, y.shape[1], len(alphas)
        )
        return residuals / np.maximum(1 - weights[rows, None] * leverages, 1e-300)[:, None]

    def task(start: int) -> tuple[slice, Array]:
        stop = min(start + step * _TILES_A_TASK, len(y))
        return slice(start, stop), np.concatenate(
            [errors(slice(at, at + step)) for at in range(start, stop, step)]
        )

    return map_in_order(task, range(0, len(y), step * _TILES_A_TASK))
