"""Each coefficient against the quantile."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fitline.document import canvas, numbers
from fitline.document.canvas import GREY, PALETTE
from fitline.fitting.family import Family

_MOST_TERMS = 25


def plot_quantiles(family: Family, ax: Any, **labels: Any) -> Figure:
    """A panel for each term, and in it a line for each group, with its 95% intervals."""
    owners, columns = family.coefficients(0.95)
    quantiles = np.array(family.key_columns[-1], float)[owners]
    count = len(set(family.key_columns[-1]))
    terms, groups = family.terms[:_MOST_TERMS], range(min(len(family.labels) // count, len(PALETTE)))
    across = len(terms) if len(terms) <= 3 else math.ceil(math.sqrt(len(terms)))
    width = max(3.0 * across + 0.4, 5.0)
    figure, axes = canvas.small_multiples(
        ax, len(terms), across, lambda rows: (width, max(2.4 * rows + 0.8, 3.6))
    )
    for place, (term, panel) in enumerate(zip(terms, axes, strict=True)):
        for group in groups:
            rows = np.flatnonzero((columns["term"] == term) & (owners // count == group))
            rows, colour = rows[quantiles[rows].argsort()], PALETTE[group]
            q, ends = quantiles[rows], (columns["conf_low"][rows], columns["conf_high"][rows])
            name = family.name(group * count).rpartition(", ")[0] or None
            panel.plot(
                q, columns["estimate"][rows], color=colour, marker="o" * (count < 25), ms=4, label=name
            )
            if count > 1:
                panel.fill_between(q, *ends, color=colour, alpha=0.18, linewidth=0)
            else:
                panel.vlines(q, *ends, color=colour)
        if (limits := panel.get_ylim())[0] < 0 < limits[1]:
            panel.axhline(0, color=GREY, linewidth=0.8)
        panel.set_xlim(0, 1)
        canvas.label(panel, "Quantile" * (place + across >= len(terms)), "Coefficient" * (not place % across))
        canvas.literal(panel.set_title(canvas.shortened(term, 60), fontsize=10))
    if len(family.by) > 1:
        canvas.legend(axes[0])
    if ax is None:
        cut = numbers.some_of(len(terms), len(family.terms), "terms")
        cut += numbers.some_of(len(groups), len(family.labels) // count, "groups")
        title = f"{family.shared.formula}, with 95% intervals{cut}"
        canvas.headline(figure, title, int(10 * width))
    canvas.relabel(axes, **labels)
    return figure
