"""From the arguments that every fitting function shares to a table, its terms and the rows to use."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from fitline.data.batch import Kind
from fitline.data.options import ReadKeywords, read_options
from fitline.data.source import open_arrays, open_table, with_columns
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.selection import Selection
from fitline.formula.terms import Terms, additive_terms, default_formula, terms_for

GIVEN_WEIGHTS = "(weights)"
"""The column name of weights passed as a vector."""


@dataclass(frozen=True)
class Problem:
    table: Table
    terms: Terms
    selection: Selection
    positional: bool = False
    """Whether the predictors came as X, so that new data may be a bare array in the same order."""


def pose(
    model: Any,
    data: Any,
    *,
    intercept: bool | None = None,
    weights: Any = None,
    frequency_weights: Any = None,
    required: Mapping[str, Kind] = {},
    **reading: Unpack[ReadKeywords],
) -> Problem:
    """`model` and `data` are a formula (None for the default one) and a table, or X and y.

    `required` names further columns, such as clusters or groups, that are read but are not predictors.
    """
    if weights is not None and frequency_weights is not None:
        raise FitlineError("Give weights or frequency_weights, not both.")
    if data is None:
        raise FitlineError('Give a formula and data, as in ("y ~ x", "file.csv"), or X and y.')
    given = weights if frequency_weights is None else frequency_weights
    named = given is None or isinstance(given, str)
    extras = {} if named else {GIVEN_WEIGHTS: given}
    selection = Selection(given if named else GIVEN_WEIGHTS, frequency_weights is not None, required)
    reserved = list(selection.wanted({}))
    if model is None or isinstance(model, str):
        table = with_columns(open_table(data, **reading), extras)
        terms = terms_for(default_formula(table, reserved) if model is None else model, table, reserved)
        if intercept is not None and intercept != terms.intercept:
            raise FitlineError('With a formula, the formula decides the intercept: "y ~ x - 1" has none.')
        return Problem(table, terms, selection)
    if isinstance(data, str):
        raise FitlineError('The formula comes first and the data second, as in ("y ~ x", data).')
    if reading:
        read_options(reading)
        raise FitlineError(
            f"{next(iter(reading))} is an option for reading files, and X and y are not files."
        )
    arrays = open_arrays(model, data, extras)
    table, predictors, response = arrays.table, arrays.predictors, str(arrays.response)
    if reserved:
        taken = set(map(table.resolve, reserved))
        predictors = tuple(name for name in predictors if name not in taken)
    kinds = tuple(map(table.kind, (*predictors, response)))
    return Problem(
        table, additive_terms(response, predictors, kinds, intercept is None or intercept), selection, True
    )
