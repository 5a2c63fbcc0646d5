"""Deming regression: a straight line between two measurements that both have errors."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from operator import add
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate, OwnErrors
from fitline.estimation.goodness import Goodness, r_squared
from fitline.estimation.least_squares import least_squares
from fitline.estimation.rows import FittedRows
from fitline.methods.method import Method
from fitline.moments.moments import Centred, Origin
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser
from fitline.schema import REAL, Record
from fitline.solvers.solution import LinearPredictor

_NORMAL_95 = 1.96


@dataclass(frozen=True, eq=False, kw_only=True)
class DemingEstimate(Estimate):
    name = "deming"
    stored = Record(dict, ratio=REAL, bias=REAL, difference_sd=REAL)
    public = ("ratio", "bias", "limits_of_agreement")
    family = "Deming"
    lacks = dict.fromkeys(
        ("adj_r_squared", "log_likelihood", "aic", "bic", "digits"),
        "it allows for errors in x too. See its limits_of_agreement",
    )

    ratio: float
    bias: float
    """The mean of y - x."""
    difference_sd: float

    @property
    def title(self) -> str:
        return "Deming regression"

    @property
    def limits_of_agreement(self) -> tuple[float, float]:
        """Bland and Altman's: where 95% of the differences y - x are expected."""
        return self.bias - _NORMAL_95 * self.difference_sd, self.bias + _NORMAL_95 * self.difference_sd

    def facts(self) -> list[tuple[str, str]]:
        y, x, (low, high) = self.design.terms.response.label, self.terms[1], self.limits_of_agreement
        limits = f"95% limits of agreement {numbers.number(low)} to {numbers.number(high)}"
        return [
            ("Ratio", f"{numbers.number(self.ratio)}, the variance of the error in {y} over that in {x}"),
            ("Bias", f"{y} less {x} averages {numbers.number(self.bias)}, {limits}"),
        ]

    def figures(self) -> dict[str, Any]:
        return {"ratio": self.ratio, "bias": self.bias, "limits_of_agreement": list(self.limits_of_agreement)}

    def row_charts(self) -> Mapping[str, Callable[[FittedRows, Any], None]]:
        from fitline.document.agreement import draw_bland_altman, draw_comparison
        from fitline.document.cloud import Cloud

        names = self.terms[1], self.design.terms.response.label

        def cloud(rows: FittedRows, mix: Any) -> Cloud:
            return rows.reduce(lambda some: Cloud.of(*mix @ some.block.dense()[1:]), add)

        def comparison(rows: FittedRows, ax: Any) -> None:
            draw_comparison(cloud(rows, np.eye(2)), *names, self.coef[0], self.coef[1], ax)

        def bland_altman(rows: FittedRows, ax: Any) -> None:
            pairs = cloud(rows, np.array([[0.5, 0.5], [-1, 1]]))
            draw_bland_altman(pairs, *names, self.bias, self.limits_of_agreement, ax)

        return {"comparison": comparison, "bland-altman": bland_altman}


def _slope(xx: Any, xy: Any, yy: Any, ratio: float) -> Any:
    """Of the major axis, once the errors are of one size. Each form is used where it does not cancel."""
    unit = math.sqrt(ratio)
    half = (yy / unit - xx * unit) / 2
    longer = np.abs(half) + np.hypot(half, xy)
    return unit * np.where(half > 0, longer / xy, xy / longer)


@dataclass(frozen=True)
class Deming(Method):
    default_se = "jackknife"

    ratio: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.ratio, bool) or not (isinstance(self.ratio, Real) and 0 < self.ratio < math.inf):
            raise FitlineError(
                f"ratio must be a number above 0, not {self.ratio!r}: the variance of y's error over x's. "
                "If x has no error, use fitline.ols."
            )
        object.__setattr__(self, "ratio", float(self.ratio))

    def check_errors(self, kind: str, allows_dependence: bool) -> None:
        raise FitlineError(
            f'A Deming fit has jackknife errors, and no se="{kind}". Leave se out, and average any '
            "repeated measurements of one specimen first."
        )

    def estimate(self, sample: Sample) -> Estimate:
        design = sample.design
        if marked := design.terms.indicated:
            raise FitlineError(
                f"A Deming fit compares two measurements, and a median in the gaps of {marked[0]} is not "
                "one. Leave out impute."
            )
        if design.slots.tolist() != [0, 1] or design.offset_terms or design.terms.offsets:
            raise FitlineError(
                'A Deming fit has an intercept and one numeric predictor, as in "new ~ old". '
                "For a line in each group, use by=."
            )
        moments, solution = least_squares(sample)
        shift, n = solution.predictor.shift, moments.tally.observations
        # The means are taken from `shift`, so that a far origin costs them no digits.
        means = moments.about(Origin(shift, np.zeros(3))).products[0, 0, 1:] / moments.weight
        centred = replace(moments.centred(np.array([1, 2])), means=means)
        (xx, xy), (_, yy) = centred.products
        y, x = design.terms.response.label, design.columns[1].label
        if solution.rank < 2:
            raise FitlineError(f"{x} does not vary, so no line can be fitted. Use a range of values.")
        if abs(xy) <= 1e-14 * math.sqrt(xx) * math.sqrt(yy) and yy >= (1 - 1e-14) * self.ratio * xx:
            raise FitlineError(
                f"{y} and {x} are uncorrelated, so the line has no finite slope. Check the data."
            )
        with np.errstate(all="ignore"):
            slope = float(_slope(xx, xy, yy, self.ratio))
        covariance, df, squares, differences = self._jackknife(sample, shift, centred, slope, n)

        height = means[1] - slope * means[0]
        predictor = LinearPredictor(shift, np.array([[height, slope, 0.0], np.zeros(3)]))
        coef = np.array([predictor.intercept, slope])
        # From the height at the mean of x and the slope, to the solution's orthonormal coordinates.
        change = np.linalg.solve(solution.inverse_factor[0], [[1, -means[0]], [0, 1]])
        notes, sigma = [], math.sqrt(squares / (n - 2)) if n > 2 else math.nan
        if n <= 2 or not np.isfinite(covariance).all():
            notes, sigma = (
                ["Without one of the rows there is no line, so the errors are undefined."],
                math.nan,
            )
        elif not solution.residual_squares:
            notes, sigma = ["The fit is perfect: every residual is zero, so t and p are undefined."], 0.0
        share = float(r_squared(squares, yy))
        return DemingEstimate(
            design=design,
            selection=sample.selection,
            coef=coef,
            predictor=predictor,
            tally=moments.tally,
            goodness=Goodness(
                True,
                moments.weight,
                moments.response_mean,
                yy,
                squares,
                share,
                1,
                n - 2,
                sigma,
                notes=tuple(notes),
            ),
            moments=moments,
            solution=replace(solution, coef=coef, predictor=predictor, residual_squares=squares),
            own_errors=OwnErrors(change @ [0, slope], change @ covariance @ change.T, df=df),
            ratio=self.ratio,
            bias=float((shift[2] - shift[1]) + (means[1] - means[0])),
            difference_sd=math.sqrt(differences / moments.weight * n / (n - 1)),
        )

    def _jackknife(
        self, sample: Sample, shift: Array, centred: Centred, slope: float, n: int
    ) -> tuple[Array, float, float, float]:
        """The covariance of the height and the slope, its df, and the squares of the residuals and y - x.

        It takes one pass, since leaving a row out only takes its share off three sums.
        """
        reader, frequency, ratio = (
            Summariser(sample.design, sample.selection),
            sample.selection.frequency,
            self.ratio,
        )
        (xx, xy), (_, yy) = centred.products

        def work(batch: Batch) -> Array:
            block = reader.block(batch)[0]
            (x, y), weights = block.shifted(shift)[0, 1:] - centred.means[:, None], block.row_weights()
            removed, repeats = (1.0, weights) if frequency else (weights, np.ones(block.size))
            with np.errstate(all="ignore"):
                moved = removed / (centred.weight - removed)
                share = moved * centred.weight
                left = xy - share * x * y
                left[np.abs(left) <= 1e-13 * abs(xy)] = 0.0
                spread = xx - share * x * x
                slopes = _slope(spread, left, yy - share * y * y, ratio)
                slopes[spread <= 1e-13 * xx] = np.nan
                changes = np.array([moved * (slopes * x - y), slopes - slope])
                sums = [*(changes * repeats @ changes.T).ravel(), *(changes @ repeats)]
                fourth = np.square((changes[1] / (abs(slope) or 1.0)) ** 2) @ repeats
            return np.array([*sums, weights @ (y - slope * x) ** 2, weights @ (y - x) ** 2, fourth])

        sums = sample.table.reduce(sample.wanted, work, add, 1 << 15)
        with np.errstate(all="ignore"):
            covariance = (sums[:4].reshape(2, 2) - np.outer(sums[4:6], sums[4:6]) / n) * (n - 1) / n
            # Satterthwaite's rule, from the scatter of the squares that add up to the slope's variance.
            noise = (sums[8] / (sums[3] / (slope**2 or 1.0)) ** 2 - 1 / n) / 2
        df = float(1 / noise if noise * (n - 2) > 1 else max(n - 2, 1))
        return np.where(np.isfinite(covariance), covariance, np.nan), df, float(sums[6]), float(sums[7])
