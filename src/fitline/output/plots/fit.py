"""`fit.plot`: the kinds of picture, and their options."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

from matplotlib.figure import Figure

from fitline.document import canvas
from fitline.errors import FitlineError, check_choice, suggestion
from fitline.fitting.model import Model
from fitline.output.plots.descent import descent_plot
from fitline.output.plots.examining import PLOTS
from fitline.output.plots.fitted import actual_plot, fit_plot


def plot(fit: Model, kind: str | None, ax: Any, **options: Any) -> Figure:
    charts = fit.charts()
    plots: dict[str, Callable[..., Figure]] = {name: _own([draw]) for name, draw in charts.items()}
    plots |= {"fit": fit_plot, "actual": actual_plot, "descent": descent_plot, **PLOTS}
    if kind is None and charts:
        plots[kind := "default"] = _own(list(dict.fromkeys(charts.values())))
    check_choice("The kind of plot", kind := kind or "fit", plots)
    known = list(signature(plots[kind]).parameters)[2:]
    for name in options.keys() - known:
        remedy = suggestion(name, known) if known else "Leave it out."
        raise FitlineError(f"The {kind} plot has no option {name!r}. {remedy}")
    return plots[kind](fit, ax, **options)


def _own(charts: Sequence[Callable[[Any], None]]) -> Callable[[Model, Any], Figure]:
    """The plot of some of an estimate's own charts, side by side."""

    def plot(fit: Model, ax: Any) -> Figure:
        figure, axes = canvas.panels(ax, 1, len(charts), (1.5 + 5 * len(charts), 4.6))
        for draw, panel in zip(charts, axes, strict=True):
            draw(panel)
        return figure

    return plot
