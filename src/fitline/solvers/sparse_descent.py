"""The elastic net by coordinate descent on the rows, for solutions with too many columns to factor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.on_demand import compiled_loops
from fitline.solvers.products import RowProducts

_TOLERANCE = 1e-10
"""The largest move in a sweep that counts as none, with the columns and the response at unit length."""
_SWEEPS_A_ROUND = 10
_CONJUGATE_STEPS = 100
_MOST_ROUNDS = 300


def descend(
    products: RowProducts, l1: Array, l2: Array, positive: bool, coef: Array
) -> tuple[Array, int, bool]:
    """Solve from `coef`, all in the unit-length scale. Returns the solution, rounds, and if it converged.

    Sweeps find which coefficients are zero, and conjugate gradients then settle the others much sooner.
    """
    from scipy import sparse

    columns, lengths = sparse.csr_array(products.columns), products.lengths
    sweep = compiled_loops(_sweep)
    sums = products.offsets * products.weight
    layout = columns.indptr, columns.indices, columns.data, products.offsets, sums, products.roots, lengths
    everything = np.flatnonzero(products.squares)
    coef, residual = coef.copy(), products.y / np.sqrt(products.yy) - products.fitted(coef / lengths)
    for rounds in range(1, _MOST_ROUNDS):
        if sweep(*layout, l1, l2, positive, everything, coef, residual) <= _TOLERANCE:
            return coef, rounds, True
        for _ in range(_SWEEPS_A_ROUND):
            sweep(*layout, l1, l2, positive, np.flatnonzero(coef), coef, residual)
        if len(used := np.flatnonzero(coef)):
            part = sparse.diags_array(1 / lengths[used]) @ columns[used]
            face = _Face(part, products.offsets[used] / lengths[used], products.roots, l1[used], l2[used])
            coef[used], residual = face.improved(coef[used], residual)
    return coef, _MOST_ROUNDS, False


@dataclass(frozen=True)
class _Face:
    """The columns whose coefficients are not zero. While their signs hold, the objective is quadratic."""

    columns: Any
    offsets: Array
    roots: Array
    l1: Array
    l2: Array

    def improved(self, coef: Array, residual: Array) -> tuple[Array, Array]:
        from scipy.sparse.linalg import LinearOperator, cg

        rows = self.columns.T.tocsr()

        def fitted(move: Array) -> Array:
            return rows @ move - self.roots * (self.offsets @ move)

        def objective(coef: Array, residual: Array) -> float:
            return residual @ residual / 2 + self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2

        curvature = LinearOperator(
            (len(coef),) * 2, lambda move: self.columns @ fitted(move) + (self.l2 + 1e-9) * move
        )
        correlation = self.columns @ residual - self.l1 * np.sign(coef) - self.l2 * coef
        move = cg(curvature, correlation, rtol=1e-4, maxiter=_CONJUGATE_STEPS)[0]
        before = objective(coef, residual)
        for halvings in range(30):
            trial = coef + move / 2**halvings
            trial[trial * coef < 0] = 0.0
            left = residual - fitted(trial - coef)
            if objective(trial, left) <= before * (1 + 1e-15):
                return trial, left
        return coef, residual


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
        correlation = owed * sums[j]
        for at in range(starts[j], starts[j + 1]):
            correlation += values[at] * residual[rows[at]]
        correlation = correlation / lengths[j] + coef[j]
        size = max((correlation if positive else abs(correlation)) - l1[j], 0.0)
        new = (size if correlation > 0 else -size) / (1 + l2[j])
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
