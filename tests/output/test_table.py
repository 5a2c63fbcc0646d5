"""`fitline.table`."""

import re
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from report_reading import AWKWARD, Page, awkward_model, sheets

import fitline
from fitline import FitlineError
from fitline.cli import main


def lines(table):
    return [re.split(r"\s{2,}", line.strip()) for line in str(table).splitlines()]


def test_the_published_figures_stand_side_by_side(twelve):
    fits = {"Line": fitline.ols("y ~ x", twelve), "Clustered": fitline.ols("y ~ z", twelve, se="cr1:g")}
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


def test_keep_shows_only_its_terms_in_its_order(twelve):
    fits = [fitline.ols(formula, twelve) for formula in ("y ~ x + z + g", "y ~ log(x) + h")]
    table = fitline.table(fits, keep=["z", "x", "h"], omit="g", below=None)
    assert [label for label, _ in table.estimates] == ["z", "x", "log(x)", "h: n", "g"]
    assert "Baselines: h = m." in table.notes
    with pytest.raises(FitlineError, match="No model has a term or column 'zz'"):
        fitline.table(fits, keep="zz")


def test_rows_of_the_user_s_own(twelve):
    fits = [fitline.ols("y ~ x", twelve)] * 2
    rows = {
        "Sample": ["All", None],
        "Trend": [True, np.False_],
        "Mean": np.array([1.5, 2]),
        "Firms": [1200, 3],
    }
    assert [(label, list(cells)) for label, cells in fitline.table(fits, rows=rows).statistics[:4]] == [
        ("Sample", ["All", ""]),
        ("Trend", ["Yes", "No"]),
        ("Mean", ["1.500", "2.000"]),
        ("Firms", ["1,200", "3"]),
    ]
    assert r"50\% \& up" in fitline.table(fits, rows={"Sample": ["50% & up", ""]}).to_latex()
    for wrong, words in (({"Sample": "ab"}, "1 value for 2 models"), (["All", "Urban"], "dict of lists")):
        with pytest.raises(FitlineError, match=words):
            fitline.table(fits, rows=wrong)


def test_a_method_offers_rows_of_its_own():
    data = fitline.example("diabetes")
    fits = [fitline.ols("y ~ bmi", data), fitline.iv("y ~ 1 | bmi ~ s5", data)]
    row = ["First-stage F", f"{fitline.ols('bmi ~ s5', data).f_statistic:.3f}"]
    assert row in lines(fitline.table(fits)) and row not in lines(fitline.table(fits, statistics="n"))
    assert row in lines(fitline.table(fits, statistics=["first_stage_f", "aic"]))


def test_a_factor_has_one_row_whether_absorbed_or_omitted(twelve):
    fits = [fitline.ols(formula, twelve) for formula in ("y ~ z", "y ~ z + g", "y ~ z | g")]
    table = lines(fitline.table(fits, omit="g", labels={"g": "Groups"}))
    assert ["Groups", "No", "Yes", "Yes"] in table and ["Within R²", "0.938"] in table
    assert ["Groups", "No", "Yes"] in lines(fitline.table(fits[::2], labels={"g": "Groups"}))


def test_a_label_stays_out_of_clustered_by_and_mixed_kinds_are_named(twelve):
    fits = [fitline.ols("y ~ z + g", twelve, se=se) for se in ("cluster:g", "cr1:g")]
    table = lines(fitline.table(fits, omit="g", labels={"g": "Group effects"}))
    assert ["Standard errors", "clustered by g (CR2)", "clustered by g (CR1)"] in table


def test_the_command_makes_the_same_table_of_saved_models(twelve, tmp_path):
    fits = [fitline.ols("y ~ x + g", twelve), fitline.ols("y ~ x", twelve, by="h")]
    paths = [str(tmp_path / name) for name in ("one.json", "groups.txt", "table.tex")]
    for fit, path in zip(fits, paths, strict=False):
        fit.save(path)
    flags = [
        "--keep",
        "x",
        "--omit",
        "g",
        "--label",
        "x=Size",
        "--row",
        'Sample=All,"m, only",n',
        "--stars",
        "0.1",
    ]
    expected = fitline.table(
        fits, keep="x", omit="g", labels={"x": "Size"}, rows={"Sample": ["All", "m, only", "n"]}, stars=[0.1]
    )
    assert expected.names == ["(1)", "m", "n"]
    assert CliRunner().invoke(main, ["table", *paths[:2], *flags]).stdout == f"{expected}\n"
    CliRunner().invoke(main, ["table", *paths[:2], *flags, "-o", paths[2]])
    assert (tmp_path / "table.tex").read_text("utf-8") == expected.to_latex()
    assert CliRunner().invoke(main, ["table", *paths[:2], "-o", paths[1]]).exit_code == 1
    assert "NAME=TEXT" in CliRunner().invoke(main, ["table", paths[0], "--label", "x"]).stderr


@pytest.mark.filterwarnings("ignore:The instruments are weak")
def test_methods_are_named_unless_all_are_least_squares(twelve):
    fits = [fitline.ols("y ~ z", twelve), fitline.iv("y ~ 1 | z ~ x", twelve)]
    assert ["Method", "Least squares", "Two-stage least squares"] in lines(fitline.table(fits))
    assert "Method" not in str(fitline.table(fits[0]))


def test_four_clustered_models_fit_the_width_of_an_article(tmp_path, program, twelve):
    data = {"y": twelve["y"], "z": twelve["z"], "state": twelve["g"]}
    table = fitline.table([fitline.ols("y ~ z", data, se="cluster:state")] * 4)
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(opening + table.to_latex() + r"\end{document}", "utf-8")
    command = [program("pdflatex"), "-interaction=nonstopmode", "t.tex"]
    assert b"Overfull" not in subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
