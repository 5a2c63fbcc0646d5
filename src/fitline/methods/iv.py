"""Instrumental variables, by two-stage least squares."""

from dataclasses import dataclass

from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate
from fitline.estimation.goodness import goodness
from fitline.estimation.least_squares import (
    likely_precision,
    spans_constant,
)
from fitline.methods.instrumented import InstrumentedEstimate
from fitline.methods.method import Method
from fitline.methods.projection import Projection
from fitline.methods.stages import instrumented_fields, solved_in_two_stages, with_instruments
from fitline.moments.sample import Sample


@dataclass(frozen=True)
class TwoStageLeastSquares(Method):
    default_se = "classical"
    absorbs = instrumented = True

    def estimate(self, sample: Sample) -> Estimate:
        design = sample.design
        if not design.terms.endogenous:
            raise FitlineError(
                'The formula has no instruments. Write "y ~ w | x ~ z", where z instruments x and w is '
                "exogenous, or use fitline.ols."
            )
        joint = with_instruments(sample)
        if design.terms.absorbed:
            from fitline.methods.absorbed_iv import absorbed_two_stage

            return absorbed_two_stage(design, joint)
        solved = solved_in_two_stages(design, joint, joint.moments, likely_precision(joint))
        moments, plain = solved.moments, solved.least_squares
        overall = goodness(moments, plain, spans_constant(design, moments, plain))
        complete = sample.table.in_memory and moments.tally.rows == sample.table.rows
        projection = Projection(design, joint.design, sample.selection, solved, complete=complete)
        return InstrumentedEstimate(**instrumented_fields(projection, moments.tally, overall))
