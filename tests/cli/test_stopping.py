"""Signals, and standard output that cannot be written."""

import os
import signal
import subprocess
import sys
import time

import pytest

import fitline

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

FITLINE = [sys.executable, "-m", "fitline"]
SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"]

# The command, with work that meets a signal where Python or a library discards exceptions.
DEAF = """
import signal, sys, time
from fitline.atomic import replacing
from fitline.cli import examples, main

def stop():
    signal.raise_signal(signal.{name})

def in_a_finaliser():
    def rows():
        try:
            yield
        finally:
            stop()
    next(rows())

def in_a_library():
    try:
        stop()
    except BaseException:
        pass

def twice():
    try:
        stop()
    finally:
        stop()
        time.sleep(0.2)
        print("tidied")

def work(**_):
    with replacing("out.csv"):
        {where}()
        time.sleep({seconds})

examples.command.callback = work
main(["examples"])
"""


def heeding():
    """A test runner in the background may have been told to ignore signals, and would pass that on."""
    for name in SIGNALS:
        signal.signal(getattr(signal, name), signal.SIG_DFL)


def deaf(folder, name, where, seconds=3, start=heeding):
    command = [sys.executable, "-c", DEAF.format(name=name, where=where, seconds=seconds)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=start)


@pytest.mark.parametrize(
    ("name", "where"), [*((name, "in_a_finaliser") for name in SIGNALS), ("SIGTERM", "in_a_library")]
)
def test_a_signal_is_not_lost(tmp_path, name, where):
    result = deaf(tmp_path, name, where)
    assert result.returncode == 128 + getattr(signal, name)
    assert result.stderr.strip() == ("Interrupted." if name == "SIGINT" else "")
    assert list(tmp_path.iterdir()) == []


def test_a_signal_lost_at_the_very_end_still_sets_the_status(tmp_path):
    assert deaf(tmp_path, "SIGTERM", "in_a_library", seconds=0).returncode == 128 + signal.SIGTERM


def test_a_second_signal_does_not_cut_the_tidying_short(tmp_path):
    assert deaf(tmp_path, "SIGHUP", "twice").stdout == "tidied\n"


def test_nohup_is_respected(tmp_path):
    result = deaf(tmp_path, "SIGHUP", "stop", 0, lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert result.returncode == 0
    assert (tmp_path / "out.csv").exists()


@pytest.fixture(scope="module")
def predict(sales, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    fitline.ols("y ~ x", sales).save(folder / "model.json")
    sales.to_csv(folder / "rows.csv", index=False)
    return ["predict", folder / "model.json", folder / "rows.csv"]


def test_ctrl_c_ends_a_wait_for_input(predict):
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*FITLINE, *predict[:2], "-"], preexec_fn=heeding, **pipes) as process:
        process.stdin.write(b"x\n" + b"1\n" * 50_000)
        process.stdin.flush()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", [["--help"], ["fit", "example:auto_insurance"], None])
def test_a_full_disk_is_a_short_error(command, unbuffered, predict, tmp_path):
    import resource

    with (tmp_path / "out").open("wb") as out:
        result = subprocess.run(
            [*FITLINE, *(command or predict)],
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith(b"Error: Cannot write the output: File too large.")


@pytest.mark.parametrize("command", [["examples"], None])
def test_a_closed_pipe_is_quiet(command, predict):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*FITLINE, *(command or predict)], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
