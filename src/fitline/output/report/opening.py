"""The first lines of a report: how good the model is, what matters in it, and what to beware of."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from fitline.document import numbers
from fitline.document.model import Part, Styled
from fitline.errors import listing
from fitline.fitting.model import Model
from fitline.output.describe import Description
from fitline.output.labels import expression
from fitline.output.report.accuracy import Accuracy
from fitline.output.report.cautions import Caution
from fitline.output.report.meanings import Meaning
from fitline.output.report.wording import joined

_MOST_LEADING = 3


def leading(found: Sequence[Meaning]) -> list[Meaning]:
    """The predictors whose direction is clear, or that were chosen, by how far they move the response."""
    clear = [one for one in found if one.strength > 1 or (not one.strength and one.reach > 0)]
    return sorted(clear, key=lambda one: -one.reach)[:_MOST_LEADING]


def _line(label: str, *text: str) -> Styled:
    return Styled(Styled(f"{label}:", style="strong"), " ", " ".join(text), style="opening")


def _how_good(fit: Model, accuracy: Accuracy | None) -> str:
    if accuracy and not fit.estimate.reweights:
        return accuracy.verdict(fit.design.terms)
    if fit.estimate.target or fit.estimate.reweights or not fit.goodness.r_squared >= 0:
        return ""
    return f"On its own rows the model explains {numbers.percent(fit.goodness.r_squared)} of the variation."


def _what_matters(fit: Model, found: Sequence[Meaning], unreadable: Collection[str]) -> str:
    if not (first := leading(found)):
        settled = not found or math.isnan(fit.goodness.r_squared) or not fit.covariance
        return "" if settled else "The data does not settle the direction of any predictor."
    response = expression(fit.design.terms.response.node)
    names = joined([one.column for one in first])
    text = (
        f"{response} goes most with {names}." if len(found) > len(first) else f"{response} goes with {names}."
    )
    if example := next((one for one in first if one.column not in unreadable and one.clearest), None):
        assert example.clearest
        text += f" {example.clearest.opening} {example.clearest.amount}."
    return text


def _alone(fit: Model, description: Description | None, told: Collection[str]) -> str:
    """Predictors that share an effect hide each other, so the plainest tie of all can go unmentioned."""
    if not description or list(description.correlated[:1]) != [fit.design.terms.response.plain]:
        return ""
    ties = zip(description.correlated[1:], np.nan_to_num(description.correlations[0, 1:]), strict=True)
    strongest = sorted(ties, key=lambda tie: -abs(tie[1]))[:2]
    named = [
        f"{name} (correlation {tie:.2f})" for name, tie in strongest if abs(tie) >= 0.5 and name not in told
    ]
    return f"Taken alone it is also close to {joined(named)}." if named and told else ""


def _counted(rows: re.Match[str]) -> str:
    return f"{rows[1].count(',') + 1 + (int(rows[2].replace(',', '')) if rows[2] else 1):,} rows"


def _beware(cautions: Sequence[Caution]) -> str:
    first = re.sub(
        r"(?i)\b(?:lines|rows) ((?:\d+, ){3,}\d+) and (?:([\d,]+) more|\d+)", _counted, cautions[0].finding
    )
    others = [one.title.lower() for one in cautions[1:]]
    return first + f" There is more below, on {joined(others)}." * bool(others)


def opening(
    fit: Model,
    accuracy: Accuracy | None,
    found: Sequence[Meaning],
    cautions: Sequence[Caution],
    unreadable: Collection[str],
    description: Description | None,
    spoilt: bool,
) -> list[Part]:
    """`spoilt` says that the first caution leaves nothing else worth saying."""
    choice = fit.frame.choice if fit.frame else None
    left_out = [name or "the unnamed column" for name in choice.left_out] if choice else []
    alone = _alone(fit, description, [one.column for one in leading(found)])
    lines = {
        "Check first": choice.guess if choice else "",
        "How good": "" if spoilt else _how_good(fit, accuracy),
        "What matters": "" if spoilt else f"{_what_matters(fit, found, unreadable)} {alone}".strip(),
        "Beware": _beware(cautions) if cautions else "",
        "Not used": f"{listing(left_out, 10)}. The reasons are under Data." if left_out else "",
    }
    return [_line(label, text) for label, text in lines.items() if text]
