"""The reference grid: imagined rows, in which some predictors vary and the others are held typical."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.covariance.meat import Whitener
from fitline.data.batch import Array, Batch, Coded, Column, Kind
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.fitting.prediction import interval_work
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.numerics.distributions import t_critical

Value = float | str
"""A level, a number, or a date in days."""
Varied = Mapping[str, Sequence[Value] | Array]
"""For some predictors, a value for each row."""


def levels_of(design: Design, name: str) -> Sequence[str]:
    """A predictor's levels; none if it is only a number or a date."""
    if name in design.levels or design.terms.kinds[name] is not Kind.TEXT:
        return design.levels.get(name, ())
    compared = design.terms.compared.get(name, ())
    return ("False", "True") if set(compared) <= {"False", "True"} else ("(any other)", *compared)


def partners(design: Design, name: str) -> list[str]:
    """The predictors that share a term with this one."""
    together = (term.columns for term in design.terms.terms)
    return list(
        {other: None for columns in together if name in columns for other in columns if other != name}
    )


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    model: Model
    held: Mapping[str, Value]
    """The value of each predictor where it does not vary: a median, or the commonest level."""

    def rows(self, varied: Varied) -> tuple[Batch, Block]:
        """The block leaves out the rows where the formula is undefined, as 1 / x is between -1 and 1."""
        design, size = self.model.design, len(next(iter(varied.values())))
        values = {name: [value] * size for name, value in self.held.items()} | dict(varied)
        batch = Batch(0, size, {name: self._column(name, own) for name, own in values.items()})
        with np.errstate(all="ignore"):
            evaluator = Evaluator(batch, design.states)
            columns = [
                high for v in design.terms.numerics[:-1] if not v.plain for high, _ in evaluator.columns(v)
            ]
            defined = np.flatnonzero(np.isfinite(sum(columns, np.zeros(size))))
        return batch, design.block(batch, defined, self.model.precise, response=False)

    def _column(self, name: str, values: Any) -> Column:
        design = self.model.design
        if (kind := design.terms.kinds[name]) is Kind.TEXT:
            labels, codes = np.unique(np.array(values, object), return_inverse=True)
            return Coded(codes, labels.tolist())
        return np.array(values, "datetime64" if name in design.levels and kind is Kind.DATE else np.float64)

    def _occurs(self, block: Block) -> Array:
        """Whether each row's levels were seen together. A cell with no rows has no estimate."""
        moments, occurs = self.model.estimate.moments, np.ones(block.size, bool)
        for cells in block.cells:
            if moments and cells.values is None:
                occurs &= moments.products[0, 0, cells.offset + block.pick(cells.codes)] > 0
        return occurs

    def predictions(self, varied: Varied, kind: str = "mean", level: float = 0.95) -> Array:
        """3 x rows: the fit and the ends of its interval, with NaN for what the model cannot tell."""
        batch, block = self.rows(varied)
        block, result = block.only(block.places[self._occurs(block)]), np.full((3, batch.size), np.nan)
        if self.model.covariance:
            result[:, block.places] = interval_work(self.model, kind, level)(batch, block).T
        else:
            result[0, block.places] = self.model.predictor.predict(block)
        return result

    def _defined(self, varied: Varied) -> Block:
        batch, block = self.rows(varied)
        if block.size < batch.size:
            raise FitlineError("The formula is undefined at typical values of the predictors.")
        return block

    def _heights(self, block: Block) -> Array:
        predictor = self.model.predictor
        # The response's offset would only take digits from a difference.
        return replace(predictor, shift=np.append(predictor.shift[:-1], 0.0)).predict(block)

    def heights(self, varied: Varied) -> Array:
        """The predictions, less some constant."""
        return self._heights(self._defined(varied))

    def differences(self, varied: Varied, level: float = 0.95) -> tuple[Array, Array]:
        """The rows come in pairs. The second of each less the first, and its interval's half-width."""
        block, covariance = self._defined(varied), self.model.covariance
        heights, half_widths = self._heights(block), np.full(block.size // 2, np.nan)
        if covariance:
            whitened = Whitener(covariance.solution)(block).dense()
            with suppress(FitlineError):
                errors = np.sqrt(covariance.of_directions(steps := whitened[1::2] - whitened[::2]).diagonal())
                half_widths = t_critical(level, covariance.df_of_directions(steps)) * errors
        return np.where(self._comparable(block), heights[1::2] - heights[::2], np.nan), half_widths

    def _comparable(self, block: Block) -> Array:
        """Which pairs lie in combinations of levels that occur, and differ in no aliased level."""
        known = np.logical_and(*self._occurs(block).reshape(-1, 2).T)
        aliased = self.model.design.slots[np.isnan(self.model.coef)]
        for cells in block.cells:
            slots = (cells.offset + cells.codes).reshape(-1, 2)
            differs = slots[:, 0] != slots[:, 1]
            if cells.values is not None:
                differs |= cells.values[::2] != cells.values[1::2]
            known &= ~(differs & np.isin(slots, aliased).any(axis=1))
        return known
