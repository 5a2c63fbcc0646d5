"""Terms as a reader would write them: "area × city: Oslo" for `area:city[Oslo]`."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from fitline.formula.design import Design
from fitline.formula.syntax import Node
from fitline.formula.variables import CONDITIONS, BasisCall, Factor, Numeric, constant

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SIGNS = {"+": " + ", "-": " - ", "*": " × ", "/": " / ", "&": " and ", "|": " or "}
_SIGNS |= {"": " = ", "in": " = ", "==": " = ", "!=": " ≠ ", "<=": " ≤ ", ">=": " ≥ "}


@dataclass(frozen=True)
class Label:
    term: str
    """As in `fit.terms`."""
    text: str
    key: Hashable
    """Equal for the same column of two models, however each formula spells it."""
    aliases: frozenset[str]
    """The names of its whole term, its variables and their columns."""

    def is_named(self, name: str) -> bool:
        return name == self.term or name in self.aliases


def expression(node: Node, names: Mapping[str, str] = {}) -> str:
    """Arithmetic on columns, without backticks, and with the columns renamed by `names`."""

    def operand(inner: Node) -> str:
        loose = inner.op in ("chain", *CONDITIONS) or (node.op == "power" and inner.op in ("negate", "power"))
        needless = node.op == "chain" and node.value[0] == "+" and inner.value[:1] == "*"
        needless |= (node.op, inner.op) == ("compare", "chain") or node.op == "logic" != inner.op
        return f"({expression(inner, names)})" if loose and not needless else expression(inner, names)

    match node.op:
        case "name":
            return names.get(node.value, node.value)
        case "number":  # One that was written as a name or a date stays so.
            return node.value.removesuffix(".0") if node.text[:1] in "0123456789." else node.text.strip("\"'")
        case "string":
            return node.value
        case "compare" | "level" if len(node.args) > 2:
            return f"{operand(node.args[0])} in {', '.join(map(operand, node.args[1:]))}"
        case "compare" | "level" | "alike" | "logic":
            return _SIGNS.get(node.value, f" {node.value} ").join(map(operand, node.args))
        case "not" if node.args[0].op == "level" and len(node.args[0].args) == 2:
            return _SIGNS["!="].join(map(operand, node.args[0].args))
        case "not":
            return f"not {operand(node.args[0])}"
        case "negate":
            return f"-{operand(node.args[0])}"
        case "power":
            order = constant(node.args[1])
            if order is not None and order.is_integer() and 0 < order < 10:
                return operand(node.args[0]) + str(int(order)).translate(_SUPERSCRIPTS)
            return "^".join(map(operand, node.args))
        case "chain":
            rest = (
                _SIGNS[sign] + operand(arg) for sign, arg in zip(node.value[1:], node.args[1:], strict=True)
            )
            return operand(node.args[0]) + "".join(rest)
    inside = expression(node.args[0], names)
    return node.basis.written(inside) if isinstance(node, BasisCall) else f"{node.value}({inside})"


def factor_name(factor: Factor, names: Mapping[str, str]) -> str:
    if factor.source is None:
        return names.get(factor.column, factor.column)
    node = factor.source.node
    return expression(node.args[0] if node.op == "call" and node.value == "cut" else node, names)


def _numeric(variable: Numeric, power: int, alone: bool, names: Mapping[str, str]) -> tuple[Hashable, str]:
    node = variable.call.basis.describe(variable.node, power) if variable.call else variable.node
    if isinstance(node, str):
        text = names.get(variable.label) or expression(variable.node, names)
        return (variable.node, node), f"{text} ({node})"
    if not variable.call and variable.label in names:
        return node, names[variable.label]
    text = expression(node, names)
    return node, f"({text})" if node.op in ("chain", *CONDITIONS) and not alone else text


def column_labels(design: Design, names: Mapping[str, str] = {}) -> list[Label]:
    """A label for each coefficient. `names` renames coefficients, variables and columns."""
    blocks = {first + code: one for one, first in design.offsets.items() for code in range(design.width(one))}
    labels = []
    for column in design.columns:
        if column.term is None:
            labels.append(Label(column.label, names.get(column.label, column.label), None, frozenset()))
            continue
        term = design.terms.terms[column.term]
        powers, levels = dict(blocks[column.slot].powers), iter(column.levels)
        parts: dict[Hashable, str] = {}
        for variable in term.variables:
            if isinstance(variable, Factor):
                level = next(levels)
                name = names.get(variable.label) or factor_name(variable, names)
                parts[variable.column, level] = names.get(f"{variable.label}[{level}]", f"{name}: {level}")
            else:
                key, text = _numeric(variable, powers[variable], len(term.variables) == 1, names)
                parts[(key, len(parts)) if key in parts else key] = text
        aliases = {term.label, *(name for v in term.variables for name in (v.label, *v.columns))}
        text = names.get(column.label, " × ".join(parts.values()))
        labels.append(Label(column.label, text, frozenset(parts), frozenset(aliases)))
    return labels
