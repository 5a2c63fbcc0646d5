"""The elastic net on a correlation matrix, solved exactly by an active-set method.

Minimises b'Gb/2 - c'b + alpha * sum(l1 |b| + l2 b²/2), where G has a unit diagonal and the response unit
length, so that no tolerance depends on units. With the signs of b known this is a linear system. The method
solves it, stops short where a coefficient would change sign, and lets in the columns that break the
optimality conditions. Every step lowers the objective, and the Cholesky factor is updated, not rebuilt.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.on_demand import compiled_loops, pays_to_compile

SLACK = 1e-13
"""How far a gradient may pass its bound, per unit of 1 + sum |b|: a little above its rounding error."""
_DEPENDENT = 1e-13
_FEW_COLUMNS = 120
_ZERO: Any = np.int64(0)
"""Given a literal 0, Numba would compile each helper a second time."""

Solver: TypeAlias = Callable[..., int]


def solver_for(width: int, alphas: int, paths: int = 1) -> Solver:
    """`solve_path`, compiled if that pays for so many paths."""
    if not pays_to_compile(paths * (alphas + width) * (4 * width**2 + 100), "lasso"):
        return solve_path
    return compiled_loops(
        solve_path, dot, subtract, _gradient, _append, _back, _drop, _settle, _swap, _descend
    )


def solve_path(
    gram: Array, xy: Array, l1: Array, l2: Array, alphas: Array, positive: bool, coef: Array, path: Array
) -> int:
    """Fill `path` (alphas x columns), starting from `coef`. Returns the steps taken, or -1 if it stalled."""
    width = len(xy)
    factor, active = np.empty((width + 1, width + 1)), np.empty(width + 1, np.int64)
    sign, gradient, work, excess = np.zeros(width), np.empty(width), np.empty(width + 1), np.empty(width)
    barred = np.empty(width, np.int64)
    ridged, factored = False, False
    for j in range(width):
        ridged = ridged or l2[j] > 0
    count, steps = _ZERO, 0
    for index in range(len(alphas)):
        alpha = alphas[index]
        solved = False
        if not factored and width > _FEW_COLUMNS and (ridged or len(alphas) == 1):
            solved = _descend(gram, xy, l1, l2, alpha, positive, coef, gradient)
            steps += 1
        if not factored and not solved:
            count = _ZERO
            for j in range(width):
                sign[j] = 0.0
                if coef[j] != 0 and _append(gram, factor, active, count, j, alpha * l2[j]):
                    sign[j] = 1.0 if coef[j] > 0 else -1.0
                    count += 1
                else:
                    coef[j] = 0.0
            factored = not ridged
        limit, lowest = steps + 100 + 50 * width, np.inf
        while not solved:
            steps += 1
            if steps > limit:
                return -1
            count = _settle(factor, active, count, xy, l1, alpha, positive, sign, coef, work)
            slack, objective = _gradient(gram, xy, coef, gradient), 0.0
            for i in range(count):
                j = active[i]
                objective += alpha * l1[j] * abs(coef[j])
                objective += coef[j] * (alpha * l2[j] * coef[j] - xy[j] - gradient[j]) / 2
            if objective < lowest:
                lowest = objective
                for j in range(width):
                    barred[j] = 0
            for j in range(width):
                correlation = gradient[j] if positive else abs(gradient[j])
                excess[j] = correlation - alpha * l1[j] - slack if sign[j] == 0 and barred[j] < 8 else 0.0
            solved = True
            for entered in range(1 + count // 8):
                worst = _ZERO
                for j in range(width):
                    if excess[j] > excess[worst]:
                        worst = j
                if excess[worst] <= 0:
                    break
                solved, excess[worst] = False, 0.0
                direction = 1.0 if gradient[worst] > 0 else -1.0
                if _append(gram, factor, active, count, worst, alpha * l2[worst]):
                    sign[worst] = direction
                    count += 1
                    # Only rounding can make one column the best candidate again and again, with no gain.
                    barred[worst] += entered == 0
                    continue
                if entered == 0:
                    barred[worst] += 1
                    if _swap(factor, active, count, worst, direction, l1, alpha, positive, sign, coef, work):
                        count -= 1
                        if _append(gram, factor, active, count, worst, alpha * l2[worst]):
                            count += 1
                        else:
                            sign[worst] = coef[worst] = 0.0
                break
        for j in range(width):
            path[index, j] = coef[j]
    return steps


def dot(left: Array, right: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


def subtract(target: Array, times: float, vector: Array, count: int) -> None:
    for i in range(count):
        target[i] -= times * vector[i]


def _gradient(gram: Array, xy: Array, coef: Array, gradient: Array) -> float:
    """Set the gradient to c - Gb, and return its slack."""
    size = 1.0
    for j in range(len(xy)):
        gradient[j] = xy[j]
    for j in range(len(xy)):
        if coef[j] != 0:
            subtract(gradient, coef[j], gram[j], len(xy))
            size += abs(coef[j])
    return SLACK * size


def _append(gram: Array, factor: Array, active: Array, count: int, column: int, ridge: float) -> bool:
    """Give the lower factor a row for `column`. False if the active columns already span it."""
    row = factor[count]
    for i in range(count):
        row[i] = (gram[column, active[i]] - dot(factor[i], row, i)) / factor[i, i]
    pivot = gram[column, column] + ridge - dot(row, row, count)
    if pivot <= _DEPENDENT:
        return False
    row[count], active[count] = np.sqrt(pivot), column
    return True


def _back(factor: Array, count: int, vector: Array) -> None:
    for i in range(count - 1, -1, -1):
        vector[i] /= factor[i, i]
        subtract(vector, vector[i], factor[i], i)


def _drop(factor: Array, active: Array, count: int, place: int) -> None:
    """Remove a row from the factor, and rotate it back into a triangle."""
    for i in range(place, count - 1):
        active[i] = active[i + 1]
        upper, lower = factor[i], factor[i + 1]
        for j in range(i + 2):
            upper[j] = lower[j]
    for i in range(place, count - 1):
        length = np.hypot(factor[i, i], factor[i, i + 1])
        cos, sin = factor[i, i] / length, factor[i, i + 1] / length
        for j in range(i, count - 1):
            left, right = factor[j, i], factor[j, i + 1]
            factor[j, i], factor[j, i + 1] = cos * left + sin * right, cos * right - sin * left


def _settle(
    factor: Array,
    active: Array,
    count: int,
    xy: Array,
    l1: Array,
    alpha: float,
    positive: bool,
    sign: Array,
    coef: Array,
    target: Array,
) -> int:
    """Move to the minimum for the current signs, dropping columns that reach zero. Returns how many stay."""
    while True:
        for i in range(count):
            j = active[i]
            target[i] = (xy[j] - alpha * l1[j] * sign[j] - dot(factor[i], target, i)) / factor[i, i]
        _back(factor, count, target)
        share, leaving = 1.0, _ZERO - 1
        for i in range(count):
            j = active[i]
            if target[i] * sign[j] < 0 and (positive or alpha * l1[j] > 0):
                crossing = abs(coef[j]) / (abs(coef[j]) + abs(target[i]))
                if crossing <= share:
                    share, leaving = crossing, i
        for i in range(count):
            coef[active[i]] = (1 - share) * coef[active[i]] + share * target[i]
        if leaving < 0:
            return count
        coef[active[leaving]] = sign[active[leaving]] = 0.0
        _drop(factor, active, count, leaving)
        count -= 1


def _swap(
    factor: Array,
    active: Array,
    count: int,
    column: int,
    direction: float,
    l1: Array,
    alpha: float,
    positive: bool,
    sign: Array,
    coef: Array,
    recipe: Array,
) -> bool:
    """Shift weight to a column that the active ones span, which keeps the fit, until one of them is zero."""
    for i in range(count):
        recipe[i] = direction * factor[count, i]
    _back(factor, count, recipe)
    distance, leaving = np.inf, _ZERO - 1
    for i in range(count):
        j = active[i]
        bounded = positive or alpha * l1[j] > 0
        if bounded and recipe[i] * sign[j] > 1e-7 and coef[j] / recipe[i] < distance:
            distance, leaving = coef[j] / recipe[i], i
    if leaving < 0:
        return False
    for i in range(count):
        coef[active[i]] -= distance * recipe[i]
    coef[column], sign[column] = distance * direction, direction
    coef[active[leaving]] = sign[active[leaving]] = 0.0
    _drop(factor, active, count, leaving)
    return True


def _descend(
    gram: Array, xy: Array, l1: Array, l2: Array, alpha: float, positive: bool, coef: Array, gradient: Array
) -> bool:
    """Coordinate descent, given up as soon as a new factor looks cheaper. True if it converged."""
    width = len(xy)
    slack = _gradient(gram, xy, coef, gradient) / 32  # Small moves add up to a larger error.
    before = np.inf
    for sweep in range(width):
        moved, used = 0.0, 0
        for j in range(width):
            correlation = gradient[j] + gram[j, j] * coef[j]
            size = max((correlation if positive else abs(correlation)) - alpha * l1[j], 0.0)
            new = (size if correlation > 0 else -size) / (gram[j, j] + alpha * l2[j]) if size > 0 else 0.0
            if new != coef[j]:
                subtract(gradient, new - coef[j], gram[j], width)
                moved = max(moved, abs(new - coef[j]))
                coef[j] = new
            used += new != 0
        if moved <= slack:
            return True
        affordable = used * used / (3 * width) - sweep
        if sweep >= 3 and (moved >= before or moved * (moved / before) ** max(affordable, 0.0) > slack):
            break
        before = moved
    return False
