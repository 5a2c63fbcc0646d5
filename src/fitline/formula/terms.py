"""The algebra of formulas: from a tree and a table's columns to an ordered list of terms."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from fitline.data.batch import Kind
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.absorbed import absorbed_factors
from fitline.formula.basis import BASES
from fitline.formula.binding import Binder
from fitline.formula.instruments import check_parts, instrument_columns
from fitline.formula.lags import with_lag_columns
from fitline.formula.slips import refuse_slips
from fitline.formula.syntax import Formula, Node, fail, parse, quote
from fitline.formula.variables import (
    BasisCall,
    Factor,
    Numeric,
    Variable,
    as_numeric,
    as_offset,
    as_variable,
    compared_levels,
    constant,
    learners,
    require_columns,
    walk,
)
from fitline.records import cached_property, record

MAX_TERMS = 100_000
_MAX_PRODUCTS = 2_000_000

_Set = dict[frozenset[int], None]
"""An ordered set of terms, each a set of variable numbers."""


@dataclass(frozen=True)
class Term:
    variables: tuple[Variable, ...]
    contrasted: tuple[bool, ...]
    """For each variable, whether it is a factor that leaves out its baseline."""

    @property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.variables)

    @property
    def columns(self) -> list[str]:
        return [name for variable in self.variables for name in variable.columns]


@record
class Terms:
    """A formula bound to the kinds of its columns. `expanded` is the formula with `.` written out."""

    formula: str
    expanded: str
    response: Numeric
    intercept: bool
    terms: tuple[Term, ...]
    kinds: dict[str, Kind]
    """How to read each column that the formula uses."""
    offsets: tuple[Numeric, ...] = ()
    """What offset() adds to the line, with no coefficient."""
    endogenous: int = 0
    """How many of the terms, which come last, are instrumented."""
    instruments: tuple[Term, ...] = ()
    absorbed: tuple[tuple[str, ...], ...] = ()
    """The columns of each absorbed factor. Their effects take the place of an intercept."""

    @cached_property
    def layout(self) -> dict[str, Any]:
        """What their designs have worked out, and share where they have no levels."""
        return {}

    @cached_property
    def joint(self) -> "Terms":
        """With the instruments as further terms."""
        return replace(self, terms=self.terms + self.instruments, endogenous=0, instruments=())

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(variable for variable in self.variables if isinstance(variable, Factor))

    @cached_property
    def factor_sources(self) -> dict[str, Numeric]:
        """By `Factor.column`, for the factors that are computed and so are no column of the table."""
        return {factor.column: factor.source for factor in self.factors if factor.source}

    @cached_property
    def compared(self) -> dict[str, tuple[str, ...]]:
        """For each text column in a comparison, the levels that it is compared with."""
        return compared_levels(variable.node for variable in self.numerics[:-1])

    @cached_property
    def numerics(self) -> tuple[Numeric, ...]:
        """All that is computed: numeric variables, the sources of factors, offsets, and last the response."""
        own = (v if isinstance(v, Numeric) else v.source for v in self.variables)
        return (*filter(None, own), *self.offsets, self.response)

    @cached_property
    def learners(self) -> tuple[BasisCall, ...]:
        """The calls that learn from the rows, each once, inner ones first."""
        return tuple({call.key: call for v in self.numerics for call in learners(v.call or v.node)}.values())

    @property
    def learns(self) -> bool:
        return bool(self.learners)

    @cached_property
    def indicated(self) -> tuple[str, ...]:
        """The columns whose gaps the formula marks."""
        nodes = (node for variable in self.numerics[:-1] for node in walk(variable.node))
        return tuple(dict.fromkeys(node.args[0].value for node in nodes if node.op == "missing"))

    @cached_property
    def predictor_kinds(self) -> dict[str, Kind]:
        return self.slope_kinds | {name: self.kinds[name] for columns in self.absorbed for name in columns}

    @cached_property
    def slope_kinds(self) -> dict[str, Kind]:
        """The predictors' columns, less those that are only absorbed."""
        return {name: self.kinds[name] for v in (*self.variables, *self.offsets) for name in v.columns}


class _Expansion:
    def __init__(
        self,
        formula: Formula,
        kind: Callable[[str], Kind],
        others: Callable[[], Sequence[str]],
        resolve: Callable[[str], str],
        binder: Binder,
    ) -> None:
        self.binder = binder
        self.offsets: list[Numeric] = []
        self.faults: dict[Variable, FitlineError] = {}
        self.text = formula.text
        self.kind = kind
        self.others = others
        self.resolve = resolve
        self.numbers: dict[Variable, int] = {}
        self.intercept = True
        self.dots: list[int] = []
        self.products = 0

    def single(self, variable: Variable) -> _Set:
        for name in variable.columns:
            self.resolve(name)  # A misspelt name is an error even in a term that is then removed.
        return {frozenset([self.numbers.setdefault(variable, len(self.numbers))]): None}

    def computed(self, variable: Variable) -> _Set:
        """A fault waits to see if the term stays: a saved model knows no kinds for those that it removes."""
        try:
            variable = self.binder.variable(variable)
        except FitlineError as fault:
            self.faults[variable] = fault
        return self.single(variable)

    def column(self, name: str) -> _Set:
        is_text = self.kind(name) is Kind.TEXT
        return self.single(
            Factor(name, name) if is_text else Numeric(name, Node("name", name, text=quote(name)))
        )

    def limited(self, terms: _Set) -> _Set:
        if len(terms) > MAX_TERMS or self.products > _MAX_PRODUCTS:
            raise FitlineError(
                f"The formula expands to more than {MAX_TERMS:,} terms. Use fewer interactions."
            )
        return terms

    def crossed(self, left: Iterable[frozenset[int]], right: _Set) -> _Set:
        terms: _Set = {}
        for first in left:
            self.products += len(right)
            self.limited(terms).update(dict.fromkeys(first | second for second in right))
        return self.limited(terms)

    def sum(self, signs: str, operands: Sequence[Node], adding: bool, outermost: bool = False) -> _Set:
        terms: _Set = {}
        for sign, operand in zip(signs, operands, strict=True):
            positive = sign == "+"
            while operand.op == "negate":
                positive, operand = not positive, operand.args[0]
            if constant(operand) in (0, 1):
                self.intercept = (constant(operand) == 1) == (positive == adding)
            elif operand.op == "call" and operand.value == "offset" and positive and outermost:
                self.offsets.append(self.binder.numeric(as_offset(self.text, operand)))
            elif positive:
                self.limited(terms).update(self.expand(operand, adding))
            else:
                for term in self.expand(operand, not adding):
                    terms.pop(term, None)
        return self.limited(terms)

    def power(self, node: Node) -> _Set:
        base, order = node.args[0], constant(node.args[1])
        is_set = base.op in ("chain", "dot") or (
            base.op == "call" and isinstance(as_variable(self.text, base), Factor)
        )
        if not is_set and not (base.op == "name" and self.kind(base.value) is Kind.TEXT):
            return self.computed(as_numeric(self.text, node))
        if order is None or order < 1 or not order.is_integer():
            remedy = f"For arithmetic, write I({node.text[:60]})."
            fail(self.text, node.args[1].start, "The order of interactions must be a whole number.", remedy)
        terms = factors = self.expand(base)
        for _ in range(min(int(order), len(factors)) - 1):
            terms = self.crossed(factors, terms)
        return terms

    def expand(self, node: Node, adding: bool = True) -> _Set:
        if node.op == "name":
            return self.column(node.value)
        if node.op == "dot":
            self.dots.append(node.start)
            return self.limited({term: None for name in self.others() for term in self.column(name)})
        if node.op == "power":
            return self.power(node)
        if node.op == "call":
            return self.computed(as_variable(self.text, node))
        if node.op == "negate":
            return self.sum("+", [node], adding)
        if node.op in ("compare", "logic", "not"):
            remedy = f"For a column of 1 and 0, write I({node.text[:60]})."
            remedy += " There are no random effects: absorb a factor with y ~ x | g." * (node.value == "|")
            fail(self.text, node.start, f"{node.text[:40]} is not a term.", remedy)
        if node.op != "chain":
            remedy = (
                "Put arithmetic inside I(), as in I(2 * x), and a column's name in backticks, as in `2010`."
            )
            fail(self.text, node.start, f"{node.text[:40]} is not a term.", remedy)
        if node.value[0] == "+":
            return self.sum(node.value, node.args, adding)
        terms = self.expand(node.args[0])
        for sign, operand in zip(node.value[1:], node.args[1:], strict=True):
            right = self.expand(operand)
            if sign == ":":
                terms = self.crossed(terms, right)
            elif sign == "*":
                terms = terms | right | self.crossed(terms, right)
            else:
                terms = terms | self.crossed([frozenset().union(*terms)], right)
        return self.limited(terms)


def _coded(
    sets: list[frozenset[int]],
    variables: list[Variable],
    intercept: bool,
    absorbed: Sequence[tuple[str, ...]],
) -> tuple[Term, ...]:
    """R's rule: a factor drops its baseline if the rest of its term is within an earlier or absorbed one."""
    terms = []
    holders: dict[int, set[int]] = {}
    has_constant = intercept
    for index, members in enumerate(sets):
        contrasted = []
        for number in sorted(members):
            drops = False
            if isinstance(variables[number], Factor):
                rest = [holders.get(other, set()) for other in members - {number}]
                drops = has_constant and (not rest or bool(set.intersection(*rest)))
                columns = {getattr(variables[other], "column", None) for other in members - {number}}
                drops = drops or any(columns <= set(factor) for factor in absorbed)
                has_constant = True
            contrasted.append(drops)
        for number in members:
            holders.setdefault(number, set()).add(index)
        terms.append(Term(tuple(variables[number] for number in sorted(members)), tuple(contrasted)))
    return tuple(terms)


def _stages(
    formula: Formula, expansion: _Expansion, absorbed: Sequence[tuple[str, ...]]
) -> tuple[tuple[Term, ...], int, tuple[Term, ...]]:
    """The model's terms, how many of the last are endogenous, and the instruments."""
    right = formula.predictors
    is_sum = right.op == "chain" and right.value[0] == "+"
    given = expansion.sum(
        right.value if is_sum else "+", right.args if is_sum else [right], True, outermost=True
    )
    intercept = expansion.intercept

    def coded(more: _Set) -> list[tuple[bool, Term]]:
        sets = sorted(given | more, key=len)
        terms = _coded(sets, list(expansion.numbers), intercept or bool(absorbed), absorbed)
        return [(members not in given, term) for members, term in zip(sets, terms, strict=True)]

    if not (formula.endogenous and formula.instruments):
        return tuple(term for _, term in coded({})), 0, ()
    endogenous = expansion.sum("+", [formula.endogenous], adding=True)
    instruments = expansion.sum("+", [formula.instruments], adding=True)
    check_parts(formula, given, endogenous, instruments, expansion.intercept == intercept)
    terms = tuple(term for _, term in sorted(coded(endogenous), key=lambda pair: pair[0]))
    return terms, len(endogenous), tuple(term for is_new, term in coded(instruments) if is_new)


def expand(
    text: str,
    kind: Callable[[str], Kind],
    others: Callable[[Collection[str]], Sequence[str]],
    resolve: Callable[[str], str] = str,
    has: Callable[[str], bool] = lambda _: True,
) -> Terms:
    """The terms of a formula, given each column's kind, and what `.` means beside the response's columns."""
    formula = with_lag_columns(parse(text.strip()))
    absorbed = absorbed_factors(formula, resolve)
    binder = Binder(formula.text, kind, has, pairs_of_text=False)
    response = binder.numeric(as_numeric(formula.text, formula.response))
    taken = [*response.columns, *instrument_columns(formula), *sum(absorbed, ())]
    expansion = _Expansion(formula, kind, lambda: others(taken), resolve, binder)
    terms, endogenous, instruments = _stages(formula, expansion, absorbed)
    if any(term.variables == (response,) for term in (*terms, *instruments)):
        raise FitlineError(f"{response.label} is on both sides of the formula. Remove it from the right.")
    if not (terms or absorbed or expansion.intercept):
        raise FitlineError("The formula has no terms and no intercept. Add a predictor.")
    variables = dict.fromkeys([*(v for term in (*terms, *instruments) for v in term.variables), response])
    for variable in filter(variables.__contains__, expansion.faults):
        raise expansion.faults[variable]
    kinds = {v.column: Kind.TEXT for v in variables if isinstance(v, Factor) and not v.source}
    kinds |= dict.fromkeys(sum(absorbed, ()), Kind.TEXT)
    offsets = tuple(dict.fromkeys(expansion.offsets))
    for computed in filter(None, (v if isinstance(v, Numeric) else v.source for v in (*variables, *offsets))):
        kinds |= {name: kind(name) for name in require_columns(formula.text, computed).columns}
    expanded = formula.text
    for at in sorted(expansion.dots, reverse=True):
        written = " + ".join(map(quote, others(taken))) or "1"
        if " + " not in written:
            written += f" + {written}"  # So that (x + x)^2 still means interactions, and not a square.
        expanded = f"{expanded[:at]}({written}){expanded[at + 1 :]}"
    intercept = expansion.intercept and not absorbed
    return Terms(
        formula.text, expanded, response, intercept, terms, kinds, offsets, endogenous, instruments, absorbed
    )


def terms_for(text: str, table: Table, reserved: Collection[str] = ()) -> Terms:
    """The terms of a formula on a table. `reserved` columns, such as weights, are not part of `.`."""

    def others(*response: str) -> tuple[str, ...]:
        taken = {*map(table.resolve, [*response, *reserved]), *table.left_aside()}
        return tuple(name for name in table.names if name not in taken)

    questions: dict[str, Callable[..., Any]] = {
        "kind": lambda name: table.kind(table.resolve(name)),
        "others": others,
        "resolve": table.resolve,
        "has": table.has,
    }
    # A notebook may define a basis again, and must then get the new one.
    earlier = _expansions(text, *map(id, BASES.values()))
    for answers, terms in tuple(earlier):
        with suppress(FitlineError):
            if all(questions[which](*about) == answer for (which, about), answer in answers.items()):
                return terms
    answers = {}

    def ask(which: str, *about: str) -> Any:
        answers[which, about] = None  # No answer equals this, should the question be refused.
        answers[which, about] = questions[which](*about)
        return answers[which, about]

    refuse_slips(parse(text.strip()))
    kind, resolve, has = (partial(ask, which) for which in ("kind", "resolve", "has"))
    terms = expand(text, kind, lambda taken: ask("others", *taken), resolve, has)
    earlier.appendleft((answers, terms))
    return terms


@lru_cache(maxsize=32)
def _expansions(*_: object) -> deque[tuple[dict[tuple[str, tuple[str, ...]], Any], Terms]]:
    """A formula's latest terms, each with what it asked of the table: the same answers give the same."""
    return deque(maxlen=4)


def terms_with_kinds(text: str, kinds: dict[str, Kind]) -> Terms:
    """The terms of a formula with no `.`, away from its table. Columns it only removes count as numbers."""
    return expand(text, lambda name: kinds.get(name, Kind.NUMBER), lambda _: [], has=kinds.__contains__)


def additive_formula(response: str, predictors: Sequence[str], intercept: bool = True) -> str:
    right = " + ".join(map(quote, predictors)) or "1"
    return f"{quote(response)} ~ {right}{'' if intercept else ' - 1'}"


@lru_cache(maxsize=32)
def additive_terms(
    response: str, predictors: tuple[str, ...], kinds: tuple[Kind, ...], intercept: bool
) -> Terms:
    """The terms of `ols(X, y)`, remembered because small fits come in their thousands."""
    by_name = dict(zip((*predictors, response), kinds, strict=True))
    return terms_with_kinds(additive_formula(response, predictors, intercept), by_name)
