"""What a sheet shows but does not store in its cells."""

from datetime import timedelta

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt

import fitline


@pytest.mark.parametrize("writer", ["xlsxwriter", "openpyxl"])
def test_formulas_that_were_never_calculated(writer, tmp_path):
    path = tmp_path / "book.xlsx"
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [2, 3, 9], "z": [f"=A{row}*2" for row in (2, 3, 4)]})
    frame.to_excel(path, index=False, engine=writer)
    with pytest.raises(fitline.FitlineError, match=r"never calculated.*open .* save"):
        fitline.ols("y ~ z", path)
    assert fitline.ols("y ~ x", path).n == 3


def test_a_formula_may_give_zero(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x")
        for row in range(3):
            sheet.write_formula(row + 1, 0, f"={row}", None, row)
    assert fitline.read(tmp_path / "book.xlsx")["x"].to_list() == [0, 1, 2]


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_merged_cells_hold_in_every_row(suffix, tmp_path):
    frame = pd.DataFrame({"g": list("aabbb"), "year": [1, 2, 1, 2, 3], "y": [1.5, 2, 4, 3, 7]})
    frame.set_index(["g", "year"]).to_excel(tmp_path / f"book.{suffix}")
    assert fitline.read(tmp_path / f"book.{suffix}").rows() == list(frame.itertuples(index=False))


def test_an_old_workbook_with_durations_and_merged_cells(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    sheet.write(0, 0, "g")
    sheet.write(0, 1, "time")
    sheet.write_merge(1, 2, 0, 0, "a")
    for row, days in enumerate([0.25, 1.5], 1):
        sheet.write(row, 1, days, xlwt.easyxf(num_format_str="[h]:mm"))
    book.save(tmp_path / "book.xls")
    assert fitline.read(tmp_path / "book.xls").rows() == [("a", 0.25), ("a", 1.5)]


def test_minutes_and_seconds_are_durations(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time"])
    for row, seconds in enumerate([75, 90.5], 2):
        book.active.cell(row, 1, seconds / 86400).number_format = "mm:ss"
    book.save(tmp_path / "book.xlsx")
    days = fitline.read(tmp_path / "book.xlsx")["time"]
    assert [timedelta(day).total_seconds() for day in days] == [75, 90.5]


def test_a_folder_of_workbooks_with_and_without_macros(tmp_path):
    for x, suffix in enumerate(["xlsx", "xlsm"]):
        pd.DataFrame({"x": [x], "y": [2]}).to_excel(
            tmp_path / f"{x}.{suffix}", index=False, engine="openpyxl"
        )
    assert fitline.read(tmp_path).rows() == [(0, 2), (1, 2)]
