"""Pictures of a choice among models: coefficient paths, error curves and the terms at each size.

Each takes its axes last, so that an estimate's chart is a `partial` of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from fitline.data.batch import Array
from fitline.document import canvas, numbers
from fitline.document.canvas import BLUE, GREY, INK, PALETTE, VERMILION

_NAMED_TRACES = 12
_NAMED_TERMS = 30


@dataclass(frozen=True)
class Axis:
    """Where each candidate model stands, simplest on the left, and which was chosen."""

    places: Array
    choice: int
    name: str
    scale: str = "linear"
    """Or "log", which runs downwards, or "count"."""

    @property
    def positions(self) -> Array:
        if self.scale != "log":
            return self.places
        # An alpha of zero is drawn just beyond the smallest of the others.
        positive = self.places[self.places > 0]
        return np.maximum(self.places, positive.min() / 2 if len(positive) else 1.0)

    def set_up(self, ax: Axes, y: str | None, title: str) -> None:
        if self.scale == "log":
            ax.set_xscale("log")
            ax.xaxis.set_inverted(True)
        elif self.scale == "count":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        chosen = f"chosen: {numbers.number(self.places[self.choice], 4)}"
        ax.axvline(self.positions[self.choice], color=INK, linestyle="--", linewidth=1)
        canvas.label(ax, f"{self.name} (dashed, {chosen})", y, title)


def draw_traces(
    axis: Axis, effects: Array, terms: Sequence[str], response: str, title: str, ax: Axes
) -> None:
    """`effects` is models x terms: each coefficient times its column's standard deviation."""
    x, sizes = axis.positions, np.abs(effects)
    moving = np.flatnonzero(sizes.any(axis=0))
    ranked = moving[np.lexsort((-sizes[-1, moving], -sizes[axis.choice, moving]))]
    named, rest = ranked[:_NAMED_TRACES], ranked[_NAMED_TRACES:]
    axis.set_up(ax, f"Change in {response} per standard deviation", title)
    ax.axhline(0, color=GREY, linewidth=0.8)
    if len(rest):
        lines = [np.column_stack([x, effects[:, term]]) for term in rest]
        ax.add_collection(
            LineCollection(lines, colors=GREY, linewidths=0.5, alpha=0.4, rasterized=len(rest) > 300)
        )
    colours = [PALETTE[rank % 6] for rank in range(len(named))]
    for rank, term in enumerate(named):
        style, marker = "-" if rank < 6 else (0, (4, 1.2)), "o" * (len(x) == 1)
        ax.plot(x, effects[:, term], color=colours[rank], linewidth=1.6, linestyle=style, marker=marker)
    ax.autoscale_view()
    (low, high), ends = ax.get_ylim(), effects[-1, named]
    heights = _apart((ends - low) / (high - low))
    for term, colour, end, height in zip(named, colours, ends, heights, strict=True):
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (0, 0.5), "shrinkA": 1}
        canvas.name_point(ax, terms[term], (x[-1], end), (1.02, height), leader, color=colour, fontsize=9)


def _apart(heights: Array, gap: float = 0.06) -> Array:
    """Heights from 0 to 1, moved just enough that labels at them do not overlap."""
    order = heights.argsort()
    steps = gap * np.arange(len(heights))
    slack = heights[order] - steps
    up, down = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])[::-1]
    return (np.clip((up + down) / 2, 0, 1 - gap * len(heights)) + steps)[order.argsort()]


def draw_curve(axis: Axis, values: Array, errors: Array | None, name: str, title: str, ax: Axes) -> None:
    x, choice = axis.positions, axis.choice
    axis.set_up(ax, name, title)
    ax.plot(x, values, color=BLUE, marker="o" if len(x) <= 40 else "", markersize=4)
    ax.plot(x[choice], values[choice], "o", color=VERMILION, markersize=7)
    if errors is not None and np.isfinite(errors).all():
        band = values - errors, values + errors
        ax.fill_between(x, *band, color=BLUE, alpha=0.18, linewidth=0, label="± one standard error")
        ax.axhline(band[1][values.argmin()], color=GREY, linestyle=":", label="best + one standard error")
        canvas.legend(ax, loc="upper right")
    # The first few models are often so poor that a linear scale would flatten the part that matters.
    if values.max() > 30 * values.min() > 0:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")


def draw_membership(axis: Axis, members: Array, terms: Sequence[str], title: str, ax: Axes) -> None:
    """`members` is models x terms."""
    choice = axis.choice
    shown = np.lexsort((-members.sum(axis=0), ~members[choice]))[:_NAMED_TERMS]
    models, rows = np.nonzero(members[:, shown])
    size = min(9.0, 190 / max(len(shown), len(members))) ** 2
    colours = np.where(models == choice, VERMILION, BLUE).tolist()
    ax.scatter(axis.positions[models], rows, max(size, 4.0), colours, marker="s", linewidths=0, zorder=3)
    axis.set_up(ax, None, title + numbers.some_of(len(shown), len(terms), "terms"))
    canvas.name_ticks(ax.yaxis, range(len(shown)), [terms[term] for term in shown], 24)
    ax.set_ylim(len(shown) - 0.4, -0.6)


def draw_fold_errors(
    by_fold: Array, mse: float, std_error: float, training_mse: float, scheme: str, ax: Axes
) -> None:
    if np.isfinite(std_error):
        band = mse - std_error, mse + std_error
        ax.axhspan(*band, color=BLUE, alpha=0.18, linewidth=0, label="± one standard error")
    ax.axhline(mse, color=BLUE, label=f"held out: {numbers.number(mse, 4)}")
    training = f"in training: {numbers.number(training_mse, 4)}"
    ax.axhline(training_mse, color=GREY, linestyle="--", label=training)
    ax.plot(1 + np.arange(len(by_fold)), by_fold, "o", color=VERMILION, markersize=5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if not len(by_fold):
        ax.set_xticks([])
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    canvas.label(ax, "Fold" if len(by_fold) else None, "Mean squared error", f"Cross-validation: {scheme}")
    canvas.legend(ax)
