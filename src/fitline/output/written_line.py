"""A model's equation in some other language, such as SQL or a spreadsheet's formulas."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.fitting.needed import needed
from fitline.fitting.original_units import OriginalUnits
from fitline.fitting.unseen import level_effects
from fitline.formula.design import named_levels
from fitline.formula.effects import FactorEffects, FixedEffects
from fitline.formula.evaluate import Arithmetic, Value
from fitline.formula.filled import MISSING_LEVEL
from fitline.formula.inverse import steps
from fitline.formula.operand import Operand
from fitline.formula.variables import Factor, Numeric


class Lookup(NamedTuple):
    """A choice by level, of a number or of a further `Lookup`."""

    key: str | Numeric
    """A column, whose levels are labels; or what a computed factor is made of, whose levels are numbers."""
    choices: dict[Any, Any]
    otherwise: Any = None


def nested(keys: Sequence[str], entries: Sequence[tuple[Sequence[str], Any]], otherwise: Any) -> Any:
    """From the labels and the value of each combination."""
    if not keys:
        return entries[0][1]
    by_first: dict[str, list[tuple[Sequence[str], Any]]] = {}
    for labels, value in entries:
        by_first.setdefault(labels[0], []).append((labels[1:], value))
    return Lookup(
        keys[0], {label: nested(keys[1:], own, otherwise) for label, own in by_first.items()}, otherwise
    )


class WrittenLine(Arithmetic[Value]):
    """`call` must also take sinh. With `averages`, every `Lookup` has an `otherwise`."""

    def __init__(self, model: Model, averages: bool = False) -> None:
        self.model, self.averages = needed(model), averages
        self.design, self.states = self.model.design, self.model.design.states

    @abstractmethod
    def look_up(self, lookup: Lookup) -> Value: ...

    def parts(self) -> Iterator[tuple[str, Value]]:
        """What adds up to the prediction, each with its name."""
        design, line, columns = self.design, self.model.predictor, dict[Numeric, list[Value]]()
        slopes, shift = line.weights[0, 1 : design.response_slot], line.shift[1:-1]
        # Columns far from zero, such as times, are taken about their means, or the intercept would cancel.
        far = np.abs(slopes * shift) > 1000 * (self.model.goodness.spread + abs(line.shift[-1]))
        far &= np.array([not part.factors for part in design.dense_blocks], bool)
        near = float(line.shift[-1] + line.weights[0, 0] - slopes[~far] @ shift[~far])
        yield "Intercept", self.number(near if far.any() else line.intercept)
        for part, effects in sorted(
            level_effects(self.model.estimate, self.averages), key=lambda one: one[0].term
        ):
            if not (part.factors or effects):
                continue
            for variable, _ in part.powers:
                columns[variable] = columns.get(variable) or self.columns(variable)
            values = [columns[variable][power] for variable, power in part.powers]
            if not part.factors and far[slot := design.offsets[part] - 1]:
                product = reduce(partial(self.combine, "*"), values)
                values = [self.combine("-", product, self.number(float(shift[slot])))]
            effect = self._lookup(part.factors, effects)
            first = self.look_up(effect) if part.factors else self.number(effect)
            labels = [design.choices(variable, False)[power][1] for variable, power in part.powers]
            label = ":".join([*labels, *(factor.label for factor in part.factors)])
            yield label, reduce(partial(self.combine, "*"), values, first)
        for offset in design.terms.offsets:
            yield offset.label, self.value(offset.node)
        for own in absorbed.factors if (absorbed := FixedEffects.of(design)) else ():
            yield own.factor.label, self.look_up(self._absorbed(own))

    def _lookup(self, factors: Sequence[Factor], effects: Any) -> Any:
        if not factors:
            return float(effects)
        factor, each = factors[0], [self._lookup(factors[1:], own) for own in effects]
        levels: Sequence[Any] = self.design.levels[factor.column]
        if factor.source:
            named = {label: value for value, label in named_levels(factor.source, self.states).items()}
            levels = [float(named[level] if named else level) for level in levels]
        choices = dict(zip(levels, each, strict=False))
        return Lookup(factor.source or factor.column, choices, each[-1] if self.averages else None)

    def _absorbed(self, own: FactorEffects) -> Lookup:
        factor, fitted = own.factor, np.flatnonzero(~np.isnan(own.weights))
        codes = zip(factor.levels, factor.column_codes(fitted), strict=True)
        labels = zip(
            *([levels.labels[code] for code in each.tolist()] for levels, each in codes), strict=True
        )
        entries = dict(zip(labels, own.estimates[fitted].tolist(), strict=True))
        for known in list(entries) if self.design.fills else ():
            for place in range(len(known)):
                entries.setdefault((*known[:place], MISSING_LEVEL, *known[place + 1 :]), own.average)
        return nested(factor.columns, list(entries.items()), own.average if self.averages else None)  # type: ignore[no-any-return]

    def in_original_units(self, units: OriginalUnits, value: Value) -> Value:
        y = Operand(value, self)
        for step in steps(units.response, units.ends):
            if step.written is None:
                raise FitlineError(
                    f'Undoing {units.response.label} cannot be written out. Use scale="model".'
                )
            y = step.written(y)
        return y.value  # type: ignore[no-any-return]
