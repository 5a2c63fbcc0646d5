"""Whatever makes sense for a method works for it, and agrees with doing it by hand."""

import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner

import fitline
from fitline.cli import main

FORMULA = "y ~ x + z + g"
METHODS = {
    "ols": fitline.ols,
    "descent": lambda *args, **options: fitline.ols(*args, solver="gd", **options),
    "ridge": lambda *args, **options: fitline.ridge(*args, alpha=20, **options),
    "lasso": lambda *args, **options: fitline.lasso(*args, alpha=0.2, **options),
    "elastic_net": fitline.elastic_net,
    "lars": fitline.lars,
    "best_subset": fitline.best_subset,
    "cross_validate": fitline.cross_validate,
}


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 240
    x, z, g = random.normal(5, 1, n), random.normal(size=n), random.choice(list("abc"), n)
    y = 2 * x + 3 * (g == "b") + random.normal(size=n)
    z[::31] = np.nan
    columns = {"x": x, "z": z, "g": g, "site": np.arange(n) % 3, "w": random.uniform(1, 3, n), "y": y}
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


def test_fitted_values_and_residuals(method, data):
    fit, used = method(FORMULA, data, weights="w"), data["z"].is_not_null().to_numpy()
    assert fit.fitted.dtype == fit.residuals.dtype == np.float64
    assert (np.isnan(fit.fitted) == ~used).all() and (np.isnan(fit.residuals) == ~used).all()
    np.testing.assert_allclose(fit.fitted[used], fit.predict(data)[used])
    np.testing.assert_allclose((fit.fitted + fit.residuals)[used], data["y"].to_numpy()[used])
    rmse = np.sqrt(np.average(fit.residuals[used] ** 2, weights=data["w"].to_numpy()[used]))
    assert getattr(fit, "training_rmse", fit.rmse) == pytest.approx(rmse)
    assert fit.summary() == str(fit) == repr(fit.summary())


def test_changed_rows_are_refused(method, data):
    columns = {name: data[name].to_numpy().copy() for name in data.columns}
    fit = method(FORMULA, columns)
    columns["y"][1] += 5
    with pytest.raises(fitline.FitlineError, match="has changed"):
        _ = fit.residuals


def test_a_hold_out_test_never_sees_its_rows(method, data):
    fit, alone = method(FORMULA, data, test_size=0.25, shuffle=False), method(FORMULA, data[:180])
    np.testing.assert_allclose(fit.coef, alone.coef, atol=1e-9)
    test = data[180:].drop_nulls()
    errors = test["y"].to_numpy() - alone.predict(test)
    assert fit.holdout.test.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert np.isnan(fit.residuals[180:]).all()


def test_groups_equal_separate_fits_and_predict_and_save(method, data, tmp_path):
    fits = method(FORMULA, data, by="site")
    fits.save(tmp_path / "groups.json")
    expected, residuals = np.empty(len(data)), np.empty(len(data))
    for place, site in enumerate(fits):
        rows, alone = data["site"].to_numpy() == site, method(FORMULA, data.filter(site=site))
        expected[rows], residuals[rows] = alone.predict(data.filter(site=site)), alone.residuals
        np.testing.assert_allclose(fits.coef[place, [fits.terms.index(t) for t in alone.terms]], alone.coef)
    np.testing.assert_allclose(fits.residuals, residuals)
    for copy in (fits, fitline.load(tmp_path / "groups.json"), pickle.loads(pickle.dumps(fits))):
        np.testing.assert_allclose(copy.predict(data), expected)
        assert str(copy) == str(fits)
    assert len(fits.plot().axes) == 3 and "Observations" in str(fitline.table(fits))


def test_cross_validation_repeats_the_whole_method(method, data):
    result, errors = method(FORMULA, data).cross_validate("site"), []
    for site in range(3):
        test = data.filter(site=site).drop_nulls()
        # A row's own fold depends on its position, so the other sites' rows keep theirs.
        training = data.with_columns(pl.when(pl.col("site") != site).then("y"))
        errors += list(test["y"].to_numpy() - method(FORMULA, training).predict(test))
    assert result.mse == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("name", ["lasso", "best_subset", "cross_validate"])
def test_plots_of_a_method_without_errors(name, data):
    fit = METHODS[name](FORMULA, data)
    for kind in ("fit", "residuals", "qq", "scale-location", "diagnostics", "coefficients", "effects"):
        assert fit.plot(kind).axes[0].has_data()
    drawn = fit.plot("residuals").axes[0].collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, fit.residuals[~np.isnan(fit.residuals)])


@pytest.mark.parametrize(("name", "suffix"), [("lars", "html"), ("best_subset", "md"), ("lasso", "xlsx")])
def test_the_report_of_a_method_without_errors(name, suffix, data, tmp_path):
    path = METHODS[name](FORMULA, data).report(tmp_path / f"report.{suffix}")
    text = "" if suffix == "xlsx" else path.read_text("utf-8")
    assert suffix == "xlsx" or all(
        part in text for part in ("There are no standard errors", "on unseen rows", f"fitline.{name}(")
    )
    assert ") has no" not in text and path.stat().st_size > 3000


@pytest.mark.parametrize("ask", ["se", "p_values", "vcov", "sigma", "press", "anova()", "check()", "vif()"])
def test_what_makes_no_sense_is_refused_with_the_reason(ask, data):
    fit = fitline.lasso(FORMULA, data)
    with pytest.raises(
        fitline.FitlineError, match=r"\(lasso\) has no .*: (the same rows chose|it is defined for)"
    ):
        getattr(fit, ask.removesuffix("()"))()


def test_r_squared_means_the_same_everywhere(data):
    formula, far = "y ~ g + x - 1", data.with_columns(pl.col("y") + 100)
    expected = smf.ols("y ~ g + x", far.to_pandas()).fit().rsquared
    for fit in (
        fitline.ols(formula, far),
        fitline.cross_validate(formula, far),
        fitline.ridge(formula, far, alpha=0),
    ):
        assert fit.r_squared == pytest.approx(expected)


@pytest.mark.parametrize(("se", "theirs"), [("classical", "nonrobust"), ("hc3", "HC3")])
def test_vcov_equals_that_of_statsmodels(se, theirs, data):
    fit = fitline.ols("y ~ g + x + z", data, weights="w", se=se)
    expected = smf.wls("y ~ g + x + z", (frame := data.drop_nulls().to_pandas()), weights=frame["w"])
    np.testing.assert_allclose(fit.vcov, expected.fit(cov_type=theirs).cov_params(), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_vcov_is_nan_for_an_aliased_term_alone(data):
    vcov = fitline.ols("y ~ x + I(2 * x) + z", data).vcov
    assert np.isnan(vcov[2]).all() and np.isnan(vcov[:, 2]).all() and np.isnan(vcov).sum() == 7


def test_a_term_is_found_in_either_order_everywhere(data):
    fit = fitline.ols("y ~ x * z", data)
    assert fit["z:x"] == fit["x : z"] and fit["z:x"].term == "x:z"
    assert fit.test("z:x").p_value == pytest.approx(fit["x:z"].p_value)
    assert "x:z" in fitline.best_subset("y ~ x * z", data, keep="z:x").selected


def test_a_table_says_what_each_model_is(data):
    text = str(fitline.table([fitline.best_subset(FORMULA, data), fitline.lasso(FORMULA, data)]))
    assert "subset search, and so without standard errors: (1)." in text
    assert "Penalised, and so without standard errors: (2)." in text


@pytest.mark.parametrize(("theirs", "ours"), [("params", "coef"), ("coef_", "coef"), ("resid", "residuals")])
def test_a_peer_s_name_gets_ours(theirs, ours, data):
    with pytest.raises(AttributeError, match=f"Here it is {ours}"):
        getattr(fitline.ols(FORMULA, data), theirs)


@pytest.mark.parametrize(("theirs", "ours"), [("cov_type", "se="), ("random_state", "seed=")])
def test_a_peer_s_option_gets_ours(theirs, ours, data):
    with pytest.raises(fitline.FitlineError, match=f"Here it is {ours}"):
        fitline.ols(FORMULA, data, **{theirs: 1})


def test_a_row_of_an_unknown_group_is_named(data):
    fits = fitline.ols("y ~ x", data, by="site")
    assert np.isnan(fits.predict({"site": [None, 1], "x": [1, None]})).all()
    with pytest.raises(fitline.FitlineError, match=r"group '7' in row 1 .* was not among those fitted"):
        fits.predict({"site": [1, 7], "x": [1, 2]})


def test_groups_predict_with_intervals_and_at_the_command_line(data, tmp_path):
    data.write_csv(rows := str(tmp_path / "rows.csv"))
    model, fits = str(tmp_path / "model.json"), fitline.ols("y ~ x", data, by="site")
    expected = fits[1].predict_interval(data[1:2])
    np.testing.assert_allclose(fits.predict_interval(data)[1:2], expected)
    assert CliRunner().invoke(main, ["fit", rows, "y ~ x", "--by", "site", "--save", model]).exit_code == 0
    written = CliRunner().invoke(main, ["predict", model, rows, "--interval", "prediction"]).stdout
    np.testing.assert_allclose(
        pl.read_csv(written.encode())[1:2, ["predicted_y", "lower", "upper"]], expected
    )


def test_the_estimators_need_no_import_of_their_own():
    assert fitline.estimators.Ridge().alpha == 1.0


def test_every_public_name_is_in_the_reference(method, data):
    reference = set(
        re.findall(r"\w+", (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8"))
    )
    for result in (method(FORMULA, data), method(FORMULA, data, by="site")):
        assert {name for name in dir(result) if not name.startswith("_")} - reference == set()


def test_cross_validation_scores_a_descent_that_stopped_short(data):
    def short(rows):
        return fitline.ols(FORMULA, rows, solver="gd", max_steps=2)

    data = data.drop_nulls()
    with pytest.warns(fitline.FitlineWarning):
        fit = short(data)
        lines = [short(data.filter(pl.col("site") != site)).predict(data) for site in range(3)]
    result, errors = fit.cross_validate("site"), data["y"].to_numpy() - np.choose(data["site"], lines)
    assert result.mse == pytest.approx(np.mean(errors**2))
    assert result.equation == fit.equation and set(fit.notes) <= set(result.notes)


def test_folds_within_folds_are_dealt_anew(data):
    result, errors = fitline.lasso(FORMULA, data, folds=2).cross_validate(2), []
    for fold in range(2):
        held = pl.Series(result.row_folds() == fold)
        fit = fitline.lasso(FORMULA, data.with_columns(pl.when(~held).then("y").alias("y")), folds=2, seed=1)
        errors += list(data.filter(held)["y"].to_numpy() - fit.predict(data.filter(held)))
    assert result.mse == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize(("formula", "words"), [("y ~ x - 1", "uncentred"), ("log(y) ~ x", "scale of log")])
def test_groups_say_what_each_fit_would(formula, words, data, tmp_path):
    fits = fitline.ols(formula, data, by="site")
    fits.save(tmp_path / "groups.json")
    assert fits.notes == fits[0].notes == fitline.load(tmp_path / "groups.json").notes
    assert words in fits.notes[0]


def test_arithmetic_in_place_leaves_the_fit_alone(data):
    fit = fitline.ols(FORMULA, data)
    before, coef, se = fit.to_dict(), fit.coef, fit.se
    coef /= 2
    se *= 3
    assert fit.to_dict() == before


def test_groups_take_one_key_to_plot_and_point_to_a_method_s_own_figures(data):
    fits = fitline.ridge("y ~ x", data.with_columns(pl.col("g") + "s"), by="g", alpha=1)
    assert [ax.get_title() for ax in fits.plot("bs").axes] == ["g = bs"]
    with pytest.raises(AttributeError, match=r"fits\['as'\].path"):
        _ = fits.path
