"""A pass over a fit's rows in time order, with rows of zeros wherever periods are missing or a unit ends."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import reduce

import numpy as np

from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.data.timeline import Timeline, TimeOrderError
from fitline.estimation.rows import FittedRows
from fitline.formula.lagged_table import LaggedTable
from fitline.numerics.lagged import Lagged, Stretch

_CELLS_IN_MEMORY = 1 << 24
_RUN_CELLS = 1 << 17


def is_reordered(fitted: FittedRows) -> bool:
    return not (fitted.selection.order is None or fitted.selection.order.is_row_order)


def timeline_of(fitted: FittedRows) -> Timeline:
    selection = fitted.selection
    assert selection.order
    if isinstance(fitted.table, LaggedTable) and fitted.table.timeline.learned() == selection.order:
        return fitted.table.timeline
    return Timeline.of(fitted.table, selection.order, selection.wanted(fitted.design.terms.kinds))


def runs_in_time(
    fitted: FittedRows, parts: Iterable[tuple[Array, Array]], lags: int, width: int = 0
) -> Iterator[Array]:
    """`parts` gives rows' positions and values. No run of zeros is longer than `lags`, which parts any pair.

    `width` is how many columns the caller will make of each row, if that is more than it has.
    """
    if fitted.selection.frequency:
        raise TimeOrderError(
            "Rows with frequency weights repeat their time, so they have no order. Use weights."
        )
    timeline, held = timeline_of(fitted), None
    used = np.zeros(len(timeline.positions), bool)
    for positions, values in parts:
        held = _room(len(used), values.shape[1]) if held is None else held
        places = timeline.places[positions]
        _whole_rows(held)[places], used[places] = _whole_rows(values), True
    assert held is not None
    timeline.check_distinct(places := np.flatnonzero(used))
    slots = np.append(0, np.cumsum(np.minimum(np.diff(timeline.ticks[places]), lags + 1)))
    step, end = max(8 * lags, _RUN_CELLS // max(width, held.shape[1]), 2048), int(slots[-1]) + 1
    for start in range(0, end, step):
        span = slice(*np.searchsorted(slots, [start, start + step]))
        run = np.zeros((min(step, end - start), held.shape[1]))
        _whole_rows(run)[slots[span] - start] = _whole_rows(held)[places[span]]
        yield run


def _whole_rows(values: Array) -> Array:
    """With each row as one item, which NumPy moves several times faster."""
    return np.ascontiguousarray(values, np.float64).view(f"V{8 * values.shape[1]}")[:, 0]


def _room(rows: int, width: int) -> Array:
    if rows * width <= _CELLS_IN_MEMORY:
        return np.empty((rows, width))
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float64, "w+", shape=(rows, width))


def summed(lagged: Lagged, runs: Iterable[Array]) -> Stretch:
    return reduce(lagged.join, map_in_order(lambda run: lagged.stretch(run, None), runs))
