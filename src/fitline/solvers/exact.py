"""Least squares from moments, with an estimate of how many of its digits are right."""

import math

import numpy as np

from fitline.data.batch import Array
from fitline.formula.learn import MAX_COLUMNS
from fitline.moments.moments import FEW_ROWS, MANY_SLOTS, Moments, Origin
from fitline.numerics import wide
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.wide import Wide
from fitline.solvers.eliminate import eliminable, within_levels
from fitline.solvers.error import CLOSEST, FEW_COLUMNS, LAST_BITS, error_of_inverse, error_of_line
from fitline.solvers.orthonormal import (
    Aliased,
    Orthonormal,
    TooFewBits,
    plain_orthonormal,
    refined_orthonormal,
)
from fitline.solvers.solution import Eliminated, LinearPredictor, Solution, padded

# Float64 data cannot leave a residual smaller than this, relative to the response, other than zero.
_PERFECT = 2.0**-68
# Short of the levels that are eliminated, and of the width at which LAPACK beats plain loops.
_MOST_SMALL_SLOTS = 48
_PLAIN_ERROR = 1e-11


def solve(
    moments: Moments,
    slots: Array,
    final: bool = True,
    may_eliminate: bool = True,
    precedence: Array | None = None,
    kept: Array | None = None,
) -> Solution:
    """The response on these slots, of which the constant, if present, is first.

    Of slots that are aliased the earlier win, or those whose places come earlier in `precedence`.
    Unless `final`, raises TooFewBits where more precise moments are needed to settle the rank.
    `kept` marks the slots to keep, where that is settled already.
    """
    if kept is not None:
        return _without_aliased(moments, slots, kept.copy(), final, may_eliminate)
    if _suits_kernel(moments, slots):
        from fitline.solvers.small_solve import small_solution

        if found := small_solution(_fitted_origin(moments, slots), slots, final):
            return found
    solution = _without_aliased(moments, slots, slots >= 0, final, may_eliminate)
    if precedence is None or solution.rank == len(slots):
        return solution
    kept = solve(moments, slots[precedence], final, may_eliminate).kept[np.argsort(precedence)]
    return (
        solution
        if (kept == solution.kept).all()
        else _without_aliased(moments, slots, kept, final, may_eliminate)
    )


def _suits_kernel(moments: Moments, slots: Array) -> bool:
    few = len(slots) > 0 and moments.size <= _MOST_SMALL_SLOTS
    return few and not moments.precision and moments.tally.rows > FEW_ROWS and worth_compiling(4e-5, "small")


def _without_aliased(
    moments: Moments, slots: Array, kept: Array, final: bool, may_eliminate: bool
) -> Solution:
    while True:
        places, present = kept.nonzero()[0], slots[kept]
        about = _fitted_origin(moments, present)
        if np.count_nonzero(nonzero := about.lengths[present] > 0) < len(present):
            kept[places[~nonzero]] = False
            continue
        eliminating = may_eliminate and eliminable(about, present)
        if eliminating:
            places = places[(slots[places] > 0) & (slots[places] < about.core)]
        try:
            return _solve_kept(about, slots, kept, slots[places], eliminating, final)
        except Aliased as aliased:
            # Eliminating lets the factor win over columns written before it, which only its size can excuse.
            precedes = eliminating and places[aliased.places[0]] < np.argmax(slots >= about.core)
            if precedes and len(slots) <= MAX_COLUMNS:
                may_eliminate = False
            else:
                kept[places[aliased.places]] = False


def _fitted_origin(moments: Moments, slots: Array) -> Moments:
    """The moments about an origin that the model can undo: a shift needs its constant, a pilot its terms."""
    shift, pilot = moments.origin.shift, moments.origin.pilot
    strays = (not len(slots) or slots[0] != 0) and shift.any()
    if not strays and set(pilot.nonzero()[0].tolist()).issubset(slots.tolist()):
        return moments
    shift, used = np.zeros(len(shift)) if strays else shift, slots[slots < len(pilot)]
    pilot = np.zeros(len(pilot))
    pilot[used] = moments.origin.pilot[used]
    return moments.about(Origin(shift, pilot))


def storage_slack(moments: Moments) -> Array:
    """By slot, the length of the errors that storing the inputs may have left in the column."""
    given = moments.lengths.copy()
    given[: moments.response + 1] += np.abs(moments.origin.shift) * given[0]
    return np.maximum(moments.rounding * given, CLOSEST * moments.lengths)


def _orthonormal(moments: Moments, used: Array, products: Wide, scales: Array, final: bool) -> Orthonormal:
    slack = storage_slack(moments)[used]
    if moments.precision == 0:
        # Of many columns, a second word may hold what the others leave of one: see `Rank.tied`.
        products = products if moments.size > MANY_SLOTS else products[:1]
        margin = _PLAIN_ERROR**-0.5 if len(products) > 1 else 8**0.5
        try:
            return plain_orthonormal(
                products[0], slack, margin * moments.product_error[used] if final else None
            )
        except TooFewBits:
            if not final:
                raise
    scale = scales[used]
    products /= scale
    products /= scale[:, None]
    found = refined_orthonormal(
        products, moments.product_error[used] / scale, slack / scale, max(moments.precision, 1), final
    )
    return Orthonormal(
        found.inverse_factor / scale[:-1, None],
        found.coefficients * (scale[-1] / scale[:-1]),
        found.residual_squares * float(scale[-1]) ** 2,
        found.amplification,
    )


def _solve_kept(
    moments: Moments, slots: Array, kept: Array, inner: Array, eliminating: bool, final: bool
) -> Solution:
    present, scales = slots[kept], wide.power_of_two(moments.lengths)
    used = np.concatenate((inner, (moments.response,)))
    if eliminating:
        within = within_levels(moments, used, scales[used])
        products = within.products
    else:
        products = moments.among(used)
    found = _orthonormal(moments, used, products, scales, final)
    factor, slopes, eliminated = found.inverse_factor, found.coefficients, None
    if eliminating:
        residual = np.concatenate([slopes, np.zeros((len(slopes), 1))], axis=1)
        residual[0, -1] = -1.0
        eliminated = _eliminated(moments, present)
        factor = _with_levels(factor, within.level_rows(factor), eliminated)
        effects = within.level_rows(residual[:, :, None])
        slopes = _with_levels(slopes[:, :, None], effects, eliminated)[:, :, 0]
    solution = _solution(moments, slots, kept, factor, slopes, found.residual_squares, scales, eliminated)
    return _with_error(moments, used, found, solution)


def solve_again(moments: Moments, old: Solution) -> Solution:
    """From plain, dense moments that differ only in the response from those that gave `old`."""
    used, factor = np.append(old.slots[old.kept], moments.response), old.inverse_factor
    products = moments.products[0, moments.response, used]
    effects = products[:-1] @ factor[0]
    if not (squares := float(products[-1] - effects @ effects)) > 0:
        raise TooFewBits
    slopes, scales = (factor[0] @ effects)[None], wide.power_of_two(moments.lengths)
    solution = _solution(moments, old.slots, old.kept, factor, slopes, squares, scales)
    return _with_error(moments, used, Orthonormal(factor, slopes, squares, 0.0), solution)


def _solution(
    moments: Moments,
    slots: Array,
    kept: Array,
    factor: Wide,
    slopes: Wide,
    squares: float,
    scales: Array,
    eliminated: Eliminated | None = None,
) -> Solution:
    present = slots[kept]
    predictor = _predictor(moments, present, slopes, scales)
    coef = predictor.weights[0][present]
    root = factor[0]
    if len(coef) and present[0] == 0:
        noise = (LAST_BITS if squares else _PERFECT) * abs(predictor.shift[-1])
        coef[0] = predictor.intercept if abs(predictor.intercept) > noise else 0.0
        root = root.copy()
        root[0] = _intercept_row(moments, present, factor, scales)
    return Solution(
        slots, kept, padded(coef, kept), squares, 0.0, predictor, factor, root, scales, eliminated
    )


def _with_error(moments: Moments, used: Array, found: Orthonormal, solution: Solution) -> Solution:
    # The estimate needs the finished solution, and a copy would lose what that has already worked out.
    object.__setattr__(solution, "error", _error(moments, used, found, solution))
    return solution


def _eliminated(moments: Moments, slots: Array) -> Eliminated:
    columns = np.zeros(moments.size - moments.core, np.intp)
    outer = np.flatnonzero(slots >= moments.core)
    columns[slots[outer] - moments.core] = outer
    return Eliminated(moments.diagonal[0], columns, int(columns.argmin()) if slots[0] == 0 else None)


def _with_levels(inner: Wide, levels: Wide, eliminated: Eliminated) -> Wide:
    """Rows for all the kept columns, with the levels' rows as contrasts if there is a baseline."""
    if eliminated.baseline is not None:
        baseline = levels[:, eliminated.baseline].copy()
        levels = wide.total([*levels, *np.broadcast_to(-baseline[:, None], levels.shape)], len(levels))
        levels[:, eliminated.baseline] = baseline
    rows = np.zeros((max(len(inner), len(levels)), inner.shape[1] + levels.shape[1], inner.shape[2]))
    rows[: len(levels), eliminated.columns] = levels
    rows[: len(inner), np.delete(np.arange(rows.shape[1]), eliminated.columns)] = inner
    return rows


def _predictor(moments: Moments, slots: Array, slopes: Wide, scales: Array) -> LinearPredictor:
    weights = np.zeros((2, moments.size))
    for word in range(min(len(slopes), 2)):
        weights[word][slots] = slopes[word]
    pilot = moments.origin.pilot
    if np.count_nonzero(pilot):
        dense = weights[:, : len(pilot)]
        dense[:] = wide.pair_sum(tuple(dense), (pilot, 0.0))
    cancels = (
        moments.precision > 0 and _length(weights[0] * scales) ** 2 > 1e6 * moments.total_squares(True) > 0
    )
    return LinearPredictor(moments.origin.shift, weights, scales if cancels else None)


def _intercept_row(moments: Moments, slots: Array, factor: Wide, scales: Array) -> Array:
    offsets = np.zeros(moments.size)
    offsets[: moments.response + 1] = -moments.origin.shift
    offsets[0] = 1.0
    if len(factor) == 1:
        return offsets[slots].dot(factor[0])
    scale = scales[slots]
    return wide.matmul((offsets[slots] / scale)[None, None], factor * scale[:, None], 3)[0, 0]


def _length(values: Array) -> float:
    flat = values.ravel()
    return math.sqrt(flat.dot(flat))


def _norms(errors: Array, factor: Array) -> tuple[float, float]:
    """Of the factor with its rows scaled by each of two `errors`: about the 2-norm, and Frobenius's."""
    squares = errors * errors
    by_row = squares * np.einsum("ij,ij->i", factor, factor)
    first, second = by_row.sum(axis=1).tolist()
    if len(factor) > FEW_COLUMNS:
        vector = factor[by_row[0].argmax()]
        for _ in range(3):
            vector = (factor @ (vector / (_length(vector) or 1.0)) * squares[0]) @ factor
        first = 1.44 * _length(vector)
    return math.sqrt(first), math.sqrt(second)


def _error(moments: Moments, used: Array, found: Orthonormal, solution: Solution) -> float:
    """First-order effect of the moments' errors."""
    # Each kind of error, through the orthonormal columns and through the line.
    errors = np.array((moments.product_error, moments.column_error)).take(used, axis=1)
    stretch, from_columns = _norms(errors[:, :-1], found.inverse_factor[0])
    in_line = errors[:, :-1] * found.coefficients[0]
    if solution.eliminated:
        stretch = math.hypot(1.5 * stretch, moments.product_error[0] / moments.lengths[0])
    (by_products, by_columns), (own, own_column) = in_line.tolist(), errors[:, -1].tolist()
    from_slopes, moved = math.hypot(*by_products), math.hypot(*by_columns, own_column)
    error = error_of_inverse(stretch, from_columns, found.amplification)
    if found.residual_squares == 0:
        bound = math.hypot(from_slopes, own) + moved
        return (
            error if bound <= _PERFECT * math.sqrt(moments.total_squares(centred=False)) else max(error, 1e-9)
        )
    length, response = math.sqrt(found.residual_squares), moments.lengths.item(moments.response)
    sigma = length / math.sqrt(max(moments.tally.observations - solution.rank, 1))
    of_squares, of_coef = error_of_line(stretch, from_slopes, moved, own, length, response, sigma)
    # A coefficient's error counts against its standard error, or its own size where that is larger.
    if of_coef > error + of_squares:
        t_values = (solution.coef / np.sqrt(solution.unit_variances))[solution.kept].tolist()
        of_coef /= max(min(map(abs, t_values), default=math.inf) / sigma, 1)
    return float(error + of_squares + of_coef)
