"""`fitline.best_subset`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.options import ReadKeywords
from fitline.data.table import Table
from fitline.document import numbers
from fitline.document.parts import Grid, Heading, Part
from fitline.errors import FitlineError, check_choice, listing
from fitline.formula.design import Design
from fitline.formula.learn import checked_design
from fitline.formula.terms import Terms, additive_terms
from fitline.inference.choice.sample import MomentSample
from fitline.inference.choice.subset_choice import Rooted, Search, gather_root, search
from fitline.models.choice.chosen import (
    NO_P_VALUES,
    Chosen,
    common_fields,
    constant_notes,
    fitted_fields,
    require_predictors,
)
from fitline.models.choice.resampling import DataKeywords, is_whole, refuse_unused_folds, resampling
from fitline.models.choice.term_names import only, term_named
from fitline.models.new_data import open_new_data
from fitline.moments.moments import Tally
from fitline.solvers.exact import solve
from fitline.solvers.solution import Line

_SIZES_SHOWN = 20
_TITLES = {"exact": "Best subset", "forward": "Forward stepwise", "backward": "Backward stepwise"}
_CRITERIA = {"bic": "BIC", "aic": "AIC", "cv": "held-out MSE"}


@dataclass(frozen=True, eq=False)
class Sizes:
    """The best model found at each size, smallest first."""

    slopes: Array
    members: Array
    """Sizes x candidate terms: whether each is in."""
    rss: Array
    r_squared: Array
    aic: Array
    bic: Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SubsetFit(Chosen):
    """Least squares on the chosen terms. Its `formula` has only those, and new data needs only their columns.

    >>> import fitline
    >>> fitline.best_subset("y ~ .", "example:diabetes").formula
    'y ~ sex + bmi + bp + s3 + s5'
    """

    method: str
    criterion: str
    rule: str
    candidates: list[str]
    """The terms of the formula that was searched."""
    sizes: Sizes
    choice: int
    """Which of the sizes this model is."""
    offered: dict[str, Kind]
    """The columns that the search read, the predictors first."""
    offered_predictors: int

    @property
    def selected(self) -> list[str]:
        """The chosen terms, with a factor named once."""
        return self._members(self.choice)

    @property
    def aic(self) -> float:
        return float(self.sizes.aic[self.choice])

    @property
    def bic(self) -> float:
        return float(self.sizes.bic[self.choice])

    @property
    def notes(self) -> list[str]:
        return [*super().notes, NO_P_VALUES]

    def steps(self) -> Any:
        """A table of the best model at each size. The size counts slopes, of which a factor has several.

        >>> import fitline
        >>> fitline.best_subset("y ~ .", "example:diabetes").steps()["terms"][2]
        'bmi + s5'
        """
        return self.frame(self._steps())

    def new_table(self, new: Any, **reading: Unpack[ReadKeywords]) -> Table:
        terms = self.design.terms
        if self.positional:
            # A bare array has all the columns that were offered, and not only those chosen.
            names = tuple(self.offered)[: self.offered_predictors]
            terms = additive_terms(self.response, names, tuple(self.offered.values()), terms.intercept)
        return open_new_data(new, terms, self.positional, **reading)

    @property
    def _fitted_kinds(self) -> Any:
        return self.offered

    def _members(self, index: int) -> list[str]:
        return [self.candidates[place] for place in np.flatnonzero(self.sizes.members[index])]

    def _steps(self) -> dict[str, Any]:
        terms = [" + ".join(self._members(index)) for index in range(len(self.sizes.slopes))]
        columns = {"size": self.sizes.slopes.copy(), "terms": terms}
        columns |= {name: getattr(self.sizes, name).copy() for name in ("rss", "r_squared", "aic", "bic")}
        if self.validation is not None:
            columns |= {
                "cv_mse": self.validation.mse.copy(),
                "cv_std_error": self.validation.std_error.copy(),
            }
        return columns

    @property
    def _scores(self) -> Array:
        return getattr(self.sizes, self.criterion) if self.validation is None else self.validation.mse

    def _details(self) -> dict[str, Any]:
        names = {"method": "subset", "search": self.method, "criterion": self.criterion}
        return {**names, "aic": self.aic, "bic": self.bic, "path": self._steps()}

    def _drawings(self) -> Mapping[str, Callable[[Any], None]]:
        from fitline.document.charts import Axis, Curve, Membership

        axis, name = (
            Axis(self.sizes.slopes, self.choice, "Slopes in the model", "count"),
            _CRITERIA[self.criterion],
        )
        errors = None if self.validation is None else self.validation.std_error
        name = name[0].upper() + name[1:]
        return {
            "path": Membership(
                axis, self.sizes.members, self.candidates, f"{_TITLES[self.method]} at each size"
            ).draw,
            "criterion": Curve(axis, self._scores, errors, name, f"{name} by size").draw,
        }

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """A matplotlib figure: "path" for the terms at each size, "criterion" for their scores, or both.

        >>> import fitline
        >>> fitline.best_subset("y ~ .", "example:diabetes").plot("criterion").axes[0].get_ylabel()
        'BIC'
        """
        return super().plot("criterion" if kind == "cv" and self.validation else kind, ax=ax)

    def _parts(self) -> list[Part]:
        name, scores, sizes = _CRITERIA[self.criterion], self._scores, self.sizes
        rows = [
            [
                str(sizes.slopes[index]),
                self._change(index),
                numbers.share(sizes.r_squared[index]),
                numbers.number(scores[index]),
                "*" * (index == self.choice),
            ]
            for index in sorted({*range(min(len(scores), _SIZES_SHOWN)), self.choice})
        ]
        left_out = [self.candidates[place] for place in np.flatnonzero(~sizes.members[self.choice])]
        how = (
            f"the least {name}"
            if self.rule == "min"
            else "the smallest within one standard error of the best"
        )
        chosen = ("Chosen", f"{len(self.selected):,} of {numbers.count(len(self.candidates), 'term')}, {how}")
        return [
            *self._opening(_TITLES[self.method]),
            *self._estimates(),
            self._facts(left_out, chosen, *self._validation_facts(self.choice)),
            Heading("The best at each size" + ("" if len(rows) == len(scores) else " (steps() has all)")),
            Grid(["slopes", "change", "R²", name, "chosen"], rows, labels=2),
            *self._closing(),
        ]

    def _change(self, index: int) -> str:
        now, was = self._members(index), self._members(index - 1) if index else []
        changes = [f"+ {term}" for term in now if term not in was] + [
            f"- {term}" for term in was if term not in now
        ]
        return listing(changes, 6)


def best_subset(
    formula: Any,
    data: Any = None,
    *,
    criterion: str | None = None,
    method: str | None = None,
    keep: str | Sequence[str] = (),
    max_size: int | None = None,
    rule: str = "min",
    **options: Unpack[DataKeywords],
) -> SubsetFit:
    """Find the subset of a formula's terms that fits best.

    A factor enters whole, and an interaction only with its main effects.

    Args:
        formula: As for `fitline.ols`, and so are `data`, `intercept`, the weights and the reading options.
        criterion: "bic", "aic" or "cv". The default is BIC, or cross-validation if columns outnumber rows.
        method: "exact", "forward" or "backward". The default is exact up to 32 terms, then forward.
        keep: Terms that every model must have.
        max_size: The most slopes that a model may have.
        rule: With cross-validation, "1se" takes the smallest model within a standard error of the best.
        folds: As for `fitline.cross_validate`, and so are `groups`, `time` and `seed`.

    >>> import fitline
    >>> fitline.best_subset("y ~ .", "example:diabetes", criterion="aic").selected
    ['sex', 'bmi', 'bp', 's1', 's2', 's5']
    """
    check_choice("criterion", criterion, (*_CRITERIA, None))
    check_choice("method", method, (*_TITLES, None))
    check_choice("rule", rule, ("min", "1se"))
    if max_size is not None and not (is_whole(max_size) and max_size >= 1):
        raise FitlineError(f"max_size must be a whole number from 1 up, not {max_size!r}.")
    if criterion != "cv":
        refuse_unused_folds(options, "for BIC or AIC", 'Add criterion="cv"')
        if rule != "min":
            raise FitlineError(
                'The rule "1se" needs the standard errors of cross-validation. Add criterion="cv".'
            )
    plan = resampling(formula, data, **options)
    design, table, selection = plan.design, plan.problem.table, plan.problem.selection
    require_predictors(design)
    kept = [term_named(design, name) for name in ([keep] if isinstance(keep, str) else keep)]
    rooted = gather_root(design, table, selection, plan.folds() if criterion == "cv" else None)
    if criterion is None and rooted.sample.tally.observations <= len(design.slots):
        criterion, rooted = "cv", gather_root(design, table, selection, plan.folds())
    criterion, sample = criterion or "bic", rooted.sample
    found = search(rooted, method, criterion, kept, max_size)
    choice = found.validation.choice(rule) if found.validation else int(getattr(found, criterion).argmin())
    notes = [*constant_notes(design, sample.products), *sample.notes()]
    if method is None and found.method != "exact":
        notes.append("There are too many terms to try every subset, so they were added one at a time.")
    members = np.zeros((len(found.terms), len(design.terms.terms)), bool)
    for index, terms in enumerate(found.terms):
        members[index, list(terms)] = True
    r_squared = 1 - found.subsets.rss / (sample.products.yy or math.nan)
    fields: dict[str, Any] = (
        common_fields(plan, notes)
        | _chosen_fields(rooted, found, choice)
        | {"r_squared": float(r_squared[choice])}
    )
    return SubsetFit(
        **fields,
        validation=found.validation,
        folds=sample.folds,
        method=found.method,
        criterion=criterion,
        rule=rule,
        candidates=[term.label for term in design.terms.terms],
        sizes=Sizes(found.subsets.sizes, members, found.subsets.rss, r_squared, found.aic, found.bic),
        choice=choice,
        offered=design.terms.predictor_kinds | design.terms.kinds,
        offered_predictors=len(design.terms.predictor_kinds),
    )


def _chosen_fields(rooted: Rooted, found: Search, choice: int) -> dict[str, Any]:
    """The least squares fit of the chosen terms, on a design that has only those."""
    sample, terms = rooted.sample, found.terms[choice]
    whole = sample.design
    fields = fitted_fields(whole, sample.products, found.subsets.coefs[:, choice])
    places = np.array(
        [at for at, column in enumerate(whole.columns) if column.term is None or column.term in terms],
        np.intp,
    )
    line, coef = fields["line"], fields["coef"][places]
    if not len(places):
        raise FitlineError("No term improves on predicting zero, and the formula has no intercept. Add one.")
    if isinstance(sample, MomentSample):
        solution = solve(sample.moments, whole.slots[places])
        line, coef = solution.line, solution.coef
    design = _design_of(whole, only(whole.terms, terms))
    labels = {column.label: place for place, column in enumerate(design.columns)}
    moved = np.array([labels[whole.columns[place].label] for place in places], np.intp)
    padded = np.full(len(design.columns), np.nan)
    padded[moved] = coef
    sources = np.append(whole.slots[places], [0, whole.response_slot])
    targets = np.append(design.slots[moved], [0, design.response_slot])
    return fields | {
        "design": design,
        "line": _moved(line, sources, targets, design),
        "coef": padded,
        "counts": _ranges_of(sample.tally, whole, design),
    }


def _design_of(whole: Design, terms: Terms) -> Design:
    return checked_design(
        terms, {factor.column: whole.levels[factor.column] for factor in terms.factors}, whole.states
    )


def _moved(line: Line, sources: Array, targets: Array, design: Design) -> Line:
    weights, shift = np.zeros((len(line.weights), design.slot_count)), np.zeros(design.response_slot + 1)
    weights[:, targets] = line.weights[:, sources]
    dense = targets < len(shift)
    shift[targets[dense]] = line.shift[sources[dense]]
    if line.scale is None:
        return Line(shift, weights)
    scale = np.ones(design.slot_count)
    scale[targets] = line.scale[sources]
    return Line(shift, weights, scale)


def _ranges_of(tally: Tally, whole: Design, design: Design) -> Tally:
    places = [whole.measured.index(name) for name in design.measured]
    return replace(tally, lowest=tally.lowest[places], highest=tally.highest[places])
