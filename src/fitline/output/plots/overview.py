"""A first look at a table: its columns' distributions, their correlations, and their pairs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitline.data.batch import Array, Kind
from fitline.diagnostics.columns import ColumnSummary
from fitline.document import canvas, numbers
from fitline.document.canvas import BLUE, GREY, INK, VERMILION
from fitline.document.cloud import LARGEST_DRAWN, Cloud
from fitline.document.figures import new_figure

MOST_DISTRIBUTIONS, MOST_PAIRED, MOST_IN_MAP = 24, 5, 30
_NUMBERED_CELLS = 14


def _layout(count: int) -> tuple[int, int]:
    across = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
    return math.ceil(count / across), across


def distributions_plot(ax: Any, columns: Sequence[ColumnSummary]) -> Figure:
    shown = columns[:MOST_DISTRIBUTIONS]
    down, across = _layout(len(shown))
    figure, axes = canvas.panels(ax, down, across, (max(4.5, 2.8 * across), 0.4 + 2.0 * down))
    _draw_distributions(axes, shown)
    if ax is None and len(shown) < len(columns):
        figure.suptitle(f"The first {len(shown)} of {len(columns):,} columns", fontsize=11)
    return figure


def _draw_distributions(axes: Sequence[Axes], columns: Sequence[ColumnSummary]) -> None:
    for ax, column in zip(axes, columns, strict=False):
        ax.locator_params(nbins=4)
        if column.commonest:
            levels, counts = zip(*column.commonest, strict=True)
            ax.barh(range(len(levels)), counts, color=BLUE)
            canvas.name_ticks(ax.yaxis, range(len(levels)), levels, 14, fontsize=8)
            ax.invert_yaxis()
            ax.locator_params(axis="x", integer=True)
            of = f", top {len(levels)} of {column.distinct:,}" if column.distinct != len(levels) else ""
            canvas.label(ax, f"Rows by {canvas.shortened(column.name, 20)}{of}", width=28)
            continue
        if len(column.heights) and np.abs(column.bins).max() < LARGEST_DRAWN:
            ax.stairs(column.heights, column.bins, fill=True, color=BLUE)
            ax.locator_params(axis="y", integer=True)
            if column.kind is Kind.DATE:
                canvas.show_dates(ax.xaxis, 3)
        else:
            ax.set(xticks=[], yticks=[])
            reason = "too many levels" if column.kind is Kind.TEXT else "too large"
            reason = reason if column.count else "no values"
            canvas.write(ax, reason, (0.5, 0.5), xycoords="axes fraction", ha="center", color=GREY)
        canvas.label(ax, column.name, "Rows", width=30)
    for ax in axes[len(columns) :]:
        ax.set_visible(False)


def correlations_plot(ax: Any, names: Sequence[str], correlations: Array) -> Figure:
    side = min(9.0, 3.2 + 0.35 * len(names))
    figure, (ax,) = canvas.panels(ax, size=(side + 1, side))
    _draw_correlations(ax, names, correlations)
    return figure


def _draw_correlations(ax: Axes, names: Sequence[str], correlations: Array) -> None:
    title = "Correlations" + (f" of the first {MOST_IN_MAP} columns" if len(names) > MOST_IN_MAP else "")
    names, correlations = names[:MOST_IN_MAP], correlations[:MOST_IN_MAP, :MOST_IN_MAP]
    shades = LinearSegmentedColormap.from_list("correlation", [VERMILION, "white", BLUE])
    edges = np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(
        edges, edges, correlations, cmap=shades.with_extremes(bad="#DDDDDD"), vmin=-1, vmax=1
    )
    ax.invert_yaxis()
    ax.grid(visible=False)
    ax.spines[:].set_visible(False)
    canvas.name_ticks(ax.xaxis, range(len(names)), names, 16, rotation=45, ha="right", rotation_mode="anchor")
    canvas.name_ticks(ax.yaxis, range(len(names)), names, 16)
    canvas.label(ax, title=title)
    if len(names) > _NUMBERED_CELLS:
        ax.figure.colorbar(mesh, ax=ax, shrink=0.7, label="Correlation")
        return
    for (row, column), value in np.ndenumerate(correlations):
        style = {"color": "white" if value > 0.7 else INK, "fontsize": 7 if len(names) > 7 else 10}
        ax.text(column, row, numbers.decimals(value), ha="center", va="center", in_layout=False, **style)  # type: ignore[arg-type]


def pairs_plot(ax: Any, columns: Sequence[ColumnSummary], values: Array, title: str) -> Figure:
    """`values` is columns x rows."""
    count = len(columns) - 1
    figure, axes = canvas.panels(ax, count, count, (2.8 + 1.5 * count, 2.4 + 1.4 * count))
    _draw_pairs(axes, columns, values)
    if ax is None:
        figure.suptitle(title, fontsize=11)
    return figure


def _draw_pairs(axes: Sequence[Axes], columns: Sequence[ColumnSummary], values: Array) -> None:
    count = len(columns) - 1
    for place, ax in enumerate(axes):
        up, across = place // count + 1, place % count
        if across >= up:
            ax.set_visible(False)
            continue
        if up < count:
            ax.sharex(axes[(count - 1) * count + across])
        if across:
            ax.sharey(axes[place - across])
        canvas.draw_cloud(ax, Cloud.of(values[across], values[up]), size=24 if count == 1 else 11)
        for axis, column in ((ax.xaxis, columns[across]), (ax.yaxis, columns[up])):
            if column.kind is Kind.DATE:
                canvas.show_dates(axis, 3)
            else:
                axis.set_major_locator(MaxNLocator(3 if count > 1 else 6, steps=[1, 2, 5, 10]))
        x, y = (canvas.shortened(columns[one].name, 16 if count > 1 else 40) for one in (across, up))
        canvas.label(ax, x if up == count else None, None if across else y)
        ax.tick_params(labelbottom=up == count, labelleft=not across)


def overview_plot(
    columns: Sequence[ColumnSummary],
    names: Sequence[str],
    correlations: Array,
    paired: Sequence[ColumnSummary],
    values: Array,
    pairs_title: str,
) -> Figure:
    """The distributions, above the pairs and the correlations."""
    shown = columns[:MOST_DISTRIBUTIONS]
    down, across = _layout(len(shown))
    heights = (0.4 + 2.0 * down, min(6.0, 2.6 + 0.7 * len(names)))
    figure = new_figure((12.0 if len(shown) > 3 else 9.0, sum(heights)))
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).flat
    cut = f" of the first {len(shown)} of {len(columns):,} columns" if len(shown) < len(columns) else ""
    above.suptitle(f"Distributions{cut}", fontsize=11)
    _draw_distributions([canvas.plain(ax) for ax in above.subplots(down, across, squeeze=False).flat], shown)
    left, right = below.subfigures(1, 2, squeeze=False).flat
    left.suptitle(pairs_title, fontsize=11)
    count = len(paired) - 1
    _draw_pairs([canvas.plain(ax) for ax in left.subplots(count, count, squeeze=False).flat], paired, values)
    _draw_correlations(canvas.plain(right.subplots()), names, correlations)
    return figure
