"""Noticing that polars would hang: a fork copies its thread pools, but not their threads."""

import os
import sys
import threading
import time

from fitline.errors import FitlineError

_IDLE_CPU_SECONDS = 0.001
_MOST_SECONDS = 20

_inherited = False
_stuck_trial: threading.Thread | None = None


def _note_fork() -> None:
    global _inherited, _stuck_trial
    _inherited, _stuck_trial = "polars" in sys.modules, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
    # A worker may import fitline only after its fork.
    if "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process():
        _note_fork()


def polars_is_stuck() -> bool:
    """polars cannot say whether it has threads, so a forked child gives it a tiny job and watches that."""
    global _inherited, _stuck_trial
    if _inherited:
        trial = threading.Thread(target=sys.modules["polars"].read_csv, args=[b"x\n1\n"], daemon=True)
        trial.start()
        trial.join(0.2)
        for _ in range(_MOST_SECONDS):
            # On a busy machine a sound job is slow too, but only a stuck one leaves the process idle.
            used = time.process_time()
            trial.join(1)
            if time.process_time() - used < _IDLE_CPU_SECONDS:
                break
        _inherited, _stuck_trial = False, trial
    return _stuck_trial is not None and _stuck_trial.is_alive()


def check_polars() -> None:
    """Call this before work that polars does on its threads."""
    if polars_is_stuck():
        raise FitlineError(
            "This needs polars, which hangs in a process that was forked after polars had run. "
            'Start workers with multiprocessing.get_context("spawn"), or pass arrays or a pandas frame.'
        )
