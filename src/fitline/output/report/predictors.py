"""The columns that a model predicts from, each with round values that are typical of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Kind
from fitline.document import numbers
from fitline.fitting.model import Model
from fitline.formula.design import Design
from fitline.formula.variables import Factor
from fitline.inference.grid import Value, levels_of
from fitline.output.description import date_text

_SECONDS = 86_400


@dataclass(frozen=True)
class Predictor:
    name: str
    kind: Kind
    usual: Value
    """A factor's commonest level, or a round number near the median."""
    levels: Sequence[str] = ()
    span: tuple[float, float] = (math.nan, math.nan)
    low: float = math.nan
    high: float = math.nan
    """Round numbers near the quartiles."""
    baseline: str = ""

    @property
    def has_times(self) -> bool:
        return (
            self.kind is Kind.DATE and self.span[1] - self.span[0] < 30 and any(end % 1 for end in self.span)
        )

    def text(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        if self.kind is not Kind.DATE:
            # Years and codes read badly with a comma.
            return numbers.brief(value, 12).replace(",", "" if abs(value) < 10_000 else ",")
        moment = np.datetime64(round(value * _SECONDS), "s")
        return str(moment).replace("T", " ") if self.has_times else date_text(value, "D")

    def end_text(self, end: float) -> str:
        """An end of the range, to a few digits of the range's own width, and never beyond it."""
        low, high = self.span
        if self.kind is Kind.DATE or not low < high:
            return self.text(end)
        places = -math.floor(math.log10((high - low) / 250))
        near = round(end, places)
        return self.text(round(near + (int(near < low) - int(near > high)) * 10.0**-places, places) + 0.0)

    @property
    def printed_span(self) -> tuple[float, float]:
        """The range, and also its ends as they are printed."""
        ends = list(map(self.end_text, self.span))
        if self.kind is Kind.DATE:
            printed = np.array(ends, "datetime64[s]").astype(float) / _SECONDS
        else:
            printed = np.array([float(end.replace(",", "")) for end in ends])
        return min(self.span[0], printed[0]), max(self.span[1], printed[1])


def rounded(value: float, gap: float, span: tuple[float, float]) -> float:
    """A round number within `span`, nearer to `value` than about a fifth of `gap`."""
    places = -math.floor(math.log10(gap / 2.5)) if gap > 0 else 12
    candidates = (round(value, more) for more in range(places, places + 16))
    return next((near for near in candidates if span[0] <= near <= span[1]), value) + 0.0


def _measured(name: str, kind: Kind, span: tuple[float, float], quartiles: Sequence[float]) -> Predictor:
    lowest, highest = span
    if not quartiles or not quartiles[0] < quartiles[2]:
        middle = quartiles[1] if quartiles else lowest / 2 + highest / 2
        quartiles = [lowest, middle, highest]
    gap = quartiles[2] - quartiles[0]
    if kind is Kind.DATE:
        ticks = next((ticks for ticks in (1, 24, 1440) if gap * ticks >= 4), _SECONDS)
        ticks = ticks if any(end % 1 for end in span) and highest - lowest < 30 else 1
        low, usual, high = (round(value * ticks) / ticks for value in quartiles)
    else:
        low, usual, high = (rounded(value, gap, span) for value in quartiles)
    return Predictor(name, kind, usual, (), span, low, high)


def computed_predictor(design: Design, factor: Factor) -> Predictor:
    """A factor such as month(date), as if it were a column."""
    baseline = design.baseline(factor)
    return Predictor(factor.column, Kind.TEXT, baseline, design.levels[factor.column], baseline=baseline)


def predictors(
    model: Model, quartiles: Mapping[str, Sequence[float]], commonest: Mapping[str, str] = {}
) -> dict[str, Predictor]:
    """Where a column has no `quartiles`, as in a saved model, the ends and middle of its range serve."""
    design, ranges = model.design, model.ranges
    baselines = {factor.column: design.baseline(factor) for factor in design.terms.factors}
    found = {}
    for name, kind in design.terms.slope_kinds.items():
        if levels := levels_of(design, name):
            baseline = baselines.get(name, levels[0])
            usual = commonest[name] if commonest.get(name) in levels else baseline
            found[name] = Predictor(name, kind, usual, levels, baseline=baseline)
        else:
            found[name] = _measured(name, kind, ranges[name], quartiles.get(name, ()))
    return found
