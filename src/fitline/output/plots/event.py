"""The event study: a term's estimates along time, against a reference period."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitline.data.batch import Array
from fitline.document import canvas
from fitline.document.canvas import GREY, INK, MARKERS, PALETTE
from fitline.errors import FitlineError, listing
from fitline.fitting.model import Model
from fitline.formula.lookup import find
from fitline.formula.variables import Factor

_MOST_TICKS = 14
_EXAMPLE = "as in treated:C(period, ref=3)"


def _term(fit: Model, name: Any) -> int:
    """By its label, its text in the formula, or a column of it; by default, the one with a ref."""
    terms = fit.design.terms.terms
    found = [at for at, term in enumerate(terms) if any(isinstance(v, Factor) for v in term.variables)]
    if not (name is None or isinstance(name, str)):
        raise FitlineError(f"term must be the name of one term, {_EXAMPLE}.")
    if name is not None:
        holding = [
            at for at in found if name in (*terms[at].columns, *(v.label for v in terms[at].variables))
        ]
        # A label leaves out the ref= that the formula has.
        bare = re.sub(r",\s*ref\s*=[^)]*", "", name)
        found = holding or [at for at in [find(bare, [term.label for term in terms])] if at in found]
    if not found:
        raise FitlineError(f"An event plot needs a term with a factor for time, {_EXAMPLE}.")

    def fitness(at: int) -> tuple[bool, int]:
        variables = terms[at].variables
        return any(isinstance(v, Factor) and v.reference is not None for v in variables), len(variables)

    best = [at for at in found if fitness(at) == max(map(fitness, found))]
    if len(best) > 1:
        raise FitlineError(f"Say with term= which one to draw: {listing(terms[at].label for at in best)}.")
    return best[0]


def _times(ax: Axes, levels: tuple[str, ...]) -> Array:
    """Numbers and dates keep their spacing. Other levels are evenly spaced, in their order."""
    with suppress(ValueError):
        times = np.array(levels, np.float64)
        if len(times) <= _MOST_TICKS and np.diff(np.sort(times)).min(initial=np.inf) * 20 > np.ptp(times):
            canvas.name_ticks(ax.xaxis, times, levels)
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=bool((times % 1 == 0).all())))
        return times
    with suppress(ValueError):
        days = np.array(levels, "M8[s]").astype(np.float64) / 86400
        canvas.show_dates(ax.xaxis)
        return days
    times, step = np.arange(float(len(levels))), -(-len(levels) // _MOST_TICKS)
    canvas.name_ticks(ax.xaxis, times[::step], levels[::step], 14, rotation=30, ha="right")
    return times


def event_plot(fit: Model, ax: Any, *, term: str | None = None, level: float = 0.95) -> Figure:
    design, chosen = fit.design, _term(fit, term)
    drawn = design.terms.terms[chosen]
    factors = [variable for variable in drawn.variables if isinstance(variable, Factor)]
    time = max(factors, key=lambda one: (len(design.levels[one.column]), one.reference is not None))
    levels, columns = design.levels[time.column], fit.coefficients(level)
    series: dict[str, dict[str, int]] = {}
    for place, column in enumerate(design.columns):
        if column.term == chosen:
            period = column.levels[factors.index(time)]
            arm = column.label.replace(f"{time.label}[{period}]", "").strip(":")
            series.setdefault(arm, {})[period] = place
    series = {name: own for name, own in series.items() if not np.isnan(fit.coef[list(own.values())]).all()}
    if not 0 < len(series) <= len(PALETTE):
        raise FitlineError(
            f"{drawn.label} has estimates for {len(series):,} series, and the plot takes 1 to {len(PALETTE)}."
        )
    figure, (panel,) = canvas.panels(ax)
    times = _times(panel, levels)
    gap, reference = np.diff(np.sort(times)).min(initial=np.ptp(times) or 1.0), design.baseline(time)
    panel.axhline(0, color=GREY, linewidth=0.9)
    is_reference, lacking = np.array(levels) == reference, np.zeros(len(levels), bool)
    for number, (name, own) in enumerate(series.items()):
        estimates, low, high = (
            np.array([columns.get(key, fit.coef)[own[one]] if one in own else np.nan for one in levels])
            for key in ("estimate", "conf_low", "conf_high")
        )
        lacking |= np.isnan(estimates)
        estimates[is_reference & np.isnan(estimates)] = 0.0
        across, order = times + gap * 0.6 * ((number + 0.5) / len(series) - 0.5), np.argsort(times)
        style: dict[str, Any] = {"color": PALETTE[number], "marker": MARKERS[number], "ms": 5, "lw": 0.8}
        panel.vlines(across, low, high, color=PALETTE[number], linewidth=1.8)
        panel.plot(across[order], estimates[order], label=name if len(series) > 1 else "", **style)
    if (lacking & is_reference).any():
        at = float(times[is_reference][0])
        panel.axvline(at, color=GREY, linewidth=0.9, linestyle=(0, (4, 3)))
        panel.scatter([at], [0], 46, "white", edgecolors=INK, zorder=3, label=f"reference: {reference}")
    if (aliased := lacking & ~is_reference).any():
        panel.scatter(times[aliased], 0 * times[aliased], 36, GREY, marker="x", zorder=3, label="aliased")
    canvas.legend(panel)
    title = drawn.label + f", with {100 * level:g}% intervals" * bool(fit.covariance)
    canvas.label(panel, fit.caption(time.column), f"Effect on {fit.caption(fit.response)}", title)
    return figure
