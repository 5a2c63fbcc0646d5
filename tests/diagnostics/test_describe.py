import json
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline.cli import main
from fitline.diagnostics import columns as summaries
from fitline.diagnostics.columns import Pairwise
from fitline.numerics import compiled
from fitline.output.describe import description_of
from fitline.output.description import STATISTICS


def gappy(seed, rows, gaps=0.2):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, 3)) @ random.normal(size=(3, 3))
    return pd.DataFrame(np.where(random.random((rows, 3)) < gaps, np.nan, values), columns=list("abc"))


@pytest.mark.parametrize(("rows", "gaps"), [(50, 0), (50, 0.2), (300_000, 0.1)])
def test_numbers_as_pandas_describes_them(rows, gaps):
    frame = gappy(0, rows, gaps)
    description = fitline.describe(frame)
    for name, expected in frame.describe().items():
        column = description[name]
        assert [column.count, *(getattr(column, s) for s in STATISTICS)] == pytest.approx(list(expected))
        assert column.missing == frame[name].isna().sum()
        assert column.heights.tolist() == np.histogram(frame[name].dropna(), column.bins)[0].tolist()
    assert description.correlations == pytest.approx(frame.corr().to_numpy())


@pytest.mark.parametrize("fault", [1.0, np.nan, np.inf])
def test_the_kernels_give_exact_quartiles_and_histograms(monkeypatch, fault):
    monkeypatch.setattr(compiled, "in_use", {"sums", "ranks"})
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 200_002))
    frame = pd.DataFrame({"a": a, "skewed": np.exp(3 * b), "whole": (9 * c).round(), "far": 1e9 + a + d})
    frame["fine"], frame["constant"], frame.loc[150_000, "a"] = b.round(2), 0.1, fault
    description, clean = fitline.describe(frame), frame.replace(np.inf, np.nan)
    for name, values in clean.items():
        column, values = description[name], values.dropna()
        found = [column.minimum, column.lower_quartile, column.median, column.upper_quartile, column.maximum]
        assert found == pytest.approx(np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), rel=1e-15)
        assert [column.mean, column.sd] == pytest.approx([values.mean(), values.std()], rel=1e-9)
        assert column.heights.tolist() == np.histogram(values, column.bins)[0].tolist()
    assert description.correlations[:5, :5] == pytest.approx(clean.corr().to_numpy()[:5, :5], abs=1e-6)


@given(st.integers(0, 100), st.integers(1, 9))
def test_correlations_do_not_depend_on_batches_or_offsets(seed, batches):
    frame = gappy(seed, 30, 0.3)
    pieces = np.array_split(frame.to_numpy().T + 1e7, batches, axis=1)
    assert reduce(add, map(Pairwise.of, pieces)).correlations() == pytest.approx(
        frame.corr().to_numpy(), abs=1e-6
    )


def test_an_untidy_file_is_described_and_not_refused(tmp_path):
    rows = [
        f"{'oops' if i == 7 else i},{'inf' if i == 2 else i},0.1,,{'ab'[i < 5]},2024-01-{i + 1:02}"
        for i in range(21)
    ]
    (tmp_path / "d.csv").write_text("\n".join(["stray,endless,same,empty,g,day", *rows]))
    result = CliRunner().invoke(main, ["describe", str(tmp_path / "d.csv"), "--json"])
    described = json.loads(result.stdout)
    stray, endless, same, empty, g, day = described["columns"]
    assert stray["type"] == "text"
    assert "'oops' in line 9" in " ".join(described["notes"])
    assert (endless["missing"], endless["maximum"]) == (1, 20)
    assert (same["mean"], same["sd"], described["correlations"]["same"]["day"]) == (0.1, 0, None)
    assert empty["missing"] == 21
    assert g["commonest"] == {"a": 16, "b": 5}
    assert (day["median"], day["maximum"]) == ("2024-01-11", "2024-01-21")
    assert described["correlations"]["endless"]["day"] == pytest.approx(1)


def test_past_the_limits_only_quartiles_are_estimated(monkeypatch):
    monkeypatch.setattr(summaries, "_MOST_CELLS_KEPT", 100_000)
    monkeypatch.setattr(summaries, "MOST_LEVELS", 100)
    x = np.arange(600_000)
    description = fitline.describe(
        pl.DataFrame({"x": x, "id": (x % 1000).astype("U3")}).with_columns(id="n" + pl.col("id"))
    )
    column = description["x"]
    assert (column.mean, column.minimum, column.maximum) == (299_999.5, 0, 599_999)
    assert column.median == pytest.approx(300_000, rel=0.01)
    assert "sample of one row in 16" in description.notes[0]
    assert (description["id"].count, description["id"].distinct) == (600_000, None)


def test_more_columns_than_are_correlated():
    values = np.random.default_rng(0).normal(size=(20, 230))
    description = fitline.describe(values)
    assert [column.sd for column in description.columns] == pytest.approx(values.std(axis=0, ddof=1))
    assert description.correlations.shape == (200, 200)
    assert "strongest pairs" in repr(description)


def test_only_the_rows_and_columns_of_a_fit(twelve):
    fit = fitline.ols("y ~ x + g", twelve, weights=[1] * 6 + [0] * 6)
    description = description_of(fit._model.table, fit._model.design.terms.kinds, fit._model.selection)
    assert {column.name for column in description.columns} == {"y", "x", "g"}
    assert (description.rows, description["x"].maximum) == (6, 6)


def test_values_far_from_zero_are_told_apart():
    assert "1800000002" in repr(fitline.describe({"t": [1.8e9, 1.8e9 + 2, 1.8e9 + 4]}))


def test_a_misspelt_column(twelve):
    with pytest.raises(fitline.FitlineError, match="xx"):
        fitline.describe(twelve, ["xx"])
