"""A formula as text that is easy to change, and the values of any such text on a search's rows."""

from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError
from fitline.formula.basis import State
from fitline.formula.design import factor_column
from fitline.formula.evaluate import Evaluator
from fitline.formula.filled import unfilled
from fitline.formula.inverse import invert
from fitline.formula.lags import lag_named
from fitline.formula.learn import learn_in_passes
from fitline.formula.selection import Selection
from fitline.formula.submodel import written
from fitline.formula.syntax import quote
from fitline.formula.terms import Terms, terms_with_kinds
from fitline.formula.variables import Factor, Numeric, Variable
from fitline.search.rows import SearchRows

_MOST_SWEEPS = 30

Product = tuple[str, ...]
"""A term: its variables, as a formula writes them."""


def spelt(variable: Variable) -> str:
    name = variable.plain if isinstance(variable, Numeric) else None if variable.text else variable.column
    return quoted(name) if name else written(variable)


def quoted(name: str) -> str:
    """lag(x) is a column's name here, but a call to the user."""
    return name if lag_named(name) else quote(name)


@dataclass(frozen=True)
class Draft:
    response: str
    terms: tuple[Product, ...]

    @classmethod
    def of(cls, terms: Terms) -> "Draft":
        return cls(spelt(terms.response), tuple(tuple(map(spelt, term.variables)) for term in terms.terms))

    def formula(self, start: Terms) -> str:
        """With the offsets, intercept and absorbed factors of `start`."""
        right = " + ".join([*map(":".join, self.terms), *(one.label for one in start.offsets)]) or "1"
        if start.absorbed:
            right += " | " + " + ".join(":".join(map(quote, names)) for names in start.absorbed)
        return f"{self.response} ~ {right}{'' if start.intercept or start.absorbed else ' - 1'}"


class Values(NamedTuple):
    """Columns (x rows) of numbers, repeated for each level of a factor and zero outside it."""

    numbers: Array | None
    codes: Array | None = None
    levels: int = 1

    @property
    def width(self) -> int:
        return self.levels * (1 if self.numbers is None else len(self.numbers))

    def times(self, other: "Values") -> "Values":
        a, b = self.numbers, other.numbers
        numbers = b if a is None else a if b is None else (a[:, None] * b).reshape(-1, a.shape[1])
        if self.codes is None or other.codes is None:
            return Values(
                numbers, other.codes if self.codes is None else self.codes, self.levels * other.levels
            )
        cells, codes = np.unique(self.codes * other.levels + other.codes, return_inverse=True)
        return Values(numbers, codes, len(cells))

    def dense(self) -> Array:
        if self.codes is None:
            assert self.numbers is not None
            return self.numbers
        full = np.zeros((self.width // self.levels, self.levels, len(self.codes)))
        full[:, self.codes, np.arange(len(self.codes))] = 1.0 if self.numbers is None else self.numbers
        return full.reshape(self.width, -1)


def _demean(column: Array, factors: list[Array], weights: Array) -> None:
    """In place, by each factor in turn, to the few digits that comparing errors needs."""
    size, totals = column @ column, [np.bincount(codes, weights) for codes in factors]
    for _ in range(_MOST_SWEEPS if len(factors) > 1 else 1):
        before = column.copy()
        for codes, total in zip(factors, totals, strict=True):
            column -= (np.bincount(codes, weights * column) / total)[codes]
        if (before - column) @ (before - column) <= 1e-8 * (column @ column):
            break
    if column @ column < 1e-14 * size:
        column[:] = 0


class Columns:
    """Knots and the like are learned without the final rows."""

    def __init__(self, rows: SearchRows, start: Terms) -> None:
        self.rows, self.start = rows, start
        self._states: dict[str, State] = {}
        self._parsed = lru_cache(maxsize=None)(lambda formula: terms_with_kinds(formula, rows.kinds))
        self.values = lru_cache(maxsize=160)(self._values)
        self.response = lru_cache(maxsize=None)(self._response)
        self.counts = lru_cache(maxsize=None)(self._counts)
        offsets = (self._numbers(start, one)[0] for one in start.offsets)
        self.offset = sum(offsets, np.zeros(rows.batch.size))
        self.absorbed = tuple(tuple(f"factor({quote(name)})" for name in names) for names in start.absorbed)
        self._effects: list[list[Array]] = []
        """For the folds' rows and then the final ones, the codes of each factor that is taken out."""
        if rows.demeaned:
            self._sides = slice(rows.choosing), slice(rows.choosing, None)
            factors = [self.product(term).codes for term in self.absorbed]
            self._effects = [
                [np.unique(codes[side], return_inverse=True)[1] for codes in factors if codes is not None]
                for side in self._sides
            ]
            self.absorbed = ()
        self.effect_count = sum(int(codes.max()) for codes in self._effects[0]) if self._effects else 0
        self.has_constant = start.intercept or bool(start.absorbed)
        try:
            self.observed = self.undone(text := spelt(start.response), self.response(text), True)
            self.unit = start.response.columns[0]
        except FitlineError:
            self.observed, self.unit = self.response(text), start.response.label

    def variable(self, text: str) -> Variable:
        return self._parsed(f"`(response)` ~ {text}").variables[0]

    def _learned(self, terms: Terms) -> dict[str, State]:
        if any(call.key not in self._states for call in terms.learners):
            batch = self.rows.batch.cut(0, self.rows.choosing)
            self._states |= learn_in_passes(
                replace(terms, kinds={}),
                Selection(),
                lambda work: replace(work, factors=())(batch),
                lambda _: None,
            )[1]
        return self._states

    def _numbers(self, terms: Terms, variable: Numeric) -> Array:
        with np.errstate(all="ignore"):
            pairs = Evaluator(self.rows.batch, self._learned(terms)).columns(variable)
        if not np.isfinite(numbers := np.array([high for high, _ in pairs], np.float64)).all():
            raise FitlineError(
                f"{variable.label} is undefined in some held-out rows. Leave them out with where=."
            )
        return numbers

    def _values(self, text: str) -> Values:
        terms = self._parsed(f"`(response)` ~ {text}")
        if isinstance(variable := terms.variables[0], Factor):
            batch = self.rows.batch if variable.source else unfilled(self.rows.batch)  # Gaps are a level.
            coded = factor_column(terms, self._learned(terms), batch, variable.column, None)
            levels, codes = np.unique(coded.codes, return_inverse=True)
            return Values(None, codes, len(levels))
        numbers = self._numbers(terms, variable)
        return Values(numbers / np.maximum(np.abs(numbers).max(axis=1, keepdims=True), 1e-300))

    def _counts(self, name: str) -> tuple[Array, bool]:
        """How many rows have each value of a column, and whether all its values are whole."""
        values, counts = np.unique(self.rows.batch.numbers(name)[: self.rows.choosing], return_counts=True)
        return counts, values.dtype.kind != "M" and bool((values == np.floor(values)).all())

    def needed_by(self, draft: Draft) -> dict[Product, set[Product]]:
        """For each term, the interactions that hold it; for a mark of gaps, all the terms of its column."""
        behind = {term: {c for text in term for c in self.variable(text).columns} for term in draft.terms}
        wider = [term for term in draft.terms if len(term) > 1]
        return {
            a: {b for b in draft.terms if b != a and behind[a] <= behind[b]}
            if self.is_mark(a)
            else {b for b in wider if len(b) > len(a) and behind[a] <= behind[b]}
            for a in draft.terms
        }

    def is_mark(self, term: Product) -> bool:
        """Whether it is missing(x), which comes and goes with x when gaps are filled."""
        one = self.variable(term[0])
        return len(term) == 1 and isinstance(one, Numeric) and one.node.op == "missing"

    def product(self, term: Product) -> Values:
        return reduce(Values.times, map(self.values, term))

    def dense(self, term: Product) -> Array:
        """Columns of like size that span the term. With every level kept, an unseen one is average."""
        values = self.product(term)
        if (numbers := values.numbers) is not None:
            known = slice(self.rows.choosing)
            if self.has_constant and values.codes is None:
                numbers = numbers - numbers[:, known].mean(axis=1, keepdims=True)
            sizes = np.sqrt(np.mean(numbers[:, known] ** 2, axis=1, keepdims=True))
            values = values._replace(numbers=numbers / np.where(sizes > 1e-14, sizes, 1.0))
        return self.within(values.dense())

    def within(self, columns: Array) -> Array:
        """Less any effects that are taken out. The final rows have their own, and so stay apart."""
        if not self._effects:
            return columns
        left = columns.copy()
        for side, factors in zip(self._sides, self._effects, strict=True):
            if left[:, side].size:
                for column in left[:, side]:
                    _demean(column, factors, self.rows.weights[side])
        return left

    def _response(self, text: str) -> Array:
        terms = self._parsed(f"{text} ~ 1")
        return np.asarray(self._numbers(terms, terms.response)[0])

    def undone(self, text: str, values: Array, must: bool = False) -> Array:
        """From the scale of this response to its column's own, where there is one."""
        response = self._parsed(f"{text} ~ 1").response
        if response.plain or not (must or self.unit == response.columns[0]):
            return values
        name = response.columns[0]
        column = self.rows.batch.column(name)
        if isinstance(column, np.ndarray) and column.dtype.kind != "M":
            column = np.array([column.min(), column.max()], np.float64)
            return invert(response, Evaluator(Batch(0, 2, {name: column}), self._states), values)[0]
        raise FitlineError(f"{name} holds no numbers.")
