"""The formula of some of a model's terms."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

from fitline.formula.syntax import quote
from fitline.formula.terms import Terms, terms_with_kinds
from fitline.formula.variables import Factor, Variable


def written(variable: Variable) -> str:
    if not isinstance(variable, Factor):
        return quote(variable.label) if variable.plain == variable.label else variable.label
    return variable.text or quote(variable.column)


def only(terms: Terms, kept: Sequence[int]) -> Terms:
    """The formula with only these terms, whose columns keep their labels."""
    chosen = [terms.terms[place] for place in sorted(kept)]
    right = " + ".join(":".join(map(written, term.variables)) for term in chosen) or "1"
    right += "".join(f" + {offset.label}" for offset in terms.offsets)
    right += "" if terms.intercept else " - 1"
    response = written(terms.response)
    plain = terms_with_kinds(f"{response} ~ {right}", terms.kinds)
    if [term.variables for term in plain.terms] == [term.variables for term in chosen]:
        return plain
    # An interaction lists its variables in the order of their first mention, so mention them in that order.
    before = {
        v: {u for term in chosen if v in term.variables for u in term.variables[: term.variables.index(v)]}
        for v in plain.variables
    }
    mentions = " - ".join(map(written, TopologicalSorter(before).static_order()))
    return replace(
        terms_with_kinds(f"{response} ~ 1 - {mentions} + {right}", terms.kinds), formula=plain.formula
    )
