"""A design's columns as exact polynomials, to see how they move when centres and scales are learned anew."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Generic, TypeAlias, TypeVar

from fitline.errors import FitlineError
from fitline.formula.basis import State
from fitline.formula.syntax import Node
from fitline.formula.variables import MAX_DEGREE, Numeric, canonical, constant, walk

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


def learns(node: Node) -> bool:
    return any(inner.op == "call" and inner.value in ("center", "scale") for inner in walk(node))


def moved_error(label: str, remedy: str) -> FitlineError:
    return FitlineError(
        f"The fit cannot be updated exactly: new rows move the centre inside {label}, and what that does to "
        f"the old rows cannot be told from their sums. {remedy}"
    )


def expression(node: Node, spreads: Mapping[str, State]) -> Polynomial:
    if (number := constant(node)) is not None:
        return combination([(number, ONE)])
    order = constant(node.args[1]) if node.op == "power" else None
    if order is not None and order.is_integer() and 1 <= order <= MAX_DEGREE:
        return reduce(product, [expression(node.args[0], spreads)] * int(order))
    if not learns(node):
        return {(canonical(node),): Fraction(1)}
    result = expression(node.args[0], spreads)
    if node.op == "negate":
        return combination([(-1, result)])
    if node.op == "call" and node.value in ("center", "scale"):
        return _standard(result, spreads[canonical(node.args[0])], divided=node.value == "scale")
    refusal = moved_error(node.text, "Write the centre as a number, or fit all the rows again.")
    if node.op != "chain":
        raise refusal
    for sign, operand in zip(node.value[1:], node.args[1:], strict=True):
        other = expression(operand, spreads)
        if sign in "+-":
            result = combination([(1, result), (1 if sign == "+" else -1, other)])
        elif sign == "*":
            result = product(result, other)
        elif other.keys() == {()}:
            result = combination([(1 / other[()], result)])
        elif learns(operand):
            raise refusal
        else:
            result = product(result, {(f"1/{canonical(operand)}",): Fraction(1)})
    return result


def _standard(value: Polynomial, spread: State, divided: bool = True) -> Polynomial:
    factor = 1 / Fraction(spread["sd"]) if divided else Fraction(1)
    return combination([(factor, value), (-factor * Fraction(spread["mean"]), ONE)])


def columns(variable: Numeric, spreads: Mapping[str, State]) -> list[Polynomial]:
    """What `Evaluator.columns` computes."""
    value = expression(variable.node, spreads)
    if variable.degree is None or variable.raw:
        return [reduce(product, [value] * power) for power in range(1, (variable.degree or 1) + 1)]
    spread = spreads[canonical(variable.node)]
    standard, norms = _standard(value, spread), list(map(Fraction, spread["norms"]))
    basis = [{}, combination([(1 / spread["norms"][0], ONE)])]  # Rounded, as it is when rows are evaluated.
    for order in range(variable.degree):
        raised = product(standard, basis[-1])
        parts = [
            (Fraction(1), raised),
            (-Fraction(spread["centres"][order]), basis[-1]),
            (-norms[order], basis[-2]),
        ]
        basis.append(combination((factor / norms[order + 1], part) for factor, part in parts))
    return basis[2:]


class Span(Generic[Key]):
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
