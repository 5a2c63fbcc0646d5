"""How gradient descent found its line."""

from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.canvas import BLUE, GREY, INK, VERMILION, label, legend, panels


@dataclass(frozen=True)
class Landscape:
    """The residual sum of squares on a grid of two coefficients, and the path across it."""

    names: tuple[str, str]
    across: Array
    up: Array
    squares: Array
    """All three in the shape of the grid."""
    levels: Array
    path: Array
    best: Array
    window: Array
    """How far to show on either side of `best`."""


def descent_plot(ax: Any, step: Array, loss: Array, least: float, landscape: Landscape | None) -> Figure:
    count = 1 if landscape is None else 2
    figure, axes = panels(ax, 1, count, (7.0, 4.6) if landscape is None else (11.0, 4.6))
    _draw_loss(axes[0], step, loss, least)
    if landscape is not None:
        _draw_path(axes[1], landscape)
    return figure


def _draw_loss(ax: Axes, step: Array, loss: Array, least: float) -> None:
    ax.plot(step, loss, color=BLUE, marker="o" * (len(step) < 80), markersize=3.5, label="gradient descent")
    ax.axhline(
        least, color=VERMILION, linestyle="--", linewidth=1, label=f"exact fit: {numbers.number(least)}"
    )
    if loss[0] > 100 * max(least, loss.min()) and loss[0] > 0:
        ax.set_yscale("log", nonpositive="mask")
        ax.yaxis.set_minor_formatter(NullFormatter())
    if step[-1] > 100:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=-0.3)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    else:
        ax.locator_params(axis="x", integer=True)
    label(ax, "Step", "Mean squared error", f"The loss over {numbers.count(int(step[-1]), 'step')}")
    legend(ax, loc="upper right")


def _draw_path(ax: Axes, landscape: Landscape) -> None:
    ax.grid(visible=False)
    path, (across, up) = (
        landscape.path,
        zip(landscape.best - landscape.window, landscape.best + landscape.window, strict=True),
    )
    if across[0] < across[1] and up[0] < up[1]:
        ax.set(xlim=across, ylim=up)
    if len(landscape.levels):
        lines = ax.contour(
            landscape.across, landscape.up, landscape.squares, landscape.levels, colors=GREY, linewidths=0.8
        )
        ax.clabel(lines, fmt=lambda level: numbers.number(level, 3), fontsize=7)
    ax.plot(
        *path.T,
        color=BLUE,
        marker="o",
        markersize=3.5,
        linewidth=1.2,
        label="steps",
        rasterized=len(path) > 1000,
    )
    ax.plot(*path[0], "s", color=INK, label="start")
    ax.plot(*landscape.best, "*", color=VERMILION, markersize=13, label="exact fit")
    label(ax, *landscape.names, "The path over the residual sum of squares")
    legend(ax)
