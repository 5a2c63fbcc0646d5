"""The report as a workbook."""

import subprocess
import zipfile

import numpy as np
import pytest
from report_reading import AWKWARD, awkward_model, sheet_text, sheets

import fitline
from fitline.output.report import sheets as writer


def test_numbers_are_stored_as_numbers_at_full_precision(tmp_path, houses):
    fit = fitline.ols("price ~ area * city", houses, weights="w", se="hc3")
    book = sheets(path := fit.report(tmp_path / "r.xlsx"))
    assert list(book) == [
        "Summary",
        "Coefficients",
        "ANOVA",
        "Checks",
        "Data",
        "Rows",
        "Calculator",
        "Workings",
    ]
    for name, table in (("Coefficients", fit.coefficients()), ("ANOVA", fit.anova()[:-1])):
        for found, expected in zip(book[name][1:], table.rows(), strict=False):
            assert found[0] == expected[0]
            assert found[1 : len(expected)] == pytest.approx(expected[1:], rel=1e-14)
    rows = np.array(book["Rows"][1:])
    expected = [houses["price"], fit.predict(houses), fit.influence()["cooks_distance"]]
    np.testing.assert_allclose(rows[:, [1, 2, 6]].T, expected, rtol=1e-12)
    assert ("R²", pytest.approx(fit.r_squared)) in [row[:2] for row in book["Summary"]]
    assert b"Rows!$B$2:$B$301" in zipfile.ZipFile(path).read("xl/charts/chart1.xml")


def test_rows_past_the_limit_are_counted_out(tmp_path, houses, monkeypatch):
    monkeypatch.setattr(writer, "MAX_ROWS", 101)
    path = fitline.ols("price ~ area", houses).report(tmp_path / "r.xlsx")
    assert len(sheets(path)["Rows"]) == 101
    assert "first 100 of the 300 rows, so the last 200 are left out" in sheet_text(path)


def test_an_index_of_formulas_stays_text(tmp_path, twelve):
    frame = twelve.to_pandas().set_axis(AWKWARD)
    rows = sheets(fitline.ols("y ~ x", frame).report(tmp_path / "r.xlsx"))["Rows"]
    assert [row[0] for row in rows[1:]] == AWKWARD


def test_libreoffice_opens_it_and_shows_text_as_typed(tmp_path, program):
    office = program("soffice", "libreoffice")
    fit = fitline.ols(*awkward_model())
    paths = fit.report(tmp_path / "report.xlsx"), fitline.table([fit]).save(tmp_path / "table.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        [office, profile, "--headless", "--convert-to", "fods", *paths], cwd=tmp_path, check=True, timeout=180
    )
    report, table = (path.with_suffix(".fods").read_text("utf-8") for path in paths)
    assert (
        "chart:scatter" in report
        and "table:formula" not in report.partition('table:name="Calculator"')[0] + table
    )
    assert "of:=1+1" not in report
    assert all(
        "<text:p>=1+1</text:p>" in text and "&lt;r&gt;&amp;&lt;/r&gt;" in text for text in (report, table)
    )
    assert (
        f"<text:p>{fit.coef[-1]:.3f}***</text:p>" in table and f"<text:p>({fit.se[-1]:.3f})</text:p>" in table
    )
