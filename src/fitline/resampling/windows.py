"""What `window=` asks for, and where each row's window starts."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.errors import FitlineError, is_whole

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_LONGEST_YEARS = 10_000
_REMEDY = (
    f'Give a number of rows, a time such as "90d" (in {", ".join([*_SECONDS, *_MONTHS])}), or None to expand.'
)


@dataclass(frozen=True)
class Window:
    """With no length at all, it expands."""

    description: str = "expanding"
    rows: int = 0
    microseconds: int = 0
    months: int = 0

    @classmethod
    def of(cls, window: Any) -> "Window":
        if window is None:
            return cls()
        found = None
        if isinstance(window, timedelta | np.timedelta64):
            if isinstance(window, timedelta) or np.datetime_data(window.dtype)[0] not in (
                "Y",
                "M",
                "generic",
            ):
                length = window / (
                    timedelta(microseconds=1) if isinstance(window, timedelta) else np.timedelta64(1, "us")
                )
                found = cls(str(window), microseconds=round(length)) if length >= 1 else None
        elif is_whole(window) and window > 0:
            found = cls(numbers.count(int(window), "row"), rows=min(int(window), 2**62))
        elif isinstance(window, str) and (
            written := re.fullmatch(r"\s*0*([1-9][0-9]{0,11}) ?([a-z]+)\s*", window.lower())
        ):
            count, unit = int(written[1]), written[2]
            if unit in _SECONDS or unit in _MONTHS:
                found = cls(
                    f"{count}{unit}", 0, count * _SECONDS.get(unit, 0) * 10**6, count * _MONTHS.get(unit, 0)
                )
        if found is None or max(found.months / 12, found.microseconds / 3.2e13) > _LONGEST_YEARS:
            raise FitlineError(f"window cannot be {window!r:.60}. {_REMEDY}")
        return found

    @property
    def is_of_time(self) -> bool:
        return bool(self.microseconds or self.months)

    def starts(self, times: Array, follows: Array) -> Array:
        """The first place in the window that ends at each. `follows` is False between units."""
        places: Array = np.arange(len(times), dtype=np.int32 if len(times) < 2**31 else np.int64)
        one_unit = follows.all()
        firsts: Any = 0 if one_unit else np.maximum.accumulate(np.where(np.append(False, follows), 0, places))
        if not self.is_of_time:
            places -= min(self.rows or len(times), len(times)) - 1
            return np.maximum(places, firsts, out=places)
        times = times.astype("M8[us]", copy=False)
        before = self._before(times)
        if one_unit:
            return np.maximum.accumulate(np.searchsorted(times, before, "right"))
        distinct, units = np.unique(times), firsts.astype(np.int64) * (len(times) + 1)
        keys = units + np.searchsorted(distinct, times)
        return np.maximum.accumulate(
            np.searchsorted(keys, units + np.searchsorted(distinct, before, "right"))
        )

    def _before(self, times: Array) -> Array:
        """The last moment outside each window. From a month's last day, it is on a month's last day."""
        if not self.months:
            return times - np.timedelta64(self.microseconds, "us")
        days, months = times.astype("M8[D]"), times.astype("M8[M]")
        day, month = np.timedelta64(1, "D"), np.timedelta64(1, "M")
        earlier = months - self.months * month
        last_day = (earlier + month).astype("M8[D]") - day
        same_day = np.minimum(earlier.astype("M8[D]") + (days - months.astype("M8[D]")), last_day)
        return np.where((days + day).astype("M8[M]") > months, last_day, same_day) + (times - days)
