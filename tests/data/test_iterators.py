import csv
import gc
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from agreement import assert_same_fit

import fitline
from fitline.data import spool
from fitline.data.files.pipe import Pipe

FORMULA = "y ~ poly(x, 2) + scale(z) + g"


def parts(frame, size=700):
    return (frame[start : start + size] for start in range(0, len(frame), size))


SOURCES = {
    "pandas": parts,
    "list": lambda frame: list(parts(frame)),
    "polars": lambda frame: pl.from_pandas(frame).iter_slices(900),
    "arrow reader": lambda frame: pa.table(frame).to_reader(500),
    "dicts": lambda frame: (part.to_dict("list") for part in parts(frame)),
    "records": lambda frame: iter(frame.to_dict("records")),
    "csv reader": lambda frame: csv.DictReader(io.StringIO(frame.to_csv(index=False))),
    "read_csv": lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False)), chunksize=333),
    "with empty ones": lambda frame: (part for whole in parts(frame) for part in (whole[:0], whole)),
    "columns reordered": lambda frame: iter([frame[:9], frame[9:].iloc[:, ::-1].assign(more=1)]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_any_iterator_of_batches_fits_as_the_whole_does(sales, source):
    options = {"weights": "w", "se": "cluster:firm"}
    streamed = fitline.ols(FORMULA, SOURCES[source](sales), **options)
    assert_same_fit(streamed, fitline.ols(FORMULA, sales, **options))


def test_an_iterator_may_reuse_its_buffer():
    rows = np.random.default_rng(0).normal(size=(60_000, 3))

    def refilled(buffer):
        for part in parts(rows, len(buffer)):
            buffer[:] = part
            yield buffer

    assert_same_fit(fitline.ols("x3 ~ .", refilled(np.empty((1000, 3)))), fitline.ols("x3 ~ .", rows))


def test_a_column_that_starts_empty_takes_its_kind_from_later_batches(sales):
    blank = sales[:50].assign(g=np.nan)
    fit = fitline.ols("y ~ g", iter([blank, sales[50:]]))
    assert fit.n_dropped == 50
    np.testing.assert_allclose(fit.coef, fitline.ols("y ~ g", sales[50:]).coef)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs a list of open files")
def test_the_spool_has_no_name_and_goes_with_the_fit(sales, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def held():
        return sum(str(link.resolve()).startswith(str(tmp_path)) for link in Path("/proc/self/fd").iterdir())

    fit = fitline.ols("y ~ x", parts(sales))
    assert len(fit.influence()) == len(sales)
    assert (held(), list(tmp_path.iterdir())) == (1, [])
    del fit
    gc.collect()
    assert held() == 0


def test_a_full_disk_stops_only_what_needs_a_second_pass(sales, monkeypatch):
    monkeypatch.setattr(spool, "SHARE_OF_FREE_DISK", 0)
    monkeypatch.setattr(spool, "HELD_BYTES", 1 << 20)
    many = pd.concat([sales] * 20)
    assert_same_fit(fitline.ols("y ~ x + z", parts(many)), fitline.ols("y ~ x + z", many))
    with pytest.raises(fitline.FitlineError, match="no room"):
        fitline.ols("y ~ x + z", parts(many), se="hc1")


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        (lambda frame: [], "only once"),
        (lambda frame: [frame[:0]], "no rows"),
        (lambda frame: [frame[:9], 3], "Batch 2 of the iterator is int"),
        (lambda frame: [frame[:9], frame[9:].drop(columns="x")], "Batch 2 .* no column 'x'"),
        (lambda frame: [frame[:9], frame[9:11].assign(x=["1", "one"])], "'one' in row 10 "),
    ],
)
def test_faults_are_named(sales, batches, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.ols("y ~ x", iter(batches(sales)))


@pytest.mark.parametrize("room", [0.5, 0])
def test_a_pipe_can_be_read_again_while_there_is_room(room, monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 20_000)
    monkeypatch.setattr(spool, "SHARE_OF_FREE_DISK", room)
    text = "größe,y\n" * 20_000
    pipe = Pipe(io.StringIO(text))
    assert pipe.open().read(3) == b"gr\xc3"
    assert pipe.open().readall().decode() == text
    if room:
        assert pipe.open().readall().decode() == text
    else:
        with pytest.raises(fitline.FitlineError, match="no room"):
            pipe.open().readall()
