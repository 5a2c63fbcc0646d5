"""Which new rows a fit with aliased terms can speak for.

In the fitted rows an aliased column is a fixed combination of the others. A new row that breaks that
relation, such as an unseen pair of levels, has a prediction that depends on which column was left out.
"""

from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.moments import Moments
from fitline.solvers.solution import Solution

# A part this much smaller than a relation's largest is what rounding left of zero.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Relation:
    """A combination of the slots that is zero, to within `tolerance`, on every fitted row."""

    shift: Array
    weights: Array
    tolerance: float

    def broken_by(self, block: Block) -> bool:
        return bool((np.abs(block.times(self.shift, self.weights)) > self.tolerance).any())


def aliasing_relation(moments: Moments, solution: Solution, aliased: Array | None = None) -> Relation:
    """The aliased columns' relations, mixed with unrelated weights so that one product tests them all.

    `aliased` picks some of their slots.
    """
    aliased = solution.slots[~solution.kept] if aliased is None else aliased
    kept, core = solution.slots[solution.kept], moments.core
    weights = np.zeros(moments.size)
    weights[aliased] = np.sqrt(2 + np.arange(len(aliased)) * np.pi) / solution.scale[aliased]
    outer = weights[:core] @ moments.products[0, :, core:] + moments.diagonal[0] * weights[core:]
    products = np.concatenate([moments.products[0] @ weights, outer])
    factor = solution.inverse_factor[0]
    weights[kept] -= factor @ (products[kept] @ factor)
    if solution.eliminated:
        weights[core:] -= outer / solution.eliminated.weights
    stored = moments.rounding * np.abs(moments.means())
    tolerance = np.abs(weights) @ (1e-5 * solution.scale / np.sqrt(moments.weight) + 8 * stored)
    return Relation(solution.predictor.shift, weights, float(tolerance))


def entangled(moments: Moments, solution: Solution, among: Array) -> Array:
    """Which coefficients take part in an aliasing relation together with any that `among` marks."""
    aliased, slots = ~solution.kept, solution.slots
    found = np.zeros(len(slots), bool)
    for group in (slots[aliased & among], *slots[aliased & ~among, None]):
        if len(group):
            members = _members(moments, solution, aliasing_relation(moments, solution, group))
            found |= members & (members & among).any()
    return found


def _members(moments: Moments, solution: Solution, relation: Relation) -> Array:
    """The columns in a relation, once it is restated without the shift and without a baseline's slot."""
    weights, shift, scale = relation.weights.copy(), relation.shift[1:], solution.scale
    floor = _NEGLIGIBLE * np.abs(weights * scale).max() / scale
    if solution.eliminated and solution.eliminated.baseline is not None:
        base = weights[moments.core + solution.eliminated.baseline]
        weights[0] += base
        weights[moments.core :] -= base
    weights[np.abs(weights) <= floor] = 0.0
    dense = weights[1 : 1 + len(shift)]
    weights[0] -= dense @ shift
    floor[0] += _NEGLIGIBLE * np.abs(dense) @ np.abs(shift)
    return (np.abs(weights) > floor)[solution.slots]
