"""Rows that arithmetic alone shows to sum others up, whatever their language. That is never proof."""

from collections import defaultdict
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.grid import amount
from fitline.data.files.header import Plan
from fitline.data.files.totals import last_digit

MOST_ROWS, MOST_COLUMNS = 1_500_000, 6
"""The rows are held, so only so many are looked at. A spreadsheet has at most 1,048,576."""
_FOOT_ROWS, _DEEPEST, _MOST_COPIES = 8, 3, 100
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
    body, only_means = _Statistics(values[:start][~known[:start]]), True
    for row in range(start, len(values)):
        value, absent = values[row], np.isnan(values[row])
        digit = np.maximum(last_digit(value), 1e-8) + 1e-12 * abs(value)
        # A row of data may be the largest too, so that counts only below a summary.
        figures = [*body.figures, *(body.extremes if found.any() else ())]
        agrees = ((abs(value - figures) <= digit / 2).any(axis=0) | absent).all()
        chance = np.where(digit < abs(value) / 20, np.fmin(1, 3 * digit / body.spread), 1).prod()
        found[row] = agrees and (
            chance < _BY_CHANCE or found[row - 1] or (known[row - 1 : row + 1].any() and chance < 0.002)
        )
        only_means &= not found[row] or ((abs(value - body.mean) <= digit / 2) | absent).all()
        if not (known[row] or found.any()):
            body.add(value[None])
    # Means alone may be a row whose gaps were filled, and lie on the line in any case.
    return found & (not only_means)


class _Statistics:
    """Of each column, without its gaps."""

    def __init__(self, rows: Array) -> None:
        self._centre, self._sums = np.nan_to_num(rows[:1]).sum(axis=0), np.zeros((3, rows.shape[1]))
        self._lowest, self._highest = np.inf, -np.inf
        self.add(rows)

    def add(self, rows: Array) -> None:
        centred = rows - self._centre
        self._sums += [np.nansum(power, axis=0) for power in (np.isfinite(rows), centred, centred**2)]
        count, total, squares = self._sums
        self.mean = mean = self._centre + total / count
        scatter = (squares - total**2 / count).clip(0)
        self.spread = spread = (scatter / (count - 1)) ** 0.5
        spreads = [spread, spread**2, spread / count**0.5, (scatter / count) ** 0.5]
        self.figures = [count, count * mean, mean, *spreads]
        self._lowest = low = np.fmin(self._lowest, np.fmin.reduce(rows, initial=np.inf))
        self._highest = high = np.fmax(self._highest, np.fmax.reduce(rows, initial=-np.inf))
        self.extremes = [low, high, high - low, spread / mean, 100 * spread / mean]


def group_sums(values: Array, digits: Array) -> list[int]:
    """The rows that each sum a group beside them, if such groups fill the table too neatly for chance."""
    whole, count = _Running.of(values, digits), len(digits)
    chances: dict[tuple[int, ...], dict[int, float]] = defaultdict(dict)
    # A column of years or of prices does not add up, so each is also tried alone.
    alone = [(whole.columns(slice(place, place + 1)), [place]) for place in range(count) if count > 1]
    tries = [(whole._replace(drift=0 * digits), range(count)), (whole, range(count)), *alone]
    for (running, places), depth in product(tries, range(1, _DEEPEST + 1)):
        # One sum at the foot is left to stricter tests, since each term of a doubling series is nearly one.
        if (groups := running.groups(depth)).keys() - {len(values) - 1}:
            by_column = chances[tuple(sorted(groups))]
            by_column.update(zip(places, np.prod(list(groups.values()), axis=0), strict=True))
            if prod(by_column.values()) < _BY_CHANCE / 10 and (
                len(by_column) > 1 or 2 < len(groups) < len(values) / 3
            ):
                return list(groups)
    return []


class _Running(NamedTuple):
    """Some rows, with the running sums of their columns. Each array has the columns first."""

    values: Array
    sums: Array
    """Of the rows before each, and of all."""
    digits: Array
    drift: Array
    """How far the rounding of one row may move a sum."""
    rising: Array
    sign: int = 1
    """-1 if the rows are in reverse, so that the sums fall."""

    @classmethod
    def of(cls, values: Array, digits: Array) -> "_Running":
        sums = np.pad(np.where(np.isnan(values.T), 0, values.T), [(0, 0), (1, 0)])
        usual, rising = np.sqrt(np.einsum("ij,ij->i", sums, sums) / sums.shape[1]), sums.min(axis=1) >= 0
        return cls(values.T, sums.cumsum(axis=1), digits, np.minimum(2 * digits, usual / 100), rising)

    def columns(self, which: slice) -> "_Running":
        return self._replace(**{name: getattr(self, name)[which] for name in self._fields[:-1]})

    def groups(self, depth: int) -> dict[int, Array]:
        """Each sum's row, with the chance that it fits by luck. All are above their groups, or all below."""
        backwards = self._replace(values=self.values[:, ::-1], sums=self.sums[:, ::-1], sign=-self.sign)
        upwards, last = backwards._headed_groups(depth), self.values.shape[1] - 1
        return {last - row: luck for row, luck in upwards.items()} or self._headed_groups(depth)

    def _headed_groups(self, depth: int) -> dict[int, Array]:
        """A group that has `depth` - 1 ranks of subtotals within it adds up to `depth` times its sum."""
        groups, start, count = dict[int, Array](), 1, self.values.shape[1]
        seen, copies = set[bytes](), 0
        while start <= count:
            total = depth * self.values[:, start - 1]
            size, error = self._rows_that_reach(total, start)
            stop = start + size
            inside = self._replace(values=self.values[:, start:stop], sums=self.sums[:, start : stop + 1])
            # Copies are no evidence: every row repeated, or a design such as 10, 20, 30 run again.
            opening = self.values[:, start - 1 : min(stop, start + 3)].tobytes()
            is_copy = opening in seen or stop == (depth + 1) * (copies + 1)
            copies = copies + 1 if is_copy else 0
            if not size or copies == _MOST_COPIES or (depth > 1 and not (inner := inside.groups(depth - 1))):
                return {}
            # The last group must also end where the table does. One number equal to another is no evidence.
            telling = ((abs(inside.values) > 0).sum(axis=1) > depth) & (opening not in seen)
            usual = abs(total) / (1 if stop == count else size) * telling
            seen.add(opening)
            groups[start - 1] = np.fmin(1, (2 * error + self.digits) / usual)
            groups |= {start + row: luck for row, luck in inner.items()} if depth > 1 else {}
            start = stop + 1
        return groups

    def _rows_that_reach(self, total: Array, start: int) -> tuple[int, Array]:
        """How many rows from `start` add up to `total`, or 0, and how closely."""
        given, left, reach = np.flatnonzero(~np.isnan(total)), self.values.shape[1] - start, 32
        noise = 1e-11 * abs(total) + 1e-13 * abs(self.sums[:, start])
        while len(given):
            sizes = np.arange(1, min(reach, left) + 1)
            for place in given:
                reached = self.sign * (self.sums[place, start + sizes] - self.sums[place, start])
                sizes = sizes[abs(reached - total[place]) <= self.drift[place] * sizes**0.5 + noise[place]]
            # Zeros that follow belong to the group.
            ends = sizes[np.diff(sizes, append=left + 2 if reach >= left else reach + 1) > 1]
            size = int(ends[0]) if len(ends) else min(reach, left)
            error = self.sign * (self.sums[:, start + size] - self.sums[:, start]) - total
            if len(ends) or reach >= left or (self.rising & (error > abs(total))).any():
                return size * bool(len(ends)), abs(error)
            reach *= 8
        return 0, total
