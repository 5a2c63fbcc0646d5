"""Least squares on any windows in two-word arithmetic: for small jobs, and where float64 is not enough.

Rows are cut into blocks no longer than the window. Its sums are then the end of one block, perhaps a whole
one, and the start of the next, so nothing is subtracted and no row outside it is touched.
"""

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.wide import Pair, pair_product, pair_quotient, pair_sum, two_sum

_SUMMED_CELLS, _SOLVED_CELLS = 1 << 22, 1 << 14
# Beyond this, a column differs from a combination of the others by no more than its own rounding.
_SINGULAR = 1e27


def _running(values: Pair) -> Pair:
    """Cumulative sums along the last axis, with what each addition lost."""
    high, lost = np.cumsum(values[0], axis=-1), values[1].copy()
    lost[..., 1:] += two_sum(high[..., :-1], values[0][..., 1:])[1]
    return two_sum(high, np.cumsum(lost, axis=-1))


def _sums(rows: Array, weights: Array | None, starts: Array, stops: Array, size: int) -> Array:
    """Words x lower triangle x windows, for windows of `size` to twice as many rows."""
    first, last = starts // size, (stops - 1) // size
    blocks = np.unique(np.concatenate([first, np.minimum(first + 1, last), last]))
    taken = (blocks[:, None] * size + np.arange(size)).clip(max=rows.shape[2] - 1)
    from_end = np.searchsorted(blocks, first) * size + (size - 1 - starts % size)
    from_start = np.searchsorted(blocks, last) * size + (stops - 1) % size
    middle = np.searchsorted(blocks, np.minimum(first + 1, last)) * size + size - 1
    values = rows[:, :, taken]
    weighted = values if weights is None else np.array(pair_product(tuple(values), (weights[taken], 0.0)))
    lines, across = np.tril_indices(rows.shape[1])
    result, step = np.empty((2, len(lines), len(starts))), max(1, _SOLVED_CELLS // taken.size)
    for pairs in (slice(at, at + step) for at in range(0, len(lines), step)):
        products = pair_product(tuple(weighted[:, lines[pairs]]), tuple(values[:, across[pairs]]))
        forwards = np.array(_running(products)).reshape(2, -1, taken.size)
        backwards = np.array(_running((products[0][..., ::-1], products[1][..., ::-1]))).reshape(
            forwards.shape
        )
        total = tuple(backwards[:, :, from_end])
        for places, counts in ((from_start, last > first), (middle, last > first + 1)):
            total = pair_sum(total, tuple(np.where(counts, forwards[:, :, places], 0.0)))
        result[:, pairs] = total
    return result


def _solved(sums: Array, columns: int, centred: bool, counts: Array) -> Array:
    """By the sweep operator, on the lower triangle."""
    k, (lines, across) = columns - 1, np.tril_indices(columns)
    place = np.zeros((columns, columns), np.intp)
    place[lines, across] = place[across, lines] = np.arange(len(lines))
    lengths, explained, a = sums[0, place.diagonal()], np.zeros(len(counts)), sums
    total = lengths[k]
    for p in range(k):
        pivotal = a[:, place[p]]
        inverse = pair_quotient((1.0, 0.0), tuple(pivotal[:, p]))
        scaled = np.array(pair_product(tuple(pivotal), inverse))
        a = np.array(pair_sum(tuple(a), pair_product(tuple(-scaled[:, lines]), tuple(pivotal[:, across]))))
        a[:, place[p]], a[:, place[p, p]] = scaled, np.negative(inverse)
        if p or not centred:
            explained += scaled[0, k] * pivotal[0, k]
    coef, units, squares = a[0, place[k, :k]], -a[0, place.diagonal()[:k]], a[0, -1]
    cancelled = total + (coef * lengths[:k] * coef).sum(axis=0)
    squares = np.where(squares * _SINGULAR * 1e3 > cancelled, squares, 0.0)
    varies = (explained + squares) * _SINGULAR * 1e3 > total
    sigma = np.sqrt(squares / np.where(counts > k, counts - k, np.nan))
    result = np.vstack(
        [coef, sigma * np.sqrt(units), sigma, explained / np.where(varies, explained + squares, np.nan)]
    )
    sound = ((units > 0) & (units * lengths[:k] < _SINGULAR)).all(axis=0) & np.isfinite(a[0, -1])
    return np.where(sound, result, np.nan)


def solve_precisely(
    rows: Array, weights: Array | None, centred: bool, starts: Array, stops: Array, counts: Array
) -> Array:
    """Coefficients, their errors, sigma and R², by window. `rows` is words x columns x rows."""
    columns = rows.shape[1]
    pairs, levels = columns * (columns + 1) // 2, np.frexp(stops - starts)[1] - 1
    result, step = np.empty((2 * columns, len(starts))), max(64, _SOLVED_CELLS // pairs)
    with np.errstate(all="ignore"):
        for level in np.unique(levels).tolist():
            alike = np.flatnonzero(levels == level)
            for some in np.array_split(alike, -(-len(alike) * pairs // _SUMMED_CELLS)):
                sums = _sums(rows, weights, starts[some], stops[some], 1 << level)
                for at in range(0, len(some), step):
                    few = some[at : at + step]
                    result[:, few] = _solved(sums[:, :, at : at + step], columns, centred, counts[few])
    return result
