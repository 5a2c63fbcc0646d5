"""`fit.plot`: the kinds of picture, and their options."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.document import canvas
from fitline.errors import FitlineError, check_choice, suggestion
from fitline.fitting.model import Model
from fitline.output.plots.descent import descent_plot
from fitline.output.plots.event import event_plot
from fitline.output.plots.examining import PLOTS
from fitline.output.plots.fitted import actual_plot, fit_plot


def plot(fit: Model, kind: str | None, ax: Any, **options: Any) -> Figure:
    charts = fit.charts()
    plots: dict[str, Callable[..., Figure]] = {name: _own([draw]) for name, draw in charts.items()}
    plots |= {"fit": fit_plot, "actual": actual_plot, "descent": descent_plot, "event": event_plot, **PLOTS}
    if kind is None and charts:
        plots[kind := "default"] = _own(list(dict.fromkeys(charts.values())))
    check_choice("The kind of plot", kind := "fit" if kind is None else kind, plots)
    known = [*list(signature(plots[kind]).parameters)[2:], *canvas.LABELS]
    for name in options.keys() - known:
        raise FitlineError(f"The {kind} plot has no option {name!r}. {suggestion(name, known)}")
    labels = {name: options.pop(name) for name in canvas.LABELS if name in options}
    given = [one for one in np.ravel(np.array(ax, object)) if isinstance(one, Axes)]
    others = [one for mine in given[:1] for one in mine.figure.axes if one not in given]
    figure = plots[kind](fit, ax, **options)
    canvas.relabel([one for one in figure.axes if one not in others], **labels)
    return figure


def _own(charts: Sequence[Callable[[Any], None]]) -> Callable[[Model, Any], Figure]:
    """The plot of some of an estimate's own charts, side by side."""

    def plot(fit: Model, ax: Any) -> Figure:
        figure, axes = canvas.panels(ax, 1, len(charts), (1.5 + 5 * len(charts), 4.6))
        for draw, panel in zip(charts, axes, strict=True):
            draw(panel)
        return figure

    return plot
