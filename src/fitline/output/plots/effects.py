"""What a fit predicts as one predictor varies and the others stay typical, in the data's own units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fitline.data.batch import Array, Batch, Kind
from fitline.document import canvas, numbers
from fitline.document.canvas import INK, MARKERS, PALETTE
from fitline.fitting.model import Model
from fitline.fitting.original_units import OriginalUnits
from fitline.formula.design import as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.inverse import LOGARITHMS
from fitline.inference.grid import ReferenceGrid, Value, levels_of
from fitline.inference.scales import is_logged, response_rate
from fitline.output.description import date_text
from fitline.records import cached_property

MOST_LEVELS = 24
_MOST_LINES, _STEPS, _MOST_IN_RUG = 6, 80, 300
_UNDONE = (*LOGARITHMS, "log1p", "sqrt")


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
        return self._units.name if self._units else self.model.response

    @cached_property
    def _units(self) -> OriginalUnits | None:
        node = self.model.design.terms.response.node
        is_simple = node.op == "call" and node.value in _UNDONE and node.args[0].op == "name"
        return OriginalUnits.of(self.model) if is_simple else None

    @cached_property
    def _grid(self) -> ReferenceGrid:
        names = self.model.design.terms.slope_kinds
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
        values = Evaluator(self.sample, {}).column(name)[0]
        order = np.argsort(values)
        running = np.cumsum(self.counts[order])
        return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]

    def _typical(self, name: str, most: int) -> list[Value]:
        shares = [0.5] if most == 1 else [0.1, 0.5, 0.9]
        return [*self.levels(name, most)] or np.unique(self._quantiles(name, shares)).tolist()

    def _on_axis(self, name: str, values: Array) -> Array:
        dated = self.model.design.terms.kinds[name] is Kind.DATE
        return np.round(values * 86_400e6).astype("datetime64[us]") if dated else values

    def _partner(self, name: str) -> str:
        design = self.model.design
        together = (term.columns for term in design.terms.terms if name in term.columns)
        partners = (other for columns in together for other in columns if other != name)
        return max(partners, key=lambda other: bool(levels_of(design, other)), default="")

    def _settings(self, name: str) -> list[tuple[str | None, dict[str, Value]]]:
        """One line, or if the predictor interacts with another, one for each of a few values of that."""
        design = self.model.design
        if not (partner := self._partner(name)):
            return [(None, {})]

        def text(value: Value) -> str:
            if isinstance(value, str):
                return value
            return date_text(value) if design.terms.kinds[partner] is Kind.DATE else numbers.number(value, 4)

        return [(text(one), {partner: one}) for one in self._typical(partner, _MOST_LINES)]

    def _predictions(self, name: str, values: Any, held: dict[str, Value]) -> Array:
        grid = replace(self._grid, held={**self._grid.held, **held})
        with np.errstate(all="ignore"):
            result = grid.predictions({name: values}, "mean", self.level)
            return self._units(result.T).T if self._units else result

    def draw(self, ax: Axes, name: str) -> None:
        if levels := self.levels(name):
            self._draw_levels(ax, name, levels)
        else:
            self._draw_curves(ax, name)
        if response_rate(self.model.design.terms):
            canvas.log_axis(ax, "y")
        canvas.legend(ax, title=canvas.shortened(self._partner(name), 44))

    def _draw_curves(self, ax: Axes, name: str) -> None:
        """Lines with bands, over a rug of the values that were seen."""
        if logged := is_logged(self.model.design.terms, name):
            canvas.log_axis(ax, "x")
        steps = (np.geomspace if logged else np.linspace)(*self.model.ranges[name], _STEPS)
        x = self._on_axis(name, steps)
        for (label, held), colour in zip(self._settings(name), PALETTE, strict=False):
            y, lower, upper = self._predictions(name, steps, held)
            ax.fill_between(x, lower, upper, color=colour, alpha=0.16, linewidth=0)
            ax.plot(x, y, color=colour, linewidth=1.8, label=label)
        seen = self._on_axis(name, self._quantiles(name, np.linspace(0, 1, _MOST_IN_RUG)))
        floor = np.full(len(seen), 0.012)
        ax.plot(seen, floor, "|", color=INK, alpha=0.3, ms=5, transform=ax.get_xaxis_transform())
        if x.dtype.kind == "M":
            canvas.show_dates(ax.xaxis, 4)

    def _draw_levels(self, ax: Axes, name: str, levels: list[str]) -> None:
        settings = self._settings(name)
        for order, (label, held) in enumerate(settings):
            y, lower, upper = self._predictions(name, levels, held)
            places = np.arange(len(levels)) + 0.5 * ((order + 0.5) / len(settings) - 0.5)
            ax.vlines(places, lower, upper, color=PALETTE[order], linewidth=1.6)
            ax.scatter(places, y, 28, color=PALETTE[order], marker=MARKERS[order], label=label, zorder=3)
        canvas.name_levels(ax, levels)
