"""The moments of each fold from one pass, and from them each fold's training and held-out moments."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from operator import add

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError, listing
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.learn import relearned_states
from fitline.moments.moments import Moments, Origin
from fitline.moments.origins import best_origin
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser, checked
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.totals import added
from fitline.records import cached_property, record
from fitline.resampling.folds import NO_TRAINING_ROWS, Folds, InTimeOrder, Shuffled


@record
class _ByFold:
    """Batch -> the moments of each part, the first carrying the dropped rows."""

    summariser: Summariser
    folds: Folds

    def __call__(self, batch: Batch) -> list[Moments]:
        summariser = self.summariser
        if summariser.is_hopeful(batch):
            parts = self._of_clean(batch, summariser.whole_block(batch))
            if np.isfinite(sum(part.product_error for part in parts)).all():
                return parts
        block, dropped = summariser.block(batch)
        return [
            summariser.of_block(batch, block.only(rows), Counter() if part else dropped)
            for part, rows in enumerate(self.folds.rows_by_fold(batch, block.rows))
        ]

    def _of_clean(self, batch: Batch, block: Block) -> list[Moments]:
        summariser, folds, origin = self.summariser, self.folds, self.summariser.origin
        suits = summariser.compiled and summariser.precision == 0
        saving = block.size * block.dense_slots * 4e-9
        if not (suits and origin and isinstance(folds, Shuffled) and worth_compiling(saving, "folds")):
            return [
                summariser.of_block(batch, block.only(rows), Counter())
                for rows in folds.rows_by_fold(batch, None)
            ]
        from fitline.moments.kernel import sums_by_fold

        listed, first, fold_orders = folds.stretches(batch)
        sums = sums_by_fold(block, origin, listed, first, fold_orders)
        if block.weights is None:
            # Only the number of rows is still needed, so any rows will do.
            blocks = [
                block.part(0, len(rows) + len(fold_orders) * folds.stretch // folds.parts) for rows in listed
            ]
        else:
            blocks = [block.only(rows) for rows in folds.rows_by_fold(batch, None)]
        return [
            summariser.of_block(batch, one, Counter(), own) for one, own in zip(blocks, sums, strict=True)
        ]


@record
class FoldMoments:
    sample: Sample
    folds: Folds
    parts: list[Moments]

    @cached_property
    def total(self) -> Moments:
        return checked(self.sample.design, self._from_here[0])

    @cached_property
    def _from_here(self) -> list[Moments]:
        return list(accumulate(reversed(self.parts)))[::-1]

    def splits(self, relearn: bool) -> Iterator[tuple[Moments, Moments]]:
        """The training and the held-out moments of each fold that has rows.

        With `relearn`, centres and polynomials come from its training rows.
        """
        folds, before = self.folds, None
        for fold, test in enumerate(self.parts):
            # Adding the other folds, unlike subtracting this one, leaves no trace of it in the rounding.
            after = [] if isinstance(folds, InTimeOrder) else self._from_here[fold + 1 : fold + 2]
            others = after if before is None else [before, *after]
            before = test if before is None else before + test
            if fold not in folds.tested or not test.tally.rows:
                continue
            if not any(other.tally.rows for other in others):
                raise FitlineError(NO_TRAINING_ROWS)
            yield self._relearned(fold) if relearn else (reduce(add, others), test)

    def _relearned(self, fold: int) -> tuple[Moments, Moments]:
        sample = learned_without(self.sample, self.folds, fold)
        sides = _Sides(3, "", self.folds, fold)
        train, test, _ = fold_moments(sample, sides, self.total.precision).parts
        return train, test

    def notes(self, treatment: str) -> list[str]:
        present = np.array([part.lengths > 0 for part in self.parts])
        return unseen_level_notes(self.sample.design, self.folds, present, treatment)


@dataclass(frozen=True)
class _Sides(Folds):
    """A fold's training rows, its own, and the rest."""

    folds: Folds
    fold: int

    def labels(self, batch: Batch) -> Array:
        labels = self.folds.labels(batch)
        return np.where(self.folds.trains(labels, self.fold), 0, np.where(labels == self.fold, 1, 2))


def fold_moments(sample: Sample, folds: Folds, precision: int, origin: Origin | None = None) -> FoldMoments:
    design, table, summariser = sample.design, sample.table, sample.plan(precision, origin)
    if summariser.origin is None and table.in_memory:
        # Folds about one origin add without being moved.
        trial = table.reduce(summariser.wanted, summariser, Moments.__add__, summariser.batch_rows)
        with_pilot = checked(design, trial).tally.rows > trial.size + 16
        summariser = replace(summariser, origin=best_origin(trial, design.terms.intercept, with_pilot))
    size = summariser.batch_rows
    if design.is_plain and table.in_memory and table.rows:
        # Each batch costs a set of moments for every fold, so there are as few as the threads can share.
        size = max(size // 4, min(4 * size, -(-table.rows // (os.cpu_count() or 1))))
    parts = table.reduce(summariser.wanted, _ByFold(summariser, folds), added, size)
    return FoldMoments(sample, folds, list(parts))


def learned_without(sample: Sample, folds: Folds, fold: int) -> Sample:
    """With the same rows and levels, but with what bases learn taken from a fold's training rows."""
    training = sample.selection.within(folds.training(fold))
    return replace(sample, design=relearned_states(sample.design, sample.table, training))


def unseen_level_notes(design: Design, folds: Folds, present: Array, treatment: str) -> list[str]:
    """Names the levels that some fold has and its training rows lack. `present` is parts x slots."""
    in_time = isinstance(folds, InTimeOrder)
    elsewhere = (present.cumsum(axis=0) if in_time else present.sum(axis=0)) > present
    unseen = (present & ~elsewhere)[list(folds.tested)].sum(axis=0)
    names: dict[frozenset[str], None] = {}
    labels = []
    for block, offset in sorted(design.cell_blocks.items(), key=lambda item: len(item[0].factors)):
        levels = [design.levels[factor.column] for factor in block.factors]
        for cell in np.flatnonzero(unseen[offset : offset + design.width(block)]):
            codes = np.unravel_index(cell, [len(own) for own in levels])
            parts = [f"{f.column} = {own[c]}" for f, own, c in zip(block.factors, levels, codes, strict=True)]
            if frozenset(parts) not in names and not any(frozenset([part]) in names for part in parts):
                names[frozenset(parts)] = None
                labels.append(" with ".join(parts))
    if not labels:
        return []
    where = "First seen in a held-out period" if in_time else "Found in one fold only"
    return [f"{where}, and so {treatment} when held out: {listing(labels)}."]
