"""The variables that terms are made of: factors, and numbers computed from columns."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass, field, fields, replace
from types import NoneType, UnionType
from typing import Any, NoReturn, get_args, get_type_hints

from fitline.errors import FitlineError, suggestion
from fitline.formula.basis import Basis, bases
from fitline.formula.operand import ELEMENTARY
from fitline.formula.syntax import Node, fail, quote
from fitline.records import cached_property

_OTHER_SPELLINGS = {
    "as.factor": "factor",
    "is.na": "missing",
    "isna": "missing",
    "ln": "log",
    "arcsinh": "asinh",
}
_FACTORS = ("C", "factor")
_OPTION_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "text in quotes",
    tuple[float, ...]: "a list of numbers, such as [25, 40]",
}
_TRUTH = {"True": True, "TRUE": True, "T": True, "False": False, "FALSE": False, "F": False}
CONSTANTS = {"pi": math.pi, "np.pi": math.pi, "True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
CONDITIONS = ("compare", "logic", "not", "level", "alike", "missing")


@dataclass(frozen=True)
class Factor:
    label: str = field(compare=False)
    column: str
    """Where its levels are kept: the column's name, or one spelling of `source`."""
    reference: str | None = None
    source: "Numeric | None" = None
    """For a computed factor, such as cut(x, 4) or month(date): the number that picks each row's level."""
    text: str = field(default="", compare=False)
    """The call as it was written, if it is one."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.source is None else self.source.columns

    def of(self, source: "Numeric") -> "Factor":
        return replace(self, column=canonical(source.node), source=source)


@dataclass(frozen=True)
class BasisCall(Node):
    """A call whose options have become a basis, and whose one remaining argument is x."""

    basis: Basis = field(kw_only=True)

    @cached_property
    def key(self) -> str:
        """Where its state is kept."""
        return self.basis.written(canonical(self.args[0]))

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True)
class Numeric:
    """An expression or, with `call`, the several design columns that a basis makes of it."""

    label: str = field(compare=False)
    node: Node
    call: BasisCall | None = None

    @property
    def width(self) -> int:
        return (self.call and self.call.basis.width) or 1

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.node.value,) if self.node.op == "name" else self._named

    @cached_property
    def _named(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.value for node in walk(self.node) if node.op == "name"))

    @property
    def plain(self) -> str | None:
        """The column's name, if this is just a column."""
        return self.node.value if self.node.op == "name" and self.call is None else None


Variable = Factor | Numeric


def walk(node: Node) -> Iterator[Node]:
    """Every node, inner ones first."""
    for arg in node.args:
        yield from walk(arg)
    yield node


def learners(node: Node) -> list[BasisCall]:
    """The calls that learn from the rows, inner ones first."""
    found = [call for arg in node.args for call in learners(arg)]
    return [*found, node] if isinstance(node, BasisCall) and not node.basis.is_learned({}) else found


def compared_levels(nodes: Iterable[Node]) -> dict[str, tuple[str, ...]]:
    found: dict[str, dict[str, None]] = {}
    for test in (inner for node in nodes for inner in walk(node) if inner.op == "level"):
        found.setdefault(test.args[0].value, {}).update(dict.fromkeys(arg.value for arg in test.args[1:]))
    return {name: tuple(labels) for name, labels in found.items()}


def canonical(node: Node) -> str:
    """One spelling of an expression."""
    if isinstance(node, BasisCall):
        return node.key
    args = [canonical(arg) for arg in node.args]
    match node.op:
        case "name":
            return quote(node.value)
        case "number":
            return node.value
        case "string":
            return repr(node.value)
        case "compare" | "logic" if node.value != "in":
            return f"({f' {node.value} '.join(args)})"
        case "chain":
            return f"({''.join(sign + arg for sign, arg in zip(node.value, args, strict=True))[1:]})"
    return f"{node.value or node.op}({', '.join(args)})"


def constant(node: Node) -> float | None:
    if node.op == "negate" and (inner := constant(node.args[0])) is not None:
        return -inner
    return float(node.value) if node.op == "number" else None


def _label(node: Node) -> str:
    """As written, with single spaces outside its quotes, so that it can be read again."""
    return re.sub(r"""("[^"]*"|'[^']*'|`[^`]*`)|\s+""", lambda found: found[1] or " ", node.text)


def as_variable(formula: str, call: Node) -> Variable:
    """A call that is a term of its own."""
    if call.value in _FACTORS:
        return _factor(formula, call)
    read = _basis_call(formula, call) if call.value in bases() else call
    if isinstance(read, BasisCall) and read.basis.is_factor:
        source = as_numeric(formula, read)
        return Factor(source.label, "", text=source.label).of(source)
    if isinstance(read, BasisCall) and read.basis.width:
        return Numeric(_label(call), as_numeric(formula, read.args[0]).node, read)
    return as_numeric(formula, read)


def as_numeric(formula: str, node: Node) -> Numeric:
    label = node.value if node.op == "name" else _label(node)
    return require_columns(formula, Numeric(label, _arithmetic(formula, node)))


def require_columns(formula: str, variable: Numeric) -> Numeric:
    if not variable.columns:
        remedy = f"If it is a column's name, write `{variable.label}`."
        fail(formula, variable.node.start, f"{variable.label} uses no column.", remedy)
    return variable


def as_offset(formula: str, call: Node) -> Numeric:
    inner = as_numeric(formula, _arguments(formula, call, ("x",), "offset(x)")["x"])
    for learner in learners(inner.node):
        fail(formula, learner.start, f"An offset cannot hold {learner.value}().", "Write the numbers out.")
    return Numeric(_label(call), inner.node)


def _arithmetic(formula: str, node: Node) -> Node:
    """The expression, checked, and without the I() that only shields it."""
    if isinstance(node, BasisCall):
        return node
    if node.op == "call":
        if node.value in bases() and not (read := _basis_call(formula, node)).basis.width:
            return read
        if node.value == "missing":
            if [arg.op for arg in node.args] != ["name"]:
                fail(formula, node.start, "missing() takes one column.", "Write missing(x).")
            return replace(node, op="missing")
        if node.value not in (*ELEMENTARY, "I"):
            _refuse_call(formula, node)
        if len(node.args) != 1 or node.args[0].op == "keyword":
            fail(formula, node.start, f"{node.value}() takes one argument.", f"Write {node.value}(x).")
        if node.value == "I":
            return _arithmetic(formula, node.args[0])
    elif node.op == "compare":
        return replace(
            node, args=tuple(a if a.op == "string" else _arithmetic(formula, a) for a in node.args)
        )
    elif node.op in ("string", "dot", "keyword", "list") or (
        node.value.startswith(":") and node.op == "chain"
    ):
        fail(formula, node.start, f"{node.text[:40]} is not arithmetic.", "Put column names in `backticks`.")
    return replace(node, args=tuple(_arithmetic(formula, arg) for arg in node.args)) if node.args else node


def _refuse_call(formula: str, call: Node) -> NoReturn:
    if call.value == "cbind":
        fail(formula, call.start, "Several responses cannot be taken here.", "Name one, or use fitline.ols.")
    if call.value == "offset":
        fail(formula, call.start, "offset() is a term of its own.", "Add it with +, as in y ~ x + offset(z).")
    if call.value in (*bases(), *_FACTORS):
        fail(formula, call.start, f"{call.value}() gives several columns.", "Use it as a term of its own.")
    spellings = _OTHER_SPELLINGS | {
        other: name for name in bases() for other in bases()[name].other_spellings
    }
    hint = suggestion(
        spellings.get(call.value, call.value),
        (*ELEMENTARY, "I", *_FACTORS, "offset", "missing", "lag", "diff", *bases()),
    )
    remedy = f"{hint} Put a column name with brackets in backticks."
    fail(formula, call.start, f"Formulas have no function {call.value!r}.", remedy)


def _arguments(formula: str, call: Node, names: tuple[str, ...], usage: str) -> dict[str, Node]:
    given: dict[str, Node] = {}
    for index, arg in enumerate(call.args):
        name = arg.value if arg.op == "keyword" else names[min(index, len(names) - 1)]
        if name not in names or name in given or (index == 0) != (name == "x"):
            fail(formula, arg.start, f"{call.value}() does not take {arg.text[:40]}.", f"Write {usage}.")
        given[name] = arg.args[0] if arg.op == "keyword" else arg
    return given


def _factor(formula: str, call: Node) -> Factor:
    usage = f'{call.value}(x) or {call.value}(x, ref="b")'
    given = _arguments(formula, call, ("x", "ref"), usage)
    column, ref = given["x"], given.get("ref")
    if ref is None or ref.op in ("string", "name"):
        reference = None if ref is None else ref.value
    elif (number := constant(ref)) is not None and math.isfinite(number):
        reference = str(int(number)) if number.is_integer() else repr(number)
    else:
        fail(formula, ref.start, "ref must be a level.", f"Write {usage}.")
    source = as_numeric(formula, column)
    factor = Factor(f"{call.value}({source.label})", source.plain or "", reference, text=call.text)
    if source.plain:
        return factor
    if moving := [one for one in learners(source.node) if one is not source.node or not one.basis.is_factor]:
        problem = f"A factor's levels cannot depend on {moving[0].value}()."
        fail(formula, moving[0].start, problem, "Write the numbers out.")
    return factor.of(source)


def _basis_call(formula: str, call: Node) -> BasisCall:
    kind = bases()[call.value]
    options = fields(kind)
    shown = (one.name if one.default is MISSING else f"{one.name}={one.default!r}" for one in options)
    usage = f"{call.value}({', '.join(['x', *shown])})"
    given = _arguments(formula, call, ("x", *(one.name for one in options)), usage)
    values = {}
    for option in options:
        if node := given.get(option.name):
            wanted = option.type if isinstance(option.type, type) else get_type_hints(kind)[option.name]
            kinds = (
                [k for k in get_args(wanted) if k is not NoneType]
                if isinstance(wanted, UnionType)
                else [wanted]
            )
            values[option.name] = next((v for k in kinds if (v := _option(node, k)) is not None), None)
            if values[option.name] is None:
                problem = f"{option.name} must be {' or '.join(map(_OPTION_KINDS.__getitem__, kinds))}."
                fail(formula, node.start, problem, f"Write {usage}.")
        elif option.default is MISSING:
            fail(formula, call.start, f"{call.value}() needs {option.name}.", f"Write {usage}.")
    try:
        basis = kind(**values)
    except FitlineError as error:
        fail(formula, call.start, str(error), f"Write {usage}.")
    argument = _arithmetic(formula, given["x"])
    return BasisCall("call", call.value, (argument,), call.text, call.start, basis=basis)


def _listed_number(node: Node) -> float | None:
    if node.op == "negate" and (inner := _listed_number(node.args[0])) is not None:
        return -inner
    return math.inf if node.op == "name" and node.value in ("Inf", "inf", "np.inf") else constant(node)


def _option(node: Node, wanted: Any) -> Any:
    """The value as that type, or None if it is not one."""
    if wanted is bool:
        return _TRUTH.get(node.value)
    if wanted is str:
        return node.value if node.op == "string" else None
    if wanted == tuple[float, ...]:
        items = [_listed_number(item) for item in (node.args if node.op == "list" else [node])]
        return None if None in items else tuple(items)
    number = constant(node)
    return (
        wanted(number) if number is not None and math.isfinite(number) and wanted(number) == number else None
    )
