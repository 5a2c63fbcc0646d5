"""What leaving out each row would do, worked out from its residual and leverage with no refit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from fitline.covariance.meat import Whitener
from fitline.data.batch import Array
from fitline.errors import check_choice
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.numerics.distributions import t_critical, t_p_value
from fitline.records import cached_property
from fitline.solvers.solution import FULL_LEVERAGE


@dataclass(frozen=True)
class Scale:
    """The few numbers of the whole fit that a row is judged against."""

    n: int
    rank: int
    residual_squares: float
    frequency: bool

    @classmethod
    def of(cls, fitted: FittedRows) -> "Scale":
        estimate, solution = fitted.estimate, fitted.estimate.solution
        left = (solution if solution and estimate.is_least_squares else estimate.goodness).residual_squares
        rank = (solution.rank if solution else 0) + (estimate.within.df_absorbed if estimate.within else 0)
        return cls(estimate.tally.observations, rank, left, estimate.selection.frequency)

    @property
    def df(self) -> int:
        return self.n - self.rank

    @property
    def sigma(self) -> float:
        """NaN for a perfect fit too, since it is only ever divided by."""
        return (
            math.sqrt(self.residual_squares / self.df) if self.df > 0 and self.residual_squares else math.nan
        )


@dataclass(frozen=True, eq=False)
class RowInfluence:
    """Some rows of a fit. With frequency weights, each statistic is that of one of the row's repeats."""

    scale: Scale
    positions: Array
    fitted: Array
    residuals: Array
    leverages: Array
    weights: Array

    @classmethod
    def of(cls, rows: Rows, unit_leverages: Array, scale: Scale) -> "RowInfluence":
        unit_leverages = unit_leverages + rows.effect_leverages
        leverages = unit_leverages if scale.frequency else unit_leverages * rows.weights
        leverages = np.where(leverages >= FULL_LEVERAGE, 1.0, leverages)
        return cls(scale, rows.positions, rows.fitted, rows.residuals, leverages, rows.weights)

    @classmethod
    def joined(cls, parts: Sequence["RowInfluence"]) -> "RowInfluence":
        arrays = zip(*(part._arrays for part in parts), strict=True)
        return cls(parts[0].scale, *map(np.concatenate, arrays))

    def take(self, rows: Array) -> "RowInfluence":
        return RowInfluence(self.scale, *(values[rows] for values in self._arrays))

    @property
    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    @cached_property
    def counts(self) -> Array:
        """How many observations each row stands for."""
        return self.weights if self.scale.frequency else np.ones(len(self.weights))

    @cached_property
    def pearson(self) -> Array:
        """The residuals, put on one scale by their precision weights."""
        return self.residuals if self.scale.frequency else self.residuals * np.sqrt(self.weights)

    @cached_property
    def freedom(self) -> Array:
        """1 - leverage, or NaN where that is nothing."""
        return np.where(self.leverages < 1, 1 - self.leverages, np.nan)

    @property
    def press(self) -> float:
        return float(self.counts @ (self.pearson / self.freedom) ** 2)

    @cached_property
    def standard(self) -> Array:
        return self.pearson / (self.scale.sigma * np.sqrt(self.freedom))

    @cached_property
    def variance_ratios(self) -> Array:
        """Sigma² without the row, over sigma² with it."""
        df = self.scale.df
        left = df - self.standard**2
        return np.where(left <= 1e-14 * df, 0.0, left) / (df - 1 if df > 1 else math.nan)

    @cached_property
    def student(self) -> Array:
        with np.errstate(divide="ignore"):
            return self.standard / np.sqrt(self.variance_ratios)

    @cached_property
    def cooks(self) -> Array:
        return self.standard**2 * self.leverages / (self.freedom * (self.scale.rank or math.nan))

    @property
    def outlier_p_values(self) -> Array:
        """Bonferroni's: n times the two-sided p of the studentised residual, and at most 1."""
        n, df = self.scale.n, self.scale.df - 1
        values = np.where(np.isnan(self.student), np.nan, 1.0)
        if df > 0:
            far = np.abs(self.student) >= t_critical(1 - 1 / n, df)
            values[far] = np.minimum(n * t_p_value(self.student[far], df), 1.0)
        return values

    def columns(self) -> dict[str, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            return {
                "fitted": self.fitted,
                "residual": self.residuals,
                "leverage": self.leverages,
                "student_residual": self.student,
                "cooks_distance": self.cooks,
                "standard_residual": self.standard,
                "dffits": self.student * np.sqrt(self.leverages / self.freedom),
                "covariance_ratio": self.variance_ratios**self.scale.rank / self.freedom,
                "outlier_p_value": self.outlier_p_values,
            }


def influence(fitted: FittedRows, dfbetas: bool) -> Iterator[tuple[Array, dict[str, Array]]]:
    """For each batch, the rows' positions and their statistics."""
    check_choice("dfbetas", dfbetas, (True, False))
    scale, solution = Scale.of(fitted), fitted.solution
    whiten, root, names = Whitener(solution), None, []
    if dfbetas:
        root = solution.root.T / np.sqrt(solution.unit_variances[solution.kept])
        names = [f"dfbetas[{fitted.design.columns[place].label}]" for place in np.flatnonzero(solution.kept)]

    def work(rows: Rows) -> tuple[Array, dict[str, Array]]:
        if root is None:
            return rows.positions, RowInfluence.of(rows, solution.unit_leverages(rows.block), scale).columns()
        design = whiten(rows.block)
        points = RowInfluence.of(rows, design.unit_leverages, scale)
        scores = points.student * np.sqrt(points.weights / points.counts / points.freedom)
        with np.errstate(invalid="ignore"):
            changes = design.times(root).T * scores
        return rows.positions, points.columns() | dict(zip(names, changes, strict=True))

    return fitted.with_leverages("Influence").map(work)
