"""The rows of a fit that moments cannot make: a seeded sample to start from, and passes to finish with."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.moments.moments import Moments
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser
from fitline.numerics.totals import added
from fitline.records import record
from fitline.solvers.passes import Part, Passes, draw
from fitline.solvers.solution import Solution

_BATCH_CELLS = 1 << 19
_HELD_CELLS, _HELD_CELLS_OF_FILES = 1 << 25, 1 << 21

Convert = Callable[[Block, Array], Part]
"""From some rows and their positions in the table, to the form that a solver takes."""


def middle_values(sample: Sample) -> Array:
    """By dense slot, the median of a few rows, to measure from. A mean would follow one wild value."""
    reader = Summariser(sample.design, replace(sample.selection, subset=None))
    middle = np.zeros(sample.design.response_slot + 1)
    if few := sample.table.sample(sample.wanted, 256):
        with suppress(FitlineError):  # The fit may leave that row out, and otherwise a pass will name it.
            if (block := reader.block(few)[0]).size:
                middle[1:] = np.sort(block.dense()[1:])[:, block.size // 2]
    return middle


class Sampled(NamedTuple):
    parts: list[Any]
    chances: Array


@record
class RowReader:
    """`least_squares` says which columns are aliased, and which rows are rare."""

    sample: Sample
    moments: Moments
    least_squares: Solution
    precise: bool = False

    def _map(self, work: Convert[Any], merge: Callable[[Any, Any], Any]) -> Any:
        sample, reader = self.sample, Summariser(self.sample.design, self.sample.selection, int(self.precise))
        clean = sample.design.is_plain and not self.moments.tally.dropped and not self.precise

        def visit(batch: Batch) -> Any:
            if clean and reader.selection.takes_all_complete(batch):
                block = reader.selection.weighing(batch, reader.design.block(batch, None))
            else:
                block = reader.block(batch)[0]
            return work(block, batch.start + block.places)

        rows = max(2048, _BATCH_CELLS // max(sample.design.slot_count, 8))
        return sample.table.reduce(sample.wanted, visit, merge, rows)

    def passes(self, convert: Convert[Part]) -> Passes[Part]:
        """Rows that take little room are converted once, and the others in every pass."""
        most = _HELD_CELLS if self.sample.table.in_memory else _HELD_CELLS_OF_FILES
        if self.moments.tally.rows * (self.least_squares.rank + 4) > most:
            return lambda work, merge: self._map(lambda *rows: work(convert(*rows)), merge)
        parts: list[Part] = []

        def run(work: Callable[[Part], Any], merge: Callable[[Any, Any], Any]) -> Any:
            if parts:
                return reduce(merge, map_in_order(work, parts))
            # The first pass works on each part as it is made, while that is still in the cache.
            found = self._map(lambda *rows: [(part := convert(*rows), work(part))], list.__add__)
            parts.extend(part for part, _ in found)
            return reduce(merge, (result for _, result in found))

        return run

    def sampled(self, convert: Convert[Any], wanted: int) -> Sampled:
        """About so many rows, and more of high leverage where weights or rare rows call for them."""
        tally = self.moments.tally
        if wanted >= tally.rows:
            return Sampled(self._map(lambda *rows: [convert(*rows)], list.__add__), np.ones(tally.rows))
        share = wanted / tally.observations
        if not (self.sample.selection.has_precisions or self._has_rare_level(share)):
            sampled, gram = self._sampled(convert, share, 0.0)
            if np.linalg.eigvalsh(gram).min(initial=1.0) >= 0.4:
                return sampled
        return self._sampled(convert, share, max(40.0, wanted / self.least_squares.rank / 2))[0]

    def _has_rare_level(self, share: float) -> bool:
        moments = self.moments
        cells = np.abs(moments.products[0, 0, moments.response + 1 :])  # The baselines too.
        return bool((cells[cells > 0] / moments.weight * moments.tally.observations * share < 20).any())

    def _sampled(self, convert: Convert[Any], share: float, by_leverage: float) -> tuple[Sampled, Array]:
        """With the sample's estimate of the whitened cross-products, which are truly the identity."""
        solution, frequency = self.least_squares, self.sample.selection.frequency

        def work(block: Block, positions: Array) -> tuple[list[Any], list[Array], Array]:
            chances = share * block.row_weights() if frequency else share
            if by_leverage:
                leverages = block.row_weights() * solution.unit_leverages(block)
                chances = np.maximum(chances, by_leverage * leverages)
            rows, chances = draw(positions, chances)
            some = block.only(block.places[rows])
            whitened = solution.whiten(some) * np.sqrt(some.row_weights() / chances)[:, None]
            return [convert(some, positions[rows])], [chances], whitened.T @ whitened

        parts, chances, gram = self._map(work, added)
        return Sampled(parts, np.concatenate(chances)), gram
