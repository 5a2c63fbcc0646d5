"""Writing long tables and workbooks: cells as they were, and a full disk."""

import csv
import subprocess
import sys
from datetime import date
from decimal import Decimal

import polars as pl
import pytest
from report_reading import sheets

from fitline import FitlineError
from fitline.document.table_files import write_table

TEXTS = ["12E3", "+4917012345", "1.10", "(3)", 'He said, "hi"', " 007 ", "a\nb", "<r>&</r>", "-"]
FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(1)", "{=1+1}"]


def read(path):
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            return list(map(tuple, csv.reader(file)))
    if path.suffix == ".xlsx":
        return sheets(path)["predictions"]
    frame = pl.read_parquet(path)
    return [tuple(frame.columns), *frame.rows()]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_text_is_copied_exactly_and_is_never_a_formula(tmp_path, suffix):
    frames = [pl.DataFrame({"<r>a</r>": texts}) for texts in (TEXTS, FORMULAS)]
    write_table(frames, path := tmp_path / f"out{suffix}")
    guarded = [f"'{text}" if suffix == ".csv" and text[0] != "{" else text for text in FORMULAS]
    assert [cell for (cell,) in read(path)] == ["<r>a</r>", *TEXTS, *guarded]


def test_what_a_worksheet_would_change_is_written_as_text(tmp_path):
    cells = {
        "id": 2**53 + 1,
        "money": Decimal("12345678901234567.89"),
        "old": date(1850, 1, 2),
        "endless": float("inf"),
        "single": pl.Series([0.1], dtype=pl.Float32),
        "padded": Decimal("3.000000000000000000"),
    }
    write_table([pl.DataFrame(cells)], path := tmp_path / "out.xlsx")
    assert sheets(path)["predictions"][1] == (
        str(2**53 + 1),
        "12345678901234567.89",
        "1850-01-02",
        "inf",
        0.1,
        3,
    )


def test_a_full_disk_is_one_short_error_and_leaves_nothing(tmp_path):
    pytest.importorskip("resource")
    program = """
import gc, os, resource
import polars as pl, fitline
from fitline.document.table_files import write_table

fit = fitline.ols("y ~ bmi", "example:diabetes")
frames = [pl.DataFrame({"a": range(5000)}).with_columns(b=pl.col("a").sqrt())]
writers = [("a.xlsx", fit.report), ("a.xlsx", fitline.table([fit]).save)]
writers += [(f"a.{form}", lambda path: write_table(frames, path)) for form in ("xlsx", "csv", "parquet")]
for name, write in writers:
    write(name)
    size = os.path.getsize(name)
    os.remove(name)
    for limit in (0, 500, size // 2, size - 200):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            write(name)
        except fitline.FitlineError as error:
            assert str(error).startswith(f"Cannot write {name}: File too large"), error
        else:
            raise AssertionError(limit)
        gc.collect()
        assert not os.listdir()
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_disk_that_fills_while_parquet_is_assembled(tmp_path, monkeypatch):
    def fail(*_):
        raise pl.exceptions.ComputeError("parquet: underlying IO error: No space left on device")

    monkeypatch.setattr(pl.LazyFrame, "sink_parquet", fail)
    with pytest.raises(FitlineError, match=r"out\.parquet: No space left"):
        write_table([pl.DataFrame({"a": [1]})], tmp_path / "out.parquet")
    assert not list(tmp_path.iterdir())
