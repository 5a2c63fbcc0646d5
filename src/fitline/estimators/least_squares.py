"""LinearRegression."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.covariance import Covariance
from fitline.data.batch import Array, Kind
from fitline.data.matrix import array_names
from fitline.errors import FitlineError
from fitline.estimation.least_squares import ALLOWED_ERROR, least_squares
from fitline.estimation.responses import SharedFit, shared_least_squares
from fitline.estimators.base import LinearEstimator
from fitline.estimators.training import MATRIX_COLUMNS, SMALL_CELLS, Training
from fitline.fitting.model import Model
from fitline.formula.learn import checked_design
from fitline.formula.selection import GIVEN_WEIGHTS, Selection
from fitline.formula.terms import additive_terms
from fitline.methods.ols import LeastSquaresEstimate
from fitline.moments.moments import Moments, Origin
from fitline.moments.responses import MatrixResponses
from fitline.numerics.lazy import LazySequence
from fitline.results.fit import Fit
from fitline.solvers.clear_rank import clear_solution
from fitline.solvers.elastic_net import non_negative
from fitline.solvers.exact import solve
from fitline.solvers.from_moments import exact_root, matrix_products, minimum_norm
from fitline.solvers.products import EPSILON
from fitline.solvers.ridge import ridge_path
from fitline.solvers.solution import Solution

_WIDE_MOMENT_COLUMNS = 200
_DENSIFIED_CELLS = 1 << 22
_DENSIFIED_WORK = 1 << 30
_KEPT_CELLS, _KEPT_ROWS_A_COLUMN = 1 << 20, 50
_PRECISION_FOR_ONE_PASS = 3


@dataclass(eq=False, repr=False)
class LinearRegression(LinearEstimator):
    """Least squares, with the minimum-norm answer where columns are collinear or outnumber the rows.

    Beyond scikit-learn's, it has `summary()`, `coef_se_`, `intercept_se_` and an exact `partial_fit`.
    Rank is judged column by column, whatever their units, so `tol` changes nothing; nor does `n_jobs`.

    >>> from fitline.estimators import LinearRegression
    >>> model = LinearRegression().fit([[1], [2], [3], [4]], [3.1, 4.9, 7.1, 8.9])
    >>> model.coef_.round(2), model.coef_se_.round(4)
    (array([1.96]), array([0.0566]))
    """

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-06
    n_jobs: int | None = None
    positive: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target on X, forgetting any earlier rows."""
        data = self._training(X, y, sample_weight)
        self._rows: Training | None = None
        rows, columns = data.x.shape
        used = rows if data.weights is None else np.count_nonzero(data.weights)
        cheap = data.dense or (rows * columns <= _DENSIFIED_CELLS and rows * columns**2 <= _DENSIFIED_WORK)
        if not cheap or columns > (MATRIX_COLUMNS if used > columns else _WIDE_MOMENT_COLUMNS):
            return self._fit_rows(data)
        small = max(data.x.size, data.y.size) <= SMALL_CELLS
        # Rows are kept only where they take no more room than a few sets of their moments.
        if data.dense and not small and (rows > _KEPT_ROWS_A_COLUMN * columns or data.x.size > _KEPT_CELLS):
            return self._fit_moments(data)
        if self.positive:
            coefs = non_negative(products := data.for_one_alpha())
            return self._adopt_clear(data, products.intercepts(coefs), coefs, None)
        found = clear_solution(products := data.row_products(), data.intercept, data.coarse)
        # One small fit takes little longer from exact moments, and then equals `ols` to the last bit.
        if not found or (small and data.dense and data.targets == 1 and found[1] == columns):
            return self._fit_moments(data)
        return self._adopt_clear(data, products.intercepts(found[0]), *found)

    def _fit_moments(self, data: Training) -> Self:
        rows, columns = data.x.shape
        used = rows if data.weights is None else np.count_nonzero(data.weights)
        data = data if data.dense else replace(data, x=data.x.toarray())
        with data.naming_gaps():
            if used <= columns:
                return self._adopt(data, _by_target(data, _PRECISION_FOR_ONE_PASS))
            if data.targets == 1:
                return self._adopt(data, *zip(_refined(data, 0), strict=True))
            shared = shared_least_squares(data.alone(0).sample, MatrixResponses(data.y))[0]
            if shared and shared[0].solution.kept.all() and not self.positive:
                return self._adopt_shared(data, shared)
            moments = _by_target(data, 1)
            solutions = [solve(one, self._slots(columns)) for one in moments]
            for target in np.flatnonzero([solution.error > ALLOWED_ERROR for solution in solutions]):
                moments[target], solutions[target] = _refined(data, int(target))
        return self._adopt(data, moments, solutions)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of fitting all the rows so far at once.

        >>> from fitline.estimators import LinearRegression
        >>> model = LinearRegression().partial_fit([[1], [2]], [3.1, 4.9])
        >>> model.partial_fit([[3], [4]], [7.1, 8.9]).coef_.round(2)
        array([1.96])
        """
        earlier = self._held_moments("partial_fit") if hasattr(self, "coef_") else None
        data = self._training(X, y, sample_weight, reset=earlier is None)
        if earlier is not None and len(earlier) != data.targets:
            raise FitlineError(f"y has {data.targets} targets, and the earlier rows had {len(earlier)}.")
        data = data if data.dense else replace(data, x=data.x.toarray())
        with data.naming_gaps():
            moments = _by_target(data, _PRECISION_FOR_ONE_PASS)
        if earlier is None:
            return self._adopt(data, moments)
        weighted = self._weighted
        self._adopt(data, [old + new for old, new in zip(earlier, moments, strict=True)])
        self._weighted |= weighted
        return self

    def summary(self, target: int | None = None) -> Fit:
        """The fit as `fitline.ols` gives it, which prints with errors, t, p and intervals.

        Weights count as precisions. Of collinear columns, the later are shown as aliased.

        >>> from fitline.estimators import LinearRegression
        >>> round(LinearRegression().fit([[1], [2], [3], [4]], [3.1, 4.9, 7.1, 8.9]).summary().r_squared, 4)
        0.9983
        """
        held = self._held_moments("A summary")
        if self.positive:
            raise FitlineError("Standard errors do not hold under positive=True. Fit without it.")
        if (0 if target is None and len(held) == 1 else target) not in range(len(held)):
            raise FitlineError(f"Say which target to summarise: summary(0) to summary({len(held) - 1}).")
        moments, solution = held[target or 0], self._solutions[target or 0]
        names = tuple(getattr(self, "feature_names_in_", array_names(self.n_features_in_)))
        response = "y"
        while response in names:
            response += "_"
        terms = additive_terms(
            response, names, (Kind.NUMBER,) * (len(names) + 1), bool(solution.slots[0] == 0)
        )
        selection = Selection(GIVEN_WEIGHTS if self._weighted else None)
        estimate = LeastSquaresEstimate.of_least_squares(
            checked_design(terms, {}, {}), selection, moments, solution
        )
        return Fit(Model(estimate, Covariance(CLASSICAL, estimate), array_columns=names))

    @property
    def coef_se_(self) -> Array:
        """The classical standard errors of `coef_`: NaN for a slope that the data does not determine."""
        return self._errors()[:, -self.n_features_in_ :].reshape(self.coef_.shape)

    @property
    def intercept_se_(self) -> Any:
        errors = self._errors()
        has_intercept = errors.shape[1] > self.n_features_in_
        return errors[:, 0].reshape(np.shape(self.intercept_))[()] if has_intercept else 0.0

    @property
    def rank_(self) -> int:
        """The rank of the centred, weighted X."""
        if getattr(self, "_rank", None) is None:
            self._sum_rows()
        if self._rank is None:
            raise AttributeError(
                "rank_ is not computed for large sparse X, or for wide X with positive=True."
            )
        return self._rank

    @property
    def singular_(self) -> Array:
        """The singular values of the centred, weighted X."""
        self._sum_rows()
        if self._moments is None:
            if self._singular is None:
                raise AttributeError("singular_ is not computed for large sparse X.")
            return self._singular
        values = np.linalg.svd(exact_root(self._moments[0], self._solutions[0])[:, :-1], compute_uv=False)
        count = min(self._moments[0].tally.rows, self.n_features_in_)
        return np.pad(values, (0, count))[:count]

    def _errors(self) -> Array:
        self._sum_rows()
        if self._moments is None or self.positive:
            # As an AttributeError, so that hasattr and dir work on every fitted estimator.
            raise AttributeError(
                "There are no standard errors with positive=True, or for wide or large sparse X."
            )
        if self._shared_errors is not None:
            return self._shared_errors.copy()
        errors = np.array([self.summary(target).se for target in range(len(self._moments))])
        return np.where(self._determined, errors, np.nan)

    def _held_moments(self, purpose: str) -> Sequence[Moments]:
        self._sum_rows()
        if self._moments is None:
            raise FitlineError(
                f"{purpose} needs X'X, which fit does not form for wide or large sparse X. "
                "Give the rows to partial_fit from the start."
            )
        return self._moments

    def _adopt_clear(self, data: Training, intercepts: Array, coefs: Array, rank: int | None) -> Self:
        """The few rows are kept, since exact moments cost many such fits and are seldom asked for."""
        self._keep(data, coefs, intercepts, data.flat)
        weights = None if data.weights is None else data.weights.copy()
        self._rows, self._rank = replace(data, x=data.x.copy(), y=data.y.copy(), weights=weights), rank
        return self

    def __getstate__(self) -> Any:
        """A pickle holds sums, and never the user's rows."""
        if getattr(self, "_rows", None):
            self._sum_rows()
        return super().__getstate__()

    def _sum_rows(self) -> None:
        check_is_fitted(self)
        if rows := getattr(self, "_rows", None):
            exact = LinearRegression(fit_intercept=rows.intercept)
            exact.n_features_in_ = self.n_features_in_
            exact._fit_moments(rows)
            self.__dict__.update({k: v for k, v in vars(exact).items() if k.startswith("_")}, _rows=None)

    def _slots(self, columns: int) -> Array:
        return np.arange(0 if self.fit_intercept else 1, columns + 1)

    def _adopt(self, data: Training, moments: Any, solutions: Any = None) -> Self:
        data.refuse_gaps(moments[0])
        columns = data.x.shape[1]
        solutions = solutions or [solve(one, self._slots(columns)) for one in moments]
        coefs, intercepts = np.empty((columns, data.targets)), np.empty(data.targets)
        for target, (one, solution) in enumerate(zip(moments, solutions, strict=True)):
            if self.positive:
                products = matrix_products(one, np.arange(1, columns + 1), data.intercept)
                coefs[:, target] = non_negative(products)
                intercepts[target] = products.intercepts(coefs[:, target])
            else:
                coef, self._determined = minimum_norm(one, solution)
                coefs[:, target], intercepts[target] = coef[-columns:], coef[0]
        self._keep(data, coefs, intercepts, data.flat)
        self._moments: Sequence[Moments] | None = list(moments)
        self._solutions: Sequence[Solution] = list(solutions)
        self._shared_errors: Array | None = None
        self._weighted = data.weights is not None
        self._rank = solutions[0].rank - data.intercept
        return self

    def _adopt_shared(self, data: Training, shared: Sequence[SharedFit]) -> Self:
        """Each target's own moments and solution are made only if they are asked for."""
        data.refuse_gaps(shared[0].sums.shared)
        columns, solution = data.x.shape[1], shared[0].solution
        coefs, errors = np.full((2, len(solution.slots), data.targets), np.nan)
        for fit in shared:
            coefs[:, fit.places], errors[:, fit.places] = fit.coef, fit.se
        own = {target: _refined(data, target) for target in np.flatnonzero(np.isnan(coefs[0])).tolist()}
        solved = LazySequence(data.targets, partial(_solved, shared, own))
        self._moments, self._solutions = (
            LazySequence(data.targets, partial(_part, solved, k)) for k in (0, 1)
        )
        self._weighted, self._rank = data.weights is not None, solution.rank - data.intercept
        for target, (_, solution) in own.items():
            coefs[:, target] = solution.coef
        self._keep(data, coefs[-columns:], coefs[0], data.flat)
        for target in own:
            errors[:, target] = self.summary(target).se
        self._shared_errors = errors.T
        return self

    def _fit_rows(self, data: Training) -> Self:
        products = data.row_products()
        self._moments, self._solutions, self._singular, self._rank = None, [], None, None
        may_be_clear = not data.dense or len(data.y) <= products.width
        if self.positive:
            coefs = non_negative(products)
        elif may_be_clear and (found := clear_solution(products, data.intercept, data.coarse)):
            coefs = found[0]
            if data.dense:
                values = np.linalg.eigvalsh(products.kernel)[::-1]
                values[found[1] :], self._rank = 0.0, found[1]
                self._singular = np.sqrt(values)
        elif data.dense:
            cutoff = EPSILON * max(data.x.shape)
            coefs, _, rank, self._singular = np.linalg.lstsq(products.columns.T, products.y, cutoff)
            self._rank = int(rank)
        else:
            coefs = ridge_path(products, np.ones(products.width), np.zeros(1))[..., 0]
        self._keep(data, coefs, products.intercepts(coefs), data.flat)
        return self


def _refined(data: Training, target: int) -> tuple[Moments, Solution]:
    return least_squares(data.alone(target).sample)


def _solved(shared: Sequence[SharedFit], own: dict[int, Any], target: int) -> tuple[Moments, Solution]:
    for fit in shared:
        for index in np.flatnonzero(fit.places == target).tolist():
            return fit.least_squares(index, fit.design)
    return own[target]


def _part(pairs: Sequence[Any], place: int, target: int) -> Any:
    return pairs[target][place]


def _by_target(data: Training, precision: int) -> list[Moments]:
    """The moments of X with each target, from one pass."""
    joint, columns = data.sample.moments(precision), data.x.shape[1]
    data.refuse_gaps(joint)
    return [_among(joint, np.append(np.arange(columns + 1), columns + 1 + t)) for t in range(data.targets)]


def _among(moments: Moments, slots: Array) -> Moments:
    """The moments of some dense slots, the last as the response. Precise moments have no pilot to undo."""
    tally = moments.tally
    return replace(
        moments,
        products=moments.among(slots),
        origin=Origin(moments.origin.shift[slots], np.zeros(len(slots))),
        product_error=moments.product_error[slots],
        column_error=moments.column_error[slots],
        rounding=moments.rounding[slots],
        tally=replace(tally, lowest=tally.lowest[slots[1:] - 1], highest=tally.highest[slots[1:] - 1]),
    )
