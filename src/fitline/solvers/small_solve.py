"""The plain case of `exact.solve` on a few columns, in one compiled call: NumPy takes sixty."""

import math

import numpy as np

from fitline.data.batch import Array
from fitline.moments.moments import Moments
from fitline.numerics import wide
from fitline.numerics.cholesky import invert_factor
from fitline.numerics.compiled import kernel
from fitline.solvers.error import CLOSEST, FEW_COLUMNS, LAST_BITS, error_of_inverse, error_of_line
from fitline.solvers.solution import LinearPredictor, Solution

_two_sum, _two_product = kernel(wide.two_sum), kernel(wide.two_product)
_error_of_inverse, _error_of_line = kernel(error_of_inverse), kernel(error_of_line)


def small_solution(moments: Moments, slots: Array, final: bool) -> Solution | None:
    """None if a column may be aliased or the fit perfect. The origin must be one that the model can undo."""
    origin, rank, size = moments.origin, len(slots), len(moments.product_error)
    products = moments.products[0] if moments.core == size else moments.among(np.arange(size))[0]
    # All are new arrays, since any other layout would be compiled anew.
    by_slot = np.array((moments.product_error, moments.column_error, moments.rounding))
    roots, by_column, line = np.empty((2, rank, rank)), np.empty((2, rank)), np.zeros((3, size))
    given = products.copy(), slots.astype(np.int64), by_slot, np.array((origin.shift, origin.pilot))
    squares, error = _solve(*given, float(moments.tally.observations), bool(final), roots, by_column, line)
    if not squares:
        return None
    predictor = LinearPredictor(origin.shift, line[:2])
    solution = Solution(
        slots, slots >= 0, by_column[0], squares, error, predictor, roots[:1], roots[1], line[2]
    )
    vars(solution)["unit_variances"] = by_column[1]
    return solution


@kernel
def _intercept(shift: Array, line: Array) -> float:
    high, low = _two_sum(shift[-1], line[0, 0])
    for slot in range(1, len(shift) - 1):
        term, rest = _two_product(line[0, slot], -shift[slot])
        high, lost = _two_sum(high, term)
        low += lost + rest - line[1, slot] * shift[slot]
    return high + low if abs(high + low) > LAST_BITS * abs(shift[-1]) else 0.0


@kernel
def _squared_norm(factor: Array, errors: Array, slots: Array) -> float:
    """About the square of the 2-norm of the factor with its rows scaled, as `exact._norms` finds it."""
    vector, longest = factor[0], 0.0
    for j, slot in enumerate(slots):
        if longest < _dot(factor[j], factor[j]) * errors[slot] ** 2:
            vector, longest = factor[j], _dot(factor[j], factor[j]) * errors[slot] ** 2
    for _ in range(3):
        image, length = np.zeros(len(vector)), math.sqrt(_dot(vector, vector))
        for j, slot in enumerate(slots):
            share = _dot(factor[j], vector) / length * errors[slot] ** 2
            for k in range(j, len(vector)):
                image[k] += share * factor[j, k]
        vector = image
    return 1.44 * math.sqrt(_dot(vector, vector))


@kernel
def _dot(left: Array, right: Array) -> float:
    together = 0.0
    for k in range(len(left)):
        together += left[k] * right[k]
    return together


@kernel
def _solve(
    products: Array, slots: Array, by_slot: Array, origin: Array, observations: float, final: bool,
    roots: Array, by_column: Array, line: Array,
) -> tuple[float, float]:  # fmt: skip
    """The residual sum of squares, or 0 in any doubt, and the error. It fills the last three arrays."""
    product_error, column_error, rounding = by_slot[0], by_slot[1], by_slot[2]
    shift, pilot, rank, response = origin[0], origin[1], len(slots), origin.shape[1] - 1
    used, inverse = np.full(rank + 1, response), np.zeros((rank + 1, rank + 1))
    lengths, offsets = np.empty(len(products)), np.zeros(len(products))
    for j in range(rank):
        used[j] = slots[j]
    if not invert_factor(products, used, inverse):
        return 0.0, 0.0
    for slot in range(len(products)):
        lengths[slot] = math.sqrt(abs(products[slot, slot]))
        line[2, slot] = math.ldexp(1.0, math.frexp(lengths[slot])[1])
        offsets[slot] = shift[slot] if slot <= response else 0.0

    stretch = from_columns = 0.0
    for k in range(rank):
        slack = from_products = at_zero = 0.0
        for j, slot in enumerate(slots):
            entry = roots[0, j, k] = roots[1, j, k] = inverse[j, k]
            stored = rounding[slot] * (lengths[slot] + abs(offsets[slot]) * lengths[0])
            slack += max(stored, CLOSEST * lengths[slot]) * abs(entry)
            from_products += (product_error[slot] * entry) ** 2
            from_columns += (column_error[slot] * entry) ** 2
            at_zero += -offsets[slot] * entry if slot else entry
        if slack >= 1 or (final and 8 * from_products >= 1):
            return 0.0, 0.0
        stretch += from_products
        if slots[0] == 0:
            roots[1, 0, k] = at_zero

    residual, from_slopes, moved = 1 / inverse[rank, rank], 0.0, column_error[response]
    for j, slot in enumerate(slots):
        slope = inverse[j, rank] / -inverse[rank, rank]
        line[0, slot], line[1, slot] = _two_sum(slope, pilot[slot] if slot < response else 0.0)
        from_slopes = math.hypot(from_slopes, product_error[slot] * slope)
        moved = math.hypot(moved, column_error[slot] * slope)
    sigma, least_t = residual / math.sqrt(max(observations - rank, 1.0)), np.inf
    for j, slot in enumerate(slots):
        by_column[0, j] = line[0, slot] if slot else _intercept(shift, line)
        by_column[1, j] = _dot(roots[1, j], roots[1, j])
        least_t = min(least_t, abs(by_column[0, j]) / math.sqrt(by_column[1, j]) / sigma)

    stretch = math.sqrt(stretch if rank <= FEW_COLUMNS else _squared_norm(roots[0], product_error, slots))
    own = product_error[response]
    of_squares, of_coef = _error_of_line(stretch, from_slopes, moved, own, residual, lengths[response], sigma)
    error = _error_of_inverse(stretch, math.sqrt(from_columns), 0.0) + of_squares
    return residual * residual, error + (of_coef / max(least_t, 1.0) if of_coef > error else of_coef)
