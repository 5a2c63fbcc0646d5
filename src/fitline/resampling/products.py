"""The products of a design, whole and by fold: from its moments, or from its rows where those are fewer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError, listing
from fitline.estimation.estimate import Estimate
from fitline.estimation.goodness import Goodness, r_squared
from fitline.estimation.least_squares import has_constant, spans_constant
from fitline.formula.design import Design
from fitline.formula.learn import MAX_COLUMNS, learns_values
from fitline.moments.moments import Moments, Tally
from fitline.moments.sample import Sample
from fitline.moments.summarise import LARGEST, SMALLEST, Summariser
from fitline.numerics.scatter import MeanAndSquares
from fitline.records import cached_property, record
from fitline.resampling.fold_moments import FoldMoments, fold_moments, learned_without, unseen_level_notes
from fitline.resampling.folds import NO_TRAINING_ROWS, Folds
from fitline.resampling.validation import Validation
from fitline.solvers.exact import solve
from fitline.solvers.from_moments import compact_products
from fitline.solvers.products import Products, row_products
from fitline.solvers.solution import LinearPredictor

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


def validated(
    fit: Callable[[Products], Array],
    splits: Iterable[tuple[Products, Products]],
    width: int,
    description: str,
) -> Validation:
    def score(train: Products, test: Products) -> tuple[Array, float]:
        return test.squared_error(fit(train), train) / test.weight, test.weight

    errors, weights = zip(*each_split(score, splits, width), strict=True)
    return Validation(description, np.array(errors), np.array(weights))


@record
class FoldedProducts(ABC):
    sample: Sample
    folds: Folds | None
    tally: Tally

    @property
    def design(self) -> Design:
        return self.sample.design

    @property
    @abstractmethod
    def products(self) -> Products: ...

    @abstractmethod
    def splits(self) -> Iterator[tuple[Products, Products]]:
        """The training and the held-out products of each fold."""

    @abstractmethod
    def notes(self) -> list[str]: ...

    @property
    @abstractmethod
    def baseline(self) -> tuple[bool, float, float]:
        """Whether the columns span a constant, the response's mean, and its sum of squares for R²."""

    def r_squared(self, residual_squares: Array) -> Array:
        return r_squared(residual_squares, self.baseline[2] if self.products.yy else 0.0)

    def estimate(self, slopes: Array) -> Estimate:
        """The line through the means that has these slopes."""
        design, products = self.design, self.products
        slots, dense = slope_slots(design), design.response_slot + 1
        weights, shift = np.zeros(design.slot_count), np.zeros(dense)
        weights[slots] = slopes
        shift[slots[slots < dense]], shift[-1] = products.x_mean[slots < dense], products.y_mean
        weights[0] = -slopes[slots >= dense] @ products.x_mean[slots >= dense]
        predictor, (centred, mean, total) = LinearPredictor(shift, weights[None]), self.baseline
        left = products.scatter(slopes[:, None])

        constant = [
            design.columns[p + design.terms.intercept].label for p in np.flatnonzero(products.squares == 0)
        ]
        remarks = [f"Constant in the rows used, and so left out: {listing(constant, 20)}."] * bool(constant)
        remarks += ["The response is constant, so there is nothing to explain."] * bool(products.yy <= 0)
        return Estimate(
            design=design,
            selection=self.sample.selection,
            coef=np.append(predictor.intercept, slopes) if design.terms.intercept else slopes.copy(),
            predictor=predictor,
            tally=self.tally,
            goodness=Goodness(
                centred, products.weight, mean, total, left.item(), self.r_squared(left).item()
            ),
            remarks=[*remarks, *self.notes()],
        )

    def validate(self, fit: Callable[[Products], Array]) -> Validation:
        """Cross-validate `fit`, which gives the slopes (columns x candidates) of a training set."""
        assert self.folds is not None
        return validated(fit, self.splits(), self.products.width, self.folds.description)


@record
class FoldedMoments(FoldedProducts):
    moments: Moments
    by_fold: FoldMoments | None = None

    @cached_property
    def products(self) -> Products:
        return self._products(self.moments)

    @cached_property
    def baseline(self) -> tuple[bool, float, float]:
        design, moments = self.design, self.moments
        centred = has_constant(design.terms) or spans_constant(design, moments, solve(moments, design.slots))
        return centred, moments.response_mean, moments.total_squares(centred)

    def _products(self, moments: Moments) -> Products:
        return compact_products(moments, slope_slots(self.design), self.design.terms.intercept)

    def splits(self) -> Iterator[tuple[Products, Products]]:
        assert self.by_fold is not None
        for train, test in self.by_fold.splits(relearn=learns_values(self.design.terms)):
            yield self._products(train), self._products(test)

    def notes(self) -> list[str]:
        return [] if self.by_fold is None else self.by_fold.notes(_UNSEEN)


@record
class _DenseRows:
    values: Array
    """Slots x rows."""
    weights: Array
    labels: Array
    tally: Tally


@record
class FoldedRows(FoldedProducts):
    rows: _DenseRows

    @cached_property
    def products(self) -> Products:
        return self._products(self.rows, slice(None))

    @cached_property
    def baseline(self) -> tuple[bool, float, float]:
        centred = has_constant(self.design.terms)
        response = MeanAndSquares.of(self.rows.values[self.design.response_slot], self.rows.weights)
        return centred, float(response.mean), float(response.squares if centred else self.products.yy)

    def _products(self, rows: _DenseRows, picked: Array | slice) -> Products:
        design, values = self.design, rows.values[:, picked]
        x = values[1:-1] if design.is_plain else values[slope_slots(design)]
        return row_products(x.T, values[design.response_slot], rows.weights[picked], design.terms.intercept)

    def splits(self) -> Iterator[tuple[Products, Products]]:
        assert self.folds is not None
        rows: Any = self.rows
        for fold in self.folds.tested:
            train, test = self.folds.trains(rows.labels, fold), rows.labels == fold
            if not train.any():
                raise FitlineError(NO_TRAINING_ROWS)
            if test.any():
                if learns_values(self.design.terms):
                    rows = _few_rows(learned_without(self.sample, self.folds, fold), self.folds)
                yield self._products(rows, train), self._products(rows, test)

    def notes(self) -> list[str]:
        if self.folds is None or not self.design.cell_blocks:
            return []
        rows = self.rows
        present = np.array(
            [rows.values[:, rows.labels == part].any(axis=1) for part in range(self.folds.parts)]
        )
        return unseen_level_notes(self.design, self.folds, present, _UNSEEN)


def folded_products(sample: Sample, folds: Folds | None = None) -> FoldedProducts:
    """One pass over the table."""
    if rows := wide_rows(sample, folds):
        return rows
    if folds is None:
        return FoldedMoments(sample, None, (moments := sample.moments()).tally, moments)
    by_fold = fold_moments(sample, folds, 0)
    return FoldedMoments(sample, folds, by_fold.total.tally, by_fold.total, by_fold)


def wide_rows(sample: Sample, folds: Folds | None) -> FoldedRows | None:
    """The rows themselves, if the columns are many and outnumber them."""
    width, table = len(sample.design.slots), sample.table
    may_be_wide = width > _FEW_COLUMNS and table.rereadable and (table.rows or 0) <= width
    if may_be_wide and (rows := _few_rows(sample, folds)):
        return FoldedRows(sample, folds, rows.tally, rows)
    if width > MAX_COLUMNS:
        raise FitlineError(
            f"The model has {width:,} columns; with so many rows the limit is {MAX_COLUMNS:,}. "
            "Merge rare levels, or pass a sparse matrix to fitline.estimators."
        )
    return None


def _few_rows(sample: Sample, folds: Folds | None) -> _DenseRows | None:
    design, table = sample.design, sample.table
    summariser, width = Summariser(design, sample.selection), len(design.slots)
    parts: list[_DenseRows] = []
    batches: Any = table.map(summariser.wanted, lambda batch: _batch_rows(summariser, folds, batch), 1024)
    with closing(batches):
        for part in batches:
            parts.append(part)
            count = sum(part.tally.rows for part in parts)
            if count > width or (width > MAX_COLUMNS and count * width > 10 * MAX_COLUMNS**2):
                return None
    if not any(part.tally.rows for part in parts):
        raise summariser.selection.no_rows()
    columns = zip(*((part.values, part.weights, part.labels) for part in parts), strict=True)
    values, weights, labels = (np.concatenate(each, axis=-1) for each in columns)
    sizes = np.abs(values).max(axis=1)
    if (outside := (sizes > LARGEST) | ((sizes < SMALLEST) & (sizes > 0))).any():
        names = {column.slot: column.label for column in design.columns}
        name = names.get(int(outside.argmax()), design.terms.response.label)
        raise FitlineError(f"The values of {name} are too large or too small to be fitted. Use other units.")
    return _DenseRows(values, weights, labels, sum((part.tally for part in parts[1:]), parts[0].tally))


def _batch_rows(summariser: Summariser, folds: Folds | None, batch: Batch) -> _DenseRows:
    block, dropped = summariser.block(batch)
    values = block.expanded(np.zeros(block.dense_slots), summariser.design.slot_count)[0]
    ends = values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)
    labels = np.zeros(block.size) if folds is None else block.pick(folds.labels(batch))
    return _DenseRows(values, block.row_weights(), labels, summariser.tally(batch, block, dropped, *ends))
