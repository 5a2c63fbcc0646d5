"""Compiled loops over rows and their levels."""

from typing import Any

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.compiled import deferred, kernel

get, greater, lane, lesser, prefetch, put, quad = deferred(
    "fitline.numerics.quads", "get greater lane lesser prefetch put quad"
)

RUN = 128
_AHEAD = 24  # Rows. The largest factor's table is met in any order, and is too large for the near caches.
Triple = tuple[Array, Array, Array]
Given = tuple[tuple[Array, ...], Array, Array, Array, tuple[Array, ...], Array]
"""Each factor's codes, and where its levels start; the rows and their weights, empty if they do not apply;
four columns; and what to multiply those by, and then take off."""
_at: Any = np.uint32  # An unsigned index spares Numba's test for a negative one.


@kernel(inline="always")
def _ahead(codes: Array, row: int) -> int:
    return codes[_at(min(np.intp(row) + _AHEAD, len(codes) - 1))]


@kernel(inline="always")
def _add_to_levels(codes: tuple[Array, ...], starts: Array, row: int, values: Any, sums: Array) -> None:
    for factor in range(len(codes)):
        level = starts[factor] + codes[factor][row]
        put(sums, level, get(sums, level) + values)


@kernel(inline="always")
def _less_effects(codes: tuple[Array, ...], starts: Array, row: int, values: Any, effects: Array) -> Any:
    prefetch(effects, _ahead(codes[0], row))
    for factor in range(len(codes)):
        values = values - get(effects, starts[factor] + codes[factor][row])
    return values


@kernel
def add_by_level(given: Given, sums: Array, squares: Array) -> None:
    """Add the four columns to each of a row's levels."""
    codes, starts, rows, weights, (a, b, c, d), change = given
    scale, shift, total = get(change, 0), get(change, 1), quad(0, 0, 0, 0)
    for turn in range(len(rows) or len(a)):
        row = _at(rows[turn] if len(rows) else turn)
        prefetch(sums, _ahead(codes[0], row))
        values = quad(a[row], b[row], c[row], d[row]) * scale - shift
        weighted = values * weights[row] if len(weights) else values
        total = total + weighted * values
        _add_to_levels(codes, starts, row, weighted, sums)
    put(squares, 0, total)


@kernel
def demean(given: Given, effects: Array, result: Array, sums: Array) -> None:
    """Write what the effects leave of four columns, and add that by level unless `sums` is empty."""
    codes, starts, rows, weights, (a, b, c, d), change = given
    scale, shift = get(change, 0), get(change, 1)
    for turn in range(len(rows) or len(a)):
        row = _at(rows[turn] if len(rows) else turn)
        values = quad(a[row], b[row], c[row], d[row]) * scale - shift
        values = _less_effects(codes, starts, row, values, effects)
        for place in range(4):
            result[place, row] = lane(values, place)
        if len(sums):
            prefetch(sums, _ahead(codes[0], row))
            _add_to_levels(codes, starts, row, values * weights[row] if len(weights) else values, sums)


@kernel
def add_dense_pairs(first: Array, second: Array, weights: Array, table: Array) -> None:
    for row in range(len(first)):
        table[_at(first[row]), _at(second[row])] += weights[row] if len(weights) else 1.0


@kernel
def demeaned_products(given: Given, effects: Array, sums: Array, products: Array, ends: Array) -> None:
    """As `demean`, but for the columns it gives cross-products: for each run of `RUN` rows, those of the
    demeaned columns and then of the given ones. `ends` gets the latter's least and greatest values."""
    codes, starts, rows, weights, (a, b, c, d), change = given
    scale, shift, zero = get(change, 0), get(change, 1), quad(0, 0, 0, 0)
    count, lowest, highest = len(rows) or len(a), get(ends, 0), get(ends, 1)
    for run in range(len(products)):
        p0 = p1 = p2 = p3 = g0 = g1 = g2 = g3 = zero
        for turn in range(run * RUN, min(count, run * RUN + RUN)):
            row = _at(rows[turn] if len(rows) else turn)
            prefetch(sums, _ahead(codes[0], row))
            weight, read = weights[row] if len(weights) else 1.0, quad(a[row], b[row], c[row], d[row])
            lowest, highest = lesser(lowest, read), greater(highest, read)
            values = read * scale - shift
            weighted = values * weight
            g0, g1 = g0 + weighted, g1 + weighted * lane(values, 1)
            g2, g3 = g2 + weighted * lane(values, 2), g3 + weighted * lane(values, 3)
            values = _less_effects(codes, starts, row, values, effects)
            weighted = values * weight
            p0, p1 = p0 + weighted, p1 + weighted * lane(values, 1)
            p2, p3 = p2 + weighted * lane(values, 2), p3 + weighted * lane(values, 3)
            _add_to_levels(codes, starts, row, weighted, sums)
        for place, total in enumerate((p0, p1, p2, p3, g0, g1, g2, g3)):
            put(products, 8 * run + place, total)
    put(ends, 0, lowest)
    put(ends, 1, highest)


@kernel
def add_scores(
    given: Given, effects: Array, combination: tuple[float, ...], clusters: Array, sums: Array
) -> None:
    """By cluster, add the demeaned columns times their weighted `combination`; and count in place 0."""
    codes, starts, rows, weights, (a, b, c, d), change = given
    scale, shift, (_, first, second, third) = get(change, 0), get(change, 1), combination
    for turn in range(len(rows) or len(a)):
        row = _at(rows[turn] if len(rows) else turn)
        prefetch(sums, _ahead(clusters, row))
        values = quad(a[row], b[row], c[row], d[row]) * scale - shift
        values = _less_effects(codes, starts, row, values, effects)
        score = first * lane(values, 1) + second * lane(values, 2) + third * lane(values, 3)
        score *= weights[row] if len(weights) else 1.0
        put(sums, clusters[row], get(sums, clusters[row]) + values * quad(1, score, score, score))


@kernel
def sorted_by_first(first: Array, second: Array, weights: Array, starts: Array) -> tuple[Array, Array]:
    """`second` and `weights` in the order of `first`, by a counting sort that fills `starts` from zeros."""
    ascending, previous = True, 0
    for code in first:
        starts[_at(code + 1)] += 1
        ascending &= code >= previous
        previous = code
    for level in range(1, len(starts)):
        starts[level] += starts[level - 1]
    if ascending:
        return second.copy(), weights.copy()
    free, columns, ordered = starts.copy(), np.empty(len(first), np.int32), np.empty(len(weights))
    for row in range(len(first)):
        place = _at(free[_at(first[row])])
        free[_at(first[row])] = place + 1
        columns[place] = second[row]
        if len(weights):
            ordered[place] = weights[row]
    return columns, ordered


@kernel
def merged_pairs(
    halves: tuple[Triple, Triple],
    begin: int,
    end: int,
    width: int,
    ends: Array,
    columns: Array,
    totals: Array,
) -> int:
    """Add up what two results of `sorted_by_first` have for these levels, as rows of a sparse matrix."""
    last_place, count = np.full(width, -1, np.int32), 0
    for level in range(begin, end):
        own = count
        for half in range(2):
            starts, seconds, weights = halves[half]
            for entry in range(_at(starts[level]), _at(starts[level + 1])):
                column, weight = _at(seconds[entry]), weights[entry] if len(weights) else 1.0
                place = last_place[column]
                if place < own:
                    last_place[column], columns[_at(count)], totals[_at(count)] = count, column, weight
                    count += 1
                else:
                    totals[_at(place)] += weight
        ends[level] = count
    return count
