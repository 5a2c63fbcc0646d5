"""Which plots the report shows, and how to read them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from fitline.document.model import Gallery, Illustration, Part, Styled
from fitline.errors import listing
from fitline.models.fit import Fit
from fitline.output.contents.findings import badge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HALF, _THIRD = (4.8, 3.4), (3.5, 2.8)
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
    from fitline.document.canvas import new_figure, plain

    return plain(new_figure(size, showable=False).subplots())


def _drawing(fit: Fit, kind: str, size: tuple[float, float], **options: Any) -> "Callable[[], Figure]":
    def draw() -> "Figure":
        ax = _axes(size)
        figure = fit.plot(kind, ax=ax, **options)
        if kind == "fit" and not has_one_curve(fit):
            ax.set_title("Actual against predicted", fontsize=11)  # The equation heads the report already.
        return figure

    return draw


def coefficient_plot(fit: Fit) -> list[Part]:
    slopes = int(fit.solution.kept[fit.design.terms.intercept :].sum())
    if not slopes:
        return []
    size, several = (6.0, 1.1 + 0.24 * min(slopes, 40)), slopes > 1
    reading = "A bar is a 95% interval: where it crosses zero, the direction is uncertain."
    if several:
        reading += " The coefficients are standardised here, so that their sizes can be compared."
    draw = _drawing(fit, "coefficients", size, standardised=several)
    return [Gallery([Illustration("coefficients", "Coefficients with their intervals", draw, [reading])])]


def has_one_curve(fit: Fit) -> bool:
    """Whether the plot of the fit already shows the one effect that there is."""
    return len(fit.design.terms.predictor_kinds) == 1 and not fit.design.terms.factors


def fit_plot(fit: Fit) -> list[Part]:
    reading = "The nearer the points lie to the diagonal, the better the model predicts."
    if has_one_curve(fit):
        reading = "The narrow band is the uncertainty of the line; the wide one should hold 95% of new cases."
        if not fit.covariance.goodness.sigma > 0:
            reading = "The line has no bands, since its uncertainty cannot be estimated."
        elif fit.selection.weights is not None and not fit.selection.frequency:
            reading = "The band is the uncertainty of the line. A new case's spread depends on its weight."
    return [Gallery([Illustration("fit", "The fit", _drawing(fit, "fit", (6.0, 4.1)), [reading])])]


def effect_plots(fit: Fit, ranked: Sequence[str], clear: int) -> list[Part]:
    """`ranked` names the predictors, the clearest first; `clear` of them have a settled direction."""
    if has_one_curve(fit) or not ranked:
        return []
    names = ranked[: _MOST_EFFECTS if len(ranked) <= _MOST_EFFECTS or clear > 4 else 4]
    columns = 2 if len(names) == 4 else min(len(names), 3)

    @cache
    def drawn() -> list[Any]:
        from fitline.document.canvas import label

        axes = [_axes(_THIRD if columns == 3 else _HALF) for _ in names]
        fit.plot("effects", ax=axes, terms=names)
        # On one scale, a steeper line is a larger effect.
        limits = [limit for ax in axes for limit in ax.get_ylim()]
        for ax in axes:
            ax.set_ylim(min(limits), max(limits))
            label(ax, y=ax.get_ylabel().replace("\n", " "), width=28)
        return [ax.figure for ax in axes]

    pictures = [
        Illustration(f"effect-{place + 1}", f"The effect of {name}", partial(lambda at: drawn()[at], place))
        for place, name in enumerate(names)
    ]
    text = "The prediction, with its 95% band, as one predictor varies and the others stay typical."
    if len(ranked) > len(names):
        text += f" Not drawn, as less clear: {listing(ranked[len(names) :])}."
    return [text, Gallery(pictures, columns)]


def diagnostic_plots(fit: Fit) -> list[Part]:
    checks = fit.check()
    pictures = [
        Illustration(
            kind,
            title,
            _drawing(fit, kind, _HALF),
            [Styled(badge(check.verdict, "{}."), " ", check.summary), reading],
        )
        for kind, (title, reading) in _DIAGNOSTICS.items()
        if (check := checks.for_plot(kind))
    ]
    return [Gallery(pictures, 2)]
