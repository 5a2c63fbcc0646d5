"""`score_sums` compiled: a tile of rows is read once, and all else is done while it is in the cache."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments.scores import ScorePlan, ScoreSums
from fitline.moments.tiles import (
    LINE,
    PITCH,
    ROWS,
    STEP,
    Sources,
    Workspace,
    combine,
    fill_shifted,
    multiply,
    next_row,
)
from fitline.numerics.arrays import aligned_zeros, frozen
from fitline.numerics.compiled import LANES, deferred, kernel

lanes = deferred("fitline.numerics.lanes")
greater, load, multiply_add, splat, store, total = deferred(
    "fitline.numerics.lanes", "greater load multiply_add splat store total"
)


@kernel
def _inflate(lines: int, rank: int, power: float, highest: int) -> None:
    """Divide the residuals, which follow the design's lines, by a power of 1 - leverage."""
    for at in range(0, LINE, STEP):
        leverages = splat(0.0)
        for line in range(lines + at, lines + rank * PITCH, PITCH):
            leverages = multiply_add(load(line), load(line), leverages)
        store(highest, greater(load(highest), leverages))
        if power:
            gaps, residuals = splat(1.0) - leverages, lines + rank * PITCH + at
            store(residuals, load(residuals) / (gaps if power == 1 else lanes.root(gaps)))


@kernel
def _score_sums(
    sources: Array, rows: int, size: int, shift: Array, weights: Array, scored: Array, totalled: Array,
    rank: int, power: float, codes: Array, tile: int, sums: Array, table: Array, totals: Array, highest: int,
) -> None:  # fmt: skip
    """The tile holds the columns times the weights' roots, then their combinations, then the scores."""
    lines = tile + len(shift) * PITCH
    scores = lines + len(weights) * PITCH
    for start in range(0, size, ROWS):
        count = min(ROWS, size - start)
        fill_shifted(tile, sources, rows, start, count, shift)
        combine(tile, weights, lines, sources, next_row(rows, start, size))
        for j in range(len(totalled)):
            left, right = lines + totalled[j, 0] * PITCH, lines + totalled[j, 1] * PITCH
            even = odd = splat(0.0)
            for at in range(0, LINE, 2 * STEP):
                even = multiply_add(load(left + at), load(right + at), even)
                odd = multiply_add(load(left + at + STEP), load(right + at + STEP), odd)
            totals[j] += total(even + odd)
        if not len(codes):
            _inflate(lines, rank, power, highest)
        for j in range(len(scored)):
            left, right = lines + scored[j, 0] * PITCH, lines + scored[j, 1] * PITCH
            for at in range(0, LINE, STEP):
                store(scores + j * PITCH + at, load(left + at) * load(right + at))
        if not len(codes):
            multiply(scores, len(scored), sources, len(scored), np.int64(0), sums, np.int64(0))
        for way in range(len(codes)):
            for i in range(count):
                place = np.int64(table.ctypes.data) + codes[way, start + i] * table.strides[0]
                for j in range(0, len(scored), LANES):
                    own = lanes.gather(scores + j * PITCH + 8 * i, PITCH)
                    store(place + 8 * j, load(place + 8 * j) + own)


def compiled_score_sums(plan: ScorePlan, block: Block, codes: Array, groups: int) -> ScoreSums:
    weights, width = plan.weights, len(plan.scored)
    weights = np.vstack([weights, np.zeros((-len(weights) % 4, weights.shape[1]))])
    padded = -(-width // LANES) * LANES
    space = Workspace(sum(weights.shape) + padded, 0)
    meat, table = Workspace(width, 0), aligned_zeros(groups, padded)
    totals, highest = np.zeros(len(plan.totalled)), np.zeros(LANES)
    sources = Sources(block)
    _score_sums(
        *sources.arguments,
        *(frozen(plan.shift, np.float64), frozen(weights, np.float64)),
        *(frozen(plan.scored, np.int64), frozen(plan.totalled, np.int64), plan.rank, float(plan.power)),
        *(frozen(codes, np.int64), space.tile, meat.sums[0], table, totals, highest.ctypes.data),
    )
    products = table[:, :width] if len(codes) else meat.products()[0]
    return ScoreSums(products, totals, float(highest.max()))
