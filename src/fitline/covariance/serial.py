"""Newey-West errors, for rows in time order."""

import re
from dataclasses import replace

import numpy as np

from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.covariance.meat import MAX_JOINT, Meat, Whitened
from fitline.data.batch import Array, Kind
from fitline.data.timeline import MAX_LAGS, Chronology, Timeline
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.estimation.in_time import is_reordered, runs_in_time, summed
from fitline.estimation.observations import Rows
from fitline.numerics.lagged import Lagged, Stretch
from fitline.resampling.scheme import FoldScheme


class NeweyWest(CovarianceType):
    kinds = ("hac",)
    usage = "LAGS"
    allows_dependence = True

    def __init__(self, kind: str, argument: str) -> None:
        if not re.fullmatch(r"[0-9]{1,9}", argument) or int(argument) > MAX_LAGS:
            raise FitlineError(
                f"se='hac:{argument}' needs a number of lags from 0 to {MAX_LAGS:,}, as in 'hac:4'."
            )
        super().__init__(kind, str(int(argument)))

    def describe(self, sandwich: Sandwich | None) -> str:
        return f"Newey-West, {numbers.count(int(self.argument), 'lag')}"

    @property
    def by_leverage(self) -> bool:
        return False

    def fold_scheme(self) -> FoldScheme:
        return FoldScheme(5, in_time=True)

    def compute(self, scores: Scores) -> Sandwich:
        lags, n, solution = int(self.argument), scores.n, scores.fitted.solution
        if lags >= n:
            raise FitlineError(
                f"hac:{lags} needs more than {lags:,} rows, and there are {n:,}. Use fewer lags."
            )
        if solution.eliminated and solution.rank > MAX_JOINT:
            raise FitlineError(
                f"Newey-West errors allow a factor of up to {MAX_JOINT:,} levels. Cluster by it instead."
            )
        frequency, scores = scores.estimate.selection.frequency, Scores(replace(scores.fitted, dense=True))
        lagged = Lagged(
            lags, lambda run: _bartlett(lags, run), lambda run, more: (lags + 1) * (run.T * more) @ run
        )

        def work(rows: Rows, design: Whitened) -> Stretch:
            residuals = rows.scores / rows.weights if frequency else rows.scores
            return lagged.stretch(design.dense() * residuals[:, None], rows.weights if frequency else None)

        fitted, levels = scores.fitted, len(solution.eliminated.weights) if solution.eliminated else 0
        order, kinds = fitted.selection.order or Chronology(), fitted.design.terms.kinds
        if not order.time and Kind.DATE in kinds.values():
            Timeline.of(fitted.table, order).check_dates(kinds, "Newey-West errors follow", either_way=True)
        if not is_reordered(fitted):
            return scores.sandwich(Meat.plain(scores.reduce(work, lagged.join).total, levels))
        parts = scores.map(lambda rows, design: (rows.positions, _packed(design.scaled(rows.scores))))
        runs = runs_in_time(fitted, parts, lags, solution.rank)
        return scores.sandwich(
            Meat.plain(summed(lagged, (_dense(run, levels) for run in runs)).total, levels)
        )


def _packed(design: Whitened) -> Array:
    """As one array, with a wide factor still in two columns."""
    return np.column_stack([design.codes, design.own, design.within]) if design.levels else design.within


def _dense(run: Array, levels: int) -> Array:
    return Whitened(run[:, 2:], run[:, 0].astype(np.intp), run[:, 1], levels).dense() if levels else run


def _bartlett(lags: int, scores: Array) -> Array:
    """Bartlett's weights count the windows of lags + 1 rows that hold both rows of a pair."""
    (rows, width), covered = scores.shape, 0
    windows = np.zeros((rows + lags, width))
    # `scores` becomes the sums of 1, 2, 4, ... rows, and each binary digit of the window's length adds one.
    for size in (1 << digit for digit in range((lags + 1).bit_length())):
        if size & (lags + 1):
            windows[covered : covered + len(scores)] += scores
            covered += size
        if 2 * size <= lags + 1:
            half, scores = scores, np.concatenate([scores, np.zeros((size, width))])
            scores[size:] += half
    return windows.T @ windows / (lags + 1)
