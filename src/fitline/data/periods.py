"""How long a period is, judged from the gaps between times, and how many periods each gap spans."""

from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array

_DAY = 86_400_000_000
_CLOCK = {"day": _DAY, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000, "microsecond": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
UNITS = ("number", "yyyymm", "month", "week", "day", "business day", "microsecond")
# Years with fractions, such as 1949.083, are rounded to well within this share of a month.
_SLACK = 0.15


@dataclass(frozen=True)
class Period:
    unit: str
    """One of `UNITS`."""
    size: float

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:.6g}"
        named = {"month": _MONTHS, "yyyymm": _MONTHS, "microsecond": _CLOCK}.get(self.unit, {self.unit: 1})
        name = next(name for name, size in named.items() if not self.size % size)
        count = self.size / named.get(name, 1)
        return f"{count:.0f} {name}{'s' * (count != 1)}"

    @property
    def is_of_dates(self) -> bool:
        return self.unit not in ("number", "yyyymm")

    def spans(self, times: Array) -> Array:
        """The periods from each time to the next, or NaN where that is no whole number."""
        counts = _counts(times, self.unit)
        spans = np.diff(counts) / self.size
        whole = np.rint(spans)
        slack = 0.0 if float(self.size).is_integer() and _are_whole(counts) else _SLACK
        return np.where(np.abs(spans - whole) <= slack, whole, np.nan)


def _are_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(
        (np.abs(values) < 2.0**62).all() and (values == np.rint(values)).all()
    )


def _counts(times: Array, unit: str) -> Array:
    if unit in ("number", "yyyymm"):
        return times if unit == "number" else times // 100 * 12 + times % 100
    if unit == "microsecond":
        return times.astype("M8[us]").view(np.int64)
    days = _days(times)
    if unit == "business day":
        weeks, weekday = np.divmod(days + 3, 7)
        return 5 * weeks + np.minimum(weekday, 4.5 + (weekday - 5) / 4)
    if unit == "week":
        return (days + 3) // 7
    return days if unit == "day" else days.view("M8[D]").astype("M8[M]").view(np.int64)


def _days(times: Array) -> Array:
    """Midnight in a zone with summer time may fall on either side of midnight in UTC."""
    days, clock = np.divmod(times.astype("M8[us]", copy=False).view(np.int64), _DAY)
    straddles = len(clock) and clock.max() - clock.min() >= 23 * _CLOCK["hour"]
    return days + (clock >= _DAY // 2) if straddles else days


def period_of(times: Array, follows: Array) -> Period:
    """The longest period that divides every gap. `follows` marks the gaps that lie within a unit."""
    if times.dtype.kind != "M":
        return _numeric_period(times, follows)
    gaps = np.diff(_counts(times, "microsecond"))[follows]
    if not len(gaps):
        return Period("day", 1)
    days = _days(times)
    day_gaps = np.diff(days)[follows]
    if gaps.min() < 20 * _CLOCK["hour"] or not day_gaps.all():
        return Period("microsecond", _divisor(gaps))
    if day_gaps.min() >= 24:
        months = days.view("M8[D]").astype("M8[M]")
        month_gaps = np.diff(months.view(np.int64))[follows]
        starts = (
            days - first.astype("M8[D]").view(np.int64) for first in (months, months + np.timedelta64(1, "M"))
        )
        same_day = any(not np.diff(offsets)[follows].any() for offsets in starts)
        if month_gaps.all() and (same_day or (day_gaps % day_gaps.min()).any()):
            return Period("month", _divisor(month_gaps))
    size = _divisor(day_gaps)
    weekly = size == 1 and day_gaps.min() >= 3 and np.median(day_gaps) == 7  # A holiday moves a week's end.
    if weekly and np.diff(_counts(times, "week"))[follows].all():
        return Period("week", 1)
    return Period("business day" if size == 1 and ((days + 3) % 7 < 5).all() else "day", size)


def _numeric_period(times: Array, follows: Array) -> Period:
    gaps = np.diff(times)[follows]
    if not len(gaps):
        return Period("number", 1)
    if not _are_whole(times):
        return Period("number", float(gaps[gaps < 1.5 * gaps.min()].mean()))
    if times.min() > 100_000 and times.max() < 300_000 and ((times - 1) % 100 < 12).all():
        return Period("yyyymm", _divisor(np.diff(_counts(times, "yyyymm"))[follows]))
    # Across units too: one seen in odd years and another in even years have both missed every other year.
    return Period("number", _divisor(np.abs(np.diff(times))))


def _divisor(gaps: Array) -> int:
    return 1 if (gaps == 1).any() else max(1, int(np.gcd.reduce(gaps.astype(np.int64))))
