"""The data with the model drawn through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fitline.data.batch import Array, Batch, Kind
from fitline.document import canvas, numbers
from fitline.document.canvas import BLUE, GREY, INK, MARKERS, VERMILION
from fitline.document.cloud import Cloud
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.inference.grid import ReferenceGrid
from fitline.resampling.holdout import held_out_blocks

_CURVE_POINTS = 240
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


def _clouds(fit: Model, across: Callable[[Batch, Block], Array]) -> list[Cloud]:
    """The response against something, for the training rows and then for any test rows."""

    def work(rows: Rows) -> list[Cloud]:
        blocks = [rows.block, *held_out_blocks(fit.estimate, rows.batch)]
        return [Cloud.of(across(rows.batch, block), block.response()) for block in blocks]

    return fit.fitted_rows("A plot of the fit").reduce(work, lambda a, b: list(map(Cloud.__add__, a, b)))


def profile_of(fit: Model) -> tuple[Scatter, str, Array] | None:
    """For a model of one number or date: its points, its name, and evenly spaced values for the curve.

    None if the model has other predictors, or is undefined somewhere between its points.
    """
    kinds = fit.design.terms.predictor_kinds
    if len(kinds) != 1 or fit.design.terms.factors or Kind.TEXT in kinds.values():
        return None
    ((name, kind),) = kinds.items()
    clouds = _clouds(fit, lambda batch, block: block.pick(Evaluator(batch, {}).column(name)[0]))
    x = np.linspace(*_ends(clouds), _CURVE_POINTS)
    if ReferenceGrid(fit, {}).rows({name: x})[1].size < _CURVE_POINTS:
        return None
    return Scatter(clouds, fit.caption(name), fit.caption(fit.response), kind is Kind.DATE), name, x


def _ends(clouds: Sequence[Cloud]) -> tuple[float, float]:
    return min(cloud.across.lowest for cloud in clouds), max(cloud.across.highest for cloud in clouds)


def predicted_against_actual(fit: Model) -> Scatter:
    predictor, response = fit.predictor, fit.caption(fit.response)
    return Scatter(
        _clouds(fit, lambda _, block: predictor.predict(block)),
        f"Predicted: {response}",
        f"Actual: {response}",
    )


def _title(fit: Model, most: int) -> str:
    if target := fit.estimate.target:
        return f"{fit.equation(4, most)}\n{target.capitalize()}"
    quality = f"R² = {numbers.share(fit.goodness.r_squared)}{'' if fit.goodness.centred else ' (uncentred)'}"
    if fit.holdout:
        quality += f" on the training rows, {numbers.share(fit.holdout.test.r_squared)} on the test rows"
    return f"{fit.equation(4, most)}\n{quality}{'' if fit.estimate.converged else ', not converged'}"


def draw_scatter(ax: Axes, scatter: Scatter, colours: Sequence[str] = (BLUE, VERMILION)) -> None:
    names = ["data"] if len(scatter.clouds) == 1 else ["training", "test"]
    for place, (cloud, name) in enumerate(zip(scatter.clouds, names, strict=True)):
        if place and cloud.counts is not None:
            _draw_some(ax, cloud, f"{name} ({_SOME} of {cloud.size:,} rows)", colours[place])
        else:
            shown = canvas.draw_cloud(
                ax, cloud, f"{name} ({cloud.size:,} rows)", colours[place], MARKERS[place], 24 + 14 * place
            )
            shown.set_zorder(4.5 if cloud.counts is None and cloud.size < _SOME else 2)
    canvas.label(ax, scatter.x_label, scatter.y_label)
    if scatter.dated:
        canvas.show_dates(ax.xaxis)


def _draw_some(ax: Axes, cloud: Cloud, name: str, colour: str) -> None:
    """A second density would hide the first, so a few of its points stand for it, evenly through its mass."""
    assert cloud.counts is not None
    random = np.random.default_rng(0)
    cells = np.searchsorted(
        cloud.counts.cumsum(), (np.arange(_SOME) + random.random(_SOME)) * cloud.size / _SOME
    )
    x = cloud.x[cells] + random.random(_SOME) * cloud.across.step
    y = cloud.y[cells] + random.random(_SOME) * cloud.up.step
    ax.scatter(
        x, y, 16, color=colour, marker=MARKERS[1], edgecolors="white", linewidths=0.3, label=name, zorder=2
    )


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


def fit_plot(fit: Model, ax: Any, level: float = 0.95) -> Figure:
    if (profile := profile_of(fit)) is None:
        return actual_plot(fit, ax)
    (scatter, name, x), bands = profile, {}
    # Under precision weights each row has a spread of its own, so no one prediction band is right.
    for kind in ["mean"] if fit.selection.has_precisions or fit.estimate.target else ["mean", "prediction"]:
        y, *ends = ReferenceGrid(fit, {}).predictions({name: x}, kind, level)
        if np.isfinite(ends[0]).any():
            bands[f"{100 * level:g}% {'confidence' if kind == 'mean' else kind}"] = ends
    figure, (ax,) = canvas.panels(ax)
    draw_scatter(ax, scatter)
    ax.plot(x, y, color=INK, label="fit", zorder=4, **canvas.outlined(1.8))
    # Points stand above the bands, but a density would hide them.
    layer = 1 if scatter.clouds[0].counts is None else 3
    for (label, ends), strength in zip(bands.items(), (0.4, 0.12), strict=False):
        ax.fill_between(x, *ends, color=GREY, alpha=strength, linewidth=0, label=label, zorder=layer)
    if len(bands) > 1:
        ax.plot(x, np.transpose(ends), "--", color=INK, linewidth=0.7, zorder=layer)
    canvas.label(ax, title=_title(fit, 6))
    canvas.legend(ax, loc=emptiest_corner(scatter))
    return figure


def actual_plot(fit: Model, ax: Any) -> Figure:
    scatter = predicted_against_actual(fit)
    figure, (ax,) = canvas.panels(ax, size=(6.4, 5.6))
    draw_scatter(ax, scatter)
    ends = _ends(scatter.clouds)
    ax.plot(ends, ends, color=INK, label="actual = predicted", zorder=4, **canvas.outlined(1.4))
    canvas.label(ax, title=_title(fit, 4), width=64)
    canvas.legend(ax, loc=emptiest_corner(scatter))
    return figure
