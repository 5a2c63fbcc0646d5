"""The products of a design, whole and by fold: from its moments, or from its rows where those are fewer."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.learn import MAX_COLUMNS
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node
from fitline.inference.choice.folds import Folds
from fitline.inference.choice.splits import FoldMoments, fold_moments, learned_without, unseen_level_notes
from fitline.inference.choice.validation import Validation
from fitline.moments.moments import Moments, Tally
from fitline.moments.summarise import LARGEST, SMALLEST, Summariser, summarise
from fitline.solvers.from_moments import matrix_products
from fitline.solvers.products import Products, row_products

Result = TypeVar("Result")

_FEW_COLUMNS = 64
_UNSEEN = "given no effect of its own"


def slope_slots(design: Design) -> Array:
    """The slots of the model's columns other than the intercept."""
    return design.slots[int(design.terms.intercept) :]


def each_split(
    work: Callable[[Products, Products], Result], splits: Iterable[tuple[Products, Products]], width: int
) -> list[Result]:
    """`work` of each training and held-out pair, on threads if there is enough of it."""
    run: Any = map_in_order if width > 2 * _FEW_COLUMNS else map
    return list(run(lambda split: work(*split), splits))


@dataclass(frozen=True, eq=False)
class Sample(ABC):
    design: Design
    folds: Folds | None

    @property
    @abstractmethod
    def tally(self) -> Tally: ...

    @property
    @abstractmethod
    def products(self) -> Products: ...

    @abstractmethod
    def splits(self) -> Iterator[tuple[Products, Products]]:
        """The training and the held-out products of each fold."""

    @abstractmethod
    def notes(self) -> list[str]: ...

    def validate(self, fit: Callable[[Products], Array]) -> Validation:
        """Cross-validate `fit`, which gives the slopes (columns x candidates) of a training set."""
        assert self.folds is not None

        def score(train: Products, test: Products) -> tuple[Array, float]:
            return test.squared_error(fit(train), train) / test.weight, test.weight

        errors, weights = zip(*each_split(score, self.splits(), self.products.width), strict=True)
        return Validation(self.folds.description, np.array(errors), np.array(weights))


@dataclass(frozen=True, eq=False)
class MomentSample(Sample):
    moments: Moments
    by_fold: FoldMoments | None = None

    @property
    def tally(self) -> Tally:
        return self.moments.tally

    @cached_property
    def products(self) -> Products:
        return self._products(self.moments)

    def _products(self, moments: Moments) -> Products:
        return matrix_products(moments, slope_slots(self.design), self.design.terms.intercept)

    def splits(self) -> Iterator[tuple[Products, Products]]:
        assert self.by_fold is not None
        for split in self.by_fold.splits(relearn=bool(self.design.states)):
            yield self._products(split.train), self._products(split.test)

    def notes(self) -> list[str]:
        return [] if self.by_fold is None else self.by_fold.notes(_UNSEEN)


@dataclass(frozen=True, eq=False)
class _Rows:
    values: Array
    """Slots x rows."""
    weights: Array
    labels: Array
    tally: Tally


@dataclass(frozen=True, eq=False)
class RowSample(Sample):
    table: Table
    selection: Selection
    rows: _Rows

    @property
    def tally(self) -> Tally:
        return self.rows.tally

    @cached_property
    def products(self) -> Products:
        return self._products(self.rows, slice(None))

    def _products(self, rows: _Rows, picked: Array | slice) -> Products:
        design, values = self.design, rows.values[:, picked]
        x = values[1:-1] if design.is_plain else values[slope_slots(design)]
        return row_products(x.T, values[design.response_slot], rows.weights[picked], design.terms.intercept)

    def splits(self) -> Iterator[tuple[Products, Products]]:
        assert self.folds is not None
        rows: Any = self.rows
        for fold in self.folds.tested:
            train, test = self.folds.trains(rows.labels, fold), rows.labels == fold
            if not train.any():
                raise FitlineError("Cross-validation needs usable rows in at least two folds. Use more rows.")
            if test.any():
                if self.design.states:
                    design = learned_without(self.design, self.table, self.selection, self.folds, fold)
                    rows = _few_rows(design, self.table, self.selection, self.folds)
                yield self._products(rows, train), self._products(rows, test)

    def notes(self) -> list[str]:
        if self.folds is None or not self.design.cell_blocks:
            return []
        rows = self.rows
        present = np.array(
            [rows.values[:, rows.labels == part].any(axis=1) for part in range(self.folds.parts)]
        )
        return unseen_level_notes(self.design, self.folds, present, _UNSEEN)


def gather(design: Design, table: Table, selection: Selection, folds: Folds | None) -> Sample:
    """One pass over the table."""
    if sample := wide_sample(design, table, selection, folds):
        return sample
    if folds is None:
        return MomentSample(design, None, summarise(design, table, selection, 0))
    by_fold = fold_moments(design, table, selection, folds, 0)
    return MomentSample(design, folds, by_fold.total, by_fold)


def wide_sample(design: Design, table: Table, selection: Selection, folds: Folds | None) -> RowSample | None:
    """The rows themselves, if the columns are many and outnumber them."""
    width = len(design.slots)
    may_be_wide = width > _FEW_COLUMNS and table.rereadable and (table.rows or 0) <= width
    if may_be_wide and (rows := _few_rows(design, table, selection, folds)):
        return RowSample(design, folds, table, selection, rows)
    if width > MAX_COLUMNS:
        raise FitlineError(
            f"The model has {width:,} columns; with so many rows the limit is {MAX_COLUMNS:,}. "
            "Merge rare levels, or pass a sparse matrix to fitline.estimators."
        )
    return None


def _few_rows(design: Design, table: Table, selection: Selection, folds: Folds | None) -> _Rows | None:
    summariser, width = Summariser(design, selection), len(design.slots)
    parts: list[_Rows] = []
    batches: Any = table.map(summariser.wanted, lambda batch: _batch_rows(summariser, folds, batch), 1024)
    with closing(batches):
        for part in batches:
            parts.append(part)
            count = sum(part.tally.rows for part in parts)
            if count > width or (width > MAX_COLUMNS and count * width > 10 * MAX_COLUMNS**2):
                return None
    if not any(part.tally.rows for part in parts):
        raise FitlineError("No row has all the model's columns filled in. Leave out the emptiest column.")
    arrays = (
        np.concatenate(each, axis=-1)
        for each in zip(*((p.values, p.weights, p.labels) for p in parts), strict=True)
    )
    values, weights, labels = arrays
    sizes = np.abs(values).max(axis=1)
    if (outside := (sizes > LARGEST) | ((sizes < SMALLEST) & (sizes > 0))).any():
        names = {column.slot: column.label for column in design.columns}
        name = names.get(int(outside.argmax()), design.terms.response.label)
        raise FitlineError(f"The values of {name} are too large or too small to be fitted. Use other units.")
    return _Rows(values, weights, labels, sum((part.tally for part in parts[1:]), parts[0].tally))


def _batch_rows(summariser: Summariser, folds: Folds | None, batch: Batch) -> _Rows:
    design, frequency = summariser.design, summariser.selection.frequency
    block, dropped = summariser.block(batch)
    values = block.expanded(np.zeros(block.dense_slots), design.slot_count)[0]
    weights = np.ones(block.size) if block.weights is None else block.pick(block.weights).astype(np.float64)
    measured = values[list(design.plain_slots.values())]
    others = [Evaluator(batch, {}).value(Node("name", name))[0] for name in design.measured[len(measured) :]]
    measured = np.vstack([measured, *map(block.pick, others)]) if others else measured
    tally = Tally(
        block.size,
        round(weights.sum()) if frequency else block.size,
        0.0 if frequency else float(np.log(weights).sum()),
        Counter(dropped),
        measured.min(axis=1, initial=np.inf),
        measured.max(axis=1, initial=-np.inf),
    )
    return _Rows(
        values, weights, np.zeros(block.size) if folds is None else block.pick(folds.labels(batch)), tally
    )
