"""The studentized range, behind Tukey's comparisons.

scipy.stats integrates anew for each value, and loses the far tail. Here the range of normal variables is
tabulated once, in logarithms, and all the values are integrated over their scale together.
"""

from functools import lru_cache

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.distributions import t_critical

_STEP, _WIDEST = 1 / 64, 56.0
"""Of the table. A wider range is less likely than the smallest float."""
_NODES, _AT_ONCE = 512, 128


@lru_cache(maxsize=8)
def _log_tails(count: int) -> Array:
    """log P(range > w) of `count` standard normal variables, at each multiple of `_STEP`."""
    from scipy.special import log_ndtr, logsumexp

    # The largest lies within 10 of w / 2, on a lattice where each value of the normal integral serves many.
    reach, widths = round(10 / _STEP), np.arange(round(_WIDEST / _STEP) + 4)[:, None]
    lowest = -reach - len(widths)
    lattice = np.arange(lowest, 1 - lowest) * _STEP
    below = log_ndtr(lattice)
    top = widths // 2 + np.arange(-reach, reach + 1, 8) - lowest
    with np.errstate(divide="ignore"):
        some_outside = np.log(-np.expm1((count - 1) * np.log1p(-np.exp(below[top - widths] - below[top]))))
    logs = logsumexp((count - 1) * below[top] - lattice[top] ** 2 / 2 + some_outside, axis=1)
    return np.maximum(logs - logs[0], -1e3)


def _tail(widths: Array, count: int) -> Array:
    """The table, by cubic interpolation."""
    table, place = _log_tails(count), np.minimum(widths, _WIDEST) / _STEP
    first = np.maximum(place.astype(np.intp) - 1, 0)
    t, (d1, d2, d3) = place - first, (np.diff(table, order)[first] for order in (1, 2, 3))
    return np.exp(table[first] + t * (d1 + (t - 1) / 2 * (d2 + (t - 2) / 3 * d3)))


def range_p_value(q: Array, count: int, df: Array) -> Array:
    """P(Q > q) for the range of `count` means, in standard errors on `df` degrees of freedom.

    >>> range_p_value(np.array([3.876777]), 3, np.array([10.0])).round(6)
    array([0.05])
    """
    result, known = np.full(len(q), np.nan), np.flatnonzero(np.isfinite(q) & (df > 0))
    for start in range(0, len(known), _AT_ONCE):
        rows = known[start : start + _AT_ONCE]
        size, half = np.maximum(q[rows, None], 1e-300), df[rows, None] / 2
        # The trapezoid rule in the logarithm of the estimated scale, over all that adds to the tail.
        spread = 4.5 / np.sqrt(half)
        low = -np.log1p(size**2 / (4 * half)) / 2 - spread - 14 / half
        high = np.maximum(np.minimum(np.minimum(spread, 3.0), np.log(_WIDEST / size)), low)
        logs = low + (high - low) * np.linspace(0, 1, _NODES)
        density = np.exp(half * (2 * logs - np.expm1(2 * logs)) + _log_constant(half))
        area = (density * _tail(size * np.exp(logs), count)).sum(axis=1)
        result[rows] = np.minimum(area * (high - low)[:, 0] / (_NODES - 1), 1.0)
    return result


def _log_constant(half: Array) -> Array:
    """log(2 h^h e^-h / Gamma(h)), by Stirling's series where its terms would cancel."""
    from scipy.special import gammaln

    direct = half * np.log(half) - half - gammaln(half)
    return np.log(2) + np.where(half < 1e3, direct, np.log(half / (2 * np.pi)) / 2 - 1 / (12 * half))


def range_critical(level: float, count: int, df: Array) -> Array:
    """The q that is exceeded with probability 1 - `level`, by secants from the t and Bonferroni bounds."""
    distinct, places = np.unique(df, return_inverse=True)
    bounds = (level, 1 - (1 - level) / (count * (count - 1) / 2))
    old, new = (np.log(np.sqrt(2) * t_critical(one, distinct)) for one in bounds)

    def excess(logs: Array) -> Array:
        return np.log(range_p_value(np.exp(logs), count, distinct) / (1 - level))

    low, high, before = old, new, excess(old)
    for _ in range(40):
        if not (moving := np.abs(new - old) > 1e-12).any():
            break
        now = excess(new)
        low, high = np.where(now > 0, new, low), np.where(now > 0, high, new)
        with np.errstate(all="ignore"):
            guess = new - now * (new - old) / (now - before)
        guess = np.where((low <= guess) & (guess <= high), guess, (low + high) / 2)
        old, new, before = new, np.where(moving, guess, new), now
    return np.exp(new)[places]
