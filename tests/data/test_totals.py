"""A row is dropped only on proof, and the advice given in doubt leads to the right rows."""

import io
import pickle
import sys

import numpy as np
import pytest

from fitline.data.source import open_table, read
from fitline.errors import FitlineError

BODY = "g,x,y\na,1,2.5\nb,3,4\nc,8,7.25\n"


@pytest.fixture(params=["small", "large"])
def size(request):
    if request.param == "large":
        request.getfixturevalue("small_chunks")


def blocks(label, count=30, rows=100):
    rng = np.random.default_rng(0)
    text = "g,x,y\n"
    for block in range(count):
        values = rng.normal(size=(rows, 2))
        text += "".join(f"a,{x:.3f},{y:.3f}\n" for x, y in values)
        # The sums are of the numbers before they were rounded, as a spreadsheet's are.
        text += "{},{:.3f},{:.3f}\n".format(label.format(block), *values.sum(axis=0))
    return text


@pytest.mark.parametrize(
    "label", ["Total", "TOtal", "ИТОГО", "SUBTOTAL", "North Total", "Total for {}", "Zwischensumme", "合计"]
)
def test_true_subtotals_are_skipped(save, size, label):
    table = open_table(save(blocks(label)))
    assert read(table)["g"].to_list() == ["a"] * 3000
    assert "Skipped lines 102, 203, " in table.notes([])[0]
    assert read(save(blocks(label)), totals="keep").height == 3030


@pytest.mark.parametrize("label", ["Total knee", "Subtotal gastrectomy", "Subtotal", "Total", "Average"])
@pytest.mark.parametrize("every", [2, 600])
def test_an_ordinary_level_is_data(save, size, label, every):
    scores = np.random.default_rng(1).integers(1, 6, (1800, 2))
    rows = (f"{'Partial knee' if row % every else label},{x},{y}\n" for row, (x, y) in enumerate(scores))
    path = save("g,x,y\n" + "".join(rows))
    assert read(path).height == read(path, totals="skip").height == 1800


@pytest.mark.parametrize(
    "row",
    ["Total,12,4", "Total,50,50", "All Saints,12,6.5", "Median,3,4", "Mean,4,9", "Min,1,2.5\nMax,8,7.25"],
)
def test_a_row_in_doubt_is_a_stop_that_the_option_settles(save, row):
    path = save(BODY + row)
    with pytest.raises(FitlineError, match=r"Line 5 of .* --totals skip .* --totals keep"):
        read(path)
    assert read(path, totals="skip").height == 3
    assert read(path, totals="keep").height == 4 + row.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        BODY + "Total,12,13.75\nMean,4.00,4.58\n",
        BODY + "Total,,13.8\n",
        'g,x,y\na,"$1,000",10%\nb,$300,40%\nc,($100),50%\nTotal,"$1,200",100%\n',
        "g;x;y\na;1.000;2,5\nb;300;4\nc;8;7\nGesamt;1.308;13,5\n",
        "year,g,x\n2020,a,1.5\n2020,b,2\n2020,c,4\n2020,Total,7.5\n",
        ",g,x\n0,a,1.5\n1,b,2\n2,c,4\n3,Total,7.5\n",
        "year,x\n2019,1.5\n2019,2\n2019 Total,3.5\n2020,4\n2020 Total,4\nGrand Total,7.5\n",
    ],
)
def test_totals_as_people_write_them(save, text):
    assert read(save(text)).height == 3


@pytest.mark.parametrize("name", ["Total Raisin Bran", "All-Bran", "Max", "Average"])
def test_a_name_that_adds_up_to_nothing_is_data(save, name):
    assert read(save(BODY + f"{name},7,1\n")).height == 4


def test_keeping_a_doubtful_row_does_not_bring_back_the_proved_totals(save, size):
    path = save(blocks("Subtotal") + "Total,77,88\n")
    assert read(path, totals="keep")["g"].to_list() == ["a"] * 3000 + ["Total"]


def test_subtotals_without_a_label(save, size):
    path = save(blocks(""))
    with pytest.raises(FitlineError, match="has no label"):
        read(path)
    assert read(path, totals="skip").height == 3000


@pytest.mark.parametrize("empty_rows", [3, 30_000])
def test_the_last_row_is_judged_though_empty_rows_follow(save, size, empty_rows):
    path = save(blocks("", 1, 3000) + ",,\n" * empty_rows)
    with pytest.raises(FitlineError, match=r"Line 3002 .* has no label"):
        read(path)
    assert read(save(blocks("Total", 1, 3000) + "\nBy the town\n" + ",,\n" * empty_rows)).height == 3000


def test_a_small_total_of_many_rows_is_proved_by_its_last_digit(save, size):
    rows = "a,9.25,-18.5\nb,-9.25,18.5\n" * 1000
    assert read(save(f"g,x,y\n{rows}c,1.25,2.31\nc,2.01,3.11\nc,1.1,1.1\nTotal,4.36,6.52\n")).height == 2003


def test_a_total_sums_the_rows_of_all_files(save):
    first = save(BODY, "1.csv")
    assert read([first, save("y,g,x\n1,d,1\n2,e,1\n16.75,Total,14\n", "2.csv")]).height == 5
    assert read([first, save("g,x,y\nTotal,12,13.75\n", "2.csv")]).height == 3
    assert read([save(BODY + "Total,12,13.75\n", name) for name in ("1.csv", "2.csv")]).height == 6


def test_totals_in_a_pipe(monkeypatch, small_chunks):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(blocks("Total", 3, 1000).encode())))
    assert read("-").height == 3000


def test_a_piece_refuses_what_it_cannot_judge(save, small_chunks):
    table = open_table(save(blocks("Total", 2, 2000)))
    with pytest.raises(FitlineError, match="in pieces"):
        read(pickle.loads(pickle.dumps(table)).piece(1, 2))
    assert read(pickle.loads(pickle.dumps(table))).height == 4000


def groups(label, closing="", of=np.sum, on_top=False, seed=0, rows=400):
    values = np.random.default_rng(seed).uniform(1, 99, (4, rows, 2)).round(2)

    def line(name, numbers):
        return "{},{:.2f},{:.2f}\n".format(name, *numbers)

    text = "g,x,y\n"
    for name, block in zip(["East", "North", "South", "West"], values, strict=True):
        lines = ["".join(line("a", row) for row in block), line(label.format(name), of(block, axis=0))]
        text += "".join(lines[::-1] if on_top else lines)
    return text + line(closing, of(values, axis=(0, 1))) * bool(closing)


def assert_stops_until_told(source, rows):
    with pytest.raises(FitlineError, match="may be data or a total"):
        read(source)
    assert read(source, totals="skip").height == rows
    assert read(source, totals="keep").height > rows


@pytest.mark.parametrize(
    "text",
    [
        groups("{} Ergebnis", "Gesamtergebnis"),
        groups("{} 集計"),
        groups("NULL", "NULL"),
        groups("{}", on_top=True),
        groups("{}", "Grand Total", on_top=True),
        groups("{} Max", "Grand Max", np.max),
    ],
    ids=["German", "no grand total", "rollup", "on top", "pivot", "maxima"],
)
def test_subtotals_in_any_language_are_a_stop(save, size, text):
    assert_stops_until_told(save(text), 1600)


def test_a_label_at_the_foot_of_each_file_is_no_level(save):
    pivots = [groups("{}", "Grand Total", on_top=True, seed=seed, rows=5) for seed in range(3)]
    assert_stops_until_told([save(text, f"{n}.csv") for n, text in enumerate(pivots)], 60)
    assert_stops_until_told(save("".join(pivots)), 60)
    medians = [save(f"g,x,y\na,1,2\nb,{n + 4},5\nc,2,9\nMedian,2,5\n", f"m{n}.csv") for n in range(3)]
    assert_stops_until_told(medians, 9)


def test_totals_of_one_row_each_are_a_stop(save):
    text = "g,x,y\n" + "".join(f"a,{n},{n * n}\n{n} Total,{n},{n * n}\n" for n in range(9))
    assert_stops_until_told(save(text), 9)
    assert_stops_until_told(save(text + "Grand Total,36,204\n"), 9)


def test_a_file_that_ends_with_its_header(save, size):
    rows = "".join(f"a,{n},{n % 7}\n" for n in range(3000))
    assert read(save(f"g,x,y\n{rows}g,x,y\n"), totals="skip").height == 3000


def test_statistics_without_labels_are_a_stop(save, size):
    values = np.random.default_rng(0).normal(50, 9, (2000, 2)).round(2)
    rows = [*values, values.mean(axis=0), values.std(axis=0, ddof=1)]
    assert_stops_until_told(save("x,y\n" + "".join(f"{x},{y}\n" for x, y in rows)), 2000)


def test_rows_of_data_do_not_add_up_by_chance(save):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(5, 30), 2
        values = [rng.poisson(2, shape), rng.lognormal(size=shape).round(1), rng.integers(0, 60, shape)]
        text = "g,x,y\n" + "".join(f"a,{x},{y}\n" for x, y in values[rng.integers(3)])
        assert read(save(text), totals="skip").height == shape[0]


def test_a_last_row_filled_with_means_is_data(save):
    values = np.random.default_rng(0).normal(50, 9, (30, 3)).round(1)
    rows = [*values, values.mean(axis=0)]
    assert (
        read(save("id,h,w,age\n" + "".join(f"P{n},{h},{w},{a}\n" for n, (h, w, a) in enumerate(rows)))).height
        == 31
    )


def test_an_average_where_a_number_belongs_is_proved_by_one_column(save):
    assert read(save("mass,length\n50,12.1\n100,13.9\n150,16.0\n200,18.1\nAverage,15.03\n")).height == 4


def test_rows_of_units_must_agree(save):
    first, second = "x,y\nkg,mm\n1,2\n2,3\n3,5\n", "x,y\ng,mm\n4000,2\n5000,3\n6000,5\n"
    with pytest.raises(FitlineError, match=r"'x' is in g in .*, but in kg"):
        read([save(first, "1.csv"), save(second, "2.csv")])
    with pytest.raises(FitlineError, match="more than one table"):
        read(save(first + second))
    assert read(save(first + second), table=2)["x"].to_list() == [4000, 5000, 6000]


@pytest.mark.parametrize(
    "text",
    [
        "x y\n1 2\n3 4\n5 7\n\n3 rows selected.\n",
        "x,y\n1,2\n3,4\n5,7\n" + "\0" * 300,
        '"TOA5","St","CR1000","1234","v32","CPU:a","5","T"\n"x","y"\n"degC","mV"\n1,2\n3,4\n5,7\n',
    ],
    ids=["count", "zeros", "station"],
)
def test_what_programs_put_around_a_table(save, text):
    assert read(save(text)).to_dict(as_series=False) == {"x": [1, 3, 5], "y": [2, 4, 7]}


@pytest.mark.parametrize(
    "design", [[0, 10, 20, 30], [25, 25, 50, 100], [0, 250, 0, 0, 0, 250, 250, 0, 0, 250]]
)
@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_repeated_design_is_not_taken_for_subtotals(save, design, rows):
    x, y = np.random.default_rng(0).uniform(1, 2, (2, rows)).round(3)
    x[-1], y[-1] = 777, 88888  # So large a last row has the table searched.
    lines = map("{},{},{}\n".format, x, np.resize(design, rows), y)
    assert len(read(save("x,dose,y\n" + "".join(lines)))) == rows
