"""Many columns, in every layout, on the compiled route."""

import numpy as np
import pytest
from exact import correct_digits, exact_fit

import fitline
from fitline.fitting.frame import model_frame
from fitline.formula.block import Block
from fitline.moments import cells, summarise
from fitline.moments.kernel import compiled_sums, response_products
from fitline.moments.moments import Origin
from fitline.solvers.exact import solve
from fitline.solvers.factor_kernel import compiled_inverse_factor
from fitline.solvers.orthonormal import Aliased, refined_orthonormal

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "float32": lambda X: X.astype(np.float32),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [2, 8, 9, 17, 203, 391])
@pytest.mark.parametrize("precision", [0, 1])
def test_sums_of_whole_numbers_are_exact(layout, columns, precision):
    rng = np.random.default_rng(columns)
    X = rng.integers(-99, 99, (700, columns)).astype(float)
    rows, roots = np.flatnonzero(rng.random(700) < 0.8), rng.integers(1, 4, 700).astype(float)
    origin = Origin(*np.pad(rng.integers(-9, 9, (2, columns)), ((0, 0), (1, 0))).astype(float))
    origin.pilot[-1] = 0
    values = np.column_stack([np.ones(700), X]) - origin.shift
    values[:, -1] -= values @ origin.pilot
    strips = [LAYOUTS[layout](X).T]
    for block, counted, raw in (
        (Block(strips, 700), values, X),
        (Block(strips, 700, rows, weights=roots**2), (values * roots[:, None])[rows], X[rows]),
    ):
        sums, expected = compiled_sums(block, origin, precision), counted.T @ counted
        assert np.array_equal(sums.products.sum(axis=0), expected)
        assert np.array_equal([sums.lowest[1:], sums.highest[1:]], [raw.min(axis=0), raw.max(axis=0)])
        assert np.array_equal(response_products(block, origin), expected[-1])


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("case", ["plain", "no intercept", "weights", "gaps", "aliased"])
def test_a_pilot_that_waits_keeps_the_digits(case, monkeypatch):
    monkeypatch.setattr(summarise, "worth_compiling", lambda *_: True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 90)) + (case != "no intercept") * rng.uniform(-1e3, 1e3, 90)
    y = X @ rng.normal(size=90) + 1e-2 * rng.normal(size=1500)
    options = {
        "intercept": case != "no intercept",
        "weights": rng.random(1500) if case == "weights" else None,
    }
    if case == "gaps":
        X[::7, 3] = np.nan
    if case == "aliased":
        X[:, 5], y = X[:, 2], y - X[:, 5] * np.linalg.lstsq(X, y)[0][5]
    fit = fitline.ols(X, y, **options)
    moments = fit._model.estimate.moments
    assert moments.precision == 0
    assert moments.origin.pilot.any()
    monkeypatch.setattr("fitline.estimation.least_squares.likely_precision", lambda _: 3)
    exact = fitline.ols(X, y, **options)
    errors = np.abs([(fit.coef - exact.coef) / np.maximum(abs(exact.coef), exact.se), fit.se / exact.se - 1])
    assert np.array_equal(np.isnan(fit.coef), np.isnan(exact.coef))
    assert -np.log10(np.nanmax(errors)) >= fit.digits >= 11
    assert fit.r_squared == pytest.approx(exact.r_squared, rel=1e-12)


@pytest.mark.parametrize("route", ["numpy", "compiled"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("precision", [0, 1, 3])
@pytest.mark.parametrize("factors", [2, 24])
def test_sums_by_level_are_those_of_dummies(route, weighted, precision, factors, monkeypatch):
    monkeypatch.setattr(cells, "worth_compiling", lambda *_: route == "compiled")
    rng = np.random.default_rng(factors)
    data = {f"f{k}": rng.integers(2 + k % 7, size=2500) for k in range(factors)}
    terms = [f"C({name})" for name in data]
    data |= {name: rng.integers(70, size=2500) for name in "gxy"} | {"w": rng.integers(1, 4, 2500) ** 2}
    formula = f"y ~ 0 + x + {' + '.join(terms)} + C(f1):x + C(g) + C(g):x"
    sample = model_frame(formula, data, weights="w" if weighted else None).sample()
    block = sample.plan(0).block(sample.table.sample(sample.wanted, 2500))[0]
    slots = np.arange(sample.design.slot_count)
    columns = block.expanded(np.zeros(3), len(slots))[0]
    moments = sample.moments(precision, Origin(np.zeros(3), np.zeros(3)))
    assert np.array_equal(moments.among(slots).sum(axis=0), columns * block.row_weights() @ columns.T)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("route", ["numpy", "compiled"])
@pytest.mark.parametrize(("least", "weighted"), [(1e-2, True), (1e-4, False), (1e-4, True)])
def test_a_mix_of_all_the_columns_can_stand_in_for_the_least_of_them(least, weighted, route, monkeypatch):
    monkeypatch.setattr(summarise, "worth_compiling", lambda *_: route == "compiled")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 70)) + rng.uniform(-100, 100, 70)
    recipes = rng.uniform(0.5, 2, (2, 68))
    recipes[0, 3] = least
    X[:, 68:] = X[:, :68] @ recipes.T
    y, weights = X @ rng.normal(size=70) + rng.normal(size=2000), rng.random(2000) if weighted else None
    fit = fitline.ols(X, y, weights=weights)
    moments = fit._model.estimate.moments
    assert fit.aliased == ["x69", "x70"]
    assert moments.precision == 0
    for dropped in ([3, 69], [3, 40]):
        swapped = solve(moments, np.delete(np.arange(71), np.add(dropped, 1)))
        own = fitline.ols(np.delete(X, dropped, axis=1), y, weights=weights)
        se = np.sqrt(swapped.unit_variances * swapped.residual_squares / own.df_residual)
        errors = [(swapped.coef - own.coef) / np.maximum(abs(own.coef), own.se), se / own.se - 1]
        assert np.abs(errors).max() < 1e-9


@pytest.mark.parametrize("size", [1, 4, 5, 31, 32, 70, 137])
def test_the_compiled_factor_is_lapacks(size):
    X = np.random.default_rng(size).normal(size=(2 * size + 3, size)) * np.geomspace(1e-30, 1e30, size)
    products, lengths = X.T @ X, np.linalg.norm(X, axis=0)[:, None]
    expected = np.linalg.inv(np.linalg.cholesky(products / lengths / lengths.T).T)
    np.testing.assert_allclose(compiled_inverse_factor(products) * lengths, expected, rtol=0, atol=1e-13)
    products[-1, -1] *= -1
    with pytest.raises(np.linalg.LinAlgError):
        compiled_inverse_factor(products)


@pytest.mark.parametrize("noise", [3e-2, 1e-2, 3e-3, 1e-3])
def test_the_error_of_a_close_wide_fit_is_not_understated(noise, monkeypatch):
    monkeypatch.setattr(summarise, "worth_compiling", lambda *_: True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 130))
    y = X @ rng.normal(size=130) + noise * rng.normal(size=2300)
    fit = fitline.ols(X, y)
    monkeypatch.setattr("fitline.estimation.least_squares.likely_precision", lambda _: 2)
    exact = fitline.ols(X, y)
    errors = np.abs(fit.coef - exact.coef) / np.maximum(abs(exact.coef), exact.se)
    assert errors.max() <= fit._model.estimate.solution.error <= 1e-11


@pytest.mark.parametrize("route", ["numpy", "compiled"])
def test_slopes_by_level_keep_their_digits_far_from_zero(route, monkeypatch):
    monkeypatch.setattr(cells, "worth_compiling", lambda *_: route == "compiled")
    rng = np.random.default_rng(0)
    x, g = 2e4 + rng.normal(size=130), rng.integers(2, size=130)
    y = x + g + rng.normal(size=130)
    fit = fitline.ols("y ~ x * C(g)", {"x": x, "g": g, "y": y})
    assert correct_digits(fit, *exact_fit([np.ones(130), x, g, x * g], y)) >= fit.digits >= 11


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(("columns", "least"), [(8, 0.1), (70, 0.01), (70, 1e-4)])
def test_a_close_fit_keeps_its_residuals_when_a_mix_stands_in(columns, least):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1500, columns))
    X[:, -1] = least * X[:, 0] + X[:, 1:-1].sum(axis=1)
    y = X[:, :-1].sum(axis=1) + 0.003 * rng.normal(size=1500)
    moments = fitline.ols(X, y)._model.estimate.moments
    swapped = solve(moments, np.delete(np.arange(columns + 1), 1))
    own = fitline.ols(X[:, 1:], y)
    assert swapped.residual_squares == pytest.approx(own.sigma**2 * own.df_residual, rel=3e-11, abs=0)


@pytest.mark.parametrize("size", [5, 70])
def test_a_column_of_which_rounding_left_less_than_nothing_is_aliased(size):
    products = np.eye(size)
    products[1:3, 1:3] = [[1, 1], [1, 0.98]]
    with pytest.raises(Aliased) as raised:
        refined_orthonormal(products[None], np.full(size, 0.05), np.full(size, 1e-15), 1, True)
    assert raised.value.places.tolist() == [2]
