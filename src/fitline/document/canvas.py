"""What every plot is drawn with: panels, labels, legends and clouds in one style."""

import textwrap
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from fitline.console import printable
from fitline.document.cloud import Cloud
from fitline.document.figures import new_figure
from fitline.document.layout import TextLayout, folded, legend_above
from fitline.document.names import abridged, halved, room_for, shortened
from fitline.document.ticks import PlainLogLocator, compact, use_plain_numbers
from fitline.errors import FitlineError, check_options

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#8A8A8A"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, GREY)
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
LABELS = ("xlabel", "ylabel", "title")

_FALLBACK_FONTS = (
    "DejaVu Sans, Noto Sans CJK SC, Noto Sans CJK JP, Source Han Sans SC, Microsoft YaHei, Malgun Gothic, "
    "PingFang SC, Hiragino Sans GB, Arial Unicode MS, WenQuanYi Zen Hei, Noto Sans Devanagari, Noto Sans Thai"
)


def panels(
    ax: Any, rows: int = 1, columns: int = 1, size: tuple[float, float] = (7.0, 4.6), **grid: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `grid` is as for `GridSpec`, such as `height_ratios`.

    `ax` is None for a new figure, as many axes as there are panels, or one whose room the panels share.
    """
    count = rows * columns
    if ax is None:
        figure = new_figure(size)
        return figure, [
            plain(one) for one in figure.subplots(rows, columns, squeeze=False, gridspec_kw=grid).flat
        ]
    given = list(np.ravel(np.array(ax, object)))
    if len(given) not in (1, count) or not all(isinstance(one, Axes) for one in given):
        raise FitlineError(f"ax must be one matplotlib Axes{f', or a list of {count}' * (count > 1)}.")
    first, parent = given[0], given[0].figure
    if len(given) < count:
        place = first.get_subplotspec()
        if place is None:
            raise FitlineError(f"This plot has {count} panels. Pass that many axes, or one from subplots().")
        cells = place.subgridspec(rows, columns, **grid)
        first.set_subplotspec(cells[0])
        given += [parent.add_subplot(cells[cell]) for cell in range(1, count)]
    return parent.figure, given


def small_multiples(
    ax: Any, count: int, across: int, size: Callable[[int], tuple[float, float]]
) -> tuple[Figure, list[Axes]]:
    """As `panels`, for so many, in rows of `across`. `size` gives the figure's from the number of rows."""
    down = -(-count // across)
    figure, axes = panels(ax, down, across, size(down))
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def plain(ax: Axes) -> Axes:
    """The house style: two spines and a faint grid."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GREY, alpha=0.2, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.tick_params(labelsize=9)
    use_plain_numbers(ax.xaxis)
    use_plain_numbers(ax.yaxis)
    return ax


@cache
def _fallback_fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    return [name for name in _FALLBACK_FONTS.split(", ") if name in installed]


def literal(artist: Text) -> Text:
    """Make a piece of text show as it is written: no mathematics, no TeX, and in any script."""
    text = "\n".join(map(printable, artist.get_text().split("\n")))
    artist.set(text=text, parse_math=False, usetex=False)
    if not text.isascii():
        artist.set_fontfamily(list(dict.fromkeys([*artist.get_fontfamily(), *_fallback_fonts()])))
    return artist


def wrapped(text: str, width: int, lines: int = 4) -> str:
    """Each line of the text folded at `width`, and cut short after `lines` folds."""
    return "\n".join(
        textwrap.fill(line, width, max_lines=lines, placeholder=" …") for line in text.split("\n")
    )


def headline(figure: Any, title: str, width: int, size: int = 12) -> None:
    """A title above all of a figure's panels, folded at `width`."""
    literal(figure.suptitle(wrapped(title, width), fontsize=size))


def label(
    ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None, width: int = 70
) -> None:
    """Name the axes. `width` is how many characters fit across them, if the figure is not one of ours."""

    def fitted(text: str, width: int) -> str:
        return text if _layout(ax) else folded(text, 0.58 * width)

    if x is not None:
        literal(ax.set_xlabel(fitted(x, width)))
    if y is not None:
        literal(ax.set_ylabel(fitted(y, min(width, 48))))
    if title is not None:
        literal(ax.set_title(fitted(title, width), fontsize=11))


def _layout(ax: Axes) -> TextLayout | None:
    engine = ax.figure.figure.get_layout_engine()
    return engine if isinstance(engine, TextLayout) else None


def relabel(axes: Sequence[Axes], **labels: Any) -> None:
    """The user's own `LABELS` in place of ours. Among several panels, the title is the figure's."""
    check_options(labels, LABELS)
    for name, text in labels.items():
        if not isinstance(text, str | None):
            raise FitlineError(f"{name} must be text, not {text!r:.60}.")
    x, y, title = map(labels.get, LABELS)
    if len(axes) == 1:
        label(axes[0], x, y, title, width=90)
        return
    for ax in axes:
        label(ax, x if ax.get_xlabel() else None, y if ax.get_ylabel() else None, width=40)
    if title is not None:
        headline(axes[0].figure, title, 90)


def log_axis(ax: Axes, which: str) -> None:
    """Space "x" or "y" by logarithms, and label it with ordinary numbers."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_major_locator(PlainLogLocator())
    axis.set_major_formatter(lambda value, _: compact(value, max(axis.get_view_interval())))
    axis.set_minor_locator(NullLocator())


def write(ax: Axes, text: str, xy: tuple[float, float], **style: Any) -> Text:
    """`ax.annotate`, with literal text."""
    style.setdefault("fontsize", 9)
    return literal(ax.annotate(text, xy, **style))


def name_point(ax: Axes, name: str, point: Any, place: Any, leader: Any, **style: Any) -> None:
    """`place` is in fractions of the axes, and `leader` the style of any line from there to the point."""
    style |= {"textcoords": "axes fraction", "va": "center"}
    write(ax, shortened(name, 20), point, xytext=place, arrowprops=leader, **style)


def name_ticks(
    axis: Axis, positions: Any, names: Sequence[str], width: int = 30, lines: int = 1, **style: Any
) -> None:
    """Each name takes one or two `lines` of `width` characters."""
    width = room_for(names, width)
    short = (
        abridged(names, width)
        if lines == 1
        else [halved(one, width) for one in abridged(names, 2 * width - 4)]
    )
    axis.set_ticks(positions, short, **style)
    for text in axis.get_ticklabels():
        literal(text)


def name_levels(ax: Axes, levels: Sequence[str], room: int = 36) -> None:
    """A factor's levels at 0, 1, 2 ... across the axes, slanted if they pass `room` characters."""
    levels = abridged(levels, 20)
    crowded = (max(map(len, levels)) + 2) * len(levels) > room_for(levels, room)
    slant: dict[str, Any] = (
        {"rotation": 90, "ha": "center"} if len(levels) > 8 else {"rotation": 35, "ha": "right"}
    )
    name_ticks(ax.xaxis, np.arange(len(levels)), levels, 20, **(slant if crowded else {}))
    ax.set_xlim(-0.6, len(levels) - 0.4)


def show_dates(axis: Axis, most: int = 7) -> None:
    """Label an axis that counts days since 1970 with dates."""
    locator = AutoDateLocator(minticks=max(2, most // 2), maxticks=most + 2)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator, usetex=False))


def legend(ax: Axes, **style: Any) -> None:
    """A legend of all that has a label, even one that begins with an underscore.

    In our own figures it stands above the axes, unless it is anchored. `loc` serves in the user's.
    """
    named = [
        (artist, name)
        for artist in ax.get_children()
        if (name := str(artist.get_label() or "")) and not name.startswith(("_child", "_nolegend"))
        if not isinstance(artist, Axis)
    ]
    if named:
        style = {"fontsize": 9, "framealpha": 0.9, "edgecolor": "#DDDDDD", **style}
        whole = [name for _, name in named]
        names, layout = abridged(whole, room_for(whole, 44)), _layout(ax)
        raised = layout is not None and "bbox_to_anchor" not in style
        if raised:
            style["title_fontsize"] = style["fontsize"]
            style |= legend_above(ax, names, style["fontsize"], style.get("handlelength", 1.6))
        box = ax.legend([artist for artist, _ in named], ["-"] * len(named), **style)
        if layout and raised:
            layout.raised.append(box)
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set_text(name)
            literal(text)
        literal(box.get_title())


def outlined(width: float, colour: str = "white") -> dict[str, Any]:
    """The style of a line with an edge, which shows on any background."""
    return {"linewidth": width, "path_effects": [withStroke(linewidth=width + 1.4, foreground=colour)]}


def on_axis(ax: Axes, x: Any, y: Any) -> tuple[Any, Any]:
    """Coordinates for a log axis are given as their natural logarithms."""
    with np.errstate(over="ignore"):
        return np.exp(x) if ax.get_xscale() == "log" else x, np.exp(y) if ax.get_yscale() == "log" else y


def draw_cloud(
    ax: Axes,
    cloud: Cloud,
    name: str | None = None,
    colour: str = BLUE,
    marker: str = "o",
    size: float = 24,
    logs: bool = False,
) -> Any:
    """A mark for each point, or if they are many their density, in which even a single point shows.

    With `logs`, the cloud is placed by `on_axis`.
    """
    place = partial(on_axis, ax) if logs else lambda x, y: (x, y)
    x, y = place(cloud.x, cloud.y)
    if cloud.counts is None:
        crowding = max(1.0, cloud.size / 150) ** 0.4
        style: dict[str, Any] = {"alpha": max(0.35, 0.85 / crowding), "linewidths": 0, "marker": marker}
        return ax.scatter(
            x, y, size / crowding, color=colour, label=name, rasterized=cloud.size > 1000, **style
        )
    if name is not None:
        ax.scatter([], [], 40, color=colour, marker="s", linewidths=0, label=name)
    tone = np.array(to_rgb(colour))
    shades = LinearSegmentedColormap.from_list("density", [0.68 + 0.32 * tone, tone, 0.55 * tone])
    norm = LogNorm(1, max(2.0, cloud.counts.max()))
    grid = np.ma.masked_equal(cloud.grid().T, 0)
    if min(grid.shape) < 8:  # A constant has no width to shade.
        return ax.scatter(x, y, 12, cloud.counts, marker="s", cmap=shades, norm=norm, linewidths=0)
    mesh = ax.pcolormesh(
        *place(cloud.across.edges, cloud.up.edges), grid, cmap=shades, norm=norm, rasterized=True
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    return mesh
