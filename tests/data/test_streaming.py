"""Sources that are read a part at a time."""

import gzip
import io
import json
import pickle
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import fitline
from fitline.data.batch import Kind
from fitline.data.files import columnar
from fitline.data.source import open_table, read, with_columns
from fitline.errors import FitlineError

pytestmark = pytest.mark.usefixtures("small_chunks")

COUNT = 6000
FRAME = pl.DataFrame({"x": np.arange(COUNT) * 1.0, "g": ["a", "b"] * (COUNT // 2), "y": np.arange(COUNT) / 4})
CSV = FRAME.with_columns(pl.col("x").cast(int)).write_csv()


def column(table, name, kind=Kind.NUMBER):
    return np.concatenate(list(table.map({name: kind}, lambda batch: batch.numbers(name))))


@pytest.mark.parametrize("form", ["csv", "parquet", "ipc", "ipc_stream", "ndjson"])
def test_formats_stream_and_pickle(form, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_MOST_CELLS_HELD", 100)
    getattr(FRAME, f"write_{form}")(tmp_path / "data")
    table = open_table(tmp_path / "data")
    assert not table.in_memory
    assert read(table).equals(FRAME)
    assert read(pickle.loads(pickle.dumps(table))).equals(FRAME)


def test_a_lazy_frame_with_names_like_patterns():
    frame = FRAME.rename({"x": "*", "g": "^g$"})
    assert read(frame.lazy()).rows() == FRAME.rows()


def test_a_late_word_is_named_only_if_its_column_is_used(save):
    table = open_table(save("Title\n\n" + CSV + "\n7.5,a,oops\n8,b,1\n"))
    assert column(table, "x")[-2:].tolist() == [7.5, 8]
    with pytest.raises(FitlineError, match=f"'oops' in line {COUNT + 5} "):
        column(table, "y")


@pytest.mark.parametrize(
    ("line", "message"), [("1,a,b,2", "Line 6002 .* 4 cells"), ('1,"a,2', "quote opens in line 6002")]
)
def test_a_late_broken_row_is_named(save, line, message):
    with pytest.raises(FitlineError, match=message):
        column(open_table(save(CSV + line + "\n3,a,4\n")), "x")


def test_a_totals_row_is_cut_from_a_packed_file(save):
    table = open_table(save(gzip.compress((CSV + f"Total,,{FRAME['y'].sum()}\n").encode())))
    assert column(table, "y").tolist() == FRAME["y"].to_list()
    assert f"Skipped line {COUNT + 2}" in table.notes(["y"])[0]


def test_a_late_thousands_point_among_decimal_commas(save):
    table = open_table(save("x;day\n" + "1,5;31.01.2024\n" * COUNT + "1.234;01.02.2024\n"))
    assert read(table).row(-1) == (1234, datetime(2024, 2, 1))


def test_late_rows_settle_what_the_first_cannot(save):
    table = open_table(save("day,g,y\n" + "01/02/2024,,1\n" * COUNT + "13/02/2024,Zürich,2\n"))
    assert read(table)[[0, -1]].rows() == [
        (datetime(2024, 2, 1), None, 1),
        (datetime(2024, 2, 13), "Zürich", 2),
    ]


def test_a_late_windows_letter_and_a_stray_inch_mark(save):
    frame = read(save((CSV + '1,5" é,2\n3,a,4\n').encode("cp1252")))
    assert frame[-2:].rows() == [(1, '5" é', 2), (3, "a", 4)]


def test_json_lines_with_gaps_and_a_late_word(save):
    lines = [json.dumps({"x": row, "ok": row % 2 == 0}) for row in range(COUNT)]
    assert read(save("\n".join([*lines, "", '{"x": "2.5"}'])))[-2:].rows() == [
        (COUNT - 1, "False"),
        (2.5, None),
    ]
    with pytest.raises(FitlineError, match=f"'oops' in line {COUNT + 1} "):
        read(save("\n".join([*lines, '{"x": "oops"}'])))


def test_parts_are_matched_by_name(save, tmp_path):
    first = save(FRAME[:10].write_csv(), "parts/part-2.csv")
    second = save(FRAME[10:].select("y", "g", X="x").write_csv(separator=";"), "parts/part-10.csv")
    save("", "parts/_SUCCESS")
    for data in (tmp_path / "parts", str(tmp_path / "parts" / "part-*.csv"), [first, second]):
        assert read(data).equals(FRAME)
    with pytest.raises(FitlineError, match=r"other.csv differs .* no column 'g'"):
        read([first, save("x,y\n1,2\n", "other.csv")])
    with pytest.raises(FitlineError, match=r"'oops' in line 3 of .*other.csv"):
        read([first, save("x,g,y\n1,a,2\n1,a,oops\n3,a,4\n", "other.csv")])


def test_a_partitioned_parquet_folder_gives_its_keys(tmp_path):
    for level in "ab":
        (tmp_path / f"g={level}").mkdir()
        FRAME.filter(g=level).drop("g").write_parquet(tmp_path / f"g={level}" / "0.parquet")
    assert read(tmp_path).select(FRAME.columns).sort("x").equals(FRAME)


def test_standard_input_can_be_read_twice_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    table = open_table("-")
    assert column(table, "x").tolist() == (4 * column(table, "y")).tolist()
    del table
    assert not list(tmp_path.iterdir())


def test_a_changed_file_is_refused(save):
    table = open_table(save(CSV))
    save(CSV + "1,a,2\n")
    with pytest.raises(FitlineError, match="has changed"):
        read(table)


def test_a_vector_beside_a_streamed_file(save):
    table = open_table(save(CSV))
    assert read(with_columns(table, {"w": np.arange(COUNT)}))["w"].to_list() == FRAME["x"].to_list()
    for count in (COUNT - 1, COUNT + 1):
        with pytest.raises(FitlineError, match=f"{count:,} values"):
            read(with_columns(table, {"w": np.ones(count)}))


@pytest.mark.parametrize("count", [2, 7])
def test_pieces_hold_each_row_once(save, count):
    table = open_table(save("Title\n" + CSV + "Source: made up\n"))
    assert table.piece_count(10_000) > 1
    pieces = [pickle.loads(pickle.dumps(table)).piece(index, count) for index in range(count)]
    assert pl.concat(map(read, pieces)).equals(FRAME)


@pytest.mark.parametrize("rows", [100, COUNT], ids=["whole", "streamed"])
def test_a_row_of_sums_is_told_from_an_outlier(save, rows):
    frame = FRAME[:rows]
    x, y = frame["x"].sum(), frame["y"].sum()
    assert read(save(frame.write_csv() + f"{x},,{y}\n"), totals="skip").height == rows
    assert read(save(frame.write_csv() + f"{2 * x},,{2 * y}\n"), totals="skip").height == rows + 1


def test_files_joined_end_to_end(save):
    table = open_table(save(CSV + f"Subtotal,,{FRAME['y'].sum()}\n# second run\n" + CSV))
    assert read(table).equals(pl.concat([FRAME, FRAME]))
    assert table.row_labels(np.array([COUNT])) == COUNT + 5
    assert "Skipped" in table.notes([])[0]


@pytest.mark.parametrize("rows", [50, COUNT], ids=["whole", "streamed"])
def test_only_a_column_that_is_empty_throughout_is_left_out(save, rows):
    empty = FRAME[:rows].select("x", z=None, y=pl.col("x") % 7)
    filled = empty.with_columns(z=pl.col("x") % 5)
    first = save(empty.write_csv(), "1.csv")
    assert len(fitline.ols("y ~ .", first).coef) == 2
    assert len(fitline.ols("y ~ .", [first, save(filled.write_csv(), "2.csv")]).coef) == 3
    assert len(fitline.ols("y ~ .", save(pl.concat([empty.cast(float), filled]).write_csv())).coef) == 3
