import csv
import datetime
import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.document import table_files


@pytest.fixture(autouse=True)
def fit(twelve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = fitline.ols("y ~ x + z", twelve)
    fit.save("model.json")
    return fit


def predict(*arguments, text=None):
    return CliRunner().invoke(main, ["predict", "model.json", *arguments], input=text)


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_model_saved_in_one_process_predicts_in_another(fit, twelve):
    new = twelve.select("g", "z", "x")
    command = [
        sys.executable,
        "-m",
        "fitline",
        "predict",
        "model.json",
        "-",
        "--interval",
        "mean",
        "--level",
        "0.9",
    ]
    result = pl.read_csv(
        subprocess.run(command, input=new.write_csv().encode(), capture_output=True, check=True).stdout
    )
    assert result.columns == ["g", "z", "x", "predicted_y", "lower", "upper", "outside_range"]
    assert result[:, :3].equals(new)
    assert np.array_equal(result[:, 3:6], fit.predict_interval(new, "mean", 0.9))
    assert result["predicted_y"][-1] == pytest.approx(43.1640954)


UNTIDY = (
    'id;x;z;note;day;mixed\n007;1,5;2;=1+1;2024-01-31;1\n008;;2;None;2024-02-01;2\n009;500;3;"a;b";;oops\n'
)


def test_cells_are_copied_and_rows_flagged():
    result = predict("-", text=UNTIDY)
    rows = records(result.stdout)
    assert [(row["id"], row["x"], row["note"], row["outside_range"]) for row in rows] == [
        ("007", "1.5", "'=1+1", "false"),
        ("008", "", "None", ""),
        ("009", "500.0", "a;b", "true"),
    ]
    assert rows[1]["predicted_y"] == ""
    assert "1 of 3 rows had a predictor outside" in result.stderr
    assert "1 row had a predictor missing" in result.stderr


def test_parquet_and_xlsx_have_real_numbers_dates_and_text(fit):
    expected = fit.predict({"x": 1.5, "z": 2})[0]
    for name in ("out.parquet", "out.xlsx"):
        assert predict("-", "-o", name, text=UNTIDY).exit_code == 0
    day = datetime.datetime(2024, 1, 31)
    assert pl.read_parquet("out.parquet").row(0) == (
        "007",
        1.5,
        2,
        "=1+1",
        day.date(),
        "1",
        pytest.approx(expected),
        False,
    )
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [cell.value for cell in cells] == ["007", 1.5, 2, "=1+1", day, "1", pytest.approx(expected), False]
    assert cells[3].data_type == "s"
    assert records(predict("out.xlsx").stdout)[0]["day"] == "2024-01-31"


def test_typed_columns_pass_through():
    frame = pl.DataFrame({"x": [1], "z": [2], "*": [2**62 + 1], "tags": [["=a"]], "lower": ["12"]})
    frame.write_parquet("new.parquet")
    for name in ("out.parquet", "out.xlsx", "out.csv"):
        assert predict("new.parquet", "--interval", "mean", "-o", name).exit_code == 0
    written = pl.read_parquet("out.parquet")
    assert written.row(0)[:5] == frame.row(0)
    assert written.columns[5:] == ["predicted_y_2", "lower_2", "upper_2", "outside_range_2"]
    assert openpyxl.load_workbook("out.xlsx").active["C2"].value == str(2**62 + 1)


def test_a_streamed_file_keeps_its_order_and_a_late_change_of_type(fit):
    i = np.arange(400_000)
    frame = pl.DataFrame({"i": i, "x": i / 7, "z": i % 5, "late": [*map(str, i[:-1]), "oops"]})
    frame.write_csv("big.csv")
    assert predict("big.csv", "-o", "out.parquet").exit_code == 0
    written = pl.read_parquet("out.parquet")
    assert written[:, :4].equals(frame)
    assert np.allclose(written["predicted_y"], fit.predict(frame), 1e-14)


def test_several_files_are_matched_by_name(tmp_path):
    (tmp_path / "part1.csv").write_text("x,z,note\n1,2,a\n")
    (tmp_path / "part2.csv").write_text("z,x\n3,4.5\n")
    assert predict("part*.csv", "-o", "out.parquet").exit_code == 0
    assert pl.read_parquet("out.parquet")[:, :3].rows() == [(1.0, 2, "a"), (4.5, 3, None)]


def test_a_logged_response_names_its_scale(twelve):
    fitline.ols("log(y) ~ x", twelve).save("model.json")
    result = predict("-", text="x\n1\n2\n")
    assert "predicted_log(y)" in result.stdout
    assert "on the scale of log(y), not of y" in result.stderr


def test_a_weighted_interval_needs_the_rows_weight(twelve):
    fitline.ols("y ~ x", twelve, weights="w").save("model.json")
    assert "needs each new row's weight" in predict("-", "--interval", "prediction", text="x\n1\n2\n").stderr
    text = twelve.select("x", other="w").write_csv()
    last = records(predict("-", "--interval", "prediction", "--weights", "other", text=text).stdout)[-1]
    assert [float(last["lower"]), float(last["upper"])] == pytest.approx([37.8146935, 46.4629520])


def test_a_penalised_model_predicts_without_intervals(twelve):
    model = fitline.ridge("y ~ x", twelve, alpha=1)
    model.save("model.json")
    rows = records(predict("-", text="x\n1\n2\n").stdout)
    assert [float(row["predicted_y"]) for row in rows] == pytest.approx(model.predict({"x": [1, 2]}))
    assert "has no intervals" in predict("-", "--interval", "mean", text="x\n1\n2\n").stderr


@pytest.mark.parametrize(
    ("text", "output", "message"),
    [
        ("x,g\n1,a\ninf,b\n", "old.csv", "infinite in line 3"),
        ("x,h\n1,a\n2,b\n", "old.csv", "'g'"),
        ("x,g\n", "old.csv", "no rows"),
        ("x,g\n1,a\n", "new.csv", "is an input"),
        ("x,g\n1,a\n", "out.txt", ".csv, .parquet or .xlsx"),
        ("x,g\n1,a\n", "nowhere/out.parquet", "Cannot write"),
        ("x,g\n1,a\n2,a\n3,a\n", "out.xlsx", "A worksheet holds at most"),
        ("x,g,t\n1,a," + "t" * 40_000, "out.xlsx", "more than a worksheet's cell holds"),
    ],
    ids=range(8),
)
def test_a_failure_leaves_every_file_as_it_was(twelve, tmp_path, monkeypatch, text, output, message):
    monkeypatch.setattr(table_files, "_SHEET_ROWS", 3)
    fitline.ols("y ~ x + g", twelve).save("model.json")
    (tmp_path / "new.csv").write_text(text)
    (tmp_path / "old.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = predict("new.csv", "-o", output)
    assert result.exit_code == 1
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("se", ["classical", "cluster:g"])
def test_an_infinite_weight_leaves_the_interval_of_the_line(se):
    x = np.arange(1.0, 41)
    data = {"x": x, "g": x % 8, "y": 3 * x + x * np.random.default_rng(0).normal(size=40) / 10}
    fit = fitline.ols("y ~ x", data, weights="1 / x^2", se=se)
    at_zero, beside = fit.predict_interval({"x": [0, 1e-9]}).rows()
    assert at_zero == pytest.approx(fit.predict_interval({"x": 0}, kind="mean").row(0))
    assert at_zero == pytest.approx(beside, abs=1e-7)


@pytest.mark.parametrize("order", ["abc", "cba", "acb", "ac"])
@pytest.mark.parametrize("gap", [1.0, np.nan])
def test_a_long_frame_is_predicted_whatever_the_order_of_its_columns(order, gap):
    values = np.random.default_rng(0).normal(size=(4, 120_000))
    values[0, 110_000] = gap
    frame = pd.DataFrame(values.T, columns=list("abcy"))
    fit = fitline.ols("y ~ " + " + ".join(order), frame[:50])
    intercept, *slopes = np.asarray(fit.coef)
    expected = intercept + sum(slope * frame[name] for slope, name in zip(slopes, order, strict=True))
    np.testing.assert_allclose(fit.predict(frame), expected, atol=1e-14)
