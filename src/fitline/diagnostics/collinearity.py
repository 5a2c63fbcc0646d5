"""How far the predictors explain one another. It needs only the moments."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.covariance.meat import whitened_contrasts
from fitline.data.batch import Array
from fitline.fitting.model import Model
from fitline.formula.terms import Term
from fitline.inference.anova import kept_among, term_slots
from fitline.inference.wald import selecting
from fitline.moments.moments import Moments, Origin
from fitline.solvers.exact import solve
from fitline.solvers.solution import Solution

MAX_CONDITIONED = 2000


@dataclass(frozen=True)
class Inflation:
    term: str
    df: int
    vif: float
    """Generalised, as by Fox and Monette, where df is above 1. Infinite for a wholly aliased term."""
    se_inflation: float
    """vif ** (1 / (2 df)): how many times wider the other terms make this one's errors."""


def _log_volume(solution: Solution, slots: Array) -> float:
    """The log determinant of these slots' block of the inverse of X'WX."""
    triangle: Any = np.linalg.qr(whitened_contrasts(solution, selecting(solution, slots)).T, mode="r")
    return 2 * float(np.log(np.abs(triangle.diagonal())).sum())


def inflations(model: Model, solution: Solution | None = None) -> list[Inflation]:
    """Of each term, in the model's own solution or in that of some of its slots."""
    moments, whole = model.least_squares("variance inflation factors")
    design, centred, solution = model.design, model.estimate.columns_hold_constant, solution or whole
    constant = np.zeros(int(centred), np.intp)
    if centred and not design.terms.intercept:
        solution = solve(moments, np.append(constant, solution.slots))
    kept = solution.slots[solution.kept]
    variances = dict(zip(solution.slots.tolist(), solution.unit_variances.tolist(), strict=True))
    squares, results = moments.column_squares(centred), []
    for term, slots in zip(design.terms.terms, term_slots(design), strict=True):
        own = kept_among(solution, slots)
        if not len(own):
            results.append(Inflation(term.label, 0, math.inf, math.inf))
            continue
        # The factor is the same for a term and for all the others together, so take the narrower.
        side = own if 2 * len(own) <= len(kept) - centred else kept[(kept > 0) & ~np.isin(kept, own)]
        if len(side) <= 1:
            logarithm = sum(math.log(variances[slot] * squares[slot]) for slot in side.tolist())
        else:
            logarithm = _log_volume(solution, side) - _log_volume(
                solve(moments, np.append(constant, side)), side
            )
        logarithm = max(logarithm, 0.0)
        vif = math.exp(logarithm) if logarithm < 709 else math.inf
        results.append(Inflation(term.label, len(own), vif, math.exp(logarithm / (2 * len(own)))))
    return results


def main_inflations(model: Model, without: Collection[Term] = ()) -> list[Inflation]:
    """As if the model had no powers or products, which overlap their own columns by construction."""
    design, moments = model.design, model.least_squares("variance inflation factors")[0]
    slots, used = [np.zeros(int(design.terms.intercept), np.intp)], set[str]()
    for term, own in zip(design.terms.terms, term_slots(design), strict=True):
        columns = set(term.columns)
        slots += [own] * (used.isdisjoint(columns) and term not in without)
        used |= columns
    return inflations(model, solve(moments, np.concatenate(slots)))


def condition_number(moments: Moments, solution: Solution) -> float:
    """Of the weighted design with its columns scaled to length 1 and not centred, as Belsley has it."""
    if not 0 < solution.rank <= MAX_CONDITIONED:
        return math.nan
    slots, nothing = solution.slots[solution.kept], np.zeros(moments.response + 1)
    products = moments.about(Origin(nothing, nothing)).among(slots)[0]
    lengths = np.sqrt(products.diagonal())
    inverse = solution.root * lengths[:, None]
    # Both ends come from a largest eigenvalue, which keeps its digits where a smallest would not.
    largest = np.linalg.eigvalsh(products / np.outer(lengths, lengths))[-1]
    return math.sqrt(largest * np.linalg.eigvalsh(inverse @ inverse.T)[-1])
