"""Undoing an expression of one column, on the branch where the fitted values lie."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.evaluate import Evaluator
from fitline.formula.syntax import Node
from fitline.formula.variables import BasisCall, Numeric, walk

Step = Callable[[Array], tuple[Array, Array | float, Array | bool]]
"""From a function's values: its arguments, their derivatives, and whether it takes those values at all.

For a value that it never takes, the argument is the nearest end of the branch.
"""

_LOGARITHMS = {"log": 1.0, "log2": np.log(2), "log10": np.log(10)}


def invert(variable: Numeric, ends: Evaluator, values: Array) -> tuple[Array, Array, Array]:
    """The whole variable as one `Step`. `ends` evaluates on the column's least and greatest fitted value."""
    node, slopes, reached = variable.node, np.ones(values.shape), np.ones(values.shape, bool)
    refusal = FitlineError(
        f"{variable.label} cannot be turned back into one value of one column. "
        "Make it a column of its own, and fit on that."
    )
    if variable.call or _names(node) != 1:
        raise refusal
    with np.errstate(all="ignore"):
        while node.op != "name":
            place = next(place for place, arg in enumerate(node.args) if _names(arg))
            if (step := _step(node, place, ends)) is None:
                raise refusal
            values, slope, taken = step(values)
            node, slopes, reached = node.args[place], slopes * slope, reached & taken
    return values, slopes, reached


def _names(node: Node) -> int:
    return sum(one.op == "name" for one in walk(node))


def value_with(ends: Evaluator, node: Node, place: int, number: str) -> float:
    """Of a node whose one varying argument, at `place`, is replaced by `number`."""
    args = (*node.args[:place], Node("number", number), *node.args[place + 1 :])
    return float(ends.value(replace(node, args=args))[0])


def _step(node: Node, place: int, ends: Evaluator) -> Step | None:
    at = partial(value_with, ends, node, place)
    if isinstance(node, BasisCall):
        return lambda values: (*node.basis.inverse(values, ends.states.get(node.key, {})), True)
    inner = ends.value(node.args[place])[0]
    match node.op, node.value:
        case "negate", _:
            return _linear(0.0, -1.0)
        case "chain", signs if signs[1] in "+-":
            return _linear(at("0"), -1.0 if signs[place] == "-" else 1.0)
        case "chain", signs:
            return _power(at("1"), -1.0, inner) if signs[place] == "/" else _linear(0.0, at("1"))
        case "power", _:
            if place:
                return _exponential(np.log(at("1")))
            return _power(1.0, float(ends.value(node.args[1])[0]), inner)
        case "call", name if name in _LOGARITHMS:
            rate = _LOGARITHMS[name]
            return lambda values: (np.exp(rate * values), rate * np.exp(rate * values), True)
        case "call", "log1p":
            return lambda values: (np.expm1(values), np.exp(values), True)
        case "call", "asinh":
            return lambda values: (np.sinh(values), np.cosh(values), True)
        case "call", "exp":
            return _exponential(1.0)
        case "call", "sqrt":
            return _power(1.0, 0.5, inner)
    return None


def _linear(offset: float, factor: float) -> Step:
    return lambda values: ((values - offset) / factor, 1 / factor, True)


def _exponential(rate: float) -> Step:
    return lambda values: (np.log(np.maximum(values, 0)) / rate, 1 / (rate * values), values > 0)


def _power(factor: float, order: float, inner: Array) -> Step | None:
    odd = order > 0 and order % 2 == 1
    if not odd and inner.min() < 0 < inner.max():
        return None
    side = -1.0 if inner.min() < 0 else 1.0

    def step(values: Array) -> tuple[Array, Array, Array | bool]:
        sizes = values / (factor * side**order)
        taken = odd or (sizes >= 0 if order > 0 else sizes > 0)
        signs = side * (np.sign(sizes) if odd else 1.0)
        sizes = np.where(taken, np.abs(sizes), 0.0)
        return signs * sizes ** (1 / order), sizes ** (1 / order - 1) / (order * factor), taken

    return step
