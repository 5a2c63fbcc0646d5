"""The analyses that a least squares fit offers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.table import result_frame
from fitline.errors import FitlineError, check_choice
from fitline.inference.goodness import goodness
from fitline.models.estimated import Estimated
from fitline.numerics.distributions import t_critical

# The analyses are imported when they are first used, so that a plain fit does not pay for them.
if TYPE_CHECKING:
    from fitline.diagnostics.collinearity import Inflation
    from fitline.diagnostics.survey import Survey
    from fitline.inference.anova import Anova, TermTest
    from fitline.output.analysis import Checks, HypothesisTest, Tests


def check_count(name: str, value: Any, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise FitlineError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysable(Estimated):
    def anova(self, type: int = 2) -> Any:
        """A table of each term's df, sum of squares, F and p, and then the residuals'.

        Type 1 adds the terms in order; type 2 adds each after all that do not contain it; type 3 tests
        each in the whole model, averaged over the levels of other factors. F follows the fit's errors.

        >>> import fitline
        >>> fitline.ols("y ~ bmi * C(sex)", "example:diabetes").anova()["term"].to_list()
        ['bmi', 'C(sex)', 'bmi:C(sex)', 'Residuals']
        """
        from fitline.inference.anova import TermTest

        return self._records(TermTest, self.term_tests(type))

    def term_tests(self, type: int = 2) -> "list[TermTest]":
        """The rows of `anova`, as plain records."""
        check_choice("type", type, (1, 2, 3))
        return self.term_tester.table(int(type))

    @property
    def term_tester(self) -> "Anova":
        from fitline.inference.anova import Anova

        purpose = "A robust test among aliased terms"
        return Anova(self.design, self.moments, self.covariance, lambda: self.fitted_rows(purpose))

    def partial_r_squared(self) -> Any:
        """A table of the share that each term explains of what the others leave, as in type 2 ANOVA.

        >>> import fitline
        >>> fitline.ols("y ~ bmi + bp", "example:diabetes").partial_r_squared()[0, 2]
        0.249...
        """
        *terms, left = self.term_tests()
        shares = [one.sum_sq / (one.sum_sq + left.sum_sq or math.nan) for one in terms]
        names, df = [one.term for one in terms], [one.df for one in terms]
        return self.frame({"term": names, "df": df, "partial_r_squared": shares})

    def test(self, hypotheses: str | Sequence[str], *more: str) -> "HypothesisTest":
        """The joint F test of linear hypotheses about the coefficients, under the fit's errors.

        Separate several with commas, or pass a list. A factor's name stands for all its coefficients.

        >>> import fitline
        >>> fit = fitline.ols("y ~ bmi + bp + s1 + s2", "example:diabetes")
        >>> fit.test("bmi = 5 * bp, s1 + s2 = 0").df
        2
        """
        from fitline.inference.hypotheses import joint_test
        from fitline.output.analysis import HypothesisTest

        texts = [*(hypotheses if isinstance(hypotheses, list | tuple) else [hypotheses]), *more]
        if not all(isinstance(text, str) for text in texts):
            raise FitlineError('Write hypotheses as text, as in fit.test("x = 2 * z").')
        self.require_exact_line("A test")
        found = joint_test(texts, self.design, self.covariance)
        return HypothesisTest(**vars(found), errors=self.covariance.description)

    def standardised(self, level: float = 0.95) -> Any:
        """A table of the slopes in standard deviations of the response, for one of their own column.

        >>> import fitline
        >>> fitline.ols("y ~ bmi + bp", "example:diabetes").standardised()[0, "estimate"]
        0.488...
        """
        return self.frame(self.standardised_columns(level))

    def standardised_columns(self, level: float) -> dict[str, Any]:
        from fitline.diagnostics.collinearity import column_squares

        squares, first = column_squares(self.moments, centred=True), int(self.design.terms.intercept)
        spreads = np.sqrt(squares)
        ratios = spreads[self.design.slots[first:]] / (spreads[self.moments.response] or math.nan)
        estimates, errors = self.coef[first:] * ratios, self.se[first:] * ratios
        reach = t_critical(level, self.covariance.df) * errors
        return {
            "term": self.terms[first:],
            "estimate": estimates,
            "std_error": errors,
            "conf_low": estimates - reach,
            "conf_high": estimates + reach,
        }

    def calibrate(self, y: Any, level: float = 0.95, *, replicates: int = 1, weights: Any = None) -> Any:
        """For a straight line: a table of the x behind each measured `y`, with its error and interval.

        Both are in their columns' own units, and `extrapolated` marks an x outside the fitted range.
        Each y may be the mean of several `replicates`. After a fit with precision weights, give the
        weight of one such measurement. The interval is infinite if the slope could be 0.

        >>> import fitline
        >>> row = fitline.ols("Y ~ X", "example:gmc_pickup").calibrate(16).row(0, named=True)
        >>> row["lower"] < row["estimate"] < row["upper"]
        True
        """
        from fitline.inference.calibration import calibrate

        check_count("replicates", replicates, 1, 10**9)
        self.require_exact_line("Calibration")
        if weights is None and self._weighted:
            raise FitlineError(
                "The fit is weighted, so calibration needs each measurement's weight. Pass weights=."
            )
        try:
            measured = np.array(y, np.float64, ndmin=1)
            precisions = np.broadcast_to(
                np.array(1 if weights is None else weights, np.float64), measured.shape
            )
        except (TypeError, ValueError):
            raise FitlineError(
                "y must be a number or a list of them, and weights one number or one for each."
            ) from None
        if measured.ndim > 1 or np.isinf(measured).any() or (precisions <= 0).any():
            raise FitlineError("y must be a finite number or a list of them, and each weight above 0.")
        columns = calibrate(
            self.design, self.covariance, self.ranges, measured, precisions * replicates, level
        )
        index = y.index if hasattr(y, "iloc") else None
        return result_frame(columns, self.pandas or index is not None, index)

    def vif(self) -> Any:
        """A table of each term's variance inflation factor, generalised for a term of several columns.

        >>> import fitline
        >>> round(fitline.ols("y ~ .", "example:diabetes").vif()["vif"].max(), 1)
        59.2
        """
        from fitline.diagnostics.collinearity import Inflation

        return self._records(Inflation, self.inflations())

    def inflations(self) -> "list[Inflation]":
        """The rows of `vif`, as plain records."""
        from fitline.diagnostics.collinearity import inflations

        return inflations(self.design, self.moments, self.solution, self.goodness.centred)

    @cached_property
    def condition_number(self) -> float:
        """Of the design with its columns scaled to length 1; NaN above 2,000 coefficients."""
        from fitline.diagnostics.collinearity import condition_number

        return condition_number(self.moments, self.solution)

    def influence(self, dfbetas: bool = False) -> Any:
        """A table of each fitted row's residuals, leverage and influence; with `dfbetas`, on each term too.

        >>> import fitline
        >>> table = fitline.ols("Y ~ X", "example:auto_insurance").influence()
        >>> round(table["leverage"].sum(), 9)
        2.0
        """
        from fitline.diagnostics.influence import influence

        positions, parts = zip(*influence(self.fitted_rows("Influence"), dfbetas), strict=True)
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._per_row(np.concatenate(positions), columns)

    def influence_batches(self) -> Iterator[dict[str, Array]]:
        """The columns of `influence`, batch by batch, for data that does not fit in memory."""
        from fitline.diagnostics.influence import influence

        rows = self.fitted_rows("Influence")
        return ({"row": rows.table.row_labels(at)} | columns for at, columns in influence(rows, False))

    def worst_rows(self, count: int = 10) -> Any:
        """The rows of `influence` with the largest Cook's distances, found in bounded memory.

        >>> import fitline
        >>> len(fitline.ols("Y ~ X", "example:chicago_fire_theft").worst_rows(3))
        3
        """
        return self._per_row(*self._worst(count))

    def worst_columns(self, count: int = 10) -> dict[str, Array]:
        """The columns of `worst_rows`, as arrays."""
        positions, columns = self._worst(count)
        return {"row": self.data("Influence").row_labels(positions)} | columns

    def _worst(self, count: int) -> tuple[Array, dict[str, Array]]:
        from fitline.diagnostics.survey import MOST_NOTABLE

        check_count("count", count, 1, MOST_NOTABLE)
        worst = self.survey("Finding the worst rows").worst(count)
        return worst.positions, worst.columns()

    @property
    def press(self) -> float:
        """The sum of the squared errors in predicting each row from the others; NaN if one cannot be."""
        if self._why_no_residuals("PRESS"):
            return math.nan
        return self.survey("PRESS").press

    @property
    def predicted_r_squared(self) -> float:
        """R², with `press` for the residual sum of squares."""
        return 1 - self.press / (self.goodness.total_squares or math.nan)

    def tests(self, lags: int = 1) -> "Tests":
        """The classical tests of the assumptions. `lags` is the order of Breusch-Godfrey's.

        >>> import fitline
        >>> fitline.ols("y ~ bmi + s5", "example:diabetes").tests()["RESET"].df
        (2, 437)
        """
        from fitline.diagnostics.battery import QUESTIONS, battery, not_computed
        from fitline.diagnostics.serial import MAX_LAGS
        from fitline.output.analysis import Tests

        purpose = "Testing the assumptions"
        check_count("lags", lags, 1, MAX_LAGS)
        if reason := self._why_no_residuals(purpose):
            return Tests(tuple(not_computed(name, reason) for name in QUESTIONS), math.nan, math.nan)
        survey = self.survey(purpose)
        results = battery(self.fitted_rows(purpose), survey, self.goodness.centred, int(lags))
        return Tests(results, survey.shape.skew, survey.shape.kurtosis)

    def check(self) -> "Checks":
        """A verdict on each assumption, the worst first, with the evidence and what to do.

        >>> import fitline
        >>> fitline.ols("y ~ .", "example:diabetes").check().findings[0].name
        'collinearity'
        """
        from fitline.diagnostics.checks import Examiner
        from fitline.diagnostics.overlap import collinearity
        from fitline.diagnostics.verdicts import ranked, unexamined
        from fitline.output.analysis import Checks

        purpose = "Checking the assumptions"
        if reason := self._why_no_residuals(purpose):
            found = unexamined(reason)
        else:
            lowest = {name: low for name, (low, _) in self.ranges.items()}
            survey, errors, table = self.survey(purpose), self.covariance.errors, self.data(purpose)

            def name_row(position: int) -> str:
                return table.describe_row(position).removesuffix(f" of {table.source}")

            found = Examiner(self.design, survey, errors, self._weighted, lowest, name_row).checks()
        return Checks(
            ranked([*found, collinearity(self.design, self.moments, self.solution, self.goodness.centred)])
        )

    def survey(self, purpose: str) -> "Survey":
        """The one pass that the checks, the tests and the plots share."""
        if reason := self._why_no_residuals(purpose):
            raise FitlineError(reason)
        return self._survey

    @cached_property
    def _survey(self) -> "Survey":
        from fitline.diagnostics.survey import survey

        # The residuals are the exact line's, even where gradient descent stopped short of it.
        exact = goodness(self.moments, self.solution, self.goodness.centred)
        return survey(self.fitted_rows("Examining the residuals"), exact)

    def require_exact_line(self, purpose: str) -> None:
        if (descent := getattr(self, "descent", None)) and not descent.converged:
            raise FitlineError(
                f"{purpose} needs the least squares line, which gradient descent did not reach. "
                "Use the exact solver."
            )

    def _why_no_residuals(self, purpose: str) -> str:
        from fitline.diagnostics.survey import why_no_residuals

        return why_no_residuals(self.fitted_rows(purpose), self.goodness)

    @property
    def _weighted(self) -> bool:
        return self.selection.weights is not None and not self.selection.frequency

    def _records(self, kind: Any, records: Sequence[Any]) -> Any:
        return self.frame(
            {field.name: [getattr(one, field.name) for one in records] for field in fields(kind)}
        )

    def _per_row(self, positions: Array, columns: dict[str, Array]) -> Any:
        table = self.data("Influence")
        index = None if table.pandas_index is None else table.pandas_index[positions]
        return result_frame({"row": table.row_labels(positions)} | columns, self.pandas, index)
