"""The shape of the residuals' distribution."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array

MAX_SHAPIRO = 5000


@dataclass(frozen=True)
class Shape:
    n: int
    skew: float
    kurtosis: float
    """3 for a normal distribution."""

    @classmethod
    def of(cls, sums: Array) -> "Shape":
        """From the sums of the powers 0 to 4 of values whose mean is not far from 0."""
        _, mean, second, third, fourth = (sums / sums[0]).tolist()
        variance = second - mean**2
        if variance <= 1e-10 * second:
            return cls(round(sums[0]), math.nan, math.nan)
        skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return cls(round(sums[0]), skew, kurtosis)

    @property
    def jarque_bera(self) -> float:
        return self.n / 6 * (self.skew**2 + (self.kurtosis - 3) ** 2 / 4)

    @property
    def omnibus(self) -> float:
        """D'Agostino and Pearson's K², for 8 values or more."""
        return self._skew_score**2 + self._kurtosis_score**2

    @property
    def _skew_score(self) -> float:
        n = self.n
        scaled = self.skew * math.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
        denominator = (n - 2) * (n + 5) * (n + 7) * (n + 9)
        # The skew's own excess kurtosis, in whole numbers: it tends to 0, and would otherwise cancel.
        excess = 3 * ((n * n + 27 * n - 70) * (n + 1) * (n + 3) - denominator) / denominator
        stretch = excess / (math.sqrt(1 + excess / 2) + 1)
        return math.asinh(scaled * math.sqrt(stretch / 2)) / math.sqrt(math.log1p(stretch) / 2)

    @property
    def _kurtosis_score(self) -> float:
        n = self.n
        spread = math.sqrt(24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5)))
        scaled = (self.kurtosis - 3 * (n - 1) / (n + 1)) / spread
        lean = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
        lean *= math.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
        df = 6 + 8 / lean * (2 / lean + math.sqrt(1 + 4 / lean**2))
        ratio = (1 - 2 / df) / (1 + scaled * math.sqrt(2 / (df - 4)))
        return (1 - 2 / (9 * df) - math.cbrt(ratio)) / math.sqrt(2 / (9 * df))


def shapiro_wilk(values: Array) -> tuple[float, float]:
    """W and its p-value by Royston's approximation, for 4 to 5,000 values.

    SciPy has this test, but importing scipy.stats would add most of a second to every checked fit.
    """
    from scipy.special import ndtr, ndtri

    n, polynomial = len(values), np.polynomial.polynomial.polyval
    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    corrections = (
        (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
        (0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056),
    )[n <= 5 :]
    count = len(corrections)
    outer = scores[-count:] / np.linalg.norm(scores) + [polynomial(n**-0.5, terms) for terms in corrections]
    inner = scores[count:-count]
    inner = inner * math.sqrt((1 - 2 * outer @ outer) / (inner @ inner))
    ordered = np.sort(values) - values.mean()
    statistic = float((np.concatenate([-outer[::-1], inner, outer]) @ ordered) ** 2 / (ordered @ ordered))
    gap = math.log(max(1 - statistic, 1e-300))
    if n > 11:
        mean = polynomial(math.log(n), (-1.5861, -0.31082, -0.083751, 0.0038915))
        log_spread = polynomial(math.log(n), (-0.4803, -0.082676, 0.0030302))
    else:
        gap = -math.log(max(0.459 * n - 2.273 - gap, 1e-300))
        mean = polynomial(n, (0.544, -0.39978, 0.025054, -6.714e-4))
        log_spread = polynomial(n, (1.3822, -0.77857, 0.062767, -0.0020322))
    return statistic, float(ndtr((mean - gap) / math.exp(log_spread)))
