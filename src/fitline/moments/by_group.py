"""Cross-products of many groups at once, in plain float64.

Each group's rows are laid in tiles of one height, so that one batched product serves them all.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

import numpy as np

from fitline.data.batch import Array, Batch, Kind, is_missing
from fitline.data.stored import code_type
from fitline.data.table import Table
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError, RowError
from fitline.formula.block import Block
from fitline.formula.design import Design, as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.selection import Selection
from fitline.moments.summarise import Summariser
from fitline.numerics.stacks import Stack, stacks
from fitline.records import cached_property

Result = TypeVar("Result")
RowsWork = Callable[[Batch, Block, Array, Array], Result]
"""Given also the counted rows' groups, and their whitened values times the roots of their weights."""

MOST_PRODUCTS = 1 << 25
_TALLEST_TILE = 256
_RUN_CELLS = 1 << 18


class TooManyProducts(FitlineError):
    """The groups' sums would take more memory than fitting them one by one."""


def group_codes(batch: Batch, by: Sequence[str]) -> tuple[Array, Sequence[Hashable]]:
    """Each row's place among some keys, or -1 if it has none. A key is a label, or a tuple of several."""
    columns = [as_coded(batch, name) for name in by]
    if len(columns) == 1:
        return columns[0].codes, columns[0].labels
    rows = np.flatnonzero(np.all([column.codes >= 0 for column in columns], axis=0))
    joint = np.zeros(len(rows), np.intp)
    for column in columns:
        joint = joint * len(column.labels) + column.codes[rows]
        _, firsts, joint = np.unique(joint, return_index=True, return_inverse=True)
    codes = np.full(batch.size, -1)
    codes[rows] = joint
    return codes, list(zip(*(column[rows[firsts]].texts() for column in columns), strict=True))


def group_numbers(by: Sequence[str], numbers: Mapping[Hashable, int], batch: Batch) -> Array:
    """Each row's group by its number in `numbers`, or -1."""
    codes, keys = group_codes(batch, by)
    return np.array([*(numbers.get(key, -1) for key in keys), -1])[codes]


class Tiles:
    """A block's rows by group. Every group has at least one tile, and padding has weight 0."""

    def __init__(self, block: Block, counts: Array, order: Array) -> None:
        """The block's rows run group by group, `counts` of each. `order` is how the slots are to lie."""
        groups = len(counts)
        tallest = int(counts.max())
        even = tallest <= 2 * _TALLEST_TILE and tallest * groups <= 1.5 * block.size
        height = tallest if even else min(_TALLEST_TILE, block.size // (2 * groups) + 1)
        self.repeats = np.maximum(-(-counts // height), 1)
        self.firsts = np.cumsum(self.repeats) - self.repeats
        self.tiles = int(self.repeats.sum())
        self.weights = None if block.weights is None else block.pick(block.weights).astype(np.float64)
        if self.tiles * height > block.size:
            gaps = self.firsts * height - (np.cumsum(counts) - counts)
            places = np.arange(block.size) + np.repeat(gaps, counts)
            rows, weights = np.full(self.tiles * height, block.places[0]), np.zeros(self.tiles * height)
            rows[places], weights[places] = block.places, 1.0 if self.weights is None else self.weights
            block, self.weights = block.only(rows), weights
        if self.weights is not None:
            self.weights = self.weights.reshape(self.tiles, height)
        values = block.expanded(np.zeros(len(order)), len(order))[0][order] if block.cells else block.dense()
        self.values = values.reshape(len(order), self.tiles, height).swapaxes(0, 1)
        """tiles x columns x rows"""

    def totals(self, by_tile: Array) -> Array:
        return by_tile if self.tiles == len(self.firsts) else np.add.reduceat(by_tile, self.firsts)

    def spread(self, by_group: Array) -> Array:
        return by_group if self.tiles == len(self.firsts) else np.repeat(by_group, self.repeats, axis=0)

    def means(self) -> Array:
        values = self.values
        weights = np.ones(values.shape[2]) if self.weights is None else self.weights
        sums = self.totals((values @ weights[..., None])[..., 0])
        return sums / np.where(sums[:, :1] > 0, sums[:, :1], 1.0)

    def about(self, shift: Array) -> Array:
        """The values less each group's shift, and times the weights' roots. It uses the values up."""
        self.values -= self.spread(shift)[:, :, None]
        if self.weights is not None:
            self.values *= np.sqrt(self.weights)[:, None]
        return self.values

    def products(self, values: Array) -> Array:
        return self.totals(values @ values.swapaxes(1, 2))


def _by_runs(
    work: Callable[[slice, Tiles], Result], block: Block, codes: Array, counts: Array, order: Array
) -> list[Result]:
    """`work` of runs of groups that fit in the cache. `codes` gives each counted row's group."""
    if (codes[1:] < codes[:-1]).any():
        # Short integers sort in linear time.
        block = block.only(block.places[np.argsort(codes.astype(code_type(codes.max())), kind="stable")])
    starts = np.append(0, np.cumsum(counts))
    filled = np.flatnonzero(counts)
    cuts = filled[1:][np.diff(starts[filled] // (_RUN_CELLS // len(order))) > 0]
    edges = [0, *cuts.tolist(), len(counts)]

    def run(groups: slice) -> Result:
        with np.errstate(all="ignore"):
            return work(
                groups, Tiles(block.part(starts[groups.start], starts[groups.stop]), counts[groups], order)
            )

    return list(map_in_order(run, map(slice, edges, edges[1:]), most=4))


@dataclass(frozen=True)
class GroupSums:
    """Every array has a row for each group. Columns are in `GroupPass.order`."""

    seen: Array
    """The rows that bear the group's key, used or not."""
    rows: Array
    faulty: Array
    """Whether a row holds something that no fit may use. Such a group has no sums."""
    filled: Array
    """By slot, whether any row falls in that cell of a factor."""
    shift: Array
    products: Array
    rounding: Array
    """By column, the relative precision in which the inputs were stored."""
    merges: Array

    def take(self, groups: Array | slice) -> "GroupSums":
        return GroupSums(*(values[groups] for values in vars(self).values()))

    def grown(self, groups: int) -> "GroupSums":
        more = groups - len(self.rows)
        return GroupSums(
            *(np.concatenate([v, np.zeros((more, *v.shape[1:]), v.dtype)]) for v in vars(self).values())
        )

    def add(self, groups: Array, part: "GroupSums") -> None:
        """In place. The shift follows the mean when a part weighs enough to move it, so little cancels."""
        own_weight, weight = self.products[groups, 0, 0], part.products[:, 0, 0]
        if not own_weight.any():
            self.shift[groups], self.products[groups] = part.shift, part.products
        else:
            moving = np.flatnonzero(4 * weight > own_weight)
            moved, share = groups[moving], weight[moving] / (weight + own_weight)[moving]
            before = self.shift[moved]
            self.shift[moved] = after = before + (part.shift[moving] - before) * share[:, None]
            self.products[moved] = _moved(self.products[moved], before - after)
            self.products[groups] += _moved(part.products, part.shift - self.shift[groups])
        self.rounding[groups] = np.maximum(self.rounding[groups], part.rounding)
        for name in ("seen", "rows", "faulty", "filled", "merges"):
            getattr(self, name)[groups] += getattr(part, name)


def _moved(products: Array, step: Array) -> Array:
    """The products once `step` is added to every column but the constant."""
    crossed = step[:, :, None] * (products[:, 0] + step * (products[:, 0, :1] / 2))[:, None]
    result = products + crossed
    result += crossed.swapaxes(1, 2)
    return result


@dataclass(frozen=True)
class GroupPass:
    """Passes over the rows of every group, under a design that has the levels of them all."""

    design: Design
    selection: Selection
    by: Sequence[str]

    @cached_property
    def order(self) -> Array:
        """The slots, with the response moved to the end."""
        response = self.design.response_slot
        return np.append(np.delete(np.arange(self.design.slot_count), response), response)

    @property
    def wanted(self) -> Mapping[str, Kind]:
        return self.selection.wanted(self.design.terms.kinds)

    @property
    def batch_rows(self) -> int:
        """Many, since a group that is spread over several batches costs a merge for each."""
        return min(1 << 20, (1 << 24 if self.design.is_plain else 1 << 23) // len(self.order))

    def check_room(self, groups: int) -> None:
        if groups * len(self.order) ** 2 > MOST_PRODUCTS:
            raise TooManyProducts

    def sums(self, batch: Batch) -> tuple[list[Hashable], GroupSums]:
        codes, keys = group_codes(batch, self.by)
        seen = np.bincount(codes[codes >= 0] if codes.min() < 0 else codes, minlength=len(keys))
        if len(present := np.flatnonzero(seen)) < len(keys):
            codes = np.append(np.cumsum(seen > 0) - 1, -1)[codes]
            keys, seen = [keys[code] for code in present.tolist()], seen[present]
        groups, size = len(keys), len(self.order)
        self.check_room(groups)
        faulty = np.zeros(groups + 1, bool)
        try:
            block = self._block(batch, None)
        except RowError:
            faulty[codes[self._faults(batch)]] = faulty[-1] = True
            block = self._block(batch, ~faulty[codes])
        rows, filled = np.zeros(groups, np.intp), np.zeros((groups, size), bool)
        shift, products = np.zeros((groups, size)), np.zeros((groups, size, size))

        def fill(run: slice, tiles: Tiles) -> None:
            if self.design.terms.intercept:
                shift[run, 1:] = tiles.means()[:, 1:]
            products[run] = tiles.products(tiles.about(shift[run]))

        if block.size:
            codes = block.pick(codes)
            for cells in block.cells:
                filled[codes, cells.offset + block.pick(cells.codes)] = True
            rows = np.bincount(codes, minlength=groups)
            _by_runs(fill, block, codes, rows, self.order)
        rounding = np.broadcast_to(
            Summariser(self.design, self.selection).stored_rounding(block)[self.order], shift.shape
        )
        return list(keys), GroupSums(
            seen, rows, faulty[:-1], filled, shift, products, rounding, np.ones(groups)
        )

    def whitened_products(
        self,
        table: Table,
        keys: Sequence[Hashable],
        shift: Array,
        whitening: Array,
        scored: Callable[[Array, Array | None], Array] | None = None,
    ) -> Array:
        """A further pass: for these groups, the products of their shifted rows times `whitening`.

        `scored` may first turn the whitened tiles, given their weights, into others of the same shape.
        """
        numbers = dict(zip(keys, range(len(keys)), strict=True))

        def work(batch: Batch) -> tuple[Array, Array]:
            codes = group_numbers(self.by, numbers, batch)
            block = self._block(batch, None if codes.min() >= 0 else codes >= 0)
            if not block.size:
                return np.empty(0, np.intp), whitening[:0]
            codes = block.pick(codes)
            counts = np.bincount(codes)
            groups = np.flatnonzero(counts)

            def products(run: slice, tiles: Tiles) -> Array:
                own = groups[run]
                values = tiles.spread(whitening[own]).swapaxes(1, 2) @ tiles.about(shift[own])
                return tiles.products(values if scored is None else scored(values, tiles.weights))

            return groups, np.concatenate(_by_runs(products, block, codes, counts[groups], self.order))

        total = np.zeros(whitening.shape)
        for groups, products in table.map(self.wanted, work, self.batch_rows):
            total[groups] += products
        return total

    def whitened_rows(
        self, table: Table, keys: Sequence[Hashable], shift: Array, whitening: Array, work: RowsWork[Result]
    ) -> Iterator[Result]:
        """Likewise, `work` of each batch that has rows of these groups."""
        numbers = dict(zip(keys, range(len(keys)), strict=True))

        def visit(batch: Batch) -> list[Result]:
            codes = group_numbers(self.by, numbers, batch)
            block = self._block(batch, None if codes.min() >= 0 else codes >= 0)
            if not block.size:
                return []
            codes = block.pick(codes)
            expanded = block.expanded(np.zeros(len(self.order)), len(self.order))[0]
            values = np.ascontiguousarray((expanded[self.order] if block.cells else expanded).T)

            def whiten(stack: Stack) -> None:
                own = (stack.of(values) - shift[stack.groups, None]) @ whitening[stack.groups]
                stack.put(values, own)

            list(map_in_order(whiten, stacks(codes, len(self.order)), most=4))
            if block.weights is not None:
                values *= np.sqrt(block.row_weights())[:, None]
            return [work(batch, block, codes, values)]

        return chain.from_iterable(table.map(self.wanted, visit, self.batch_rows))

    def _block(self, batch: Batch, mask: Array | None) -> Block:
        selection = self.selection if mask is None else replace(self.selection, subset=lambda _: mask)
        return Summariser(self.design, selection).block(batch)[0]

    def _faults(self, batch: Batch) -> Array:
        """The rows that a fit would refuse, rather than drop."""
        faults, complete = np.zeros(batch.size, bool), np.ones(batch.size, bool)
        needed = replace(self.selection, where=None).wanted(self.design.terms.kinds)
        for name, kind in self.wanted.items():
            if name in needed:
                complete &= ~is_missing(batch.column(name))
            if kind is Kind.NUMBER:
                faults |= np.isinf(batch.numbers(name))
        with np.errstate(all="ignore"):
            for variable in self.design.terms.numerics:
                for values, _ in Evaluator(batch, {}).columns(variable):
                    faults |= complete & ~(np.abs(values) < 1e100)
        if self.selection.weights is not None:
            weights = self.selection.row_weights(batch)
            faults |= complete & ~np.isfinite(weights)
            faults |= (weights < 0) | (self.selection.frequency & (np.floor(weights) < weights))
        return faults & self.selection.considered(batch)
