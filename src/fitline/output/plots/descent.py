"""How gradient descent found its line."""

from itertools import compress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.canvas import BLUE, GREY, INK, VERMILION, label, legend, panels
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.methods.descent import Descent, DescentEstimate
from fitline.solvers.gradient import QuadraticLoss


def descent_plot(fit: Model, ax: Any) -> Figure:
    if not isinstance(fit.estimate, DescentEstimate):
        raise FitlineError('This line was not found by gradient descent. Fit it with solver="gd".')
    descent, (moments, solution) = fit.estimate.descent, fit.least_squares("This plot")
    planar = solution.rank == 2
    figure, axes = panels(ax, 1, 1 + planar, (11.0 if planar else 7.0, 4.6))
    _draw_loss(axes[0], descent.step, descent.loss, solution.residual_squares / moments.weight)
    if planar:
        _draw_path(axes[1], fit, descent)
    return figure


def _draw_loss(ax: Axes, step: Array, loss: Array, least: float) -> None:
    ax.plot(step, loss, color=BLUE, marker="o" * (len(step) < 80), markersize=3.5, label="gradient descent")
    ax.axhline(
        least, color=VERMILION, linestyle="--", linewidth=1, label=f"exact fit: {numbers.number(least)}"
    )
    if loss[0] > 100 * max(least, loss.min()) and loss[0] > 0:
        ax.set_yscale("log", nonpositive="mask")
        ax.yaxis.set_minor_formatter(NullFormatter())
    if step[-1] > 100:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=-0.3)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    else:
        ax.locator_params(axis="x", integer=True)
    label(ax, "Step", "Mean squared error", f"The loss over {numbers.count(int(step[-1]), 'step')}")
    legend(ax, loc="upper right")


def _draw_path(ax: Axes, fit: Model, descent: Descent) -> None:
    """The residual sum of squares over two coefficients, and the path across it."""
    moments, solution = fit.least_squares("This plot")
    kept, least, path = solution.kept, solution.residual_squares, descent.coef[:, solution.kept]
    best, loss = solution.coef[kept], QuadraticLoss.of(moments, fit.design.slots[kept])
    # The valley can be too narrow for an upright grid to catch, so the grid is laid along its own rings.
    axes = np.linalg.inv(np.linalg.cholesky(loss.curvature))
    origin = loss.coefficients(np.zeros(2))
    basis = (loss.coefficients(axes) - origin) / loss.scales[-1] / np.sqrt(moments.weight)
    distance = np.sqrt(max(descent.loss[0] * moments.weight - least, 0.0))
    radius, angle = np.meshgrid(np.linspace(0, 1.62 * distance, 82), np.linspace(0, 2 * np.pi, 181))
    grid = best + (radius * np.array([np.cos(angle), np.sin(angle)])).transpose(1, 2, 0) @ basis
    levels = np.unique(least + (distance * np.linspace(0.2, 1.6, 8)) ** 2) if distance else np.empty(0)
    # The whole of a long valley would dwarf the path, so the view is between the valley's length and width.
    length, width = np.linalg.norm(basis, axis=0), 1 / np.linalg.norm(np.linalg.inv(basis), axis=1)
    window = 1.15 * np.maximum(np.abs(path - best).max(axis=0), distance * np.sqrt(length * width))
    ax.grid(visible=False)
    if (best - window < best + window).all():
        across, up = zip(best - window, best + window, strict=True)
        ax.set(xlim=across, ylim=up)
    if len(levels):
        lines = ax.contour(grid[..., 0], grid[..., 1], least + radius**2, levels, colors=GREY, linewidths=0.8)
        ax.clabel(lines, fmt=lambda level: numbers.number(level, 3), fontsize=7)
    many = len(path) > 1000
    ax.plot(*path.T, "o-", color=BLUE, markersize=3.5, linewidth=1.2, label="steps", rasterized=many)
    ax.plot(*path[0], "s", color=INK, label="start")
    ax.plot(*best, "*", color=VERMILION, markersize=13, label="exact fit")
    columns = compress(fit.design.columns, kept)
    first, second = (f"Coefficient of {one.label}" if one.slot else one.label for one in columns)
    label(ax, first, second, "The path over the residual sum of squares")
    legend(ax)
