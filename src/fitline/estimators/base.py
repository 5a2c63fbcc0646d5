"""What the estimators share: scikit-learn's conventions for input, parameters and prediction."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from fitline.data.batch import Array
from fitline.errors import FitlineError, check_choice
from fitline.estimators.training import Training
from fitline.forks import check_polars

_SWITCHES = ("fit_intercept", "copy_X", "positive", "warm_start", "store_cv_results", "alpha_per_target")
_RANGES = {"tol": (0, np.inf), "max_iter": (1, np.inf), "l1_ratio": (0, 1)}
_CHOICES = {
    "selection": ("cyclic", "random"),
    "solver": ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    "gcv_mode": (None, "auto", "svd", "eigen"),
}


class LinearEstimator(RegressorMixin, BaseEstimator):
    _several_targets = True
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags

    def predict(self, X: Any) -> Array:
        """The prediction for each row of X."""
        if _is_plain(X, 2) and self._takes_bare(X):
            with np.errstate(all="ignore"):
                predictions = X @ self.coef_.T + self.intercept_
            if np.isfinite(predictions).all():
                return predictions
        check_is_fitted(self)
        X = validate_data(self, _convertible(X), accept_sparse=["csr", "csc", "coo"], reset=False)
        return X @ self.coef_.T + self.intercept_

    def _takes_bare(self, X: Array) -> bool:
        fitted = vars(self)
        return (
            "coef_" in fitted
            and "feature_names_in_" not in fitted
            and X.shape[1] == fitted["coef_"].shape[-1]
        )

    def _training(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> Training:
        self._check_parameters()
        if reset and _is_plain(X, 2) and self._is_plain_target(y) and len(X) == len(y):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = self._validated(X, y, reset)
        y, weights = y.astype(np.float64, copy=False), _weights(sample_weight, len(y))
        return Training(X, y.reshape(len(y), -1), weights, bool(self.fit_intercept), y.ndim == 1)

    def _is_plain_target(self, y: Any) -> bool:
        several = self._several_targets and _is_plain(y, 2) and y.shape[1] > 1
        return (several or _is_plain(y, 1)) and bool(np.isfinite(y).all())

    def _validated(self, X: Any, y: Any, reset: bool) -> tuple[Any, Array]:
        X, y = validate_data(
            self,
            _convertible(X),
            _convertible(y),
            reset=reset,
            accept_sparse=["csr", "csc"],
            dtype=[np.float64, np.float32],
            # The pass over the rows finds gaps at no cost.
            ensure_all_finite=False,
            multi_output=self._several_targets,
            y_numeric=True,
        )
        if not isinstance(y, np.ndarray) or y.dtype.kind == "O":
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        return X, y

    def _check_parameters(self) -> None:
        for name, value in vars(self).items():
            if name in _SWITCHES or name in _CHOICES:
                check_choice(name, value, _CHOICES.get(name, (True, False)))
            elif name in _RANGES and not (name == "max_iter" and value is None):
                several = name == "l1_ratio" and hasattr(self, "cv") and np.ndim(value) == 1 and len(value)
                for one in value if several else [value]:
                    check_number(name, one, *_RANGES[name])

    def _keep(self, data: Training, coefs: Array, intercepts: Any, flat: bool) -> None:
        """Set the attributes from `coefs`, features x targets. `flat` drops the axis of a single target."""
        coefs = np.ascontiguousarray(coefs.T, dtype=data.x.dtype)
        intercepts = np.asarray(intercepts, dtype=data.x.dtype).reshape(-1)
        self.coef_ = coefs[0] if flat else coefs
        self.intercept_ = 0.0 if not data.intercept else intercepts[0] if data.flat else intercepts


def _convertible(values: Any) -> Any:
    """polars makes a frame into an array on its threads."""
    if type(values).__module__.startswith("polars"):
        check_polars()
    return values


def _is_plain(values: Any, axes: int) -> bool:
    """Whether scikit-learn's validation, which takes longer than a small fit, has nothing to do."""
    return (
        type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == axes and values.size > 0
    )


def check_number(name: str, value: Any, least: float, most: float = np.inf) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most or value == np.inf:
        span = f"from {least:g} " + ("up" if most == np.inf else f"to {most:g}")
        raise FitlineError(f"{name} must be a number {span}, not {value!r}.")


def penalties(name: str, values: Any) -> Array:
    array = np.atleast_1d(values)
    if (
        array.ndim != 1
        or not len(array)
        or array.dtype.kind not in "fiu"
        or not ((array >= 0) & (array < np.inf)).all()
    ):
        raise FitlineError(f"{name} must be finite and from 0 up, not {values!r}.")
    return array.astype(np.float64)


def _weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    given = np.full(rows, given) if isinstance(given, Real) else given
    weights = check_array(given, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise FitlineError(
            f"sample_weight has shape {weights.shape}, and must have one value for each of {rows:,} rows."
        )
    if (weights < 0).any():
        raise FitlineError(f"sample_weight is negative in row {np.argmax(weights < 0)}. Use 0 or more.")
    if not weights.any():
        raise FitlineError("Every sample_weight is zero. At least one weight must be non-zero.")
    return weights
