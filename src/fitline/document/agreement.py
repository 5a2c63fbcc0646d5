"""Pictures of how well two measuring methods agree. Each takes its axes last."""

import numpy as np
from matplotlib.axes import Axes

from fitline.document import canvas, numbers
from fitline.document.canvas import GREY, INK, VERMILION
from fitline.document.cloud import Cloud


def draw_comparison(cloud: Cloud, x: str, y: str, intercept: float, slope: float, ax: Axes) -> None:
    canvas.draw_cloud(ax, cloud)
    ends = np.array([cloud.across.lowest, cloud.across.highest])
    ax.plot(ends, ends, "--", color=GREY, label="perfect agreement", zorder=3)
    ax.plot(ends, intercept + slope * ends, color=INK, label="Deming", zorder=4, **canvas.outlined(1.6))
    canvas.label(
        ax, x, y, numbers.equation(y, ["Intercept", x], np.array([intercept, slope]), True, 4, 2), 44
    )
    canvas.legend(ax, loc="upper left" if slope > 0 else "upper right")


def draw_bland_altman(
    cloud: Cloud, x: str, y: str, bias: float, limits: tuple[float, float], ax: Axes
) -> None:
    """The cloud has each pair's mean across, and its difference up."""
    canvas.draw_cloud(ax, cloud)
    ax.axhline(0, color=GREY, linewidth=0.8)
    lines = {"bias": (bias, INK, "-"), "-1.96 sd": (limits[0], VERMILION, "--")}
    for name, (height, colour, style) in (lines | {"+1.96 sd": (limits[1], VERMILION, "--")}).items():
        ax.axhline(height, color=colour, linestyle=style, linewidth=1.2, zorder=3)
        place = {"xycoords": ("axes fraction", "data"), "ha": "right", "va": "bottom", "color": colour}
        canvas.write(ax, f"{name}: {numbers.number(height, 3)}", (0.99, height), **place)
    ax.margins(y=0.1)
    canvas.label(ax, f"Mean of {y} and {x}", f"{y} less {x}", "Bland-Altman", 44)
