"""Forked workers finish, or raise with the remedy. Each parent is a new process: pytest's has run polars."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

import fitline

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

PARENT = """
import faulthandler, json, multiprocessing, sys
import pandas as pd, polars as pl

def work(jobs):
    import fitline
    from fitline.cli import main
    outcomes = {}
    for job in jobs:
        faulthandler.dump_traceback_later(10)  # Shows where a job hangs.
        try:
            eval(job)
            outcomes[job] = "finished"
        except Exception as error:
            outcomes[job] = "refused" if 'get_context("spawn")' in str(error) else repr(error)
    return outcomes

if __name__ == "__main__":
    pandas = pd.read_csv("large.csv")
    columns = {name: pandas[name].tolist() for name in pandas}
    frame, X, y = pl.DataFrame(columns), pandas[["x"]].to_numpy(), pandas["y"].to_numpy()
    exec(sys.argv[1])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(json.dumps(pool.apply_async(work, [sys.argv[2:]]).get(30)))
"""
MAY_NEED_THREADS = [
    *(f"fitline.ols('y ~ x', 'large.{form}')" for form in ("csv", "parquet", "arrow", "jsonl")),
    "fitline.ols('y ~ x + g', frame)",
    "fitline.ols('y ~ price', frame)",
    "fitline.ols('y ~ x', frame.lazy())",
    "fitline.ols('y ~ x + g', frame.iter_slices())",
    "fitline.ols('y ~ x', iter([frame.vstack(frame)] * 2))",
    "fitline.read('large.csv')",
    "fitline.read({'x': X[:, 0].repeat(40)})",
    "__import__('fitline.estimators').estimators.Ridge().fit(frame['x', 'y'], y)",
    "fitline.load('model.json').predict('large.csv')",
    *(
        f"main(['predict', 'model.json', 'small.csv', '-o', 'out.{form}'], standalone_mode=False)"
        for form in ("csv", "parquet", "xlsx")
    ),
]
NEED_NONE = [
    "fitline.ols(X, y).coefficients()",
    "fitline.ols(X, y).predict(X, interval='mean')",
    "fitline.ols('y ~ x + g + price', pandas).anova()",
    "fitline.ols('y ~ x + g + price', columns).influence",
    "fitline.ols('y ~ x', columns, by='g').coefficients()",
    "fitline.ols('y ~ x', frame)",
    "fitline.ols('y ~ x + g', 'small.csv').coefficients()",
    "fitline.example('diabetes')",
]


@pytest.fixture(scope="module")
def in_a_worker(sales, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    priced = sales.assign(price=[f"${w:.2f}" for w in sales.w])
    frame = pl.concat([pl.from_pandas(priced[["x", "g", "price", "y"]])] * 8)
    frame.write_csv(folder / "large.csv")
    frame.write_parquet(folder / "large.parquet")
    frame.write_ipc(folder / "large.arrow")
    frame.write_ndjson(folder / "large.jsonl")
    frame.head(50).write_csv(folder / "small.csv")
    fitline.ols("y ~ x", sales).save(folder / "model.json")
    (folder / "parent.py").write_text(PARENT)

    def run(before, jobs):
        command = [sys.executable, "parent.py", before, *jobs]
        return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)

    return run


def test_after_the_parent_fitted_a_large_file(in_a_worker):
    outcomes = in_a_worker("import fitline; fitline.ols('y ~ x', 'large.csv')", MAY_NEED_THREADS + NEED_NONE)
    assert {outcomes[job] for job in MAY_NEED_THREADS} <= {"finished", "refused"}
    assert [job for job in NEED_NONE if outcomes[job] != "finished"] == []


def test_after_the_parent_ran_polars_without_fitline(in_a_worker):
    outcomes = in_a_worker("frame.select(pl.col('x') + 1)", MAY_NEED_THREADS[:1])
    assert list(outcomes.values()) == ["refused"]


def test_everything_runs_if_the_parent_never_started_the_threads(in_a_worker):
    outcomes = in_a_worker("import fitline; fitline.ols('y ~ x', frame)", MAY_NEED_THREADS[:-1])
    assert set(outcomes.values()) == {"finished"}


MID_FIT = """
import threading, fitline
from fitline.solvers.solution import Solution
inside, compute = threading.Event(), Solution._residual_weights.func
def stall(solution):
    Solution._residual_weights.func = compute
    inside.set()
    threading.Event().wait()
Solution._residual_weights.func = stall
threading.Thread(target=lambda: str(fitline.ols(X, y, se="hc3")), daemon=True).start()
assert inside.wait(20)
"""


def test_while_another_thread_of_the_parent_is_fitting(in_a_worker):
    outcomes = in_a_worker(MID_FIT, ["str(fitline.ols(X, y, se='hc3'))"])
    assert list(outcomes.values()) == ["finished"]
