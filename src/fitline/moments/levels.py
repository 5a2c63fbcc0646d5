"""Rows by the levels of the absorbed factors: their sums, and what effects leave of them.

A *table* has a value for every level of every factor and every slot. It is shaped groups x levels x 4,
four slots to a group, so that the kernels fetch a level's values at once.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch, Coded, WholeLabels
from fitline.errors import FitlineError
from fitline.formula.absorbed import AbsorbedFactor, ColumnLevels
from fitline.formula.block import Block
from fitline.formula.design import Design, as_coded
from fitline.formula.selection import Selection
from fitline.moments.dense import DenseSums
from fitline.moments.moments import Origin
from fitline.moments.sample import Sample
from fitline.numerics.arrays import aligned_zeros, frozen
from fitline.records import cached_property, record

MAX_ABSORBED_LEVELS = 200_000_000
_NO_ROWS, _NO_WEIGHTS = frozen(np.empty(0), np.intp), frozen(np.empty(0), np.float64)


def _union(parts: Iterable[Array]) -> Array:
    """The distinct values, ascending. Parts wait until they match what is known, so the time stays linear."""
    waiting: list[Array] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > 2 * len(waiting[0]):
            waiting = [_distinct(np.concatenate(waiting))]
    return _distinct(np.concatenate([np.empty(0, np.int64), *waiting]))


def _distinct(values: Array) -> Array:
    values = np.sort(values)
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


class _Labels:
    """A column's labels, gathered from its batches. A table in memory gives them all the same ones."""

    def __init__(self) -> None:
        self._first: Sequence[str] | None = None
        self._numbers: list[Array] = []
        self._texts: dict[str, None] = {}

    def add(self, labels: Sequence[str]) -> None:
        if self._first is None:
            self._first = labels
        elif labels is not self._first:
            self._merge(labels)

    def _merge(self, labels: Sequence[str]) -> None:
        if not isinstance(labels, WholeLabels):
            return self._texts.update(dict.fromkeys(labels))
        self._numbers.append(labels.values)
        if sum(map(len, self._numbers)) > 2 * len(self._numbers[0]):
            self._numbers = [_union(self._numbers)]
        return None

    def levels(self) -> ColumnLevels:
        if not (self._numbers or self._texts):
            return ColumnLevels(self._first or ())
        self._merge(self._first or ())
        whole = WholeLabels(_union(self._numbers))
        return ColumnLevels(tuple(self._texts | dict.fromkeys(whole)) if self._texts else whole)


def _used_labels(column: Coded) -> Sequence[str]:
    used, labels = _distinct(column.codes[column.codes >= 0]), column.labels
    if isinstance(labels, WholeLabels):
        return WholeLabels(labels.values[used])
    return [labels[code] for code in used.tolist()]


def learn_factors(sample: Sample) -> tuple[AbsorbedFactor, ...]:
    """In the formula's order. It takes a pass for the labels, and one more for any combinations."""
    table, terms = sample.table, sample.design.terms
    found = {name: _Labels() for columns in terms.absorbed for name in columns}
    wanted, rows = {name: sample.wanted[name] for name in found}, table.rows if table.in_memory else None

    def labels(batch: Batch) -> list[Sequence[str]]:
        columns = [as_coded(sample.design.filled(batch), name) for name in wanted]
        return [own.labels if len(own.labels) <= batch.size else _used_labels(own) for own in columns]

    for part in table.map(wanted, labels, rows):
        for known, own in zip(found.values(), part, strict=True):
            known.add(own)
    levels = {name: known.levels() for name, known in found.items()}
    factors = [AbsorbedFactor(names, tuple(levels[name] for name in names)) for names in terms.absorbed]
    for place, factor in enumerate(factors):
        if math.prod(factor.shape) >= 2**63:
            raise FitlineError(f"{factor.label} has too many possible levels. Join its columns into one.")
        if len(factor.columns) > 1:
            keys = _union(table.map(wanted, partial(_distinct_keys, sample.design, factor)))
            factors[place] = replace(factor, combinations=keys[keys >= 0])
    if (count := sum(map(len, factors))) > MAX_ABSORBED_LEVELS:
        raise FitlineError(
            f"The absorbed factors have {count:,} levels; the limit is {MAX_ABSORBED_LEVELS:,}. Absorb fewer."
        )
    return tuple(factors)


def _distinct_keys(design: Design, factor: AbsorbedFactor, batch: Batch) -> Array:
    return _distinct(factor.keys(partial(as_coded, design.filled(batch))))


def in_fours(values: Array) -> Array:
    """From values by slot, along the last axis, to groups x ... x 4."""
    padded = np.concatenate([values, np.zeros((*values.shape[:-1], -values.shape[-1] % 4))], axis=-1)
    return padded.reshape(*values.shape[:-1], -1, 4).swapaxes(0, -2)


def by_slot(table: Array, slots: int) -> Array:
    """A table as levels x slots."""
    return np.hstack(list(table))[:, :slots]


class LevelTable(NamedTuple):
    """A batch's part of a table."""

    values: Array
    levels: Array | None
    """Those that it has; None for all."""

    def added_to(self, total: Array | None, levels: int) -> Array:
        if total is None and self.levels is None:
            return self.values
        total = aligned_zeros(len(self.values), levels, self.values.shape[2]) if total is None else total
        total[:, slice(None) if self.levels is None else self.levels] += self.values
        return total


@record
class LevelRows:
    """A batch's observations, with each one's level of every factor."""

    block: Block
    codes: tuple[Array, ...]
    starts: Array
    """Where each factor's levels begin in a table, and then where they end."""
    shift: Array
    compiled: bool
    levels: Array | None = None
    """If the codes were renumbered, the levels that they stand for."""

    def compact(self) -> "LevelRows":
        """With only its own levels, if a whole table would cost more than its rows."""
        if self.starts[-1] <= 2 * self.block.length:
            return self
        used, codes = zip(*(np.unique(own, return_inverse=True) for own in self.codes), strict=True)
        unknown = [int(own[0] < 0) for own in used]
        levels = [own[skip:] + start for own, skip, start in zip(used, unknown, self.starts, strict=False)]
        return replace(
            self,
            codes=tuple(frozen(own - skip, np.int32) for own, skip in zip(codes, unknown, strict=True)),
            starts=np.cumsum([0, *map(len, levels)]),
            levels=np.concatenate(levels),
        )

    def counted_levels(self) -> list[Array]:
        """For each factor, the counted rows' places in a table."""
        return [self.block.pick(own) + start for own, start in zip(self.codes, self.starts, strict=False)]

    def _new_table(self) -> Array:
        return aligned_zeros(-(-len(self.shift) // 4), self.starts[-1], 4)

    def _groups(self) -> Iterator[tuple[object, ...]]:
        """For each group of slots, the kernels' `Given`. The constant is 0 times a column, plus 1."""
        block = self.block
        columns = [frozen(column, np.float64) for strip in block.strips for column in strip]
        change = np.zeros((2, -(-len(self.shift) // 4) * 4))
        change[0, 1 : len(self.shift)], change[1, : len(self.shift)], change[1, 0] = 1.0, self.shift, -1.0
        columns = [columns[0], *columns, *columns[-1:] * 3]
        rows = _NO_ROWS if block.rows is None else frozen(block.rows, np.intp)
        weights = _NO_WEIGHTS if block.weights is None else frozen(block.weights, np.float64)
        for slot in range(0, len(self.shift) if block.size else 0, 4):
            own = tuple(columns[slot : slot + 4]), change[:, slot : slot + 4].copy()
            yield self.codes, self.starts, rows, weights, *own

    def _summed(self, values: Array) -> Array:
        table, weighted = self._new_table(), values * self.block.row_weights()
        for levels in self.counted_levels():
            for slot, column in enumerate(weighted):
                table[slot // 4, :, slot % 4] += np.bincount(levels, column, self.starts[-1])
        return table

    def sums(self) -> tuple[LevelTable, Array]:
        """The weighted sums of the shifted columns by level, and their sums of squares (groups x 4)."""
        if not self.compiled:
            values = self.block.shifted(self.shift)[0]
            squares = in_fours(values**2 @ self.block.row_weights())
            return LevelTable(self._summed(values), self.levels), squares
        from fitline.moments.level_kernels import add_by_level

        table, squares = self._new_table(), in_fours(np.zeros(len(self.shift)))
        for group, given in enumerate(self._groups()):
            add_by_level(given, table[group], squares[group])
        return LevelTable(table, self.levels), squares

    def demeaned(self, effects: Array, summing: bool = False) -> tuple[Block, LevelTable]:
        """The columns less their shifts and `effects`; and if `summing`, their sums by level."""
        block, slots = self.block, len(self.shift)
        effects = effects if self.levels is None else effects.take(self.levels, axis=1)
        result = (np.empty if block.rows is None else np.zeros)((4 * len(effects), block.length))
        table = self._new_table() if summing and self.compiled else np.empty((len(effects), 0, 4))
        if self.compiled:
            from fitline.moments.level_kernels import demean

            for group, given in enumerate(self._groups()):
                demean(given, effects[group], result[4 * group : 4 * group + 4], table[group])
        else:
            values = block.shifted(self.shift)[0]
            for levels in self.counted_levels():
                values -= by_slot(effects.take(levels, axis=1), slots).T
            result[:slots, slice(None) if block.rows is None else block.rows] = values
            table = self._summed(values) if summing else table
        within = replace(block, strips=[result[1:slots]], lows={}, offset=None)
        return within, LevelTable(table, self.levels)

    def demeaned_sums(self, effects: Array) -> tuple[list[DenseSums], LevelTable]:
        """For up to four slots, without writing the columns: their products, demeaned and then as given."""
        from fitline.moments.level_kernels import RUN, demeaned_products

        effects = effects if self.levels is None else effects.take(self.levels, axis=1)
        table, runs = self._new_table(), np.empty((-(-self.block.size // RUN), 2, 4, 4))
        ends, slots = np.array([[np.inf] * 4, [-np.inf] * 4]), len(self.shift)
        for given in self._groups():
            demeaned_products(given, effects[0], table[0], runs, ends)
        # NumPy adds pairwise along the last axis.
        products = np.moveaxis(runs, 0, -1).copy().sum(axis=-1)[:, None, :slots, :slots]
        products, zeros = (products + products.swapaxes(2, 3)) / 2, np.zeros(slots)
        origins = Origin(zeros, zeros), Origin(self.shift, zeros)
        found = [
            DenseSums(own, ends[0, :slots], ends[1, :slots], at)
            for own, at in zip(products, origins, strict=True)
        ]
        return found, LevelTable(table, self.levels)

    def scores(self, effects: Array, combination: Array, clusters: Coded) -> Array:
        """For up to four slots, by cluster: the rows, and the demeaned columns times their `combination`."""
        from fitline.moments.level_kernels import add_scores

        table = aligned_zeros(len(clusters.labels), 4)
        for given in self._groups():
            add_scores(given, effects[0], tuple(combination), frozen(clusters.codes, np.int32), table)
        return table


@record
class LevelReader:
    """Batch -> LevelRows, on any thread or process."""

    design: Design
    selection: Selection
    factors: tuple[AbsorbedFactor, ...]
    """The one with most levels first."""
    shift: Array
    compiled: bool
    complete: bool = False
    """Whether a pass has shown that every row is used."""

    @cached_property
    def starts(self) -> Array:
        return np.cumsum([0, *map(len, self.factors)])

    def codes(self, batch: Batch) -> tuple[Array, ...]:
        read = partial(as_coded, self.design.filled(batch))
        return tuple(frozen(factor.codes(read), np.int32) for factor in self.factors)

    def __call__(self, batch: Batch) -> tuple[LevelRows, Counter[str]]:
        """With the count of the rows that are dropped."""
        rows, dropped = None, Counter[str]()
        if not self.complete:
            rows, dropped = self.selection.choose(batch, self.design.terms.kinds)
        block = self.selection.weighing(batch, self.design.block(batch, rows))
        codes = self.codes(batch)
        if any(block.pick(own).min(initial=0) < 0 for own in codes):  # The kernels check no index.
            raise FitlineError("The data has changed since the model was fitted. Fit it again.")
        return LevelRows(block, codes, self.starts, self.shift, self.compiled), dropped
