"""The errors of absorbed effects in the model file, for the levels that `storage.effects` keeps."""

from typing import Any

import numpy as np

from fitline.estimation.estimate import Estimate
from fitline.estimation.level_errors import LevelErrors
from fitline.estimation.leverage import ExactLeverages
from fitline.formula.effects import FixedEffects
from fitline.schema import COUNT, ArrayOf, ListOf, Record, require

MOST_NUMBERS = 1_000_000
_KEY = "effect_errors"
_ARRAYS = {
    "shift": ArrayOf("any", finite=True),
    "columns": ArrayOf("any", "absorbed levels", "fours", finite=True),
    "own": ArrayOf("largest levels", finite=True),
    "crossed": ArrayOf("largest levels", "solved levels", finite=True),
    "inverse": ArrayOf("solved levels", "solved levels", finite=True),
}
_SAVED = Record(dict, order=ListOf(COUNT), solved=ListOf(COUNT), **_ARRAYS)


def level_errors_content(estimate: Estimate, effects: FixedEffects) -> dict[str, Any]:
    """Nothing, if they are not known or would make the file too large."""
    errors = estimate.level_errors
    if within := estimate.within:
        size = within.demeaner.effects.size + within.solved_levels * len(within.weights)
        errors = LevelErrors.of(within) if size <= MOST_NUMBERS else None
    if errors is None:
        return {}
    met, exact = [~np.isnan(effects.factors[place].weights) for place in errors.order], errors.leverages
    largest = np.flatnonzero(met[0])
    solved = np.flatnonzero(np.concatenate([met[0][:0], *(met[factor] for factor in exact.starts)]))
    pairs = np.repeat(largest, len(solved)), np.tile(solved, len(largest))
    arrays = {
        "shift": errors.shift,
        "columns": errors.table[:, np.concatenate(met)],
        "own": exact.own[largest],
        "crossed": (exact.crossed_at(*pairs) if len(solved) else np.empty(0)).reshape(
            len(largest), len(solved)
        ),
        "inverse": exact.inverse[np.ix_(solved, solved)],
    }
    written = {name: _ARRAYS[name].write(values) for name, values in arrays.items()}
    return {_KEY: {"order": list(errors.order), "solved": list(exact.starts), **written}}


def taken_level_errors(content: dict[str, Any], effects: FixedEffects, slots: int) -> LevelErrors | None:
    """Their key is taken out of `content`."""
    if _KEY not in content:
        return None
    saved = _SAVED.read(content.pop(_KEY), _KEY, {"fours": 4})
    order, solved, columns, crossed = (saved[name] for name in ("order", "solved", "columns", "crossed"))
    require(sorted(order) == list(range(len(effects.factors))), f"{_KEY}.order")
    require(list(solved) == [factor for factor in range(1, len(order)) if factor in solved], f"{_KEY}.solved")
    counts = [len(effects.factors[place].weights) for place in order]
    *starts, end = np.cumsum([0, *(counts[factor] for factor in solved)]).tolist()
    require(crossed.shape == (counts[0], end) and columns.shape[1] == sum(counts), _KEY)
    require(slots <= len(saved["shift"]) <= 4 * len(columns), f"{_KEY}.shift")
    places, keys = dict(zip(solved, starts, strict=True)), np.arange(crossed.size)
    exact = ExactLeverages(None, places, saved["inverse"], saved["own"], keys, crossed.ravel(), None)
    return LevelErrors(order, np.cumsum([0, *counts]).tolist(), saved["shift"], columns, exact)
