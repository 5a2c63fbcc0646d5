"""Which plots the report shows, and how to read them."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from fitline.diagnostics.examine import assumption_checks
from fitline.document.model import Gallery, Illustration, Part, Styled
from fitline.errors import listing
from fitline.fitting.model import Model
from fitline.fitting.prediction import worked_weight
from fitline.inference.settings import curves_of
from fitline.output.report.findings import badge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 4.2
"""In inches. Any wider, and a phone would shrink the text below 10 px."""
_HALF, _THIRD = (_WIDTH, 3.3), (3.5, 2.9)
_MOST_EFFECTS = 6
_DIAGNOSTICS = {
    "residuals": (
        "Residuals against fitted values",
        "The points should form a level band about zero. A bend means that the model misses a curve.",
    ),
    "qq": (
        "Normal Q-Q",
        "The points should follow the line. Ends that peel away mean skew or heavy tails.",
    ),
    "scale-location": (
        "Scale and location",
        "The trend should be flat. A slope means that the errors grow or shrink with the prediction.",
    ),
    "leverage": (
        "Residuals against leverage",
        "A point pulls the fit by itself if it lies past the contour of Cook's distance 1, or past that of "
        "0.5 and is an outlier too. Where no contour is in view, no point does.",
    ),
}


def _axes(size: tuple[float, float]) -> Any:
    from fitline.document.canvas import plain
    from fitline.document.figures import new_figure

    return plain(new_figure(size, showable=False).subplots())


def _drawing(fit: Model, kind: str, size: tuple[float, float], **options: Any) -> "Callable[[], Figure]":
    def draw() -> "Figure":
        from fitline.document.layout import make_room
        from fitline.output.plots.fit import plot

        figure = plot(fit, kind, ax := _axes(size), **options)
        if kind == "fit" and not has_one_curve(fit):
            # The report gives the equation and R² already.
            remarks = ax.get_title().split("\n")[2:]
            lines = ["A line for each group", *remarks] if curves_of(fit) else ["Actual against predicted"]
            ax.title.set_text("\n".join(lines))
        make_room(ax)
        return figure

    return draw


def coefficient_plot(fit: Model) -> list[Part]:
    drawn = [at for at in fit.estimate.in_model if fit.design.slots[at] and not math.isnan(fit.coef[at])]
    if not (slopes := len(drawn)):
        return []
    several = slopes > 1 and bool(fit.estimate.moments or fit.table)
    title, reading = "Coefficients", ""
    if fit.covariance:
        title += " with their intervals"
        reading = "A bar is a 95% interval: where it crosses zero, the direction is uncertain."
    if several:
        reading += " The coefficients are standardised here, so that their sizes can be compared."

    def draw() -> "Figure":
        from fitline.output.plots.examining import line_height

        line = line_height([fit.design.columns[at].label for at in drawn], _WIDTH)
        return _drawing(fit, "coefficients", (_WIDTH, 1.4 + line * min(slopes, 40)), standardised=several)()

    return [Gallery([Illustration("coefficients", title, draw, [reading.strip()])])]


def has_one_curve(fit: Model) -> bool:
    """Whether the plot of the fit already shows the one effect that there is."""
    found = curves_of(fit)
    return found is not None and not found[1]


def fit_plot(fit: Model) -> list[Part]:
    reading = "The nearer the points lie to the diagonal, the better the model predicts."
    if has_one_curve(fit):
        reading = "The narrow band is the uncertainty of the line; the wide one should hold 95% of new cases."
        if not fit.covariance or not fit.covariance.goodness.sigma > 0:
            reading = "The line has no bands, since its uncertainty cannot be estimated."
        elif target := fit.estimate.target:
            reading = f"The line is {target}, and the band is its uncertainty."
        elif fit.selection.has_precisions and not worked_weight(fit):
            reading = "The band is the uncertainty of the line. A new case's spread depends on its weight."
    elif curves_of(fit):
        reading = "Each group has its own line, and any band around it is the uncertainty of that line."
    return [Gallery([Illustration("fit", "The fit", _drawing(fit, "fit", (_WIDTH, 3.8)), [reading])])]


def effect_plots(fit: Model, ranked: Sequence[str], clear: int) -> list[Part]:
    """`ranked` names the predictors, the clearest first; `clear` of them have a settled direction."""
    if has_one_curve(fit) or not ranked:
        return []
    names = ranked[: _MOST_EFFECTS if len(ranked) <= _MOST_EFFECTS or clear > 4 else 4]
    columns = 2 if len(names) == 4 else min(len(names), 3)

    @cache
    def drawn() -> list[Any]:
        from fitline.document.layout import make_room
        from fitline.output.plots.fit import plot

        axes = [_axes(_THIRD if columns == 3 else _HALF) for _ in names]
        plot(fit, "effects", axes, terms=names)
        # On one scale, a steeper line is a larger effect.
        limits = [limit for ax in axes for limit in ax.get_ylim()]
        for ax in axes:
            ax.set_ylim(min(limits), max(limits))
            make_room(ax)
        return [ax.figure for ax in axes]

    pictures = [
        Illustration(f"effect-{place + 1}", f"The effect of {name}", partial(lambda at: drawn()[at], place))
        for place, name in enumerate(names)
    ]
    band = ", with its 95% band," * bool(fit.covariance and not fit.design.terms.absorbed)
    text = f"The prediction{band} as one predictor varies and the others stay typical."
    if len(ranked) > len(names):
        text += f" Not drawn, as less clear: {listing(ranked[len(names) :])}."
    return [text, Gallery(pictures, columns)]


def method_plots(fit: Model) -> list[Part]:
    charts = fit.charts() if fit.table else fit.estimate.charts()
    own = {draw: kind for kind, draw in charts.items()}.values()
    pictures = [
        Illustration(kind, f"{fit.estimate.title}: {kind}", _drawing(fit, kind, _HALF)) for kind in own
    ]
    return [Gallery(pictures, 2)] if pictures else []


def diagnostic_plots(fit: Model) -> list[Part]:
    if fit.estimate.target:  # It assumes nothing of the residuals' shape or spread.
        return []
    fit.data("Plotting the residuals")
    checks = fit.once(assumption_checks) if fit.estimate.is_least_squares else None

    def verdict(kind: str) -> list[str]:
        check = checks and checks.for_plot(kind)
        return [Styled(badge(check.verdict, "{}."), " ", check.summary)] if check else []

    pictures = [
        Illustration(kind, title, _drawing(fit, kind, _HALF), [*verdict(kind), reading])
        for kind, (title, reading) in _DIAGNOSTICS.items()
        if checks or kind != "leverage"
    ]
    return [Gallery(pictures, 2)]
