"""Least angle regression."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Part
from fitline.errors import FitlineError, check_choice
from fitline.estimation.estimate import Charts, Estimate
from fitline.methods.chosen import require_predictors
from fitline.methods.method import FoldingMethod
from fitline.methods.path import ON_PATH, CoefficientPath, PathEstimate, scales
from fitline.moments.sample import Sample
from fitline.resampling.products import folded_products
from fitline.schema import TEXT, ArrayOf, Converted, ListOf, Record
from fitline.solvers.lars import Knots, lars_path
from fitline.solvers.products import Products


@dataclass(frozen=True, eq=False, kw_only=True)
class LarsEstimate(PathEstimate):
    """The best step of a least angle path. `path` holds every step, and is straight between them."""

    name = "lars"
    stored = Record(
        dict,
        **ON_PATH,
        variant=TEXT,
        entry_order=Converted(ListOf(TEXT), list),
        l1_norms=ArrayOf("candidates"),
        cp=ArrayOf("candidates"),
    )
    public = ("alpha", "path", "choice", "validation", "entry_order", "l1_norms", "cp")

    variant: str
    entry_order: list[str]
    """The terms in the order in which they first enter."""
    l1_norms: Array
    """At each step, the sum of |coefficient| on columns of unit length."""
    cp: Array
    """Mallows's Cp at each step; NaN if the full model leaves no residual to estimate the variance from."""

    @property
    def title(self) -> str:
        return "Least angle regression" if self.variant == "lar" else "Lasso by least angle regression"

    @property
    def _changes(self) -> list[str]:
        """What changed on the way to each step."""
        terms, coefs = np.array(self.terms, dtype=object), self.path.coefs
        moving = np.vstack([coefs[:1] != 0, (coefs[:-1] != 0) | (coefs[1:] != 0)]) & (self.design.slots > 0)
        changes = (
            [*(f"+ {term}" for term in terms[now & ~was]), *(f"- {term}" for term in terms[was & ~now])]
            for was, now in pairwise(moving)
        )
        return ["", *map(", ".join, changes)]

    @property
    def _criterion(self) -> tuple[str, Array]:
        return ("Cp", self.cp) if self.validation is None else ("held-out MSE", self.validation.mse)

    def steps(self) -> dict[str, Any]:
        steps = {"step": np.arange(len(self.cp)), "change": self._changes}
        return steps | super().steps() | {"l1_norm": self.l1_norms, "cp": self.cp}

    def facts(self) -> list[tuple[str, str]]:
        return [
            ("Step", f"{self.choice} of {len(self.cp) - 1}, the least {self._criterion[0]}"),
            *super().facts(),
        ]

    def sections(self) -> list[Part]:
        (name, scores), changes = self._criterion, self._changes

        def row(step: int) -> list[str]:
            norm, share = numbers.number(self.l1_norms[step]), numbers.share(self.path.r_squared[step])
            return [str(step), changes[step], norm, share, numbers.number(scores[step])]

        return self.steps_section("Steps", ["step", "change", "L1 norm", "R²", name], row, len(scores))

    def figures(self) -> dict[str, Any]:
        names = {"method": "lars", "variant": self.variant, "criterion": "cv" if self.validation else "cp"}
        return {**names, "step": self.choice, "entry_order": self.entry_order, **super().figures()}

    def charts(self) -> Charts:
        from fitline.document.charts import Axis, draw_curve

        norms = Axis(self.l1_norms, self.choice, "L1 norm on unit-length columns")
        steps = Axis(np.arange(len(self.cp)), self.choice, "Step", "count")
        charts = dict(self.path_charts(norms, steps, self.title))
        if np.isfinite(self.cp).all():
            charts["criterion"] = partial(draw_curve, steps, self.cp, None, "Cp", "Mallows's Cp")
        return charts


@dataclass(frozen=True)
class LeastAngle(FoldingMethod):
    method: str = "lar"
    criterion: str | None = None
    standardize: bool = True

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("lar", "lasso"))
        check_choice("criterion", self.criterion, ("cp", "cv", None))
        check_choice("standardize", self.standardize, (True, False))
        if self.criterion != "cv":
            self.scheme.refuse_unused("for Cp", 'Add criterion="cv"')

    def estimate(self, sample: Sample) -> Estimate:
        design, intercept = sample.design, int(sample.design.terms.intercept)
        require_predictors(design)
        folded = folded_products(sample, self.scheme.folds(sample) if self.criterion == "cv" else None)
        if self.criterion is None and folded.tally.observations <= len(design.slots):
            folded = folded_products(sample, self.scheme.folds(sample))
        products, n = folded.products, folded.tally.observations

        def knots_of(products: Products) -> Knots:
            units = scales(products, self.standardize)
            return lars_path(products, units, folded.tally.rows - intercept, self.method == "lasso")

        knots = knots_of(products)
        rss, df = products.scatter(knots.coefs), np.count_nonzero(knots.coefs, axis=0) + intercept
        spare = n - df[-1]
        variance = rss[-1] / spare if spare > 0 and rss[-1] > 1e-13 * products.yy else np.nan
        cp = rss / variance - n + 2 * df
        remarks, validation = [], None
        if folded.folds is not None:
            validation = folded.validate(lambda train: knots_of(train).at(knots.alphas))
            choice = validation.choice("min")
        elif spare <= 0:
            raise FitlineError(
                'Cp needs more rows than coefficients, to estimate the noise. Use criterion="cv".'
            )
        elif np.isnan(variance):
            choice = len(cp) - 1
            remarks.append("The last step fits perfectly, so Cp is undefined and that step is chosen.")
        else:
            choice = int(cp.argmin())
        return LarsEstimate(
            **folded.estimate(knots.coefs[:, choice]).common_fields(*remarks),
            choice=choice,
            validation=validation,
            folds=folded.folds,
            path=CoefficientPath.of(folded, knots.alphas, knots.coefs),
            standardize=bool(self.standardize),
            variant=self.method,
            entry_order=[design.columns[intercept + column].label for column in knots.entered],
            l1_norms=np.sqrt(products.squares) @ np.abs(knots.coefs),
            cp=cp,
        )
