"""The page and its calculator in headless Chromium."""

import re
import shutil
import subprocess
from base64 import b64decode
from datetime import date, datetime

import gappy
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
        elif isinstance(value, date):
            field.fill(value.isoformat())
        else:
            typed(page, name, str(value))


def typed(page, name, text):
    """Types key by key, over what was there, and gives the message beside the field."""
    field = page.get_by_label(name, exact=True)
    field.evaluate("field => { field.focus(); field.select(); }")
    page.keyboard.press("Backspace")
    page.keyboard.type(text)
    return field.evaluate("field => field.parentNode.querySelector('.note').textContent")


def answers(page, kind):
    script = "ids => ids.map(id => Number(document.getElementById(id)?.dataset.value))"
    return page.evaluate(script, ["predicted", f"{kind}-lower", f"{kind}-upper"])


def assert_agrees(page, fit, values, level=0.95):
    enter(page, values)
    for kind in ("prediction", "mean"):
        expected = np.array(fit.predict_interval(values, kind=kind, level=level).row(0))
        np.testing.assert_allclose(answers(page, kind), expected, rtol=1e-14, atol=1e-8 * fit.sigma)


def test_a_blank_is_filled_as_in_the_fit(opened):
    fit = fitline.ols("y ~ log(a) * b + g", fitline.read(gappy.table(gaps=0.1)), impute=True)
    page = opened(fit)
    assert_agrees(page, fit, {"a": 2.0, "b": 1.0, "g": "(missing)"})
    assert "filled as in the fit" in typed(page, "a", "")
    expected = fit.predict_interval({"a": None, "b": 1.0, "g": None}).to_numpy()[0]
    assert answers(page, "prediction") == pytest.approx(expected)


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
    fit = fitline.ols(formula, houses, **{"se": "classical"} | options)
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
    fit = fitline.ols("log(price) ~ log(area)", houses, se="classical")
    page = opened(fit)
    assert page.inner_text("#calculator-note") == ""
    page.select_option("#level", "80")
    assert_agrees(page, fit, {"area": 100}, level=0.8)
    assert page.inner_text("#unlogged") == f"{np.exp(fit.predict({'area': 100})[0]):,.0f}"
    for text, note in (("5000", "Outside the range"), ("-1", "must be above 0"), ("", "Enter a number")):
        assert note in typed(page, "area", text)
        assert "area" in page.inner_text("#calculator-note")
    assert page.inner_text("#predicted") == "n/a"


@pytest.mark.parametrize(("function", "undo"), [("log10", lambda y: 10**y), ("log1p", np.expm1)])
def test_a_logged_response_is_answered_first_in_its_own_units(opened, undrawn, houses, function, undo):
    fit = fitline.ols(f"{function}(age + 1) ~ area", houses, se="classical")
    enter(page := opened(fit), {"area": 100})
    assert page.inner_text(".answer").startswith("Typical age + 1")
    shown = page.locator(".answer output").evaluate_all("all => all.map(one => Number(one.dataset.value))")
    case, mean = (fit.predict_interval({"area": 100}, kind=kind).row(0) for kind in ("prediction", "mean"))
    np.testing.assert_allclose(shown, [*undo(np.array([*case, *mean[1:]])), *case, *mean[1:]])


def test_a_typed_number_is_read_rightly_or_refused(opened, undrawn, twelve):
    fit = fitline.ols("y ~ x + pay", twelve.with_columns(pay=9000 * twelve["x"] ** 2))
    page = opened(fit)
    for name, text, value in [
        ("x", "10,5", 10.5),
        ("x", "0,125", 0.125),
        ("x", "−1.5e1", -15),
        ("x", "1.234,5", 1234.5),
        ("x", "1,234.5", 1234.5),
        ("x", "1 500", 1500),
        ("pay", "81,000", 81_000),
    ]:
        enter(page, row := {"x": 3, "pay": 0})
        assert ("Read as" in typed(page, name, text)) == ("e" not in text)
        assert answers(page, "mean")[0] == pytest.approx(fit.predict(row | {name: value})[0])
    refusals = dict.fromkeys(["1,2,3", "12kg", "0x10", "1 5", "--1"], "not a number")
    for text, note in (refusals | {"1,500": "1500 or 1.5", "1e999": "too large"}).items():
        assert note in typed(page, "x", text)
        assert page.inner_text("#predicted") == "n/a"


def test_each_fault_is_told_beside_its_own_field(opened, undrawn, houses):
    formula = "price ~ sqrt(age) + I(1 / area) + log(year - 1900) + factor(floor(rooms / 2))"
    page = opened(fitline.ols(formula, houses, weights="w"))
    assert "group that the model was not fitted on" in typed(page, "rooms", "90")
    assert "square root of this" in typed(page, "age", "-1")
    assert "divides by this" in typed(page, "area", "0")
    assert "must be above 0 but is -10" in typed(page, "year", "1890")
    assert "weight must be above 0" in typed(page, "w", "0")
    assert page.locator("[aria-invalid=true]").count() == 5


def test_the_ends_of_a_printed_range_are_inside_it(opened, undrawn):
    rng = np.random.default_rng(1)
    data = {"y": rng.normal(size=40), "a": rng.lognormal(0, 4, 40), "b": rng.uniform(1e3, 9e5, 40)}
    data["day"] = np.datetime64("2020-01-01T13:00") + np.arange(40) * np.timedelta64(3, "D")
    page = opened(fitline.ols("y ~ log(a) + b + day", data))
    for place in range(3):
        for end in page.inner_text(f"#input-{place}-hint").split(" to "):
            page.fill(f"#input-{place}", end)
            assert page.inner_text("#calculator-note") == ""


@pytest.fixture(scope="module")
def crowded():
    """Money, long names, long levels, many columns and a bend to warn of."""
    rng = np.random.default_rng(2)
    data = {f"Household_measure_{letter}": rng.uniform(0, 9, 90) for letter in "ABCDEFGHIJK"}
    noise = rng.normal(0, 9e4, 90)
    data["Sale price of the property in dollars"] = 3e4 * data["Household_measure_A"] ** 2 + noise
    sides = rng.choice(["North", "South", "East"], 90)
    data["district"] = [f"Metropolitan planning district of the county: {side}" for side in sides]
    return fitline.ols("`Sale price of the property in dollars` ~ .", data)


def test_a_crowded_page_reads_on_a_laptop_a_phone_and_paper(opened, crowded, tmp_path):
    page = opened(crowded)
    page.set_viewport_size({"width": 1366, "height": 660})
    assert page.locator(".cautions dt").first.bounding_box()["y"] < 620
    assert page.locator("#input-11 option").all_inner_texts() == ["…East", "…North", "…South"]
    assert page.inner_text("#input-11-note").startswith("Metropolitan planning")

    page.set_viewport_size({"width": 375, "height": 660})
    hiding = (
        "all => all.some(one => one.scrollWidth > one.clientWidth || one.scrollHeight > one.clientHeight)"
    )
    assert not page.locator("nav, .inputs, #coefficients .scroll").evaluate_all(hiding)
    for source, width in page.evaluate("[...document.images].map(one => [one.src, one.width])"):
        picture = b64decode(source.partition(",")[2]).decode()
        scale = width / float(re.search(r'width="([\d.]+)pt"', picture)[1])
        assert min(map(float, re.findall(r"font-size: ([\d.]+)px", picture))) * scale > 10.5
        assert "1e6" not in re.findall(r">([^<]+)</text>", picture)

    page.emulate_media(color_scheme="dark")
    ground = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(ground) == "rgb(18, 23, 29)"
    page.emulate_media(media="print")
    assert page.evaluate(ground) == "rgb(255, 255, 255)"
    page.emulate_media(media="null", color_scheme="null")

    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = ["pdftotext", "-layout", tmp_path / "report.pdf", "-"]
    text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    sheets = text.replace("ﬁ", "fi").split("\f")

    def sheet_of(heading):
        return next(one for one in sheets if re.search(rf"(?m)^\W*(\d +)?{heading}$", one))

    last_row = page.locator(".matrix tr").last.locator("td").all_inner_texts()
    assert len(last_row) == 11 and re.search(" +".join(last_row), sheet_of("Correlations"))
    assert "Actual against predicted" in sheet_of("Fit and effects")
    assert "Residuals against fitted values" in sheet_of("Diagnostics")
    assert "Household_measure_A" in sheet_of("Effects").partition("stay typical")[2]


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
    page = opened(fit := fitline.ols(formula, data, se="classical", **options))
    for row in ((0.5, -0.2, "b", date(2020, 2, 29)), (4.4, 5.5, "b", date(2021, 12, 31))):
        values = dict(zip(data, row, strict=False))
        assert_agrees(page, fit, {name: values[name] for name in fit._model.design.terms.predictor_kinds})


def test_an_infinite_weight_leaves_the_interval_of_the_line(opened):
    x = np.arange(1.0, 41)
    y = 3 * x + x * np.random.default_rng(0).normal(size=40) / 10
    fit = fitline.ols("y ~ x", {"x": x, "y": y}, weights="1 / x^2", se="classical")
    assert_agrees(opened(fit), fit, {"x": 0})
