"""New rows as a block, when some have gaps or levels that the fit did not meet."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import reduce
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Coded, is_missing
from fitline.errors import RowError, check_choice
from fitline.estimation.estimate import Estimate
from fitline.formula.block import Block
from fitline.formula.design import Design, TermBlock
from fitline.formula.effects import FixedEffects
from fitline.formula.evaluate import Evaluator
from fitline.formula.selection import Selection
from fitline.numerics.distributions import t_critical
from fitline.records import record

UNSEEN = ("error", "blank", "average")
_MOST_CELLS = 1 << 21


def check_unseen(unseen: str) -> None:
    check_choice("unseen", unseen, UNSEEN)


def level_shares(estimate: Estimate, name: str) -> Array:
    """Each level's share of the fitted rows' weight. They are equal if the model does not tell."""
    design, moments = estimate.design, estimate.moments
    totals = design.totals.get(name)
    for part, first in design.cell_blocks.items() if totals is None and moments else ():
        columns = [factor.column for factor in part.factors]
        if moments and name in columns and not part.powers:
            cells = (moments.lengths[first : first + design.width(part)] ** 2).reshape(_shape(design, part))
            totals = cells.sum(axis=tuple(axis for axis, own in enumerate(columns) if own != name))
    totals = np.ones(len(design.levels[name])) if totals is None else totals
    return np.asarray(totals / totals.sum())


def _shape(design: Design, part: TermBlock) -> list[int]:
    return [len(design.levels[factor.column]) for factor in part.factors]


def level_effects(estimate: Estimate, averaged: bool) -> Iterator[tuple[TermBlock, Array]]:
    """Each block's coefficients, with an axis for each factor. If `averaged`, each axis ends in its mean."""
    design, weights = estimate.design, estimate.predictor.weights[0]
    for part, first in design.offsets.items():
        if not part.cell:
            effects = weights[first : first + design.width(part)].reshape(_shape(design, part))
            for axis, factor in enumerate(part.factors if averaged else ()):
                mean = np.tensordot(effects, level_shares(estimate, factor.column), (axis, 0))
                effects = np.concatenate([effects, np.expand_dims(mean, axis)], axis)
            yield part, effects


def between_levels(variance: Any, count: int, level: float) -> Array:
    """How far a new level's effect may lie from the mean of `count`, whose variance about it is given."""
    if count < 2:
        return np.zeros_like(variance)
    return np.asarray(t_critical(level, count - 1) * np.sqrt(variance * (count + 1) / (count - 1)))


@record
class Strangers:
    """The rows of a batch that are at the average level of some factor."""

    estimate: Estimate
    places: Array
    codes: Mapping[str, Array]
    """Their level of each factor, or -1 for the average."""
    values: Mapping[TermBlock, Array]
    """The numeric part of each block that has a factor."""

    @classmethod
    def of(cls, estimate: Estimate, batch: Batch, places: Array, codes: Mapping[str, Array]) -> "Strangers":
        evaluator, values = Evaluator(batch, estimate.design.states), {}
        with np.errstate(all="ignore"):
            for part in (one for one in estimate.design.offsets if one.factors and not one.cell):
                columns = (evaluator.columns(variable)[power][0][places] for variable, power in part.powers)
                values[part] = reduce(np.multiply, columns, np.ones(len(places)))
        return cls(estimate, places, {name: own[places] for name, own in codes.items()}, values)

    def beyond_first_levels(self) -> Array:
        """What the average adds to a prediction at the first level, which stands in for it in the block."""
        total = np.zeros(len(self.places))
        for part, effects in level_effects(self.estimate, averaged=True):
            if codes := tuple(self.codes[factor.column] for factor in part.factors):
                total += self.values[part] * (effects[codes] - effects[tuple(c.clip(0) for c in codes)])
        return total

    def spans(self) -> Iterator[slice]:
        step = max(1, min(256, _MOST_CELLS // self.estimate.design.slot_count))
        return (slice(start, start + step) for start in range(0, len(self.places), step))

    def _cells(self, part: TermBlock, span: slice, each: str = "") -> Array:
        """Rows x the block's levels: what each row puts there, were it at every level of `each` in turn."""
        cells = self.values[part][span]
        for factor in part.factors:
            codes, shares = self.codes[factor.column][span, None], level_shares(self.estimate, factor.column)
            own = np.where(codes < 0, shares, codes == np.arange(len(shares)))
            cells = np.einsum("i...,ij->i...j", cells, np.ones_like(own) if factor.column == each else own)
        return cells

    def rows(self, block: Block, span: slice) -> tuple[Array, Array]:
        """Their places among the block's rows, and their design as rows x slots."""
        design, own = self.estimate.design, block.only(self.places[span])
        rows = own.expanded(np.zeros(own.dense_slots), design.slot_count)[0].T.copy()
        for part in self.values:
            first = design.offsets[part]
            rows[:, first : first + design.width(part)] = self._cells(part, span).reshape(len(rows), -1)
        return np.searchsorted(block.places, self.places[span]), rows

    def own_effects(self, span: slice, level: float) -> Array:
        """The half width that allows for each unseen level's own effect."""
        squares = np.zeros(len(self.places[span]))
        for name, codes in self.codes.items():
            if (unseen := codes[span] < 0).any():
                shares, each = level_shares(self.estimate, name), np.zeros((1, 1))
                for part, effects in level_effects(self.estimate, averaged=False):
                    if name in (columns := [factor.column for factor in part.factors]):
                        others = tuple(axis for axis, own in enumerate(columns, 1) if own != name)
                        each = each + (self._cells(part, span, name) * effects).sum(axis=others)
                variance = (each - (each @ shares)[:, None]) ** 2 @ shares
                squares += unseen * between_levels(variance, len(shares), level) ** 2
        return np.sqrt(squares)


@record
class AveragedBlock(Block):
    """Its offset moves the strangers from the first level to the average."""

    strangers: Strangers | None = None


def averaged_rows(block: Block) -> Iterator[tuple[Array, Array]]:
    """`Strangers.rows`, a few at a time."""
    if isinstance(block, AveragedBlock) and (strangers := block.strangers):
        yield from (strangers.rows(block, span) for span in strangers.spans())


def unseen_effects(design: Design, batch: Batch, block: Block, level: float) -> Array | None:
    """For each of the block's rows, the half width that allows for its unseen levels' own effects."""
    strangers, effects = (
        block.strangers if isinstance(block, AveragedBlock) else None,
        FixedEffects.of(design),
    )
    if not (strangers or effects):
        return None
    squares = np.zeros(batch.size)
    for span in strangers.spans() if strangers else ():
        assert strangers
        squares[strangers.places[span]] = strangers.own_effects(span, level) ** 2
    for own in effects.factors if effects else ():
        if (unseen := own.codes(batch) < 0).any():
            variance = np.average((own.estimates - own.average) ** 2, weights=np.nan_to_num(own.weights))
            squares[unseen] += between_levels(variance, own.count, level) ** 2
    return np.sqrt(block.pick(squares))


@record
class NewRows:
    """What makes the block of a batch's rows that can be predicted."""

    design: Design
    precise: bool = False
    unseen: str = "error"
    estimate: Estimate | None = None
    """Averaging needs it."""

    def block(self, batch: Batch, reasons: Array | None = None) -> Block:
        """`reasons` is told why each other row is left out. A value such as log(0) is then only one more."""
        design, batch = self.design, self.design.filled(batch)
        kinds = design.terms.predictor_kinds
        needed = tuple(name for name in kinds if name not in design.fills)
        rows = Selection(impute=bool(design.fills), unfilled=needed).choose(batch, kinds).rows
        if reasons is not None and rows is not None:
            for name in reversed(needed):
                reasons[is_missing(batch.column(name))] = f"{name} is missing"
        if self.unseen == "error":
            return design.block(batch, rows, self.precise, response=False)
        usable = np.ones(batch.size, bool) if rows is None else np.bincount(rows, minlength=batch.size) > 0
        try:
            return self._lenient(batch, usable, reasons)
        except RowError:
            if reasons is None:
                raise
        with np.errstate(all="ignore"):
            for variable in design.terms.numerics[:-1]:
                columns = Evaluator(batch, design.states).columns(variable)
                undefined = usable & ~np.isfinite([high for high, _ in columns]).all(axis=0)
                reasons[undefined], usable = f"{variable.label} is undefined", usable & ~undefined
        return self._lenient(batch, usable, reasons)

    def _lenient(self, batch: Batch, usable: Array, reasons: Array | None) -> Block:
        design, rows = self.design, None if usable.all() else np.flatnonzero(usable)
        codes = {name: design.places_of(name, design.coded(batch, name, rows)) for name in design.levels}
        unseen, effects = {name: own < 0 for name, own in codes.items()}, FixedEffects.of(design)
        if self.unseen == "blank":
            unseen |= {own.factor.label: own.unseen(batch) for own in effects.factors} if effects else {}
            for name, mask in unseen.items():
                if reasons is not None:
                    reasons[usable & mask] = f"unseen level of {name}"
                usable = usable & ~mask
            rows = None if usable.all() else np.flatnonzero(usable)
        elif effects:
            design = replace(design, offset_terms=(replace(effects, averages=True),))
        levels = {name: Coded(own.clip(0), design.levels[name]) for name, own in codes.items()}
        block = design.block(batch, rows, self.precise, response=False, levels=levels)
        if not codes or not len(places := np.flatnonzero(usable & reduce(np.logical_or, unseen.values()))):
            return block
        assert self.estimate
        strangers, offset = Strangers.of(self.estimate, batch, places, codes), np.zeros(batch.size)
        offset[places] = strangers.beyond_first_levels()
        same = {one.name: getattr(block, one.name) for one in fields(Block)}
        same["offset"] = offset if block.offset is None else offset + block.offset
        return AveragedBlock(**same, strangers=strangers)
