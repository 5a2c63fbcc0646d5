"""From the arguments that say how to cross-validate to a problem, its design and its folds."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.options import ReadKeywords
from fitline.data.source import with_columns
from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.formula.learn import learn
from fitline.inference.choice.folds import (
    MAX_FOLDS,
    Folds,
    Shuffled,
    UsableRows,
    by_group,
    in_time_order,
    single_rows,
)
from fitline.models.problem import Problem, pose

DEFAULT_FOLDS = 10


class DataKeywords(ReadKeywords, total=False):
    """What every model-choosing function takes besides its own options; `cross_validate` describes them."""

    intercept: bool | None
    weights: Any
    frequency_weights: Any
    folds: Any
    groups: Any
    time: Any
    seed: int


@dataclass(frozen=True)
class Resampling:
    problem: Problem
    design: Design
    count: int | None
    """The number of folds; None for one to each row, or to each value of `column`."""
    option: str | None
    """Which of "folds", "groups" and "time" says how to deal the rows, if any does."""
    column: str | None
    seed: int

    @property
    def leaves_one_out(self) -> bool:
        return self.count is None and self.option is None

    def folds(self) -> Folds:
        problem = self.problem
        rows = UsableRows(problem.table, problem.selection, problem.terms.kinds)
        if self.option == "time":
            return in_time_order(rows, self.column, self.count or 0)
        if self.column is not None:
            return by_group(rows, self.column, self.count, self.seed)
        if self.count is None:
            return single_rows(rows.times(None)[0], "Leaving out each row")
        return Shuffled(self.count, f"at random, seed {self.seed}", self.seed)


def resampling(model: Any, data: Any, **options: Unpack[DataKeywords]) -> Resampling:
    rest: Any = options
    folds, groups, time = rest.pop("folds", DEFAULT_FOLDS), rest.pop("groups", None), rest.pop("time", None)
    seed = rest.pop("seed", 0)
    if not is_whole(seed) or seed < 0:
        raise FitlineError(f"seed must be a whole number from 0 up, not {seed!r}.")
    loo = isinstance(folds, str) and folds == "loo"
    labelled = not loo and (isinstance(folds, str) or np.ndim(folds) > 0)
    if not (loo or labelled or (is_whole(folds) and 2 <= folds <= MAX_FOLDS)):
        raise FitlineError(f'folds must be a whole number from 2 to {MAX_FOLDS:,}, or "loo", not {folds!r}.')
    given = {"folds": folds if labelled else None, "groups": groups, "time": None if time is False else time}
    given = {option: value for option, value in given.items() if value is not None}
    if len(given) > 1:
        raise FitlineError(f"{' and '.join(given)} each say which rows share a fold. Give only one of them.")
    option, value = next(iter(given.items()), (None, None))
    if loo and option == "time":
        raise FitlineError("Folds in time order are periods, not single rows. Give a number of folds.")
    column = value if isinstance(value, str) else None
    problem = pose(model, data, required={} if column is None else {column: Kind.TEXT}, **rest)
    if column is None and value is not None and not (option == "time" and value is True):
        column = f"({option})"
        problem = replace(problem, table=with_columns(problem.table, {column: value}))
    if column is not None:
        kind = problem.table.kind(problem.table.resolve(column))
        if option == "time" and kind is Kind.TEXT:
            raise FitlineError(f"{column} is text, which has no order in time. Use a date or a number.")
        problem = replace(problem, selection=replace(problem.selection, required={column: kind}))
    design = learn(problem.terms, problem.table, problem.selection)
    return Resampling(problem, design, None if loo or labelled else int(folds), option, column, int(seed))


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def refuse_unused_folds(options: DataKeywords, reason: str, remedy: str) -> None:
    """An option that would change nothing is an error."""
    given: Any = options
    if unused := [name for name in ("folds", "groups", "time") if given.get(name) is not None]:
        raise FitlineError(f"{unused[0]} is for cross-validation, which is not run {reason}. {remedy}.")


def row_folds(rows: UsableRows, folds: Folds) -> Array:
    selection, kinds = rows.selection, rows.kinds

    def work(batch: Batch) -> Array:
        labels, used = folds.labels(batch).astype(np.int64), selection.choose(batch, kinds).rows
        if used is not None:
            labels[np.delete(np.arange(batch.size), used)] = -1
        return labels

    return np.concatenate(list(rows.table.map(selection.wanted(kinds), work)))
