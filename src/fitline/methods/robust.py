"""Robust regression: MM-estimates, which up to half the rows cannot bend, and Huber's M-estimates."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table
from fitline.data.threads import one_blas_thread
from fitline.document import numbers
from fitline.errors import FitlineError, check_choice, check_whole
from fitline.estimation.cases import sampled_cases
from fitline.estimation.estimate import Estimate, OwnErrors
from fitline.estimation.goodness import UNCENTRED, r_squared
from fitline.estimation.least_squares import least_squares
from fitline.estimation.observations import Rows
from fitline.estimation.reader import RowReader
from fitline.methods.method import Method
from fitline.methods.ols import LeastSquaresEstimate
from fitline.moments.sample import Sample
from fitline.moments.summarise import quiet_blas
from fitline.records import cached_property
from fitline.schema import COUNT, REAL, TEXT, Record, Scalar
from fitline.solvers.m_estimation import EFFICIENT, HUBER, SETTLED, Loss
from fitline.solvers.passes import held
from fitline.solvers.robust import FAR, huber_line, least_scale, mm_line, on_all_rows, outcome, sandwich

MAX_COEFFICIENTS = 500
_SAMPLE_ROWS = 5000
_LOSSES: dict[str, Loss] = {"mm": EFFICIENT, "huber": HUBER}
_ALL_ROWS = "R² and RMSE count every row, the outliers too."
_EXACT = "Half of the rows or more lie exactly on the line, so the scale is 0, and t and p are undefined."


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustRows(Rows):
    estimate: "RobustEstimate"

    @cached_property
    def _scaled(self) -> Array:
        precise = self.estimate.selection.has_precisions
        return (self.residuals * np.sqrt(self.weights) if precise else self.residuals) / self.estimate.unit

    @cached_property
    def robust_weights(self) -> Array:
        return _LOSSES[self.estimate.method].weights(self._scaled)

    @property
    def set_aside(self) -> Array:
        return np.abs(self._scaled) >= FAR

    @property
    def scores(self) -> Array:
        return super().scores * self.robust_weights


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustEstimate(Estimate):
    """Its moments are the rows' own, and its solution is that of least squares under the robust weights."""

    name = "robust"
    stored = Record(dict, method=Scalar(str, tuple(_LOSSES)), unit=REAL, n_set_aside=COUNT, named=TEXT)
    public = ("n_set_aside",)
    reweights = True
    lacks: ClassVar = {
        **dict.fromkeys(("log_likelihood", "aic", "bic"), "it does not maximise a likelihood"),
        **dict.fromkeys(("f_statistic", "f_p_value"), "it has no sums of squares. Use fit.test"),
        "adj_r_squared": "it does not minimise the squares",
    }

    method: str
    unit: float
    """The scale; in an exact fit, the size of rounding."""
    n_set_aside: int
    named: str
    """The first of those rows, in words."""

    @property
    def title(self) -> str:
        return "Robust (MM)" if self.method == "mm" else "Robust (Huber)"

    def observer(self) -> Callable[[Batch], Rows]:
        observe = super().observer()

        def reweigh(batch: Batch) -> Rows:
            rows = observe(batch)
            return RobustRows(batch, rows.block, rows.residuals, estimate=self)

        return reweigh

    def facts(self) -> list[tuple[str, str]]:
        name = "Set aside" if self.method == "mm" else "Far out"
        return [(name, self.named or "no row")]

    def figures(self) -> dict[str, Any]:
        return {"method": self.method, "n_set_aside": self.n_set_aside}


@dataclass(frozen=True)
class Robust(Method):
    default_se = "sandwich"

    method: str = "mm"
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, tuple(_LOSSES))
        check_whole("seed", self.seed, 0, 2**32 - 1)

    def estimate(self, sample: Sample) -> Estimate:
        if len(sample.design.slots) > MAX_COEFFICIENTS:
            raise FitlineError(
                f"A robust fit takes at most {MAX_COEFFICIENTS} coefficients, and this model has "
                f"{len(sample.design.slots):,}. Merge levels, or use fewer terms."
            )
        plain = LeastSquaresEstimate.of_least_squares(sample.design, sample.selection, *least_squares(sample))
        assert plain.moments
        assert plain.solution
        n, rank = plain.tally.observations, plain.solution.rank
        if not 0 < rank < n:
            raise FitlineError(
                f"A robust fit needs a coefficient, and more rows than coefficients. This one has "
                f"{numbers.count(n, 'row')} for {rank:,}."
            )
        reader = RowReader(sample, plain.moments, plain.solution)
        with one_blas_thread(), np.errstate(over="ignore"):
            cases, coordinates = sampled_cases(reader, max(_SAMPLE_ROWS, 50 * rank))
            weight = float(np.median(np.abs(cases.x[0]))) if sample.selection.has_precisions else 1.0
            least = least_scale(cases.y, coordinates.shift[-1] * weight)
            line = mm_line(cases, n, least, self.seed) if self.method == "mm" else huber_line(cases, least)
        coordinates = replace(coordinates, root=line.root)
        with quiet_blas(rank), np.errstate(over="ignore"):
            if len(cases.y) == plain.tally.rows:
                passes = held(cases.turned(line.root))
            else:
                line = on_all_rows(line, cases, n, passes := reader.passes(coordinates.cases))
            found = outcome(line, passes)
            covariance, products, alone = sandwich(line, found, n, passes)

        squares, error = found.residual_squares, max(plain.solution.error, 10 * SETTLED)
        solution = coordinates.solution(plain.solution, line.coef, found.root, squares, error)
        goodness = replace(
            plain.goodness,
            residual_squares=squares,
            r_squared=r_squared(squares, plain.goodness.total_squares),
            sigma=0.0 if line.exact else float(line.scale),
            adj_r_squared=math.nan,
            log_likelihood=math.nan,
            aic=math.nan,
            bic=math.nan,
            notes=(UNCENTRED,) * (not plain.goodness.centred)
            + (_EXACT,) * line.exact
            + (_ALL_ROWS,) * (found.far > 0),
        )
        errors = OwnErrors(
            np.linalg.solve(found.root, line.coef),
            covariance,
            found.bread,
            alone,
            products if alone else None,
            found.classical,
        )
        own: dict[str, Any] = {
            "coef": solution.coef.copy(),
            "predictor": solution.predictor,
            "goodness": goodness,
            "solution": solution,
            "own_errors": errors,
        }
        return RobustEstimate(
            **plain.common_fields() | own,
            method=self.method,
            unit=float(line.scale),
            n_set_aside=found.far,
            named=named_rows(sample.table, found.first_far, found.far),
        )


def named_rows(table: Table, positions: Array, count: int) -> str:
    """Some of `count` rows, as in "lines 12, 21 and 31"."""
    names = [table.describe_row(int(at)).removesuffix(f" of {table.source}") for at in positions]
    if len(names) > 1 and all(name.endswith(suffix := " (counting from 0)") for name in names):
        names, ending = [name.removesuffix(suffix) for name in names], suffix
    else:
        ending = ""
    words = [name.split(" ") for name in names]
    if len(names) > 1 and all(len(own) == 2 and own[0] == words[0][0] for own in words):
        names = [f"{words[0][0]}s {words[0][1]}", *(own[1] for own in words[1:])]
    names += [f"{count - len(names):,} more"] * (count > len(names))
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) + ending
