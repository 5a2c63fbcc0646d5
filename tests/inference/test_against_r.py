import numpy as np
import polars as pl
import pytest
from reference_models import FIGURES, agree, diabetes, fit_of, table_of

import fitline
from fitline.estimation.rows import FittedRows
from fitline.inference.anova import Anova
from fitline.numerics.distributions import t_critical

MODELS, OTHER = FIGURES["models"], FIGURES["other"]


@pytest.fixture(params=MODELS)
def model(request):
    figures = MODELS[request.param]
    return figures, table_of(figures, request)


@pytest.fixture(params=["whole", "in batches of 37"])
def batching(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(FittedRows, "_batch_rows", 37)


def test_the_fit(model):
    figures, table = model
    fit = fit_of(figures, table)
    for name in ("n", "coef", "sigma", "r_squared", "adj_r_squared", "log_likelihood", "aic", "bic"):
        agree(getattr(fit, name), figures[name])
    agree(fit.condition_number, figures["condition_number"])
    agree(fit.standardised()["estimate"].drop_nans(), figures["standardised"])
    if figures["vif"]:
        agree(fit.vif()["vif"], figures["vif"])


def test_errors(model, batching):
    figures, table = model
    first = table[[figures["influence"]["row"][0]]]
    for se, expected in figures["errors"].items():
        fit = fit_of(figures, table, se)
        agree(fit.se[fit._model.estimate.solution.kept], expected["se"])
        testable = fit._model.goodness.df_model <= fit._model.covariance.df or se == "classical"
        agree(fit.f_statistic, expected["f"] if testable else None, 8)
        centre, _, upper = fit.predict_interval(first, kind="mean").row(0)
        variance = expected["mean_variance"]
        agree(
            ((upper - centre) / t_critical(0.95, fit._model.covariance.df)) ** 2,
            variance if variance > 0 else None,
        )


def test_anova(model):
    figures, table = model
    for se, tables in (("classical", figures["anova"]), ("hc3", figures["robust_anova"] or {})):
        fit = fit_of(figures, table, se)
        for kind, expected in tables.items():
            ours = [test for test in Anova(fit._model).table(int(kind)) if test.df]
            expected = [row for row in expected if row["df"]]
            if se != "classical" and kind != "3":
                assert ours.pop().term == "Residuals"
            assert [test.df for test in ours] == [row["df"] for row in expected]
            for name in ("statistic", "p_value", *["sum_sq"] * (se == "classical")):
                agree([getattr(test, name) for test in ours], [row[name] for row in expected], 8)


def test_influence(model, batching):
    figures, table = model
    fit = fit_of(figures, table)
    everything = fit.influence(dfbetas=True)
    ours = everything.filter(pl.col("row").is_in(figures["influence"]["row"]))
    for name, expected in figures["influence"].items():
        agree(ours[name], expected)
    np.testing.assert_allclose(
        ours.select(pl.selectors.starts_with("dfbetas")), figures["dfbetas"], 1e-9, 1e-13
    )
    agree(fit.press, figures["press"])
    agree(everything["outlier_p_value"].min(), figures["outlier_p_value"])
    worst = everything.sort("cooks_distance", descending=True).head(7)
    agree(fit.worst_rows(7), worst.select(fit.influence().columns), 11)


def test_tests(model, batching):
    figures, table = model
    tests = fit_of(figures, table).tests(lags=4)
    for name, expected in figures["tests"].items():
        agree(tests[name].statistic, expected["statistic"], 8)
        agree(tests[name].p_value, expected["p_value"], 8)


@pytest.mark.parametrize("rows", [9, 30, 442])
def test_shape_against_scipy(rows):
    from scipy import stats

    fit = fitline.ols("y ~ bmi - 1", fitline.example("diabetes").head(rows))
    residuals, tests = fit.influence()["residual"].to_numpy(), fit.tests()
    agree([tests.skew, tests.kurtosis], [stats.skew(residuals), stats.kurtosis(residuals, fisher=False)])
    for name, test, digits in (
        ("Jarque-Bera", stats.jarque_bera, 9),
        ("Omnibus", stats.normaltest, 9),
        ("Shapiro-Wilk", stats.shapiro, 6),  # SciPy's normal scores have about seven digits.
    ):
        agree([tests[name].statistic, tests[name].p_value], tuple(test(residuals)), digits)


def test_nested_models():
    table = diabetes()
    formulas = ["y ~ bmi", "y ~ bmi + band", "y ~ poly(bmi, 3) + band + s5"]
    ours = fitline.anova(*(fitline.ols(formula, table, weights="w") for formula in formulas))[1:]
    for name, expected in zip(
        ("df", "sum_sq", "statistic", "p_value"), OTHER["nested"].values(), strict=True
    ):
        agree(ours[name], expected)
    ours = fitline.anova([fitline.ols(formula, table, weights="w", se="hc1") for formula in formulas[:0:-1]])
    agree(ours.row(1)[-2:], list(OTHER["nested_hc1"].values()))


@pytest.mark.parametrize(("se", "key"), [("classical", "hypotheses"), ("hc2", "hypotheses_hc2")])
def test_hypotheses(se, key):
    fit = fitline.ols("y ~ bmi * band + s5", diabetes(), weights="w", se=se)
    result = fit.test("bmi = 2 * s5 - 100, band[mid] + 25 * bmi:band[mid] = 0")
    agree([result.statistic, result.p_value], list(OTHER[key].values()))
