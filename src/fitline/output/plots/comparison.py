"""Several methods' fits, drawn so that they all show even though they coincide."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.data.batch import Array
from fitline.document import canvas
from fitline.document.canvas import label, legend, name_ticks, panels
from fitline.output.plots.fitted import Scatter, draw_scatter, emptiest_corner

_OUTLINED = canvas.outlined(1.6, canvas.INK)
# Each line is thinner than the one beneath it, and each mark smaller.
_STYLES: Sequence[dict[str, Any]] = (
    {"color": canvas.SKY, "linewidth": 9, "linestyle": "-", "marker": "o", "markersize": 15},
    {"color": canvas.VERMILION, "linewidth": 5, "linestyle": (0, (3, 1.2)), "marker": "s", "markersize": 9.5},
    {"color": canvas.INK, "linewidth": 2.4, "linestyle": "-", "marker": "D", "markersize": 6},
    {"color": "#F0E442", "linestyle": (0, (2, 2)), "marker": "o", "markersize": 3.5, **_OUTLINED},
)
_SIZE, _HEIGHTS = (7.6, 7.4), (2, 1)
_NO_DIFFERENCE = 1e-17


def _edged(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return {**style, "markeredgecolor": canvas.INK, "markeredgewidth": 0.4, **changes}


def lines_plot(
    ax: Any, scatter: Scatter, x: Array, lines: Mapping[str, Array], gaps: Sequence[Array], title: str
) -> Figure:
    """The first of `lines` is the exact one, and `gaps` holds how far each of the others is from it."""
    figure, (above, below) = panels(ax, 2, 1, _SIZE, height_ratios=_HEIGHTS)
    below.sharex(above)
    draw_scatter(above, scatter, (canvas.GREY, canvas.GREEN))
    for place, ((name, y), style) in enumerate(zip(lines.items(), _STYLES, strict=False)):
        above.plot(x, y, label=name, zorder=3, solid_capstyle="butt", **_edged(style, marker=""))
        if place:
            staggered = slice(len(x) * (2 * place + 1) // 16, None, len(x) // 2)
            thinner = _edged(style, markersize=8, markevery=staggered, linewidth=min(3.5, style["linewidth"]))
            below.plot(x, gaps[place - 1], label=name, **thinner)
    below.axhline(0, color=canvas.SKY, linewidth=1.2, zorder=1)
    label(above, title=title)
    label(below, scatter.x_label, "Difference from exact")
    legend(above, loc=emptiest_corner(scatter), handlelength=4)
    legend(below, handlelength=4, ncols=3, loc="lower right", bbox_to_anchor=(1, 1))
    return figure


def coefficients_plot(
    ax: Any, terms: Sequence[str], coefs: Mapping[str, Array], gaps: Sequence[Array], y_label: str, title: str
) -> Figure:
    """`gaps` holds the relative differences from the first method, for each of the others."""
    figure, (above, below) = panels(ax, 2, 1, _SIZE, height_ratios=_HEIGHTS)
    places = np.arange(len(terms))
    for place, ((name, coef), style) in enumerate(zip(coefs.items(), _STYLES, strict=False)):
        marks = _edged(style, linestyle="", label=name, path_effects=[])
        above.plot(places, coef, **marks)
        if place:
            below.plot(places, np.maximum(gaps[place - 1], _NO_DIFFERENCE), **marks)
    above.axhline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    above.margins(y=0.1)
    below.set_yscale("log")
    below.axhline(1e-6, color=canvas.GREY, linestyle="--", linewidth=1)
    canvas.write(below, "6 digits", (0.005, 1e-6), xycoords=("axes fraction", "data"), va="bottom")
    below.set_ylim(_NO_DIFFERENCE / 10, max(1e-4, 10 * float(np.max(gaps))))
    for one in (above, below):
        _name_terms(one, terms)
    label(above, None, y_label, title)
    label(below, "Term", "Relative difference\nfrom exact")
    legend(above, labelspacing=0.9)
    return figure


def _name_terms(ax: Axes, terms: Sequence[str]) -> None:
    crowded = len(terms) * max(map(len, terms)) > 70
    style: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    name_ticks(ax.xaxis, range(len(terms)), terms, 18, **style)
    ax.set_xlim(-0.6, len(terms) - 0.4)
