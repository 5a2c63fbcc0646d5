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
from fitline.diagnostics.influence import RowInfluence
from fitline.diagnostics.survey import surveyed
from fitline.document import canvas, numbers
from fitline.document.canvas import BLUE, GREY, INK, VERMILION
from fitline.document.cloud import Cloud
from fitline.errors import FitlineError, check_whole, one_or_more
from fitline.fitting.model import Model
from fitline.formula.lookup import columns_named
from fitline.inference import effect_sizes
from fitline.output.plots.effects import MOST_LEVELS, PredictorEffects

_PURPOSE = "This plot"
_DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3))}
_MOST_PANELS, _MOST_COEFFICIENTS, _MOST_LABELS = 12, 40, 20
_LETTERS_AN_INCH = 6
"""Of a term's name, for each inch of the figure's width."""
# The mean of the square root of a standard normal's size.
_MEAN_ROOT = 2**0.25 * math.gamma(0.75) / math.sqrt(math.pi)

Names = str | Sequence[str] | None


def _mark(fit: Model, ax: Axes, positions: Array, x: Array, y: Array, key: Array, count: int) -> None:
    """Name the `count` rows with the largest `key`.

    Each name goes on the inner side of its point, and moves up or down out of an earlier one's way.
    """
    check_whole("labels", count, 0, _MOST_LABELS)
    chosen = np.argsort(-key)[:count]
    chosen = chosen[~np.isnan(key[chosen])]
    names = fit.data(_PURPOSE).row_labels(positions[chosen])
    if names.dtype.kind == "M":
        names = np.datetime_as_string(names, "auto")
    ax.scatter(x[chosen], y[chosen], 34, facecolors="none", edgecolors=INK, linewidths=0.8)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float]] = []
    for name, point in zip(names, zip(x[chosen], y[chosen], strict=True), strict=True):
        across, up = (point[0] - left) / (right - left), (point[1] - bottom) / (top - bottom)
        outwards = 0.065 if up > 0.5 else -0.065
        heights = (up + sign * step * outwards for step in range(15) for sign in (1, -1))
        free = (
            one
            for one in heights
            if (one == up or 0.03 < one < 0.97)
            and not any(abs(across - a) < 0.2 and abs(one - b) < 0.06 for a, b in taken)
        )
        height = next(free, up)
        taken.append((across, height))
        side, moved = -1 if across > 0.5 else 1, height != up
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0} if moved else None
        place = (across + side * (0.05 if moved else 0.02), height)
        canvas.name_point(ax, str(name), point, place, leader, ha="left" if side > 0 else "right", color=INK)


def _against_fitted(
    fit: Model, ax: Axes, cloud: int, height: Callable[[RowInfluence], Array], level: float, labels: int
) -> None:
    survey = surveyed(fit, _PURPOSE)
    sample, notable = survey.sample.points, survey.notable
    canvas.draw_cloud(ax, survey.clouds[cloud])
    ax.axhline(level, **_DASHED)
    ax.plot(*pictures.smooth(sample.fitted, height(sample), sample.counts), color=VERMILION, linewidth=1.6)
    _mark(fit, ax, notable.positions, notable.fitted, height(notable), np.abs(notable.standard), labels)
    canvas.label(ax, f"Fitted {fit.response}", width=50)


def residuals(fit: Model, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    _against_fitted(fit, panel, 0, lambda points: points.pearson, 0.0, labels)
    weighted = fit.selection.has_precisions
    canvas.label(
        panel, y="Residual × √weight" if weighted else "Residual", title="Residuals against fitted values"
    )
    return figure


def scale_location(fit: Model, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    _against_fitted(fit, panel, 1, lambda points: np.sqrt(np.abs(points.standard)), _MEAN_ROOT, labels)
    canvas.label(panel, y="√|standardised residual|", title="Scale-location")
    return figure


def qq(fit: Model, ax: Any, *, labels: int = 3) -> Figure:
    figure, (panel,) = canvas.panels(ax)
    found = pictures.quantiles(surveyed(fit, _PURPOSE))
    panel.fill_between(found.expected, found.low, found.high, color=GREY, alpha=0.18, linewidth=0)
    panel.axline((0, 0), slope=1, **_DASHED)
    canvas.draw_cloud(panel, Cloud.of(found.expected, found.observed))
    _mark(fit, panel, found.positions, found.expected, found.observed, np.abs(found.observed), labels)
    canvas.label(panel, "Normal quantile", "Standardised residual", "Normal Q-Q, with a 95% band")
    return figure


def _draw_leverage(ax: Axes, cloud: Cloud, rank: int) -> None:
    """Standardised residuals against leverage, with the contours of Cook's distance that come into view."""
    canvas.draw_cloud(ax, cloud)
    ax.axhline(0, **_DASHED)
    limit = 1.15 * max(2.0, -cloud.up.lowest, cloud.up.highest)
    right = min(1.0, 1.08 * cloud.across.highest) or 1.0
    ax.set(xlim=(0, right), ylim=(-limit, limit))
    leverages = np.linspace(right / 200, right * 0.999, 200)
    in_view = limit**2 * right / (rank * (1 - right * 0.999))
    # Only the distances at which the influence check objects: a smaller one would accuse harmless rows.
    distances = [distance for distance in (0.5, 1.0) if distance < in_view]
    if not distances:
        ax.plot([], [], " ", label="Cook's distance is below 0.5 throughout")
    for distance, dashes in zip(distances, ((0, (2, 2)), (0, (6, 2))), strict=False):
        contour = np.sqrt(distance * rank * (1 - leverages) / leverages)
        style: dict[str, Any] = _DASHED | {"color": VERMILION, "linestyle": dashes}
        ax.plot(leverages, contour, label=f"Cook's distance {distance:g}", **style)
        ax.plot(leverages, -contour, **style)


def leverage(fit: Model, ax: Any, *, labels: int = 3) -> Figure:
    rank = fit.least_squares("plot of leverage")[1].rank
    figure, (panel,) = canvas.panels(ax)
    survey = surveyed(fit, _PURPOSE)
    notable = survey.notable
    _draw_leverage(panel, survey.clouds[2], max(rank, 1))
    _mark(fit, panel, notable.positions, notable.leverages, notable.standard, notable.cooks, labels)
    canvas.legend(panel)
    hidden = f" (not shown: {numbers.count(survey.leverage_one_rows, 'row')} at 1)" * bool(
        survey.leverage_one_rows
    )
    canvas.label(panel, f"Leverage{hidden}", "Standardised residual", "Residuals against leverage")
    return figure


def diagnostics(fit: Model, ax: Any, *, labels: int = 3) -> Figure:
    plots = [residuals, qq, scale_location, *[leverage] * fit.estimate.is_least_squares]
    figure, axes = (
        canvas.panels(ax, 2, 2, (10.0, 7.4)) if len(plots) == 4 else canvas.panels(ax, 1, 3, (13.0, 4.0))
    )
    for plot, panel in zip(plots, axes, strict=True):
        plot(fit, panel, labels=labels)
    return figure


def _places(fit: Model, terms: Names, most: int) -> tuple[list[int], str]:
    """The coefficients to draw, and a remark if they are not all. A factor's name means its levels."""
    if terms is None:
        places = [place for place in fit.estimate.in_model.tolist() if fit.design.slots[place]]
    else:
        places = [at for name in one_or_more("terms", terms) for at in columns_named(fit.design, name)]
    places = [place for place in places if not np.isnan(fit.coef[place])]
    if not places:
        raise FitlineError("There is no estimated slope to draw. Add a predictor, or name another term.")
    if len(places) <= most:
        return places, ""
    sizes, name = (fit.coefficients()["statistic"], "|t|") if fit.covariance else (fit.coef, "size")
    strongest = sorted(np.argsort(-np.abs(sizes[places]), kind="stable")[:most])
    return [places[rank] for rank in strongest], f" (the {most} of {len(places):,} with the largest {name})"


def _with_intervals(fit: Model, level: float) -> str:
    return f" with {100 * level:g}% intervals" if fit.covariance else ""


def line_height(names: Sequence[str], width: float) -> float:
    """The inches that a coefficient needs in a figure so wide. Long names take two lines."""
    return 0.34 if max(map(len, names)) > _LETTERS_AN_INCH * width else 0.24


def coefficients(
    fit: Model, ax: Any, *, terms: Names = None, level: float = 0.95, standardised: bool = False
) -> Figure:
    places, remark = _places(fit, terms, _MOST_COEFFICIENTS)
    columns = effect_sizes.standardised(fit, level) if standardised else fit.coefficients(level)
    rows = np.subtract(places, len(fit.coef) - len(columns["term"]))
    if rows.min() < 0:
        raise FitlineError("The intercept has no standardised value. Leave it out of terms.")
    shown = ("estimate", "conf_low", "conf_high")
    estimates, lower, upper = (columns.get(name, columns["estimate"])[rows] for name in shown)
    names = [fit.design.columns[place].label for place in places]
    figure, (panel,) = canvas.panels(ax, size=(7.0, 1.5 + line_height(names, 7.0) * len(places)))
    lines = np.arange(len(places))
    panel.axvline(0, **_DASHED)
    panel.hlines(lines, lower, upper, color=BLUE, linewidth=1.8)
    clear = (lower > 0) | (upper < 0)
    panel.scatter(estimates, lines, 32, np.where(clear, BLUE, "white").tolist(), edgecolors=BLUE, zorder=3)
    width, height = figure.get_size_inches()
    canvas.name_ticks(
        panel.yaxis, lines, names, int(_LETTERS_AN_INCH * width), 1 + (height > 0.34 * len(places))
    )
    panel.set_ylim(len(places) - 0.4, -0.6)
    unit = "Standard deviations of" if standardised else "Change in"
    across = f"{unit} {fit.response}, for one {'standard deviation' if standardised else 'unit'} of the term"
    canvas.label(panel, across, title=f"Coefficients{_with_intervals(fit, level)}{remark}")
    return figure


def _grid(ax: Any, count: int, title: str) -> tuple[Figure, list[Axes]]:
    if ax is not None:
        return canvas.panels(ax, 1, count)
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    figure, axes = canvas.small_multiples(
        None, count, columns, lambda rows: (max(6.4, 3.4 * columns), 4.4 if count == 1 else 2.8 * rows + 0.5)
    )
    for panel in axes if count > 1 else ():
        panel.locator_params(nbins=5)
    canvas.headline(figure, title, max(70, 36 * columns), size=11)
    return figure, axes


def added_variable(fit: Model, ax: Any, *, terms: Names = None, labels: int = 2) -> Figure:
    solution, survey = fit.least_squares("added-variable plot")[1], surveyed(fit, _PURPOSE)
    places, remark = _places(fit, terms, _MOST_PANELS)
    points = survey.sample.points
    sampled = f", on {len(points.positions):,} of the rows" * (
        len(points.positions) < fit.estimate.tally.rows
    )
    figure, axes = _grid(ax, len(places), f"Added-variable plots{remark}{sampled}")
    for place, panel in zip(places, axes, strict=True):
        across, up = pictures.added_variable(survey, solution, place)
        canvas.draw_cloud(panel, cloud := Cloud.of(across, up), size=16)
        ends = np.array([cloud.across.lowest, cloud.across.highest])
        panel.plot(ends, fit.coef[place] * ends, color=VERMILION, linewidth=1.6)
        influence = np.abs(across * points.residuals) * points.weights / points.counts / points.freedom
        _mark(fit, panel, points.positions, across, up, influence, labels)
        name, slope = fit.design.columns[place].label, numbers.number(fit.coef[place], 4)
        canvas.label(panel, f"{name} | others", f"{fit.response} | others", f"slope {slope}", width=34)
    return figure


def effects(fit: Model, ax: Any, *, terms: Names = None, level: float = 0.95) -> Figure:
    sample, known = surveyed(fit, _PURPOSE).sample, list(fit.design.terms.slope_kinds)
    names = known if terms is None else one_or_more("terms", terms)
    names = [match_name(name, known, "predictor") for name in names]
    if not names:
        raise FitlineError("The fitted model has no predictor whose effect could be drawn.")
    remark = f" (the first {_MOST_PANELS} of {len(names):,})" * (len(names) > _MOST_PANELS)
    held = ", others at their median or commonest level" * (len(known) > 1)
    intervals = "" if fit.design.terms.absorbed else _with_intervals(fit, level)
    figure, axes = _grid(ax, min(len(names), _MOST_PANELS), f"Effects{intervals}{remark}{held}")
    found = PredictorEffects(fit, sample.batch, sample.points.counts, level)
    for name, panel in zip(names, axes, strict=False):
        found.draw(panel, name)
        cut = len(fit.design.levels.get(name, ())) > MOST_LEVELS
        caption = fit.caption(name) + f" ({MOST_LEVELS} commonest levels)" * cut
        canvas.label(panel, caption, fit.caption(found.response), width=34 if len(names) > 1 else 70)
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
