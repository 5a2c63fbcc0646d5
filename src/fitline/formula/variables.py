"""The variables that terms are made of: factors, and numbers computed from columns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fitline.errors import suggestion
from fitline.formula.syntax import Node, fail, quote

MAX_DEGREE = 30

ELEMENTARY = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
}
_FUNCTIONS = (*ELEMENTARY, "I", "center", "scale", "C", "poly")
_OTHER_SPELLINGS = {"factor": "C", "as.factor": "C", "ln": "log", "standardize": "scale"}
_TRUTH = {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False}


@dataclass(frozen=True)
class Factor:
    label: str = field(compare=False)
    column: str
    reference: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Numeric:
    """An expression, or with `degree` its polynomial of that many design columns."""

    label: str = field(compare=False)
    node: Node
    degree: int | None = None
    raw: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in walk(self.node) if node.op == "name"))

    @property
    def plain(self) -> str | None:
        """The column's name, if this is just a column."""
        return self.node.value if self.node.op == "name" and self.degree is None else None


Variable = Factor | Numeric


def walk(node: Node) -> Iterator[Node]:
    """Every node, inner ones first."""
    for arg in node.args:
        yield from walk(arg)
    yield node


def canonical(node: Node) -> str:
    """One spelling of an expression, under which what is learned about it is kept."""
    args = [canonical(arg) for arg in node.args]
    match node.op:
        case "name":
            return quote(node.value)
        case "number":
            return node.value
        case "chain":
            return f"({''.join(sign + arg for sign, arg in zip(node.value, args, strict=True))[1:]})"
    return f"{node.value or node.op}({', '.join(args)})"


def constant(node: Node) -> float | None:
    if node.op == "negate" and (inner := constant(node.args[0])) is not None:
        return -inner
    return float(node.value) if node.op == "number" else None


def as_numeric(formula: str, node: Node) -> Numeric:
    label = node.value if node.op == "name" else " ".join(node.text.split())
    variable = Numeric(label, _arithmetic(formula, node))
    if not variable.columns:
        fail(formula, node.start, f"{label} uses no column.", f"If it is a column's name, write `{label}`.")
    return variable


def _arithmetic(formula: str, node: Node) -> Node:
    """The expression, checked, and without the I() that only shields it."""
    if node.op == "call":
        if node.value not in _FUNCTIONS:
            meant = _OTHER_SPELLINGS.get(node.value, node.value)
            remedy = f"{suggestion(meant, _FUNCTIONS)} Put a column name with brackets in backticks."
            fail(formula, node.start, f"Formulas have no function {node.value!r}.", remedy)
        if node.value in ("C", "poly"):
            fail(
                formula, node.start, f"{node.value}() gives several columns.", "Use it as a term of its own."
            )
        if len(node.args) != 1 or node.args[0].op == "keyword":
            fail(formula, node.start, f"{node.value}() takes one argument.", f"Write {node.value}(x).")
        if node.value == "I":
            return _arithmetic(formula, node.args[0])
    elif node.op in ("string", "dot", "keyword") or (node.value.startswith(":") and node.op == "chain"):
        fail(formula, node.start, f"{node.text[:40]} is not arithmetic.", "Put column names in `backticks`.")
    return Node(
        node.op, node.value, tuple(_arithmetic(formula, arg) for arg in node.args), node.text, node.start
    )


def _arguments(formula: str, call: Node, names: tuple[str, ...], usage: str) -> dict[str, Node]:
    given: dict[str, Node] = {}
    for index, arg in enumerate(call.args):
        name = arg.value if arg.op == "keyword" else names[min(index, len(names) - 1)]
        if name not in names or name in given or (index == 0) != (name == "x"):
            fail(formula, arg.start, f"{call.value}() does not take {arg.text[:40]}.", f"Write {usage}.")
        given[name] = arg.args[0] if arg.op == "keyword" else arg
    return given


def as_factor(formula: str, call: Node) -> Factor:
    usage = 'C(x) or C(x, ref="b")'
    given = _arguments(formula, call, ("x", "ref"), usage)
    column, ref = given["x"], given.get("ref")
    if column.op != "name":
        fail(formula, column.start, "C() takes a column's name.", f"Write {usage}.")
    if ref is None or ref.op in ("string", "name"):
        reference = None if ref is None else ref.value
    elif (number := constant(ref)) is not None and math.isfinite(number):
        reference = str(int(number)) if number.is_integer() else repr(number)
    else:
        fail(formula, ref.start, "ref must be a level.", f"Write {usage}.")
    return Factor(f"C({column.value})", column.value, reference)


def as_polynomial(formula: str, call: Node) -> Numeric:
    usage = "poly(x, 2) or poly(x, 2, raw=True)"
    given = _arguments(formula, call, ("x", "degree", "raw"), usage)
    degree = constant(given["degree"]) if "degree" in given else 1.0
    if degree is None or not degree.is_integer() or not 1 <= degree <= MAX_DEGREE:
        fail(
            formula,
            call.start,
            f"The degree must be a whole number from 1 to {MAX_DEGREE}.",
            f"Write {usage}.",
        )
    raw = _TRUTH.get(given["raw"].value) if "raw" in given else False
    if raw is None:
        fail(formula, given["raw"].start, "raw must be True or False.", f"Write {usage}.")
    return Numeric(" ".join(call.text.split()), as_numeric(formula, given["x"]).node, int(degree), raw)
