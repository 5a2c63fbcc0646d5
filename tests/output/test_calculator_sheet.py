import shutil
import subprocess

import gappy
import numpy as np
import openpyxl
import pandas as pd
import pytest

import fitline
from fitline.document.workbook import new_book
from fitline.output.report import calculator_sheet
from fitline.output.report.calculator_sheet import CalculatorSheets
from fitline.output.report.predictors import predictors

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def inputs(book):
    rows = list(book["Calculator"].iter_rows(min_row=8, max_col=2))
    return {name.value: cell for name, cell in rows[: [row[0].value for row in rows].index(None)]}


def test_a_report_opens_with_the_prediction_at_its_usual_values(tmp_path):
    fit = fitline.ols("log(y) ~ ns(a, 3) + g * b + month(t)", gappy.table(gaps=0.1), impute=True)
    fit.report(tmp_path / "report.xlsx")
    book = openpyxl.load_workbook(tmp_path / "report.xlsx", data_only=True)
    row = {name: cell.value for name, cell in inputs(book).items()}
    assert book["Calculator"]["B4"].value == pytest.approx(fit.predict(row, scale="original")[0], rel=1e-12)
    assert book["Calculator"]["B5"].value == pytest.approx(fit.predict(row)[0], rel=1e-12)


def test_a_model_past_the_limit_leaves_the_calculator_out_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(calculator_sheet, "MAX_SHEET_ROWS", 3)
    fitline.ridge("y ~ g + h", gappy.table(60), alpha=1).report(tmp_path / "report.xlsx")
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert "Calculator" not in book
    assert any("calculator is left out" in str(row[0]) for row in book["Summary"].values)


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_recalculates_what_the_fit_predicts(tmp_path):
    row, expected = gappy.table(1, seed=3).assign(**{gappy.ODD_NAME: "a*"}), {}
    cases = [(formula, True, {}) for formula in gappy.FORMULAS]
    cases += [(gappy.FORMULAS[place], True, dict.fromkeys("agtk")) for place in (1, 8, 10)]
    cases += [("y ~ a + g", False, {"a": None}), ("y ~ a + g", False, {"g": "P"})]
    for place, (formula, impute, changes) in enumerate(cases):
        fit = fitline.ols(formula, gappy.table(gaps=0.1), impute=impute)
        path, typed = tmp_path / f"{place}.xlsx", {**row.to_dict("records")[0], **changes}
        with new_book(path) as book:
            CalculatorSheets(fit._model, predictors(fit._model, {})).write(book)
        book = openpyxl.load_workbook(path)
        for name, cell in inputs(book).items():
            cell.value = typed[name]
        book.save(path)  # This drops the values, so that only the formulas are left.
        expected[path.name] = fit.predict(pd.DataFrame([typed]), scale="original", unseen="blank")[0]
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "out", *expected]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=300)
    for name, value in expected.items():
        found = openpyxl.load_workbook(tmp_path / "out" / name, data_only=True)["Calculator"]["B4"].value
        assert found == ("#N/A" if np.isnan(value) else pytest.approx(value, rel=1e-9)), name
