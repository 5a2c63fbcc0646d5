"""Compiled loops on the graph of one factor's levels, which rows of the eliminated factor link.

Vectors are n x 4. `pairs` is the arrays of a compressed sparse row matrix, with a row for each eliminated
level, and `inverse` is one over that level's weight. `edges` is (heads, tails, weights).
"""

from typing import Any

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.compiled import deferred, kernel

get, put, quad = deferred("fitline.numerics.quads", "get put quad")

Triple = tuple[Array, Array, Array]
_at: Any = np.uint32  # An unsigned index spares Numba's test for a negative one.


@kernel
def dots(a: Array, b: Array) -> Array:
    total, result = quad(0, 0, 0, 0), np.empty(4)
    for row in range(len(a)):
        total = total + get(a, row) * get(b, row)
    put(result, 0, total)
    return result


@kernel
def blend(target: Array, own: Array, other: Array, theirs: Array) -> None:
    """target = own * target + theirs * other"""
    for row in range(len(target)):
        put(target, row, get(target, row) * get(own, 0) + get(other, row) * get(theirs, 0))


@kernel
def scale_rows(values: Array, factors: Array, result: Array) -> None:
    for row in range(len(values)):
        put(result, row, get(values, row) * factors[row])


@kernel
def take_off_columns(pairs: Triple, means: Array, result: Array) -> None:
    """result -= pairs' means"""
    starts, columns, weights = pairs
    for row in range(len(means)):
        mean = get(means, row)
        for entry in range(_at(starts[row]), _at(starts[row + 1])):
            put(result, columns[entry], get(result, columns[entry]) - mean * weights[entry])


@kernel
def take_off_rows(pairs: Triple, inverse: Array, values: Array, means: Array) -> None:
    """means -= inverse * (pairs values)"""
    starts, columns, weights = pairs
    for row in range(len(means)):
        total = quad(0, 0, 0, 0)
        for entry in range(_at(starts[row]), _at(starts[row + 1])):
            total = total + get(values, columns[entry]) * weights[entry]
        put(means, row, get(means, row) - total * inverse[row])


@kernel
def take_off_means(pairs: Triple, inverse: Array, values: Array, result: Array) -> None:
    """result -= pairs' (inverse * (pairs values))"""
    starts, columns, weights = pairs
    for row in range(len(inverse)):
        total, begin, end = quad(0, 0, 0, 0), _at(starts[row]), _at(starts[row + 1])
        for entry in range(begin, end):
            total = total + get(values, columns[entry]) * weights[entry]
        mean = total * inverse[row]
        for entry in range(begin, end):
            put(result, columns[entry], get(result, columns[entry]) - mean * weights[entry])


@kernel
def add_flows(edges: Triple, values: Array, result: Array) -> None:
    """result += Laplacian values"""
    heads, tails, weights = edges
    for edge in range(len(heads)):
        head, tail = heads[edge], tails[edge]
        flow = (get(values, head) - get(values, tail)) * weights[edge]
        put(result, head, get(result, head) + flow)
        put(result, tail, get(result, tail) - flow)


@kernel
def solve_factored(steps: Triple, inverse_pivots: Array, values: Array) -> None:
    """In place. Each step hands a share of an eliminated level to a later one."""
    sources, targets, shares = steps
    for step in range(len(sources)):
        put(values, targets[step], get(values, targets[step]) + get(values, sources[step]) * shares[step])
    scale_rows(values, inverse_pivots, values)
    for step in range(len(sources) - 1, -1, -1):
        put(values, sources[step], get(values, sources[step]) + get(values, targets[step]) * shares[step])


@kernel
def tree_energy(tree: Triple, values: Array) -> Array:
    """The energy of the flow that carries `values`, which it uses up, along a forest given leaves first."""
    children, parents, weights = tree
    total, result = quad(0, 0, 0, 0), np.empty(4)
    for edge in range(len(children)):
        flow = get(values, children[edge])
        total = total + flow * flow * (1 / weights[edge])
        put(values, parents[edge], get(values, parents[edge]) + flow)
    put(result, 0, total)
    return result


@kernel
def _root(leaders: Array, level: int) -> int:
    while leaders[level] != level:
        leaders[level] = leaders[leaders[level]]
        level = leaders[level]
    return level


@kernel
def spanning_forest(pairs: Triple, inverse: Array, size: int, live: int) -> tuple[Array, Triple]:
    """Each level's root, and a forest of heavy edges, leaves first. `live` of the levels have rows."""
    starts, columns, weights = pairs
    leaders, degrees = np.arange(size), np.zeros(size, np.int32)
    # A leaf's one neighbour and edge are what is left of the exclusive or of them all.
    neighbours, own_edges, found = np.zeros(size, np.int64), np.zeros(size, np.int64), np.empty(size)
    count, heaviest = 0, weights[: 1 << 12].max()
    while heaviest > 0 and count < live - 1:
        lightest, heaviest = heaviest / 1024, 0.0
        for row in range(len(inverse)):
            if starts[row + 1] - starts[row] < 2 or count == live - 1:
                continue
            lead = starts[row]
            for entry in range(lead + 1, starts[row + 1]):
                lead = entry if weights[entry] > weights[lead] else lead
            head = np.int64(columns[lead])
            own = _root(leaders, head)
            for entry in range(starts[row], starts[row + 1]):
                tail, weight = np.int64(columns[entry]), weights[lead] * inverse[row] * weights[entry]
                other = _root(leaders, tail)
                if other == own:
                    continue
                if weight < lightest:
                    heaviest = max(heaviest, weight)
                    continue
                if other < own:
                    own, other = other, own
                leaders[other], found[count] = own, weight
                for level in (head, tail):
                    degrees[level] += 1
                    neighbours[level] ^= head ^ tail ^ level
                    own_edges[level] ^= count
                count += 1
    children, parents, ordered = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    count = 0
    for start in range(size):
        leaders[start], leaf = leaders[leaders[start]], start
        while degrees[leaf] == 1:
            parent = neighbours[leaf]
            children[count], parents[count], ordered[count] = leaf, parent, found[own_edges[leaf]]
            degrees[leaf], degrees[parent], count = 0, degrees[parent] - 1, count + 1
            neighbours[parent] ^= leaf
            own_edges[parent] ^= own_edges[leaf]
            leaf = parent
    return leaders, (children, parents, ordered)


@kernel
def linked_levels(pairs: Triple, inverse: Array, bits: int) -> tuple[Array, Array, bool]:
    """The graph's edges, gathered in a hash table of 2^bits places, and whether that was enough."""
    starts, columns, weights = pairs
    keys, totals, count = np.zeros(1 << bits, np.uint64), np.zeros(1 << bits), 0
    for row in range(len(inverse)):
        end = _at(starts[row + 1])
        for first in range(_at(starts[row]), end):
            share, a = weights[first] * inverse[row], np.uint64(columns[first])
            for second in range(_at(first + 1), end):
                b = np.uint64(columns[second])
                key = min(a, b) << np.uint64(32) | max(a, b)
                place = key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
                while keys[place] != key:
                    if keys[place] == 0:
                        keys[place], count = key, count + 1
                        if 4 * count > 3 * len(keys):
                            return keys, totals, False
                    else:
                        place = np.uint64((place + np.uint64(1)) & np.uint64(len(keys) - 1))
                totals[place] += share * weights[second]
    count = 0
    for slot in range(len(keys)):
        keys[count], totals[count] = keys[slot], totals[slot]
        count += keys[slot] != 0
    return keys[:count], totals[:count], True


@kernel
def banded_factor(edges: Triple, ranks: Array, order: Array, width: int) -> tuple[Triple, Array]:
    """The exact factor, where no edge spans more than `width` ranks. It only adds, so nothing cancels."""
    heads, tails, weights = edges
    size = len(order)
    band, inverse_pivots = np.zeros((size + width, width)), np.zeros(size)
    for edge in range(len(heads)):
        a, b = ranks[heads[edge]], ranks[tails[edge]]
        band[min(a, b), abs(a - b) - 1] += weights[edge]
    sources, targets = np.empty(size * width, np.int32), np.empty(size * width, np.int32)
    shares, count = np.empty(size * width), 0
    for rank in range(size):
        own = band[rank]
        pivot = own.sum()
        if pivot == 0:
            continue
        inverse_pivots[order[rank]] = 1 / pivot
        for a in range(width):
            if own[a]:
                share, later = own[a] / pivot, band[rank + a + 1]
                sources[count], targets[count], shares[count] = order[rank], order[rank + a + 1], share
                count += 1
                for b in range(width - a - 1):
                    later[b] += share * own[_at(a + 1 + b)]
    return (sources[:count], targets[:count], shares[:count]), inverse_pivots


@kernel
def approximate_factor(edges: Triple, ranks: Array, order: Array) -> tuple[Triple, Array]:
    """Kyng and Sachdeva's approximate Cholesky factor: eliminating a level links its neighbours by a
    random tree whose expectation is the exact clique. The draws are fixed, so results repeat."""
    heads, tails, given = edges
    size = len(order)
    # Each edge is in the list of whichever end goes first, and an eliminated edge's place is used again.
    first, following = np.full(size, -1, np.int32), np.empty(len(heads), np.int32)
    ends, weights = np.empty(len(heads), np.int32), given.copy()
    for edge in range(len(heads)):
        a, b = ranks[heads[edge]], ranks[tails[edge]]
        following[edge], first[min(a, b)], ends[edge] = first[min(a, b)], edge, max(a, b)
    steps, shares = np.empty((2, 4 * len(heads) + size), np.int32), np.empty(4 * len(heads) + size)
    inverse_pivots, merged, tail_sums = np.zeros(size), np.zeros(size), np.zeros(size + 1)
    near, count, draw = np.empty(size, np.int32), 0, 0.5
    freed = np.empty(size, np.int32)
    for rank in range(size):
        degree, edge = 0, first[rank]
        while edge >= 0:
            near[degree], freed[degree] = ends[edge], edge
            degree += merged[ends[edge]] == 0
            merged[ends[edge]] += weights[edge]
            edge = following[edge]
        gap = degree
        while gap > 1:  # Shell's sort, the lightest first.
            gap = gap // 3 if gap > 12 else 1
            for place in range(gap, degree):
                end = near[place]
                while place >= gap and merged[near[place - gap]] > merged[end]:
                    near[place] = near[place - gap]
                    place -= gap
                near[place] = end
        tail_sums[degree] = 0.0
        for place in range(degree - 1, -1, -1):
            tail_sums[place] = tail_sums[place + 1] + merged[near[place]]
        if count + degree > len(shares):
            steps, shares = np.concatenate((steps, steps), axis=1), np.concatenate((shares, shares))
        inverse_pivots[order[rank]] = 1 / tail_sums[0] if degree else 0.0
        for place in range(degree):
            a, share = near[place], merged[near[place]] / tail_sums[0]
            steps[0, count], steps[1, count], shares[count] = order[rank], order[a], share
            merged[a], count = 0.0, count + 1
            if place + 1 < degree:
                draw = draw + 0.6180339887498949 - (draw >= 0.3819660112501051)
                low, high, drawn = place + 1, degree - 1, draw * tail_sums[place + 1]
                while low < high:
                    middle = (low + high + 1) >> 1
                    low, high = (middle, high) if tail_sums[middle] > drawn else (low, middle - 1)
                b, edge = near[low], freed[place]
                following[edge], first[min(a, b)], ends[edge] = first[min(a, b)], edge, max(a, b)
                weights[edge] = max(share * tail_sums[place + 1], 1e-300)
    return (steps[0, :count].copy(), steps[1, :count].copy(), shares[:count]), inverse_pivots
