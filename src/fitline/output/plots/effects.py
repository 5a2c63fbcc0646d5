"""What a fit predicts as one predictor varies and the others stay typical, in the data's own units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.document import numbers
from fitline.fitting.model import Model
from fitline.formula.design import as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.syntax import Node
from fitline.inference.grid import ReferenceGrid, Value, levels_of, partners
from fitline.output.description import date_text
from fitline.output.plots.diagnostics import Effect

MOST_LEVELS = 24
_MOST_LINES, _STEPS, _MOST_IN_RUG = 6, 80, 300
_INVERSES: dict[str, Any] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "log1p": np.expm1,
    "sqrt": lambda values: np.maximum(values, 0.0) ** 2,
}


@dataclass(frozen=True, eq=False)
class PredictorEffects:
    """The typical values are taken from a sample of the fit's rows."""

    model: Model
    sample: Batch
    counts: Array
    level: float

    @property
    def response(self) -> str:
        """What the predictions are of: the column itself, where its transformation can be undone."""
        return self.model.design.terms.response.columns[0] if self._inverse else self.model.response

    @property
    def _inverse(self) -> Any:
        node = self.model.design.terms.response.node
        return _INVERSES.get(node.value) if node.op == "call" and node.args[0].op == "name" else None

    @cached_property
    def _grid(self) -> ReferenceGrid:
        names = self.model.design.terms.predictor_kinds
        return ReferenceGrid(self.model, {name: self._typical(name, 1)[0] for name in names})

    def levels(self, name: str, most: int = MOST_LEVELS) -> list[str]:
        """The commonest levels, in their own order; none for a number."""
        if not (known := levels_of(self.model.design, name)):
            return []
        column = as_coded(self.sample, name)
        seen = dict(zip(column.labels, np.bincount(column.codes, self.counts).tolist(), strict=False))
        common = set(sorted(known, key=lambda level: -seen.get(level, 0))[:most])
        return [level for level in known if level in common]

    def _quantiles(self, name: str, shares: Any) -> Array:
        values = Evaluator(self.sample, {}).value(Node("name", name))[0]
        order = np.argsort(values)
        running = np.cumsum(self.counts[order])
        return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]

    def _typical(self, name: str, most: int) -> list[Value]:
        shares = [0.5] if most == 1 else [0.1, 0.5, 0.9]
        return [*self.levels(name, most)] or np.unique(self._quantiles(name, shares)).tolist()

    def _on_axis(self, name: str, values: Array) -> Array:
        dated = self.model.design.terms.kinds[name] is Kind.DATE
        return np.round(values * 86_400e6).astype("datetime64[us]") if dated else values

    def curves(self, name: str) -> tuple[Array, list[Effect], Array]:
        """For a number: evenly spaced values, the effects along them, and a rug of the values seen."""
        steps, rug = np.linspace(*self.model.ranges[name], _STEPS), np.linspace(0, 1, _MOST_IN_RUG)
        return (
            self._on_axis(name, steps),
            self.along(name, steps),
            self._on_axis(name, self._quantiles(name, rug)),
        )

    def along(self, name: str, values: Any) -> list[Effect]:
        """One effect, or if the predictor interacts with another, one for each of a few values of that."""
        design = self.model.design
        if not (others := partners(design, name)):
            return [self._effect(None, {name: values})]
        partner = max(others, key=lambda other: bool(levels_of(design, other)))

        def text(value: Value) -> str:
            if isinstance(value, str):
                return value
            return date_text(value) if design.terms.kinds[partner] is Kind.DATE else numbers.number(value, 4)

        return [
            self._effect(f"{partner} = {text(value)}", {name: values, partner: [value] * len(values)})
            for value in self._typical(partner, _MOST_LINES)
        ]

    def _effect(self, label: str | None, varied: dict[str, Any]) -> Effect:
        with np.errstate(all="ignore"):
            result = self._grid.predictions(varied, "mean", self.level)
            return Effect(label, *(self._inverse(result) if self._inverse else result))
