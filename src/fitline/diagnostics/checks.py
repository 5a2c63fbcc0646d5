"""Verdicts on a fit's assumptions. A fault must be both unlikely by chance and large enough to matter.

docs/statistics.md gives the thresholds, and benchmarks/rates/checks.py measures how often they are met.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.diagnostics.advice import Adviser
from fitline.diagnostics.curvature import bends, numeric_values
from fitline.diagnostics.independence import UNRELATED, independence
from fitline.diagnostics.masked import SecondOpinion
from fitline.diagnostics.spread import STANDARD_SQUARES, on_predictor
from fitline.diagnostics.survey import MOST_NOTABLE, Survey, surveyed
from fitline.diagnostics.verdicts import Check, finding
from fitline.diagnostics.within_bends import within_bends
from fitline.document.numbers import p_clause
from fitline.fitting.model import Model
from fitline.formula.syntax import quote
from fitline.methods.robust import named_rows
from fitline.numerics.distributions import chi_squared_p_value
from fitline.records import cached_property

_ALPHA = 0.01
_ENOUGH_DF = 30
_MOST_NAMED = 25


def _after(check: Check, outlier: Check, noun: str = "outlier") -> Check:
    """One wild row can mimic a curve, an uneven spread or a skew, so it is the thing to look at first."""
    if not check.size:
        return check
    summary = f"{check.summary} The {noun} may be the only cause."
    return replace(check, summary=summary, size=min(check.size, 0.99 * outlier.size))


class Unevenness(NamedTuple):
    """The clearest way in which the residuals' variance differs from row to row."""

    p_value: float
    variation: float
    subject: str
    rise: float
    """How much of it is a rise with the fitted values, from about -1 to 1."""

    @property
    def is_real(self) -> bool:
        return self.p_value < _ALPHA and self.variation >= 0.2

    @property
    def summary(self) -> str:
        trend = f"{'grows' if self.rise > 0 else 'shrinks'} with the fitted values"
        return f"The residuals' spread {trend if abs(self.rise) > 0.6 else f'varies with {self.subject}'}"


def unevenness(model: Model) -> Unevenness | None:
    """None if there is nothing that the spread could follow."""
    survey, weighted = surveyed(model, "Checking the spread"), model.selection.has_precisions
    spread, points, values = survey.spread, survey.sample.points, numeric_values(model.design, survey.sample)
    # Each regression comes with what it is on, and how many of its kind are tried.
    tried = [
        (spread.on_design(STANDARD_SQUARES), "the predictors", 1),
        (spread.on_fitted(STANDARD_SQUARES, weighted), "the fitted values" + " or weights" * weighted, 1),
        *((on_predictor(points, x), variable.label, len(values)) for variable, x in values.items()),
    ]
    rated = []
    for regression, subject, count in tried:
        if (one := regression.discounted(survey.scale)).statistic >= 0:
            rise = spread.rises_with_fitted / (one.variation or math.inf)
            rated.append(Unevenness(min(1.0, 3 * count * one.p_value), one.variation, subject, rise))
    real = [one for one in rated if one.is_real]
    return max(real, key=lambda one: one.variation) if real else min(rated, default=None)


@dataclass(frozen=True, eq=False)
class Examiner:
    """The checks that read the residuals."""

    model: Model
    survey: Survey

    def checks(self) -> list[Check]:
        outliers, shapes = self.outliers(), [self.linearity(), self.constant_variance(), self.normality()]
        if masked := self.masked_outliers():
            outliers, shapes = masked, [_after(check, masked, "outliers") for check in shapes]
        elif outliers.verdict == "problem" and (self.survey.notable.outlier_p_values < _ALPHA).sum() == 1:
            shapes = [_after(check, outliers) for check in shapes]
        return [*shapes, self.influence(), outliers, self.independence()]

    def _passed(self, name: str, summary: str, evidence: str) -> Check:
        """With few rows, finding nothing is not finding that there is nothing."""
        if (df := self.survey.scale.df) >= _ENOUGH_DF:
            return Check(name, "ok", summary, evidence)
        summary = f"Too few rows to tell: with {df} residual df, only a gross fault would show."
        return Check(name, "unclear", summary, evidence)

    @property
    def _adviser(self) -> Adviser:
        return self.model.once(Adviser)

    def linearity(self) -> Check:
        name, model, sample = "linearity", self.model, self.survey.sample
        found = within_bends(model, sample) if model.design.terms.absorbed else bends(model.design, sample)
        if not found:
            verdict = "unclear" if self.survey.scale.df < 2 else "ok"
            return Check(
                name, verdict, "There is no curve that the model could be missing, or no row to show it."
            )
        notable = [bend for bend in found if bend.p_value < _ALPHA and bend.share >= 0.01]
        if not (real := [bend for bend in notable if bend.robust_p_value < 0.05]):
            best = found[0]
            evidence = f"The best further power or product would explain {best.share:.1%} of what is left"
            evidence += f" ({p_clause(best.p_value)})."
            if best in notable:
                summary = f"The residuals may bend with {best.subject}, but only a few noisy rows say so."
                return Check(name, "unclear", summary, evidence)
            return self._passed(name, "The residuals show no curve that matters.", evidence)
        best = next((bend for bend in real if bend.additions and bend.share >= 0.8 * real[0].share), real[0])
        term = "One more term" if best.additions else "A power of the fitted values"
        evidence = (
            f"{term} would explain {best.share:.1%} of the residual variance ({p_clause(best.p_value)})."
        )
        summary = (
            f"The residuals bend with {best.subject}, so the model's shape is wrong and its estimates biased."
        )
        remedy = self._adviser.straightening() or 'See where in fit.plot("residuals").'
        return finding(name, best.share / 0.1, summary, evidence, remedy)

    def constant_variance(self) -> Check:
        name = "constant variance"
        if not (found := self.model.once(unevenness)):
            return self._passed(name, "There is nothing that the spread of the residuals could follow.", "")
        evidence = f"The variance differs from row to row by about {found.variation:.0%} of its mean"
        evidence += f" ({p_clause(found.p_value)})."
        if not found.is_real:
            return self._passed(name, "The residuals' spread is even enough.", evidence)
        if self.model.errors().errors.allows_uneven_variance:
            summary = f"{found.summary}. The errors allow for that; prediction intervals do not."
            return Check(name, "ok", summary, evidence)
        remedy = 'Use se="hc3" (--se hc3).'
        if found.rise > 0.3:
            remedy = f"{remedy} {self._adviser.logging() or self._adviser.against_logging()}".strip()
        summary = f"{found.summary}, so the errors, p-values and intervals are off."
        return finding(name, found.variation / 0.75, summary, evidence, remedy)

    def normality(self) -> Check:
        name, shape = "normality", self.survey.shape
        if shape.n < 8 or math.isnan(shape.skew):
            return Check(name, "unclear", "There are too few distinct residuals to judge their shape.")
        p_value, excess = float(chi_squared_p_value(shape.omnibus, 2)), shape.kurtosis - 3
        evidence = f"Skew {shape.skew:z.2f} and kurtosis {shape.kurtosis:.2f}, against 0 and 3"
        evidence += f" ({p_clause(p_value)})."
        departure = max(abs(shape.skew) / 0.5, excess / 1.5, -excess / 1.0)
        if p_value >= _ALPHA or departure < 1:
            return self._passed(name, "The residuals are close enough to normal.", evidence)
        skewed = abs(shape.skew) >= 0.5 and shape.skew**2 >= excess / 6
        tails = "have heavy tails" if excess > 0 else "have short tails or two peaks"
        form = f"are skewed to the {'right' if shape.skew > 0 else 'left'}" if skewed else tails
        few = self.survey.scale.df < 100
        harm = "prediction intervals are off; p-values still hold"
        if few:
            harm = "p-values and intervals are only rough"
        remedy = 'See fit.plot("qq"), and check the extreme rows in fit.worst_rows().'
        if skewed and shape.skew > 0:
            remedy = self._adviser.logging() or remedy
        # It never biases an estimate, so it stays a warning, and ranks lower once averaging has set in.
        size = (0.6 if few else 0.25) * departure / (1 + departure)
        return finding(name, size, f"The residuals {form}, so {harm}.", evidence, remedy)

    def _named(self, positions: Array) -> str:
        table = self.model.data("Naming a row")
        names = [table.describe_row(int(at)).removesuffix(f" of {table.source}") for at in positions[:3]]
        rest = len(positions) - len(names)
        more = f" and {'at least ' * (len(positions) >= MOST_NOTABLE)}{rest:,} more" if rest else ""
        return ", ".join(names) + more

    def _all_named(self, positions: Array) -> str:
        if len(positions) >= MOST_NOTABLE:
            return self._named(positions)
        return named_rows(self.model.data("Naming a row"), np.sort(positions[:_MOST_NAMED]), len(positions))

    def influence(self) -> Check:
        name, at_one = "influence", self.survey.leverage_one_rows
        worst = self.survey.worst(MOST_NOTABLE)
        if self.survey.scale.df < 2 or math.isnan(largest := float(worst.cooks[0])):
            return Check(name, "unclear", "There are too few rows to leave one out.")
        evidence = f"The largest Cook's distance is {largest:.3g}, at {self._named(worst.positions[:1])}"
        evidence += f", whose leverage is {worst.leverages[0]:.3g}."
        if at_one:
            evidence += (
                f" {at_one:,} row{' has' if at_one == 1 else 's have'} leverage 1, and cannot be checked."
            )
        strong = (worst.cooks >= 1) | ((worst.cooks >= 0.5) & (np.abs(worst.student) >= 3))
        if not strong.any():
            return Check(name, "ok", "No single row decides the fit.", evidence)
        rows = self._named(worst.positions[strong])
        summary = f"The fit leans on {rows}: without one such row, it moves by about its error or more."
        remedy = (
            "Check the values in fit.worst_rows(). If they are right, report the fit with and without them."
        )
        return finding(name, 0.6 * largest**0.75, summary, evidence, remedy + self._robust.comparison())

    @cached_property
    def _robust(self) -> SecondOpinion:
        return SecondOpinion(self.model, self.survey)

    def masked_outliers(self) -> Check | None:
        """Several outliers draw the line to themselves, and then none of them stands out from it."""
        (positions, count), notable = self._robust.far_rows(), self.survey.notable
        seen = notable.positions[notable.outlier_p_values < _ALPHA]
        if not (majority := self._robust.majority) or (
            np.isin(positions, seen).all() and count == len(positions)
        ):
            return None
        rows = named_rows(self.model.data("Naming a row"), positions[:_MOST_NAMED], count)
        lie, pull = ("lies", "pulls") if count == 1 else ("lie", "pull")
        summary = (
            f"{rows[0].upper()}{rows[1:]} {lie} far from the line that the other rows follow, and {pull} the "
            "fit so hard that its own residuals hide that."
        )
        evidence = (
            f"Each is over {majority.critical:.1f} standard errors from a fit to the others, and the line "
            f"moves by {majority.move:.2g} of their sigma."
        )
        remedy = "Check those rows for a slip, or for a kind of case that the model lacks."
        remedy += self._robust.comparison() + " Its set_aside lists the rows." * (count > _MOST_NAMED)
        return finding("outliers", min(majority.move / 0.75, 4.0), summary, evidence, remedy)

    def outliers(self) -> Check:
        name, points = "outliers", self.survey.notable
        points = points.take(np.lexsort((points.positions, -np.abs(points.standard))))
        p_values = points.outlier_p_values
        if math.isnan(p_values[0]):
            return Check(name, "unclear", "There are too few rows to leave one out.")
        evidence = f"The largest studentised residual is {points.student[0]:.3g}, "
        evidence += f"at {self._named(points.positions[:1])}; Bonferroni {p_clause(p_values[0])}."
        far = p_values < _ALPHA
        share = float(points.counts[far] @ points.standard[far] ** 2) / self.survey.scale.df
        if not far.any():
            return Check(name, "ok", "No row lies too far from the fit.", evidence)
        if share < 0.025 and abs(points.student[0]) < 7:
            return Check(name, "ok", "A few rows lie far out, but too few to move the fit.", evidence)
        one = far.sum() == 1
        summary = (
            f"The response at {self._all_named(points.positions[far])} is too far from the fit to be chance, "
            f"and {'makes' if one else 'they make'} up {100 * min(share, 1):.3g}% of the residual variance."
        )
        remedy = f"Check {'that row' if one else 'those rows'} for a slip in typing or in units."
        return finding(name, share / 0.25, summary, evidence, remedy + self._robust.comparison())

    def independence(self) -> Check:
        found = independence(self.model, self.survey)
        if (absorbed := self.model.design.terms.absorbed) and not found.size:
            if self.model.errors().errors.allows_dependence:
                return Check("independence", "ok", "The errors allow for related rows.")
            summary = "Rows that share a level are often related beyond its effect, which demeaning hides."
            return Check(
                "independence", "unclear", summary, remedy=f'Use se="cluster:{quote(absorbed[0][0])}".'
            )
        nothing = found.verdict == "ok" and found.summary == UNRELATED
        return self._passed(found.name, found.summary, found.evidence) if nothing else found
