"""When compiled kernels are worth loading, and how they are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Importing Numba and loading cached kernels takes about as long as plain NumPy loses on this much work.
_LOADING_SECONDS = 0.4
# A process that has lost this much on earlier calls is likely to go on calling.
_PATIENCE_SECONDS = 0.01

_seconds_lost = 0.0
_seconds_lost_in_passes = 0.0


def worth_compiling(seconds_saved: float) -> bool:
    """Whether to run a job compiled, given roughly what that saves once the kernels are loaded.

    A single modest job never pays for Numba; a large job, or the next of several, does.
    """
    global _seconds_lost
    answer = seconds_saved >= _LOADING_SECONDS or _seconds_lost >= _PATIENCE_SECONDS
    _seconds_lost += seconds_saved
    return answer and _numba_is_on()


def outlasted_loading(seconds_saved: float) -> bool:
    """For a step in a job of unknown length: whether going without kernels has by now cost their loading."""
    global _seconds_lost_in_passes
    _seconds_lost_in_passes += seconds_saved
    return _seconds_lost_in_passes >= _LOADING_SECONDS and _numba_is_on()


def _numba_is_on() -> bool:
    import numba

    return not numba.config.DISABLE_JIT


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorator: compile with Numba, free of the GIL, cached on disk where some folder is writable."""
    if function is None:
        return lambda function: kernel(function, **options)
    import numba

    from fitline.numerics.kernel_cache import KernelCache

    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError, OSError):  # There is nowhere to keep a cache, or no source to key it by.
        dispatcher._cache = KernelCache(function)
    return dispatcher
