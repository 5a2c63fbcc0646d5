"""Least squares on sliding windows, compiled. It never subtracts a row that leaves.

A window's cross-products are a sum backwards from a *pivot* row plus a sum forwards from it, both about
that row, which lies in every window that uses it. So no row outside a window touches its arithmetic.
Eight windows are then solved at once, one in each lane.
"""

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.compiled import LANES, deferred, kernel

gather, lesser, load, load_one, multiply_add, root, splat, store, store_one = deferred(
    "fitline.numerics.lanes", "gather lesser load load_one multiply_add root splat store store_one"
)

_LANE = 8 * LANES
"""Bytes."""
_RUN = 256
# Magnifications of rounding error that still leave eleven digits: in the inverse, and in the residuals.
_MOST_INFLATION, _MOST_CANCELLATION = 3e4, 2e5


@kernel(inline="always")
def _add_row(source: int, target: int, row: int, origin: int, weight: float, columns: int) -> None:
    """Sums hold the lower triangle, a line at a time, each padded to whole lanes."""
    at = 0
    for i in range(columns):
        factor = splat(weight * (load_one(row + 8 * i, np.float64) - load_one(origin + 8 * i, np.float64)))
        for j in range(0, 8 * i + 1, _LANE):
            store(target + at, multiply_add(factor, load(row + j) - load(origin + j), load(source + at)))
            at += _LANE


@kernel
def _solve(
    sums: int,
    size: int,
    origins: int,
    width: int,
    columns: int,
    centred: bool,
    counts: int,
    scratch: int,
    out: int,
    stride: int,
    doubt: int,
) -> None:
    """Sweeps the response's line of eight windows' sums into coefficients, and the rest into an inverse."""
    k, zero, one = columns - 1, splat(0.0), splat(1.0)
    raw, pivotal, a = scratch, scratch + columns * _LANE, scratch + 2 * columns * _LANE
    at, source, least = a, sums, one
    for i in range(columns):
        for j in range(i + 1):
            store(at, gather(source + 8 * j, size))
            at += _LANE
        store(raw + i * _LANE, load(at - _LANE))
        source += (i // LANES + 1) * _LANE
    last, explained = a + k * (k + 1) // 2 * _LANE, zero
    for p in range(k):
        own = a + p * (p + 1) // 2 * _LANE
        for i in range(columns):
            store(
                pivotal + i * _LANE, load(own + i * _LANE if i <= p else a + (i * (i + 1) // 2 + p) * _LANE)
            )
        inverse, at = one / load(own + p * _LANE), a
        for i in range(columns):
            scaled = load(pivotal + i * _LANE) * inverse
            if i == p:
                for j in range(i):
                    store(at + j * _LANE, load(pivotal + j * _LANE) * inverse)
                store(at + i * _LANE, zero - inverse)
            else:
                negative = zero - scaled
                for j in range(i + 1):
                    store(
                        at + j * _LANE,
                        multiply_add(negative, load(pivotal + j * _LANE), load(at + j * _LANE)),
                    )
                if i > p:
                    store(at + p * _LANE, scaled)
            at += (i + 1) * _LANE
        if p or not centred:
            explained = multiply_add(load(last + p * _LANE), load(pivotal + k * _LANE), explained)

    squares, cancelled, trouble = load(last + k * _LANE), load(raw + k * _LANE), zero
    sigma = root(squares / (load(counts) - float(k)))
    for i in range(k):
        coef, unit, length = (
            load(last + i * _LANE),
            zero - load(a + i * (i + 3) // 2 * _LANE),
            load(raw + i * _LANE),
        )
        store(out + i * stride, coef)
        store(out + (k + i) * stride, sigma * root(unit))
        inflation = length * unit * (1 / _MOST_INFLATION)
        trouble, cancelled = (
            multiply_add(inflation, inflation, trouble),
            multiply_add(coef * length, coef, cancelled),
        )
        least = lesser(least, length)
    if centred:
        # The intercept is the line's value at zero, which lies at minus the origin.
        intercept, unit, at = gather(origins + 8 * k, width), zero, a
        for i in range(k):
            place = zero - gather(origins + 8 * i, width) if i else one
            store(pivotal + i * _LANE, place)
            intercept, line = multiply_add(place, load(last + i * _LANE), intercept), zero
            for j in range(i):
                line = multiply_add(load(pivotal + j * _LANE), load(at + j * _LANE), line)
            unit = unit - place * multiply_add(place, load(at + i * _LANE), line + line)
            at += (i + 1) * _LANE
        store(out, intercept)
        store(out + k * stride, sigma * root(unit))
    store(out + 2 * k * stride, sigma)
    store(out + (2 * k + 1) * stride, explained / (explained + squares))
    cancelled = cancelled / squares * (1 / _MOST_CANCELLATION)
    store(doubt, multiply_add(cancelled, cancelled, trouble))
    store(doubt + _LANE, least)


def solve_windows(
    rows: Array,
    weights: Array,
    columns: int,
    centred: bool,
    starts: Array,
    stops: Array,
    counts: Array,
    out: Array,
    first: int,
) -> Array:
    """Fills `out` from its column `first`, and returns which windows need more bits than float64 has.

    `rows` has a spare row, and is padded to whole lanes, as are `counts` and the lines of `out`. `weights`
    may be empty. `starts` never falls, and `stops` rises by at most one.
    """
    size = sum((i // LANES + 1) * _LANE for i in range(columns))
    run = max(32, min(_RUN, (1 << 18) // size))
    marks = int((stops - starts).max()) // run + 2
    # Made here, since compiled code frees an array that it uses only by address.
    room = np.zeros(
        (size * (run + marks + LANES + 5) + (LANES + 1) * rows.strides[0] + (columns + 3) ** 2 * _LANE) // 8
    )
    return _slide(
        rows, weights, columns, centred, starts, stops, counts, out, first, room, (size, run, marks)
    )


@kernel
def _slide(
    rows: Array,
    weights: Array,
    columns: int,
    centred: bool,
    starts: Array,
    stops: Array,
    counts: Array,
    out: Array,
    first: int,
    room: Array,
    layout: tuple[int, int, int],
) -> Array:
    width, (size, run, marks) = rows.strides[0], layout
    windows, weighted, data = len(starts), len(weights) > 0, np.int64(rows.ctypes.data)
    nothing = (np.int64(room.ctypes.data) + _LANE - 1) // _LANE * _LANE
    ahead, carried, sums = nothing + size, nothing + 2 * size, nothing + 3 * size
    behind = sums + LANES * size
    marked = behind + (run + 1) * size
    origin = marked + marks * size
    origins = origin + width
    doubt = origins + LANES * width
    doubtful = np.zeros(windows + LANES, np.bool_)
    pivot, added, upper = -1, 0, 0

    for window in range(windows):
        start, stop, lane = starts[window], stops[window], window % LANES
        if start > pivot:
            pivot = added = max(start, stop - 1)
            for j in range(0, width, _LANE):
                store(origin + j, load(data + pivot * width + j) if centred else splat(0.0))
            store_one(origin, 0.0)  # The constant stays 1.
            for j in range(0, 2 * size, _LANE):
                store(ahead + j, splat(0.0))
            # Only every run's sum back from the pivot is kept, so a long window takes little room.
            for mark in range(1, (pivot - start - 1) // run + 1):
                target = marked + mark * size
                for row in range(pivot - mark * run, pivot - (mark - 1) * run):
                    source = nothing if row == pivot - mark * run else target
                    _add_row(
                        source, target, data + row * width, origin, weights[row] if weighted else 1.0, columns
                    )
                for j in range(0, size, _LANE):
                    store(target + j, load(target + j) + load(target - size + j))
            upper = -1
        if start > upper:
            mark = max(0, pivot - start - 1) // run
            upper = pivot - mark * run
            for j in range(0, size, _LANE):
                store(behind + j, load(marked + mark * size + j))
            for row in range(upper - 1, start - 1, -1):
                target = behind + (upper - row) * size
                _add_row(
                    target - size,
                    target,
                    data + row * width,
                    origin,
                    weights[row] if weighted else 1.0,
                    columns,
                )
        if added < stop:
            _add_row(ahead, ahead, data + added * width, origin, weights[added] if weighted else 1.0, columns)
            added += 1
            if (added - pivot) % _RUN == 0:  # Short sums, added up, round less than one long sum.
                for j in range(0, size, _LANE):
                    store(carried + j, load(carried + j) + load(ahead + j))
                    store(ahead + j, splat(0.0))
        source, target = behind + (upper - start) * size, sums + lane * size
        for j in range(0, size, _LANE):
            store(target + j, load(source + j) + load(ahead + j) + load(carried + j))
        for j in range(0, width, _LANE):
            store(origins + lane * width + j, load(origin + j))
        if lane == LANES - 1 or window == windows - 1:
            at = window - lane
            counted, target = (
                np.int64(counts.ctypes.data) + 8 * at,
                np.int64(out.ctypes.data) + 8 * (first + at),
            )
            _solve(
                sums,
                size,
                origins,
                width,
                columns,
                centred,
                counted,
                doubt + 2 * _LANE,
                target,
                out.strides[0],
                doubt,
            )
            for j in range(LANES):
                # A column that never moves has made the window NaN already, and more bits cannot help.
                moves = load_one(doubt + _LANE + 8 * j, np.float64) != 0
                doubtful[at + j] = moves and not load_one(doubt + 8 * j, np.float64) < 1
    return doubtful[:windows]
