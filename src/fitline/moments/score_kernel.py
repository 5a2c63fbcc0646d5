"""`score_sums` compiled: a tile of rows is read once, and all else is done while it is in the cache."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.kernel import (
    _LINE,
    _PITCH,
    _PREFETCH,
    _ROWS,
    _STEP,
    _STRIDE,
    _fill_roots,
    _locate,
    _multiply,
    _next_row,
    _read,
    _sources,
    _Workspace,
)
from fitline.moments.scores import ScorePlan, ScoreSums
from fitline.numerics.arrays import aligned_zeros, frozen
from fitline.numerics.compiled import LANES, deferred, kernel

lanes = deferred("fitline.numerics.lanes")
greater, load, multiply_add, splat, store, total = deferred(
    "fitline.numerics.lanes", "greater load multiply_add splat store total"
)


@kernel
def _combine(tile: int, weights: Array, lines: int, sources: Array, ahead: int) -> None:
    """`weights` times the tile, four lines at a time. The rows from `ahead` are prefetched meanwhile."""
    count, slots = weights.shape
    for j in range(0, count, 4):
        for at in range(0, _LINE, 2 * _STEP):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for slot in range(slots):
                a, b = load(tile + slot * _PITCH + at), load(tile + slot * _PITCH + at + _STEP)
                w0, w1 = splat(weights[j, slot]), splat(weights[j + 1, slot])
                w2, w3 = splat(weights[j + 2, slot]), splat(weights[j + 3, slot])
                a0, a1 = multiply_add(a, w0, a0), multiply_add(a, w1, a1)
                a2, a3 = multiply_add(a, w2, a2), multiply_add(a, w3, a3)
                b0, b1 = multiply_add(b, w0, b0), multiply_add(b, w1, b1)
                b2, b3 = multiply_add(b, w2, b2), multiply_add(b, w3, b3)
            line = lines + j * _PITCH + at
            for a, b in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
                store(line, a)
                store(line + _STEP, b)
                line += _PITCH
            for slot in range(1 + j // 4, slots, count // 4):
                address = sources[slot, _PREFETCH] + sources[slot, _STRIDE] * ahead + at
                lanes.prefetch(address)
                lanes.prefetch(address + _STEP)


@kernel
def _inflate(lines: int, rank: int, power: float, highest: int) -> None:
    """Divide the residuals, which follow the design's lines, by a power of 1 - leverage."""
    for at in range(0, _LINE, _STEP):
        leverages = splat(0.0)
        for line in range(lines + at, lines + rank * _PITCH, _PITCH):
            leverages = multiply_add(load(line), load(line), leverages)
        store(highest, greater(load(highest), leverages))
        if power:
            gaps, residuals = splat(1.0) - leverages, lines + rank * _PITCH + at
            store(residuals, load(residuals) / (gaps if power == 1 else lanes.root(gaps)))


@kernel
def _score_sums(
    sources: Array, rows: int, size: int, shift: Array, weights: Array, scored: Array, totalled: Array,
    rank: int, power: float, codes: Array, tile: int, sums: Array, table: Array, totals: Array, highest: int,
) -> None:  # fmt: skip
    """The tile holds the columns times the weights' roots, then their combinations, then the scores."""
    lines = tile + len(shift) * _PITCH
    scores = lines + len(weights) * _PITCH
    for start in range(0, size, _ROWS):
        count = min(_ROWS, size - start)
        _fill_roots(tile, sources, rows, start, count)
        for slot in range(1, len(shift)):
            line, offset = tile + slot * _PITCH, splat(shift[slot])
            address, stride = _locate(line, sources, slot, rows, start, count)
            for at in range(0, _LINE, _STEP):
                store(line + at, (_read(address, stride, at) - offset) * load(tile + at))
        _combine(tile, weights, lines, sources, _next_row(rows, start, size))
        for j in range(len(totalled)):
            left, right = lines + totalled[j, 0] * _PITCH, lines + totalled[j, 1] * _PITCH
            even = odd = splat(0.0)
            for at in range(0, _LINE, 2 * _STEP):
                even = multiply_add(load(left + at), load(right + at), even)
                odd = multiply_add(load(left + at + _STEP), load(right + at + _STEP), odd)
            totals[j] += total(even + odd)
        if not len(codes):
            _inflate(lines, rank, power, highest)
        for j in range(len(scored)):
            left, right = lines + scored[j, 0] * _PITCH, lines + scored[j, 1] * _PITCH
            for at in range(0, _LINE, _STEP):
                store(scores + j * _PITCH + at, load(left + at) * load(right + at))
        if not len(codes):
            _multiply(scores, len(scored), sources, len(scored), np.int64(0), sums)
        for way in range(len(codes)):
            for i in range(count):
                place = np.int64(table.ctypes.data) + codes[way, start + i] * table.strides[0]
                for j in range(0, len(scored), LANES):
                    own = lanes.gather(scores + j * _PITCH + 8 * i, _PITCH)
                    store(place + 8 * j, load(place + 8 * j) + own)


def compiled_score_sums(plan: ScorePlan, block: Block, codes: Array, groups: int) -> ScoreSums:
    weights, width = plan.weights, len(plan.scored)
    weights = np.vstack([weights, np.zeros((-len(weights) % 4, weights.shape[1]))])
    padded = -(-width // LANES) * LANES
    space = _Workspace(sum(weights.shape) + padded, 0)
    meat, table = _Workspace(width, 0), aligned_zeros(groups, padded)
    totals, highest = np.zeros(len(plan.totalled)), np.zeros(LANES)
    sources, _owners = _sources(block)
    rows = None if block.rows is None else np.ascontiguousarray(block.rows, np.int64)
    _score_sums(
        *(sources, 0 if rows is None else rows.ctypes.data, block.size),
        *(frozen(plan.shift, np.float64), frozen(weights, np.float64)),
        *(frozen(plan.scored, np.int64), frozen(plan.totalled, np.int64), plan.rank, float(plan.power)),
        *(frozen(codes, np.int64), space.tile, meat.sums[0], table, totals, highest.ctypes.data),
    )
    products = table[:, :width] if len(codes) else meat.products()[0]
    return ScoreSums(products, totals, float(highest.max()))
