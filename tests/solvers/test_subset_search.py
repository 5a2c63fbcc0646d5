"""The subset searches, against brute force."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitline.solvers.branch_and_bound import search
from fitline.solvers.subsets import Candidates, best_subsets

seeds = st.integers(0, 10**6)


def problem(seed, aliased=False, most_terms=11):
    """Correlated columns in terms of one to three, some of which need earlier ones."""
    rng = np.random.default_rng(seed)
    widths = rng.choice([1, 1, 1, 2, 3], rng.integers(1, most_terms))
    kept = np.arange(rng.integers(0, 2))
    columns = np.split(len(kept) + np.arange(widths.sum()), np.cumsum(widths)[:-1])
    needs = []
    for term in range(len(widths)):
        direct = rng.choice(term, 2) if term and rng.random() < 0.3 else []
        needs.append(frozenset(int(other) for parent in direct for other in {parent, *needs[parent]}))
    x = rng.normal(size=(45, len(kept) + widths.sum())) + rng.choice([0, 3]) * rng.normal(size=(45, 1))
    if aliased and x.shape[1] > 3:
        x[:, -1] = x[:, 0] + x[:, 1]
    y = x @ (rng.normal(size=x.shape[1]) * (rng.random(x.shape[1]) < 0.4)) + rng.normal(size=45)
    return np.column_stack([x, y]), Candidates(columns, needs, kept)


def fit(rows, candidates, terms):
    columns = np.concatenate([candidates.kept, *(candidates.columns[term] for term in terms)])
    residual = rows[:, -1] - rows[:, columns] @ np.linalg.lstsq(rows[:, columns], rows[:, -1])[0]
    return len(columns), residual @ residual


def allowed(candidates, terms):
    return all(candidates.needs[term] <= set(terms) for term in terms)


@given(seeds, st.booleans(), st.sampled_from([3, 100]))
def test_the_exact_search_equals_brute_force(seed, aliased, most):
    rows, candidates = problem(seed, aliased)
    found = best_subsets(rows, candidates, "exact", most)
    count = len(candidates.columns)
    every = [terms for size in range(count + 1) for terms in combinations(range(count), size)]
    fits = [fit(rows, candidates, terms) for terms in every if allowed(candidates, terms)]
    for size in range(len(candidates.kept), len(candidates.kept) + most + 1):
        best = min(rss for columns, rss in fits if columns <= size)
        assert found.rss[found.sizes <= size].min() == pytest.approx(best, rel=1e-8)
    assert all(allowed(candidates, terms) for terms in found.terms)
    residuals = rows[:, -1:] - rows[:, :-1] @ found.coefs
    np.testing.assert_allclose((residuals**2).sum(axis=0), found.rss, rtol=1e-6)


def test_the_search_gives_the_same_uncompiled():
    rows, candidates = problem(11, most_terms=14)
    plain = best_subsets(rows, candidates, "exact", 100, searcher=search)
    assert plain.terms == best_subsets(rows, candidates, "exact", 100).terms


@given(seeds, st.sampled_from(["forward", "backward"]))
def test_each_stepwise_move_is_the_best_one_allowed(seed, method):
    rows, candidates = problem(seed)
    found = best_subsets(rows, candidates, method, 100, price=0.05)
    models = [set(terms) for terms in found.terms][:: 1 if method == "forward" else -1]

    def score(terms):
        size, rss = fit(rows, candidates, terms)
        return np.log(rss) + 0.05 * size

    assert len(models) == len(candidates.columns) + 1
    for model, following in pairwise(models):
        moves = [model ^ {term} for term in range(len(candidates.columns))]
        moves = [move for move in moves if len(move) == len(following) and allowed(candidates, move)]
        assert score(following) == pytest.approx(min(map(score, moves)), abs=1e-9)
    np.testing.assert_allclose(found.rss, [fit(rows, candidates, terms)[1] for terms in found.terms])
