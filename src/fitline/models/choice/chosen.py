"""What the results of cross-validation, penalised fits and subset searches have in common."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.parts import Facts, Grid, Part
from fitline.errors import FitlineError, check_choice, listing
from fitline.formula.design import Design
from fitline.inference.choice.folds import Folds, UsableRows
from fitline.inference.choice.sample import slope_slots
from fitline.inference.choice.validation import Validation
from fitline.models.choice.resampling import Resampling, row_folds
from fitline.models.model import Model, reading_notes
from fitline.moments.moments import Tally
from fitline.solvers.products import Products
from fitline.solvers.solution import Line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_SHOWN = 40
NO_P_VALUES = "There are no p-values: the same rows chose this model, so the usual ones would be too small."


@dataclass(frozen=True)
class Estimate:
    """One term's row. Its fields can be read as attributes or by name."""

    term: str
    estimate: float

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Chosen(Model):
    """A model with estimates but no standard errors. It holds no moments, which may be far larger than it."""

    counts: Tally
    spread: float
    """The root mean square of the response about its mean, or about zero if there is no intercept."""
    r_squared: float
    """On the rows that were fitted."""
    validation: Validation | None = None
    """The errors of cross-validation, if it was run."""
    folds: Folds | None = field(default=None, metadata={"saved": False})

    @property
    def tally(self) -> Tally:
        return self.counts

    @property
    def response_spread(self) -> float:
        return self.spread

    @property
    def selected(self) -> list[str]:
        """The terms in the model, other than the intercept: those whose coefficient is not zero."""
        return [self.design.columns[place].label for place in self._in_model if self.design.slots[place]]

    @property
    def _in_model(self) -> Array:
        return np.flatnonzero((np.nan_to_num(self.coef) != 0) | (self.design.slots == 0))

    @property
    def equation(self) -> str:
        terms, places = self.terms, self._in_model
        labels = [terms[place] for place in places]
        return numbers.equation(self.response, labels, self.coef[places], self.design.terms.intercept)

    def __getitem__(self, term: str) -> Estimate:
        if not isinstance(term, str):
            raise TypeError("A fit is indexed by a term's name. For positions, use fit.coef.")
        place = self.place_of(term)
        return Estimate(self.terms[place], float(self.coef[place]))

    def coefficients(self) -> Any:
        """A table of each term and its estimate.

        >>> import fitline
        >>> fitline.lasso("y ~ .", "example:diabetes").coefficients().columns
        ['term', 'estimate']
        """
        return self.frame({"term": self.terms, "estimate": self.coef.copy()})

    def row_folds(self) -> Array:
        """The fold of each row of the data, from 0, or -1 for a dropped row. In time order, 0 only trains.

        >>> import fitline, numpy
        >>> numpy.bincount(fitline.cross_validate("Y ~ X", "example:auto_insurance", folds=3).row_folds())
        array([21, 21, 21])
        """
        table = self.data("Listing the folds")
        if self.folds is None:
            raise FitlineError("The rows were not dealt into folds for this model.")
        return row_folds(UsableRows(table, self.selection, self._fitted_kinds), self.folds)

    @property
    def _fitted_kinds(self) -> Any:
        return self.design.terms.kinds

    def to_dict(self) -> dict[str, Any]:
        """The result as plain data, the same as `fitline select --json`.

        >>> import fitline
        >>> fitline.best_subset("y ~ .", "example:diabetes").to_dict()["selected"]
        ['sex', 'bmi', 'bp', 's3', 's5']
        """
        summary = {
            name: getattr(self, name) for name in ("formula", "n", "n_dropped", "r_squared", "selected")
        }
        summary["terms"] = [{"term": t, "estimate": c} for t, c in zip(self.terms, self.coef, strict=True)]
        return numbers.plain(summary | self._details() | {"notes": self.notes})

    def plot(self, kind: str | None = None, *, ax: Any = None) -> "Figure":
        """A matplotlib figure: "path", "cv" or "criterion", or by default all that the result has.

        >>> import fitline
        >>> len(fitline.lasso("y ~ .", "example:diabetes").plot().axes)
        2
        """
        from fitline.document.charts import side_by_side

        drawings = self._drawings()
        if kind is not None:
            check_choice("kind", kind, drawings)
        return side_by_side([draw for name, draw in drawings.items() if kind in (None, name)], ax)

    def _details(self) -> dict[str, Any]:
        raise NotImplementedError

    def _drawings(self) -> Mapping[str, Callable[[Any], None]]:
        raise NotImplementedError

    def _estimates(self) -> list[Part]:
        terms, places = self.terms, self._in_model
        rows = [[terms[place], numbers.number(self.coef[place])] for place in places[:_ROWS_SHOWN]]
        if len(places) > _ROWS_SHOWN:
            rows.append([f"and {len(places) - _ROWS_SHOWN:,} more: see coefficients()", ""])
        return [Grid(["term", "estimate"], rows)] if rows else []

    def _facts(self, left_out: list[str], *pairs: tuple[str, str]) -> Facts:
        name = "R²" if self.design.terms.intercept else "R² (uncentred)"
        dropped = [("Left out", listing(left_out, 20))] if left_out else []
        fitted = (name, f"{numbers.share(self.r_squared)} on the rows fitted")
        return Facts([*dropped, *self._data_facts().pairs, *pairs, fitted])

    def _validation_facts(self, choice: int) -> list[tuple[str, str]]:
        if self.validation is None:
            return []
        mse, error = self.validation.mse[choice], self.validation.std_error[choice]
        return [("Cross-validation", self.validation.scheme), ("Held-out error", describe_error(mse, error))]


def describe_error(mse: float, std_error: float) -> str:
    return (
        f"MSE {numbers.number(mse)}, standard error {numbers.number(std_error, 3)}; "
        f"RMSE {numbers.number(math.sqrt(mse))}"
    )


def common_fields(plan: Resampling, remarks: list[str]) -> dict[str, Any]:
    """The fields of a model that come straight from the problem. Call it after the pass."""
    problem = plan.problem
    return {
        "design": plan.design,
        "selection": problem.selection,
        "table": problem.table,
        "positional": problem.positional,
        "pandas": problem.table.pandas_index is not None,
        "remarks": (*reading_notes(problem.table, plan.design, problem.selection), *remarks),
    }


def fitted_fields(design: Design, products: Products, slopes: Array) -> dict[str, Any]:
    """The fields of a model that follow from its slopes."""
    slots, dense = slope_slots(design), design.response_slot + 1
    weights, shift = np.zeros(design.slot_count), np.zeros(dense)
    weights[slots] = slopes
    shift[slots[slots < dense]], shift[-1] = products.x_mean[slots < dense], products.y_mean
    weights[0] = -slopes[slots >= dense] @ products.x_mean[slots >= dense]
    line = Line(shift, weights[None])
    return {
        "line": line,
        "coef": np.append(line.intercept, slopes) if design.terms.intercept else slopes.copy(),
        "spread": math.sqrt(products.yy / products.weight),
        "r_squared": float(explained_share(products, slopes[:, None])[0]),
    }


def explained_share(products: Products, coefs: Array) -> Array:
    """R² for each column of slopes; NaN if the response is constant."""
    return 1 - products.scatter(coefs) / (products.yy or np.nan)


def require_predictors(design: Design) -> None:
    if not design.terms.terms:
        raise FitlineError(
            'The formula has no predictors to choose among. Add some, or write "y ~ ." for all.'
        )


def constant_notes(design: Design, products: Products) -> list[str]:
    columns = design.columns[int(design.terms.intercept) :]
    constant = [columns[place].label for place in np.flatnonzero(products.squares == 0)]
    notes = [f"Constant in the rows used, and so left out: {listing(constant, 20)}."] if constant else []
    return notes + ["The response is constant, so there is nothing to explain."] * bool(products.yy <= 0)
