"""The figures that a `Fit` has as attributes."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array
from fitline.fitting.model import Model
from fitline.numerics.distributions import t_p_value

if TYPE_CHECKING:
    from fitline.resampling.holdout import Holdout


def _of_model(name: str, doc: str) -> Any:
    """A copy, so that arithmetic in place cannot change the fit."""
    return property(lambda fit: copy(getattr(fit._model, name)), doc=doc)


def _overall(name: str, doc: str) -> Any:
    def figure(fit: FitFigures) -> Any:
        from fitline.output.summary import overall

        return overall(fit._model, name)

    return property(figure, doc=doc)


class FitFigures:
    __slots__ = ("_model",)

    def __init__(self, model: Model) -> None:
        self._model = model

    formula: str = _of_model("formula", "The model's formula.")
    terms: list[str] = _of_model("terms", "The name of each coefficient.")
    coef: Array = _of_model("coef", "The coefficients, in the order of `terms`; NaN for an aliased term.")
    se: Array = _of_model("se", "The standard errors, in the order of `terms`.")
    baselines: dict[str, str] = _of_model(
        "baselines", "By factor, the level that the others are compared with."
    )
    ranges: dict[str, tuple[float, float]] = _of_model(
        "ranges", "The least and greatest value of each column."
    )
    notes: list[str] = _of_model("notes", "How the data was read, rows dropped, terms aliased and the like.")
    holdout: Holdout | None = _of_model("holdout", "The training and test scores, if `test_size` was given.")
    n: int = _overall("n", "The number of observations.")
    n_dropped: int = _overall("n_dropped", "The rows left out for a gap or a weight of 0.")
    r_squared: float = _overall("r_squared", "The share of the variation explained, on the rows fitted.")
    rmse: float = _overall("rmse", "The root mean squared residual; held out, after cross-validation.")
    adj_r_squared: float = _overall("adj_r_squared", "R², adjusted for the number of coefficients.")
    df_residual: int = _overall("df_residual", "The observations less the estimated coefficients.")
    sigma: float = _overall("sigma", "The residual standard error.")
    se_type: str = _overall("se_type", "The kind of standard errors.")
    f_statistic: float = _overall("f_statistic", "The F for every term but the constant being zero.")
    f_p_value: float = _overall("f_p_value", "The p-value of `f_statistic`.")
    log_likelihood: float = _overall("log_likelihood", "The Gaussian log-likelihood.")
    aic: float = _overall("aic", "Akaike's information criterion.")
    bic: float = _overall("bic", "The Bayesian information criterion.")
    digits: int = _overall("digits", "How many digits of the coefficients and their errors can be trusted.")

    @property
    def equation(self) -> str:
        """The line, written out."""
        return self._model.equation()

    @property
    def aliased(self) -> list[str]:
        """The terms that earlier ones already account for, and that therefore have no estimate."""
        return self._model.estimate.aliased

    @property
    def selected(self) -> list[str]:
        """The terms other than the intercept whose coefficient is not zero."""
        return self._model.estimate.selected

    @property
    def descent(self) -> Any:
        """The history of the iteration if the solver was "gd", or else None."""
        return getattr(self._model.estimate, "descent", None)

    @property
    def t_values(self) -> Array:
        """Each coefficient over its standard error."""
        return self.coef / np.where(self.se > 0, self.se, np.nan)

    @property
    def p_values(self) -> Array:
        """The two-sided p-value of each coefficient."""
        df = self._model.errors("p-values").coefficient_df
        return t_p_value(self.t_values, df)

    @property
    def vcov(self) -> Array:
        """The coefficients' covariance under the chosen errors: terms x terms, NaN where undefined.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").vcov.round(2).tolist()
        [[40.55, -0.88], [-0.88, 0.04]]
        """
        return self._model.errors("covariance").matrix()

    @property
    def fitted(self) -> Array:
        """The line's value at each row of the data; NaN for a row that was not used.

        >>> import fitline
        >>> fitline.ols([1, 2, 3, 4], [2, 4, None, 8]).fitted
        array([ 2.,  4., nan,  8.])
        """
        from fitline.fitting import prediction

        return self._model.once(prediction.fitted_and_residuals)[0].copy()

    @property
    def residuals(self) -> Array:
        """The response less `fitted`, unweighted, for each row of the data.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").residuals[:2].round(1)
        array([  3.8, -38.7])
        """
        from fitline.fitting import prediction

        return self._model.once(prediction.fitted_and_residuals)[1].copy()

    @property
    def robust_weights(self) -> Array:
        """What each row of the data counted for in a robust fit, from 0 to 1; NaN for an unused row.

        >>> import fitline
        >>> fitline.robust([1, 2, 3, 4, 5, 6], [2.1, 3.9, 6.2, 7.9, 10.0, 1.2]).robust_weights.round()
        array([1., 1., 1., 1., 1., 0.])
        """
        from fitline.diagnostics.weighing import robust_weights

        return robust_weights(self._model)

    @property
    def set_aside(self) -> list[Any]:
        """The rows that lie over 4.685 scales from a robust fit, named as in `influence`.

        >>> import fitline
        >>> fitline.robust([1, 2, 3, 4, 5, 6], [2.1, 3.9, 6.2, 7.9, 10.0, 1.2]).set_aside
        [5]
        """
        from fitline.diagnostics.weighing import set_aside

        return set_aside(self._model)

    def _table_of(self, kind: Any, rows: Sequence[Any]) -> Any:
        return self._model.result_table(
            {f.name: [getattr(row, f.name) for row in rows] for f in fields(kind)}
        )
