"""Each cluster's block H of the hat matrix, and the powers of I - H that CR2 and CR3 apply to residuals.

Rotating a cluster's rows changes neither estimator, so a cluster is held as a few rows that have the
cross-products of all its own. No block is then larger than the columns that the cluster touches.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.covariance.meat import FULL_LEVERAGE, MAX_JOINT
from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.numerics.stacks import transposed

_TALL = 48
_ROUNDING = 2.0**-48
_HEAVY = 0.99


@dataclass(frozen=True, eq=False)
class HatBlocks:
    """A stack of clusters. Arrays are clusters x rows x columns, in whitened coordinates."""

    clusters: Array
    design: Array
    residuals: Array
    power: float
    """The adjustment is (I - H) to minus this."""
    weighted: Array | None = None
    """W times the design, if the working model is of equal variances. If not, rows are scaled by √w."""
    excess: Array | None = None
    """With `weighted`: X'W²X, over all the clusters of the fit, or of each one's fit."""
    own: Array | None = None
    """For a wide factor, what each row has in the place of its level. No two rows of a cluster share one."""
    levels: Array | None = None

    @property
    def influence(self) -> Array:
        """What multiplies the adjusted residuals to give the scores."""
        return self.design if self.weighted is None else self.weighted

    def adjusted(self, values: Array) -> Array:
        if self._is_tall and self._by_series:
            design, shares = self.design, 0.0 if self.own is None else self.own**2
            total = self._series[0] * values
            for coefficient in self._series[1:]:
                total = design @ (design.swapaxes(1, 2) @ total) + shares * total + coefficient * values
            return total
        return self._adjustment @ values

    def visible(self, values: Array) -> Array:
        """Less their part along the `lone` directions."""
        return values if self.lone is None else values - self.lone @ (self.lone.swapaxes(1, 2) @ values)

    @cached_property
    def lone(self) -> Array | None:
        """As columns, some of zeros: the directions that a cluster fits by itself, leaving no residual."""
        if self._by_series or not (at_one := self._spectrum[0] >= FULL_LEVERAGE).any():
            return None
        return (self._spectrum[1] * at_one[:, None])[:, :, at_one.any(axis=0)]

    @cached_property
    def gaps(self) -> Array:
        """For each cluster, at most the least 1 - leverage that is divided by."""
        if self._by_series:
            return np.full(len(self.clusters), 1 - self._bound)
        return 1 - np.where(self._spectrum[0] < FULL_LEVERAGE, self._spectrum[0], 0.0).max(axis=1)

    @property
    def heavy(self) -> Array:
        return self.gaps < 1 - _HEAVY

    def by_leverage(self) -> Iterator["HatBlocks"]:
        """Apart, so that a few clusters of high leverage do not deny the rest the short series."""
        light = self._bounds < self._series_limit
        if light.all() or light.sum() < 16:
            yield self
            return
        names: tuple[str, ...] = ("clusters", "design", "residuals", "weighted", "own", "levels")
        names += ("excess",) * (self.excess is not None and self.excess.ndim == 3)
        for some in (light, ~light):
            yield replace(self, **{n: getattr(self, n)[some] for n in names if getattr(self, n) is not None})

    @property
    def _is_tall(self) -> bool:
        return self.design.shape[1] > max(_TALL, 2 * self.design.shape[2]) and self.weighted is None

    @property
    def _series_limit(self) -> float:
        return 0.999 if self._is_tall else 0.2

    @property
    def _by_series(self) -> bool:
        return self._bound < self._series_limit

    @cached_property
    def _bounds(self) -> Array:
        """On each block's largest eigenvalue."""
        if not self._is_tall:
            return np.sqrt(np.einsum("gij,gij->g", self._blocks, self._blocks))
        largest = np.linalg.eigvalsh(self.design.swapaxes(1, 2) @ self.design).max(axis=1, initial=0.0)
        return largest if self.own is None else largest + (self.own**2).max(axis=(1, 2))

    @cached_property
    def _bound(self) -> float:
        return float(self._bounds.max())

    @cached_property
    def _blocks(self) -> Array:
        design, height = self.design, self.design.shape[1]
        if height > MAX_JOINT:
            raise FitlineError(
                f"A cluster of high leverage shares more than {MAX_JOINT:,} of a factor's levels with other "
                "clusters, which is too many to adjust for. Use se='cr1:COL'."
            )
        if self.weighted is None:
            blocks = design @ transposed(design)
        else:
            half = design @ transposed(self.weighted - design @ self.excess / 2)
            blocks = half + half.swapaxes(1, 2)
        return blocks if self.own is None else blocks + self.own**2 * np.eye(height)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self._blocks)

    @cached_property
    def _adjustment(self) -> Array:
        if self._by_series:
            total = self._series[0] * self._blocks
            for term, coefficient in enumerate(self._series[1:]):
                total = self._blocks @ total if term else total
                np.einsum("gii->ig", total)[:] += coefficient
            return total
        leverages, vectors = self._spectrum
        factors = np.where(leverages < FULL_LEVERAGE, 1 - leverages, np.inf) ** -self.power
        return (vectors * factors[:, None]) @ transposed(vectors)

    @cached_property
    def _series(self) -> list[float]:
        """The binomial coefficients, last first. At low leverage it costs far less than eigenvectors."""
        bound = max(self._bound, _ROUNDING)
        terms = np.arange(max(1, int(np.log(_ROUNDING * (1 - bound)) / np.log(bound))))
        return [*np.cumprod((self.power + terms) / (terms + 1))[::-1].tolist(), 1.0]
