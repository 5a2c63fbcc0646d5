"""The design that old and new rows together would have taught, when only the new rows are at hand."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce

import numpy as np

from fitline.data.batch import Array
from fitline.data.table import NoRowsError, Table
from fitline.formula.design import Design, TermBlock
from fitline.formula.learn import LearningPass, PassSummary, checked_design, learn_in_passes, ordered_levels
from fitline.formula.selection import Selection
from fitline.formula.symbolic import ONE, ExactArithmetic, Polynomial, PolynomialSpan, moved_error, product
from fitline.formula.variables import Numeric


def relearn(old: Design, observations: int, table: Table, selection: Selection) -> Design:
    """`old` was learned from this many observations, and `table` holds further ones."""

    def run(work: LearningPass) -> PassSummary:
        summary = _recalled(old, observations, work)
        with suppress(NoRowsError):
            summary += work.over(table)
        return summary

    def declared_levels(name: str) -> Sequence[str] | None:
        levels, declared = old.levels[name], table.declared_levels(table.resolve(name))
        if declared is not None and tuple(filter(set(levels).__contains__, declared)) == levels:
            return declared
        return None if ordered_levels(levels) == levels else levels

    return checked_design(old.terms, *learn_in_passes(old.terms, selection, run, declared_levels))


def _recalled(old: Design, count: int, work: LearningPass) -> PassSummary:
    """What the pass would have found in the old rows."""
    summaries = {}
    for call in work.calls:
        # The argument's new value is a stretch times its old one plus an offset, or cannot be known.
        x = call.args[0]
        before, after = (ExactArithmetic(states, x.text).value(x) for states in (old.states, work.known))
        if (found := PolynomialSpan([("offset", ONE), ("stretch", before)]).express(after)) is None:
            raise moved_error(x.text)
        moved = found.get("stretch", Fraction(1)), found.get("offset", Fraction(0))
        summaries[call.key] = call.basis.recall(old.states[call.key], count, *moved, work.state(call))
    return PassSummary(float(count), {name: Counter(old.levels[name]) for name in work.factors}, summaries)


def old_slots(old: Design, new: Design) -> Array:
    """For each of the new design's slots, the old slot of the same term and levels; -1 for a new level."""
    places = np.arange(new.slot_count)
    for part, offset in new.cell_blocks.items():
        codes = np.zeros(1, np.intp)
        for factor in part.factors:
            known = {level: code for code, level in enumerate(old.levels[factor.column])}
            own = np.array([known.get(level, -1) for level in new.levels[factor.column]])
            codes = np.where((codes[:, None] < 0) | (own < 0), -1, codes[:, None] * len(known) + own).ravel()
        places[offset : offset + len(codes)] = np.where(codes < 0, -1, old.cell_blocks[part] + codes)
    return places


def recentred_slots(old: Design, new: Design) -> dict[int, dict[int, Fraction]]:
    """Each old slot that the new states would change, as a combination of the old slots."""
    if old.states == new.states:
        return {}
    response = TermBlock(-1, ((old.terms.response, 0),), ())
    offsets = {TermBlock(-1, (), ()): 0, **old.offsets, response: old.response_slot}

    @cache
    def columns(variable: Numeric, design: Design) -> list[Polynomial]:
        return ExactArithmetic(design.states, variable.label).columns(variable)

    def value(part: TermBlock, design: Design) -> Polynomial:
        return reduce(product, (columns(v, design)[power] for v, power in part.powers), ONE)

    by_factors = defaultdict(list)
    for part in offsets:
        by_factors[tuple(factor.column for factor in part.factors)].append(part)
    changes = {}
    for parts in by_factors.values():
        members = [(offsets[part], value(part, old)) for part in parts]
        span = PolynomialSpan(members)
        for part, (offset, before) in zip(parts, members, strict=True):
            if (after := value(part, new)) == before:
                continue
            if (found := span.express(after)) is None:
                label = old.terms.response.label if part.term < 0 else old.terms.terms[part.term].label
                raise moved_error(label, "Add its lower-order terms to the formula")
            for code in range(old.width(part)):
                changes[offset + code] = {slot + code: factor for slot, factor in found.items()}
    return changes
