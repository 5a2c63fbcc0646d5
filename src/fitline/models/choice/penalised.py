"""`fitline.ridge`, `fitline.lasso` and `fitline.elastic_net`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.parts import Part
from fitline.errors import FitlineError, check_choice
from fitline.formula.design import Design
from fitline.inference.choice.penalty import GRID, Penalised
from fitline.inference.choice.sample import gather
from fitline.models.choice.chosen import common_fields, constant_notes, fitted_fields, require_predictors
from fitline.models.choice.path import OnPath, Path
from fitline.models.choice.resampling import DataKeywords, is_whole, refuse_unused_folds, resampling
from fitline.models.choice.term_names import columns_named

MAX_ALPHAS = 10_000
_RULES = {"min": "the least held-out error", "1se": "the largest within one standard error of the best"}


class _Keywords(DataKeywords, total=False):
    alphas: Any
    rule: str
    standardize: bool
    penalty_factors: Any
    positive: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PenalisedFit(OnPath):
    """A ridge, lasso or elastic net fit, with its whole `path`.

    >>> import fitline
    >>> fitline.lasso("y ~ .", "example:diabetes", alpha=20).selected
    ['bmi', 'bp', 's5']
    """

    method: str
    l1_ratio: float
    rule: str | None
    """How cross-validation chose alpha; None if it was given."""

    def _details(self) -> dict[str, Any]:
        return {"method": self.method, "l1_ratio": self.l1_ratio, "rule": self.rule, **super()._details()}

    @property
    def _title(self) -> str:
        return self.method.replace("-", " ").capitalize()

    def _drawings(self) -> Mapping[str, Callable[[Any], None]]:
        from fitline.document.charts import Axis

        axis = Axis(self.path.alphas, self.choice, "alpha", "log")
        return {"path": self._path_drawing(axis, f"{self._title} path"), **self._validation_drawing(axis)}

    def _parts(self) -> list[Part]:
        penalty = f"l1_ratio {self.l1_ratio:g}, " * (self.method == "elastic-net")
        penalty += "on standardised columns" if self.standardize else "on the columns as they are"
        size = f"{numbers.number(self.path.df[self.choice], 4)} of {np.count_nonzero(self.design.slots):,}"
        facts = self._facts(
            self._left_out,
            ("Alpha", f"{numbers.number(self.alpha)}, {_RULES[self.rule] if self.rule else 'as given'}"),
            ("Penalty", penalty),
            ("Slopes" if self.path.df.dtype.kind == "i" else "Effective slopes", size),
            *self._validation_facts(self.choice),
        )
        return [*self._opening(self._title), *self._estimates(), facts, *self._closing()]


def lasso(
    formula: Any, data: Any = None, *, alpha: float | None = None, **options: Unpack[_Keywords]
) -> PenalisedFit:
    """Fit the lasso, which minimises MSE / 2 + alpha * sum(|b|) and so leaves some terms out.

    Args:
        formula: As for `fitline.ols`, and so are `data`, `intercept`, the weights and the reading options.
        alpha: The penalty, as in scikit-learn. By default, cross-validation chooses it.
        alphas: The penalties of the path, or how many to lay out (100).
        rule: "min" for the least held-out error, or "1se" for the largest alpha within its standard error.
        standardize: False penalises the coefficients in their own units. They are always returned in those.
        penalty_factors: A multiple of alpha by term, such as {"age": 0}, or one for each slope in order.
        positive: True allows no slope below zero.
        folds: As for `fitline.cross_validate`, and so are `groups`, `time` and `seed`.

    >>> import fitline
    >>> fitline.lasso("y ~ .", "example:diabetes", rule="1se").selected
    ['sex', 'bmi', 'bp', 's3', 's5']
    """
    return _fit("lasso", 1.0, formula, data, alpha, **options)


def ridge(
    formula: Any, data: Any = None, *, alpha: float | None = None, **options: Unpack[_Keywords]
) -> PenalisedFit:
    """Fit ridge regression, which minimises RSS + alpha * sum(b²). The options are those of `fitline.lasso`.

    >>> import fitline
    >>> fitline.ridge("Y ~ X", "example:auto_insurance", alpha=63).equation
    'Y = 59.0909 + 1.70691 X'
    """
    return _fit("ridge", None, formula, data, alpha, **options)


def elastic_net(
    formula: Any,
    data: Any = None,
    *,
    alpha: float | None = None,
    l1_ratio: float = 0.5,
    **options: Unpack[_Keywords],
) -> PenalisedFit:
    """Fit a mix of the lasso and ridge, which keeps correlated terms together.

    It minimises MSE / 2 + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b²) / 2). The other options are
    those of `fitline.lasso`.

    >>> import fitline
    >>> fitline.elastic_net("y ~ .", "example:diabetes", alpha=30, l1_ratio=0.9).selected
    ['bmi', 'bp', 's4', 's5']
    """
    if not isinstance(l1_ratio, Real) or not 0 <= float(l1_ratio) <= 1:
        raise FitlineError(f"l1_ratio must be a number from 0 to 1, not {l1_ratio!r}.")
    return _fit("elastic-net", float(l1_ratio), formula, data, alpha, **options)


def _fit(
    method: str,
    l1_ratio: float | None,
    formula: Any,
    data: Any,
    alpha: Any,
    *,
    alphas: Any = GRID,
    rule: str = "min",
    standardize: bool = True,
    penalty_factors: Any = None,
    positive: bool = False,
    **options: Unpack[DataKeywords],
) -> PenalisedFit:
    check_choice("rule", rule, _RULES)
    check_choice("standardize", standardize, (True, False))
    check_choice("positive", positive, (True, False))
    if alpha is not None:
        if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 <= float(alpha) < math.inf:
            raise FitlineError(f"alpha must be one number from 0 up, not {alpha!r}. For several, use alphas.")
        if rule != "min":
            raise FitlineError("rule chooses alpha, and alpha is given. Leave out one of them.")
        refuse_unused_folds(options, "when alpha is given", "Leave out one of them")
    listed = _listed_alphas(alphas)
    plan = resampling(formula, data, **options)
    design, problem = plan.design, plan.problem
    require_predictors(design)
    factors = _factors(design, penalty_factors)
    sample = gather(design, problem.table, problem.selection, plan.folds() if alpha is None else None)
    penalised, products = Penalised(sample, l1_ratio, factors, standardize, positive), sample.products
    grid = penalised.grid(alphas) if listed is None else listed
    notes, validation = [*constant_notes(design, products), *sample.notes()], None
    if alpha is None:
        grid, validation = penalised.validate(grid, may_extend=listed is None)
        choice = validation.choice(rule)
        if listed is not None and len(grid) > 2 and choice in (0, len(grid) - 1):
            notes.append("The chosen alpha is at an end of those given, so a better one may lie beyond.")
    else:
        grid = np.unique(np.append(grid, alpha))[::-1]
        choice = int(np.argmax(grid == alpha))
    slopes = penalised.slopes(products, grid)
    return PenalisedFit(
        **common_fields(plan, notes),
        **fitted_fields(design, products, slopes[:, choice]),
        counts=sample.tally,
        validation=validation,
        folds=sample.folds,
        path=Path.of(design, products, grid, slopes, penalised.degrees(grid)),
        choice=choice,
        standardize=bool(standardize),
        method=method,
        l1_ratio=l1_ratio or 0.0,
        rule=rule if alpha is None else None,
    )


def _listed_alphas(alphas: Any) -> Array | None:
    """The alphas in descending order, or None if only their number is given."""
    listed = None if is_whole(alphas) else np.unique(_from_zero_up("alphas", alphas))[::-1]
    if not 1 <= (alphas if listed is None else len(listed)) <= MAX_ALPHAS:
        raise FitlineError(f"A path takes from 1 to {MAX_ALPHAS:,} alphas.")
    return listed


def _from_zero_up(option: str, values: Any) -> Array:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "fiu" or not (np.isfinite(array) & (array >= 0)).all():
        raise FitlineError(f"{option} must be several finite numbers, none below 0.")
    return array.astype(np.float64)


def _factors(design: Design, given: Any) -> Array:
    factors = np.ones(len(design.columns))
    slopes = factors[int(design.terms.intercept) :]
    if isinstance(given, Mapping):
        for name, factor in zip(given, _from_zero_up("penalty_factors", list(given.values())), strict=True):
            factors[columns_named(design, name)] = factor
    elif given is not None:
        if len(listed := _from_zero_up("penalty_factors", given)) != len(slopes):
            raise FitlineError(
                f"penalty_factors has {len(listed):,} values for {len(slopes):,} slopes. "
                'Give one for each, or name the terms, as in {"age": 0}.'
            )
        slopes[:] = listed
    return slopes
