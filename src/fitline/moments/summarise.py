"""The pass that turns a table into moments."""

import math
import os
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from operator import neg
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table, Wanted, equal_batch_rows
from fitline.data.threads import one_blas_thread
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.learn import check_moments_fit
from fitline.formula.selection import Selection
from fitline.formula.syntax import Node
from fitline.moments.dense import DenseSums, dense_sums
from fitline.moments.moments import FEW_ROWS, MANY_SLOTS, Moments, Origin, Tally, relative_error
from fitline.moments.origins import best_origin, mean_origin
from fitline.numerics import wide
from fitline.numerics.compiled import worth_compiling
from fitline.records import record

LARGEST, SMALLEST = 1e120, 1e-120
"""Columns beyond these sizes have squares too near the ends of float64's range."""

_SMALL_CELLS, _SMALL_PRECISE_CELLS, _FEW_SLOTS = 1 << 17, 1 << 14, 48
_WORTH_THREADS = 1e-3  # Seconds.
# Slots times (precision + 1). Beyond, the kernel's sums outgrow the moments too far.
_MAX_COMPILED_PLANES = 2560
# Spreadsheets and R write 15 digits, a little short of float64.
_STORED_ROUNDING = {2: 2.0**-11, 4: 2.0**-24}
_WRITTEN_ROUNDING = 2.0**-49


@record
class Summariser:
    """Batch -> Moments. With no `origin`, each block takes its own."""

    design: Design
    selection: Selection
    precision: int = 0
    origin: Origin | None = None
    compiled: bool = False
    rows: int | None = None
    may_compile: bool = False
    """Whether a pass that starts without the kernel turns to it once it has gone on long enough."""
    may_repilot: bool = False
    """Whether `repiloted` applies, and costs little beside the pass."""
    expect_gaps: bool = False
    continuous: bool = False
    """Whether no column repeats its values, so that the rows' rounding errors average out."""

    @property
    def wanted(self) -> Wanted:
        return self.selection.wanted(self.design.terms.kinds)

    @property
    def batch_rows(self) -> int:
        """Enough that a batch's moments are small beside it, and few enough to bound what it allocates."""
        slots = self.design.response_slot + 1
        products = self.design.slot_count * max(self.design.cell_blocks.values(), default=0)
        cells = 1 << 22 if self.design.is_plain else max(1 << 20, 2 * products)
        most = max(cells // max(slots + len(self.design.cell_blocks), 4), 4 * slots)
        if self.compiled and self.rows and self.design.is_plain:  # The kernel seldom copies its rows.
            most = max(most, min(32 * slots, (1 << 24) // slots, -(-self.rows // (os.cpu_count() or 1))))
        quick = self.compiled and self.design.is_plain and not self.precision
        seconds_a_row = slots * (slots + 32) * (1e-11 if quick else 3e-11)
        if self.rows is None or self.rows * seconds_a_row < _WORTH_THREADS:
            return most
        return equal_batch_rows(self.rows, most)

    def over(self, table: Table) -> Moments:
        return checked(self.design, table.reduce(self.wanted, self, Moments.__add__, self.batch_rows))

    def repiloted(self, table: Table, moments: Moments, origin: Origin) -> Moments:
        """Plain `moments` about an origin that differs only for the response, which is summed again."""
        if not self.compiled:
            return replace(self, origin=origin).over(table)
        from fitline.moments.kernel import response_products

        def of_batch(batch: Batch) -> Array:
            if moments.tally.rows < (table.rows or 0):
                return response_products(self.block(batch)[0], origin)
            return response_products(self.whole_block(batch), origin)

        row = sum(table.map(self.wanted, of_batch, self.batch_rows), np.zeros(moments.size))
        products, lengths = moments.products.copy(), np.append(moments.lengths[:-1], math.sqrt(row[-1]))
        products[:, -1], products[:, :, -1] = 0.0, 0.0
        products[0, -1], products[0, :, -1] = row, row
        errors = (
            math.sqrt(relative_error(0)) * lengths,
            self._column_error(origin, lengths, moments.tally.rows),
        )
        return Moments(products, moments.diagonal, origin, 0, *errors, moments.rounding, moments.tally)

    def __call__(self, batch: Batch) -> Moments:
        return self.summed(batch)[1]

    def summed(self, batch: Batch) -> tuple[Block, Moments]:
        if self.is_hopeful(batch):
            moments = self.of_block(batch, block := self.whole_block(batch), Counter())
            if math.isfinite(moments.product_error.dot(moments.product_error)):
                return block, moments
        block, dropped = self.block(batch)
        return block, self.of_block(batch, block, dropped)

    def is_hopeful(self, batch: Batch) -> bool:
        """Whether to sum every row with no scan for gaps, since one anywhere shows in the sums."""
        return self.design.is_plain and not self.expect_gaps and self.selection.takes_all_complete(batch)

    def whole_block(self, batch: Batch) -> Block:
        return self.selection.weighing(batch, self.design.block(batch, None))

    def block(self, batch: Batch) -> tuple[Block, Counter[str]]:
        """A batch's observations, and the count of its dropped rows."""
        chosen = self.selection.choose(batch, self.design.terms.kinds)
        return self.selection.weighing(
            batch, self.design.block(batch, chosen.rows, self.precision > 0)
        ), chosen.dropped

    def of_block(
        self, batch: Batch, block: Block, dropped: Counter[str], sums: DenseSums | None = None
    ) -> Moments:
        """`sums` are the dense columns' products, if those are made already."""
        if not (rows := block.size):
            return self._empty(dropped)
        with np.errstate(all="ignore"):
            products, lowest, highest, origin = sums or self._dense_sums(block)
            diagonal, squares = products[:, 0, :0], products[0].diagonal()
            # BLAS adds in long runs, where equal terms round the same way.
            excess: Any = 1.7 if rows > 1024 and not (self.compiled or self.continuous) else 1.0
            if block.cells:
                from fitline.moments.cells import with_cells

                products, diagonal = with_cells(products, block, origin, self.precision)
                squares = np.concatenate([products[0].diagonal(), diagonal[0]])
                # Sums by level are rounded only once.
                excess = np.where(np.arange(len(squares)) < block.dense_slots, excess, 0.5)
            lengths = np.sqrt(squares)
            moments = Moments(
                products,
                diagonal,
                origin,
                self.precision,
                lengths * (excess * math.sqrt(relative_error(self.precision))),
                self._column_error(origin, lengths, rows),
                self.stored_rounding(block),
                self.tally(batch, block, dropped, lowest, highest),
            )
        vars(moments)["lengths"] = lengths
        return moments

    def _dense_sums(self, block: Block) -> DenseSums:
        rows, slots = block.size, block.dense_slots
        is_small = not self.compiled and slots <= _FEW_SLOTS and FEW_ROWS < rows <= _SMALL_CELLS // slots
        saving = _seconds_saved(rows, slots, self.precision)
        if is_small and not self.precision and worth_compiling(2e-5 + saving, "small"):
            from fitline.moments.small_sums import small_sums

            return small_sums(block, self.origin, self.design.terms.intercept, self.may_repilot)
        if self.origin is not None and (
            self.compiled or (self.may_compile and worth_compiling(saving, _job(self.precision)))
        ):
            from fitline.moments.kernel import compiled_sums

            return compiled_sums(block, self.origin, self.precision)
        return dense_sums(block, self.origin, self.precision, self.design.terms.intercept)

    def _column_error(self, origin: Origin, lengths: Array, rows: int) -> Array:
        dense = len(origin.shift)
        sizes = lengths.copy()
        if not self.design.is_plain:
            computed = np.ones(dense)
            computed[list(self.design.plain_slots.values())] = 0.0
            sizes[:dense] += computed * np.abs(origin.shift) * lengths[0]
        if np.count_nonzero(origin.pilot):
            # Each of the pilot's terms rounds the response again, which few rows do not average out.
            roundings = 2 * max(1.0, 16 * math.sqrt(dense / rows) * self.continuous)
            sizes[dense - 1] += roundings * math.hypot(*(origin.pilot * sizes[:dense]).tolist())
        return sizes * (
            wide.PAIR_ROUNDING if self.precision else wide.ROUNDING / (32 if self.continuous else 2)
        )

    def stored_rounding(self, block: Block) -> Array:
        rounding, end = np.array([_WRITTEN_ROUNDING]).repeat(self.design.slot_count), 1
        for strip in block.strips:
            start, end, stored = end, end + len(strip), _STORED_ROUNDING.get(strip.itemsize)
            if strip.dtype.kind != "f":
                rounding[start:end] = wide.ROUNDING
                continue
            if stored:
                rounding[start:end] = stored
            if self.precision:
                head = strip[:, block.places[:256]]
                whole = (head == np.round(head)) & (np.abs(head) <= 1 / (stored or wide.ROUNDING))
                rounding[start:end][whole.all(axis=1)] = wide.ROUNDING
        if not self.design.is_plain:
            # A column and its own powers are rounded together, which cannot make them collinear.
            for variable in self.design.terms.numerics:
                for name in () if variable.plain else variable.columns:
                    if slot := self.design.plain_slots.get(name, 0):
                        rounding[slot] = min(rounding[slot], _WRITTEN_ROUNDING)
        return rounding

    def tally(
        self, batch: Batch, block: Block, dropped: Counter[str], lowest: Array, highest: Array
    ) -> Tally:
        observations, log_weights = block.size, 0.0
        if block.weights is not None:
            weights = block.pick(block.weights).astype(np.float64, copy=False)
            if self.selection.frequency:
                observations = round(weights.sum())
            else:
                log_weights = float(np.log(weights).sum())
        if self.design.is_plain:
            return Tally(block.size, observations, log_weights, dropped, lowest[1:], highest[1:])
        ranges = [(lowest[slot], highest[slot]) for slot in self.design.plain_slots.values()]
        from fitline.formula.evaluate import Evaluator

        for name in self.design.measured[len(ranges) :]:
            values = block.pick(Evaluator(self.design.filled(batch), {}).value(Node("name", name))[0])
            ranges.append((values.min(initial=np.inf), values.max(initial=-np.inf)))
        return Tally(block.size, observations, log_weights, dropped, *np.reshape(ranges, (-1, 2)).T)

    def _empty(self, dropped: Counter[str]) -> Moments:
        size, dense = self.design.slot_count, self.design.response_slot + 1
        core = max(self.design.cell_blocks.values(), default=size)
        nothing, far = np.zeros(size), np.full(len(self.design.measured), np.inf)
        origin = self.origin or Origin(np.zeros(dense), np.zeros(dense))
        tally = Tally(0, 0, 0.0, dropped, far, -far)
        products, diagonal = np.zeros((1, core, size)), np.zeros((1, size - core))
        return Moments(products, diagonal, origin, self.precision, nothing, nothing, nothing, tally)


def _job(precision: int) -> str:
    return "precise sums" if precision else "sums"


def _seconds_saved(rows: int, slots: int, precision: int) -> float:
    """Roughly, by the compiled kernel over NumPy."""
    return rows * slots * (1 + slots / 300) * (1 + 8 * precision) * 1e-9


def quiet_blas(slots: int) -> AbstractContextManager[object]:
    """For algebra between passes, where BLAS's threads would save less than their spinning costs the next."""
    return one_blas_thread() if 32 < slots < 1600 else nullcontext()


def plan(
    design: Design,
    table: Table,
    selection: Selection,
    precision: int,
    origin: Origin | None = None,
    pilot_may_wait: bool = False,
) -> Summariser:
    """How to summarise a table: its origin comes from a sample, unless the table is small."""
    check_moments_fit(design)
    slots = design.response_slot + 1
    repilots = pilot_may_wait and table.in_memory and not precision and not design.cell_blocks
    if table.rows is not None and table.rows * slots <= (_SMALL_PRECISE_CELLS if precision else _SMALL_CELLS):
        return Summariser(design, selection, precision, origin, may_repilot=repilots)
    suits_kernel = slots * (precision + 1) <= _MAX_COMPILED_PLANES
    in_memory_rows = (table.rows or 0) if table.in_memory else 0
    compiled = suits_kernel and worth_compiling(
        _seconds_saved(in_memory_rows, slots, precision), _job(precision)
    )
    # A file is parsed no faster than NumPy takes plain sums.
    may_compile = suits_kernel and precision > 0 and not table.in_memory
    repilots = repilots and compiled and slots > MANY_SLOTS
    summariser = Summariser(design, selection, precision, origin, compiled, table.rows, may_compile, repilots)
    return summariser if origin else _sampled(summariser, table)


def _sampled(summariser: Summariser, table: Table) -> Summariser:
    """With what a few rows show: an origin, and whether there are gaps or repeated values."""
    design, slots = summariser.design, summariser.design.response_slot + 1
    sampler = Summariser(design, replace(summariser.selection, subset=None))
    # On few rows, a second look at the response costs less than solving a sample.
    pilot_waits = summariser.may_repilot and (table.rows or 0) < slots * (512 + slots) // 16
    if (sample := table.sample(sampler.wanted, 96 + slots // 4 if pilot_waits else 1024 + slots)) is None:
        return summariser
    try:
        block, dropped = sampler.block(sample)
    except FitlineError:  # The pass will meet the first faulty row, and name it.
        return summariser
    origin = None
    with quiet_blas(slots):
        if block.size and pilot_waits:
            origin = mean_origin(block, design.terms.intercept)
        elif block.size:
            trial = sampler.of_block(sample, replace(block, cells=[]), dropped)
            if math.isfinite(trial.product_error.sum()):
                with_pilot = not summariser.precision and block.size > slots + 16
                origin = best_origin(trial, design.terms.intercept, with_pilot)
    if origin is None:
        return summariser
    few = np.sort(block.only(block.places[:: max(1, block.size // 64)]).dense()[1:])
    continuous = block.size > 64 and bool((few[:, 1:] == few[:, :-1]).sum(axis=1).max() <= 4)
    return replace(summariser, origin=origin, expect_gaps=bool(dropped), continuous=continuous)


def first_precision(table: Table) -> int:
    """The dearer another pass would be, the more bits the first one takes."""
    return 0 if table.in_memory else 1 if table.rereadable else 3


def checked(design: Design, moments: Moments) -> Moments:
    tally = moments.tally
    if not tally.rows:
        reasons = ", ".join(f"{reason} in {count:,}" for reason, count in tally.dropped.most_common(3))
        if not reasons:
            raise FitlineError("No row can be used (none selected). Check the condition in where=.")
        raise FitlineError(f"No row can be used ({reasons}). Leave out the emptiest column.")
    sizes = list(map(max, tally.highest.tolist(), map(neg, tally.lowest.tolist())))
    if not sum(moments.lengths.tolist()) < LARGEST * 1e20 or min(sizes, default=1) < SMALLEST:
        labels = {column.slot: column.label for column in design.columns}
        labels[moments.response] = design.terms.response.label
        faulty = [name for name, size in zip(design.measured, sizes, strict=True) if 0 < size < SMALLEST]
        faulty += [label for slot, label in labels.items() if not moments.lengths[slot] < LARGEST * 1e20]
        if faulty:
            raise FitlineError(
                f"The values of {faulty[0]} are outside the sizes allowed, {SMALLEST:g} to {LARGEST:g}. "
                "Express it in other units."
            )
    return moments
