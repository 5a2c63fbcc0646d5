"""A least squares model with its uncertainty: errors, intervals and the summary."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Unpack

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.names import fold
from fitline.data.options import ReadKeywords
from fitline.data.source import with_columns
from fitline.data.table import Table, result_frame
from fitline.document import numbers
from fitline.document.parts import Facts, Part
from fitline.errors import FitlineError, FitlineWarning, RowError, check_choice, listing
from fitline.formula.block import Block
from fitline.inference.covariance import Covariance
from fitline.inference.estimable import aliasing_relation
from fitline.inference.goodness import Goodness
from fitline.inference.rows import FittedRows
from fitline.models.model import Model
from fitline.models.problem import GIVEN_WEIGHTS
from fitline.moments.moments import Moments, Tally
from fitline.numerics.distributions import f_p_value, t_critical, t_p_value
from fitline.output.summary import Coefficient, coefficient_grid, goodness_facts
from fitline.solvers.solution import Solution


class Addendum(Protocol):
    """A further section of the summary, such as a hold-out test."""

    def _parts(self) -> list[Part]: ...

    def to_dict(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimated(Model):
    moments: Moments
    solution: Solution
    goodness: Goodness
    covariance: Covariance

    @property
    def tally(self) -> Tally:
        return self.moments.tally

    @property
    def response_spread(self) -> float:
        return math.sqrt(self.moments.total_squares(centred=True) / self.moments.weight)

    @cached_property
    def se(self) -> Array:
        """The standard errors, in the order of `terms`."""
        return np.sqrt(self.covariance.variances)

    @cached_property
    def t_values(self) -> Array:
        return self.coef / np.where(self.se > 0, self.se, np.nan)

    @cached_property
    def p_values(self) -> Array:
        return t_p_value(self.t_values, self.covariance.df)

    @property
    def se_type(self) -> str:
        return self.covariance.errors.name

    @property
    def df_residual(self) -> int:
        return self.goodness.df_residual

    @property
    def sigma(self) -> float:
        return self.goodness.sigma

    @property
    def r_squared(self) -> float:
        return self.goodness.r_squared

    @property
    def adj_r_squared(self) -> float:
        return self.goodness.adj_r_squared

    @property
    def f_statistic(self) -> float:
        return self.covariance.overall_f

    @property
    def f_p_value(self) -> float:
        return float(f_p_value(self.f_statistic, self.goodness.df_model, self.covariance.df))

    @property
    def log_likelihood(self) -> float:
        return self.goodness.log_likelihood

    @property
    def aic(self) -> float:
        return self.goodness.aic

    @property
    def bic(self) -> float:
        return self.goodness.bic

    @property
    def digits(self) -> int:
        """How many significant digits of the arithmetic can be trusted, in coefficients and their errors."""
        return max(0, math.floor(-math.log10(self.solution.error)))

    @property
    def aliased(self) -> list[str]:
        """The terms that earlier ones already account for, and that therefore have no estimate."""
        return [self.design.columns[place].label for place in np.flatnonzero(~self.solution.kept)]

    @property
    def notes(self) -> list[str]:
        aliased = [aliasing_note(self.aliased)] if self.aliased else []
        return [*super().notes, *aliased, *self.goodness.notes, *self.covariance.notes]

    def coefficient_rows(self, level: float = 0.95) -> list[Coefficient]:
        return [
            Coefficient(*row)
            for row in zip(*map(_listed, self._coefficient_columns(level).values()), strict=True)
        ]

    def _coefficient_columns(self, level: float) -> dict[str, Any]:
        reach = t_critical(level, self.covariance.df) * self.se
        return {
            "term": self.terms,
            "estimate": self.coef.copy(),
            "std_error": self.se.copy(),
            "statistic": self.t_values.copy(),
            "p_value": self.p_values.copy(),
            "conf_low": self.coef - reach,
            "conf_high": self.coef + reach,
        }

    def coefficients(self, level: float = 0.95) -> Any:
        """A table with a row for each term: its estimate, standard error, t, p and interval.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").coefficients().columns
        ['term', 'estimate', 'std_error', 'statistic', 'p_value', 'conf_low', 'conf_high']
        """
        return self.frame(self._coefficient_columns(level))

    def __getitem__(self, term: str) -> Coefficient:
        if not isinstance(term, str):
            raise TypeError("A fit is indexed by a term's name. For positions, use fit.coef.")
        place = self.place_of(term)
        label, *values = (column[place] for column in self._coefficient_columns(0.95).values())
        return Coefficient(label, *map(float, values))

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data, with None for what is undefined.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").to_dict()["df_residual"]
        61
        """
        names = "formula n n_dropped df_residual se_type sigma r_squared adj_r_squared f_statistic f_p_value"
        summary = {
            name: getattr(self, name) for name in f"{names} log_likelihood aic bic digits notes".split()
        }
        summary["terms"] = [vars(row) for row in self.coefficient_rows()]
        return numbers.plain(summary | {key: addendum.to_dict() for key, addendum in self._addenda().items()})

    def predict_interval(
        self,
        new: Any,
        kind: str = "prediction",
        level: float = 0.95,
        weights: Any = None,
        **reading: Unpack[ReadKeywords],
    ) -> Any:
        """A table of `fit`, `lower` and `upper`: for a new observation, or with kind="mean" for the line.

        After a fit with precision weights, a new observation's interval depends on its own weight: that
        is `weights` (a number, a vector or a column's name), or else the column that the fit used.

        >>> import fitline
        >>> fit = fitline.ols("Y ~ X", "example:auto_insurance")
        >>> [round(value, 1) for value in fit.predict_interval({"X": [10]}).row(0)]
        [54.1, -18.5, 126.7]
        """
        table = self.new_table(new, **reading)
        if np.ndim(weights):
            table, weights = with_columns(table, {GIVEN_WEIGHTS: weights}), GIVEN_WEIGHTS
        work, also = self.interval_work(table, kind, level, weights)
        values = self.per_row(table, work, self.solution.precise or self.line.precise, also).reshape(-1, 3)
        index = table.pandas_index
        columns = dict(zip(("fit", "lower", "upper"), values.T, strict=True))
        return result_frame(columns, self.pandas or index is not None, index)

    def interval_work(
        self, table: Table, kind: str, level: float, weight: str | float | None
    ) -> tuple[Callable[[Batch, Block], Array], list[str]]:
        """The work for `per_batch` that gives fit, lower and upper, and the further columns it reads."""
        check_choice("kind", kind, ["prediction", "mean"])
        line, covariance, critical = self.line, self.covariance, t_critical(level, self.covariance.df)
        noise = self.sigma**2 if kind == "prediction" else 0.0
        if kind == "mean":
            weight = None
        elif weight is None and self.selection.weights is not None and not self.selection.frequency:
            weight = self.selection.weights
            if fold(weight) not in map(fold, table.names):
                raise FitlineError(
                    "The fit is weighted, so a prediction interval needs each new row's weight. Give "
                    + ("" if weight == GIVEN_WEIGHTS else f"the new data a column {weight!r}, or pass ")
                    + 'weights=, or ask for kind="mean".'
                )
        if not (weight is None or isinstance(weight, str) or weight > 0):
            raise FitlineError(f"The new rows' weight must be above 0, not {weight}.")

        def work(batch: Batch, block: Block) -> Array:
            own = _new_weights(batch, block, weight) if isinstance(weight, str) else weight or 1.0
            result = np.empty((3, block.size))
            result[0] = line.predict(block)
            reach = critical * np.sqrt(covariance.of_predictions(block) + noise / own)
            result[1], result[2] = result[0] - reach, result[0] + reach
            return result.T

        return work, [weight] if isinstance(weight, str) else []

    def _on_complete_rows(
        self, work: Callable[[Batch, Block], Array], precise: bool
    ) -> Callable[[Batch], Array]:
        if self.solution.kept.all():
            return super()._on_complete_rows(work, precise)
        relation = aliasing_relation(self.moments, self.solution)
        message = (
            f"Some predictions depend on the aliased {listing(self.aliased)}, which the data could not "
            "estimate, and which counts as 0 in them."
        )

        def watchful(batch: Batch, block: Block) -> Array:
            if relation.broken_by(block):
                warnings.warn(message, FitlineWarning, stacklevel=1)
            return work(batch, block)

        return super()._on_complete_rows(watchful, precise)

    @cached_property
    def _plain_equation(self) -> tuple[Array, float] | None:
        return super()._plain_equation if self.solution.kept.all() else None

    def fitted_rows(self, purpose: str) -> FittedRows:
        return FittedRows(self.data(purpose), self.design, self.selection, self.moments, self.solution)

    def _addenda(self) -> dict[str, Addendum]:
        return {}

    def _parts(self) -> list[Part]:
        covariance = self.covariance
        facts = goodness_facts(
            self.goodness, covariance.description, self.f_statistic, covariance.df, self.f_p_value
        )
        return [
            *self._opening("Least squares"),
            coefficient_grid(self.coefficient_rows()),
            Facts([*self._data_facts().pairs, *facts.pairs]),
            *(part for addendum in self._addenda().values() for part in addendum._parts()),
            *self._closing(),
        ]


def _listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else values.tolist()


def _new_weights(batch: Batch, block: Block, name: str) -> Array:
    weights = block.pick(batch.numbers(name)).astype(np.float64)
    if (weights < 0).any():
        place = int(block.places[np.argmax(weights < 0)])
        raise RowError(f"The weight {name!r} is negative in {{row}}. Use 0 or more.", batch.start + place)
    return np.where(weights > 0, weights, np.nan)


def aliasing_note(terms: list[str]) -> str:
    subject = "is a combination" if len(terms) == 1 else "are combinations"
    return f"Aliased, and so left without an estimate: {listing(terms, 20)} {subject} of earlier terms."
