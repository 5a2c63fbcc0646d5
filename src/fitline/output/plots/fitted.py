"""The data with the model drawn through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.data.batch import Array
from fitline.document.canvas import (
    BLUE,
    GREY,
    INK,
    MARKERS,
    VERMILION,
    draw_cloud,
    label,
    legend,
    outlined,
    panels,
    show_dates,
)
from fitline.document.cloud import Cloud

_SOME = 400
"""So few points can stand above the lines without hiding them."""


@dataclass(frozen=True)
class Scatter:
    """The training points, and the test points if rows were held out."""

    clouds: Sequence[Cloud]
    x_label: str
    y_label: str
    dated: bool = False
    """Whether x is in days since 1970."""


@dataclass(frozen=True)
class Band:
    name: str
    lower: Array
    upper: Array


def draw_scatter(ax: Axes, scatter: Scatter, colours: Sequence[str] = (BLUE, VERMILION)) -> None:
    names = ["data"] if len(scatter.clouds) == 1 else ["training", "test"]
    for place, (cloud, name) in enumerate(zip(scatter.clouds, names, strict=True)):
        if place and cloud.counts is not None:
            _draw_some(ax, cloud, f"{name} ({_SOME} of {cloud.size:,} rows)", colours[place])
        else:
            shown = draw_cloud(
                ax, cloud, f"{name} ({cloud.size:,} rows)", colours[place], MARKERS[place], 24 + 14 * place
            )
            shown.set_zorder(4.5 if cloud.counts is None and cloud.size < _SOME else 2)
    label(ax, scatter.x_label, scatter.y_label)
    if scatter.dated:
        show_dates(ax.xaxis)


def _draw_some(ax: Axes, cloud: Cloud, name: str, colour: str) -> None:
    """A second density would hide the first, so a few of its points stand for it, evenly through its mass."""
    assert cloud.counts is not None
    random = np.random.default_rng(0)
    cells = np.searchsorted(
        cloud.counts.cumsum(), (np.arange(_SOME) + random.random(_SOME)) * cloud.size / _SOME
    )
    x = cloud.x[cells] + random.random(_SOME) * cloud.across.step
    y = cloud.y[cells] + random.random(_SOME) * cloud.up.step
    ax.scatter(
        x, y, 16, color=colour, marker=MARKERS[1], edgecolors="white", linewidths=0.3, label=name, zorder=2
    )


def emptiest_corner(scatter: Scatter) -> str:
    """For the legend. matplotlib's own search does not see a density."""
    cloud = scatter.clouds[0]
    if cloud.counts is None:
        return "best"
    filled = cloud.grid() > 0
    across, up = max(1, filled.shape[0] * 2 // 5), max(1, filled.shape[1] // 4)
    corners = {
        "upper left": filled[:across, -up:],
        "upper right": filled[-across:, -up:],
        "lower right": filled[-across:, :up],
        "lower left": filled[:across, :up],
    }
    return min(corners, key=lambda corner: corners[corner].sum())


def curve_plot(ax: Any, scatter: Scatter, x: Array, y: Array, bands: Sequence[Band], title: str) -> Figure:
    """`bands` are the confidence band and then the prediction band, if they are defined."""
    figure, (ax,) = panels(ax)
    draw_scatter(ax, scatter)
    ax.plot(x, y, color=INK, label="fit", zorder=4, **outlined(1.8))
    # Points stand above the bands, but a density would hide them.
    layer = 1 if scatter.clouds[0].counts is None else 3
    for band, strength in zip(bands, (0.4, 0.12), strict=False):
        style: dict[str, Any] = {"linewidth": 0, "label": band.name, "zorder": layer}
        ax.fill_between(x, band.lower, band.upper, color=GREY, alpha=strength, **style)
    for band in bands[1:]:
        ax.plot(x, np.transpose([band.lower, band.upper]), "--", color=INK, linewidth=0.7, zorder=layer)
    label(ax, title=title)
    legend(ax, loc=emptiest_corner(scatter))
    return figure


def actual_plot(ax: Any, scatter: Scatter, title: str) -> Figure:
    figure, (ax,) = panels(ax, size=(6.4, 5.6))
    draw_scatter(ax, scatter)
    ends = [min(c.across.lowest for c in scatter.clouds), max(c.across.highest for c in scatter.clouds)]
    ax.plot(ends, ends, color=INK, label="actual = predicted", zorder=4, **outlined(1.4))
    label(ax, title=title, width=64)
    legend(ax, loc=emptiest_corner(scatter))
    return figure
