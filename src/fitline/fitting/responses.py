"""Many responses on one design. Those that share their rows are solved together, and the rest one by one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.covariance import Covariance
from fitline.data.batch import Array, Kind
from fitline.errors import FitlineError
from fitline.estimation.least_squares import accurate
from fitline.estimation.responses import SharedFit, shared_least_squares
from fitline.fitting.family import GroupEstimates, GroupSource, SharedFacts
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import Model, formula_notes
from fitline.fitting.pipeline import fit_model, reading_notes
from fitline.fitting.procedure import Procedure
from fitline.fitting.variants import Variants, fit_variants
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node, quote
from fitline.formula.variables import Numeric, learners
from fitline.methods.ols import LeastSquares, LeastSquaresEstimate
from fitline.moments.moments import Moments
from fitline.moments.responses import ColumnResponses, MatrixResponses, Responses
from fitline.moments.summarise import checked, first_precision
from fitline.numerics.lazy import LazySequence
from fitline.records import cached_property, record
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.solution import Solution

RESPONSE = "response"
"""What the key of each fit is called."""


@record
class ManyResponses:
    labels: Sequence[str]
    formula: str | None
    """As the user wrote it, if they did."""
    frame_of: Callable[[int], ModelFrame]
    """Each one's own frame. Making them all would take longer than fitting them."""
    matrix: Array | None = None
    nodes: Sequence[Node] = ()
    """Their values are in `matrix`, or else are these expressions in the first one's table."""

    @cached_property
    def frames(self) -> Sequence[ModelFrame]:
        return LazySequence(len(self.labels), self.frame_of)

    @cached_property
    def variables(self) -> list[Numeric] | None:
        """None for a matrix."""
        if self.matrix is not None:
            return None
        return [
            Numeric(label, node) if node.op == "name" else self.frames[place].terms.response
            for place, (label, node) in enumerate(zip(self.labels, self.nodes, strict=True))
        ]

    def joinable(self) -> tuple[Responses, Array]:
        """How to read them all, and the places of those that can be: numbers, with nothing to learn."""
        if self.matrix is not None:
            return MatrixResponses(self.matrix), np.arange(len(self.labels))
        table, terms, variables = self.frames[0].table, self.frames[0].terms, self.variables or []
        taken = {*terms.variables, *(v for term in terms.instruments for v in term.variables)}
        plain = {one.plain for one in taken if isinstance(one, Numeric)}

        def is_number(name: str) -> bool:
            return table.has(name) and table.kind(table.resolve(name)) is Kind.NUMBER

        def is_able(one: Numeric) -> bool:
            if (name := one.plain) is not None:
                return name not in plain and is_number(name)
            return one not in taken and all(map(is_number, one.columns)) and not learners(one.node)

        return ColumnResponses(variables), np.flatnonzero(list(map(is_able, variables)))


@record
class SolvedTogether:
    """Place -> that response's own model, without its rows, from the sums that they share."""

    fit: SharedFit
    template: Model
    """All but the estimate, with the readings of every response."""
    remarks: Mapping[int, tuple[str, ...]]
    """For those whose reading gave a note that the template lacks."""
    selection: Selection
    labels: Sequence[str]
    variables: Sequence[Numeric] | None

    @cached_property
    def _indices(self) -> dict[int, int]:
        return {place: index for index, place in enumerate(self.fit.places.tolist())}

    def __contains__(self, place: int) -> bool:
        return place in self._indices

    def __call__(self, place: int) -> Model:
        label = self.labels[place]
        response = (
            self.variables[place]
            if self.variables
            else Numeric(label, Node("name", label, text=quote(label)))
        )
        design = _with_response(self.fit.design, response)
        solved = self.fit.least_squares(self._indices[place], design)
        estimate = LeastSquaresEstimate.of_least_squares(design, self.selection, *solved)
        template, wanted = self.template, self.selection.wanted(design.terms.kinds)
        return replace(
            template,
            estimate=estimate,
            covariance=Covariance(CLASSICAL, estimate),
            remarks=self.remarks.get(place, template.remarks),
            readings={name: how for name, how in template.readings.items() if name in wanted},
        )


def _with_response(design: Design, response: Numeric) -> Design:
    terms, old = design.terms, design.terms.response
    own, written = (quote(one.label) if one.node.op == "name" else one.label for one in (old, response))
    kinds = {name: kind for name, kind in terms.kinds.items() if name in terms.predictor_kinds}
    formula, expanded = (written + text.removeprefix(own) for text in (terms.formula, terms.expanded))
    kinds |= dict.fromkeys(response.columns, Kind.NUMBER)
    return replace(
        design, terms=replace(terms, formula=formula, expanded=expanded, response=response, kinds=kinds)
    )


def _shared_fits(many: ManyResponses) -> Iterator[tuple[ModelFrame, SharedFit]]:
    """A pass for all, and then one for each set of responses that have the same gaps."""
    responses, able = many.joinable()
    pending = [able]
    while pending:
        if len(places := pending.pop()) < 2:
            continue
        frame = many.frames[int(places[0])]
        own = responses if len(places) == len(responses) else responses.take(places)
        try:
            fits, others = shared_least_squares(frame.sample(), own)
        except FitlineError:  # It may be the fault of one response, which is then to say so.
            pending += [places[1:]] * (places is able)
            continue
        pending += [places[one] for one in others]
        yield from ((frame, replace(fit, places=places[fit.places])) for fit in fits)


def _in_one_pass(frames: dict[int, ModelFrame]) -> dict[int, tuple[Design, Moments, Solution]]:
    """Each response's own moments, for data that is dear or impossible to read again."""
    samples = {place: frame.sample() for place, frame in frames.items()}
    table = next(iter(samples.values())).table
    plans = [sample.plan(first_precision(table)) for sample in samples.values()]
    summed = table.reduce(
        {name: kind for plan in plans for name, kind in plan.wanted.items()},
        lambda batch: [plan(batch) for plan in plans],
        lambda first, second: list(map(Moments.__add__, first, second)),
    )
    found = {}
    for (place, sample), moments in zip(samples.items(), summed, strict=True):
        with suppress(FitlineError, TooFewBits):
            design = sample.design
            if checked(design, moments).tally.observations >= len(design.slots):
                found[place] = design, moments, accurate(moments, design.slots, not table.rereadable)
    return found


def _model(frame: ModelFrame, estimate: Any, wanted: Any) -> Model:
    table = frame.table
    pandas, remarks = table.pandas_index is not None, tuple(reading_notes(table, wanted))
    covariance = estimate and Covariance(CLASSICAL, estimate)
    return Model(estimate, covariance, None, frame.array_columns, pandas, remarks, table.readings(wanted))


def fit_responses(many: ManyResponses, procedure: Procedure, by: Sequence[str]) -> Variants:
    first, count = many.frames[0], len(many.labels)
    exact = type(procedure.method) is LeastSquares and procedure.errors == CLASSICAL
    if by or not exact or procedure.test_size is not None or first.terms.absorbed or first.selection.impute:
        calls = {label: (frame, procedure) for label, frame in zip(many.labels, many.frames, strict=True)}
        family = fit_variants(RESPONSE, calls, by)
        return replace(family, shared=family.shared._replace(formula=_formula(many)))

    table = first.table
    shared = list(_shared_fits(many)) if table.rereadable else []
    left = np.ones(count, bool)
    for _, fit in shared:
        left[fit.places] = False
    frames, models, reasons = {place: many.frames[place] for place in np.flatnonzero(left).tolist()}, {}, {}
    if len(frames) > 1 and not table.in_memory and many.matrix is None:
        with suppress(*[FitlineError] * table.rereadable):
            alike = {place: frame for place, frame in frames.items() if frame.table.names == table.names}
            for place, (design, *solved) in (_in_one_pass(alike) if alike else {}).items():
                selection = frames[place].selection
                estimate = LeastSquaresEstimate.of_least_squares(design, selection, *solved)  # type: ignore[arg-type]
                models[place] = _model(frames[place], estimate, selection.wanted(design.terms.kinds))
    for place in sorted(frames.keys() - models.keys()):
        try:
            models[place] = fit_model(frames[place], procedure).without_rows()
        except FitlineError as error:
            reasons[place] = str(error)
    if len(reasons) == count:
        raise FitlineError(reasons[0])

    common = first.selection.wanted(first.terms.predictor_kinds)

    def wanted_by(variables: Sequence[Numeric]) -> dict[str, Kind]:
        return {**common, **{name: Kind.NUMBER for v in variables for name in v.columns if table.has(name)}}

    wanted = wanted_by(many.variables or ())
    everything, template = reading_notes(table, wanted), _model(first, None, common)
    template, remarks = replace(template, readings=table.readings(wanted)), {}
    if everything != list(template.remarks):
        remarks = {
            place: tuple(reading_notes(table, wanted_by([one])))
            for place, one in enumerate(many.variables or ())
        }
    together, batched = [], []
    for frame, fit in shared:
        solver = SolvedTogether(fit, template, remarks, frame.selection, many.labels, many.variables)
        if fit.solution.kept.all():
            together.append(solver)
            batched.append(_estimates(fit))
        else:  # Each is to say what is aliased.
            models |= {place: solver(place) for place in fit.places.tolist()}
    facts = SharedFacts.of(first, procedure, None, wanted)._replace(formula=_formula(many))
    tally = shared[0][1].sums.shared.tally if shared else next(iter(models.values())).estimate.tally
    computed = [first.terms.response, *(v for v in many.variables or () if v.plain is None)]
    notes = {note: None for one in computed for note in formula_notes(replace(first.terms, response=one))}
    return Variants(
        [RESPONSE],
        many.labels,
        [False],
        np.full(count, tally.rows + tally.dropped.total()),
        reasons,
        [*everything, *notes],
        dict(sorted(models.items())),
        facts,
        batched,
        sources=LazySequence(count, lambda place: GroupSource(many.frames[place], (), procedure)),
        together=together,
    )


def _estimates(fit: SharedFit) -> GroupEstimates:
    terms, coef = [column.label for column in fit.design.columns], fit.coef.T
    design = None if fit.centred else fit.design  # It tells the family to say that R² is uncentred.
    return GroupEstimates(
        fit.places, terms, coef, fit.se.T, np.full(coef.shape, fit.df), fit.statistics, design
    )


def _formula(many: ManyResponses) -> str:
    if many.formula is not None:
        return many.formula.strip()
    shown, terms = (
        many.labels if len(many.labels) <= 6 else [*many.labels[:2], None, many.labels[-1]],
        many.frames[0].terms,
    )
    written = ", ".join("..." if label is None else quote(label) for label in shown)
    return f"cbind({written}){terms.formula.removeprefix(quote(many.labels[0]))}"
