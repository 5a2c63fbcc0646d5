"""Timing contenders side by side, and checking that they give the same answer."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

FITLINE = str(Path(sys.executable).with_name("fitline"))
_SECONDS_EACH = 0.6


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
    fewest = 1 if time.perf_counter() - start > 4 else 3
    # BLAS threads spin for a while after a call, which would be charged to the next contender.
    time.sleep(0.15)
    gc.collect()
    times = []
    while len(times) < fewest or (sum(sorted(times)[:-1]) < _SECONDS_EACH and len(times) < 300):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return answer, min(times)


def run_process(*command):
    """The standard output of a whole process."""
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def _close(ours, theirs, tolerance):
    ours, theirs = np.ravel(ours).astype(float), np.ravel(theirs).astype(float)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance * np.abs(ours).max())


def table_rows(race):
    """Markdown rows: job, fitline's time, peer, its time, ratio, goal."""
    ours, our_time = best_time(race.ours)
    if not race.peers:
        yield f"| {race.job} | {duration(our_time)} | | | | |"
    for place, (name, (function, goal)) in enumerate(race.peers.items()):
        theirs, their_time = best_time(function)
        agrees = race.agree(ours, theirs) if race.agree else _close(ours, theirs, race.tolerance)
        ratio = their_time / our_time
        start = "| | |" if place else f"| {race.job} | {duration(our_time)} |"
        peer = name if agrees else f"{name} (answer differs)"
        verdict = f"{goal:g}, missed" if ratio < goal else f"{goal:g}"
        yield f"{start} {peer} | {duration(their_time)} | {ratio:.3g} | {verdict} |"
