"""Partialling out the absorbed factors: one step, on which least squares or any other method can follow."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.threads import map_in_order, one_blas_thread
from fitline.errors import FitlineError, UnavailableError
from fitline.estimation.leverage import MAX_EXACT_LEVELS, ExactLeverages, RoughLeverages
from fitline.estimation.observations import Rows
from fitline.estimation.reader import middle_values
from fitline.formula.block import Block
from fitline.formula.effects import FactorEffects, FixedEffects
from fitline.moments.level_passes import demeaned_moments, level_moments, without_singletons
from fitline.moments.levels import LevelReader, in_fours, learn_factors
from fitline.moments.moments import Moments, Origin
from fitline.moments.sample import Sample
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.wide import ROUNDING
from fitline.records import cached_property, record
from fitline.solvers.effects import EffectEquations

SINGLETON = "alone in an absorbed level"
TOLERANCE = 2e-12
"""The error aimed for in each demeaned column, relative to its length."""
_ALLOWED_ERROR = 1e-10
_MOST_ROUNDS = 8
_DIRECT_LEVELS = 1500


@record
class Demeaner:
    """Batch -> its observations, with every column demeaned. It runs on any thread or process."""

    reader: LevelReader
    effects: Array
    """A table, as `moments.levels` has them, of each shifted column's effects."""

    def __call__(self, batch: Batch) -> Block:
        """The block's offset is all that was taken off the response."""
        rows = self.reader(batch)[0]
        block, given = rows.demeaned(self.effects)[0], rows.block
        offset = given.strips[-1][-1] - block.strips[-1][-1]
        return replace(block, offset=offset if given.offset is None else offset + given.offset)


@record
class Within:
    """A sample whose absorbed factors are partialled out of every column, the response's too.

    Slots are the design's. All are dense, as a design with absorbed factors has no cells.
    """

    sample: Sample
    """Without the singletons."""
    demeaner: Demeaner
    equations: EffectEquations
    weights: Array
    """By level, of the rows used: 0 for a singleton's level, and NaN for one that no row has."""
    singletons: int
    moments: Moments
    """Of the demeaned columns, at precision 0 and about zero. One that the effects absorb has only zeros."""
    given: Moments
    """Of the columns before that."""
    error: Array
    """By slot, a bound on the length of the demeaned column's error."""
    sums: Array
    by_cluster: dict[str, Any] = field(default_factory=dict)
    """What clustered errors have worked out of the effects, which tests and the bootstrap need again."""

    def __reduce__(self) -> tuple[Any, ...]:
        """It holds the rows, which a pickled fit must not."""
        return type(None), ()

    @property
    def level_counts(self) -> list[int]:
        """For each factor, largest first, the levels that have rows."""
        return [
            int(np.count_nonzero(own))
            for own in np.split(self.weights > 0, self.demeaner.reader.starts[1:-1])
        ]

    @property
    def solved_levels(self) -> int:
        """Those outside the largest factor, whose equations exact leverages invert."""
        sizes = zip(self.equations.weights[1:], self.equations.free[1:], strict=True)
        return sum(len(own) for own, free in sizes if free)

    def leverages(self, purpose: str = "") -> Callable[[Rows], Array]:
        """What the effects add to each row's unit leverage. With no `purpose`, rough ones may do."""
        if self.solved_levels <= (MAX_EXACT_LEVELS if purpose else 2 * _DIRECT_LEVELS):
            return self.exact_leverages
        if not purpose:
            return RoughLeverages.of(self.demeaner.reader, self.equations)
        raise UnavailableError(
            f"{purpose} needs each row's leverage, which allows {MAX_EXACT_LEVELS:,} absorbed levels beside "
            f"the largest factor's, and there are {self.solved_levels:,}. Use hc1 or clustered errors, and "
            "fit.check() to find stray rows."
        )

    @cached_property
    def exact_leverages(self) -> ExactLeverages:
        return ExactLeverages.of(self.demeaner.reader, self.equations)

    @property
    def df_absorbed(self) -> int:
        """The degrees of freedom that the effects take."""
        return self.equations.rank - self.singletons

    @property
    def absorbed_slots(self) -> Array:
        return np.flatnonzero(self.moments.lengths == 0)

    def moments_at(self, precision: int, origin: Origin | None = None) -> Moments:
        """Another pass, with more bits. An `origin` may have a pilot, but no shift."""
        if precision == 0 and origin is None:
            return self.moments
        reader, effects = self.demeaner.reader, self.demeaner.effects
        products = demeaned_moments(self.sample, reader, effects, precision, origin)[0]
        return _cleared(products, self.moments.lengths == 0, self.moments)

    def effects(self, combination: Array) -> FixedEffects:
        """Those of the columns times `combination`, which has a weight for each slot."""
        reader, table, equations = self.demeaner.reader, self.demeaner.effects, self.equations
        estimates: Any = sum(own @ weights for own, weights in zip(table, in_fours(combination), strict=True))
        estimates[: reader.starts[1]] += reader.shift @ combination
        parts = _connected_parts(equations)
        found = {
            factor.columns: FactorEffects(
                factor, estimates[start:end], self.weights[start:end], parts.get(at)
            )
            for at, (factor, (start, end)) in enumerate(
                zip(reader.factors, pairwise(reader.starts), strict=True)
            )
        }
        return FixedEffects(tuple(found[columns] for columns in reader.design.terms.absorbed))

    def refined(self, error: float) -> "Within":
        """Demeaned down to rounding, if columns that nearly cancel left too large an `error` in a fit."""
        return _converged(self, TOLERANCE / 1e4) if error > _ALLOWED_ERROR else self


def _connected_parts(equations: EffectEquations) -> dict[int, Array]:
    if len(equations.weights) < 2 or equations.part_count(0, 1) < 2:
        return {}
    pairs, parts = equations.pairs[0, 1], equations.parts[0, 1]
    if isinstance(pairs, np.ndarray):
        return {0: parts[pairs.argmax(axis=1)], 1: parts}
    return {0: parts[pairs.indices.take(pairs.indptr[:-1], mode="clip")], 1: parts}


def partial_out(sample: Sample) -> Within:
    """Demean the sample's columns by its absorbed factors, or raise if that cannot be shown to be done.

    Singletons stay in the equations, where they move no other effect and get their own for predictions.
    """
    if FixedEffects.of(sample.design):  # Those of an earlier fit.
        sample = replace(sample, design=replace(sample.design, offset_terms=()))
    with one_blas_thread():
        reader = _reader(sample)
        found = level_moments(sample, reader)
        reader, totals = replace(reader, complete=found.complete), found.sums[0, :, 0].copy()
        equations = EffectEquations(np.split(totals, reader.starts[1:-1]), found.pairs, reader.compiled)
        singletons = 0
        if (found.counts == 1).any():
            sample, singletons = without_singletons(sample, reader, found.counts)
            reader = replace(reader, selection=sample.selection, complete=False)
        effects = _solved(equations, found.sums, found.squares, TOLERANCE, np.sqrt(found.squares))
        weights = np.where(totals > 0, totals, np.nan)
        start = _measured(sample, Demeaner(reader, effects), equations, weights, singletons)
        return _converged(start, TOLERANCE)


def _reader(sample: Sample) -> LevelReader:
    design, table = sample.design, sample.table
    factors = sorted(learn_factors(sample), key=len, reverse=True)
    others = sum(map(len, factors[1:]))
    saving = (table.expected_rows() or 0) * design.slot_count * len(factors) * 1.5e-8
    compiled = worth_compiling(math.inf if others > _DIRECT_LEVELS else saving + others**3 * 5e-11, "effects")
    if not compiled and others > MAX_EXACT_LEVELS:
        raise FitlineError(
            f"Absorbing {others:,} levels beside the largest factor's needs Numba. Unset NUMBA_DISABLE_JIT."
        )
    # One of a column's own values, so that a constant leaves exactly nothing.
    return LevelReader(design, sample.selection, tuple(factors), middle_values(sample), compiled)


def _solved(
    equations: EffectEquations, sums: Array, squares: Array, tolerance: float, lengths: Array
) -> Array:
    sums[0, :, 0] = 0.0  # The constant needs no effects.

    def solve(group: int) -> Array:
        return equations.solve(sums[group], squares[group], tolerance / 2, 8 * ROUNDING * lengths[group])

    return solve(0)[None] if len(sums) == 1 else np.array(list(map_in_order(solve, range(len(sums)))))


def _cleared(moments: Moments, absorbed: Array, like: Moments) -> Moments:
    kept = ~absorbed
    return replace(
        moments,
        products=moments.products * np.outer(kept, kept),
        product_error=moments.product_error * kept,
        column_error=moments.column_error * kept,
        rounding=like.rounding,
        tally=like.tally,
    )


def _measured(
    sample: Sample, demeaner: Demeaner, equations: EffectEquations, weights: Array, singletons: int
) -> Within:
    """One pass, in which the rows themselves show how good the effects are."""
    moments, given, sums = demeaned_moments(sample, demeaner.reader, demeaner.effects)
    weights = np.where(np.isnan(weights), np.nan, sums[0, :, 0]) if singletons else weights
    sums[0, :, 0] = 0.0
    error = np.concatenate([equations.error_bound(own) for own in sums])[: moments.size]
    error[1:] += 2 * ROUNDING * given.lengths[1:]
    # What storing the inputs may have changed is small beside a column, but not beside what is left of it.
    slack = error + given.rounding * (given.lengths + np.abs(given.origin.shift) * given.lengths[0])
    absorbed = moments.lengths <= slack
    absorbed &= error <= 1e-11 * given.lengths
    rounding = np.minimum(slack / np.where(moments.lengths > 0, moments.lengths, 1.0), 0.5)
    dropped = given.tally.dropped + Counter({SINGLETON: singletons})
    like = replace(given, rounding=rounding, tally=replace(given.tally, dropped=dropped))
    return Within(
        sample,
        demeaner,
        equations,
        weights,
        singletons,
        _cleared(moments, absorbed, like),
        given,
        error,
        sums,
    )


def _converged(within: Within, tolerance: float) -> Within:
    """Solve again for what the rows show is left, until that is small enough or shrinks no more."""
    for _ in range(_MOST_ROUNDS):
        lengths, given = within.moments.lengths, within.given.lengths
        short = (lengths > 0) & (within.error > tolerance * lengths + 16 * ROUNDING * given)
        if not short.any():
            return within
        step = _solved(
            within.equations, within.sums, in_fours(lengths**2), tolerance / 4, in_fours(given) / 4
        )
        demeaner = replace(within.demeaner, effects=within.demeaner.effects + step)
        better = _measured(within.sample, demeaner, within.equations, within.weights, within.singletons)
        gained = (better.error < within.error / 4)[short].any()
        within = better if (better.error / (within.error + 1e-300))[short].prod() < 1 else within
        if not gained:
            break
    lengths = within.moments.lengths
    if not (within.error <= 1e-9 * lengths + 1e-11 * within.given.lengths).all():
        names = ", ".join(factor.label for factor in within.demeaner.reader.factors)
        raise FitlineError(
            f"The effects of {names} did not converge: the rows link their levels too weakly. "
            "Absorb fewer factors, or use weights that are less extreme."
        )
    return within
