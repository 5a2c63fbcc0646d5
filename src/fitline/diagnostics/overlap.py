"""The verdict on collinearity."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline.diagnostics.advice import Adviser
from fitline.diagnostics.collinearity import Inflation, inflations, main_inflations
from fitline.diagnostics.curvature import written
from fitline.diagnostics.verdicts import Check, finding
from fitline.errors import listing
from fitline.formula.design import Design
from fitline.formula.terms import Term
from fitline.formula.variables import Factor, Numeric
from fitline.moments.moments import Moments
from fitline.solvers.solution import Solution


def _nested(term: Term, terms: Sequence[Term]) -> bool:
    """Whether another term is built from one of this term's columns, as x^2 and x:z are from x."""
    own = set(term.columns)
    return any(
        other is not term and any(own.intersection(variable.columns) for variable in other.variables)
        for other in terms
    )


def _are_dummies(term: Term, found: Inflation) -> bool:
    """Whether the term gives each of several units, or periods, a level of its own."""
    return found.df > 1 and all(isinstance(variable, Factor) for variable in term.variables)


def collinearity(
    design: Design, moments: Moments, solution: Solution, centred: bool, adviser: Adviser
) -> Check:
    name = "collinearity"
    terms = design.terms.terms
    whole_model = inflations(design, moments, solution, centred)
    aliased = [design.columns[place].label for place in np.flatnonzero(~solution.kept)]
    if aliased:
        others = "earlier terms" + " and the absorbed effects" * bool(design.terms.absorbed)
        summary = f"{listing(aliased)} cannot be told apart from {others}, and got no estimate."
        whole = [term for term, found in zip(terms, whole_model, strict=True) if not found.df]
        remedy = "Read only the coefficients that have an estimate."
        if whole:
            remedy = f"Leave out {listing(term.label for term in whole)}: the fit is already the one without."
        dummies = [term for term, found in zip(terms, whole_model, strict=True) if _are_dummies(term, found)]
        alone = main_inflations(design, moments, centred, dummies) if whole and dummies else []
        if alone and {term.label for term in whole} <= {found.term for found in alone if found.df}:
            remedy += (
                f" If that is the effect you want, leave out {listing(term.label for term in dummies)} "
                "instead and cluster the errors: it does not vary within those levels."
            )
        high = [
            (found, term)
            for found, term in zip(whole_model, terms, strict=True)
            if found.se_inflation**2 >= 10
        ]
        vague = tuple(found.term for found, term in high if found.df and not _nested(term, terms))
        evidence = "The design is not of full rank."
        evidence += f" Nor can {listing(vague, 6)} be read one by one: each has a VIF of 10 or more." * bool(
            vague
        )
        return replace(finding(name, 0.9, summary, evidence, remedy), terms=vague)
    if len(whole_model) < 2:
        return Check(name, "ok", "With fewer than two terms, none can overlap another.")
    ranked = sorted(zip(whole_model, terms, strict=True), key=lambda pair: -pair[0].se_inflation)
    high = [(found, term) for found, term in ranked if found.se_inflation**2 >= 10]

    def shown(found: Inflation) -> str:
        return f"{found.term} {found.se_inflation**2:,.{0 if found.se_inflation**2 >= 10 else 1}f}"

    measure = "VIF" if all(found.df == 1 for found, _ in high or ranked[:1]) else "VIF for each df"
    if not high:
        return Check(
            name,
            "ok",
            "No term is mostly explained by the others.",
            f"Largest {measure}: {shown(ranked[0][0])}.",
        )
    evidence = f"{measure}: {listing([shown(found) for found, _ in high], 6)}."
    separate = [found for found, term in high if not _nested(term, terms)]
    if not separate:
        mains = sorted(main_inflations(design, moments, centred), key=lambda found: -found.se_inflation)
        if separate := [found for found in mains if found.df and found.se_inflation**2 >= 10]:
            evidence = f"{measure}, without powers and products: {listing(map(shown, separate), 6)}."
    if not separate:
        columns = [v for _, term in high for v in term.variables if isinstance(v, Numeric) and v.plain]
        remedy = (
            f"For main effects that are easier to read, use center({written(columns[0])})." if columns else ""
        )
        summary = "Only terms built from the same columns overlap, which changes no prediction."
        return Check(name, "ok", summary, evidence, remedy)
    if dummies := [term for term, found in zip(terms, whole_model, strict=True) if _are_dummies(term, found)]:
        names = listing(term.label for term in dummies)
        rest = [found for found in separate if found.term not in (term.label for term in dummies)]
        apart = {found.term: found for found in main_inflations(design, moments, centred, dummies)}
        within = [found for found in rest if apart.get(found.term, found).se_inflation ** 2 < 10]
        if within and len(within) == len(rest):
            summary = (
                f"{listing([found.term for found in within], 4)} overlaps only with the levels of {names}, "
                "so its coefficient rests on what varies within them, and its error shows that."
            )
            remedy = f"Keep both: without {names}, the differences between levels would count as its effect."
            return Check(name, "ok", summary, evidence, remedy)
        separate = [found for found in separate if found not in within] or separate
    worst = separate[0]
    summary = (
        f"The other terms nearly explain {listing([found.term for found in separate], 4)}: the error of "
        f"{worst.term} is {worst.se_inflation:,.1f} times what it would be alone. Predictions are unharmed, "
        "but these coefficients cannot be read one by one."
    )
    remedy = adviser.dropping([found.term for found in separate]) or "Test them together, with fit.test()."
    check = finding(name, min(math.log10(worst.se_inflation), 1.5), summary, evidence, remedy)
    return replace(check, terms=tuple(found.term for found in separate))
