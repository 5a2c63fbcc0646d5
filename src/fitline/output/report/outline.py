"""The report's sections, in order. A part that cannot be computed gives way to the reason."""

from collections.abc import Callable, Sequence
from datetime import date
from pathlib import PurePath
from typing import Any, TypeVar

from fitline.diagnostics.examine import interval_caution
from fitline.document.model import Code, Grid, Heading, Omitted, Part
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.output.describe import Description, description_of
from fitline.output.labels import expression
from fitline.output.report import data, findings, pictures, statistics
from fitline.output.report.accuracy import accuracy, accuracy_blocks
from fitline.output.report.calculator import calculator
from fitline.output.report.meanings import explain
from fitline.output.report.predictors import predictors
from fitline.output.report.suggestions import suggestions
from fitline.version import __version__

Result = TypeVar("Result")
_MOST_NAMED = 3


def attempt(work: Callable[..., Result], *arguments: Any) -> Result | Omitted:
    """What `work` gives, or why it or one of its arguments could not be had."""
    if missing := [argument for argument in arguments if isinstance(argument, Omitted)]:
        return missing[0]
    try:
        return work(*arguments)
    except FitlineError as error:
        return Omitted(str(error))


def _topic(
    title: str, sheet: str | None, work: Callable[..., Sequence[Part]], *arguments: Any
) -> tuple[str, str | None, Sequence[Part]]:
    """`sheet` is where it goes in a workbook, if it does."""
    parts = attempt(work, *arguments)
    return title, sheet, [parts.sentence()] if isinstance(parts, Omitted) else parts


def _description(fit: Model) -> Description | Omitted:
    table = attempt(fit.data, "Describing the data")
    if isinstance(table, Omitted):
        return table
    if table.in_memory:
        # Changed data must stop the report. A file says so by itself; an array only shows it in a pass.
        fit.fitted_rows("A report").reduce(lambda _: None, lambda *_: None)
    kinds = fit.design.terms.kinds
    response_first = {name: kinds[name] for name in fit.design.terms.response.columns} | kinds
    return description_of(table, response_first, fit.selection)


def default_title(fit: Model) -> str:
    terms = fit.design.terms
    captions = {
        name: text[:1].lower() + text[1:] for name, text in (fit.table.captions if fit.table else {}).items()
    }
    names = [captions.get(name, name) for name in terms.predictor_kinds]
    title = f"Predicting {expression(terms.response.node, captions)}"
    if not 0 < len(names) <= _MOST_NAMED:
        return title
    return f"{title} from {' and '.join(filter(None, [', '.join(names[:-1]), names[-1]]))}"


def outline(
    fit: Model, title: str, recipe: str, interactive: bool
) -> tuple[list[Part], dict[str, list[Part]]]:
    """The report's parts in order, and again by sheet. `recipe` is the command or code that makes it."""
    description = _description(fit)
    columns = [] if isinstance(description, Omitted) else description.columns
    quartiles = {c.name: (c.lower_quartile, c.median, c.upper_quartile) for c in columns}
    typical = predictors(fit, quartiles, {c.name: c.commonest[0][0] for c in columns if c.commonest})
    explained, unseen = attempt(explain, fit, typical), attempt(accuracy, fit)
    strengths = {} if isinstance(explained, Omitted) else {e.column: e.strength for e in explained}
    ranked, clear = list(strengths | typical), sum(strength > 1 for strength in strengths.values())

    def calculating() -> list[Part]:
        return [calculator(fit, typical), *filter(None, [fit.once(interval_caution)])]

    def classical(*topics: Any) -> list[tuple[str, str | None, Sequence[Part]]]:
        return [_topic(*topic, fit) for topic in topics if fit.estimate.is_least_squares]  # type: ignore[call-arg]

    sections = {
        ("findings", "Findings"): [
            _topic("", "Summary", findings.overview, fit, None if isinstance(unseen, Omitted) else unseen),
            _topic("What the terms mean", "Summary", findings.meanings, fit, explained, list(typical)),
            _topic("Warnings", "Summary", findings.warnings, fit),
            _topic("Changes that were tried", "Summary", suggestions, fit, recipe.startswith("fitline ")),
        ],
        ("data", "Data"): [
            _topic("", "Data", data.provenance, fit),
            _topic("Distributions", "Data", data.distributions, fit, description),
            _topic("Correlations", "Data", data.correlations, description),
        ],
        ("coefficients", "Coefficients"): [
            _topic("", "Coefficients", statistics.coefficients, fit),
            _topic("", None, pictures.coefficient_plot, fit),
            *classical(("Analysis of variance (ANOVA)", "ANOVA", statistics.anova)),
        ],
        ("method", "Method"): [
            _topic("", "Method", statistics.method, fit),
            _topic("", None, pictures.method_plots, fit),
        ],
        ("fit", "Fit and effects"): [
            _topic("", None, pictures.fit_plot, fit),
            _topic("Effects", None, pictures.effect_plots, fit, ranked, clear),
        ],
        ("diagnostics", "Diagnostics"): [
            _topic("", None, pictures.diagnostic_plots, fit),
            *classical(
                ("Checks", "Checks", statistics.checks),
                ("Tests", "Checks", statistics.tests),
                ("Collinearity", "Checks", statistics.collinearity),
                ("Influential rows", "Checks", statistics.influential_rows),
            ),
        ],
        ("out-of-sample", "Out-of-sample error"): [_topic("", "Summary", accuracy_blocks, fit, unseen)],
        ("calculator", "Calculator"): [_topic("", None, calculating)] if interactive else [],
        ("reproduce", "Reproduce"): [
            _topic("", "Summary", lambda: [f"Made with fitline {__version__}:", Code(recipe)])
        ],
    }
    source = PurePath(fit.table.source).name if fit.table else ""
    byline = " · ".join(filter(None, ["Linear regression", source, f"{date.today():%d %b %Y}".lstrip("0")]))
    parts: list[Part] = [Heading(title, 1), byline, Code(fit.formula)]
    sheets = {"": parts.copy()}
    for (anchor, heading), topics in sections.items():
        filled = [topic for topic in topics if topic[2]]
        parts += [Heading(heading, 2, anchor)] * bool(filled)
        for name, sheet, own in filled:
            parts += [*[Heading(name, 3)] * bool(name), *own]
            if sheet:
                # A sheet that opens with a table has its headings in row 1, where programs look for them.
                bare = sheet not in sheets and isinstance(own[0], Grid)
                sheets.setdefault(sheet, []).extend(own if bare else [Heading(name or heading, 3), *own])
    return parts, sheets
