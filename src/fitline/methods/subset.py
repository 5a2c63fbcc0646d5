"""The best subset of a formula's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Part
from fitline.errors import FitlineError, check_choice, check_whole, listing, one_or_more
from fitline.estimation.estimate import Charts, Estimate
from fitline.formula.design import Design
from fitline.formula.learn import checked_design
from fitline.formula.lookup import find
from fitline.formula.submodel import only
from fitline.methods.chosen import CHOSEN, RULES, ChosenEstimate, require_predictors
from fitline.methods.method import FoldingMethod
from fitline.methods.subset_search import SubsetSearch, gather_root, search
from fitline.moments.moments import Tally
from fitline.moments.sample import Sample
from fitline.resampling.products import FoldedMoments, FoldedProducts
from fitline.schema import TEXT, ArrayOf, ListOf, Record, Scalar
from fitline.solvers.exact import solve
from fitline.solvers.solution import LinearPredictor

_TITLES = {"exact": "Best subset", "forward": "Forward stepwise", "backward": "Backward stepwise"}
_CRITERIA = {"bic": "BIC", "aic": "AIC", "cv": "held-out MSE"}


@dataclass(frozen=True, eq=False)
class BestBySize:
    """The best model found at each size, smallest first."""

    slopes: Array
    members: Array
    """Sizes x offered terms: whether each is in."""
    rss: Array
    r_squared: Array
    aic: Array
    bic: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsetEstimate(ChosenEstimate):
    """Least squares on the chosen terms. Its design has only those, so new data needs only their columns."""

    name = "subset"
    stored = Record(
        dict,
        **CHOSEN,
        search=Scalar(str, tuple(_TITLES)),
        criterion=Scalar(str, tuple(_CRITERIA)),
        rule=TEXT,
        offered=ListOf(TEXT),
        sizes=Record(
            BestBySize,
            slopes=ArrayOf("candidates", dtype="int64"),
            members=ArrayOf("candidates", "any", dtype="bool"),
            **dict.fromkeys(("rss", "r_squared", "aic", "bic"), ArrayOf("candidates")),
        ),
    )
    public = ("aic", "bic", "choice", "validation")
    family = "Chosen by a subset search"

    search: str
    criterion: str
    rule: str
    offered: Sequence[str]
    """The terms of the formula that was searched."""
    sizes: BestBySize

    @property
    def title(self) -> str:
        return _TITLES[self.search]

    @property
    def selected(self) -> list[str]:
        """With a factor named once."""
        return self._members(self.choice)

    @property
    def left_out(self) -> list[str]:
        return list(compress(self.offered, ~self.sizes.members[self.choice]))

    @property
    def aic(self) -> float:
        return float(self.sizes.aic[self.choice])

    @property
    def bic(self) -> float:
        return float(self.sizes.bic[self.choice])

    def _members(self, index: int) -> list[str]:
        return list(compress(self.offered, self.sizes.members[index]))

    @property
    def _scores(self) -> Array:
        return getattr(self.sizes, self.criterion) if self.validation is None else self.validation.mse

    def steps(self) -> dict[str, Any]:
        terms = [" + ".join(self._members(index)) for index in range(len(self.sizes.slopes))]
        scores = {name: getattr(self.sizes, name) for name in ("rss", "r_squared", "aic", "bic")}
        return {"size": self.sizes.slopes, "terms": terms} | scores | super().steps() | self._adjusted()

    def _adjusted(self) -> dict[str, Array]:
        """Cp takes its variance from the model of every term, and is NaN if the search stopped short."""
        n, sizes, intercept = self.tally.observations, self.sizes, self.design.terms.intercept
        df = n - intercept - sizes.slopes.astype(np.float64)
        df[df <= 0] = np.nan
        variance = sizes.rss[-1] / df[-1] if sizes.members[-1].all() and sizes.rss[-1] > 0 else np.nan
        return {
            "adj_r_squared": 1 - (1 - sizes.r_squared) * (n - self.goodness.centred) / df,
            "cp": sizes.rss / variance + n - 2 * df,
        }

    def facts(self) -> list[tuple[str, str]]:
        how = f"the least {_CRITERIA[self.criterion]}"
        how = how if self.rule == "min" else "the smallest within one standard error of the best"
        chosen = f"{len(self.selected):,} of {numbers.count(len(self.offered), 'term')}, {how}"
        return [("Chosen", chosen), *super().facts()]

    def sections(self) -> list[Part]:
        def row(index: int) -> list[str]:
            now, was = self._members(index), self._members(index - 1) if index else []
            changes = [*(f"+ {t}" for t in now if t not in was), *(f"- {t}" for t in was if t not in now)]
            share, score = numbers.share(self.sizes.r_squared[index]), numbers.number(self._scores[index])
            return [str(self.sizes.slopes[index]), listing(changes, 6), share, score]

        headers = ["slopes", "change", "R²", _CRITERIA[self.criterion]]
        return self.steps_section("The best at each size", headers, row, len(self._scores))

    def figures(self) -> dict[str, Any]:
        names = {"method": "subset", "search": self.search, "criterion": self.criterion}
        return {**names, "aic": self.aic, "bic": self.bic, "path": self.steps()}

    def charts(self) -> Charts:
        from fitline.document.charts import Axis, draw_curve, draw_membership

        axis = Axis(self.sizes.slopes, self.choice, "Slopes in the model", "count")
        name = _CRITERIA[self.criterion]
        errors, name = self.validation.std_error if self.validation else None, name[0].upper() + name[1:]
        scores = partial(draw_curve, axis, self._scores, errors, name, f"{name} by size")
        members = partial(
            draw_membership, axis, self.sizes.members, self.offered, f"{self.title} at each size"
        )
        return {"path": members, "criterion": scores} | ({"cv": scores} if self.validation else {})


@dataclass(frozen=True)
class BestSubset(FoldingMethod):
    criterion: str | None = None
    method: str | None = None
    keep: str | Sequence[str] = ()
    max_size: int | None = None
    rule: str = "min"

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, (*_CRITERIA, None))
        check_choice("method", self.method, (*_TITLES, None))
        check_choice("rule", self.rule, RULES)
        if self.max_size is not None:
            check_whole("max_size", self.max_size, 1, 2**63)
        if self.criterion != "cv":
            self.scheme.refuse_unused("for BIC or AIC", 'Add criterion="cv"')
            if self.rule != "min":
                raise FitlineError(
                    'The rule "1se" needs the standard errors of cross-validation. Add criterion="cv".'
                )

    def estimate(self, sample: Sample) -> Estimate:
        design, criterion = sample.design, self.criterion or "bic"
        require_predictors(design)
        offered = [term.label for term in design.terms.terms]
        kept = [find(str(name), offered) for name in one_or_more("keep", self.keep)]
        rooted = gather_root(sample, self.scheme.folds(sample) if criterion == "cv" else None)
        if self.criterion is None and rooted.folded.tally.observations <= len(design.slots):
            criterion, rooted = "cv", gather_root(sample, self.scheme.folds(sample))

        folded, found = rooted.folded, search(rooted, self.method, criterion, kept, self.max_size)
        validation, remarks = found.validation, []
        choice = validation.choice(self.rule) if validation else int(getattr(found, criterion).argmin())
        if self.method is None and found.method != "exact":
            remarks.append("There are too many terms to try every subset, so they were added one at a time.")
        members = np.zeros((len(found.terms), len(offered)), bool)
        for index, terms in enumerate(found.terms):
            members[index, list(terms)] = True
        shares = folded.r_squared(found.subsets.rss)
        return SubsetEstimate(
            **_on_own_design(folded, found, choice, float(shares[choice])).common_fields(*remarks),
            choice=choice,
            validation=validation,
            folds=folded.folds,
            search=found.method,
            criterion=criterion,
            rule=self.rule,
            offered=offered,
            sizes=BestBySize(found.subsets.sizes, members, found.subsets.rss, shares, found.aic, found.bic),
        )


def _on_own_design(folded: FoldedProducts, found: SubsetSearch, choice: int, share: float) -> Estimate:
    """The least squares fit of the chosen terms, on a design that has only those."""
    whole, selection, chosen = folded.design, folded.sample.selection, found.terms[choice]
    estimate = folded.estimate(found.subsets.coefs[:, choice])
    places = np.flatnonzero([column.term is None or column.term in chosen for column in whole.columns])
    if not len(places):
        raise FitlineError("No term improves on predicting zero, and the formula has no intercept. Add one.")
    predictor, coef = estimate.predictor, estimate.coef[places]
    if isinstance(folded, FoldedMoments):
        solution = solve(folded.moments, whole.slots[places])
        predictor, coef = solution.predictor, solution.coef

    terms = only(whole.terms, chosen)
    design = checked_design(terms, {f.column: whole.levels[f.column] for f in terms.factors}, whole.states)
    design = replace(design, totals={name: whole.totals[name] for name in design.levels})
    labels = {column.label: place for place, column in enumerate(design.columns)}
    moved = np.array([labels[whole.columns[place].label] for place in places], np.intp)
    padded = np.full(len(design.columns), np.nan)
    padded[moved] = coef
    sources = np.append(whole.slots[places], [0, whole.response_slot])
    targets = np.append(design.slots[moved], [0, design.response_slot])
    return replace(
        estimate,
        design=design,
        selection=replace(selection, required={**whole.terms.kinds, **selection.required}),
        predictor=moved_line(predictor, sources, targets, design),
        coef=padded,
        tally=ranges_within(folded.tally, whole, design),
        goodness=replace(
            estimate.goodness, residual_squares=float(found.subsets.rss[choice]), r_squared=share
        ),
    )


def moved_line(line: LinearPredictor, sources: Array, targets: Array, design: Design) -> LinearPredictor:
    weights, shift = np.zeros((len(line.weights), design.slot_count)), np.zeros(design.response_slot + 1)
    weights[:, targets] = line.weights[:, sources]
    dense = targets < len(shift)
    shift[targets[dense]] = line.shift[sources[dense]]
    if line.scale is None:
        return LinearPredictor(shift, weights)
    scale = np.ones(design.slot_count)
    scale[targets] = line.scale[sources]
    return LinearPredictor(shift, weights, scale)


def ranges_within(tally: Tally, whole: Design, design: Design) -> Tally:
    places = [whole.measured.index(name) for name in design.measured]
    return replace(tally, lowest=tally.lowest[places], highest=tally.highest[places])
