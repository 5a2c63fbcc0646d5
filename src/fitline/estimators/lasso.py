"""ElasticNet and Lasso, and the two with their penalties cross-validated."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.estimators.base import LinearEstimator, check_number, penalties
from fitline.estimators.training import Training
from fitline.resampling.products import validated
from fitline.solvers.active_set import solver_for
from fitline.solvers.elastic_net import Penalty, duality_gaps, elastic_net_path, largest_alpha
from fitline.solvers.products import Products
from fitline.solvers.ridge import ridge_path


def _penalty(width: int, l1_ratio: float, positive: bool) -> Penalty:
    return Penalty(np.full(width, float(l1_ratio)), np.full(width, 1.0 - l1_ratio), positive)


@dataclass(eq=False, repr=False)
class ElasticNet(LinearEstimator):
    """Minimises MSE / 2 + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b²) / 2).

    The solution is exact, so `tol`, `max_iter`, `precompute`, `selection` and `random_state` change nothing.

    >>> from fitline.estimators import ElasticNet
    >>> ElasticNet(alpha=0.1).fit([[0, 1], [1, 0], [2, 1]], [1, 3, 5]).coef_.round(4)
    array([1.7907, 0.    ])
    """

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 0.0001
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit each target on X. The input is checked whatever `check_input` says."""
        check_number("alpha", self.alpha, 0)
        data = self._training(X, y, sample_weight)
        products = data.for_one_alpha(self.alpha * self.l1_ratio)
        penalty, alphas = (
            _penalty(products.width, self.l1_ratio, self.positive),
            np.array([float(self.alpha)]),
        )
        if self.positive or self.alpha * self.l1_ratio > 0:
            warm = self.warm_start and np.size(getattr(self, "coef_", ())) == products.xy.size
            start = self.coef_.reshape(data.targets, -1) if warm else None
            path = elastic_net_path(products, penalty, alphas, start)
            coefs, steps = path.coefs[:, :, 0], [max(count, 1) for count in path.steps]
        else:
            coefs = ridge_path(products, np.ones(products.width), alphas * products.weight)[:, :, 0]
            steps = [1] * data.targets
        alone, gaps = data.targets == 1, duality_gaps(products, penalty, self.alpha, coefs)
        self._keep(data, coefs, products.intercepts(coefs), flat=alone)
        self.n_iter_ = steps[0] if alone else steps
        self.dual_gap_ = float(gaps[0]) if alone else gaps
        return self

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Minimises MSE / 2 + alpha * sum(|b|), exactly.

    >>> from fitline.estimators import Lasso
    >>> Lasso(alpha=0.1).fit([[0, 1], [1, 0], [2, 1]], [1, 3, 5]).coef_.round(4)
    array([1.85, 0.  ])
    """

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(eq=False, repr=False)
class ElasticNetCV(LinearEstimator):
    """The elastic net with alpha, and `l1_ratio` if that is a list, chosen by cross-validation.

    >>> import fitline
    >>> from fitline.estimators import ElasticNetCV
    >>> data = fitline.example("diabetes")
    >>> ElasticNetCV(l1_ratio=[0.5, 1]).fit(data.drop("y"), data["y"]).mse_path_.shape
    (2, 100, 5)
    """

    _several_targets = False

    _: KW_ONLY
    l1_ratio: Any = 0.5
    eps: float = 0.001
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 0.0001
    copy_X: bool = True
    cv: Any = None
    verbose: bool | int = False
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose alpha and fit with it. `groups` goes to a splitter such as GroupKFold."""
        data = self._training(X, y, sample_weight)
        whole, count, splits = data.splits(self.cv, groups, Training.products)
        whole, ratios = whole.response(0), np.atleast_1d(self.l1_ratio).tolist()
        pairs: Any = ((train.response(0), test.response(0)) for train, test in splits)
        grids = np.array([self._grid(whole, ratio) for ratio in ratios])
        solver = solver_for(whole.width, grids.size, count + 1)

        def path_of(products: Products, ratio: float, alphas: Array) -> tuple[Array, int]:
            if not (ratio or self.positive):
                return ridge_path(products, np.ones(products.width), alphas * products.weight), 1
            path = elastic_net_path(
                products, _penalty(whole.width, ratio, self.positive), alphas, solver=solver
            )
            return path.coefs, max(*path.steps, 1)

        def slopes(train: Products) -> Array:
            return np.hstack([path_of(train, *pair)[0] for pair in zip(ratios, grids, strict=True)])

        errors = validated(slopes, pairs, whole.width, "").errors.T.reshape(*grids.shape, -1)
        row, best = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        coefs, self.n_iter_ = path_of(whole, ratios[row], grids[row, : best + 1])
        one_grid = len(ratios) == 1 or not isinstance(self.alphas, Integral)
        self.alphas_, self.mse_path_ = (
            grids[0] if one_grid else grids,
            errors[0] if len(ratios) == 1 else errors,
        )
        self.alpha_, self.l1_ratio_ = grids[row, best], ratios[row]
        penalty = _penalty(whole.width, self.l1_ratio_, self.positive)
        self.dual_gap_ = float(duality_gaps(whole, penalty, float(self.alpha_), coefs[:, -1:])[0])
        self._keep(data, coefs[:, -1:], whole.intercepts(coefs[:, -1:]), flat=True)
        return self

    def _grid(self, products: Products, l1_ratio: float) -> Array:
        if not isinstance(self.alphas, Integral):
            return np.sort(penalties("alphas", self.alphas))[::-1]
        check_number("alphas", self.alphas, 1)
        check_number("eps", self.eps, 0)
        if not self.eps:
            raise FitlineError("eps must be above 0: it is the smallest alpha as a share of the largest.")
        if not l1_ratio:
            raise FitlineError("With l1_ratio=0 no alpha empties the model. Give a list of alphas.")
        penalty = _penalty(products.width, l1_ratio, self.positive)
        return (largest_alpha(products, penalty) or 1e-15) * np.geomspace(1, self.eps, int(self.alphas))


@dataclass(eq=False, repr=False)
class LassoCV(ElasticNetCV):
    """The lasso with alpha chosen by cross-validation, in one pass over the rows if the splits are folds.

    >>> import fitline
    >>> from fitline.estimators import LassoCV
    >>> data = fitline.example("diabetes")
    >>> LassoCV(cv=10).fit(data.drop("y"), data["y"]).mse_path_.shape
    (100, 10)
    """

    l1_ratio: Any = field(default=1.0, init=False)
