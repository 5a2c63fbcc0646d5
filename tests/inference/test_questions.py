"""means, pairwise, slopes and estimate. emmeans.R makes R's figures."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fitline
from fitline import FitlineError
from fitline.cli import main

HERE = Path(__file__).parent
DATA = pl.read_csv(HERE / "emmeans.csv")
HOLED = DATA.filter((pl.col("a") != "a1") | (pl.col("b") != "b1"))
CASES = json.loads((HERE / "emmeans.json").read_text())
FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]


def quietly(formula, data=DATA, **options):
    with warnings.catch_warnings(action="ignore", category=fitline.FitlineWarning):
        return fitline.ols(formula, data, **options)


def assert_same(first, second, rtol=1e-9):
    for name in FIGURES:
        assert_allclose(first[name], second[name], rtol)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['question']} {case['formula']}")
def test_figures_are_those_of_r(case):
    options = dict(case["options"])
    fit = quietly(case["formula"], HOLED if options.pop("holed", False) else DATA, **options)
    answer = getattr(fit, case["question"])(**case["arguments"])
    # R's qtukey stops at 1e-4, and its ptukey at 1e-8.
    tukey = case["question"] == "pairwise" and "adjust" not in case["arguments"]
    for name, values in case["figures"].items():
        slack = tukey * {"p_value": 1e-8, "conf_low": 1e-5, "conf_high": 1e-5}.get(name, 0)
        assert_allclose(answer[name], np.array(values, float), 1e-9, slack, err_msg=name)


def test_twelve_rows():
    fit = fitline.ols("y ~ g + z", HERE.parent / "data" / "twelve.csv")
    means, pairs = fit.means("g"), fit.pairwise("g")
    assert means.columns == ["g", *FIGURES]
    assert pairs.columns == ["contrast", *fit.coefficients().columns[1:]]
    assert means.row(0)[:3] == ("a", pytest.approx(18.6570881), pytest.approx(0.913762695))
    assert pairs.row(0)[:3] == ("a - b", pytest.approx(-3.68007663), pytest.approx(1.29063114))
    assert round(pairs["p_value"][0], 4) == 0.0910
    assert fit.pairwise("g", ref="c")["contrast"].to_list() == ["a - c", "b - c", "d - c"]


@pytest.mark.parametrize("se", ["classical", "hc3", "cluster:k", "cr1:k"])
def test_a_question_about_one_coefficient_has_its_error_and_degrees_of_freedom(se):
    fit = fitline.ols("y ~ c + b + x", DATA, se=se)
    for row, term in [
        (fit.pairwise("c", ref="c1").row(0, named=True), "c[c2]"),
        (fit.slopes("x").row(0, named=True), "x"),
        (fit.estimate("x"), "x"),
    ]:
        assert_same(row, fit[term])
        assert row["p_value"] == pytest.approx(fit[term].p_value)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ b * log(x) + z",
        "y ~ poly(x, 3) * z + b",
        "y ~ b:sqrt(x):I(x / z) + x^2 + scale(x):c",
        "y ~ b + z^x",
        "y ~ b * ns(x, 3) + bs(log(x), 4):z",
        'y ~ b + x:I(a == "a2") + I(x > 2.005):x + offset(asinh(x) * z)',
    ],
)
def test_slopes_are_the_average_change_in_the_predictions(formula):
    fit, x = fitline.ols(formula, DATA), pl.col("x")
    up, down = (fit.predict(DATA.with_columns(x + step)) for step in (1e-6, -1e-6))
    changes = (up - down) / 2e-6
    assert_allclose(fit.slopes("x")["estimate"], changes.mean(), 1e-6)
    by_group = [changes[DATA["b"] == level].mean() for level in ("b1", "b2", "b3")]
    assert_allclose(fit.slopes("x", by="b")["estimate"], by_group, 1e-6)


def test_slopes_have_the_errors_of_the_same_function_of_the_coefficients():
    fit = fitline.ols("y ~ x * z + x^2", DATA, se="hc1")
    z, x = DATA["z"].mean(), DATA["x"].mean()
    assert_same(fit.slopes("x"), fit.estimate(f"x + {z} * x:z + 2 * {x} * x^2"))
    assert_same(fit.slopes("x", at={"x": [2, 3]})[1], fit.estimate(f"x + {z} * x:z + 6 * x^2"))
    logged = fitline.ols("log2(y) ~ x", DATA)
    ratio = logged.slopes(scale="original")
    assert_allclose(
        ratio.select("estimate", "conf_low").row(0), np.exp2([logged["x"].estimate, logged["x"].conf_low])
    )


@given(st.integers(0, 10**6))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_a_saturated_model_gives_the_cell_means_whatever_its_coding(seed):
    rng = np.random.default_rng(seed)
    cells = np.concatenate([np.arange(6), rng.integers(0, 6, 20)])
    y = 1e6 + rng.normal(size=26)
    expected = (np.bincount(cells, y) / np.bincount(cells)).reshape(3, 2).mean(axis=1)
    for formula in ("y ~ C(a) * C(b)", "y ~ C(b, ref=1) * C(a, ref=2)", "y ~ 0 + C(a):C(b)"):
        fit = fitline.ols(formula, {"a": cells // 2, "b": cells % 2, "y": y})
        assert_allclose(fit.means("a")["estimate"], expected, 1e-14)
        assert_allclose(fit.pairwise("a")["estimate"][0], expected[0] - expected[1], atol=1e-9)


def test_counts_are_repeated_rows():
    formula = "y ~ a * log(x) + z"
    counted = fitline.ols(formula, DATA, frequency_weights="w")
    repeated = fitline.ols(formula, DATA[np.repeat(np.arange(len(DATA)), DATA["w"])])
    assert_same(counted.means("a"), repeated.means("a"))
    assert_same(counted.slopes("x", by="a"), repeated.slopes("x", by="a"))


def test_many_factors_and_many_levels_are_averaged_without_listing_their_combinations():
    rng = np.random.default_rng(0)
    data = {f"f{k}": rng.choice(list("abcdef"), 2000) for k in range(12)}
    data |= {"id": np.char.add("i", (np.arange(2000) % 200).astype(str)), "y": rng.normal(size=2000)}
    fit = fitline.ols("y ~ .", data, se="hc1")
    weights = np.array(
        [{"f": 1 / 6, "i": 1 / 200, "I": 1}[term[0]] * (term[:3] != "f0[") for term in fit.terms]
    )
    first = fit.means("f0").row(0, named=True)
    assert_allclose(
        [first["estimate"], first["std_error"] ** 2], [weights @ fit.coef, weights @ fit.vcov @ weights]
    )
    assert len(fit.means("id")) == 200


def test_what_cannot_be_estimated_is_undefined_with_the_reason():
    means = quietly("y ~ a * b", HOLED).means("a")
    assert np.isnan(means["estimate"][0])
    assert "No row has a = a1 and b = b1" in " ".join(means.notes)
    twins = quietly("y ~ x + twice + z", DATA.with_columns(twice=2 * pl.col("x")))
    assert twins.slopes()["estimate"].is_nan().to_list() == [True, True, False]
    assert np.isnan(twins.estimate("twice / z").estimate)
    assert "aliased twice" in str(twins.estimate("twice / z"))


def test_computed_factors_are_averaged_and_compared_like_columns():
    days = np.datetime64("2020-01-01") + np.arange(len(DATA)) * 5
    data = DATA.with_columns(day=days).with_columns(
        q="Q" + pl.col("day").dt.quarter().cast(str),
        band=(pl.col("z").gt(45).cast(int) + pl.col("z").gt(55)).cast(str) + "th",
    )
    fit = fitline.ols("y ~ c * quarter(day) + x * cut(z, breaks=[-Inf, 45, 55, Inf])", data)
    by_hand = fitline.ols("y ~ c * q + x * band", data)
    assert_same(fit.means("c"), by_hand.means("c"))
    assert_same(fit.pairwise("quarter(day)", by="c"), by_hand.pairwise("q", by="c"))
    assert_same(fit.means("z"), by_hand.means("band"))
    assert_same(fit.slopes("x", by="z"), by_hand.slopes("x", by="band"))
    assert_same(fit.slopes(), by_hand.slopes("x"))
    assert_same(fit.means("c", at={"day": "2020-05-01"}), by_hand.means("c", at={"q": "Q2"}))
    with pytest.raises(FitlineError, match="no slope"):
        fit.slopes("z")


def test_a_method_without_errors_gives_the_estimates():
    fit = fitline.ridge("y ~ a + x", DATA, alpha=1)
    assert fit.pairwise("a", ref="a1").row(0) == ("a2 - a1", pytest.approx(fit["a[a2]"].estimate))


def test_a_saved_fit_answers_from_its_moments(tmp_path):
    for formula in ("y ~ a * t + b * x", "y ~ a + log(x)"):
        fit = fitline.ols(formula, DATA, se="hc3")
        fit.save(tmp_path / "fit.json")
        saved = fitline.load(tmp_path / "fit.json")
        if "log" not in formula:
            assert_same(saved.pairwise("a"), fit.pairwise("a"))
            assert_same(saved.slopes("x", by="b"), fit.slopes("x", by="b"))
    with pytest.raises(FitlineError, match=r"mean of x.*at="):
        saved.means("a")
    assert_same(saved.means("a", at={"x": DATA["x"].mean()}), fit.means("a"))


@pytest.mark.parametrize("library", [pl, pd])
def test_an_answer_is_a_table_that_prints_and_plots(library):
    table = fitline.ols("y ~ a + x", library.read_csv(HERE / "emmeans.csv")).pairwise("a")
    assert isinstance(table, library.DataFrame)
    assert "Tukey" in str(table)
    assert "Tukey" in table._repr_html_()
    assert "Tukey" not in str(table.head(2))
    assert type(copy := pickle.loads(pickle.dumps(table))) is library.DataFrame
    assert copy.equals(table)
    assert fitline.ols("conf_high ~ estimate", table).n == 6
    ax = table.plot(xlabel="kg").axes[0]
    assert ax.get_xlabel() == "kg"
    assert_allclose(ax.lines[0].get_xdata(), table["estimate"])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.means("aa"), "Did you mean 'a'"),
        (lambda fit: fit.means(3), "predictor's name"),
        (lambda fit: fit.means("a", by="a"), "in by too"),
        (lambda fit: fit.means("a", at={"x": "big"}), "finite number"),
        (lambda fit: fit.means("a", at={"x": -1}), "undefined at x = -1"),
        (lambda fit: fit.means("a", at=[1]), "at gives"),
        (lambda fit: fit.means("a", level=95), "between 0 and 1"),
        (lambda fit: fit.pairwise("a", adjust="scheffe"), "tukey"),
        (lambda fit: fit.pairwise("a", ref="a9"), "no level"),
        (lambda fit: fit.pairwise("x"), "slopes"),
        (lambda fit: fit.pairwise("x", at={"x": range(1, 1000)}), "limit"),
        (lambda fit: fit.slopes("a"), "pairwise"),
        (lambda fit: fit.slopes("z", by="x"), "at="),
        (lambda fit: fit.estimate("z = 0"), "fit.test"),
        (lambda fit: fit.estimate("log(-z^2)"), "undefined"),
        (lambda fit: fit.estimate("__import__('os')"), "neither a term"),
        (lambda fit: fit.estimate("z" + "^z" * 99), "deep"),
        (lambda fit: fit.estimate("2"), "no coefficient"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(FitlineError, match=message):
        ask(fitline.ols("y ~ a + log(x) + z", DATA))


def test_absorbed_effects_give_the_differences_and_slopes_of_dummies():
    fit, dummies = fitline.ols("y ~ b * log(x) | k", DATA), fitline.ols("y ~ b * log(x) + k", DATA)
    assert_same(fit.pairwise("b"), dummies.pairwise("b"), 1e-8)
    assert_same(fit.slopes("x", by="b"), dummies.slopes("x", by="b"), 1e-8)
    means, rows = fit.means("b"), DATA.with_columns(x=pl.col("x").mean(), b=pl.lit("b1"))
    assert means["estimate"][0] == pytest.approx(dummies.predict(rows).mean())
    assert "absorbed effects" in " ".join(means.notes)


def test_the_command_line_asks_the_same():
    def ask(*words):
        return CliRunner().invoke(
            main, ["ask", str(HERE / "emmeans.csv"), "y ~ a * x", "--se", "hc3", *words]
        )

    rows = json.loads(ask("--pairwise", "a", "--ref", "a2", "--at", "x=2", "--json").stdout)["pairwise"]
    assert rows == fitline.ols("y ~ a * x", DATA, se="hc3").pairwise("a", ref="a2", at={"x": 2}).to_dicts()
    assert "Average slopes" in ask("--slopes", "x", "--by", "a").stdout
    assert ask("--means", "a", "--adjust", "holm").exit_code == ask().exit_code == 2


def test_averages_that_straddle_the_parts_of_a_large_grid(monkeypatch):
    monkeypatch.setattr("fitline.inference.grid._CELLS_AT_ONCE", 1)
    y = np.random.default_rng(0).normal(size=(100, 3, 2))
    g, h, _ = np.indices(y.shape).reshape(3, -1)
    fit = fitline.ols("y ~ C(g) * C(h)", {"y": y.ravel(), "g": g, "h": h})
    means = fit.means("g")
    np.testing.assert_allclose(means["estimate"], y.mean(axis=(1, 2)), atol=1e-10)
    np.testing.assert_allclose(means["std_error"], fit.sigma / np.sqrt(6))
