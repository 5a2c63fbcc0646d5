"""Two-stage least squares with absorbed fixed effects, which are partialled out of every column first."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.estimation.estimate import Estimate
from fitline.estimation.goodness import goodness, r_squared
from fitline.estimation.within import Within, partial_out
from fitline.formula.design import Design
from fitline.methods.absorbed import AbsorbedEstimate, with_effects
from fitline.methods.instrumented import InstrumentedEstimate
from fitline.methods.projection import Projection
from fitline.methods.stages import instrumented_fields, solved_in_two_stages
from fitline.moments.sample import Sample
from fitline.schema import Record
from fitline.solvers.two_stage import TwoStage


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedInstrumentedEstimate(InstrumentedEstimate, AbsorbedEstimate):
    name = "absorbed_iv"
    is_least_squares = False
    public = (*InstrumentedEstimate.public, *AbsorbedEstimate.public)  # type: ignore[assignment]
    stored = Record(dict, **InstrumentedEstimate.stored.keys, **AbsorbedEstimate.stored.keys)


def _solved(design: Design, within: Within) -> TwoStage:
    solved = solved_in_two_stages(design, within.sample, within.moments_at, 0)
    return replace(solved, column_errors=within.error)


def absorbed_two_stage(design: Design, joint: Sample) -> Estimate:
    solved = _solved(design, within := partial_out(joint))
    if (better := within.refined(solved.solution.error)) is not within:
        within, solved = better, _solved(design, better)
    slopes = np.zeros(joint.design.slot_count)
    slopes[solved.places] = solved.solution.predictor.weights[0]
    whole, tally = with_effects(within, slopes)
    design, absorbed = replace(design, offset_terms=whole.offset_terms), within.absorbed_slots
    projection = Projection(design, whole, within.sample.selection, solved, within.demeaner)
    overall = goodness(within.given, solved.least_squares, True, within.df_absorbed)
    return AbsorbedInstrumentedEstimate(
        **instrumented_fields(projection, tally, overall),
        within_r_squared=r_squared(solved.residual_squares, solved.moments.total_squares(centred=False)),
        df_absorbed=within.df_absorbed,
        absorbed_terms=tuple(column.label for column in design.columns if column.slot in absorbed),
        within=within,
    ).with_aliasing(solved.least_squares, solved.places)
