"""A progress bar for long passes, on standard error and only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[int, float | None], None]
"""Takes the rows done so far, and the share of the work that they are, if that is known."""

QUIET_SECONDS = 1.0
"""A pass shorter than this shows nothing."""
_WITH_SHARE = "{percentage:3.0f}% |{bar:24}| {n_fmt} rows {rate_noinv_fmt}  {remaining} left"


def on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no standard error, or it was closed.
        return False


@cache
def _bar_type() -> Any:
    """tqdm without its watching thread and its lock between processes, which outlive the bar."""
    from tqdm import tqdm

    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar


@contextmanager
def progress() -> Iterator[Report]:
    """A function to report to. The bar is wiped when the block ends, however it ends."""
    if not on_terminal():
        yield lambda rows, share: None
        return
    pace = {"delay": QUIET_SECONDS, "mininterval": QUIET_SECONDS / 10, "miniters": 0, "smoothing": 0}
    with _bar_type()(unit=" rows", unit_scale=True, leave=False, **pace) as bar:

        def report(rows: int, share: float | None) -> None:
            if rows and share:
                bar.total, bar.bar_format = rows / min(share, 1), _WITH_SHARE
            bar.update(rows - bar.n)

        yield report


@contextmanager
def counting(what: str) -> Iterator[Callable[[], object]]:
    """A function to call for each piece of work, where their number is not known beforehand."""
    if not on_terminal():
        yield lambda: None
        return
    shape = f"{{n:,}} {what}  {{elapsed}}"
    with _bar_type()(bar_format=shape, leave=False, delay=QUIET_SECONDS / 2, miniters=1) as bar:
        yield bar.update
