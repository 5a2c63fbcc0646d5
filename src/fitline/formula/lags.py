"""`lag` and `diff` in a formula. Each call becomes a column of that name, which a `LaggedTable` supplies."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from fitline.errors import FitlineError
from fitline.formula.syntax import Formula, Node, fail, parse_expression
from fitline.formula.variables import CONSTANTS, Numeric, as_numeric, constant, learners
from fitline.records import record

MAX_LAG_COLUMNS = 2000
_FUNCTIONS = ("lag", "diff")


@record
class Lag:
    text: str
    of: Numeric
    periods: int
    differenced: bool


def _periods(formula: str, call: Node) -> range:
    usage = (
        "Write lag(x), lag(x, 2) or lag(x, 0:12)." if call.value == "lag" else "Write diff(x) or diff(x, 12)."
    )
    if len(call.args) > 2 or any(arg.op == "keyword" for arg in call.args):
        fail(formula, call.start, f"{call.value}() takes a column and a number of periods.", usage)
    if len(call.args) == 1:
        return range(1, 2)
    given, least = call.args[1], int(call.value == "diff")
    ends = [constant(end) for end in (given.args if (given.op, given.value) == ("chain", "::") else [given])]
    from fitline.data.timeline import MAX_LAGS

    whole = [int(end) for end in ends if end is not None and least <= end <= MAX_LAGS and end.is_integer()]
    if len(whole) < len(ends) or whole[0] > whole[-1]:
        fail(
            formula, given.start, f"The periods must be whole numbers from {least} up to {MAX_LAGS:,}.", usage
        )
    return range(whole[0], whole[-1] + 1)


class _Naming:
    """Calls that mean the same get one name, which is the first spelling."""

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.names: dict[tuple[str, Node, int], str] = {}

    def __call__(self, node: Node, is_term: bool = False) -> Node:
        if node.op != "call" or node.value not in _FUNCTIONS:
            args = tuple(self(arg, is_term and node.op in ("chain", "negate")) for arg in node.args)
            return (
                node
                if all(a is b for a, b in zip(args, node.args, strict=True))
                else replace(node, args=args)
            )
        periods, inner = _periods(self.formula, node), self(node.args[0])
        if learned := learners(as_numeric(self.formula, inner).node):
            remedy = f"Put it outside: {learned[0].value}({node.value}(x))."
            fail(self.formula, inner.start, f"{node.value}() cannot hold {learned[0].value}().", remedy)
        if len(node.args) == 1 or node.args[1].op == "number":
            return self._column(node, inner, periods[0], node.text)
        if not is_term:
            fail(self.formula, node.start, f"{node.text[:40]} gives several columns.", "Use it as a term.")
        columns = (self._column(node, inner, k, f"{node.value}({node.args[0].text}, {k})") for k in periods)
        return replace(node, op="chain", value="+" * len(periods), args=tuple(columns))

    def _column(self, call: Node, inner: Node, periods: int, text: str) -> Node:
        if not periods:
            return Node("call", "I", (inner,), text, call.start)
        name = self.names.setdefault(
            (call.value, inner, periods), text if "`" in text else " ".join(text.split())
        )
        if len(self.names) > MAX_LAG_COLUMNS:
            fail(self.formula, call.start, f"The formula has over {MAX_LAG_COLUMNS:,} lags.", "Use fewer.")
        return Node("name", name, (), text, call.start)


def may_have_lags(text: str) -> bool:
    return "lag" in text or "diff" in text


def with_lag_columns(formula: Formula) -> Formula:
    if not may_have_lags(formula.text):
        return formula
    named = _Naming(formula.text)
    parts = ("predictors", "absorbed", "endogenous", "instruments")
    changed: dict[str, Any] = {part: named(node, True) for part in parts if (node := getattr(formula, part))}
    return replace(formula, response=named(formula.response), **changed)


@lru_cache(maxsize=2 * MAX_LAG_COLUMNS)
def lag_named(name: str) -> Lag | None:
    """What the column of this name is, if it reads as one call of lag or diff."""
    if not (name.endswith(")") and may_have_lags(name)):
        return None
    try:
        call = parse_expression(name)
        if call.op != "call" or call.value not in _FUNCTIONS or _Naming(name)(call).op != "name":
            return None
    except FitlineError:
        return None
    return Lag(
        name, as_numeric(name, _Naming(name)(call.args[0])), _periods(name, call)[0], call.value == "diff"
    )


def sources(name: str) -> Iterator[str]:
    """The data's own columns behind this one."""
    if lag := lag_named(name):
        for inner in lag.of.columns:
            yield from sources(inner) if inner not in CONSTANTS or lag.of.plain else ()
    else:
        yield name
