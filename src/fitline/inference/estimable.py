"""Which new rows a fit with aliased terms can speak for.

In the fitted rows an aliased column is a fixed combination of the others. A new row that breaks that
relation, such as an unseen pair of levels, has a prediction that depends on which column was left out.
"""

from dataclasses import dataclass

import numpy as np

from fitline.formula.block import Block
from fitline.moments.moments import Moments
from fitline.solvers.solution import Solution
from fitline.tables.batch import Array


@dataclass(frozen=True)
class Relation:
    """A combination of the slots that is zero, to within `tolerance`, on every fitted row."""

    shift: Array
    weights: Array
    tolerance: float

    def broken_by(self, block: Block) -> bool:
        return bool((np.abs(block.times(self.shift, self.weights)) > self.tolerance).any())


def aliasing_relation(moments: Moments, solution: Solution) -> Relation:
    """The aliased columns' relations, mixed with unrelated weights so that one product tests them all."""
    aliased, kept, core = solution.slots[~solution.kept], solution.slots[solution.kept], moments.core
    weights = np.zeros(moments.size)
    weights[aliased] = np.sqrt(2 + np.arange(len(aliased)) * np.pi) / solution.scale[aliased]
    outer = weights[:core] @ moments.products[0, :, core:] + moments.diagonal[0] * weights[core:]
    products = np.concatenate([moments.products[0] @ weights, outer])
    directions = solution.directions[0]
    weights[kept] -= directions @ (products[kept] @ directions)
    if solution.absorbed:
        weights[core:] -= outer / solution.absorbed.weights
    stored = moments.rounding * np.abs(moments.means())
    tolerance = np.abs(weights) @ (1e-5 * solution.scale / np.sqrt(moments.weight) + 8 * stored)
    return Relation(solution.line.shift, weights, float(tolerance))
