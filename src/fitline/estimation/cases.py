"""A sample's rows as dense, well-scaled arrays, in coordinates that outliers do not set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.threads import map_in_order
from fitline.formula.block import Block
from fitline.moments.moments import Moments
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser
from fitline.numerics.hashing import draws
from fitline.solvers.m_estimation import Cases, Passes
from fitline.solvers.solution import LinearPredictor, Solution, padded

_BATCH_CELLS = 1 << 18
_HELD_CELLS, _HELD_CELLS_OF_FILES = 1 << 25, 1 << 21


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The columns of `slots`, less `shift`, times `root`."""

    slots: Array
    slot_count: int
    shift: Array
    root: Array | None
    frequency: bool

    def cases(self, block: Block, start: int) -> Cases:
        values = block.expanded(self.shift, self.slot_count)[0]
        first, response, counts = self.slots[0], len(self.shift) - 1, block.row_weights()
        if block.weights is not None and not self.frequency:
            values *= np.sqrt(counts)
            counts = np.ones(block.size)
        in_a_run = np.array_equal(self.slots, np.arange(first, first + len(self.slots)))
        x = values[first : first + len(self.slots)] if in_a_run else values[self.slots]
        x = x if self.root is None else self.root.T @ x
        return Cases(x, values[response].copy(), counts, start + block.places)

    def line(self, coef: Array) -> LinearPredictor:
        weights = np.zeros((2, self.slot_count))
        weights[0, self.slots] = self.root @ coef
        return LinearPredictor(self.shift, weights)

    def solution(self, like: Solution, coef: Array, root: Array, squares: float, error: float) -> Solution:
        """With the aliased terms of `like`. `root` makes these coordinates orthonormal."""
        line, factor = self.line(coef), self.root @ root
        values, unshifted = line.weights[0, self.slots], factor.copy()
        if self.slots[0] == 0:
            shift = np.append(self.shift[:-1], np.zeros(self.slot_count))[self.slots]
            values[0], unshifted[0] = line.intercept, factor[0] - shift @ factor
        kept = like.kept
        return Solution(
            like.slots, kept, padded(values, kept), squares, error, line, factor[None], unshifted, like.scale
        )


@dataclass(frozen=True, eq=False)
class CaseReader:
    """`least_squares` says which columns are aliased, and which rows are rare."""

    sample: Sample
    moments: Moments
    least_squares: Solution

    @property
    def plain(self) -> Coordinates:
        design, solution = self.sample.design, self.least_squares
        slots, nothing = solution.slots[solution.kept], np.zeros(design.response_slot + 1)
        return Coordinates(slots, design.slot_count, nothing, None, self.sample.selection.frequency)

    def _map(self, work: Callable[[Block, int], Any], merge: Callable[[Any, Any], Any]) -> Any:
        sample, reader = self.sample, Summariser(self.sample.design, self.sample.selection)
        clean = sample.design.is_plain and not self.moments.tally.dropped

        def visit(batch: Batch) -> Any:
            if clean and reader.selection.takes_all_complete(batch):
                return work(reader.selection.weighing(batch, reader.design.block(batch, None)), batch.start)
            return work(reader.block(batch)[0], batch.start)

        rows = max(2048, _BATCH_CELLS // max(sample.design.slot_count, 8))
        return sample.table.reduce(sample.wanted, visit, merge, rows)

    def drawn(self, wanted: int) -> tuple[Cases, Coordinates]:
        """All the rows, or about `wanted` that span every column, less their medians if the model allows."""
        plain, tally = self.plain, self.moments.tally
        share = np.inf if tally.rows <= 1.25 * wanted else wanted / tally.observations
        cases, weights = self._drawn(share, 0.0)
        if share < np.inf:
            sizes = np.linalg.eigvalsh(self._whitened_gram(cases))
            if sizes[0] < 0.4 or self._has_rare_level(share):
                cases, weights = self._drawn(share, 40.0)
        if plain.slots[0] != 0:
            return cases, plain
        shift, dense = plain.shift.copy(), plain.slots < len(plain.shift)
        # Any typical value serves, and a few rows give one.
        some = slice(None, None, max(1, len(cases.y) // 500))
        medians = np.median(np.vstack([cases.x[dense, some], cases.y[some]]) / weights[some], axis=1)
        shift[plain.slots[dense]], shift[-1], shift[0] = medians[:-1], medians[-1], 0.0
        cases.x[dense] -= shift[plain.slots[dense], None] * weights
        return replace(cases, y=cases.y - shift[-1] * weights), replace(plain, shift=shift)

    def _has_rare_level(self, share: float) -> bool:
        moments, slots = self.moments, self.plain.slots
        cells = moments.products[0, 0, slots[slots > moments.response]]
        return bool((np.abs(cells) / moments.weight * moments.tally.observations * share < 20).any())

    def _whitened_gram(self, cases: Cases) -> Array:
        whitened = self.least_squares.root.T @ cases.x
        return (whitened * cases.counts) @ whitened.T

    def _drawn(self, share: float, by_leverage: float) -> tuple[Cases, Array]:
        """The rows, and the first of their columns: with an intercept, the roots of the precision weights."""
        plain, solution = self.plain, self.least_squares

        def work(block: Block, start: int) -> list[Cases]:
            weights = block.row_weights()
            chances = share * weights if plain.frequency else np.full(block.size, share)
            if by_leverage:
                chances = np.maximum(chances, by_leverage * weights * solution.unit_leverages(block))
            chosen = np.flatnonzero(draws(start + block.places) < chances)
            cases = plain.cases(block.only(block.places[chosen]), start)
            return [replace(cases, counts=cases.counts / np.minimum(chances[chosen], 1.0))]

        cases = Cases.joined(*self._map(work, list.__add__))
        return cases, cases.x[0].copy()

    def passes(self, coordinates: Coordinates) -> Passes:
        """Rows that take little room are converted once, and the others in every pass."""
        most = _HELD_CELLS if self.sample.table.in_memory else _HELD_CELLS_OF_FILES
        if self.moments.tally.rows * (len(coordinates.slots) + 4) > most:
            return lambda work, merge: self._map(lambda *block: work(coordinates.cases(*block)), merge)
        parts = self._map(lambda *block: [coordinates.cases(*block)], list.__add__)
        return lambda work, merge: reduce(merge, map_in_order(work, parts))
