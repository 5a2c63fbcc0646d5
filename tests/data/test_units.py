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


def amounts(form):
    return "m,y\n" + "".join(f"{form.format(m)},{y}\n" for m, y in [(1, 2), (2, 5), (3, 5), (4, 9)])


@pytest.mark.parametrize(("first", "second"), [("{} kg", "{} g"), ("${}", "€{}")])
def test_units_must_agree_across_files_and_with_the_model(save, tmp_path, first, second):
    one, other = save(amounts(first), "one.csv"), save(amounts(second), "other.csv")
    bare = save(amounts("{}"), "bare.csv")
    fit = fitline.ols("y ~ m", one)
    fit.save(tmp_path / "model.json")
    loaded = fitline.load(tmp_path / "model.json")
    old, new = (form.strip("{} ").replace("$", "[$]") for form in (first, second))
    for attempt in (
        lambda: fitline.ols("y ~ m", [one, other]),
        lambda: fitline.ols("y ~ m", [bare, one, other]),
        lambda: fit.predict({"m": second.format(2000)}),
        lambda: fit.predict([bare, other]),
        lambda: fit.predict_interval(other),
        lambda: fit.update(other),
        lambda: loaded.predict(other),
        lambda: loaded.update(bare).update(other),
        lambda: fitline.ols("y ~ m", bare).update(one).predict(other),
        lambda: fitline.best_subset("y ~ m", [one, one, one]).predict(other),
    ):
        with pytest.raises(FitlineError, match=f"'m' is in {new} in .*, but in {old} in"):
            attempt()
    assert loaded.predict(one).tolist() == loaded.predict(bare).tolist()
    assert fitline.ols("y ~ m", [one, bare, one]).n == 12


def test_percentages_in_one_file_and_bare_numbers_in_another(save):
    percent, whole = save(amounts("{}%"), "percent.csv"), save(amounts("{}"), "whole.csv")
    for files in ([percent, whole], [whole, percent]):
        with pytest.raises(FitlineError, match="5% or 500%"):
            fitline.ols("y ~ m", files)
    fractions = save(amounts("0.0{}"), "fractions.csv")
    assert fitline.read([percent, fractions])["m"].to_list() == [0.01, 0.02, 0.03, 0.04] * 2
