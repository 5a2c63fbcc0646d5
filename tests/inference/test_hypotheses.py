import numpy as np
import polars as pl
import pytest
from reference_models import agree, diabetes
from scipy.optimize import brentq

import fitline
from fitline import FitlineError, FitlineWarning
from fitline.inference.anova import Anova

pytestmark = pytest.mark.filterwarnings("ignore:Aliased")


def by_term(fit, kind):
    return {test.term: test for test in Anova(fit._model).table(kind)}


def test_a_nested_factor_counts_only_its_estimable_columns(twelve):
    for kind in (1, 2):
        test = by_term(fitline.ols("y ~ h + h:g", twelve), kind)["h:g"]
        assert test.df == 2
        agree([test.sum_sq, test.p_value], [192.333333, 0.099202], 5)
    with pytest.raises(FitlineError, match="Use type=2"):
        fitline.ols("y ~ h + h:g", twelve).anova(3)


def test_type_1_follows_the_order_written(twelve):
    tests = by_term(fitline.ols("y ~ x + h", twelve), 1)
    assert list(tests) == ["x", "h", "Residuals"]
    agree(tests["h"].p_value, 0.22616, 4)


@pytest.mark.parametrize("se", ["classical", "hc3"])
@pytest.mark.parametrize(
    "formula", ["y ~ {} * C(sex) * poly(bp, 2)", "y ~ {} / C(sex)", "y ~ 0 + {} * C(sex)"]
)
def test_type_3_does_not_depend_on_the_baseline(formula, se):
    first, second = (
        fitline.ols(formula.format(f'C(band, ref="{level}")'), diabetes(), se=se).anova(3).drop("term")
        for level in ("low", "top")
    )
    agree(first, second)


@pytest.mark.parametrize("se", ["classical", "hc1"])
def test_an_aliased_column_comes_back_when_another_leaves(se):
    table = diabetes().with_columns(low=(pl.col("band") == "low") * 1)
    tests = by_term(fitline.ols("y ~ band + bp + low", table, se=se), 2)
    assert [test.df for test in tests.values()][:3] == [1, 1, 0]
    agree(
        tests["band"].statistic,
        fitline.ols("y ~ band + bp", table, se=se).test("band[mid] = band[top]").statistic,
    )


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_type_1_on_many_terms(se):
    x = np.random.default_rng(0).normal(size=(300, 70))
    x[:, 5] = x[:, 4]
    fit = fitline.ols(x[:, 1:], x[:, 0], se=se)
    slots, tests = fit._model.design.slots, Anova(fit._model).table(1)
    for place in (0, 4, 30, 68):
        alone = Anova(fit._model).conditional("", slots[place + 1 : place + 2], slots[place + 2 :])
        agree([tests[place].sum_sq, tests[place].statistic], [alone.sum_sq, alone.statistic])


def test_partial_r_squared_is_what_a_term_takes_off_the_rest():
    table = diabetes().drop_nulls()
    full, rest = (fitline.ols(formula, table) for formula in ("y ~ band + bmi", "y ~ bmi"))
    agree(full.partial_r_squared()[0, 2], 1 - (1 - full.r_squared) / (1 - rest.r_squared))


def test_models_that_dropped_different_rows_are_refitted():
    table = diabetes()
    with pytest.warns(FitlineWarning, match="refitted on the 430 rows"):
        ours = fitline.anova(fitline.ols("y ~ bp", table), fitline.ols("y ~ bp + bmi", table))
    agree(ours[1, "statistic"], fitline.ols("y ~ bp + bmi", table).t_values[2] ** 2)


def test_a_line_through_zero_is_within_one_with_a_large_intercept():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 200))
    small, large = (
        fitline.ols(f, {"x": x, "z": z, "y": 1e5 + x + noise}) for f in ("y ~ x - 1", "y ~ x + z")
    )
    squares = [np.sum(np.square(fit.residuals)) for fit in (small, large)]
    agree(fitline.anova(small, large)[1, "statistic"], (squares[0] / squares[1] - 1) * 197 / 2)


def test_a_lag_is_tested_on_the_rows_that_have_one():
    small, large = (fitline.ols(f, diabetes(), time=True) for f in ("y ~ bp", "y ~ bp + lag(bp)"))
    with pytest.warns(FitlineWarning, match="refitted"):
        agree(fitline.anova(small, large)[1, "statistic"], large.t_values[2] ** 2)


@pytest.mark.parametrize(
    ("small", "message"),
    [
        (lambda t: fitline.ols("y ~ s1", t), "not within"),
        (lambda t: fitline.ols("y ~ s1 + s2 + s3", t), "same number of coefficients"),
        (lambda t: fitline.ols("log(y) ~ bp", t), "different responses"),
        (lambda t: fitline.ols("y ~ bp", t[1:]), "not fitted on the same rows"),
        (lambda t: fitline.ols("y ~ bp", pl.concat([t, t])), "not fitted on the same rows"),
        (lambda t: fitline.ols("y ~ bp", t, weights="s5"), "not fitted on the same rows"),
        (
            lambda t: fitline.ols("y ~ bp", t.with_columns(pl.col("bp").reverse())),
            "not fitted on the same rows",
        ),
        (lambda t: fitline.ols("y ~ C(sex)", t.with_columns(pl.col("sex").reverse())), "the same rows"),
        (lambda t: "y ~ bp", "results of fitline.ols"),
    ],
)
def test_models_that_cannot_be_compared(small, message):
    table = fitline.example("diabetes")
    with pytest.raises(FitlineError, match=message):
        fitline.anova(small(table), fitline.ols("y ~ bp + s5 + C(sex)", table))


def test_models_are_nested_by_what_they_span_and_not_by_their_names():
    table = fitline.example("diabetes")
    large = fitline.ols("y ~ s1 + s2 + bp", table, se="hc3")
    ours = fitline.anova(fitline.ols("y ~ I(s1 - s2) + bp", table), large)
    agree(ours[1, "statistic"], large.test("s1 + s2 = 0").statistic)
    x, y = table["s1", "s2", "bp"].to_numpy(), table["y"].to_numpy()
    ours = fitline.anova(fitline.ols(x[:, 1:], y), fitline.ols(x, y))
    agree(ours[1, "statistic"], fitline.ols(x, y).t_values[1] ** 2)
    with pytest.raises(FitlineError, match="not within"):
        fitline.anova(fitline.ols(x[:, 2:], y), fitline.ols(x[:, :2], y))


@pytest.fixture(scope="module")
def awkward():
    table = diabetes().rename({"s1": "a-b, c", "s2": "2", "s3": "bp2"})
    return fitline.ols("y ~ bp + bp2 + `a-b, c` + `2` + I(s4 + 1) + s5^2 + band + bp:age", table)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("bp", "bp == 0"),
        ("bp = 2 bp2", "(bp - 2*bp2) / 4 = 0"),
        ("a-b, c = 1", "`a-b, c` - 1 = 0"),
        ("2 * `2` = 1e0", "`2` = .5"),
        ("I(s4+1) = -s5**2", "I(s4 + 1) + s5^2"),
        ("band = 0", ["band[mid]", "band[top]"]),
        ("bp = bp2 = bp:age", "bp = bp2; bp2 = bp:age\n bp = bp:age"),
        ("(Intercept) = 3", "Intercept = 3"),
    ],
)
def test_spellings_of_one_hypothesis(awkward, text, same):
    first, second = awkward.test(text), awkward.test(same)
    assert first.df == second.df
    agree(first.statistic, second.statistic)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no hypothesis"),
        ("bpp = 0", "Did you mean 'bp'"),
        ("band[lo] = 0", "not a term of the model"),
        ("bp * bp2 = 0", "not linear"),
        ("bp / 0 = 1", "divides by zero"),
        ("bp > 0", "two-sided"),
        ("bp =", "lacks a term"),
        ("(bp = 0", "closing bracket"),
        ("1 = 1", "restricts no coefficient"),
        ("bp = 1, bp = 2", "contradict"),
        ("band = 1", "whole term"),
        ("(" * 99 + "bp", "more than 40 deep"),
        ("print(1)", "not a term of the model"),
        (np.eye(2), "as text"),
    ],
)
def test_bad_hypotheses(awkward, text, message):
    with pytest.raises(FitlineError, match=message):
        awkward.test(text)


def test_an_aliased_term_cannot_be_tested(twelve):
    with pytest.raises(FitlineError, match="is aliased"):
        fitline.ols("y ~ x + I(2 * x)", twelve).test("I(2 * x) = 0")


@pytest.mark.parametrize(
    ("formula", "se"), [("y ~ x", "classical"), ("y ~ x - 1", "classical"), ("y ~ x", "hc3")]
)
def test_calibration_inverts_the_prediction_interval(twelve, formula, se):
    fit = fitline.ols(formula, twelve, weights="w", se=se)

    def reaching(column):
        return brentq(lambda x: fit.predict_interval({"x": x}, level=0.9, weights=6)[0, column] - 30, -50, 50)

    found = fit.calibrate(30, 0.9, replicates=3, weights=2)
    agree(found["estimate", "lower", "upper"].row(0), [reaching(name) for name in ("fit", "upper", "lower")])


def test_calibration_at_its_limits(twelve):
    plain, shifted = (fitline.ols(f"y ~ I(x + {shift})", twelve).calibrate([30, None]) for shift in (0, 1e12))
    agree(shifted["std_error"], plain["std_error"], 12)
    assert np.isnan(plain[1, "estimate"])
    assert fitline.ols("z ~ w", twelve).calibrate(4)["lower", "upper"].row(0) == (-np.inf, np.inf)
    with pytest.raises(FitlineError, match="straight line"):
        fitline.ols("y ~ x + z", twelve).calibrate(30)
    with pytest.raises(FitlineError, match="each measurement's weight"):
        fitline.ols("y ~ x", twelve, weights="w").calibrate(30)


def test_a_baseline_counts_as_zero():
    fit = fitline.ols("y ~ bmi * band", diabetes(), se="hc3")
    assert fit.test("band[mid] = band[low]").p_value == fit.test("band[mid]").p_value
    slopes = fit.test("bmi:band[low] = band[mid]:bmi = bmi:band[top]")
    agree(slopes.p_value, fit.test("bmi:band").p_value)
    with pytest.raises(FitlineError, match="a baseline counts as 0"):
        fit.test("band[low] = 0")


def test_a_term_beside_its_interaction_says_where_it_is_tested():
    fit = fitline.ols("y ~ band * C(sex) + bmi * s5", diabetes())
    assert "only at C(sex) = 1, the baseline" in fit.test("band").notes[0]
    assert "only at s5 = 0." in str(fit.test("bmi"))
    assert not fit.test("band, band:C(sex)").notes and not fit.test("bmi:s5").notes


def test_one_equation_has_the_interval_of_its_terms():
    fit = fitline.ols("y ~ bmi + s5", diabetes(), se="cluster:firm")
    result, row = fit.test("bmi = 3"), fit["bmi"]
    agree([result.conf_low, result.conf_high], [row.conf_low, row.conf_high])
