"""A table's rows in order of unit and time. Lags, Newey-West errors and rolling fits all follow it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import iadd
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Kind, is_missing, joined
from fitline.data.periods import Period, period_of
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError
from fitline.numerics.stacks import stable_order
from fitline.records import cached_property

MAX_LAGS = 10_000
_APART = MAX_LAGS + 1
_FEW_GAPS = 30


class TimeOrderError(FitlineError):
    """The rows have no one order in time."""


@dataclass(frozen=True)
class Chronology:
    """What `time=` and `panel=` said."""

    time: str | None = None
    """None for the order of the rows."""
    panel: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    """Groups, which are kept apart as units are."""
    period: Period | None = None
    """Kept if the model has lags, so that new rows are lagged by as much."""
    trusts_rows: bool = False
    """Whether the user vouched for the order of the rows."""

    @property
    def required(self) -> dict[str, Kind | None]:
        return dict.fromkeys((*self.by, *self.panel), Kind.TEXT) | ({self.time: None} if self.time else {})

    @property
    def is_row_order(self) -> bool:
        """Of one group's rows."""
        return self.time is None and not self.panel

    def __str__(self) -> str:
        within = f" within {' and '.join(self.panel)}" if self.panel else ""
        return (f"in order of {self.time}" if self.time else "in row order") + within


def whole_columns(table: Table, wanted: Wanted) -> Batch:
    def own(batch: Batch) -> list[Batch]:
        return [batch if table.in_memory else Batch(0, batch.size, {n: batch.column(n) for n in wanted})]

    return joined(table.reduce(wanted, own, iadd, table.rows if table.in_memory else None), wanted)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Arrays have an entry for each row that has a time and a unit, in order. These are its *places*."""

    table: Table
    chronology: Chronology
    rows: int
    positions: Array
    """Each place's row in the table."""
    times: Array
    follows: Array
    """For each place but the first, whether the one before it is of the same unit."""
    in_order: bool
    """Whether places and positions are the same."""

    @classmethod
    def of(cls, table: Table, chronology: Chronology, kinds: Mapping[str, Kind] = {}) -> "Timeline":
        """`kinds` says how other passes read the columns, where they do."""
        time, units = chronology.time, (*chronology.by, *chronology.panel)
        wanted = {name: kinds.get(name, Kind.TEXT) for name in units}
        if time:
            wanted[time] = kinds.get(time) or table.kind(table.resolve(time))
            check_time_kind(time, wanted[time])
        columns = whole_columns(table, wanted) if wanted or not table.rows else Batch(0, table.rows, {})
        if not wanted:
            positions = np.arange(columns.size)
            return cls(
                table, chronology, columns.size, positions, positions, np.ones(columns.size - 1, bool), True
            )
        positions, known = np.arange(columns.size), np.ones(columns.size, bool)
        for name in wanted:
            known &= ~is_missing(columns.column(name))
        times: Array = _comparable(table, time, columns.numbers(time)) if time else positions
        unit = _unit_codes(columns, units)
        if not known.all():
            positions, times, unit = positions[known], times[known], unit[known]
        follows = unit[1:] == unit[:-1]
        together = np.count_nonzero(~follows) < max(1, int(np.count_nonzero(np.bincount(unit))))
        if not together or (follows & np.less(times[1:], times[:-1])).any():
            order = _ascending(times)
            if units:
                order = order[_ascending(unit[order], "stable")]
            positions, times, unit = positions[order], times[order], unit[order]
            return cls(table, chronology, columns.size, positions, times, unit[1:] == unit[:-1], False)
        return cls(table, chronology, columns.size, positions, times, follows, len(times) == columns.size)

    def only(self, rows: Array) -> "Timeline":
        """Without the rows that this mask leaves out."""
        kept = rows[self.positions]
        units = np.append(0, np.cumsum(~self.follows))[kept]
        follows = units[1:] == units[:-1]
        return replace(
            self, positions=self.positions[kept], times=self.times[kept], follows=follows, in_order=False
        )

    @cached_property
    def places(self) -> Array:
        """Each row's place, or -1."""
        if self.in_order:
            return self.positions
        places = np.full(self.rows, -1)
        places[self.positions] = np.arange(len(self.positions))
        return places

    @cached_property
    def _moves_on(self) -> Array:
        return self.follows & (self.times[1:] != self.times[:-1])

    @cached_property
    def period(self) -> Period:
        return self.chronology.period or period_of(self.times, self._moves_on)

    @cached_property
    def _spans(self) -> Array:
        """The periods between neighbours in a unit."""
        if self.chronology.time is None:
            return np.ones(len(self.follows))
        if self.period.is_of_dates != (self.times.dtype.kind == "M"):
            was = "dates" if self.period.is_of_dates else "numbers"
            raise FitlineError(f"{self.chronology.time} held {was} in the fit. Give it as {was} here too.")
        return self.period.spans(self.times)

    @cached_property
    def is_regular(self) -> bool:
        """Whether the times are periods with gaps, and not the moments at which things happened."""
        spans = self._spans[self._moves_on]
        if not len(spans) or not (spans >= 1).all():
            return not len(spans)
        return bool(self.chronology.period or (spans == 1).mean() > 0.2 * (len(spans) > _FEW_GAPS))

    @cached_property
    def ticks(self) -> Array:
        """Ascending, by the periods that pass; irregular times are a period apart. No lag spans two units."""
        spans = np.minimum(self._spans, _APART) if self.is_regular else self._moves_on
        steps = np.where(self.follows, spans, _APART).astype(np.int64)
        return np.concatenate([np.zeros(min(1, len(self.times)), np.int64), np.cumsum(steps)])

    def check_regular(self) -> None:
        if self.is_regular:
            return
        time, remedy = self.chronology.time, "Number the periods in a column of their own"
        if self.chronology.period:
            at = int((self._moves_on & ~(self._spans >= 1)).argmax())
            raise TimeOrderError(
                f"The model's lags are periods of {self.period}, and {time} in {self._named(at + 1)} is no "
                "whole number of them after the time before it. Correct it, or leave out the row."
            )
        raise TimeOrderError(
            f"{time} moves by uneven steps, so a lag has no period. {remedy}, or sort the rows and give "
            "time=True."
        )

    def check_distinct(self, places: Array | None = None) -> None:
        """That no two of these places, or of all, are one unit at one time."""
        if self.chronology.time is None:
            return
        if places is None:
            tied = np.flatnonzero(self.follows & ~self._moves_on)
            pair = tied[:1] + np.arange(2) if len(tied) else tied
        else:
            tied = np.flatnonzero(np.diff(self.ticks[places]) == 0)
            pair = places[tied[0] : tied[0] + 2] if len(tied) else tied
        if len(pair):
            first, second = pair[np.argsort(self.positions[pair])]
            time, panel = self.chronology.time, self.chronology.panel
            remedy = "Name the column of units with panel= (--panel), or merge the rows"
            within = f" within one {' and '.join(panel)}" if panel else ""
            raise TimeOrderError(
                f"{time} is repeated{within}, in "
                f"{self._named(first)} and {self._named(second)}, so they have no order. "
                f"{'Merge the rows, or leave one out' if panel else remedy}."
            )

    def _named(self, place: int) -> str:
        return self.table.describe_row(int(self.positions[place]))

    def earlier(self, places: Array, periods: int) -> Array:
        """The place so many periods before each of these, or -1 if there is none. Times must be distinct."""
        found, wanted = np.maximum(places - periods, 0), self.ticks[places] - periods
        if len(astray := np.flatnonzero(self.ticks[found] != wanted)):
            nearest = np.searchsorted(self.ticks, wanted[astray]).clip(max=len(self.ticks) - 1)
            found[astray] = np.where(self.ticks[nearest] == wanted[astray], nearest, -1)
        return np.where(places < 0, -1, found)

    def learned(self) -> Chronology:
        return replace(self.chronology, period=self.period) if self.chronology.time else self.chronology

    def check_dates(self, kinds: Wanted, purpose: str, either_way: bool = False) -> None:
        """If rows are taken as they come, a date in the model must not show that to be wrong."""
        dates = {name: kind for name, kind in kinds.items() if kind is Kind.DATE}
        if self.chronology.time or self.chronology.trusts_rows or not dates:
            return
        columns, faults = whole_columns(self.table, dates), []
        units = np.append(0, np.cumsum(~self.follows))
        for name in dates:
            values = columns.numbers(name)[self.positions]
            known = np.flatnonzero(~np.isnat(values))
            steps = np.diff(values[known].view(np.int64)) * (np.diff(units[known]) == 0)
            if (steps >= 0).all() or (either_way and (steps <= 0).all()):
                return
            faults.append((name, known[(steps < 0).argmax() + 1]))
        name, place = faults[0]
        raise TimeOrderError(
            f"{purpose} the order of the rows, but {name} goes back in {self._named(place)}. "
            f"Give time={name!r} (--time), with panel= if there are several units; "
            "or time=True to keep the order."
        )


def _ascending(values: Array, kind: Any = None) -> Array:
    values = values.view(np.int64) if values.dtype.kind == "M" else values
    if (values[1:] >= values[:-1]).all():
        return np.arange(len(values))
    if values.dtype.kind != "f" and (span := int(values.max()) - int(least := values.min())) < 1 << 31:
        return stable_order(values.astype(np.int64) - least, span + 1)
    return np.argsort(values, kind=kind)


def check_time_kind(name: str, kind: Kind) -> None:
    if kind is Kind.TEXT:
        raise FitlineError(f"{name} is text, which has no order in time. Use a date or a number.")


def _comparable(table: Table, name: str, times: Array) -> Array:
    if times.dtype.kind == "M":
        return times
    if times.dtype.kind == "f" and (infinite := np.isinf(times)).any():
        row = table.describe_row(int(infinite.argmax()))
        raise FitlineError(f"Column {name!r} is infinite in {row}. Correct it, or make it missing.")
    return times.astype(np.float64 if times.dtype.kind == "f" else np.int64, copy=False)


def _unit_codes(columns: Batch, names: tuple[str, ...]) -> Array:
    codes: Array = np.zeros(columns.size, np.int8)
    for place, name in enumerate(names):
        column = columns.column(name)
        own = column.codes if isinstance(column, Coded) else np.unique(column, return_inverse=True)[1]
        if place:
            own = np.unique(codes.astype(np.int64) * (int(own.max()) + 2) + own, return_inverse=True)[1]
        codes = own
    return codes
