"""Small multiples: one panel for each group's fit."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitline.document import canvas, numbers
from fitline.errors import FitlineError, check_options, one_or_more
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.output.plots.fitted import Scatter, curve_of, draw_diagonal, predicted_against_actual, profile_of

_DEFAULT_PANELS, _MOST_PANELS = 25, 100
_CENTRED: dict[str, Any] = {"xycoords": "axes fraction", "ha": "center"}


def plot_groups(family: Family, keys: Sequence[Any] | None, shared: bool, ax: Any, **labels: Any) -> Figure:
    check_options(labels, ("groups", "shared", "ax", *canvas.LABELS))
    everyone, keys = range(len(family.labels)), None if keys is None else one_or_more("groups", keys)
    chosen = list(everyone[:_DEFAULT_PANELS] if keys is None else dict.fromkeys(map(family.place, keys)))
    if not 0 < len(chosen) <= _MOST_PANELS:
        raise FitlineError(f"A plot shows 1 to {_MOST_PANELS} groups, not {len(chosen):,}. Choose some.")
    fitted = [group for group in chosen if group not in family.reasons]
    members = dict(zip(fitted, family.members(fitted), strict=True))
    count = len(chosen)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    width = max(2.7 * columns + 0.6, 5.0)
    figure, axes = canvas.small_multiples(
        ax, count, columns, lambda rows: (width, max(2.3 * rows + 0.8, 3.6))
    )
    drawn: dict[int, Scatter] = {}
    for place, group in enumerate(chosen):
        canvas.literal(axes[place].set_title(canvas.shortened(family.name(group)), fontsize=10, pad=15))
        if group in members:
            drawn[place] = _draw(axes[place], members[group])
        else:
            axes[place].set_axis_off()
            text = canvas.wrapped(f"Not fitted. {family.reasons[group]}", 34, lines=7)
            canvas.write(axes[place], text, (0.5, 0.5), va="center", color="#555555", **_CENTRED)
    # Several responses have each their own units.
    shared = shared and len({(one.x_label, one.y_label) for one in drawn.values()}) == 1
    if shared:
        _share([axes[place] for place in drawn])
    named = len({one.y_label for one in drawn.values()}) > 1
    for place, scatter in drawn.items():
        lowest, leftmost = place + columns not in drawn, not place % columns or place - 1 not in drawn
        lowest, leftmost = lowest or named, leftmost or named
        canvas.label(axes[place], scatter.x_label * lowest, scatter.y_label * leftmost, width=28)
        if shared:
            axes[place].tick_params(labelbottom=lowest, labelleft=leftmost)
    if ax is None:
        title = family.shared.formula + numbers.some_of(count, len(everyone), "groups")
        canvas.headline(figure, title, int(10 * width))
    canvas.relabel(axes, **labels)
    return figure


def _draw(ax: Axes, fit: Model) -> Scatter:
    """Points and the curve through them, or without a curve, actual against predicted values."""
    caption, terms = f"R² {numbers.decimals(fit.goodness.r_squared)}, n = {fit.n:,}", fit.design.terms
    caption, profile = f"n = {fit.n:,}" if fit.estimate.target else caption, profile_of(fit, logs=True)
    scatter = profile[0] if profile else predicted_against_actual(fit)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    scatter.set_up(ax)
    canvas.draw_cloud(ax, scatter.clouds[0], size=16, logs=True)
    if profile is None:
        draw_diagonal(ax, scatter, linewidth=1.2)
    else:
        _, name, x = profile
        y, lower, upper = curve_of(fit, scatter, {name: x})
        ax.plot(x, y, color=canvas.INK, linewidth=1.5)
        # A band from a handful of rows can be vast, and must not set the scale.
        limits = ax.dataLim.frozen()
        ax.fill_between(x, lower, upper, color=canvas.GREY, alpha=0.3, linewidth=0)
        ax.dataLim.set(limits)
        if terms.intercept and len(fit.terms) == 2 and terms.variables[0].label in fit.ranges:
            caption = f"slope {numbers.number(fit.coef[1], 3)}, {caption}"
    if scatter.dated:
        ax.tick_params("x", labelrotation=45, labelsize=8)
    canvas.write(ax, canvas.shortened(caption, 44), (0.5, 1.02), va="bottom", fontsize=7.5, **_CENTRED)
    return scatter


def _share(axes: Sequence[Axes]) -> None:
    for ax in axes[1:]:
        ax.sharex(axes[0])
        ax.sharey(axes[0])
    for ax in axes[:1]:
        ax.autoscale()
