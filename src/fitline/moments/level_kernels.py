"""Compiled loops over rows and their levels. `rows` and `weights` are empty where they do not apply."""

import numpy as np

from fitline.numerics.compiled import kernel
from fitline.numerics.quads import get, lane, put, quad

_at = np.uint32  # An unsigned index spares Numba's test for a negative one.


@kernel
def add_by_level(codes, starts, rows, weights, columns, change, sums, squares):
    """Add four columns, times `change[0]` and less `change[1]`, to each of a row's levels."""
    scale, shift, total = get(change, 0), get(change, 1), quad(0, 0, 0, 0)
    a, b, c, d = columns
    for turn in range(len(rows) or len(a)):
        row = _at(rows[turn] if len(rows) else turn)
        values = quad(a[row], b[row], c[row], d[row]) * scale - shift
        weighted = values * weights[row] if len(weights) else values
        total = total + weighted * values
        for factor in range(len(codes)):
            level = starts[factor] + codes[factor][row]
            put(sums, level, get(sums, level) + weighted)
    put(squares, 0, total)


@kernel
def demean(codes, starts, rows, weights, columns, change, effects, result, sums):
    """Write what the effects leave of four columns, and add that by level unless `sums` is empty."""
    scale, shift = get(change, 0), get(change, 1)
    a, b, c, d = columns
    for turn in range(len(rows) or len(a)):
        row = _at(rows[turn] if len(rows) else turn)
        values = quad(a[row], b[row], c[row], d[row]) * scale - shift
        for factor in range(len(codes)):
            values = values - get(effects, starts[factor] + codes[factor][row])
        for place in range(4):
            result[place, row] = lane(values, place)
        if len(sums):
            weighted = values * weights[row] if len(weights) else values
            for factor in range(len(codes)):
                level = starts[factor] + codes[factor][row]
                put(sums, level, get(sums, level) + weighted)


@kernel
def add_dense_pairs(first, second, weights, table):
    for row in range(len(first)):
        table[_at(first[row]), _at(second[row])] += weights[row] if len(weights) else 1.0


@kernel
def sparse_pairs(first, second, weights, width, starts, columns, totals):
    """Fill a compressed sparse row matrix, from zeros, by a counting sort. Gives its number of entries."""
    ascending, previous = True, 0
    for code in first:
        starts[_at(code + 1)] += 1
        ascending &= code >= previous
        previous = code
    for level in range(1, len(starts)):
        starts[level] += starts[level - 1]
    if ascending:
        columns[:] = second
        ordered = weights.copy()
    else:
        free, ordered = starts.copy(), np.empty(len(weights))
        for row in range(len(first)):
            place = _at(free[_at(first[row])])
            free[_at(first[row])] = place + 1
            columns[place] = second[row]
            if len(weights):
                ordered[place] = weights[row]
    last_place, count, begin = np.full(width, -1, np.int32), 0, 0
    for level in range(1, len(starts)):
        own = count
        for entry in range(begin, starts[level]):
            column = _at(columns[_at(entry)])
            is_new = last_place[column] < own
            place = _at(count if is_new else last_place[column])
            last_place[column], columns[place] = place, column
            totals[place] += ordered[_at(entry)] if len(weights) else 1.0
            count += is_new
        begin, starts[level] = starts[level], count
    return count
