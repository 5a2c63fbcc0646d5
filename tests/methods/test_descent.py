import json

import numpy as np
import pytest
from exact import exact_fit
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline.data.examples import EXAMPLES


@pytest.mark.parametrize("name", [example.name for example in EXAMPLES])
def test_untuned_on_the_examples(name):
    data = fitline.example(name)
    *columns, y = data.to_numpy().T
    fit = fitline.ols(None, data, solver="gd")
    assert fit.coef == pytest.approx(exact_fit([np.ones(len(y)), *columns], y)[0], rel=1e-8)
    assert fit.descent.converged


def test_untuned_on_longley(shared_data):
    data = fitline.read(shared_data / "nist" / "Longley.csv")
    expected, _ = exact_fit([np.ones(16), *data.drop("y").to_numpy().T], data["y"].to_numpy())
    assert fitline.ols("y ~ .", data, solver="gd").coef == pytest.approx(expected, rel=1e-8)


@pytest.mark.filterwarnings("ignore:Aliased")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    ["y ~ 1", "y ~ x - 1", "y ~ g - 1", "y ~ x * h + z", "y ~ x + z + I(x + z)", "log(y) ~ I(x + 1.8e9)"],
)
def test_any_model_in_its_own_units(twelve, formula, weights):
    exact, fit = (fitline.ols(formula, twelve, weights=weights, solver=solver) for solver in ("exact", "gd"))
    assert fit.coef == pytest.approx(exact.coef, rel=1e-9, nan_ok=True)
    assert fit.predict(twelve) == pytest.approx(exact.predict(twelve), rel=1e-9)


@given(st.integers(0, 1000), st.integers(-30, 30), st.integers(-30, 30), st.sampled_from([0, 1e6]))
def test_units_and_offsets_need_no_tuning(seed, x_power, y_power, offset):
    random = np.random.default_rng(seed)
    x = random.normal(size=(30, 3))
    y = (x @ [1, -2, 3] + random.normal(size=30) + offset) * 10.0**y_power
    x = (x + offset) * [1, 10.0**x_power, 10.0**-x_power]
    assert fitline.ols(x, y, solver="gd").coef == pytest.approx(fitline.ols(x, y).coef, rel=1e-7, abs=0)


def test_a_given_rate_takes_the_textbook_steps(twelve):
    x, y = twelve.select("x", "z").to_numpy().astype(float), twelve["y"].to_numpy()
    design, coef = np.column_stack([np.ones(12), (x - x.mean(0)) / x.std(0)]), np.zeros(3)
    with pytest.warns(fitline.FitlineWarning, match="ran out of steps after 5"):
        fit = fitline.ols("y ~ x + z", twelve, solver="gd", learning_rate=0.1, max_steps=5)
    for step in range(6):
        fitted = design @ coef
        assert fit.descent.loss[step] == pytest.approx(np.mean((y - fitted) ** 2))
        assert fit.descent.coef[step, 0] + x @ fit.descent.coef[step, 1:] == pytest.approx(fitted)
        coef -= 0.1 * design.T @ (fitted - y) / 12
    assert fit.predict(twelve) == pytest.approx(fitted)
    assert fit.digits == 0
    assert "did not converge" in json.dumps(fit.to_dict()["notes"])
    assert fit.r_squared < 0.5


@pytest.mark.parametrize("rate", [0.01, 1, 1.9])
def test_any_stable_rate_converges(twelve, rate):
    fit = fitline.ols("y ~ I(100 * x)", twelve, solver="gd", learning_rate=rate)
    assert fit.coef[1] == pytest.approx(0.0258041958, rel=1e-8)
    assert fit.descent.steps < 5000


@pytest.mark.parametrize(("rate", "steps"), [(2.01, None), (10, None), (1e300, None), (2.5, 1)])
def test_divergence_is_an_error_that_names_a_safe_rate(twelve, rate, steps):
    with pytest.raises(fitline.FitlineError, match=r"diverged.*below 2,"):
        fitline.ols("y ~ x", twelve, solver="gd", learning_rate=rate, max_steps=steps)


def test_a_valley_too_flat_to_cross_is_not_passed_off_as_solved():
    random = np.random.default_rng(0)
    x, noise, y = random.normal(size=(3, 50))
    with pytest.warns(fitline.FitlineWarning, match="did not converge"):
        fit = fitline.ols(np.column_stack([x, x + 1e-9 * noise]), y, solver="gd", max_steps=2000)
    assert not fit.descent.converged


def test_a_constant_response(twelve):
    assert fitline.ols(twelve["x"], np.full(12, 3.0), solver="gd").coef == pytest.approx([3, 0], abs=1e-13)


def test_a_long_history_is_thinned_evenly():
    random = np.random.default_rng(0)
    with pytest.warns(fitline.FitlineWarning):
        fit = fitline.ols(
            random.normal(size=(300, 200)),
            random.normal(size=300),
            solver="gd",
            learning_rate=1e-4,
            max_steps=3001,
        )
    assert fit.descent.step.tolist() == [*range(0, 3001, 2), 3001]
    assert np.array_equal(fit.descent.coef[-1], fit.coef)


@pytest.mark.parametrize(
    "options", [{"learning_rate": 0}, {"learning_rate": np.nan}, {"max_steps": 0}, {"max_steps": 2.5}]
)
def test_bad_options(twelve, options):
    with pytest.raises(fitline.FitlineError, match="must be"):
        fitline.ols("y ~ x", twelve, solver="gd", **options)


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_an_unfinished_line_has_its_own_r_squared_and_no_inference(twelve, se, tmp_path):
    with pytest.warns(fitline.FitlineWarning, match="intervals hold only"):
        fit = fitline.ols("y ~ x", twelve, se=se, solver="gd", learning_rate=1e-4, max_steps=1000)
    x, y = np.array(twelve["x"]), np.array(twelve["y"])
    expected = 1 - np.mean((y - fit.coef[0] - fit.coef[1] * x) ** 2) / y.var()
    fit.save(tmp_path / "fit.json")
    for one in (fit, fitline.load(tmp_path / "fit.json")):
        assert one.r_squared == pytest.approx(expected) and expected < 0
        assert np.isnan([*one.se, *one.t_values, *one.p_values, one.f_statistic, one["x"].conf_low]).all()
        assert np.isnan(one.predict_interval({"x": [5]}).row(0)[1:]).all()
    page = fit.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "worse than guessing the mean" in page and "Error saved" not in page
    for refused in (lambda: fit.test("x = 0"), lambda: fit.calibrate(30)):
        with pytest.raises(fitline.FitlineError, match="did not reach"):
            refused()
