"""However the rows arrive, and however they are split, the answers are those of the whole in memory."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from agreement import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st

import fitline

dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

ROWS = 300


def as_dask(parts):
    return dd.from_map(lambda index: parts[index], range(len(parts)), meta=parts[0][:0])


@given(
    seed=st.integers(0, 10_000),
    cuts=st.lists(st.integers(30, ROWS), min_size=1, max_size=5).map(sorted),
    formula=st.sampled_from(["y ~ x + z", "y ~ x * g + z", "y ~ poly(x, 3) + scale(z) + g", "y ~ x + z - 1"]),
    offset=st.sampled_from([0, 2000, 1e5]),
    first_scale=st.sampled_from([1, 1e-4, 1e4]),
    noise=st.sampled_from([1, 1e-3]),
    weights=st.sampled_from([None, "w"]),
)
def test_memory_streams_files_updates_and_dask_agree_to_ten_digits(
    tmp_path_factory, seed, cuts, formula, offset, first_scale, noise, weights
):
    random, first = np.random.default_rng(seed), np.arange(ROWS) < cuts[0]
    x, z, error = random.normal(size=(3, ROWS))
    z = (x + 0.1 * z) * np.where(first, first_scale, 1)
    g = np.where(first, random.choice(list("bc"), ROWS), random.choice(list("abcd"), ROWS))
    y = 1 + x - z + (g == "c") + noise * error
    x[random.integers(0, ROWS, 4)] = np.nan
    frame = pd.DataFrame({"x": x + offset, "z": z, "g": g, "w": random.uniform(0.1, 9, ROWS), "y": y})
    parts = [frame[start:stop] for start, stop in zip([0, *cuts], [*cuts, ROWS], strict=True)]
    folder = tmp_path_factory.mktemp("parts")
    for index, part in enumerate(parts):
        if len(part):
            pl.from_pandas(part).write_csv(folder / f"{index}.csv")
    updated = fitline.ols(formula, parts[0], weights=weights)
    for part in parts[1:]:
        updated = updated.update(part)
    whole = fitline.ols(formula, frame, weights=weights)
    assert_same_fit(updated, whole)
    for data in (iter(parts), folder, as_dask(parts)):
        assert_same_fit(fitline.ols(formula, data, weights=weights), whole)
