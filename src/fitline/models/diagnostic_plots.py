"""The kinds of `fit.plot` that examine a fit."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.data.batch import Array
from fitline.data.names import match_name
from fitline.diagnostics import pictures
from fitline.diagnostics.influence import Points
from fitline.document import canvas, numbers
from fitline.errors import FitlineError
from fitline.inference.cloud import Cloud
from fitline.models.analysis import Analysable, check_count
from fitline.models.effects import MOST_LEVELS, Effects
from fitline.output.plots import diagnostics as drawing

_PURPOSE = "This plot"
_MOST_PANELS, _MOST_COEFFICIENTS, _MOST_LABELS = 12, 40, 20
# The mean of the square root of a standard normal's size.
_MEAN_ROOT = 2**0.25 * math.gamma(0.75) / math.sqrt(math.pi)

Names = str | Sequence[str] | None


def _mark(fit: Analysable, ax: Axes, positions: Array, x: Array, y: Array, key: Array, count: int) -> None:
    """Name the `count` rows with the largest `key`."""
    check_count("labels", count, 0, _MOST_LABELS)
    chosen = np.argsort(-key)[:count]
    chosen = chosen[~np.isnan(key[chosen])]
    names = fit.data(_PURPOSE).row_labels(positions[chosen])
    if names.dtype.kind == "M":
        names = np.datetime_as_string(names, "auto")
    drawing.draw_marks(ax, list(map(drawing.Mark, map(str, names), x[chosen].tolist(), y[chosen].tolist())))


def caption_of(fit: Analysable, name: str) -> str:
    return fit.table.captions.get(name, name) if fit.table else name


def _against_fitted(
    fit: Analysable, ax: Axes, cloud: int, height: Callable[[Points], Array], level: float, labels: int
) -> None:
    survey = fit.survey(_PURPOSE)
    sample, notable = survey.sample.points, survey.notable
    drawing.draw_scatter(
        ax, survey.clouds[cloud], pictures.smooth(sample.fitted, height(sample), sample.counts), level
    )
    _mark(fit, ax, notable.positions, notable.fitted, height(notable), np.abs(notable.standard), labels)
    canvas.label(ax, f"Fitted {fit.response}", width=50)


def residuals(fit: Analysable, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    _against_fitted(fit, panel, 0, lambda points: points.pearson, 0.0, labels)
    weighted = fit.selection.weights is not None and not fit.selection.frequency
    canvas.label(
        panel, y="Residual × √weight" if weighted else "Residual", title="Residuals against fitted values"
    )
    return figure


def scale_location(fit: Analysable, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    _against_fitted(fit, panel, 1, lambda points: np.sqrt(np.abs(points.standard)), _MEAN_ROOT, labels)
    canvas.label(panel, y="√|standardised residual|", title="Scale-location")
    return figure


def qq(fit: Analysable, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    found = pictures.quantiles(fit.survey(_PURPOSE))
    drawing.draw_quantiles(panel, found)
    _mark(fit, panel, found.positions, found.expected, found.observed, np.abs(found.observed), labels)
    canvas.label(panel, "Normal quantile", "Standardised residual", "Normal Q-Q, with a 95% band")
    return figure


def leverage(fit: Analysable, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    survey = fit.survey(_PURPOSE)
    notable = survey.notable
    drawing.draw_leverage(panel, survey.clouds[2], max(fit.solution.rank, 1))
    _mark(fit, panel, notable.positions, notable.leverages, notable.standard, notable.cooks, labels)
    canvas.legend(panel, loc="best", fontsize=8)
    hidden = f" (not shown: {numbers.count(survey.lone_rows, 'row')} at 1)" * bool(survey.lone_rows)
    canvas.label(panel, f"Leverage{hidden}", "Standardised residual", "Residuals against leverage")
    return figure


def diagnostics(fit: Analysable, ax: Any, *, labels: int = 3) -> Figure:
    figure, axes = canvas.panels(ax, 2, 2, (10.0, 7.4))
    for plot, panel in zip((residuals, qq, scale_location, leverage), axes, strict=True):
        plot(fit, panel, labels=labels)
    return figure


def _places(fit: Analysable, terms: Names, most: int) -> tuple[list[int], str]:
    """The coefficients to draw, and a remark if they are not all. A factor's name means its levels."""
    columns, kept = fit.design.columns, fit.solution.kept
    owners = ["" if column.term is None else fit.design.terms.terms[column.term].label for column in columns]
    if terms is None:
        places = [place for place, owner in enumerate(owners) if owner]
    else:
        places = []
        for name in [terms] if isinstance(terms, str) else terms:
            places += [place for place, owner in enumerate(owners) if owner == name] or [fit.place_of(name)]
    places = [place for place in places if kept[place]]
    if not places:
        raise FitlineError("There is no estimated slope to draw. Add a predictor, or name another term.")
    if len(places) <= most:
        return places, ""
    strongest = np.argsort(-np.abs(fit.t_values[places]), kind="stable")[:most]
    return [
        places[rank] for rank in sorted(strongest)
    ], f" (the {most} of {len(places):,} with the largest |t|)"


def coefficients(
    fit: Analysable, ax: Any, *, terms: Names = None, level: float = 0.95, standardised: bool = False
) -> Figure:
    places, remark = _places(fit, terms, _MOST_COEFFICIENTS)
    columns = fit.standardised_columns(level) if standardised else fit._coefficient_columns(level)
    rows = np.subtract(places, len(fit.coef) - len(columns["term"]))
    if rows.min() < 0:
        raise FitlineError("The intercept has no standardised value. Leave it out of terms.")
    values = [columns[name][rows] for name in ("estimate", "conf_low", "conf_high")]
    figure, (panel,) = canvas.panels(ax, size=(7.0, 1.5 + 0.27 * len(places)))
    drawing.draw_coefficients(panel, [fit.design.columns[place].label for place in places], *values)
    unit = "Standard deviations of" if standardised else "Change in"
    across = f"{unit} {fit.response}, for one {'standard deviation' if standardised else 'unit'} of the term"
    canvas.label(panel, across, title=f"Coefficients with {100 * level:g}% intervals{remark}")
    return figure


def _grid(ax: Any, count: int, title: str) -> tuple[Figure, list[Axes]]:
    if ax is not None:
        return canvas.panels(ax, 1, count)
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    figure, axes = canvas.panels(
        None, rows, columns, (max(6.4, 3.4 * columns), 4.4 if count == 1 else 2.8 * rows + 0.5)
    )
    for spare in axes[count:]:
        spare.remove()
    for panel in axes if count > 1 else ():
        panel.locator_params(nbins=5)
    canvas.literal(figure.suptitle(canvas.wrapped(title, max(70, 36 * columns)), fontsize=11))
    return figure, axes[:count]


def added_variable(fit: Analysable, ax: Any, *, terms: Names = None, labels: int = 2) -> Figure:
    survey = fit.survey(_PURPOSE)
    places, remark = _places(fit, terms, _MOST_PANELS)
    points = survey.sample.points
    sampled = f", on {len(points.positions):,} of the rows" * (len(points.positions) < fit.moments.tally.rows)
    figure, axes = _grid(ax, len(places), f"Added-variable plots{remark}{sampled}")
    for place, panel in zip(places, axes, strict=True):
        across, up = pictures.added_variable(survey, fit.solution, place)
        drawing.draw_added_variable(panel, Cloud.of(across, up), fit.coef[place])
        pull = np.abs(across * points.residuals) * points.weights / points.counts / points.freedom
        _mark(fit, panel, points.positions, across, up, pull, labels)
        name, slope = fit.design.columns[place].label, numbers.number(fit.coef[place], 4)
        canvas.label(panel, f"{name} | others", f"{fit.response} | others", f"slope {slope}", width=34)
    return figure


def effects(fit: Analysable, ax: Any, *, terms: Names = None, level: float = 0.95) -> Figure:
    sample, known = fit.survey(_PURPOSE).sample, list(fit.design.terms.predictor_kinds)
    names = known if terms is None else [terms] if isinstance(terms, str) else terms
    names = [match_name(name, known, "predictor") for name in names]
    if not names:
        raise FitlineError("There is no predictor whose effect could be drawn. Add one to the formula.")
    remark = f" (the first {_MOST_PANELS} of {len(names):,})" * (len(names) > _MOST_PANELS)
    held = ", others at their median or commonest level" * (len(known) > 1)
    figure, axes = _grid(
        ax, min(len(names), _MOST_PANELS), f"Effects with {100 * level:g}% intervals{remark}{held}"
    )
    found = Effects(fit, sample.batch, sample.points.counts, level)
    for name, panel in zip(names, axes, strict=False):
        caption = caption_of(fit, name)
        if found.is_factor(name):
            levels = found.levels(name)
            drawing.draw_levels(panel, levels, found.along(name, levels))
            caption += f" ({MOST_LEVELS} commonest levels)" * (
                len(fit.design.levels.get(name, ())) > MOST_LEVELS
            )
        else:
            values = found.span(name)
            drawing.draw_curves(panel, values, found.along(name, values), found.seen(name))
        canvas.label(panel, caption, caption_of(fit, found.response), width=34 if len(names) > 1 else 70)
        if ax is None and panel is not axes[0]:
            panel.sharey(axes[0])
    if ax is None:
        axes[0].autoscale(axis="y")
    return figure


PLOTS: dict[str, Callable[..., Figure]] = {
    "residuals": residuals,
    "qq": qq,
    "scale-location": scale_location,
    "leverage": leverage,
    "diagnostics": diagnostics,
    "coefficients": coefficients,
    "added-variable": added_variable,
    "effects": effects,
}
