"""Whether the residuals' variance depends on the predictors: regressions of their squares."""

import math
import operator
from dataclasses import dataclass, replace

import numpy as np

from fitline.covariance.meat import Meat, Whitened, Whitener
from fitline.data.batch import Array
from fitline.diagnostics.auxiliary import explained, project
from fitline.diagnostics.influence import RowInfluence, Scale
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.numerics.distributions import chi_squared_p_value

MAX_WHITE = 20
"""The most predictors whose squares and products White's test takes."""

_ONE, SQUARES, STANDARD_SQUARES, _FITTED, _FITTED_SQUARE, _LOG_WEIGHT = range(6)


@dataclass(frozen=True)
class Dependence:
    """A regression of squared residuals, with every sum of squares about their mean."""

    n: float
    mean: float
    total: float
    explained: float
    df: int

    @classmethod
    def of(cls, n: float, total: float, squares: float, explained: float, rank: int) -> "Dependence":
        """From uncentred sums, on columns that span a constant."""
        level = total * total / n
        return cls(n, total / n, squares - level, max(explained - level, 0.0), rank - 1)

    @classmethod
    def among(cls, products: Array) -> "Dependence":
        """From the products of a constant, some standardised columns, and last the squared residuals."""
        found = explained(products[:-1, :-1], products[-1, :-1], 1e-10 * products[0, 0])
        return cls.of(products[0, 0], products[0, -1], products[-1, -1], *found)

    @property
    def statistic(self) -> float:
        """n R²; NaN where the regression is empty or saturated, or the squares are all equal."""
        defined = 0 < self.df < self.n - 1 and self.total > 1e-12 * self.n * self.mean**2
        return self.n * self.explained / self.total if defined else math.nan

    def discounted(self, scale: Scale) -> "Dependence":
        """Less what the fit itself causes: rows that share coefficients have residuals of like size."""
        return replace(self, explained=self.explained * scale.df / scale.n)

    @property
    def p_value(self) -> float:
        return float(chi_squared_p_value(self.statistic, self.df))

    @property
    def variation(self) -> float:
        """The standard deviation of the variance from row to row, over its mean, less what chance gives."""
        if math.isnan(self.statistic):
            return 0.0
        by_chance = self.df * (self.total - self.explained) / (self.n - self.df - 1)
        return math.sqrt(max(self.explained - by_chance, 0.0) / self.n) / self.mean


@dataclass(frozen=True, eq=False)
class SpreadSums:
    """Each observation counts once here: precision weights are already in the squared residuals."""

    products: Array
    with_design: Array
    gram: Meat | None
    """The design's own products, where precision weights make them other than the identity."""

    @classmethod
    def of(cls, points: RowInfluence, design: Whitened, fitted: Array, weighted: bool) -> "SpreadSums":
        """`fitted` is standardised."""
        columns = np.zeros((6, len(fitted)))
        columns[_ONE], columns[_FITTED], columns[_FITTED_SQUARE] = 1.0, fitted, fitted**2
        columns[SQUARES] = (points.pearson / points.scale.sigma) ** 2
        columns[STANDARD_SQUARES] = _standard_squares(points)
        if weighted:
            columns[_LOG_WEIGHT] = np.log(points.weights)
        counted = columns * points.counts if points.scale.frequency else columns
        return cls(counted @ columns.T, design.sums(counted), design.gram() if weighted else None)

    def __add__(self, other: "SpreadSums") -> "SpreadSums":
        gram = self.gram + other.gram if self.gram and other.gram else None
        return SpreadSums(self.products + other.products, self.with_design + other.with_design, gram)

    def on_design(self, response: int) -> Dependence:
        sums = self.with_design[[_ONE, response]]
        slopes, rank = project(self.gram, sums) if self.gram else (sums.T, sums.shape[1])
        products = self.products[np.ix_([_ONE, response], [_ONE, response])]
        fitted = sums @ slopes
        left = products - fitted
        more, added = explained(left[:1, :1], left[0, 1:], 1e-9 * products[0, 0])
        return Dependence.of(
            products[0, 0], products[0, 1], products[1, 1], fitted[1, 1] + more, rank + added
        )

    def on_fitted(self, response: int, and_weights: bool = False) -> Dependence:
        used = [_ONE, _FITTED, _FITTED_SQUARE, *[_LOG_WEIGHT] * and_weights, response]
        return Dependence.among(self.products[np.ix_(used, used)])

    @property
    def rises_with_fitted(self) -> float:
        """The slope of the relative variance on the standardised fitted value."""
        n, squares, fitted = self.products[0, [_ONE, STANDARD_SQUARES, _FITTED]]
        return float(self.products[STANDARD_SQUARES, _FITTED] - squares * fitted / n) / n


def _standard_squares(points: RowInfluence) -> Array:
    return np.where(points.leverages < 1, points.standard**2, 1.0)


def on_predictor(points: RowInfluence, values: Array) -> Dependence:
    """The squared standardised residuals on one standardised predictor and its square."""
    columns = np.array([np.ones(len(values)), values, values**2, _standard_squares(points)])
    return Dependence.among((columns * points.counts) @ columns.T)


def white(fitted: FittedRows, centred: bool) -> Dependence:
    """On the squares and products of the columns. Those of whitened columns span the same space."""
    scale, length = Scale.of(fitted), math.sqrt(fitted.moments.weight)
    whiten = Whitener(fitted.solution)
    first, second = np.triu_indices(scale.rank + (not centred))

    def work(rows: Rows) -> Array:
        design = np.vstack(
            [whiten(rows.block).dense().T * length, np.ones((int(not centred), rows.block.size))]
        )
        squares = (rows.residuals / scale.sigma) ** 2 * (1.0 if scale.frequency else rows.weights)
        products = np.zeros((len(first) + 2,) * 2)
        for start in range(0, rows.block.size, 1024):
            span = slice(start, start + 1024)
            part = design[:, span]
            columns = np.empty((len(products), part.shape[1]))
            np.multiply(part[first], part[second], out=columns[:-2])
            columns[-2], columns[-1] = 1.0, squares[span]
            if scale.frequency:
                columns *= np.sqrt(rows.weights[span])
            products += columns @ columns.T
        return products

    products = fitted.reduce(work, operator.add)
    found = explained(products[:-2, :-2], products[-1, :-2], 1e-13 * products.diagonal()[:-2].max())
    return Dependence.of(products[-2, -2], products[-2, -1], products[-1, -1], *found)
