"""The errors of methods that work out their own: a quantile's kernel sandwich, and Deming's jackknife."""

from dataclasses import replace

import numpy as np

from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.covariance.meat import Meat


class MethodsOwn(CovarianceType):
    kinds = ("kernel", "jackknife")

    def compute(self, scores: Scores) -> Sandwich:
        own, moments, solution = scores.estimate.own_errors, scores.fitted.moments, scores.fitted.solution
        assert own
        means = moments.means()
        means[: moments.response] -= solution.predictor.shift[:-1]
        constant = moments.weight * means[solution.slots[solution.kept]] @ solution.inverse_factor[0]
        return Sandwich(Meat.plain(own.covariance), own.coef, constant)

    def describe(self, sandwich: Sandwich | None) -> str:
        return "robust (kernel)" if self.kind == "kernel" else self.kind


def own_sandwich(errors: CovarianceType, scores: Scores) -> Sandwich:
    """Any other kind sums the scores as for least squares, and the method's bread goes round that."""
    own, sandwich = scores.estimate.own_errors, errors.compute(scores)
    assert own
    if sandwich is None:
        return Sandwich(Meat.plain(own.covariance), own.coef, np.zeros(scores.rank))
    if not isinstance(errors, MethodsOwn):
        assert own.bread is not None
        meat = Meat.plain(own.bread @ sandwich.meat.within @ own.bread)
        sandwich = replace(sandwich, meat=meat, explained=own.coef)
    if own.leverage_one is None:
        return sandwich
    return replace(
        sandwich, leverage_one_rows=own.leverage_one_rows, leverage_one=Meat.plain(own.leverage_one)
    )
