"""The plots that examine a fit: its residuals, its influential rows, its coefficients and its effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitline.data.batch import Array
from fitline.diagnostics.pictures import Quantiles
from fitline.document import canvas
from fitline.document.canvas import BLUE, GREY, INK, PALETTE, VERMILION
from fitline.document.cloud import Cloud

_DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3))}


@dataclass(frozen=True)
class Mark:
    """A row to name on a plot."""

    name: str
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class Effect:
    """Predictions along one predictor, with their interval. `name` says what else sets this one apart."""

    name: str | None
    fit: Array
    lower: Array
    upper: Array


def draw_marks(ax: Axes, marks: Sequence[Mark]) -> None:
    """Each name goes on the inner side of its point, and moves up or down out of an earlier one's way."""
    ax.scatter(
        [m.x for m in marks], [m.y for m in marks], 34, facecolors="none", edgecolors=INK, linewidths=0.8
    )
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float]] = []
    for mark in marks:
        across, up = (mark.x - left) / (right - left), (mark.y - bottom) / (top - bottom)
        outwards = 0.045 if up > 0.5 else -0.045
        step, height = (outwards if 0.12 < up < 0.88 else -outwards), up
        while any(abs(across - x) < 0.12 and abs(height - y) < 0.032 for x, y in taken):
            height += step
        taken.append((across, height))
        side = -1 if across > 0.5 else 1
        canvas.write(
            ax,
            canvas.shortened(mark.name, 20),
            (mark.x, mark.y),
            xytext=(across + side * (0.02 if height == up else 0.05), height),
            textcoords="axes fraction",
            ha="left" if side > 0 else "right",
            va="center",
            color=INK,
            arrowprops=None
            if height == up
            else {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0},
        )


def draw_scatter(ax: Axes, cloud: Cloud, trend: tuple[Array, Array], level: float) -> None:
    """Points, the level that they should scatter about, and where they do."""
    canvas.draw_cloud(ax, cloud)
    ax.axhline(level, **_DASHED)
    ax.plot(*trend, color=VERMILION, linewidth=1.6)


def draw_quantiles(ax: Axes, quantiles: Quantiles) -> None:
    ax.fill_between(quantiles.expected, quantiles.low, quantiles.high, color=GREY, alpha=0.18, linewidth=0)
    ax.axline((0, 0), slope=1, **_DASHED)
    canvas.draw_cloud(ax, Cloud.of(quantiles.expected, quantiles.observed))


def draw_leverage(ax: Axes, cloud: Cloud, rank: int) -> None:
    """Standardised residuals against leverage, with the contours of Cook's distance that come into view."""
    canvas.draw_cloud(ax, cloud)
    ax.axhline(0, **_DASHED)
    reach = 1.15 * max(2.0, -cloud.up.lowest, cloud.up.highest)
    right = min(1.0, 1.08 * cloud.across.highest) or 1.0
    ax.set(xlim=(0, right), ylim=(-reach, reach))
    leverages = np.linspace(right / 200, right * 0.999, 200)
    in_view = reach**2 * right / (rank * (1 - right * 0.999))
    # Only the distances at which the influence check objects: a smaller one would accuse harmless rows.
    distances = [distance for distance in (0.5, 1.0) if distance < in_view]
    if not distances:
        ax.plot([], [], " ", label="Cook's distance is below 0.5 throughout")
    for distance, dashes in zip(distances, ((0, (2, 2)), (0, (6, 2))), strict=False):
        contour = np.sqrt(distance * rank * (1 - leverages) / leverages)
        style: dict[str, Any] = _DASHED | {"color": VERMILION, "linestyle": dashes}
        ax.plot(leverages, contour, label=f"Cook's distance {distance:g}", **style)
        ax.plot(leverages, -contour, **style)


def draw_coefficients(ax: Axes, names: Sequence[str], estimates: Array, lower: Array, upper: Array) -> None:
    places = np.arange(len(names))
    ax.axvline(0, **_DASHED)
    ax.hlines(places, lower, upper, color=BLUE, linewidth=1.8)
    clear = (lower > 0) | (upper < 0)
    ax.scatter(estimates, places, 32, np.where(clear, BLUE, "white").tolist(), edgecolors=BLUE, zorder=3)
    canvas.name_ticks(ax.yaxis, places, names)
    ax.set_ylim(len(names) - 0.4, -0.6)


def draw_added_variable(ax: Axes, cloud: Cloud, slope: float) -> None:
    canvas.draw_cloud(ax, cloud, size=16)
    ends = np.array([cloud.across.lowest, cloud.across.highest])
    ax.plot(ends, slope * ends, color=VERMILION, linewidth=1.6)


def draw_curves(ax: Axes, x: Array, effects: Sequence[Effect], seen: Array) -> None:
    """Lines with bands, over a rug of the values that were seen."""
    for effect, colour in zip(effects, PALETTE, strict=False):
        ax.fill_between(x, effect.lower, effect.upper, color=colour, alpha=0.16, linewidth=0)
        ax.plot(x, effect.fit, color=colour, linewidth=1.8, label=effect.name)
    ax.plot(
        seen, np.full(len(seen), 0.012), "|", color=INK, alpha=0.3, ms=5, transform=ax.get_xaxis_transform()
    )
    if x.dtype.kind == "M":
        ax.tick_params(axis="x", labelrotation=30)
    canvas.legend(ax, fontsize=8)


def draw_levels(ax: Axes, levels: Sequence[str], effects: Sequence[Effect]) -> None:
    for order, (effect, colour, marker) in enumerate(zip(effects, PALETTE, canvas.MARKERS, strict=False)):
        places = np.arange(len(levels)) + 0.5 * ((order + 0.5) / len(effects) - 0.5)
        ax.vlines(places, effect.lower, effect.upper, color=colour, linewidth=1.6)
        ax.scatter(places, effect.fit, 28, color=colour, marker=marker, label=effect.name, zorder=3)
    crowded = sum(map(len, levels)) + 2 * len(levels) > 36
    slant = {"rotation": 90 if len(levels) > 8 else 35, "ha": "center" if len(levels) > 8 else "right"}
    canvas.name_ticks(ax.xaxis, np.arange(len(levels)), levels, 16, **(slant if crowded else {}))
    ax.set_xlim(-0.6, len(levels) - 0.4)
    canvas.legend(ax, fontsize=8)
