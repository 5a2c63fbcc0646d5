"""The page and its calculator in headless Chromium."""

import shutil
from datetime import date, datetime

import numpy as np
import pytest
from report_reading import AWKWARD, awkward_model

import fitline

NEW = {
    "area": 123.5,
    "age": 7,
    "city": "Tromsø",
    "garden": True,
    "sold": date(2022, 3, 4),
    "rooms": 3,
    "street": "s17",
    "w": 2.5,
    "stamp": 1.8e12 + 5000,
    "year": 2013.37,
}


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path).new_page()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a fit's report. It may log no error, and ask for nothing but itself."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: (
            request.url.startswith((tmp_path.as_uri(), "data:")) or trouble.append(request.url)
        ),
    }
    for event, listener in listeners.items():
        browser.on(event, listener)

    def open_report(fit):
        browser.goto(fit.report(tmp_path / "report.html").as_uri())
        return browser

    yield open_report
    for event, listener in listeners.items():
        browser.remove_listener(event, listener)
    assert not trouble


def enter(page, values):
    for name, value in values.items():
        field = page.get_by_label(name, exact=True)
        if isinstance(value, str | bool) or field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(str(value))
        else:
            field.fill(value.isoformat() if isinstance(value, date) else str(value))


def answers(page, kind):
    script = "ids => ids.map(id => Number(document.getElementById(id).dataset.value))"
    return page.evaluate(script, ["predicted", f"{kind}-lower", f"{kind}-upper"])


def assert_agrees(page, fit, values, level=0.95):
    enter(page, values)
    for kind in ("prediction", "mean"):
        expected = np.array(fit.predict_interval(values, kind=kind, level=level).row(0))
        np.testing.assert_allclose(answers(page, kind), expected, rtol=1e-14, atol=1e-8 * fit.sigma)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log(price) ~ log(area) * city + poly(age, 3) + sold + garden", {"se": "hc3"}),
        (
            "price ~ scale(area):center(age) + C(rooms) * city + sqrt(area) + I(-age / area^1.5) - 1",
            {"weights": "w"},
        ),
        (
            "price ~ C(rooms) + rooms:area + I(garden * age) + I(2 * rooms) + I(area^-2)",
            {"se": "cluster:street"},
        ),
        ("I(price + 1e12) ~ stamp + area", {"se": "hac:3", "frequency_weights": "rooms"}),
        ("price ~ poly(year, 6, raw=True)", {"se": "hc1"}),
        ("price ~ area + street", {}),
        ("price ~ area + street", {"se": "cluster:city,rooms"}),
        ("price ~ area + age", {"solver": "gd"}),
    ],
)
def test_the_calculator_agrees_with_predict_interval(opened, undrawn, houses, formula, options):
    fit = fitline.ols(formula, houses, **options)
    names = [*fit._model.design.terms.predictor_kinds, *["w"] * ("weights" in options)]
    assert_agrees(opened(fit), fit, {name: NEW[name] for name in names})


def test_the_calculator_takes_times_of_day(opened, undrawn, twelve):
    times = np.datetime64("2027-01-01T08:00", "us") + np.arange(12) * np.timedelta64(7, "m")
    fit = fitline.ols("y ~ t", {"y": twelve["y"], "t": times})
    assert_agrees(opened(fit), fit, {"t": datetime(2027, 1, 1, 8, 30, 15)})


def test_an_undefined_interval_is_not_made_up(opened, undrawn, twelve):
    fit = fitline.ols("y ~ x + last", twelve.with_columns(last=twelve["x"] == 12), se="hc3")
    page = opened(fit)
    assert_agrees(page, fit, {"x": 3, "last": False})
    assert_agrees(page, fit, {"x": 12, "last": True})
    assert page.inner_text("#mean-lower") == "n/a" and "no interval" in page.inner_text("#calculator-note")


def test_the_calculator_explains_itself(opened, undrawn, houses):
    fit = fitline.ols("log(price) ~ log(area)", houses)
    page = opened(fit)
    assert page.inner_text("#calculator-note") == ""
    page.select_option("#level", "80")
    assert_agrees(page, fit, {"area": 100}, level=0.8)
    assert page.inner_text("#unlogged") == f"{np.exp(fit.predict({'area': 100})[0]):,.0f}"
    for typed, note in (("5000", "Extrapolating"), ("-1", "undefined"), ("", "Enter a value for area")):
        page.get_by_label("area", exact=True).fill(typed)
        assert note in page.inner_text("#calculator-note")
    assert page.inner_text("#predicted") == "n/a"


def test_awkward_text_shows_as_typed_and_the_page_fits_a_phone(opened):
    formula, data = awkward_model()
    fit = fitline.ols(formula, data)
    page = opened(fit)
    assert all(text in page.inner_text("#coefficients") for text in AWKWARD[:-1])
    assert_agrees(page, fit, dict.fromkeys(AWKWARD[:-2], 0.25) | {AWKWARD[-2]: "</script>"})
    assert page.evaluate(
        "document.images.length > 6 && [...document.images].every(image => image.naturalWidth)"
    )
    for width in (340, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_lasso_s_page_offers_no_interval_and_no_term_that_is_out(opened, undrawn):
    fit = fitline.lasso("y ~ bmi + age", "example:diabetes", alpha=10)
    enter(page := opened(fit), row := {"bmi": 31.5, "age": 40})
    assert fit.selected == ["bmi"]
    assert answers(page, "mean")[0] == pytest.approx(fit.predict(row)[0])
    assert not any(words in page.inner_text("body") for words in ("n/a", "See the coefficients"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, 4) * g + bs(z, 5) + offset(z / 2)", {}),
        ("y ~ cut(x, 3) + I(g == 'b' | z > 1) + month(day) + weekday(day) + year(day)", {}),
        ("y ~ asinh(x) + I(day >= '2021-01-01' & !(z < 0)) + factor(floor(z / 9))", {"weights": "1 / x^2"}),
    ],
)
def test_the_calculator_runs_every_function_of_a_formula(opened, formula, options):
    rng = np.random.default_rng(0)
    data = {"x": rng.uniform(1, 9, 150), "z": rng.normal(size=150), "g": rng.choice(list("abc"), 150)}
    data |= {"day": np.datetime64("2020-01-01") + rng.integers(0, 800, 150), "y": rng.normal(size=150)}
    page = opened(fit := fitline.ols(formula, data, **options))
    for row in ((0.5, -0.2, "b", date(2020, 2, 29)), (4.4, 5.5, "b", date(2021, 12, 31))):
        values = dict(zip(data, row, strict=False))
        assert_agrees(page, fit, {name: values[name] for name in fit._model.design.terms.predictor_kinds})
