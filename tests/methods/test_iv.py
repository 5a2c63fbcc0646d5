"""Two-stage least squares against R, against exact rationals, and against its own definition."""

import json
import math
import pickle
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from exact import correct_digits
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The instruments are weak")
REFERENCE = json.loads(Path(__file__).with_name("iv_reference.json").read_text())
FORMULA = "y ~ age + kind | bmi ~ s5 + s3"


@pytest.fixture(scope="module")
def data():
    """iv_reference.R adds the same columns."""
    table = fitline.example("diabetes")
    i, s4 = np.arange(len(table)), table["s4"].to_numpy()
    return table.with_columns(
        w=0.5 + i * 7 % 11 / 4,
        firm=pl.Series([f"f{math.isqrt(row):02}" for row in i]),
        period=pl.Series([f"p{row * 11 % 7}" for row in i]),
        site=pl.Series([f"s{row * 13 % 70:02}" for row in i]),
        band=np.array(["low", "mid", "top"])[1 * (s4 > 3) + (s4 > 4.5)],
        kind=np.array(["a", "b"])[table["sex"].to_numpy().astype(int) - 1],
        s5=pl.when(pl.Series(i % 37 != 3)).then("s5"),
    )


def check(fit, values, expected, tolerance=1e-8):
    """R writes a level without brackets, and "NaN" for an error whose variance is negative."""
    ours = {
        name.replace("[", "").replace("]", "").replace("Intercept", "(Intercept)"): value
        for name, value in zip(fit.terms, values, strict=True)
    }
    np.testing.assert_allclose(
        [ours[name] for name in expected], list(map(float, expected.values())), tolerance
    )


@pytest.mark.parametrize("name", REFERENCE["plain"])
def test_classical_figures_equal_those_of_ivreg(name, data):
    r = REFERENCE["plain"][name]
    fit = fitline.iv(r["formula"], data.drop_nulls(), weights="w" if r["weighted"] else None)
    check(fit, fit.coef, r["coef"])
    stages = list(fit.first_stage.values())
    assert (fit.sigma, fit.r_squared) == pytest.approx((r["sigma"], r["r_squared"]), 1e-9)
    assert fit.f_statistic == pytest.approx(r["f"], 1e-9)
    assert [stage.f_statistic for stage in stages] == pytest.approx(r["first_f"], 1e-9)
    assert stages[0].coef[:3] == pytest.approx(r["first_coef"], 1e-9)
    assert [fit.wu_hausman.statistic, fit.wu_hausman.p_value] == pytest.approx(r["wu_hausman"], 1e-8, 0)
    if r["sargan"][0] != "NA" and not r["weighted"]:  # ivreg centres the weighted residuals without weights.
        test = fit.overidentification
        assert [test.statistic, test.p_value] == pytest.approx(r["sargan"], 1e-8) or name == "origin"


# Beside a wide factor, CR2 takes the weights for precisions, and clubSandwich's default does not.
CASES = [(name, se) for name, r in REFERENCE["plain"].items() for se in r["errors"]]
CASES.remove(("weighted.wide", "cluster:firm"))


@pytest.mark.parametrize(("name", "se"), CASES)
def test_errors_equal_those_of_sandwich_and_clubsandwich(name, se, data):
    r = REFERENCE["plain"][name]
    fit = fitline.iv(r["formula"], data.drop_nulls(), weights="w" if r["weighted"] else None, se=se)
    expected, stage = r["errors"][se], next(iter(fit.first_stage.values()))
    check(fit, fit.se, expected["se"])
    if (name, se) == ("judges", "cr1:firm,period"):  # The first stage has negative variances.
        assert math.isnan(stage.f_statistic) and "NaN" in expected["first_se"]
        return
    np.testing.assert_allclose(stage.se[:3], list(map(float, expected["first_se"])), 1e-8)
    assert stage.f_statistic == pytest.approx(expected["effective_f"], 1e-8)
    if fit.wu_hausman.df == 1 or se not in ("cluster:firm", "cr3:firm"):  # Those correct a joint F further.
        assert fit.wu_hausman.statistic == pytest.approx(float(expected["wu_hausman"]), 1e-7, nan_ok=True)
    if se == "cluster:firm":
        check(fit, np.broadcast_to(fit._model.covariance.coefficient_df, len(fit.terms)), r["df"], 1e-7)


@pytest.mark.parametrize("se", ["classical", "hc1", "cr1:firm"])
@pytest.mark.parametrize("r", REFERENCE["absorbed"], ids=lambda r: r["formula"])
def test_absorbed_effects_equal_those_of_fixest(r, se, data):
    fit = fitline.iv(r["formula"], data, weights="w" if r["weighted"] else None, se=se)
    check(fit, fit.coef, r["coef"])
    check(fit, fit.se, r["se"][se])


@pytest.mark.parametrize(
    "se", ["classical", "hc1", "hc2", "hc3", "cr1:period", "cluster:firm", "cr3:firm", "hac:2"]
)
@pytest.mark.parametrize("absorbed", ["firm", "firm + band"])
def test_absorbed_effects_equal_dummies(absorbed, se, data):
    rows = data[4:-1]  # Without the firms of one row.
    fit = fitline.iv(f"y ~ age + kind | {absorbed} | bmi ~ s5 + s3", rows, se=se)
    dummies = fitline.iv(f"y ~ age + kind + {absorbed} | bmi ~ s5 + s3", rows, se=se)
    ours, theirs = (
        [*figures(one)[2 * len(one.terms) :], one["bmi"].estimate, one["bmi"].std_error, one["age"].p_value]
        for one in (fit, dummies)
    )
    if se == "classical":  # Sargan's n does not count the rows that the effects use up.
        theirs[6] *= 1 - fit.df_absorbed / fit.n
    np.testing.assert_allclose(ours, theirs, 1e-8)
    np.testing.assert_allclose(fit.residuals, dummies.residuals, atol=1e-8)
    np.testing.assert_allclose(fit.predict(rows), dummies.predict(rows), atol=1e-8)
    assert (fit.r_squared, fit.adj_r_squared) == pytest.approx((dummies.r_squared, dummies.adj_r_squared))


def test_an_absorbed_fit_names_what_is_absorbed_and_is_saved(data, tmp_path):
    with pytest.warns(fitline.FitlineWarning, match="firm absorb size"):
        rows = data.with_columns(size=pl.len().over("firm"))
        fit = fitline.iv("y ~ size + age | firm | bmi ~ s5", rows)
    assert fit.f_statistic == pytest.approx(fit.test("age, bmi").statistic)
    fit.save(tmp_path / "model.json")
    for copy in (fitline.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit) and "Within R²" in str(fitline.table(copy))
        np.testing.assert_array_equal(copy.predict(rows), fit.predict(rows))
    with pytest.raises(fitline.FitlineError, match=r"Too few instruments.*not counted: size"):
        fitline.iv("y ~ age | firm | bmi ~ size", rows)


def test_the_twelve_rows(twelve):
    with pytest.warns(fitline.FitlineWarning, match="weak: they say little about z"):
        fit = fitline.iv("y ~ 1 | z ~ x", twelve)
    assert (fit["z"].estimate, fit["z"].std_error) == pytest.approx((7.38, 3.34944395))
    assert "unbounded" in str(fit) and fit.anderson_rubin[0][0] == -math.inf


def exact_two_stage(regressors, instruments, y):
    def solved(matrix, right):
        both = np.hstack([matrix, right])
        for k in range(len(both)):
            both[k] = both[k] / both[k, k]
            both -= np.outer(both[:, k] * (np.arange(len(both)) != k), both[k])
        return both[:, len(both) :]

    x, z, y = (np.vectorize(Fraction, [object])(np.array(one).T) for one in (regressors, instruments, [y]))
    first = solved(z.T @ z, z.T @ x)
    inverse = solved(first.T @ (z.T @ x), np.eye(x.shape[1], dtype=int).astype(object))
    coef = inverse @ first.T @ (z.T @ y)
    variance = ((y - x @ coef) ** 2).sum() / (len(y) - len(coef))
    return coef[:, 0].astype(float), np.sqrt((variance * inverse.diagonal()).astype(float))


@given(
    st.integers(0, 1000),
    st.sampled_from([0.0, 1e3, 1e8]),
    st.sampled_from([1.0, 1e-6]),
    st.sampled_from([1.0, 1e-7]),
    st.sampled_from([1.0, 1e-6]),
)
def test_the_digits_claimed_are_right(seed, offset, apart, noise, strength):
    n = 30 + seed % 2 * 80
    w, z, spare, v, e = np.random.default_rng(seed).normal(size=(5, n))
    z, spare = w + apart * z, w + apart * spare
    given = np.column_stack([np.ones(n), w, z, spare])
    v -= given @ np.linalg.lstsq(given, v)[0]
    x = w + strength * (z + spare - 2 * w) / apart + v + offset
    w, y, ones = w - offset, 2 * x + 3 * w + noise * (e + v), np.ones(n)
    fit = fitline.iv("y ~ w | x ~ z + spare", {"y": y, "w": w, "x": x, "z": z, "spare": spare})
    if not fit.aliased and len(fit.first_stage["x"].instruments) == 2:
        assert correct_digits(fit, *exact_two_stage([ones, w, x], [ones, w, z, spare], y)) >= fit.digits >= 8


@pytest.mark.parametrize(
    ("instruments", "se"),
    [
        *product(["s5", "s2"], ["classical", "hc3", "cr1:firm", "cluster:firm", "cr3:firm", "hac:2"]),
        *product(["s5 + s3", "s2 + w"], ["classical"]),
    ],
)
def test_the_anderson_rubin_interval_holds_what_its_test_accepts(se, instruments, data):
    data = data.with_columns(s2=pl.col("w") ** 2)
    fit = fitline.iv(f"y ~ age | bmi ~ {instruments}", data, se=se, weights="w")

    def p_value(slope):
        rows = data.with_columns(left=pl.col("y") - slope * pl.col("bmi"))
        reduced = fitline.ols(f"left ~ age + {instruments}", rows, se=se, weights="w")
        return reduced.test(instruments.split(" + ")).p_value

    for end in filter(math.isfinite, np.ravel(fit.anderson_rubin)):
        assert p_value(end) == pytest.approx(0.05, 1e-6)
    for slope in (-1e4, 0, 20, 1e4):
        assert any(low <= slope <= high for low, high in fit.anderson_rubin) == (p_value(slope) > 0.05)


@pytest.mark.parametrize("se", ["hc0", "cr1:firm"])
@pytest.mark.parametrize("instruments", [["s5", "s3"], ["s2", "w"], ["s5", "s3", "s6"]])
def test_robust_tests_of_several_instruments_are_those_of_gmm(instruments, se, data):
    data = data.drop_nulls().with_columns(s2=pl.col("w") ** 2)
    fit = fitline.iv(f"y ~ 1 | bmi ~ {' + '.join(instruments)}", data, se=se)
    y, x, z = (
        data[names].to_numpy() - data[names].to_numpy().mean(axis=0) for names in ("y", "bmi", instruments)
    )
    n, q = z.shape
    members = np.eye(n) if se == "hc0" else data["firm"].to_dummies().to_numpy().T
    factor = 1 if se == "hc0" else len(members) / (len(members) - 1) * (n - 1) / (n - q - 1)

    def weight(slope):
        sums = members @ (z * (y - slope * x)[:, None])
        return np.linalg.inv(factor * sums.T @ sums)

    def distance(slope, matrix):
        return (y - slope * x) @ z @ matrix @ z.T @ (y - slope * x)

    matrix = weight(fit["bmi"].estimate)
    second_step = (x @ z @ matrix @ z.T @ y) / (x @ z @ matrix @ z.T @ x)
    assert fit.overidentification.statistic == pytest.approx(distance(second_step, matrix))
    limit = {2: 5.991464547, 3: 7.814727903}[q]
    for end in filter(math.isfinite, np.ravel(fit.anderson_rubin)):
        assert distance(end, weight(end)) == pytest.approx(limit)
    for slope in (-1e4, 0, 20, 1e4):
        inside = any(low <= slope <= high for low, high in fit.anderson_rubin)
        assert inside == (distance(slope, weight(slope)) < limit)


def test_instruments_that_disagree_are_said_to(data):
    fit = fitline.iv("y ~ 1 | bmi ~ s5 + s2", data.with_columns(pl.col("y") + 5 * pl.col("s2")))
    assert fit.anderson_rubin == () and "empty" in str(fit) and "disagree" in fit.notes[-1]


def test_the_conditional_f_sees_instruments_that_cannot_tell_two_terms_apart():
    a, b, u, v, e = np.random.default_rng(0).normal(size=(5, 500))
    rows = {"a": a, "b": b, "x": a + b + u, "t": a + b + v, "y": u + e}
    with pytest.warns(fitline.FitlineWarning, match="conditional F"):
        fit = fitline.iv("y ~ 1 | x + t ~ a + b", rows)
    left = fitline.iv("x ~ 1 | t ~ a + b", rows).residuals
    by_hand = 2 * fitline.ols("left ~ a + b", rows | {"left": left}).f_statistic
    assert fit.first_stage["x"].f_statistic > 100 and fit.first_stage["x"].conditional_f == pytest.approx(
        by_hand
    )


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_terms_that_the_instruments_determine(se, data):
    """Experience is age less schooling, so the two first stages have the same residual."""
    rows = data.with_columns(rest=pl.col("age") - pl.col("bmi"), copy=2 * pl.col("bmi"))
    fit = fitline.iv("y ~ 1 | bmi + rest ~ s5 + age", rows, se=se)
    same = fitline.iv("y ~ age | bmi ~ s5", rows, se=se)
    assert fit["rest"].estimate == pytest.approx(same["age"].estimate)
    assert fit.wu_hausman.df == 1 and fit.wu_hausman.statistic == pytest.approx(same.wu_hausman.statistic)
    exact, plain = fitline.iv("y ~ 1 | bmi ~ copy", rows, se=se), fitline.ols("y ~ bmi", rows, se=se)
    np.testing.assert_allclose([exact.coef, exact.se], [plain.coef, plain.se])
    assert exact.first_stage["bmi"].f_statistic == math.inf and math.isnan(exact.wu_hausman.p_value)
    np.testing.assert_allclose(exact.anderson_rubin, [[plain["bmi"].conf_low, plain["bmi"].conf_high]])


@pytest.mark.parametrize("se", ["hc3", "cluster:g", "cr3:g"])
def test_instruments_that_all_but_determine_a_term(se):
    z, v, e = np.random.default_rng(0).normal(size=(3, 400))
    table = {"y": v + e, "z": z, "g": np.arange(400) % 30}
    near, far = (fitline.iv("y ~ 1 | x ~ z", table | {"x": size * z + v}, se=se) for size in (1e5, 1e3))
    assert near.wu_hausman.statistic == pytest.approx(far.wu_hausman.statistic, rel=1e-3)


def test_a_perfect_fit_has_no_tests(data):
    fit = fitline.iv("y ~ age | bp ~ s5 + s3", data.with_columns(bp=pl.col("s1"), y=pl.col("s1") + 1))
    np.testing.assert_allclose(fit.coef, [1, 0, 1], atol=1e-12)
    assert fit.sigma == 0 and "perfect" in str(fit) and math.isnan(fit.overidentification.p_value)


@pytest.mark.filterwarnings("ignore:Taken as exogenous")
def test_aliased_terms_and_instruments_are_named(data):
    with pytest.warns(fitline.FitlineWarning, match=r"I\(2 \* age\) is a combination"):
        fit = fitline.iv("y ~ age | I(2 * age) + bmi ~ s5 + I(s5 + age) + age", data)
    assert fit["bmi"].std_error == pytest.approx(fitline.iv("y ~ age | bmi ~ s5", data)["bmi"].std_error)
    assert "Not used as instruments, being aliased: I(s5 + age)." in fit.notes


def test_an_exogenous_term_made_from_an_endogenous_one_is_warned_of(data):
    with pytest.warns(fitline.FitlineWarning, match="Taken as exogenous.*age:bmi"):
        fitline.iv("y ~ age + age:bmi | bmi ~ s5", data)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ age", "has no instruments"),
        ("y ~ age | bmi + bp ~ s5", r"Too few instruments: 1 for 2 endogenous columns \(bmi, bp\)"),
        ("y ~ age | bmi ~ I(2 * age)", r"Too few instruments: 0 .* not counted: I\(2 \* age\)"),
        ("y ~ age | bmi ~ age", "Too few instruments"),
        ("y ~ age + bmi | bmi ~ s5", "both exogenous and endogenous"),
        ("y ~ age | bmi ~ bmi", "its own instrument"),
        ("y ~ age | bmi ~ y", "both sides"),
        ("y ~ age | bmi ~ .", "A dot cannot"),
        ("y ~ age | bmi ~ s5 - 1", "decides the intercept"),
        ("y ~ age | bmi ~ s55", "s5"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused(formula, words, data):
    with pytest.raises(fitline.FitlineError, match=words):
        fitline.iv(formula, data)


def test_unrelated_instruments_and_too_few_rows_are_refused():
    rows = {"y": [1, 2, 4, 3, 5, 9, 2, 1], "x": [0, 1] * 4, "z": [0, 0, 1, 1] * 2, "t": range(8)}
    with pytest.raises(fitline.FitlineError, match="do not move x at all"):
        fitline.iv("y ~ 1 | x ~ z", rows)
    with pytest.raises(fitline.FitlineError, match="only 3 usable rows"):
        fitline.iv("y ~ 1 | x ~ z + t", {name: values[:3] for name, values in rows.items()})


@pytest.mark.parametrize("method", ["ols", "lasso", "best_subset", "cross_validate", "compare"])
def test_other_methods_refuse_instruments(method, data):
    with pytest.raises(fitline.FitlineError, match=r"Use fitline\.iv"):
        getattr(fitline, method)(FORMULA, data)


def test_a_dot_leaves_out_the_endogenous_terms_and_the_instruments(data):
    assert fitline.iv("y ~ . | bmi ~ s5", data["y", "bmi", "s5", "age"]).terms == ["Intercept", "age", "bmi"]


def figures(fit):
    stage = fit.first_stage["bmi"]
    tests = [fit.wu_hausman.statistic, fit.overidentification.statistic, *fit.anderson_rubin[0]]
    return [*fit.coef, *fit.se, *stage.coef, *stage.se, stage.f_statistic, *tests]


@pytest.mark.parametrize("se", ["classical", "hc3", "cr1:firm"])
def test_frequency_weights_repeat_rows(se, data):
    counts = np.arange(len(data)) % 4
    fit = fitline.iv(FORMULA, data, frequency_weights=counts, se=se)
    repeated = fitline.iv(FORMULA, data[np.repeat(np.arange(len(data)), counts)], se=se)
    np.testing.assert_allclose(figures(fit), figures(repeated), 1e-9)


def test_every_source_gives_the_same(data, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    for part in range(3):
        data[150 * part : 150 * part + 150].write_csv(tmp_path / f"{part}.csv")
    expected = figures(fitline.iv(FORMULA, data.drop_nulls(), se="cr1:firm"))
    for source in (
        data.to_pandas(),
        data.lazy(),
        str(tmp_path / "*.csv"),
        dask.from_pandas(data.to_pandas(), 3),
    ):
        np.testing.assert_allclose(figures(fitline.iv(FORMULA, source, se="cr1:firm")), expected, 1e-9)


def test_predictions_need_no_instruments_and_survive_saving(data, tmp_path):
    fit = fitline.iv("y ~ age + kind | bmi ~ band + s5", data, se="hc1")
    fit.save(tmp_path / "model.json")
    new, used = data["age", "kind", "bmi"], data["s5"].is_not_null().to_numpy()
    np.testing.assert_allclose(fit.fitted[used], fit.predict(new)[used])
    assert np.isnan(fit.residuals[~used]).all() and fit.n_dropped == (~used).sum()
    for copy in (fitline.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit) and copy.to_dict() == fit.to_dict()
        assert copy.predict_interval(new).equals(fit.predict_interval(new))


def test_groups_hold_out_rows_and_folds(data):
    fits = fitline.iv("y ~ age | bmi ~ s5 + s3", data, by="kind", se="hc1")
    alone = fitline.iv("y ~ age | bmi ~ s5 + s3", data.filter(kind="b"), se="hc1")
    np.testing.assert_allclose(figures(fits["b"]), figures(alone))
    np.testing.assert_allclose(fits["b"].residuals, alone.residuals)
    held = fitline.iv(FORMULA, data[:400], test_size=0.25, shuffle=False)
    np.testing.assert_allclose(figures(held), figures(fitline.iv(FORMULA, data[:300])))
    rows, errors = data.drop_nulls(), []
    for band in ("low", "mid", "top"):
        test, fit = rows.filter(band=band), fitline.iv(FORMULA, rows.filter(pl.col("band") != band))
        errors += list(test["y"] - fit.predict(test))
    assert fitline.iv(FORMULA, rows).cross_validate("band").mse == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("ask", ["aic", "anova()", "check()", "overidentification"])
def test_what_makes_no_sense_is_refused_with_the_reason(ask, data):
    with pytest.raises(fitline.FitlineError, match=r"\(two-stage least squares\) has no"):
        getattr(fitline.iv("y ~ age | bmi ~ s5", data), ask.removesuffix("()"))()


def test_the_commands_pick_it_from_the_formula(tmp_path):
    arguments = ["example:diabetes", "y ~ age | bmi ~ s3 + s5"]
    found = json.loads(CliRunner().invoke(main, ["fit", *arguments, "--se", "hc1", "--json"]).stdout)
    assert found == fitline.iv(arguments[1], arguments[0], se="hc1").to_dict()
    CliRunner().invoke(main, ["report", *arguments, "-o", str(report := tmp_path / "report.md")])
    assert all(words in report.read_text("utf-8") for words in ("Anderson-Rubin", "fitline report"))


def test_the_report_warns_of_weak_instruments(twelve, tmp_path):
    text = fitline.iv("y ~ 1 | z ~ x", twelve).report(tmp_path / "report.md").read_text("utf-8")
    assert "Weak instruments" in text and "Left out." not in text


def test_robust_errors_claim_no_digits_that_the_projected_columns_lost():
    z, v, e = np.random.default_rng(1).normal(size=(3, 200))
    far = 0.3 * z + v + 2.0**26
    near, fit = (
        fitline.iv("y ~ 1 | x ~ z", {"y": v + e, "x": x, "z": z}, se="hac:1") for x in (far - 2.0**26, far)
    )
    assert abs(fit.se[1] / near.se[1] - 1) < 10.0**-fit.digits < 1e-5
