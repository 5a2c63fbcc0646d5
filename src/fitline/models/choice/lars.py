"""`fitline.lars`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.parts import Grid, Heading, Part
from fitline.errors import FitlineError, check_choice
from fitline.inference.choice.penalty import scales
from fitline.inference.choice.sample import gather
from fitline.models.choice.chosen import common_fields, constant_notes, fitted_fields, require_predictors
from fitline.models.choice.path import OnPath, Path
from fitline.models.choice.resampling import DataKeywords, refuse_unused_folds, resampling
from fitline.solvers.lars import Knots, lars_path
from fitline.solvers.products import Products

_STEPS_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LarsFit(OnPath):
    """The best step of a least angle path. `path` holds every step, and is straight between them.

    >>> import fitline
    >>> fit = fitline.lars("y ~ .", "example:diabetes")
    >>> fit.choice, round(fit.l1_norms[-1].item())
    (7, 3460)
    """

    method: str
    entry_order: list[str]
    """The terms in the order in which they first enter."""
    l1_norms: Array
    """At each step, the sum of |coefficient| on columns of unit length."""
    cp: Array
    """Mallows's Cp at each step; NaN if the full model leaves no residual to estimate the noise from."""

    @property
    def _actions(self) -> list[str]:
        """What changed on the way to each step."""
        terms, coefs = np.array(self.terms, dtype=object), self.path.coefs
        moving = np.vstack([coefs[:1] != 0, (coefs[:-1] != 0) | (coefs[1:] != 0)])
        slopes = self.design.slots > 0
        changes = (
            [
                *(f"+ {term}" for term in terms[now & ~was & slopes]),
                *(f"- {term}" for term in terms[was & ~now & slopes]),
            ]
            for was, now in pairwise(moving)
        )
        return ["", *map(", ".join, changes)]

    def _steps(self) -> dict[str, Any]:
        steps = {"step": np.arange(len(self.cp)), "change": self._actions}
        return steps | super()._steps() | {"l1_norm": self.l1_norms.copy(), "cp": self.cp.copy()}

    def _details(self) -> dict[str, Any]:
        names = {"method": "lars", "variant": self.method, "criterion": "cv" if self.validation else "cp"}
        return {**names, "step": self.choice, "entry_order": self.entry_order, **super()._details()}

    @property
    def _title(self) -> str:
        return "Least angle regression" if self.method == "lar" else "Lasso by least angle regression"

    def _drawings(self) -> Mapping[str, Callable[[Any], None]]:
        from fitline.document.charts import Axis, Curve

        norms = Axis(self.l1_norms, self.choice, "L1 norm on unit-length columns")
        steps = Axis(np.arange(len(self.cp)), self.choice, "Step", "count")
        drawings = {"path": self._path_drawing(norms, self._title), **self._validation_drawing(steps)}
        if np.isfinite(self.cp).all():
            drawings["criterion"] = Curve(steps, self.cp, None, "Cp", "Mallows's Cp").draw
        return drawings

    def _parts(self) -> list[Part]:
        steps = self._steps()
        name, scores = ("Cp", self.cp) if self.validation is None else ("held-out MSE", self.validation.mse)
        rows = [
            [
                str(step),
                steps["change"][step],
                numbers.number(self.l1_norms[step]),
                numbers.share(steps["r_squared"][step]),
                numbers.number(scores[step]),
                "*" * (step == self.choice),
            ]
            for step in sorted({*range(min(len(scores), _STEPS_SHOWN)), self.choice})
        ]
        chosen = ("Step", f"{self.choice} of {len(scores) - 1}, the least {name}")
        return [
            *self._opening(self._title),
            *self._estimates(),
            self._facts(self._left_out, chosen, *self._validation_facts(self.choice)),
            Heading("Steps" if len(rows) == len(scores) else "The first steps (steps() has all)"),
            Grid(["step", "change", "L1 norm", "R²", name, "chosen"], rows, labels=2),
            *self._closing(),
        ]


def lars(
    formula: Any,
    data: Any = None,
    *,
    method: str = "lar",
    criterion: str | None = None,
    standardize: bool = True,
    **options: Unpack[DataKeywords],
) -> LarsFit:
    """Fit least angle regression, in which terms enter one at a time, and choose a step of its path.

    Args:
        formula: As for `fitline.ols`, and so are `data`, `intercept`, the weights and the reading options.
        method: "lar", or "lasso" for the variant that drops a term when its coefficient reaches zero.
        criterion: "cp" or "cv". The default is Cp, unless there are too few rows for it.
        standardize: False compares the columns in their own units.
        folds: As for `fitline.cross_validate`, and so are `groups`, `time` and `seed`.

    >>> import fitline
    >>> fitline.lars("y ~ .", "example:diabetes").entry_order[:4]
    ['bmi', 's5', 'bp', 's3']
    """
    check_choice("method", method, ("lar", "lasso"))
    check_choice("criterion", criterion, ("cp", "cv", None))
    check_choice("standardize", standardize, (True, False))
    if criterion != "cv":
        refuse_unused_folds(options, "for Cp", 'Add criterion="cv"')
    plan = resampling(formula, data, **options)
    design, table, selection = plan.design, plan.problem.table, plan.problem.selection
    require_predictors(design)
    intercept = int(design.terms.intercept)
    sample = gather(design, table, selection, plan.folds() if criterion == "cv" else None)
    if criterion is None and sample.tally.observations <= len(design.slots):
        sample = gather(design, table, selection, plan.folds())
    products, n = sample.products, sample.tally.observations

    def knots_of(products: Products) -> Knots:
        return lars_path(
            products, scales(products, standardize), sample.tally.rows - intercept, method == "lasso"
        )

    knots = knots_of(products)
    rss, df = products.scatter(knots.coefs), np.count_nonzero(knots.coefs, axis=0) + intercept
    spare = n - df[-1]
    noise = rss[-1] / spare if spare > 0 and rss[-1] > 1e-13 * products.yy else np.nan
    cp = rss / noise - n + 2 * df
    notes, validation = [*constant_notes(design, products), *sample.notes()], None
    if sample.folds is not None:
        validation = sample.validate(lambda train: knots_of(train).at(knots.alphas))
        choice = validation.choice("min")
    elif spare <= 0:
        raise FitlineError('Cp needs more rows than coefficients, to estimate the noise. Use criterion="cv".')
    elif np.isnan(noise):
        choice = len(cp) - 1
        notes.append("The last step fits perfectly, so Cp is undefined and that step is chosen.")
    else:
        choice = int(cp.argmin())
    return LarsFit(
        **common_fields(plan, notes),
        **fitted_fields(design, products, knots.coefs[:, choice]),
        counts=sample.tally,
        validation=validation,
        folds=sample.folds,
        path=Path.of(design, products, knots.alphas, knots.coefs),
        choice=choice,
        standardize=bool(standardize),
        method=method,
        entry_order=[design.columns[intercept + column].label for column in knots.entered],
        l1_norms=np.sqrt(products.squares) @ np.abs(knots.coefs),
        cp=cp,
    )
