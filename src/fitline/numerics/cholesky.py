"""Cholesky's factor of a few columns, for kernels, which cannot call LAPACK."""

import math

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.compiled import kernel


@kernel
def invert_factor(products: Array, used: Array, inverse: Array) -> bool:
    """Fills in the inverse of the upper factor of these columns' products. False if they have none."""
    upper = np.zeros(inverse.shape)
    for k in range(len(used)):
        for j in range(k + 1):
            left = products[used[j], used[k]]
            for i in range(j):
                left -= upper[i, j] * upper[i, k]
            upper[j, k] = left / upper[j, j] if j < k else math.sqrt(max(left, 0.0))
        if not 0 < upper[k, k] < np.inf:
            return False
        for j in range(k, -1, -1):
            left = 1.0 if j == k else 0.0
            for i in range(j + 1, k + 1):
                left -= upper[j, i] * inverse[i, k]
            inverse[j, k] = left / upper[j, j]
    return True
