"""The values of numeric variables on a batch.

Values are pairs of a high and a low word. The low word is None unless `precise` asks for it and the
arithmetic produced one: the powers in a raw polynomial lose half their digits without it.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array, Batch, Coded
from fitline.errors import RowError
from fitline.formula.basis import State
from fitline.formula.syntax import Node
from fitline.formula.variables import ELEMENTARY, MAX_DEGREE, Numeric, canonical, constant
from fitline.numerics import wide
from fitline.numerics.wide import Pair

_PLAIN = {"+": operator.add, "*": operator.mul, "/": operator.truediv}
_PRECISE = {"+": wide.pair_sum, "*": wide.pair_product, "/": wide.pair_quotient}
_ZERO_OR_ONE = {"false": 0.0, "true": 1.0}


def _negated(value: Pair) -> Pair:
    return -value[0], None if value[1] is None else -value[1]


@dataclass(frozen=True)
class Evaluator:
    batch: Batch
    states: Mapping[str, State]
    precise: bool = False

    def combine(self, sign: str, left: Pair, right: Pair) -> Pair:
        if sign == "-":
            sign, right = "+", _negated(right)
        plain = _PLAIN[sign](left[0], right[0])
        if not self.precise:
            return plain, None
        high, low = _PRECISE[sign](*((word, 0.0 if rest is None else rest) for word, rest in (left, right)))
        # Near overflow the low word breaks down before the value does.
        sound = np.isfinite(high)
        return (high, low) if sound.all() else (np.where(sound, high, plain), np.where(sound, low, 0.0))

    def columns(self, variable: Numeric) -> list[Pair]:
        value = self.value(variable.node)
        if variable.degree is None:
            return [value]
        if variable.raw:
            powers = [value]
            while len(powers) < variable.degree:
                powers.append(self.combine("*", powers[-1], value))
            return powers
        spread = self.states[canonical(variable.node)]
        standard = self._standardised(value, spread)
        basis: list[Pair] = [(0.0, None), (1 / spread["norms"][0], None)]
        for order in range(variable.degree):
            raised = self.combine(
                "*", self.combine("-", standard, (spread["centres"][order], None)), basis[-1]
            )
            raised = self.combine("-", raised, self.combine("*", basis[-2], (spread["norms"][order], None)))
            basis.append(self.combine("/", raised, (spread["norms"][order + 1], None)))
        return basis[2:]

    def _standardised(self, value: Pair, spread: State) -> Pair:
        return self.combine("/", self.combine("-", value, (spread["mean"], None)), (spread["sd"], None))

    def value(self, node: Node) -> Pair:
        if node.op == "name":
            return self._column(node.value)
        if node.op == "number":
            return np.float64(node.value), None
        result = self.value(node.args[0])
        if node.op == "negate":
            return _negated(result)
        if node.op == "power":
            return self._power(result, node.args[1])
        if node.op == "chain":
            for sign, operand in zip(node.value[1:], node.args[1:], strict=True):
                result = self.combine(sign, result, self.value(operand))
            return result
        if node.value in ELEMENTARY:
            return ELEMENTARY[node.value](result[0]), None
        spread = self.states[canonical(node.args[0])]
        if node.value == "center":
            return self.combine("-", result, (spread["mean"], None))
        return self._standardised(result, spread)

    def _power(self, base: Pair, exponent: Node) -> Pair:
        order = constant(exponent)
        if order is None or not order.is_integer() or not 1 <= abs(order) <= MAX_DEGREE:
            return np.power(base[0], self.value(exponent)[0]), None
        result = base
        for _ in range(abs(int(order)) - 1):
            result = self.combine("*", result, base)
        return result if order > 0 else self.combine("/", (1.0, None), result)

    def _column(self, name: str) -> Pair:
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
