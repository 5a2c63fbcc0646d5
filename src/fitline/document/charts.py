"""Pictures of a choice among models: coefficient paths, error curves and the terms at each size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitline.data.batch import Array
from fitline.document import canvas, numbers
from fitline.document.canvas import BLUE, GREY, INK, PALETTE, VERMILION

_NAMED_TRACES = 12
_NAMED_TERMS = 30


def side_by_side(drawings: Sequence[Callable[[Axes], None]], ax: Any) -> Figure:
    figure, axes = canvas.panels(ax, 1, len(drawings), (1.5 + 5 * len(drawings), 4.6))
    for draw, panel in zip(drawings, axes, strict=True):
        draw(panel)
    return figure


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


@dataclass(frozen=True)
class Traces:
    axis: Axis
    effects: Array
    """Models x terms: each coefficient times its column's standard deviation."""
    terms: Sequence[str]
    response: str
    title: str

    def draw(self, ax: Axes) -> None:
        x, sizes = self.axis.positions, np.abs(self.effects)
        moving = np.flatnonzero(sizes.any(axis=0))
        ranked = moving[np.lexsort((-sizes[-1, moving], -sizes[self.axis.choice, moving]))]
        named, rest = ranked[:_NAMED_TRACES], ranked[_NAMED_TRACES:]
        self.axis.set_up(
            ax, f"Change in {canvas.shortened(self.response)} per standard deviation", self.title
        )
        ax.axhline(0, color=GREY, linewidth=0.8)
        if len(rest):
            lines = [np.column_stack([x, self.effects[:, term]]) for term in rest]
            ax.add_collection(
                LineCollection(lines, colors=GREY, linewidths=0.5, alpha=0.4, rasterized=len(rest) > 300)
            )
        colours = [PALETTE[rank % 6] for rank in range(len(named))]
        for rank, term in enumerate(named):
            style = "-" if rank < 6 else (0, (4, 1.2))
            ax.plot(
                x,
                self.effects[:, term],
                color=colours[rank],
                linewidth=1.6,
                linestyle=style,
                marker="o" if len(x) == 1 else "",
            )
        ax.autoscale_view()
        low, high = ax.get_ylim()
        ends = self.effects[-1, named]
        for term, colour, end, height in zip(
            named, colours, ends, _apart((ends - low) / (high - low)), strict=True
        ):
            leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (0, 0.5), "shrinkA": 1}
            name = canvas.shortened(self.terms[term], 20)
            canvas.write(
                ax,
                name,
                (x[-1], end),
                xytext=(1.02, height),
                textcoords="axes fraction",
                color=colour,
                va="center",
                fontsize=9,
                arrowprops=leader,
            )


def _apart(heights: Array, gap: float = 0.045) -> Array:
    """Heights from 0 to 1, moved just enough that labels at them do not overlap."""
    order = heights.argsort()
    steps = gap * np.arange(len(heights))
    slack = heights[order] - steps
    up, down = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])[::-1]
    return (np.clip((up + down) / 2, 0, 1 - gap * len(heights)) + steps)[order.argsort()]


@dataclass(frozen=True)
class Curve:
    axis: Axis
    values: Array
    errors: Array | None
    name: str
    title: str

    def draw(self, ax: Axes) -> None:
        x, choice = self.axis.positions, self.axis.choice
        self.axis.set_up(ax, self.name, self.title)
        ax.plot(x, self.values, color=BLUE, marker="o" if len(x) <= 40 else "", markersize=4)
        ax.plot(x[choice], self.values[choice], "o", color=VERMILION, markersize=7)
        if self.errors is not None and np.isfinite(self.errors).all():
            band = self.values - self.errors, self.values + self.errors
            ax.fill_between(x, *band, color=BLUE, alpha=0.18, linewidth=0, label="± one standard error")
            ax.axhline(
                band[1][self.values.argmin()], color=GREY, linestyle=":", label="best + one standard error"
            )
            canvas.legend(ax, loc="upper right")
        # The first few models are often so poor that a linear scale would flatten the part that matters.
        if self.values.max() > 30 * self.values.min() > 0:
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter("{x:g}")


@dataclass(frozen=True)
class Membership:
    axis: Axis
    members: Array
    """Models x terms."""
    terms: Sequence[str]
    title: str

    def draw(self, ax: Axes) -> None:
        choice = self.axis.choice
        shown = np.lexsort((-self.members.sum(axis=0), ~self.members[choice]))[:_NAMED_TERMS]
        models, rows = np.nonzero(self.members[:, shown])
        size = min(9.0, 190 / max(len(shown), len(self.members))) ** 2
        colours = np.where(models == choice, VERMILION, BLUE).tolist()
        ax.scatter(
            self.axis.positions[models], rows, max(size, 4.0), colours, marker="s", linewidths=0, zorder=3
        )
        cut = f" ({len(shown)} of {len(self.terms):,} terms)" if len(shown) < len(self.terms) else ""
        self.axis.set_up(ax, None, self.title + cut)
        canvas.name_ticks(ax.yaxis, range(len(shown)), [self.terms[term] for term in shown], 24)
        ax.set_ylim(len(shown) - 0.4, -0.6)


@dataclass(frozen=True)
class FoldErrors:
    by_fold: Array
    mse: float
    std_error: float
    training_mse: float
    scheme: str

    def draw(self, ax: Axes) -> None:
        if np.isfinite(self.std_error):
            band = self.mse - self.std_error, self.mse + self.std_error
            ax.axhspan(*band, color=BLUE, alpha=0.18, linewidth=0, label="± one standard error")
        ax.axhline(self.mse, color=BLUE, label=f"held out: {numbers.number(self.mse, 4)}")
        training = f"in training: {numbers.number(self.training_mse, 4)}"
        ax.axhline(self.training_mse, color=GREY, linestyle="--", label=training)
        ax.plot(1 + np.arange(len(self.by_fold)), self.by_fold, "o", color=VERMILION, markersize=5)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if not len(self.by_fold):
            ax.set_xticks([])
        ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
        canvas.label(
            ax,
            "Fold" if len(self.by_fold) else None,
            "Mean squared error",
            f"Cross-validation: {self.scheme}",
        )
        canvas.legend(ax)
