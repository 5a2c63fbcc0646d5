"""Partialling out the absorbed factors: one step, on which least squares or any other method can follow."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.threads import map_in_order, one_blas_thread
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.formula.effects import FactorEffects, FixedEffects
from fitline.moments.levels import LevelReader, LevelTable, learn_factors
from fitline.moments.moments import Moments, Origin
from fitline.moments.pairs import NoSingletons, companions, drop_singletons, pair_weights
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser, checked
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.totals import Totals, grouped
from fitline.numerics.wide import ROUNDING
from fitline.solvers.effects import EffectEquations

SINGLETON = "alone in an absorbed level"
TOLERANCE = 2e-12
"""The error aimed for in each demeaned column, relative to its length."""
_MOST_ROUNDS = 8
_DIRECT_LEVELS = 1500


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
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
    sums: Array = field(repr=False)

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
        products, _, _ = _demeaned_pass(self.sample, self.demeaner, precision, origin)
        return _cleared(products, self.moments.lengths == 0, self.moments)

    def effects(self, combination: Array) -> FixedEffects:
        """Those of the columns times `combination`, which has a weight for each slot."""
        reader, table, equations = self.demeaner.reader, self.demeaner.effects, self.equations
        by_group = np.append(combination, np.zeros(-len(combination) % 4)).reshape(-1, 4)
        estimates = sum(own @ weights for own, weights in zip(table, by_group, strict=True))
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

    def refined(self) -> "Within":
        """With the error taken down to that of rounding, for columns that nearly cancel."""
        return _converged(self, TOLERANCE / 1e4)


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
    with one_blas_thread():
        reader = _reader(sample)
        sums, squares, counts, pairs, complete = _level_pass(sample, reader)
        reader = replace(reader, complete=complete)
        weights = sums[0, :, 0].copy()
        equations = EffectEquations(np.split(weights, reader.starts[1:-1]), pairs, reader.compiled)
        weights, singletons = np.where(weights > 0, weights, np.nan), 0
        if (counts == 1).any():
            sample, reader, weights, singletons = _without_singletons(sample, reader, counts)
            weights = np.where(sums[0, :, 0] > 0, weights, np.nan)
        effects = _solved(equations, sums, squares, TOLERANCE, np.sqrt(squares))
        start = _measured(sample, Demeaner(reader, effects), equations, weights, singletons)
        return _converged(start, TOLERANCE)


def _reader(sample: Sample) -> LevelReader:
    design, table = sample.design, sample.table
    factors = sorted(learn_factors(sample), key=len, reverse=True)
    others = sum(map(len, factors[1:]))
    saving = (table.expected_rows() or 0) * design.slot_count * len(factors) * 1.5e-8
    compiled = worth_compiling(math.inf if others > _DIRECT_LEVELS else saving + others**3 * 5e-11)
    reader = LevelReader(design, sample.selection, tuple(factors), np.zeros(design.slot_count), compiled)
    if few := table.sample(sample.wanted, 256):
        try:
            block = Summariser(design, replace(sample.selection, subset=None)).block(few)[0]
        except FitlineError:  # The pass will meet the first faulty row, and name it.
            return reader
        if block.size:  # One of a column's own values, so that a constant leaves exactly nothing.
            reader.shift[1:] = np.sort(block.dense()[1:])[:, block.size // 2]
    return reader


def _batch_rows(sample: Sample, levels: int) -> int | None:
    """In memory, enough that a table of all the levels is small beside a batch, and at least two."""
    if not sample.table.in_memory or not (rows := sample.table.rows):
        return max(1024, (1 << 21) // max(8, sample.design.slot_count))
    most = max(2 * levels, (1 << 22) // max(8, sample.design.slot_count))
    return rows if rows < 1 << 16 and rows <= most else -(-rows // (2 * -(-rows // (2 * most))))


def _level_pass(sample: Sample, reader: LevelReader) -> tuple[Array, Array, Array, Any, bool]:
    """The sums by level, the sums of squares, the counts, the pairs, and whether every row is used."""
    held, size = sample.table.in_memory, int(reader.starts[-1])
    counted = sample.selection.has_precisions
    couples = list(combinations(range(len(reader.factors)), 2))

    def work(batch: Batch) -> tuple[Any, ...]:
        rows, dropped = reader(batch)
        block, own = rows.block, rows.compact()
        codes = [block.pick(codes) for codes in rows.codes]
        weights = None if block.weights is None else block.row_weights()
        counts = None
        if counted:
            counts = sum(np.bincount(levels, minlength=own.starts[-1]) for levels in own.counted_levels())
            counts = LevelTable(np.reshape(counts, (1, -1, 1)), own.levels)
        met: Any = codes, weights
        if not held:
            ones = block.row_weights()[:, None]
            met = [grouped(np.array([codes[f], codes[g]], np.intp), ones) for f, g in couples]
        return *own.sums(), counts, met, dropped, block.size == batch.size

    sums = counts = None
    squares, dropped, complete = 0.0, Counter[str](), True
    kept, totals = [], [Totals() for _ in couples]
    for part, own_squares, own_counts, met, lost, whole in sample.table.map(
        sample.wanted, work, _batch_rows(sample, size)
    ):
        sums, squares = part.added_to(sums, size), squares + own_squares
        counts = own_counts and own_counts.added_to(counts, size)
        dropped, complete = dropped + lost, complete and whole
        if held:
            kept.append(met)
        else:
            for total, own in zip(totals, met, strict=True):
                total.add(own)
    if sums is None or not sums[0, :, 0].any() or not np.all(squares < 1e280):
        sample.moments()  # It says why.
    assert sums is not None

    def weighed(place: int) -> Any:
        shape = tuple(len(reader.factors[factor]) for factor in couples[place])
        if not held:
            merged = totals[place].merged()
            return pair_weights(*merged.keys, merged.sums[:, 0], shape, reader.compiled)
        codes = (np.concatenate([own[factor] for own, _ in kept]) for factor in couples[place])
        weights = None if kept[0][1] is None else np.concatenate([own for _, own in kept])
        return pair_weights(*codes, weights, shape, reader.compiled)

    pairs = dict(
        zip(couples, (map_in_order if reader.compiled else map)(weighed, range(len(couples))), strict=True)
    )
    return sums, np.asarray(squares), (sums if counts is None else counts)[0, :, 0], pairs, complete


def _without_singletons(
    sample: Sample, reader: LevelReader, counts: Array
) -> tuple[Sample, LevelReader, Array, int]:
    size, table = len(counts), None
    for part in sample.table.map(
        sample.wanted, lambda batch: companions(reader(batch)[0]), _batch_rows(sample, size)
    ):
        table = part.added_to(table, size)
    assert table is not None
    left = np.rint(counts).astype(np.int64)
    singletons = drop_singletons(left, table[0])
    if not left.any():
        names = " or ".join(factor.label for factor in reader.factors)
        raise FitlineError(
            f"No row is left once those alone in a level of {names} are dropped, as their effects fit them "
            "exactly. Absorb factors with several rows in a level."
        )
    selection = sample.selection.within(
        NoSingletons(reader, np.split((left == 0) & (counts > 0), reader.starts[1:-1]))
    )
    return (
        replace(sample, selection=selection),
        replace(reader, selection=selection, complete=False),
        left,
        singletons,
    )


def _solved(
    equations: EffectEquations, sums: Array, squares: Array, tolerance: float, lengths: Array
) -> Array:
    sums[0, :, 0] = 0.0  # The constant needs no effects.

    def solve(group: int) -> Array:
        return equations.solve(sums[group], squares[group], tolerance / 2, 8 * ROUNDING * lengths[group])

    return solve(0)[None] if len(sums) == 1 else np.array([solve(group) for group in range(len(sums))])


def _demeaned_pass(
    sample: Sample, demeaner: Demeaner, precision: int, origin: Origin | None
) -> tuple[Moments, Moments, Array]:
    """The moments of the demeaned columns and of the given ones, and the former's sums by level."""
    reader, size = demeaner.reader, demeaner.effects.shape[1]
    zeros = np.zeros(len(reader.shift))
    compiled = reader.compiled and len(zeros) * (precision + 1) <= 320
    summariser = partial(Summariser, reader.design, reader.selection, compiled=compiled)
    of_within, of_given = (
        summariser(precision, origin or Origin(zeros, zeros)),
        summariser(0, Origin(reader.shift, zeros)),
    )

    def work(batch: Batch) -> tuple[Moments, Moments, LevelTable]:
        rows, dropped = reader(batch)
        block, sums = rows.compact().demeaned(demeaner.effects, summing=True)
        return of_within.of_block(batch, block, dropped), of_given.of_block(batch, rows.block, dropped), sums

    within = given = sums = None
    for own_within, own_given, part in sample.table.map(sample.wanted, work, _batch_rows(sample, size)):
        within, given = (
            (own_within, own_given) if within is None else (within + own_within, given + own_given)
        )
        sums = part.added_to(sums, size)
    assert within and given and sums is not None
    return within, checked(reader.design, given), sums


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
    moments, given, sums = _demeaned_pass(sample, demeaner, 0, None)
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

    def grouped_by_four(values: Array) -> Array:
        return np.append(values, np.zeros(-len(values) % 4)).reshape(-1, 4)

    for _ in range(_MOST_ROUNDS):
        lengths, given = within.moments.lengths, within.given.lengths
        short = (lengths > 0) & (within.error > tolerance * lengths + 16 * ROUNDING * given)
        if not short.any():
            return within
        squares, sizes = grouped_by_four(lengths**2), grouped_by_four(given)
        step = _solved(within.equations, within.sums, squares, tolerance / 4, sizes / 4)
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
