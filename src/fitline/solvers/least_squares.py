"""From a table to a least squares solution: the fast pass first, and more bits only if they are needed."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fitline.data.batch import Array
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.moments.moments import Moments, Origin
from fitline.moments.summarise import best_origin, first_depth, plan, summarise
from fitline.solvers.exact import solve
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.solution import Solution

Result = TypeVar("Result")

DEEPEST = 5
_SETTLES_RANK = 3
ALLOWED_ERROR = 1e-11
# More bits cost next to nothing on a textbook-sized table, so it is held to a higher standard.
_FEW_ROWS, _ALLOWED_ON_FEW_ROWS = 100, 1e-13


def with_enough_bits(
    attempt: Callable[[int, bool], Result], table: Table, depth: int | None = None
) -> Result:
    """`attempt(depth, final)`, at a greater depth each time that it raises TooFewBits."""
    depth = first_depth(table) if depth is None else depth
    while True:
        try:
            return attempt(depth, depth == DEEPEST or not table.rereadable)
        except TooFewBits as lack:
            small = table.rows is not None and table.rows <= _FEW_ROWS
            depth = max(depth + 1, _SETTLES_RANK) if lack.slices is None or small else depth + lack.slices
            depth = depth if depth <= _SETTLES_RANK else DEEPEST


def likely_depth(design: Design, table: Table, selection: Selection) -> int:
    """`first_depth`, or 0 where a sample shows that plain sums will do: more bits cost as much as parsing."""
    rows, depth = None if table.in_memory else table.expected_rows(), first_depth(table)
    if not rows or not table.rereadable or design.slot_count > 256:
        return depth
    summariser = plan(design, table, replace(selection, subset=None), 0)
    with suppress(FitlineError, TooFewBits):
        if (sample := table.sample(summariser.wanted, 2048)) and (pilot := summariser(sample)).tally.rows:
            error = solve(pilot, design.slots, final=False).error * math.sqrt(rows / pilot.tally.rows)
            return 0 if error < ALLOWED_ERROR else depth
    return depth


def better_origin(design: Design, moments: Moments, depth: int) -> Origin:
    """For a pass at `depth` after these moments fell short. The deepest is exact only with no anchor."""
    return best_origin(moments, design.terms.intercept, anchored=depth < DEEPEST)


def accurate(moments: Moments, slots: Array, final: bool, allowed: float = ALLOWED_ERROR) -> Solution:
    """As `solve`, but unless `final` it also raises TooFewBits where the digits fall short."""
    solution = solve(moments, slots, final)
    if final or solution.error <= allowed:
        return solution
    # Where the response is the trouble, a better origin does most of what more slices would.
    scaled = moments.noise[slots[solution.kept], None] * solution.directions[0]
    lacking = max(min(solution.error, float(np.vdot(scaled, scaled))) / allowed, 2.0)
    raise TooFewBits(math.ceil(math.log2(lacking) / 20))


def least_squares(design: Design, table: Table, selection: Selection) -> tuple[Moments, Solution]:
    _check_rows(design, table.rows)
    moments: Moments | None = None

    def attempt(depth: int, final: bool) -> tuple[Moments, Solution]:
        nonlocal moments
        origin = None if moments is None else better_origin(design, moments, depth)
        moments = summarise(design, table, selection, depth, origin)
        _check_rows(design, moments.tally.observations, moments)
        allowed = _ALLOWED_ON_FEW_ROWS if moments.tally.rows <= _FEW_ROWS else ALLOWED_ERROR
        solution = accurate(moments, design.slots, final, allowed)
        spans_constant(design, moments, solution, final)
        return moments, solution

    return with_enough_bits(attempt, table, likely_depth(design, table, selection))


def _check_rows(design: Design, rows: int | None, moments: Moments | None = None) -> None:
    if moments is None:
        # Known before the pass only for a wide numeric design, whose moments would be dear to compute.
        needed = len(design.dense_blocks) if len(design.dense_blocks) > 1000 else 0
    else:
        needed = len(design.slots)
        if rows is not None and rows < needed:
            needed -= int((moments.lengths[design.slots[design.slots > moments.response]] == 0).sum())
    if rows is not None and 0 < rows < needed:
        dropped = f" ({total:,} dropped)" if moments and (total := moments.tally.dropped.total()) else ""
        raise FitlineError(
            f"The model has {len(design.slots):,} coefficients but only {rows:,} usable "
            f"row{'s' * (rows != 1)}{dropped}. Use more rows or fewer terms, or try ridge or the lasso."
        )


def spans_constant(design: Design, moments: Moments, solution: Solution, final: bool = True) -> bool:
    """Whether some combination of the columns is constant, as an intercept or a full set of dummies is."""
    if design.terms.intercept or any(
        term.variables[0] in design.terms.factors for term in design.terms.terms if len(term.variables) == 1
    ):
        return True
    slots = solution.slots[solution.kept]
    sums = moments.products[0, 0, slots]
    if ((sums == moments.weight) & (moments.lengths[slots] == moments.lengths[0])).any():
        return True
    projection = sums @ solution.root
    if projection @ projection < 0.999 * moments.weight and not solution.precise:
        return False
    return not solve(moments, np.append(slots, 0), final).kept[-1]
