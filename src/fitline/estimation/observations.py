"""What an estimate makes of the rows in one batch."""

from dataclasses import dataclass, field

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.formula.block import Block
from fitline.records import cached_property


@dataclass(frozen=True, eq=False)
class Rows:
    """The observations in one batch; there may be none. Every array has one entry for each."""

    batch: Batch
    block: Block
    """The response, and the columns that the estimating equations multiply by `scores`."""
    residuals: Array
    effect_leverages: Array | float = field(default=0.0, kw_only=True)
    """What absorbed effects add to each row's unit leverage, in a pass that asks for it."""
    span: Array | None = field(default=None, kw_only=True)
    """For an estimate with a `residual_mix`, what that mixes (combinations x rows)."""

    @cached_property
    def positions(self) -> Array:
        """Where they are in the table; `Table.row_labels` names them for the user."""
        return self.batch.start + self.block.places

    @cached_property
    def response(self) -> Array:
        return self.block.with_offset(self.block.response())

    @cached_property
    def weights(self) -> Array:
        """Precision or frequency weights; ones if the fit has neither."""
        return self.block.row_weights()

    @cached_property
    def fitted(self) -> Array:
        return self.response - self.residuals

    @property
    def robust_weights(self) -> Array | None:
        """From 0 to 1, where the estimate `reweights`: its solution is under these too."""
        return None

    @property
    def set_aside(self) -> Array:
        """Which rows the estimate takes for outliers."""
        return np.zeros(self.block.size, bool)

    @property
    def scores(self) -> Array:
        """The estimate makes the sum of each column times these zero. The meat of a sandwich squares them."""
        return self.residuals if self.block.weights is None else self.residuals * self.weights
