"""A progress bar for long passes, on standard error and only on a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[int, float | None], None]
"""Takes the rows done so far, and the share of the work that they are, if that is known."""

QUIET_SECONDS = 1.0
"""A pass shorter than this shows nothing."""
_REDRAW_SECONDS = 0.1

# A pass may start inside another, or beside it on a second thread, and there is one line to draw on.
_line = threading.Lock()


def on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is no standard error, or it was closed.
        return False


def status(rows: int, share: float | None, seconds: float) -> str:
    """
    >>> status(30_000_000, 0.25, 20.0)
    '25%  30.0M rows  1.5M rows/s  1:00 left'
    """
    text = f"{_short(rows)} rows  {_short(rows / seconds)} rows/s"
    if not share:
        return f"{text}  {_clock(seconds)} so far"
    return f"{share:.0%}  {text}  {_clock(seconds * max(1 / share - 1, 0))} left"


def _short(count: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f}{letter}"
    return f"{count:.0f}"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class _Bar:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._due = self._began + QUIET_SECONDS
        self._shown: Any = None

    def report(self, rows: int, share: float | None) -> None:
        now = time.monotonic()
        if now < self._due or not (self._shown or _line.acquire(blocking=False)):
            return
        self._due = now + _REDRAW_SECONDS
        if not self._shown:
            self._show()
        text = status(rows, share, now - self._began)
        self._shown.update(0, description=text, completed=share or 0, total=share and 1, refresh=True)

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        self._shown = Progress(
            BarColumn(bar_width=24),
            "{task.description}",
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._shown.add_task("", total=None)
        self._shown.start()

    def close(self) -> None:
        if self._shown:
            self._shown.stop()
            _line.release()


@contextmanager
def progress() -> Iterator[Report]:
    """A function to report to. The bar is wiped when the block ends, however it ends."""
    if not on_terminal():
        yield lambda rows, share: None
        return
    bar = _Bar()
    try:
        yield bar.report
    finally:
        bar.close()
