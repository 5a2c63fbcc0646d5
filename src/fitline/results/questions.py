"""What a `Fit` can be asked about its terms: tests, adjusted means, effects and calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fitline.results.figures import FitFigures

if TYPE_CHECKING:
    from fitline.inference.detection import DetectionLimits
    from fitline.inference.hypotheses import HypothesisTest
    from fitline.results.answers import FunctionEstimate


Names = str | Sequence[str]
At = Mapping[str, Any] | None


class FitQuestions(FitFigures):
    __slots__ = ()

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

    def _answer_table(self, answer: Any) -> Any:
        from fitline.results.answers import answer_table

        return answer_table(self._model, answer)
