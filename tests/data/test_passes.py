"""Passes give their results and faults in order, and parse a column of a middling file only once."""

import threading
import time

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info

from fitline.data.batch import Kind, joined
from fitline.data.source import open_table
from fitline.data.threads import map_in_order, one_blas_thread


def test_the_first_fault_is_the_one_raised():
    def work(item):
        time.sleep(0.02 * (item == 3))
        if item >= 3:
            raise ValueError(item)
        return item

    results = map_in_order(work, range(20))
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(ValueError, match="3"):
        next(results)


def test_columns_are_kept_from_pass_to_pass(tmp_path, small_chunks, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=5000), "n": rng.integers(900, size=5000)})
    frame = frame.with_columns(g=pl.format("g{}", "n"))
    frame.write_csv(tmp_path / "data.csv")
    table, parsed = open_table(tmp_path / "data.csv"), []
    loads = table.loads
    monkeypatch.setattr(table, "loads", lambda wanted: parsed.append(list(wanted)) or loads(wanted))
    kinds = {"x": Kind.NUMBER, "n": Kind.TEXT, "g": Kind.TEXT}
    for names in ("xg", "n", "gnx"):
        rows = joined(list(table.batches({name: kinds[name] for name in names}, 700)), names)
    assert parsed == [["x", "g"], ["n"]]
    assert rows.numbers("x").tolist() == frame["x"].to_list()
    assert rows.coded("g").texts().tolist() == frame["g"].to_list()
    assert rows.coded("n").texts().tolist() == frame["n"].cast(str).to_list()


def test_blas_gets_its_threads_back_whichever_borrower_is_last():
    before, inside, done = threadpool_info(), threading.Event(), threading.Event()

    def borrow():
        with one_blas_thread():
            inside.set()
            done.wait(10)

    with one_blas_thread():
        (other := threading.Thread(target=borrow)).start()
        inside.wait(10)
    done.set()
    other.join()
    assert threadpool_info() == before
