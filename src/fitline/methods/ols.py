"""Least squares, solved exactly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fitline.estimation.estimate import Estimate
from fitline.estimation.least_squares import least_squares
from fitline.formula.learn import span_is_learned
from fitline.methods.method import Method
from fitline.moments.sample import Sample
from fitline.resampling.scheme import FoldScheme

if TYPE_CHECKING:
    from fitline.resampling.folds import Folds
    from fitline.resampling.validation import HeldOutError


class LeastSquaresEstimate(Estimate):
    name = "ols"
    is_least_squares = True

    @property
    def title(self) -> str:
        return "Least squares"


@dataclass(frozen=True)
class LeastSquares(Method):
    default_se = "classical"
    absorbs = True
    also_takes = ("solver", "learning_rate", "max_steps")

    def estimate(self, sample: Sample) -> Estimate:
        if sample.design.terms.absorbed:
            from fitline.methods.absorbed import absorbed_least_squares

            return absorbed_least_squares(sample)
        return LeastSquaresEstimate.of_least_squares(sample.design, sample.selection, *least_squares(sample))

    def cross_validate(
        self, sample: Sample, scheme: FoldScheme
    ) -> tuple[Estimate, Folds | None, HeldOutError]:
        """No fold needs a pass of its own."""
        if sample.design.terms.absorbed:
            return super().cross_validate(sample, scheme)
        from fitline.resampling.least_squares import k_fold, leave_one_out, require_spare_rows

        if scheme.leaves_one_out and not span_is_learned(sample.design.terms):
            from fitline.estimation.rows import FittedRows

            rows = FittedRows(sample.table, self.estimate(sample))
            require_spare_rows(rows.moments, rows.solution)
            return rows.estimate, None, leave_one_out(rows)
        moments, solution, error = k_fold(sample, folds := scheme.folds(sample))
        whole = LeastSquaresEstimate.of_least_squares(sample.design, sample.selection, moments, solution)
        return whole, folds, error
