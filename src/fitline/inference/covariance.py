"""The uncertainty of the coefficients."""

import math
from dataclasses import dataclass
from functools import cached_property

from fitline.errors import check_choice
from fitline.formula.block import Block
from fitline.inference.goodness import Goodness
from fitline.inference.rows import FittedRows
from fitline.solvers.solution import Solution
from fitline.tables.batch import Array, Kind


@dataclass(frozen=True)
class Errors:
    """The kind of standard errors asked for."""

    name: str = "classical"

    @property
    def required(self) -> dict[str, Kind]:
        """The columns that these errors need."""
        return {}


def parse_errors(se: str) -> Errors:
    check_choice("se", se, ["classical"])
    return Errors(se)


@dataclass(frozen=True, eq=False)
class Covariance:
    errors: Errors
    solution: Solution
    goodness: Goodness
    notes: tuple[str, ...] = ()

    @property
    def df(self) -> int:
        """The degrees of freedom of t, and of F's denominator."""
        return self.goodness.df_residual

    @property
    def description(self) -> str:
        return "classical"

    @cached_property
    def variances(self) -> Array:
        return self.goodness.sigma**2 * self.solution.unit_variances

    def of_predictions(self, block: Block) -> Array:
        """The variance of the fitted mean at each row."""
        return self.goodness.sigma**2 * self.solution.unit_leverages(block)

    @cached_property
    def overall_f(self) -> float:
        """The statistic for "no term but the constant matters"."""
        goodness, left = self.goodness, self.solution.residual_squares
        if not goodness.df_model or not goodness.sigma > 0:
            return math.nan
        return max(goodness.total_squares - left, 0.0) / goodness.df_model / goodness.sigma**2


def covariance(errors: Errors, rows: FittedRows, goodness: Goodness) -> Covariance:
    return Covariance(errors, rows.solution, goodness)
