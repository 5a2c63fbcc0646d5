"""The steps that every fit takes: hold out rows, learn the design, estimate, add errors, and score."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fitline.covariance.covariance import covariance
from fitline.data.table import Table, Wanted
from fitline.errors import is_vector
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import Model
from fitline.fitting.procedure import Procedure
from fitline.resampling.scheme import FoldScheme


def reading_notes(table: Table, wanted: Wanted) -> list[str]:
    """How these columns were read. Call it after the pass, which may add to them."""
    return table.notes(list(map(table.resolve, wanted)))


def fit_model(frame: ModelFrame, procedure: Procedure) -> Model:
    table, wanted, training = frame.table, frame.selection.wanted(frame.terms.kinds), None
    if procedure.test_size is not None:
        from fitline.resampling.holdout import EarliestRows, TrainingRows, holdout_test

        training = TrainingRows.of(table, wanted, procedure.test_size, procedure.seed, frame.selection.where)
        if procedure.seed is None and (order := frame.selection.order) and order.time:
            training = EarliestRows.like(training, table, frame.selection, wanted, order.time)
        frame = replace(frame, selection=replace(frame.selection, subset=training))
    estimate = procedure.method.estimate(frame.sample())
    errors_of = partial(covariance, procedure.errors, table)
    estimate = estimate.tested(errors_of, procedure.errors.by_leverage)
    errors = errors_of(estimate) if estimate.solution else None
    holdout = holdout_test(table, estimate, training) if training else None
    remarks = (
        *frame.notes,
        *reading_notes(table, wanted),
        *estimate.remarks,
        *(holdout.notes if holdout else ()),
    )
    pandas, readings = table.pandas_index is not None, table.readings(wanted)
    return Model(estimate, errors, holdout, frame.array_columns, pandas, remarks, readings, frame, procedure)


def cross_validated(model: Model, options: Mapping[str, Any]) -> Model:
    """The model's method, repeated in each fold of its rows."""
    from fitline.methods.cross_validation import CrossValidation

    frame, procedure = model.source("Cross-validation")
    scheme, order = FoldScheme.of(options, "({} held out)"), frame.selection.order
    if (
        order
        and (order.time or order.trusts_rows)
        and scheme.count
        and not {"groups", "time"} & options.keys()
    ):
        scheme = replace(scheme, in_time=True, column=order.time)
    written = ", ".join(
        f"{name}={name if is_vector(value) else repr(value)}" for name, value in options.items()
    )
    then = f"{procedure.then}.cross_validate({written})"
    procedure = replace(
        procedure, method=CrossValidation(scheme, procedure.method), test_size=None, then=then
    )
    return fit_model(frame.requiring(scheme.required, scheme.vectors), procedure)
