"""`fit.plot`: gathering what each picture of a fit shows."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fitline.data.batch import Array, Batch, Kind
from fitline.document import numbers
from fitline.errors import FitlineError, RowError, check_choice, suggestion
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.formula.syntax import Node
from fitline.inference.cloud import Cloud
from fitline.inference.rows import Rows
from fitline.inference.split import held_out, response_of
from fitline.models.diagnostic_plots import PLOTS, caption_of
from fitline.models.fit import Fit
from fitline.output.plots.descent import Landscape, descent_plot
from fitline.output.plots.fitted import Band, Scatter, actual_plot, curve_plot
from fitline.solvers.gradient import Bowl

_CURVE_POINTS = 240


def plot(fit: Fit, kind: str, ax: Any, **options: Any) -> Figure:
    plots: dict[str, Callable[..., Figure]] = {"fit": _fit, "actual": _actual, "descent": _descent}
    plots |= PLOTS
    check_choice("The kind of plot", kind, plots)
    known = list(signature(plots[kind]).parameters)[2:]
    for name in options.keys() - known:
        remedy = suggestion(name, known) if known else "Leave it out."
        raise FitlineError(f"The {kind} plot has no option {name!r}. {remedy}")
    return plots[kind](fit, ax, **options)


@dataclass(frozen=True)
class Profile:
    """A model of one number or date: its points, and evenly spaced rows across them to draw its curve on."""

    scatter: Scatter
    x: Array
    batch: Batch
    block: Block


def profile_of(fit: Fit) -> Profile | None:
    """None if the model has other predictors, or is undefined somewhere between its points."""
    terms = fit.design.terms
    if len(terms.predictor_kinds) != 1 or terms.factors or Kind.TEXT in terms.predictor_kinds.values():
        return None
    ((name, kind),) = terms.predictor_kinds.items()
    clouds = _clouds(fit, lambda batch, block: block.pick(Evaluator(batch, {}).value(Node("name", name))[0]))
    span = sum((cloud.across for cloud in clouds[1:]), clouds[0].across)
    x = np.linspace(span.lowest, span.highest, _CURVE_POINTS)
    batch = Batch(0, len(x), {name: x})
    try:
        block = fit.design.block(batch, None, fit.solution.precise or fit.line.precise, response=False)
    except RowError:
        return None
    return Profile(
        Scatter(clouds, caption_of(fit, name), caption_of(fit, fit.response), kind is Kind.DATE),
        x,
        batch,
        block,
    )


def _clouds(fit: Fit, across: Callable[[Batch, Block], Array]) -> list[Cloud]:
    """The response against something, for the training rows and then for any test rows."""
    design, selection, precise = fit.design, fit.selection, fit.line.precise

    def work(rows: Rows) -> list[Cloud]:
        blocks = [rows.block]
        if selection.subset is not None:
            blocks.append(held_out(design, selection, rows.batch, precise)[0])
        return [Cloud.of(across(rows.batch, block), response_of(block)) for block in blocks]

    return fit.fitted_rows("A plot of the fit").reduce(work, lambda a, b: list(map(Cloud.__add__, a, b)))


def _title(fit: Fit, most: int) -> str:
    equation = numbers.equation(fit.response, fit.terms, fit.coef, fit.design.terms.intercept, 4, most)
    quality = f"R² = {numbers.share(fit.r_squared)}{'' if fit.goodness.centred else ' (uncentred)'}"
    if fit.holdout:
        quality += f" on the training rows, {numbers.share(fit.holdout.test.r_squared)} on the test rows"
    unfinished = fit.descent is not None and not fit.descent.converged
    return f"{equation}\n{quality}{', not converged' * unfinished}"


def _fit(fit: Fit, ax: Any, level: float = 0.95) -> Figure:
    if (profile := profile_of(fit)) is None:
        return _actual(fit, ax)
    names = {"mean": "confidence"}
    # Under precision weights each row has a spread of its own, so no one prediction band is right.
    if fit.selection.weights is None or fit.selection.frequency:
        names["prediction"] = "prediction"
    bands = []
    for kind, name in names.items():
        work, _ = fit.interval_work(fit.data("A plot"), kind, level, None)
        y, lower, upper = work(profile.batch, profile.block).T
        if np.isfinite(lower).any():
            bands.append(Band(f"{100 * level:g}% {name}", lower, upper))
    return curve_plot(ax, profile.scatter, profile.x, y, bands, _title(fit, 6))


def _actual(fit: Fit, ax: Any) -> Figure:
    line, response = fit.line, caption_of(fit, fit.response)
    clouds = _clouds(fit, lambda _, block: line.predict(block))
    return actual_plot(ax, Scatter(clouds, f"Predicted: {response}", f"Actual: {response}"), _title(fit, 4))


def _descent(fit: Fit, ax: Any) -> Figure:
    if fit.descent is None:
        raise FitlineError('This line was not found by gradient descent. Fit it with solver="gd".')
    least = fit.solution.residual_squares / fit.moments.weight
    landscape = _landscape(fit, fit.descent.coef[:, fit.solution.kept]) if fit.solution.rank == 2 else None
    return descent_plot(ax, fit.descent.step, fit.descent.loss, least, landscape)


def _landscape(fit: Fit, path: Array) -> Landscape:
    kept, least = fit.solution.kept, fit.solution.residual_squares
    best, bowl = fit.solution.coef[kept], Bowl.of(fit.moments, fit.design.slots[kept])
    # The valley can be too narrow for an upright grid to catch, so the grid is laid along its own rings.
    axes = np.linalg.inv(np.linalg.cholesky(bowl.curvature))
    origin = bowl.coefficients(np.zeros(2))
    directions = (bowl.coefficients(axes) - origin) / bowl.scales[-1] / np.sqrt(fit.moments.weight)
    assert fit.descent is not None
    reach = np.sqrt(max(fit.descent.loss[0] * fit.moments.weight - least, 0.0))
    radius, angle = np.meshgrid(np.linspace(0, 1.62 * reach, 82), np.linspace(0, 2 * np.pi, 181))
    grid = best + (radius * np.array([np.cos(angle), np.sin(angle)])).transpose(1, 2, 0) @ directions
    levels = np.unique(least + (reach * np.linspace(0.2, 1.6, 8)) ** 2) if reach else np.empty(0)
    # The whole of a long valley would dwarf the path, so the view is between the valley's length and width.
    length, width = np.linalg.norm(directions, axis=0), 1 / np.linalg.norm(np.linalg.inv(directions), axis=1)
    window = 1.15 * np.maximum(np.abs(path - best).max(axis=0), reach * np.sqrt(length * width))
    first, second = (
        term if slot == 0 else f"Coefficient of {term}"
        for term, slot, used in zip(fit.terms, fit.design.slots, kept, strict=True)
        if used
    )
    return Landscape(
        (first, second), grid[..., 0], grid[..., 1], least + radius**2, levels, path, best, window
    )
