"""The shape of a model in one of its columns, read from the formula."""

import math
from collections.abc import Callable, Collection
from enum import Enum

from fitline.formula.bases.date_parts import DatePart
from fitline.formula.inverse import LOGARITHMS
from fitline.formula.syntax import Node
from fitline.formula.terms import Terms
from fitline.formula.variables import CONDITIONS, BasisCall, Factor, walk
from fitline.inference.scales import log_rate
from fitline.output.labels import expression

_LOGARITHMS = LOGARITHMS | {"log1p": 1.0}
_JUMPS = {*CONDITIONS} - {"missing"}
_STEPPED = ("floor", "year", "quarter", "month", "weekday", "hour")


class EffectShape(Enum):
    LINE = "the same for every step"
    LOGARITHM = "the same for every percentage"
    CURVE = "different from place to place"


def factors_apart(terms: Terms) -> dict[str, Factor]:
    """The computed factors whose levels can be compared while all else stays: seasons, and lone cuts."""
    found = {}
    for factor in terms.factors:
        if not (factor.source and isinstance(node := factor.source.node, BasisCall)):
            continue
        others = (one for one in (*terms.variables, *terms.offsets) if one != factor)
        if isinstance(node.basis, DatePart) or not any({*one.columns} & {*factor.columns} for one in others):
            found[factor.column] = factor
    return found


def has_steps(terms: Terms, column: str, apart: Collection[str]) -> bool:
    return any(
        isinstance(one, Factor)
        or any(n.op in _JUMPS or (n.op == "call" and n.value in _STEPPED) for n in walk(one.node))
        for one in terms.variables
        if column in one.columns and not (isinstance(one, Factor) and one.column in apart)
    )


def shape_in(terms: Terms, column: str, apart: Collection[str] = ()) -> EffectShape:
    """How the prediction changes with a numeric column, while the others and those `apart` stay put."""
    name = Node("name", column)

    def is_its_logarithm(node: Node) -> bool:
        if not log_rate(node):
            return False
        inside = node.args[0]
        parts = inside.args if inside.op == "chain" and inside.value[0] == "*" else (inside,)
        return all(part == name or name not in walk(part) for part in parts)

    def is_linear(is_unit: Callable[[Node], bool]) -> bool:
        return all(_degree(offset.node, name, is_unit) <= 1 for offset in terms.offsets) and all(
            sum(
                math.inf if isinstance(v, Factor) else _degree(v.call or v.node, name, is_unit)
                for v in term.variables
                if column in v.columns and not (isinstance(v, Factor) and v.column in apart)
            )
            <= 1
            for term in terms.terms
        )

    if is_linear(lambda node: node == name):
        return EffectShape.LINE
    return EffectShape.LOGARITHM if is_linear(is_its_logarithm) else EffectShape.CURVE


def _degree(node: Node, name: Node, is_unit: Callable[[Node], bool]) -> float:
    """The degree of an expression as a polynomial in some function of a column; infinite if it is none."""
    if is_unit(node):
        return 1
    if node.op == "missing" or name not in walk(node):  # A mark for gaps is 0 at every value.
        return 0
    degrees = [_degree(arg, name, is_unit) for arg in node.args]
    if isinstance(node, BasisCall) and node.basis.polynomial:
        return degrees[0] * (node.basis.width or 1)
    if node.op == "negate":
        return degrees[0]
    if node.op != "chain":
        return math.inf
    if node.value[0] == "+":
        return max(degrees)
    return sum(math.inf if d and sign == "/" else d for sign, d in zip(node.value, degrees, strict=True))


def unlogged(terms: Terms) -> tuple[str, float] | None:
    """What the response is the logarithm of, and the natural logarithm of the base."""
    node = terms.response.node
    if node.op != "call" or node.value not in _LOGARITHMS:
        return None
    return "1 + " * (node.value == "log1p") + expression(node.args[0]), _LOGARITHMS[node.value]
