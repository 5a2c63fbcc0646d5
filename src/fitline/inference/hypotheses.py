"""The joint test of linear hypotheses."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fitline.covariance.meat import whitened_contrasts
from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.inference.baselines import baseline_notes
from fitline.inference.bootstrap import WildRequest, wild_test
from fitline.inference.hypothesis_text import HypothesisParser
from fitline.inference.wald import check_joint, effects
from fitline.numerics.distributions import t_critical


@dataclass(frozen=True)
class Restriction:
    """One equation: the estimate of its left side less its right, with that estimate's standard error."""

    hypothesis: str
    estimate: float
    std_error: float


@dataclass(frozen=True, repr=False)
class HypothesisTest(Printable):
    """What `fit.test` returns.

    >>> import fitline
    >>> result = fitline.ols("Y ~ X", "example:auto_insurance").test("X = 3")
    >>> result.df, result.df_denominator, round(result.p_value, 4)
    (1, 61, 0.0383)
    """

    restrictions: tuple[Restriction, ...]
    statistic: float
    """F; for one restriction, the square of t."""
    df: int
    df_denominator: float
    p_value: float
    errors: str
    conf_low: float = math.nan
    conf_high: float = math.nan
    """For one equation, the values of its terms that the test accepts: for "x = 3", those of x."""
    level: float = 0.95
    bootstrap: str | None = None
    """How the draws were made, if the p-value and the interval come from them."""
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return numbers.plain(asdict(self))

    def _parts(self) -> list[Part]:
        rows = [
            [one.hypothesis, numbers.number(one.estimate), numbers.number(one.std_error)]
            for one in self.restrictions
        ]
        f_test = numbers.f_test(self.statistic, self.df, self.df_denominator)
        if math.isnan(self.statistic):
            result = "undefined: these errors leave no variance, or too little, to test against"
        else:
            f_test = numbers.number(self.statistic) if self.bootstrap else f_test
            result = f"{f_test}, p {numbers.p_value(self.p_value)}"
        facts = [("F", result), ("Errors", self.errors)]
        if self.bootstrap:
            facts.append(("Bootstrap", self.bootstrap))
            if not math.isnan(self.conf_low):
                ends = f"{numbers.number(self.conf_low)} to {numbers.number(self.conf_high)}"
                facts.append((f"{100 * self.level:g}% interval", ends))
        return [
            Grid(["hypothesis", "left - right", "std error"], rows),
            Facts(facts),
            *bullets(self.notes, "Notes"),
        ]


def _independent(rows: Array) -> Array:
    """The restrictions that the others do not already imply."""
    from scipy.linalg import qr

    rows = rows / np.linalg.norm(rows[:, :-1], axis=1, keepdims=True)
    triangle, order = qr(rows[:, :-1].T, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > 1e-13).sum())
    implied = np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:]).T
    targets = rows[order, -1]
    slack = 1e-9 * (np.abs(implied) @ np.abs(targets[:rank]) + np.abs(targets[rank:]))
    if (np.abs(implied @ targets[:rank] - targets[rank:]) > slack + 1e-14 * np.abs(targets).max()).any():
        raise FitlineError("The hypotheses contradict each other. Remove one of them.")
    return np.sort(order[:rank])


def joint_test(
    model: Model, hypotheses: Sequence[Any], level: float = 0.95, wild: WildRequest | None = None
) -> HypothesisTest:
    design, covariance = model.design, model.errors("tests")
    if not all(isinstance(text, str) for text in hypotheses):
        raise FitlineError('Write hypotheses as text, as in fit.test("x = 2 * z").')
    model.require_convergence("A test")
    solution = covariance.solution
    with np.errstate(all="ignore"):
        parser = HypothesisParser(design)
        equations = [equation for text in hypotheses for equation in parser.equations(text)]
    if not equations:
        raise FitlineError('There is no hypothesis to test. Write, for example, "x = 0" or "x = 2 * z".')
    check_joint(len(equations))
    for text, row in equations:
        if not np.isfinite(row).all() or not row[:-1].any():
            raise FitlineError(
                f"The hypothesis {text!r} restricts no coefficient. Name a term; a baseline counts as 0."
            )
        if len(aliased := np.flatnonzero((row[:-1] != 0) & ~solution.kept)):
            raise FitlineError(
                f"{design.columns[aliased[0]].label} is aliased, so it has no estimate to test. "
                "Leave it out of the hypothesis, or use fit.anova()."
            )
    rows = np.array([row for _, row in equations])
    contrasts, targets = rows[:, :-1][:, solution.kept], -rows[:, -1]
    errors, df = covariance.of_contrasts(contrasts)
    gaps = contrasts @ solution.coef[solution.kept] - targets
    chosen = _independent(rows)
    found = effects(solution, contrasts[chosen], targets[chosen])
    test = covariance.f_test(found.directions, found.effects, float(np.max(df)) if len(chosen) == 1 else None)
    restrictions = map(Restriction, (text for text, _ in equations), gaps.tolist(), errors.tolist())
    notes = baseline_notes(design, rows[:, :-1])
    if np.isnan(errors).any() and covariance.sandwich and covariance.sandwich.leverage_one:
        lone = "cluster" if covariance.errors.clusters else "row"
        notes += (f"It rests on a single {lone}, which has none to compare with.",)
    kind, first = covariance.description, chosen[0]
    result = HypothesisTest(tuple(restrictions), *test, test.p_value, kind, level=level, notes=notes)
    ends = np.array([-1, 1]) * t_critical(level, test.df_denominator) * errors[first]
    if wild:
        drawn = wild_test(model, found, level, wild)
        result = replace(result, df_denominator=math.nan, **drawn.figures)
        # The effect is the gap in a unit of its own, which may be negative.
        unit = float(whitened_contrasts(solution, contrasts[[first]])[0] @ found.directions[0])
        ends = np.sort(-unit * np.array(drawn.accepted))
    if len(chosen) > 1:
        return result
    low, high = (gaps[first] + targets[first] + ends).tolist()
    return replace(result, conf_low=low, conf_high=high)
