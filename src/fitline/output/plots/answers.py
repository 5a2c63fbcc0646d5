"""Pictures of adjusted means, comparisons and slopes, each with its interval."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.document import canvas
from fitline.document.canvas import BLUE, GREY, MARKERS, PALETTE
from fitline.errors import FitlineError, check_options
from fitline.inference.answer import Answer, key_text

_MOST_ROWS = 120


def plot_answer(answer: Answer, ax: Any = None, **labels: Any) -> Figure:
    check_options(labels, ("ax", *canvas.LABELS))
    count = len(answer.df)
    if count > _MOST_ROWS:
        raise FitlineError(f"A plot shows up to {_MOST_ROWS} estimates, not {count:,}. Choose some with at=.")
    first, *others = answer.keys
    lines = _names(answer, others)
    if answer.null is None and len(set(lines)) <= len(PALETTE):
        figure, (panel,) = canvas.panels(ax, size=(6.4, 4.4))
        _draw_means(panel, answer, first, lines)
    else:
        figure, (panel,) = canvas.panels(ax, size=(7.0, 1.5 + 0.3 * max(count, 2)))
        _draw_forest(panel, answer)
    intervals = f"\nwith {100 * answer.level:g}% interval{'s' * (count > 1)}" * ("conf_low" in answer.figures)
    canvas.label(panel, title=answer.title + intervals, width=60)
    canvas.relabel([panel], **labels)
    return figure


def _names(answer: Answer, columns: list[str]) -> list[str]:
    named = [[f"{name} = {key_text(value)}" for value in answer.keys[name]] for name in columns]
    return [", ".join(column[row] for column in named) for row in range(len(answer.df))]


def _ends(answer: Answer) -> Any:
    figures = answer.figures
    return (figures.get(name, figures["estimate"]) for name in ("estimate", "conf_low", "conf_high"))


def _draw_means(ax: Axes, answer: Answer, name: str, lines: list[str]) -> None:
    """With several lines this is the interaction plot: they are parallel where there is none."""
    levels, distinct = list(dict.fromkeys(answer.keys[name])), list(dict.fromkeys(lines))
    places, (y, low, high) = np.array([levels.index(one) for one in answer.keys[name]]), _ends(answer)
    for order, line in enumerate(distinct):
        rows, colour = np.array(lines) == line, PALETTE[order]
        x = places[rows] + 0.3 * ((order + 0.5) / len(distinct) - 0.5)
        ax.vlines(x, low[rows], high[rows], color=colour, linewidth=1.6)
        joined = "-" if len(distinct) > 1 else ""
        ax.plot(x, y[rows], color=colour, marker=MARKERS[order], linestyle=joined, lw=1, label=line or None)
    canvas.name_levels(ax, list(map(key_text, levels)), room=72)
    canvas.label(ax, answer.captions.get(name, name), answer.quantity)
    canvas.legend(ax, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_forest(ax: Axes, answer: Answer) -> None:
    (first, *others), (x, low, high) = answer.keys, _ends(answer)
    names = zip(_names(answer, others), map(key_text, answer.keys[first]), strict=True)
    places = np.arange(len(x))
    ax.hlines(places, low, high, color=BLUE, linewidth=1.6)
    ax.plot(x, places, "o", color=BLUE)
    for place in np.flatnonzero(np.isnan(x)).tolist():
        canvas.write(ax, "not estimable", (0.02, place), xycoords=ax.get_yaxis_transform(), va="center")
    if answer.null is not None:
        ax.axvline(answer.null, color=GREY, linewidth=1, zorder=1)
    if answer.null == 1 and not (low <= 0).any():
        canvas.log_axis(ax, "x")
    canvas.name_ticks(ax.yaxis, places, [f"{group}: {own}" if group else own for group, own in names], 44)
    ax.set_ylim(len(x) - 0.4, -0.6)
    canvas.label(ax, answer.quantity)
