"""The fit that users hold. It only hands on, and imports each analysis when it is first used."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitline.data.batch import Array
from fitline.data.options import ReadKeywords
from fitline.document.printable import Printable
from fitline.errors import FitlineError, FitlineWarning, WrongTypeError, check_options
from fitline.fitting.model import Model
from fitline.fitting.pipeline import cross_validated
from fitline.moments.sample import Sample
from fitline.numerics.distributions import t_p_value
from fitline.results.attributes import missing_attribute

if TYPE_CHECKING:
    from pathlib import Path

    from matplotlib.figure import Figure

    from fitline.diagnostics.findings import Checks, Tests
    from fitline.document.model import Part
    from fitline.inference.detection import DetectionLimits
    from fitline.inference.hypotheses import HypothesisTest
    from fitline.resampling.holdout import Holdout
    from fitline.results.answers import FunctionEstimate
    from fitline.results.values import Coefficient, Summary
    from fitline.search.suggestion import Suggestion

Names = str | Sequence[str]
At = Mapping[str, Any] | None


def _of_model(name: str, doc: str) -> Any:
    """A copy, so that arithmetic in place cannot change the fit."""
    return property(lambda fit: copy(getattr(fit._model, name)), doc=doc)


def _overall(name: str, doc: str) -> Any:
    def figure(fit: Fit) -> Any:
        from fitline.output.summary import overall

        return overall(fit._model, name)

    return property(figure, doc=doc)


class Fit(Printable):
    """A fitted linear model, by any method. Print it for the summary.

    What a method cannot give, such as a lasso's p-values, is refused with the reason.

    >>> import fitline
    >>> fit = fitline.ols("Y ~ X", "example:auto_insurance")
    >>> fit.equation
    'Y = 19.9945 + 3.41382 X'
    >>> fit.terms, fit.n, round(fit.r_squared, 3), round(fit.rmse, 1), fit.se.round(3)
    (['Intercept', 'X'], 63, 0.833, 35.4, array([6.368, 0.195]))
    """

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

    def __getitem__(self, term: str) -> Coefficient:
        if not isinstance(term, str):
            raise WrongTypeError("A fit is indexed by a term's name. For positions, use fit.coef.")
        from fitline.formula.lookup import find

        place, columns = find(term, self.terms), self._model.once(Model.coefficients)
        from fitline.output.summary import records
        from fitline.results.values import Coefficient

        return Coefficient(
            **records({name: values[place : place + 1] for name, values in columns.items()})[0]
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._model.estimate.public:
            missing_attribute(self, name)
        return getattr(self._model.estimate, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._model.estimate.public]

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._model,)

    def _parts(self) -> list[Part]:
        from fitline.output.summary import summary_parts

        return summary_parts(self._model)

    def summary(self) -> Summary:
        """What `print(fit)` shows, as text.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").summary().splitlines()[0]
        'Least squares: Y ~ X'
        """
        from fitline.results.values import Summary

        return Summary.of(self)

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, with None for what is undefined.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").to_dict()["df_residual"]
        61
        """
        from fitline.output.summary import summary_data

        return summary_data(self._model)

    def coefficients(self, level: float = 0.95) -> Any:
        """A table with a row for each term: its estimate, and any standard error, t, p and interval.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").coefficients().columns
        ['term', 'estimate', 'std_error', 'statistic', 'p_value', 'conf_low', 'conf_high']
        """
        return self._model.result_table(self._model.coefficients(level))

    def fixed_effects(self) -> Any:
        """A table of the absorbed effects: `factor`, `level` and `estimate`.

        The first factor's hold the constant, and each other factor's average zero over the rows.

        >>> import fitline
        >>> fitline.ols("y ~ bmi | sex", "example:diabetes").fixed_effects()["level"].to_list()
        ['1', '2']
        """
        from fitline.output.fixed_effects import effect_columns

        return self._model.result_table(effect_columns(self._model))

    def steps(self) -> Any:
        """A table of the models that the method chose among, and what it chose by.

        >>> import fitline
        >>> fitline.ridge("y ~ .", "example:diabetes").steps().columns
        ['alpha', 'df', 'r_squared', 'cv_mse', 'cv_std_error']
        """
        return self._model.result_table(
            {name: own.copy() for name, own in self._model.estimate.steps().items()}
        )

    def predict(
        self, new: Any, *, scale: str = "model", unseen: str = "error", **reading: Unpack[ReadKeywords]
    ) -> Array:
        """One prediction for each row of `new`.

        Columns are matched by name, and read as the fitted ones were. A row with a missing input gives NaN,
        unless the fit was made with `impute=True`.

        Args:
            scale: "model" for that of the formula's left side, or "original" to undo log(y) and the like.
                That gives the median of y, which after a logarithm is below its mean.
            unseen: For a level that the fit did not meet: "error", "blank" for NaN, or "average" for the
                mean of the predictions at the fitted levels, weighted by their rows.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").predict({"X": [10, None]}).round(2)
        array([54.13,   nan])
        """
        from fitline.fitting import prediction

        return prediction.predict(self._model, new, reading, scale, unseen)

    def predict_interval(
        self,
        new: Any,
        kind: str = "prediction",
        level: float = 0.95,
        weights: Any = None,
        *,
        scale: str = "model",
        unseen: str = "error",
        **reading: Unpack[ReadKeywords],
    ) -> Any:
        """A table of `fit`, `lower` and `upper`: for a new observation, or with kind="mean" for the line.

        After a fit with precision weights, a new observation's interval depends on its own weight: that
        is `weights` (a number, a vector or a column's name), or else the column that the fit used.
        `scale` and `unseen` are as for `predict`. At an unseen level, a new observation's interval also
        allows for how much the levels differ.

        >>> import fitline
        >>> fit = fitline.ols("Y ~ X", "example:auto_insurance")
        >>> [round(value, 1) for value in fit.predict_interval({"X": [10]}).row(0)]
        [54.1, -18.5, 126.7]
        """
        from fitline.fitting import prediction

        table = prediction.new_table(self._model, new, reading)
        intervals = prediction.predict_interval(self._model, table, kind, level, weights, scale, unseen)
        if kind == "prediction" and self._model.errors().errors.allows_uneven_variance:
            from fitline.diagnostics.examine import interval_caution

            if caution := self._model.once(interval_caution):
                warnings.warn(caution, FitlineWarning, stacklevel=2)
        return intervals

    def to_sql(self, *, scale: str = "model", unseen: str = "blank", table: str | None = None) -> str:
        """One SQL expression that predicts, for SQLite, DuckDB and PostgreSQL.

        `scale` is as for `predict`. An unseen level gives NULL, or with unseen="average" the average.
        `table` is a table's name or alias, to put before each column's.

        >>> import fitline, sqlite3
        >>> sql = fitline.ols("Y ~ X", "example:auto_insurance").to_sql()
        >>> sqlite3.connect(":memory:").execute(f"SELECT ROUND({sql}, 2) FROM (SELECT 10 AS X)").fetchone()
        (54.13,)
        """
        from fitline.output.sql import to_sql

        return to_sql(self._model, scale, unseen, table)

    def extrapolates(self, new: Any, **reading: Unpack[ReadKeywords]) -> Array:
        """For each row of `new`, whether a predictor lies outside the range that the model was fitted on.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").extrapolates({"X": [10, 500]})
        array([False,  True])
        """
        from fitline.fitting import prediction

        return prediction.extrapolates(self._model, new, reading)

    def calibrate(self, y: Any, level: float = 0.95, *, replicates: int = 1, weights: Any = None) -> Any:
        """For a line or curve in one column: the x behind each measured `y`, with its error and interval.

        Both are in their columns' own units, and `extrapolated` marks an x outside the fitted range.
        Each y may be the mean of several `replicates`. Weights such as "1 / x^2" are worked out at the
        unknown x; after others, give the weight of one measurement. If the slope could be 0, the
        interval is infinite.

        >>> import fitline
        >>> row = fitline.ols("Y ~ X", "example:gmc_pickup").calibrate(16).row(0, named=True)
        >>> row["lower"] < row["estimate"] < row["upper"]
        True
        """
        from fitline.inference.calibration import calibration

        columns = calibration(self._model, y, level, replicates, weights)
        return self._model.result_table(columns, y.index if hasattr(y, "iloc") else None)

    def recovery(self) -> Any:
        """A table of each fitted standard's x as read back off the curve, and that as a percentage of x.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:gmc_pickup").recovery().columns
        ['nominal', 'y', 'estimate', 'recovery']
        """
        from fitline.inference.calibration import recoveries

        return self._model.result_table(recoveries(self._model))

    def detection_limit(
        self,
        alpha: float = 0.05,
        beta: float | None = None,
        *,
        k: float = 3,
        replicates: int = 1,
        method: str = "din",
    ) -> DetectionLimits:
        """The limits of `decision`, `detection` and `quantification`, which print with their definitions.

        `alpha` is the risk of finding something in a blank, and `beta`, by default the same, that of missing
        the detection limit. An amount is quantified if its interval is within 1 / `k` of it. The `method` is
        "din" (DIN 32645), or "band", which takes the line's uncertainty at the limit and not at the blank.

        >>> import fitline
        >>> fit = fitline.ols("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [10.2, 19.7, 30.4, 39.9, 50.1]})
        >>> round(fit.detection_limit().detection, 2)
        0.21
        """
        from fitline.inference.detection import detection_limits

        return detection_limits(self._model, alpha, beta, k, replicates, method)

    def cross_validate(self, folds: Any = 10, **options: Any) -> Fit:
        """The error on held-out folds, with the whole method repeated in each, as `fitline.cross_validate`.

        >>> import fitline
        >>> round(fitline.lasso("y ~ .", "example:diabetes").cross_validate(5).rmse)
        55
        """
        check_options(options, ("folds", "groups", "time", "seed"))
        return Fit(cross_validated(self._model, {"folds": folds, **options}))

    def suggest(self, **options: Any) -> Suggestion:
        """Try logs, curves, factors, interactions and dropping terms, and keep what predicts better.

        `folds`, `groups`, `time` and `seed` are as in `fitline.cross_validate`; by default the folds follow
        the fit's time, clusters or panel. `test_size` (0.2) of the rows is kept back for the final error.

        >>> import fitline
        >>> x = [k / 10 for k in range(1, 101)]
        >>> fitline.ols("y ~ x", {"x": x, "y": [(v - 4) ** 2 - 9 for v in x]}).suggest().formula
        'y ~ poly(x, 2)'
        """
        from fitline.search.suggestion import suggest

        return suggest(self._model, options)

    def row_folds(self) -> Array:
        """The fold of each row of the data, from 0, or -1 for an unused row. In time order, 0 only trains.

        >>> import fitline, numpy
        >>> numpy.bincount(fitline.cross_validate("Y ~ X", "example:auto_insurance", folds=3).row_folds())
        array([21, 21, 21])
        """
        model = self._model
        sample = Sample(model.data("Listing the folds"), model.design, model.selection)
        if (folds := getattr(model.estimate, "folds", None)) is None:
            raise FitlineError("The rows were not assigned to folds for this model.")
        from fitline.resampling.folds import row_folds

        return row_folds(sample, folds)

    def anova(self, type: int = 2) -> Any:
        """A table of each term's df, sum of squares, F and p, and then the residuals'.

        Type 1 adds the terms in order; type 2 adds each after all that do not contain it; type 3 tests
        each in the whole model, averaged over the levels of other factors. F follows the fit's errors.

        >>> import fitline
        >>> fitline.ols("y ~ bmi * C(sex)", "example:diabetes").anova()["term"].to_list()
        ['bmi', 'C(sex)', 'bmi:C(sex)', 'Residuals']
        """
        from fitline.inference.anova import Anova, TermTest

        return self._table_of(TermTest, Anova(self._model).table(type))

    def test(
        self,
        hypotheses: str | Sequence[str],
        *more: str,
        level: float = 0.95,
        bootstrap: str | None = None,
        draws: int | None = None,
        seed: int | None = None,
    ) -> HypothesisTest:
        """The joint F test of linear hypotheses about the coefficients, under the fit's errors.

        Separate several with commas, or pass a list. A factor's name stands for all its coefficients.
        For one equation the result also has an interval at this `level`. With `bootstrap="wild"`, both come
        from so many `draws` (9,999) of the wild bootstrap over the fit's clusters or rows, under `seed` (0).

        >>> import fitline
        >>> fitline.ols("y ~ bmi + bp + s1 + s2", "example:diabetes").test("bmi = 5 * bp, s1 + s2 = 0").df
        2
        """
        from fitline.inference.bootstrap import WildRequest
        from fitline.inference.hypotheses import joint_test

        texts = [*(hypotheses if isinstance(hypotheses, list | tuple) else [hypotheses]), *more]
        return joint_test(self._model, texts, level, WildRequest.of(bootstrap, draws, seed))

    def means(
        self,
        factor: Names,
        by: Names | None = None,
        *,
        at: At = None,
        scale: str = "model",
        level: float = 0.95,
    ) -> Any:
        """A table of each level's adjusted mean, as emmeans gives it. It has `notes` and `plot()`.

        Other factors are averaged over with equal weights, and other numbers held at their means.

        Args:
            factor: A predictor, or several for the cells that they make.
            by: Further predictors, within each level of which the means are given.
            at: Values for any predictors, such as `{"age": [30, 50]}`.
            scale: "original" undoes a transformation of the response, such as log(y).
            level: Of the intervals.

        >>> import fitline
        >>> fitline.ols("y ~ C(sex) + bmi", "example:diabetes").means("sex")["estimate"].round(1).to_list()
        [152.8, 151.4]
        """
        from fitline.inference.means import means

        return self._answer_table(means(self._model, factor, by, at, scale, level))

    def pairwise(
        self,
        factor: Names,
        by: Names | None = None,
        *,
        adjust: str = "tukey",
        ref: Any = None,
        at: At = None,
        scale: str = "model",
        level: float = 0.95,
    ) -> Any:
        """A table of the differences between `means`, whose other arguments it shares.

        Args:
            adjust: "tukey", "holm" or "none", for the number of comparisons within each level of `by`.
            ref: Compare every other level with this one, instead of all pairs.
            scale: "original" gives ratios for a logged response.

        >>> import fitline
        >>> fitline.ols("y ~ C(sex) + bmi", "example:diabetes").pairwise("sex").row(0)[:2]
        ('1 - 2', 1.34...)
        """
        from fitline.inference.means import pairwise

        return self._answer_table(pairwise(self._model, factor, by, at, adjust, ref, scale, level))

    def slopes(
        self,
        predictor: Names | None = None,
        by: Names | None = None,
        *,
        at: At = None,
        scale: str = "model",
        level: float = 0.95,
    ) -> Any:
        """A table of average marginal effects: the derivative by a column, averaged over the fitted rows.

        Args:
            predictor: A numeric column, or several; by default all.
            by: Factors, within each level of which the rows are averaged.
            at: Values to give every row first, with a result for each combination.
            scale: "original" gives the ratio for one unit more, for a logged response.
            level: Of the intervals.

        >>> import fitline
        >>> fitline.ols("y ~ log(bmi) * C(sex)", "example:diabetes").slopes("bmi", by="sex").shape
        (2, 8)
        """
        from fitline.inference.slopes import slopes

        return self._answer_table(slopes(self._model, predictor, by, at, scale, level))

    def estimate(self, function: str, level: float = 0.95) -> FunctionEstimate:
        """Any function of the coefficients, with its error by the delta method: a row like `fit["x"]`.

        >>> import fitline
        >>> round(fitline.ols("Y ~ X", "example:auto_insurance").estimate("-Intercept / X").estimate, 2)
        -5.86
        """
        from fitline.inference.delta import function_of_coefficients
        from fitline.results.answers import FunctionEstimate

        return FunctionEstimate(function_of_coefficients(self._model, function, level))

    def standardised(self, level: float = 0.95) -> Any:
        """A table of the slopes in standard deviations of the response, for one of their own column.

        >>> import fitline
        >>> fitline.ols("y ~ bmi + bp", "example:diabetes").standardised()[0, "estimate"]
        0.488...
        """
        from fitline.inference.effect_sizes import standardised

        return self._model.result_table(standardised(self._model, level))

    def partial_r_squared(self) -> Any:
        """A table of the share that each term explains of what the others leave, as in type 2 ANOVA.

        >>> import fitline
        >>> fitline.ols("y ~ bmi + bp", "example:diabetes").partial_r_squared()[0, 2]
        0.249...
        """
        from fitline.inference.effect_sizes import partial_r_squared

        return self._model.result_table(partial_r_squared(self._model))

    def vif(self) -> Any:
        """A table of each term's variance inflation factor, generalised for a term of several columns.

        >>> import fitline
        >>> round(fitline.ols("y ~ .", "example:diabetes").vif()["vif"].max(), 1)
        59.2
        """
        from fitline.diagnostics.collinearity import Inflation, inflations

        return self._table_of(Inflation, inflations(self._model))

    @property
    def condition_number(self) -> float:
        """Of the design with its columns scaled to length 1; NaN above 2,000 coefficients."""
        from fitline.diagnostics.collinearity import condition_number

        return condition_number(*self._model.least_squares("condition number"))

    def influence(self, dfbetas: bool = False) -> Any:
        """A table of each fitted row's residuals, leverage and influence; with `dfbetas`, on each term too.

        >>> import fitline
        >>> round(fitline.ols("Y ~ X", "example:auto_insurance").influence()["leverage"].sum(), 9)
        2.0
        """
        from fitline.diagnostics.examine import all_influence

        return self._per_row(*all_influence(self._model, dfbetas))

    def worst_rows(self, count: int = 10) -> Any:
        """The rows of `influence` with the largest Cook's distances, found in bounded memory.

        >>> import fitline
        >>> len(fitline.ols("Y ~ X", "example:chicago_fire_theft").worst_rows(3))
        3
        """
        from fitline.diagnostics.examine import worst_rows

        return self._per_row(*worst_rows(self._model, count))

    @property
    def press(self) -> float:
        """The sum of the squared errors in predicting each row from the others; NaN if one cannot be."""
        from fitline.diagnostics.examine import press

        return press(self._model)

    @property
    def predicted_r_squared(self) -> float:
        """R², with `press` for the residual sum of squares."""
        return 1 - self.press / (self._model.goodness.total_squares or math.nan)

    def tests(self, lags: int = 1) -> Tests:
        """The classical tests of the assumptions. `lags` is the order of Breusch-Godfrey's.

        >>> import fitline
        >>> fitline.ols("y ~ bmi + s5", "example:diabetes").tests()["RESET"].df
        (2, 437)
        """
        from fitline.diagnostics.examine import assumption_tests

        return assumption_tests(self._model, lags)

    def check(self) -> Checks:
        """A verdict on each assumption, the worst first, with the evidence and what to do.

        >>> import fitline
        >>> fitline.ols("y ~ .", "example:diabetes").check().findings[0].name
        'collinearity'
        """
        from fitline.diagnostics.examine import assumption_checks

        return self._model.once(assumption_checks)

    def plot(self, kind: str | None = None, *, ax: Any = None, **options: Any) -> Figure:
        """A matplotlib figure, drawn on `ax` if that is given: by default the method's own, or else the fit.

        Every kind takes `xlabel`, `ylabel` and `title`.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").plot().axes[0].get_xlabel()
        'Number of claims'
        """
        from fitline.output.plots.fit import plot

        return plot(self._model, kind, ax, **options)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
        """Write the whole analysis as .html, .xlsx or .md.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").report("report.xlsx").name
        'report.xlsx'
        """
        from fitline.output.report import write_report

        return write_report(self._model, path, title=title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its rows, for `fitline.load`.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").save("model.json")
        >>> fitline.load("model.json").terms
        ['Intercept', 'X']
        """
        from fitline.storage.files import save

        save(self._model, path)

    def update(
        self, rows: Any, y: Any = None, *, weights: Any = None, **reading: Unpack[ReadKeywords]
    ) -> Fit:
        """A new fit, equal to fitting the old rows and these at once. It needs none of the old rows.

        >>> import fitline
        >>> data = fitline.example("auto_insurance")
        >>> fitline.ols("Y ~ X", data[:40]).update(data[40:]).equation
        'Y = 19.9945 + 3.41382 X'
        """
        from fitline.fitting.updating import update

        return announced(update(self._model, rows, y, weights, reading), stacklevel=3)

    def _answer_table(self, answer: Any) -> Any:
        from fitline.results.answers import answer_table

        return answer_table(self._model, answer)

    def _table_of(self, kind: Any, rows: Sequence[Any]) -> Any:
        return self._model.result_table(
            {f.name: [getattr(row, f.name) for row in rows] for f in fields(kind)}
        )

    def _per_row(self, positions: Array, columns: dict[str, Array]) -> Any:
        index = self._model.data("Influence").pandas_index
        return self._model.result_table(columns, None if index is None else index[positions])


def announced(model: Model, stacklevel: int) -> Fit:
    """A new fit, after warning of whatever must not go unseen."""
    for message in model.estimate.warnings:
        warnings.warn(message, FitlineWarning, stacklevel=stacklevel)
    return Fit(model)
