"""The verdict on collinearity."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fitline.diagnostics.advice import Adviser
from fitline.diagnostics.collinearity import Inflation, inflations, main_inflations
from fitline.diagnostics.verdicts import Check, finding
from fitline.errors import listing
from fitline.fitting.model import Model
from fitline.formula.submodel import written
from fitline.formula.terms import Term
from fitline.formula.variables import Factor, Numeric

_NAME = "collinearity"


def _is_high(found: Inflation) -> bool:
    return found.se_inflation**2 >= 10


def _shown(found: Inflation) -> str:
    return f"{found.term} {found.se_inflation**2:,.{0 if _is_high(found) else 1}f}"


def _nested(term: Term, terms: Sequence[Term]) -> bool:
    """Whether another term is built from one of this term's columns, as x^2 and x:z are from x."""
    return any(other is not term and set(term.columns) & set(other.columns) for other in terms)


def _dummies(by_term: Mapping[Term, Inflation]) -> list[Term]:
    """The terms that give each of several units, or periods, a level of its own."""
    wide = (term for term, found in by_term.items() if found.df > 1)
    return [term for term in wide if all(isinstance(variable, Factor) for variable in term.variables)]


def _aliasing(model: Model, by_term: Mapping[Term, Inflation]) -> Check:
    adviser, terms = model.once(Adviser), model.design.terms
    others = "earlier terms" + " and the absorbed effects" * bool(terms.absorbed)
    summary = f"{listing(model.estimate.surprises)} cannot be told apart from {others}, and got no estimate."
    remedy = ""
    if whole := [term for term, found in by_term.items() if not found.df]:
        remedy = adviser.leaving_out(whole)
        if dummies := _dummies(by_term):
            remedy = f"{remedy} {adviser.between_levels(whole, dummies)}".strip()
    vague = tuple(
        found.term
        for term, found in by_term.items()
        if found.df and _is_high(found) and not _nested(term, terms.terms)
    )
    evidence = "The design is not of full rank."
    if vague:
        evidence += f" Nor can {listing(vague, 6)} be read one by one: each has a VIF of 10 or more."
    remedy = remedy or "Read only the coefficients that have an estimate."
    return replace(finding(_NAME, 0.9, summary, evidence, remedy), terms=vague)


def collinearity(model: Model) -> Check:
    terms = model.design.terms.terms
    by_term = dict(zip(terms, inflations(model), strict=True))
    if model.estimate.surprises:
        return _aliasing(model, by_term)
    if len(terms) < 2:
        return Check(_NAME, "ok", "With fewer than two terms, none can overlap another.")
    ranked = sorted(by_term.items(), key=lambda pair: -pair[1].se_inflation)
    high = [(term, found) for term, found in ranked if _is_high(found)]
    measure = "VIF" if all(found.df == 1 for _, found in high or ranked[:1]) else "VIF for each df"
    if not high:
        evidence = f"Largest {measure}: {_shown(ranked[0][1])}."
        return Check(_NAME, "ok", "No term is mostly explained by the others.", evidence)
    evidence = f"{measure}: {listing([_shown(found) for _, found in high], 6)}."
    separate = [found for term, found in high if not _nested(term, terms)]
    if not separate:
        mains = sorted(main_inflations(model), key=lambda found: -found.se_inflation)
        if separate := [found for found in mains if found.df and _is_high(found)]:
            evidence = f"{measure}, without powers and products: {listing(map(_shown, separate), 6)}."
    if not separate:
        columns = [v for term, _ in high for v in term.variables if isinstance(v, Numeric) and v.plain]
        remedy = (
            f"For main effects that are easier to read, use center({written(columns[0])})." if columns else ""
        )
        summary = "Only terms built from the same columns overlap, which changes no prediction."
        return Check(_NAME, "ok", summary, evidence, remedy)
    if dummies := _dummies(by_term):
        names = listing(term.label for term in dummies)
        rest = [found for found in separate if found.term not in (term.label for term in dummies)]
        apart = {found.term: found for found in main_inflations(model, dummies)}
        within = [found for found in rest if not _is_high(apart.get(found.term, found))]
        if within and len(within) == len(rest):
            summary = (
                f"{listing([found.term for found in within], 4)} overlaps only with the levels of {names}, "
                "so its coefficient rests on what varies within them, and its error shows that."
            )
            remedy = f"Keep both: without {names}, the differences between levels would count as its effect."
            return Check(_NAME, "ok", summary, evidence, remedy)
        separate = [found for found in separate if found not in within] or separate
    worst, labels = separate[0], tuple(found.term for found in separate)
    summary = (
        f"The other terms nearly explain {listing(labels, 4)}: the error of {worst.term} is "
        f"{worst.se_inflation:,.1f} times what it would be alone. Predictions are unharmed, "
        "but these coefficients cannot be read one by one."
    )
    remedy = model.once(Adviser).dropping(labels) or "Test them together, with fit.test()."
    check = finding(_NAME, min(math.log10(worst.se_inflation), 1.5), summary, evidence, remedy)
    return replace(check, terms=labels)
