"""A column is read alike whatever the size of its table, its cuts, and where its telling cells lie."""

from datetime import datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fitline
from fitline.data.batch import Kind
from fitline.data.files import text
from fitline.data.source import open_table
from fitline.errors import FitlineError

FORMS = ["small", "large", "parts", "large parts"]


def written(folder, patch, cells, form, sep=";"):
    patch.setattr(text, "SMALL_FILE", 8000 if "large" in form else 1 << 20)
    patch.setattr(text, "CHUNK", 60_000)
    rows = [f'"{cell}"{sep}{row % 7}\n' for row, cell in enumerate(cells)]
    cuts = [0, 5, len(rows) // 2, len(rows)] if "parts" in form else [0, len(rows)]
    paths = [folder / f"{form}-{index}.csv" for index in range(len(cuts) - 1)]
    for path, start, stop in zip(paths, cuts, cuts[1:], strict=False):
        path.write_text(f"x{sep}y\n" + "".join(rows[start:stop]))
    return paths


@pytest.fixture(params=FORMS)
def table(request, tmp_path, monkeypatch):
    return lambda cells, sep=";": written(tmp_path, monkeypatch, cells, request.param, sep)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("common", "telling", "values", "sep"),
    [
        ("1.200", "2,5", (1200, 2.5), ";"),
        ("1.200", "2,5", (1200, 2.5), ","),
        ("1,200", "2,5", (1.2, 2.5), ","),
        ("1,200", "2.5", (1200, 2.5), ";"),
        ("7", "2,5", (7, 2.5), "\t"),
        ("7", "$2", (7, 2), ","),
        ("7.5M", "2B", (7.5e6, 2e9), ","),
        ("-", "2", (None, 2), ","),
        ("01/02/24 3:05", "01/13/24 13:05", (datetime(2024, 1, 2, 3, 5), datetime(2024, 1, 13, 13, 5)), ","),
        ("20240105", "20240199", (20240105, 20240199), ","),
        ("2.0", "2.10", (2, 2.1), ","),
    ],
)
def test_one_cell_anywhere_settles_the_column(table, common, telling, values, sep, late):
    cells, place = [common] * 6000, 5990 if late else 1
    cells[place] = telling
    column = fitline.read(table(cells, sep))["x"].to_list()
    assert column.pop(place) == values[1]
    assert set(column) == {values[0]}


@pytest.mark.parametrize("words", [500, 2000])
def test_words_above_numbers_are_strays(table, words):
    paths = table(["pending"] * words + [row / 8 for row in range(2500)])
    with pytest.raises(FitlineError, match="'pending' in line 2 "):
        fitline.ols("y ~ x", paths)
    assert fitline.ols("y ~ C(x)", table(["pending"] * words + [1, 2] * 2000)).n == words + 4000


def test_sorted_levels_that_start_as_numbers_are_a_factor(table):
    assert len(fitline.ols("y ~ x", table(["0"] * 1500 + ["high"] * 1500 + ["low"] * 1500)).coef) == 3


def test_invoice_numbers_are_numbers(table):
    numbers = [20240101 + row // 30 for row in range(6000)]
    assert fitline.read(table(numbers))["x"].to_list() == numbers


def levels(data, **reading):
    batches = open_table(data, **reading).map({"x": Kind.TEXT}, lambda batch: batch.coded("x").texts())
    return {label for labels in batches for label in labels}


@pytest.mark.parametrize(
    ("common", "last", "expected"),
    [
        (["1.1", "1.10"], "2.0", {"1.1", "1.10", "2.0"}),
        (["1.0", "2.0"], "2.5", {"1.0", "2.0", "2.5"}),
        (["1.0", "2.0"], "2", {"1", "2"}),
        (["NA", "EU", "AS"], "AF", {"NA", "EU", "AS", "AF"}),
        (["NA", "EU", "AS"], "Other", {None, "EU", "AS", "Other"}),
        (["NA", "EU"], "EU", {None, "EU"}),
    ],
)
def test_levels_keep_their_spelling(table, common, last, expected):
    assert levels(table([*common * 2000, last])) == expected


def test_options_say_what_na_is(table):
    assert levels(table(["NA", "Pave", "Grvl"] * 900), not_missing="NA") == {"NA", "Pave", "Grvl"}
    assert levels(table(["NA", "CA", "TX"] * 900), missing="NA") == {None, "CA", "TX"}


def test_footnote_marks_stop_with_the_option_that_reads_them(table):
    paths = table([f"{row}{['', ' b', ' b'][row % 3]}" for row in range(5000)] + ["5000 e", ": e"])
    with pytest.raises(FitlineError, match="--footnotes be "):
        fitline.read(paths)
    assert fitline.read(paths, footnotes="be")["x"].to_list() == [*range(5001), None]


def test_a_factor_that_is_empty_in_the_first_file(save, tmp_path):
    frame = pd.DataFrame({"g": [None, None, *"abab"], "y": [9, 9, 1, 4, 2, 5]})
    for form in ("csv", "parquet"):
        paths = [tmp_path / f"{index}.{form}" for index in (1, 2)]
        for part, path in zip((frame[:2].assign(g=float("nan")), frame[2:]), paths, strict=True):
            getattr(part, f"to_{form}")(path, index=False)
        assert list(fitline.ols("y ~ g", paths).coef) == pytest.approx([1.5, 3])


def test_files_share_a_decimal_mark_unless_their_separators_differ(save):
    first, second = save("x;y\n1.200;1\n2,5;2\n", "a.csv"), save("x;y\n5.100;3\n10;4\n", "b.csv")
    assert fitline.read([second, first])["x"].to_list() == [5100, 10, 1200, 2.5]
    assert fitline.read([first, save("x,y\n5.25,3\n", "c.csv")])["x"].to_list() == [1200, 2.5, 5.25]


def test_house_prices_as_kaggle_writes_them(save):
    rows = zip(
        ["2Story", "1Story", "1.5Fin", "1Story", "SLvl", "2Story"] * 9,
        ["1Fam", "1Fam", "2fmCon", "1Fam", "Duplex", "1Fam", "1Fam", "1Fam", "1Fam"] * 6,
        ["NA", "NA", "Grvl"] * 18,
        ["65", "NA", *map(str, range(52))],
        strict=True,
    )
    path = save(
        "Style,Type,Alley,Front,y\n" + "".join(f"{','.join(r)},{i * i}\n" for i, r in enumerate(rows))
    )
    assert fitline.read(path).dtypes == [pl.String] * 3 + [pl.Float64] * 2
    assert fitline.ols("y ~ Alley + Front", path, not_missing="NA").n == 53


CELLS = [
    "7",
    "0",
    "1.200",
    "1,200",
    "2,5",
    "0.5",
    "-",
    "NA",
    "",
    "5%",
    "3K",
    "2.5M",
    "$4",
    "01/02/2024",
    "13/02/2024",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15, deadline=None)
@given(
    common=st.sampled_from(CELLS),
    rare=st.lists(st.tuples(st.sampled_from([*CELLS, "oops"]), st.integers(6, 4990)), max_size=2),
    sep=st.sampled_from(",;\t"),
)
def test_any_cells_give_the_same_column_or_a_stop(tmp_path, monkeypatch, common, rare, sep):
    cells = [common] * 5000
    for cell, place in rare:
        cells[place] = cell

    def outcome(cells, form):
        try:
            return fitline.read(written(tmp_path, monkeypatch, cells, form, sep))["x"].to_list()
        except FitlineError:
            return []

    expected = outcome(cells, "small")
    assert outcome(cells, "large") == outcome(cells[::-1], "large")[::-1] == expected
    if not any(cell.endswith("%") for cell in set(cells)):  # A whole file may hold fractions instead.
        assert outcome(cells, "large parts") == expected
