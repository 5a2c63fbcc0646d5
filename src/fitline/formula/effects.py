"""Fitted effects of absorbed factors, as the part of a line that takes no coefficient."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.data.batch import Array, Batch, is_missing
from fitline.errors import FitlineWarning, RowError
from fitline.formula.absorbed import AbsorbedFactor
from fitline.formula.design import UNSEEN_REMEDY, Design, as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.filled import unfilled
from fitline.records import cached_property, record


@record
class FactorEffects:
    """One factor's. Every array has an entry for each level."""

    factor: AbsorbedFactor
    estimates: Array
    weights: Array
    """The total weight of the rows fitted: 0 for a singleton's level, and NaN for one that no row has."""
    parts: Array | None
    """For the two largest factors, the connected part that each level is in, if there are several."""
    aliasing: Array | None = None
    """The effects of a combination of the aliased columns and others, which they account for in full."""

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.weights > 0))

    @cached_property
    def average(self) -> float:
        weights = np.nan_to_num(self.weights)
        return float(weights @ self.estimates / weights.sum())

    def codes(self, batch: Batch) -> Array:
        """Each row's level, or -1 if the fit did not meet it."""
        codes = self.factor.codes(partial(as_coded, batch))
        return np.where(np.isnan(self.weights.take(codes)), -1, codes)

    def unseen(self, batch: Batch, codes: Array | None = None) -> Array:
        """A mask of the rows at a level that the fit did not meet. A gap that it filled is not one."""
        unseen = (self.codes(batch) if codes is None else codes) < 0
        for name in self.factor.columns if unseen.any() else ():
            unseen &= ~is_missing(unfilled(batch).column(name))
        return unseen


@record
class FixedEffects:
    factors: tuple[FactorEffects, ...]
    averages: bool = False
    """Whether an unseen level is given its factor's mean effect."""

    @classmethod
    def of(cls, design: Design) -> "FixedEffects | None":
        return next((term for term in design.offset_terms if isinstance(term, cls)), None)

    def __call__(self, evaluator: Evaluator, rows: Array | None) -> Array:
        batch, picked = evaluator.batch, slice(None) if rows is None else rows
        total, parts = np.zeros(batch.size), []
        for own in self.factors:
            codes = own.codes(batch)
            if not self.averages and len(unseen := np.flatnonzero(own.unseen(batch, codes)[picked])):
                raise _unseen(own.factor, batch, int(unseen[0] if rows is None else rows[unseen[0]]))
            total += np.where(codes < 0, own.average, own.estimates.take(codes))
            parts += [] if own.parts is None else [np.where(codes < 0, -1, own.parts.take(codes))[picked]]
        if parts and ((parts[0] != parts[1]) & (np.minimum(*parts) >= 0)).any():
            first, second = (own.factor.label for own in self.factors if own.parts is not None)
            message = (
                f"Some predictions pair levels of {first} and {second} that no chain of fitted rows "
                "connects, so the data could not estimate the sum of their effects."
            )
            warnings.warn(message, FitlineWarning, stacklevel=1)
        return total


def at_average_effects(design: Design) -> Design:
    """The design for imagined rows, which have no levels: each absorbed factor adds its mean effect."""
    if not (effects := FixedEffects.of(design)):
        return design
    average = sum(own.average for own in effects.factors)
    return replace(design, offset_terms=(lambda evaluator, _: np.full(evaluator.batch.size, average),))


def _unseen(factor: AbsorbedFactor, batch: Batch, row: int) -> RowError:
    columns = [as_coded(batch, name) for name in factor.columns]
    level = ":".join(column.labels[column.codes[row]] for column in columns)
    return RowError(
        f"Column {factor.label!r} has the level {level!r} in {{row}}, which the model was not fitted on. "
        + UNSEEN_REMEDY,
        batch.start + row,
    )
