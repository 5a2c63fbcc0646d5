"""The models along a path of falling penalty, and the estimate that is one of them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.estimation.estimate import Charts
from fitline.methods.chosen import CHOSEN, ChosenEstimate
from fitline.resampling.products import FoldedProducts
from fitline.schema import TRUTH, ArrayOf, Record, ValueType
from fitline.solvers.products import Products


def scales(products: Products, standardize: bool) -> Array:
    """What each column is in effect divided by. Each training set has its own."""
    return products.lengths / np.sqrt(products.weight) if standardize else np.ones(products.width)


@dataclass(frozen=True, eq=False)
class CoefficientPath:
    """One model for each alpha, the most heavily penalised first. It is `fit.path`.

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
        cls, folded: FoldedProducts, alphas: Array, slopes: Array, df: Array | None = None
    ) -> "CoefficientPath":
        products = folded.products
        coefs, spreads = slopes, np.sqrt(products.squares / products.weight)
        if folded.design.terms.intercept:
            coefs, spreads = np.vstack([products.intercepts(slopes), slopes]), np.append(0.0, spreads)
        df = np.count_nonzero(slopes, axis=0) if df is None else df
        return cls(alphas, coefs.T, df, folded.r_squared(products.scatter(slopes)), spreads)


ON_PATH: dict[str, ValueType] = CHOSEN | {
    "standardize": TRUTH,
    "path": Record(
        CoefficientPath,
        alphas=ArrayOf("candidates"),
        coefs=ArrayOf("candidates", "terms"),
        df=ArrayOf("candidates", dtype=None),
        r_squared=ArrayOf("candidates"),
        spreads=ArrayOf("terms"),
    ),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class PathEstimate(ChosenEstimate):
    family = "Penalised"

    path: CoefficientPath
    standardize: bool

    @property
    def alpha(self) -> float:
        return float(self.path.alphas[self.choice])

    def steps(self) -> dict[str, Any]:
        return {
            "alpha": self.path.alphas,
            "df": self.path.df,
            "r_squared": self.path.r_squared,
        } | super().steps()

    def figures(self) -> dict[str, Any]:
        return {"alpha": self.alpha, "standardize": self.standardize, "path": self.steps()}

    def path_charts(self, along: Any, steps: Any, title: str) -> Charts:
        """The coefficients `along` one axis, and any held-out errors along another."""
        from fitline.document.charts import draw_curve, draw_traces

        effects, response = self.path.coefs * self.path.spreads, self.design.terms.response.label
        charts: dict[str, Any] = {"path": partial(draw_traces, along, effects, self.terms, response, title)}
        if found := self.validation:
            name = "Held-out mean squared error"
            charts["cv"] = partial(draw_curve, steps, found.mse, found.std_error, name, "Cross-validation")
        return charts
