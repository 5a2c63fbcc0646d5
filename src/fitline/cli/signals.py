"""Stopping a command on a signal by unwinding the stack, so that half-written files are removed."""

import signal
import socket
import sys
import threading
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_REPEAT_SECONDS = 0.05


class _Stopped(SystemExit):
    pass


def _unwinding() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, _Stopped | KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _repeat(arrivals: socket.socket, numbers: list[int], ended: threading.Event) -> None:
    """Python discards what is raised in a finaliser or a callback, so a signal is sent until it is obeyed."""
    while (arrived := arrivals.recv(1)) and arrived[0] not in numbers:
        pass
    while arrived and not ended.wait(_REPEAT_SECONDS):
        if sys.platform == "win32":
            interrupt_main(signal.Signals(arrived[0]))
        else:
            signal.siginterrupt(arrived[0], True)  # Importing polars makes Ctrl-C resume a wait for input.
            signal.pthread_kill(threading.main_thread().ident or 0, arrived[0])


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Exit with 128 plus the number of the first signal. One that is ignored, as under nohup, stays so."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    known = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    numbers = [number for number in known if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    received: list[int] = []
    ended, usual_hook = threading.Event(), sys.unraisablehook

    def stop(number: int, _: Any) -> None:
        received.append(number)
        if not (ended.is_set() or _unwinding()):
            raise _Stopped(128 + received[0])

    try:
        with ExitStack() as undo:
            arrivals, sender = map(undo.enter_context, socket.socketpair())
            sender.setblocking(False)
            sys.unraisablehook = lambda report: None if received else usual_hook(report)
            undo.callback(setattr, sys, "unraisablehook", usual_hook)
            (
                repeater := threading.Thread(target=_repeat, args=(arrivals, numbers, ended), daemon=True)
            ).start()
            for number in numbers:
                undo.callback(signal.signal, number, signal.signal(number, stop))
            undo.callback(repeater.join)
            undo.callback(sender.close)
            undo.callback(
                signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
            )
            try:
                yield
            finally:
                ended.set()
    finally:
        if received:
            if received[0] == signal.SIGINT:
                click.echo("\nInterrupted.", err=True)
            sys.exit(128 + received[0])
