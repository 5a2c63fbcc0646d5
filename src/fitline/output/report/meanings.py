"""What each predictor means, in plain words and in its own units.

Every sentence compares two imagined rows, so it is right whatever the formula does with the columns.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.covariance import Covariance
from fitline.data.batch import Array, Kind
from fitline.document import numbers
from fitline.document.model import Styled
from fitline.errors import FitlineError, listing
from fitline.fitting.model import Model
from fitline.formula.terms import Term
from fitline.formula.variables import Factor
from fitline.inference.anova import Anova
from fitline.inference.grid import ReferenceGrid, Value
from fitline.output.labels import expression
from fitline.output.report.predictors import Predictor, computed_predictor, rounded
from fitline.output.report.shapes import EffectShape, factors_apart, has_steps, shape_in, unlogged

_MOST_CANDIDATES = 24
"""How many predictors, and how many levels of one, are weighed for a sentence."""
_MOST_STATEMENTS = 6
_TIME_STEPS = (
    ("year", 365.25, 3),
    ("day", 1.0, 3),
    ("hour", 1 / 24, 3),
    ("minute", 1 / 1440, 3),
    ("second", 1 / 86400, 0),
)


@dataclass(frozen=True)
class Statement:
    opening: str
    amount: str
    interval: str

    def sentence(self) -> Styled:
        interval = Styled(self.interval and f" ({self.interval})", style="quiet")
        return Styled(f"{self.opening} ", Styled(self.amount, style="strong"), interval, ".")


@dataclass(frozen=True)
class Meaning:
    column: str
    caption: str
    statements: Sequence[Statement]
    remark: str
    strength: float = field(compare=False)
    """Above 1 if some interval excludes zero; 0 if there are none."""
    reach: float = field(default=0.0, compare=False)
    """How much worse the fit would be without it, on a scale that the fit's predictors share."""
    clearest: Statement | None = field(default=None, compare=False)


Setting = Mapping[str, Value]
"""An imagined row: these values, and the usual one of every other predictor."""


class Difference(NamedTuple):
    estimate: float
    """NaN if the data cannot tell."""
    half_width: float

    @property
    def strength(self) -> float:
        """Above 1 if the interval excludes zero; 0 if there is no interval."""
        if math.isnan(self.estimate + self.half_width) or not self.estimate:
            return 0.0
        return abs(self.estimate) / self.half_width if self.half_width > 0 else math.inf


@dataclass(frozen=True)
class _Move:
    words: str
    before: Value
    after: Value


def _evidence(fit: Model) -> Array:
    """For each coefficient its |t|, or with no errors its effect over its column's whole range."""
    if fit.covariance:
        return np.abs(fit.coefficients()["statistic"])
    widths = {name: high - low for name, (low, high) in fit.ranges.items()}
    return np.abs(fit.coef) * [widths.get(term, 1.0) for term in fit.terms]


def explain(fit: Model, predictors: Mapping[str, Predictor]) -> list[Meaning]:
    """The predictors with the best evidence, the clearest first."""
    evidence: dict[str, float] = defaultdict(float)
    by_level: dict[tuple[str, str], float] = defaultdict(float)
    apart = factors_apart(fit.design.terms)
    predictors = {**predictors, **{key: computed_predictor(fit.design, one) for key, one in apart.items()}}
    for place, t in zip(fit.estimate.in_model, _evidence(fit)[fit.estimate.in_model], strict=True):
        if (column := fit.design.columns[place]).term is not None and not math.isnan(fit.coef[place]):
            for name in _names(fit.design.terms.terms[column.term], apart):
                evidence[name] = max(evidence[name], t)
                for level in column.levels:
                    by_level[name, level] = max(by_level[name, level], t)
    reference = ReferenceGrid(fit, {name: one.usual for name, one in predictors.items()})
    names = sorted((name for name in predictors if name in evidence), key=lambda name: -evidence[name])
    found = [_meaning(reference, predictors, name, by_level) for name in names[:_MOST_CANDIDATES]]
    reach = _reach(fit) or {one.column: one.strength or evidence[one.column] for one in found}
    found = [replace(one, reach=reach.get(one.column, 0.0)) for one in found]
    return sorted(found, key=lambda one: (-min(one.strength, 1.0), -one.reach))


def _reach(fit: Model) -> dict[str, float]:
    """The sums of squares of each column's terms. A t would slight a factor whose levels share its effect."""
    if not fit.estimate.is_least_squares:
        return {}
    try:
        squares = {
            one.term: one.sum_sq
            for one in Anova(replace(fit, covariance=Covariance(CLASSICAL, fit.estimate))).table(2)
        }
    except FitlineError:
        return {}
    reach: dict[str, float] = defaultdict(float)
    for term in fit.design.terms.terms:
        for name in set(term.columns):
            reach[name] += float(np.nan_to_num(squares.get(term.label, 0.0)))
    return reach


def _names(term: Term, apart: Mapping[str, Factor]) -> list[str]:
    own = ((v.column,) if isinstance(v, Factor) and v.column in apart else v.columns for v in term.variables)
    return [name for names in own for name in names]


def _meaning(
    reference: ReferenceGrid,
    predictors: Mapping[str, Predictor],
    name: str,
    by_level: Mapping[tuple[str, str], float],
) -> Meaning:
    fit, subject, terms = reference.model, predictors[name], reference.model.design.terms
    apart = factors_apart(terms)
    together = (names for term in terms.terms if name in (names := _names(term, apart)))
    partners = [predictors[other] for other in {n: None for names in together for n in names if n != name}]
    shape = None if subject.levels else shape_in(terms, name, apart)
    logged = unlogged(terms) is not None
    steps = _level_steps(fit, subject, by_level) if shape is None else _steps(subject, shape, logged)
    settings = _settings(partners, max(1, _MOST_STATEMENTS // max(1, len(steps))))
    cases = [(setting, step) for setting in settings for step in steps]
    rows = [{**setting, name: value} for setting, step in cases for value in (step.before, step.after)]
    varied = {one: [row[one] for row in rows] for one in rows[0]} if rows else {}
    differences = map(Difference, *(v.tolist() for v in reference.differences(varied))) if rows else []
    known = [pair for pair in zip(cases, differences, strict=True) if not math.isnan(pair[1].estimate)]
    clearest = sorted(range(len(known)), key=lambda place: -known[place][1].strength)[:_MOST_STATEMENTS]
    if fit.covariance:  # A level of one row has an estimate, and nothing to say how far off that is.
        clearest = [at for at in clearest if not math.isnan(known[at][1].half_width)] or clearest
    statements = [
        _statement(fit, _condition(setting, partners) + step.words, difference)
        for (setting, step), difference in (known[place] for place in sorted(clearest))
    ]
    remarks = []
    if len(known) < len(cases) or not known:
        remarks.append(
            f"The data cannot separate {'some of its' if known else 'its'} effects from other terms."
        )
    if shape is EffectShape.CURVE and has_steps(terms, name, apart):
        remarks.append("The relation has steps.")
    elif shape is EffectShape.CURVE:
        remarks.append("The relation is curved" + ("." if partners else _turn(reference, subject)))
    if len(subject.levels) > _MOST_STATEMENTS + 1:
        remarks.append(f"These are the clearest of its {len(subject.levels):,} levels.")
    if partners:
        remarks.append(f"The size depends on {listing([partner.name for partner in partners], 4)}.")
    caption = "" if fit.caption(name) == name else fit.caption(name)
    strength = max((difference.strength for _, difference in known), default=0.0)
    best = statements[sorted(clearest).index(clearest[0])] if clearest else None
    column = apart[name].columns[0] if name in apart else name
    return Meaning(column, caption, statements, " ".join(remarks), strength, clearest=best)


def _rather(subject: Predictor, before: Value, after: Value) -> _Move:
    return _Move(f"{subject.name} is {subject.text(after)} rather than {subject.text(before)}", before, after)


def _level_steps(fit: Model, subject: Predictor, by_level: Mapping[tuple[str, str], float]) -> list[_Move]:
    """Nobody chose the default model's baselines, and the first in the alphabet may have only a few rows."""
    unchosen = fit.frame and fit.frame.choice and 2 < len(subject.levels) <= 4 * _MOST_CANDIDATES
    start = subject.usual if unchosen else subject.baseline
    others = [level for level in subject.levels if level != start]
    best = set(sorted(others, key=lambda level: -by_level.get((subject.name, level), 0))[:_MOST_CANDIDATES])
    return [_rather(subject, start, level) for level in others if unchosen or level in best]


def _steps(subject: Predictor, shape: EffectShape, logged: bool) -> list[_Move]:
    name, (lowest, highest), start = subject.name, subject.span, float(subject.usual)
    width = highest - lowest
    if not width > 0:
        return []
    if shape is EffectShape.CURVE:
        points = sorted({subject.low, start, subject.high})
        return [_rather(subject, *pair) for pair in pairwise(points)]
    if shape is EffectShape.LOGARITHM and lowest > 0:
        percent = 1 if logged or highest < 1.2 * lowest else 10
        return [_Move(f"{name} is {percent}% higher", start, start * (1 + percent / 100))]
    if shape is EffectShape.LOGARITHM:
        return [_rather(subject, subject.low, subject.high)]
    if subject.kind is Kind.DATE:
        unit, days, _ = next(step for step in _TIME_STEPS if width >= step[1] * step[2])
        return [_Move(f"{name} is one {unit} later", start, start + days)]
    if width == 1 and lowest.is_integer() and start in (lowest, highest):
        return [_rather(subject, lowest, highest)]
    size = 1.0 if 1 < width < 10_000 else 10.0 ** math.floor(math.log10(width / (10 if width > 1 else 2)))
    return [_Move(f"{name} is higher by {numbers.brief(size)}", start, start + size)]


def _settings(partners: Sequence[Predictor], room: int) -> list[Setting]:
    """A few values of the first predictor that the subject interacts with."""
    if not partners:
        return [{}]
    first = partners[0]
    values: list[Value] = [first.usual, *first.levels] if first.levels else [first.low, first.high]
    return [
        {first.name: value} for value in list(dict.fromkeys(values if room > 1 else [first.usual]))[:room]
    ]


def _condition(setting: Setting, partners: Sequence[Predictor]) -> str:
    if not partners:
        return "Where "
    held = [f"{one.name} = {one.text(setting.get(one.name, one.usual))}" for one in partners[:3]]
    return f"At {', '.join(held)}{' and typical other values' * (len(partners) > 3)}: where "


def _turn(reference: ReferenceGrid, subject: Predictor) -> str:
    """Where the curve is highest or lowest, if it turns just once within the data."""
    lowest, highest = subject.span
    values = np.linspace(lowest, highest, 401)
    try:
        rising = np.diff(reference.heights({subject.name: values})) > 0
    except FitlineError:
        return "."
    turns = np.flatnonzero(rising[1:] != rising[:-1])
    if len(turns) != 1:
        return "."
    near = rounded(float(values[turns[0] + 1]), (highest - lowest) / 10, subject.span)
    return f", and is {'highest' if rising[0] else 'lowest'} near {subject.name} = {subject.text(near)}."


def _statement(fit: Model, opening: str, difference: Difference) -> Statement:
    terms = fit.design.terms
    logged = unlogged(terms)
    unit = " days" if terms.kinds.get(terms.response.plain or "") is Kind.DATE else ""

    def size(change: float) -> str:
        if logged is None:
            return f"{numbers.brief(abs(change))}{unit}"
        return f"{numbers.brief(100 * abs(math.expm1(min(change * logged[1], 700.0))))}%"

    def worded(change: float) -> str:
        return f"{size(change)} {'lower' if change < 0 else 'higher'}"

    estimate, half_width = difference.estimate, difference.half_width
    low, high = estimate - half_width, estimate + half_width
    if math.isnan(half_width):
        interval = "the data gives no interval" * bool(fit.covariance)
    elif half_width == 0 or (size(low) == size(high) and low * high > 0):
        interval = ""
    elif low < 0 < high:
        interval = f"unclear: the 95% interval is {worded(low)} to {worded(high)}"
    else:
        interval = f"95% interval {' to '.join(map(size, sorted((low, high), key=abs)))}"
    subject = f"{logged[0]} is typically" if logged else f"{expression(terms.response.node)} is on average"
    if target := fit.estimate.target:
        subject = f"{target} of {logged[0] if logged else expression(terms.response.node)} is"
    return Statement(f"{opening}, {subject}", worded(estimate) if estimate else "the same", interval)
