"""A file's readings with the amounts that a calibration gives them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitline.data.batch import Array, Batch, Kind
from fitline.document import numbers
from fitline.errors import FitlineError, RowError
from fitline.fitting.model import Model
from fitline.fitting.pipeline import reading_notes
from fitline.inference.calibration import calibration, reading_column, recovered
from fitline.inference.calibration_curve import amount_column
from fitline.moments.by_group import group_codes
from fitline.output.predictions import Predictions
from fitline.records import cached_property


@dataclass
class Amounts(Predictions):
    """With a model for each group, such as an analyte, each row is read off its own group's curve."""

    column: str | None = None
    """The readings, if they are not under the response's name."""
    replicates: int = 1

    @cached_property
    def _reading(self) -> str:
        name = self.column or reading_column(self._model)
        if not self.table.has(name):
            raise FitlineError(f"The data has no column {name!r}. Name the column of readings with --y.")
        return name

    @cached_property
    def _nominal(self) -> str | None:
        """The known amounts, if the data has standards or controls among its rows."""
        name = amount_column(self._model)
        is_known = self.table.has(name) and self.table.kind(self.table.resolve(name)) is Kind.NUMBER
        return name if is_known else None

    @property
    def _wanted_names(self) -> list[str]:
        estimate, recovery = f"estimated_{amount_column(self._model)}", ["recovery"] * bool(self._nominal)
        return [estimate, "std_error", "lower", "upper", *recovery, "outside_range"]

    def _curves(self, batch: Batch) -> Iterator[tuple[Model, Array]]:
        """Each model that some rows of the batch are read by, with those rows."""
        if isinstance(family := self.fitted, Model):
            yield family, np.arange(batch.size)
            return
        codes, keys = group_codes(batch, family.by)
        order = np.argsort(codes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            if (code := codes[rows[0]]) < 0:
                continue
            if (model := family.models.get(family.places.get(keys[code], -1))) is None:
                raise RowError(
                    f"The model has no curve for {keys[code]!r}, in {{row}}. Correct it, or fit that group.",
                    batch.start + int(rows[0]),
                )
            yield model, rows

    def _new_columns(self) -> Iterator[pl.DataFrame]:
        reading, nominal, weight = self._reading, self._nominal, self.weight and str(self.weight)
        width = len(self.names)

        def work(batch: Batch) -> Array:
            result, y = np.full((batch.size, width), np.nan), batch.numbers(reading)
            for model, rows in self._curves(batch):
                weights = batch.numbers(str(weight))[rows] if weight else None
                found = calibration(model, y[rows], self.level, self.replicates, weights)
                columns = [found[name] for name in ("estimate", "std_error", "lower", "upper")]
                columns += [recovered(found["estimate"], batch.numbers(nominal)[rows])] if nominal else []
                result[rows] = np.column_stack(
                    [*columns, np.where(np.isnan(y[rows]), np.nan, found["extrapolated"])]
                )
            return result

        by = () if isinstance(self.fitted, Model) else self.fitted.by
        measured = {str(name): Kind.NUMBER for name in (reading, nominal, weight) if name}
        return map(self._figures, self.table.map(dict.fromkeys(by, Kind.TEXT) | measured, work))

    @property
    def notes(self) -> list[str]:
        notes = reading_notes(self.table, {self._reading: Kind.NUMBER})
        if self._outside:
            notes.append(
                f"{self._outside:,} of {numbers.count(self.rows, 'reading')} fell outside the range of the "
                f"standards: see {self.names[-1]}."
            )
        if self._incomplete:
            notes.append(
                f"{numbers.count(self._incomplete, 'row')} had no reading or no group, and so no amount."
            )
        return notes
