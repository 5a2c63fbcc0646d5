"""An estimator's checked arrays, and their products by whichever route is quickest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import assert_all_finite

from fitline.data.batch import Array, Column, Kind
from fitline.data.matrix import MatrixTable, array_names
from fitline.errors import FitlineError
from fitline.formula.selection import GIVEN_WEIGHTS, Selection
from fitline.formula.terms import additive_terms
from fitline.moments.moments import Moments
from fitline.moments.sample import Sample
from fitline.records import cached_property
from fitline.resampling.fold_moments import fold_moments
from fitline.resampling.folds import MAX_FOLDS, Listed
from fitline.solvers.from_moments import matrix_products
from fitline.solvers.products import Products, RowProducts, row_products

SMALL_CELLS = 1 << 16
_COPIED_CELLS = 1 << 20
_PASS_COLUMNS, _SPARSE_MATRIX_COLUMNS = 200, 1_000
MATRIX_COLUMNS = 5_000


@dataclass(frozen=True, eq=False)
class Training:
    """Every `Products` made here has an axis of targets, even for one target."""

    x: Any
    y: Array
    """Rows x targets."""
    weights: Array | None
    intercept: bool
    flat: bool
    """Whether y came as a vector."""

    @property
    def dense(self) -> bool:
        return isinstance(self.x, np.ndarray)

    @property
    def coarse(self) -> bool:
        return self.x.dtype == np.float32

    @property
    def targets(self) -> int:
        return self.y.shape[1]

    @cached_property
    def table(self) -> MatrixTable:
        """X, the targets as y1, y2 ... with the last as y, and the weights."""
        others: dict[str, Column] = dict(zip(self._target_names, self.y.T, strict=True))
        if self.weights is not None:
            others[GIVEN_WEIGHTS] = self.weights
        return MatrixTable(self.x, array_names(self.x.shape[1]), others)

    @property
    def _target_names(self) -> list[str]:
        return [*(f"y{number}" for number in range(1, self.targets)), "y"]

    @cached_property
    def sample(self) -> Sample:
        """The last target on X and the other targets, whose moments so hold those of every target."""
        names = (*array_names(self.x.shape[1]), *self._target_names[:-1])
        terms = additive_terms("y", names, (Kind.NUMBER,) * (len(names) + 1), self.intercept)
        return Sample.of(self.table, terms, Selection(None if self.weights is None else GIVEN_WEIGHTS))

    def alone(self, target: int) -> "Training":
        return self if self.targets == 1 else replace(self, y=self.y[:, [target]])

    def rows(self, picked: Array) -> "Training":
        weights = None if self.weights is None else self.weights[picked]
        return replace(self, x=self.x[picked], y=self.y[picked], weights=weights)

    @contextmanager
    def naming_gaps(self) -> Iterator[None]:
        """Gives scikit-learn's own message if a pass fails on a value that is not finite."""
        try:
            yield
        except FitlineError:
            self.refuse_gaps()
            raise

    def refuse_gaps(self, moments: Moments | None = None) -> None:
        if moments is None and np.isfinite(self.x if self.dense else self.x.data).all():
            return
        if moments is None or moments.tally.dropped:
            assert_all_finite(self.x, input_name="X")

    @property
    def large(self) -> bool:
        """Whether a pass, which makes no copy of X, repays what it takes to set up for each column."""
        rows, columns = self.x.shape
        return self.dense and rows * columns > _COPIED_CELLS and rows > 50 * columns

    @property
    def _has_moments(self) -> bool:
        rows, columns = self.x.shape
        return self.dense and self.targets <= columns <= min(rows, MATRIX_COLUMNS)

    def _of_moments(self, moments: Moments, intercept: bool) -> Products:
        both = matrix_products(moments, np.arange(1, moments.response), intercept)
        x, y = slice(self.x.shape[1]), slice(self.x.shape[1], None)
        return replace(
            both,
            x_mean=both.x_mean[x],
            y_mean=np.append(both.x_mean[y], both.y_mean),
            squares=both.squares[x],
            xy=np.column_stack([both.xx[x, y], both.xy[x]]),
            yy=np.append(both.squares[y], both.yy),
            xx=both.xx[x, x],
        )

    def row_products(self) -> RowProducts:
        with np.errstate(invalid="ignore"):
            products = row_products(self.x, self.y, self.weights, self.intercept)
        if not np.isfinite(products.squares).all():
            self.refuse_gaps()
        return products

    def products(self) -> Products:
        """A matrix of products, unless the columns outnumber the rows or are too many; else the rows."""
        if self.large and self._has_moments:
            with self.naming_gaps():
                moments = self.sample.moments()
            self.refuse_gaps(moments)
            return self._of_moments(moments, self.intercept)
        products = self.row_products()
        widest = min(len(self.y), MATRIX_COLUMNS if self.dense else _SPARSE_MATRIX_COLUMNS)
        return products.as_matrix() if self.x.shape[1] <= widest else products

    def for_one_alpha(self, bound: float = 0.0) -> Products:
        """Most of X'X would go unused, so it is formed only if that beats a few sweeps of the rows.

        A column enters if its mean product with the residual is above `bound`.
        """
        width, cells = self.x.shape[1], self.x.size
        if self.large and width <= _PASS_COLUMNS * self.targets:
            return self.products()
        rows, sweeping_nanoseconds = self.row_products(), self.targets * (100_000 + 1.2 * cells)
        if cells > SMALL_CELLS and np.abs(rows.xy).max() <= bound * rows.weight:
            return rows
        return rows.as_matrix() if cells * width / 60 + 3 * width**2 < sweeping_nanoseconds else rows

    def splits(
        self, cv: Any, groups: Any, products: Callable[["Training"], Products]
    ) -> tuple[Products, int, Iterator[tuple[Products, Products]]]:
        """The products of all rows, the number of splits, and their training and centred test products."""
        pairs = [
            (np.asarray(a), np.asarray(b))
            for a, b in check_cv(cv).split(self.x, self.y[:, 0] if self.flat else self.y, groups)
        ]
        if self.weights is not None and not all(self.weights[side].any() for pair in pairs for side in pair):
            raise FitlineError(
                "One side of a split has no weight. Leave out the rows whose sample_weight is zero."
            )
        in_one_pass = self._has_moments and self.x.size > SMALL_CELLS
        if not in_one_pass or (labels := _partition(pairs, len(self.y))) is None:
            centred = replace(self, intercept=True)
            each = ((products(self.rows(train)), centred.rows(test).row_products()) for train, test in pairs)
            return products(self), len(pairs), each
        with self.naming_gaps():
            moments = fold_moments(self.sample, Listed(len(pairs), "", labels), 0)
            self.refuse_gaps(moments.total)
        summed = (
            (self._of_moments(train, self.intercept), self._of_moments(test, True))
            for train, test in moments.splits(relearn=False)
        )
        return self._of_moments(moments.total, self.intercept), len(pairs), summed


def _partition(pairs: list[tuple[Array, Array]], rows: int) -> Array | None:
    """Each row's fold, if the splits test every row once and train on all the others."""
    if len(pairs) > MAX_FOLDS or sum(len(test) for _, test in pairs) != rows:
        return None
    labels = np.full(rows, -1, np.int16)
    for fold, (train, test) in enumerate(pairs):
        seen = np.zeros(rows, bool)
        seen[train] = seen[test] = True
        if len(train) + len(test) != rows or not len(test) or not seen.all():
            return None
        labels[test] = fold
    return labels if labels.min() >= 0 else None
