"""Whether a residual resembles those of the rows just before it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitline.covariance.meat import Whitened, Whitener
from fitline.data.batch import Array
from fitline.diagnostics.auxiliary import explained
from fitline.diagnostics.influence import Points, Scale
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.numerics.lagged import Lagged, Stretch

MAX_LAGS = 1000
_EXACT_BELOW = 100


@dataclass(frozen=True)
class LaggedProducts:
    """By lag, from 0: the lagged residuals' products with the residuals and with the design, and last the
    sum of the hat matrix's entries that far from its diagonal.
    """

    lags: int
    levels: int

    def stretch(self, points: Points, design: Whitened) -> Stretch:
        residuals, scale = points.pearson / points.scale.sigma, points.scale
        # A row holds the residual, the root of its precision, its level if there is one, and its design.
        level = [design.codes, design.own] if self.levels else []
        values = np.column_stack([residuals, np.sqrt(points.weights / points.counts), *level, design.within])
        return self.lagged.stretch(values, points.counts if scale.frequency else None)

    @property
    def lagged(self) -> Lagged:
        return Lagged(self.lags, self._pairs, lambda values, more: self._products(values, values, more))

    def _pairs(self, values: Array) -> Array:
        lags = range(self.lags + 1)
        return np.array([self._products(values[lag:], values[: max(0, len(values) - lag)]) for lag in lags])

    def _products(self, later: Array, earlier: Array, times: Array | float = 1.0) -> Array:
        roots, start = later[:, 1] * times, 4 if self.levels else 2
        weighted = earlier[:, 0] * roots
        shared = np.einsum("ij,ij->i", later[:, start:], earlier[:, start:])
        sums = [[(earlier[:, 0] * times) @ later[:, 0]], (weighted @ later)[start:]]
        if self.levels:
            sums.append(np.bincount(later[:, 2].astype(np.intp), weighted * later[:, 3], self.levels))
            shared += (later[:, 2] == earlier[:, 2]) * later[:, 3] ** 2
        return np.concatenate([*sums, [shared @ (roots * earlier[:, 1])]])


def lagged_products(fitted: FittedRows, lags: int) -> LaggedProducts:
    eliminated = fitted.estimate.solution.eliminated if fitted.estimate.solution else None
    return LaggedProducts(lags, len(eliminated.weights) if eliminated else 0)


def gather(fitted: FittedRows, lags: int) -> Stretch:
    sums, whiten, scale = lagged_products(fitted, lags), Whitener(fitted.solution), Scale.of(fitted)

    def work(rows: Rows) -> Stretch:
        design = whiten(rows.block)
        return sums.stretch(Points.of(rows, design.unit_leverages, scale), design)

    return fitted.reduce(work, sums.lagged.join)


def autocorrelation(stretch: Stretch) -> float:
    """Of neighbours, beyond what the fit itself causes: in a group of two, one residual mirrors the other."""
    return float((stretch.total[1, 0] + stretch.total[1, -1]) / stretch.total[0, 0])


def durbin_watson(stretch: Stretch) -> float:
    ends = stretch.head[0, 0] ** 2 + stretch.tail[-1, 0] ** 2
    return float(2 - (2 * stretch.total[1, 0] + ends) / stretch.total[0, 0])


def breusch_godfrey(stretch: Stretch, n: int) -> float:
    """n R² of the residuals on the design and their own lags, which are 0 before the first row."""
    sums, with_design = stretch.total[:, 0], stretch.total[1:, 1:-1]
    steps = np.subtract.outer(*[np.arange(len(with_design))] * 2)
    # Lagging pushes the last residuals off the end, so their products are not among the lagged columns'.
    lost = np.where(steps <= 0, stretch.tail[::-1, 0][np.abs(steps)], 0.0)
    products = sums[np.abs(steps)] - lost.T @ lost - with_design @ with_design.T
    return n * explained(products, sums[1:], 1e-12 * sums[0])[0] / float(sums[0])


def durbin_watson_p_value(fitted: FittedRows, statistic: float) -> float:
    """The chance of a value this low on this design: exact for few rows, else by its mean and variance."""
    scale, fitted = Scale.of(fitted), replace(fitted, dense=True)

    whiten = Whitener(fitted.solution)

    def weighted(rows: Rows) -> Array:
        return whiten(rows.block).dense() * (1.0 if scale.frequency else np.sqrt(rows.weights)[:, None])

    if scale.n < _EXACT_BELOW:
        parts = fitted.map(
            lambda rows: weighted(rows).repeat(rows.weights.astype(int) if scale.frequency else 1, axis=0)
        )
        differences = np.diff(
            np.linalg.qr(np.vstack(list(parts)), mode="complete")[0][:, scale.rank :], axis=0
        )
        return _chance_below_zero(np.linalg.eigvalsh(differences.T @ differences) - statistic)
    from scipy.special import ndtr

    lagged = Lagged(
        2,
        lambda rows: np.append(rows[1:].T @ rows[:-1], np.vdot(rows[2:], rows[:-2])),
        lambda rows, more: np.append(products := (rows.T * more) @ rows, np.trace(products)),
    )
    stretch = fitted.reduce(
        lambda rows: lagged.stretch(weighted(rows), rows.weights if scale.frequency else None), lagged.join
    )
    # With A the matrix of the statistic's numerator and Z the design: Z'AZ, and the trace of Z'AAZ.
    (first, second), (last_but_one, last), rank = stretch.head, stretch.tail, scale.rank
    adjacent, ends = stretch.total[:-1].reshape(rank, rank), np.outer(first, first) + np.outer(last, last)
    once = 2 * np.eye(rank) - ends - adjacent - adjacent.T
    twice = 6 * rank - 4 * np.trace(ends) - 8 * np.trace(adjacent)
    twice += 2 * (first @ second + last_but_one @ last + stretch.total[-1])
    total = 2 * (scale.n - 1) - np.trace(once)
    squares = 2 * (3 * scale.n - 4) - 2 * twice + np.vdot(once, once)
    variance = 2 * (squares - total**2 / scale.df) / (scale.df * (scale.df + 2))
    return float(ndtr((statistic - total / scale.df) / math.sqrt(variance)))


def _chance_below_zero(weights: Array) -> float:
    """For a weighted sum of squared standard normals. Imhof's integral, on a log scale where it is smooth."""
    step = 0.02
    scaled = np.outer(np.exp(np.arange(-42, 42, step)), weights / np.abs(weights).max())
    heights = np.sin(np.arctan(scaled).sum(axis=1) / 2) * np.exp(-np.log1p(scaled**2).sum(axis=1) / 4)
    return float(np.clip(0.5 - heights.sum() * step / math.pi, 1e-15, 1.0))
