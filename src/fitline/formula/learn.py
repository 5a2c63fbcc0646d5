"""The passes in which a formula learns its levels and states from the rows it will fit."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fitline.data.batch import Batch
from fitline.data.table import Table
from fitline.errors import FitlineError, listing, suggestion
from fitline.formula.basis import State
from fitline.formula.design import Design, check_finite, factor_column, named_levels
from fitline.formula.filled import FILLS, MISSING_LEVEL, filled
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node, quote
from fitline.formula.terms import Terms
from fitline.formula.variables import BasisCall, Factor, Numeric, Variable, canonical, learners, walk
from fitline.records import record

MAX_COLUMNS = 10_000
MAX_LEVELS = 100_000
"""The widest factor does not count towards MAX_COLUMNS, since its block of the moments is diagonal."""


@record
class PassSummary:
    """What a pass found in some rows: the weight at each factor's levels, and each basis's own summary."""

    count: float
    levels: dict[str, Counter[str]]
    bases: dict[str, Any]

    def __add__(self, other: "PassSummary") -> "PassSummary":
        if not self.count or not other.count:
            return self if self.count else other
        levels = {name: _limited(name, seen + other.levels[name]) for name, seen in self.levels.items()}
        with np.errstate(all="ignore"):
            bases = {key: summary + other.bases[key] for key, summary in self.bases.items()}
        return PassSummary(self.count + other.count, levels, bases)


def _limited(name: str, levels: Counter[str]) -> Counter[str]:
    if len(levels) > MAX_LEVELS:
        raise FitlineError(
            f"Column {name!r} has more than {MAX_LEVELS:,} levels, the limit for a factor. "
            f"If it is an ID, leave it out: write - {quote(name)}."
        )
    return levels


@record
class LearningPass:
    terms: Terms
    selection: Selection
    known: Mapping[str, State]
    factors: Sequence[str]
    calls: Sequence[BasisCall]

    def state(self, call: BasisCall) -> State:
        return self.known.get(call.key, {})

    def over(self, table: Table) -> PassSummary:
        return table.reduce(self.selection.wanted(self.terms.kinds), self, PassSummary.__add__)

    def __call__(self, batch: Batch) -> PassSummary:
        rows = self.selection.choose(batch, self.terms.kinds).rows
        picked = slice(None) if rows is None else rows
        weights = None if self.selection.weights is None else self.selection.row_weights(batch)[picked] * 1.0
        repeats = weights.astype(np.float64) if self.selection.frequency and weights is not None else None
        batch = filled(batch, self.known.get(FILLS))
        count = float((batch.size if rows is None else len(rows)) if repeats is None else repeats.sum())
        summary = PassSummary(count, {}, {})
        if not count:
            return summary
        for name in self.factors:
            column = factor_column(self.terms, self.known, batch, name, rows)
            totals = np.bincount(column.codes[picked], weights)
            used = np.flatnonzero(totals)
            labels = map(column.labels.__getitem__, used.tolist())
            found = Counter(dict(zip(labels, totals[used].tolist(), strict=True)))
            summary.levels[name] = _limited(name, found)
        with np.errstate(all="ignore"):
            from fitline.formula.evaluate import Evaluator

            for call in self.calls:
                x = Evaluator(batch, self.known).argument(call)
                check_finite(call.args[0].text, x, batch, rows)
                summary.bases[call.key] = call.basis.summarise(x[picked], repeats, self.state(call))
        return summary


def ordered_levels(levels: Iterable[str], declared: Sequence[str] | None = None) -> tuple[str, ...]:
    """In the declared order; else by value if all are numbers; else sorted. The level of gaps is last."""
    ordered = sorted(levels)
    if MISSING_LEVEL in ordered:
        ordered.remove(MISSING_LEVEL)
        return (*ordered_levels(ordered, declared), MISSING_LEVEL)
    if declared is not None:
        places = {level: place for place, level in enumerate(declared)}
        return tuple(sorted(ordered, key=lambda level: places.get(level, len(places))))
    try:
        return tuple(sorted(ordered, key=float))
    except ValueError:
        return tuple(ordered)


@lru_cache(maxsize=32)
def _unlearned(terms: Terms) -> Design | None:
    """The design, if there is nothing to learn."""
    return None if terms.factors or terms.learns or terms.indicated else _design(terms, {}, {})


def learn(terms: Terms, table: Table, selection: Selection) -> Design:
    """The design of `terms` on the selected rows. It takes no pass if they are plain numbers."""
    known: dict[str, State] = {}
    if selection.impute:
        from fitline.formula.imputation import learn_fills, with_commonest

        terms, known[FILLS] = learn_fills(terms, table, selection)
    elif design := _unlearned(terms):
        return design
    elif marked := terms.indicated:
        raise FitlineError(
            f"missing({quote(marked[0])}) marks rows that are dropped. Keep them with impute=True."
        )
    totals: dict[str, Counter[str]] = {}

    def run(work: LearningPass) -> PassSummary:
        totals.update((seen := work.over(table)).levels)
        return seen

    def declared_levels(name: str) -> Sequence[str] | None:
        return table.declared_levels(table.resolve(name))

    levels, states = learn_in_passes(terms, selection, run, declared_levels, known)
    if known:
        states[FILLS] = with_commonest(known[FILLS], totals)
    in_order = {name: np.array([totals[name][level] for level in own], float) for name, own in levels.items()}
    return replace(_design(terms, levels, states), totals=in_order)


def learn_in_passes(
    terms: Terms,
    selection: Selection,
    run: Callable[[LearningPass], PassSummary],
    declared_levels: Callable[[str], Sequence[str] | None],
    known: Mapping[str, State] = {},
) -> tuple[dict[str, tuple[str, ...]], dict[str, State]]:
    """Levels and states. A pass learns what depends only on what is known, so nested calls take more."""
    factors = list(dict.fromkeys(factor.column for factor in terms.factors))
    sources = terms.factor_sources
    pending = {call.key: call for call in terms.learners}
    states = dict(known)
    levels: dict[str, tuple[str, ...]] = {}
    while factors or pending:
        ready = [
            call for call in pending.values() if all(c.key not in pending for c in learners(call.args[0]))
        ]
        waiting = [
            name
            for name in factors
            if name in sources and any(call.key in pending for call in learners(sources[name].node))
        ]
        work = LearningPass(terms, selection, dict(states), [n for n in factors if n not in waiting], ready)
        seen = run(work)
        if not seen.count:
            raise selection.no_rows()
        for name, found in seen.levels.items():
            named = list(named_levels(sources[name], states).values()) if name in sources else None
            levels[name] = ordered_levels(found, declared_levels(name) if named is None else named or None)
            if not named and len(found) > 5 and len(found) > 0.9 * seen.count and not selection.frequency:
                raise FitlineError(
                    f"Column {name!r} has {len(found):,} different values in {seen.count:,.0f} rows "
                    f"({listing(levels[name], 3)}), so it names the rows and cannot be a factor. "
                    f"Leave it out: write - {quote(name)}."
                )
        for call in ready:
            try:
                states[call.key] = _plain(call.basis.learn(seen.bases[call.key], work.state(call)))
            except FitlineError as error:
                raise FitlineError(f"{call.value}() cannot use {call.args[0].text}. {error}") from None
            if call.basis.is_learned(states[call.key]):
                del pending[call.key]
            elif states[call.key] == work.state(call):
                raise FitlineError(f"{call.text} learns nothing from a pass, yet asks for another.")
        factors = waiting
    return levels, states


def _plain(state: State) -> State:
    plain = {name: np.asarray(value, np.float64).tolist() for name, value in state.items()}
    if not all(math.isfinite(x) for one in plain.values() for x in (one if isinstance(one, list) else [one])):
        raise FitlineError("What it learns is not finite. Change the column's units.")
    return plain


def relearned_states(design: Design, table: Table, selection: Selection) -> Design:
    """The design with the same levels, but with its states learned anew from the selected rows."""
    known = {}
    if design.fills:  # A median matters to these rows only where they have gaps.
        from fitline.formula.imputation import medians

        marked = [name for name in design.terms.indicated if name in design.fills]
        known[FILLS] = {**design.fills, **medians(design.terms, table, selection, marked)[0]}

    def run(work: LearningPass) -> PassSummary:
        return replace(work, factors=()).over(table) if work.calls else PassSummary(1, {}, {})

    _, states = learn_in_passes(design.terms, selection, run, lambda _: None, known)
    levels = dict(design.levels)
    for name, source in design.terms.factor_sources.items():
        if before := named_levels(source, design.states):  # The labels of cut() move with its breaks.
            moved = dict(zip(before.values(), named_levels(source, states).values(), strict=True))
            levels[name] = tuple(moved[level] for level in levels[name])
    return replace(design, levels=levels, states=states)


def learns_values(terms: Terms) -> bool:
    """Whether other rows would have given the design's columns other values."""
    return terms.learns or bool(terms.indicated)


def span_is_learned(terms: Terms) -> bool:
    """Whether least squares would predict differently had the bases learned from other rows."""
    sets: set[frozenset[Variable]] = {frozenset(term.variables) for term in terms.terms}
    sets |= {frozenset()} if terms.intercept else set()

    def moves(variable: Numeric) -> bool:
        """It does not if it only mixes its own columns with those of the terms that it lies within."""
        calls = [c for c in walk(variable.call or variable.node) if isinstance(c, BasisCall) and learners(c)]
        return bool(calls) and not (
            all(call.basis.polynomial and call in (variable.call, variable.node) for call in calls)
            and all(members - {variable} in sets for members in sets if variable in members)
        )

    # Where a column enters only on its own, its indicator takes up whatever fills its gaps.
    joined = {name for term in terms.terms if len(term.variables) > 1 for name in term.columns}
    joined |= {name for v in terms.variables if len(v.columns) > 1 for name in v.columns}
    joined |= {name for v in terms.numerics if learners(v.call or v.node) for name in v.columns}
    return bool(
        learners(terms.response.node) or any(map(moves, terms.numerics[:-1])) or joined & {*terms.indicated}
    )


def states_from_version_1(terms: Terms, spreads: Mapping[str, State]) -> dict[str, State]:
    """States for `checked_design`, from a version 1 model file's `spreads`, whose keys are the arguments."""
    known = spreads if isinstance(spreads, Mapping) else {}
    return {call.key: known[x] for call in terms.learners if (x := canonical(call.args[0])) in known}


def checked_design(
    terms: Terms, levels: Mapping[str, tuple[str, ...]], states: Mapping[str, State]
) -> Design:
    """A design from states that may be missing or malformed, as a model file's may. It drops spare ones."""
    from fitline.formula.evaluate import Evaluator
    from fitline.formula.imputation import checked_fills

    kept: dict[str, State] = {FILLS: checked_fills(terms, levels, states[FILLS])} if FILLS in states else {}
    for call in terms.learners:
        trial = replace(call, args=(Node("number", "1.0"),))
        try:
            state = kept[call.key] = _plain(call.basis.checked(states[call.key]))
            with np.errstate(all="ignore"):
                columns = Evaluator(Batch(0, 1, {}), {trial.key: state}).basis_columns(trial)
            if not call.basis.is_learned(state) or len(columns) != (call.basis.width or 1):
                raise ValueError(call.key)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, FitlineError) as error:
            raise FitlineError(
                f"What {call.text} learned is missing or damaged. Fit the model again."
            ) from error
    return _design(terms, levels, kept)


def _design(terms: Terms, levels: Mapping[str, tuple[str, ...]], states: Mapping[str, State]) -> Design:
    for factor in terms.factors:
        if factor.reference is not None and factor.reference not in levels[factor.column]:
            raise FitlineError(
                f"Column {factor.column!r} has no level {factor.reference!r} in the rows used. "
                + suggestion(factor.reference, levels[factor.column])
            )
    _check_width(terms, levels, 10 * MAX_LEVELS)
    for name, source in terms.factor_sources.items():
        if (named := named_levels(source, states)) and not set(levels[name]) <= set(named.values()):
            raise FitlineError(f"The levels of {source.label} are damaged. Fit the model again.")
    return Design(terms, levels, states)


def check_moments_fit(design: Design) -> None:
    """Raise if the design's cross-products would be too many."""
    if design.slot_count > MAX_COLUMNS:
        _check_width(design.terms, design.levels, MAX_COLUMNS)


def _check_width(terms: Terms, levels: Mapping[str, tuple[str, ...]], limit: int) -> None:
    columns, spared, widest = 0, 0, (1, "")
    for term in terms.terms:
        sizes = [len(levels[v.column]) if isinstance(v, Factor) else v.width for v in term.variables]
        columns, widest = columns + math.prod(sizes), max(widest, (math.prod(sizes), term.label))
        if len(sizes) == 1 and isinstance(term.variables[0], Factor):
            spared = max(spared, sizes[0])
    if columns * (columns - spared) > limit**2:
        cause = f" {widest[1]} alone has {widest[0]:,}." if widest[0] > 1 else ""
        raise FitlineError(
            f"The model has {columns:,} design columns; the limit is {limit:,}.{cause} "
            "Use fewer terms, or merge rare levels."
        )
