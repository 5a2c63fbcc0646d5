"""A file's rows with a model's predictions beside them, a frame at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fitline.data.batch import Array, Batch
from fitline.data.files.verbatim import verbatim_frames
from fitline.data.table import Table
from fitline.document import numbers
from fitline.errors import FitlineError, listing
from fitline.formula.block import Block
from fitline.models.estimated import Estimated
from fitline.models.fit import Fit
from fitline.models.model import Model


@dataclass
class Predictions:
    """`notes` is complete once `frames` has been used up."""

    model: Model
    table: Table
    interval: str | None = None
    level: float = 0.95
    weight: str | float | None = None
    rows: int = field(default=0, init=False)
    _incomplete: int = field(default=0, init=False)
    _outside: int = field(default=0, init=False)

    @property
    def names(self) -> list[str]:
        """The new columns, named so as not to replace any of the table's."""
        bounds = ["lower", "upper"] if self.interval else []
        wanted = [f"predicted_{self.model.response}", *bounds, "outside_range"]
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
        for frame in verbatim_frames(self.table, typed):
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
        model, line = self.model, self.model.line
        estimate: Callable[[Batch, Block], Array]
        also: Sequence[str] = ()
        if self.interval is None:
            estimate, precise = lambda _, block: line.predict(block), line.precise
        elif isinstance(model, Estimated):
            estimate, also = model.interval_work(self.table, self.interval, self.level, self.weight)
            precise = model.solution.precise or line.precise
        else:
            raise FitlineError("A penalised or selected model has no intervals. Leave out --interval.")

        def work(batch: Batch, block: Block) -> Array:
            return np.column_stack([estimate(batch, block), block.pick(model.outside_ranges(batch))])

        return model.per_batch(self.table, work, precise, also)

    @property
    def notes(self) -> list[str]:
        model, response = self.model, self.model.design.terms.response
        notes = self.table.notes([self.table.resolve(name) for name in model.design.terms.predictor_kinds])
        if response.plain is None:
            notes.append(
                f"Predictions are on the scale of {model.response}, not of {listing(response.columns)}."
            )
        if isinstance(model, Fit) and model.descent:
            notes += model.descent.notes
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


def _changed() -> FitlineError:
    return FitlineError("The data changed while it was being read. Run the command again.")
