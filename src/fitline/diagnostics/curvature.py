"""A search for the one missing term that would best straighten the residuals. It runs on the sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, TypeGuard

import numpy as np

from fitline.data.batch import Array
from fitline.diagnostics.auxiliary import project
from fitline.diagnostics.survey import SampledRows
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.submodel import written
from fitline.formula.syntax import quote
from fitline.formula.variables import Numeric, Variable
from fitline.numerics.distributions import t_p_value

_MOST_PAIRED = 12


@dataclass(frozen=True)
class Bend:
    """What adding one term to the model would do."""

    subject: str
    """What the residuals bend with."""
    additions: tuple[str, ...] = ()
    """As a formula writes them; none for a power of the fitted values."""
    share: float = 0.0
    """Of the residual sum of squares, less what chance gives."""
    p_value: float = math.nan
    """Multiplied by the number of terms tried."""
    robust_p_value: float = math.nan
    """With HC3 errors, and not multiplied: uneven variance alone can make the other one small."""

    def tested(self, t: float, df: float, tries: int, robust_p_value: Any) -> "Bend":
        share, p_value = max((t**2 - 1) / (t**2 + df), 0.0), min(1.0, tries * float(t_p_value(t, df)))
        return replace(self, share=share, p_value=p_value, robust_p_value=float(robust_p_value))


def _standardised(values: Array) -> Array:
    centred = values - values.mean()
    return centred / (np.abs(centred).max() or 1.0)


def is_simple(variable: Variable) -> TypeGuard[Numeric]:
    """A column or a function of one, whose square or product a formula can write as it stands."""
    return isinstance(variable, Numeric) and not variable.call and variable.node.op in ("name", "call")


def product_bend(first: Numeric, second: Numeric) -> Bend:
    return Bend(f"{first.label} and {second.label} together", (f"{written(first)}:{written(second)}",))


def numeric_values(design: Design, sample: SampledRows) -> dict[Numeric, Array]:
    """Each numeric predictor on the sample, centred and within -1 and 1."""
    evaluator = Evaluator(sample.batch, design.states)
    numerics = (one for one in design.terms.variables if isinstance(one, Numeric))
    return {one: _standardised(evaluator.value(one.node)[0]) for one in numerics}


def _candidates(design: Design, sample: SampledRows) -> Iterator[tuple[Bend, Array]]:
    fitted = _standardised(sample.points.fitted)
    if design.terms.terms:
        yield from ((Bend("the fitted values"), fitted**power) for power in (2, 3))
    simple = {}
    present = {"".join(term.label.replace("**", "^").split()) for term in design.terms.terms}
    for variable, values in numeric_values(design, sample).items():
        name = written(variable)
        if is_simple(variable):
            simple[variable] = values
            square, cube = f"I({name}^2)", f"I({name}^3)"
            has_square = {f"{variable.label}^2", f"I({variable.label}^2)"} & present
            yield Bend(variable.label, (square,)), values**2
            yield Bend(variable.label, (cube,) if has_square else (square, cube)), values**2 * values
        elif variable.call is not None:
            inner = quote(variable.node.value) if variable.node.op == "name" else variable.node.text
            for higher in variable.call.basis.higher_degrees():
                yield Bend(inner, (higher.written(inner),)), values ** (higher.width or 1)
    if len(simple) <= _MOST_PAIRED:
        for first, second in combinations(simple, 2):
            yield product_bend(first, second), simple[first] * simple[second]


def bends(design: Design, sample: SampledRows) -> list[Bend]:
    """Squares, cubes and products that the model lacks, the most promising first."""
    found = list(_candidates(design, sample))
    if not found:
        return []
    points, weights = sample.points, sample.points.weights
    columns = np.array([*(values for _, values in found), points.residuals / points.scale.sigma])
    gram = sample.design.scaled(np.sqrt(weights)).gram()
    slopes, rank = project(gram, sample.design.sums(columns * weights))
    left = np.ascontiguousarray(columns - sample.design.times(slopes).T)
    squares, df = left**2 @ weights, points.counts.sum() - rank - 1
    new = np.flatnonzero(squares[:-1] > 1e-12 * (columns[:-1] ** 2 @ weights))
    if df < 1 or not squares[-1] > 0:
        return []
    results, residuals = [], left[-1]
    for place in new:
        column = left[place] / math.sqrt(squares[place])
        effect = float(column @ (weights * residuals))
        share = min(effect**2 / squares[-1], 1 - 1e-15)
        scores = column * weights / points.counts
        freedom = np.maximum(1 - points.leverages - scores * column, 1e-6)
        spread = math.sqrt(points.counts @ (scores * (residuals - effect * column) / freedom) ** 2)
        t, robust_t = math.sqrt(df * share / (1 - share)), effect / spread if spread else math.inf
        results.append(found[place][0].tested(t, df, len(new), t_p_value(robust_t, df)))
    return sorted(results, key=lambda bend: -bend.share)
