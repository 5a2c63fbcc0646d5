"""The search: take the best change that beats luck, and look again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fitline.data.threads import one_blas_thread
from fitline.errors import FitlineError, UnavailableError
from fitline.fitting.model import Model
from fitline.methods.cross_validation import CrossValidation
from fitline.methods.ols import LeastSquares
from fitline.numerics.distributions import t_critical
from fitline.resampling.scheme import FoldScheme
from fitline.search.changes import Change, additions, dropping, other_responses
from fitline.search.columns import Columns, Draft
from fitline.search.rows import search_rows
from fitline.search.scoring import ErrorPair, Promise, Scorer

LEAST_GAIN = 0.005
_ALPHA = 0.04
"""The chance of a false addition, shared among all that are tried."""
_DROP_GAIN = 0.01
_DROP_VARIANCES = 7
"""An idle column costs a variance of held-out error, but by luck seems to cost up to two."""
_RESPONSE_LEVEL = 0.95
_RIVALS = 3


@dataclass(frozen=True)
class Effort:
    rows: int
    cells: int
    """Rows x columns. A wide model gets fewer rows."""
    columns: int
    steps: int
    shaped: int
    paired: int
    trials: int
    """How many of the most promising changes are looked at again after a step."""


FULL = Effort(rows=25_000, cells=8_000_000, columns=1_000, steps=25, shaped=100, paired=30, trials=8)
SHORT = Effort(rows=5_000, cells=1_000_000, columns=400, steps=3, shaped=20, paired=8, trials=4)


class Trial(NamedTuple):
    change: Change
    errors: ErrorPair
    columns: int = 0
    """How many it adds."""


def starting_scorer(model: Model, scheme: FoldScheme, effort: Effort, final: float | None) -> Scorer:
    method, terms = model.source("Trying other models")[1].method, model.design.terms
    by_least_squares = isinstance(method, CrossValidation) and isinstance(method.subject, LeastSquares)
    if not (model.estimate.is_least_squares or by_least_squares):
        raise model.estimate.refusal(
            "suggestions",
            "changes are tried by least squares. Search from fitline.ols, then refit",
        )
    width = len(model.coef)
    if width > effort.columns:
        raise UnavailableError(
            f"Changes are tried on models of up to {effort.columns:,} coefficients, and this has {width:,}. "
            "Start from fewer terms, or absorb a wide factor, as in y ~ x | zip."
        )
    rows = search_rows(model, scheme, min(effort.rows, effort.cells // max(width, 1)), final)
    with one_blas_thread():
        scorer = Scorer(Columns(rows, terms), Draft.of(terms))
    if scorer.df - (rows.ends[-1] - rows.ends[-2]) * (not rows.demeaned) < 3:
        raise UnavailableError(
            f"{rows.batch.size:,} rows are too few to test a model of {width:,} coefficients on. "
            "Start from fewer terms, or use fitline.lasso."
        )
    return scorer


def _bar(candidates: int, df: int) -> float:
    """The margin that luck seldom gives to any of so many additions.

    A column whose t statistic is T saves T² - 2 variances of held-out error, give or take 2 T.
    """
    t = float(t_critical(1 - _ALPHA / candidates, df))
    return max(1.0, (t * t - 2) / (2 * t))


class Search:
    def __init__(self, scorer: Scorer, effort: Effort, tick: Callable[[], object] = lambda: None) -> None:
        self.scorer, self.effort, self.tick = scorer, effort, tick
        self.tried: set[str] = set()
        self.cut_short, self._logs_may_help = False, True
        self._shares: dict[str, float] = {}
        """What each addition last promised; 0 if it came to nothing. They seldom promise more later."""

    def _screened(self, changes: list[Change]) -> list[tuple[Promise, Change]]:
        found = []
        for change in changes:
            try:
                promise = self.scorer.promise([t for t in change.draft.terms if t not in self.scorer.places])
            except FitlineError:  # Ties may leave no room for knots.
                continue
            self._count(change)
            if promise.rank >= change.df and promise.share > 0:
                found.append((promise, change))
        return sorted(found, key=lambda pair: -pair[0].share)

    def _count(self, change: Change) -> None:
        self.tried.add(change.text)
        self.tick()

    def trial(self, change: Change, columns: int = 0) -> Trial:
        self._count(change)
        return Trial(change, self.scorer.compared(self.scorer.squares(change.draft)), columns)

    def promising(self) -> list[Trial]:
        """The trials of the likeliest additions and of other responses, whether or not they beat luck."""
        screened = self._screened(additions(self.scorer, self.effort.shaped, self.effort.paired))
        trials = [self.trial(change, promise.rank) for promise, change in screened[: 2 * self.effort.trials]]
        return [*trials, *self.responses()]

    def _awake(self, changes: list[Change]) -> list[Change]:
        """The new changes, and the few that promised most, with the other shapes of their columns."""
        known = [change for change in changes if self._shares.get(change.text)]
        leading = sorted(known, key=lambda change: -self._shares[change.text])[: self.effort.trials]
        names = {change.column or change.text for change in leading}
        new = [change for change in changes if change.text not in self._shares]
        return new + [change for change in known if (change.column or change.text) in names]

    def _additions(self) -> list[Trial]:
        changes = additions(self.scorer, self.effort.shaped, self.effort.paired)
        awake, passed = self._awake(changes), list[Trial]()
        likely = [
            (promise, change)
            for promise, change in self._screened(awake)
            if promise.p_value * len(changes) < _ALPHA and promise.share > LEAST_GAIN
        ]
        self._shares |= {change.text: 0.0 for change in awake}
        self._shares |= {change.text: promise.share for promise, change in likely}
        for done, (promise, change) in enumerate(likely):
            # What promises less than one that has passed is of interest only if it is simpler, or close.
            alike = [one.columns for one in passed if change.column and one.change.column == change.column]
            if alike:
                wanted = promise.rank < min(alike)
            else:
                wanted = done < (_RIVALS if passed else 4 * self.effort.trials)
            if not wanted:
                continue
            trial = self.trial(change, promise.rank)
            if trial.errors.gain >= LEAST_GAIN and trial.errors.margin > _bar(len(changes), trial.errors.df):
                passed.append(trial)
            else:
                self._shares[change.text] = 0.0
        return passed

    def responses(self) -> list[Trial]:
        """A response that brings logs of predictors gets no credit for what those would do without it."""
        trials, scorer = [], self.scorer
        for change, errors, _ in map(self.trial, other_responses(scorer, self._logs_may_help)):
            margin = errors.margin
            if change.draft.terms != scorer.draft.terms:
                without = scorer.squares(Draft(scorer.draft.response, change.draft.terms))
                margin = min(margin, scorer.compared(errors.squares, without).margin)
            trials.append(Trial(change, errors._replace(margin=margin)))
        self._logs_may_help = any(trial.errors.gain > 0 for trial in trials)
        return trials

    def _responses(self) -> list[Trial]:
        return [
            trial
            for trial in self.responses()
            if trial.errors.gain >= LEAST_GAIN
            and trial.errors.margin > t_critical(_RESPONSE_LEVEL, trial.errors.df)
        ]

    def _drops(self) -> list[Trial]:
        if not (found := self.scorer.pruned()):
            return []
        self._count(change := dropping(self.scorer.draft, found[0]))
        errors = found[1]
        needed = max(_DROP_GAIN, _DROP_VARIANCES / 2 / self.scorer.df)
        return [Trial(change, errors)] if errors.gain >= needed and errors.margin > 1 else []

    def best(self, trials: list[Trial]) -> Trial:
        """The least error; or a simpler shape of the same column, if it is within a standard error."""
        least = min(trials, key=lambda trial: trial.errors.after)
        alike = [
            trial
            for trial in trials
            if trial.change.column
            and trial.change.column == least.change.column
            and self.scorer.compared(least.errors.squares, trial.errors.squares).margin < 1
        ]
        return min([least, *alike], key=lambda trial: trial.columns)

    def _next(self) -> Trial | None:
        waiting = bool(self._shares)
        if not (passed := self._responses() + self._additions()) and waiting:
            self._shares.clear()
            passed = self._additions()
        # Noise goes last: a column with no slope may yet matter through a curve or a product.
        return self.best(passed) if (passed := passed or self._drops()) else None

    def steps(self) -> Iterator[Trial]:
        effort = self.effort
        room = min(effort.columns, 1.25 * effort.cells / self.scorer.rows.batch.size)
        room = max(room, self.scorer.rank)
        for _ in range(effort.steps):
            if self.scorer.rank > room:
                break
            if self.scorer.is_exact or not (step := self._next()):
                return
            self.scorer = Scorer(self.scorer.columns, step.change.draft)
            if step.change.kind == "response":
                self._shares.clear()
            yield step
        self.cut_short = True
