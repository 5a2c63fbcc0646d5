"""A later pass over the rows that a fit used, with their residuals. It refuses data that has changed."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.moments.moments import Moments
from fitline.solvers.solution import Solution

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Rows:
    """The observations in one batch; there may be none. Every array has one entry for each."""

    batch: Batch
    block: Block
    solution: Solution

    @cached_property
    def positions(self) -> Array:
        """Where they are in the table; `Table.row_labels` names them for the user."""
        return self.batch.start + self.block.places

    @cached_property
    def response(self) -> Array:
        return self.block.pick(self.block.strips[-1][-1]).astype(np.float64)

    @cached_property
    def weights(self) -> Array:
        """Precision or frequency weights; ones if the fit has neither."""
        if self.block.weights is None:
            return np.ones(self.block.size)
        return self.block.pick(self.block.weights).astype(np.float64)

    @cached_property
    def residuals(self) -> Array:
        return self.solution.residuals(self.block)

    @cached_property
    def fitted(self) -> Array:
        return self.response - self.residuals

    @cached_property
    def whitened(self) -> Array:
        """The design in coordinates where X'WX is the identity (rows x rank), not yet weighted."""
        return self.solution.whiten(self.block)

    @cached_property
    def unit_leverages(self) -> Array:
        """The leverage of each row, were its weight 1."""
        if "whitened" in self.__dict__:
            return np.einsum("ij,ij->i", self.whitened, self.whitened)
        return self.solution.unit_leverages(self.block)


@dataclass(frozen=True, eq=False)
class _Visit:
    """Batch -> the result of `work`, and a few sums that any edit to the data would move."""

    design: Design
    selection: Selection
    solution: Solution
    probe: Array

    def __call__(self, batch: Batch, work: Callable[[Rows], Result]) -> tuple[Result, Array]:
        chosen = self.selection.choose(batch, self.design.terms.kinds)
        block = self.design.block(batch, chosen.rows, self.solution.precise)
        if self.selection.weights is not None:
            block = replace(block, weights=batch.numbers(self.selection.weights))
        rows = Rows(batch, block, self.solution)
        probed = block.times(self.solution.line.shift, self.probe)
        weighted = rows.residuals if block.weights is None else rows.residuals * rows.weights
        sums = [block.size, probed @ rows.weights, probed @ weighted, rows.residuals @ weighted]
        return work(rows), np.array(sums)


@dataclass(frozen=True, eq=False)
class FittedRows:
    table: Table
    design: Design
    selection: Selection
    moments: Moments
    solution: Solution
    dense: bool = False
    """Whether the work uses `Rows.whitened`, in which an absorbed factor has a column for each level."""

    def map(self, work: Callable[[Rows], Result], also: Mapping[str, Kind] = {}) -> Iterator[Result]:
        """`work` of each batch in order, with `also` read too. Changed data raises at the end."""
        visit, sums = self._visit, np.zeros(4)
        for result, part in self.table.map(
            self._wanted(also), lambda batch: visit(batch, work), self._batch_rows
        ):
            sums += part
            yield result
        self._verify(sums)

    def reduce(
        self,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        also: Mapping[str, Kind] = {},
    ) -> Result:
        visit = self._visit
        result, sums = self.table.reduce(
            self._wanted(also),
            lambda batch: visit(batch, work),
            lambda first, second: (merge(first[0], second[0]), first[1] + second[1]),
            self._batch_rows,
        )
        self._verify(sums)
        return result

    def _wanted(self, also: Mapping[str, Kind]) -> Mapping[str, Kind]:
        return {**also, **self.selection.wanted(self.design.terms.kinds)}

    @property
    def _batch_rows(self) -> int:
        """Few enough that a batch's whitened design stays small."""
        width = self.solution.rank if self.dense else self.solution.direction_root.shape[1]
        return max(2048, (1 << 19) // max(width, 8))

    @cached_property
    def _visit(self) -> _Visit:
        slots = self.solution.slots[self.solution.kept]
        probe = np.zeros(self.moments.size)
        probe[slots] = (1 + np.arange(len(slots)) * 0.6180339887 % 1) / self.solution.scale[slots]
        return _Visit(self.design, self.selection, self.solution, probe)

    def _verify(self, sums: Array) -> None:
        moments, probe, squares = self.moments, self._visit.probe, self.solution.residual_squares
        given = moments.means()
        dense = moments.response + 1
        offsets = given.copy()
        offsets[:dense] -= self.solution.line.shift
        root_weight = math.sqrt(moments.weight)
        # Computed columns are rounded relative to their own size, and not to their spread.
        slack = 1e-11 * (probe @ self.solution.scale) + 1e-15 * root_weight * (probe @ np.abs(given))
        length = math.sqrt(squares) + 1e-7 * math.sqrt(moments.total_squares(centred=False))
        tolerance = 1e-9 + 100 * self.solution.error
        if not (
            sums[0] == moments.tally.rows
            and abs(sums[1] - moments.weight * (probe @ offsets)) <= slack * root_weight
            and abs(sums[2]) <= slack * length * tolerance / 1e-11
            and abs(sums[3] - squares) <= tolerance * length**2
        ):
            raise FitlineError("The data has changed since the model was fitted. Fit it again.")
