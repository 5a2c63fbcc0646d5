"""Average marginal effects: the line's derivative by one column, averaged over the fitted rows."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.errors import FitlineError, listing
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.formula.derivative import Differentiator, chain_rule
from fitline.formula.design import check_finite
from fitline.formula.variables import Factor
from fitline.inference import settings
from fitline.inference.answer import Answer, as_ratios, doubts, tested
from fitline.inference.combinations import Combinations
from fitline.inference.grid import ReferenceGrid, any_row, companions, levels_of
from fitline.inference.scales import ResponseScale
from fitline.inference.settings import Settings


def _derivative_sums(
    model: Model, name: str, batch: Batch, block: Block, groups: Array, count: int, imposed: Collection[str]
) -> Array:
    """By group, the weighted sum of each slot's derivative. The constant's place has the weight, and the
    response's the derivative of the offsets. `imposed` names what the batch has been given."""
    design, weights = model.design, block.row_weights()
    arithmetic, sums = Differentiator(batch, design.states, name), np.zeros((count, design.slot_count))
    sums[:, 0] = np.bincount(groups, weights, count)

    def add(slope: Any, label: str, first: int, width: int = 1, codes: Any = 0) -> None:
        if slope is not None:
            slope = np.broadcast_to(slope, batch.size)
            check_finite(f"The slope of {label}", slope, batch, block.rows)
            totals = np.bincount(groups * width + codes, block.pick(slope) * weights, count * width)
            sums[:, first : first + width] += totals.reshape(count, width)

    def cells(factors: Sequence[Factor]) -> Array:
        joint = np.zeros(batch.size, np.intp)
        for key in (factor.column for factor in factors):
            given = batch.coded(key) if key in imposed and key in design.terms.factor_sources else None
            joint = joint * len(design.levels[key]) + design.level_codes(key, batch, block.rows, given)
        return block.pick(joint)

    with np.errstate(all="ignore"):
        # Beside absorbed effects each cell is a block of its own, and the first stands for them all.
        parts = (part for part in design.offsets if not part.cell)
        involved = [part for part in parts if any(name in v.columns for v, _ in part.powers)]
        known = {v: arithmetic.columns(v) for v in {v for part in involved for v, _ in part.powers}}
        for part in involved:
            slope = reduce(partial(chain_rule, "*"), [known[v][power] for v, power in part.powers])[1]
            label = design.terms.terms[part.term].label
            add(slope, label, design.offsets[part], design.width(part), cells(part.factors))
        for offset in design.terms.offsets:
            add(arithmetic.value(offset.node)[1], offset.label, design.response_slot)
    return sums


@dataclass(frozen=True, eq=False)
class _Question:
    model: Model
    groups: Settings
    """The rows are divided by these values."""
    fixed: Settings
    """And every row is given each combination of these."""

    def sums(self, name: str) -> Array:
        """As `_derivative_sums`, with a row for each combination of `groups` and `fixed`."""
        model, cells = self.model, settings.crossed(self.model, self.groups | self.fixed)
        if self.depends_on(name) <= cells.keys():
            held = any_row(model)
            batch, block = ReferenceGrid(model, held).defined(cells or {name: [held[name]]})
            return _derivative_sums(model, name, batch, block, np.arange(batch.size), batch.size, cells)
        return model.fitted_rows(f"The average slope of {name}").reduce(partial(self._of_rows, name), np.add)

    def depends_on(self, name: str) -> set[str]:
        design = self.model.design
        terms, others = design.terms, companions(design, name)
        curved = any(name in v.columns and v.plain is None for v in terms.numerics[:-1])
        behind = {
            one for key in others & terms.factor_sources.keys() for one in terms.factor_sources[key].columns
        }
        # A computed factor stands for its columns, unless they also count in themselves.
        direct = {one for v in terms.variables if not isinstance(v, Factor) for one in v.columns}
        return others - (behind - direct) | ({name} if curved else set())

    def _of_rows(self, name: str, rows: Rows) -> Array:
        model, batch, fixed = self.model, rows.batch, settings.crossed(self.model, self.fixed)
        count = math.prod(map(len, self.groups.values()))
        groups = settings.group_places(model, batch, rows.block, self.groups)
        used, groups = rows.block.places[groups >= 0], groups[groups >= 0]
        weights, sums = rows.block.weights if model.selection.frequency else None, []
        for values in zip(*fixed.values(), strict=True) if fixed else [()]:
            grid = ReferenceGrid(model, dict(zip(fixed, values, strict=True)))
            changed, block = grid.imposed_on(batch, used) if values else (batch, rows.block.only(used))
            sums.append(
                _derivative_sums(model, name, changed, replace(block, weights=weights), groups, count, fixed)
            )
        return np.stack(sums, axis=1).reshape(-1, model.design.slot_count)


def _has_slope(model: Model, name: str) -> bool:
    """Not so for a factor, or a number that counts only in steps, as in cut(x, 4) and I(x > 3)."""
    design = model.design
    if levels_of(design, name):
        return False
    used = [v for v in design.terms.numerics[:-1] if name in v.columns]
    if any(variable.plain for variable in used):
        return True
    held = any_row(model)
    arithmetic = Differentiator(ReferenceGrid(model, held).rows({name: [held[name]]})[0], design.states, name)
    with np.errstate(all="ignore"):
        return any(slope is not None for variable in used for _, slope in arithmetic.columns(variable))


def _groups(model: Model, by: Sequence[str], fixed: Mapping[str, Any]) -> Settings:
    groups = {name: settings.own_values(model, name) for name in by if name not in fixed}
    for name, values in groups.items():
        if len(values) == 1 and not isinstance(values[0], str):
            raise FitlineError(
                f"by takes a factor, and {name} is a number. Give its values, as in at={{{name!r}: [1, 2]}}."
            )
    return groups


def slopes(model: Model, names: Any, by: Any, at: Any, scale: str, level: float) -> Answer:
    model.require_convergence("A slope")
    design, units = model.design, ResponseScale.of(model, scale)
    if units.is_undone and not units.rate:
        raise FitlineError(
            f"Slopes in original units are ratios, which need a logged response, not {model.response}. "
            "Compare two values with pairwise and at=."
        )
    asked = design.terms.slope_kinds if names is None else settings.predictor_names(model, names, "predictor")
    for name in (name for name in asked if names is not None and not _has_slope(model, name)):
        raise FitlineError(f"{name} counts by its levels or steps, so it has no slope. Use fit.pairwise.")
    if not (names := [name for name in asked if _has_slope(model, name)]):
        raise FitlineError("No predictor has a slope. To compare levels, use fit.pairwise.")
    fixed = settings.given_settings(model, at)
    question = _Question(model, _groups(model, settings.factor_names(model, by, "by", fixed), fixed), fixed)
    cells = settings.crossed(model, question.groups | fixed)
    count = len(next(iter(cells.values()), [None]))
    settings.check_size(model, count * len(names))

    parts, notes = [], units.notes("slopes")
    for name in names:
        sums = question.sums(name)
        sums /= np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
        sums[:, 0], (low, high) = 0.0, model.ranges[name]
        parts.append(
            Combinations.of_slots(model, sums, sums[:, design.response_slot], high - low or 1.0).parts
        )
        if rest := sorted(question.depends_on(name) - cells.keys()):
            own = "each group's rows" if question.groups else "the fitted rows"
            notes.append(f"The slope of {name} depends on {listing(rest)}, and is averaged over {own}.")
        notes += [f"The slope of {name} is per day."] * (design.terms.slope_kinds[name] is Kind.DATE)
    combinations = Combinations(model, np.vstack(parts))
    errors, df = combinations.errors()
    figures = tested(model, combinations.estimates, errors, df, level)
    keys: dict[str, Any] = {"term": [name for name in names for _ in range(count)]}
    for name, values in settings.key_columns(model, cells).items():
        keys[name + "_" * (name in keys)] = values * len(names)
    notes += [*settings.outside_notes(model, fixed), *doubts(model, keys, figures)]
    what = "Ratio of {} for one unit more" if units.rate else "Change in {} for one unit more"
    title, quantity = f"Average slopes: {what.lower().format(units.name)}", what.format(units.caption)
    figures = as_ratios(figures, units.rate) if units.rate else figures
    return Answer(title, keys, figures, df, level, quantity, notes, null=float(bool(units.rate)))
