"""What every fitted model can do, however it was fitted: name its terms, predict, and be saved."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.names import match_name
from fitline.data.options import ReadKeywords
from fitline.data.table import Table, Wanted, result_frame
from fitline.document import numbers
from fitline.document.parts import Bullets, Facts, Heading, Part, Printable
from fitline.errors import FitlineError, listing
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node
from fitline.formula.variables import Factor
from fitline.models.new_data import open_new_data
from fitline.moments.moments import Tally
from fitline.solvers.solution import Line


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Printable):
    design: Design
    selection: Selection
    line: Line
    coef: Array
    """The coefficients, in the order of `terms`; NaN for an aliased term."""
    table: Table | None
    """The data, for whatever needs the rows again. None once the model has been saved or pickled."""
    positional: bool = False
    pandas: bool = False
    """Whether tables come back as pandas, and not polars."""
    remarks: tuple[str, ...] = ()
    """The notes that cannot be worked out from the rest, such as how a file was read."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By column, the currency or unit that stood beside the fitted numbers."""

    def __post_init__(self) -> None:
        if self.table is not None:
            object.__setattr__(self, "units", self.table.units(self.design.terms.kinds))

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name == "table" else getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def tally(self) -> Tally:
        """The rows used and dropped, and the range of each column."""
        raise NotImplementedError

    @property
    def response_spread(self) -> float:
        """The response's standard deviation."""
        raise NotImplementedError

    @property
    def formula(self) -> str:
        return self.design.terms.formula

    @property
    def response(self) -> str:
        return self.design.terms.response.label

    @property
    def terms(self) -> list[str]:
        """The name of each coefficient."""
        return [column.label for column in self.design.columns]

    @property
    def n(self) -> int:
        """The number of observations."""
        return self.tally.observations

    @property
    def n_dropped(self) -> int:
        return self.tally.dropped.total()

    @property
    def equation(self) -> str:
        return numbers.equation(self.response, self.terms, self.coef, self.design.terms.intercept)

    @property
    def baselines(self) -> dict[str, str]:
        """For each factor that has one, the level that its coefficients are differences from."""
        return {
            variable.label: self.design.baseline(variable)
            for term in self.design.terms.terms
            for variable, contrasted in zip(term.variables, term.contrasted, strict=True)
            if contrasted and isinstance(variable, Factor)
        }

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The least and greatest fitted value of each number column; dates are days since 1970."""
        tally = self.tally
        return dict(
            zip(
                self.design.measured,
                zip(tally.lowest.tolist(), tally.highest.tolist(), strict=True),
                strict=True,
            )
        )

    @property
    def notes(self) -> list[str]:
        """Whatever changes the meaning of the fit: how the data was read, rows dropped, terms aliased."""
        terms, notes = self.design.terms, list(self.remarks)
        if dropped := self.tally.dropped:
            reasons = listing(f"{reason} in {count:,}" for reason, count in dropped.most_common())
            notes.append(f"Dropped {numbers.count(self.n_dropped, 'row')}: {reasons}.")
        notes += [
            f"{name} is a date, counted in days since 1970-01-01: its slope is per day."
            for name, kind in terms.kinds.items()
            if kind is Kind.DATE
        ]
        if terms.response.plain is None:
            original = listing(terms.response.columns)
            notes.append(f"Predictions are on the scale of {self.response}, not of {original}.")
        return notes

    def predict(self, new: Any, **reading: Unpack[ReadKeywords]) -> Array:
        """One prediction for each row of `new`, on the scale of the formula's left side.

        Columns are matched by name. A row with a missing input gives NaN.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").predict({"X": [10, None]}).round(2)
        array([54.13,   nan])
        """
        if not reading and (quick := self._quick_prediction(new)) is not None:
            return quick
        return _joined(self._map(self.new_table(new, **reading), self._new_columns, self._predictor()))

    def _map(self, table: Table, wanted: Wanted, work: Callable[[Batch], Array]) -> Iterator[Array]:
        self.check_units(table, wanted)
        return table.map(wanted, work)

    def check_units(self, table: Table, wanted: Wanted) -> None:
        units = {name: unit for name, unit in self.units.items() if name in wanted}
        table.require_units(units, "the data that was fitted")

    def _predictor(self) -> Callable[[Batch], Array]:
        line, equation, names = self.line, self._plain_equation, self.design.measured[:-1]
        careful = self._on_complete_rows(lambda _, block: line.predict(block), line.precise)

        def predict(batch: Batch) -> Array:
            quick = None if equation is None else _finite_sum(batch.strips(names), *equation, batch.size)
            return careful(batch) if quick is None else quick

        return predict

    def extrapolates(self, new: Any, **reading: Unpack[ReadKeywords]) -> Array:
        """For each row of `new`, whether a predictor lies outside the range that the model was fitted on.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").extrapolates({"X": [10, 500]})
        array([False,  True])
        """
        outside = self._map(self.new_table(new, **reading), self._new_columns, self.outside_ranges)
        return np.concatenate([np.empty(0, bool), *outside])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its rows, for `fitline.load`.

        >>> import fitline
        >>> fitline.ols("Y ~ X", "example:auto_insurance").save("model.json")
        >>> fitline.load("model.json").terms
        ['Intercept', 'X']
        """
        from fitline.models.saving.storage import save

        save(self, path)

    def update(
        self, rows: Any, y: Any = None, *, weights: Any = None, **reading: Unpack[ReadKeywords]
    ) -> "Model":
        """Only a least squares fit can take in more rows."""
        raise FitlineError(
            "The fit cannot be updated exactly: its penalty or its terms were chosen for the old rows. "
            "Fit all the rows again."
        )

    def outside_ranges(self, batch: Batch) -> Array:
        outside = np.zeros(batch.size, bool)
        for name, (lowest, highest) in self.ranges.items():
            if name in self.design.terms.predictor_kinds:
                values = Evaluator(batch, {}).value(Node("name", name))[0]
                slack = 1e-14 * max(abs(lowest), abs(highest))
                outside |= (values < lowest - slack) | (values > highest + slack)
        return outside

    def new_table(self, new: Any, **reading: Unpack[ReadKeywords]) -> Table:
        return open_new_data(new, self.design.terms, self.positional, **reading)

    @property
    def _new_columns(self) -> dict[str, Kind]:
        return self.design.terms.predictor_kinds

    def per_batch(
        self, table: Table, work: Callable[[Batch, Block], Array], precise: bool, also: Sequence[str] = ()
    ) -> Iterator[Array]:
        """`work` of the complete rows in each batch of new data, with NaN in the place of the others."""
        wanted = dict.fromkeys(also, Kind.NUMBER) | self._new_columns
        return self._map(table, wanted, self._on_complete_rows(work, precise))

    def per_row(
        self, table: Table, work: Callable[[Batch, Block], Array], precise: bool, also: Sequence[str] = ()
    ) -> Array:
        return _joined(self.per_batch(table, work, precise, also))

    def _on_complete_rows(
        self, work: Callable[[Batch, Block], Array], precise: bool
    ) -> Callable[[Batch], Array]:
        design, kinds = self.design, self._new_columns

        def spread(batch: Batch) -> Array:
            rows = Selection().choose(batch, kinds).rows
            values = work(batch, design.block(batch, rows, precise, response=False))
            if rows is None:
                return values
            result = np.full((batch.size, *values.shape[1:]), np.nan)
            result[rows] = values
            return result

        return spread

    @cached_property
    def _plain_equation(self) -> tuple[Array, float] | None:
        """Slopes and intercept, if they can be applied to the columns as they stand without losing digits."""
        if not self.design.is_plain or self.line.precise:
            return None
        slopes = self.line.weights[0, 1:-1]
        spread = self.response_spread
        cancels = np.abs(slopes) @ np.abs(self.line.shift[1:-1]) > 1000 * (spread + abs(self.line.shift[-1]))
        return None if cancels else (slopes, self.line.intercept)

    def _quick_prediction(self, new: Any) -> Array | None:
        """For a clean array, or one row as a dict, as a service would pass them."""
        if (equation := self._plain_equation) is None:
            return None
        slopes, intercept = equation
        if type(new) is dict and len(slopes):
            row = [new.get(name) for name in self.design.measured[:-1]]
            if not all(isinstance(value, float | int) for value in row):
                return None
            new = np.array([row], np.float64)
        elif not (self.positional and type(new) is np.ndarray and new.dtype == np.float64 and new.flags.forc):
            return None
        return _finite_sum([new.T], slopes, intercept, len(new)) if new.shape[1:] == slopes.shape else None

    def place_of(self, term: str) -> int:
        """Where a term is in `terms`, whichever way its powers, spaces and backticks are spelt."""
        terms = self.terms
        if term in terms:
            return terms.index(term)
        spellings = ["".join(label.replace("**", "^").replace("`", "").split()) for label in (term, *terms)]
        if spellings[1:].count(spellings[0]) == 1:
            return spellings.index(spellings[0], 1) - 1
        return terms.index(match_name(term, terms, "term"))

    def frame(self, columns: dict[str, Any]) -> Any:
        return result_frame(columns, self.pandas)

    def data(self, purpose: str) -> Table:
        if self.table is None:
            raise FitlineError(
                f"{purpose} needs the rows, and a saved or updated model holds none. Fit the data again."
            )
        return self.table

    def _opening(self, method: str) -> list[Part]:
        return [Heading(f"{method}: {self.formula}"), self.equation]

    def _data_facts(self) -> Facts:
        tally, weights = self.tally, self.selection.weights
        rows = f"{tally.rows:,} used" + (f", {self.n_dropped:,} dropped" if self.n_dropped else "")
        pairs = [
            ("Rows", rows + (f", standing for {self.n:,} observations" if self.selection.frequency else ""))
        ]
        if weights is not None:
            pairs.append(
                ("Weights", f"{weights}, as {'frequencies' if self.selection.frequency else 'precisions'}")
            )
        if self.baselines:
            pairs.append(
                ("Baselines", listing((f"{name} = {level}" for name, level in self.baselines.items()), 50))
            )
        return Facts(pairs)

    def _closing(self) -> list[Part]:
        return [Heading("Notes"), Bullets(notes)] if (notes := self.notes) else []


def _joined(batches: Iterator[Array]) -> Array:
    parts = list(batches)
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])


def _finite_sum(strips: list[Array], slopes: Array, intercept: float, rows: int) -> Array | None:
    """The equation on plain columns, or None if a gap or an infinity calls for a closer look."""
    result, place = np.full(rows, intercept), 0
    with np.errstate(all="ignore"):
        for strip in strips:
            result += (
                slopes[place] * strip[0] if len(strip) == 1 else slopes[place : place + len(strip)] @ strip
            )
            place += len(strip)
        return result if math.isfinite(result.sum()) else None


def reading_notes(table: Table, design: Design, selection: Selection) -> tuple[str, ...]:
    """How the model's columns were read. Call it after the pass, which may add to them."""
    return tuple(table.notes(list(map(table.resolve, selection.wanted(design.terms.kinds)))))
