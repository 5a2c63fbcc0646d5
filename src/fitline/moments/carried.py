"""Carrying moments over to a design that has more levels, or other centres and scales."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from fitline.data.batch import Array
from fitline.formula.design import Design
from fitline.formula.relearn import old_slots, recentred_slots
from fitline.formula.symbolic import combination
from fitline.moments.moments import Moments, Origin, relative_error

_PRECISION = 3
"""Enough bits that changing the columns adds no error worth counting."""


def carried(moments: Moments, old: Design, new: Design, settled: bool) -> Moments:
    """What summarising the same rows under `new` would have given.

    `settled` says that the rows determined every coefficient and left a residual. The sums' errors are then
    small beside every combination of the columns, in any basis, which errors by slot cannot express: after
    a change that cancels, it would drown a real residual. The caller carries the old fit's error instead.
    """
    if changes := recentred_slots(old, new):
        moments = _recentred(moments, changes, old.terms.intercept)
        if settled:
            moments = replace(moments, product_error=relative_error(_PRECISION) ** 0.5 * moments.lengths)
            moments = replace(moments, column_error=np.zeros(moments.size))
    if old.levels == new.levels and not changes:
        return moments
    return _rearranged(moments, old_slots(old, new), max(new.cell_blocks.values(), default=new.slot_count))


def _rearranged(moments: Moments, sources: Array, core: int) -> Moments:
    """Slot j becomes what slot `sources[j]` was, or empty for -1. Those from `core` on are diagonal."""
    words, old_core = len(moments.products), moments.core
    inner = np.flatnonzero((sources >= 0) & (sources < old_core))
    outer = np.flatnonzero(sources >= old_core)
    known = np.flatnonzero(sources >= 0)
    products = np.zeros((words, core, len(sources)))
    rows = inner[inner < core]
    products[:, rows[:, None], known] = moments.products[:, sources[rows, None], sources[known]]
    rows = outer[outer < core]
    products[:, rows[:, None], inner] = moments.products[:, sources[inner], sources[rows, None]]
    squares = np.zeros((words, len(sources)))
    squares[:, inner] = moments.products[:, sources[inner], sources[inner]]
    squares[: len(moments.diagonal), outer] = moments.diagonal[:words, sources[outer] - old_core]
    products[:, rows, rows] = squares[:, rows]
    product_error, column_error, rounding = (
        np.append(values, 0.0)[sources]
        for values in (moments.product_error, moments.column_error, moments.rounding)
    )
    return replace(
        moments,
        products=products,
        diagonal=squares[:, core:],
        product_error=product_error,
        column_error=column_error,
        rounding=rounding,
    )


def _recentred(moments: Moments, changes: Mapping[int, Mapping[int, Fraction]], shifted: bool) -> Moments:
    """`changes` are between the columns as given, while the moments are about an origin, which moves too."""
    response, origin = moments.response, moments.origin
    count = 1 + max(response, *(slot for change in changes.values() for slot in change))
    if count > moments.core:
        moments = _rearranged(moments, np.arange(moments.size), moments.size)

    def as_given(slot: int) -> dict[int, Fraction]:
        if not 0 < slot <= response:
            return {slot: Fraction(1)}
        pilot = dict(enumerate(map(Fraction, origin.pilot.tolist()))) if slot == response else {}
        return combination([(1, {slot: Fraction(1), 0: Fraction(origin.shift[slot])}), (1, pilot)])

    change = np.zeros((3, count, count))
    change[0] = np.eye(count)
    shift = origin.shift.copy()
    for slot in {*changes, response}:
        column = combination((factor, as_given(k)) for k, factor in changes.get(slot, {slot: 1}).items())
        if slot <= response and shifted:
            shift[slot] = float(column.get(0, 0))
            column[0] = column.get(0, Fraction(0)) - Fraction(shift[slot])
        change[0, slot, slot] = 0.0
        for source, factor in column.items():
            for word in change:
                word[source, slot] = float(factor)
                factor -= Fraction(word[source, slot])
    moved = replace(moments, precision=max(moments.precision, _PRECISION)).combined(change)
    return replace(moved, origin=Origin(shift, np.zeros(len(shift))))
