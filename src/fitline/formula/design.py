"""Terms, with what they learned from the data, as design columns."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from functools import partial, reduce, wraps
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, Kind, WholeLabels
from fitline.errors import RowError, listing
from fitline.formula.basis import State
from fitline.formula.block import Block, CodedColumns
from fitline.formula.filled import FILLS, FilledBatch, Fills, filled, with_fill
from fitline.formula.terms import Term, Terms
from fitline.formula.variables import CONDITIONS, BasisCall, Factor, Numeric
from fitline.numerics.wide import Pair
from fitline.records import cached_property, record

if TYPE_CHECKING:
    from fitline.formula.evaluate import Evaluator

Result = TypeVar("Result")


class TermBlock(NamedTuple):
    """The part of a term that has one numeric value a row: a dense column, or one set of cells."""

    term: int
    powers: tuple[tuple[Numeric, int], ...]
    """Each numeric variable, with which of its columns is meant."""
    factors: tuple[Factor, ...]
    cell: int = 0
    """Beside absorbed factors every cell is a dense column of its own, since demeaning fills it."""


class DesignColumn(NamedTuple):
    label: str
    slot: int
    term: int | None
    """Its place in `Terms.terms`; None for the intercept."""
    levels: tuple[str, ...] = ()
    """The level of each factor in the term."""


def _blocks(index: int, term: Term) -> Iterator[TermBlock]:
    numerics = [variable for variable in term.variables if isinstance(variable, Numeric)]
    factors = tuple(variable for variable in term.variables if isinstance(variable, Factor))
    for powers in product(*(range(variable.width) for variable in numerics)):
        yield TermBlock(index, tuple(zip(numerics, powers, strict=True)), factors)


UNSEEN_REMEDY = 'Correct the row, refit with it, or pass unseen="average" or "blank".'

Offset = Callable[["Evaluator", Array | None], Array]
"""A part of the line that takes no coefficient, at every row of the evaluator's batch; checked on some."""


def _laid_out(work: Callable[["Design"], Result]) -> cached_property[Result]:
    """A cached property that only the terms and the levels decide, so that small fits need not repeat it."""

    @wraps(work)
    def shared(design: "Design") -> Result:
        known = {} if design.levels or design.offset_terms else design.terms.layout
        if work.__name__ not in known:
            known[work.__name__] = work(design)
        return known[work.__name__]  # type: ignore[no-any-return]

    return cached_property(shared)


@record
class Design:
    """Every level has a slot, so that a baseline is only a slot that the model's `columns` leave out."""

    terms: Terms
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By `Factor.column`, in sorted or declared order."""
    states: Mapping[str, State] = field(default_factory=dict)
    """What each basis learned, as plain JSON, by `BasisCall.key`. The `spreads` of a version 1 model file
    are keyed differently: pass them through `learn.states_from_version_1`."""
    offset_terms: tuple[Offset, ...] = ()
    totals: Mapping[str, Array] = field(default_factory=dict)
    """The weight of the fitted rows at each of `levels`, where a pass of its own learned them."""

    @property
    def fills(self) -> Fills:
        return self.states.get(FILLS, {})

    def filled(self, batch: Batch) -> Batch:
        return filled(batch, self.states.get(FILLS))

    def baseline(self, factor: Factor) -> str:
        return self.levels[factor.column][0] if factor.reference is None else factor.reference

    def width(self, part: TermBlock) -> int:
        return math.prod(len(self.levels[factor.column]) for factor in part.factors)

    @_laid_out
    def dense_blocks(self) -> tuple[TermBlock, ...]:
        parts = [p for index, term in enumerate(self.terms.terms) for p in _blocks(index, term)]
        if self.terms.absorbed:
            return tuple(part._replace(cell=cell) for part in parts for cell in range(self.width(part)))
        return tuple(part for part in parts if not part.factors)

    @_laid_out
    def cell_blocks(self) -> dict[TermBlock, int]:
        """The first slot of each. The widest comes last, where moments store its block as a diagonal."""
        parts = [p for index, term in enumerate(self.terms.terms) for p in _blocks(index, term) if p.factors]
        parts = [] if self.terms.absorbed else parts
        offsets, offset = {}, self.response_slot + 1
        for part in sorted(parts, key=lambda part: (self.width(part), not part.powers)):
            offsets[part] = offset
            offset += self.width(part)
        return offsets

    @_laid_out
    def offsets(self) -> dict[TermBlock, int]:
        """The first slot of every block."""
        return {part: slot for slot, part in enumerate(self.dense_blocks, 1)} | self.cell_blocks

    @_laid_out
    def response_slot(self) -> int:
        return 1 + len(self.dense_blocks)

    @_laid_out
    def slot_count(self) -> int:
        return self.response_slot + 1 + sum(map(self.width, self.cell_blocks))

    @_laid_out
    def columns(self) -> tuple[DesignColumn, ...]:
        """The model's columns, in R's order: within a term, the first variable varies fastest."""
        columns = [DesignColumn("Intercept", 0, None)] if self.terms.intercept else []
        for index, term in enumerate(self.terms.terms):
            by_powers = {tuple(power for _, power in p.powers): self.offsets[p] for p in _blocks(index, term)}
            choices = [self.choices(*coded) for coded in zip(term.variables, term.contrasted, strict=True)]
            for backwards in product(*reversed(choices)):
                code, powers, levels = 0, [], []
                for variable, (place, _) in zip(term.variables, reversed(backwards), strict=True):
                    if isinstance(variable, Factor):
                        code = code * len(self.levels[variable.column]) + place
                        levels.append(self.levels[variable.column][place])
                    else:
                        powers.append(place)
                label = ":".join([label for _, label in reversed(backwards)])
                columns.append(DesignColumn(label, by_powers[tuple(powers)] + code, index, tuple(levels)))
        return tuple(columns)

    def choices(self, variable: Factor | Numeric, contrasted: bool) -> list[tuple[int, str]]:
        if isinstance(variable, Numeric):
            if variable.call is None:
                return [(0, variable.label)]
            return [(power, f"{variable.label}[{power + 1}]") for power in range(variable.width)]
        levels = self.levels[variable.column]
        # A lone level keeps its column, to be reported as aliased.
        left_out = self.baseline(variable) if contrasted and len(levels) > 1 else None
        return [
            (code, f"{variable.label}[{level}]") for code, level in enumerate(levels) if level != left_out
        ]

    @_laid_out
    def slots(self) -> Array:
        """The slot of each of the model's columns."""
        return np.array([column.slot for column in self.columns], dtype=np.intp)

    @_laid_out
    def at_baseline(self) -> dict[int, Factor]:
        """By place, the columns that hold a factor's baseline, since their term needed all its levels.

        Only a baseline that was asked for counts, or one that another term leaves out. Beside absorbed
        effects all do, so that treated:post keeps the cell in which both hold.
        """
        terms, found = self.terms.terms, dict[int, Factor]()
        coded = [pair for term in terms for pair in zip(term.variables, term.contrasted, strict=True)]
        factors = [(v, leaves or self.terms.absorbed) for v, leaves in coded if isinstance(v, Factor)]
        based = {factor for factor, counts in factors if counts or factor.reference is not None}
        if any(variable in based and not leaves for variable, leaves in coded):
            for place, column in enumerate(self.columns):
                variables = () if column.term is None else terms[column.term].variables
                for factor, level in zip(
                    (v for v in variables if isinstance(v, Factor)), column.levels, strict=True
                ):
                    asked = place in found and found[place].reference is not None
                    if factor in based and level == self.baseline(factor) and not asked:
                        found[place] = factor
        return found

    @_laid_out
    def precedence(self) -> Array | None:
        """The columns' places in the order in which they win if aliased: in a term, a baseline is last."""
        if not self.at_baseline:
            return None
        terms = [-1 if column.term is None else column.term for column in self.columns]
        return np.lexsort(([place in self.at_baseline for place in range(len(terms))], terms))

    @_laid_out
    def plain_slots(self) -> dict[str, int]:
        """The dense slots, the response's too, that are just a number column of the table."""
        variables = [
            part.powers[0][0] if len(part.powers) == 1 and not part.factors else None
            for part in self.dense_blocks
        ]
        return {
            name: slot
            for slot, variable in enumerate(
                [*variables, None if self.offset_terms or self.terms.offsets else self.terms.response], 1
            )
            if variable and (name := variable.plain) is not None and self.terms.kinds[name] is Kind.NUMBER
        }

    @_laid_out
    def is_plain(self) -> bool:
        """Whether the slots are the table's columns as they stand."""
        return len(self.plain_slots) == self.slot_count - 1

    @_laid_out
    def measured(self) -> tuple[str, ...]:
        """The number and date columns whose ranges are kept: the plain ones first."""
        computed = (name for variable in self.terms.numerics for name in variable.columns)
        names = dict.fromkeys([*self.plain_slots, *computed])
        return tuple(name for name in names if self.terms.kinds[name] is not Kind.TEXT)

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {level: code for code, level in enumerate(levels)} for name, levels in self.levels.items()
        }

    def block(
        self,
        batch: Batch,
        rows: Array | None,
        precise: bool = False,
        response: bool = True,
        levels: Mapping[str, Coded] = {},
    ) -> Block:
        """The design on `rows` of a batch, which must have no gaps but those that it fills.

        `levels` has those of any computed factors that are set, and so do not follow from their columns.
        """
        batch = self.filled(batch)
        if self.is_plain:
            return Block(batch.strips(self.measured if response else self.measured[:-1]), batch.size, rows)
        from fitline.formula.evaluate import Evaluator

        evaluator = Evaluator(batch, self.states, precise)
        known: dict[Numeric, list[Pair]] = {}

        def value(powers: tuple[tuple[Numeric, int], ...]) -> Pair:
            for variable, _ in powers:
                if variable not in known:
                    known[variable] = evaluator.columns(variable)
            result = reduce(partial(evaluator.combine, "*"), [known[variable][k] for variable, k in powers])
            check_finite(":".join(variable.label for variable, _ in powers), result[0], batch, rows)
            return result

        def joint(factors: tuple[Factor, ...]) -> Array:
            result = codes[factors[0].column]
            for factor in factors[1:]:
                result = result * len(self.levels[factor.column]) + codes[factor.column]
            return result

        def column(part: TermBlock) -> Pair:
            if not part.factors:
                return value(part.powers)
            return np.where(
                joint(part.factors) == part.cell, value(part.powers)[0] if part.powers else 1.0, 0.0
            ), None

        dense = [*self.dense_blocks, *[TermBlock(-1, ((self.terms.response, 0),), ())] * response]
        plain = {slot: name for name, slot in self.plain_slots.items()}
        codes = {name: self.level_codes(name, batch, rows, levels.get(name)) for name in self.levels}
        strips, lows, cells = [], {}, []
        with np.errstate(all="ignore"):
            parts = [value(((one, 0),))[0] for one in self.terms.offsets]
            parts += [term(evaluator, rows) for term in self.offset_terms]
            offset = reduce(np.add, parts) if parts else None
            for slot, part in enumerate(dense, 1):
                high, low = (batch.numbers(plain[slot]), None) if slot in plain else column(part)
                if slot == self.response_slot and offset is not None:
                    high, low = evaluator.combine("-", (high, low), (offset, None))
                strips.append(high[None])
                if low is not None:
                    lows[slot] = low
            for part, first in self.cell_blocks.items():
                cells.append(
                    CodedColumns(
                        first,
                        self.width(part),
                        joint(part.factors),
                        *(value(part.powers) if part.powers else ()),
                    )
                )
        return Block(strips, batch.size, rows, cells, lows, offset=offset)

    def coded(self, batch: Batch, name: str, rows: Array | None = None) -> Coded:
        """The factor whose levels are kept under `name`. A computed one must have a value on `rows`."""
        return factor_column(self.terms, self.states, batch, name, rows)

    def places_of(self, name: str, column: Coded) -> Array:
        """Each row's place among a factor's levels, or -1."""
        lookup = np.array([*(self._codes[name].get(label, -1) for label in column.labels), -1], dtype=np.intp)
        return lookup.take(column.codes)

    def level_codes(self, name: str, batch: Batch, rows: Array | None, given: Coded | None) -> Array:
        column = self.coded(batch, name, rows) if given is None else given
        codes = self.places_of(name, column)
        if (row := _first(codes < 0, rows)) is not None:
            raise RowError(
                f"Column {name!r} has the level {column.texts()[row]!r} in {{row}}, which the model was not "
                f"fitted on. It knows: {listing(self.levels[name])}. {UNSEEN_REMEDY}",
                batch.start + row,
            )
        return codes


def factor_column(
    terms: Terms, states: Mapping[str, State], batch: Batch, name: str, rows: Array | None
) -> Coded:
    batch = filled(batch, states.get(FILLS))
    if (source := terms.factor_sources.get(name)) is None:
        return as_coded(batch, name)
    with np.errstate(all="ignore"):
        from fitline.formula.evaluate import Evaluator

        values = Evaluator(batch, states).value(source.node)[0]
    remedy = source.node.basis.undefined if isinstance(source.node, BasisCall) else ""
    check_finite(source.label, values, batch, rows, remedy)
    if not (levels := named_levels(source, states)):
        return _labelled(values)
    return Coded(np.nan_to_num(values - min(levels), nan=-1).astype(np.intp), list(levels.values()))


def named_levels(source: Numeric, states: Mapping[str, State]) -> dict[float, str]:
    """The label of each value of a computed factor. It is empty if the values are their own labels."""
    if isinstance(node := source.node, BasisCall):
        return node.basis.levels(states.get(node.key, {}))
    return {0: "False", 1: "True"} if node.op in CONDITIONS else {}


def as_coded(batch: Batch, name: str) -> Coded:
    """A column as text, even where it was read as numbers because the model also computes with it."""
    column = batch.column(name)
    if isinstance(batch, FilledBatch) and isinstance(batch.fills.get(name), str):
        return with_fill(_labelled(column), batch.fills[name])  # type: ignore[return-value]
    return _labelled(column)


def _labelled(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    present = distinct[~np.isnan(distinct)]
    if column.dtype.kind == "i":
        return Coded(codes, WholeLabels(present.astype(np.int64)))
    from fitline.data.cleaning.levels import label_of
    from fitline.data.cleaning.numerals import number_label

    labels = [str(label_of(value)) if column.dtype.kind == "M" else number_label(value) for value in present]
    return Coded(np.where(codes < len(present), codes, -1), labels)


def _first(mask: Array, rows: Array | None) -> int | None:
    if not mask.any():
        return None
    places = np.flatnonzero(mask) if rows is None else rows[mask[rows]]
    return int(places[0]) if len(places) else None


def check_finite(label: str, values: Array, batch: Batch, rows: Array | None, remedy: str = "") -> None:
    if (row := _first(~np.isfinite(values), rows)) is not None:
        state = "undefined" if np.isnan(values[row]) else "infinite"
        remedy = remedy or "Leave out such rows with where= (--where), or use a function that suits them."
        raise RowError(f"{label} is {state} in {{row}}. {remedy}", batch.start + row)
