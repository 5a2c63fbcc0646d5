"""Each cluster's block H of the hat matrix, and the powers of I - H that CR2 and CR3 apply to residuals.

Rotating a cluster's rows changes neither estimator, so a cluster is held as a few rows that have the
cross-products of all its own. No block is then larger than the columns that the cluster touches.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.covariance.meat import MAX_JOINT
from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.numerics.stacks import transposed
from fitline.records import cached_property, record
from fitline.solvers.solution import FULL_LEVERAGE

_TALL = 48
_ROUNDING = 2.0**-48
_HEAVY = 0.99
_RUN_CELLS = 1 << 13
MOST_COMPILED_ROWS, _MOST_COMPILED_COLUMNS = 12, 32


@record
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
    may_compile: bool = False

    @property
    def influence(self) -> Array:
        """What multiplies the adjusted residuals to give the scores."""
        return self.design if self.weighted is None else self.weighted

    def adjusted(self, values: Array) -> Array:
        if self._slight is not None or (self._is_tall and self._by_series):
            return self.visible(self._by_products(self.visible(values)))
        return self._adjustment @ values

    def _by_products(self, values: Array) -> Array:
        """Chebyshev's series by Clenshaw's rule, which only multiplies by H and never forms it."""
        bound = max(self._bound, 1e-4)
        degree = 1 + int(math.log(_ROUNDING * (1 - bound), bound / (1 + math.sqrt(1 - bound)) ** 2))

        def exact(t: Any) -> Any:
            return (1 - bound * (t + 1) / 2) ** -self.power

        first, *others = np.polynomial.chebyshev.chebinterpolate(exact, degree)
        diagonal = (0.0 if self.own is None else self.own**2) * (4 / bound) - 2

        def stretched(values: Array) -> Array:
            """Times twice what maps the eigenvalues from (0, bound) to (-1, 1)."""
            return self.visible(
                self.design @ (self.design.swapaxes(1, 2) @ values * (4 / bound)) + diagonal * values
            )

        total, before = others.pop() * values, 0.0
        for coefficient in reversed(others):
            total, before = stretched(total) - before + coefficient * values, total
        return stretched(total) / 2 - before + first * values

    def visible(self, values: Array) -> Array:
        """Less their part along the `lone` directions."""
        return values if self.lone is None else values - self.lone @ (self.lone.swapaxes(1, 2) @ values)

    @cached_property
    def lone(self) -> Array | None:
        """As columns, some of zeros: the directions that a cluster fits by itself, leaving no residual."""
        if self._slight is not None or (self._by_series and not self._is_tall):
            return None
        values, vectors = self._column_spectrum if self._by_series else self._spectrum
        if not (at_one := values >= FULL_LEVERAGE).any():
            return None
        vectors, at_one = (own[..., at_one.any(axis=0)][..., ::-1] for own in (vectors, at_one[:, None]))
        if self._by_series:
            vectors = np.linalg.qr(self._lifted @ vectors)[0]
        return vectors * at_one

    @cached_property
    def gaps(self) -> Array:
        """For each cluster, at most the least 1 - leverage that is divided by."""
        if self._by_series:
            return np.full(len(self.clusters), 1 - self._bound)
        return 1 - _highest_short_of_one(self._spectrum[0])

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
    def compiled_adjustment(self) -> Array | None:
        """If a kernel made it, which it does only at low leverage."""
        return self._compiled[1] if self._compiled and self._by_series else None

    @cached_property
    def _compiled(self) -> tuple[Array, Array] | None:
        count, height, width = self.design.shape
        small = count > 1 and height <= MOST_COMPILED_ROWS and 0 < width <= _MOST_COMPILED_COLUMNS
        if not (self.may_compile and small and self.weighted is None and self.own is None):
            return None
        from fitline.covariance.block_kernels import adjustments

        return adjustments(self.design, self.power, self._series_limit, _ROUNDING)

    @property
    def _is_tall(self) -> bool:
        return self.design.shape[1] > max(_TALL, 2 * self.design.shape[2]) and self.weighted is None

    @cached_property
    def _slight(self) -> Array | None:
        """The blocks' traces, if those alone show leverages so low that H need never be formed."""
        if self.design.shape[1] <= _TALL or self.weighted is not None:
            return None
        traces = np.einsum("gij,gij->g", self.design, self.design)
        traces += 0.0 if self.own is None else (self.own**2).max(axis=(1, 2))
        return traces if traces.max() < 0.25 else None

    @property
    def _series_limit(self) -> float:
        return 0.999 if self._is_tall else 0.75

    @property
    def _by_series(self) -> bool:
        return self._bound < self._series_limit

    @cached_property
    def _bounds(self) -> Array:
        """On each block's largest eigenvalue; of a tall one, but for the `lone` directions."""
        if self._compiled:
            return self._compiled[0]
        if self._slight is not None:
            return self._slight
        if not self._is_tall:
            return np.sqrt(np.einsum("gij,gij->g", self._blocks, self._blocks))
        gaps = 1 - _highest_short_of_one(self._column_spectrum[0])
        return 1 - (gaps if self.own is None else gaps * (1 - (self.own**2).max(axis=(1, 2))))

    @property
    def _lifted(self) -> Array:
        return self.design if self.own is None else self.design / np.maximum(1 - self.own**2, _ROUNDING)

    @cached_property
    def _column_spectrum(self) -> tuple[Array, Array]:
        """For H = D + ZZ', that of Z'(I - D)⁻¹Z. It has an eigenvalue of 1 for each that H has."""
        return np.linalg.eigh(self.design.swapaxes(1, 2) @ self._lifted)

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
        if self.compiled_adjustment is not None:
            return self.compiled_adjustment
        if self._by_series:
            order, result = np.argsort(self._bounds), np.empty(self._blocks.shape)
            for run in np.array_split(order, min(len(order), 1 + result.size // _RUN_CELLS)):
                result[run] = _polynomial(self._blocks.take(run, axis=0), self._series(self._bounds[run[-1]]))
            return result
        leverages, vectors = self._spectrum
        factors = np.where(leverages < FULL_LEVERAGE, 1 - leverages, np.inf) ** -self.power
        return (vectors * factors[:, None]) @ transposed(vectors)

    def _series(self, bound: float) -> Array:
        """The binomial coefficients. At low leverage that series costs far less than eigenvectors."""
        bound = max(bound, _ROUNDING)
        terms = np.arange(max(1, int(math.log(_ROUNDING * (1 - bound), bound))))
        return np.cumprod(np.append(1.0, (self.power + terms) / (terms + 1)))


def _highest_short_of_one(leverages: Array) -> Array:
    return np.where(leverages < FULL_LEVERAGE, leverages, 0.0).max(axis=1, initial=0.0)


def _polynomial(matrices: Array, coefficients: Array) -> Array:
    """By Paterson and Stockmeyer's rule, in about twice the root of the degree in products."""
    step = math.ceil(len(coefficients) ** 0.5)
    powers = np.empty((step, *matrices.shape))
    powers[0] = matrices
    for place in range(1, step):
        np.matmul(powers[place - 1], matrices, out=powers[place])
    table = np.append(coefficients[1:], [0.0] * ((1 - len(coefficients)) % step)).reshape(-1, step)
    *parts, total = (table @ powers.reshape(step, -1)).reshape(-1, *matrices.shape)
    for part in reversed(parts):
        part += powers[-1] @ total
        total = part
    return total + coefficients[0] * np.eye(matrices.shape[1])
