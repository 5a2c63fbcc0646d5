"""A variable's exact derivative by one column, carried beside its value."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fitline.data.batch import Batch
from fitline.formula.basis import State
from fitline.formula.evaluate import Arithmetic, Evaluator
from fitline.formula.syntax import Node
from fitline.records import record

Dual = tuple[Any, Any]
"""A value and its derivative, which is None if it is zero everywhere."""

DERIVATIVES: dict[str, Callable[[Any], Any]] = {
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "exp": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "asinh": lambda x: 1 / np.hypot(1, x),
}
_PARTIALS: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    "+": (np.add, lambda a, b: 1.0, lambda a, b: 1.0),
    "-": (np.subtract, lambda a, b: 1.0, lambda a, b: -1.0),
    "*": (np.multiply, lambda a, b: b, lambda a, b: a),
    "/": (np.divide, lambda a, b: 1 / b, lambda a, b: -a / b / b),
    "^": (np.power, lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a)),
}


def chain_rule(sign: str, left: Dual, right: Dual) -> Dual:
    operation, *partials = _PARTIALS[sign]
    parts = [
        partial(left[0], right[0]) * slope
        for partial, (_, slope) in zip(partials, (left, right), strict=True)
        if slope is not None
    ]
    return operation(left[0], right[0]), sum(parts[1:], parts[0]) if parts else None


@record
class Differentiator(Arithmetic[Dual]):
    batch: Batch
    states: Mapping[str, State]
    name: str

    def number(self, value: float) -> Dual:
        return np.float64(value), None

    def column(self, name: str) -> Dual:
        return Evaluator(self.batch, self.states).column(name)[0], np.float64(
            1
        ) if name == self.name else None

    def condition(self, node: Node) -> Dual:
        return Evaluator(self.batch, self.states).value(node)[0], None

    def combine(self, sign: str, left: Dual, right: Dual) -> Dual:
        if sign in _PARTIALS:
            return chain_rule(sign, left, right)
        # A comparison is flat between its jumps.
        return Evaluator(self.batch, self.states).combine(sign, (left[0], None), (right[0], None))[0], None

    def call(self, name: str, value: Dual) -> Dual:
        x, slope = value
        if name == "negate":
            return -x, None if slope is None else -slope
        result = Evaluator(self.batch, self.states).call(name, (x, None))[0]
        return result, None if slope is None or name not in DERIVATIVES else DERIVATIVES[name](x) * slope
