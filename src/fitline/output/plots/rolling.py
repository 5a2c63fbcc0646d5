"""Each coefficient of a rolling fit, through time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.data.batch import Array
from fitline.document import canvas, numbers
from fitline.errors import FitlineError
from fitline.fitting.rolling import WindowFits
from fitline.formula.lookup import find
from fitline.numerics.distributions import t_critical
from fitline.output.rolling import key_columns

_MOST_PANELS, _MOST_UNITS, _MOST_POINTS = 12, 10, 2000


def plot_windows(fits: WindowFits, terms: Sequence[str] | None, level: float, ax: Any) -> Figure:
    chosen = (
        list(range(len(fits.terms)))[:_MOST_PANELS] if terms is None else [find(t, fits.terms) for t in terms]
    )
    if not 0 < len(chosen) <= _MOST_PANELS:
        raise FitlineError(f"A plot shows 1 to {_MOST_PANELS} terms, not {len(chosen):,}. Choose some.")
    t_critical(level, 1)
    order = fits.order
    times = np.asarray(fits.keys[order.time])[fits.positions] if order.time else fits.positions
    if dated := times.dtype.kind == "M":
        times = (times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    ends = [0, *np.flatnonzero(~fits.follows) + 1, len(times)]
    units = [slice(*pair) for pair in pairwise(ends[: _MOST_UNITS + 1])]
    keys = key_columns(fits) if len(units) > 1 else {}
    names = [own for name, own in keys.items() if name not in (order.time, "row", "time")]
    across = 1 + (len(chosen) > 4)
    width = 4.0 + 3.2 * across
    figure, axes = canvas.small_multiples(
        ax, len(chosen), across, lambda rows: (width, max(3.6, 1.7 * rows + 0.9))
    )
    for place, (term, panel) in enumerate(zip(chosen, axes, strict=True)):
        for unit in units:
            rows = fits.positions[unit]
            name = ", ".join(str(own[rows[0]]) for own in names)
            _draw(panel, fits, term, times[unit], rows, level if len(units) == 1 else None, name)
        if dated:
            canvas.show_dates(panel.xaxis)
        lowest = place + across >= len(chosen)
        canvas.label(panel, (order.time or "row").strip("()") * lowest, fits.terms[term], width=24)
    if len(units) > 1:
        canvas.legend(axes[0], ncols=min(len(units), 5))
    if ax is None:
        title = f"{fits.formula}; window: {fits.window.description}"
        title += numbers.some_of(len(units), len(ends) - 1, "units")
        title += numbers.some_of(len(chosen), len(fits.terms), "terms") * (terms is None)
        canvas.headline(figure, title, 70)
    return figure


def _draw(
    ax: Axes, fits: WindowFits, term: int, times: Array, rows: Array, level: float | None, name: str
) -> None:
    shown = _extremes(fits.coef[term, rows])
    times, rows = times[shown], rows[shown]
    coef, df = fits.coef[term, rows], (fits.n[rows] - len(fits.terms)).clip(1)
    if level is None:
        ax.plot(times, coef, linewidth=1.1, label=name)
        return
    ax.plot(times, coef, color=canvas.INK, linewidth=1.3)
    half_width = t_critical(level, df) * fits.se[term, rows]
    ax.fill_between(times, coef - half_width, coef + half_width, color=canvas.GREY, alpha=0.3, linewidth=0)
    # The first windows of an expanding fit are wild, and must not set the scale.
    if (steady := (df >= min(10, df.max())) & np.isfinite(half_width)).any():
        low, high = (coef - half_width)[steady].min(), (coef + half_width)[steady].max()
        if low < high:
            ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        if low < 0 < high:
            ax.axhline(0, color=canvas.GREY, linewidth=0.8)


def _extremes(values: Array) -> Array:
    """The places of the least and the greatest of each short run, which draw as the whole line would."""
    if (run := len(values) // _MOST_POINTS) < 2:
        return np.arange(len(values))
    runs = np.pad(values, (0, -len(values) % run), "edge").reshape(-1, run)
    found = [np.argmin(np.where(np.isnan(runs), np.inf, sign * runs), axis=1) for sign in (1, -1)]
    return np.unique(np.array(found) + run * np.arange(len(runs)))
