"""From a sample with instruments to both stages, with as many bits as they need."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.errors import FitlineError, listing
from fitline.estimation.goodness import Goodness, r_squared
from fitline.estimation.least_squares import (
    allowed_error,
    better_origin,
    with_enough_bits,
)
from fitline.formula.design import Design
from fitline.formula.learn import learn
from fitline.methods.projection import Projection
from fitline.moments.moments import Moments, Origin, Tally
from fitline.moments.sample import Sample
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.two_stage import Stages, TwoStage, Unidentified, two_stage

MAX_INSTRUMENTS = 3000
MAX_ENDOGENOUS = 200
_MOST_USEFUL = 3
"""Past this precision, what a weak first stage magnifies is no longer the moments' error."""


def with_instruments(sample: Sample) -> Sample:
    """The same rows, with the instruments as further terms."""
    design, terms = sample.design, sample.design.terms
    joint = terms.joint
    if (joint.factors, joint.learners) != (terms.factors, terms.learners):
        learned = learn(joint, sample.table, sample.selection)
        design = replace(design, levels=learned.levels, states=learned.states)
    return replace(sample, design=replace(design, terms=joint))


def _stages(design: Design, joint: Design) -> Stages:
    places = np.zeros(design.slot_count, np.intp)
    places[design.response_slot] = joint.response_slot
    for part, first in design.offsets.items():
        width = design.width(part) if part in design.cell_blocks else 1
        places[first : first + width] = joint.offsets[part] + np.arange(width)
    exogenous = len(design.terms.terms) - design.terms.endogenous
    endogenous = sum(column.term is not None and column.term >= exogenous for column in design.columns)
    instruments = joint.slots[len(design.slots) :]
    for count, most, what in (
        (endogenous, MAX_ENDOGENOUS, "endogenous"),
        (len(instruments), MAX_INSTRUMENTS, "instrument"),
    ):
        if count > most:
            raise FitlineError(
                f"There are {count:,} {what} columns; the limit is {most:,}. Merge rare levels."
            )
    if not len(instruments):
        raise FitlineError(
            "Too few instruments: every one is also an exogenous term. Add one that is not in the model."
        )
    core = max(design.cell_blocks.values(), default=design.slot_count)
    return Stages(design.slots, endogenous, core, places, instruments, design.precedence)


def solved_in_two_stages(
    design: Design, joint: Sample, summed: Callable[[int, Origin | None], Moments], precision: int
) -> TwoStage:
    """`summed` gives the joint design's moments at a precision, which starts at `precision`."""
    stages = _stages(design, joint.design)
    moments: Moments | None = None

    def attempt(precision: int, final: bool) -> TwoStage:
        nonlocal moments
        moments = summed(precision, better_origin(joint.design, moments, precision) if moments else None)
        solved = two_stage(moments, stages, final)
        error = (solved.solution if precision < _MOST_USEFUL else solved.least_squares).error
        if not final and error > allowed_error(moments):
            raise TooFewBits(1)
        if (rows := moments.tally.observations) <= solved.first.rank:
            raise FitlineError(
                f"The first stage has {numbers.count(len(solved.first.slots), 'coefficient')} but only "
                f"{numbers.count(rows, 'usable row')}. Use more rows, or fewer terms or instruments."
            )
        return solved

    try:
        return with_enough_bits(attempt, joint.table, precision)
    except Unidentified as lack:
        raise _unidentified(joint.design, len(stages.slots), lack) from None


def _labels(design: Design, first: int, chosen: Array) -> list[str]:
    return [column.label for column in compress(design.columns[first:], chosen)]


def _unidentified(joint: Design, own: int, lack: Unidentified) -> FitlineError:
    endogenous = _labels(joint, own - len(lack.endogenous), lack.endogenous)
    used, aliased = _labels(joint, own, lack.instruments), _labels(joint, own, ~lack.instruments)
    if len(used) >= len(endogenous):
        apart = "move" if len(endogenous) == 1 else "tell apart"
        return FitlineError(
            f"Given the other terms, the instruments do not {apart} {listing(endogenous)} at all. "
            "Use other instruments."
        )
    lost = f" Aliased with the other terms, and so not counted: {listing(aliased)}." * bool(aliased)
    return FitlineError(
        f"Too few instruments: {len(used):,} for {numbers.count(len(endogenous), 'endogenous column')} "
        f"({listing(endogenous)}).{lost} Give at least one for each."
    )


def _goodness(plain: Goodness, left: float, rows: int) -> Goodness:
    """The residuals are not the least there are, so R² may be below zero."""
    unknown = dict.fromkeys(("log_likelihood", "aic", "bic"), math.nan)
    plain = replace(plain, residual_squares=left, **unknown)  # type: ignore[arg-type]
    if math.isnan(plain.sigma):
        return plain
    share, df = r_squared(left, plain.total_squares), plain.df_residual
    adjusted = 1 - (1 - share) * (rows - plain.centred) / df
    return replace(plain, r_squared=share, sigma=math.sqrt(left / df), adj_r_squared=adjusted)


def instrumented_fields(projection: Projection, tally: Tally, overall: Goodness) -> dict[str, Any]:
    """Those of the estimate. `tally` is the joint design's, and `overall` that of least squares."""
    design, joint, solved = projection.design, projection.joint, projection.solved
    measured, solution = [joint.measured.index(name) for name in design.measured], solved.solution
    tally = replace(tally, lowest=tally.lowest[measured], highest=tally.highest[measured])
    unused = _labels(joint, len(design.slots), ~solved.first.kept[len(design.slots) - len(joint.slots) :])
    return {
        "design": design,
        "selection": projection.selection,
        "coef": solution.coef.copy(),
        "predictor": solution.predictor,
        "tally": tally,
        "goodness": _goodness(overall, solved.residual_squares, tally.observations),
        "moments": replace(solved.moments, tally=tally),
        "solution": solution,
        "remarks": [f"Not used as instruments, being aliased: {listing(unused, 20)}."] * bool(unused),
        "projection": projection,
        "observing": projection.second_stage,
    }
