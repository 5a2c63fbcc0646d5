"""Ways to assign a table's rows to folds. Each is a function of a batch, so it works on any table."""

import heapq
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError
from fitline.formula.design import as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.learn import ordered_levels
from fitline.moments.sample import Sample

Result = TypeVar("Result")

MAX_FOLDS = 1_000
NO_TRAINING_ROWS = "Cross-validation needs usable rows in at least two folds. Use more rows."
_ROUNDS = 256
"""Rounds in a stretch: the height of the compiled kernel's tile."""
_ORDERS = 101
_TIMES_KEPT = 1 << 18


@dataclass(frozen=True)
class Folds(ABC):
    parts: int
    """How many sets the rows are assigned to."""
    description: str

    @abstractmethod
    def labels(self, batch: Batch) -> Array:
        """The part of each row. It means nothing for a row that is dropped."""

    @property
    def tested(self) -> range:
        """The parts that are held out, each in its turn."""
        return range(self.parts)

    def trains(self, labels: Array, fold: int) -> Array:
        return labels != fold

    def training(self, fold: int) -> Callable[[Batch], Array]:
        return lambda batch: self.trains(self.labels(batch), fold)

    def held_out(self, fold: int) -> Callable[[Batch], Array]:
        return lambda batch: self.labels(batch) == fold

    def rows_by_fold(self, batch: Batch, rows: Array | None) -> list[Array]:
        """The places in the batch of each part's rows, out of `rows`."""
        labels = self.labels(batch)
        return _places(labels if rows is None else labels[rows], self.parts, rows)


def _places(labels: Array, parts: int, rows: Array | None = None) -> list[Array]:
    order = np.argsort(labels.astype(np.int16, copy=False), kind="stable")
    order = order if rows is None else rows[order]
    ends = np.cumsum(np.bincount(labels, minlength=parts)).tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@dataclass(frozen=True)
class Shuffled(Folds):
    """Rows are assigned in rounds, one to each fold in a random order: even sizes, whatever the length.

    Far into a long table the order holds for a stretch of rounds, so that a fold's rows can be read at a
    fixed stride. It then turns by one place a stretch, which shares out any cycle in the rows evenly.
    """

    seed: int

    @property
    def stretch(self) -> int:
        return self.parts * _ROUNDS

    @property
    def _head(self) -> int:
        """The rows that are shuffled round by round."""
        return self.stretch * 10

    def labels(self, batch: Batch) -> Array:
        start, stop = batch.start, batch.start + batch.size
        rounds = _shuffles(self.parts, self.seed, 0, -(-min(stop, self._head) // self.parts)).ravel()
        if stop <= self._head:
            return rounds[start:stop]
        beyond = max(start, self._head)
        fold_orders = self._fold_orders(beyond // self.stretch, -(-stop // self.stretch))
        later = np.repeat(fold_orders, _ROUNDS, axis=0).ravel()[beyond % self.stretch :][: stop - beyond]
        return np.append(rounds[start:], later)

    def _fold_orders(self, first: int, last: int) -> Array:
        stretches = np.arange(first, last)
        orders = _shuffles(self.parts, self.seed, 1, _ORDERS)[stretches // self.parts % _ORDERS]
        return ((orders + stretches[:, None]) % self.parts).astype(np.int16)

    def stretches(self, batch: Batch) -> tuple[list[Array], int, Array]:
        """Each fold's rows outside the batch's whole stretches, where those begin, and the order in each."""
        first = max(self._head, -(-batch.start // self.stretch) * self.stretch)
        last = (batch.start + batch.size) // self.stretch * self.stretch
        if last <= first:
            return self.rows_by_fold(batch, None), 0, self._fold_orders(0, 0)
        edges = [batch.cut(0, first - batch.start), batch.cut(last - batch.start, batch.size)]
        places = np.concatenate([np.arange(edge.size) + (edge.start - batch.start) for edge in edges])
        listed = _places(np.concatenate([self.labels(edge) for edge in edges]), self.parts, places)
        return listed, first - batch.start, self._fold_orders(first // self.stretch, last // self.stretch)


@lru_cache(maxsize=8)
def _shuffles(parts: int, seed: int, stream: int, count: int) -> Array:
    """`count` orders of the parts. More of them begin with the same ones."""
    return np.random.default_rng([seed, stream]).random((count, parts)).argsort(axis=1).astype(np.int16)


@dataclass(frozen=True)
class ByValue(Folds):
    column: str
    assigned: Mapping[str, int]

    def labels(self, batch: Batch) -> Array:
        coded = as_coded(batch, self.column)
        return np.array([*(self.assigned.get(label, 0) for label in coded.labels), 0]).take(coded.codes)


@dataclass(frozen=True, eq=False)
class Listed(Folds):
    """The part of every row, given outright."""

    assigned: Array

    def labels(self, batch: Batch) -> Array:
        return self.assigned[batch.start : batch.start + batch.size]


@dataclass(frozen=True, eq=False)
class SingleRows(Folds):
    """One fold for each of some rows. The last part has all other rows, and only trains."""

    positions: Array

    @property
    def tested(self) -> range:
        return range(self.parts - 1)

    def labels(self, batch: Batch) -> Array:
        labels = np.full(batch.size, self.parts - 1)
        inside = np.flatnonzero((self.positions >= batch.start) & (self.positions < batch.start + batch.size))
        labels[self.positions[inside] - batch.start] = inside
        return labels


@dataclass(frozen=True, eq=False)
class InTimeOrder(Folds):
    """Consecutive periods, each but the first predicted from all before it."""

    column: str | None
    starts: Array

    @property
    def tested(self) -> range:
        return range(1, self.parts)

    def trains(self, labels: Array, fold: int) -> Array:
        return labels < fold

    def labels(self, batch: Batch) -> Array:
        return np.searchsorted(self.starts, _times(batch, self.column), side="right")


def _times(batch: Batch, column: str | None) -> Array:
    if column is None:
        return np.arange(batch.start, batch.start + batch.size)
    return Evaluator(batch, {}).column(column)[0]


def _over_rows(sample: Sample, work: Callable[[Batch, Array | slice], Result], merge: Any) -> Result:
    """A pass in which `work` is told the rows of each batch that the model uses."""
    selection, kinds = sample.selection, sample.design.terms.kinds

    def visit(batch: Batch) -> Result:
        rows = selection.choose(batch, kinds).rows
        return work(batch, slice(None) if rows is None else rows)

    return sample.table.reduce(sample.wanted, visit, merge)


def row_folds(sample: Sample, folds: Folds) -> Array:
    """The part of every row of the table, or -1 for one that is not used."""

    def labels(batch: Batch, rows: Array | slice) -> list[Array]:
        result = np.full(batch.size, -1)
        result[rows] = folds.labels(batch)[rows]
        return [result]

    return np.concatenate(_over_rows(sample, labels, list.__add__))


def distinct_times(sample: Sample, column: str | None) -> tuple[Array, Array]:
    """The distinct times or positions, ascending, with their counts. Very many are thinned out."""
    return _over_rows(
        sample, lambda batch, rows: np.unique(_times(batch, column)[rows], return_counts=True), _merged_times
    )


def _merged_times(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    times, counts = map(np.concatenate, zip(first, second, strict=True))
    order = times.argsort(kind="stable")
    times, before = times[order], np.append(0, counts[order].cumsum())
    kept = np.flatnonzero(np.diff(times, prepend=-np.inf))
    if len(kept) > 2 * _TIMES_KEPT:
        kept = kept[np.flatnonzero(np.diff(before[kept] * _TIMES_KEPT // before[-1], prepend=-1))]
    return times[kept], np.diff(before[kept], append=before[-1])


def by_group(sample: Sample, column: str, count: int | None, seed: int) -> Folds:
    """Whole groups, assigned to keep `count` folds even in size; with no count, one fold a group."""

    def counted(batch: Batch, rows: Array | slice) -> Counter[str]:
        coded = as_coded(batch, column)
        counts = np.bincount(coded.codes[rows]).tolist()
        return Counter({label: n for label, n in zip(coded.labels, counts, strict=False) if n})

    sizes = _over_rows(sample, counted, Counter.__iadd__)
    groups = ordered_levels(sizes)
    if len(groups) < 2:
        raise FitlineError(
            f"Folds need at least two values of {column} in the rows used. Use another column."
        )
    if count is None or count >= len(groups):
        _check_count(len(groups), f"{column} has {len(groups):,} values", "Use groups= with fewer folds")
        assigned = {group: fold for fold, group in enumerate(groups)}
        return ByValue(len(groups), f"one for each value of {column}", column, assigned)
    shuffled = [groups[place] for place in np.random.default_rng(seed).permutation(len(groups))]
    assigned, filled = {}, [(0, fold) for fold in range(count)]
    for group in sorted(shuffled, key=lambda group: -sizes[group]):
        size, assigned[group] = filled[0]
        heapq.heapreplace(filled, (size + sizes[group], assigned[group]))
    return ByValue(count, f"of whole groups of {column}, seed {seed}", column, assigned)


def in_time_order(sample: Sample, column: str | None, count: int, or_fewer: bool) -> Folds:
    """`count` equal periods after a first one that takes what is over. Rows of one time stay together."""
    times, counts = distinct_times(sample, column)
    total, before = int(counts.sum()), np.cumsum(counts) - counts
    count = min(count, max(2, len(times) - 1)) if or_fewer else count
    if len(times) <= count:
        raise FitlineError(
            f"{count} folds in time order need {count + 1} different times, and there are {len(times)}. "
            + ("Use fewer folds." if len(times) > 2 else "Give time=False for folds at random.")
        )
    wanted = total - total // (count + 1) * np.arange(count, 0, -1)
    starts = times[np.unique(np.clip(np.searchsorted(before, wanted), 1, len(times) - 1))]
    order = "row order" if column is None else f"order of {column}"
    return InTimeOrder(len(starts) + 1, f"in {order}, each predicted from all before it", column, starts)


def single_rows(positions: Array, cause: str) -> Folds:
    _check_count(len(positions), f"{cause} would take {len(positions):,} refits", "Use folds=10")
    return SingleRows(len(positions) + 1, "of one row each", positions)


def _check_count(count: int, cause: str, remedy: str) -> None:
    if count > MAX_FOLDS:
        raise FitlineError(f"{cause}, and the limit is {MAX_FOLDS:,} folds. {remedy}.")
