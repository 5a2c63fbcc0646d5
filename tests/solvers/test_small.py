"""Small fits turn to two kernels once they are repeated, and these give what NumPy does."""

from itertools import product

import numpy as np
import pytest

import fitline
from fitline.estimation import least_squares
from fitline.moments import small_sums, summarise
from fitline.solvers import exact, small_solve

FORMULAS = ["y ~ poly(a, 3) * g + C(whole) + b * c"]
FORMULAS += ["y ~ a", "y ~ 1", "y ~ a + b + c - 1", "y ~ a * b + g", "y ~ g + a - 1", "y ~ far + b + whole"]


def table(rows, noise=1.0):
    rng = np.random.default_rng(rows)
    data = {name: rng.normal(3, 1, rows) for name in "abc"}
    data |= {"g": rng.choice(list("pqr"), rows), "w": rng.uniform(0.1, 9, rows), "one": np.full(rows, 0.1)}
    data |= {"far": data["c"] + 1e7, "whole": rng.integers(9, size=rows), "sum": data["a"] + data["b"]}
    return data | {"y": data["a"] - 2 * data["b"] + noise * rng.normal(size=rows)}


@pytest.fixture
def both(monkeypatch):
    def fits(*arguments, **options):
        for compiled in (False, True):
            for module in (summarise, exact):
                monkeypatch.setattr(
                    module, "worth_compiling", lambda _, job, on=compiled: on and job == "small"
                )
            yield fitline.ols(*arguments, **options)

    return fits


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("rows", [101, 1024, 20_001])
@pytest.mark.parametrize("formula", FORMULAS)
def test_the_kernels_agree_with_numpy(formula, rows, weights, both):
    plain, compiled = both(formula, table(rows), weights=weights)
    assert np.allclose(compiled.coef, plain.coef, rtol=1e-11, atol=1e-11 * plain.se)
    assert np.allclose(compiled.vcov, plain.vcov, rtol=0, atol=1e-11 * np.outer(plain.se, plain.se))
    np.testing.assert_allclose(compiled.se, plain.se, rtol=1e-11)
    np.testing.assert_allclose(compiled.fitted, plain.fitted, rtol=0, atol=1e-10)
    assert compiled.ranges == plain.ranges
    moments, slots = compiled._model.estimate.moments, compiled._model.design.slots
    if not moments.precision:
        ours = small_solve.small_solution(moments, slots, False)
        expected = exact.solve(moments, slots, False, kept=slots >= 0)
        assert ours.error == pytest.approx(expected.error, rel=1e-3, abs=0)
        assert np.array_equal(ours.scale, expected.scale)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("noise", [1e-1, 1e-2, 1e-3])
@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ a + b + c - 1"])
def test_a_close_fit_takes_a_pilot_and_no_more_bits(formula, noise, weights, both, monkeypatch):
    data = table(2003, noise)
    fits = list(both(formula, data, weights=weights))
    monkeypatch.setattr(least_squares, "first_precision", lambda _: 3)
    precise = fitline.ols(formula, data, weights=weights)
    for fit in fits:
        estimate = fit._model.estimate
        assert estimate.moments.precision == 0 or noise < 1e-2
        bound = estimate.solution.error
        assert (np.abs(fit.coef - precise.coef) <= bound * np.maximum(np.abs(fit.coef), fit.se)).all()
        np.testing.assert_allclose(fit.se, precise.se, rtol=bound)
        np.testing.assert_allclose(fit.anova()[:, 2], precise.anova()[:, 2], rtol=1e-8)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(
    ("formula", "noise"), [("y ~ a + b + sum", 1), ("y ~ a + one", 1), ("y ~ a + b", 0), ("y ~ a + b", 1e-9)]
)
def test_doubtful_fits_are_left_to_the_general_solver(formula, noise, both):
    plain, compiled = both(formula, table(500, noise))
    assert (compiled.aliased, compiled.notes) == (plain.aliased, plain.notes)
    np.testing.assert_allclose(compiled.coef, plain.coef, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("row", [0, 100, 202])
def test_a_gap_or_an_infinity_in_any_row_is_met(row, both):
    data = table(203)
    data["a"][row] = np.nan
    assert [fit.n for fit in both("y ~ a + b", data)] == [202, 202]
    data["a"][row] = np.inf
    with pytest.raises(fitline.FitlineError, match=f"infinite in row {row}"):
        fitline.ols("y ~ a + b", data)


def test_one_compilation_serves_every_layout(both):
    X, y = np.random.default_rng(0).normal(size=(700, 19)), np.arange(700)
    X.flags.writeable = False
    layouts = X, np.asfortranarray(X), X[:, ::2], X[::-1, 8::-1], X[:, :8], X.astype(np.float32), X > 0
    for matrix, weights in product(layouts, (None, y + 1, y)):
        plain, compiled = both(matrix, y, weights=weights)
        assert np.allclose(compiled.coef, plain.coef, rtol=0, atol=1e-11 * plain.se)
        assert compiled.ranges == plain.ranges
    assert len(small_solve._solve._by_kinds) == len(small_sums._small_sums._by_kinds) == 1


def test_a_nearly_constant_column_is_no_constant(both):
    for seed in range(20):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 300))
        X, y = np.column_stack([1e8 + a, b]), 100 + b + noise
        for fit in both(X, y, intercept=False):
            assert fit.r_squared == pytest.approx(1 - fit.residuals @ fit.residuals / (y @ y), abs=1e-9)


def test_counts_beyond_64_bits(both):
    plain, compiled = both("y ~ a", table(200) | {"count": np.full(200, 1e18)}, frequency_weights="count")
    np.testing.assert_allclose(compiled.se, plain.se, rtol=1e-11)
