"""Loops that are written once, and run as plain Python until compiling them pays."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fitline.numerics.compiled import kernel, worth_compiling

_SECONDS_A_STEP = 2e-7
_FAST_SUMS = {"reassoc", "contract", "nsz"}


def pays_to_compile(steps: float, job: str) -> bool:
    """Whether to compile for a job of about this many turns of an inner loop. Ask once for the whole job."""
    return worth_compiling(steps * _SECONDS_A_STEP, job)


@cache
def compiled_loops(main: Callable[..., Any], *helpers: Callable[..., Any]) -> Any:
    """`main`, compiled together with the functions it calls."""
    return kernel(main, *helpers, fastmath=_FAST_SUMS)
