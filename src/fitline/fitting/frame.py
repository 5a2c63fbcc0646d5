"""From the arguments that every fitting function shares to a table, its terms and the rows to use."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from fitline.data.batch import Kind
from fitline.data.options import ReadKeywords
from fitline.data.source import open_arrays, open_table, with_columns
from fitline.data.table import Table
from fitline.errors import FitlineError, check_choice
from fitline.fitting.chronology import chronology_of, lagged_for, ordered, refuse_lags_across_units
from fitline.formula.row_options import selection_for
from fitline.formula.selection import GIVEN_WEIGHTS, Selection
from fitline.formula.terms import Terms, additive_terms, terms_for
from fitline.formula.zones import check_zones
from fitline.moments.sample import Sample
from fitline.records import record

if TYPE_CHECKING:
    from fitline.data.timeline import Chronology
    from fitline.formula.default import Choice


@record
class ModelFrame:
    """A model's rows, before anything has been learned from them."""

    table: Table
    terms: Terms
    selection: Selection
    array_columns: tuple[str, ...] | None = None
    """If the predictors came as X, its columns: new data may then be a bare array in that order."""
    choice: Choice | None = None
    """How the columns were chosen, if no formula was given."""

    @property
    def notes(self) -> list[str]:
        return self.choice.notes if self.choice else []

    def sample(self) -> Sample:
        return Sample.of(self.table, self.terms, self.selection)

    def requiring(self, required: Mapping[str, Kind | None], vectors: Mapping[str, Any] = {}) -> ModelFrame:
        """With further columns that a row must have. None stands for a column's own kind."""
        table = with_columns(self.table, vectors)
        kinds = {name: kind or table.kind(table.resolve(name)) for name, kind in required.items()}
        if (order := self.selection.order) and order.time in kinds:  # Clusters of it need not be text.
            kinds[order.time] = self.selection.required[order.time]
        selection = replace(self.selection, required={**self.selection.required, **kinds})
        if selection.impute:
            selection = replace(selection, unfilled=(*selection.unfilled, *kinds))
        return replace(self, table=table, selection=selection)


def _refuse_choices(model: Any, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if model is None or value is None or (name == "exclude" and isinstance(model, str)):
            continue
        remedy = "Give None for the formula."
        if isinstance(model, str):
            remedy = "In a formula, write C(column)." if name == "factor" else "Give one or the other."
        raise FitlineError(f"{name} chooses columns where there is no formula. {remedy}")


def _selected(
    weights: str | None,
    frequency: bool,
    where: str | None,
    required: Collection[str],
    order: Chronology | None,
    table: Table,
) -> tuple[Selection, list[str]]:
    """The rows to use, and the columns that are not predictors by default."""
    selection = selection_for(table, weights, frequency, where)
    weighing = [] if weights is None or selection.weighting else [weights]
    return selection, [*required, *weighing, *(order.required if order else ())]


def _terms_without(formula: str, table: Table, reserved: Sequence[str], exclude: Any) -> Terms:
    """With any columns to `exclude`, the formula has its `.` written out."""
    if exclude is not None:
        from fitline.formula.default import column_names

        if excluded := column_names("exclude", exclude, table):
            terms = terms_for(formula, table, [*reserved, *excluded])
            if named := [name for name in map(table.resolve, terms.kinds) if name in excluded]:
                raise FitlineError(
                    f"The formula names {named[0]!r}, which is excluded. Take it out of the formula."
                )
            formula = terms.expanded
    return terms_for(formula, table, reserved)


def model_frame(
    model: Any,
    data: Any,
    required: Mapping[str, Kind | None] = {},
    vectors: Mapping[str, Any] = {},
    *,
    instrumented: bool = False,
    presume: bool = False,
    response: str | None = None,
    other_responses: Sequence[str] = (),
    intercept: bool | None = None,
    weights: Any = None,
    frequency_weights: Any = None,
    where: str | None = None,
    time: Any = None,
    panel: Any = None,
    impute: bool = False,
    by: Sequence[str] = (),
    y: Any = None,
    x: Any = None,
    exclude: Any = None,
    factor: Any = None,
    **reading: Unpack[ReadKeywords],
) -> ModelFrame:
    """`model` and `data` are a formula (None for the default one) and a table, or X and y.

    `required` names further columns, such as clusters or groups, that are read but are not predictors.
    `vectors` has the values of those that are not in the data. `instrumented` allows instruments.
    Of several responses, `response` names this y, and `.` leaves out `other_responses`.
    `presume` lets the default model be chosen from a sample, for a caller that checks for gaps afterwards.
    """
    check_choice("intercept", intercept, (True, False, None))
    if weights is not None and frequency_weights is not None:
        raise FitlineError("Give weights or frequency_weights, not both.")
    check_choice("impute", impute, (True, False))
    if data is None:
        raise FitlineError(
            'Give a formula and data, as in ("y ~ x", "file.csv"), or X and y. '
            'With (None, "file.csv") the columns are chosen for you.'
        )
    _refuse_choices(model, {"y": y, "x": x, "exclude": exclude, "factor": factor})
    given = weights if frequency_weights is None else frequency_weights
    if not (given is None or isinstance(given, str)):
        given, vectors = GIVEN_WEIGHTS, {**vectors, GIVEN_WEIGHTS: given}
    order, times = chronology_of(time, panel)
    vectors = {**vectors, **times}

    select = partial(_selected, given, frequency_weights is not None, where, required, order)
    choice = predictors = None
    if model is None or isinstance(model, str):
        table = with_columns(open_table(data, **reading), vectors)
        selection, reserved = select(table)
        if model is None:
            from fitline.formula.default import default_model

            columns, presume = (y, x, exclude, factor), presume and not vectors
            choice = default_model(table, selection, reserved, *columns, fills_gaps=impute, presume=presume)
            model, exclude = choice.formula, None
        table, behind_response = lagged_for(model, table, order, by)
        terms = _terms_without(model, table, [*reserved, *behind_response, *other_responses], exclude)
        refuse_lags_across_units(table, order, terms, required, by)
        check_zones(table, terms.kinds, (variable.node for variable in terms.numerics))
        if terms.endogenous and not instrumented:
            raise FitlineError("The formula has instruments, which this method cannot use. Use fitline.iv.")
        if intercept is not None and intercept != terms.intercept:
            raise FitlineError('With a formula, the formula decides the intercept: "y ~ x - 1" has none.')
    elif isinstance(data, str):
        raise FitlineError('The formula comes first and the data second, as in ("y ~ x", data).')
    elif reading:
        raise FitlineError(
            f"{next(iter(reading))} is an option for reading files, and X and y are not files."
        )
    else:
        y, vectors = (None, {**vectors, response: data}) if response else (data, vectors)
        arrays = open_arrays(model, y, vectors)
        table, predictors, response = arrays.table, arrays.predictors, response or str(arrays.response)
        selection, reserved = select(table)
        if reserved:
            taken = set(map(table.resolve, reserved))
            predictors = tuple(name for name in predictors if name not in taken)
        kinds = tuple(map(table.kind, (*predictors, response)))
        terms = additive_terms(response, predictors, kinds, intercept is None or intercept)
    selection = ordered(selection, order, table, terms.kinds)
    if impute:
        from fitline.formula.imputation import fillable

        unfilled = sorted(terms.kinds.keys() - fillable(terms, selection))
        unfilled += [*selection.required, *selection.weight_kinds]
        selection = replace(selection, impute=True, unfilled=tuple(unfilled))
    frame = ModelFrame(table, terms, selection, predictors, choice)
    return frame.requiring(required) if required else frame
