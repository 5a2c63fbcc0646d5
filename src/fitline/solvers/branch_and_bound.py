"""The subset of terms with the least residual sum of squares at each size, found exactly.

A node of the search has some terms fixed and an ordered list of free ones, and holds the triangular factor of
the free columns and the response. Every leading run of the list is a model whose RSS can be read off. Child
j fixes the first j free terms and drops the next. Dropping terms cannot lower the RSS, so a child is
skipped once its own RSS is no better than the best known for the smallest size beneath it. This is the
dropping tree of Gatu and Kontoghiorghes (2006); putting strong terms first makes the bound bite early.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.on_demand import compiled_loops, pays_to_compile

Searcher: TypeAlias = Callable[..., None]

_SORTED_LEVELS = 6
"""Sorting a node's terms costs more than it saves once this many are fixed or dropped."""


def searcher_for(terms: int, columns: int, searches: int = 1) -> Searcher:
    """`search`, compiled if that pays for so many searches."""
    if not pays_to_compile(searches * 1.35 ** min(terms, 60) * 8 * columns**2, "subsets"):
        return search
    return compiled_loops(search, _select, _sort, _record, _add_rows, _few_may_win)


def search(root: Array, widths: Array, needs: Array, best_rss: Array, best_terms: Array) -> None:
    """Lower `best_rss[size]` to the least RSS with at most `size` columns, noting the terms as bits.

    `root` is a non-singular upper triangular factor of the columns and the response. Term t has `widths[t]`
    columns, and may appear only with the terms in the bits of `needs[t]`, which all come before it.
    """
    terms, side = len(widths), len(root)
    factors, orders = np.zeros((terms + 1, side, side)), np.zeros((terms + 1, terms), np.int64)
    counts, fixed = np.zeros(terms + 1, np.int64), np.zeros(terms + 1, np.int64)
    sizes, next_child = np.zeros(terms + 1, np.int64), np.zeros(terms + 1, np.int64)
    starts, picks = np.zeros((terms + 1, terms + 1), np.int64), np.zeros(side, np.int64)
    sums = np.zeros((terms + 1, side, side))
    spare, keys = np.zeros((side, side)), np.zeros(terms)
    for i in range(side):
        for j in range(side):
            factors[0, i, j] = root[i, j]
    for term in range(terms):
        orders[0, term] = term
    counts[0] = terms
    depth, fresh = 0, True
    while depth >= 0:
        factor, order, start, count = factors[depth], orders[depth], starts[depth], counts[depth]
        if fresh:
            for place in range(count):
                start[place + 1] = start[place] + widths[order[place]]
            if count > terms - _SORTED_LEVELS:
                _sort(factor, order, start, count, widths, needs, spare, keys, picks)
            _record(factor, order, start, count, fixed[depth], sizes[depth], best_rss, best_terms)
            _add_rows(factor, start[max(count - 1, 0)], start[count] + 1, start[count], sums[depth])
            next_child[depth], fresh = count - 2, False
        place = next_child[depth]
        if place < 0:
            depth -= 1
            continue
        next_child[depth] -= 1
        last, size = start[count], sizes[depth] + start[place]
        rss = factor[last, last] ** 2
        # Most nodes lie at the fringe. Trying one and two more columns directly spares visiting them.
        _add_rows(factor, start[place], start[place + 1], last, sums[depth])
        smallest = size + 1
        if smallest >= len(best_rss) or rss >= best_rss[smallest]:
            continue
        if not _few_may_win(sums[depth], start[place + 1], last, best_rss, size):
            smallest = size + 3
            if smallest >= len(best_rss) or last - start[place + 1] < 3 or rss >= best_rss[smallest]:
                continue
        kept = picked = 0
        for later in range(place + 1, count):
            if not needs[order[later]] >> order[place] & 1:
                orders[depth + 1, kept] = order[later]
                kept += 1
                for column in range(start[later], start[later + 1]):
                    picks[picked] = column
                    picked += 1
        picks[picked] = last
        child = factors[depth + 1]
        _select(factor, start[place], last + 1, picks, picked + 1, child)
        if kept and child[picked, picked] ** 2 < best_rss[smallest]:
            bits = fixed[depth]
            for earlier in range(place):
                bits |= 1 << order[earlier]
            depth, fresh = depth + 1, True
            counts[depth], fixed[depth], sizes[depth] = kept, bits, size


def _add_rows(factor: Array, top: int, bottom: int, last: int, sums: Array) -> None:
    """Extend the upper triangle of the cross-products of the rows from `bottom` on to those from `top` on."""
    for row in range(bottom - 1, top - 1, -1):
        for j in range(row, last + 1):
            sums[row, j] = 0.0
        for i in range(row, last + 1):
            value = factor[row, i]
            for j in range(i, last + 1):
                sums[i, j] += value * factor[row, j]


def _few_may_win(sums: Array, first: int, last: int, best_rss: Array, size: int) -> bool:
    """Whether one or two more columns might beat the best of their size. Rounding errs towards yes."""
    total = sums[last, last]
    one, two = total - best_rss[size + 1], total - best_rss[min(size + 2, len(best_rss) - 1)]
    for i in range(first, last):
        square, correlation = sums[i, i], sums[i, last]
        margin = 1e-13 * total * square
        if correlation * correlation + margin >= one * square:
            return True
        for j in range(i + 1, last):
            link, other = sums[i, j], sums[j, last]
            gain = correlation * correlation * sums[j, j] + other * (other * square - 2 * correlation * link)
            if gain + margin * sums[j, j] >= two * (square * sums[j, j] - link * link):
                return True
    return False


def _select(source: Array, top: int, bottom: int, picks: Array, count: int, target: Array) -> None:
    """Make `target` the triangular factor of these rows and picked columns of `source`."""
    rows = bottom - top
    for i in range(rows):
        for j in range(count):
            target[i, j] = source[top + i, picks[j]]
    deepest = 0
    for j in range(count):
        deepest = max(deepest, picks[j] - top)
        for i in range(deepest, j, -1):
            above, below = target[i - 1, j], target[i, j]
            if below != 0:
                length = np.sqrt(above * above + below * below)
                cos, sin = above / length, below / length
                target[i - 1, j], target[i, j] = length, 0.0
                for k in range(j + 1, count):
                    above, below = target[i - 1, k], target[i, k]
                    target[i - 1, k], target[i, k] = cos * above + sin * below, cos * below - sin * above


def _record(
    factor: Array,
    order: Array,
    start: Array,
    count: int,
    bits: int,
    size: int,
    best_rss: Array,
    best_terms: Array,
) -> None:
    """Enter every leading run of the free terms that beats the best of its size."""
    for place in range(count):
        bits |= 1 << order[place]
    last = start[count]
    rss = factor[last, last] ** 2
    for place in range(count, -1, -1):
        for larger in range(size + start[place], len(best_rss)):
            if rss >= best_rss[larger]:
                break
            best_rss[larger], best_terms[larger] = rss, bits
        if place:
            bits ^= 1 << order[place - 1]
            for row in range(start[place - 1], start[place]):
                rss += factor[row, last] ** 2


def _sort(
    factor: Array,
    order: Array,
    start: Array,
    count: int,
    widths: Array,
    needs: Array,
    spare: Array,
    keys: Array,
    picks: Array,
) -> None:
    """Put first the terms that would be missed most, but none before a term that it needs."""
    last = start[count]
    for place in range(count):
        keys[place] = 0.0
        for column in range(start[place], start[place + 1]):
            # One row of the inverse factor gives the coefficient and its variance.
            row, coef, variance = spare[0], 0.0, 0.0
            for j in range(column, last):
                row[j] = 1.0 if j == column else 0.0
            for j in range(column, last):
                value = row[j] / factor[j, j]
                for k in range(j + 1, last):
                    row[k] -= value * factor[j, k]
                coef += value * factor[j, last]
                variance += value * value
            keys[place] += coef * coef / variance
    for place in range(count - 1, 0, -1):
        if needs[order[place]]:
            for earlier in range(place):
                if needs[order[place]] >> order[earlier] & 1:
                    keys[earlier] = max(keys[earlier], keys[place])
    for place in range(1, count):
        key, term, first = keys[place], order[place], start[place]
        while place and keys[place - 1] < key:
            keys[place], order[place], start[place] = keys[place - 1], order[place - 1], start[place - 1]
            place -= 1
        keys[place], order[place], start[place] = key, term, first
    picked = 0
    for place in range(count):
        first, start[place] = start[place], picked
        for column in range(first, first + widths[order[place]]):
            picks[picked] = column
            picked += 1
    picks[last] = last
    _select(factor, start[0], last + 1, picks, last + 1, spare)
    for i in range(last + 1):
        for j in range(last + 1):
            factor[i, j] = spare[i, j]
