"""The passes that absorbing takes. Memory follows the levels and their pairs, unless the rows are held."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import equal_batch_rows
from fitline.errors import FitlineError
from fitline.moments.levels import LevelReader, LevelTable, by_slot
from fitline.moments.moments import Moments, Origin
from fitline.moments.pairs import NoSingletons, companions, drop_singletons, pair_weights
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser, checked
from fitline.numerics.totals import Totals, grouped
from fitline.records import record

Result = TypeVar("Result")


def over_batches(sample: Sample, levels: int, work: Callable[[Batch], Result]) -> Iterator[Result]:
    """In memory, a batch is long enough that a table of all the levels is small beside it."""
    table, most = sample.table, max(1024, (1 << 21) // max(8, sample.design.slot_count))
    if table.in_memory and (rows := table.rows):
        most = max(2 * levels, 2 * most)
        most = rows if rows <= min(most, 1 << 16) else equal_batch_rows(rows, most)
    return table.map(sample.wanted, work, most)


@record
class LevelMoments:
    sums: Array
    """A table of the shifted columns' weighted sums. The constant's are the levels' weights."""
    squares: Array
    counts: Array
    """Each level's observations."""
    pairs: dict[tuple[int, int], Any]
    """For factors f < g, the weight of each pair of their levels."""
    complete: bool
    """Whether every row is used."""


class _BatchSums(NamedTuple):
    sums: LevelTable
    squares: Array
    counts: LevelTable | None
    pairs: Any
    complete: bool


def _batch_sums(reader: LevelReader, held: bool, batch: Batch) -> _BatchSums:
    """Rows that are `held` in memory stand for their own pairs."""
    rows = reader(batch)[0]
    block, own, counts = rows.block, rows.compact(), None
    codes = [block.pick(codes) for codes in rows.codes]
    if reader.selection.has_precisions:
        counted = sum(np.bincount(levels, minlength=own.starts[-1]) for levels in own.counted_levels())
        counts = LevelTable(np.reshape(counted, (1, -1, 1)), own.levels)
    pairs: Any = codes, None if block.weights is None else block.row_weights()
    if not held:
        weights = block.row_weights()[:, None]
        pairs = [grouped(np.array(both, np.intp), weights) for both in combinations(codes, 2)]
    return _BatchSums(*own.sums(), counts, pairs, block.size == batch.size)


def level_moments(sample: Sample, reader: LevelReader) -> LevelMoments:
    held, size = sample.table.in_memory, int(reader.starts[-1])
    totals = {couple: Totals() for couple in combinations(range(len(reader.factors)), 2)}
    sums = counts = None
    squares, complete, kept = np.zeros(1), True, []
    for part in over_batches(sample, size, partial(_batch_sums, reader, held)):
        sums, counts = part.sums.added_to(sums, size), part.counts and part.counts.added_to(counts, size)
        squares, complete = squares + part.squares, complete and part.complete
        if held:
            kept.append(part.pairs)
        else:
            for total, own in zip(totals.values(), part.pairs, strict=True):
                total.add(own)
    if sums is None or not sums[0, :, 0].any() or not (squares < 1e280).all():
        careful = Summariser(reader.design, reader.selection, expect_gaps=True)
        checked(reader.design, sample.table.reduce(sample.wanted, careful, Moments.__add__))  # It says why.
    assert sums is not None

    def weighed(couple: tuple[int, int]) -> Any:
        if held:
            runs = [(codes[couple[0]], codes[couple[1]], weights) for codes, weights in kept]
        else:
            merged = totals[couple].merged()
            runs = [(merged.keys[0], merged.keys[1], merged.sums[:, 0])]
        return pair_weights(runs, tuple(len(reader.factors[factor]) for factor in couple), reader.compiled)

    pairs = dict(zip(totals, map(weighed, totals), strict=True))
    return LevelMoments(sums, squares, (sums if counts is None else counts)[0, :, 0], pairs, complete)


def without_singletons(sample: Sample, reader: LevelReader, counts: Array) -> tuple[Sample, int]:
    """The rows that are left once those alone in a level have gone, again and again, and how many went."""
    size, table = len(counts), None
    for part in over_batches(sample, size, lambda batch: companions(reader(batch)[0])):
        table = part.added_to(table, size)
    assert table is not None
    left = np.rint(counts).astype(np.int64)
    singletons = drop_singletons(left, by_slot(table, 1 + len(reader.factors))[:, 1:])
    if not left.any():
        names = " or ".join(factor.label for factor in reader.factors)
        raise FitlineError(
            f"No row is left once those alone in a level of {names} are dropped, as their effects fit them "
            "exactly. Absorb factors with several rows in a level."
        )
    mask = NoSingletons(reader, np.split((left == 0) & (counts > 0), reader.starts[1:-1]))
    return replace(sample, selection=sample.selection.within(mask)), singletons


def demeaned_moments(
    sample: Sample, reader: LevelReader, effects: Array, precision: int = 0, origin: Origin | None = None
) -> tuple[Moments, Moments, Array]:
    """The moments of the demeaned columns and of the given ones, and the former's sums by level."""
    size, zeros = effects.shape[1], np.zeros(len(reader.shift))
    compiled = reader.compiled and len(zeros) * (precision + 1) <= 320
    summariser = partial(Summariser, reader.design, reader.selection, compiled=compiled)
    of_within = summariser(precision, origin or Origin(zeros, zeros))
    of_given = summariser(0, Origin(reader.shift, zeros))

    def work(batch: Batch) -> tuple[Moments, Moments, LevelTable]:
        rows, dropped = reader(batch)
        within = given = None
        if compiled and len(effects) == 1 and not (precision or origin):
            (within, given), sums = rows.compact().demeaned_sums(effects)
            block = rows.block
        else:
            block, sums = rows.compact().demeaned(effects, summing=True)
        within_moments = of_within.of_block(batch, block, Counter(), within)
        return within_moments, of_given.of_block(batch, rows.block, dropped, given), sums

    totals: Any = None
    sums = None
    for within, given, part in over_batches(sample, size, work):
        totals = (totals[0] + within, totals[1] + given) if totals else (within, given)
        sums = part.added_to(sums, size)
    assert sums is not None
    return totals[0], checked(reader.design, totals[1]), sums
