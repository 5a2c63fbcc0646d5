import json
import math
from fractions import Fraction

import numpy as np
import pytest
from exact import correct_digits, exact_fit
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline.moments import summarise

pytestmark = pytest.mark.filterwarnings("error::fitline.FitlineWarning")

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


@pytest.fixture(params=["numpy", "compiled"])
def route(request, monkeypatch):
    monkeypatch.setattr(summarise, "_SMALL_CELLS", 10_000)
    monkeypatch.setattr(summarise, "worth_compiling", lambda *_: request.param == "compiled")


@pytest.mark.parametrize("name", NIST)
def test_nist_has_13_digits(name, shared_data):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    model = certified["model"]
    degree = model.get("polynomial_degree") or 1
    right = f"poly(x, {degree}, raw=True)" if degree > 1 else " + ".join(model["columns"])
    fit = fitline.ols(
        f"y ~ {right}{'' if model['intercept'] else ' - 1'}", shared_data / "nist" / certified["file"]
    )
    for found, texts in ((fit.coef, certified["coefficients"]), (fit.se, certified["standard_deviations"])):
        expected = np.array([float(text) for text in texts])
        assert (np.abs(found - expected) <= 1e-13 * np.where(expected == 0, 1, np.abs(expected))).all()
    assert fit.r_squared == pytest.approx(float(certified["r_squared"]), rel=1e-13)


def hard_design(kind, n, rng):
    X = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1))
    slopes, noise = np.array([1.5, 0.0, -2.0]), 1.0
    match kind:
        case "mixed units":
            X *= [1e-30, 1, 1e25]
            slopes /= [1e-30, 1, 1e25]
        case "offsets":
            X += [1.8e12, -1e9, 2000]
        case "twins":
            X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
        case "closest twins":
            X[:, 1] = X[:, 0] + 1e-13 * X[:, 1]
        case "twins far out":
            X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
            X += 1e6
        case "good fit":
            noise = 1e-3
        case "near-perfect":
            noise = 1e-11
        case "perfect but for rounding":
            noise = 0.0
        case "float32":
            X = (X + 1000).astype(np.float32)
        case "jump":
            X[n // 50 :] += 1e9
        case "cycle":
            X = np.arange(n)[:, None] % [2, 8, 7] * 0.1 + 0.7
            noise = 0.01
        case "steps":
            X = (
                np.column_stack([np.roll(np.arange(n) * 3 // n, lag) for lag in (0, n // 600 + 1, n // 30)])
                * 0.1
                + 0.7
            )
            noise = 0.01
        case "outlier":
            X[n // 3] *= 1e10
    return X, X @ slopes + noise * rng.normal(size=n)


KINDS = [
    "plain", "mixed units", "offsets", "twins", "closest twins", "twins far out", "good fit", "near-perfect",
    "perfect but for rounding", "float32", "jump", "cycle", "steps", "outlier",
]  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n", "weighted", "intercept"), [(300, False, True), (20_000, False, True), (9000, True, False)]
)
def test_hard_designs_have_11_digits(kind, n, weighted, intercept, route):
    rng = np.random.default_rng(n)
    X, y = hard_design(kind, n, rng)
    weights = rng.lognormal(size=n) if weighted else None
    fit = fitline.ols(X, y, weights=weights, intercept=intercept)
    columns = [np.ones(n)] * intercept + list(X.T)
    assert correct_digits(fit, *exact_fit(columns, y, weights)) >= fit.digits >= 11


@pytest.mark.parametrize("kind", ["plain", "offsets", "twins", "near-perfect"])
@pytest.mark.parametrize("levels", [3, 70])
def test_factors_keep_their_digits(kind, levels):
    rng = np.random.default_rng(levels)
    X, y = hard_design(kind, 280, rng)
    g = np.arange(280) % levels
    data = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "g": g, "y": y + 3.0 * g}
    fit = fitline.ols("y ~ C(g) + a + b + c", data)
    columns = [np.ones(280), *((g == level) * 1 for level in range(1, levels)), *X.T]
    assert correct_digits(fit, *exact_fit(columns, data["y"])) >= fit.digits >= 11


@pytest.mark.parametrize("n", [200, 12_000])
def test_computed_columns_keep_their_low_bits(n, route):
    rng = np.random.default_rng(1)
    x, z, g = 2000 + rng.normal(size=n), 1e6 + rng.normal(size=n), np.arange(n) % 2
    y = x + z + rng.normal(size=n)
    fit = fitline.ols("y ~ x * z + x^2 + I(x**3) + C(g) + C(g):z", {"x": x, "z": z, "g": g, "y": y})
    a, b = (np.array([Fraction(value) for value in column], dtype=object) for column in (x, z))
    columns = [np.ones(n), a, b, a**2, a**3, g, a * b, b * g.astype(object)]
    assert correct_digits(fit, *exact_fit(columns, y)) >= fit.digits >= 11


@given(
    st.integers(0, 2**32),
    st.integers(8, 150),
    st.integers(0, 7),
    st.integers(0, 6),
    st.integers(-12, 2),
    st.booleans(),
)
def test_digits_never_overclaims(seed, n, closeness, offset, noise, intercept):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 1)) + 10.0**-closeness * rng.normal(size=(n, 3)) + 10.0**offset * rng.random(3)
    X *= 10.0 ** rng.integers(-8, 8, 3)
    y = X @ (rng.normal(size=3) / X.std(axis=0)) + 10.0**noise * rng.normal(size=n)
    fit = fitline.ols(X, y, intercept=intercept)
    assert correct_digits(fit, *exact_fit([np.ones(n)] * intercept + list(X.T), y)) >= fit.digits >= 11


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [30, 20_000])
def test_a_difference_of_large_columns_is_aliased(dtype, n, route):
    rng = np.random.default_rng(0)
    a, b = 1e4 + rng.normal(size=(2, n))
    X = np.column_stack([a, b, a - b, rng.normal(size=n)]).astype(dtype)
    y = rng.normal(size=n)
    with pytest.warns(fitline.FitlineWarning, match="x3"):
        fit = fitline.ols(X, y)
    assert fit.aliased == ["x3"]
    assert np.delete(fit.coef, 3) == pytest.approx(fitline.ols(X[:, [0, 1, 3]], y).coef, rel=1e-9)


def test_many_copies_and_constants_are_aliased():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(500, 40))
    X = np.column_stack([base, np.full(500, 0.1), base @ rng.normal(size=(40, 60)), rng.normal(size=500)])
    with pytest.warns(fitline.FitlineWarning):
        fit = fitline.ols(X, rng.normal(size=500))
    assert fit.aliased == [f"x{k}" for k in range(41, 102)]


def test_predictions_of_an_ill_conditioned_polynomial(shared_data):
    data = fitline.read(shared_data / "nist" / "Filip.csv")
    raw, orthogonal = (fitline.ols(f"y ~ poly(x, 10, raw={flag})", data) for flag in (True, False))
    assert raw.predict_interval(data).to_numpy() == pytest.approx(
        orthogonal.predict_interval(data).to_numpy(), rel=1e-11
    )
    assert math.isclose(raw.sigma, orthogonal.sigma, rel_tol=1e-11)


def test_orthogonal_polynomials_keep_a_near_perfect_fit():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    data = {"x": x, "y": x**3 + 1e-11 * noise}
    raw, orthogonal = (fitline.ols(f"y ~ poly(x, 3, raw={flag})", data) for flag in (True, False))
    assert orthogonal.sigma == pytest.approx(raw.sigma, rel=1e-12, abs=0)


def test_an_updated_polynomial_keeps_a_near_perfect_fit():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    x.sort()
    y = 5 + x**3 + 1e-10 * noise
    fit = fitline.ols("y ~ poly(x, 3)", {"x": x[:50], "y": y[:50]}).update({"x": x[50:], "y": y[50:]})
    whole = fitline.ols("y ~ poly(x, 3)", {"x": x, "y": y})
    assert correct_digits(fit, whole.coef, whole.se) >= 11


def test_a_line_through_the_origin_has_an_intercept_of_zero():
    random = np.random.default_rng(0)
    for _ in range(30):
        x = random.choice(100, random.integers(3, 30), replace=False)
        assert fitline.ols(x, 3 * x).coef[0] == 0
    assert fitline.ols([1, 2, 3, 4], [2, 4, 5, 8]).equation == "y = 0 + 1.9 x1"
    assert fitline.ols([0, 1, 2], [2.0**-50, 1 + 2.0**-50, 2 + 2.0**-50]).coef[0] == pytest.approx(
        2.0**-50, abs=0, rel=1e-6
    )


def test_the_residuals_of_an_all_but_perfect_fit_keep_their_digits():
    x, errors = np.random.default_rng(0).normal(size=(2, 300))
    y = 0.3 * x + 1e-15 * errors
    exact_x, exact_y = (np.array(list(map(Fraction, column))) for column in (x, y))
    expected = (exact_y - exact_x * (exact_x @ exact_y / (exact_x @ exact_x))).astype(float)
    assert np.abs(fitline.ols(x, y, intercept=False).residuals - expected).max() < 1e-29
