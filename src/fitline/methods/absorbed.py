"""Least squares with absorbed fixed effects."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.document import numbers
from fitline.errors import listing
from fitline.estimation.estimable import aliasing_relation
from fitline.estimation.estimate import Estimate, TableRow
from fitline.estimation.goodness import Goodness, goodness, r_squared
from fitline.estimation.least_squares import accurate, better_origin, with_enough_bits
from fitline.estimation.within import Within, partial_out
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.effects import FixedEffects
from fitline.moments.moments import Moments, Tally
from fitline.moments.sample import Sample
from fitline.schema import COUNT, REAL, TEXT, ArrayOf, ListOf, Nullable, Record
from fitline.solvers.solution import Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedEstimate(Estimate):
    """Its `moments` and `solution` are those of the demeaned columns, and its design holds the effects."""

    name = "absorbed"
    is_least_squares = True
    public: ClassVar[Sequence[str]] = ("within_r_squared", "df_absorbed")
    stored = Record(
        dict,
        within_r_squared=REAL,
        df_absorbed=COUNT,
        absorbed_terms=ListOf(TEXT),
        aliasing=Nullable(ArrayOf("slots", finite=True)),
    )

    within_r_squared: float
    df_absorbed: int
    absorbed_terms: tuple[str, ...]
    aliasing: Array | None = None
    """By slot, a combination that is within 1 of the factors' own `aliasing` on every row fitted."""

    @property
    def title(self) -> str:
        return "Least squares"

    @property
    def effects(self) -> FixedEffects:
        effects = FixedEffects.of(self.design)
        assert effects
        return effects

    @property
    def warnings(self) -> list[str]:
        opening, notes = "Aliased, and so left without an estimate:", []
        if terms := self.absorbed_terms:
            factors = listing(own.factor.label for own in self.effects.factors)
            notes.append(f"{opening} the effects of {factors} absorb {listing(terms, 20)}.")
        if terms := tuple(term for term in self.surprises if term not in self.absorbed_terms):
            subject = "is a combination" if len(terms) == 1 else "are combinations"
            notes.append(f"{opening} {listing(terms, 20)} {subject} of earlier terms and the effects.")
        return notes

    def with_aliasing(self, solution: Solution, places: Array) -> Self:
        """`solution` is by least squares, and `places` are its slots among those that were demeaned."""
        if not (terms := set(self.surprises)):
            return self
        within, moments = self.within, self.moments
        assert within
        assert moments
        given, slots = within.given, [column.slot for column in self.design.columns if column.label in terms]
        # What is left of an absorbed column is no guide to its rounding.
        sizes = (given.lengths + np.abs(given.origin.shift) * given.lengths[0] / 100)[places]
        sized = replace(solution, scale=np.where(sizes > 0, sizes, 1.0))
        relation, combination = aliasing_relation(moments, sized, np.array(slots)), np.zeros(given.size)
        combination[places] = relation.weights / relation.tolerance
        pairs = zip(self.effects.factors, within.effects(combination).factors, strict=True)
        effects = FixedEffects(tuple(replace(own, aliasing=other.estimates) for own, other in pairs))
        design = replace(self.design, offset_terms=(effects,))
        return replace(self, design=design, aliasing=combination[places])

    def aliasing_test(self) -> Callable[[Batch, Block], bool] | None:
        weights, effects = self.aliasing, FixedEffects.of(self.design)
        if weights is None or not effects:
            return None

        def is_broken(batch: Batch, block: Block) -> bool:
            left = block.times(np.zeros(len(weights)), weights)
            for own in effects.factors:
                if own.aliasing is not None:  # Nothing is known of an unseen level.
                    left -= np.append(own.aliasing, np.nan)[block.pick(own.codes(batch))]
            return not (np.abs(left) <= 1).all()

        return is_broken

    def facts(self) -> list[tuple[str, str]]:
        factors = [
            ("Absorbed", f"{own.factor.label}, {numbers.count(own.count, 'level')}")
            for own in self.effects.factors
        ]
        return [*factors, ("Within R²", numbers.share(self.within_r_squared))]

    def table_rows(self) -> list[TableRow]:
        labels = [own.factor.label for own in self.effects.factors]
        within = TableRow("within_r_squared", "Within R²", self.within_r_squared)
        return [*(TableRow(label, label, True) for label in labels), within]

    def figures(self) -> dict[str, Any]:
        absorbed = {own.factor.label: own.count for own in self.effects.factors}
        return {
            "absorbed": absorbed,
            "df_absorbed": self.df_absorbed,
            "within_r_squared": self.within_r_squared,
        }


def with_effects(within: Within, slopes: Array) -> tuple[Design, Tally]:
    """The design that predicts with these slopes (by slot) and their effects, and its tally."""
    design, tally = within.sample.design, within.moments.tally
    combination = -slopes
    combination[0], combination[design.response_slot] = 0.0, 1.0
    whole = replace(design, offset_terms=(*design.offset_terms, within.effects(combination)))
    order = [design.measured.index(name) for name in whole.measured]
    return whole, replace(tally, lowest=tally.lowest[order], highest=tally.highest[order])


def _solved(within: Within) -> tuple[Moments, Solution]:
    design, moments = within.sample.design, None

    def attempt(precision: int, final: bool) -> tuple[Moments, Solution]:
        nonlocal moments
        moments = within.moments_at(precision, moments and better_origin(design, moments, precision))
        return moments, accurate(moments, design.slots, final, precedence=design.precedence)

    moments, solution = with_enough_bits(attempt, within.sample.table, 0)
    return moments, _with_demeaning_error(within, solution)


def _with_demeaning_error(within: Within, solution: Solution) -> Solution:
    """To first order, which is how it reaches the residuals and so robust errors."""
    errors, weights = within.error, np.abs(solution.predictor.weights[0])
    error = 2 * np.linalg.norm(errors[solution.slots[solution.kept], None] * solution.inverse_factor[0])
    moved, length = math.hypot(np.linalg.norm(errors * weights), errors[-1]), solution.residual_squares**0.5
    if length <= moved + within.moments.rounding[-1] * within.moments.total_squares(False) ** 0.5:
        return replace(solution, residual_squares=0.0, error=solution.error + float(error))
    return replace(solution, error=solution.error + float(error) + moved / length)


def absorbed_least_squares(sample: Sample) -> Estimate:
    within = partial_out(sample)
    moments, solution = _solved(within)
    if (better := within.refined(solution.error)) is not within:
        within, (moments, solution) = better, _solved(better)
    design, tally = with_effects(within, solution.predictor.weights[0])
    absorbed = set(within.absorbed_slots.tolist())
    overall: Goodness = goodness(within.given, solution, True, within.df_absorbed)
    return AbsorbedEstimate(
        design=design,
        selection=within.sample.selection,
        coef=solution.coef.copy(),
        predictor=solution.predictor,
        tally=tally,
        goodness=overall,
        moments=replace(moments, tally=tally),
        solution=solution,
        within_r_squared=max(r_squared(solution.residual_squares, moments.total_squares(False)), 0.0),
        df_absorbed=within.df_absorbed,
        absorbed_terms=tuple(column.label for column in design.columns if column.slot in absorbed),
        within=within,
    ).with_aliasing(solution, np.arange(design.slot_count))
