"""`test_size`: fitting some of the rows, and scoring the fit on the others."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from operator import add
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table, Wanted
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Heading, Part
from fitline.document.printable import Printable
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate
from fitline.formula.block import Block
from fitline.formula.row_expression import RowExpression
from fitline.formula.selection import Selection
from fitline.resampling.scoring import Score, describe_check_loss, predictable_rows, reasons, scored_sides

_RUN = 1 << 16


@dataclass(frozen=True)
class TrainingRows:
    """Batch -> a mask of its training rows. It depends on their positions alone, and not on the batching.

    Each run of 65,536 rows gives its share of the test rows. Up to that many, the shuffle is NumPy's
    `RandomState(seed).permutation`, which never changes, and which scikit-learn also splits by.
    """

    rows: int
    training_rows: int
    seed: int | None
    """None to train on the first rows."""
    considered: tuple[Array, Array] | None = field(default=None, compare=False, repr=False)
    """Under `where`, only these rows have positions: a bit for each row, and how many precede each run."""
    _ranks: dict[int, Array] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        table: Table,
        wanted: Wanted,
        test_size: float,
        seed: int | None,
        where: RowExpression | None = None,
    ) -> "TrainingRows":
        """All but ceil(n test_size) of the table's n rows, complete or not, as in scikit-learn."""
        considered = None
        if where:
            mask = np.concatenate([np.zeros(0, bool), *table.map(wanted, lambda batch: where(batch) != 0)])
            before = np.cumsum(
                [0, *(np.count_nonzero(mask[at : at + _RUN]) for at in range(0, len(mask), _RUN))]
            )
            rows, considered = int(before[-1]), (np.packbits(mask), before)
        else:
            rows = table.rows or table.reduce(wanted, lambda batch: batch.size, add)
        training_rows = rows - math.ceil(rows * test_size)
        if not 0 < training_rows < rows:
            raise FitlineError(
                f"A test size of {test_size} leaves none of the {numbers.count(rows, 'row')} to "
                f"{'test' if training_rows else 'train'} on. Choose one nearer 0.5, or use more rows."
            )
        return cls(rows, training_rows, seed, considered)

    def __call__(self, batch: Batch) -> Array:
        if self.considered is None:
            return self._between(batch.start, batch.start + batch.size)
        (bits, before), (run, skipped) = self.considered, divmod(batch.start, _RUN)
        mask = np.unpackbits(bits[run * _RUN // 8 :], count=skipped + batch.size).view(bool)
        start, own = int(before[run] + np.count_nonzero(mask[:skipped])), mask[skipped:]
        if count := np.count_nonzero(own):
            own[own.copy()] = self._between(start, start + int(count))
        return own

    def _between(self, start: int, stop: int) -> Array:
        if self.seed is None:
            return np.arange(start, stop) < self.training_rows
        runs = [self._run(first) for first in range(start - start % _RUN, stop, _RUN)]
        return np.concatenate(runs)[start % _RUN :][: stop - start]

    def _run(self, first: int) -> Array:
        length, tested = min(_RUN, self.rows - first), self.rows - self.training_rows
        if length not in self._ranks:
            ranks = np.empty(length, np.int32)
            ranks[np.random.RandomState(self.seed).permutation(length)] = np.arange(length)
            self._ranks[length] = ranks
        share = (first + length) * tested // self.rows - first * tested // self.rows
        mask = self._ranks[length] >= share
        if not first:
            return mask
        # Turning one shuffle by a random amount costs far less than another shuffle.
        return np.roll(mask, np.random.RandomState([self.seed or 0, first // _RUN]).randint(length))

    @property
    def complement(self) -> Callable[[Batch], Array]:
        return lambda batch: ~self(batch)


@dataclass(frozen=True)
class EarliestRows(TrainingRows):
    """Those before a time, which is chosen so that rows of one time stay together."""

    time: str = field(kw_only=True)
    end: Any = field(kw_only=True)

    @classmethod
    def like(
        cls, first: TrainingRows, table: Table, selection: Selection, wanted: Wanted, time: str
    ) -> TrainingRows:
        def times_of(batch: Batch) -> Array:
            times = batch.numbers(time)
            return times[selection.considered(batch) & ~np.isnan(times)]

        times = np.concatenate(list(table.map(wanted, times_of)))
        at = len(times) * first.training_rows // first.rows
        if not len(times) or (end := np.partition(times, at)[at]) == times.min():
            raise FitlineError(f"No earlier {time} is left to train on. Choose a smaller test size.")
        return cls(first.rows, first.training_rows, None, time=time, end=end)

    def __call__(self, batch: Batch) -> Array:
        return batch.numbers(self.time) < self.end


@dataclass(frozen=True, repr=False)
class Holdout(Printable):
    """The scores of a fit on its training and test rows. It is `fit.holdout`.

    The baselines always predict the mean of the training rows.

    >>> import fitline
    >>> holdout = fitline.ols("Y ~ X", "example:auto_insurance", test_size=0.2).holdout
    >>> holdout.n_train, holdout.n_test, holdout.test.rmse < holdout.baseline_test.rmse
    (50, 13, True)
    """

    n_train: int
    n_test: int
    seed: int | None
    """None if the last rows were held out."""
    train: Score
    baseline_train: Score
    test: Score
    baseline_test: Score
    unscored: Counter[str]
    """The test rows that could not be scored, by reason."""
    check_loss: float | None = None
    """Of a quantile fit: its mean over the test rows."""

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.unscored:
            count = numbers.count(self.unscored.total(), "test row")
            notes.append(f"Left {count} unscored: {reasons(self.unscored)}.")
        if math.isnan(self.test.r_squared):
            notes.append("The response does not vary among the test rows, so their R² is undefined.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(replace(self, unscored=Counter())) | {"unscored": dict(self.unscored)}
        if self.check_loss is None:
            del fields["check_loss"]
        return numbers.plain(fields)

    def _parts(self) -> list[Part]:
        scored = [
            ("training", "model", self.n_train, self.train),
            ("training", "mean only", self.n_train, self.baseline_train),
            ("test", "model", self.n_test, self.test),
            ("test", "mean only", self.n_test, self.baseline_test),
        ]
        rows = [
            [part, by, f"{n:,}", numbers.number(s.rmse), numbers.number(s.mae), numbers.share(s.r_squared)]
            for part, by, n, s in scored
        ]
        how = "the last rows" if self.seed is None else f"rows drawn with seed {self.seed}"
        headers = ["part", "predicted by", "rows", "RMSE", "MAE", "R²"]
        parts: list[Part] = [Heading(f"Hold-out test, on {how}"), Grid(headers, rows, 2)]
        if self.check_loss is not None:
            parts.append(Facts([("Test check loss", describe_check_loss(self.check_loss))]))
        return parts


def holdout_test(table: Table, estimate: Estimate, training: TrainingRows) -> Holdout:
    train, test = scored_sides(table, estimate, [training, training.complement])
    if not test.rows:
        raise FitlineError(
            f"No test row can be scored ({reasons(test.unscored)}). Hold out more rows, or others: "
            + ("shuffle them." if training.seed is None else "change the seed.")
        )
    return Holdout(
        train.rows,
        test.rows,
        training.seed,
        *train.scores(),
        *test.scores(),
        test.unscored,
        test.check_loss(estimate.share_below),
    )


def held_out_blocks(estimate: Estimate, batch: Batch) -> list[Block]:
    """The batch's test rows that can be predicted; no block at all if none were held out."""
    training = estimate.selection.first_subset
    if not isinstance(training, TrainingRows):
        return []
    return [predictable_rows(estimate, training.complement, batch)[0]]
