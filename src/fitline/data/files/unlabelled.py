"""Rows that arithmetic alone shows to sum others up, whatever their language. That is never proof."""

from collections import defaultdict
from itertools import product
from math import prod

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.grid import amount
from fitline.data.files.header import Plan
from fitline.data.files.totals import last_digit

MOST_ROWS, MOST_COLUMNS = 1_500_000, 6
"""The rows are held, so only so many are looked at. A spreadsheet has at most 1,048,576."""
_FOOT_ROWS, _DEEPEST = 8, 3
_BY_CHANCE = 1e-4


def may_start_with_total(plan: Plan) -> bool:
    """Whether the first row is at least the sum of the next few, and those reach it exactly or not at all."""
    if len(plan.pattern.typed) == len(plan.places) or len(plan.sample) < 5:
        return False
    for place, mark in [*zip(plan.summed, plan.decimal_marks, strict=True)][-2:]:
        first, *rest = (amount(row[place], mark) if place < len(row) else np.nan for row in plan.sample)
        sums = np.nancumsum(np.abs(rest))[1:]
        if not (sums[-1] < first or (abs(sums - first) < first / 1000).any()):
            return False
    return bool(plan.summed)


def summaries_at_foot(values: Array, known: Array) -> Array:
    """The last rows whose every number is a statistic of the rows above. `known` ones are no data either."""
    found, start = np.zeros(len(values), bool), max(4, len(values) - _FOOT_ROWS)
    body = _Statistics(values[:start][~known[:start]])
    for row in range(start, len(values)):
        value, absent = values[row], np.isnan(values[row])
        digit = np.maximum(last_digit(value), 1e-8) + 1e-12 * abs(value)
        # A row of data may be the largest too, so that counts only below a summary.
        figures = [*body.figures, *(body.extremes if found.any() else ())]
        agrees = ((abs(value - figures) <= digit / 2).any(axis=0) | absent).all()
        chance = np.where(digit < abs(value) / 20, np.fmin(1, 3 * digit / body.spread), 1).prod()
        found[row] = agrees and (chance < _BY_CHANCE or found[row - 1] or (known[row] and chance < 0.01))
        if not (known[row] or found.any()):
            body.add(value[None])
    return found


class _Statistics:
    """Of each column, without its gaps."""

    def __init__(self, rows: Array) -> None:
        self._centre, self._sums = np.nan_to_num(rows[:1]).sum(axis=0), np.zeros((3, rows.shape[1]))
        self._lowest, self._highest = np.inf, -np.inf
        self.add(rows)

    def add(self, rows: Array) -> None:
        centred = rows - self._centre
        self._sums += [
            np.isfinite(rows).sum(axis=0),
            np.nansum(centred, axis=0),
            np.nansum(centred**2, axis=0),
        ]
        count, total, squares = self._sums
        mean, scatter = self._centre + total / count, (squares - total**2 / count).clip(0)
        self.spread = spread = (scatter / (count - 1)) ** 0.5
        self.figures = [
            count,
            count * mean,
            mean,
            spread,
            spread**2,
            spread / count**0.5,
            (scatter / count) ** 0.5,
        ]
        self._lowest = low = np.fmin(self._lowest, np.fmin.reduce(rows, initial=np.inf))
        self._highest = high = np.fmax(self._highest, np.fmax.reduce(rows, initial=-np.inf))
        self.extremes = [low, high, high - low, spread / mean, 100 * spread / mean]


def group_sums(values: Array, digits: Array) -> list[int]:
    """The rows that each sum a group beside them, if such groups fill the table too neatly for chance."""
    chances: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
    # A column of years or of prices does not add up, so each is also tried alone.
    places = [list(range(len(digits))), *([place] for place in range(len(digits)) if len(digits) > 1)]
    for columns, depth in product(places, range(1, _DEEPEST + 1)):
        # One sum at the foot is left to stricter tests, since each term of a doubling series is nearly one.
        if (groups := _groups(values[:, columns], digits[columns], depth)).keys() - {len(values) - 1}:
            by_column = chances[tuple(sorted(groups))]
            by_column.update(zip(columns, np.prod(list(groups.values()), axis=0), strict=True))
            if prod(by_column.values()) < _BY_CHANCE / 10 and (len(groups) > 2 or len(by_column) > 1):
                return list(groups)
    return []


def _groups(values: Array, digits: Array, depth: int) -> dict[int, Array]:
    """Each sum's row, with the chance that it fits by luck. All stand above their groups, or all below."""
    below = _headed_groups(values[::-1], digits, depth)
    return {len(values) - 1 - row: luck for row, luck in below.items()} or _headed_groups(
        values, digits, depth
    )


def _headed_groups(values: Array, digits: Array, depth: int) -> dict[int, Array]:
    """A group that has `depth` - 1 ranks of subtotals within it adds up to `depth` times its sum."""
    groups, head = {}, 0
    while head < len(values):
        total, rows = depth * values[head], values[head + 1 :]
        size, error = _rows_that_reach(total, rows, digits)
        inner = _groups(rows[:size], digits, depth - 1) if size and depth > 1 else {}
        if not size or (depth > 1 and not inner):
            return {}
        # The last group must also end where the table does. One row equal to the next is no evidence.
        usual = abs(total) / (1 if size == len(rows) else size) * (size > 1)
        groups[head] = np.fmin(1, (2 * error + digits) / usual)
        groups |= {head + 1 + row: luck for row, luck in inner.items()}
        head += size + 1
    return groups


def _rows_that_reach(total: Array, rows: Array, digits: Array) -> tuple[int, Array]:
    """How many of the first rows add up to `total`, or 0, and how closely. Their rounding adds up too."""
    reach, absent = 32, np.isnan(total)
    while not absent.all():
        errors = abs(np.nancumsum(rows[:reach], axis=0) - total)
        drift = 2 * digits * np.arange(1, len(errors) + 1)[:, None] ** 0.5
        slack = np.minimum(drift, np.nancumsum(rows[:reach] ** 2, axis=0) ** 0.5 / 100) + 1e-11 * abs(total)
        hits = np.append(((errors <= slack) | absent).all(axis=1), reach < len(rows))
        if len(ends := np.flatnonzero(hits[:-1] & ~hits[1:])):  # Zeros that follow belong to the group.
            return int(ends[0]) + 1, errors[ends[0]]
        if reach >= len(rows):
            break
        reach *= 8
    return 0, total
