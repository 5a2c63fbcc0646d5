"""The shape of a model in one of its columns, read from the formula."""

import math
from collections.abc import Callable
from enum import Enum

from fitline.formula.syntax import Node
from fitline.formula.terms import Terms
from fitline.formula.variables import BasisCall, Factor, walk
from fitline.output.labels import expression

_LOGARITHMS = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


class EffectShape(Enum):
    LINE = "the same for every step"
    LOGARITHM = "the same for every percentage"
    CURVE = "different from place to place"


def shape_in(terms: Terms, column: str) -> EffectShape:
    """How the prediction changes with a numeric column, while the others stay as they are."""
    name = Node("name", column)

    def is_its_logarithm(node: Node) -> bool:
        if node.op != "call" or node.value not in ("log", "log2", "log10"):
            return False
        inside = node.args[0]
        parts = inside.args if inside.op == "chain" and inside.value[0] == "*" else (inside,)
        return all(part == name or name not in walk(part) for part in parts)

    def is_linear(is_unit: Callable[[Node], bool]) -> bool:
        return all(_degree(offset.node, name, is_unit) <= 1 for offset in terms.offsets) and all(
            sum(
                math.inf if isinstance(v, Factor) else _degree(v.call or v.node, name, is_unit)
                for v in term.variables
                if column in v.columns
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
    if name not in walk(node):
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
