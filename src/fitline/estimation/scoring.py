"""Scores that are plain arithmetic on a row's dense columns, so that one quick pass can sum them."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

from fitline.data.batch import Array, Batch
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.records import record
from fitline.solvers.solution import Solution

_MOST_SLOTS = 64
"""On more columns, BLAS does as well."""


@record
class Scoring:
    """Matrices have a row for each slot of what `read` gives, less `shift`, and a column a combination."""

    estimate: Any
    """The `Estimate` whose residuals the first part has."""
    read: Callable[[Batch, bool], Block]
    """A batch's observations, given whether they are known to be all its rows."""
    shift: Array
    parts: tuple[tuple[Array, Array], ...]
    """For regressions that share the pass, columns and residuals. The scores are each times each."""
    part: int = 0
    """The one that is meant."""
    found: dict[Any, Any] = field(default_factory=dict)
    """What passes have found for all the parts, by kind of errors."""


@record
class ResidualMix:
    """Regressions on one design whose residuals are each a mix of their rows' `span` can share a pass."""

    weights: Array
    found: dict[Any, Any]
    """What passes have found for them all, by kind of errors."""


def can_be_scored(design: Design, solution: Solution) -> bool:
    dense = not design.cell_blocks and design.slot_count <= _MOST_SLOTS
    return dense and solution.rank > 0 and not solution.precise


def block_reader(
    design: Design, selection: Selection, demean: Callable[[Batch], Block] | None, precise: bool = False
) -> Callable[[Batch, bool], Block]:
    def read(batch: Batch, complete: bool) -> Block:
        if demean:
            return demean(batch)
        rows = None if complete else selection.choose(batch, design.terms.kinds).rows
        return selection.weighing(batch, design.block(batch, rows, precise))

    return read
