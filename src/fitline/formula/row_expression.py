"""The options that are written in the formula's language: `where`, and weights as arithmetic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.errors import FitlineError
from fitline.formula.binding import Binder
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.formula.filled import unfilled
from fitline.formula.syntax import Node, fail, parse_expression
from fitline.formula.variables import as_numeric, learners, require_columns, walk


@dataclass(frozen=True)
class RowExpression:
    """A number for each row, from that row alone."""

    text: str = field(compare=False)
    node: Node
    kinds: Mapping[str, Kind] = field(compare=False)
    doubts: tuple[str, ...] = field(default=(), compare=False)
    """What looked like a slip on the table that it was written for."""

    @classmethod
    def of(cls, text: str, kind: Callable[[str], Kind], has: Callable[[str], bool]) -> "RowExpression":
        for call in walk(node := parse_expression(text)):
            if call.op == "call" and call.value in ("lag", "diff"):
                problem = f"{call.value}() looks at other rows, so it cannot choose or weigh this one."
                fail(text, call.start, problem, "Make it a column of the data.")
        variable = Binder(text, kind, has).numeric(as_numeric(text, node))
        require_columns(text, variable)
        for call in learners(variable.node):
            problem = f"{call.value}() learns from the fitted rows, so it cannot choose or weigh them."
            fail(text, call.start, problem, "Write the numbers out.")
        return cls(text, variable.node, {name: kind(name) for name in variable.columns})

    @classmethod
    def with_kinds(cls, text: str, kinds: Mapping[str, Kind]) -> "RowExpression":
        """Away from its table."""
        made = cls.of(text, lambda name: kinds.get(name, Kind.NUMBER), kinds.__contains__)
        if made.kinds != kinds:
            raise FitlineError(f"The columns of {text[:60]!r} are missing or damaged. Fit the model again.")
        return made

    def __call__(self, batch: Batch) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(Evaluator(unfilled(batch), {}).value(self.node)[0])


@dataclass(frozen=True)
class WorkedWeight:
    """The weight of rows yet to be observed. If it uses the response, the prediction stands in for that."""

    weighting: RowExpression
    response: str | None

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: kind for name, kind in self.weighting.kinds.items() if name != self.response}

    def at(self, batch: Batch, block: Block, predicted: Array) -> Array:
        columns = {name: batch.column(name) for name in self.kinds}
        if self.response is not None:
            columns[self.response] = response = np.full(batch.size, np.nan)
            response[block.places] = predicted
        return block.pick(self.weighting(Batch(batch.start, batch.size, columns)))
