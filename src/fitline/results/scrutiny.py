"""How a `Fit` is put to the test: collinearity, influence, assumptions and held-out rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.moments.sample import Sample
from fitline.results.figures import FitFigures

if TYPE_CHECKING:
    from fitline.diagnostics.findings import Checks, Tests
    from fitline.search.suggestion import Suggestion


class FitScrutiny(FitFigures):
    __slots__ = ()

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

    def _per_row(self, positions: Array, columns: dict[str, Array]) -> Any:
        index = self._model.data("Influence").pandas_index
        return self._model.result_table(columns, None if index is None else index[positions])
