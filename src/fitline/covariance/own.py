"""The errors of methods that work out their own: the quantile, Deming and robust fits."""

from dataclasses import replace

import numpy as np

from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.covariance.meat import Meat
from fitline.covariance.tails import HeavyTailed, even_df


class MethodsOwn(CovarianceType):
    kinds = ("kernel", "jackknife", "sandwich")

    def compute(self, scores: Scores) -> Sandwich:
        own, moments, solution = scores.estimate.own_errors, scores.fitted.moments, scores.fitted.solution
        assert own
        means = moments.means()
        means[: moments.response] -= solution.predictor.shift[:-1]
        constant = moments.weight * means[solution.slots[solution.kept]] @ solution.inverse_factor[0]
        degrees = even_df(own.df, scores.rank) if own.df else None
        return Sandwich(Meat.plain(own.covariance), own.coef, constant, degrees=degrees)

    def describe(self, sandwich: Sandwich | None) -> str:
        return self.kind if self.kind == "jackknife" else f"robust ({self.kind})"


def own_sandwich(errors: CovarianceType, scores: Scores) -> Sandwich:
    """Any other kind sums the scores as for least squares, and the method's bread goes round that."""
    own, sandwich = scores.estimate.own_errors, errors.compute(scores)
    assert own
    if sandwich is None:
        assert own.classical is not None
        return Sandwich(Meat.plain(own.classical), own.coef, np.zeros(scores.rank))
    if not isinstance(errors, MethodsOwn):
        assert own.bread is not None
        if own.kurtosis and sandwich.degrees:
            count, squares = (
                sandwich.clusters[0],
                sandwich.constant @ sandwich.meat.within @ sandwich.constant,
            )
            if (excess := own.kurtosis(float(squares), count)) > 0:
                sandwich = replace(sandwich, degrees=HeavyTailed(sandwich.degrees, excess / (2 * count)))
        meat = Meat.plain(own.bread @ sandwich.meat.within @ own.bread)
        sandwich = replace(sandwich, meat=meat, explained=own.coef)
    if own.leverage_one is None or sandwich.leverage_one:
        return sandwich
    return replace(
        sandwich, leverage_one_rows=own.leverage_one_rows, leverage_one=Meat.plain(own.leverage_one)
    )
