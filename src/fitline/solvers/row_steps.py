"""Least squares on the rows by conjugate gradients, written once for NumPy and for a sparse kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.on_demand import compiled_loops
from fitline.solvers.active_set import dot, subtract
from fitline.solvers.compressed import add_line, line_times, lines_of, product
from fitline.solvers.products import EPSILON, RowProducts

ROUNDING = 8 * EPSILON
_SECONDS_SAVED = 1e-3


class Steps(NamedTuple):
    coef: Array
    converged: bool
    condition: float
    """About the ratio of the longest column's squares to the least eigenvalue that the steps met."""


def conjugate_steps(
    products: RowProducts, y: Array, ridge: Array, pull: Array, metric: Array, most: float
) -> Steps:
    """Minimise |y - Xb|² / 2 + sum(ridge * b²) / 2 - pull @ b, with the diagonal preconditioner `metric`.

    It ends when no gradient is above rounding, with y and the columns at unit length.
    """
    # The fewer and longer the lines, the quicker a pass.
    tall = products.width <= len(y)
    matrix, live = products.by_column if tall else products.by_row, products.squares > 0
    # A constant column takes no step, so its gradient is nobody's concern.
    coef = np.zeros(products.width)
    floors = np.where(live, ROUNDING * np.linalg.norm(y) * products.lengths, 1e100)
    problem = (products.offsets, products.roots, ridge, pull, metric * live, floors)
    state = tall, tuple(map(np.array, problem)), coef, np.array(y), int(most)
    if products.sparse and worth_compiling(_SECONDS_SAVED, "sparse"):
        steps = compiled_loops(_compiled_steps, _steps, product, line_times, add_line, dot, subtract)
        converged, trace = steps(lines_of(matrix), *state)
    else:
        converged, trace = _steps(_numpy_product, _numpy_dot, _numpy_subtract, (matrix, matrix.T), *state)
    return Steps(coef, converged, trace * ((products.squares + ridge) * metric).max())


def _steps(
    multiply: Callable[..., None],
    dot: Callable[..., float],
    subtract: Callable[..., None],
    matrix: Any,
    tall: bool,
    problem: tuple[Array, ...],
    coef: Array,
    residual: Array,
    most: int,
) -> tuple[bool, float]:
    """Returns whether it converged, and the trace of the inverse along its directions."""
    offsets, roots, ridge, pull, metric, floors = problem
    rows, width = len(residual), len(coef)
    change, gradient, direction = np.empty(rows), np.empty(width), np.zeros(width)
    before, square, trace, near = 1.0, 0.0, 0.0, dot(floors * metric, floors, width)
    for count in range(most):
        multiply(matrix, residual, gradient, not tall)
        gradient = gradient - offsets * dot(roots, residual, rows) - ridge * coef + pull
        step = gradient * metric
        size = dot(gradient, step, width)
        # Rounding builds up, so a long run could never meet a fixed bound.
        slack = 1 + (count / 200) ** 2
        if size <= near * slack**2 and (np.abs(gradient) <= slack * floors).all():
            return True, trace
        # `square` is the direction's squared length, in the preconditioner's norm.
        share, before = size / before if count else 0.0, size
        direction, square = step + share * direction, size + share**2 * square
        multiply(matrix, direction, change, tall)
        subtract(change, dot(offsets, direction, width), roots, rows)
        curvature = dot(change, change, rows) + dot(ridge * direction, direction, width)
        if not curvature > 0:
            break
        subtract(coef, -size / curvature, direction, width)
        subtract(residual, size / curvature, change, rows)
        trace += square / curvature
    return False, trace


def _compiled_steps(lines: Any, tall: bool, problem: Any, coef: Array, residual: Array, most: int) -> Any:
    return _steps(product, dot, subtract, lines, tall, problem, coef, residual, most)


def _numpy_product(matrices: tuple[Any, Any], vector: Array, result: Array, across: bool) -> None:
    result[:] = matrices[across] @ vector


def _numpy_dot(left: Array, right: Array, count: int) -> float:
    return float(left @ right)


def _numpy_subtract(target: Array, times: float, vector: Array, count: int) -> None:
    target -= times * vector
