"""The first lines of a report: how good the model is, what matters in it, and what to beware of."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fitline.document import numbers
from fitline.document.model import Part, Styled
from fitline.errors import FitlineError, listing
from fitline.fitting.model import Model
from fitline.output.describe import Description
from fitline.output.labels import expression
from fitline.output.report.accuracy import Accuracy
from fitline.output.report.analysis import MOST_LEADING, Analysis, had
from fitline.output.report.cautions import USELESS, Caution
from fitline.output.report.suggestions import short_search
from fitline.output.report.wording import joined


def _line(label: str, *text: str) -> Styled:
    tone = " mild" * (label in ("Check first", "Beware"))
    return Styled(Styled(f"{label}:", style="strong"), " ", " ".join(text), style=f"opening{tone}")


def _how_good(fit: Model, accuracy: Accuracy | None) -> str:
    if accuracy and not fit.estimate.reweights:
        return accuracy.verdict(fit.design.terms)
    if fit.estimate.target or fit.estimate.reweights or not fit.goodness.r_squared >= 0:
        return ""
    return f"On its own rows the model explains {numbers.percent(fit.goodness.r_squared)} of the variation."


def _what_matters(analysis: Analysis) -> str:
    fit, found, first = analysis.fit, analysis.meanings, analysis.leading
    if not first:
        settled = not found or math.isnan(fit.goodness.r_squared) or not fit.covariance
        return "" if settled else "The data does not settle the direction of any predictor."
    response = expression(fit.design.terms.response.node)
    names = joined([one.column for one in first])
    text = "Other things equal, " * (len(fit.design.terms.predictor_kinds) > 1)
    text += f"{response} goes {'most ' * (len(found) > len(first))}with {names}."
    if example := next(
        (one for one in first if one.column not in analysis.unreadable and one.clearest), None
    ):
        assert example.clearest
        text += f" {example.clearest.opening} {example.clearest.amount}."
    return text + _alone(fit, had(analysis.description), [one.column for one in first])


def _alone(fit: Model, description: Description | None, told: Collection[str]) -> str:
    """Predictors that share an effect hide each other, so the plainest tie of all can go unmentioned."""
    if not description or list(description.correlated[:1]) != [fit.design.terms.response.plain]:
        return ""
    ties = zip(description.correlated[1:], np.nan_to_num(description.correlations[0, 1:]), strict=True)
    strongest = sorted(ties, key=lambda tie: -abs(tie[1]))[:2]
    named = [
        f"{name} (correlation {tie:.2f})" for name, tie in strongest if abs(tie) >= 0.5 and name not in told
    ]
    return f" Taken alone it is also close to {joined(named)}." if named else ""


def _counted(rows: re.Match[str]) -> str:
    return f"{rows[1].count(',') + 1 + (int(rows[2].replace(',', '')) if rows[2] else 1):,} rows"


def _beware(cautions: Sequence[Caution]) -> str:
    first = re.sub(
        r"(?i)\b(?:lines|rows) ((?:\d+, ){3,}\d+) and (?:([\d,]+) more|\d+)", _counted, cautions[0].finding
    )
    others = [one.title.lower() for one in cautions[1:]]
    return first + f" There is more below, on {joined(others)}." * bool(others)


def _better(fit: Model) -> str:
    try:
        found = fit.once(short_search) if fit.estimate.is_least_squares else None
    except FitlineError:  # Its own section gives the reason.
        return ""
    if not (found and found.rmse < 0.95 * found.start_rmse):
        return ""
    gain = numbers.percent(1 - found.rmse / found.start_rmse)
    return f"Another formula misses unseen rows by {gain} less. It is under Changes that were tried."


def _not_used(left_out: Mapping[str, str]) -> str:
    if len(left_out) > MOST_LEADING:
        return f"{listing(left_out, 10)}. The reasons are under Data."
    return "; ".join(f"{name} ({reason})" for name, reason in left_out.items()) + "." * bool(left_out)


def opening(analysis: Analysis) -> list[Part]:
    """A response that is given away leaves nothing else worth saying."""
    fit, cautions, spoilt = analysis.fit, had(analysis.cautions) or [], analysis.is_given_away
    choice = fit.frame.choice if fit.frame else None
    useless = any(one.title == USELESS for one in cautions)
    lines = {
        "Check first": choice.guess if choice else "",
        "How good": "" if spoilt else _how_good(fit, analysis.accuracy),
        "What matters": "" if spoilt or useless else _what_matters(analysis),
        "Beware": _beware(cautions) if cautions else "",
        "Better": "" if spoilt else _better(fit),
        "Not used": _not_used(choice.left_out) if choice else "",
    }
    return [_line(label, text) for label, text in lines.items() if text]
