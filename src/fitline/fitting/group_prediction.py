"""Predicting each new row from the model of its own group."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.options import ReadKeywords
from fitline.data.table import Table, Wanted
from fitline.errors import RowError, check_choice
from fitline.fitting.chronology import as_fitted
from fitline.fitting.family import Family, GroupEstimates
from fitline.fitting.model import Model
from fitline.fitting.needed import needed
from fitline.fitting.new_data import open_new_data
from fitline.fitting.original_units import on_scale
from fitline.fitting.prediction import (
    RowWork,
    check_signs,
    fitted_and_residuals,
    interval_work,
    joined,
    line_work,
    weight_column,
    with_new_weights,
)
from fitline.fitting.unseen import NewRows, between_levels, check_unseen
from fitline.formula.block import Block
from fitline.formula.design import UNSEEN_REMEDY
from fitline.formula.lags import lag_named
from fitline.formula.variables import learners
from fitline.moments.by_group import group_codes, group_numbers
from fitline.records import record

ModelWork = Callable[[Model], RowWork]


def wanted_columns(family: Family) -> Wanted:
    """Each group's design may use fewer columns than the formula has."""
    designs = [part.design for part in family.batched if part.design] + [
        needed(m).design for m in family.models.values()
    ]
    kinds = {name: kind for design in designs for name, kind in design.terms.predictor_kinds.items()}
    for model in family.models.values():
        kinds |= {name: kind for name, kind in model.new_kinds.items() if name in kinds}
    return dict.fromkeys(family.by, Kind.TEXT) | kinds


def new_group_table(family: Family, new: Any, reading: ReadKeywords, also: Mapping[str, Kind] = {}) -> Table:
    wanted = {**wanted_columns(family), **also}
    table = open_new_data(new, wanted, None, **reading)
    order = family.first_member().selection.order if any(map(lag_named, wanted)) else None
    table = as_fitted(table, wanted, order, family.shared.readings)
    check_signs(table, wanted, family.first_member)
    return table


@record
class ByGroup:
    """Batch -> a value for each row, from its group's model; NaN if the row has a gap or no group."""

    by: Sequence[str]
    places: Mapping[Hashable, int]
    reasons: Mapping[int, str]
    parts: Sequence[GroupEstimates | Model]
    part_of: Array
    row_of: Array
    """For each group, which of the parts holds it, and in which row."""
    work: ModelWork
    width: int
    wanted: Wanted
    unseen: str
    interval: str | None
    """Its kind, if the second and third values are its bounds."""
    level: float

    @classmethod
    def of(
        cls,
        family: Family,
        work: ModelWork | None = None,
        width: int = 1,
        also: Mapping[str, Kind] = {},
        unseen: str = "error",
        interval: str | None = None,
        level: float = 0.95,
    ) -> "ByGroup":
        """Anything but plain predictions needs each group's whole model."""
        check_unseen(unseen)
        models, batched = family.models, family.batched
        if (work is not None or unseen == "average") and batched:
            models, batched = dict(zip(family.fitted, family.members(family.fitted), strict=True)), ()
        part_of, row_of = np.full(len(family.labels), -1), np.zeros(len(family.labels), np.intp)
        part_of[list(models)] = np.arange(len(models))
        for place, part in enumerate(batched, len(models)):
            part_of[part.groups], row_of[part.groups] = place, np.arange(len(part.groups))
        parts: list[GroupEstimates | Model] = [
            *(needed(model).without_rows() for model in models.values()),
            *batched,
        ]
        return cls(
            family.by,
            family.places,
            family.reasons,
            parts,
            part_of,
            row_of,
            work or line_work,
            width,
            {**also, **wanted_columns(family)},
            unseen,
            interval,
            level,
        )

    def __call__(self, batch: Batch, reasons: Array | None = None) -> Array:
        """`reasons` is told why each row with no value has none."""
        codes, keys = group_codes(batch, self.by)
        groups = np.array([*(self.places.get(key, -2) for key in keys), -1])[codes]
        owners = np.append(self.part_of, [-1, -2])[groups]
        if self.unseen == "error" and len(faulty := np.flatnonzero(owners == -1)):
            key, reason = keys[codes[faulty[0]]], self.reasons.get(int(groups[faulty[0]]))
            cause = f"could not be fitted ({reason.rstrip('.')})" if reason else "was not among those fitted"
            raise RowError(
                f"The group {key!r} in {{row}} {cause}. {UNSEEN_REMEDY}", batch.start + int(faulty[0])
            )
        order, result = np.argsort(owners, kind="stable"), np.full((batch.size, self.width), np.nan)
        for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            own = Batch(0, len(rows), {name: batch.column(name)[rows] for name in self.wanted})
            why = None if reasons is None else reasons[rows]
            try:
                if (owner := owners[rows[0]]) >= 0:
                    result[rows] = self._of_part(self.parts[owner], own, groups[rows], why)
                elif owner == -1 and self.unseen == "average":
                    result[rows] = self._of_average_group(own, why)
                elif why is not None:
                    by = " or ".join(self.by)
                    why[:] = f"no fit for this {by}" if owner == -1 else f"{by} is missing"
            except RowError as error:
                raise RowError(error.template, batch.start + int(rows[error.position])) from None
            if reasons is not None:
                reasons[rows] = why
        return result

    def _of_part(self, part: GroupEstimates | Model, batch: Batch, groups: Array, why: Array | None) -> Array:
        assert part.design
        batch, result = part.design.filled(batch), np.full((batch.size, self.width), np.nan)
        if isinstance(part, Model):
            block = NewRows(part.design, part.precise, self.unseen, part.estimate).block(batch, why)
            values = self.work(part)(batch, block)
        else:
            block = NewRows(part.design, unseen=self.unseen).block(batch, why)
            values = _from_centres(part, self.row_of[groups[block.places]], block)
        result[block.places] = values.reshape(block.size, self.width)
        return result

    def _of_average_group(self, batch: Batch, why: Array | None) -> Array:
        """The groups' values, weighted by their rows. Their fits are independent, so the errors add."""
        models = [part for part in self.parts if isinstance(part, Model)]
        shares = np.array([model.goodness.weight for model in models])
        shares /= shares.sum()
        first, (mean, squares, widths) = None, np.zeros((3, batch.size, self.width))
        for model, share in zip(models, shares.tolist(), strict=True):
            values = self._of_part(model, batch, np.empty(0), why)
            first = values if first is None else first
            mean += share * values
            squares += share * (values - first) ** 2
            widths += share ** (2 if self.interval == "mean" else 1) * (values - values[:, :1]) ** 2
        if self.interval and first is not None:
            variance = (squares - (mean - first) ** 2)[:, 0].clip(0) * (self.interval == "prediction")
            half = np.hypot(np.sqrt(widths[:, 2]), between_levels(variance, len(models), self.level))
            mean[:, 1], mean[:, 2] = mean[:, 0] - half, mean[:, 0] + half
        return mean


def _from_centres(part: GroupEstimates, rows: Array, block: Block) -> Array:
    assert part.design and part.centres is not None
    columns = block.expanded(np.zeros(block.dense_slots), part.design.slot_count)[0, part.design.slots].T
    change = np.einsum("ij,ij->i", columns - part.centres[rows, :-1], part.coef[rows])
    return block.with_offset(part.centres[rows, -1] + change)


def _on_scale(
    family: Family, scale: str, work: ModelWork | None
) -> tuple[ModelWork | None, Callable[[Array], Array]]:
    """The work, and what is then done to its results."""
    check_choice("scale", scale, ("model", "original"))
    if scale == "model":
        return work, np.asarray
    first = family.first_member()
    if not learners(first.design.terms.response.node):
        return work, partial(on_scale, first, scale)

    def undoing(model: Model) -> RowWork:  # Each group has its own centre.
        return lambda batch, block: on_scale(model, scale, (work or line_work)(model)(batch, block))

    return undoing, np.asarray


def group_predictor(family: Family, scale: str, unseen: str) -> Callable[[Batch], Array]:
    work, finish = _on_scale(family, scale, None)
    by_group = ByGroup.of(family, work, unseen=unseen)
    return lambda batch: finish(by_group(batch).ravel())


def predict_groups(family: Family, new: Any, reading: ReadKeywords, scale: str, unseen: str) -> Array:
    work = group_predictor(family, scale, unseen)
    return joined(new_group_table(family, new, reading).map(wanted_columns(family), work))


def group_intervals(
    family: Family, table: Table, kind: str, level: float, weights: Any, scale: str, unseen: str
) -> dict[str, Array]:
    table, weight = with_new_weights(family.first_member(), table, kind, weights)
    work, finish = _on_scale(family, scale, lambda model: interval_work(model, kind, level, weight))
    by_group = ByGroup.of(family, work, 3, weight_column(weight), unseen, kind, level)
    values = finish(joined(table.map(by_group.wanted, by_group)).reshape(-1, 3))
    return dict(zip(("fit", "lower", "upper"), values.T, strict=True))


def group_residuals(family: Family) -> Array:
    """As `fitted_and_residuals`, with each row under its own group's model."""
    source, by, places = family.data("Listing fitted values or residuals"), family.by, family.places
    wanted = dict.fromkeys(by, Kind.TEXT) | {n: k for n, k in source.frame.terms.kinds.items() if n in by}
    groups = joined(source.frame.table.map(wanted, lambda batch: group_numbers(by, places, batch)))
    order, result = np.argsort(groups, kind="stable"), np.full((2, len(groups)), np.nan)
    starts = np.searchsorted(groups[order], np.arange(len(places) + 1))
    for group, model in zip(family.fitted, family.members(family.fitted), strict=True):
        result[:, order[starts[group] : starts[group + 1]]] = fitted_and_residuals(model)
    return result
