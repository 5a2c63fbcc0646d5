"""The errors of an estimate on rows that it may not have seen."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import add

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table
from fitline.document import numbers
from fitline.errors import listing
from fitline.estimation.estimate import Estimate
from fitline.estimation.goodness import r_squared
from fitline.formula.block import Block
from fitline.formula.effects import FixedEffects
from fitline.numerics.scatter import MeanAndSquares
from fitline.records import record

Mask = Callable[[Batch], Array]


@dataclass(frozen=True)
class Score:
    """The errors of some predictions, weighted if the fit is. R² is about the mean of the rows scored."""

    rmse: float
    mae: float
    r_squared: float


@record
class ErrorSums:
    """Weighted sums of a line's errors, and of those of always predicting the training mean. They add."""

    rows: int
    squares: Array
    sizes: Array
    """Both for the line and then for the mean."""
    signed: float
    """Of the line's errors."""
    response: MeanAndSquares
    unscored: Counter[str]

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        return ErrorSums(*map(add, vars(self).values(), vars(other).values()))

    def check_loss(self, q: float | None) -> float | None:
        """The line's mean loss as the quantile q, if it is one."""
        if q is None:
            return None
        return float((self.sizes[0] / 2 + (q - 0.5) * self.signed) / self.response.weight)

    def scores(self) -> tuple[Score, Score]:
        """The line's, and the mean's."""
        weight, total = float(self.response.weight), float(self.response.squares)
        line, mean = (
            Score(math.sqrt(squares / weight), sizes / weight, r_squared(squares, total))
            for squares, sizes in zip(self.squares.tolist(), self.sizes.tolist(), strict=True)
        )
        return line, mean


def predictable_rows(estimate: Estimate, mask: Mask, batch: Batch) -> tuple[Block, Counter[str]]:
    """The masked rows of a batch that the estimate can predict, and a count of the others by reason."""
    design, selection = estimate.design, replace(estimate.selection, subset=mask)
    rows, dropped = selection.choose(batch, design.terms.kinds)
    assert rows is not None
    for name, levels in design.levels.items():
        column, known = design.coded(batch, name, rows), set(levels)
        unseen = np.array([label not in known for label in column.labels], bool)[column.codes[rows]]
        if unseen.any():
            dropped[f"a level of {name} that no training row has"] += int(unseen.sum())
            rows = rows[~unseen]
    effects = FixedEffects.of(design)
    for own in effects.factors if effects else ():
        if (unseen := own.codes(design.filled(batch))[rows] < 0).any():
            dropped[f"a level of {own.factor.label} that no training row has"] += int(unseen.sum())
            rows = rows[~unseen]
    return selection.weighing(batch, design.block(batch, rows, estimate.predictor.precise)), dropped


def scored_sides(
    table: Table, estimate: Estimate, masks: Sequence[Mask], plain: bool = False
) -> list[ErrorSums]:
    """One pass, for the errors on the rows of each mask. `plain` sets the weights aside."""
    absorbs = bool(estimate.design.terms.absorbed)

    def score(batch: Batch, mask: Mask) -> ErrorSums:
        block, unscored = predictable_rows(estimate, mask, batch)
        block = replace(block, weights=None) if plain else block
        weights = block.row_weights()
        # The mean is of the response with any absorbed effects still in it.
        given = replace(estimate.design, offset_terms=()).block(batch, block.rows) if absorbs else block
        errors = np.array([estimate.predictor.residuals(block), given.response() - estimate.goodness.mean])
        spread = MeanAndSquares.of(errors[1], None if block.weights is None else weights)
        return ErrorSums(
            block.size, errors**2 @ weights, np.abs(errors) @ weights, errors[0] @ weights, spread, unscored
        )

    return table.reduce(
        estimate.selection.wanted(estimate.design.terms.kinds),
        lambda batch: [score(batch, mask) for mask in masks],
        lambda first, second: list(map(add, first, second)),
    )


def describe_check_loss(loss: float) -> str:
    return f"{numbers.number(loss)} a row. Judge a quantile by this, and not by squared errors"


def reasons(counts: Counter[str]) -> str:
    return listing(f"{reason} in {count:,}" for reason, count in counts.most_common())
