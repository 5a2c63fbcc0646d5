"""Outliers that hide each other from least squares, found by an MM-estimate on the survey's sample."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.covariance.meat import Whitened, Whitener
from fitline.data.batch import Array
from fitline.data.threads import one_blas_thread
from fitline.diagnostics.influence import RowInfluence
from fitline.diagnostics.survey import MOST_NOTABLE, Survey
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.numerics.distributions import t_critical
from fitline.records import cached_property
from fitline.solvers.m_estimation import Cases, inverse_root
from fitline.solvers.robust import RobustLine, least_scale, mm_line
from fitline.solvers.s_search import fewer, rough_s_estimate

MAX_SEARCHED = 40
"""Coefficients."""
_SUSPECT, _ALPHA, _LEAST_MOVE = 3.0, 0.01, 0.5


def _cases(points: RowInfluence, design: Whitened) -> Cases:
    """The residuals on the whitened design, so that a line is what it adds to least squares."""
    x = design.scaled(np.sqrt(points.weights / points.counts)).dense().T
    return Cases(np.ascontiguousarray(x), points.pearson, points.counts, points.positions)


@dataclass(frozen=True, eq=False)
class Majority:
    """Least squares on the rows near a robust line, and a test of each other row against it."""

    coef: Array
    root: Array
    sigma: float
    critical: float
    move: float
    """How far the fit on all the rows is from this one, at these rows, in their sigmas."""

    @classmethod
    def of(cls, cases: Cases, coef: Array, scale: float, n: int) -> "Majority":
        rank, near = len(coef), np.abs(cases.residuals(coef)) < _SUSPECT * scale
        kept = cases.take(np.flatnonzero(near))
        root = inverse_root(kept.gram())
        coef = coef + root @ (kept.x @ (kept.counts * kept.residuals(coef)) @ root)
        df = max(kept.n - rank, 1.0)
        sigma = max(math.sqrt(kept.counts @ kept.residuals(coef) ** 2 / df), scale / 2)
        critical = float(t_critical(1 - _ALPHA / n, df))
        return cls(
            coef, root, sigma, critical, math.sqrt(kept.counts @ (coef @ kept.x) ** 2 / kept.n) / sigma
        )

    def far(self, cases: Cases, margin: float = 1.0) -> Array:
        spreads = self.sigma * np.sqrt(1 + ((self.root.T @ cases.x) ** 2).sum(axis=0))
        return cases.positions[np.abs(cases.residuals(self.coef)) > margin * self.critical * spreads]


@dataclass(frozen=True, eq=False)
class SecondOpinion:
    """What a high-breakdown fit makes of a least squares model's rows."""

    model: Model
    survey: Survey

    @property
    def possible(self) -> bool:
        scale = self.survey.scale
        plain = not self.model.design.terms.absorbed and len(self.survey.sample.points.positions) > scale.rank
        return plain and 0 < scale.rank <= MAX_SEARCHED and scale.n >= max(3 * scale.rank, 10)

    @cached_property
    def _sample(self) -> Cases:
        return _cases(self.survey.sample.points, self.survey.sample.design)

    @property
    def _whole(self) -> bool:
        return len(self._sample.y) == self.model.estimate.tally.rows

    @cached_property
    def _least(self) -> float:
        return 1e3 * least_scale(self._sample.y, self.model.goodness.mean)

    @cached_property
    def _line(self) -> RobustLine | None:
        if not self.possible:
            return None
        try:
            with one_blas_thread():
                return mm_line(self._sample, self.survey.scale.n, self._least, 0)
        except (FitlineError, np.linalg.LinAlgError):  # The sample missed a rare level, or would not settle.
            return None

    def _telling(self, cases: Cases, coef: Array, scale: float, leeway: float = 1.0) -> Majority | None:
        """The majority, if some rows are far from it and pull least squares off it."""
        found = Majority.of(cases, coef, scale, n := self.survey.scale.n)
        # The majority was picked for fitting well, which Bonferroni's bound does not allow for.
        margin = 1 + 5 * len(coef) / (n - len(coef)) ** 1.25
        return found if found.move >= _LEAST_MOVE * leeway and len(found.far(cases, margin)) else None

    @cached_property
    def majority(self) -> Majority | None:
        """A quick search comes first, so that sound data pays little."""
        if not self.possible:
            return None
        few = fewer(self._sample, 400, 1)
        unit = math.sqrt(self._sample.n / (few.counts @ few.lengths**2) * len(few.x))
        few = Cases(few.x * unit, few.y, few.counts, few.positions)
        coef, scale = rough_s_estimate(few, self.survey.scale.n, self._least)
        if not self._telling(self._sample, coef * unit, scale, 0.7) or not (line := self._line):
            return None
        # Where most responses are one value, as with many zeros, the others are no outliers.
        response = self.survey.sample.points.fitted + self.survey.sample.points.residuals
        if line.exact and np.median(np.abs(response - np.median(response))) <= self._least:
            return None
        return self._telling(self._sample, line.root @ line.coef, line.scale)

    def far_rows(self) -> tuple[Array, int]:
        """The positions of the first rows that are far from the majority, and how many there are."""
        if (majority := self.majority) is None:
            return np.empty(0, np.intp), 0
        if self._whole:
            return (far := majority.far(self._sample))[:MOST_NOTABLE], len(far)
        fitted, scale = self.model.fitted_rows("Naming the outliers"), self.survey.scale
        whiten = Whitener(fitted.solution)

        def work(rows: Rows) -> tuple[Array, int]:
            design = whiten(rows.block)
            far = majority.far(_cases(RowInfluence.of(rows, design.unit_leverages, scale), design))
            return far[:MOST_NOTABLE], len(far)

        return fitted.reduce(work, lambda a, b: (np.append(a[0], b[0])[:MOST_NOTABLE], a[1] + b[1]))

    def comparison(self) -> str:
        """A sentence on what `fitline.robust` gives, or "" if that could not be tried."""
        if (line := self._line) is None:
            return ""
        model, solution = self.model, self.model.errors().solution
        change = solution.padded(solution.root @ line.root @ line.coef)
        moves = np.nan_to_num(np.abs(change) / np.sqrt(solution.unit_variances), nan=-1.0)
        moves[0] *= not model.design.terms.intercept
        levels = model.design.slots > model.design.response_slot
        digits = 4 if self._whole else 2
        order = np.lexsort((-moves, (moves <= 0) * 2 + levels))
        shown = [
            f"{model.terms[at]} {numbers.brief(model.coef[at] + change[at], digits)} "
            f"in place of {numbers.brief(model.coef[at], digits)}"
            for at in order[: max(1, min(3, int((moves > 0).sum())))]
        ]
        basis = "" if self._whole else f", tried on {len(self._sample.y):,} of the rows,"
        return f" fitline.robust (--method mm){basis} gives {'; '.join(shown)}."
