"""Undoing an expression of one column, on the branch where the fitted values lie."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.evaluate import Evaluator
from fitline.formula.operand import Operand
from fitline.formula.syntax import Node
from fitline.formula.variables import BasisCall, Numeric, walk

LOGARITHMS = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}


class Step(NamedTuple):
    """The undoing of one function."""

    exact: Callable[[Array], tuple[Array, Array | float, Array | bool]]
    """From its values: its arguments, their derivatives, and whether it takes those values at all.

    For a value that it never takes, the argument is the nearest end of the branch.
    """
    written: Callable[[Any], Any] | None
    """Its argument alone, in what an `Operand` takes, where that can be written."""


def steps(variable: Numeric, ends: Evaluator) -> Iterator[Step]:
    """From the outside in. `ends` evaluates on the column's least and greatest fitted value."""
    node = variable.node
    while node.op != "name" or variable.call:
        places = [place for place, arg in enumerate(node.args) if _names(arg)]
        if variable.call or _names(node) != 1 or (step := _step(node, places[0], ends)) is None:
            raise FitlineError(
                f"{variable.label} cannot be turned back into one value of one column. "
                "Make it a column of its own, and fit on that."
            )
        yield step
        node = node.args[places[0]]


def invert(variable: Numeric, ends: Evaluator, values: Array) -> tuple[Array, Array, Array]:
    """As `Step.exact`, for the whole variable."""
    slopes, reached = np.ones(values.shape), np.ones(values.shape, bool)
    with np.errstate(all="ignore"):
        for step in steps(variable, ends):
            values, slope, taken = step.exact(values)
            slopes, reached = slopes * slope, reached & taken
    return values, slopes, reached


def _names(node: Node) -> int:
    return sum(one.op == "name" for one in walk(node))


def _value_with(ends: Evaluator, node: Node, place: int, number: str) -> float:
    """Of a node whose one varying argument, at `place`, is replaced by `number`."""
    args = (*node.args[:place], Node("number", number), *node.args[place + 1 :])
    return float(ends.value(replace(node, args=args))[0])


def _step(node: Node, place: int, ends: Evaluator) -> Step | None:
    at = partial(_value_with, ends, node, place)
    if isinstance(node, BasisCall):
        inverse = partial(node.basis.inverse, state=ends.states.get(node.key, {}))
        return Step(lambda values: (*inverse(values), True), lambda y: inverse(y)[0])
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
        case "call", name if name in LOGARITHMS:
            return _logarithm(LOGARITHMS[name])
        case "call", "log1p":
            return Step(lambda values: (np.expm1(values), np.exp(values), True), lambda y: np.exp(y) - 1)
        case "call", "asinh":
            return Step(
                lambda values: (np.sinh(values), np.cosh(values), True),
                lambda y: Operand(y.arithmetic.call("sinh", y.value), y.arithmetic),
            )
        case "call", "exp":
            return _exponential(1.0)
        case "call", "sqrt":
            return _power(1.0, 0.5, inner)
    return None


def _linear(offset: float, factor: float) -> Step:
    """There is an offset only where the factor is 1 or -1."""
    return Step(
        lambda values: ((values - offset) / factor, 1 / factor, True),
        lambda y: y - offset if factor == 1 else offset - y if factor == -1 else y / factor,
    )


def _logarithm(rate: float) -> Step:
    return Step(
        lambda values: (np.exp(rate * values), rate * np.exp(rate * values), True),
        lambda y: np.exp(y if rate == 1 else y * rate),
    )


def _exponential(rate: float) -> Step:
    return Step(
        lambda values: (np.log(np.maximum(values, 0)) / rate, 1 / (rate * values), values > 0),
        lambda y: np.log(y) if rate == 1 else np.log(y) / rate,
    )


def _power(factor: float, order: float, inner: Array) -> Step | None:
    odd = order > 0 and order % 2 == 1
    if not odd and inner.min() < 0 < inner.max():
        return None
    side = -1.0 if inner.min() < 0 else 1.0

    def exact(values: Array) -> tuple[Array, Array, Array | bool]:
        sizes = values / (factor * side**order)
        taken = odd or (sizes >= 0 if order > 0 else sizes > 0)
        signs = side * (np.sign(sizes) if odd else 1.0)
        sizes = np.where(taken, np.abs(sizes), 0.0)
        return signs * sizes ** (1 / order), sizes ** (1 / order - 1) / (order * factor), taken

    if order == -1:  # Past zero it has no value on the fitted side.
        return Step(exact, lambda y: factor / (y * (y > 0 if factor * side > 0 else y < 0)))
    return Step(exact, (lambda y: (y * (y > 0)) ** (1 / order)) if side > 0 else None)
