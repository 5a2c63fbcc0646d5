"""The reference grid: imagined rows, in which some predictors vary and the others are held typical."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, Kind, label_numbers
from fitline.errors import FitlineError, listing
from fitline.fitting.model import Model
from fitline.fitting.prediction import interval_work, worked_weight
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.effects import at_average_effects
from fitline.formula.evaluate import Evaluator
from fitline.formula.variables import Factor
from fitline.inference.combinations import Combinations, heights_of
from fitline.numerics.distributions import t_critical

MAX_GRID = 1_000_000
OTHER = "(any other)"
"""The level of a text column that the formula only compares with some labels, when it is none of them."""
_CELLS_AT_ONCE = 1 << 22

Value = float | str
"""A level, a number, or a date in days."""
Varied = Mapping[str, Sequence[Value] | Array]
"""For some predictors, a value for each row. A computed factor may be among them, by its `Factor.column`."""


def levels_of(design: Design, name: str) -> Sequence[str]:
    """A predictor's levels; none if it is only a number or a date."""
    if name in design.levels or design.terms.kinds[name] is not Kind.TEXT:
        return design.levels.get(name, ())
    compared = design.terms.compared.get(name, ())
    return ("False", "True") if set(compared) <= {"False", "True"} else (OTHER, *compared)


def any_row(model: Model) -> dict[str, Value]:
    """Values that were seen, for the predictors on which an answer does not depend."""
    design, ranges = model.design, model.ranges
    return {
        name: own[0] if (own := levels_of(design, name)) else ranges[name][0]
        for name in design.terms.slope_kinds
    }


def _sets(design: Design) -> list[set[str]]:
    """What each term and offset depends on: its columns, and its computed factors."""
    terms = design.terms
    own = [{*t.columns, *(v.column for v in t.variables if isinstance(v, Factor))} for t in terms.terms]
    return own + [set(offset.columns) for offset in terms.offsets]


def companions(design: Design, name: str) -> set[str]:
    """The predictors and computed factors that share a term or an offset with this one."""
    return {other for names in _sets(design) if name in names for other in names} - {name}


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    model: Model
    held: Mapping[str, Value]
    """The value of each predictor where it does not vary: a median, or the commonest level."""

    def rows(self, varied: Varied) -> tuple[Batch, Block]:
        """The block leaves out the rows where the formula is undefined, as 1 / x is between -1 and 1."""
        design, size = self.model.design, len(next(iter(varied.values())))
        values = {name: [value] * size for name, value in self.held.items()} | dict(varied)
        columns = {name: self._column(name, own) for name, own in values.items()}
        batch = Batch(0, size, columns)
        with np.errstate(all="ignore"):
            evaluator = Evaluator(batch, design.states)
            computed = [
                high for v in design.terms.numerics[:-1] if not v.plain for high, _ in evaluator.columns(v)
            ]
            defined = np.flatnonzero(np.isfinite(sum(computed, np.zeros(size))))
        return batch, self._block(batch, defined, columns)

    def _block(self, batch: Batch, rows: Array, columns: Mapping[str, Any]) -> Block:
        design = at_average_effects(self.model.design)
        levels = {name: columns[name] for name in design.terms.factor_sources if name in columns}
        return design.block(batch, rows, self.model.precise, response=False, levels=levels)

    def _column(self, name: str, values: Any) -> Column:
        design = self.model.design
        if (kind := design.terms.kinds.get(name, Kind.TEXT)) is Kind.TEXT:
            places: dict[str, int] = {}
            return Coded(label_numbers(values, places), list(places))
        return np.array(values, "datetime64" if name in design.levels and kind is Kind.DATE else np.float64)

    def _occurs(self, block: Block) -> Array:
        """Whether each row's levels were seen together. A cell with no rows has no estimate."""
        moments, occurs = self.model.estimate.moments, np.ones(block.size, bool)
        for cells in block.cells:
            if moments and cells.values is None:
                occurs &= moments.products[0, 0, cells.offset + block.pick(cells.codes)] > 0
        return occurs

    def predictions(self, varied: Varied, kind: str = "mean", level: float = 0.95) -> Array:
        """3 x rows: the fit and the ends of its interval, with NaN for what the model cannot tell."""
        batch, block = self.rows(varied)
        block, result = block.only(block.places[self._occurs(block)]), np.full((3, batch.size), np.nan)
        if self.model.covariance and not self.model.design.terms.absorbed:
            weight = worked_weight(self.model) if kind != "mean" else None
            result[:, block.places] = interval_work(self.model, kind, level, weight)(batch, block).T
        else:
            result[0, block.places] = self.model.predictor.predict(block)
        return result

    def defined(self, varied: Varied) -> tuple[Batch, Block]:
        batch, block = self.rows(varied)
        if block.size < batch.size:
            row = np.setdiff1d(np.arange(batch.size), block.places)[0]
            values = {**self.held, **{name: own[row] for name, own in varied.items()}}
            numbers = [f"{name} = {value:g}" for name, value in values.items() if not isinstance(value, str)]
            raise FitlineError(f"The formula is undefined at {listing(numbers)}. Choose other values.")
        return batch, block

    def imposed_on(self, batch: Batch, rows: Array) -> tuple[Batch, Block]:
        """Real rows, with the held values in place of their own."""
        own = {name: batch.column(name) for name in self.model.design.terms.kinds}
        held = {name: self._column(name, [value] * batch.size) for name, value in self.held.items()}
        batch = Batch(batch.start, batch.size, own | held)
        return batch, self._block(batch, rows, held)

    def combinations(self, varied: Varied, run: int = 1) -> Combinations:
        """The fitted mean at each row, or its average over each `run` of rows."""
        block = self.defined(varied)[1]
        groups, parts = np.arange(block.size) // run, None
        step = max(256, _CELLS_AT_ONCE // len(self.model.coef))
        for start in range(0, block.size, step):
            part, own = block.part(start, start + step), groups[start : start + step]
            sums = Combinations.of_rows(self.model, part, own - own[0], own[-1] - own[0] + 1).parts
            parts = np.zeros((block.size // run, sums.shape[1])) if parts is None else parts
            parts[own[0] : own[-1] + 1] += sums / run
        assert parts is not None
        return Combinations(self.model, parts)

    def averages(self, varied: Varied, over: Mapping[str, Sequence[Value]]) -> Combinations:
        """The fitted mean at each row, averaged with equal weights over every combination of `over`.

        Predictors that share no term add their effects, so the combinations are never all listed.
        """
        base = self.combinations(varied).parts
        total = base.copy()
        for names in _linked(self.model.design, over):
            interacts = any(companions(self.model.design, name) & varied.keys() for name in names)
            count, run = len(base) if interacts else 1, math.prod(len(over[name]) for name in names)
            if count * run > MAX_GRID:
                raise FitlineError(
                    f"Averaging over {listing(names)} takes {count * run:,} combinations of levels, and the "
                    f"limit is {MAX_GRID:,}. Fix some of them with at=."
                )
            cells = np.indices([count, *(len(over[name]) for name in names)]).reshape(len(names) + 1, -1)
            rows = {name: np.array(own, object)[cells[0]] for name, own in varied.items()}
            rows |= {
                name: np.array(over[name], object)[codes]
                for name, codes in zip(names, cells[1:], strict=True)
            }
            total += self.combinations(rows, run).parts - base[:count]
        return Combinations(self.model, total)

    def heights(self, varied: Varied) -> Array:
        """The predictions, less some constant."""
        return heights_of(self.model, self.defined(varied)[1])

    def differences(self, varied: Varied, level: float = 0.95) -> tuple[Array, Array]:
        """The rows come in pairs. The second of each less the first, and its interval's half-width."""
        steps = self.combinations(varied).mapped(lambda parts: parts[1::2] - parts[::2])
        half_widths = np.full(len(steps), np.nan)
        with suppress(FitlineError):
            errors, df = steps.errors()
            half_widths = t_critical(level, df) * errors
        return steps.estimates, half_widths


def _linked(design: Design, names: Collection[str]) -> list[list[str]]:
    """The names in sets, such that no term has members of two."""
    sets = [[name] for name in names]
    for together in _sets(design):
        if len(touched := [one for one in sets if not together.isdisjoint(one)]) > 1:
            sets = [one for one in sets if one not in touched] + [[name for one in touched for name in one]]
    return sets
