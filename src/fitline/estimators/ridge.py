"""Ridge and RidgeCV."""

import warnings
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv

from fitline.data.batch import Array
from fitline.data.threads import one_blas_thread
from fitline.errors import FitlineError, FitlineWarning
from fitline.estimators.base import LinearEstimator, penalties
from fitline.estimators.training import Training
from fitline.resampling.products import each_split
from fitline.solvers.elastic_net import Penalty, elastic_net_path
from fitline.solvers.products import Products
from fitline.solvers.ridge import ridge_path
from fitline.solvers.ridge_left_out import left_out_errors


def _products(data: Training) -> Products:
    """Sparse rows stay as they are, since a few steps on them may be quicker than a factor."""
    return data.products() if data.dense else data.row_products()


def _solved(products: Products, alphas: Array) -> Array:
    """Features x targets, with each target's own alpha."""
    distinct, places = np.unique(alphas, return_inverse=True)
    return ridge_path(products, np.ones(products.width), distinct)[:, np.arange(len(alphas)), places]


@dataclass(eq=False, repr=False)
class Ridge(LinearEstimator):
    """Minimises RSS + alpha * sum(b²), exactly, so `solver`, `tol` and `max_iter` change nothing.

    >>> from fitline.estimators import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]])
    array([5.])
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 0.0001
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target on X, with one alpha for all or one for each."""
        alphas, data = penalties("alpha", self.alpha), self._training(X, y, sample_weight)
        if len(alphas) not in (1, data.targets):
            raise FitlineError(
                f"There are {len(alphas)} alphas for {data.targets} targets. Give one, or one each."
            )
        alphas = np.broadcast_to(alphas, data.targets)
        products = data.for_one_alpha() if self.positive else _products(data)
        if self.positive:
            penalty = Penalty(np.zeros(products.width), np.full(products.width, 1 / products.weight), True)
            paths = (
                elastic_net_path(products.response(t), penalty, alphas[[t]]) for t in range(data.targets)
            )
            coefs = np.hstack([path.coefs for path in paths])
        else:
            coefs = _solved(products, alphas)
        self._keep(data, coefs, products.intercepts(coefs), flat=data.targets == 1)
        self.n_iter_ = np.ones(data.targets, int)
        self.solver_ = "cholesky" if self.solver == "auto" else self.solver
        return self


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Array) -> Array:
        return predictions


@dataclass(eq=False, repr=False)
class RidgeCV(LinearEstimator):
    """Ridge with alpha chosen by exact leave-one-out, or by the splits of `cv`.

    >>> import fitline
    >>> from fitline.estimators import RidgeCV
    >>> data = fitline.example("diabetes")
    >>> RidgeCV().fit(data.drop("y"), data["y"]).alpha_
    0.1
    """

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha and fit with it. `groups` goes to a splitter such as GroupKFold."""
        alphas, data = penalties("alphas", self.alphas), self._training(X, y, sample_weight)
        if self.cv is None:
            # BLAS's threads, woken by the decomposition, would spin through the pass for the leverages.
            with one_blas_thread() if data.large else nullcontext():
                products, scores = self._left_out(data, alphas)
        elif self.store_cv_results or self.alpha_per_target:
            raise FitlineError("store_cv_results and alpha_per_target need leave-one-out. Use cv=None.")
        else:
            products, scores = self._by_splits(data, alphas, groups)
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=-1)
        if scores.ndim == 1:
            self.alpha_, self.best_score_ = float(alphas[best]), scores[best]
        else:
            self.alpha_, self.best_score_ = alphas[best], scores.max(axis=-1)
        coefs = _solved(products, np.broadcast_to(self.alpha_, data.targets))
        self._keep(data, coefs, products.intercepts(coefs), flat=data.targets == 1)
        return self

    def _left_out(self, data: Training, alphas: Array) -> tuple[Products, Array]:
        """The score of each alpha, or with `alpha_per_target` of each target and alpha."""
        if not alphas.all():
            raise FitlineError("Leave-one-out needs every alpha above 0. Drop the 0, or give cv.")
        if len(data.y) < 2:
            raise FitlineError("Leave-one-out needs more than 1 sample.")
        products = data.products()
        apart = self.alpha_per_target and data.targets > 1
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        batches = left_out_errors(data.x, data.y, weights, products, data.intercept, alphas)
        if self.scoring is None and not self.store_cv_results:
            scores: Any = -sum(np.einsum("i,ita,ita->ta", weights[rows], e, e) for rows, e in batches) / len(
                weights
            )
            return products, scores if apart else np.mean(scores, axis=0)
        errors = np.concatenate([part for _, part in batches])
        if self.scoring is None:
            results = errors**2 * weights[:, None, None]
            scores = -results.mean(axis=0 if apart else (0, 1))
        else:
            results = data.y[:, :, None] - errors
            scores = self._scored(data, results, apart)
        if self.store_cv_results:
            self.cv_results_ = (results[:, 0] if data.flat else results).astype(data.x.dtype)
        return products, scores

    def _scored(self, data: Training, predictions: Array, apart: bool) -> Array:
        scorer = check_scoring(self, self.scoring)
        takes_weights = "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters
        options = {"sample_weight": data.weights} if takes_weights and data.weights is not None else {}
        targets: Any = range(data.targets) if apart else [0 if data.flat else slice(None)]
        scores = [
            [
                scorer(_Predicted(), each[:, t], data.y[:, t], **options)
                for each in np.moveaxis(predictions, 2, 0)
            ]
            for t in targets
        ]
        return np.array(scores if apart else scores[0])

    def _by_splits(self, data: Training, alphas: Array, groups: Any) -> tuple[Products, Array]:
        if self.scoring is not None:
            model = Ridge(fit_intercept=self.fit_intercept)
            search = GridSearchCV(model, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False)
            given = {"groups": groups, "sample_weight": data.weights}
            search.fit(
                data.x,
                data.y[:, 0] if data.flat else data.y,
                **{k: v for k, v in given.items() if v is not None},
            )
            return _products(data), search.cv_results_["mean_test_score"]

        def r_squared(train: Products, test: Products) -> Array:
            coefs = ridge_path(train, np.ones(train.width), alphas)
            errors = np.array(
                [test.response(t).squared_error(coefs[:, t], train.response(t)) for t in range(data.targets)]
            )
            # As in scikit-learn, a constant target scores 1 if it is hit exactly, and otherwise 0.
            totals = test.yy[:, None]
            return 1 - np.divide(errors, totals, out=np.sign(errors), where=totals > 0).mean(axis=0)

        pairs = list(check_cv(self.cv).split(data.x, data.y[:, 0] if data.flat else data.y, groups))
        if any(len(data.y[test]) < 2 for _, test in pairs):
            message = "A fold of one row has no R², so the first alpha is taken. Use cv=None."
            warnings.warn(message, FitlineWarning, stacklevel=3)
            return _products(data), np.full(len(alphas), np.nan)
        whole, _, splits = data.splits(pairs, None, _products)
        return whole, np.mean(each_split(r_squared, splits, whole.width), axis=0)
