"""Predictors that give the response away, as its parts give away a total."""

import math
from dataclasses import dataclass

from fitline.fitting.model import Model

_FEWEST_SPARE_ROWS = 3


@dataclass(frozen=True)
class Giveaway:
    places: list[int]
    """The coefficients that make up the response. The others are rounding noise."""
    columns: list[str]
    is_sum: bool
    is_exact: bool

    @property
    def is_certain(self) -> bool:
        return self.is_sum or self.is_exact


def giveaway(fit: Model) -> Giveaway | None:
    """A law that needs every predictor, such as a calibration line, is a good fit and no giveaway."""
    goodness, design = fit.goodness, fit.design
    spread, left = goodness.spread, math.sqrt(max(goodness.residual_squares, 0.0) / goodness.weight)
    if not left < 0.01 * spread or fit.n - len(fit.estimate.in_model) < _FEWEST_SPARE_ROWS:
        return None
    widths = {name: high - low for name, (low, high) in fit.ranges.items()}
    noise, terms = max(1e-7 * spread, 20 * left), fit.terms
    places = [at for at in fit.estimate.in_model if abs(fit.coef[at]) * widths.get(terms[at], 1.0) > noise]
    used = [design.terms.terms[term] for at in places if (term := design.columns[at].term) is not None]
    columns = list(dict.fromkeys(name for term in used for name in term.columns))
    others = len(design.terms.slope_kinds) - len(columns)
    is_plain = len(columns) == len(places) == len(used) and all(t.label in widths for t in used)
    is_sum = is_plain and left < 1e-3 * spread and all(abs(abs(fit.coef[at]) - 1) < 1e-3 for at in places)
    is_exact = left < 1e-9 * spread
    if not columns or not (is_sum or (others and is_exact) or others >= max(3, len(columns))):
        return None
    return Giveaway(list(map(int, places)), columns, is_sum, is_exact)
