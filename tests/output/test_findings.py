"""A report's opening and its warnings."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from report_reading import Page, sheet_text

import fitline
from fitline.cli import main
from fitline.output.report.accuracy import accuracy
from fitline.output.report.errors import as_reported
from fitline.output.report.giveaway import giveaway

ROWS = 300


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def draws():
    return np.random.default_rng(7).normal(size=(5, ROWS))


def run(*words):
    return CliRunner().invoke(main, list(words), catch_exceptions=False)


def written():
    return Page(Path("report.html").read_text("utf-8")).text


def report(columns, *words):
    pl.DataFrame(columns, nan_to_null=True).write_csv("data.csv")
    assert run("report", "data.csv", *words).exit_code == 0
    return written()


def test_a_total_is_found_first_and_the_command_that_is_given_mends_it(draws):
    a, b, temp, *_ = draws
    casual, members = np.round(100 + 20 * a + 9 * temp), np.round(500 + 50 * b)
    text = report({"temp": temp, "casual": casual, "paid up": members, "rides": casual + members})
    assert "Beware: rides is exactly the sum of casual and paid up" in text
    assert "Error saved" not in text and "rides = 1 casual + 1 paid up " in text
    run(*shlex.split(re.search(r"fitline (report data.csv --exclude casual --exclude 'paid up')", text)[1]))
    assert "given away" not in written() and "rides ~ temp " in written()


def test_a_rounded_total_is_given_away_and_a_tight_law_is_not(draws):
    a, b, c, noise, _ = 100 * draws
    rounded = {"a": a.round(2), "b": b.round(2), "c": c, "y": (a - b).round(2)}
    assert giveaway(fitline.ols("y ~ .", rounded)._model).columns == ["a", "b"]
    assert giveaway(fitline.ols("y ~ .", {"a": a, "b": b, "y": 2 * a + 3 * b + 1e-6 * noise})._model) is None


def test_a_column_named_after_the_response_is_doubted(draws):
    text = report({"age": draws[1], "logwage": draws[0], "wage": np.exp(draws[0] / 2)})
    assert "Beware: By its name, logwage may have been worked out from wage." in text


def test_a_useless_model_comes_before_lost_rows_and_both_before_the_checks(draws):
    a, b, c, noise, _ = draws
    a[::10], b[:200] = np.nan, np.nan
    text = report({"a": a, "b": b, "c": c, "y": np.exp(noise)}, "y ~ .")
    titles = ["No better than the mean", "Most rows lost", "Normality"]
    assert sorted(titles, key=text.index) == titles and "What matters" not in text
    assert "210 of 300 rows went unused: b missing in 200, a missing in 30." in text
    assert (
        "Without b, 270 rows can be used. Leave it out: fitline report data.csv 'y ~ .' --exclude b" in text
    )


@pytest.mark.parametrize("held_out", [{}, {"test_size": 0.25, "shuffle": False}])
def test_a_weighted_fits_typical_error_is_in_plain_units(draws, held_out):
    x = np.exp(2 * draws[0])
    y = 3 * x + 0.1 * x * draws[1]
    groups = np.arange(ROWS) % 3
    errors = {} if held_out else {"se": "cluster:g"}
    fit = fitline.ols("y ~ x", {"x": x, "y": y, "g": groups}, weights="1 / x^2", **held_out, **errors)
    misses = []
    for test in [np.arange(ROWS) >= 225] if held_out else [groups == group for group in range(3)]:
        line = np.polyfit(x[~test], y[~test], 1, w=1 / x[~test])
        misses.append([y[test] - np.polyval(line, x[test]), y[test] - y[~test].mean()])
    found = accuracy(fit._model)
    assert [found.rmse, found.baseline_rmse] == pytest.approx(
        np.sqrt(np.mean(np.hstack(misses) ** 2, axis=1))
    )
    assert found.rmse > 30 * fit.rmse


def test_an_outlier_among_the_held_out_rows_is_named_by_its_line(draws):
    x, y, options = draws[0], 2 * draws[0] + draws[1], ("--test-size", "0.2", "--no-shuffle")
    assert "Held-out outliers" not in report({"x": x, "y": y}, *options)
    y[280] += 60
    text = report({"x": x, "y": y}, *options)
    assert "Among the held-out rows, the response at line 282 is too far" in text
    assert "counting the header line" in text


def test_uneven_spread_gets_hc3_unless_errors_were_asked_for(draws):
    x = np.exp(draws[0] / 2)
    data = {"x": x, "y": 2 * x + x * draws[1]}
    text = report(data, "--save", "model.json")
    assert "this report uses HC3" in text and "intervals are off" not in text.replace(
        "prediction intervals", ""
    )
    assert np.allclose(fitline.load("model.json").se, fitline.ols("y ~ x", data, se="hc3").se)
    text = report(data, "--se", "classical")
    assert "errors are classical" in text and "Use --se hc3" in text and 'se="' not in text
    fitline.ols("y ~ x", data).report("report.html")
    assert "this report uses HC3" in written() and 'se="classical"' in written()
    fitline.ols("y ~ x", data, se="classical").report("report.html")
    assert "errors are classical" in written() and 'se="hc3"' in written()
    even = fitline.ols("y ~ x", {"x": x, "y": x + draws[1]})._model
    assert as_reported(even) is even


def test_the_opening_says_what_matters_and_overlapping_terms_are_marked(draws):
    a, b, c, noise, _ = draws
    twin = a + 0.2 * b
    text = report(
        {"id": np.arange(ROWS), "a": a, "twin": twin, "c": c, "cost": 2 * a + 2 * twin + 5 * c + noise}
    )
    assert re.search(
        "Check first: .* How good: .* What matters: .* Beware: .* Not used: id", text.split("Warnings")[0]
    )
    assert "cost goes with c, " in text and text.count("Do not read alone") == 2
    assert "Left out Why id An ID" in text and not re.search(r"fit\.\w+\(|fitline\.[a-z]", text)


def test_the_command_takes_all_that_fit_does(draws):
    commands = {name: {one.name for one in main.get_command(None, name).params} for name in ("fit", "report")}
    assert commands["fit"] < commands["report"]
    text = report({"x": draws[0], "g": ["p", "q"] * 150, "y": draws[0] + draws[1]}, "--by", "g")
    assert text.count("How good:") == 2 and "g = q" in text
    run("report", "data.csv", "--by", "g", "-o", "groups.xlsx")
    assert "g = q" in sheet_text("groups.xlsx")
    printed = run("report", "data.csv", "--json", "--check", "--solver", "exact").stdout
    assert json.loads(printed) == json.loads(run("fit", "data.csv", "--json", "--check").stdout)
    assert run("report", "data.csv", "--save", "report.html").exit_code == 2


def test_fits_by_group_have_a_report_whose_code_makes_it_again(draws):
    data = {"g": np.arange(ROWS) % 2, "x": draws[0], "y": draws[0] * (np.arange(ROWS) % 2) + draws[1]}
    data["z"] = draws[2]
    for fits in (
        fitline.ols("y ~ x", data, by="g"),
        fitline.ols("cbind(y, z) ~ x", data),
        fitline.quantile("y ~ x", data, q=[0.25, 0.75]),
    ):
        fits.report("report.html")
        text = written()
        assert all(f"{fit['x'].estimate:.4g}"[:5] in text for fit in fits.values())
        Path("report.html").replace("made.html")
        code = re.findall("<code>([^<]*)", Path("made.html").read_text("utf-8"))[-1]
        exec(html.unescape(code), {"data": data})  # noqa: S102
        assert written() == text
    fits.save("fits.json")
    assert fitline.load("fits.json").report("report.xlsx").exists()


def test_each_group_has_a_picture_of_its_own_in_markdown(draws, monkeypatch):
    monkeypatch.setattr("fitline.document.model.Illustration.rendered", lambda *_: b"")
    fitline.ols("y ~ x", {"g": np.arange(ROWS) % 2, "x": draws[0], "y": draws[1]}, by="g").report("by.md")
    assert re.findall(r"\((by-.*png)\)", Path("by.md").read_text("utf-8")) == ["by-fit-1.png", "by-fit-2.png"]


def test_several_responses_do_not_overwrite_their_data(draws):
    pl.DataFrame({"x": draws[0], "y": draws[1], "z": draws[2]}).write_csv("data.csv")
    with pytest.raises(fitline.FitlineError, match="is an input"):
        fitline.ols("cbind(y, z) ~ x", "data.csv").save("data.csv")


def test_rows_lost_are_explained_beside_singletons(draws):
    x, z, noise = draws[:3]
    firm = np.r_[np.arange(ROWS - 3) % 20, 20, 21, 22]
    gappy = np.where(np.arange(ROWS) < 90, np.nan, z)
    text = report({"x": x, "z": gappy, "firm": firm, "y": x + noise}, "y ~ x + z | firm")
    assert "93 of 300 rows went unused: z missing in 90" in text and "Without z," in text


def test_year_effects_are_tested_in_random_folds(draws):
    firm, year = np.divmod(np.arange(ROWS), 10)
    columns = {"x": draws[0], "firm": firm, "year": year, "y": draws[0] + year + draws[1]}
    text = report(columns, "y ~ x | firm + year", "--time", "year", "--panel", "firm")
    rmse = fitline.cross_validate("y ~ x + C(firm) + C(year)", columns).rmse
    assert f"misses y by {rmse:.3g}" in text and "cannot be tested on later periods" in text
    assert "time=False" not in text


@pytest.mark.parametrize("words", [(), ("--by", "half")])
def test_effects_alone_have_a_report(draws, words):
    firm = np.arange(ROWS) % 20
    columns = {"firm": firm, "half": firm % 2, "y": firm + draws[0]}
    assert "effect of firm" in report(columns, "y ~ 1 | firm", *words)
    assert run("fit", "data.csv", "y ~ 1 | firm", *words).exit_code == 0


@pytest.mark.parametrize("words", [("suggest",), ("ask", "--slopes", "bmi"), ("report", "--check")])
def test_commands_for_one_model_refuse_several(words):
    result = run(words[0], "example:diabetes", "cbind(y, bp) ~ bmi", *words[1:])
    assert result.exit_code == 2 and "works on one model" in result.output


def test_weighted_year_dummies_are_tested_in_random_folds(draws):
    firm, year = np.divmod(np.arange(ROWS), 10)
    columns = {"x": draws[0], "firm": firm, "year": year, "t": year, "y": draws[0] + year + draws[1]}
    words = "--time", "t", "--panel", "firm", "--weights", "1 + year"
    assert "cannot be tested on later periods" in report(columns, "y ~ x + C(year)", *words)
