"""`test_size`: fitting some of the rows, and scoring the fit on the others."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from operator import add
from typing import Any

from fitline.data.batch import Batch
from fitline.document import numbers
from fitline.document.parts import Grid, Heading, Part, Printable
from fitline.errors import FitlineError, check_choice, listing
from fitline.inference.split import ErrorSums, Score, Split, held_out
from fitline.models.fit import Fit
from fitline.models.problem import Problem
from fitline.moments.summarise import Summariser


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

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.unscored:
            count = numbers.count(self.unscored.total(), "test row")
            notes.append(f"Left {count} unscored: {_reasons(self.unscored)}.")
        if math.isnan(self.test.r_squared):
            notes.append("The response does not vary among the test rows, so their R² is undefined.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        return numbers.plain(asdict(replace(self, unscored=Counter())) | {"unscored": dict(self.unscored)})

    def _parts(self) -> list[Part]:
        scored = [
            ("training", "model", self.n_train, self.train),
            ("training", "mean only", self.n_train, self.baseline_train),
            ("test", "model", self.n_test, self.test),
            ("test", "mean only", self.n_test, self.baseline_test),
        ]
        rows = [
            [
                part,
                by,
                f"{count:,}",
                numbers.number(s.rmse),
                numbers.number(s.mae),
                numbers.share(s.r_squared),
            ]
            for part, by, count, s in scored
        ]
        how = "the last rows" if self.seed is None else f"rows drawn with seed {self.seed}"
        return [
            Heading(f"Hold-out test, on {how}"),
            Grid(["part", "predicted by", "rows", "RMSE", "MAE", "R²"], rows, 2),
        ]


def _reasons(unscored: Counter[str]) -> str:
    return listing(f"{reason} in {count:,}" for reason, count in unscored.most_common())


def training_part(problem: Problem, test_size: Any, seed: Any, shuffle: bool) -> Problem:
    """The problem on int(n (1 - test_size)) of the table's n rows, whether or not they are complete."""
    if not (isinstance(test_size, Real) and 0 < float(test_size) < 1):
        raise FitlineError(f"test_size must be between 0 and 1, not {test_size!r}. For a fifth, write 0.2.")
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**32):
        raise FitlineError(f"seed must be a whole number from 0 to {2**32 - 1}, not {seed!r}.")
    check_choice("shuffle", shuffle, (True, False))
    table = problem.table
    rows = table.rows or table.reduce(
        problem.selection.wanted(problem.terms.kinds), lambda batch: batch.size, add
    )
    training_rows = int(rows * (1 - float(test_size)))
    if not 0 < training_rows < rows:
        raise FitlineError(
            f"A test size of {test_size} leaves none of the {numbers.count(rows, 'row')} to "
            f"{'test' if training_rows else 'train'} on. Choose one nearer 0.5, or use more rows."
        )
    split = Split(rows, training_rows, int(seed) if shuffle else None)
    return replace(problem, selection=replace(problem.selection, subset=split))


def scored(fit: Fit) -> Fit:
    design, selection, line, split = fit.design, fit.selection, fit.line, fit.selection.subset
    assert isinstance(split, Split)
    mean = float(fit.moments.means()[design.response_slot])
    training = Summariser(design, selection, depth=int(line.precise))

    def work(batch: Batch) -> tuple[ErrorSums, ErrorSums, Counter[str]]:
        tested, unscored = held_out(design, selection, batch, line.precise)
        return ErrorSums.of(training.block(batch)[0], line, mean), ErrorSums.of(tested, line, mean), unscored

    train, test, unscored = fit.data("A hold-out test").reduce(
        training.wanted, work, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])
    )
    if not test.rows:
        raise FitlineError(
            f"No test row can be scored ({_reasons(unscored)}). Hold out more rows, or others: "
            + ("shuffle them." if split.seed is None else "change the seed.")
        )
    (on_train, mean_on_train), (on_test, mean_on_test) = train.scores(), test.scores()
    holdout = Holdout(
        train.rows, test.rows, split.seed, on_train, mean_on_train, on_test, mean_on_test, unscored
    )
    return replace(fit, holdout=holdout, remarks=(*fit.remarks, *holdout.notes))
