"""A penalised path with its grid of alphas, and its cross-validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.data.batch import Array
from fitline.inference.choice.sample import Sample
from fitline.inference.choice.validation import Validation
from fitline.solvers.active_set import Solver, solver_for
from fitline.solvers.elastic_net import Penalty, elastic_net_path, largest_alpha
from fitline.solvers.products import Products
from fitline.solvers.ridge import ridge_path, ridge_spectrum

GRID = 100


def scales(products: Products, standardize: bool) -> Array:
    """What each column is in effect divided by. Each training set has its own."""
    return products.lengths / np.sqrt(products.weight) if standardize else np.ones(products.width)


@dataclass(frozen=True, eq=False)
class Penalised:
    sample: Sample
    l1_ratio: float | None
    """None for ridge, whose alpha weighs against the sum of squared errors and not their mean."""
    factors: Array
    standardize: bool
    positive: bool

    @property
    def is_ridge(self) -> bool:
        return not self.l1_ratio

    def _penalty(self, products: Products) -> Penalty:
        scale, ratio = scales(products, self.standardize), self.l1_ratio or 0.0
        l2 = (1 - ratio) * self.factors * scale**2 / (products.weight if self.l1_ratio is None else 1.0)
        return Penalty(ratio * self.factors * scale, l2, self.positive)

    def _shares(self, products: Products) -> Array:
        return self._penalty(products).l2 * products.weight

    @cached_property
    def _solver(self) -> Solver:
        folds = self.sample.folds
        return solver_for(len(self.factors), GRID, 1 if folds is None else 1 + folds.parts)

    @cached_property
    def _spectrum(self) -> tuple[Array, int]:
        return ridge_spectrum(self.sample.products, self._shares(self.sample.products))

    def slopes(self, products: Products, alphas: Array) -> Array:
        if self.is_ridge and not self.positive:
            return ridge_path(products, self._shares(products), alphas)
        return elastic_net_path(products, self._penalty(products), alphas, solver=self._solver).coefs

    def degrees(self, alphas: Array) -> Array | None:
        """For ridge, the effective number of slopes: the trace of the hat matrix, less the intercept's 1."""
        if not self.is_ridge or self.positive:
            return None
        values, free = self._spectrum
        return free + (values[:, None] / (values[:, None] + alphas)).sum(axis=0)

    def grid(self, count: int) -> Array:
        """From an alpha that leaves next to nothing to one that takes next to nothing away."""
        products = self.sample.products
        if self.is_ridge:
            values = self._spectrum[0] if len(self._spectrum[0]) else np.ones(1)
            return np.geomspace(1e3 * values[-1], 1e-4 * max(values[0], 1e-10 * values[-1]), count)
        depth = 1e-4 if self.sample.tally.rows > products.width else 1e-3
        penalty = self._penalty(products)
        top = largest_alpha(products, penalty) or 1.0
        # The penalty on squares knows nothing of the response's units, so it may need a far lower alpha.
        shrinking = float((penalty.l2 * products.weight / products.lengths**2).max())
        return np.geomspace(top, depth * top / max(1.0, top * shrinking), count)

    def validate(self, alphas: Array, may_extend: bool) -> tuple[Array, Validation]:
        """The alphas and their errors. The grid is extended if the error is still falling at its end."""
        validation = self.sample.validate(lambda train: self.slopes(train, alphas))
        mse = validation.mse
        if may_extend and len(mse) > 1 and mse.argmin() == len(mse) - 1 and mse[-1] < 0.9999 * mse[-2]:
            further = alphas[-1] * np.geomspace(1, 1e-4, 1 + len(alphas) // 2)[1:]
            return self.validate(np.append(alphas, further), may_extend=False)
        return alphas, validation
