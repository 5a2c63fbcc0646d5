"""Sums of scores that are each the product of two combinations of a block's columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.numerics.totals import group_sums


@dataclass(frozen=True, eq=False)
class ScorePlan:
    """The first `rank` combinations are the whitened design, and the next is the residual."""

    shift: Array
    weights: Array
    """combinations x slots"""
    rank: int
    scored: Array
    """The pairs of combinations whose products, times the row's weight, are the scores."""
    totalled: Array
    """Those of which only the total is wanted."""
    power: float
    """Without groups, residuals are divided by 1 - leverage to this: 0, 1/2 or 1."""


class ScoreSums(NamedTuple):
    sums: Array
    """The scores' totals by group; or with no groups, their cross-products."""
    totals: Array
    highest_leverage: float
    """0 with groups."""


def score_sums(plan: ScorePlan, block: Block, codes: Array, groups: int) -> ScoreSums:
    """Each line of `codes`, if it has any, puts every counted row in one of the groups."""
    width, highest = len(plan.scored), 0.0
    sums, totals = np.zeros((groups if len(codes) else width, width)), np.zeros(len(plan.totalled))
    step, (right, places) = max(1 << 12, groups), np.unique(plan.totalled[:, 1], return_inverse=True)
    for start in range(0, block.size, step):
        part = block.part(start, start + step)
        lines = plan.weights @ part.shifted(plan.shift)[0]
        if part.weights is not None:
            lines *= np.sqrt(part.row_weights())
        totals += (lines[right] @ lines.T)[places, plan.totalled[:, 0]]
        if not len(codes):
            leverages = np.einsum("ij,ij->j", lines[: plan.rank], lines[: plan.rank])
            highest = max(highest, float(leverages.max()))
            if plan.power and highest < 1:
                lines[plan.rank] /= (1 - leverages) ** plan.power
        scores = lines[plan.scored[:, 0]]
        scores *= lines[plan.scored[:, 1]]
        for own in codes[:, start : start + step]:
            sums += group_sums(own, scores.T, groups)
        if not len(codes):
            sums += scores @ scores.T
    return ScoreSums(sums, totals, highest)
