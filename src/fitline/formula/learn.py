"""The passes in which a formula learns its levels, centres and polynomials from the rows it will fit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table
from fitline.errors import FitlineError, listing, suggestion
from fitline.formula.basis import State
from fitline.formula.design import Design, as_coded, check_finite
from fitline.formula.evaluate import Evaluator
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node, quote
from fitline.formula.terms import Terms
from fitline.formula.variables import Factor, Numeric, Variable, canonical, walk

MAX_COLUMNS = 10_000
MAX_LEVELS = 100_000
"""The widest factor does not count towards MAX_COLUMNS, since its block of the moments is diagonal."""


@dataclass(frozen=True)
class Seen:
    count: float
    levels: dict[str, set[str]]
    spreads: dict[str, tuple[float, float]]
    """Mean, and sum of squares about it."""
    triangles: dict[str, Array]
    """R of the QR factorisation of the standardised powers."""

    def __add__(self, other: "Seen") -> "Seen":
        if not self.count or not other.count:
            return self if self.count else other
        count = self.count + other.count
        spreads = {}
        for key, (mean, squares) in self.spreads.items():
            step = other.spreads[key][0] - mean
            between = step * step * self.count * other.count / count
            spreads[key] = (mean + step * other.count / count, squares + other.spreads[key][1] + between)
        levels = {name: _limited(name, seen | other.levels[name]) for name, seen in self.levels.items()}
        triangles = {
            key: _triangle(np.vstack([r, other.triangles[key]])) for key, r in self.triangles.items()
        }
        return Seen(count, levels, spreads, triangles)


def _triangle(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _limited(name: str, levels: set[str]) -> set[str]:
    if len(levels) > MAX_LEVELS:
        raise FitlineError(
            f"Column {name!r} has more than {MAX_LEVELS:,} levels, the limit for a factor. "
            f"If it is an ID, leave it out: write - {quote(name)}."
        )
    return levels


@dataclass(frozen=True)
class Lesson:
    """What one pass is to learn."""

    terms: Terms
    selection: Selection
    known: Mapping[str, State]
    factors: Sequence[str]
    spreads: Mapping[str, Node]
    polynomials: Mapping[str, tuple[Node, int]]

    def __call__(self, batch: Batch) -> Seen:
        rows = self.selection.choose(batch, self.terms.kinds).rows
        picked = slice(None) if rows is None else rows
        repeats = None
        if self.selection.frequency and self.selection.weights is not None:
            repeats = batch.numbers(self.selection.weights)[picked].astype(np.float64)
        count = float((batch.size if rows is None else len(rows)) if repeats is None else repeats.sum())
        seen = Seen(count, {}, {}, {})
        if not count:
            return seen

        def values(node: Node) -> Array:
            result = np.broadcast_to(Evaluator(batch, self.known).value(node)[0], batch.size)
            check_finite(node.text, result, batch, rows)
            return result[picked]

        for name in self.factors:
            column = as_coded(batch, name)
            used = np.flatnonzero(np.bincount(column.codes[picked])).tolist()
            seen.levels[name] = _limited(name, {column.labels[code] for code in used})
        with np.errstate(all="ignore"):
            for key, node in self.spreads.items():
                x = values(node)
                mean = float(x[0] + np.average(x - x[0], weights=repeats))
                seen.spreads[key] = (mean, count * float(np.average((x - mean) ** 2, weights=repeats)))
            for key, (node, degree) in self.polynomials.items():
                powers = np.vander(
                    (values(node) - self.known[key]["mean"]) / self.known[key]["sd"], degree + 1, True
                )
                seen.triangles[key] = _triangle(
                    powers if repeats is None else powers * np.sqrt(repeats)[:, None]
                )
        return seen


def _recurrence(spread: State, triangle: Array, node: Node) -> State:
    lengths = np.abs(np.diag(triangle))
    degree = triangle.shape[1] - 1
    if len(lengths) <= degree or (lengths < 1e-13 * np.linalg.norm(triangle, axis=0)).any():
        raise FitlineError(f"{node.text} has too few distinct values for degree {degree}. Lower the degree.")
    centres = np.diff(np.diag(triangle, 1) / np.diag(triangle)[:-1], prepend=0.0)
    norms = [float(lengths[0]), *(lengths[1:] / lengths[:-1]).tolist()]
    return {**spread, "centres": centres.tolist(), "norms": norms}


def ordered_levels(levels: Iterable[str], declared: Sequence[str] | None = None) -> tuple[str, ...]:
    """In the declared order; else by value if all are numbers; else sorted."""
    ordered = sorted(levels)
    if declared is not None:
        places = {level: place for place, level in enumerate(declared)}
        return tuple(sorted(ordered, key=lambda level: places.get(level, len(places))))
    try:
        return tuple(sorted(ordered, key=float))
    except ValueError:
        return tuple(ordered)


def _learners(node: Node) -> list[Node]:
    return [inner for inner in walk(node) if inner.op == "call" and inner.value in ("center", "scale")]


@lru_cache(maxsize=32)
def _unlearned(terms: Terms) -> Design | None:
    """The design, if there is nothing to learn."""
    if terms.factors or any(_learners(v.node) or (v.degree and not v.raw) for v in terms.numerics):
        return None
    return checked_design(terms, {}, {})


def learn(terms: Terms, table: Table, selection: Selection) -> Design:
    """The design of `terms` on the selected rows. It takes no pass if they are plain numbers."""
    if design := _unlearned(terms):
        return design
    calls = [call for variable in terms.numerics for call in _learners(variable.node)]
    orthogonal = sorted((v for v in terms.numerics if v.degree and not v.raw), key=lambda v: v.degree or 0)
    polynomials = {canonical(v.node): (v.node, v.degree or 0) for v in orthogonal}
    pending = {canonical(node): node for node in [*(c.args[0] for c in calls), *(v.node for v in orthogonal)]}
    divided = {canonical(call.args[0]) for call in calls if call.value == "scale"} | set(polynomials)
    factors = list(dict.fromkeys(factor.column for factor in terms.factors))
    spreads: dict[str, State] = {}
    levels: dict[str, tuple[str, ...]] = {}
    # Each pass learns whatever depends only on what is known, so nested calls take a pass a level.
    while factors or pending or polynomials:
        ready = {
            key: node
            for key, node in pending.items()
            if all(canonical(call.args[0]) in spreads for call in _learners(node))
        }
        lesson = Lesson(terms, selection, dict(spreads), factors, ready, {} if pending else polynomials)
        seen = table.reduce(selection.wanted(terms.kinds), lesson, Seen.__add__)
        if not seen.count:
            raise FitlineError("No row has all the model's columns filled in. Leave out the emptiest column.")
        for name, found in seen.levels.items():
            levels[name] = ordered_levels(found, table.declared_levels(table.resolve(name)))
            if len(found) > 5 and len(found) > 0.9 * seen.count and not selection.frequency:
                raise FitlineError(
                    f"Column {name!r} has {len(found):,} different values in {seen.count:,.0f} rows "
                    f"({listing(levels[name], 3)}), so it names the rows and cannot be a factor. "
                    f"Leave it out: write - {quote(name)}."
                )
        for key, (mean, squares) in seen.spreads.items():
            spreads[key] = {"mean": mean, "sd": math.sqrt(squares / max(seen.count - 1, 1))}
            node = pending.pop(key)
            if key in divided and not 0 < squares < math.inf:
                raise FitlineError(f"{node.text} has no spread for scale() or poly() to use. Leave it out.")
        for key, triangle in seen.triangles.items():
            spreads[key] = _recurrence(spreads[key], triangle, polynomials.pop(key)[0])
        factors = []
    return checked_design(terms, levels, spreads)


def relearned_states(design: Design, table: Table, selection: Selection) -> Design:
    """The design with the same levels, but with its states learned anew from the selected rows."""
    numerics = dict.fromkeys(design.terms.numerics[:-1])
    terms = tuple(replace(design.terms.terms[0], variables=(v,), contrasted=(False,)) for v in numerics)
    return replace(design, states=learn(replace(design.terms, terms=terms), table, selection).states)


def states_from_version_1(terms: Terms, spreads: Mapping[str, State]) -> dict[str, State]:
    """The states for `checked_design`, from the `spreads` of a version 1 model file."""
    return dict(spreads)


def span_is_learned(terms: Terms) -> bool:
    """Whether least squares would predict differently had center, scale or poly learned from other rows."""
    sets: set[frozenset[Variable]] = {frozenset(term.variables) for term in terms.terms} | (
        {frozenset()} if terms.intercept else set()
    )

    def learners(variable: Numeric) -> list[bool]:
        """For each call that learns, whether it is outermost."""
        calls = [
            node for node in walk(variable.node) if node.op == "call" and node.value in ("center", "scale")
        ]
        return [node is variable.node for node in calls] + [True] * bool(variable.degree and not variable.raw)

    return bool(learners(terms.response)) or any(
        not all(found) or any(members - {variable} not in sets for members in sets if variable in members)
        for variable in terms.numerics[:-1]
        if (found := learners(variable))
    )


def checked_design(
    terms: Terms, levels: Mapping[str, tuple[str, ...]], states: Mapping[str, State]
) -> Design:
    try:
        with np.errstate(all="ignore"):
            for v in terms.numerics if terms.learns else ():
                Evaluator(Batch(0, 1, dict.fromkeys(v.columns, np.ones(1))), states).columns(v)
    except (LookupError, TypeError, ValueError, ArithmeticError):
        raise FitlineError("What the formula learned is missing or damaged. Fit the model again.") from None
    for factor in terms.factors:
        if factor.reference is not None and factor.reference not in levels[factor.column]:
            raise FitlineError(
                f"Column {factor.column!r} has no level {factor.reference!r} in the rows used. "
                + suggestion(factor.reference, levels[factor.column])
            )
    _check_width(terms, levels, 10 * MAX_LEVELS)
    return Design(terms, levels, states)


def check_moments_fit(design: Design) -> None:
    """Raise if the design's cross-products would be too many."""
    if design.slot_count > MAX_COLUMNS:
        _check_width(design.terms, design.levels, MAX_COLUMNS)


def _check_width(terms: Terms, levels: Mapping[str, tuple[str, ...]], limit: int) -> None:
    columns, spared, widest = 0, 0, (1, "")
    for term in terms.terms:
        sizes = [len(levels[v.column]) if isinstance(v, Factor) else v.degree or 1 for v in term.variables]
        columns, widest = columns + math.prod(sizes), max(widest, (math.prod(sizes), term.label))
        if len(sizes) == 1 and isinstance(term.variables[0], Factor):
            spared = max(spared, sizes[0])
    if columns * (columns - spared) > limit**2:
        cause = f" {widest[1]} alone has {widest[0]:,}." if widest[0] > 1 else ""
        raise FitlineError(
            f"The model has {columns:,} design columns; the limit is {limit:,}.{cause} "
            "Use fewer terms, or merge rare levels."
        )
