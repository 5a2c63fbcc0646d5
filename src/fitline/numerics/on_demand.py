"""Loops that are written once, and run as plain Python until compiling them pays."""

from collections.abc import Callable
from functools import cache
from threading import Lock
from typing import Any

from fitline.numerics.compiled import kernel, worth_compiling

_SECONDS_A_STEP = 2e-7
_FAST_SUMS = {"reassoc", "contract", "nsz"}
_registering = Lock()


def pays_to_compile(steps: float) -> bool:
    """Whether to compile for a job of about this many turns of an inner loop. Ask once for the whole job."""
    return worth_compiling(steps * _SECONDS_A_STEP)


def compiled_loops(main: Callable[..., Any], *helpers: Callable[..., Any]) -> Callable[..., Any]:
    """`main`, compiled together with the functions it calls."""
    with _registering:
        return _compile(main, helpers)


@cache
def _compile(main: Callable[..., Any], helpers: tuple[Callable[..., Any], ...]) -> Callable[..., Any]:
    from numba.extending import register_jitable

    for helper in helpers:
        register_jitable(fastmath=_FAST_SUMS, error_model="numpy")(helper)
    return kernel(main, fastmath=_FAST_SUMS)
