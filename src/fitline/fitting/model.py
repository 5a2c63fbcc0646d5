"""One fitted model, whatever its method: the record that every later room works from."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import field, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fitline.covariance.covariance import Covariance
from fitline.data.batch import Array, Kind
from fitline.data.reading import ColumnReading
from fitline.data.table import Table, result_frame
from fitline.errors import UnavailableError, listing
from fitline.estimation.estimate import Charts, Estimate
from fitline.estimation.goodness import Goodness
from fitline.fitting.frame import ModelFrame
from fitline.fitting.procedure import Procedure
from fitline.formula.bases.date_parts import DatePart
from fitline.formula.design import Design
from fitline.formula.filled import MISSING_LEVEL, fill_text
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node
from fitline.formula.terms import Terms
from fitline.formula.variables import CONDITIONS, BasisCall, Factor
from fitline.moments.moments import Moments
from fitline.numerics.distributions import t_critical, t_p_value
from fitline.records import cached_property, record
from fitline.solvers.solution import LinearPredictor, Solution

if TYPE_CHECKING:
    from fitline.estimation.rows import FittedRows
    from fitline.resampling.holdout import Holdout

Result = TypeVar("Result")


def coefficient_columns(terms: Any, coef: Array, se: Array | None, df: Any, level: float) -> dict[str, Any]:
    """The table of coefficients, of one fit or of many. `df` is one number, or one for each row."""
    columns = {"term": terms, "estimate": coef.copy()}
    if se is None:
        return columns
    half_width, statistic = t_critical(level, df) * se, coef / np.where(se > 0, se, np.nan)
    tests = {"std_error": se.copy(), "statistic": statistic, "p_value": t_p_value(statistic, df)}
    return columns | tests | {"conf_low": coef - half_width, "conf_high": coef + half_width}


@record
class Model:
    estimate: Estimate
    covariance: Covariance | None = None
    holdout: Holdout | None = None
    array_columns: tuple[str, ...] | None = None
    pandas: bool = False
    """Whether tables come back as pandas, and not polars."""
    remarks: tuple[str, ...] = ()
    """The notes that cannot be worked out from the rest, such as how a file was read."""
    readings: Mapping[str, ColumnReading] = field(default_factory=dict)
    frame: ModelFrame | None = None
    procedure: Procedure | None = None
    """These two can make the fit again. A saved, pickled or updated model has neither."""

    def without_rows(self) -> Model:
        return replace(self, frame=None, procedure=None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self, one.name) for one in fields(self)[:-2])

    @property
    def design(self) -> Design:
        return self.estimate.design

    @property
    def selection(self) -> Selection:
        return self.estimate.selection

    @property
    def predictor(self) -> LinearPredictor:
        return self.estimate.predictor

    @property
    def goodness(self) -> Goodness:
        return self.estimate.goodness

    @property
    def coef(self) -> Array:
        return self.estimate.coef

    @property
    def terms(self) -> list[str]:
        return self.estimate.terms

    @property
    def formula(self) -> str:
        return self.design.terms.formula

    @property
    def response(self) -> str:
        return self.design.terms.response.label

    @property
    def n(self) -> int:
        return self.estimate.tally.observations

    @property
    def n_dropped(self) -> int:
        return self.estimate.tally.dropped.total()

    @property
    def table(self) -> Table | None:
        return self.frame.table if self.frame else None

    @cached_property
    def new_kinds(self) -> dict[str, Kind]:
        """How to read new rows: as the fit did, which took a factor that is also the time by its values."""
        kinds = self.design.terms.predictor_kinds
        fitted = self.selection.wanted(kinds)
        return {name: fitted[name] for name in kinds}

    @property
    def precise(self) -> bool:
        """Whether rows need their low words, for predictions and their variances alike."""
        return self.predictor.precise or bool(self.estimate.solution and self.estimate.solution.precise)

    def equation(self, digits: int = 6, most: int = 12) -> str:
        terms, places = self.terms, self.estimate.in_model
        labels, intercept = [terms[place] for place in places], self.design.terms.intercept
        offsets = "".join(f" + {offset.label}" for offset in self.design.terms.offsets)
        offsets += "".join(f" + effect of {':'.join(columns)}" for columns in self.design.terms.absorbed)
        from fitline.document import numbers

        return numbers.equation(self.response, labels, self.coef[places], intercept, digits, most) + offsets

    @property
    def baselines(self) -> dict[str, str]:
        return {
            variable.label: self.design.baseline(variable)
            for term in self.design.terms.terms
            for variable, contrasted in zip(term.variables, term.contrasted, strict=True)
            if contrasted and isinstance(variable, Factor)
        } | {factor.label: self.design.baseline(factor) for factor in self.estimate.left_as_baseline.values()}

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        ends = zip(self.estimate.tally.lowest.tolist(), self.estimate.tally.highest.tolist(), strict=True)
        return dict(zip(self.design.measured, ends, strict=True))

    @property
    def own_notes(self) -> list[str]:
        """Those on the estimate and its errors, and not on the data."""
        return [*self.estimate.notes, *(self.covariance.notes if self.covariance else ())]

    @property
    def notes(self) -> list[str]:
        notes = [*self.remarks, *(self.selection.where.doubts if self.selection.where else ())]
        if dropped := self.estimate.tally.dropped:
            from fitline.document import numbers
            from fitline.resampling.scoring import reasons

            notes.append(f"Dropped {numbers.count(self.n_dropped, 'row')}: {reasons(dropped)}.")
        return list(
            dict.fromkeys(
                [*notes, *formula_notes(self.design.terms), *fill_notes(self.design), *self.own_notes]
            )
        )

    def errors(self, what: str = "standard errors") -> Covariance:
        if self.covariance is None:
            raise self.estimate.refusal(what, self.estimate.why_no_errors)
        return self.covariance

    def least_squares(self, what: str) -> tuple[Moments, Solution]:
        estimate = self.estimate
        if not (estimate.is_least_squares and estimate.moments and estimate.solution):
            raise estimate.refusal(what, "it is defined for least squares. Use fitline.ols")
        return estimate.moments, estimate.solution

    def require_convergence(self, what: str) -> None:
        if not self.estimate.converged:
            raise UnavailableError(
                f"{what} needs the least squares line, which gradient descent did not reach. "
                "Use the exact solver."
            )

    def source(self, purpose: str) -> tuple[ModelFrame, Procedure]:
        if self.frame is None or self.procedure is None:
            raise UnavailableError(
                f"{purpose} needs the rows, and a saved or updated model holds none. Fit the data again."
            )
        return self.frame, self.procedure

    def data(self, purpose: str) -> Table:
        return self.source(purpose)[0].table

    def fitted_rows(self, purpose: str) -> FittedRows:
        from fitline.estimation.rows import FittedRows

        return FittedRows(self.data(purpose), self.estimate)

    def charts(self) -> Charts:
        """The method's own, with those that need the rows."""

        def with_rows(draw: Callable[[FittedRows, Any], None]) -> Callable[[Any], None]:
            return lambda ax: draw(self.fitted_rows("This plot"), ax)

        own = self.estimate.row_charts()
        return {**{name: with_rows(draw) for name, draw in own.items()}, **self.estimate.charts()}

    def new_case_errors(self, what: str) -> Covariance:
        """For what rests on how far a new observation lies from the line."""
        if target := self.estimate.target:
            raise self.estimate.refusal(
                what,
                f"its line is {target}, not the centre of new cases. For their range, fit two quantiles. "
                'For the uncertainty of the line, ask for kind="mean" (--interval mean)',
            )
        return self.errors(what)

    def caption(self, name: str) -> str:
        return self.table.captions.get(name, name) if self.table else name

    @property
    def se(self) -> Array:
        return self.errors().se.copy()

    def coefficients(self, level: float = 0.95) -> dict[str, Any]:
        if self.covariance is None:
            return coefficient_columns(self.terms, self.coef, None, math.nan, level)
        df = self.covariance.coefficient_df
        return coefficient_columns(self.terms, self.coef, self.se, df, level) | (
            {"df": df} if np.ndim(df) else {}
        )

    def result_table(self, columns: Mapping[str, Any], index: Any = None) -> Any:
        return result_frame(columns, self.pandas or index is not None, index)

    @cached_property
    def _remembered(self) -> dict[Any, Any]:
        return {}

    def once(self, work: Callable[[Model], Result]) -> Result:
        """`work(self)`, kept for the next caller."""
        if work not in self._remembered:
            self._remembered[work] = work(self)
        return self._remembered[work]

    def share(self, other: Model, *works: Callable[[Model], Any]) -> None:
        """Take another model's results of `once`, where they cannot differ."""
        self._remembered.update({work: other.once(work) for work in works})


def _counted(node: Node) -> list[str]:
    """The columns whose values enter as they are, and not through a comparison or a part of a date."""
    if node.op in CONDITIONS or (isinstance(node, BasisCall) and isinstance(node.basis, DatePart)):
        return []
    return [node.value] if node.op == "name" else [name for arg in node.args for name in _counted(arg)]


def formula_notes(terms: Terms) -> list[str]:
    notes = []
    if dates := [name for name, kind in terms.kinds.items() if kind is Kind.DATE]:
        counted = {name for variable in terms.numerics for name in _counted(variable.node)}
        notes += [
            f"{name} is a date, counted in days since 1970-01-01: its slope is per day."
            for name in dates
            if name in counted
        ]
    return notes + scale_notes(terms)


def fill_notes(design: Design) -> list[str]:
    fills, kinds = design.fills, design.terms.kinds
    marked = [name for name in design.terms.indicated if name in fills and kinds[name] is not Kind.TEXT]
    medians = listing(f"{name} ({fill_text(fills[name], kinds[name])})" for name in marked)
    levelled = [name for name, levels in design.levels.items() if name in fills and MISSING_LEVEL in levels]
    notes = [f"Gaps are filled with the median, and marked by missing(): {medians}."] * bool(marked)
    notes += [f"Gaps are the level {MISSING_LEVEL} of {listing(levelled)}."] * bool(levelled)
    return notes


def scale_notes(terms: Terms) -> list[str]:
    if (response := terms.response).plain is not None:
        return []
    return [f"Predictions are on the scale of {response.label}, not of {listing(response.columns)}."]


def without_quoted_lines(note: str) -> str:
    """A note on a skipped line quotes it, and so may hold cells of columns that the model does not use."""
    return re.sub(r"""(Skipped .*?): ['"].*""", r"\1.", note, flags=re.DOTALL)
