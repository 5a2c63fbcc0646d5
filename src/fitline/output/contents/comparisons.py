"""What a fit expects of imagined rows, and how two of them differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError, RowError
from fitline.formula.block import Block
from fitline.models.estimated import Estimated
from fitline.numerics.distributions import t_critical
from fitline.output.contents.predictors import Predictor, Value

Setting = Mapping[str, Value]
"""An imagined row: these values, and the usual one of every other predictor."""


@dataclass(frozen=True)
class Difference:
    estimate: float
    """NaN if the data cannot tell."""
    reach: float
    """Half the width of the 95% interval."""

    @property
    def strength(self) -> float:
        """Above 1 if the interval excludes zero; 0 if there is no interval."""
        if np.isnan(self.estimate + self.reach) or not self.estimate:
            return 0.0
        return abs(self.estimate) / self.reach if self.reach > 0 else np.inf


@dataclass(frozen=True)
class Comparer:
    fit: Estimated
    predictors: Mapping[str, Predictor]

    def _block(self, settings: Sequence[Setting]) -> Block:
        columns = {
            name: predictor.column([setting.get(name, predictor.usual) for setting in settings])
            for name, predictor in self.predictors.items()
        }
        precise = self.fit.solution.precise or self.fit.line.precise
        try:
            return self.fit.design.block(Batch(0, len(settings), columns), None, precise, response=False)
        except RowError:
            raise FitlineError("The formula is undefined at typical values of the predictors.") from None

    def _heights(self, block: Block) -> Array:
        line = self.fit.line
        # The response's offset would only take digits from a difference.
        return replace(line, shift=np.append(line.shift[:-1], 0.0)).predict(block)

    def heights(self, settings: Sequence[Setting]) -> Array:
        """The predictions, less some constant."""
        return self._heights(self._block(settings))

    def differences(self, pairs: Sequence[tuple[Setting, Setting]]) -> list[Difference]:
        """The second of each pair less the first."""
        fit, block = self.fit, self._block([setting for pair in pairs for setting in pair])
        heights, whitened = self._heights(block), fit.solution.whiten(block)
        estimates = np.where(self._knowable(block), heights[1::2] - heights[::2], np.nan)
        try:
            variances = fit.covariance.of_directions(whitened[1::2] - whitened[::2]).diagonal()
        except FitlineError:
            variances = np.full(len(pairs), np.nan)
        reaches = t_critical(0.95, fit.covariance.df) * np.sqrt(variances)
        return list(map(Difference, estimates.tolist(), reaches.tolist()))

    def _knowable(self, block: Block) -> Array:
        """Which pairs lie in combinations of levels that occur, and differ in no aliased level."""
        fit, known = self.fit, np.ones(block.size // 2, bool)
        aliased, weights = fit.design.slots[~fit.solution.kept], fit.moments.products[0, 0]
        for cells in block.cells:
            slots = (cells.offset + cells.codes).reshape(-1, 2)
            differs = slots[:, 0] != slots[:, 1]
            if cells.values is None:
                known &= (weights[slots] > 0).all(axis=1)
            else:
                differs |= cells.values[::2] != cells.values[1::2]
            known &= ~(differs & np.isin(slots, aliased).any(axis=1))
        return known
