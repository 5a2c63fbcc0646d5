"""The elastic net by coordinate descent on the rows, for solutions with too many columns to factor."""

import numpy as np

from fitline.solvers.on_demand import compiled_loops
from fitline.solvers.products import RowProducts
from fitline.tables.batch import Array

_TOLERANCE = 1e-10
"""The largest move in a sweep that counts as none, with the columns and the response at unit length."""
_MEMORY = 8
_MOST_ROUNDS = 5_000


def descend(
    products: RowProducts, l1: Array, l2: Array, positive: bool, coef: Array
) -> tuple[Array, int, bool]:
    """Solve from `coef`, all in the unit-length scale. Returns the solution, sweeps, and if it converged."""
    from scipy import sparse

    columns, lengths = sparse.csr_array(products.columns), products.lengths
    sweep = compiled_loops(_sweep)
    y, sums = products.y / np.sqrt(products.yy), products.offsets * products.weight
    everything = np.flatnonzero(products.squares)

    def residual_of(coef: Array) -> Array:
        return y - products.fitted(coef / lengths)

    def objective(coef: Array, residual: Array) -> float:
        return residual @ residual / 2 + l1 @ np.abs(coef) + l2 @ coef**2 / 2

    def run(chosen: Array) -> float:
        layout = columns.indptr, columns.indices, columns.data, products.offsets, sums, products.roots
        return sweep(*layout, lengths, l1, l2, positive, chosen, coef, residual)

    coef, residual = coef.copy(), residual_of(coef)
    for rounds in range(_MOST_ROUNDS):
        if run(everything) <= _TOLERANCE:
            return coef, 1 + rounds * (_MEMORY + 1), True
        used = np.flatnonzero(coef)
        history = [coef[used]]
        for _ in range(_MEMORY):
            run(used)
            history.append(coef[used])
        # Anderson's extrapolation: the mix of the last iterates whose moves most nearly cancel.
        moves = np.diff(history, axis=0)
        overlap = moves @ moves.T
        if overlap.trace() > 0:
            mix = np.linalg.solve(overlap / overlap.trace() + 1e-12 * np.eye(_MEMORY), np.ones(_MEMORY))
            leap = np.zeros_like(coef)
            leap[used] = mix / mix.sum() @ np.array(history[1:])
            leap[leap * coef <= 0] = 0.0
            left = residual_of(leap)
            if objective(leap, left) < objective(coef, residual):
                coef, residual = leap, left
    return coef, _MOST_ROUNDS * (_MEMORY + 1), False


def _sweep(
    starts: Array,
    rows: Array,
    values: Array,
    offsets: Array,
    sums: Array,
    roots: Array,
    lengths: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    chosen: Array,
    coef: Array,
    residual: Array,
) -> float:
    # Centring touches every row, so it is owed during the sweep and paid at the end.
    owed, moved = 0.0, 0.0
    for j in chosen:
        pull = owed * sums[j]
        for at in range(starts[j], starts[j + 1]):
            pull += values[at] * residual[rows[at]]
        pull = pull / lengths[j] + coef[j]
        size = max((pull if positive else abs(pull)) - l1[j], 0.0)
        new = (size if pull > 0 else -size) / (1 + l2[j])
        if new != coef[j]:
            change = (new - coef[j]) / lengths[j]
            for at in range(starts[j], starts[j + 1]):
                residual[rows[at]] -= change * values[at]
            owed += change * offsets[j]
            moved = max(moved, abs(new - coef[j]))
            coef[j] = new
    for i in range(len(residual)):
        residual[i] += owed * roots[i]
    return moved
