"""The elastic net by coordinate descent on the rows: for easy problems, and for those too large to factor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.arrays import aligned_zeros
from fitline.numerics.on_demand import compiled_loops
from fitline.solvers.compressed import add_line, line_times, lines_of
from fitline.solvers.products import RowProducts
from fitline.solvers.row_steps import ROUNDING, conjugate_steps

_SETTLED = 1e-10
"""What will do for the largest move after many rounds, with the columns and the response at unit length."""
_FIRST_SWEEPS, _MOST_SWEEPS = 12, 40
_CONJUGATE_STEPS = 100
_SWEEPS_A_FACE = 60
"""About what a run of conjugate gradients costs."""
_MOST_ROUNDS = 300


def descend(
    products: RowProducts, y: Array, l1: Array, l2: Array, positive: bool, coef: Array, patient: bool
) -> tuple[Array, int, bool]:
    """Solve from `coef`, all in the unit-length scale. Returns the solution, rounds, and if it converged.

    Sweeps find which coefficients are zero. If they are slow, conjugate gradients settle the others.
    Unless `patient`, it gives up once a factor of those others looks quicker.
    """
    lengths, columns = products.lengths, products.by_column
    if products.sparse:
        sweeps, lines = (
            compiled_loops(_sparse_sweeps, _sweeps, _sparse_turn, line_times, add_line),
            lines_of(columns),
        )
    else:
        sweeps, lines = compiled_loops(_dense_sweeps, _sweeps, _dense_turn), columns
    problem = np.flatnonzero(products.squares), products.offsets, products.roots, lengths, l1, l2
    coef, spent, count = coef.copy(), 0.0, _MOST_SWEEPS if patient else _FIRST_SWEEPS
    used, residual = np.flatnonzero(coef), aligned_zeros(len(y))
    for rounds in range(1, _MOST_ROUNDS):
        residual[:] = y - products.fitted((coef / lengths)[used], used) if len(used) else y
        moved, rate = sweeps(lines, (*problem, products.weight, bool(positive), count), coef, residual)
        if moved <= ROUNDING or (patient and rounds > 10 and moved <= _SETTLED):
            return coef, rounds, True
        used = np.flatnonzero(coef)
        sweep, factor = _nanoseconds(products, used)
        needed = math.log(ROUNDING / moved) / math.log(min(max(rate, 0.1), 0.999))
        by_face = 300_000 + _SWEEPS_A_FACE * sweep
        # The first rate is too gloomy to act on, since columns are still coming and going.
        is_slow = rounds > 1 and needed * sweep > by_face and len(used) > 0
        count = min(int(1.5 * needed) + _FIRST_SWEEPS, _MOST_SWEEPS)
        spent += count * sweep + is_slow * by_face
        if not patient and (min(spent, 2 * needed * sweep) > factor or rounds > 30):
            break
        if is_slow:
            coef[used] = _on_face(products.among(used), residual, l1[used], l2[used], coef[used])
    return coef, rounds, False


def _nanoseconds(products: RowProducts, used: Array) -> tuple[float, float]:
    """Roughly, for a sweep of these columns and for solving on them by a factor."""
    count, rows = len(used), len(products.roots)
    factor = 200_000 + 20 * count**2 + count**3 / 20
    if products.sparse:
        return np.diff(products.by_column.indptr)[used].sum() + 10 * count, factor
    return count * (rows / 6 + 10), factor + count**2 * rows / 70


def _on_face(face: RowProducts, residual: Array, l1: Array, l2: Array, coef: Array) -> Array:
    """Improve coefficients that are not zero. While their signs hold, the objective is quadratic."""
    lengths = face.lengths

    def objective(trial: Array) -> float:
        """Less that at `coef`, which would swamp the last gains."""
        change = face.fitted((trial - coef) / lengths)
        penalty = l1 @ (np.abs(trial) - np.abs(coef)) + l2 @ ((trial - coef) * (trial + coef)) / 2
        return change @ (change / 2 - residual) + penalty

    ridge, pull = (l2 + 1e-9) * lengths**2, -(l1 * np.sign(coef) + l2 * coef) * lengths
    found = conjugate_steps(face, residual, ridge, pull, lengths**-2, _CONJUGATE_STEPS)
    for halvings in range(30):
        trial = coef + found.coef * lengths / 2**halvings
        trial[trial * coef < 0] = 0.0
        if objective(trial) <= ROUNDING * np.abs(trial - coef).sum():
            return trial
    return coef


def _sweeps(
    turn: Callable[..., float],
    columns: Any,
    problem: Any,
    coef: Array,
    residual: Array,
) -> tuple[float, float]:
    """Sweep the columns in use, and now and then all.

    Returns the largest move of the last sweep, which is of all, and the rate at which the moves shrink.
    """
    everything, offsets, roots, lengths, l1, l2, weight, positive, most = problem
    used, count, whole = everything.copy(), len(everything), True
    # Centring touches every row, so it is owed during the sweeps and paid at the end.
    owed, moved, goal, midway = 0.0, 0.0, 0.0, 1.0
    last, change = np.int64(0), 0.0
    for sweep in range(most):
        chosen, count, moved = everything if whole else used[:count], 0, 0.0
        for j in chosen:
            # Reciprocals need not wait for the residual, as quotients would.
            unit, shrink = 1 / lengths[j], 1 / (1 + l2[j])
            pull = (turn(columns, last, change, j, residual) + owed * weight * offsets[j]) * unit + coef[j]
            size = (pull if positive else abs(pull)) - l1[j]
            new = (size if pull > 0 else -size) * shrink if size > ROUNDING else 0.0
            last, change = j, (new - coef[j]) * unit
            owed += change * offsets[j]
            moved, coef[j] = max(moved, abs(new - coef[j])), new
            if new != 0:
                used[count] = j
                count += 1
        if whole and moved <= ROUNDING:
            break
        midway = max(moved, ROUNDING) if sweep == most // 2 - 1 else midway
        goal = max(moved * (1e-2 if sweep == 0 else 1e-6), ROUNDING) if whole else goal
        whole = moved <= goal or sweep == most - 2
    turn(columns, last, change, last, residual)
    for i in range(len(residual)):
        residual[i] += owed * roots[i]
    return moved, (moved / midway) ** (2 / most)


def _sparse_sweeps(columns: Any, problem: Any, coef: Array, residual: Array) -> Any:
    return _sweeps(_sparse_turn, columns, problem, coef, residual)


def _dense_sweeps(columns: Array, problem: Any, coef: Array, residual: Array) -> Any:
    return _sweeps(_dense_turn, columns, problem, coef, residual)


def _sparse_turn(columns: Any, last: int, change: float, following: int, residual: Array) -> float:
    """Take the last column's change off the residual, and multiply that by the following column."""
    if change != 0:
        add_line(columns, last, -change, residual)
    return line_times(columns, following, residual)


def _dense_turn(columns: Array, last: int, change: float, following: int, residual: Array) -> float:
    total = 0.0
    if change == 0:
        for i in range(len(residual)):
            total += columns[following, i] * residual[i]
    else:
        for i in range(len(residual)):
            left = residual[i] - change * columns[last, i]
            total += columns[following, i] * left
            residual[i] = left
    return total
