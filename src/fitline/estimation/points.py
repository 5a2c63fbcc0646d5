"""A sample's rows as the quantile solver takes them: kept between passes if there is room, or read again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np

from fitline.data.batch import Batch
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser
from fitline.numerics.hashing import draws
from fitline.solvers.quantile import Source
from fitline.solvers.simplex import Points
from fitline.solvers.solution import Solution

Result = TypeVar("Result")

_KEPT_CELLS = 1 << 25
_BATCH_CELLS = 1 << 19


def middle_response(sample: Sample) -> float:
    """What to measure the responses from. Their mean would not do: one wild value takes it from them all."""
    reader = Summariser(sample.design, replace(sample.selection, subset=None))
    with suppress(FitlineError):  # The rows looked at may include some that the fit leaves out.
        if sample.design.terms.intercept and (few := sample.table.sample(sample.wanted, 256)):
            responses = np.sort(reader.block(few)[0].response())
            return float(responses[len(responses) // 2]) if len(responses) else 0.0
    return 0.0


@dataclass(frozen=True, eq=False)
class _Streamed:
    sample: Sample
    solution: Solution
    centre: float

    def reduce(self, work: Callable[[Points], Result], merge: Callable[[Result, Result], Result]) -> Result:
        sample, solution, centre = self.sample, self.solution, self.centre
        reader = Summariser(sample.design, sample.selection, int(solution.precise))

        def visit(batch: Batch) -> Result:
            return work(_points(reader.block(batch)[0], batch.start, solution, centre))

        return sample.table.reduce(
            sample.wanted, visit, merge, max(2048, _BATCH_CELLS // (solution.rank + 4))
        )


@dataclass(frozen=True, eq=False)
class _Kept:
    batches: list[Points]

    def reduce(self, work: Callable[[Points], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return reduce(merge, map_in_order(work, self.batches))


def points_of(sample: Sample, solution: Solution, centre: float, rows: int) -> Source:
    streamed = _Streamed(sample, solution, centre)
    if sample.table.in_memory and rows * (solution.rank + 4) <= _KEPT_CELLS:
        return _Kept(streamed.reduce(lambda points: [points], list.__add__))
    return streamed


def _points(block: Block, start: int, solution: Solution, centre: float) -> Points:
    points = Points(np.empty((solution.rank + 4, block.size)))
    if block.cells or solution.precise:
        points.columns[:] = solution.whiten(block).T
    else:
        factor = np.zeros((solution.rank, block.dense_slots))
        factor[:, solution.slots[solution.kept]] = solution.inverse_factor[0].T
        np.matmul(factor, block.shifted(solution.predictor.shift)[0], out=points.columns)
    points.response[:], points.weights[:] = block.response() - centre, 1.0
    np.einsum("ij,ij->j", points.columns, points.columns, out=points.lengths)
    np.sqrt(points.lengths + 1e-100, out=points.lengths)  # With no intercept a row may be all zeros.
    points.jitter[:] = draws(start + block.places)
    if block.weights is not None:
        weights = block.row_weights()
        points.values[:-3] *= weights
        points.values[-2:] *= weights
    return points
