"""Finding a formula's terms by name, and writing the formula of some of them."""

from collections.abc import Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

from fitline.data.names import match_name
from fitline.formula.design import Design
from fitline.formula.syntax import quote
from fitline.formula.terms import Terms, terms_with_kinds
from fitline.formula.variables import Factor, Variable


def _find(name: str, labels: Sequence[str]) -> int:
    if name in labels:
        return labels.index(name)
    spellings = [
        sorted("".join(text.replace("**", "^").replace("`", "").split()).split(":"))
        for text in (str(name), *labels)
    ]
    if spellings[0] in spellings[1:]:
        return spellings.index(spellings[0], 1) - 1
    return labels.index(match_name(str(name), list(dict.fromkeys(labels)), "term"))


def term_named(design: Design, name: str) -> int:
    return _find(name, [term.label for term in design.terms.terms])


def columns_named(design: Design, name: str) -> list[int]:
    """The places of a whole term's columns, or of the one column so labelled."""
    places = [place for place, column in enumerate(design.columns) if column.term is not None]
    terms = design.terms.terms
    found = _find(name, [*(term.label for term in terms), *(design.columns[place].label for place in places)])
    if found >= len(terms):
        return [places[found - len(terms)]]
    return [place for place in places if design.columns[place].term == found]


def _written(variable: Variable) -> str:
    if not isinstance(variable, Factor):
        return quote(variable.label) if variable.plain == variable.label else variable.label
    if variable.label == variable.column:
        return quote(variable.column)
    reference = "" if variable.reference is None else f", ref={_quoted_level(variable.reference)}"
    return f"C({quote(variable.column)}{reference})"


def _quoted_level(level: str) -> str:
    return f'"{level}"' if '"' not in level else "`" + level.replace("`", "``") + "`"


def only(terms: Terms, kept: Sequence[int]) -> Terms:
    """The formula with only these terms, whose columns keep their labels."""
    chosen = [terms.terms[place] for place in sorted(kept)]
    right = " + ".join(":".join(map(_written, term.variables)) for term in chosen) or "1"
    right += "" if terms.intercept else " - 1"
    response = _written(terms.response)
    plain = terms_with_kinds(f"{response} ~ {right}", terms.kinds)
    if [term.variables for term in plain.terms] == [term.variables for term in chosen]:
        return plain
    # An interaction lists its variables in the order of their first mention, so mention them in that order.
    before = {
        v: {u for term in chosen if v in term.variables for u in term.variables[: term.variables.index(v)]}
        for v in plain.variables
    }
    mentions = " - ".join(map(_written, TopologicalSorter(before).static_order()))
    return replace(
        terms_with_kinds(f"{response} ~ 1 - {mentions} + {right}", terms.kinds), formula=plain.formula
    )
