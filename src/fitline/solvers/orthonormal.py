"""From cross-products to orthonormal combinations of the columns, in order, however ill-conditioned.

A plain Cholesky factor serves for most columns. One that the earlier columns nearly explain is replaced
by what they leave of it, whose products are recomputed in wide arithmetic, and the factor is taken
again. Each round gains about 13 digits, and only the troublesome columns pay for it.
"""

import numpy as np

from fitline.data.batch import Array
from fitline.numerics import wide
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.wide import Wide
from fitline.records import record

_MAX_ROUNDS = 12
# The kernel has one thread, and so BLAS overtakes it.
_COMPILED_SIZES = range(100, 1600)


class TooFewBits(Exception):
    """The moments are too coarse: by so many `slices`, or else to tell whether a column is aliased."""

    def __init__(self, slices: int | None = None) -> None:
        self.slices = slices


class Aliased(Exception):
    def __init__(self, places: Array) -> None:
        self.places = places


@record
class Orthonormal:
    inverse_factor: Wide
    """Upper triangular; the predictors times it are orthonormal."""
    coefficients: Wide
    """The response's regression on the predictors."""
    residual_squares: float
    amplification: float
    """How much the last, plain round magnified its own rounding."""


def _invert_upper(upper: Array) -> Array:
    if len(upper) <= 64:
        return np.linalg.inv(upper)
    half = len(upper) // 2
    inverse = np.zeros(upper.shape)
    first = inverse[:half, :half] = _invert_upper(upper[:half, :half])
    second = inverse[half:, half:] = _invert_upper(upper[half:, half:])
    inverse[:half, half:] = -(first @ upper[:half, half:]) @ second
    return inverse


def inverse_factor(products: Array, ridge: float = 0.0) -> Array:
    if ridge:
        products = products + ridge * np.eye(len(products))
    if len(products) in _COMPILED_SIZES and worth_compiling(1e-11 * len(products) ** 3 + 2e-4, "factor"):
        from fitline.solvers.factor_kernel import compiled_inverse_factor

        return compiled_inverse_factor(products)
    return _invert_upper(np.linalg.cholesky(products).T)


def _damped_inverse_factor(products: Array) -> tuple[Array, float]:
    """Where rounding has made the matrix indefinite, a small ridge still yields useful combinations."""
    for ridge in (0.0, 2.0**-44, 2.0**-36, 2.0**-24, 2.0**-8, 2.0**-5, 0.25):
        try:
            return inverse_factor(products, ridge), ridge
        except np.linalg.LinAlgError:
            continue
    raise TooFewBits


def plain_orthonormal(products: Array, slack: Array, doubt: Array | None = None) -> Orthonormal:
    """One plain round, on products with the response last. Their scale makes no difference to it.

    It refuses a column of which the others leave no more than their `slack`, or their `doubt`, could explain.
    The response is judged by `doubt` alone.
    """
    try:
        inverse = inverse_factor(products)
    except np.linalg.LinAlgError:
        raise TooFewBits from None
    factor, last = inverse[:-1, :-1], float(inverse[-1, -1])
    if np.count_nonzero(slack[:-1].dot(np.abs(factor)) >= 1):
        raise TooFewBits
    if doubt is not None and (doubt**2 @ inverse**2 >= 1).any():
        raise TooFewBits
    return Orthonormal(factor[None], inverse[None, :-1, -1] / -last, last**-2, 0.0)


class _NearIdentity:
    """The identity, but for some columns that hold wide combinations."""

    def __init__(self, size: int, precision: int) -> None:
        self.precision = precision
        self.places = np.empty(0, np.intp)
        self.columns = np.zeros((wide.words_for(precision), size, 0))

    def times(self, matrix: Array, precise: bool = True) -> Wide:
        untouched = matrix.copy()
        untouched[self.places] = 0.0
        if not precise or not len(self.places):
            return (untouched + self.columns[0] @ matrix[self.places])[None]
        touched = wide.matmul(self.columns, matrix[None, self.places], self.precision)
        return wide.total([*touched, untouched], len(touched))

    def transposed_times(self, matrix: Wide) -> Array:
        result = matrix[0].copy()
        result[self.places] = wide.matmul(self.columns.swapaxes(1, 2), matrix, self.precision)[0]
        return result

    def replace(self, places: Array, columns: Wide) -> None:
        stay = ~np.isin(self.places, places)
        padded = np.zeros((len(self.columns), *columns.shape[1:]))
        padded[: len(columns)] = columns
        self.places = np.append(self.places[stay], places)
        self.columns = np.concatenate([self.columns[:, :, stay], padded], axis=2)


def _raise_if_aliased(
    combinations: Array, squares: Array, product_error: Array, slack: Array, final: bool
) -> None:
    """A column is aliased if what is left of it could be the rounding of the columns that explain it."""
    sizes = np.abs(combinations)
    tolerances = slack @ sizes
    bounds = 4 * product_error**2 @ sizes**2
    aliased = np.abs(squares) + bounds <= tolerances**2
    unresolved = ~aliased & (squares <= 2 * bounds)
    if final:
        aliased |= unresolved
    suspects = aliased | unresolved
    if not suspects.any():
        return
    # A later column may only look explained because it leans on an earlier suspect's rounding.
    own = slack * sizes.diagonal()
    borrowed = (slack * suspects) @ sizes - own * suspects
    sure = aliased & ((borrowed <= 1000 * own) | (np.arange(len(own)) == suspects.argmax()))
    if not sure.any():
        raise TooFewBits
    raise Aliased(np.flatnonzero(sure))


def refined_orthonormal(
    products: Wide, product_error: Array, slack: Array, precision: int, final: bool
) -> Orthonormal:
    """As `plain_orthonormal`, to the accuracy of wide products scaled to a diagonal near 1.

    If `final`, there are no more bits to get.
    """
    size = products.shape[1]
    roughest = 16.0 if size <= 64 else 1000.0
    basis = _NearIdentity(size, precision)
    current = products[0].copy()
    perfect = False
    for attempt in range(_MAX_ROUNDS):
        if perfect or current[-1, -1] <= 0:
            current[-1], current[:, -1], current[-1, -1] = 0.0, 0.0, 1.0
        inverse, ridge = _damped_inverse_factor(current)
        amplifications = np.einsum("ij,ij->j", inverse, inverse)
        # A large ridge caps the amplification of the very columns that needed it.
        rough = (amplifications > roughest) | (amplifications * ridge > 0.25)
        # The response is refined until its residual has no part left that the predictors explain.
        leftover = inverse[:-1, -1] @ inverse[:-1, -1] > 2.0**-40 * inverse[-1, -1] ** 2
        rough[-1] = not perfect and (attempt == 0 or leftover)
        places = np.flatnonzero(rough)
        squares = np.ones(size)
        combinations = basis.times(inverse, precise=False)[0]
        if len(places):
            columns = basis.times(inverse[:, places])
            basis.replace(places, columns)
            crossed = basis.transposed_times(wide.matmul(products, columns, precision))
            current[:, places], current[places] = crossed, crossed.T
            squares[places], combinations[:, places] = current[places, places], columns[0]
        _raise_if_aliased(combinations[:-1, :-1], squares[:-1], product_error[:-1], slack[:-1], final)
        if not len(places):
            break
        if rough[-1]:
            perfect = squares[-1] <= 8 * product_error**2 @ combinations[:, -1] ** 2
        scale = np.ones(size)
        scale[places] = wide.power_of_two(np.sqrt(np.abs(squares[places])))
        current /= np.outer(scale, scale)
        basis.columns /= scale[basis.places]
    else:
        raise TooFewBits
    residual = basis.times(inverse[:, -1:])[:, :, 0]
    own = (residual[0, -1], residual[1, -1])
    coefficients = np.array(wide.pair_quotient((-residual[0, :-1], -residual[1, :-1]), own))
    cancels = np.abs(combinations[:, :-1]).max(initial=0.0) > 100
    factor = basis.times(inverse[:, :-1], precise=bool(cancels))[:, :-1]
    squares_left = 0.0 if perfect else float(own[0]) ** -2
    return Orthonormal(factor, coefficients, squares_left, float(amplifications.max()))
