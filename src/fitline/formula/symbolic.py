"""A design's columns as exact polynomials, to see how they move when its states are learned anew."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Generic, TypeAlias, TypeVar

from fitline.errors import FitlineError
from fitline.formula.basis import Basis, State
from fitline.formula.evaluate import Arithmetic
from fitline.formula.operand import MAX_DEGREE
from fitline.formula.syntax import Node
from fitline.formula.variables import BasisCall, canonical, constant, learners
from fitline.records import record

Key = TypeVar("Key")
Monomial: TypeAlias = tuple[str, ...]
"""Expressions that learn nothing, sorted, each as often as its power."""
Polynomial: TypeAlias = dict[Monomial, Fraction]

ONE: Polynomial = {(): Fraction(1)}
_MOST_PRODUCTS = 100_000


def combination(parts: Iterable[tuple[Fraction | float, Mapping[Key, Fraction]]]) -> dict[Key, Fraction]:
    """The sum of sparse vectors, each times its factor."""
    total: dict[Key, Fraction] = defaultdict(Fraction)
    for factor, vector in parts:
        for key, value in vector.items():
            total[key] += Fraction(factor) * value
    return {key: value for key, value in total.items() if value}


def product(first: Polynomial, second: Polynomial) -> Polynomial:
    if len(first) * len(second) > _MOST_PRODUCTS:
        raise FitlineError(
            "The formula's centred terms expand too far to be updated. Fit all the rows again."
        )
    return combination(
        (factor, {tuple(sorted(left + right)): value for right, value in second.items()})
        for left, factor in first.items()
    )


def moved_error(label: str, remedy: str = "Write the centre as a number") -> FitlineError:
    return FitlineError(
        f"The fit cannot be updated exactly: new rows move the centre inside {label}, and what that does to "
        f"the old rows cannot be told from their sums. {remedy}, or fit all the rows again."
    )


@record
class ExactArithmetic(Arithmetic[Polynomial]):
    """What learns nothing is one unknown, unless it is a power. `label` names the whole in a refusal."""

    states: Mapping[str, State]
    label: str

    def number(self, value: float) -> Polynomial:
        return combination([(value, ONE)]) if math.isfinite(value) else self.column(repr(value))

    def column(self, name: str) -> Polynomial:
        return {(name,): Fraction(1)}

    def combine(self, sign: str, left: Polynomial, right: Polynomial) -> Polynomial:
        if sign in "+-":
            return combination([(1, left), (1 if sign == "+" else -1, right)])
        if sign == "*":
            return product(left, right)
        if sign != "/" or len(right) != 1:
            raise moved_error(self.label)
        ((monomial, factor),) = right.items()
        return product(left, {tuple(f"1/{name}" for name in monomial): 1 / factor})

    def call(self, name: str, value: Polynomial) -> Polynomial:
        if name != "negate":
            raise moved_error(self.label)
        return combination([(-1, value)])

    def basis_columns(self, call: BasisCall) -> list[Polynomial]:
        opaque = type(call.basis).columns is not Basis.columns and not learners(call.args[0])
        if call.basis.polynomial or (learners(call) and not opaque):
            return super().basis_columns(call)
        name = f"{call.key}{self.states.get(call.key, '')}"
        return [self.column(f"{name}[{place}]") for place in range(call.basis.width or 1)]

    def value(self, node: Node) -> Polynomial:
        is_power = node.op == "power" and constant(node.args[1]) in range(1, MAX_DEGREE + 1)
        if is_power or constant(node) is not None or learners(node):
            return super().value(node)
        return self.column(canonical(node))


class PolynomialSpan(Generic[Key]):
    """All the combinations of some named polynomials. Where they repeat one another, earlier ones win."""

    def __init__(self, members: Sequence[tuple[Key, Polynomial]]) -> None:
        self._by_leading: dict[Monomial, tuple[Polynomial, dict[Key, Fraction]]] = {}
        for key, member in members:
            rest, used = self._reduced(member)
            if rest:
                self._by_leading[_leading(rest)] = rest, combination([(1, {key: Fraction(1)}), (-1, used)])

    def express(self, target: Polynomial) -> dict[Key, Fraction] | None:
        """The members' factors that add up to `target`, or None if none do."""
        rest, used = self._reduced(target)
        return None if rest else used

    def _reduced(self, rest: Polynomial) -> tuple[Polynomial, dict[Key, Fraction]]:
        used: dict[Key, Fraction] = {}
        while rest and (leading := _leading(rest)) in self._by_leading:
            member, makings = self._by_leading[leading]
            factor = rest[leading] / member[leading]
            rest, used = (
                combination([(1, rest), (-factor, member)]),
                combination([(1, used), (factor, makings)]),
            )
        return rest, used


def _leading(polynomial: Polynomial) -> Monomial:
    return max(polynomial, key=lambda monomial: (len(monomial), monomial))
