"""Choosing among the best subsets of a design's terms, by an information criterion or by cross-validation."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.estimation.goodness import information_criteria
from fitline.estimation.least_squares import accurate
from fitline.formula.design import Design
from fitline.formula.terms import Terms
from fitline.formula.variables import Factor
from fitline.moments.sample import Sample
from fitline.resampling.fold_moments import FoldMoments
from fitline.resampling.folds import Folds, Shuffled
from fitline.resampling.least_squares import on_accurate_folds
from fitline.resampling.products import FoldedMoments, FoldedProducts, wide_rows
from fitline.resampling.validation import Validation
from fitline.solvers.branch_and_bound import searcher_for
from fitline.solvers.from_moments import exact_root, plain_root
from fitline.solvers.products import Products
from fitline.solvers.subsets import Candidates, Subsets, best_subsets, independent_columns

EXACT_BY_DEFAULT = 32
MAX_EXACT = 50
_EXACT_WITH_FEW_ROWS = 20
"""Where the full model fits perfectly the bound never bites, and the search is brute force."""
MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class Rooted:
    folded: FoldedProducts
    root: Array
    resolution: float
    """The share of the total sum of squares below which the root's sums of squares are rounding."""


@dataclass(frozen=True)
class SubsetSearch:
    method: str
    subsets: Subsets
    terms: list[tuple[int, ...]]
    """For each model, its terms' places in the formula."""

    aic: Array
    bic: Array
    validation: Validation | None


def gather_root(sample: Sample, folds: Folds | None) -> Rooted:
    design = sample.design
    if rows := wide_rows(sample, folds):
        return Rooted(rows, plain_root(rows.products), 1e-20)
    if len(design.slots) > MAX_COLUMNS:
        raise FitlineError(
            f"The model has {len(design.slots):,} columns, and a subset search takes {MAX_COLUMNS:,}. "
            "Use fitline.lasso."
        )

    def rooted(moments: FoldMoments, final: bool) -> Rooted:
        total = moments.total
        folded = FoldedMoments(sample, folds, total.tally, total, None if folds is None else moments)
        solution = accurate(total, design.slots, final)
        if solution.eliminated:
            return Rooted(folded, plain_root(folded.products), 1e-13)
        return Rooted(folded, exact_root(total, solution), 1e-20)

    return on_accurate_folds(sample, folds or Shuffled(1, "", 0), rooted)


def hierarchy(terms: Terms) -> list[frozenset[int]]:
    """For each term, those that must be in any model that has it."""
    places = {frozenset(term.variables): place for place, term in enumerate(terms.terms)}
    needs: list[frozenset[int]] = []
    for place, term in enumerate(terms.terms):
        members = frozenset(term.variables)
        if 2 ** len(members) < len(places):
            parts = (
                frozenset(part) for size in range(1, len(members)) for part in combinations(members, size)
            )
            direct = {places[part] for part in parts if part in places}
        else:
            direct = {other for part, other in places.items() if part < members}
        # A factor leaves out its baseline because some earlier term stands in for it, so that one is needed.
        for variable, contrasted in zip(term.variables, term.contrasted, strict=True):
            if contrasted and (rest := members - {variable}) and rest not in places:
                direct.add(next(other for part, other in places.items() if rest <= part and other < place))
        needs.append(frozenset(direct).union(*(needs[other] for other in direct)))
    return needs


def _constant_terms(terms: Terms) -> list[int]:
    """With no intercept, the first factor has a column for every level and plays its part."""
    return [
        place
        for place, term in enumerate(terms.terms)
        if len(term.variables) == 1 and isinstance(term.variables[0], Factor) and not term.contrasted[0]
    ]


def _own_columns(design: Design, root: Array, needs: list[frozenset[int]]) -> list[Array]:
    """Each term's slopes, less those that are aliased whenever the term is in the model."""
    owners = np.array([column.term for column in design.columns if column.term is not None])
    columns = np.split(np.arange(len(owners)), np.flatnonzero(np.diff(owners)) + 1)
    varying = np.abs(root).max(axis=0) > 0
    for term, own in enumerate(columns):
        if len(own) > 1 or needs[term]:
            given = np.concatenate([own[:0], *(columns[other] for other in needs[term])])
            columns[term] = independent_columns(root, own, given)
        elif not varying[own[0]]:
            columns[term] = own[:0]
    return columns


def search(
    rooted: Rooted, method: str | None, criterion: str, keep: list[int], max_size: int | None
) -> SubsetSearch:
    folded, design = rooted.folded, rooted.folded.design
    tally, intercept, needs = folded.tally, int(design.terms.intercept), hierarchy(design.terms)
    columns = _own_columns(design, rooted.root, needs)
    keep = [*keep, *_constant_terms(design.terms)]
    forced = sorted({*keep}.union(*(needs[term] for term in keep)))
    free = [term for term in range(len(needs)) if len(columns[term]) and term not in forced]
    number = {term: place for place, term in enumerate(free)}
    kept = np.concatenate([np.empty(0, np.intp), *(columns[term] for term in forced)])
    candidates = Candidates(
        [columns[term] for term in free],
        [frozenset(number[other] for other in needs[term] if other in number) for term in free],
        independent_columns(rooted.root, kept, kept[:0]),
    )
    width = sum(map(len, candidates.columns))
    spare = tally.rows - intercept - len(candidates.kept)
    method = _method(method, len(free), crowded=width >= spare)
    if max_size is not None and max_size < len(candidates.kept):
        raise FitlineError(
            f"The terms kept have {len(candidates.kept)} slopes, more than max_size. Raise it."
        )
    most = width if width < spare else spare // 2
    if max_size is not None:
        most = min(max_size - len(candidates.kept), spare - 1)
    price = (math.log(tally.observations) if criterion == "bic" else 2) / tally.observations
    searches = 1 if folded.folds is None else 1 + folded.folds.parts
    searcher = searcher_for(len(free), width + 1, searches) if method == "exact" else None
    subsets = best_subsets(rooted.root, candidates, method, max(most, 0), price, searcher)

    def by_size(train: Products) -> Array:
        own = best_subsets(plain_root(train), candidates, method, max(most, 0), price, searcher)
        return own.coefs[:, np.searchsorted(own.sizes, subsets.sizes, side="right") - 1]

    products = folded.products
    floor = rooted.resolution * products.yy + products.weight * (2.0**-49 * products.y_mean) ** 2
    _, aic, bic = information_criteria(
        np.maximum(subsets.rss, floor + 1e-300), subsets.sizes + intercept, tally
    )
    terms = [{*forced, *(free[place] for place in own)} for own in subsets.terms]
    closed = [tuple(sorted(own.union(*(needs[term] for term in own)))) for own in terms]
    validation = None if folded.folds is None else folded.validate(by_size)
    return SubsetSearch(method, subsets, closed, aic, bic, validation)


def _method(method: str | None, terms: int, crowded: bool) -> str:
    if method is None:
        return "exact" if terms <= (_EXACT_WITH_FEW_ROWS if crowded else EXACT_BY_DEFAULT) else "forward"
    limit = EXACT_BY_DEFAULT if crowded else MAX_EXACT
    if method == "exact" and terms > limit:
        raise FitlineError(
            f"There are {terms:,} terms, and the exact search takes {limit}{' with so few rows' * crowded}. "
            'Use method="forward" (--search forward), or the lasso.'
        )
    if method == "backward" and crowded:
        raise FitlineError(
            'Backward search needs more rows than coefficients. Use method="forward" (--search forward).'
        )
    return method
