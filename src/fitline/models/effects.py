"""What a fit predicts as one predictor varies and the others stay typical, in the data's own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, Kind
from fitline.document import numbers
from fitline.formula.design import as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.syntax import Node
from fitline.models.analysis import Analysable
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
class Effects:
    """Predictions from the fit, with the typical values taken from a sample of its rows."""

    fit: Analysable
    sample: Batch
    counts: Array
    level: float

    @property
    def response(self) -> str:
        """What the predictions are of: the column itself, where its transformation can be undone."""
        return self.fit.design.terms.response.columns[0] if self._inverse else self.fit.response

    @property
    def _inverse(self) -> Any:
        node = self.fit.design.terms.response.node
        return _INVERSES.get(node.value) if node.op == "call" and node.args[0].op == "name" else None

    def is_factor(self, name: str) -> bool:
        return name in self.fit.design.levels or self.fit.design.terms.kinds[name] is Kind.TEXT

    def levels(self, name: str, most: int = MOST_LEVELS) -> list[str]:
        """The commonest levels, in their own order."""
        column = as_coded(self.sample, name)
        seen = dict(zip(column.labels, np.bincount(column.codes, self.counts).tolist(), strict=False))
        known = self.fit.design.levels.get(name, column.labels)
        common = set(sorted(known, key=lambda level: -seen.get(level, 0))[:most])
        return [level for level in known if level in common]

    def quantiles(self, name: str, shares: Any) -> Array:
        values = self.sample.numbers(name)
        order = np.argsort(values)
        running = np.cumsum(self.counts[order])
        return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]

    def seen(self, name: str) -> Array:
        return self.quantiles(name, np.linspace(0, 1, _MOST_IN_RUG))

    def span(self, name: str) -> Array:
        steps = np.linspace(*self.fit.ranges[name], _STEPS)
        if self.fit.design.terms.kinds[name] is Kind.DATE:
            return np.round(steps * 86_400e6).astype("datetime64[us]")
        return steps

    def along(self, name: str, values: Any) -> list[Effect]:
        """One effect, or if the predictor interacts with another, one for each of a few values of that."""
        terms = self.fit.design.terms
        held = {other: self._settings(other, 1)[0][1] for other in terms.predictor_kinds if other != name}
        together = [[column for v in term.variables for column in v.columns] for term in terms.terms]
        partners = [other for columns in together if name in columns for other in columns if other != name]
        if not partners:
            return [self._effect(None, held, name, values)]
        partner = max(partners, key=self.is_factor)
        return [
            self._effect(f"{partner} = {text}", held | {partner: value}, name, values)
            for text, value in self._settings(partner, _MOST_LINES)
        ]

    def _settings(self, name: str, most: int) -> list[tuple[str, Any]]:
        """Typical values of a predictor, each with its label."""
        if self.is_factor(name):
            return [(level, level) for level in self.levels(name, most)]
        values = np.unique(self.quantiles(name, [0.5] if most == 1 else [0.1, 0.5, 0.9]))
        return [(str(v) if values.dtype.kind == "M" else numbers.number(float(v), 4), v) for v in values]

    def _column(self, name: str, values: Any, size: int) -> Column:
        if self.is_factor(name) and isinstance(self.sample.column(name), Coded):
            labels, codes = np.unique(np.broadcast_to(values, size), return_inverse=True)
            return Coded(codes, labels.tolist())
        dtype = self.sample.numbers(name).dtype if self.is_factor(name) else None
        return np.array(np.broadcast_to(values, size)).astype(dtype or np.asarray(values).dtype)

    def _occurs(self, batch: Batch) -> Array:
        """Whether each row's levels were seen together. A cell with no rows has no estimate."""
        occurs = np.ones(batch.size, bool)
        for panel in self.fit.design.cell_blocks:
            if len(panel.factors) > 1:
                seen, asked = (
                    list(
                        zip(*(as_coded(rows, factor.column).texts() for factor in panel.factors), strict=True)
                    )
                    for rows in (self.sample, batch)
                )
                occurs &= list(map(set(seen).__contains__, asked))
        return occurs

    def _effect(self, label: str | None, held: dict[str, Any], name: str, values: Any) -> Effect:
        fit, size = self.fit, len(values)
        batch = Batch(
            0, size, {one: self._column(one, at, size) for one, at in (held | {name: values}).items()}
        )
        # A function such as 1 / x may be undefined somewhere between the values that were seen.
        with np.errstate(all="ignore"):
            evaluator = Evaluator(batch, fit.design.states)
            nodes: list[Node] = [
                variable.node for variable in fit.design.terms.numerics[:-1] if not variable.plain
            ]
            defined = np.isfinite(sum((evaluator.value(node)[0] for node in nodes), np.zeros(size)))
            if fit.aliased:
                defined &= self._occurs(batch)
            block = fit.design.block(
                batch, np.flatnonzero(defined), fit.solution.precise or fit.line.precise, False
            )
            result = np.full((size, 3), np.nan)
            result[defined] = fit.interval_work(fit.data("An effect plot"), "mean", self.level, None)[0](
                batch, block
            )
            return Effect(label, *(self._inverse(result) if self._inverse else result).T)
