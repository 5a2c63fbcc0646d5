import json
import os
import signal
import socket
import time
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from agreement import assert_same_fit
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.data.dask import partitioned, scheduled

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
da = pytest.importorskip("dask.array")

FORMULA = "y ~ poly(x, 2) + z * g"


@pytest.mark.parametrize(
    "options", [{"weights": "w"}, {"se": "hc3"}, {"se": "hac:3"}, {"test_size": 0.2}], ids=str
)
def test_a_frame_on_a_cluster(client, sales, options):
    fit = fitline.ols(FORMULA, dd.from_pandas(sales, npartitions=10), **options)
    assert_same_fit(fit, fitline.ols(FORMULA, sales, **options))


@pytest.mark.parametrize("se", ["cluster:firm", "cr3:firm", "hc1"])
def test_clustered_errors_and_the_bootstrap(client, sales, se):
    spread = dd.from_pandas(sales, npartitions=4)
    fit, whole = (fitline.ols("y ~ x + z", data, se=se) for data in (spread, sales))
    assert_same_fit(fit, whole)
    ours, theirs = (one.test("z", bootstrap="wild", draws=99) for one in (fit, whole))
    assert ours.conf_low == pytest.approx(theirs.conf_low, rel=1e-5)
    groups = [fitline.ols("y ~ x + z", data, se=se, by="g").se for data in (spread, sales)]
    np.testing.assert_allclose(*groups, rtol=1e-9)


def test_arrays_on_a_cluster(client, sales):
    X, y, w = sales[["x", "z"]].to_numpy(), sales["y"].to_numpy(), sales["w"].to_numpy()
    whole, chunked = fitline.ols(X, y, weights=w), da.from_array(X, (900, 1))
    fit = fitline.ols(chunked, da.from_array(y, 1500), weights=w)
    assert_same_fit(fit, whole)
    np.testing.assert_allclose(fit.predict(chunked), whole.predict(X))
    updated = fitline.ols(X[:99], y[:99], weights=w[:99]).update(
        chunked[99:], da.from_array(y[99:]), weights=w[99:]
    )
    assert_same_fit(updated, whole)


def test_x_and_y_as_frames_or_arrays_of_unknown_length(sales):
    frame, whole = dd.from_pandas(sales, npartitions=5), sales[sales["w"] > 1]
    frame = frame[frame["w"] > 1]
    assert_same_fit(fitline.ols(frame[["x", "g"]], frame["y"]), fitline.ols("y ~ x + g", whole))
    unknown = fitline.ols(frame[["x", "w"]].to_dask_array(), frame["y"].to_dask_array())
    assert_same_fit(unknown, fitline.ols(whole[["x", "w"]].to_numpy(), whole["y"].to_numpy()))


def test_one_predictor_as_a_series():
    frame = pd.DataFrame({"x": [1.0, 2, 4, 5], "y": [3.0, 5, 9, 11]})
    parts = dd.from_pandas(frame, 2)
    assert list(fitline.ols(parts.x, parts.y).coef) == pytest.approx([1, 2])


def test_a_series_is_matched_by_index_and_an_array_by_position(sales):
    X, whole = dd.from_pandas(sales[["x"]], npartitions=3), fitline.ols("y ~ x", sales)
    for y in (sales["y"][::-1], sales["y"].to_numpy(), da.from_array(sales["y"].to_numpy(), 999)):
        assert_same_fit(fitline.ols(X, y), whole)
    with pytest.raises(fitline.FitlineError, match="cannot be matched"):
        fitline.ols(X.clear_divisions(), sales["y"])
    with pytest.raises(fitline.FitlineError, match="9 values"):
        fitline.ols(X, np.ones(9))


def test_a_plain_fit_makes_each_partition_once_besides_a_look_at_the_first(sales):
    made = []

    def partition(index):
        made.append(index)
        return sales[1000 * index : 1000 * (index + 1)]

    fit = fitline.ols("y ~ x + z", dd.from_map(partition, range(4), meta=sales[:0]))
    assert_same_fit(fit, fitline.ols("y ~ x + z", sales))
    assert sorted(made) == [0, 0, 1, 2, 3]


def test_empty_partitions_and_declared_levels(sales, tmp_path):
    ordered = sales.assign(g=pd.Categorical(sales["g"], list("onma")))
    dd.from_pandas(ordered, npartitions=9).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    fit = fitline.ols("y ~ x + g", frame[frame["x"] > 4], se="hac:1")
    assert_same_fit(fit, fitline.ols("y ~ x + g", ordered[ordered["x"] > 4], se="hac:1"))
    with pytest.raises(fitline.FitlineError, match="no rows"):
        fitline.ols("y ~ x", frame[frame["x"] > 99])


def test_a_faulty_row_is_named_by_its_place_in_the_whole(client, sales):
    frame = sales.assign(x=sales["x"].astype(str))
    frame.loc[[2777, 3900], "x"] = "oops"
    with pytest.raises(fitline.FitlineError, match="'oops' in row 2777 "):
        fitline.ols("y ~ x", dd.from_pandas(frame, npartitions=10))


def test_groups_on_a_cluster(client, sales):
    frame = dd.from_pandas(sales, npartitions=4)
    fits, whole = (fitline.ols("y ~ x + g", data, by="firm", se="hc1") for data in (frame, sales))
    np.testing.assert_allclose(
        fits.coefficients()["std_error"], whole.coefficients()["std_error"], rtol=1e-10
    )
    assert_same_fit(fits[7], whole[7])


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)])


def write_files(frame, form, folder):
    if form == "parts":
        for index in range(3):
            frame[index::3].iloc[:, :: 1 - 2 * (index == 1)].to_csv(folder / f"{index}.csv", index=False)
        return folder
    path = folder / f"sales.{form.split()[0]}"
    if form == "parquet":
        frame.to_parquet(path)
    else:
        frame.assign(remark="one\n" * 9 if "lines" in form else "").to_csv(path, index=False)
    return path


@pytest.mark.parametrize("form", ["csv", "csv with lines in cells", "csv.gz", "parquet", "parts"])
def test_files_read_by_a_scheduler_s_workers(cluster, sales, form, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduled, "PIECE_BYTES", 300_000)
    path = write_files(pd.concat([sales] * 4), form, tmp_path)
    command = ["fit", path, "y ~ x + g", "--se", "hac:2", "--json"]
    tasks = cluster.scheduler.n_tasks
    there, here = (
        json.loads(run(*command, *more).stdout) for more in (["--scheduler", cluster.scheduler_address], [])
    )
    assert cluster.scheduler.n_tasks > tasks
    assert (there["n"], there["notes"]) == (here["n"], here["notes"])
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(
            *([term[name] for term in fit["terms"]] for fit in (there, here)), rtol=1e-10
        )


def test_a_scheduler_s_workers_name_a_faulty_line(cluster, sales, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduled, "PIECE_BYTES", 300_000)
    frame = pd.concat([sales] * 6, ignore_index=True).astype({"x": str})
    frame.loc[22345, "x"] = "oops"
    frame.to_csv(tmp_path / "a.csv", index=False)
    result = run("fit", tmp_path / "a.csv", "y ~ x", "--scheduler", cluster.scheduler_address)
    assert result.exit_code == 1
    assert "'oops' in line 22347 of" in result.stderr


def test_what_a_scheduler_cannot_do_is_said_plainly(cluster, monkeypatch):
    piped = CliRunner().invoke(main, ["fit", "-", "--scheduler", cluster.scheduler_address], "x,y\n1,2\n")
    assert "cannot read standard input" in piped.stderr
    monkeypatch.setattr(scheduled, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run("fit", "example:diabetes", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert result.exit_code == 1
    assert "Cannot reach a Dask scheduler" in result.stderr


def test_a_worker_killed_in_the_middle_of_a_fit(client, sales, tmp_path):
    workers, mark = set(client.run(os.getpid).values()), tmp_path / "killed"

    def partition(index):
        time.sleep(0.02)
        if index == 9 and os.getpid() in workers and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sales[200 * index : 200 * (index + 1)]

    fit = fitline.ols("y ~ x + z", dd.from_map(partition, range(20), meta=sales[:0]))
    assert mark.exists()
    assert_same_fit(fit, fitline.ols("y ~ x + z", sales))
    client.wait_for_workers(2)


def test_x_and_y_whose_index_repeats_are_paired_in_order(sales, tmp_path):
    for index in range(4):
        sales[index::4].to_csv(tmp_path / f"{index}.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    X, y = frame[["x", "z"]].persist(), frame["y"].persist()
    assert_same_fit(fitline.ols(X, y), fitline.ols("y ~ x + z", sales))
    for other in (y.repartition(npartitions=2), y[y > y.mean()]):
        with pytest.raises(fitline.FitlineError, match="cannot be matched"):
            fitline.ols(X, other)


def test_a_late_partition_settles_how_text_is_read(client):
    frame = pd.DataFrame({"x": ["1.200", "3.400"] * 900 + ["2,5"], "y": np.arange(1801) % 2})
    frame["g"] = frame["x"].map({"1.200": 1200, "3.400": 3400, "2,5": 2.5})
    fit = fitline.ols("y ~ x", dd.from_pandas(frame, npartitions=3))
    np.testing.assert_allclose(fit.coef, fitline.ols("y ~ g", frame).coef)


def test_a_scheduler_s_workers_read_all_files_alike(cluster, save):
    paths = [save("x;y\n" + "5.100;1\n10;2\n" * 300, "a.csv"), save("x;y\n1.200;4\n2,5;3\n", "b.csv")]
    result = run("fit", paths[0].parent, "y ~ x", "--json", "--scheduler", cluster.scheduler_address)
    expected = fitline.ols([5100, 10] * 300 + [1200, 2.5], [1, 2] * 300 + [4, 3])
    np.testing.assert_allclose(
        [term["estimate"] for term in json.loads(result.stdout)["terms"]], expected.coef
    )


def test_many_partitions_are_merged_on_the_workers(client, sales):
    frame = dd.from_pandas(sales[["x", "y"]], npartitions=35)
    assert_same_fit(fitline.ols("y ~ x", frame), fitline.ols("y ~ x", sales))


def test_local_threads_report_each_partition(sales, monkeypatch):
    shares = []
    monkeypatch.setattr(
        partitioned, "progress", lambda: nullcontext(lambda rows, share: shares.append(share))
    )
    with dask.config.set(scheduler="threads"):
        fitline.ols("y ~ x", dd.from_pandas(sales, npartitions=4))
    assert shares[:4] == [0.25, 0.5, 0.75, 1]
