"""`fitline.table`."""

import re
import subprocess

import numpy as np
import pytest
from report_reading import AWKWARD, Page, awkward_model, sheets

import fitline
from fitline import FitlineError


def lines(table):
    return [re.split(r"\s{2,}", line.strip()) for line in str(table).splitlines()]


def test_the_published_figures_stand_side_by_side(twelve):
    fits = {"Line": fitline.ols("y ~ x", twelve), "Clustered": fitline.ols("y ~ z", twelve, se="cluster:g")}
    table = lines(fitline.table(fits, below="p", digits=4))
    assert table[0] == ["Line", "Clustered"]
    assert ["x", "2.5804***"] in table and ["(0.0523)"] in table
    assert ["Standard errors", "classical", "clustered by g"] in table
    assert ["Clusters", str(len(set(twelve["g"])))] in table and ["Observations", "12", "12"] in table


def test_one_term_has_one_row_however_it_is_spelt(twelve):
    formulas = ["y ~ x * h + I(x^2)", "y ~ C(h) * x + x**2", "y ~ h:x + I(x**2) + h + x"]
    table = fitline.table([fitline.ols(formula, twelve) for formula in formulas], below=None)
    assert [label for label, _ in table.estimates] == ["Intercept", "x", "h: n", "x²", "x × h: n"]
    assert all(len({str(entry) for entry in entries}) == 1 for _, entries in table.estimates)


def test_labels_rename_columns_everywhere_and_omit_sums_up(twelve):
    fits = [fitline.ols(formula, twelve) for formula in ("log(y) ~ log(x) * h", "y ~ x + g")]
    labels = {"x": "Size", "y": "Cost", "h[n]": "North", "Intercept": "Constant", "g": "Group effects"}
    table = fitline.table(fits, labels=labels, omit="g", below=None)
    expected = ["Constant", "log(Size)", "North", "log(Size) × North", "Size", "Group effects"]
    assert [label for label, _ in table.estimates] == expected
    assert ["Response", "log(Cost)", "Cost"] in lines(table) and ["Group effects", "No", "Yes"] in lines(
        table
    )


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_what_would_mislead_is_stated(twelve):
    formulas = ["y ~ h + I(x * 1e4)", 'y ~ C(h, ref="n") + x + I(2 * x)', "y ~ x - 1"]
    fits = [
        *(fitline.ols(formula, twelve) for formula in formulas),
        fitline.lasso("y ~ x", twelve, alpha=0.5),
    ]
    text = str(fitline.table(fits))
    for expected in (
        "0.00032***",
        "aliased",
        "h = m in (1); h = n in (2)",
        "uncentred in (3)",
        "standard errors: (4)",
    ):
        assert expected in text


def test_excel_holds_the_numbers(tmp_path, twelve):
    fit = fitline.ols("y ~ x", twelve)
    rows = sheets(fitline.table([fit], below="ci").save(tmp_path / "t.xlsx"))["Models"]
    row = fit["x"]
    assert rows[4][:2] == ("x", pytest.approx(row.estimate, rel=1e-14))
    assert rows[5][1:] == pytest.approx((row.conf_low, row.conf_high), rel=1e-14)


def test_html_is_text(tmp_path):
    table = fitline.table([fitline.ols(*awkward_model())], names=["<i>"], caption="</title><b>")
    page = Page(table.save(tmp_path / "t.html").read_text("utf-8"))
    assert all(text in page.text for text in [*AWKWARD, "<i>", "</title><b>"])
    assert not page.count("b") + page.count("i") + page.count("script")


def test_latex_compiles_and_shows_text_as_typed(tmp_path, program, twelve):
    engine, reader = program("pdflatex"), program("pdftotext")
    typed = [text for text in AWKWARD if text.isascii()] + [r"\input{x}", "#~^", "*a--b", "β² ≥ é"]
    fits = [
        fitline.ols("y ~ x * h + I(z * 1e9) + x^2", twelve),
        fitline.ols("y ~ g", {"y": range(30), "g": typed * 2}),
    ]
    table = fitline.table(
        fits, names=["50%", "[a]"], caption="R&D_1", below="ci", stars=[0.5, 0.1], statistics="n"
    )
    opening = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(opening + table.to_latex(label="tab:a") + r"\end{document}", "utf-8")
    subprocess.run(
        [engine, "-halt-on-error", "-no-shell-escape", "t.tex"], cwd=tmp_path, check=True, timeout=180
    )
    text = subprocess.run(
        [reader, "t.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout
    assert all(one in text for one in [*typed[:-1], "R&D_1"])
    chinese = fitline.table(fits, labels={"x": "价格"}).to_latex()
    assert "价格" in chinese and "XeLaTeX" in chinese and "XeLaTeX" not in table.to_latex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"xx": "Size"}}, "Did you mean 'x'"),
        ({"omit": ["q"]}, "No model has"),
        ({"names": ["a", "b"]}, "1 name"),
        ({"below": "sd"}, "below cannot be"),
        ({"statistics": ["r2"]}, "r_squared"),
        ({"stars": [5]}, "p-values such as"),
    ],
)
def test_a_wrong_option_is_named(twelve, options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.table([fitline.ols("y ~ x", twelve)], **options)


def test_a_table_needs_models_and_a_fit_place(tmp_path, twelve):
    for models in ([], ["y ~ x"], None):
        with pytest.raises(FitlineError, match="needs fitted models"):
            fitline.table(models)
    twelve.write_csv(tmp_path / "data.txt")
    table = fitline.table(fitline.ols("y ~ x", tmp_path / "data.txt"))
    for name, message in (("data.txt", "is an input"), ("t.doc", "Cannot tell the format")):
        with pytest.raises(FitlineError, match=message):
            table.save(tmp_path / name)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("firms", [8, 400])
@pytest.mark.parametrize("first_treated", [0, 1])
@pytest.mark.parametrize(
    "terms", ["x + treat * post + C(year) + C(firm)", "C(firm) + C(year) + x + treat * post"]
)
def test_what_omitted_effects_absorb_has_no_estimate(firms, first_treated, terms):
    firm, year = np.divmod(np.arange(firms * 4), 4)
    x, y = np.random.default_rng(0).normal(50, 1, (2, len(firm)))
    treat, post = (firm + first_treated) % 2, year // 2
    data = {"firm": firm, "year": year, "x": x, "y": y, "treat": treat, "post": post}
    table = fitline.table(fitline.ols(f"y ~ {terms}", data), omit=["C(firm)", "C(year)"], below=None)
    absorbed = {name for name, (entry,) in table.estimates if str(entry) == "absorbed"}
    assert absorbed == {"treat", "post", *["Intercept"] * first_treated}
    assert "Not identified in (1)" in table.notes[-1]


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_aliasing_among_shown_terms_is_not_laid_to_the_omitted(twelve):
    text = str(fitline.table(fitline.ols("y ~ x + I(2 * x) + g", twelve), omit="g"))
    assert "aliased" in text and "absorbed" not in text
