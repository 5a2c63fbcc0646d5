"""HC0 to HC3: errors that allow each row a variance of its own."""

from dataclasses import replace
from operator import add
from typing import Any

import numpy as np

from fitline.covariance.fused import fused
from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.covariance.meat import Meat, Whitened
from fitline.data.batch import Array
from fitline.estimation.observations import Rows
from fitline.numerics.wide import ROUNDING
from fitline.solvers.solution import FULL_LEVERAGE


class Heteroskedastic(CovarianceType):
    kinds = ("hc0", "hc1", "hc2", "hc3")

    @property
    def _power(self) -> float:
        return {"hc2": 0.5, "hc3": 1.0}.get(self.kind, 0.0)

    @property
    def by_leverage(self) -> bool:
        return bool(self._power)

    def inflated(self, residuals: Array, leverages: Array) -> Array:
        return residuals / (1 - leverages) ** self._power if self._power else residuals

    def small_sample_factor(self, n: Any, rank: Any) -> Any:
        return n / (n - rank) if self.kind == "hc1" else 1.0

    def compute(self, scores: Scores) -> Sandwich:
        factor = self.small_sample_factor(scores.n, scores.parameters)
        quick = None if self._power and scores.estimate.within else fused(scores, power=self._power)
        if quick and quick.highest_leverage < FULL_LEVERAGE:
            gap = 1 - quick.highest_leverage * bool(self._power)
            return replace(quick.sandwich(Meat.plain(quick.meats[0] * factor)), gap=gap)
        frequency = scores.estimate.selection.frequency
        solution = scores.fitted.solution
        rounding = 16 * (solution.residual_rounding + solution.error * solution.residual_squares**0.5)

        if self._power and scores.estimate.within:
            scores = Scores(scores.fitted.with_leverages(self.kind.upper()))

        def work(rows: Rows, design: Whitened) -> tuple[Meat, Meat, int, float]:
            leverages = (design.unit_leverages + rows.effect_leverages) * (1.0 if frequency else rows.weights)
            at_one = np.flatnonzero(leverages >= FULL_LEVERAGE)
            residuals = rows.scores / (np.sqrt(rows.weights) if frequency else 1.0)
            highest = 0.0
            if self._power:
                # A far outlier may come this near to 1 and still have a residual, whose part is then lost.
                lost = (np.abs(rows.residuals[at_one]) * np.sqrt(rows.weights[at_one]) > rounding).any()
                residuals[at_one], leverages[at_one] = 0.0, 0.0
                highest = 1 - ROUNDING if lost else leverages.max(initial=0.0)
            undefined = design.take(at_one).scaled(np.sqrt(rows.weights[at_one])).gram()
            return (
                design.scaled(self.inflated(residuals, leverages)).gram(),
                undefined,
                len(at_one),
                highest,
            )

        meat, undefined, count, highest = scores.reduce(
            work, lambda a, b: (*map(add, a[:3], b[:3]), max(a[3], b[3]))
        )
        sandwich = scores.sandwich(meat * factor)
        return replace(
            sandwich,
            gap=1 - float(highest),
            leverage_one_rows=count,
            leverage_one=undefined if count and self._power else None,
        )
