"""M-estimates: lines that minimise a sum of losses of the scaled residuals, by guarded Newton steps."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.moments import narrow
from fitline.numerics.arrays import Array
from fitline.numerics.totals import added
from fitline.records import cached_property, record
from fitline.solvers import thin
from fitline.solvers.passes import Passes, draw

SETTLED = 1e-10
"""A step that moves the fitted values by less than this many scales is the last."""
MOST_STEPS = 1000
# In scales. Beyond it, one step in the scale no longer tells whether a line is better.
_FURTHEST = 0.2
_FEW_COLUMNS = 32


class Bisquare(NamedTuple):
    c: float

    def room(self, u: Array) -> Array:
        """1 - (u / c)², or 0 beyond c."""
        room = np.square(u)
        room *= -1 / self.c**2
        room += 1
        return np.maximum(room, 0.0, out=room)

    def weights(self, u: Array) -> Array:
        """psi(u) / u."""
        return self.room(u) ** 2

    def parts(self, u: Array) -> tuple[Array, Array, Array]:
        """rho, the weights and the slope of psi. rho rises to `ceiling`."""
        room = self.room(u)
        weights = room * room
        return self.ceiling * (1 - weights * room), weights, 5 * weights - 4 * room

    @property
    def ceiling(self) -> float:
        return self.c**2 / 6


class Huber(NamedTuple):
    c: float

    def weights(self, u: Array) -> Array:
        return self.c / np.maximum(np.abs(u), self.c)

    def parts(self, u: Array) -> tuple[Array, Array, Array]:
        size = np.abs(u)
        held = np.minimum(size, self.c)
        return held * (size - held / 2), self.weights(size), (size <= self.c).astype(np.float64)


Loss = Bisquare | Huber
HALF_BREAKDOWN, EFFICIENT, HUBER = Bisquare(1.54764), Bisquare(4.685061), Huber(1.345)


@record
class Cases:
    """Rows as plain arrays, already multiplied by the roots of any precision weights."""

    x: Array
    """columns x rows"""
    y: Array
    counts: Array
    """How many observations each stands for."""
    positions: Array

    @classmethod
    def joined(cls, *parts: "Cases") -> "Cases":
        arrays = zip(*((one.x, one.y, one.counts, one.positions) for one in parts), strict=True)
        return cls(*(np.concatenate(values, axis=-1) for values in arrays))

    @cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def lengths(self) -> Array:
        return np.sqrt(narrow.squared_lengths(self.x))

    @cached_property
    def design(self) -> Any:
        return thin.sparse_if_thin(self.x)

    def turned(self, root: Array) -> "Cases":
        """With the columns times `root`."""
        return Cases(np.ascontiguousarray(root.T @ self.design), self.y, self.counts, self.positions)

    def residuals(self, coef: Array) -> Array:
        return self.y - coef @ self.design

    def gram(self, weights: Array | float = 1.0) -> Array:
        return thin.gram(self.design, self.counts * weights)

    def take(self, rows: Array) -> "Cases":
        return Cases(self.x.take(rows, axis=1), self.y[rows], self.counts[rows], self.positions[rows])

    def thinned(self, chances: Array | float, salt: int = 0) -> "Cases":
        """Each row with this chance, counted so as to stand for the others. A `salt` makes another draw."""
        rows, chances = draw(self.positions, chances, salt)
        some = self.take(rows)
        return Cases(some.x, some.y, some.counts / chances, some.positions)


def inverse_root(gram: Array) -> Array:
    """R with R' gram R the identity, but for directions that no row informs."""
    sizes = np.sqrt(np.abs(gram.diagonal()))
    sizes = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    return vectors / np.sqrt(np.maximum(values, 1e-14)) / sizes[:, None]


class Sums(NamedTuple):
    """Over the rows, at one line and scale. u is a residual over the scale, and w its weight."""

    n: float
    loss: float
    pull: float
    """psi(u) u"""
    gradient: Array
    """psi(u) x"""
    drift: Array
    """psi'(u) u x"""
    weighted: Array
    """w x x'"""
    hessian: Array
    """psi'(u) x x'"""

    @classmethod
    def of(cls, cases: Cases, loss: Loss, coef: Array, scale: float) -> "Sums":
        u = cases.residuals(coef) / scale
        rho, weights, slopes = loss.parts(u)
        counted = cases.counts * u
        psi = counted * weights
        linear = cases.design @ psi, cases.design @ (counted * slopes)
        totals = float(cases.counts @ rho), float(psi @ u)
        return cls(cases.n, *totals, *linear, cases.gram(weights), cases.gram(slopes))

    def step(self, gradient: Array, damping: float) -> tuple[Array, float]:
        """Newton's step, and how far it moves the rows. A damping of 1 makes it reweighted least squares."""
        if len(gradient) > _FEW_COLUMNS:
            with suppress(np.linalg.LinAlgError):  # If no curvature is too low, no eigenvector is needed.
                curvature = self.weighted if damping == 1 else self.hessian
                np.linalg.cholesky(curvature - min(damping, 0.5) * self.weighted)
                step = np.linalg.solve(curvature, gradient)
                return step, math.sqrt(abs(step @ self.weighted @ step) / self.n)
        root = inverse_root(self.weighted)
        values, vectors = np.linalg.eigh(root.T @ self.hessian @ root)
        step = vectors @ (gradient @ root @ vectors / np.clip(values, damping, 1.0))
        return root @ step, math.sqrt(step @ step / self.n)


SumsAt = Callable[[Array, float], Sums]


def sums_over(passes: Passes[Cases], loss: Loss) -> SumsAt:
    return lambda coef, scale: Sums(*passes(lambda cases: Sums.of(cases, loss, coef, scale), added))


def not_converged() -> FitlineError:
    return FitlineError(
        "The robust fit did not converge. Merge rare levels, use fewer terms, or try fitline.quantile."
    )


def minimise(
    sums_at: SumsAt,
    coef: Array,
    scale: float,
    least_scale: float,
    total_loss: float | None = None,
    *,
    near: bool = False,
    most: int = MOST_STEPS,
) -> tuple[Array, float]:
    """The minimum downhill from `coef`: of the loss, or of the scale at which that is `total_loss`.

    Unless the start is `near` it, the first steps are reweighted least squares, which cannot leave a basin.
    `least_scale` is what rounding alone leaves in the residuals.
    """
    damping, last, best = 0.02 if near else 1.0, None, math.inf
    for _ in range(most):
        sums = sums_at(coef, scale)
        stretch = 0.0 if total_loss is None else _stretch(sums, total_loss, scale / least_scale)
        value = sums.loss / sums.n if total_loss is None else math.log(scale) + stretch
        slack = min(2 * stretch**2, abs(stretch) / 4) + 1e-13 * (1 + abs(value)) + 1e-2 * least_scale / scale
        if last and damping < 1 and value - slack > best:
            (coef, scale, sums, stretch), damping = last, 1.0
        else:
            damping *= 0.5 if last else 1.0
            last, best = (coef, scale, sums, stretch), value + slack
        step, moved = sums.step(sums.gradient - sums.drift * stretch * (damping < 0.1), max(damping, 1e-9))
        if total_loss is not None and moved > _FURTHEST and damping < 1:
            step *= _FURTHEST / moved
        coef = coef + scale * step
        if total_loss is not None:
            gain = sums.gradient @ step / 2 / sums.pull if sums.pull > 0 and moved < 0.1 else 0.0
            scale = max(scale * math.exp(stretch - min(max(gain, 0.0), 0.1)), least_scale)
        # Near the end of many rows' smooth sum, each step is about the square of the last.
        if max(moved, abs(stretch)) <= (1e-6 if near else SETTLED) + 1e-2 * least_scale / scale:
            return coef, scale
    raise not_converged()


def _stretch(sums: Sums, total_loss: float, above_least: float) -> float:
    """Newton's step in the logarithm of the scale."""
    stretch = (sums.loss - total_loss) / max(sums.pull, 1e-300)
    # Near an exact fit hardly a row is within the scale but off the line, and the scale has far to go.
    most = 1.0 if sums.pull > 1e-5 * sums.n else 5.0
    return max(min(stretch, most), -most, -math.log(above_least))
