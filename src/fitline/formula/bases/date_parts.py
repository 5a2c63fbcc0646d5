"""year, quarter, month, weekday and hour of a date. On their own, all but the year are factors."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fitline.formula.basis import Basis, State
from fitline.formula.operand import Operand

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def _floor(x: Any) -> Operand:
    return np.floor(x)  # type: ignore[no-any-return]


def _year_and_month(days: Operand) -> tuple[Operand, Operand]:
    """Years are counted from March, which puts the leap day last. All the numbers are whole, and so exact."""
    since = 4 * (_floor(days) + 719_468) + 3
    century = _floor(since / 146_097)
    within = 4 * _floor((since - 146_097 * century) / 4) + 3
    year = _floor(within / 1461)
    month = _floor((5 * _floor((within - 1461 * year) / 4) + 2) / 153)
    next_year = _floor(month / 10)
    return 100 * century + year + next_year, month + 3 - 12 * next_year


class DatePart(Basis):
    labels: ClassVar[Sequence[str]] = ()
    first: ClassVar[int] = 1
    """The number of the first label."""

    def levels(self, state: State) -> dict[float, str]:
        return dict(enumerate(self.labels, self.first))

    @property
    def is_factor(self) -> bool:
        return bool(self.labels)

    def number(self, label: str) -> float:
        """Of a label, as in `month(date) == "Dec"`."""
        return next((n for n, own in self.levels({}).items() if own.lower() == label.lower()), None) or float(
            label
        )


class YearPart(DatePart):
    name = "year"

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        return [_year_and_month(x)[0]]


class QuarterPart(DatePart):
    name = "quarter"
    labels = ("Q1", "Q2", "Q3", "Q4")

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        return [_floor((_year_and_month(x)[1] + 2) / 3)]


class MonthPart(DatePart):
    name = "month"
    other_spellings = ("months",)
    labels = _MONTHS

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        return [_year_and_month(x)[1]]


class WeekdayPart(DatePart):
    name = "weekday"
    other_spellings = ("wday", "weekdays", "dayofweek")
    labels = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        since_monday = _floor(x) + 3
        return [since_monday - 7 * _floor(since_monday / 7) + 1]


class HourPart(DatePart):
    name = "hour"
    labels = tuple(map(str, range(24)))
    first = 0

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        # A count of days holds a whole hour only to rounding, which may fall just short of it.
        hours = _floor((x - _floor(x)) * 24 + 1e-8)
        return [hours - _floor(hours / 24)]
