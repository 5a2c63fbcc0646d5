"""Small multiples: one panel for each group's fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitline.data.batch import Array
from fitline.document import canvas, numbers
from fitline.errors import FitlineError
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.inference.grid import ReferenceGrid
from fitline.output.plots.fit import predicted_against_actual, profile_of
from fitline.output.plots.fitted import Band, Scatter

_DEFAULT_PANELS, _MOST_PANELS = 25, 100


@dataclass(frozen=True)
class Picture:
    """Points and the curve through them, or without a curve, actual against predicted values."""

    scatter: Scatter
    caption: str
    curve: tuple[Array, Array] | None = None
    band: Band | None = None


def plot_groups(family: Family, keys: Sequence[Any] | None, shared: bool, ax: Any) -> Figure:
    everyone, keys = range(len(family.labels)), [keys] if isinstance(keys, str | int | float) else keys
    chosen = list(everyone[:_DEFAULT_PANELS] if keys is None else dict.fromkeys(map(family.place, keys)))
    if not 0 < len(chosen) <= _MOST_PANELS:
        raise FitlineError(f"A plot shows 1 to {_MOST_PANELS} groups, not {len(chosen):,}. Choose some.")
    fitted = [group for group in chosen if group not in family.reasons]
    pictures = dict(zip(fitted, map(_picture, family.members(fitted)), strict=True))
    panels = [(family.name(group), pictures.get(group) or family.reasons[group]) for group in chosen]
    part = f" ({len(chosen)} of {len(everyone):,} groups)" if len(chosen) < len(everyone) else ""
    return _small_multiples(panels, family.shared.formula + part, shared, ax)


def _picture(fit: Model) -> Picture:
    quality, terms = f"R² {numbers.decimals(fit.goodness.r_squared)}, n = {fit.n:,}", fit.design.terms
    if (profile := profile_of(fit)) is None:
        return Picture(predicted_against_actual(fit), quality)
    scatter, varied = profile
    y, lower, upper = ReferenceGrid(fit, {}).predictions(varied)
    if terms.intercept and len(fit.terms) == 2 and terms.variables[0].label in fit.ranges:
        quality = f"slope {numbers.number(fit.coef[1], 3)}, {quality}"
    return Picture(scatter, quality, (next(iter(varied.values())), y), Band("95% confidence", lower, upper))


def _small_multiples(
    groups: Sequence[tuple[str, Picture | str]], title: str, shared: bool, ax: Any
) -> Figure:
    """Each group is its name, and its picture or the reason why it has none."""
    count = len(groups)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    size = (max(2.7 * columns + 0.6, 5.0), max(2.3 * rows + 0.8, 3.6))
    figure, axes = canvas.panels(ax, rows, columns, size)
    for spare in axes[count:]:
        spare.remove()
    drawn: dict[int, Scatter] = {}
    for place, (name, picture) in enumerate(groups):
        canvas.literal(axes[place].set_title(canvas.shortened(name), fontsize=10, pad=15))
        if isinstance(picture, str):
            _explain(axes[place], picture)
        else:
            _draw(axes[place], picture)
            drawn[place] = picture.scatter
    if shared:
        _share([axes[place] for place in drawn])
    for place, scatter in drawn.items():
        lowest, leftmost = place + columns not in drawn, not place % columns or place - 1 not in drawn
        canvas.label(axes[place], scatter.x_label * lowest, scatter.y_label * leftmost, width=28)
        if shared:
            axes[place].tick_params(labelbottom=lowest, labelleft=leftmost)
    if ax is None:
        canvas.literal(figure.suptitle(canvas.wrapped(title, int(10 * size[0])), fontsize=12))
    return figure


def _draw(ax: Axes, picture: Picture) -> None:
    cloud = picture.scatter.clouds[0]
    canvas.draw_cloud(ax, cloud, size=16)
    if picture.curve is None:
        ends = (cloud.across.lowest, cloud.across.highest)
        ax.plot(ends, ends, color=canvas.INK, linewidth=1.2, marker="_" * (ends[0] == ends[1]))
    else:
        ax.plot(*picture.curve, color=canvas.INK, linewidth=1.5)
        if band := picture.band:
            # A band from a handful of rows can be vast, and must not set the scale.
            limits = ax.dataLim.frozen()
            ax.fill_between(
                picture.curve[0], band.lower, band.upper, color=canvas.GREY, alpha=0.3, linewidth=0
            )
            ax.dataLim.set(limits)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if picture.scatter.dated:
        canvas.show_dates(ax.xaxis)
        ax.tick_params("x", labelrotation=45, labelsize=8)
    caption = canvas.shortened(picture.caption, 44)
    canvas.write(ax, caption, (0.5, 1.02), xycoords="axes fraction", ha="center", va="bottom", fontsize=7.5)


def _explain(ax: Axes, reason: str) -> None:
    ax.set_axis_off()
    text = canvas.wrapped(f"Not fitted. {reason}", 34, lines=7)
    canvas.write(ax, text, (0.5, 0.5), xycoords="axes fraction", ha="center", va="center", color="#555555")


def _share(axes: Sequence[Axes]) -> None:
    for ax in axes[1:]:
        ax.sharex(axes[0])
        ax.sharey(axes[0])
    for ax in axes[:1]:
        ax.autoscale()
