"""The uncertainty of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.data.batch import Array
from fitline.data.table import Table
from fitline.errors import FitlineError, listing
from fitline.estimation.estimate import Estimate
from fitline.estimation.goodness import Goodness
from fitline.formula.block import Block
from fitline.formula.learn import MAX_COLUMNS
from fitline.numerics.distributions import f_p_value
from fitline.numerics.wide import ROUNDING, power_of_two
from fitline.records import cached_property, record
from fitline.solvers.solution import Solution

if TYPE_CHECKING:
    from fitline.covariance.degrees import DegreesOfFreedom
    from fitline.covariance.meat import Whitener

# A robust variance this far below the classical one is what rounding left of zero.
VANISHING = 1e-13
FEW_DF = 4


class FTest(NamedTuple):
    statistic: float
    df: int
    df_denominator: float

    @property
    def p_value(self) -> float:
        return float(f_p_value(self.statistic, self.df, self.df_denominator))


@record
class Covariance:
    errors: CovarianceType
    estimate: Estimate
    sandwich: Sandwich | None = None
    """None for classical errors, and where the residuals leave nothing to estimate."""

    @property
    def solution(self) -> Solution:
        assert self.estimate.solution
        return self.estimate.solution

    @property
    def goodness(self) -> Goodness:
        goodness = self.estimate.goodness
        return goodness if self.estimate.converged else replace(goodness, sigma=math.nan)

    @property
    def df(self) -> int:
        """The usual degrees of freedom of t, and of F's denominator."""
        if self.sandwich and self.sandwich.clusters:
            return min(self.sandwich.clusters) - 1
        return self.goodness.df_residual

    @property
    def degrees(self) -> DegreesOfFreedom | None:
        return self.sandwich.degrees if self.sandwich else None

    @property
    def coefficient_df(self) -> Array | int:
        """Those of each coefficient's t: one number if they are all alike."""
        if not self.degrees:
            return self.df
        return np.where(np.isnan(self.se), np.nan, self.solution.padded(self.degrees.coefficients))

    def df_of_directions(self, directions: Array) -> Array | int:
        """Likewise for combinations in whitened coordinates (m x rank), each on its own."""
        return self.degrees.of(directions[:, None]) if self.degrees else self.df

    def df_of_predictions(self, block: Block) -> Array | int:
        """Likewise for the fitted mean at each row."""
        return self.degrees.of_rows(self._whiten(block)) if self.degrees else self.df

    def df_with_noise(self, df: Any, variance: Array, noise: Array | float) -> Any:
        """Those of a fitted mean's variance plus a new observation's, whose sigma rests on every cluster."""
        if not (self.degrees and self.df):
            return df
        both = variance + noise
        pooled = 1 / ((variance / both) ** 2 / df + (noise / both) ** 2 / self.df)
        return np.minimum(pooled, np.maximum(df, self.df))

    def of_contrasts(self, contrasts: Array) -> tuple[Array, Array | int]:
        """The standard error and the degrees of freedom of each row of `contrasts` (m x kept terms)."""
        from fitline.covariance.meat import whitened_contrasts

        directions = whitened_contrasts(self.solution, contrasts)
        errors = self.se_of_directions(directions)
        if not self.degrees:
            return errors, self.df
        single = np.count_nonzero(contrasts, axis=1) == 1
        df, others = np.full(len(errors), np.nan), ~single & (errors > 0)
        if single.any():
            df[single] = np.asarray(self.coefficient_df)[self.solution.kept][contrasts[single].nonzero()[1]]
        if others.any():
            df[others] = self.df_of_directions(directions[others])
        return errors, df

    def f_test(self, directions: Array, effects: Array, df: float | None = None) -> FTest:
        """That effects along orthonormal directions are all zero. `df` are the estimate's, if known."""
        q, wald = len(effects), float(np.mean(self.standardised(directions, effects) ** 2))
        if not self.degrees:
            return FTest(wald, q, self.df)
        if math.isnan(wald):
            return FTest(wald, q, math.nan)
        df = float(self.degrees.of(directions[None])[0]) if df is None else df
        # Hotelling's T² on df degrees of freedom is this multiple of an F.
        return FTest(wald * (df - q + 1) / df, q, df - q + 1) if df > q - 1 else FTest(math.nan, q, math.nan)

    @property
    def description(self) -> str:
        return self.errors.describe(self.sandwich)

    def matrix(self) -> Array:
        """terms x terms, with NaN in the rows and columns of what is aliased or undefined."""
        kept = self.solution.kept
        if len(kept) > MAX_COLUMNS:
            raise FitlineError(
                f"vcov is limited to {MAX_COLUMNS:,} terms, and there are {len(kept):,}. Use se."
            )
        matrix = np.full((len(kept), len(kept)), np.nan)
        matrix[np.ix_(kept, kept)] = self.of_directions(self.solution.root)
        undefined = np.isnan(self.se)
        matrix[undefined], matrix[:, undefined] = np.nan, np.nan
        return (matrix + matrix.T) / 2

    @cached_property
    def se(self) -> Array:
        """No variance is formed: in the units of a coefficient, it may be beyond float64's range."""
        solution, sandwich, sigma = self.solution, self.sandwich, self.goodness.sigma
        if sandwich is None:
            return sigma * np.sqrt(solution.unit_variances)
        robust = (sandwich.meat * sigma**-2).of_coefficients(solution)
        leverage_one = sandwich.leverage_one.of_coefficients(solution) if sandwich.leverage_one else 0.0
        units = solution.unit_variances[solution.kept]
        return sigma * solution.padded(np.sqrt(_defined(robust, leverage_one, units, 1.0)))

    @cached_property
    def error(self) -> float:
        """An upper estimate of the relative rounding error in the coefficients and their standard errors."""
        solution, sandwich = self.solution, self.sandwich
        if sandwich is None or sandwich.gap is None:
            return solution.error
        # A residual's rounding counts for more where the robust variance is far below the classical one.
        classical = self.goodness.sigma * np.sqrt(solution.unit_variances)
        shrinkage = float(np.nanmax(classical / self.se, initial=1.0))
        residuals = solution.residual_rounding / self.goodness.sigma * (shrinkage + sandwich.gap**-0.5)
        from_line = solution.error * max(1 / sandwich.gap, shrinkage)
        return from_line + residuals + ROUNDING * (2 * self._cancellation + self._projecting)

    @property
    def _projecting(self) -> float:
        """Projected columns are rounded at their own size. This is how much whitening magnifies that."""
        solution, moments, terms = self.solution, self.estimate.moments, self.estimate.design.terms
        if not (terms.endogenous and moments):
            return 0.0
        columns = self.estimate.design.columns
        first = len(terms.terms) - terms.endogenous
        projected = np.array([column.term is not None and column.term >= first for column in columns])
        sizes = np.sqrt(moments.column_squares(centred=False))[solution.slots] * projected
        return float(np.linalg.norm(sizes[solution.kept, None] * solution.inverse_factor[0]))

    @property
    def _cancellation(self) -> float:
        """How much larger than a variance the terms are that add up to it."""
        assert self.sandwich
        terms = np.abs(self.solution.unshifted_factor) @ np.sqrt(np.abs(self.sandwich.meat.within.diagonal()))
        return float(np.nanmax(terms / self.se[self.solution.kept], initial=1.0)) ** 2

    def of_predictions(self, block: Block) -> Array:
        """The variance of the fitted mean at each row."""
        if (sandwich := self.sandwich) is None:
            return self.goodness.sigma**2 * self.solution.unit_leverages(block)
        rows = self._whiten(block)
        leverage_one = sandwich.leverage_one.of_rows(rows) if sandwich.leverage_one else 0.0
        return _defined(sandwich.meat.of_rows(rows), leverage_one, rows.unit_leverages, self.goodness.sigma)

    def of_directions(self, directions: Array) -> Array:
        """The covariance of combinations given in whitened coordinates (m x rank); NaN where undefined."""
        if (sandwich := self.sandwich) is None:
            return self.goodness.sigma**2 * directions @ directions.T
        matrix = sandwich.meat.between(directions)
        leverage_one = sandwich.leverage_one.between(directions).diagonal() if sandwich.leverage_one else 0.0
        units = np.einsum("ij,ij->i", directions, directions)
        np.fill_diagonal(matrix, _defined(matrix.diagonal(), leverage_one, units, self.goodness.sigma))
        return matrix

    def se_of_directions(self, directions: Array) -> Array:
        """The roots of that diagonal, whatever the directions' units."""
        sizes = power_of_two(np.abs(directions).max(axis=1, initial=0.0))
        return sizes * np.sqrt(self.of_directions(directions / sizes[:, None]).diagonal())

    def standardised(self, directions: Array, effects: Array) -> Array:
        """Effects along orthonormal directions, made independent in turn and of variance 1.

        The sum of their squares is a Wald statistic. They are NaN from the first one that is undefined.
        """
        if self.sandwich is None:
            return effects / (self.goodness.sigma or math.nan)
        from scipy.linalg import lapack

        matrix = self.of_directions(directions[: self.df] if self.sandwich.clusters else directions)
        count = int(np.append(np.isnan(matrix.diagonal()), True).argmax())
        result = np.full(len(effects), np.nan)
        while count:
            factor, failed = lapack.dpotrf(matrix[:count, :count], lower=True)
            flat = factor.diagonal() ** 2 <= 100 * VANISHING * matrix.diagonal()[:count]
            if not failed and not flat.any():
                result[:count] = lapack.dtrtrs(factor, effects[:count], lower=True)[0]
                break
            count = failed - 1 if failed else int(flat.argmax())
        return result

    @cached_property
    def overall(self) -> FTest:
        """The test of "no term but the constant matters"."""
        goodness, left, sandwich = self.goodness, self.solution.residual_squares, self.sandwich
        q = goodness.df_model
        if not q or not goodness.sigma > 0 or (sandwich and self._why_no_f):
            return FTest(math.nan, q, self.df)
        if sandwich is None:
            return FTest(max(self.estimate.null_squares - left, 0.0) / q / goodness.sigma**2, q, self.df)
        from fitline.covariance.meat import beyond

        directions = beyond(
            sandwich.constant if self.estimate.columns_hold_constant else None, len(sandwich.constant)
        )
        if self.degrees and not np.isnan(self.of_directions(directions).diagonal()).any():
            return self.f_test(directions, directions @ sandwich.explained, self.degrees.overall)
        return self.f_test(directions, directions @ sandwich.explained)

    @property
    def overall_f(self) -> float:
        return self.overall.statistic

    @property
    def overall_p_value(self) -> float:
        return self.overall.p_value

    @cached_property
    def notes(self) -> tuple[str, ...]:
        if (sandwich := self.sandwich) is None:
            return ()
        notes, at_one = [], sandwich.leverage_one_rows
        undefined = int(np.isnan(self.se[self.solution.kept]).sum())
        errors = "1 error is" if undefined == 1 else f"{undefined:,} errors are"
        if at_one:
            cause = f"{at_one:,} row{' has' if at_one == 1 else 's have'} leverage 1"
            effect = (
                f"{errors} undefined" if sandwich.leverage_one else "the errors that rest on it are too small"
            )
            cause += ", and so no residual to judge by"
            notes.append(f"{cause}: {effect}. Merge rare levels, or leave out such rows.")
        elif undefined and sandwich.leverage_one:
            notes.append(
                f"{errors} undefined, for {self._named(np.isnan(self.se))}: what rests on a single "
                "cluster, as its own dummy or a treatment given to it alone does, has none to compare with."
            )
        elif undefined:
            cause = "zero or negative" if len(sandwich.clusters) == 2 else "zero"
            notes.append(f"{errors} undefined: the {self.errors.kind} estimate of the variance is {cause}.")
        if sandwich.clusters:
            notes += few_clusters_notes(self.estimate.terms, self.coefficient_df)
        if self.goodness.df_model and "f_statistic" not in self.estimate.lacks and math.isnan(self.overall_f):
            cause = "the covariance of the terms is not of full rank"
            if self.degrees and not undefined:
                cause = "too few clusters inform the terms to test them all at once"
                if math.isnan(self.degrees.overall):
                    cause = "there are too many terms to work out its df"
            notes.append(f"F is undefined: {self._why_no_f or cause}.")
        return tuple(notes)

    def _named(self, marked: Array) -> str:
        columns = self.estimate.design.columns
        return listing([columns[place].label for place in np.flatnonzero(marked & self.solution.kept)], 5)

    @property
    def _why_no_f(self) -> str:
        tested = self.goodness.df_model
        if self.errors.clusters and tested > self.df:
            return f"{self.df + 1:,} clusters cannot test {tested:,} coefficients at once"
        from fitline.covariance.meat import MAX_JOINT

        return f"robust errors test at most {MAX_JOINT:,} coefficients at once" if tested > MAX_JOINT else ""

    @cached_property
    def _whiten(self) -> Whitener:
        from fitline.covariance.meat import Whitener

        return Whitener(self.solution)


def _defined(robust: Array, leverage_one: Array | float, units: Array, sigma: float) -> Array:
    sound = (robust >= VANISHING * sigma**2 * units) & (leverage_one <= VANISHING * units)
    return np.where(sound, robust, np.nan)


def few_clusters_notes(terms: Sequence[Any], df: Array | int) -> list[str]:
    """`df` are each term's own, or one less than the clusters."""
    if isinstance(df, int):
        return [f"With only {df + 1} clusters, the errors may be too small and are themselves noisy."] * (
            df < 19
        )
    if not (few := [terms[place] for place in np.flatnonzero(df < FEW_DF).tolist()]):
        return []
    return [
        f"Very few clusters inform {listing(few, 5)}: with under {FEW_DF} df, tests have little power "
        "and p-values are rough."
    ]


def covariance(errors: CovarianceType, table: Table, estimate: Estimate) -> Covariance:
    plain = errors == CLASSICAL and not estimate.own_errors
    if plain or not (estimate.converged and estimate.goodness.sigma > 0):
        return Covariance(errors, estimate)
    from fitline.estimation.rows import FittedRows

    if estimate.own_errors:
        from fitline.covariance.own import own_sandwich

        return Covariance(errors, estimate, own_sandwich(errors, Scores(FittedRows(table, estimate))))
    return Covariance(errors, estimate, errors.compute(Scores(FittedRows(table, estimate))))
