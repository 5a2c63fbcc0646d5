"""Types that a file or an Arrow stream declares give what the same frame gives in memory."""

from datetime import datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from agreement import assert_same_fit

import fitline
from fitline.data.files import columnar
from fitline.errors import FitlineError

ROWS = np.arange(24)
FRAME = pd.DataFrame({"x": np.sin(ROWS), "y": np.cos(ROWS) + ROWS})


@pytest.fixture(params=["parquet", "feather", "stream", "large parquet", "large feather", "arrow"])
def saved(request, tmp_path, monkeypatch):
    def save(frame):
        table, path = pa.table(frame), tmp_path / "data"
        monkeypatch.setattr(columnar, "_MOST_CELLS_HELD", 1 if "large" in request.param else 1000)
        if "parquet" in request.param:
            pq.write_table(table, path)
            return path
        with (pa.ipc.new_stream if request.param == "stream" else pa.ipc.new_file)(
            path, table.schema
        ) as file:
            file.write(table)
        return table if request.param == "arrow" else path

    return save


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(ROWS % 3 * 5),
        pd.Categorical(["low", "high", "mid"] * 8, ["low", "mid", "unused", "high"], ordered=True),
        pd.Categorical(["b", "c", "a"] * 8, ["c", "b", "a"]),
        pd.Categorical(["1", "2", "10"] * 8),
        pd.to_timedelta(ROWS**2, "h"),
        [time(hour, 30) for hour in ROWS],
        *(
            pd.period_range("2019-11-05", periods=24, freq=f)
            for f in ("Y", "Q", "Q-MAR", "M", "W-TUE", "D", "min")
        ),
    ],
    ids=lambda column: str(getattr(column, "dtype", "time")),
)
def test_declared_types(saved, column):
    frame = FRAME.assign(g=column)
    fit, expected = fitline.ols("y ~ x + g", saved(frame)), fitline.ols("y ~ x + g", frame)
    assert list(fit.terms) == list(expected.terms)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-9)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(ROWS**2, name="k"),
        pd.RangeIndex(5, 53, 2, name="k"),
        pd.MultiIndex.from_arrays([ROWS**2, ROWS % 5], names=["k", None]),
    ],
)
def test_an_index_is_no_predictor_unless_named(saved, index):
    frame, expected = FRAME.set_axis(index), FRAME.assign(k=index.get_level_values("k"))
    for data in (frame, saved(frame)):
        assert_same_fit(fitline.ols("y ~ .", data), fitline.ols("y ~ x", FRAME))
        if not (isinstance(data, pa.Table) and isinstance(index, pd.RangeIndex)):
            assert_same_fit(fitline.ols("y ~ k", data), fitline.ols("y ~ k", expected))


def test_the_bins_of_cut(tmp_path):
    frame = FRAME.assign(g=pd.cut(ROWS % 12, [-1, 2.5, 10, 12]))
    frame.to_feather(tmp_path / "a.feather")
    expected = fitline.ols("y ~ g", frame)
    assert_same_fit(fitline.ols("y ~ g", pa.table(frame)), expected)
    assert set(fitline.ols("y ~ g", tmp_path / "a.feather").terms) == set(expected.terms)


def test_the_index_that_dask_saves(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    dd.from_pandas(FRAME, npartitions=2).to_parquet(tmp_path)
    assert_same_fit(fitline.ols("y ~ .", tmp_path), fitline.ols("y ~ x", FRAME))


@pytest.mark.parametrize("dtype", [pl.Decimal(30, 0), pl.Int128, pl.Object])
def test_long_ids_stay_apart(dtype):
    ids = [2**60 + row % 2 for row in range(24)]
    ids = pl.Series(ids if dtype == pl.Int128 else list(map(Decimal, ids)), dtype=dtype)
    assert str(2**60 + 1) in fitline.ols("y ~ C(g)", pl.from_pandas(FRAME).with_columns(g=ids)).terms[1]


@pytest.fixture(params=[1000, 1], ids=["small", "large"])
def any_size(request, monkeypatch):
    monkeypatch.setattr(columnar, "_MOST_CELLS_HELD", request.param)


def test_long_ids_in_a_file_stay_apart(tmp_path, any_size):
    ids = pl.Series([Decimal(2**60 + row % 2) for row in range(24)], dtype=pl.Decimal(30, 0))
    pl.from_pandas(FRAME).with_columns(g=ids).write_parquet(tmp_path / "a.parquet")
    assert str(2**60 + 1) in fitline.ols("y ~ C(g)", tmp_path / "a.parquet").terms[1]


def partition(folder, **columns):
    folder.mkdir(parents=True)
    pq.write_table(pa.table(columns), folder / "0.parquet")


def test_partition_folders(tmp_path, any_size):
    partition(tmp_path / "year=2020" / "k=007", y=pa.array([1, 2], pa.int8()))
    assert fitline.read(tmp_path).rows() == [(1, 2020, 7), (2, 2020, 7)]
    partition(tmp_path / "year=2021" / "k=7", y=[2.5], z=["a b"])
    partition(tmp_path / "year=2022" / "k=__HIVE_DEFAULT_PARTITION__", y=[300])
    for data in (tmp_path, str(tmp_path / "*" / "*" / "*.parquet")):
        assert fitline.read(data).select("y", "year", "k", "z").rows() == [
            (1, 2020, "007", None),
            (2, 2020, "007", None),
            (2.5, 2021, "7", "a b"),
            (300, 2022, None, None),
        ]


def test_partitions_as_pandas_writes_them(tmp_path, any_size):
    frame = FRAME.assign(g=["a b/c", "d%20"] * 12, day=pd.date_range("2020", periods=24, unit="ns"))
    frame.to_parquet(tmp_path, partition_cols=["g"])
    assert_same_fit(fitline.ols("y ~ .", tmp_path), fitline.ols("y ~ x + day + g", frame))


def test_a_delta_lake_folder_is_refused(tmp_path):
    partition(tmp_path / "table", y=[1, 2])
    (tmp_path / "table" / "_delta_log").mkdir()
    for data in (tmp_path / "table", str(tmp_path / "table" / "*.parquet")):
        with pytest.raises(FitlineError, match="Delta Lake"):
            fitline.read(data)


def test_spark_s_last_day(tmp_path, any_size):
    days = [datetime(9999, 12, 31), datetime(2020, 1, 1)]
    table = pa.table({"day": days})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert fitline.read(tmp_path / "a.parquet")["day"].to_list() == days
    pq.write_table(table[1:].cast(pa.schema({"day": pa.timestamp("ns")})), tmp_path / "b.parquet")
    assert fitline.read(tmp_path / "b.parquet")["day"].to_list() == days[1:]


def test_spss_durations_past_a_day(tmp_path):
    seconds = [timedelta(hours=36).total_seconds(), np.nan, 21600]
    pyreadstat.write_sav(pd.DataFrame({"t": seconds}), tmp_path / "a.sav", variable_format={"t": "DTIME11"})
    assert fitline.read(tmp_path / "a.sav")["t"].to_list() == [1.5, None, 0.25]
    months = pd.DataFrame({"t": pd.to_datetime(["2024-03-01"]).date})
    pyreadstat.write_sav(months, tmp_path / "a.sav", variable_format={"t": "MOYR8"})
    assert str(fitline.read(tmp_path / "a.sav")["t"][0]) == "2024-03-01 00:00:00"


def test_any_arrow_stream():
    frame = FRAME.assign(g=pd.Categorical(["b", "c", "a"] * 8))
    connection = duckdb.connect()  # An older DuckDB closes it as soon as nothing holds it.
    rows = connection.from_df(frame)
    fit = fitline.ols("y ~ x + g", rows, se="hc1")
    assert_same_fit(fit, fitline.ols("y ~ x + g", frame, se="hc1"))
    np.testing.assert_allclose(fit.predict(rows), fit.predict(frame))
    assert_same_fit(fitline.ols(rows.select("x"), rows.select("y")), fitline.ols("y ~ x", frame))
    with pytest.raises(FitlineError, match="no rows"):
        fitline.ols("y ~ x", rows.filter("x > 5"))


def test_a_database_s_intervals_are_durations():
    span = "if(i = 3, null, to_hours(7 * i) + to_days(i::int))"
    rows = f"select {span} span, to_months(i::int) age from range(5) t(i)"
    spans = fitline.read(duckdb.sql(rows).select("span"))["span"]
    assert spans.to_list() == pytest.approx([0, 31 / 24, 62 / 24, None, 124 / 24])
    with pytest.raises(FitlineError, match="'age' counts months"):
        fitline.ols("span ~ age", duckdb.sql(rows))
