"""Whether a residual resembles those of the rows just before it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.covariance.meat import Whitened, Whitener
from fitline.data.batch import Array
from fitline.diagnostics.auxiliary import explained
from fitline.diagnostics.influence import RowInfluence, Scale
from fitline.estimation.in_time import is_reordered, runs_in_time, summed
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.formula.effects import FixedEffects
from fitline.numerics.lagged import Lagged, Stretch

MAX_LAGS = 1000
_EXACT_BELOW = 100
_MANY_UNITS = 4
_HAT, _PAIRS, _DIFFERENCES = -3, -2, -1


@dataclass(frozen=True)
class LaggedProducts:
    """By lag, from 0: the lagged residuals' products with the residuals and with the design; then the sum of
    the hat matrix's entries that far from its diagonal, the count of pairs, and their squared differences.
    """

    lags: int
    levels: int

    def stretch(self, points: RowInfluence, design: Whitened) -> Stretch:
        return self.lagged.stretch(
            self.values(points, design), points.counts if points.scale.frequency else None
        )

    def values(self, points: RowInfluence, design: Whitened) -> Array:
        residuals = points.pearson / points.scale.sigma
        # A row holds the residual, the root of its precision, its level if there is one, and its design.
        level = [design.codes, design.own] if self.levels else []
        return np.column_stack([residuals, np.sqrt(points.weights / points.counts), *level, design.within])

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
        both, change = roots * earlier[:, 1], later[:, 0] - earlier[:, 0]
        present = (both > 0) * times
        return np.concatenate([*sums, [shared @ both, present.sum(), present @ change**2]])


def lagged_products(fitted: FittedRows, lags: int) -> LaggedProducts:
    eliminated = fitted.estimate.solution.eliminated if fitted.estimate.solution else None
    return LaggedProducts(lags, len(eliminated.weights) if eliminated else 0)


def _with_positions(values: Callable[[Rows], Array]) -> Callable[[Rows], tuple[Array, Array]]:
    return lambda rows: (rows.positions, values(rows))


def _values_of(fitted: FittedRows) -> Callable[[Rows], Array]:
    sums, whiten, scale = lagged_products(fitted, 1), Whitener(fitted.solution), Scale.of(fitted)

    def values(rows: Rows) -> Array:
        design = whiten(rows.block)
        return sums.values(RowInfluence.of(rows, design.unit_leverages, scale), design)

    return values


def _summed(fitted: FittedRows, lagged: Lagged, values: Callable[[Rows], Array]) -> Stretch:
    """Over the rows in time order, if the fit has one, and else as they come."""
    if is_reordered(fitted):
        return summed(lagged, runs_in_time(fitted, fitted.map(_with_positions(values)), lagged.lags))
    frequency = fitted.selection.frequency
    return fitted.reduce(
        lambda rows: lagged.stretch(values(rows), rows.weights if frequency else None), lagged.join
    )


def gather(fitted: FittedRows, lags: int) -> Stretch:
    return _summed(fitted, lagged_products(fitted, lags).lagged, _values_of(fitted))


def neighbours(fitted: FittedRows, in_row_order: Stretch) -> Stretch:
    return gather(fitted, 1) if is_reordered(fitted) else in_row_order


def adjacent_pairs(stretch: Stretch) -> int:
    return round(stretch.total[1, _PAIRS])


def _absorbed_hat(fitted: FittedRows) -> float:
    """About what absorbed effects add to the hat matrix beside its diagonal: the most that any one does."""
    effects = [
        own for term in fitted.design.offset_terms if isinstance(term, FixedEffects) for own in term.factors
    ]
    if not effects:
        return 0.0

    def values(rows: Rows) -> Array:
        codes = [rows.block.pick(own.codes(rows.batch)) for own in effects]
        shares = [np.sqrt(rows.weights / own.weights[at]) for own, at in zip(effects, codes, strict=True)]
        return np.column_stack([*codes, *shares])

    def pairs(run: Array) -> Array:
        codes, shares = np.hsplit(run, 2)
        return np.asarray(((codes[1:] == codes[:-1]) * shares[1:] * shares[:-1]).max(axis=1).sum())

    return float(_summed(fitted, Lagged(1, pairs, lambda *_: np.zeros(())), values).total)


def is_mirrored(fitted: FittedRows, stretch: Stretch) -> bool:
    """Whether the fit itself ties the residuals together so much that Breusch-Godfrey misleads."""
    design, estimate = fitted.design, fitted.estimate
    shift = stretch.total[1, _HAT] / math.sqrt(adjacent_pairs(stretch))  # In standard errors.
    if any(design.width(part) >= _MANY_UNITS for part in design.cell_blocks):
        # About the statistic's mean, which should be 1. At this one, a 5% test rejects 8% of the time.
        return bool((1 + shift**2) * estimate.tally.observations > 1.25 * estimate.goodness.df_residual)
    return bool(shift > 1 and is_reordered(fitted))


def autocorrelation(fitted: FittedRows, stretch: Stretch) -> float:
    """Of neighbours, beyond what the fit itself causes: in a group of two, one residual mirrors the other."""
    if not (pairs := adjacent_pairs(stretch)):
        return math.nan
    beyond = stretch.total[1, 0] + stretch.total[1, _HAT] + _absorbed_hat(fitted)
    rho = beyond / stretch.total[0, 0] * (fitted.estimate.tally.observations - 1) / pairs
    return float(np.clip(rho, -1, 1))


def durbin_watson(stretch: Stretch) -> float:
    """Of the differences between neighbours, so with gaps or units it is Bhargava's, and centred below 2."""
    return float(stretch.total[1, _DIFFERENCES] / stretch.total[0, 0])


def breusch_godfrey(fitted: FittedRows, stretch: Stretch, n: int) -> float:
    """n R² of the residuals on the design and their own lags, which are 0 where there is no earlier row."""
    sums, with_design = stretch.total[:, 0], stretch.total[1:, 1:_HAT]
    steps = np.subtract.outer(*[np.arange(lags := len(with_design))] * 2)
    # Lagging pushes the last residuals off the end, so their products are not among the lagged columns'.
    lost = np.where(steps <= 0, stretch.tail[::-1, 0][np.abs(steps)], 0.0)
    products = sums[np.abs(steps)] - lost.T @ lost - with_design @ with_design.T
    if is_reordered(fitted):
        values = _values_of(fitted)
        in_gaps = Lagged(lags, partial(_lost_in_gaps, lags), lambda *_: np.zeros(()))
        products -= _summed(fitted, in_gaps, lambda rows: values(rows)[:, :2]).total
    return n * explained(products, sums[1:], 1e-12 * sums[0])[0] / float(sums[0])


def _lost_in_gaps(lags: int, values: Array) -> Array:
    """The products of the residuals that lagging pushes into periods with no row."""
    earlier = np.flatnonzero(values[:, 1] == 0)[:, None] - np.arange(1, lags + 1)
    lost = np.where(earlier < 0, 0.0, values[earlier.clip(0), 0])
    return lost.T @ lost


def _differences(rows: Array) -> tuple[Array, Array]:
    """Of neighbours, and which they are. The first column is 1, or 0 for a period with no row."""
    adjacent = rows[1:, 0] * rows[:-1, 0]
    return np.diff(rows[:, 1:], axis=0) * adjacent[:, None], adjacent


def _difference_sums(rows: Array) -> Array:
    changes, adjacent = _differences(rows)
    chained = [np.vdot(changes[1:], changes[:-1]), adjacent.sum(), adjacent[1:] @ adjacent[:-1]]
    return np.append(changes.T @ changes, chained)


def durbin_watson_p_value(fitted: FittedRows, statistic: float) -> float:
    """The chance of a value this low on this design: exact for few rows, else by its mean and variance."""
    scale, fitted = Scale.of(fitted), replace(fitted, dense=True)
    whiten, rank = Whitener(fitted.solution), scale.rank

    def weighted(rows: Rows) -> Array:
        design = whiten(rows.block).dense() * (1.0 if scale.frequency else np.sqrt(rows.weights)[:, None])
        return np.column_stack([np.ones(len(design)), design])

    if scale.n < _EXACT_BELOW:
        if is_reordered(fitted):
            rows = np.vstack(list(runs_in_time(fitted, fitted.map(_with_positions(weighted)), 1)))
        else:
            repeats = (lambda rows: rows.weights.astype(int)) if scale.frequency else (lambda _: 1)
            rows = np.vstack(list(fitted.map(lambda rows: weighted(rows).repeat(repeats(rows), axis=0))))
        present, free = rows[:, 0] > 0, np.zeros((len(rows), scale.n - rank))
        free[present] = np.linalg.qr(rows[present, 1:], mode="complete")[0][:, rank:]
        changes = _differences(np.column_stack([present, free]))[0]
        values = np.linalg.eigvalsh(changes.T @ changes)
        return _chance_below_zero(values - statistic) if np.ptp(values) > 1e-9 else math.nan
    from scipy.special import ndtr

    lagged = Lagged(2, _difference_sums, lambda _, more: np.append(np.zeros(rank**2 + 1), [more.sum()] * 2))
    sums = _summed(fitted, lagged, weighted).total
    # With A the matrix of the statistic's numerator and Z the design: Z'AZ, and the trace of Z'AAZ.
    once, (chained, pairs, triples) = sums[:-3].reshape(rank, rank), sums[-3:]
    twice = 2 * np.trace(once) - 2 * chained
    total = 2 * pairs - np.trace(once)
    squares = 4 * pairs + 2 * triples - 2 * twice + np.vdot(once, once)
    variance = 2 * (squares - total**2 / scale.df) / (scale.df * (scale.df + 2))
    return float(ndtr((statistic - total / scale.df) / math.sqrt(variance))) if variance > 1e-14 else math.nan


def _chance_below_zero(weights: Array) -> float:
    """For a weighted sum of squared standard normals. Imhof's integral, on a log scale where it is smooth."""
    step = 0.02
    scaled = np.outer(np.exp(np.arange(-42, 42, step)), weights / np.abs(weights).max())
    heights = np.sin(np.arctan(scaled).sum(axis=1) / 2) * np.exp(-np.log1p(scaled**2).sum(axis=1) / 4)
    return float(np.clip(0.5 - heights.sum() * step / math.pi, 1e-15, 1.0))
