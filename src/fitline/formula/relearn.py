"""The design that old and new rows together would have taught, when only the new rows are at hand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.table import NoRowsError, Table, Wanted
from fitline.formula import symbolic
from fitline.formula.design import Design, TermBlock
from fitline.formula.learn import Lesson, Seen, learn, ordered_levels
from fitline.formula.selection import Selection
from fitline.formula.symbolic import ONE, Polynomial, Span, moved_error
from fitline.formula.syntax import Node
from fitline.formula.variables import Numeric


def relearn(old: Design, observations: int, table: Table, selection: Selection) -> Design:
    """`old` was learned from this many observations, and `table` holds further ones."""
    return learn(old.terms, _AfterOldRows(old, observations, table), selection)


class _AfterOldRows(Table):
    """New rows, as `learn` sees them: each lesson starts from what the old design recalls of its rows."""

    def __init__(self, old: Design, observations: int, table: Table) -> None:
        self._old = old
        self._count = observations
        self._table = table
        self.names = table.names

    def kind(self, name: str) -> Kind:
        return self._table.kind(name)

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        return self._table.batches(wanted, size)

    def declared_levels(self, name: str) -> Sequence[str] | None:
        old = next(levels for own, levels in self._old.levels.items() if self.resolve(own) == name)
        declared = self._table.declared_levels(name)
        if declared is not None and tuple(filter(set(old).__contains__, declared)) == old:
            return declared
        return None if ordered_levels(old) == old else old

    def reduce(self, wanted: Wanted, work: Any, merge: Any, size: int | None = None) -> Any:
        recalled = self._recalled(work)
        with suppress(NoRowsError):
            return merge(recalled, self._table.reduce(wanted, work, merge, size))
        return recalled

    def _recalled(self, lesson: Lesson) -> Seen:
        spreads, triangles = {}, {}
        for key, node in lesson.spreads.items():
            old, (stretch, offset) = self._old.states[key], self._moved(node, lesson)
            mean = float(stretch * Fraction(old["mean"]) + offset)
            spreads[key] = (mean, (float(stretch) * old["sd"]) ** 2 * (self._count - 1))
        for key, (node, _) in lesson.polynomials.items():
            old, new, (stretch, offset) = self._old.states[key], lesson.known[key], self._moved(node, lesson)
            step = float(stretch * Fraction(old["mean"]) + offset - Fraction(new["mean"]))
            triangles[key] = _triangle(
                old["centres"], old["norms"], float(stretch) * old["sd"] / new["sd"], step / new["sd"]
            )
        levels = {name: set(self._old.levels[name]) for name in lesson.factors}
        return Seen(float(self._count), levels, spreads, triangles)

    def _moved(self, node: Node, lesson: Lesson) -> tuple[Fraction, Fraction]:
        """An expression's new value is a stretch times its old one plus an offset, or cannot be known."""
        span = Span([("offset", ONE), ("stretch", symbolic.expression(node, self._old.states))])
        if (found := span.express(symbolic.expression(node, lesson.known))) is None:
            raise moved_error(node.text, "Write the centre as a number, or fit all the rows again.")
        return found.get("stretch", Fraction(1)), found.get("offset", Fraction(0))


def _triangle(centres: Sequence[float], norms: Sequence[float], stretch: float, offset: float) -> Array:
    """The powers of stretch * t + offset, as columns, in the orthonormal polynomials of t."""
    times_t = np.diag([*centres, 0.0]) + np.diag(norms[1:], 1) + np.diag(norms[1:], -1)
    powers = np.zeros(times_t.shape)
    powers[0, 0] = norms[0]
    for order in range(1, len(norms)):
        powers[:, order] = stretch * (times_t @ powers[:, order - 1]) + offset * powers[:, order - 1]
    return powers


def old_slots(old: Design, new: Design) -> Array:
    """For each of the new design's slots, the old slot of the same term and levels; -1 for a new level."""
    places = np.arange(new.slot_count)
    for panel, offset in new.cell_blocks.items():
        codes = np.zeros(1, np.intp)
        for factor in panel.factors:
            known = {level: code for code, level in enumerate(old.levels[factor.column])}
            own = np.array([known.get(level, -1) for level in new.levels[factor.column]])
            codes = np.where((codes[:, None] < 0) | (own < 0), -1, codes[:, None] * len(known) + own).ravel()
        places[offset : offset + len(codes)] = np.where(codes < 0, -1, old.cell_blocks[panel] + codes)
    return places


def recentred_slots(old: Design, new: Design) -> dict[int, dict[int, Fraction]]:
    """Each old slot that the new spreads would change, as a combination of the old slots."""
    if old.states == new.states:
        return {}
    offsets = {TermBlock(-1, (), ()): 0, **{panel: slot for slot, panel in enumerate(old.dense_blocks, 1)}}
    offsets |= {TermBlock(-1, ((old.terms.response, 0),), ()): old.response_slot, **old.cell_blocks}

    @cache
    def columns(variable: Numeric, design: Design) -> list[Polynomial]:
        return symbolic.columns(variable, design.states)

    def value(panel: TermBlock, design: Design) -> Polynomial:
        return reduce(symbolic.product, (columns(v, design)[power] for v, power in panel.powers), ONE)

    by_factors = defaultdict(list)
    for panel in offsets:
        by_factors[tuple(factor.column for factor in panel.factors)].append(panel)
    changes = {}
    for panels in by_factors.values():
        members = [(offsets[panel], value(panel, old)) for panel in panels]
        span = Span(members)
        for panel, (offset, before) in zip(panels, members, strict=True):
            if (after := value(panel, new)) == before:
                continue
            if (found := span.express(after)) is None:
                label = old.terms.response.label if panel.term < 0 else old.terms.terms[panel.term].label
                raise moved_error(
                    label, "Add its lower-order terms to the formula, or fit all the rows again."
                )
            for code in range(old.width(panel)):
                changes[offset + code] = {slot + code: factor for slot, factor in found.items()}
    return changes
