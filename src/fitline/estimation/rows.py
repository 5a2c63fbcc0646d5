"""A later pass over the rows that a fit used, with their residuals. It refuses data that has changed."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate
from fitline.estimation.observations import Rows
from fitline.formula.design import Design
from fitline.formula.filled import Fills, filled
from fitline.formula.selection import Selection
from fitline.moments.moments import Moments
from fitline.records import cached_property, record
from fitline.solvers.exact import storage_slack
from fitline.solvers.solution import Solution

Result = TypeVar("Result")

CHANGED = "The data has changed since the model was fitted. Fit it again."


@record
class _Visit:
    """Batch -> the result of `work`, and a few sums that any edit to the data would move."""

    observe: Callable[[Batch], Rows]
    shift: Array
    probe: Array
    effect_leverages: Callable[[Rows], Array] | None
    fills: Fills

    def __call__(self, batch: Batch, work: Callable[[Rows], Result]) -> tuple[Result, Array]:
        rows = self.observe(filled(batch, self.fills))
        if self.effect_leverages:
            rows = replace(rows, effect_leverages=self.effect_leverages(rows))
        block = rows.block
        probed = block.times(self.shift, self.probe) if self.probe.any() else np.zeros(block.size)
        weighted = rows.residuals if block.weights is None else rows.residuals * rows.weights
        sums = [block.size, probed @ rows.weights, probed @ weighted, rows.residuals @ weighted]
        return work(rows), np.array(sums)


@record
class FittedRows:
    table: Table
    estimate: Estimate
    dense: bool = False
    """Whether the work makes a column for each level of an eliminated factor, and so needs short batches."""
    further: int = 0
    """How many other columns it adds."""
    effect_leverages: Callable[[Rows], Array] | None = None

    def with_leverages(self, purpose: str = "") -> "FittedRows":
        """Its rows have their `effect_leverages`: exact for a `purpose`, or else where that is quick."""
        within = self.estimate.within
        return replace(self, effect_leverages=within.leverages(purpose)) if within else self

    @property
    def design(self) -> Design:
        return self.estimate.design

    @property
    def selection(self) -> Selection:
        return self.estimate.selection

    @property
    def moments(self) -> Moments:
        assert self.estimate.moments
        return self.estimate.moments

    @property
    def solution(self) -> Solution:
        assert self.estimate.solution
        return self.estimate.solution

    def map(self, work: Callable[[Rows], Result], also: Mapping[str, Kind] = {}) -> Iterator[Result]:
        """`work` of each batch in order, with `also` read too. Changed data raises at the end."""
        visit, sums = self._visit, np.zeros(4)
        wanted = {**also, **self.wanted}
        for result, part in self.table.map(wanted, lambda batch: visit(batch, work), self._batch_rows):
            sums += part
            yield result
        self.verify(sums)

    def reduce(
        self,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        also: Mapping[str, Kind] = {},
    ) -> Result:
        visit = self._visit
        result, sums = self.table.reduce(
            {**also, **self.wanted},
            lambda batch: visit(batch, work),
            lambda first, second: (merge(first[0], second[0]), first[1] + second[1]),
            self._batch_rows,
        )
        self.verify(sums)
        return result

    @property
    def wanted(self) -> Mapping[str, Kind]:
        return self.selection.wanted(self.design.terms.kinds)

    @property
    def _batch_rows(self) -> int:
        """Few enough that a batch's whitened design stays small."""
        solution, width = self.estimate.solution, self.design.response_slot
        if solution:
            width = solution.rank if self.dense else solution.unshifted_factor.shape[1]
        return max(2048, (1 << 19) // max(width + self.further, 8))

    @cached_property
    def probe(self) -> Array:
        """A combination of the slots that an edit to any column would move."""
        solution, probe = self.estimate.solution, np.zeros(self.design.slot_count)
        if solution and self.estimate.is_least_squares:
            slots = solution.slots[solution.kept]
            probe[slots] = (1 + np.arange(len(slots)) * 0.6180339887 % 1) / solution.scale[slots]
        return probe

    @cached_property
    def _visit(self) -> _Visit:
        estimate = self.estimate
        line = estimate.solution if estimate.solution and estimate.is_least_squares else estimate
        return _Visit(
            estimate.observer(), line.predictor.shift, self.probe, self.effect_leverages, self.design.fills
        )

    def verify(self, sums: Array) -> None:
        """Of a whole pass: its rows, and the weighted sums of probe, probe x residual and residual²."""
        estimate, goodness = self.estimate, self.estimate.goodness
        if estimate.is_least_squares:
            same = self._solves_normal_equations(sums)
        else:
            rounding = 1e-20 * goodness.weight * goodness.mean**2
            larger = max(goodness.total_squares, goodness.residual_squares)
            same = abs(sums[3] - goodness.residual_squares) <= 1e-8 * larger + rounding
        if not (same and sums[0] == estimate.tally.rows):
            raise FitlineError(CHANGED)

    def _solves_normal_equations(self, sums: Array) -> bool:
        moments, solution, probe = self.moments, self.solution, self.probe
        given, squares, root_weight = moments.means(), solution.residual_squares, math.sqrt(moments.weight)
        offsets = given.copy()
        offsets[: moments.response + 1] -= solution.predictor.shift
        # Computed columns are rounded relative to their own size, and not to their spread.
        slack = 1e-11 * (probe @ solution.scale) + 1e-15 * root_weight * (probe @ np.abs(given))
        length = math.sqrt(squares) + 1e-7 * math.sqrt(moments.total_squares(centred=False))
        tolerance = 1e-9 + 100 * solution.error
        # With absorbed effects, a fit that counts as perfect still leaves the rounding of its inputs.
        left = 0.0
        if (within := self.estimate.within) and not squares:
            stored = storage_slack(within.given) + within.error
            left = 2 * (stored[-1] + stored @ np.abs(solution.predictor.weights[0]))
        return bool(
            abs(sums[1] - moments.weight * (probe @ offsets)) <= slack * root_weight
            and abs(sums[2]) <= slack * (length * tolerance + left) / 1e-11
            and abs(sums[3] - squares) <= tolerance * length**2 + left**2
        )
