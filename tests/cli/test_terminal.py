"""The progress bar, and stopping a command."""

import io
import os
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

import fitline
from fitline.data import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)


@pytest.fixture(scope="module")
def long_file(sales, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "sales.csv"
    pl.concat([pl.from_pandas(sales)] * 100).write_csv(path)
    return path


def test_a_long_pass_shows_its_rate_and_time_left_and_then_wipes_them(
    long_file, impatient, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    fitline.ols("y ~ x", long_file)
    shown = terminal.getvalue()
    assert "rows/s" in shown
    assert " left" in shown
    *_, last, wipe, rest = shown.split("\r")
    assert (wipe, rest) == (" " * len(last.rstrip()), "")
    assert capsys.readouterr().out == ""


def test_dask_work_shows_progress_too(sales, impatient, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    fitline.ols("y ~ x", dd.from_pandas(sales, npartitions=4))
    assert "25%" in terminal.getvalue()


def test_nothing_is_shown_off_a_terminal_or_for_short_work(long_file, sales, impatient, monkeypatch):
    monkeypatch.setattr(sys, "stderr", pipe := io.StringIO())
    fitline.ols("y ~ x", long_file)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 60)
    fitline.ols("y ~ x", iter([sales, sales]))
    assert pipe.getvalue() == terminal.getvalue() == ""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_command_leaves_no_files(long_file, sales, tmp_path, name):
    number = getattr(signal, name)
    fitline.ols("y ~ x", sales).save(model := long_file.with_name("model.json"))
    for copy in range(200):
        if not (link := long_file.with_name(f"part-{copy}.csv")).exists():
            link.hardlink_to(long_file)
    command = ["predict", model, long_file.with_name("part-*.csv"), "-o", tmp_path / "out.csv"]
    process = subprocess.Popen(
        [sys.executable, "-m", "fitline", *command],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        # A test runner in the background may have been told to ignore Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while process.poll() is None and not any(tmp_path.glob(".fitline-*")):
        time.sleep(0.02)
    time.sleep(0.2)
    process.send_signal(number)
    errors = process.communicate()[1].decode()
    assert process.returncode == 128 + number
    assert "Traceback" not in errors
    assert list(tmp_path.iterdir()) == []
