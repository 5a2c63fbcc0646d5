"""Percentages, units and currencies, within a file and from one file to another."""

import openpyxl
import pytest

import fitline
from fitline.errors import FitlineError


def workbook(path, rates):
    book = openpyxl.Workbook()
    for row in [("rate", "y"), *zip(rates, [1, 2, 4, 5], strict=True)]:
        book.active.append(row)
    book.save(path)
    return path


def test_a_workbook_and_its_export_agree(save, tmp_path):
    book = workbook(tmp_path / "rates.xlsx", [0.05, 0.07, "10%", 0.123])
    export = save("rate,y\n5%,1\n7%,2\n10%,4\n12.3%,5\n")
    assert fitline.read(book)["rate"].to_list() == [0.05, 0.07, 0.1, 0.123]
    fit = fitline.ols("y ~ rate", book)
    assert fit.predict(export).tolist() == fit.predict(book).tolist()


@pytest.mark.parametrize("rates", [[5, 7, "10%", 12], ["5%", "7%", "10%", 12]])
def test_stored_whole_numbers_among_percentages_are_refused(tmp_path, rates):
    with pytest.raises(FitlineError, match="only some of its cells have a % sign"):
        fitline.read(workbook(tmp_path / "rates.xlsx", rates))
