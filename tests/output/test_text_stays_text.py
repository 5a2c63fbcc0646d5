"""Awkward names and levels, through every output."""

import csv
import warnings

import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from report_reading import AWKWARD, Page, awkward_model, sheet_text

import fitline
from fitline.cli import main
from fitline.document.csv_text import inert, inert_frame
from fitline.document.figures import figure_bytes
from fitline.document.markdown import markdown

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FORMULA, DATA = awkward_model()


@pytest.fixture(scope="module")
def fit():
    return fitline.ols(FORMULA, DATA)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(DATA).write_csv("data.csv")

    def run(*words):
        result = CliRunner().invoke(main, list(words), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def assert_as_typed(text):
    assert [one for one in AWKWARD if one not in text] == []


def assert_inert(page):
    assert_as_typed(page.text)
    assert not page.count("r") + page.count("em") + page.count("a") * (not page.count("nav"))


def test_the_page_and_its_plots(fit, tmp_path):
    page = Page(fit.report(tmp_path / "r.html", title="</title><script>").read_text("utf-8"))
    assert_inert(page)
    assert page.count("script") == 2 and "</title><script>" in page.text
    assert_as_typed(page.plot_text())


def test_markdown_and_workbooks(fit, tmp_path, undrawn):
    table = fitline.table([fit])
    for text in (fit.report(tmp_path / "r.md").read_text("utf-8"), table.to_markdown()):
        page = Page(MARKDOWN.render(text))
        assert_inert(page)
        assert not page.count("b") + page.count("script")
    for path in (fit.report(tmp_path / "r.xlsx"), table.save(tmp_path / "t.xlsx")):
        assert_as_typed(sheet_text(path))


def test_results_in_a_terminal_and_a_notebook(fit):
    for result in (fit, fitline.table([fit]), fitline.describe(DATA), fitline.ridge(FORMULA, DATA, alpha=1)):
        assert_as_typed(str(result))
        assert_inert(Page(result._repr_html_()))


def test_control_characters_do_not_reach_the_terminal(twelve):
    data = {"y": twelve["y"], "g": ["a", "b\x1b[2J\x07"] * 6}
    fit = fitline.ols("y ~ g", data)
    for result in (fit, fitline.table([fit]), fitline.describe(data), fitline.ols("y ~ 1", data, by="g")):
        assert "\x1b" not in str(result) and r"\x1b[2J" in str(result)


def test_a_picture_draws_the_text_without_mathematics(fit):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # This machine may have no Chinese font.
        broken = fitline.ols(r"`$\nothing{$` ~ `$^$`", {r"$\nothing{$": DATA["50%"], "$^$": DATA["a|b"]})
        for kind in ("fit", "residuals", "coefficients", "effects", "added-variable"):
            assert figure_bytes(broken.plot(kind), dpi=20).startswith(b"\x89PNG")


def test_commands_print_text_and_write_no_formula(run):
    assert_as_typed(run("fit", "data.csv", FORMULA, "--save", "model.json"))
    assert_as_typed(run("describe", "data.csv"))
    run("predict", "model.json", "data.csv", "-o", "out.xlsx")
    assert_as_typed(sheet_text("out.xlsx"))
    cells = {
        cell for row in csv.reader(run("predict", "model.json", "data.csv").splitlines()) for cell in row
    }
    assert "=1+1" not in cells and {"'=1+1", *AWKWARD} - {"=1+1"} <= cells


@given(st.text("ab1 _*`~[]()<>&#;|\\!-+=.:$", min_size=1, max_size=12))
@example("1. a")
@example("---")
@example("&amp;")
def test_any_text_survives_markdown(text):
    assert Page(MARKDOWN.render(markdown(text))).text == " ".join(text.split())


@given(st.text("=+-@ \t1.e%a(", max_size=6))
def test_csv_text_is_changed_only_where_it_could_be_a_formula(text):
    written = inert(text)
    assert written in (text, f"'{text}") and written == inert_frame(pl.DataFrame({"a": [text]})).item()
    assert not written.lstrip().startswith(("=", "@"))
    assert not (written.lstrip().startswith(("+", "-")) and set(written) & set("a(=@"))
