"""What a method makes of a sample."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import UnavailableError, listing
from fitline.estimation.goodness import Goodness, goodness
from fitline.estimation.least_squares import spans_constant
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.formula.variables import Factor
from fitline.moments.moments import Moments, Tally
from fitline.moments.summarise import Summariser
from fitline.records import cached_property
from fitline.schema import Record
from fitline.solvers.exact import solve
from fitline.solvers.solution import LinearPredictor, Solution

if TYPE_CHECKING:
    from fitline.document.model import Part
    from fitline.estimation.level_errors import LevelErrors
    from fitline.estimation.observations import Rows
    from fitline.estimation.scoring import ResidualMix, Scoring
    from fitline.estimation.within import Within
    from fitline.formula.block import Block

Charts = Mapping[str, Callable[[Any], None]]
"""By name, what draws each of a method's own pictures on a matplotlib axes."""
ESTIMATES: dict[str, type[Estimate]] = {}


class Uncertainty(Protocol):
    """What a method may ask of a `Covariance`."""

    @property
    def description(self) -> str: ...
    def of_directions(self, directions: Array) -> Array: ...
    def f_test(self, directions: Array, effects: Array) -> tuple[float, int, float]: ...
    def standardised(self, directions: Array, effects: Array) -> Array: ...


ErrorsOf = Callable[["Estimate"], Uncertainty]


class TableRow(NamedTuple):
    """A method's own row in a table of models. True is "Yes", and then models without the row say "No"."""

    name: str
    """A figure's, as `statistics=` takes it; or a column's, which `labels=` renames."""
    label: str
    value: float | bool


class OwnErrors(NamedTuple):
    """The errors that a method works out for itself, in the orthonormal coordinates of its solution."""

    coef: Array
    covariance: Array
    """For independent rows."""
    bread: Array | None = None
    """How the coefficients move with the sum of the scores. With it, errors can allow for dependence."""
    leverage_one_rows: int = 0
    leverage_one: Array | None = None
    """The cross-products of those rows."""
    classical: Array | None = None
    """The covariance that se="classical" gives, if the method takes that."""
    df: float | None = None
    """Of `covariance`, if the method says how noisy that is."""
    kurtosis: Callable[[float, int], float] | None = None
    """The excess kurtosis of a cluster's sum of scores, from those sums' squares and their count."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """A fitted line. A method's subclass adds only what is particular to the method.

    The fields below are all that predictions, residuals, plots, reports, tables and groups need.
    """

    name: ClassVar[str]
    """In the model file. The subclass is looked for in the file of that name in `methods/`."""
    stored: ClassVar[Record] = Record(dict)
    """The subclass's own fields, as the model file has them."""
    public: ClassVar[Sequence[str]] = ()
    """Its attributes that users can read on the fit."""
    family: ClassVar[str] = "Not least squares"
    """What kind of fit this is, where a table of models says why it lacks errors."""
    why_no_errors: ClassVar[str] = "its method gives no standard errors"
    lacks: ClassVar[Mapping[str, str]] = {}
    """Overall figures that make no sense for it though it has errors, such as `aic`, each with the reason."""
    reweights: ClassVar[bool] = False
    """Whether it gives its rows `robust_weights`. Its `solution` is then not that of its `moments`."""
    is_least_squares: ClassVar[bool] = False
    """Whether `moments` and `solution` are those of the rows, so that ANOVA and diagnostics apply."""

    design: Design
    selection: Selection
    coef: Array
    """In the order of the design's columns; NaN for an aliased one."""
    predictor: LinearPredictor
    tally: Tally
    goodness: Goodness
    moments: Moments | None = None
    solution: Solution | None = None
    """The factored cross-products whose inverse is the bread of a sandwich. None means no errors."""
    own_errors: OwnErrors | None = None
    level_errors: LevelErrors | None = None
    """In a loaded model, what its file keeps of `within`."""
    within: Within | None = None
    """How absorbed factors were partialled out, for later passes over the rows. A saved model has none."""
    remarks: Sequence[str] = ()
    """What the method noticed, for the fit's notes."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            ESTIMATES[cls.name] = cls

    @classmethod
    def of_least_squares(
        cls, design: Design, selection: Selection, moments: Moments, solution: Solution, **own: Any
    ) -> Self:
        return cls(
            design=design,
            selection=selection,
            coef=solution.coef.copy(),
            predictor=solution.predictor,
            tally=moments.tally,
            goodness=goodness(moments, solution, spans_constant(design, moments, solution)),
            moments=moments,
            solution=solution,
            **own,
        )

    def common_fields(self, *remarks: str) -> dict[str, Any]:
        """For a subclass that builds on this estimate, with any further remarks."""
        common = {field.name: getattr(self, field.name) for field in fields(Estimate)}
        return common | {"remarks": [*self.remarks, *remarks]}

    def observer(self) -> Callable[[Batch], Rows]:
        """What gives a batch's residuals and scores, on any thread or process.

        For least squares they are the exact line's, even where gradient descent stopped short of it.
        """
        line = self.solution if self.solution and self.is_least_squares else self.predictor
        reader = Summariser(self.design, self.selection, int(line.precise))
        demean = self.within.demeaner if self.within and self.solution else None

        from fitline.estimation.observations import Rows

        def observe(batch: Batch) -> Rows:
            block = demean(batch) if demean else reader.block(batch)[0]
            return Rows(batch, block, line.residuals(block))

        return observe

    def scoring(self) -> Scoring | None:
        """What the `observer` does, as plain matrices, where that is all there is to it."""
        from fitline.estimation.scoring import Scoring, block_reader, can_be_scored

        if not (self.is_least_squares and self.solution and can_be_scored(self.design, self.solution)):
            return None
        read = block_reader(self.design, self.selection, self.within.demeaner if self.within else None)
        return Scoring(self, read, self.solution.predictor.shift, (self.solution.combinations,))

    @property
    def residual_mix(self) -> ResidualMix | None:
        return None

    def tested(self, errors_of: ErrorsOf, by_leverage: bool) -> Self:
        """With any tests of its own. `errors_of` gives the chosen errors of any estimate on the same rows.

        Unless they go `by_leverage`, they are sums over the scores alone.
        """
        return self

    @property
    def columns_hold_constant(self) -> bool:
        """Whether some combination of the columns is constant. Absorbed effects hold it instead."""
        return self.goodness.centred and not self.design.terms.absorbed

    @property
    def null_squares(self) -> float:
        """The residual sum of squares without the terms that the overall F tests."""
        if self.design.terms.absorbed and self.moments:
            return self.moments.total_squares(centred=False)
        return self.goodness.total_squares

    @cached_property
    def plain_solution(self) -> Solution:
        """The solution of its `moments`, which shows how the columns alias each other."""
        assert self.moments
        assert self.solution
        return solve(self.moments, self.solution.slots) if self.reweights else self.solution

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def terms(self) -> list[str]:
        return [column.label for column in self.design.columns]

    @property
    def aliased(self) -> list[str]:
        if self.solution and self.solution.rank == len(self.coef):
            return []
        return [self.design.columns[place].label for place in np.isnan(self.coef).nonzero()[0]]

    @property
    def left_as_baseline(self) -> dict[int, Factor]:
        """By place, the aliased columns that are a factor's `ref`, and so were meant to be left out."""
        return {
            place: factor
            for place, factor in self.design.at_baseline.items()
            if factor.reference is not None and np.isnan(self.coef[place])
        }

    @property
    def surprises(self) -> list[str]:
        """The aliased terms but for those."""
        if not (aliased := self.aliased):
            return []
        asked = {self.design.columns[place].label for place in self.left_as_baseline}
        return [label for label in aliased if label not in asked]

    def aliasing_test(self) -> Callable[[Batch, Block], bool] | None:
        """What tells whether new rows break a relation that made a term aliased in the rows fitted."""
        if not (self.moments and self.solution and self.aliased):
            return None
        from fitline.estimation.estimable import aliasing_relation

        relation = aliasing_relation(self.moments, self.plain_solution)
        return lambda _, block: relation.broken_by(block)

    @property
    def in_model(self) -> Array:
        """The places of the coefficients worth showing: without errors, a zero is a term left out."""
        if self.solution:
            return np.arange(len(self.coef))
        return np.flatnonzero((np.nan_to_num(self.coef) != 0) | (self.design.slots == 0))

    @property
    def selected(self) -> list[str]:
        slopes = (np.nan_to_num(self.coef) != 0) & (self.design.slots > 0)
        return [self.design.columns[place].label for place in np.flatnonzero(slopes)]

    @property
    def left_out(self) -> list[str]:
        return np.delete(np.array(self.terms, object), self.in_model).tolist()

    @property
    def converged(self) -> bool:
        """If not, the line has no uncertainty that could be stated."""
        return True

    @property
    def warnings(self) -> list[str]:
        """The notes that must not go unseen."""
        if not (terms := self.surprises):
            return []
        subject = "is a combination" if len(terms) == 1 else "are combinations"
        return [f"Aliased, and so left without an estimate: {listing(terms, 20)} {subject} of earlier terms."]

    @property
    def notes(self) -> list[str]:
        return [*self.warnings, *self.goodness.notes]

    def facts(self) -> list[tuple[str, str]]:
        """The method's own lines in the summary and the report."""
        return []

    def sections(self) -> list[Part]:
        """Its own further sections there."""
        return []

    def figures(self) -> dict[str, Any]:
        """Its own entries in `to_dict`."""
        return {}

    def cautions(self) -> list[tuple[str, str, str]]:
        """Its own warnings in the report: each a title, the evidence and the remedy."""
        return []

    def table_rows(self) -> list[TableRow]:
        return []

    def charts(self) -> Charts:
        return {}

    def row_charts(self) -> Mapping[str, Callable[[Any, Any], None]]:
        """Those that show the rows. Each is given the `FittedRows`, and then the axes."""
        return {}

    @property
    def share_below(self) -> float | None:
        """If the line is a quantile, which one. Held-out rows are then scored by the check loss too."""
        return None

    @property
    def target(self) -> str:
        """What the line tells of the response, if not its mean, as in "the median"."""
        return ""

    def steps(self) -> dict[str, Any]:
        """The columns of a table of the models that it chose among."""
        raise self.refusal("table of steps", "its method does not choose among models")

    def refusal(self, what: str, reason: str) -> UnavailableError:
        return UnavailableError(f"This fit ({self.title.lower()}) has no {what}: {reason}.")
