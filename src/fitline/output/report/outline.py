"""The report's sections, in order. A part that cannot be computed gives way to the reason."""

from collections.abc import Callable, Sequence
from datetime import date
from pathlib import PurePath
from typing import Any

from fitline.diagnostics.examine import interval_caution
from fitline.document.model import Code, Grid, Heading, Omitted, Part
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.output.labels import expression
from fitline.output.report import data, findings, pictures, statistics
from fitline.output.report.accuracy import accuracy_blocks
from fitline.output.report.analysis import Analysis, attempt
from fitline.output.report.calculator import calculator
from fitline.output.report.errors import as_reported
from fitline.output.report.opening import opening
from fitline.output.report.predictors import Predictor
from fitline.output.report.suggestions import suggestions
from fitline.output.report.wording import for_command, joined
from fitline.version import __version__

Topic = tuple[str, str | None, Sequence[Part]]
_MOST_NAMED = 3


def topic(title: str, sheet: str | None, work: Callable[..., Sequence[Part]], *arguments: Any) -> Topic:
    """`sheet` is where it goes in a workbook, if it does."""
    parts = attempt(work, *arguments)
    return title, sheet, [parts.sentence()] if isinstance(parts, Omitted) else parts


def default_title(fit: Model | Family) -> str:
    if isinstance(fit, Family):
        return f"{fit.shared.title} by {joined(fit.by)}"
    terms = fit.design.terms
    captions = {
        name: text[:1].lower() + text[1:] for name, text in (fit.table.captions if fit.table else {}).items()
    }
    names = [captions.get(name, name) for name in terms.predictor_kinds]
    title = f"Predicting {expression(terms.response.node, captions)}"
    if not 0 < len(names) <= _MOST_NAMED:
        return title
    return f"{title} from {joined(names)}"


def finding_topics(analysis: Analysis, *more: Topic) -> list[Topic]:
    fit = analysis.fit
    return [
        topic("", "Summary", opening, analysis),
        topic("", "Summary", findings.overview, fit, analysis.accuracy),
        topic("Warnings", "Summary", findings.warnings, fit, analysis.cautions),
        topic("What the terms mean", "Summary", findings.meanings, analysis, analysis.explained),
        *more,
        topic("The equation", "Summary", findings.equation, fit),
    ]


def outline(
    held: Model, title: str, recipe: str, interactive: bool, command: str | None = None
) -> tuple[list[Part], dict[str, list[Part]], dict[str, Predictor]]:
    """The report's parts in order, again by sheet, and usual values. `recipe` is the code that makes it."""
    analysis = Analysis(fit := as_reported(held), command)
    description, typical, unseen = analysis.description, analysis.typical, analysis.unseen
    strengths = {one.column: one.strength for one in analysis.meanings}
    ranked, clear = list(strengths | typical), sum(strength > 1 for strength in strengths.values())

    def calculating() -> list[Part]:
        """It must agree with `predict_interval` of the fit that the user holds."""
        own = "These intervals are the fit's own, under classical errors." * (fit is not held)
        return [calculator(held, typical), *filter(None, [own, fit.once(interval_caution)])]

    def classical(title: str, sheet: str, work: Callable[[Model], Sequence[Part]]) -> Topic:
        return topic(title, sheet, work, fit) if fit.estimate.is_least_squares else (title, sheet, [])

    tried = [] if analysis.is_given_away else [topic("Changes that were tried", "Summary", suggestions, fit)]
    sections = {
        ("findings", "Findings"): finding_topics(analysis, *tried),
        ("data", "Data"): [
            topic("", "Data", data.provenance, fit),
            topic("Columns", "Data", data.columns_left_out, fit),
            topic("Distributions", "Data", data.distributions, fit, description),
            topic("Correlations", "Data", data.correlations, description),
        ],
        ("coefficients", "Coefficients"): [
            topic("", "Coefficients", statistics.coefficients, fit),
            topic("", None, pictures.coefficient_plot, fit),
            classical("Analysis of variance (ANOVA)", "ANOVA", statistics.anova),
        ],
        ("method", "Method"): [
            topic("", "Method", statistics.method, fit),
            topic("", None, pictures.method_plots, fit),
        ],
        ("fit", "Fit and effects"): [
            topic("", None, pictures.fit_plot, fit),
            topic("Effects", None, pictures.effect_plots, fit, ranked, clear),
        ],
        ("diagnostics", "Diagnostics"): [
            topic("", None, pictures.diagnostic_plots, fit),
            classical("Checks", "Checks", statistics.checks),
            classical("Tests", "Checks", statistics.tests),
            classical("Collinearity", "Checks", statistics.collinearity),
            classical("Influential rows", "Checks", statistics.influential_rows),
        ],
        ("out-of-sample", "Out-of-sample error"): [topic("", "Summary", accuracy_blocks, fit, unseen)],
        ("calculator", "Calculator"): [topic("", None, calculating)] if interactive else [],
        ("reproduce", "Reproduce"): [
            topic("", "Summary", lambda: [f"Made with fitline {__version__}:", Code(recipe)])
        ],
    }
    source = PurePath(fit.table.source).name if fit.table else ""
    byline = " · ".join(filter(None, ["Linear regression", source, f"{date.today():%d %b %Y}".lstrip("0")]))
    parts: list[Part] = [Heading(title, 1), byline]
    parts += [Code(fit.formula)] * (len(fit.formula) <= findings.LONGEST_HEADING_FORMULA)
    sheets = {"": parts.copy()}
    for (anchor, heading), topics in sections.items():
        filled = [one for one in topics if one[2]]
        parts += [Heading(heading, 2, anchor)] * bool(filled)
        headed: set[str] = set()
        for name, sheet, written in filled:
            own = list(map(for_command, written)) if command else written
            parts += [*[Heading(name, 3)] * bool(name), *own]
            if sheet:
                # A sheet that opens with a table has its headings in row 1, where programs look for them.
                bare = sheet not in sheets and isinstance(own[0], Grid)
                bare = bare or (not name and sheet in headed)
                headed.add(sheet)
                sheets.setdefault(sheet, []).extend(own if bare else [Heading(name or heading, 3), *own])
    return parts, sheets, typical
