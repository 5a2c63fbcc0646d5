"""Compiling a job's kernels in another process, while this one carries on with NumPy."""

import atexit
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from fitline.numerics import kernel_cache

_MOST_SECONDS_AT_EXIT = 30
_started: dict[tuple[int, str], "subprocess.Popen[bytes] | None"] = {}
"""By process and job, since a forked child must leave its parent's alone."""


def _record(job: str) -> str:
    """One folder may serve several machines."""
    return f"{job}-{kernel_cache.digest(np.show_config('dicts').get('SIMD Extensions'))}"


def is_prepared(job: str) -> bool:
    stamps = kernel_cache.read(_record(job))
    return isinstance(stamps, dict) and all(kernel_cache.fingerprint(m) == s for m, s in stamps.items())


def mark_prepared(job: str, modules: set[str]) -> None:
    kernel_cache.write(_record(job), {module: kernel_cache.fingerprint(module) for module in modules})


def _start(job: str) -> "subprocess.Popen[bytes]":
    """It ends itself when its input closes, and so also if this process is killed."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "fitline.rehearsals", job],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def is_preparing(job: str, lost: Mapping[str, float], compiling_seconds: float) -> bool:
    """Starts on the job the first time, on idle cores only, and says whether that is still going on."""
    if (key := (os.getpid(), job)) not in _started:
        _started[key] = None
        if kernel_cache.folder() and sys.executable and not getattr(sys, "frozen", False):
            with suppress(OSError):
                _started[key] = started = _start(job)
                atexit.register(lambda: _finish(job, lost[job], compiling_seconds))
                if hasattr(os, "SCHED_IDLE"):
                    os.sched_setscheduler(started.pid, os.SCHED_IDLE, os.sched_param(0))
                elif hasattr(os, "setpriority"):
                    os.setpriority(os.PRIO_PROCESS, started.pid, 19)
    process = _started[key]
    return process is not None and process.poll() is None


def _finish(job: str, lost: float, compiling_seconds: float) -> None:
    """Short programs would never get their kernels, so one waits once they have lost that long together."""
    if (idle := _started.get((os.getpid(), job))) is None:
        return
    with idle:
        unfinished = idle.poll() is None
        idle.kill()
    if unfinished and not is_prepared(job):
        lost += kernel_cache.read(f"{job}-lost") or 0.0
        kernel_cache.write(f"{job}-lost", lost % compiling_seconds)
        if lost >= compiling_seconds:
            # A busy machine starves the idle process, whose priority cannot be raised again.
            with suppress(OSError, subprocess.TimeoutExpired, KeyboardInterrupt), _start(job) as process:
                process.wait(_MOST_SECONDS_AT_EXIT)
