"""From a table to a least squares solution: the fast pass first, and more bits only if they are needed."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fitline.data.batch import Array
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.formula.terms import Terms
from fitline.moments.moments import FEW_ROWS, MANY_SLOTS, Moments, Origin
from fitline.moments.origins import best_origin, line_origin
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser, first_precision, quiet_blas
from fitline.solvers.exact import solve, solve_again
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.solution import Solution

if TYPE_CHECKING:
    from fitline.estimation.aliasing import Rank

Result = TypeVar("Result")

HIGHEST_PRECISION = 5
_SETTLES_RANK = 3
ALLOWED_ERROR = 1e-11
# More bits cost next to nothing on a textbook-sized table, so it is held to a higher standard.
_ALLOWED_ON_FEW_ROWS = 1e-13
# On tall, narrow data, a pass with more bits costs about as much as one that looks for aliased columns.
_TALL_ROWS, _FEW_COLUMNS = 100_000, 16


def with_enough_bits(
    attempt: Callable[[int, bool], Result], table: Table, precision: int | None = None
) -> Result:
    """`attempt(precision, final)`, at a greater precision each time that it raises TooFewBits."""
    precision = first_precision(table) if precision is None else precision
    while True:
        try:
            return attempt(precision, precision == HIGHEST_PRECISION or not table.rereadable)
        except TooFewBits as lack:
            if precision == HIGHEST_PRECISION:
                raise FitlineError(
                    "The sums cannot be solved even at the highest precision. If the model was loaded, its "
                    "file is damaged: fit all the rows again. Otherwise leave out terms that nearly coincide."
                ) from None
            small = table.rows is not None and table.rows <= FEW_ROWS
            precision = (
                max(precision + 1, _SETTLES_RANK) if lack.slices is None or small else precision + lack.slices
            )
            precision = precision if precision <= _SETTLES_RANK else HIGHEST_PRECISION


def likely_precision(sample: Sample) -> int:
    """`first_precision`, or 0 where a few rows show that plain sums will do: bits cost as much as parsing."""
    table, design = sample.table, sample.design
    rows, precision = None if table.in_memory else table.expected_rows(), first_precision(table)
    if not rows or not table.rereadable or design.slot_count > 256:
        return precision
    summariser = replace(sample, selection=replace(sample.selection, subset=None)).plan(0)
    with suppress(FitlineError, TooFewBits):
        if (few := table.sample(summariser.wanted, 2048)) and (trial := summariser(few)).tally.rows:
            error = solve(trial, design.slots, final=False).error * math.sqrt(rows / trial.tally.rows)
            return 0 if error < ALLOWED_ERROR else precision
    return precision


def better_origin(design: Design, moments: Moments, precision: int) -> Origin:
    """For a pass at `precision` after these moments fell short. The deepest is exact only with no pilot."""
    return best_origin(moments, design.terms.intercept, with_pilot=precision < HIGHEST_PRECISION)


def allowed_error(moments: Moments) -> float:
    return _ALLOWED_ON_FEW_ROWS if moments.tally.rows <= FEW_ROWS else ALLOWED_ERROR


def accurate(
    moments: Moments,
    slots: Array,
    final: bool,
    allowed: float = ALLOWED_ERROR,
    precedence: Array | None = None,
) -> Solution:
    """As `solve`, but unless `final` it also raises TooFewBits where the digits fall short."""
    return _if_accurate(moments, solve(moments, slots, final, precedence=precedence), final, allowed)


def _if_accurate(moments: Moments, solution: Solution, final: bool, allowed: float) -> Solution:
    if final or solution.error <= allowed:
        return solution
    # Where the response is the trouble, a better origin does most of what more slices would.
    lacking = max(min(solution.error, of_design := _design_error(moments, solution)) / allowed, 2.0)
    if (
        moments.precision
        and of_design < allowed
        and moments.size <= MANY_SLOTS
        and moments.origin.pilot.any()
    ):
        raise TooFewBits(HIGHEST_PRECISION)  # The pilot's own rounding is in the way, and that pass has none.
    raise TooFewBits(math.ceil(math.log2(lacking) / 20))


def _wants_pilot(summariser: Summariser, moments: Moments, solution: Solution) -> bool:
    """Whether a better one is cheap to take, and may be all that the digits lack."""
    if not summariser.may_repilot or solution.error <= ALLOWED_ERROR or moments.tally.rows <= FEW_ROWS:
        return False
    if not summariser.compiled and np.count_nonzero(moments.origin.pilot):
        return False  # A small table's is from all its rows.
    return _design_error(moments, solution) < ALLOWED_ERROR * moments.size


def _design_error(moments: Moments, solution: Solution) -> float:
    """At most this much of the error is there whatever the response."""
    factor = solution.inverse_factor[0]
    errors = moments.product_error[solution.slots[solution.kept]]
    return float(errors**2 @ np.einsum("ij,ij->i", factor, factor))


def least_squares(sample: Sample) -> tuple[Moments, Solution]:
    design, table = sample.design, sample.table
    _check_rows(design, table.rows)
    moments: Moments | None = None
    rank: Rank | None = None

    def solved(summariser: Summariser, final: bool) -> Solution:
        nonlocal moments
        assert moments is not None
        kept = rank.kept if rank else None
        solution = solve(moments, design.slots, final, precedence=design.precedence, kept=kept)
        # ANOVA and the like solve models that keep an aliased column from these moments.
        if rank and not final and (slices := rank.slices_lacking(moments, solution, ALLOWED_ERROR)):
            raise TooFewBits(slices)
        if _wants_pilot(summariser, moments, solution):
            origin = line_origin(moments, solution.predictor.weights[0], solution.residual_squares)
            moments = summariser.repiloted(table, moments, origin)
            solution = solve_again(moments, solution)
        return _if_accurate(moments, solution, final, allowed_error(moments))

    def attempt(precision: int, final: bool) -> tuple[Moments, Solution]:
        nonlocal moments, rank
        origin = None if moments is None else better_origin(design, moments, precision)
        if origin is not None and rank and precision == 1:
            # Taking a pilot off in wide arithmetic is dear, and the slice does its job.
            origin = Origin(origin.shift, np.zeros(len(origin.pilot)))
        summariser = sample.plan(precision, origin, pilot_may_wait=True)
        moments = summariser.over(table)
        _check_rows(design, moments.tally.observations, moments)
        try:
            solution = solved(summariser, final)
        except TooFewBits:
            from fitline.estimation.aliasing import rank_from_rows

            rows = moments.tally.rows
            cheap_bits = rows <= FEW_ROWS or (rows > _TALL_ROWS and len(design.slots) <= _FEW_COLUMNS)
            if precision or cheap_bits or not (rank := rank_from_rows(sample, moments)):
                raise
            solution = solved(summariser, final)
            moments = rank.tied(moments)
        spans_constant(design, moments, solution, final)
        return moments, solution

    with quiet_blas(design.slot_count):
        return with_enough_bits(attempt, table, likely_precision(sample))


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


def has_constant(terms: Terms) -> bool:
    """Whether the formula alone shows a constant: an intercept, or a factor with all its levels."""
    return terms.intercept or any(
        len(t.variables) == 1 and t.variables[0] in terms.factors for t in terms.terms
    )


def spans_constant(design: Design, moments: Moments, solution: Solution, final: bool = True) -> bool:
    """Whether some combination of the columns is constant, as an intercept or a full set of dummies is."""
    if has_constant(design.terms):
        return True
    slots = solution.slots[solution.kept]
    sums = moments.products[0, 0, slots]
    if ((sums == moments.weight) & (moments.lengths[slots] == moments.lengths[0])).any():
        return True
    projection = sums @ solution.root
    if projection @ projection < 0.999 * moments.weight and not solution.precise:
        return False
    with_constant = solve(moments, np.append(slots, 0), final)
    if not (final or moments.precision) and with_constant.error > 1e-3:
        raise TooFewBits  # What the columns leave of the constant may be only rounding.
    return not with_constant.kept[-1]
