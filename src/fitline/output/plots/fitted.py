"""The data with the model drawn through it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.data.batch import Array, Batch, Kind
from fitline.document import canvas, numbers
from fitline.document.canvas import BLUE, GREY, INK, MARKERS, PALETTE, VERMILION
from fitline.document.cloud import Cloud
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.fitting.prediction import worked_weight
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.inference.grid import ReferenceGrid, Varied
from fitline.inference.scales import is_logged, response_rate
from fitline.inference.settings import Settings, crossed, curves_of, group_places
from fitline.resampling.holdout import held_out_blocks

Pick = Callable[[Rows], Block] | None
"""Some of the fitted rows, in the place of them all."""

_CURVE_POINTS = 240
_OVER_A_DENSITY: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3, "zorder": 2}
_SOME = 400
"""So few points can stand above the lines without hiding them."""


@dataclass(frozen=True)
class Scatter:
    """The training points, and the test points if rows were held out."""

    clouds: Sequence[Cloud]
    x_label: str
    y_label: str
    dated: bool = False
    """Whether x is in days since 1970."""
    log_axes: str = ""
    """Which of x and y the clouds hold the natural logarithms of."""

    def set_up(self, ax: Axes) -> None:
        for which in self.log_axes:
            canvas.log_axis(ax, which)
        if self.dated:
            canvas.show_dates(ax.xaxis)


def _response(fit: Model, logs: bool = True) -> tuple[str, float]:
    """The response's caption, and if it is to have a log axis, what makes it a natural logarithm."""
    rate = response_rate(fit.design.terms) * logs
    return fit.caption(fit.design.terms.response.columns[0] if rate else fit.response), rate


def _clouds(
    fit: Model, across: Callable[[Batch, Block], Array], rate: float, groups: Settings, pick: Pick = None
) -> list[Cloud]:
    """The response against something: a cloud for each group's training rows, and then for any test rows."""
    count = math.prod(map(len, groups.values()))

    def clouds(batch: Batch, block: Block) -> list[Cloud]:
        x, y = across(batch, block), block.with_offset(block.response()) * (rate or 1.0)
        if not groups:
            return [Cloud.of(x, y)]
        codes = group_places(fit, batch, block, groups)
        return [Cloud.of(x[codes == group], y[codes == group]) for group in range(count)]

    def work(rows: Rows) -> list[Cloud]:
        blocks = [pick(rows)] if pick else [rows.block, *held_out_blocks(fit.estimate, rows.batch)]
        return [cloud for block in blocks for cloud in clouds(rows.batch, block)]

    return fit.fitted_rows("A plot of the fit").reduce(work, lambda a, b: list(map(Cloud.__add__, a, b)))


def _scatter(fit: Model, name: str, logs: bool, groups: Settings, pick: Pick = None) -> Scatter:
    (caption, rate), logged = _response(fit, logs), logs and is_logged(fit.design.terms, name)

    def across(batch: Batch, block: Block) -> Array:
        values = block.pick(Evaluator(batch, {}).column(name)[0])
        return np.log(values) if logged else values

    dated, axes = fit.design.terms.slope_kinds[name] is Kind.DATE, "x" * logged + "y" * bool(rate)
    return Scatter(_clouds(fit, across, rate, groups, pick), fit.caption(name), caption, dated, axes)


def _steps(scatter: Scatter, clouds: Sequence[Cloud]) -> Array:
    steps = np.linspace(*_ends(clouds), _CURVE_POINTS)
    return np.exp(steps) if "x" in scatter.log_axes else steps


def curve_of(fit: Model, scatter: Scatter, varied: Varied, kind: str = "mean", level: float = 0.95) -> Array:
    """The line and the ends of its band, in the units of the scatter's axis."""
    heights = ReferenceGrid(fit, {}).predictions(varied, kind, level)
    with np.errstate(over="ignore"):
        return np.exp(_response(fit)[1] * heights) if "y" in scatter.log_axes else heights


def profile_of(fit: Model, logs: bool = False) -> tuple[Scatter, str, Array] | None:
    """For a model of one number or date: its points, its name, and evenly spaced values for the curve.

    None if the model has other predictors, or is undefined somewhere between its points.
    """
    if (found := curves_of(fit)) is None or found[1]:
        return None
    scatter = _scatter(fit, name := found[0], logs, {})
    x = _steps(scatter, scatter.clouds)
    if ReferenceGrid(fit, {}).rows({name: x})[1].size < _CURVE_POINTS:
        return None
    return scatter, name, x


def _ends(clouds: Sequence[Cloud]) -> tuple[float, float]:
    return min(cloud.across.lowest for cloud in clouds), max(cloud.across.highest for cloud in clouds)


def predicted_against_actual(fit: Model, pick: Pick = None) -> Scatter:
    predictor, (response, rate) = fit.predictor, _response(fit)
    clouds = _clouds(fit, lambda _, block: predictor.predict(block) * (rate or 1.0), rate, {}, pick)
    return Scatter(clouds, f"Predicted: {response}", f"Actual: {response}", log_axes="xy" * bool(rate))


def draw_diagonal(ax: Axes, scatter: Scatter, **style: Any) -> None:
    ends = np.array(_ends(scatter.clouds))
    ax.plot(*canvas.on_axis(ax, ends, ends), color=INK, marker="_" * int(ends[0] == ends[1]), **style)


def _title(fit: Model, most: int) -> str:
    """The equation with at most so many terms, or with none the formula."""
    heading = fit.equation(4, most) if most else fit.formula
    if target := fit.estimate.target:
        return f"{heading}\n{target.capitalize()}"
    if fit.estimate.reweights:
        return f"{heading}\n{fit.estimate.title}, scale {numbers.brief(fit.goodness.sigma)}"
    quality = f"R² = {numbers.share(fit.goodness.r_squared)}{'' if fit.goodness.centred else ' (uncentred)'}"
    if fit.holdout:
        quality += f" on the training rows, {numbers.share(fit.holdout.test.r_squared)} on the test rows"
    return f"{heading}\n{quality}{'' if fit.estimate.converged else ', not converged'}"


def draw_scatter(ax: Axes, scatter: Scatter, colours: Sequence[str] = (BLUE, VERMILION)) -> None:
    names = ["data"] if len(scatter.clouds) == 1 else ["training", "test"]
    scatter.set_up(ax)
    for place, (cloud, name) in enumerate(zip(scatter.clouds, names, strict=True)):
        colour, marker = colours[place], MARKERS[place]
        if place and cloud.counts is not None:
            label = f"{name} ({_SOME} of {cloud.size:,} rows)"
            ax.scatter(*_some(ax, cloud), 16, color=colour, label=label, marker=marker, **_OVER_A_DENSITY)
        else:
            label = f"{name} ({cloud.size:,} rows)"
            shown = canvas.draw_cloud(ax, cloud, label, colour, marker, 24 + 14 * place, logs=True)
            shown.set_zorder(4.5 if cloud.counts is None and cloud.size < _SOME else 2)
    canvas.label(ax, scatter.x_label, scatter.y_label)


def _some(ax: Axes, cloud: Cloud) -> tuple[Array, Array]:
    """A second density would hide the first, so a few of its points stand for it, evenly through its mass."""
    if cloud.counts is None:
        return canvas.on_axis(ax, cloud.x, cloud.y)
    random = np.random.default_rng(0)
    cells = np.searchsorted(
        cloud.counts.cumsum(), (np.arange(_SOME) + random.random(_SOME)) * cloud.size / _SOME
    )
    x = cloud.x[cells] + random.random(_SOME) * cloud.across.step
    return canvas.on_axis(ax, x, cloud.y[cells] + random.random(_SOME) * cloud.up.step)


def emptiest_corner(scatter: Scatter) -> str:
    """For the legend. matplotlib's own search does not see a density."""
    cloud = scatter.clouds[0]
    if cloud.counts is None:
        return "best"
    filled = cloud.grid() > 0
    across, up = max(1, filled.shape[0] * 2 // 5), max(1, filled.shape[1] // 4)
    corners = {
        "upper left": filled[:across, -up:],
        "upper right": filled[-across:, -up:],
        "lower right": filled[-across:, :up],
        "lower left": filled[:across, :up],
    }
    return min(corners, key=lambda corner: corners[corner].sum())


def _least_squares(fit: Model) -> Model:
    """For its line alone."""
    return Model(replace(fit.estimate, predictor=fit.estimate.plain_solution.predictor))


def _set_aside(rows: Rows) -> Block:
    return rows.block.only(rows.block.places[rows.set_aside])


def _ring_outliers(ax: Axes, outliers: Scatter) -> None:
    if (cloud := outliers.clouds[0]).size:
        style: dict[str, Any] = {"facecolors": "none", "edgecolors": VERMILION, "zorder": 5}
        ax.scatter(*_some(ax, cloud), 90, label=f"set aside ({numbers.count(cloud.size, 'row')})", **style)


def fit_plot(fit: Model, ax: Any, level: float = 0.95) -> Figure:
    if (found := curves_of(fit)) and found[1]:
        return _grouped_plot(fit, ax, *found, level)
    if (profile := profile_of(fit, logs=True)) is None:
        return actual_plot(fit, ax)
    (scatter, name, x), bands = profile, {}
    # Under precision weights each row has a spread of its own, so no one band is right unless x decides it.
    own_spreads = fit.selection.has_precisions and not worked_weight(fit)
    for kind in ["mean"] if own_spreads or fit.estimate.target else ["mean", "prediction"]:
        y, *ends = curve_of(fit, scatter, {name: x}, kind, level)
        if np.isfinite(ends[0]).any():
            bands[f"{100 * level:g}% {'confidence' if kind == 'mean' else kind}"] = ends
    figure, (ax,) = canvas.panels(ax)
    draw_scatter(ax, scatter)
    ax.plot(x, y, color=INK, label="fit", zorder=4, **canvas.outlined(1.8))
    if fit.estimate.reweights:
        plain = curve_of(_least_squares(fit), scatter, {name: x})[0]
        ax.plot(x, plain, "-.", color=VERMILION, label="least squares", zorder=3.5)
        _ring_outliers(ax, _scatter(fit, name, True, {}, _set_aside))
    # Points stand above the bands, but a density would hide them.
    layer = 1 if scatter.clouds[0].counts is None else 3
    for (label, ends), strength in zip(bands.items(), (0.4, 0.12), strict=False):
        ax.fill_between(x, *ends, color=GREY, alpha=strength, linewidth=0, label=label, zorder=layer)
    if len(bands) > 1:
        ax.plot(x, np.transpose(ends), "--", color=INK, linewidth=0.7, zorder=layer)
    canvas.label(ax, title=_title(fit, 6))
    canvas.legend(ax, loc=emptiest_corner(scatter))
    return figure


def _grouped_plot(fit: Model, ax: Any, name: str, groups: Settings, level: float) -> Figure:
    """Each group's points, with its line and confidence band over the span that they cover."""
    scatter, cells = _scatter(fit, name, True, groups), crossed(fit, groups)
    figure, (ax,) = canvas.panels(ax)
    scatter.set_up(ax)
    count = len(next(iter(cells.values())))
    plain = _least_squares(fit) if fit.estimate.reweights else None
    for group, (colour, marker) in enumerate(zip(PALETTE[:count], MARKERS, strict=False)):
        if not (clouds := scatter.clouds[group::count])[0].size:
            continue
        for cloud, face in zip(clouds, (colour, "none"), strict=False):
            x, y = _some(ax, cloud)
            crowding = max(1.0, len(x) * count / 150) ** 0.4
            marks = ax.scatter(
                x, y, 24 / crowding, marker=marker, facecolors=face, edgecolors=colour, linewidths=0.7
            )
            marks.set(alpha=max(0.3, 0.8 / crowding), rasterized=len(x) > 1000)
        x = _steps(scatter, clouds)
        varied: Varied = {name: x, **{factor: [own[group]] * len(x) for factor, own in cells.items()}}
        y, *ends = curve_of(fit, scatter, varied, "mean", level)
        ax.fill_between(x, *ends, color=colour, alpha=0.15, linewidth=0)
        label = ", ".join(str(own[group]) for own in cells.values())
        style: dict[str, Any] = {"marker": marker, "markersize": 5, "markevery": [], **canvas.outlined(1.8)}
        ax.plot(x, y, color=colour, label=label, zorder=4, **style)
        if plain:
            ax.plot(x, curve_of(plain, scatter, varied)[0], "-.", color=colour, linewidth=1)
    if plain:
        _ring_outliers(ax, _scatter(fit, name, True, {}, _set_aside))
    remarks = ["Hollow marks are test rows"] * (len(scatter.clouds) > count)
    remarks += [f"{_SOME} points stand for a large group"] * any(c.counts is not None for c in scatter.clouds)
    remarks += ["Broken lines are least squares"] * bool(plain)
    canvas.label(ax, scatter.x_label, scatter.y_label, "\n".join([_title(fit, 0), *remarks]))
    canvas.legend(ax, title=canvas.shortened(", ".join(map(fit.caption, groups)), 40))
    return figure


def actual_plot(fit: Model, ax: Any) -> Figure:
    scatter = predicted_against_actual(fit)
    figure, (ax,) = canvas.panels(ax, size=(6.4, 5.6))
    draw_scatter(ax, scatter)
    if fit.estimate.reweights:
        _ring_outliers(ax, predicted_against_actual(fit, _set_aside))
    draw_diagonal(ax, scatter, label="actual = predicted", zorder=4, **canvas.outlined(1.4))
    canvas.label(ax, title=_title(fit, 4), width=64)
    canvas.legend(ax, loc=emptiest_corner(scatter))
    return figure
