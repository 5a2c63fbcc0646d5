"""The values that the Anderson-Rubin test does not reject, found exactly and with no grid."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fitline.data.batch import Array

Intervals = tuple[tuple[float, float], ...]


def accepted(effects: Array, covariances: Array, limit: float) -> Intervals:
    """The t at which g' V⁻¹ g is at most `limit`, for g = g₀ + g₁ t and V = V₀ + V₁ t + V₂ t².

    `effects` holds g₀ and g₁, and `covariances` the three V, or one number for each if V is spherical.
    """
    at, slope = effects
    if covariances.ndim == 1 or len(at) == 1:
        quadratic = limit * covariances.ravel() - [at @ at, 2 * at @ slope, slope @ slope]
        return _between(np.roots(quadratic[::-1]), lambda t: quadratic @ [1, t, t * t] >= 0)
    from scipy.linalg import lapack

    squares = np.outer(at, at), np.outer(at, slope) + np.outer(slope, at), np.outer(slope, slope)
    matrices = limit * covariances - squares
    # The ends are where limit V - g g' turns singular: a quadratic eigenvalue problem.
    q = len(at)
    left, right = np.eye(2 * q, k=q), np.eye(2 * q)
    left[q:, :q], left[q:, q:], right[q:, q:] = -matrices[0], -matrices[1], matrices[2]
    real, imaginary, divisors = lapack.dggev(left, right, compute_vl=False, compute_vr=False)[:3]
    with np.errstate(all="ignore"):
        roots = (real / divisors)[imaginary == 0]

    def holds(t: float) -> bool:
        gap, (constant, linear, square) = at + t * slope, covariances
        return gap @ np.linalg.lstsq(constant + t * (linear + t * square), gap)[0] <= limit

    return _between(roots, holds)


def _between(roots: Array, holds: Callable[[float], bool]) -> Intervals:
    """The stretches between the real roots on which `holds`, joined where they touch."""
    ends = sorted(set(roots.real[np.isfinite(roots) & (roots.imag == 0)].tolist()))
    far = 2 * max(map(abs, ends), default=0.0) + 1
    intervals: list[tuple[float, float]] = []
    for low, high in pairwise([-math.inf, *ends, math.inf]):
        if holds((max(low, -far) + min(high, far)) / 2):
            intervals.append((intervals.pop()[0] if intervals and intervals[-1][1] == low else low, high))
    return tuple(intervals)
