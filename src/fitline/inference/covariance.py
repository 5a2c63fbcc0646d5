"""The uncertainty of the coefficients."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.names import fold
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.inference.goodness import Goodness
from fitline.inference.meat import MAX_JOINT, Whitener
from fitline.inference.rows import FittedRows
from fitline.inference.sandwich import Sandwich, clustered, heteroskedastic, newey_west
from fitline.solvers.solution import Solution

MAX_LAGS = 10_000
# A robust variance this far below the classical one is what rounding left of zero.
VANISHING = 1e-13


@dataclass(frozen=True)
class Errors:
    """The kind of standard errors asked for."""

    name: str = "classical"
    clusters: tuple[str, ...] = ()
    lags: int = 0

    @property
    def kind(self) -> str:
        """classical, hc0 to hc3, cluster or hac."""
        return self.name.partition(":")[0]

    @property
    def required(self) -> dict[str, Kind]:
        """The columns that these errors need."""
        return dict.fromkeys(self.clusters, Kind.TEXT)


def parse_errors(se: str) -> Errors:
    kind, colon, detail = (part.strip() for part in str(se).partition(":"))
    kind = kind.lower()
    if kind in ("classical", "hc0", "hc1", "hc2", "hc3") and not colon:
        return Errors(kind)
    if kind == "hac":
        if not re.fullmatch(r"[0-9]{1,9}", detail) or int(detail) > MAX_LAGS:
            raise FitlineError(f"se={se!r} needs a number of lags from 0 to {MAX_LAGS:,}, as in 'hac:4'.")
        return Errors(f"hac:{int(detail)}", lags=int(detail))
    if kind == "cluster":
        found = re.findall(r"\s*`((?:[^`]|``)+)`\s*|([^,]+)", detail)
        names = tuple(quoted.replace("``", "`") or bare.strip() for quoted, bare in found)
        if len(names) not in (1, 2) or len(set(map(fold, names))) < len(names):
            raise FitlineError(
                f"se={se!r} needs one column or two different ones, as in 'cluster:firm' or "
                "'cluster:firm,year'. Put a name with a comma in backticks."
            )
        return Errors(f"cluster:{detail}", names)
    raise FitlineError(
        f"se cannot be {se!r}. Choose from: classical, hc0, hc1, hc2, hc3, cluster:COL, cluster:COL1,COL2, "
        "hac:LAGS."
    )


@dataclass(frozen=True, eq=False)
class Covariance:
    errors: Errors
    solution: Solution
    goodness: Goodness
    sandwich: Sandwich | None = None
    """None for classical errors, and where the residuals leave nothing to estimate."""

    @property
    def df(self) -> int:
        """The degrees of freedom of t, and of F's denominator."""
        if self.sandwich and self.sandwich.clusters:
            return min(self.sandwich.clusters) - 1
        return self.goodness.df_residual

    @property
    def description(self) -> str:
        errors = self.errors
        if errors.kind == "hac":
            return f"Newey-West, {errors.lags:,} lag{'s' * (errors.lags != 1)}"
        if not errors.clusters:
            return "classical" if errors.kind == "classical" else f"robust ({errors.kind.upper()})"
        if not self.sandwich:
            return f"clustered by {' and '.join(errors.clusters)}"
        ways = zip(errors.clusters, self.sandwich.clusters, strict=True)
        counted = " and ".join(f"{name} ({count:,} clusters)" for name, count in ways)
        return f"clustered by {counted}, t on {self.df:,} df"

    @cached_property
    def variances(self) -> Array:
        solution, sandwich = self.solution, self.sandwich
        if sandwich is None:
            return self.goodness.sigma**2 * solution.unit_variances
        robust = sandwich.meat.of_coefficients(solution)
        blind = sandwich.blind.of_coefficients(solution) if sandwich.blind else 0.0
        return solution.padded(self._defined(robust, blind, solution.unit_variances[solution.kept]))

    def of_predictions(self, block: Block) -> Array:
        """The variance of the fitted mean at each row."""
        if (sandwich := self.sandwich) is None:
            return self.goodness.sigma**2 * self.solution.unit_leverages(block)
        rows = self._whiten(block)
        blind = sandwich.blind.of_rows(rows) if sandwich.blind else 0.0
        return self._defined(sandwich.meat.of_rows(rows), blind, rows.unit_leverages)

    def of_directions(self, directions: Array) -> Array:
        """The covariance of combinations given in whitened coordinates (m x rank); NaN where undefined."""
        if (sandwich := self.sandwich) is None:
            return self.goodness.sigma**2 * directions @ directions.T
        matrix = sandwich.meat.between(directions)
        blind = sandwich.blind.between(directions).diagonal() if sandwich.blind else 0.0
        units = np.einsum("ij,ij->i", directions, directions)
        np.fill_diagonal(matrix, self._defined(matrix.diagonal(), blind, units))
        return matrix

    def standardised(self, directions: Array, effects: Array) -> Array:
        """Effects along orthonormal directions, made independent in turn and of variance 1.

        The sum of their squares is a Wald statistic. They are NaN from the first one that is undefined.
        """
        if self.sandwich is None:
            return effects / (self.goodness.sigma or math.nan)
        from scipy.linalg import lapack, solve_triangular

        matrix = self.of_directions(directions[: self.df] if self.sandwich.clusters else directions)
        count = int(np.append(np.isnan(matrix.diagonal()), True).argmax())
        result = np.full(len(effects), np.nan)
        while count:
            factor, failed = lapack.dpotrf(matrix[:count, :count], lower=True)
            flat = factor.diagonal() ** 2 <= 100 * VANISHING * matrix.diagonal()[:count]
            if not failed and not flat.any():
                result[:count] = solve_triangular(factor, effects[:count], lower=True)
                break
            count = failed - 1 if failed else int(flat.argmax())
        return result

    @cached_property
    def overall_f(self) -> float:
        """The statistic for "no term but the constant matters"."""
        goodness, left, sandwich = self.goodness, self.solution.residual_squares, self.sandwich
        if not goodness.df_model or not goodness.sigma > 0:
            return math.nan
        if sandwich is None:
            return max(goodness.total_squares - left, 0.0) / goodness.df_model / goodness.sigma**2
        if self._why_no_f:
            return math.nan
        directions = np.linalg.qr(sandwich.constant[:, None], mode="complete")[0].T[int(goodness.centred) :]
        return float(np.mean(self.standardised(directions, directions @ sandwich.explained) ** 2))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        if (sandwich := self.sandwich) is None:
            return ()
        notes, lone = [], sandwich.lone_rows
        undefined = int(np.isnan(self.variances[self.solution.kept]).sum())
        errors = "1 error is" if undefined == 1 else f"{undefined:,} errors are"
        if lone:
            cause = (
                f"{lone:,} row{' has' if lone == 1 else 's have'} leverage 1, and so no residual to judge by"
            )
            effect = f"{errors} undefined" if sandwich.blind else "the errors that rest on it are too small"
            notes.append(f"{cause}: {effect}. Merge rare levels, or leave out such rows.")
        elif undefined:
            cause = "zero or negative" if len(sandwich.clusters) == 2 else "zero"
            notes.append(f"{errors} undefined: the {self.errors.kind} estimate of the variance is {cause}.")
        if sandwich.clusters and self.df < 19:
            notes.append(
                f"With only {self.df + 1} clusters, the errors may be too small and are themselves noisy."
            )
        if self.goodness.df_model and math.isnan(self.overall_f):
            notes.append(
                f"F is undefined: {self._why_no_f or 'the covariance of the terms is not of full rank'}."
            )
        return tuple(notes)

    @property
    def _why_no_f(self) -> str:
        tested = self.goodness.df_model
        if self.errors.clusters and tested > self.df:
            return f"{self.df + 1:,} clusters cannot test {tested:,} coefficients at once"
        return f"robust errors test at most {MAX_JOINT:,} coefficients at once" if tested > MAX_JOINT else ""

    @cached_property
    def _whiten(self) -> Whitener:
        return Whitener(self.solution)

    def _defined(self, robust: Array, blind: Array | float, units: Array) -> Array:
        sound = (robust >= VANISHING * self.goodness.sigma**2 * units) & (blind <= VANISHING * units)
        return np.where(sound, robust, np.nan)


def covariance(errors: Errors, rows: FittedRows, goodness: Goodness) -> Covariance:
    if errors.kind == "classical" or not goodness.sigma > 0:
        sandwich = None
    elif errors.clusters:
        sandwich = clustered(rows, goodness.centred, errors.clusters)
    elif errors.kind == "hac":
        sandwich = newey_west(rows, goodness.centred, errors.lags)
    else:
        sandwich = heteroskedastic(rows, goodness.centred, int(errors.kind[-1]))
    return Covariance(errors, rows.solution, goodness, sandwich)
