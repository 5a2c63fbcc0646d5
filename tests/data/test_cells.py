"""Numbers, dates, missing values and levels, as single columns."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from fitline.data.source import open_table, read
from fitline.errors import FitlineError


@pytest.mark.parametrize("copies", [1, 1500], ids=["cell by cell", "in bulk"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1\xa0234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$0.70 ", "-$3", "($1,200.00)", "4"], [0.7, -3, -1200, 4]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["9.70%", "10 %", "0"], [0.097, 0.1, 0]),
        (["5%", "-7%", "(12%)", "1e2%"], [0.05, -0.07, -0.12, 1]),
        (["1,1 %", "1.234,5%"], [0.011, 12.345]),
        (["$5", "$-", " $ -   ", "-$2"], [5, 0, 0, -2]),
        (["−1.5", "2.5-", "(3)", "+4", "１２"], [-1.5, -2.5, -3, 4, 12]),
        (["$(1,200.50)", "($3)", "$ (4)", "$5-", "−$6"], [-1200.5, -3, -4, -5, -6]),
        (["Fr. 12.-", "Fr. 1.50", "Fr. 1'200.-"], [12, 1.5, 1200]),
        (["12,-", "1,5", "2,5-"], [12, 1.5, -2.5]),
        (["1.6D+03", '="007"', "\u200e2", "–3"], [1600, 7, 2, -3]),
        (["0 days 06:00:00", "2 days 12:00:00"], [0.25, 2.5]),
        (["$400,000", "$350,000"], [400_000, 350_000]),
        (["1,5E-3", "2e3"], [0.0015, 2000]),
        (["3504.", ".5"], [3504, 0.5]),
        (["12 kg", "3.5 kg"], [12, 3.5]),
        (["10mg", "20mg"], [10, 20]),
        (["3", "-", "***", ":", "---", "–"], [3, *[None] * 5]),
        (["5k", "3M", "8.41B", "950"], [5e3, 3e6, 8.41e9, 950]),
        (["$1.2M", "$800K"], [1.2e6, 8e5]),
        (["950", "1.2K"], [950, 1200]),
        (["300 K", "310.5 K"], [300, 310.5]),
        (["06:00", "18:00", "36:00", "1:30"], [0.25, 0.75, 1.5, 0.0625]),
        (["12:00:00 AM", "6:00:00 PM", "12:00:43.2 pm"], [0, 0.75, 0.5005]),
        (["1", "", "NA", "n/a", "NaN", "null", "?", ".", "#DIV/0!", "None"], [1, *[None] * 9]),
    ],
)
def test_numbers(cells, values, copies):
    assert read(pl.DataFrame({"x": cells * copies}))["x"].to_list() == values * copies


@pytest.mark.parametrize("copies", [1, 1500], ids=["cell by cell", "in bulk"])
@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        (["1", "2", "about 3"], "about 3"),
        (["1", "2", "1_000"], "1_000"),
        (["(1)", "2", "1e(5)"], "1e(5)"),
        (["(1)", "2-", "(3"], "(3"),
        (["1.5", "2.5", "3,5"], "3,5"),
        (["1.5", "2.5", "1,23,4"], "1,23,4"),
        (["1 kg", "2 kg", "300 g"], "300 g"),
        (["5%", "6%", "0.07"], "0.07"),
        (["5", "6", "7%"], "7%"),
        (["0.05", "0.06", "7%"], "7%"),
        (["$5", "$6", "€7"], "€7"),
        (["800", "900", "5k"], "5k"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "2024-02-30"),
    ],
)
def test_a_stray_cell_is_named(cells, stray, copies):
    with pytest.raises(FitlineError) as caught:
        read(pl.DataFrame({"x": cells * copies}))
    assert f"'x' has {stray!r} in row 2 " in str(caught.value)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["None", "a", "b"],
        ["A1", "B2", "7"],
        ["<5", "6-9"],
        ["1Story", "2Story"],
        ["1Story", "2Story", "1.5Fin"],
        ["1Fam", "2fmCon", "1Fam"],
        ["1A", "1B", "2A", "2B"],
        ["1B", "2B", "3B"],
        ["1:10", "1:20", "1:40"],
        ["1 bedroom", "2 bedrooms"],
        ["+", "-"],
    ],
)
def test_names_stay_text(save, cells):
    path = save("g,y\n" + "".join(f"{cell},{i}\n" for i, cell in enumerate(cells)))
    assert read(path)["g"].to_list() == cells


@pytest.mark.parametrize(
    ("text", "value", "noted"),
    [
        ("a;b\n1.234;0,5\n850;1\n", 1234, True),
        ("a;b\n1.234;0.5\n850;1\n", 1.234, False),
        ("a;b\n1,234;0.5\n850;1\n", 1234, True),
        ("a;b\n1,234;0,5\n850;1\n", 1.234, True),
        ("a,b\n1.234,5\n850,1\n", 1.234, False),
        ('a,b\n"1,234",5\n850,1\n', 1234, True),
    ],
)
def test_the_rest_of_the_file_settles_a_two_way_number(save, text, value, noted):
    table = open_table(save(text))
    assert read(table)["a"][0] == value
    assert bool(table.notes(["a"])) == noted


@pytest.mark.parametrize("text", ["a;b\n1.234;5\n850;1\n", "a\tb\n1,234\t5\n850\t1\n"])
def test_a_number_that_nothing_settles_asks_for_the_option(save, text):
    with pytest.raises(FitlineError, match=r"line 2 .*--decimal"):
        read(save(text))
    assert {read(save(text), decimal=mark)["a"][0] for mark in ".,"} == {1234, 1.234}


@pytest.mark.parametrize("copies", [1, 2500], ids=["cell by cell", "in bulk"])
@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31 Jan 2024", "31-Jan-24"),
        *("January 31st, 2024", "Wed, 31 Jan 2024", "31jan2024", "1/31/24", "1/31/2024 12:00 AM"),
        *("2024-01-31T02:00:00+02:00", "2024-01-31 00:00:00.000", "2024-01-31T00:00:00Z"),
        *("31JAN2024:00:00:00", "2024年1月31日", "2024. 1. 31.", "2024:01:31 00:00:00"),
        *("Wed Jan 31 00:00:00 2024", "2024/01/31 1:00:00 AM GMT+1"),
        *("20240131T000000", "1/31/24 0:00", "31.01.2024 00:00:00", "Jan 31, 2024, 12:00:00 AM"),
    ],
)
def test_dates(cell, copies):
    assert set(read(pl.DataFrame({"day": [cell] * copies}))["day"]) == {datetime(2024, 1, 31)}


@pytest.mark.parametrize("cell", ["2024M03", "2024 Mar", "03/2024", "2024-03", "March 2024"])
def test_months(cell):
    assert read({"month": [cell]})["month"].to_list() == [datetime(2024, 3, 1)]


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    with pytest.raises(FitlineError, match="day and month swapped"):
        read({"day": [datetime(2024, 11, 1), datetime(2024, 12, 1), "13/01/2024"]})
    assert read({"day": [datetime(2024, 1, 20), "13/01/2024"]})["day"][1] == datetime(2024, 1, 13)


def test_text_among_stored_whole_numbers_may_be_whole():
    with pytest.raises(FitlineError, match="--decimal"):
        read({"x": [1200, 1800, "1.635"]})
    assert read({"x": [1200, 1800, "1.635"]}, decimal=",")["x"][2] == 1635
    assert read({"x": [1.2, 1.8, "1.635"]})["x"][2] == 1.635


@pytest.mark.parametrize("cells", [["01/02/2024", "03/04/2024"], ["24-01-15", "24-02-28"]])
def test_the_order_of_a_date_is_never_guessed(cells):
    with pytest.raises(FitlineError, match="--date-order"):
        read({"day": cells})


def test_date_order():
    assert read({"day": ["01/02/2024"]}, date_order="dmy")["day"][0] == datetime(2024, 2, 1)
    assert read({"day": ["01/02/2024"]}, date_order="mdy")["day"][0] == datetime(2024, 1, 2)


def test_declared_missing_values(save):
    path = save("x,g\n-999.0,a\n-,unknown\n3,b\n")
    assert read(path, missing=[-999, "-", "unknown"]).rows() == [(None, "a"), (None, None), (3, "b")]
    assert read({"x": [1, -999]}, missing=-999)["x"].to_list() == [1, None]


@pytest.mark.parametrize("twin", ["Oslo.", "Ｏｓｌｏ"])
def test_levels_that_look_alike_are_pointed_out(twin):
    table = open_table({"g": ["Oslo", twin]})
    assert read(table)["g"].to_list() == ["Oslo", twin]
    assert "differ only in spelling" in table.notes(["g"])[0]


def test_levels_are_trimmed_and_unified_and_case_is_pointed_out(save):
    table = open_table(save("g,y\nZ\u00fcrich ,1\n Zu\u0308rich,2\nOslo,3\noslo,4\nNA,5\n"))
    assert read(table)["g"].to_list() == ["Zürich", "Zürich", "Oslo", "oslo", None]
    assert "'Oslo' and 'oslo'" in table.notes(["g"])[0]
    assert "'NA' was read as missing" in table.notes(["g"])[1]
    assert table.notes(["y"]) == []


@pytest.mark.parametrize(
    "options",
    [{"seperator": ";"}, {"sep": ";;"}, {"decimal": ";"}, {"encoding": "klingon"}, {"skip_rows": -1}],
)
def test_a_bad_option_is_an_error(options):
    with pytest.raises(FitlineError, match=next(iter(options))):
        read({"x": [1]}, **options)


def test_dates_written_as_numbers(save):
    table = open_table(save("date,day,price\n20240131,45322,20240131\n20240201,45323,20249999\n"))
    assert read(table).row(0) == (datetime(2024, 1, 31), 45322, 20240131)
    assert [len(table.notes([name])) for name in table.names] == [1, 1, 0]


@pytest.mark.parametrize("cells", [["1.5", "<0.5", "<0.5"], ["3", "4*", "5*"], ["12 ± 3", "14 ± 2"]])
def test_numbers_that_cannot_be_read_do_not_become_a_factor(cells):
    with pytest.raises(FitlineError, match="Column 'x' has"):
        read({"x": cells})


@pytest.mark.parametrize(
    "form",
    [
        *("%-m/%-d/%y %-H:%M", "%d/%m/%y %H:%M:%S", "%-m/%-d/%Y %-I:%M:%S %p", "%d.%m.%Y %H:%M"),
        *("%b %-d, %Y, %-I:%M %p", "%Y%m%dT%H%M%S", "%Y/%-m/%-d %H:%M:%S%.3f", "%d-%b-%y %H:%M:%S"),
    ],
)
def test_many_moments_come_back_as_they_were_written(form):
    minutes = np.random.default_rng(0).integers(-365 * 1440, 98 * 365 * 1440, 5000)
    moments = pl.Series((minutes * 60 + 7 * ("%S" in form)).astype("M8[s]").astype("M8[us]"))
    assert read({"t": moments.dt.to_string(form)}, date_order="mdy" if "m/%-d/" in form else "dmy")[
        "t"
    ].equals(moments)
