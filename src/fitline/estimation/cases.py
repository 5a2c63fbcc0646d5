"""A sample's rows as dense, well-scaled arrays, in coordinates that outliers do not set."""

from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.estimation.reader import RowReader
from fitline.formula.block import Block
from fitline.moments import narrow
from fitline.records import record
from fitline.solvers.m_estimation import Cases
from fitline.solvers.solution import LinearPredictor, Solution, padded


@record
class Coordinates:
    """The columns of `slots`, less `shift`, times `root`."""

    slots: Array
    slot_count: int
    shift: Array
    root: Array | None
    frequency: bool

    def cases(self, block: Block, positions: Array) -> Cases:
        matrix = np.zeros((1 + len(self.slots), self.slot_count))  # The response, and then the columns.
        matrix[0, len(self.shift) - 1] = 1.0
        matrix[1:, self.slots] = np.eye(len(self.slots)) if self.root is None else self.root.T
        values, counts = narrow.combined(block, self.shift, matrix), block.row_weights()
        if block.weights is not None and not self.frequency:
            values *= np.sqrt(counts)
            counts = np.ones(block.size)
        return Cases(values[1:], values[0], counts, positions)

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


def sampled_cases(reader: RowReader, wanted: int) -> tuple[Cases, Coordinates]:
    """All the rows, or about `wanted` that span every column, less their medians if the model allows."""
    design, solution, rows = reader.sample.design, reader.least_squares, reader.moments.tally.rows
    slots, shift = solution.slots[solution.kept], np.zeros(design.response_slot + 1)
    plain = Coordinates(slots, design.slot_count, shift.copy(), None, reader.sample.selection.frequency)
    parts, chances = reader.sampled(plain.cases, rows if rows <= 1.25 * wanted else wanted)
    cases = Cases.joined(*parts)
    cases = replace(cases, counts=cases.counts / chances)
    if slots[0] != 0:
        return cases, plain
    dense, roots = slots < len(shift), cases.x[0].copy()  # Of the precision weights.
    # Any typical value serves, and a few rows give one.
    some = slice(None, None, max(1, len(cases.y) // 500))
    medians = np.median(np.vstack([cases.x[dense, some], cases.y[some]]) / roots[some], axis=1)
    shift[slots[dense]], shift[-1], shift[0] = medians[:-1], medians[-1], 0.0
    cases.x[dense] -= shift[slots[dense], None] * roots
    return replace(cases, y=cases.y - shift[-1] * roots), replace(plain, shift=shift)
