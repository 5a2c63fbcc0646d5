"""The rows that a search holds: a bounded sample, dealt into folds and a final test."""

import zlib
from dataclasses import dataclass, replace
from operator import iadd

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Kind, joined
from fitline.data.timeline import check_time_kind
from fitline.errors import FitlineError, UnavailableError
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import Model
from fitline.formula.design import as_coded
from fitline.formula.filled import filled
from fitline.formula.zones import UTC
from fitline.methods.method import FoldingMethod
from fitline.numerics.hashing import draws
from fitline.resampling.holdout import TrainingRows
from fitline.resampling.scheme import DEFAULT_FOLDS, FoldScheme

MOST_FOLDS = 20
FEWEST_ROWS = 12
FEWEST_GROUPS = 5
_PERIODS = 5
_MOST_DUMMIES = 100
_SPANS = 40
"""Errors that are near in time move together, so luck is judged between this many spans."""


@dataclass(frozen=True, eq=False)
class SearchRows:
    """The rows of each fold in turn, and last those of the final test."""

    batch: Batch
    kinds: dict[str, Kind]
    weights: Array
    ends: list[int]
    """Where each fold starts, and then where the final test does."""
    in_time: bool
    units: Array | None
    """For each row in a fold, its cluster, if rows are not independent."""
    lowest: dict[str, float]
    """Of each number column, over all the rows, sampled or not."""
    reserved: frozenset[str]
    """The columns that say where a row goes."""
    zoned: frozenset[str]
    """The dates in a time zone, whose parts a formula refuses."""
    demeaned: bool
    """Whether absorbed effects are taken out of every column, and not fitted as dummies."""
    description: str
    share: float
    """Of the fit's rows, how many were sampled."""

    @property
    def choosing(self) -> int:
        return self.ends[-1]

    @property
    def folds(self) -> list[slice]:
        return list(map(slice, self.ends, self.ends[1:]))


def is_demeaned(model: Model) -> bool:
    effects = model.n - model.goodness.df_residual - len(model.coef)
    return bool(model.design.terms.absorbed) and effects > _MOST_DUMMIES


def _widest_absorbed(model: Model) -> str:
    """Or the first column of the widest, if that is a combination."""
    table, terms = model.data("Trying other models"), model.design.terms
    names = [factor[0] for factor in terms.absorbed]
    batch = table.sample({name: terms.kinds[name] for name in names}, 2048)
    assert batch
    return max(names, key=lambda name: len(np.unique(as_coded(batch, name).codes)))


def own_scheme(model: Model) -> FoldScheme:
    """The folds that the fit's time, clusters, panel or own cross-validation call for."""
    frame, procedure = model.source("Trying other models")
    if isinstance(procedure.method, FoldingMethod) and procedure.method.scheme.column:
        return procedure.method.scheme
    scheme, order = procedure.errors.fold_scheme(), frame.selection.order
    if is_demeaned(model):  # A level's mean ties its rows together.
        whole = scheme.column or (order and order.panel and order.panel[0])
        return FoldScheme(column=whole or _widest_absorbed(model))
    if order and (order.time or not order.panel):
        return FoldScheme(_PERIODS, in_time=True, column=order.time)
    if procedure.test_size and procedure.seed is None and not scheme.column:
        return FoldScheme(_PERIODS, in_time=True)
    return FoldScheme(column=order.panel[0]) if order and not (scheme.column or scheme.in_time) else scheme


def _sampled(
    frame: ModelFrame, share: float, own_test: bool, whole: str | None
) -> tuple[Batch, dict[str, float]]:
    """One pass. The columns in brackets have each row's position and weight, and if the fit held it out.

    The rows with one value of `whole` are taken or left together.
    """
    kinds, selection = frame.terms.kinds, frame.selection
    wanted, training = selection.wanted(kinds), selection.subset
    everywhere = replace(selection, subset=None) if isinstance(training, TrainingRows) else selection
    numeric = [name for name, kind in wanted.items() if kind is Kind.NUMBER]

    def some(batch: Batch) -> list[tuple[Batch, list[float]]]:
        rows = everywhere.choose(batch, kinds).rows
        rows = np.arange(batch.size) if rows is None else rows
        lowest = [np.fmin.reduce(batch.numbers(name)[rows].astype(float), initial=np.inf) for name in numeric]
        held = np.zeros(batch.size, bool) if training is None else ~training(batch)
        keys = batch.start + rows
        if whole and share < 1:
            levels = as_coded(batch, whole)
            keys = np.array([zlib.crc32(label.encode(errors="replace")) for label in levels.labels])
            keys = keys[levels.codes[rows]]
        lucky = draws(keys) < share
        rows = rows[lucky & (own_test | ~held[rows])]
        weights = np.ones(batch.size) if selection.weights is None else selection.row_weights(batch)
        columns = {name: compacted(batch.column(name)[rows]) for name in wanted}
        columns |= {"(at)": batch.start + rows, "(weight)": weights[rows], "(held)": held[rows]}
        return [(Batch(0, len(rows), columns), lowest)]

    parts, lows = zip(*frame.table.reduce(wanted, some, iadd), strict=True)
    batch = joined(parts, [*wanted, "(at)", "(weight)", "(held)"])
    return batch, dict(zip(numeric, np.min(lows, axis=0).tolist(), strict=True))


def compacted(column: Array | Coded) -> Array | Coded:
    """Without the labels of rows that were not sampled, which could be as many as the table's rows."""
    if not isinstance(column, Coded):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    present = used[used >= 0].tolist()
    return Coded(codes - (len(used) - len(present)), [column.labels[code] for code in present])


def _level_ranks(batch: Batch, name: str) -> Array:
    """By label, so that the folds do not depend on how the table was read."""
    column = as_coded(batch, name)
    ranks = np.argsort(np.argsort(np.array(list(column.labels), object)))
    return np.unique(ranks[column.codes], return_inverse=True)[1]


def _places(keys: Array) -> Array:
    """From 0 to 1, the share of the rows before the middle of those with a row's key."""
    counts = np.bincount(keys)
    return np.asarray((np.cumsum(counts) - counts / 2)[keys] / len(keys))


def search_rows(model: Model, scheme: FoldScheme, most: int, final: float | None) -> SearchRows:
    """At most about `most` rows, of which a share is `final`. None takes the fit's test rows, or a fifth."""
    frame, procedure = model.source("Trying other models")
    if scheme.leaves_one_out or (scheme.count or 0) > MOST_FOLDS:
        raise FitlineError(f"The search takes from 2 to {MOST_FOLDS} folds. Give a number, or groups.")
    frame = frame.requiring(scheme.required, scheme.vectors)
    kinds, terms = dict(frame.selection.wanted(frame.terms.kinds)), frame.terms
    demeaned = is_demeaned(model)
    # A cluster with a coefficient of its own can be predicted only from its rows.
    own_effects = () if demeaned or scheme.given else {*model.design.levels, *sum(terms.absorbed, ())}
    if demeaned and scheme.in_time:
        raise UnavailableError(
            f"With over {_MOST_DUMMIES} absorbed effects, each takes all of its level's rows, so folds "
            "cannot follow time. Leave out time, and they will hold whole levels."
        )
    grouped = bool(scheme.column) and not scheme.in_time and scheme.column not in own_effects
    own_test = final is None and bool(model.holdout) and not grouped
    own_test &= not scheme.in_time or (procedure.seed is None and scheme == own_scheme(model))
    share = min(1.0, most / model.estimate.tally.rows)
    batch, lowest = _sampled(frame, share, own_test, _widest_absorbed(model) if demeaned else None)
    if batch.size < FEWEST_ROWS:
        raise UnavailableError(f"{batch.size} rows are too few to try models on: it takes {FEWEST_ROWS}.")

    clusters = [*[scheme.column] * (not scheme.in_time), *procedure.errors.clusters]
    units = next((_level_ranks(batch, name) for name in clusters if name), None)
    count, random = scheme.count or DEFAULT_FOLDS, np.random.RandomState(scheme.seed % 2**32)
    name = scheme.column if scheme.vector is None else "time" if scheme.in_time else "group"
    if scheme.in_time:
        if scheme.column:
            check_time_kind(scheme.column, kinds[scheme.column])
        keys = np.unique(batch.numbers(scheme.column or "(at)"), return_inverse=True)[1]
        count, description = count + 1, f"in order of {name}" if scheme.column else "in row order"
    elif grouped and units is not None:
        keys, description = random.permutation(units.max() + 1)[units], f"by {name}"
    else:
        keys, description = random.permutation(batch.size), "at random"
    if (distinct := keys.max() + 1) < FEWEST_GROUPS:
        raise UnavailableError(
            f"{scheme.column} has {distinct} values, too few to try models on: it takes {FEWEST_GROUPS}."
        )
    held = batch.numbers("(held)")
    if not held.any() and final != 0:
        # Whole groups go to one side, and each side gets some however uneven they are.
        first = np.clip(keys[_places(keys) > 1 - (final or 0.2)].min(initial=distinct), 3, distinct - 1)
        held = keys >= first
    fold = np.full(batch.size, count)
    own = np.unique(keys[~held], return_inverse=True)[1]
    fold[~held] = own if own.max() < count else (_places(own) * count).astype(int)
    order = np.lexsort((keys, fold))
    ends = np.unique([0, *np.cumsum(np.bincount(fold[~held]))]).tolist()
    if len(ends) < 3:
        raise UnavailableError(
            f"Nearly all the rows have one value of {scheme.column}, so none can be tested."
        )
    if scheme.in_time and (units is None or units.max() < _SPANS):
        units = np.zeros(batch.size, int)
        units[~held] = (_places(own) * _SPANS).astype(int)
    table, dates = frame.table, [name for name, kind in kinds.items() if kind is Kind.DATE]
    return SearchRows(
        filled(Batch(0, batch.size, {name: batch.column(name)[order] for name in kinds}), model.design.fills),
        kinds,
        batch.numbers("(weight)")[order].astype(np.float64),
        ends,
        scheme.in_time,
        None if units is None else units[order][: ends[-1]],
        lowest,
        frozenset(filter(None, [scheme.column, *clusters])),
        frozenset(name for name in dates if table.time_zone(table.resolve(name)) not in UTC),
        demeaned,
        f"{len(ends) - 1 - scheme.in_time} folds {description}",
        1.0 if share == 1 else batch.size / model.estimate.tally.rows,
    )
