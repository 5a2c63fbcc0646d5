"""Dates as people write them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_DIGITS = re.compile(r"\d\d")
_CLOCK = re.compile(
    r"(?:,? |t|, at | at )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)?"
    r"(?:([-+])(\d\d):?(\d\d)?)?$"
)
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_CALENDAR = re.compile(rf"{_PART}(?:[-/]|[.,]? |\.){_PART}(?:(?:[-/]|[.,]? |\.){_PART})?", re.ASCII)
COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[- /](\d{4})")
_REWRITTEN = {
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)": r"\1-\2-\3t\4:\5:\6",
    r"^(\d\d)([a-z]{3})(\d{4}):?": r"\1 \2 \3 ",  # Stata and SAS
    r"^(\d{4})(?:m|[-/ ](?=[a-z]))(\d\d|[a-z]{3,9})$": r"\1-\2-1",
    r"^(\d\d?)/(\d{4})$": r"\2-\1-1",
    r"^(\d{4}) ?[年년:.] ?(\d\d?) ?[月월:.] ?(\d\d?)[日일.]?(?= |$)": r"\1-\2-\3",
    r"^([a-z]{3} \d\d?) (\d\d:\d\d:\d\d) (\d{4})$": r"\1 \3 \2",  # C's ctime
    r"gmt([-+])(\d)$": r"\g<1>0\2",
}
"""Other ways of writing a date, each with the usual one."""


def moment(value: date) -> datetime:
    """A date or time as a time without a zone: UTC, if it had one."""
    if not isinstance(value, datetime):
        return datetime.combine(value, time())
    return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value


@cache
def _rewritings() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), usual) for pattern, usual in _REWRITTEN.items()]


@lru_cache(maxsize=8192)
def date_readings(text: str) -> dict[str, datetime]:
    """What a cell means under each order of day, month and year; under "" if it needs none."""
    if not 6 <= len(text) <= 60 or not _DIGITS.search(text):
        return {}
    if compact := COMPACT_DATE.fullmatch(text):
        text = "-".join(compact.groups())
    text = " ".join(text.lower().split())
    for pattern, usual in _rewritings():
        text = " ".join(pattern.sub(usual, text).split()) if pattern.search(text) else text
    if quarter := _QUARTER.fullmatch(text):
        text = f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3]) - 2}-1"
    clock = _CLOCK.search(text)
    calendar = _CALENDAR.fullmatch(text[: clock.start()] if clock else text)
    if not calendar:
        return {}
    readings = {}
    for order, (year, month, day) in _arrangements(*calendar.groups("")).items():
        try:
            if len(year) in (2, 4) and len(day) <= 2:
                midnight = datetime(_full_year(year), _MONTHS.get(month) or int(month), int(day))
                readings[order] = midnight + _time_of_day(*clock.groups("")) if clock else midnight
        except (ValueError, OverflowError):
            continue
    return readings


def _arrangements(first: str, second: str, third: str) -> dict[str, tuple[str, str, str]]:
    if not third:
        if re.fullmatch(r"(1[89]|2[01])\d\d-\d\d", f"{first}-{second}"):
            return {"": (first, second, "1")}
        return {"": (second, first, "1")} if first in _MONTHS and len(second) == 4 else {}
    if first in _MONTHS:
        return {"": (third, first, second)}
    if len(first) == 4:
        return {"": (first, second, third)}
    if second in _MONTHS:
        day_first = (third, second, first)
        return {"": day_first} if len(third) == 4 else {"dmy": day_first, "ymd": (first, second, third)}
    return {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}


def _full_year(year: str) -> int:
    return int(year) if len(year) == 4 else int(year) + (2000 if int(year) < 69 else 1900)


def _time_of_day(
    hour: str, minute: str, second: str, half: str, sign: str, zone_hours: str, zone_minutes: str
) -> timedelta:
    seconds = float(second.replace(",", ".") or 0)
    if int(hour) > (12 if half else 24) or int(minute) > 59 or seconds >= 61:
        raise ValueError("not a time of day")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    zone = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    return timedelta(hours=hours, minutes=int(minute), seconds=seconds) + (zone if sign == "-" else -zone)
