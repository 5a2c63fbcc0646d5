"""Analysis of variance, from the moments."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.covariance.covariance import Covariance, FTest, covariance
from fitline.covariance.meat import MAX_JOINT
from fitline.data.batch import Array
from fitline.errors import FitlineError, check_choice
from fitline.fitting.model import Model
from fitline.formula.design import Design
from fitline.inference.averaged import averaged_contrasts
from fitline.inference.wald import effects, selecting
from fitline.moments.moments import Moments
from fitline.records import cached_property
from fitline.solvers.exact import solve
from fitline.solvers.solution import Solution

_FEW = 64
_NONE = np.empty(0, np.intp)


@dataclass(frozen=True)
class TermTest:
    term: str
    df: int
    sum_sq: float
    statistic: float
    p_value: float

    @classmethod
    def of(cls, term: str, squares: float, test: FTest) -> "TermTest":
        return cls(term, test.df, squares, test.statistic, test.p_value)


def term_slots(design: Design) -> list[Array]:
    """The slots of each term's columns."""
    slots: list[list[int]] = [[] for _ in design.terms.terms]
    for column in design.columns:
        if column.term is not None:
            slots[column.term].append(column.slot)
    return [np.array(some, np.intp) for some in slots]


def kept_among(solution: Solution, slots: Array) -> Array:
    return slots[np.isin(slots, solution.slots[solution.kept])]


@dataclass(frozen=True, eq=False)
class Anova:
    model: Model
    _covariances: dict[bytes, Covariance] = field(default_factory=dict)

    @cached_property
    def moments(self) -> Moments:
        return self.model.least_squares("ANOVA")[0]

    @cached_property
    def covariance(self) -> Covariance:
        self.model.least_squares("ANOVA")
        return self.model.errors()

    def table(self, kind: int = 2) -> list[TermTest]:
        check_choice("type", kind, (1, 2, 3))
        solution, df = self.covariance.solution, self.covariance.goodness.df_residual
        tests = (self._sequential, self._hierarchical, self._averaged)[int(kind) - 1]()
        return [*tests, TermTest("Residuals", df, solution.residual_squares, math.nan, math.nan)]

    def conditional(self, label: str, tested: Array, absent: Array = _NONE) -> TermTest:
        """What the slots `tested` add to the model that has neither them nor those `absent`."""
        solution = self.covariance.solution
        if len(absent) or self._entangled(tested):
            solution = solve(self.moments, np.append(self._without(tested, absent), tested))
        kept = kept_among(solution, tested)
        if not len(kept):
            return TermTest(label, 0, 0.0, math.nan, math.nan)
        # A difference of sums of squares keeps its digits unless it is tiny; a Wald test's cost is cubic.
        if len(kept) > _FEW or (len(kept) > 1 and solution.precise):
            squares = max(
                self._residual_squares(self._without(tested, absent)) - solution.residual_squares, 0.0
            )
        else:
            squares = float(np.sum(effects(solution, selecting(solution, kept)).effects ** 2))
        if self.covariance.sandwich is None:
            statistic = squares / len(kept) / (self.covariance.goodness.sigma**2 or math.nan)
        elif len(kept) + len(absent) > MAX_JOINT:
            statistic = math.nan
        else:
            robust = self._covariance_with_last(np.append(tested, absent))
            given, own = (kept_among(robust.solution, slots) for slots in (absent, tested))
            found = effects(robust.solution, selecting(robust.solution, np.append(given, own)))
            return TermTest.of(label, squares, found.test(robust, len(given)))
        return TermTest.of(label, squares, FTest(statistic, len(kept), self.covariance.df))

    def _sequential(self) -> list[TermTest]:
        terms, slots, solution = self.model.design.terms.terms, self._slots, self.covariance.solution
        if len(terms) <= _FEW or solution.rank > MAX_JOINT:
            return [
                self.conditional(term.label, slots[index], np.concatenate([_NONE, *slots[index + 1 :]]))
                for index, term in enumerate(terms)
            ]
        backwards = kept_among(solution, np.concatenate(slots))[::-1]
        found = effects(solution, selecting(solution, backwards))
        tests = []
        for term, own in zip(terms, slots, strict=True):
            places = np.isin(backwards, own)
            sizes, test = found.effects[places], FTest(math.nan, 0, math.nan)
            if len(sizes):
                test = self.covariance.f_test(found.directions[places], sizes)
            tests.append(TermTest.of(term.label, float(sizes @ sizes), test))
        return tests

    def _hierarchical(self) -> list[TermTest]:
        terms = self.model.design.terms.terms
        members = [set(term.variables) for term in terms]
        products = [(found, own) for found, own in zip(members, self._slots, strict=True) if len(found) > 1]
        return [
            self.conditional(term.label, own, np.concatenate([_NONE, *(s for m, s in products if m > found)]))
            for term, found, own in zip(terms, members, self._slots, strict=True)
        ]

    def _averaged(self) -> list[TermTest]:
        design, tests = self.model.design, []
        intercept: list[int | None] = [None] * design.terms.intercept
        for index in [*intercept, *range(len(design.terms.terms))]:
            label = "Intercept" if index is None else design.terms.terms[index].label
            contrasts = averaged_contrasts(design, index)
            if contrasts is None and index is not None:
                tests.append(self.conditional(label, self._slots[index]))
                continue
            contrasts = np.eye(1, len(design.slots)) if contrasts is None else contrasts
            involved = design.slots[contrasts.any(axis=0) & (design.slots > 0)]
            ordered = self._covariance_with_last(involved)
            solution = ordered.solution
            if len(kept_among(solution, involved)) < len(involved) or not contrasts.any():
                if index is not None:
                    raise FitlineError(
                        f"Type 3 cannot test {label}: it averages over columns that are aliased, as when "
                        "a combination of levels has no rows. Use type=2."
                    )
                tests.append(TermTest(label, 0, math.nan, math.nan, math.nan))
                continue
            places = np.argsort(design.slots)[np.searchsorted(np.sort(design.slots), solution.slots)]
            found = effects(solution, contrasts[:, places[solution.kept]])
            squares = float(np.sum(found.effects**2))
            tests.append(TermTest.of(label, squares, found.test(ordered)))
        return tests

    @cached_property
    def _slots(self) -> list[Array]:
        return term_slots(self.model.design)

    def _without(self, *slots: Array) -> Array:
        return self.model.design.slots[~np.isin(self.model.design.slots, np.concatenate(slots))]

    def _residual_squares(self, slots: Array) -> float:
        return (
            solve(self.moments, slots).residual_squares if len(slots) else self.moments.total_squares(False)
        )

    def _entangled(self, slots: Array) -> bool:
        return bool(np.isin(slots, self._entangled_slots).any())

    @cached_property
    def _entangled_slots(self) -> Array:
        """The slots that may take part in some aliasing. Leaving out any other brings no column back."""
        solution, moments = self.covariance.solution, self.moments
        slots, kept = solution.slots, solution.kept
        if kept.all():
            return _NONE
        if solution.eliminated or not self.model.design.terms.intercept:
            return slots
        directions, lengths = solution.inverse_factor[0], moments.lengths[slots]
        shares = directions @ (directions.T @ moments.among(slots)[0][np.ix_(kept, ~kept)])
        used = (np.abs(shares) * lengths[kept, None] > 1e-11 * lengths[~kept]).any(axis=1)
        return np.append(slots[kept][used], slots[~kept])

    def _covariance_with_last(self, last: Array) -> Covariance:
        """The fit's covariance, as it would be if these slots were the last to claim an estimate."""
        own = self.covariance
        if not self._entangled(last):
            return own
        solution = solve(self.moments, np.append(self._without(last), last))
        kept = np.sort(solution.slots[solution.kept])
        if np.array_equal(kept, np.sort(own.solution.slots[own.solution.kept])):
            return own
        reordered = replace(own.estimate, solution=solution)
        if own.sandwich is None:
            return replace(own, estimate=reordered)
        if (key := kept.tobytes()) not in self._covariances:
            table = self.model.data("A robust test among aliased terms")
            self._covariances[key] = covariance(own.errors, table, reordered)
        return self._covariances[key]
