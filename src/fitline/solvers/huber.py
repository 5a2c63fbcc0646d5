"""Huber's M-estimate, with the scale taken from the median of its own absolute residuals.

Only a row near the loss's corner, or near that median, can change sides when the line moves a little. A pass
keeps those rows and sums the rest. If the solution of that small problem stays near, it solves the large one.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.numerics.arrays import Array
from fitline.numerics.totals import added
from fitline.solvers.m_estimation import (
    HUBER,
    SETTLED,
    Cases,
    Sums,
    minimise,
    not_converged,
)
from fitline.solvers.passes import Passes, weighted_median

MAD = 0.6745
"""The median absolute value of a standard normal, rounded as in MASS."""
_MOST_KEPT = 8000
# The scale is known less well than the line after a pass, so it gets this many times the room.
_LINE_SHARE = 4
_FURTHEST = 1e10


class Collapsed(NamedTuple):
    """The sums of rows that keep their side of the corner and of the median, about the line `at`."""

    at: Array
    n: float
    below: float
    """How many lie under the median."""
    gram: Array
    inside: Array
    """x times the residual, for those within the corner; `gram` is of the same rows."""
    outside: Array
    """x times the residual's sign, for the others."""

    @classmethod
    def of(cls, cases: Cases, coef: Array, scale: float, residuals: Array) -> "Collapsed":
        sizes = np.abs(residuals)
        inside = cases.counts * (within := sizes <= HUBER.c * scale)
        signs, below = np.copysign(cases.counts - inside, residuals), cases.counts @ (sizes < MAD * scale)
        return cls(
            coef, cases.n, float(below), cases.gram(within), cases.x @ (inside * residuals), cases.x @ signs
        )

    def with_kept(self, kept: Cases, coef: Array, scale: float) -> Sums:
        sums, move = Sums.of(kept, HUBER, coef, scale), (coef - self.at) / scale
        if abs(self.n) > 0.5 and not np.abs(move).max() < _FURTHEST:
            raise not_converged()
        push, back = self.inside / scale + HUBER.c * self.outside, self.gram @ move
        # The far rows' own size would swamp the changes in the loss, and it is constant.
        return sums._replace(
            n=sums.n + self.n,
            loss=sums.loss + move @ (back / 2 - push),
            gradient=sums.gradient + push - back,
            weighted=sums.weighted + self.gram,
            hessian=sums.hessian + self.gram,
        )


def huber(kept: Cases, coef: Array, least_scale: float, rest: Collapsed | None = None) -> tuple[Array, float]:
    """The line and its scale, from the start `coef`."""
    zeros = np.zeros(len(coef))
    rest = rest or Collapsed(coef, 0.0, 0.0, np.outer(zeros, zeros), zeros, zeros)
    rank = (kept.n + rest.n) / 2 - rest.below

    def scale_of(coef: Array) -> float:
        return max(weighted_median(np.abs(kept.residuals(coef)), kept.counts, rank) / MAD, least_scale)

    scale, low, high, last = scale_of(coef), 0.0, math.inf, None
    for _ in range(200):
        sums_at = partial(rest.with_kept, _drawn_in(kept, coef, _FURTHEST * scale))
        coef = minimise(sums_at, coef, scale, least_scale, near=True)[0]
        gap = scale_of(coef) - scale
        if min(abs(gap), high - low) <= SETTLED * scale + 1e-2 * least_scale:
            return coef, scale
        low, high = (scale, high) if gap > 0 else (low, scale)
        # The gap is piecewise linear in the scale, so a secant soon lands on its root.
        slope = (gap - last[1]) / (scale - last[0]) if last else -1.0
        last, guess = (
            (scale, gap),
            max(scale - gap / (slope if slope < 0 else -1.0), scale / 100, least_scale),
        )
        scale = guess if low < guess < high else (low + high) / 2
    raise not_converged()


def _drawn_in(cases: Cases, coef: Array, most: float) -> Cases:
    """A far row counts only by its side, and a fill value such as 1e30 would hide any change in the loss."""
    residuals = cases.residuals(coef)
    if not (far := np.abs(residuals) > most).any():
        return cases
    return replace(cases, y=np.where(far, coef @ cases.x + np.copysign(most, residuals), cases.y))


def huber_in_passes(
    passes: Passes[Cases], sample: Cases, coef: Array, scale: float, least_scale: float, most: int
) -> tuple[Array, float]:
    """From the solution for a `sample` of the rows, whose columns have a mean square of about 1."""
    reach = 5 * scale * math.sqrt(len(coef) / len(sample.y))
    for turn in range(most):
        # While too many rows are near, a share of them stands for all, and the result is only a better start.
        near = _near(sample, sample.residuals(coef), scale, reach)
        share = min(
            1.0, max(_MOST_KEPT, 50 * len(coef)) * (1, 8, 32)[min(turn, 2)] / (sample.counts @ near + 1)
        )
        work = partial(_collapse, coef=coef, scale=scale, reach=reach, share=share, salt=3 + turn)
        *sums, parts = passes(work, added)
        kept = Cases.joined(*parts)
        if not len(kept.y):
            reach *= 8
            continue
        own = Collapsed.of(kept, coef, scale, kept.residuals(coef))
        rest = Collapsed(coef, *(whole - part for whole, part in zip(sums, own[1:], strict=True)))
        try:
            before, (coef, scale) = (coef, scale), huber(kept, coef, least_scale, rest)
        except FitlineError:  # A level of wide spread has too few rows near to hold its line.
            reach *= 8
            continue
        moved = max(_LINE_SHARE * float(np.linalg.norm(coef - before[0])), HUBER.c * abs(scale - before[1]))
        if moved <= SETTLED * scale + 1e-2 * least_scale or (share == 1 and moved <= reach):
            return coef, scale
        reach = 2 * moved if moved > reach else min(moved, 2 * math.sqrt(moved * scale / len(kept.y)))
    raise not_converged()


def _near(cases: Cases, residuals: Array, scale: float, reach: float) -> Array:
    """The rows that could change sides if the corner moved by `reach`, and the line by its share."""
    middle, half = (HUBER.c + MAD) * scale / 2, (HUBER.c - MAD) * scale / 2
    return np.abs(np.abs(np.abs(residuals) - middle) - half) <= reach * (cases.lengths / _LINE_SHARE + 1)


def _collapse(cases: Cases, coef: Array, scale: float, reach: float, share: float, salt: int) -> tuple:
    residuals = cases.residuals(coef)
    near = _near(cases, residuals, scale, reach)
    if share < 1:
        chances = share * cases.counts * np.maximum(1.0, cases.lengths**2 / (4 * len(coef)))
        kept = cases.thinned(chances * near, salt)
    else:
        kept = cases.take(np.flatnonzero(near))
    return *Collapsed.of(cases, coef, scale, residuals)[1:], [kept]
