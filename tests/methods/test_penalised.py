"""ridge, lasso, elastic_net and lars, as users call them."""

import numpy as np
import polars as pl
import pytest
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fitline
from fitline import FitlineError

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
PEERS = {
    fitline.ridge: linear_model.Ridge,
    fitline.lasso: lambda alpha: linear_model.Lasso(alpha, **TIGHT),
    fitline.elastic_net: lambda alpha: linear_model.ElasticNet(alpha, **TIGHT),
}


def arrays(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    y = 5 + x[:, :3] @ [3, -2, 1] + rng.normal(size=rows)
    return x * rng.uniform(0.5, 4, columns) + 7, y, rng.uniform(0.2, 2, rows)


def standardised_peer(method, alpha, x, y, weights):
    model = make_pipeline(StandardScaler(), PEERS[method](alpha))
    return model.fit(x, y, **{f"{name}__sample_weight": weights for name in model.named_steps})


def test_the_intercept_is_not_penalised(twelve):
    fit = fitline.ridge("I(y + 1000) ~ x", twelve, alpha=1, standardize=False)
    assert fit["x"].estimate == pytest.approx(2.5625, rel=1e-12)


@pytest.mark.parametrize("unit", [1, 1e-8])
def test_the_lasso_does_not_depend_on_units_or_offsets(twelve, unit):
    data = twelve.with_columns(x=pl.col("x") + 2000, y=pl.col("y") * unit)
    fit = fitline.lasso("y ~ x + z", data, alpha=0.5 * unit, standardize=False)
    np.testing.assert_allclose(fit.coef[1:] / unit, [2.10185835, 1.24868513], rtol=1e-8)


@pytest.mark.parametrize("method", PEERS)
@pytest.mark.parametrize("shape", [(70, 8), (30, 90)])
def test_fits_agree_with_scikit_learn(method, shape):
    x, y, weights = arrays(*shape)
    for intercept in (True, False):
        fit = method(x - 7, y, alpha=0.2, standardize=False, weights=weights, intercept=intercept)
        peer = PEERS[method](0.2).set_params(fit_intercept=intercept).fit(x - 7, y, weights)
        np.testing.assert_allclose(
            fit.coef, [peer.intercept_] * intercept + [*peer.coef_], rtol=1e-7, atol=1e-9
        )
    expected = standardised_peer(method, 0.2, x, y, weights).predict(x + 1)
    np.testing.assert_allclose(method(x, y, alpha=0.2, weights=weights).predict(x + 1), expected, rtol=1e-7)


@pytest.mark.parametrize("method", PEERS)
@pytest.mark.parametrize("shape", [(70, 8), (30, 90)])
def test_cross_validation_equals_refitting_with_each_folds_own_scales(method, shape):
    x, y, weights = arrays(*shape)
    fit = method(x, y, alphas=[0.1, 1.0], folds=3, weights=weights)
    for fold, index in np.ndindex(3, 2):
        test = fit.row_folds() == fold
        peer = standardised_peer(method, fit.path.alphas[index], x[~test], y[~test], weights[~test])
        expected = np.average((y[test] - peer.predict(x[test])) ** 2, weights=weights[test])
        assert fit.validation.errors[fold, index] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("columns", [3, 90])
def test_polynomials_are_learned_from_the_training_rows_alone(columns):
    x, y, _ = arrays(40, columns)
    data, formula = pl.DataFrame(x, orient="row").with_columns(y=y), "y ~ . + poly(column_0, 3)"
    fit = fitline.ridge(formula, data, alphas=[5.0], folds=3)
    test = fit.row_folds() == 1
    errors = y[test] - fitline.ridge(formula, data.filter(~test), alpha=5).predict(data.filter(test))
    assert fit.validation.errors[1, 0] == pytest.approx(np.mean(errors**2), rel=1e-9)


def test_the_one_standard_error_rule():
    best, simple = (fitline.lasso("y ~ .", "example:diabetes", rule=rule) for rule in ("min", "1se"))
    mse, limit = best.validation.mse, (best.validation.mse + best.validation.std_error)[best.choice]
    assert best.choice == mse.argmin() and simple.alpha > best.alpha
    assert mse[simple.choice] <= limit < mse[: simple.choice].min()


@pytest.mark.parametrize("method", [fitline.lasso, fitline.ridge])
def test_the_choice_does_not_depend_on_units(method):
    x, y, _ = arrays(80, 6)
    units = 10.0 ** np.arange(-9, 9, 3)
    plain, scaled = method(x, y), method(x * units, y * 1e-7)
    np.testing.assert_allclose(scaled.coef[1:] * units * 1e7, plain.coef[1:], rtol=1e-8)


@pytest.mark.parametrize("method", [fitline.lasso, fitline.ridge])
def test_a_weak_term_survives_beside_an_overwhelming_one(method):
    x, _, _ = arrays(200, 3)
    y = 1e5 * x[:, 0] + x[:, 1] + np.random.default_rng(1).normal(size=200) / 10
    assert method(x, y).coef[2] == pytest.approx(1, abs=0.05)


def test_the_elastic_net_reaches_a_good_fit_for_a_large_response():
    x, y, _ = arrays(80, 6)
    assert fitline.elastic_net(x, y * 1e12).r_squared > 0.99 * fitline.ols(x, y).r_squared


def test_penalty_factors_scale_each_terms_penalty():
    x, y, _ = arrays(60, 4)
    factors = np.array([2, 0.5, 1, 3])
    fit = fitline.lasso(x, y, alpha=0.3, standardize=False, penalty_factors=factors)
    np.testing.assert_allclose(fit.coef[1:], PEERS[fitline.lasso](0.3).fit(x / factors, y).coef_ / factors)


@pytest.mark.parametrize("method", PEERS)
def test_an_unpenalised_factor_is_fitted_by_least_squares(twelve, method):
    fit = method("y ~ g + x + z", twelve, alpha=1e12, penalty_factors={"g": 0})
    np.testing.assert_allclose(fit.coef[:4], fitline.ols("y ~ g", twelve).coef, rtol=1e-8)


def test_positive_allows_no_negative_slope():
    x, y, _ = arrays(60, 5)
    fit = fitline.lasso(x, y, alpha=0.1, standardize=False, positive=True)
    np.testing.assert_allclose(fit.coef[1:], linear_model.Lasso(0.1, positive=True, **TIGHT).fit(x, y).coef_)


def test_frequency_weights_equal_repeated_rows(twelve):
    counts = np.arange(12) % 3 + 1
    for method in PEERS:
        counted = method("y ~ x + z", twelve, alpha=0.7, frequency_weights=counts)
        repeated = method("y ~ x + z", twelve[np.repeat(np.arange(12), counts)], alpha=0.7)
        np.testing.assert_allclose(counted.coef, repeated.coef)


def test_ridge_counts_its_effective_slopes():
    x, y, _ = arrays(20, 5)
    shares, centred = np.array([0, 1, 2, 1, 0.5]), x - x.mean(axis=0)
    hat = centred @ np.linalg.solve(centred.T @ centred + 7 * np.diag(shares), centred.T)
    fit = fitline.ridge(x, y, alpha=7, standardize=False, penalty_factors=shares)
    assert fit.path.df[fit.choice] == pytest.approx(hat.trace())


@pytest.mark.parametrize("method", [*PEERS, fitline.lars, fitline.best_subset])
def test_constants_are_left_out_and_reported(twelve, method):
    data = twelve.with_columns(c=0.1, k=7.3)
    fit = method("y ~ x + c + z", data)
    assert "c" not in fit.selected and "left out: c" in " ".join(fit.notes)
    flat = method("k ~ x + z", data)
    assert flat.selected == [] and flat.predict(data) == pytest.approx(7.3)


def test_a_wide_file_equals_its_frame(tmp_path):
    x, y, _ = arrays(25, 80)
    x[3, 5] = np.nan
    data = pl.DataFrame(x, orient="row", nan_to_null=True).with_columns(
        y=y, g=pl.Series(["a", "b"] * 12 + ["c"])
    )
    data.write_csv(tmp_path / "wide.csv")
    from_file, from_frame = (fitline.lasso("y ~ .", source) for source in (tmp_path / "wide.csv", data))
    np.testing.assert_allclose(from_file.coef, from_frame.coef)
    assert from_file.n_dropped == 1 and "g = c" in " ".join(from_file.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "from 0 up"),
        ({"alpha": float("nan")}, "from 0 up"),
        ({"alpha": [1, 2]}, "use alphas"),
        ({"alpha": 1, "folds": 5}, "not run"),
        ({"alpha": 1, "rule": "1se"}, "alpha is given"),
        ({"alphas": []}, "from 1 to"),
        ({"rule": "one"}, "1se"),
        ({"l1_ratio": 2}, "0 to 1"),
        ({"standardise": False}, "standardise"),
        ({"penalty_factors": {"bmj": 0}}, "bmi"),
        ({"penalty_factors": {"bmi": -1}}, "below 0"),
        ({"penalty_factors": [1, 2]}, "2 values for 10"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((FitlineError, TypeError), match=message):
        fitline.elastic_net("y ~ .", "example:diabetes", **options)


def test_lars_reproduces_the_paper():
    fit = fitline.lars("y ~ .", "example:diabetes")
    assert fit.entry_order == ["bmi", "s5", "bp", "s3", "sex", "s6", "s1", "s4", "s2", "age"]
    assert fit.l1_norms[-1] == pytest.approx(3460, abs=0.05)
    assert fit.choice == 7 and fit.cp[-1] == pytest.approx(11)
    np.testing.assert_allclose(fit.path.coefs[-1], fitline.ols("y ~ .", "example:diabetes").coef, rtol=1e-9)


def test_the_lasso_variant_matches_scikit_learn_and_drops_s3():
    data = fitline.example("diabetes")
    x, y = data.drop("y").to_numpy(), data["y"].to_numpy()
    fit = fitline.lars("y ~ .", data, method="lasso")
    alphas, _, coefs = linear_model.lars_path((x - x.mean(0)) / x.std(0), y - y.mean(), method="lasso")
    np.testing.assert_allclose(fit.path.alphas, alphas, atol=1e-9)
    np.testing.assert_allclose(fit.path.coefs[:, 1:], coefs.T / x.std(0), atol=1e-8)
    assert fit.steps()["change"].to_list()[-3:] == ["+ age", "- s3", "+ s3"]


def test_wide_lars_is_chosen_by_cross_validation():
    x, y, _ = arrays(40, 100)
    fit = fitline.lars(x, y, method="lasso")
    same = fitline.lasso(x, y, alphas=fit.path.alphas[:-1])
    np.testing.assert_allclose(fit.validation.mse[:-1], same.validation.mse, rtol=1e-7)
    with pytest.raises(FitlineError, match="more rows"):
        fitline.lars(x, y, criterion="cp")
