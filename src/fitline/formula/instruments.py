"""The part `| endogenous ~ instruments` of a formula."""

from collections.abc import Collection, Hashable

from fitline.formula.syntax import Formula, fail
from fitline.formula.variables import walk


def instrument_columns(formula: Formula) -> list[str]:
    """The columns that the part names, which `.` therefore does not stand for."""
    nodes = [node for part in (formula.endogenous, formula.instruments) if part for node in walk(part)]
    for dot in (node for node in nodes if node.op == "dot"):
        fail(formula.text, dot.start, "A dot cannot stand for endogenous terms or instruments.", "Name them.")
    return [node.value for node in nodes if node.op == "name"]


def check_parts(
    formula: Formula,
    exogenous: Collection[Hashable],
    endogenous: Collection[Hashable],
    instruments: Collection[Hashable],
    same_intercept: bool,
) -> None:
    assert formula.endogenous and formula.instruments
    text, left, right = formula.text, formula.endogenous.start, formula.instruments.start
    if not same_intercept:
        remedy = 'Write it there, as in "y ~ w - 1 | x ~ z".'
        fail(text, left, "Only the part before the first | decides the intercept.", remedy)
    if not endogenous:
        fail(text, left, "The formula has no endogenous term.", 'Name one, as x in "y ~ w | x ~ z".')
    if any(term in exogenous for term in endogenous):
        remedy = 'Remove it from before the |. With no other terms, write "y ~ 1 | x ~ z".'
        fail(text, left, "A term is both exogenous and endogenous.", remedy)
    if any(term in instruments for term in endogenous):
        fail(text, right, "An endogenous term cannot be its own instrument.", "Remove it from one side.")
