"""Workbooks, statistics packages' files, and real files with known fits."""

import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import fitline
from fitline.data.files import limits
from fitline.data.source import example, open_table, read
from fitline.errors import FitlineError

ROWS = [
    (datetime(2024, 1, 31), "a", 1.234),
    (datetime(2024, 2, 1), "b", 1e-12 / 3),
    (datetime(2024, 3, 1), "a", 5),
]
FRAME = pd.DataFrame(ROWS, columns=["day", "g", "y"])


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize("suffix", ["xlsx", "ods", "dta", "sav", "json", "parquet"])
def test_formats(suffix, tmp_path):
    path = tmp_path / f"data.{suffix}"
    writers = {
        "dta": lambda: FRAME.to_stata(path, write_index=False),
        "sav": lambda: pyreadstat.write_sav(FRAME, path),
        "json": lambda: FRAME.to_json(path, orient="records", date_format="iso", double_precision=15),
        "parquet": lambda: FRAME.to_parquet(path),
    }
    writers.get(suffix, lambda: FRAME.to_excel(path, index=False))()
    frame = read(path)
    assert frame.drop("y").rows() == [row[:2] for row in ROWS]
    assert frame["y"].to_list() == pytest.approx(FRAME["y"], rel=1e-15, abs=1e-15 * (suffix == "json"))


@pytest.mark.parametrize("form", ["columns", "split", "table", "wrapped"])
def test_json_rows_are_found_beside_other_details(form, tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 5], "y": [2.0, 4, 7, 9]}, index=[3, 9, 4, 7])
    wrapped = json.dumps({"status": "ok", "errors": [], "results": frame.to_dict("records")})
    (path := tmp_path / "data.json").write_text(wrapped if form == "wrapped" else frame.to_json(orient=form))
    assert fitline.ols("y ~ .", path).coef == pytest.approx(np.polyfit(frame.x, frame.y, 1)[::-1])


def test_the_first_sheet_with_a_table_is_read(workbook):
    path = workbook(
        About=[["Notes"], ["Version", 2]], Empty=[], Data=[["day", "g", "y"], *ROWS], More=[["z"], [1]]
    )
    assert read(path).columns == ["day", "g", "y"]
    assert "sheet 'Data'" in open_table(path).notes([])[0]
    assert read(path, sheet="more").columns == read(path, sheet=4).columns == ["z"]
    with pytest.raises(FitlineError, match="Did you mean 'Data'"):
        read(path, sheet="Date")


def test_a_number_cell_is_never_taken_for_thousands(workbook):
    assert read(workbook(S=[["x"], [1.234], ["2,5"], ["1.234,5"], ["#DIV/0!"], [1]]))["x"][:3].to_list() == [
        1.234,
        2.5,
        1234.5,
    ]


def test_a_stray_cell_is_named_by_its_spreadsheet_row(workbook):
    rows = [[], [None, "Title"], [None, "x", "y"], *([None, n, n] for n in range(2000)), [None, 1, "oops"]]
    with pytest.raises(FitlineError, match="'oops' in row 2004 "):
        read(workbook(S=rows))


def test_workbook_limits(workbook, monkeypatch):
    path = workbook(S=[["x", "y"], [1, 2]])
    book = openpyxl.load_workbook(path)
    book["S"]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(FitlineError, match="30,000,000 cells"):
        read(path)
    monkeypatch.setattr(limits, "LARGEST_UNPACKED", path.stat().st_size)
    with pytest.raises(FitlineError, match="bytes unpacked"):
        read(path)


def test_names_that_are_not_there(save):
    with pytest.raises(FitlineError, match=r"Did you mean .*prices.csv"):
        read(save("x\n1\n", "prices.csv").with_name("price.csv"))
    with pytest.raises(FitlineError, match="Did you mean 'diabetes'"):
        example("diabetis")


@pytest.mark.parametrize("number", range(12))
def test_real_files(number, shared_data):
    case = json.loads((shared_data / "untidy" / "cases.json").read_text())[number]
    path = shared_data / "untidy" / case["file"]
    if case.get("refusal_acceptable"):
        with pytest.raises(FitlineError, match="cut in two"):
            open_table(path)
        return
    table = open_table(path)
    names = [name if case["has_header"] else f"c{name}" for name in (case["response"], *case["predictors"])]
    frame = read(table)
    used = np.column_stack([frame[table.resolve(name)] for name in names]).astype(float)
    used = used[~np.isnan(used).any(axis=1)]
    assert (frame.height, len(used)) == (case["data_rows"], case["rows_used"])
    coefficients = np.linalg.lstsq(np.c_[np.ones(len(used)), used[:, 1:]], used[:, 0])[0]
    readings = [list(reading["coefficients"].values()) for reading in (case, case.get("alternative", case))]
    assert any(np.allclose(coefficients, expected, rtol=1e-6, atol=0) for expected in readings)
