"""The one walk through a numeric variable, and with it the values on a batch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Generic, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch, Coded, is_missing
from fitline.errors import FitlineError, RowError
from fitline.formula.basis import Basis, State
from fitline.formula.filled import MISSING_LEVEL, unfilled
from fitline.formula.operand import COMPARISONS, ELEMENTARY, MAX_DEGREE, Operand
from fitline.formula.syntax import Node
from fitline.formula.variables import CONDITIONS, BasisCall, Numeric, constant
from fitline.numerics import wide
from fitline.numerics.wide import Pair
from fitline.records import record

Value = TypeVar("Value")

_PLAIN = {"+": np.add, "*": np.multiply, "/": np.divide, "^": np.power}
_PRECISE = {"+": wide.pair_sum, "*": wide.pair_product, "/": wide.pair_quotient}
_ZERO_OR_ONE = {"false": 0.0, "true": 1.0, MISSING_LEVEL: 0.0}


class Arithmetic(ABC, Generic[Value]):
    """Expressions in values of some kind: arrays, exact polynomials, or the steps of a page's calculator."""

    states: Mapping[str, State]

    @abstractmethod
    def number(self, value: float) -> Value: ...

    @abstractmethod
    def column(self, name: str) -> Value: ...

    @abstractmethod
    def combine(self, sign: str, left: Value, right: Value) -> Value:
        """`sign` is one of + - * / ^, or else one of `COMPARISONS`, & or |, which give 1 or 0."""

    @abstractmethod
    def call(self, name: str, value: Value) -> Value:
        """`name` is negate, or one of `ELEMENTARY`."""

    def has_level(self, name: str, labels: Sequence[str]) -> Value:
        """1 where a text column holds one of these, and else 0."""
        raise FitlineError(f"The text of {name!r} cannot be compared here. Make the comparison a column.")

    def alike(self, first: str, second: str) -> Value:
        """1 where two text columns hold the same, and else 0."""
        raise FitlineError(f"{first!r} and {second!r} cannot be compared here. Make the comparison a column.")

    def gap(self, name: str) -> Value:
        """1 where a column had no value before it was filled, and else 0."""
        return self.number(0.0)

    def condition(self, node: Node) -> Value:
        if node.op == "missing":
            return self.gap(node.args[0].value)
        if node.op == "level":
            return self.has_level(node.args[0].value, [label.value for label in node.args[1:]])
        if node.op == "alike":
            return self.alike(node.args[0].value, node.args[1].value)
        first, *rest = map(self.value, node.args)
        if node.op == "not":
            return self.combine("==", first, self.number(0.0))
        if node.value == "in":
            return reduce(partial(self.combine, "|"), (self.combine("==", first, one) for one in rest))
        return reduce(partial(self.combine, node.value), rest, first)

    def columns(self, variable: Numeric) -> list[Value]:
        return self.basis_columns(variable.call) if variable.call else [self.value(variable.node)]

    def basis_columns(self, call: BasisCall) -> list[Value]:
        x = Operand(self.value(call.args[0]), self)
        return [one.value for one in call.basis.expressions(x, self.states.get(call.key, {}))]

    def value(self, node: Node) -> Value:
        if node.op == "name":
            return self.column(node.value)
        if node.op == "number":
            return self.number(float(node.value))
        if isinstance(node, BasisCall):
            return self.basis_columns(node)[0]
        if node.op in CONDITIONS:
            return self.condition(node)
        result = self.value(node.args[0])
        if node.op == "power":
            return self.power(result, self.value(node.args[1]), constant(node.args[1]))
        if node.op != "chain":
            return self.call(node.value or node.op, result)
        for sign, operand in zip(node.value[1:], node.args[1:], strict=True):
            result = self.combine(sign, result, self.value(operand))
        return result

    def power(self, base: Value, exponent: Value, order: float | None) -> Value:
        """`order` is the exponent if that is a constant. Small whole ones multiply, which keeps digits."""
        if order is None or order % 1 or not 1 <= abs(order) <= MAX_DEGREE:
            return self.combine("^", base, exponent)
        result = base
        for _ in range(abs(int(order)) - 1):
            result = self.combine("*", result, base)
        return result if order > 0 else self.combine("/", self.number(1.0), result)


def _truth(sign: str, left: Array, right: Array) -> Array:
    """NaN where a missing value leaves the answer open."""
    unknown = np.isnan(left) | np.isnan(right)
    if sign in COMPARISONS:
        return np.where(unknown, np.nan, COMPARISONS[sign](left, right))
    if sign == "&":
        return np.where((left == 0) | (right == 0), 0.0, np.where(unknown, np.nan, 1.0))
    return np.where((np.abs(left) > 0) | (np.abs(right) > 0), 1.0, np.where(unknown, np.nan, 0.0))


@record
class Evaluator(Arithmetic[Pair]):
    """Values are pairs of a high and a low word. The low word is None unless `precise` asks for it and the
    arithmetic produced one: the powers in a raw polynomial lose half their digits without it."""

    batch: Batch
    states: Mapping[str, State]
    precise: bool = False

    def combine(self, sign: str, left: Pair, right: Pair) -> Pair:
        if sign in COMPARISONS or sign in "&|":
            return _truth(sign, left[0], right[0]), None
        if sign == "-":
            sign, right = "+", self.call("negate", right)
        plain = _PLAIN[sign](left[0], right[0])
        if not self.precise or sign == "^":
            return plain, None
        high, low = _PRECISE[sign](*((word, 0.0 if rest is None else rest) for word, rest in (left, right)))
        # Near overflow the low word breaks down before the value does.
        sound = np.isfinite(high)
        return (high, low) if sound.all() else (np.where(sound, high, plain), np.where(sound, low, 0.0))

    def number(self, value: float) -> Pair:
        return np.float64(value), None

    def call(self, name: str, value: Pair) -> Pair:
        if name == "negate":
            return -value[0], None if value[1] is None else -value[1]
        return ELEMENTARY[name](value[0]), None

    def value(self, node: Node) -> Pair:
        # A row must fall on the same side of a step at every precision.
        steps = node.op in CONDITIONS or (node.op == "call" and node.value == "floor")
        return replace(self, precise=False).value(node) if steps and self.precise else super().value(node)

    def has_level(self, name: str, labels: Sequence[str]) -> Pair:
        column, wanted = self.batch.coded(name), set(labels)
        return np.array([*(label in wanted for label in column.labels), np.nan])[column.codes], None

    def gap(self, name: str) -> Pair:
        return is_missing(unfilled(self.batch).column(name)).astype(np.float64), None

    def alike(self, first: str, second: str) -> Pair:
        left, right = self.batch.coded(first), self.batch.coded(second)
        places = {label: code for code, label in enumerate(right.labels)}
        recoded = np.array([*(places.get(label, -1) for label in left.labels), -1])[left.codes]
        return np.where((left.codes < 0) | (right.codes < 0), np.nan, recoded == right.codes), None

    def basis_columns(self, call: BasisCall) -> list[Pair]:
        if self.precise and call.basis.is_factor:
            return replace(self, precise=False).basis_columns(call)
        if type(call.basis).columns is Basis.columns:
            return super().basis_columns(call)
        columns = call.basis.columns(self.argument(call), self.states.get(call.key, {}))
        return [(np.asarray(column, np.float64), None) for column in columns]

    def argument(self, call: BasisCall) -> Array:
        x = self.value(call.args[0])[0]
        return np.asarray(x) if np.ndim(x) else np.full(self.batch.size, x)

    def column(self, name: str) -> Pair:
        column = self.batch.column(name)
        if isinstance(column, Coded):
            return self._zero_or_one(name, column), None
        if column.dtype.kind == "M":
            days = column.astype("datetime64[D]")
            whole = np.where(np.isnat(column), np.nan, days.view(np.int64))
            day = np.timedelta64(1, "D").astype((column - days).dtype).astype(np.float64)
            ticks = (column - days).view(np.int64).astype(np.float64)
            return self.combine("+", (whole, None), self.combine("/", (ticks, None), (day, None)))
        return column.astype(np.float64, copy=False), None

    def _zero_or_one(self, name: str, column: Coded) -> Array:
        values = np.array([*(_ZERO_OR_ONE.get(label.lower(), -1.0) for label in column.labels), np.nan])
        values = values[column.codes]
        if (is_text := values < 0).any():
            row = int(is_text.argmax())
            raise RowError(
                f"Column {name!r} holds text ({column.labels[column.codes[row]][:40]!r} in {{row}}), but the "
                "response, and anything inside a function, must be a number. Choose a numeric column.",
                self.batch.start + row,
            )
        return values
