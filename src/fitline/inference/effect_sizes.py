"""The sizes of a fit's terms on scales that can be compared."""

import math
from typing import Any

import numpy as np

from fitline.fitting.model import Model
from fitline.inference.anova import Anova
from fitline.moments.sample import Sample


def partial_r_squared(model: Model) -> dict[str, Any]:
    *terms, left = Anova(model).table()
    shares = [one.sum_sq / (one.sum_sq + left.sum_sq or math.nan) for one in terms]
    return {"term": [one.term for one in terms], "df": [one.df for one in terms], "partial_r_squared": shares}


def standardised(model: Model, level: float) -> dict[str, Any]:
    """The slopes, in standard deviations of the response for one of their own column."""
    design, first = model.design, int(model.design.terms.intercept)
    moments = model.estimate.moments or Sample(model.data("Standardising"), design, model.selection).moments()
    spreads = np.sqrt(moments.column_squares(centred=True))
    ratios = spreads[design.slots[first:]] / (spreads[moments.response] or math.nan)
    columns = model.coefficients(level)
    scaled = {
        name: columns[name][first:] * ratios for name in columns if name.startswith(("est", "std", "conf"))
    }
    return {"term": model.terms[first:]} | scaled
