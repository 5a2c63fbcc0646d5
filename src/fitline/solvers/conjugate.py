"""Preconditioned conjugate gradients on the absorbed factors' equations, for four columns at once."""

from itertools import combinations
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.arrays import aligned_zeros
from fitline.solvers.laplacian import blend, dots

MOST_STEPS = 20_000
# A diagonal that gains under four digits in this many steps gives way to a factor of the graph.
_TRIAL_STEPS = 12
_ONES = np.ones(4)


class _Operator:
    """The equations that are left, and a preconditioner made of their blocks on the diagonal."""

    def __init__(self, equations: Any) -> None:
        self.equations, self.wide = equations, equations.wide_size
        narrow, spans = equations.narrow, equations.spans
        self.narrow, self.strong = None, all(graph.edges for graph in equations.graphs.values())
        if narrow:
            self.narrow = np.block([[equations.block(f, g) for g in narrow] for f in spans])
            for factor, graph in equations.graphs.items():
                graph.balance(self.narrow[spans[factor]])

    def times(self, values: Array, result: Array) -> None:
        equations, wide, spans = self.equations, self.wide, self.equations.spans
        if len(equations.graphs) == 1:
            next(iter(equations.graphs.values())).times(values[:wide], result[:wide])
        else:
            means = np.zeros((len(equations.inverse), 4))
            for factor in equations.graphs:
                equations.take_off_rows(factor, values[spans[factor]], means)
                result[spans[factor]] = equations.weights[factor][:, None] * values[spans[factor]]
            np.negative(means, means)
            for factor in equations.graphs:
                equations.take_off_columns(factor, means, result[spans[factor]])
            for first, second in combinations(equations.graphs, 2):
                result[spans[first]] += equations.pairs[first, second] @ values[spans[second]]
                result[spans[second]] += equations.pairs[first, second].T @ values[spans[first]]
            for factor, graph in equations.graphs.items():
                graph.balance(result[spans[factor]])
        if self.narrow is not None:
            result[:wide] += self.narrow[:wide] @ values[wide:]
            result[wide:] = self.narrow.T @ values

    def precondition(self, residuals: Array, result: Array) -> None:
        equations = self.equations
        for factor, graph in equations.graphs.items():
            graph.precondition(
                residuals[equations.spans[factor]], result[equations.spans[factor]], self.strong
            )
        if self.narrow is not None:
            result[self.wide :] = equations.narrow_root @ (equations.narrow_root.T @ residuals[self.wide :])


def _least_eigenvalue(steps: Array, sizes: Array, floor: float) -> float:
    """Of Lanczos's matrix, from one column's steps before its residual could be mere rounding."""
    from scipy.linalg import eigvalsh_tridiagonal

    count = int(np.append((steps > 0) & (sizes > max(1e-20 * sizes[0], 1e8 * floor**2)), False).argmin())
    if not count:
        return 1.0
    steps, ratios = steps[:count], sizes[1:count] / sizes[: count - 1]
    diagonal = 1 / steps + np.append(0.0, ratios / steps[:-1])
    return float(eigvalsh_tridiagonal(diagonal, np.sqrt(ratios) / steps[:-1], "i", (0, 0))[0])


def conjugate_gradients(
    equations: Any, residuals: Array, squares: Array, tolerance: float, floor: Array
) -> Array:
    """It uses up `residuals`. `squares` is what the largest factor leaves of each column."""
    operator, found = _Operator(equations), aligned_zeros(len(residuals), 4)
    direction, image, scaled = (aligned_zeros(len(residuals), 4) for _ in range(3))
    for factor, graph in equations.graphs.items():
        graph.balance(residuals[equations.spans[factor]])
    active, least = squares > -np.inf, np.full(4, np.inf)
    eigenvalue = 1.0
    steps: list[Array] = []
    sizes: list[Array] = []
    for _ in range(MOST_STEPS):
        operator.precondition(residuals, scaled)
        size = dots(residuals, scaled)
        target = (tolerance * np.sqrt(np.maximum(squares - size, 0.0)) + floor) ** 2
        # With three factors the equations may be singular, and past the rounding the steps then diverge.
        active &= (size > 1e-8 * target * eigenvalue) & (size < 1e6 * least)
        least = np.minimum(least, size)
        if (size <= target * eigenvalue)[active].all():
            if len(equations.spans) > 1 and steps:
                histories = zip(np.transpose(steps), np.transpose(sizes), floor, strict=True)
                seen = (_least_eigenvalue(*history) for history in histories)
                eigenvalue = min(eigenvalue, *seen)
            active &= equations.energy_bound(residuals) > target * eigenvalue
        if not active.any():
            break
        slow = len(steps) == _TRIAL_STEPS and (size > 1e-8 * sizes[0])[active].any()
        if slow and not operator.strong:
            operator.strong = True
            steps, sizes, least = [], [], np.full(4, np.inf)
            continue
        blend(
            direction,
            np.divide(size, sizes[-1], np.zeros(4), where=active) if sizes else 0 * size,
            scaled,
            _ONES,
        )
        operator.times(direction, image)
        curvature = dots(direction, image)
        active &= curvature > 0
        step = np.divide(size, curvature, np.zeros(4), where=active)
        blend(found, _ONES, direction, step)
        blend(residuals, _ONES, image, -step)
        squares = squares - step * size
        steps.append(step)
        sizes.append(size)
    equations.eigenvalues.append(eigenvalue)
    return found
