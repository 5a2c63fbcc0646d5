"""A file's rows with a model's predictions beside them, a frame at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fitline.data.batch import Array
from fitline.data.files.verbatim import verbatim_frames
from fitline.data.table import Table
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.fitting.family import Family
from fitline.fitting.group_prediction import ByGroup
from fitline.fitting.model import Model, scale_notes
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
from fitline.fitting.variant_prediction import fitted_variants, side_by_side, wanted_by
from fitline.fitting.variants import Variants
from fitline.formula.lagged_table import LaggedTable


@dataclass
class Predictions:
    """`notes` is complete once `frames` has been used up."""

    fitted: Model | Family
    table: Table
    interval: str | None = None
    level: float = 0.95
    weight: NewWeight = None
    rows: int = field(default=0, init=False)
    _incomplete: int = field(default=0, init=False)
    _outside: int = field(default=0, init=False)

    @cached_property
    def _each(self) -> dict[Any, Model | Family]:
        """Several responses or quantiles each have columns of their own."""
        return fitted_variants(self.fitted) if isinstance(self.fitted, Variants) else {None: self.fitted}

    @property
    def _model(self) -> Model:
        """One that speaks for all, if there are several."""
        return _any_model(next(iter(self._each.values())))

    @property
    def _wanted_names(self) -> list[str]:
        names = []
        for key, one in self._each.items():
            own = _any_model(one).response
            if isinstance(self.fitted, Variants) and key != own:
                own += f"_{self.fitted.by[-1]}{key}"
            bounds = [end + f"_{own}" * (key is not None) for end in ("lower", "upper")]
            names += [f"predicted_{own}", *bounds * bool(self.interval)]
        return [*names, "outside_range"]

    @property
    def names(self) -> list[str]:
        """The new columns, named so as not to replace any of the table's."""
        wanted = self._wanted_names
        taken, names, copy = {name.casefold() for name in self.table.names}, wanted, 1
        while any(name.casefold() in taken for name in names):
            copy += 1
            names = [f"{name}_{copy}" for name in wanted]
        return names

    def frames(self, typed: bool) -> Iterator[pl.DataFrame]:
        """`typed` is as for `verbatim_frames`."""
        names, results = self.names, self._results()
        pending = next(results, None)
        if pending is None:
            raise FitlineError("The data has no rows to predict. Check the file.")
        own = self.table.inner if isinstance(self.table, LaggedTable) else self.table
        for frame in verbatim_frames(own, typed):
            # The two readings of the file cut it in different places.
            parts = [pending]
            while sum(map(len, parts)) < frame.height:
                if (more := next(results, None)) is None:
                    raise _changed()
                parts.append(more)
            values, pending = np.split(np.concatenate(parts), [frame.height])
            *estimates, outside = (
                pl.Series(n, v, nan_to_null=True) for n, v in zip(names, values.T, strict=True)
            )
            flags = outside.cast(pl.Boolean)
            self.rows += frame.height
            self._incomplete += flags.null_count()
            self._outside += int(flags.sum())
            yield frame.hstack([*estimates, flags])
        if len(pending) or next(results, None) is not None:
            raise _changed()

    def _results(self) -> Iterator[Array]:
        table, interval, level, weight = self.table, self.interval, self.level, None
        if interval:
            table, weight = with_new_weights(self._model, table, interval, self.weight)

        def work_of(model: Model) -> RowWork:
            estimate = interval_work(model, interval, level, weight) if interval else line_work(model)
            outside = outside_ranges(model)
            return lambda batch, block: np.column_stack([estimate(batch, block), block.pick(outside(batch))])

        width, each = 4 if interval else 2, list(self._each.values())
        works = [
            on_complete_rows(one, work_of(one), one.precise)
            if isinstance(one, Model)
            else ByGroup.of(one, work_of, width, weight_column(weight))
            for one in each
        ]
        for values in table.map({**weight_column(weight), **wanted_by(each[0])}, side_by_side(works)):
            own = values.reshape(len(values), len(each), width)
            yield np.column_stack([own[:, :, :-1].reshape(len(values), -1), own[:, :, -1].max(axis=1)])

    @property
    def notes(self) -> list[str]:
        model, estimate = self._model, self._model.estimate
        notes = [
            *reading_notes(self.table, model.design.terms.predictor_kinds),
            *{
                note: None
                for one in self._each.values()
                for note in scale_notes(_any_model(one).design.terms)
            },
        ]
        notes += [] if estimate.converged else estimate.warnings
        if self._outside:
            notes.append(
                f"{self._outside:,} of {numbers.count(self.rows, 'row')} had a predictor outside the range "
                f"that the model was fitted on: see {self.names[-1]}."
            )
        if self._incomplete:
            notes.append(
                f"{numbers.count(self._incomplete, 'row')} had a predictor missing, and so no prediction."
            )
        return notes


def _any_model(fitted: Model | Family) -> Model:
    return fitted if isinstance(fitted, Model) else next(iter(fitted.models.values()))


def _changed() -> FitlineError:
    return FitlineError("The data changed while it was being read. Run the command again.")
