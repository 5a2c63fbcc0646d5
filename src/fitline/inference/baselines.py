"""The part that factors' baselines play in a hypothesis."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from fitline.data.batch import Array
from fitline.errors import listing
from fitline.formula.design import Design
from fitline.formula.variables import Factor


def baseline_labels(design: Design) -> Iterator[str]:
    """The coefficients that coding leaves out, and so fixes at 0, as they would be labelled."""
    for term in design.terms.terms:
        coded = list(zip(term.variables, term.contrasted, strict=True))
        if any(isinstance(variable, Factor) and contrasted for variable, contrasted in coded):
            present = [{label for _, label in design.choices(*one)} for one in coded]
            every = [[label for _, label in design.choices(variable, False)] for variable, _ in coded]
            for parts in product(*every):
                if not all(map(set.__contains__, present, parts)):
                    yield ":".join(parts)


def baseline_notes(design: Design, contrasts: Array) -> tuple[str, ...]:
    """For a term that is tested without the interactions that contain it: where its coefficients hold."""
    terms, notes = design.terms.terms, []
    named = {design.columns[place].term for place in np.flatnonzero(contrasts.any(axis=0))}
    for term in (term for index, term in enumerate(terms) if index in named):
        held = {
            f"{variable.label} = {design.baseline(variable) if isinstance(variable, Factor) else 0}": variable
            for index, other in enumerate(terms)
            if index not in named and set(other.variables) > set(term.variables)
            for variable, contrasted in zip(other.variables, other.contrasted, strict=True)
            if variable not in term.variables and (contrasted or not isinstance(variable, Factor))
        }
        if held:
            baseline = ", the baseline" * all(isinstance(variable, Factor) for variable in held.values())
            notes.append(
                f"{term.label} is in an interaction, so this tests it only at {listing(held)}{baseline}. "
                "For its effect overall, use anova()."
            )
    return tuple(notes)
