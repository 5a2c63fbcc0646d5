"""The models along a path of falling penalty, and the result that is one of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.formula.design import Design
from fitline.models.choice.chosen import NO_P_VALUES, Chosen, explained_share
from fitline.solvers.products import Products


@dataclass(frozen=True, eq=False)
class Path:
    """One model for each alpha, the most heavily penalised first.

    >>> import fitline
    >>> path = fitline.lasso("y ~ .", "example:diabetes").path
    >>> path.alphas.shape, path.coefs.shape
    ((100,), (100, 11))
    """

    alphas: Array
    coefs: Array
    """Alphas x terms, in the data's own units and the order of the fit's `terms`."""
    df: Array
    """The number of slopes that are not zero; for ridge, the effective number."""
    r_squared: Array
    spreads: Array
    """The standard deviation of each term's column; 0 for the intercept."""

    @classmethod
    def of(
        cls, design: Design, products: Products, alphas: Array, slopes: Array, df: Array | None = None
    ) -> "Path":
        coefs, spreads = slopes, np.sqrt(products.squares / products.weight)
        if design.terms.intercept:
            coefs, spreads = np.vstack([products.intercepts(slopes), slopes]), np.append(0.0, spreads)
        df = np.count_nonzero(slopes, axis=0) if df is None else df
        return cls(alphas, coefs.T, df, explained_share(products, slopes), spreads)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OnPath(Chosen):
    path: Path
    choice: int
    """Which model of the path this is."""
    standardize: bool

    @property
    def alpha(self) -> float:
        return float(self.path.alphas[self.choice])

    @property
    def notes(self) -> list[str]:
        return [*super().notes, NO_P_VALUES]

    def steps(self) -> Any:
        """A table with a row for each model of the path: alpha, df, R², and what the choice was made by.

        >>> import fitline
        >>> fitline.ridge("y ~ .", "example:diabetes").steps().columns
        ['alpha', 'df', 'r_squared', 'cv_mse', 'cv_std_error']
        """
        return self.frame(self._steps())

    def _steps(self) -> dict[str, Any]:
        columns = {"alpha": self.path.alphas, "df": self.path.df, "r_squared": self.path.r_squared}
        if self.validation is not None:
            columns |= {"cv_mse": self.validation.mse, "cv_std_error": self.validation.std_error}
        return {name: values.copy() for name, values in columns.items()}

    def _details(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "standardize": self.standardize, "path": self._steps()}

    @property
    def _left_out(self) -> list[str]:
        return [
            self.design.columns[place].label for place in np.delete(np.arange(len(self.coef)), self._in_model)
        ]

    def _path_drawing(self, axis: Any, title: str) -> Callable[[Any], None]:
        from fitline.document.charts import Traces

        return Traces(axis, self.path.coefs * self.path.spreads, self.terms, self.response, title).draw

    def _validation_drawing(self, axis: Any) -> dict[str, Callable[[Any], None]]:
        from fitline.document.charts import Curve

        if (found := self.validation) is None:
            return {}
        return {
            "cv": Curve(
                axis, found.mse, found.std_error, "Held-out mean squared error", "Cross-validation"
            ).draw
        }
