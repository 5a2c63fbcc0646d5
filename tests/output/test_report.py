"""What a report holds, and how it is written."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from click.testing import CliRunner
from report_reading import Page, sheet_text

import fitline
from fitline import FitlineError
from fitline.cli import main
from fitline.document.model import Illustration
from fitline.output.report.accuracy import accuracy


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return CliRunner().invoke(main, list(words), catch_exceptions=False)


def read(fit):
    return Page(fit.report("report.html").read_text("utf-8"))


def test_the_diabetes_report_is_whole_and_self_contained():
    assert run("report", "example:diabetes", "-o", "out.html").exit_code == 0
    html = Path("out.html").read_text("utf-8")
    page = Page(html)
    order = "findings data coefficients fit diagnostics out-of-sample calculator reproduce"
    assert [attrs["id"] for tag, attrs in page.tags if tag == "section"] == order.split()
    for expected in (
        "Where bmi is higher by 1, y is on average 5.6 higher (95% interval 4.15 to 7.06).",
        "associations, which need not be causes",
        "s1 1 59.20",
        "Breusch-Pagan",
        "The standard errors are robust (HC3)",
        f"fitline {fitline.__version__}: fitline report example:diabetes -o out.html",
    ):
        assert expected in page.text
    assert "Left out" not in page.text and page.count("img") == 10 and page.count("figcaption") == 6
    links = [attrs[name] for _, attrs in page.tags for name in ("src", "href") if name in attrs]
    assert all(link.startswith(("#", "data:")) for link in links) and "url(" not in html
    assert len(html) < 2e6


def test_the_stated_command_and_code_make_the_same_report(undrawn, houses):
    houses.write_csv("my sales.csv", separator=";")
    options = [
        "--y",
        "price",
        "--x",
        "area",
        "--x",
        "city",
        "--sep",
        ";",
        "--test-size",
        "0.25",
        "--no-shuffle",
    ]
    run("report", "my sales.csv", *options, "--se", "hc1", "--title", "It's", "-o", "a.md")
    first = Path("a.md").read_text("utf-8")
    Path("a.md").unlink()
    run(*shlex.split(first.split("```")[-2])[1:])
    assert Path("a.md").read_text("utf-8") == first and "75 rows held out" in first

    fit = fitline.ols("price ~ area", "my sales.csv", sep=";", weights="w", test_size=0.2, seed=4)
    assert (
        "fitline.ols('price ~ area', 'my sales.csv', weights='w', test_size=0.2, seed=4, sep=';')"
        in read(fit).text
    )


def test_rows_are_named_as_in_the_spreadsheet_and_unused_columns_stay_out(undrawn, houses):
    data = houses.with_columns(
        price=houses["price"].clone().scatter(40, 1e7), area=houses["area"].clone().scatter(2, None)
    )
    data.write_excel("sales.xlsx", position="A3")
    fit = fitline.ols("price ~ area + city", "sales.xlsx")
    text = read(fit).text
    assert "Cook's distance 44 " in text and "area missing in 1" in text and "city = Bergen" in text
    written = (
        Path("report.html").read_text("utf-8")
        + fit.report("r.md").read_text("utf-8")
        + sheet_text(fit.report("r.xlsx"))
    )
    assert not re.search("PRIVATE|owner|street", written)


def test_a_skipped_totals_row_is_noted_but_not_quoted(undrawn):
    rows = "".join(f"n{i},{i},{9000 + i},{i * i % 7}\n" for i in range(20))
    Path("pay.csv").write_text(f"name,x,salary,y\n{rows}Total,190,180190,41\n")
    text = read(fitline.ols("y ~ x", "pay.csv")).text
    assert "Skipped line 22" in text and "180190" not in text


def test_out_of_sample_errors_match_refitting_without_each_cluster(twelve):
    x, y, groups = (twelve[name].to_numpy() for name in "xyg")
    model = [
        y[i] - np.polyval(np.polyfit(x[groups != g], y[groups != g], 1), x[i]) for i, g in enumerate(groups)
    ]
    mean = [y[i] - y[groups != g].mean() for i, g in enumerate(groups)]
    found = accuracy(fitline.ols("y ~ x", twelve, se="cluster:g")._model)
    assert [found.rmse, found.baseline_rmse] == pytest.approx(
        np.sqrt(np.mean(np.square([model, mean]), axis=1))
    )


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(
    ("formula", "data", "reason"),
    [
        ("y ~ x", {"x": [1, 2, 4], "y": [2, 1, 5]}, "3 used"),
        ("y ~ x", {"x": [1, 2], "y": [2, 1]}, "no more rows than coefficients"),
        ("y ~ 1", {"y": [2]}, "Left out"),
        ("y ~ x", {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}, "perfect"),
        ("y ~ x", {"x": [1, 2, 3, 4], "y": [5, 5, 5, 5]}, "response is constant"),
        ("y ~ 1", {"y": [1, 5, 2, 4]}, "no predictors"),
        ("y ~ x + z", {"x": [1, 2, 3, 4, 5], "z": [7] * 5, "y": [1, 5, 2, 4, 9]}, "Aliased z"),
        ("y ~ I(1 / x) - 1", {"x": [-2, -1, 1, 2], "y": [1, 5, 2, 4]}, "uncentred"),
    ],
)
def test_thin_data_gives_reasons_and_no_nan(undrawn, formula, data, reason):
    fit = fitline.ols(formula, data)
    texts = [read(fit).text, fit.report("r.md").read_text("utf-8"), sheet_text(fit.report("r.xlsx"))]
    assert reason in texts[0]
    assert not re.search(r"\b(nan|None)\b", " ".join(texts))


def test_the_equation_keeps_its_brackets(undrawn, twelve):
    assert re.search(r"y = [\d.]+ \+ [\d.]+ \(x \+ z\) ", read(fitline.ols("y ~ I(x + z)", twelve)).text)


def test_a_saved_model_reports_what_needs_no_rows(houses):
    fitline.ols("price ~ area + city", houses).save("model.json")
    text = read(fitline.load("model.json")).text
    assert "Where area is higher by 1" in text and "Predicted price" in text and "needs the rows" in text


def test_two_hundred_terms_stay_readable(undrawn):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 200))
    page = read(fitline.ols(x, x.sum(axis=1) + random.normal(size=500)))
    assert page.text.count("(95% interval") == 8 and "189 more terms" in page.text
    assert "The strongest pairs" in page.text and page.count("input") == 200


def test_markdown_has_its_pictures_beside_it(tmp_path):
    text = fitline.ols("Y ~ X", "example:auto_insurance").report("my (1).md").read_text("utf-8")
    pictures = {unquote(link) for link in re.findall(r"^!\[.*\]\((.*)\)$", text, re.M)}
    assert len(pictures) == 6 and {path.name for path in tmp_path.iterdir()} == {"my (1).md", *pictures}
    assert all(Path(name).read_bytes().startswith(b"\x89PNG") for name in pictures)
    assert "> Y = 19.99 + 3.414 X" in text


def test_an_input_is_never_overwritten(houses):
    houses.write_excel("sales.xlsx")
    Path("link.xlsx").symlink_to("sales.xlsx")
    before = Path("sales.xlsx").read_bytes()
    result = run("report", "sales.xlsx", "price ~ area", "-o", "./sales.xlsx")
    assert result.exit_code == 1 and "is an input" in result.stderr
    with pytest.raises(FitlineError, match="is an input"):
        fitline.ols("price ~ area", "sales.xlsx").report("link.xlsx")
    assert Path("sales.xlsx").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "message"), [("r.pdf", r"\.html, \.xlsx or \.md"), ("none/r.html", "no folder")]
)
def test_a_bad_destination_is_named(twelve, name, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols("y ~ x", twelve).report(name)


def test_a_failure_leaves_the_old_report_and_nothing_else(tmp_path, twelve, monkeypatch):
    monkeypatch.setattr(Illustration, "rendered", lambda *_: b"picture")
    Path("r.md").write_text("old")
    Path("r-qq.png").mkdir()
    with pytest.raises(FitlineError, match=r"r-qq\.png"):
        fitline.ols("y ~ x", twelve).report("r.md")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r-qq.png", "r.md"]
    assert Path("r.md").read_text() == "old"


def test_changed_data_stops_the_report(tmp_path, twelve):
    x, y = (twelve[name].to_numpy().astype(float) for name in "xy")
    fit = fitline.ols(x, y)
    y[0] += 5
    with pytest.raises(FitlineError, match="changed"):
        fit.report("r.html")
    assert not (tmp_path / "r.html").exists()
