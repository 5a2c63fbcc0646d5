"""The elastic net, ridge and LARS solvers, against their optimality conditions and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn import linear_model

from fitline.solvers import elastic_net, products, row_steps, sparse_ridge
from fitline.solvers.elastic_net import Penalty, elastic_net_path, largest_alpha, non_negative
from fitline.solvers.lars import lars_path
from fitline.solvers.products import row_products
from fitline.solvers.ridge import ridge_path

LAYOUTS = ["matrix", "rows", "sparse"]
seeds = st.integers(0, 10**6)


def products_of(x, y, layout, weights=None, intercept=True):
    rows = row_products(sparse.csr_array(x) if layout == "sparse" else x, y, weights, intercept)
    return rows.as_matrix() if layout == "matrix" else rows


def awkward(seed):
    """Tall or wide, in any units, with copies, sums, dummies and constants among the columns."""
    rng = np.random.default_rng(seed)
    n, p = rng.integers(3, 60), rng.choice([1, 3, 8, 25, 150])
    x = rng.normal(size=(n, p)) + rng.choice([0, 1, 10]) * rng.normal(size=(n, 1))
    if rng.random() < 0.3:
        x = (x > 0.5).astype(float)
    y = x[:, :3].sum(axis=1) + rng.choice([0, 0.1, 3]) * rng.normal(size=n)
    if p > 5 and rng.random() < 0.5:
        x[:, 3], x[:, 4], x[:, 5] = x[:, 0], x[:, 1] + x[:, 2], 0.7
    if rng.random() < 0.5:
        x, y = x * 10.0 ** rng.integers(-4, 5, p), y * 10.0 ** rng.integers(-8, 9)
    return rng, x, y, rng.choice([0.0, 0.5, 1, 3], n) + (np.arange(n) < 2)


def breach(x, y, weights, penalty, alphas, coefs):
    """The worst breach of the optimality conditions, worked from the rows, free of units."""
    share = weights / weights.sum()
    size = np.sqrt(share @ x**2)[:, None] + 1e-300
    x, y = x - share @ x, y - share @ y
    pull = x.T @ (share[:, None] * (y[:, None] - x @ coefs)) - np.outer(penalty.l2, alphas) * coefs
    bound = np.outer(penalty.l1, alphas)
    idle = np.maximum((pull if penalty.positive else abs(pull)) - bound, 0)
    return (np.where(coefs == 0, idle, abs(pull - bound * np.sign(coefs))) / size).max() / (y.std() + 1e-300)


@settings(max_examples=150)
@given(seeds, st.sampled_from(LAYOUTS), st.sampled_from([1.0, 1.0, 0.5, 0.05]), st.booleans())
def test_elastic_net_is_optimal(seed, layout, ratio, positive):
    rng, x, y, weights = awkward(seed)
    products = products_of(x, y, layout, weights)
    factors = rng.choice([0, 1, 1, 1, 1, 2.5], x.shape[1]) if rng.random() < 0.3 else np.ones(x.shape[1])
    penalty = Penalty(ratio * factors, (1 - ratio) * factors, positive)
    alphas = (largest_alpha(products, penalty) or 1.0) * np.geomspace(1, 1e-4, rng.choice([2, 25]))
    coefs = elastic_net_path(products, penalty, alphas).coefs
    if products.yy > 0:
        assert breach(x, y, weights, penalty, alphas, coefs) < 1e-8
    assert not positive or (coefs >= 0).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("ratio", [1.0, 0.3])
@pytest.mark.parametrize("shape", [(80, 12), (30, 140)])
def test_elastic_net_agrees_with_scikit_learn(layout, ratio, shape):
    rng = np.random.default_rng(1)
    x = rng.normal(size=shape) + 3
    y = x[:, :4] @ [1, -2, 3, 0.5] + rng.normal(size=len(x))
    penalty = Penalty(np.full(shape[1], ratio), np.full(shape[1], 1 - ratio))
    ours = elastic_net_path(products_of(x, y, layout), penalty, np.array([0.05])).coefs[:, 0]
    theirs = linear_model.ElasticNet(0.05, l1_ratio=ratio, tol=1e-14, max_iter=10**6).fit(x, y)
    np.testing.assert_allclose(ours, theirs.coef_, rtol=1e-7, atol=1e-10)


@settings(max_examples=80)
@given(
    seeds, st.sampled_from(LAYOUTS), st.sampled_from([1.0, 0.3]), st.sampled_from([0.3, 0.01]), st.booleans()
)
def test_one_alpha_is_optimal_for_each_of_several_responses(seed, layout, ratio, share, positive):
    rng, x, y, weights = awkward(seed)
    y = np.column_stack([y, np.full(len(y), 0.1), rng.permutation(y)])
    products = products_of(x, y, layout, weights)
    penalty = Penalty(np.full(x.shape[1], ratio), np.full(x.shape[1], 1 - ratio), positive)
    alphas = np.array([share * largest_alpha(products.response(0), penalty) or 1.0])
    coefs = elastic_net_path(products, penalty, alphas).coefs
    assert not coefs[:, 1].any()
    for place in np.flatnonzero(products.yy):
        assert breach(x, y[:, place], weights, penalty, alphas, coefs[:, place]) < 1e-9


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("jobs", [set(), {"sparse"}])
def test_sparse_products_keep_their_digits_and_leave_the_matrix_alone(monkeypatch, layout, jobs):
    monkeypatch.setattr(products, "worth_compiling", lambda _, job: job in jobs)
    rng = np.random.default_rng(6)
    x, y = rng.random((40, 6)) * (rng.random((40, 6)) < 0.3), rng.normal(size=40)
    weights = rng.choice([0, 0.5, 2], 40)
    x[:, 1], x[:, 3], x[:, 4] = 1e9 + rng.normal(size=40), 0.1, np.arange(40) > 0
    whole = layout(x)
    # Every cell is stored as two halves.
    twice = layout((np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), 2 * whole.indptr), x.shape)
    centred = x - x[0]
    centred = (centred - np.average(centred, 0, weights)) * np.sqrt(weights)[:, None]
    for matrix in (whole, twice):
        stored, found = matrix.data.copy(), row_products(matrix, y, weights, True)
        np.testing.assert_allclose(found.as_matrix().xx, centred.T @ centred, atol=1e-13)
        np.testing.assert_allclose(found.kernel, centred @ centred.T, atol=1e-13)
        np.testing.assert_array_equal(matrix.data, stored)


def test_the_path_starts_where_the_first_column_is_about_to_enter():
    _, x, y, _ = awkward(3)
    products, penalty = products_of(x, y, "matrix"), Penalty(np.ones(x.shape[1]), np.zeros(x.shape[1]))
    coefs = elastic_net_path(products, penalty, largest_alpha(products, penalty) * np.array([1, 0.999])).coefs
    assert not coefs[:, 0].any() and coefs[:, 1].any()


@pytest.mark.parametrize("layout", ["rows", "sparse"])
@pytest.mark.parametrize("positive", [False, True])
def test_descent_takes_over_from_too_many_candidates(monkeypatch, layout, positive):
    monkeypatch.setattr(elastic_net, "_MOST_CANDIDATES", 10)
    rng = np.random.default_rng(2)
    x = rng.random((60, 200)) * (rng.random((60, 200)) < 0.2)
    y, weights = x[:, :9].sum(axis=1) + rng.normal(size=60), rng.random(60)
    penalty, alphas = Penalty(np.full(200, 0.9), np.full(200, 0.1), positive), np.array([0.03, 0.003])
    coefs = elastic_net_path(products_of(x, y, layout, weights), penalty, alphas).coefs
    assert breach(x, y, weights, penalty, alphas, coefs) < 1e-8


@given(seeds, st.sampled_from(LAYOUTS))
def test_non_negative_least_squares_matches_scipy(seed, layout):
    _, x, y, _ = awkward(seed)
    coef = non_negative(products_of(x, y, layout, intercept=False))
    best = optimize.nnls(x / (np.linalg.norm(x, axis=0) + 1e-300), y, maxiter=10**5)[1]
    assert (coef >= 0).all()
    assert np.linalg.norm(y - x @ coef) <= best + 1e-7 * np.linalg.norm(y)


@given(seeds, st.sampled_from(LAYOUTS), st.sampled_from([1, 9]), st.booleans())
def test_ridge_is_optimal(seed, layout, count, some_free):
    _, x, y, weights = awkward(seed)
    products = products_of(x, y, layout, weights)
    shares = products.lengths**2 * ((np.arange(x.shape[1]) > 1) | (not some_free))
    alphas = np.geomspace(1e-3, 1e3, count)
    coefs = ridge_path(products, shares, alphas)
    if products.yy > 0:
        assert breach(x, y, weights, Penalty(0 * shares, shares), alphas / weights.sum(), coefs) < 1e-8


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(40, 6), (10, 30)])
def test_no_penalty_gives_the_minimum_norm_solution(layout, shape):
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    x[:, 2] = 10 * x[:, 0] - x[:, 1]
    coefs = ridge_path(products_of(x, y, layout), np.ones(shape[1]), np.zeros(1))[..., 0]
    np.testing.assert_allclose(coefs, np.linalg.pinv(x - x.mean(0), 1e-12) @ (y - y.mean(0)), atol=1e-10)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("alpha", [0.0, 1e-4, 0.3])
@pytest.mark.parametrize("kind", ["wide", "dummies", "units"])
def test_large_sparse_ridge_iterates_to_the_shortest_answer(monkeypatch, kind, alpha, compiled):
    monkeypatch.setattr(sparse_ridge, "LARGEST_SPARSE_FACTOR", 5)
    monkeypatch.setattr(row_steps, "worth_compiling", lambda *_: compiled)
    rng = np.random.default_rng(5)
    x = rng.random((900, 70)) * (rng.random((900, 70)) < 0.2)
    dummies = np.hstack([np.eye(levels)[rng.integers(levels, size=900)] for levels in (250, 20, 2)])
    x = {
        "wide": x[:40],
        "dummies": np.hstack([dummies, 9 * x[:, :1]]),
        "units": x * np.geomspace(0.01, 100, 70),
    }[kind]
    y = rng.normal(size=len(x))
    left, values, right = np.linalg.svd(x - x.mean(0), full_matrices=False)
    expected = right.T @ ((values > 1e-9) * values / (values**2 + alpha + 1e-300) * (left.T @ (y - y.mean())))
    coef = ridge_path(products_of(x, y, "sparse"), np.ones(x.shape[1]), np.array([alpha]))[:, 0]
    np.testing.assert_allclose(coef, expected, atol=1e-10 * abs(expected).max(), rtol=0)


@settings(max_examples=100)
@given(seeds, st.sampled_from(["matrix", "rows"]))
def test_the_lasso_variant_of_lars_solves_the_lasso_all_along(seed, layout):
    _, x, y, weights = awkward(seed)
    products = products_of(x, y, layout, weights)
    scales = products.lengths
    knots = lars_path(products, scales, np.count_nonzero(weights) - 1, lasso=True)
    alphas = knots.alphas[0] * np.geomspace(1.1, 1e-5, 40)
    if products.yy > 0:
        assert breach(x, y, weights, Penalty(scales, 0 * scales), alphas, knots.at(alphas)) < 1e-7


@given(seeds)
def test_lars_keeps_the_active_correlations_equal_and_ends_at_least_squares(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 7)) + 2 * rng.normal(size=(30, 1))
    y = x @ rng.normal(size=7) + rng.normal(size=30)
    knots = lars_path(products_of(x, y, "matrix"), np.ones(7), 29)
    x, y = x - x.mean(0), y - y.mean()
    pulls = abs(x.T @ (y[:, None] - x @ knots.coefs)) / 30
    for step, alpha in enumerate(knots.alphas):
        np.testing.assert_allclose(pulls[list(knots.entered[: step + 1]), step], alpha, atol=1e-10)
        assert pulls[:, step].max() <= alpha + 1e-10
    np.testing.assert_allclose(knots.coefs[:, -1], np.linalg.lstsq(x, y)[0], rtol=1e-8)
