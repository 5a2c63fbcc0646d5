"""What several of a report's sections need, worked out once. What cannot be gives way to the reason."""

from collections.abc import Callable
from typing import Any, TypeVar

from fitline.document.model import Omitted
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.output.describe import Description, description_of
from fitline.output.report.accuracy import accuracy
from fitline.output.report.cautions import cautions
from fitline.output.report.giveaway import giveaway
from fitline.output.report.meanings import explain
from fitline.output.report.predictors import predictors

Result = TypeVar("Result")
MOST_LEADING = 3


def attempt(work: Callable[..., Result], *arguments: Any) -> Result | Omitted:
    """What `work` gives, or why it or one of its arguments could not be had."""
    if missing := [argument for argument in arguments if isinstance(argument, Omitted)]:
        return missing[0]
    try:
        return work(*arguments)
    except FitlineError as error:
        return Omitted(str(error))


def had(result: Result | Omitted) -> Result | None:
    return None if isinstance(result, Omitted) else result


def _description(fit: Model) -> Description | Omitted:
    if isinstance(table := attempt(fit.data, "Describing the data"), Omitted):
        return table
    if table.in_memory:
        # Changed data must stop the report. A file says so by itself; an array only shows it in a pass.
        fit.fitted_rows("A report").reduce(lambda _: None, lambda *_: None)
    kinds = fit.design.terms.kinds
    response_first = {name: kinds[name] for name in fit.design.terms.response.columns} | kinds
    return description_of(table, response_first, fit.selection)


class Analysis:
    """`command` asked for the report, if one did."""

    def __init__(self, fit: Model, command: str | None) -> None:
        self.fit, self.description = fit, _description(fit)
        columns = [] if isinstance(self.description, Omitted) else self.description.columns
        quartiles = {c.name: (c.lower_quartile, c.median, c.upper_quartile) for c in columns}
        self.typical = predictors(fit, quartiles, {c.name: c.commonest[0][0] for c in columns if c.commonest})
        self.explained, self.unseen = attempt(explain, fit, self.typical), attempt(accuracy, fit)
        self.is_given_away = bool((found := fit.once(giveaway)) and found.is_certain)
        if self.is_given_away:
            self.unseen = Omitted("The predictors give the response away, so its error means nothing.")
        self.meanings, self.accuracy = had(self.explained) or [], had(self.unseen)
        clear = [one for one in self.meanings if one.strength > 1 or (not one.strength and one.reach > 0)]
        self.leading = sorted(clear, key=lambda one: -one.reach)[:MOST_LEADING]
        """The predictors whose direction is clear, or that were chosen, by how far they move the response."""
        self.cautions = attempt(cautions, fit, self.accuracy, [one.column for one in self.leading], command)
        labels = {label for caution in had(self.cautions) or () for label in caution.unreadable}
        self.unreadable = {n for term in fit.design.terms.terms if term.label in labels for n in term.columns}
