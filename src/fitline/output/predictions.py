"""A file's rows with a model's predictions beside them, a frame at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import polars as pl

from fitline.data.batch import Array, Batch
from fitline.data.files.verbatim import verbatim_frames
from fitline.data.table import Table
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.fitting.family import Family
from fitline.fitting.group_prediction import ByGroup
from fitline.fitting.model import Model, scale_notes
from fitline.fitting.needed import needed
from fitline.fitting.original_units import OriginalUnits
from fitline.fitting.pipeline import reading_notes
from fitline.fitting.prediction import (
    NewWeight,
    RowWork,
    interval_work,
    line_work,
    on_complete_rows,
    outside_ranges,
    weight_column,
    with_new_weights,
)
from fitline.fitting.variant_prediction import fitted_variants, wanted_by
from fitline.fitting.variants import Variants
from fitline.formula.lagged_table import LaggedTable
from fitline.formula.operand import ELEMENTARY
from fitline.formula.variables import learners, walk
from fitline.records import cached_property
from fitline.resampling.scoring import reasons as reasons_text

_PARTS = ("predicted", "lower", "upper")
_MOST_HELD = 1 << 26


@dataclass
class Predictions:
    """`notes` is complete once `frames` has been used up."""

    fitted: Model | Family
    table: Table
    interval: str | None = None
    level: float = 0.95
    weight: NewWeight = None
    unseen: str = "blank"
    rows: int = field(default=0, init=False)
    _incomplete: int = field(default=0, init=False)
    _outside: int = field(default=0, init=False)
    _reasons: Counter[str] = field(default_factory=Counter, init=False)

    @cached_property
    def _each(self) -> dict[Any, Model | Family]:
        """Several responses or quantiles each have columns of their own."""
        return fitted_variants(self.fitted) if isinstance(self.fitted, Variants) else {None: self.fitted}

    @property
    def _model(self) -> Model:
        """One that speaks for all, if there are several."""
        return any_model(next(iter(self._each.values())))

    @cached_property
    def _units(self) -> list[OriginalUnits | None]:
        return [_original_units(one) for one in self._each.values()]

    @property
    def _wanted_names(self) -> list[str]:
        names: list[str] = []
        for (key, one), units in zip(self._each.items(), self._units, strict=True):
            own = any_model(one).response
            variant = (
                f"_{self.fitted.by[-1]}{key}" if isinstance(self.fitted, Variants) and key != own else ""
            )
            bounds = [end + f"_{own}{variant}" * (key is not None) for end in ("lower", "upper")]
            names += [f"predicted_{own}{variant}", *bounds * bool(self.interval)]
            if units:
                name = f"{units.name}_from_{own}" if self._is_shared(units.name) else units.name
                names += [f"{part}_{name}{variant}" for part in _PARTS[: 3 if self.interval else 1]]
        return [*names, "outside_range"]

    def _is_shared(self, column: str) -> bool:
        responses = {any_model(one).design.terms.response for one in self._each.values()}
        return sum(column in response.columns for response in responses) > 1

    def _unique(self, wanted: list[str]) -> list[str]:
        taken, names, copy = {name.casefold() for name in self.table.names}, wanted, 1
        while any(name.casefold() in taken for name in names):
            copy += 1
            names = [f"{name}_{copy}" for name in wanted]
        return names

    @property
    def names(self) -> list[str]:
        """The new columns of figures, named so as not to replace any of the table's."""
        return self._unique(self._wanted_names)

    def frames(self, typed: bool) -> Iterator[pl.DataFrame]:
        """`typed` is as for `verbatim_frames`."""
        results = self._new_columns()
        pending = next(results, None)
        if pending is None:
            raise FitlineError("The data has no rows to predict. Check the file.")
        own, flag = self.table.inner if isinstance(self.table, LaggedTable) else self.table, self.names[-1]
        for frame in verbatim_frames(own, typed):
            # The two readings of the file cut it in different places.
            while pending.height < frame.height:
                if (more := next(results, None)) is None:
                    raise _changed()
                pending = pending.vstack(more)
            new, pending = pending.head(frame.height), pending.slice(frame.height)
            self.rows += frame.height
            self._incomplete += new[flag].null_count()
            self._outside += int(new[flag].sum())
            yield frame.hstack(new)
        if pending.height or next(results, None) is not None:
            raise _changed()

    def _figures(self, values: Array) -> pl.DataFrame:
        *figures, outside = (
            pl.Series(n, v, nan_to_null=True) for n, v in zip(self.names, values.T, strict=True)
        )
        return pl.DataFrame([*figures, outside.cast(pl.Boolean)])

    def _new_columns(self) -> Iterator[pl.DataFrame]:
        """All rows are predicted first: reasons get a column only if one is more than a gap."""
        with SpooledTemporaryFile(_MOST_HELD) as spool:
            count, places = 0, dict[str, int]()
            for values, reasons in self._results():
                codes = np.zeros(len(values), np.int32)
                for reason, rows in Counter(reasons[blank := reasons.nonzero()[0]]).items():
                    codes[blank[reasons[blank] == reason]] = places.setdefault(reason, len(places) + 1)
                    self._reasons[reason] += rows
                spool.write(np.column_stack([values, codes]).tobytes())
                count = values.shape[1] + 1
            spool.seek(0)
            explains = not all(reason.endswith(" is missing") for reason in places)
            texts = pl.Series(self._unique(["reason"])[0], [None, *places], pl.String)
            while chunk := spool.read(8 * count << 16):
                values = np.frombuffer(chunk).reshape(-1, count)
                figures = self._figures(values[:, :-1])
                yield figures.hstack([texts.gather(values[:, -1].astype(np.int64))] if explains else [])

    def _results(self) -> Iterator[tuple[Array, Array]]:
        """Each batch's figures, and the reason for each row that has none."""
        table, interval, level, weight = self.table, self.interval, self.level, None
        if interval:
            table, weight = with_new_weights(self._model, table, interval, self.weight)

        def work_of(model: Model) -> RowWork:
            estimate = interval_work(model, interval, level, weight) if interval else line_work(model)
            outside = outside_ranges(model)
            return lambda batch, block: np.column_stack([estimate(batch, block), block.pick(outside(batch))])

        each, every_units = list(self._each.values()), self._units
        works = [
            on_complete_rows(needed(one), work_of(needed(one)), one.precise, self.unseen)
            if isinstance(one, Model)
            else ByGroup.of(
                one, work_of, 4 if interval else 2, weight_column(weight), self.unseen, interval, level
            )
            for one in each
        ]

        def results(batch: Batch) -> tuple[Array, Array]:
            reasons, columns, outside = np.full(batch.size, None), [], np.zeros(batch.size)
            for work, units in zip(works, every_units, strict=True):
                values = work(batch, reasons)
                columns += [values[:, :-1], *([units(values[:, :-1])] if units else [])]
                outside = np.maximum(outside, values[:, -1])
            return np.column_stack([*columns, outside]), reasons

        return table.map({**weight_column(weight), **wanted_by(each)}, results)

    @property
    def notes(self) -> list[str]:
        estimate, each = self._model.estimate, list(self._each.values())
        notes = reading_notes(self.table, wanted_by(each))
        for one, units in zip(each, self._units, strict=True):
            notes += _units_notes(any_model(one), units)
        notes = [*dict.fromkeys(notes), *([] if estimate.converged else estimate.warnings)]
        if self._outside:
            notes.append(
                f"{self._outside:,} of {numbers.count(self.rows, 'row')} had a predictor outside the range "
                f"that the model was fitted on: see {self.names[-1]}."
            )
        gaps = Counter({why: rows for why, rows in self._reasons.items() if why.endswith(" is missing")})
        if gaps:
            advice = " To fill gaps, fit with --impute." * (not estimate.selection.impute)
            rows = numbers.count(gaps.total(), "row")
            notes.append(
                f"{rows} had a predictor missing, and so no prediction: {reasons_text(gaps)}.{advice}"
            )
        if others := self._reasons - gaps:
            advice = " To predict them at the average, add --unseen average."
            notes.append(
                f"Left {numbers.count(others.total(), 'row')} blank: {reasons_text(others)}."
                + advice * any(not why.endswith(" is undefined") for why in others)
            )
        return notes


def _original_units(fitted: Model | Family) -> OriginalUnits | None:
    model = any_model(fitted)
    if not isinstance(fitted, Model) and learners(model.design.terms.response.node):
        return None
    try:
        return OriginalUnits.of(model)
    except FitlineError:
        return None


def _units_notes(model: Model, units: OriginalUnits | None) -> list[str]:
    node = model.design.terms.response.node
    if units is None:
        return scale_notes(model.design.terms)
    note = f"predicted_{model.response} is on the scale of {model.response}, not of {units.name}. "
    note += f"predicted_{units.name} is turned back from it"
    is_curved = any(one.op == "power" or (one.value in ELEMENTARY and one.op == "call") for one in walk(node))
    if is_curved and not model.estimate.target:
        note += f", and so is the median of {units.name}, not its mean"
    return [f"{note}."]


def any_model(fitted: Model | Family) -> Model:
    return fitted if isinstance(fitted, Model) else next(iter(fitted.models.values()))


def _changed() -> FitlineError:
    return FitlineError("The data changed while it was being read. Run the command again.")
