"""`fit.plot`: gathering what each picture of a fit shows."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fitline.data.batch import Array, Batch, Kind
from fitline.document import numbers
from fitline.document.charts import side_by_side
from fitline.document.cloud import Cloud
from fitline.errors import FitlineError, check_choice, suggestion
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.formula.syntax import Node
from fitline.inference.grid import ReferenceGrid
from fitline.methods.descent import Descent, DescentEstimate
from fitline.output.plots.descent import Landscape, descent_plot
from fitline.output.plots.examining import PLOTS
from fitline.output.plots.fitted import Band, Scatter, actual_plot, curve_plot
from fitline.resampling.holdout import TrainingRows
from fitline.resampling.scoring import predictable_rows
from fitline.solvers.gradient import QuadraticLoss

_CURVE_POINTS = 240


def plot(fit: Model, kind: str | None, ax: Any, **options: Any) -> Figure:
    charts = fit.estimate.charts()
    plots: dict[str, Callable[..., Figure]] = {name: _own([draw]) for name, draw in charts.items()}
    plots |= {"fit": _fit, "actual": _actual, "descent": _descent, **PLOTS}
    if kind is None and charts:
        plots[kind := "default"] = _own(list(dict.fromkeys(charts.values())))
    check_choice("The kind of plot", kind := kind or "fit", plots)
    known = list(signature(plots[kind]).parameters)[2:]
    for name in options.keys() - known:
        remedy = suggestion(name, known) if known else "Leave it out."
        raise FitlineError(f"The {kind} plot has no option {name!r}. {remedy}")
    return plots[kind](fit, ax, **options)


def _own(charts: list[Callable[[Any], None]]) -> Callable[[Model, Any], Figure]:
    return lambda fit, ax: side_by_side(charts, ax)


def profile_of(fit: Model) -> tuple[Scatter, dict[str, Array]] | None:
    """For a model of one number or date: its points, and evenly spaced values to draw its curve on.

    None if the model has other predictors, or is undefined somewhere between its points.
    """
    terms = fit.design.terms
    if len(terms.predictor_kinds) != 1 or terms.factors or Kind.TEXT in terms.predictor_kinds.values():
        return None
    ((name, kind),) = terms.predictor_kinds.items()
    clouds = _clouds(fit, lambda batch, block: block.pick(Evaluator(batch, {}).value(Node("name", name))[0]))
    span = sum((cloud.across for cloud in clouds[1:]), clouds[0].across)
    varied = {name: np.linspace(span.lowest, span.highest, _CURVE_POINTS)}
    if ReferenceGrid(fit, {}).rows(varied)[1].size < _CURVE_POINTS:
        return None
    return Scatter(clouds, fit.caption(name), fit.caption(fit.response), kind is Kind.DATE), varied


def _clouds(fit: Model, across: Callable[[Batch, Block], Array]) -> list[Cloud]:
    """The response against something, for the training rows and then for any test rows."""
    estimate, training = fit.estimate, fit.selection.subset

    def work(rows: Rows) -> list[Cloud]:
        blocks = [rows.block]
        if isinstance(training, TrainingRows):
            blocks.append(predictable_rows(estimate, training.complement, rows.batch)[0])
        return [Cloud.of(across(rows.batch, block), block.response()) for block in blocks]

    return fit.fitted_rows("A plot of the fit").reduce(work, lambda a, b: list(map(Cloud.__add__, a, b)))


def predicted_against_actual(fit: Model) -> Scatter:
    predictor, response = fit.predictor, fit.caption(fit.response)
    return Scatter(
        _clouds(fit, lambda _, block: predictor.predict(block)),
        f"Predicted: {response}",
        f"Actual: {response}",
    )


def _title(fit: Model, most: int) -> str:
    quality = f"R² = {numbers.share(fit.goodness.r_squared)}{'' if fit.goodness.centred else ' (uncentred)'}"
    if fit.holdout:
        quality += f" on the training rows, {numbers.share(fit.holdout.test.r_squared)} on the test rows"
    return f"{fit.equation(4, most)}\n{quality}{'' if fit.estimate.converged else ', not converged'}"


def _fit(fit: Model, ax: Any, level: float = 0.95) -> Figure:
    if (profile := profile_of(fit)) is None:
        return _actual(fit, ax)
    (scatter, varied), bands = profile, []
    # Under precision weights each row has a spread of its own, so no one prediction band is right.
    for kind in ["mean"] if fit.selection.has_precisions else ["mean", "prediction"]:
        y, lower, upper = ReferenceGrid(fit, {}).predictions(varied, kind, level)
        if np.isfinite(lower).any():
            bands.append(Band(f"{100 * level:g}% {'confidence' if kind == 'mean' else kind}", lower, upper))
    return curve_plot(ax, scatter, next(iter(varied.values())), y, bands, _title(fit, 6))


def _actual(fit: Model, ax: Any) -> Figure:
    return actual_plot(ax, predicted_against_actual(fit), _title(fit, 4))


def _descent(fit: Model, ax: Any) -> Figure:
    if not isinstance(fit.estimate, DescentEstimate):
        raise FitlineError('This line was not found by gradient descent. Fit it with solver="gd".')
    descent, (moments, solution) = fit.estimate.descent, fit.least_squares("This plot")
    landscape = _landscape(fit, descent) if solution.rank == 2 else None
    return descent_plot(ax, descent.step, descent.loss, solution.residual_squares / moments.weight, landscape)


def _landscape(fit: Model, descent: Descent) -> Landscape:
    moments, solution = fit.least_squares("This plot")
    kept, least, path = solution.kept, solution.residual_squares, descent.coef[:, solution.kept]
    best, loss = solution.coef[kept], QuadraticLoss.of(moments, fit.design.slots[kept])
    # The valley can be too narrow for an upright grid to catch, so the grid is laid along its own rings.
    axes = np.linalg.inv(np.linalg.cholesky(loss.curvature))
    origin = loss.coefficients(np.zeros(2))
    directions = (loss.coefficients(axes) - origin) / loss.scales[-1] / np.sqrt(moments.weight)
    distance = np.sqrt(max(descent.loss[0] * moments.weight - least, 0.0))
    radius, angle = np.meshgrid(np.linspace(0, 1.62 * distance, 82), np.linspace(0, 2 * np.pi, 181))
    grid = best + (radius * np.array([np.cos(angle), np.sin(angle)])).transpose(1, 2, 0) @ directions
    levels = np.unique(least + (distance * np.linspace(0.2, 1.6, 8)) ** 2) if distance else np.empty(0)
    # The whole of a long valley would dwarf the path, so the view is between the valley's length and width.
    length, width = np.linalg.norm(directions, axis=0), 1 / np.linalg.norm(np.linalg.inv(directions), axis=1)
    window = 1.15 * np.maximum(np.abs(path - best).max(axis=0), distance * np.sqrt(length * width))
    first, second = (
        term if slot == 0 else f"Coefficient of {term}"
        for term, slot, used in zip(fit.terms, fit.design.slots, kept, strict=True)
        if used
    )
    return Landscape(
        (first, second), grid[..., 0], grid[..., 1], least + radius**2, levels, path, best, window
    )
