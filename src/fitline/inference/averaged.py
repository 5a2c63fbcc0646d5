"""Type 3 hypotheses: a term's effect, averaged with equal weights over the levels of the other factors.

That is what the term's coefficients would be under sum coding, so it does not depend on any baseline.
"""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.design import Design
from fitline.formula.terms import Term
from fitline.formula.variables import Factor
from fitline.inference.wald import check_joint

_INTERCEPT = Term((), ())


def _factors(term: Term) -> dict[Factor, bool]:
    coded = zip(term.variables, term.contrasted, strict=True)
    return {variable: contrasted for variable, contrasted in coded if isinstance(variable, Factor)}


def _numerics(term: Term) -> list[object]:
    return [variable for variable in term.variables if not isinstance(variable, Factor)]


def _powers(design: Design, index: int | None, places: list[int]) -> Array:
    """For a term's columns, which product of its polynomials' columns each one holds."""
    starts = [offset for panel, offset in design.cell_blocks.items() if panel.term == index]
    slots = design.slots[places]
    return np.searchsorted(starts, slots, side="right") - 1 if starts else slots - slots.min()


def _columns(design: Design, index: int | None) -> tuple[list[int], dict[Factor, Array]]:
    """The places of a term's columns, and for each of its factors their levels."""
    places = [place for place, column in enumerate(design.columns) if column.term == index]
    levels = zip(*(design.columns[place].levels for place in places), strict=True)
    factors = {} if index is None else _factors(design.terms.terms[index])
    return places, dict(zip(factors, map(np.array, levels), strict=True))


def averaged_contrasts(design: Design, index: int | None) -> Array | None:
    """For a term, or the intercept (None): rows over the model's columns; None if it stands alone."""
    terms = design.terms.terms
    if not design.terms.factors:
        return None
    term = _INTERCEPT if index is None else terms[index]
    factors, numerics = _factors(term), _numerics(term)
    compared = {factor for factor, contrasted in factors.items() if contrasted}
    sources = [
        place
        for place, other in enumerate(terms)
        if place != index and _numerics(other) == numerics and compared <= set(other.variables)
    ]
    if not sources:
        return None
    places, levels = _columns(design, index)
    check_joint(len(places))
    contrasts = np.zeros((len(places), len(design.columns)))
    contrasts[np.arange(len(places)), places] = 1.0
    for source in sources:
        theirs, their_levels = _columns(design, source)
        weights = np.equal.outer(_powers(design, index, places), _powers(design, source, theirs)) * 1.0
        for factor, labels in their_levels.items():
            if factor not in factors:
                weights /= len(design.levels[factor.column])
            else:
                baseline = (labels == design.baseline(factor)) * float(factors[factor])
                weights *= (levels[factor][:, None] == labels) - baseline
        contrasts[:, theirs] = weights
    return contrasts
