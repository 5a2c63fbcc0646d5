"""Splitting rows into a training and a test part, and scoring a line on both."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.formula.block import Block
from fitline.formula.design import Design, as_coded
from fitline.formula.selection import Selection
from fitline.solvers.solution import Line

_RUN = 1 << 16


@dataclass(frozen=True)
class Split:
    """Batch -> a mask of its training rows. It depends on their positions alone, and not on the batching.

    Each run of 65,536 rows gives its share of the test rows. Up to that many, the shuffle is NumPy's
    `RandomState(seed).permutation`, which never changes, and which scikit-learn also splits by.
    """

    rows: int
    training_rows: int
    seed: int | None
    """None to train on the first rows."""
    _ranks: dict[int, Array] = field(default_factory=dict, compare=False, repr=False)

    def __call__(self, batch: Batch) -> Array:
        start, stop = batch.start, batch.start + batch.size
        if self.seed is None:
            return np.arange(start, stop) < self.training_rows
        runs = [self._run(first) for first in range(start - start % _RUN, stop, _RUN)]
        return np.concatenate(runs)[start % _RUN :][: batch.size]

    def _run(self, first: int) -> Array:
        length, tested = min(_RUN, self.rows - first), self.rows - self.training_rows
        if length not in self._ranks:
            ranks = np.empty(length, np.int32)
            ranks[np.random.RandomState(self.seed).permutation(length)] = np.arange(length)
            self._ranks[length] = ranks
        share = (first + length) * tested // self.rows - first * tested // self.rows
        mask = self._ranks[length] >= share
        # Turning one shuffle by a random amount costs far less than another shuffle.
        return (
            np.roll(mask, np.random.RandomState([self.seed or 0, first // _RUN]).randint(length))
            if first
            else mask
        )


def held_out(design: Design, selection: Selection, batch: Batch, precise: bool) -> tuple[Block, Counter[str]]:
    """The test rows of a batch that can be predicted, and a count of the others by reason."""
    training = selection.subset
    assert training is not None
    chosen = replace(selection, subset=lambda batch: ~training(batch)).choose(batch, design.terms.kinds)
    rows, dropped = chosen.rows, chosen.dropped
    assert rows is not None
    for name, levels in design.levels.items():
        column, known = as_coded(batch, name), set(levels)
        unseen = np.array([label not in known for label in column.labels], bool)[column.codes[rows]]
        if unseen.any():
            dropped[f"a level of {name} that no training row has"] += int(unseen.sum())
            rows = rows[~unseen]
    block = design.block(batch, rows, precise)
    if selection.weights is not None:
        block = replace(block, weights=batch.numbers(selection.weights))
    return block, dropped


def response_of(block: Block) -> Array:
    return block.pick(block.strips[-1][-1]).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Score:
    """The errors of some predictions, weighted if the fit is. R² is about the mean of the rows scored."""

    rmse: float
    mae: float
    r_squared: float


@dataclass(frozen=True)
class ErrorSums:
    """Weighted sums of a line's errors, and of those of always predicting one value. They add with `+`."""

    rows: int
    weight: float
    squares: Array
    sizes: Array
    """Both for the line and then for the one value."""
    mean: float
    """The response's mean, less the one value."""
    scatter: float

    @classmethod
    def of(cls, block: Block, line: Line, value: float) -> "ErrorSums":
        if not block.size:
            return cls(0, 0.0, np.zeros(2), np.zeros(2), 0.0, 0.0)
        response = response_of(block)
        weights = None if block.weights is None else block.pick(block.weights).astype(np.float64)
        weight = float(block.size if weights is None else weights.sum())

        def total(values: Array) -> float:
            return float(values.sum() if weights is None else values @ weights)

        errors = (response - line.predict(block), response - value)
        first = float(errors[1][0])
        mean = first + total(errors[1] - first) / weight
        squares, sizes = np.array([[total(e * e), total(np.abs(e))] for e in errors]).T
        return cls(block.size, weight, squares, sizes, mean, total((errors[1] - mean) ** 2))

    def __add__(self, other: "ErrorSums") -> "ErrorSums":
        if not self.rows or not other.rows:
            return self if self.rows else other
        weight, step = self.weight + other.weight, other.mean - self.mean
        return ErrorSums(
            self.rows + other.rows,
            weight,
            self.squares + other.squares,
            self.sizes + other.sizes,
            self.mean + step * other.weight / weight,
            self.scatter + other.scatter + step * step * self.weight * other.weight / weight,
        )

    def scores(self) -> list[Score]:
        """The line's, and the one value's."""
        return [
            Score(
                math.sqrt(squares / self.weight),
                sizes / self.weight,
                1 - squares / self.scatter if self.scatter > 0 else math.nan,
            )
            for squares, sizes in zip(self.squares.tolist(), self.sizes.tolist(), strict=True)
        ]
