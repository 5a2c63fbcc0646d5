"""Data that a program already holds."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fitline.data.batch import Kind
from fitline.data.source import open_arrays, open_table, read
from fitline.errors import FitlineError


def labels(values):
    return open_table({"x": values}).sample({"x": Kind.TEXT}, 100).coded("x").texts().tolist()


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3],
        ["1", "NA", 3],
        [Decimal(1), None, Decimal(3)],
        np.ma.masked_equal([1, 2, 3], 2),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="Float32"),
        pd.Series([1, None, 3], dtype="int64[pyarrow]"),
        pd.Series([1, pd.NA, 3.0], dtype=object),
        pd.Series([1, None, 3], dtype="Sparse[float]"),
        pd.Series(pd.to_timedelta([1, None, 3], unit="D")),
        pd.Series([Decimal(1), None, Decimal(3)], dtype=pd.ArrowDtype(pa.decimal128(5, 0))),
        pl.Series([1, None, 3], dtype=pl.Int8),
        pl.Series([Decimal(1), None, Decimal(3)]),
        pl.Series([timedelta(1), None, timedelta(3)]),
        pa.chunked_array([[1, None], [3]]),
    ],
)
def test_numbers_however_stored(values):
    assert read({"x": values})["x"].to_list() == [1, None, 3]
    assert labels(values) in (["1", None, "3"], ["1", "NA", "3"])


@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 1, 31), None],
        np.array(["2024-01-31", "NaT"], "M8[D]"),
        pd.Series(pd.to_datetime(["2024-01-31 01:00+01:00", None])),
        pd.Series([date(2024, 1, 31), None], dtype="date32[pyarrow]"),
        pd.Series(pd.PeriodIndex(["2024-01-31", None], freq="D")),
        pl.Series([datetime(2024, 1, 31), None])
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_dates_however_stored(values):
    assert read({"x": values})["x"].to_list() == [datetime(2024, 1, 31), None]
    assert labels(values) == ["2024-01-31", None]


@pytest.mark.parametrize(
    "values",
    [[True, None, False], pd.Series([True, None, False], dtype="boolean"), pl.Series([True, None, False])],
)
def test_booleans_are_text(values):
    assert read({"x": values})["x"].to_list() == ["True", None, "False"]


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical(["1", "2"], ["3", "2", "1"]),
        pd.Series(pd.Categorical([1, 2], [3, 2, 1])),
        pl.Series(["1", "2"], dtype=pl.Enum(["3", "2", "1"])),
        pa.DictionaryArray.from_arrays([2, 1], ["3", "2", "1"], ordered=True),
    ],
)
def test_categoricals_declare_their_levels(values):
    table = open_table({"x": values})
    assert (table.declared_levels("x"), read(table)["x"].to_list()) == (["3", "2", "1"], ["1", "2"])


def test_labels_keep_codes_apart():
    big = 2**60
    for values in (pd.Series([big, big + 1, None], dtype="Int64"), pl.Series([big, big + 1, None])):
        assert labels(values) == [str(big), str(big + 1), None]
    assert labels(np.array([0.1, 2], np.float32)) == ["0.1", "2"]
    assert labels(np.array([-128, 127] * 40, np.int8))[:2] == ["-128", "127"]
    assert labels(["007", "7", "seven"]) == ["007", "7", "seven"]


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize("values", [[None, None], np.full(2, np.nan), pl.Series([None, None])])
def test_an_empty_column_can_be_anything(values, kind):
    column = open_table({"x": values}).sample({"x": kind}, 9).column("x")
    assert (column.codes < 0 if kind is Kind.TEXT else np.isnan(column)).all()


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_numbers_are_viewed_not_copied(make):
    frame = make({"x": np.arange(9, dtype=np.float32)})
    seen = open_table(frame).sample({"x": Kind.NUMBER}, 99).numbers("x")
    assert seen.dtype == np.float32
    assert np.shares_memory(seen, np.asarray(frame["x"]))


def test_rows_records_and_single_values():
    expected = [(1, "a"), (2, "a")]
    assert read([{"x": 1, "g": "a"}, {"g": "a", "x": 2}]).rows() == expected
    assert read(np.array(expected, [("x", int), ("g", "U1")])).rows() == expected
    assert read({"x": range(1, 3), "g": "a"}).rows() == expected


def test_a_stray_word_is_named_by_its_index_label():
    with pytest.raises(FitlineError, match="'oops' in the row with index 'c'"):
        read(pd.DataFrame({"x": [1, 2, "oops"]}, index=list("abc")))


def test_arrays_get_names():
    arrays = open_arrays([[1, 2], [3, 4]], [[5], [6]], {"w": [7, 8]})
    assert read(arrays.table).to_dict(as_series=False) == {
        "x1": [1, 3],
        "x2": [2, 4],
        "y": [5, 6],
        "w": [7, 8],
    }
    assert open_arrays(pd.DataFrame({0: [1], "y": [2]}), pd.Series([3], name="y")).response == "y_"
    assert open_arrays(np.ones(1), pl.DataFrame({"price": [3]})).response == "price"


def test_pandas_objects_are_matched_by_index():
    y = pd.Series([20, 10], index=["b", "a"])
    assert read(open_arrays(pd.Series([1, 2], index=["a", "b"]), y).table).rows() == [(1, 10), (2, 20)]
    assert read(open_arrays(np.ones(2), y, {"w": y[::-1]}).table).rows() == [(1, 20, 20), (1, 10, 10)]
    with pytest.raises(FitlineError, match="index of y differs"):
        open_arrays(pd.DataFrame({"x": [1, 2]}), y)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), np.ones(2), "2 values, but X has 3 rows"),
        (np.ones((2, 2)), np.ones((2, 2)), "one column"),
        (np.ones((2, 2, 2)), np.ones(2), "shape"),
        (np.ones(2) * 1j, np.ones(2), "complex"),
        ([[1, 2], [3]], [1, 2], "different lengths"),
        (pl.DataFrame({"x": [[1], [2]]}), [1, 2], "lists"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(FitlineError, match=message):
        read(open_arrays(X, y).table)


def test_small_jobs_import_nothing_heavy():
    script = (
        "import sys; from fitline.data.source import open_table\n"
        "for data in ('example:diabetes', {'y': [1, 2]}):\n"
        "    table = open_table(data); table.sample({'y': table.kind('y')}, 9)\n"
        "print(sorted({'polars', 'pandas', 'ftfy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_levels_are_numbered_alike_every_time():
    random = np.random.default_rng(0)
    data = pl.DataFrame({"y": random.normal(size=600), "g": random.choice(list("abcdefgh"), 600)})
    assert len({tuple(open_table(data).stored("g").distinct.cells) for _ in range(5)}) == 1
