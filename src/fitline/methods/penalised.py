"""Ridge, the lasso and the elastic net."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.errors import FitlineError, check_choice, is_whole
from fitline.estimation.estimate import Charts, Estimate
from fitline.formula.design import Design
from fitline.formula.lookup import columns_named
from fitline.methods.chosen import RULES, require_predictors
from fitline.methods.method import FoldingMethod
from fitline.methods.path import ON_PATH, CoefficientPath, PathEstimate, scales
from fitline.moments.sample import Sample
from fitline.records import cached_property
from fitline.resampling.products import FoldedProducts, folded_products
from fitline.resampling.validation import Validation
from fitline.schema import REAL, TEXT, Nullable, Record
from fitline.solvers.active_set import Solver, solver_for
from fitline.solvers.elastic_net import Penalty, elastic_net_path, largest_alpha
from fitline.solvers.products import Products
from fitline.solvers.ridge import ridge_path, ridge_spectrum

MAX_ALPHAS = 10_000
_GRID = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class PenalisedEstimate(PathEstimate):
    name = "penalised"
    stored = Record(dict, **ON_PATH, penalty=TEXT, l1_ratio=REAL, rule=Nullable(TEXT))
    public = ("alpha", "path", "choice", "validation")

    penalty: str
    l1_ratio: float
    rule: str | None
    """How cross-validation chose alpha; None if it was given."""

    @property
    def title(self) -> str:
        return self.penalty.replace("-", " ").capitalize()

    def facts(self) -> list[tuple[str, str]]:
        penalty = f"l1_ratio {self.l1_ratio:g}, " * (self.penalty == "elastic-net")
        penalty += "on standardised columns" if self.standardize else "on the columns as they are"
        size = f"{numbers.number(self.path.df[self.choice], 4)} of {np.count_nonzero(self.design.slots):,}"
        return [
            ("Alpha", f"{numbers.number(self.alpha)}, {RULES[self.rule] if self.rule else 'as given'}"),
            ("Penalty", penalty),
            ("Slopes" if self.path.df.dtype.kind == "i" else "Effective slopes", size),
            *super().facts(),
        ]

    def figures(self) -> dict[str, Any]:
        return {"method": self.penalty, "l1_ratio": self.l1_ratio, "rule": self.rule, **super().figures()}

    def charts(self) -> Charts:
        from fitline.document.charts import Axis

        axis = Axis(self.path.alphas, self.choice, "alpha", "log")
        return self.path_charts(axis, axis, f"{self.title} path")


@dataclass(frozen=True)
class LassoMethod(FoldingMethod):
    alpha: Any = None
    alphas: Any = _GRID
    rule: str = "min"
    standardize: bool = True
    penalty_factors: Any = None
    positive: bool = False

    @property
    def mix(self) -> tuple[str, float | None]:
        """Its name and the lasso's share: None for ridge, whose alpha weighs against RSS and not MSE."""
        return "lasso", 1.0

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        check_choice("standardize", self.standardize, (True, False))
        check_choice("positive", self.positive, (True, False))
        if not 1 <= (self.alphas if self._listed is None else len(self._listed)) <= MAX_ALPHAS:
            raise FitlineError(f"A path takes from 1 to {MAX_ALPHAS:,} alphas.")
        if (alpha := self.alpha) is None:
            return
        if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 <= float(alpha) < math.inf:
            raise FitlineError(f"alpha must be one number from 0 up, not {alpha!r}. For several, use alphas.")
        if self.rule != "min":
            raise FitlineError("rule chooses alpha, and alpha is given. Leave out one of them.")
        self.scheme.refuse_unused("when alpha is given", "Leave out one of them")

    @cached_property
    def _listed(self) -> Array | None:
        """The alphas in descending order, or None if only their number is given."""
        return None if is_whole(self.alphas) else np.unique(_from_zero_up("alphas", self.alphas))[::-1]

    def estimate(self, sample: Sample) -> Estimate:
        require_predictors(sample.design)
        factors, listed = _factors(sample.design, self.penalty_factors), self._listed
        folded = folded_products(sample, self.scheme.folds(sample) if self.alpha is None else None)
        solver = _PenaltyPath(folded, self.mix[1], factors, self.standardize, self.positive)
        grid = solver.grid(self.alphas) if listed is None else listed
        remarks, validation = [], None
        if self.alpha is None:
            grid, validation = solver.validate(grid, may_extend=listed is None)
            choice = validation.choice(self.rule)
            if listed is not None and len(grid) > 2 and choice in (0, len(grid) - 1):
                remarks.append(
                    "The chosen alpha is at an end of those given, so a better one may lie beyond."
                )
        else:
            grid = np.unique(np.append(grid, self.alpha))[::-1]
            choice = int(np.argmax(grid == self.alpha))
        slopes = solver.slopes(folded.products, grid)
        return PenalisedEstimate(
            **folded.estimate(slopes[:, choice]).common_fields(*remarks),
            choice=choice,
            validation=validation,
            folds=folded.folds,
            path=CoefficientPath.of(folded, grid, slopes, solver.degrees(grid)),
            standardize=bool(self.standardize),
            penalty=self.mix[0],
            l1_ratio=self.mix[1] or 0.0,
            rule=self.rule if self.alpha is None else None,
        )


class RidgeMethod(LassoMethod):
    mix = ("ridge", None)


@dataclass(frozen=True)
class ElasticNetMethod(LassoMethod):
    l1_ratio: Any = 0.5

    @property
    def mix(self) -> tuple[str, float | None]:
        return "elastic-net", float(self.l1_ratio)

    def __post_init__(self) -> None:
        if not isinstance(self.l1_ratio, Real) or not 0 <= float(self.l1_ratio) <= 1:
            raise FitlineError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        super().__post_init__()


def _from_zero_up(option: str, values: Any) -> Array:
    array = np.asarray(values, object)
    array = np.array(array.tolist()) if all(map(np.isscalar, array.flat)) else array
    if array.ndim != 1 or array.dtype.kind not in "fiu" or not (np.isfinite(array) & (array >= 0)).all():
        raise FitlineError(f"{option} must be several finite numbers, none below 0.")
    return array.astype(np.float64)


def _factors(design: Design, given: Any) -> Array:
    factors = np.ones(len(design.columns))
    slopes = factors[int(design.terms.intercept) :]
    if isinstance(given, Mapping):
        for name, factor in zip(given, _from_zero_up("penalty_factors", list(given.values())), strict=True):
            if not design.slots[places := columns_named(design, name)].all():
                raise FitlineError("The intercept is never penalised. Leave it out of penalty_factors.")
            factors[places] = factor
    elif given is not None:
        if len(listed := _from_zero_up("penalty_factors", given)) != len(slopes):
            raise FitlineError(
                f"penalty_factors has {len(listed):,} values for {len(slopes):,} slopes. "
                'Give one for each, or name the terms, as in {"age": 0}.'
            )
        slopes[:] = listed
    return slopes


@dataclass(frozen=True, eq=False)
class _PenaltyPath:
    """The grid of alphas, the slopes along it, and their cross-validation."""

    folded: FoldedProducts
    l1_ratio: float | None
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
        folds = self.folded.folds
        return solver_for(len(self.factors), _GRID, 1 if folds is None else 1 + folds.parts)

    @cached_property
    def _spectrum(self) -> tuple[Array, int]:
        return ridge_spectrum(self.folded.products, self._shares(self.folded.products))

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
        products = self.folded.products
        if self.is_ridge:
            values = self._spectrum[0] if len(self._spectrum[0]) else np.ones(1)
            return np.geomspace(1e3 * values[-1], 1e-4 * max(values[0], 1e-10 * values[-1]), count)
        span = 1e-4 if self.folded.tally.rows > products.width else 1e-3
        penalty = self._penalty(products)
        top = largest_alpha(products, penalty) or 1.0
        # The penalty on squares knows nothing of the response's units, so it may need a far lower alpha.
        shrinking = float((penalty.l2 * products.weight / products.lengths**2).max())
        return np.geomspace(top, span * top / max(1.0, top * shrinking), count)

    def validate(self, alphas: Array, may_extend: bool) -> tuple[Array, Validation]:
        """The alphas and their errors. The grid is extended if the error is still falling at its end."""
        validation = self.folded.validate(lambda train: self.slopes(train, alphas))
        mse = validation.mse
        if may_extend and len(mse) > 1 and mse.argmin() == len(mse) - 1 and mse[-1] < 0.9999 * mse[-2]:
            further = alphas[-1] * np.geomspace(1, 1e-4, 1 + len(alphas) // 2)[1:]
            return self.validate(np.append(alphas, further), may_extend=False)
        return alphas, validation
