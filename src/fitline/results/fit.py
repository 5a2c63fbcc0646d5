"""The fit that users hold. It only hands on, and imports each analysis when it is first used."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING, Any, Unpack

from fitline.data.batch import Array
from fitline.data.options import ReadKeywords
from fitline.document.printable import Printable
from fitline.errors import FitlineWarning, WrongTypeError, check_options
from fitline.fitting.model import Model
from fitline.fitting.pipeline import cross_validated
from fitline.results.attributes import missing_attribute
from fitline.results.questions import FitQuestions
from fitline.results.scrutiny import FitScrutiny

if TYPE_CHECKING:
    from pathlib import Path

    from matplotlib.figure import Figure

    from fitline.document.model import Part
    from fitline.results.values import Coefficient, Summary


class Fit(FitQuestions, FitScrutiny, Printable):
    """A fitted linear model, by any method. Print it for the summary.

    What a method cannot give, such as a lasso's p-values, is refused with the reason.

    >>> import fitline
    >>> fit = fitline.ols("Y ~ X", "example:auto_insurance")
    >>> fit.equation
    'Y = 19.9945 + 3.41382 X'
    >>> fit.terms, fit.n, round(fit.r_squared, 3), round(fit.rmse, 1), fit.se.round(3)
    (['Intercept', 'X'], 63, 0.833, 35.4, array([6.368, 0.195]))
    """

    __slots__ = ()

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

    def cross_validate(self, folds: Any = 10, **options: Any) -> Fit:
        """The error on held-out folds, with the whole method repeated in each, as `fitline.cross_validate`.

        >>> import fitline
        >>> round(fitline.lasso("y ~ .", "example:diabetes").cross_validate(5).rmse)
        55
        """
        check_options(options, ("folds", "groups", "time", "seed"))
        return Fit(cross_validated(self._model, {"folds": folds, **options}))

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


def announced(model: Model, stacklevel: int) -> Fit:
    """A new fit, after warning of whatever must not go unseen."""
    for message in model.estimate.warnings:
        warnings.warn(message, FitlineWarning, stacklevel=stacklevel)
    return Fit(model)
