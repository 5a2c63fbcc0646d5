"""Instrumental variables, by two-stage least squares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.document import numbers
from fitline.document.model import Part
from fitline.errors import FitlineError, listing
from fitline.estimation.estimate import ErrorsOf, Estimate, TableRow
from fitline.estimation.goodness import Goodness, goodness, r_squared
from fitline.estimation.least_squares import (
    allowed_error,
    better_origin,
    likely_precision,
    spans_constant,
    with_enough_bits,
)
from fitline.estimation.observations import Rows
from fitline.formula.design import Design
from fitline.formula.learn import learn
from fitline.methods.first_stage import FINDINGS, FirstStage, InstrumentFindings, InstrumentTest
from fitline.methods.instrument_tests import examined
from fitline.methods.method import Method
from fitline.methods.projection import Projection
from fitline.moments.moments import Moments
from fitline.moments.sample import Sample
from fitline.schema import Record
from fitline.solvers.anderson_rubin import Intervals
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.two_stage import Stages, TwoStage, Unidentified, two_stage

MAX_INSTRUMENTS = 3000
MAX_ENDOGENOUS = 200
_MOST_USEFUL = 3
"""Past this precision, what a weak first stage magnifies is no longer the moments' error."""


@dataclass(frozen=True, eq=False, kw_only=True)
class InstrumentedEstimate(Estimate):
    """Its `solution` is least squares on the projected columns, whose rows its `observer` gives."""

    name = "iv"
    stored = Record(dict, findings=FINDINGS)
    public = ("first_stage", "anderson_rubin", "wu_hausman", "overidentification")
    lacks: ClassVar = dict.fromkeys(("log_likelihood", "aic", "bic"), "it does not maximise a likelihood")

    findings: InstrumentFindings = InstrumentFindings()  # noqa: RUF009
    projection: Projection | None = None
    """Only passes over the rows need it, so a saved model has none."""

    @property
    def title(self) -> str:
        return "Two-stage least squares"

    def observer(self) -> Callable[[Batch], Rows]:
        assert self.projection
        return self.projection.second_stage()

    def tested(self, errors_of: ErrorsOf) -> Self:
        assert self.projection
        return replace(self, findings=examined(self, self.projection, errors_of))

    @property
    def first_stage(self) -> dict[str, FirstStage]:
        return {stage.term: stage for stage in self.findings.first_stages}

    @property
    def anderson_rubin(self) -> Intervals:
        if self.findings.anderson_rubin is None:
            raise self.refusal("Anderson-Rubin interval", self.findings.why_no_interval)
        return self.findings.anderson_rubin

    @property
    def wu_hausman(self) -> InstrumentTest:
        return self.findings.wu_hausman

    @property
    def overidentification(self) -> InstrumentTest:
        if self.findings.overidentification is None:
            reason = "it needs more instruments than endogenous terms"
            raise self.refusal("over-identification test", reason)
        return self.findings.overidentification

    @property
    def warnings(self) -> list[str]:
        return [*super().warnings, *_contaminated(self.design), *self.findings.warnings]

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *self.findings.notes]

    def sections(self) -> list[Part]:
        return self.findings.parts()

    def table_rows(self) -> list[TableRow]:
        """With several endogenous terms, the weakest one's."""
        name, strengths = (
            self.findings.strength_name,
            [one.conditional_f for one in self.findings.first_stages],
        )
        own = [TableRow("first_stage_f", f"F{name[1:]}", float(np.min(strengths)))] if strengths else []
        return [*super().table_rows(), *own]

    def figures(self) -> dict[str, Any]:
        return self.findings.to_dict()


@dataclass(frozen=True)
class TwoStageLeastSquares(Method):
    default_se = "classical"
    instrumented = True

    def estimate(self, sample: Sample) -> Estimate:
        design = sample.design
        if not design.terms.endogenous:
            raise FitlineError(
                'The formula has no instruments. Write "y ~ w | x ~ z", where z instruments x and w is '
                "exogenous, or use fitline.ols."
            )
        joint = _with_instruments(sample)
        stages = _stages(design, joint.design)
        solved = _solved(joint, stages)
        solution, tally = solved.solution, solved.moments.tally
        measured = [joint.design.measured.index(name) for name in design.measured]
        tally = replace(tally, lowest=tally.lowest[measured], highest=tally.highest[measured])
        unused = _labels(joint.design, len(design.slots), ~solved.first.kept[-len(stages.instruments) :])
        return InstrumentedEstimate(
            design=design,
            selection=sample.selection,
            coef=solution.coef.copy(),
            predictor=solution.predictor,
            tally=tally,
            goodness=_goodness(solved, spans_constant(design, solved.moments, solved.least_squares)),
            moments=replace(solved.moments, tally=tally),
            solution=solution,
            remarks=[f"Not used as instruments, being aliased: {listing(unused, 20)}."] * bool(unused),
            projection=Projection(design, joint.design, sample.selection, solved),
        )


def _with_instruments(sample: Sample) -> Sample:
    """The same rows, with the instruments as further terms."""
    design, terms = sample.design, sample.design.terms
    joint = replace(terms, terms=terms.terms + terms.instruments, endogenous=0, instruments=())
    if (joint.factors, joint.learners) != (terms.factors, terms.learners):
        learned = learn(joint, sample.table, sample.selection)
        design = replace(design, levels=learned.levels, states=learned.states)
    return replace(sample, design=replace(design, terms=joint))


def _stages(design: Design, joint: Design) -> Stages:
    places = np.zeros(design.slot_count, np.intp)
    places[design.response_slot] = joint.response_slot
    for part, first in design.offsets.items():
        places[first : first + design.width(part)] = joint.offsets[part] + np.arange(design.width(part))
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


def _solved(joint: Sample, stages: Stages) -> TwoStage:
    moments: Moments | None = None

    def attempt(precision: int, final: bool) -> TwoStage:
        nonlocal moments
        moments = joint.moments(precision, moments and better_origin(joint.design, moments, precision))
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
        return with_enough_bits(attempt, joint.table, likely_precision(joint))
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


def _goodness(solved: TwoStage, centred: bool) -> Goodness:
    """The residuals are not the least there are, so R² may be below zero."""
    plain, left = goodness(solved.moments, solved.least_squares, centred), solved.residual_squares
    unknown = dict.fromkeys(("log_likelihood", "aic", "bic"), math.nan)
    plain = replace(plain, residual_squares=left, **unknown)  # type: ignore[arg-type]
    if math.isnan(plain.sigma):
        return plain
    share, df = r_squared(left, plain.total_squares), plain.df_residual
    adjusted = 1 - (1 - share) * (df + plain.df_model) / df
    return replace(plain, r_squared=share, sigma=math.sqrt(left / df), adj_r_squared=adjusted)


def _contaminated(design: Design) -> list[str]:
    """A term such as x:w or x^2 is endogenous if x is, but a lag of x need not be, so this only warns."""
    terms, count = design.terms.terms, design.terms.endogenous
    sources = [set(term.columns) for term in terms[-count:]]
    suspects = [
        term.label
        for term in terms[:-count]
        if any(source <= set(term.columns) for source in sources) and "lag(" not in term.label
    ]
    message = (
        f"Taken as exogenous, though made from an endogenous term: {listing(suspects)}. "
        'Instrument it too, as in "y ~ w | x + x:w ~ z + z:w".'
    )
    return [message] * bool(suspects)
