"""Designs whose columns are in very different, or very large, units."""

import numpy as np
import pytest
from scipy import sparse

from fitline.estimators import LinearRegression, Ridge, RidgeCV

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


def words_and_a_price(price):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 90)) * (rng.random((30, 90)) < 0.2)
    y = X @ rng.normal(size=90) + rng.normal(size=30)
    X[:, 40] = price * rng.uniform(1, 2, 30)
    return X, y


def ridge_by_qr(X, y, alpha):
    centred = X - X.mean(axis=0)
    q, r = np.linalg.qr(np.vstack([centred, np.sqrt(alpha) * np.eye(X.shape[1])]))
    return np.linalg.solve(r, q[: len(y)].T @ (y - y.mean()))


@LAYOUTS
@pytest.mark.parametrize("price", [1e5, 1e9])
def test_one_long_column_does_not_drown_the_others(layout, price):
    X, y = words_and_a_price(price)
    lengths = X.std(axis=0)
    found = Ridge().fit(layout(X), y).coef_
    np.testing.assert_allclose(found * lengths, ridge_by_qr(X, y, 1.0) * lengths, atol=1e-15 * price)


@LAYOUTS
@pytest.mark.parametrize(("price", "unit"), [(1e9, 1.0), (1.0, 1e-9)])
def test_left_out_errors_are_those_of_refits(layout, price, unit):
    X, y = words_and_a_price(price)
    errors = []
    for row, others in enumerate(~np.eye(30, dtype=bool)):
        coef = ridge_by_qr(X[others], y[others], 1.0)
        errors.append(y[row] - y[others].mean() - (X[row] - X[others].mean(axis=0)) @ coef)
    found = RidgeCV(alphas=[unit**2]).fit(layout(X * unit), y).best_score_
    assert -found == pytest.approx(np.mean(np.square(errors)), rel=1e-7)


def test_the_shortest_solution_is_found_in_any_units():
    X, y = np.random.default_rng(0).normal(size=(3, 9)), [1.0, 2.0, 4.0]
    shortest = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y
    found = LinearRegression().fit(np.column_stack([X * 1e18, np.full(3, 0.5)]), y).coef_
    np.testing.assert_allclose(found * 1e18, [*shortest, 0.0], atol=1e-12)


def test_conjugate_gradients_take_a_huge_response():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((700, 400), density=0.01, rng=rng, format="csr"), rng.normal(size=700)
    found = Ridge().fit(X, y * 1e90).coef_
    np.testing.assert_allclose(found / 1e90, ridge_by_qr(X.toarray(), y, 1.0), atol=1e-10)
