"""The rows of both stages of an instrumented fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.estimation.estimate import Estimate
from fitline.estimation.observations import Rows
from fitline.estimation.scoring import Scoring, block_reader, can_be_scored
from fitline.formula.block import Block, CodedColumns
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.records import record
from fitline.solvers.solution import SlotCombinations
from fitline.solvers.two_stage import TwoStage

Observer = Callable[[Batch], Rows]


@record
class Projection:
    design: Design
    joint: Design
    """With the instruments as further terms."""
    selection: Selection
    solved: TwoStage
    demeaner: Callable[[Batch], Block] | None = None
    """With absorbed factors, what gives the joint design with them partialled out."""
    complete: bool = False
    """Whether every row of the table is used, so that no pass need look for gaps."""

    def reader(self, values: SlotCombinations, precise: bool) -> Callable[[Batch], tuple[Block, Array]]:
        """What gives a batch's joint design, and these combinations of it (combinations x rows)."""
        block_of = block_reader(self.joint, self.selection, self.demeaner, precise or values.precise)
        complete = self.complete

        def read(batch: Batch) -> tuple[Block, Array]:
            block = block_of(batch, complete)
            return block, values.of_block(block)

        return read

    def _residuals(self) -> SlotCombinations:
        """Those of each first stage, and then the model's."""
        solved, (q, p) = self.solved, self.solved.links.shape
        first = np.vstack([-solved.links, np.eye(p), np.zeros(p)]) @ solved.endogenous_lengths
        own = np.concatenate([np.zeros(q), -solved.correction, [1.0]])
        return solved.combinations(np.column_stack([first, own]))

    def scoring(self, estimate: Estimate, further: Sequence[tuple[Array, Array]]) -> Scoring | None:
        """Of the second stage, and of `further` regressions, whose coordinates are along Q, U and e."""
        solved, solution = self.solved, self.solved.solution
        if not can_be_scored(self.joint, solution):
            return None
        residuals, others = self._residuals(), [solved.combinations(np.hstack(part)) for part in further]
        if any(own.precise for own in (residuals, *others)):
            return None
        first, own = np.hsplit(residuals.weights[0], [-1])
        projected = np.eye(len(first))[:, solved.places[solution.slots[solution.kept]]]
        projected[:, solution.rank - first.shape[1] :] -= first
        parts = [(projected @ solution.inverse_factor[0], own)]
        for values, (columns, _) in zip(others, further, strict=True):
            parts.append((values.weights[0, :, : columns.shape[1]], values.weights[0, :, columns.shape[1] :]))
        read = block_reader(self.joint, self.selection, self.demeaner)
        return Scoring(estimate, read, residuals.shift, tuple(parts))

    def second_stage(self) -> Observer:
        """The residuals are those of the columns as given, and the design holds the projected ones."""
        design, selection, solved = self.design, self.selection, self.solved
        p, solution, values = solved.links.shape[1], solved.solution, self._residuals()
        precise = solution.precise or values.precise
        read, slots = self.reader(values, precise), solution.slots[solution.kept][solution.rank - p :]

        def observe(batch: Batch) -> Rows:
            joint, found = read(batch)
            if design.terms.absorbed:
                columns = [column[None] for strip in joint.strips for column in strip]
                block = replace(joint, strips=[*columns[: design.response_slot - 1], columns[-1]])
            else:
                block = selection.weighing(batch, design.block(batch, joint.rows, precise))
            return Rows(batch, with_columns(block, slots, found[:-1], np.subtract), found[-1])

        return observe


def spanning(block: Block, values: Array) -> Array:
    """Columns with a value for each counted row (columns x rows), spread over the whole batch."""
    if block.rows is None:
        return values
    spread = np.zeros((len(values), block.length))
    spread[:, block.rows] = values
    return spread


def with_columns(block: Block, slots: Array, values: Array, make: Callable[[Array, Array], Array]) -> Block:
    """Each of these slots holds `make` of its present column and its `values`, one for each counted row."""
    new = dict(zip(slots.tolist(), spanning(block, values), strict=True))
    strips, first = [], 1
    for strip in block.strips:
        start = 0
        for slot in sorted(slot for slot in new if first <= slot < first + len(strip)):
            strips += [strip[start : slot - first], make(strip[slot - first], new[slot])[None]]
            start = slot - first + 1
        strips.append(strip[start:])
        first += len(strip)
    cells, only = [], np.zeros(block.length, np.intp)
    for coded in block.cells:
        given = 1.0 if coded.values is None else coded.values
        changed = [slot - coded.offset for slot in new if 0 <= slot - coded.offset < coded.width]
        if changed:
            cells.append(replace(coded, values=np.where(np.isin(coded.codes, changed), 0.0, given), low=None))
        else:
            cells.append(coded)
        for code in changed:
            column = make(np.where(coded.codes == code, given, 0.0), new[coded.offset + code])
            cells.append(CodedColumns(coded.offset + code, 1, only, column))
    return replace(block, strips=[strip for strip in strips if len(strip)], cells=cells)
