"""Beyond memory: large files, groups, updates and Dask.

FITLINE_BENCHMARK_COPIES sets how many times the largest file repeats the 461 MB one (default 10).
"""

import json
import os
import pickle
import subprocess
import sys
import time
from functools import partial

import numpy as np
import polars as pl
from harness import FITLINE, Race, best_time, duration, run_process

import fitline

ROWS = 5_000_000
NAMES = [f"x{number}" for number in range(10)]
ALLOWED_BYTES = 2_500_000_000

PARSE = """
import sys, polars as pl
scan = pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet
print(sum(len(batch) for batch in scan(sys.argv[1]).collect_batches()))
"""
# A process's peak starts from its parent's size, so a small parent stands between.
PEAK = """
import resource, subprocess, sys
if limit := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
subprocess.run(sys.argv[2:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def linear_rows(rows, names=NAMES):
    random = np.random.default_rng(0)
    X = random.normal(size=(len(names), rows)).round(5)
    return pl.DataFrame(
        dict(zip(names, X, strict=True)) | {"y": (X.sum(axis=0) + random.normal(size=rows)).round(5)}
    )


def peak(job, path, limit=0):
    start = time.perf_counter()
    try:
        megabytes = float(run_process(sys.executable, "-c", PEAK, str(limit), FITLINE, "fit", path))
    except subprocess.CalledProcessError:
        return f"| {job} | failed | | | | 700 MB, missed |"
    figures = f"{duration(time.perf_counter() - start)}, peak {megabytes:.0f} MB"
    size = f"{path.stat().st_size / 1e6:,.0f} MB"
    return f"| {job}, {size} | {figures} | | | | 700 MB{', missed' * (megabytes > 700)} |"


def against_parsing(path, start_up):
    """The goal is at most 1.4 times polars' parsing, plus start-up: a ratio of 0.71."""
    fit, ours = best_time(partial(run_process, FITLINE, "fit", path, "--json"))
    rows, theirs = best_time(partial(run_process, sys.executable, "-c", PARSE, path))
    assert json.loads(fit)["n"] == int(rows)
    job, ratio = f"5,000,000 x 10, {path.suffix[1:]}, whole process less start-up", theirs / (ours - start_up)
    peer = f"polars, only parsing | {duration(theirs)}"
    goal = "0.71" + ", missed" * (ratio < 1 / 1.4)
    return f"| {job} | {duration(ours - start_up)} | {peer} | {ratio:.3g} | {goal} |"


def file_races(folder):
    frame, copies = linear_rows(ROWS), int(os.environ.get("FITLINE_BENCHMARK_COPIES", 10))
    csv, parquet = folder / "large.csv", folder / "large.parquet"
    frame.write_csv(csv)
    frame.write_parquet(parquet)
    os.sync()  # Or the disk's work on the new files would be charged to the first contender.
    start_up = best_time(partial(run_process, FITLINE, "fit", "example:auto_insurance"))[1]
    yield f"| start-up: a whole process on 63 rows | {duration(start_up)} | | | | |"
    for path in (csv, parquet):
        yield against_parsing(path, start_up)
        yield peak(f"memory, {path.suffix[1:]}", path)
    if copies:
        with csv.open("ab") as longer:
            body = frame.write_csv(include_header=False).encode()
            longer.writelines([body] * (copies - 1))
        yield peak(f"memory, csv {copies} times as large, in a process allowed 2,500 MB", csv, ALLOWED_BYTES)
        csv.unlink()
        pl.concat([frame.lazy()] * copies).sink_parquet(parquet)
        yield peak(f"memory, parquet {copies} times as large, allowed the same", parquet, ALLOWED_BYTES)
    parquet.unlink()


def group_races():
    import polars_ds
    import statsmodels.api as sm

    names, stores = NAMES[:3], np.repeat(np.arange(10_000), 100)
    report = polars_ds.lin_reg_report(*names, target="y", add_bias=True).alias("report")

    def by_polars_ds(frame):
        fits = frame.group_by("store").agg(report).sort("store").explode("report").unnest("report")
        return np.roll(fits["beta"].to_numpy().reshape(-1, 4), 1, axis=1)

    def by_statsmodels(frame):
        def one(rows):
            fit = sm.OLS(rows["y"], sm.add_constant(rows[names])).fit()
            return fit.params.to_numpy(), fit.bse, fit.pvalues

        return np.array([one(rows)[0] for _, rows in frame.groupby("store")])

    def ours(frame):
        return fitline.ols("y ~ .", frame, by="store").coefficients()["estimate"].to_numpy()

    for order, keys in (("in runs", stores), ("shuffled", np.random.default_rng(0).permutation(stores))):
        frame = linear_rows(len(keys), names).with_columns(store=keys)
        peers = {"polars-ds": (lambda frame=frame: by_polars_ds(frame), 2)}
        if order == "shuffled":
            pandas = frame.to_pandas()
            peers["pandas groupby + statsmodels"] = (lambda pandas=pandas: by_statsmodels(pandas), 50)
        yield Race(f"10,000 groups of 100 x 3, {order}", lambda frame=frame: ours(frame), peers)


def update_races():
    frame = linear_rows(1_001_000)
    fit = fitline.ols("y ~ .", frame[:1_000_000])
    yield Race(
        "update: 1,000 rows added to 1,000,000 x 10",
        lambda: fit.update(frame[1_000_000:]).coef,
        {"fitline refitting": (lambda: fitline.ols("y ~ .", frame).coef, 2)},
    )


def dask_races(folder):
    import dask.array as da
    from dask_ml.linear_model import LinearRegression
    from distributed import LocalCluster, wait

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, cluster.get_client() as client:
        random = da.random.default_rng(0)
        X = random.normal(size=(ROWS, 10), chunks=(250_000, 10))
        X, y = client.persist([X, X.sum(axis=1) + random.normal(size=ROWS, chunks=250_000)])
        wait([X, y])
        yield Race(
            "Dask array, 5,000,000 x 10, two workers",
            lambda: fitline.ols(X, y).coef[1:],
            {"dask-ml": (lambda: LinearRegression().fit(X, y).coef_, 5)},
            tolerance=1e-3,
        )
        size = len(pickle.dumps(fitline.ols(X, y)._model.estimate.moments))
        yield f"| Dask: one partition's summary | {size:,} bytes | | | | |"
        yield from _cluster_costs(client, folder)


def _cluster_costs(client, folder):
    """The inputs of the estimate in docs/large-data.md, in processor time."""
    import dask.array as da

    linear_rows(ROWS).write_csv(path := folder / "shared.csv")
    for _ in range(2):
        before = sum(client.run(time.process_time).values())
        run_process(FITLINE, "fit", path, "--scheduler", client.scheduler.address)
        seconds = sum(client.run(time.process_time).values()) - before
    path.unlink()
    yield f"| Dask: CSV rows a second on a worker's core | {ROWS / seconds:,.0f} | | | | |"
    tiny = da.random.default_rng(0).normal(size=(400 * 50, 11), chunks=(50, 11)).persist()
    before = time.process_time()
    fitline.ols("x11 ~ .", tiny)
    each = duration((time.process_time() - before) / 400)
    yield f"| Dask: the scheduler's and client's work for a partition | {each} | | | | |"


def races(folder):
    yield from group_races()
    yield from update_races()
    yield from file_races(folder)
    # Last, since Dask sets variables that hold later processes to one thread.
    yield from dask_races(folder)
