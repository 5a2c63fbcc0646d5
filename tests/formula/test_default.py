"""The model where no formula is given."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline import FitlineError
from fitline.cli import main
from fitline.data import table as tables
from fitline.formula.census import _count

ROWS = 400
USABLE = "size + town + C(zip) + built + sold + pool + few_gaps + rooms"


def sales(rows=ROWS):
    random = np.random.default_rng(5)

    def gapped(share):
        return np.where(random.random(rows) < share, np.nan, random.normal(size=rows))

    size, town = random.normal(100, 20, rows), random.choice(["Bern", "Oslo", "Riga"], rows)
    columns = {
        "instant": np.arange(1, rows + 1),
        "customerID": random.permutation(10**6)[:rows],
        "owner": [f"owner {row}" for row in range(rows)],
        "size": size,
        "town": town,
        "zip": random.choice([1010, 2020, 9090], rows),
        "street": [f"s{row // 2}" for row in range(rows)],
        "country": ["CH"] * rows,
        "built": random.integers(1950, 2020, rows),
        "sold": np.datetime64("2020-01-01") + random.integers(0, 900, rows),
        "pool": random.random(rows) < 0.3,
        "few_gaps": gapped(0.02),
        "many_gaps": gapped(0.6),
        "rooms": random.integers(1, 6, rows),
        "worth": 3 * size + 50 * (town == "Oslo") + random.normal(size=rows),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_every_usable_column_is_in_and_each_other_is_named_with_its_reason(tmp_path):
    fit = fitline.ols(None, data := sales())
    assert fit.formula == f"worth ~ {USABLE}"
    assert np.array_equal(fit.coef, fitline.ols(fit.formula, data).coef)
    assert "The response, worth, is a guess" in str(fit).split("worth =")[0]
    fit.save(tmp_path / "model.json")
    for note in (
        "Left out instant: a row counter.",
        "Left out customerID: an ID.",
        "Left out owner: an ID or free text, different in every row.",
        "Left out street: too many levels, 200 in 400 rows.",
        "Left out country: constant.",
        f"Left out many_gaps: gaps in {data['many_gaps'].null_count()} of 400 rows.",
        "To keep the columns with gaps, fill them with impute=True (--impute).",
    ):
        assert note in str(fit) and note in fitline.load(tmp_path / "model.json").notes


def test_a_dot_still_means_every_other_column():
    data = sales().select("instant", "zip", "many_gaps", "worth")
    assert fitline.ols("worth ~ .", data).terms == ["Intercept", "instant", "zip", "many_gaps"]
    assert fitline.ols("worth ~ .", data, exclude="zip").terms == ["Intercept", "instant", "many_gaps"]


def test_the_choice_is_the_same_in_any_batches_and_through_any_interface(tmp_path, monkeypatch):
    dask = pytest.importorskip("dask.dataframe")
    late = pl.int_range(pl.len()) >= 3000
    data = sales(4000).with_columns(
        country=pl.when(late).then(pl.lit("FR")).otherwise("country"),
        rooms=pl.when(~late).then("rooms"),
    )
    whole = fitline.ols(None, data)
    assert "country" in whole.formula and "rooms" not in whole.formula
    data.write_csv(tmp_path / "sales.csv")
    data.write_parquet(tmp_path / "sales.parquet")
    monkeypatch.setattr(tables, "BATCH_CELLS", 1)
    frame = data.to_pandas()
    for source in (
        data,
        frame,
        tmp_path / "sales.csv",
        tmp_path / "sales.parquet",
        data.iter_slices(700),
        dask.from_pandas(frame, 3),
    ):
        assert fitline.ols(None, source)._model.frame.choice == whole._model.frame.choice


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([1.0, 2.0, 3.0, 4.5, np.nan]), max_size=8), st.integers(0, 8))
def test_counts_of_two_runs_add_to_that_of_the_whole(values, cut):
    values = np.array(values)
    parts, whole = _count(values[:cut]) + _count(values[cut:]), _count(values)
    for name in ("filled", "ends", "whole", "counts_rows", "is_constant"):
        assert getattr(parts, name) == getattr(whole, name)


@pytest.mark.parametrize("last", ["sold", "instant", "customerID", "owner", "country", "zip"])
def test_a_date_or_an_id_is_never_the_response(last):
    assert fitline.ols(None, sales().select("size", "worth", last)).formula.startswith("worth ~")


def test_a_name_decides_only_where_the_last_column_cannot():
    data = sales().rename({"worth": "price"})
    assert fitline.ols(None, data.select("price", "size", "town")).formula == "price ~ size + town"
    fit = fitline.ols(None, data.select("price", "size"))
    assert fit.formula == "size ~ price" and "such as price" in fit.notes[0]
    assert not fitline.ols(None, "example:diabetes").notes


def test_numbers_that_only_look_like_ids_stay():
    random = np.random.default_rng(1)
    data = {
        "year": np.r_[1980:2000, 2001:2021],
        "paid": random.permutation(900)[:40],
        "temperature": np.arange(20, 60),
        "ID": random.uniform(1, 2, 40),
        "room_number": random.integers(1, 5, 40),
        "y": random.normal(size=40),
    }
    assert fitline.ols(None, data).formula == "y ~ year + paid + temperature + ID + room_number"
    assert fitline.ols(None, {"n": np.arange(40), "y": data["y"]}).formula == "y ~ n"


def test_gaps_are_weighed_together_and_only_on_the_rows_to_fit():
    place, values = np.arange(200), np.random.default_rng(2).normal(size=(4, 200))
    a, b, c, y = values
    a[place % 20 == 0], b[place % 14 == 1], c[100:] = np.nan, np.nan, np.nan
    data = {"a": a, "b": b, "c": c, "y": y}
    assert fitline.ols(None, data).formula == "y ~ a"
    assert fitline.ols(None, data, impute=True).n == 200
    y[100:] = np.nan
    assert fitline.ols(None, data).formula == "y ~ a + c"
    assert "town" not in fitline.ols(None, sales(), where='town == "Oslo"').formula


def test_a_word_among_a_few_numbers_is_a_level_and_among_many_a_slip():
    data = sales().select("size", pl.col("rooms").cast(str), "worth")
    data[7, "rooms"] = "studio"
    assert fitline.ols(None, data).formula == "worth ~ size + C(rooms)"
    data = data.with_columns(pl.col("size").cast(str))
    data[9, "size"] = "large"
    with pytest.raises(FitlineError, match=r"'large'.*--exclude"):
        fitline.ols(None, data)
    assert fitline.ols(None, data, exclude=["size"]).formula == "worth ~ C(rooms)"


def test_dates_that_cannot_be_read_are_left_out_with_the_remedy():
    data = sales().select("size", "worth", sold=pl.format("0{}/02/2020", "rooms"))
    fit = fitline.ols(None, data)
    assert fit.formula == "worth ~ size" and "--date-order" in fit.notes[1]
    assert fitline.ols(None, data, date_order="dmy").formula == "worth ~ size + sold"


@pytest.mark.parametrize(
    "command", [["fit"], ["select"], ["compare"], ["ask", "--slopes", "size"], ["rolling", "--window", "200"]]
)
def test_commands_take_exclude_and_factor(command, tmp_path):
    sales().select("instant", "size", "town", "rooms", "worth").write_csv(path := tmp_path / "sales.csv")
    printed = " ".join(
        run(command[0], path, *command[1:], "--exclude", "town", "--factor", "rooms").stdout.split()
    )
    assert "Left out instant: a row counter." in printed and "Left out town: excluded" in printed
    assert command[0] == "ask" or "worth ~ size + C(rooms)" in printed


def test_groups_and_clusters_are_no_predictors(tmp_path):
    sales().select("instant", "size", "town", "rooms", "worth").write_csv(path := tmp_path / "sales.csv")
    found = json.loads(run("fit", path, "--by", "town", "--se", "cluster:rooms", "--json").stdout)
    assert found["formula"] == "worth ~ size" and "Left out instant: a row counter." in found["notes"]
    assert "rooms" not in json.loads(run("suggest", path, "--groups", "rooms", "--json").stdout)["formula"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (None, {"exclude": "sise"}, "Did you mean 'size'"),
        (None, {"exclude": 3}, "takes a column's name"),
        (None, {"y": "worth", "exclude": "worth"}, "both excluded and asked for"),
        (None, {"y": "rooms", "factor": "rooms"}, "cannot be a factor"),
        (None, {"y": [1, 2]}, "names the response's column"),
        ("worth ~ size", {"factor": "rooms"}, r"write C\(column\)"),
        ("worth ~ size", {"exclude": "size"}, "Take it out of the formula"),
    ],
)
def test_slips_are_explained(formula, options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols(formula, sales(), **options)


@pytest.mark.parametrize("late", [1.5, None, "oops"])
def test_a_large_file_is_read_once_unless_its_late_rows_change_the_choice(late, tmp_path, monkeypatch):
    columns = np.random.default_rng(0).normal(size=(3, 80_000)).round(4)
    frame = pl.DataFrame(dict(zip("xzy", columns, strict=True))).cast(pl.String)
    tail = pl.when(pl.int_range(pl.len()) < 60_000).then("z").otherwise(pl.lit(late).cast(pl.String))
    frame.with_columns(z=tail).write_csv(path := tmp_path / "large.csv")
    if late == "oops":
        with pytest.raises(fitline.FitlineError, match="exclude"):
            fitline.ols(None, path)
    elif late is None:
        assert (fit := fitline.ols(None, path, sep=",")).formula == "y ~ x"
        assert "Left out z: gaps in 20,000 of 80,000 rows." in fit.notes
    else:
        monkeypatch.setattr("fitline.formula.default.column_counts", None)
        assert fitline.ols(None, path).formula == "y ~ x + z"
