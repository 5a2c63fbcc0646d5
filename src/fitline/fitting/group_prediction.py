"""Predicting each new row from the model of its own group."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.options import ReadKeywords
from fitline.data.table import Table, Wanted
from fitline.errors import RowError
from fitline.fitting.chronology import as_fitted
from fitline.fitting.family import Family, GroupEstimates
from fitline.fitting.model import Model
from fitline.fitting.new_data import open_new_data
from fitline.fitting.prediction import (
    RowWork,
    interval_work,
    joined,
    line_work,
    weight_column,
    with_new_weights,
)
from fitline.formula.block import Block
from fitline.formula.lags import lag_named
from fitline.formula.selection import Selection
from fitline.moments.by_group import group_codes

ModelWork = Callable[[Model], RowWork]


def wanted_columns(family: Family) -> Wanted:
    """Each group's design may use fewer columns than the formula has."""
    designs = [part.design for part in family.batched if part.design] + [
        m.design for m in family.models.values()
    ]
    kinds = {name: kind for design in designs for name, kind in design.terms.predictor_kinds.items()}
    return dict.fromkeys(family.by, Kind.TEXT) | kinds


def new_group_table(family: Family, new: Any, reading: ReadKeywords) -> Table:
    wanted = wanted_columns(family)
    table = open_new_data(new, wanted, None, **reading)
    order = next(family.members(family.fitted[:1])).selection.order if any(map(lag_named, wanted)) else None
    return as_fitted(table, wanted, order, family.shared.readings)


@dataclass(frozen=True, eq=False)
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

    @classmethod
    def of(
        cls, family: Family, work: ModelWork | None = None, width: int = 1, also: Mapping[str, Kind] = {}
    ) -> "ByGroup":
        """Anything but plain predictions needs each group's whole model."""
        models, batched = family.models, family.batched
        if work is not None and batched:
            models, batched = dict(zip(family.fitted, family.members(family.fitted), strict=True)), ()
        part_of, row_of = np.full(len(family.labels), -1), np.zeros(len(family.labels), np.intp)
        part_of[list(models)] = np.arange(len(models))
        for place, part in enumerate(batched, len(models)):
            part_of[part.groups], row_of[part.groups] = place, np.arange(len(part.groups))
        parts: list[GroupEstimates | Model] = [*(model.without_rows() for model in models.values()), *batched]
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
        )

    def __call__(self, batch: Batch) -> Array:
        codes, keys = group_codes(batch, self.by)
        groups = np.array([*(self.places.get(key, -2) for key in keys), -1])[codes]
        owners = np.append(self.part_of, [-1, -2])[groups]
        if len(faulty := np.flatnonzero(owners == -1)):
            key, reason = keys[codes[faulty[0]]], self.reasons.get(int(groups[faulty[0]]))
            cause = f"could not be fitted ({reason.rstrip('.')})" if reason else "was not among those fitted"
            raise RowError(
                f"The group {key!r} in {{row}} {cause}. Leave out its rows, or refit with it.",
                batch.start + int(faulty[0]),
            )
        order, result = np.argsort(owners, kind="stable"), np.full((batch.size, self.width), np.nan)
        for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if (owner := owners[rows[0]]) < 0:
                continue
            part = self.parts[owner]
            assert part.design
            kinds = part.design.terms.predictor_kinds
            own = part.design.filled(Batch(0, len(rows), {n: batch.column(n)[rows] for n in self.wanted}))
            try:
                used = Selection().choose(own, kinds).rows
                block = part.design.block(own, used, isinstance(part, Model) and part.precise, response=False)
                if isinstance(part, Model):
                    values = self.work(part)(own, block)
                else:
                    values = _from_centres(part, self.row_of[groups[rows[block.places]]], block)
            except RowError as error:
                raise RowError(error.template, batch.start + int(rows[error.position])) from None
            result[rows[block.places]] = values.reshape(block.size, self.width)
        return result


def _from_centres(part: GroupEstimates, rows: Array, block: Block) -> Array:
    assert part.design and part.centres is not None
    columns = block.expanded(np.zeros(block.dense_slots), part.design.slot_count)[0, part.design.slots].T
    change = np.einsum("ij,ij->i", columns - part.centres[rows, :-1], part.coef[rows])
    return block.with_offset(part.centres[rows, -1] + change)


def predict_groups(family: Family, new: Any, reading: ReadKeywords) -> Array:
    work = ByGroup.of(family)
    return joined(new_group_table(family, new, reading).map(work.wanted, work)).ravel()


def group_intervals(family: Family, table: Table, kind: str, level: float, weights: Any) -> dict[str, Array]:
    table, weight = with_new_weights(next(family.members(family.fitted[:1])), table, kind, weights)
    work = ByGroup.of(
        family, lambda model: interval_work(model, kind, level, weight), 3, weight_column(weight)
    )
    return dict(
        zip(("fit", "lower", "upper"), joined(table.map(work.wanted, work)).reshape(-1, 3).T, strict=True)
    )
