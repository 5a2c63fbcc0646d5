"""The inverse of a Cholesky factor, compiled: NumPy has no triangular inverse, and SciPy's is slow to load.

With A = L L', each entry of L is A's less the product of two of L's rows so far, over a diagonal entry. The
same recurrence on the rows of the identity gives the inverse of L', so one loop makes both.
"""

import numpy as np

from fitline.moments.tiles import STEP, four_products
from fitline.numerics.arrays import Array, aligned_zeros
from fitline.numerics.compiled import LANES, deferred, kernel

load_one, store, store_one = deferred("fitline.numerics.lanes", "load_one store store_one")

_PANEL = 32
"""The columns that are made from each four rows while those are in the cache."""


@kernel(inline="always")
def _four(address: int) -> tuple[float, float, float, float]:
    first, second = load_one(address, np.float64), load_one(address + 8, np.float64)
    return first, second, load_one(address + 16, np.float64), load_one(address + 24, np.float64)


@kernel(inline="always")
def _solve_row(target: int, given: int, known: int, corner: int, pitch: int, inverses: int) -> None:
    """Four entries of a row, by forward substitution in the 4 x 4 `corner` on L's diagonal."""
    own, less, over = _four(given), _four(known), _four(inverses)
    second, third, fourth = _four(corner + pitch), _four(corner + 2 * pitch), _four(corner + 3 * pitch)
    a = (own[0] - less[0]) * over[0]
    b = (own[1] - less[1] - a * second[0]) * over[1]
    c = (own[2] - less[2] - a * third[0] - b * third[1]) * over[2]
    d = (own[3] - less[3] - a * fourth[0] - b * fourth[1] - c * fourth[2]) * over[3]
    for place, value in enumerate((a, b, c, d)):
        store_one(target + 8 * place, value)


@kernel
def _factor(given: Array, lower: Array, inverse: Array, scratch: Array, inverses: Array) -> bool:
    """Fills L and the inverse of L', from zeros. False if a pivot is not positive.

    `scratch` has four rows for products, then the identity's, then zeros. `inverses` is for L's diagonal.
    """
    size, pitch = len(lower), lower.strides[0]
    base, known = np.int64(lower.ctypes.data), np.int64(scratch.ctypes.data)
    for panel in range(0, size, _PANEL):
        end = min(panel + _PANEL, size)
        for turn in range(panel, size + end, 4):
            inverting, i = turn >= size, turn % size
            own = (np.int64(inverse.ctypes.data) if inverting else base) + i * pitch
            first = i // LANES * STEP if inverting else 0
            for j in range(max(panel, i), end, 4) if inverting else range(panel, min(end, i + 4), 4):
                left, right, ahead = own + first, base + j * pitch, own + first + (4 + j // 4 % 4) * pitch
                two, more = four_products(left, right + first, pitch, 8 * j - first, ahead, ahead)
                store(known, two)
                store(known + STEP, more)
                over = np.int64(inverses.ctypes.data) + 8 * j
                for a in range(4):
                    source = np.int64(given.ctypes.data) + (i + a) * given.strides[0] + 8 * j
                    if inverting:
                        source = known + 32 * (4 + a if i == j else 8)
                    _solve_row(own + a * pitch + 8 * j, source, known + 32 * a, right + 8 * j, pitch, over)
                    if i == j and not inverting:
                        pivot = given[i + a, i + a] - scratch[a, a]
                        for column in range(i, i + a):
                            pivot -= lower[i + a, column] ** 2
                        if not pivot > 0:
                            return False
                        inverses[i + a] = 1 / np.sqrt(pivot)
    return True


def compiled_inverse_factor(products: Array) -> Array:
    size = len(products)
    given = np.eye(size + -size % 4)
    given[:size, :size] = products
    # An odd number of cache lines a row keeps the rows from all mapping to the same sets.
    lower, inverse = (aligned_zeros(len(given), (-(-size // LANES) | 1) * LANES) for _ in range(2))
    if not _factor(given, lower, inverse, np.eye(9, 4, -4), np.zeros(len(given))):
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return inverse[:size, :size]
