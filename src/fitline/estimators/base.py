"""What the estimators share: scikit-learn's conventions for input, parameters and prediction."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from fitline.data.batch import Array
from fitline.errors import FitlineError, check_choice
from fitline.estimators.training import Training
from fitline.forks import check_polars

_SWITCHES = ("fit_intercept", "copy_X", "positive", "warm_start", "store_cv_results", "alpha_per_target")
_NUMBERS = set(map(np.dtype, ("float64", "float32", "int64", "int32")))
_PANDAS_TABLES = ("DataFrame", "Series")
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
        rows, names = _plain_rows(X)
        if rows is not None and self._was_fitted_on(rows, names):
            with np.errstate(all="ignore"):
                predictions = rows @ self.coef_.T + self.intercept_
                if np.isfinite(predictions.sum()):
                    return predictions
        check_is_fitted(self)
        X = validate_data(self, _convertible(X), accept_sparse=["csr", "csc", "coo"], reset=False)
        return X @ self.coef_.T + self.intercept_

    def _was_fitted_on(self, rows: Any, names: list[str] | None) -> bool:
        fitted = vars(self)
        known = fitted["feature_names_in_"].tolist() if "feature_names_in_" in fitted else None
        return "coef_" in fitted and names == known and rows.shape[1] == fitted["coef_"].shape[-1]

    def _training(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> Training:
        self._check_parameters()
        (rows, names), targets = _plain_rows(X), self._plain_targets(y)
        if reset and rows is not None and targets is not None and rows.shape[0] == len(targets):
            X, y = rows if rows.dtype.kind == "f" else rows.astype(np.float64), targets
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, object)
        else:
            X, y = self._validated(X, y, reset)
        y, weights = y.astype(np.float64, copy=False), _weights(sample_weight, len(y))
        return Training(X, y.reshape(len(y), -1), weights, bool(self.fit_intercept), y.ndim == 1)

    def _plain_targets(self, y: Any) -> Array | None:
        if (y := _plain(y)) is None:
            return None
        several = self._several_targets and y.ndim == 2 and y.shape[1] > 1
        return y if (several or y.ndim == 1) and np.isfinite(y).all() else None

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


def _plain(values: Any) -> Array | None:
    """Their array, if scikit-learn's validation, which takes longer than a small fit, has nothing to do."""
    if type(values).__module__.partition(".")[0] == "pandas" and type(values).__name__ in _PANDAS_TABLES:
        kinds = set(values.dtypes.tolist()) if values.ndim == 2 else {values.dtype}
        values = values.to_numpy() if kinds <= _NUMBERS else None
    return values if type(values) is np.ndarray and values.dtype in _NUMBERS and values.size else None


def _plain_rows(X: Any) -> tuple[Any, list[str] | None]:
    """As `_plain`, of an array or a sparse matrix, with the names of a frame's columns."""
    if issparse(X):
        usable = X.format in ("csr", "csc") and X.ndim == 2 and X.dtype in _NUMBERS and all(X.shape)
        return X if usable else None, None
    if (rows := _plain(X)) is None or rows.ndim != 2:
        return None, None
    if rows is X:
        return rows, None
    names = X.columns.tolist()
    return rows if set(map(type, names)) == {str} and len(set(names)) == len(names) else None, names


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
    if (weights := _plain(given)) is None or not np.isfinite(weights).all():
        weights = check_array(given, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise FitlineError(
            f"sample_weight has shape {weights.shape}, and must have one value for each of {rows:,} rows."
        )
    if (weights < 0).any():
        raise FitlineError(f"sample_weight is negative in row {np.argmax(weights < 0)}. Use 0 or more.")
    if not weights.any():
        raise FitlineError("Every sample_weight is zero. At least one weight must be non-zero.")
    return weights.astype(np.float64, copy=False)
