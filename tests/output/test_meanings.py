"""The plain words, against the coefficients worked through by hand."""

import math

import numpy as np
import pytest
from report_reading import figures_in

import fitline
from fitline.output.report.meanings import explain
from fitline.output.report.predictors import predictors


def said(fit, column, **quartiles):
    return next(one for one in explain(fit._model, predictors(fit._model, quartiles)) if one.column == column)


def amount(statement):
    return figures_in(statement.amount)[0] * (-1 if statement.amount.endswith("lower") else 1)


def about(value):
    return pytest.approx(value, rel=6e-3)


@pytest.mark.parametrize(
    ("formula", "opening", "expected"),
    [
        ("price ~ area", "Where area is higher by 1, price is on average", lambda b: b),
        ("price ~ I(area / 100)", "Where area is higher by 1, price is on average", lambda b: b / 100),
        ("price ~ center(area)", "Where area is higher by 1, price is on average", lambda b: b),
        ("price ~ log(area)", "Where area is 10% higher, price is on average", lambda b: b * math.log(1.1)),
        (
            "price ~ log2(3 * area)",
            "Where area is 10% higher, price is on average",
            lambda b: b * math.log2(1.1),
        ),
        ("log(price) ~ area", "Where area is higher by 1, price is typically", lambda b: 100 * math.expm1(b)),
        (
            "log10(price) ~ rooms",
            "Where rooms is higher by 1, price is typically",
            lambda b: 100 * (10**b - 1),
        ),
        (
            "log1p(price) ~ area",
            "Where area is higher by 1, 1 + price is typically",
            lambda b: 100 * math.expm1(b),
        ),
        (
            "log(price) ~ log(area)",
            "Where area is 1% higher, price is typically",
            lambda b: 100 * (1.01**b - 1),
        ),
        ("sqrt(price) ~ area", "Where area is higher by 1, sqrt(price) is on average", lambda b: b),
        ("price ~ sold", "Where sold is one year later, price is on average", lambda b: 365.25 * b),
        ("price ~ stamp", "Where stamp is higher by 100,000, price is on average", lambda b: 1e5 * b),
        (
            "log(price) ~ garden",
            "Where garden is True rather than False, price is typically",
            lambda b: 100 * math.expm1(b),
        ),
    ],
)
def test_one_term_in_its_own_units(houses, formula, opening, expected):
    fit = fitline.ols(formula, houses, se="hc3")
    (statement,) = said(fit, *fit._model.design.terms.predictor_kinds).statements
    row = fit[fit.terms[1]]
    assert statement.opening == opening
    assert amount(statement) == about(expected(row.estimate))
    ends = sorted(abs(expected(end)) for end in (row.conf_low, row.conf_high))
    assert sorted(figures_in(statement.interval.replace("95%", ""))) == about(ends)
    assert ("unclear" in statement.interval) == (row.p_value > 0.05)


def test_a_scaled_term_is_told_in_the_column_s_units(houses):
    scaled, plain = (said(fitline.ols(f"price ~ {term}", houses), "area") for term in ("scale(area)", "area"))
    assert scaled == plain


def test_a_factor_is_compared_with_its_baseline(houses):
    fit = fitline.ols('price ~ C(city, ref="Oslo") + area', houses)
    bergen, tromso = said(fit, "city").statements
    assert bergen.opening.startswith("Where city is Bergen rather than Oslo,")
    assert [amount(bergen), amount(tromso)] == about(list(fit.coef[1:3]))


def test_an_interaction_gives_each_level_its_own_slope_and_interval(houses):
    fit = fitline.ols("price ~ area * city", houses)
    oslo = said(fit, "area").statements[1]
    alone = fitline.ols('price ~ area * C(city, ref="Oslo")', houses)["area"]
    assert oslo.opening.startswith("At city = Oslo:")
    assert amount(oslo) == about(alone.estimate)
    assert figures_in(oslo.interval)[1:] == about([alone.conf_low, alone.conf_high])
    first = said(fit, "city", area=(60, 80, 100)).statements[0]
    assert first.opening.startswith("At area = 60: where city is Oslo rather than Bergen")
    assert amount(first) == about(fit["city[Oslo]"].estimate + 60 * fit["area:city[Oslo]"].estimate)


@pytest.mark.parametrize("curve", ["age + age^2", "poly(age, 2)", "poly(age, 2, raw=True)"])
def test_a_curve_is_told_between_values_with_its_turn(houses, curve):
    _, _, slope, bend = fitline.ols("log(price) ~ log(area) + age + age^2", houses).coef
    meaning = said(fitline.ols(f"log(price) ~ log(area) + {curve}", houses), "age", age=(20, 40, 70))
    changes = [slope * (b - a) + bend * (b * b - a * a) for a, b in ((20, 40), (40, 70))]
    assert list(map(amount, meaning.statements)) == about(list(100 * np.expm1(changes)))
    assert f"lowest near age = {-slope / 2 / bend:.0f}." in meaning.remark


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_nothing_is_said_of_a_combination_that_never_occurs(houses):
    data = houses.filter((houses["city"] != "Bergen") | houses["garden"])
    meaning = said(fitline.ols("price ~ city * garden", data), "garden")
    assert not any("Bergen" in statement.opening for statement in meaning.statements)
    assert "cannot separate" in meaning.remark
    oslo = data.filter(data["city"] == "Oslo")
    means = {garden: oslo.filter(garden=garden)["price"].mean() for garden in (True, False)}
    assert amount(meaning.statements[0]) == about(means[True] - means[False])


def test_many_levels_are_cut_to_the_clearest(houses):
    fit = fitline.ols("price ~ area + street", houses)
    meaning = said(fit, "street")
    assert len(meaning.statements) == 6 and "100 levels" in meaning.remark
    assert max(map(amount, meaning.statements)) == about(fit.coef[2:].max())
