"""Moments in the forms that the penalised solvers and the subset search take."""

import numpy as np

from fitline.data.batch import Array
from fitline.moments.moments import Moments, Origin
from fitline.numerics import wide
from fitline.solvers.level_products import LevelProducts
from fitline.solvers.products import EPSILON, MatrixProducts, Products, RowProducts, varies
from fitline.solvers.ridge import shortest
from fitline.solvers.solution import NOT_IN_RECIPE, Solution

_MANY_CELLS = 300


def matrix_products(moments: Moments, slots: Array, intercept: bool) -> MatrixProducts:
    """The products of these slots, which leave out the constant, and the response."""
    centred = moments.centred(np.append(slots, moments.response))
    matrix, means = centred.products, centred.means
    if not intercept:
        matrix, means = matrix + centred.weight * np.outer(means, means), np.zeros(len(means))
    squares = matrix.diagonal()
    live = varies(squares, means, centred.weight)
    live[:-1] &= squares[:-1] > 16 * moments.product_error[slots] ** 2
    if not live.all():
        matrix = matrix * np.outer(live, live)
    xx = matrix[:-1, :-1]
    return MatrixProducts(
        centred.weight, means[:-1], means[-1], xx.diagonal(), matrix[:-1, -1], matrix[-1, -1], xx
    )


def compact_products(moments: Moments, slots: Array, intercept: bool) -> Products:
    """As `matrix_products`, but with no square of the cells where they are most of the columns."""
    others, cells = np.flatnonzero(slots < moments.core), np.flatnonzero(slots >= moments.core)
    if len(cells) < max(_MANY_CELLS, 4 * len(others)):
        return matrix_products(moments, slots, intercept)
    own, weight = matrix_products(moments, slots[others], intercept), moments.weight
    means, rows = moments.means(), moments.products[0][:, slots[cells]]
    rows[moments.response] += moments.origin.pilot @ rows[: moments.response + 1]
    about = -means * intercept
    about[: moments.response + 1] += moments.origin.shift
    x_mean, diagonal = means[slots] * intercept, np.zeros(len(slots))
    diagonal[cells] = moments.diagonal[0, slots[cells] - moments.core]
    squares = diagonal - weight * x_mean**2
    live = varies(squares, x_mean, weight) & (squares > 16 * moments.product_error[slots] ** 2)
    rows = (rows + np.outer(about[: moments.core], rows[0])) * live[cells]
    across, xy, squares = np.empty((len(others), len(slots))), np.empty(len(slots)), squares * live
    across[:, others], across[:, cells] = own.xx, rows[slots[others]] * (own.squares > 0)[:, None]
    xy[others], xy[cells] = own.xy, rows[moments.response] * (own.yy > 0)
    x_mean[others], squares[others] = own.x_mean, own.squares
    links = np.sqrt(weight) * x_mean * live
    return LevelProducts(
        weight, x_mean, own.y_mean, squares, xy, own.yy, others, across, diagonal * live, links
    )


def plain_root(products: Products) -> Array:
    """A matrix with the same cross-products as the centred [X y]."""
    everything = np.arange(products.width)
    if isinstance(products, RowProducts):
        return np.column_stack([products.dense(everything).T, products.y])
    xy, lengths = products.xy[:, None], np.append(products.lengths, np.sqrt(products.yy) or 1.0)
    matrix = np.block([[products.block(everything, everything), xy], [xy.T, np.array([[products.yy]])]])
    values, vectors = np.linalg.eigh(matrix / lengths / lengths[:, None])
    values[values < 32 * EPSILON * values[-1]] = 0.0
    return (vectors * np.sqrt(values)).T * lengths * (matrix.diagonal() > 0)


def exact_root(moments: Moments, solution: Solution) -> Array:
    """As `plain_root`, but as accurate as a QR of the rows. No factor may have been eliminated."""
    slots, intercept = solution.slots, bool(len(solution.slots)) and solution.slots[0] == 0
    pilot = np.zeros(moments.response + 1)
    moments = moments.about(Origin(solution.predictor.shift, pilot))
    scale = wide.power_of_two(moments.lengths)[slots[solution.kept], None]
    products = moments.among(np.append(slots, moments.response))[:, np.flatnonzero(solution.kept)]
    root = np.zeros((solution.rank + 1, len(slots) + 1))
    if solution.rank:
        root[:-1] = wide.matmul((solution.inverse_factor * scale).swapaxes(1, 2), products / scale, 3)[0]
    root[-1, -1] = np.sqrt(solution.residual_squares)
    if not intercept:
        return root
    constant = root[:, :1] / np.linalg.norm(root[:, 0])
    centred = root[:, 1:] - constant @ (constant.T @ root[:, 1:])
    return centred * (np.linalg.norm(centred, axis=0) > 1e-13 * np.linalg.norm(root[:, 1:], axis=0))


def minimum_norm(moments: Moments, solution: Solution) -> tuple[Array, Array]:
    """Of all least squares solutions, the one with the shortest slopes; and which coefficients all share."""
    slots, kept = solution.slots, solution.kept
    if kept.all():
        return solution.coef, kept
    moments = moments.about(Origin(solution.predictor.shift, np.zeros(moments.response + 1)))
    scale = wide.power_of_two(moments.lengths)[slots]
    # Each aliased column, less its recipe in the kept ones, is a direction in which the fit does not change.
    null_space = np.zeros((len(slots), len(slots) - solution.rank))
    null_space[~kept] = np.eye(null_space.shape[1])
    if solution.rank:
        factor = solution.inverse_factor * scale[kept, None]
        links = (moments.among(slots) / scale / scale[:, None])[:, kept][:, :, ~kept]
        null_space[kept] = -wide.matmul(factor, wide.matmul(factor.swapaxes(1, 2), links, 3), 3)[0]
    null_space[np.abs(null_space) < NOT_IN_RECIPE * np.abs(null_space).max(axis=0)] = 0.0
    null_space /= scale[:, None]
    if slots[0] == 0:
        offsets = moments.origin.shift[slots, None] * null_space
        moved = null_space[0] - offsets.sum(axis=0)
        rounding = NOT_IN_RECIPE * (
            np.abs(offsets).sum(axis=0) + 1 / scale[0] * np.abs(null_space * scale[:, None]).max(axis=0)
        )
        null_space[0] = np.where(np.abs(moved) > rounding, moved, 0.0)
    coef = shortest(np.nan_to_num(solution.coef)[:, None], null_space, (slots > 0).astype(float))
    return coef[:, 0], np.count_nonzero(null_space, axis=1) == 0
