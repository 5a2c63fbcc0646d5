"""When compiled kernels are worth having. Nobody waits for them where NumPy would finish sooner."""

from collections import defaultdict

from fitline.numerics.kernels import deferred as deferred
from fitline.numerics.kernels import kernel as kernel
from fitline.numerics.kernels import numba_is_on

LANES = 8
"""The float64 values that a kernel works on at once."""

_LOADING_SECONDS, _COMPILING_SECONDS = 0.05, 4.0
# A process that has lost this much on earlier calls is likely to go on calling.
_PATIENCE_SECONDS = 0.01

_seconds_lost: dict[str, float] = defaultdict(float)
_next_look: dict[str, float] = {}
in_use: set[str] = set()
"""The jobs that have turned to their kernels."""


def worth_compiling(seconds_saved: float, job: str) -> bool:
    """Whether to run compiled, given roughly what that saves. `job` names its function in `rehearsals`."""
    if job not in in_use:
        lost, _seconds_lost[job] = _seconds_lost[job], _seconds_lost[job] + seconds_saved
        if seconds_saved < _LOADING_SECONDS and lost < _next_look.get(job, _PATIENCE_SECONDS):
            return False
        _next_look[job] = lost + _PATIENCE_SECONDS / 5  # A look at the cache costs a small fit.
        if not (numba_is_on() and _is_at_hand(job, seconds_saved)):
            return False
        in_use.add(job)
    return True


def _is_at_hand(job: str, seconds_saved: float) -> bool:
    from fitline.numerics.preparing import is_prepared, is_preparing

    if seconds_saved >= _COMPILING_SECONDS or is_prepared(job):
        return True
    # The other process may be starved of idle cores.
    patience = _COMPILING_SECONDS * (2 if is_preparing(job, _seconds_lost, _COMPILING_SECONDS) else 1)
    return _seconds_lost[job] >= patience
