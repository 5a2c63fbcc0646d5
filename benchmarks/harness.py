"""Timing contenders side by side, and checking that they give the same answer."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle
import numpy as np

FITLINE = str(Path(sys.executable).with_name("fitline"))
_SECONDS_EACH = 0.3
_FIRST_CALL = """
import pickle, sys, time, warnings
warnings.simplefilter("ignore")
with open(sys.argv[1], "rb") as file:
    job = pickle.load(file)
start = time.perf_counter()
job()
print(time.perf_counter() - start)
"""


@dataclass
class Race:
    """One job. Each contender returns numbers, which must agree with fitline's to `tolerance`.

    `peers` maps a name to its function and the ratio that fitline aims for against it.
    `agree(ours, theirs)` replaces the comparison where equal numbers are not the test.
    """

    job: str
    ours: Callable
    peers: dict[str, tuple[Callable, float]] = field(default_factory=dict)
    tolerance: float = 1e-6
    agree: Callable | None = None


def best_time(function):
    """The answer of a first call, and the best of the calls after it: three, or more while time lasts."""
    start = time.perf_counter()
    answer = function()
    fewest = 1 if time.perf_counter() - start > 1 else 3
    if time.perf_counter() - start > 4:
        return answer, time.perf_counter() - start
    # BLAS threads spin for a while after a call, which would be charged to the next contender.
    time.sleep(0.15)
    gc.collect()
    times = []
    while len(times) < fewest or (sum(sorted(times)[:-1]) < _SECONDS_EACH and len(times) < 300):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def first_call(function, folder):
    """Its time in a new process that has the data, or a blank if the job cannot be sent there."""
    for module in list(sys.modules.values()):
        if Path(vars(module).get("__file__") or "").parent == Path(__file__).parent:
            cloudpickle.register_pickle_by_value(module)  # Or that process would import the peers.
    try:
        with (folder / "job").open("wb") as file:
            cloudpickle.dump(function, file)
        return duration(float(run_process(sys.executable, "-c", _FIRST_CALL, folder / "job")))
    except (TypeError, subprocess.CalledProcessError):
        return ""
    finally:
        (folder / "job").unlink()


def run_process(*command):
    """The standard output of a whole process."""
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def duration(seconds):
    seconds = float(f"{seconds:.3g}") if seconds < 1 else seconds  # It may round up into the next unit.
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def _close(ours, theirs, tolerance):
    ours, theirs = np.ravel(ours).astype(float), np.ravel(theirs).astype(float)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance * np.abs(ours).max())


def table_rows(race, folder):
    """Markdown rows: job, fitline's first and warm times, peer, its time, ratio, goal."""
    ours, our_time = best_time(race.ours)
    own = f"| {race.job} | {first_call(race.ours, folder)} | {duration(our_time)} |"
    if not race.peers:
        yield f"{own} | | | |"
    for place, (name, (function, goal)) in enumerate(race.peers.items()):
        theirs, their_time = best_time(function)
        agrees = race.agree(ours, theirs) if race.agree else _close(ours, theirs, race.tolerance)
        ratio = their_time / our_time
        start = "| | | |" if place else own
        peer = name if agrees else f"{name} (answer differs)"
        verdict = f"{goal:g}, missed" if ratio < goal else f"{goal:g}"
        yield f"{start} {peer} | {duration(their_time)} | {ratio:.3g} | {verdict} |"
