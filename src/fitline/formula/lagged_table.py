"""A table with the columns that `lag` and `diff` name. They see all its rows, whichever a fit then uses."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, Kind, is_missing
from fitline.data.reading import ColumnReading, Readings
from fitline.data.source import with_columns
from fitline.data.table import Table, Wanted
from fitline.data.timeline import Chronology, Timeline, whole_columns
from fitline.data.wrapped import WrappedTable
from fitline.errors import RowError
from fitline.formula.binding import Binder
from fitline.formula.evaluate import Evaluator
from fitline.formula.lags import Lag, lag_named, sources
from fitline.formula.variables import require_columns


def _taken(column: Column, places: Array) -> Column:
    """Missing where the place is -1."""
    if isinstance(column, Coded):
        return Coded(np.where(places < 0, -1, column.codes[places]), column.labels)
    return np.where(
        places < 0, np.array("NaT", column.dtype) if column.dtype.kind == "M" else np.nan, column[places]
    )


class LaggedTable(WrappedTable):
    """It holds the order and each lagged expression whole; and the lags too, if the table is in memory."""

    def __init__(self, table: Table, lags: Mapping[str, Lag], chronology: Chronology) -> None:
        super().__init__(table)
        self.rows, self.in_memory, self.pandas_index = table.rows, table.in_memory, table.pandas_index
        self.lags, self.index_names = lags, (*table.index_names, *lags)
        self.timeline = Timeline.of(table, chronology)
        self.timeline.check_distinct()
        self.timeline.check_regular()
        self._held: dict[tuple[Any, Kind | None], Column] = {}

    def kind(self, name: str) -> Kind:
        if (lag := self._lag(name)) is None:
            return self.inner.kind(self.inner.resolve(name))
        return Kind.NUMBER if lag.differenced or lag.of.plain is None else self.kind(lag.of.plain)

    def _lag(self, name: str) -> Lag | None:
        return None if name in self.inner.names else lag_named(name)

    def declared_levels(self, name: str) -> Sequence[str] | None:
        if (lag := self._lag(name)) is None:
            return self.inner.declared_levels(self.inner.resolve(name))
        return None if lag.differenced or lag.of.plain is None else self.declared_levels(lag.of.plain)

    def _behind(self, names: Iterable[str]) -> dict[str, Kind]:
        found = (source for name in names if name in self.lags for source in sources(name))
        return {source: self.kind(source) for source in found}

    def notes(self, names: Sequence[str]) -> list[str]:
        own = [*(name for name in names if name not in self.lags), *self._behind(names)]
        notes, timeline = self.inner.notes(list(dict.fromkeys(map(self.inner.resolve, own)))), self.timeline
        period = f"; a period is {timeline.period}" if timeline.chronology.time else ""
        return [*notes, f"Lags and differences are taken {timeline.chronology}{period}."]

    def readings(self, wanted: Wanted) -> dict[str, ColumnReading]:
        return self.inner.readings(
            self._behind(wanted) | {n: k for n, k in wanted.items() if n not in self.lags}
        )

    def read_as(self, readings: Readings) -> Table:
        return self._over(self.inner.read_as(readings))

    def extended(self, columns: Mapping[str, Any]) -> Table:
        return self._over(with_columns(self.inner, columns))

    def _over(self, inner: Table) -> Table:
        table = copy(self)
        vars(table).pop("_known_names", None)
        table.inner, table.names, table._last_sample = inner, inner.names, (None, None)
        return table

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        own = {name: kind for name, kind in wanted.items() if name not in self.lags}
        lags = {name: self._reader(name, kind) for name, kind in wanted.items() if name not in own}
        for batch in self.inner.batches(own, size):
            rows = slice(batch.start, batch.start + batch.size)
            columns = {name: batch.column(name) for name in own} | {
                name: read(rows) for name, read in lags.items()
            }
            yield Batch(batch.start, batch.size, columns)

    def _reader(self, name: str, kind: Kind) -> Callable[[slice], Column]:
        lag, places = self.lags[name], self.timeline.places
        values = self._expression(lag, kind)
        if not (self.in_memory and len(values)):
            return lambda rows: self._lagged(lag, kind, values, places[rows])
        if (name, kind) not in self._held:
            whole = self._column(name, kind)
            self._held[name, kind] = whole if self.timeline.in_order else _taken(whole, places)
        return self._held[name, kind].__getitem__

    def _lagged(self, lag: Lag, kind: Kind, values: Column, places: Array) -> Column:
        if not len(values):
            return Coded(places, ()) if kind is Kind.TEXT else np.full(len(places), np.nan)
        before = _taken(values, self.timeline.earlier(places, lag.periods))
        if isinstance(before, Coded) or isinstance(values, Coded) or not lag.differenced:
            return before
        with np.errstate(all="ignore"):
            return np.where(np.isinf(before) & ~np.isnan(values[places]), np.inf, values[places] - before)

    def _expression(self, lag: Lag, kind: Kind) -> Column:
        """What is lagged, at every place."""
        as_it_is = lag.of.plain is not None and not lag.differenced
        key = (lag.of.node, kind if as_it_is else None)
        if key not in self._held:
            if as_it_is:
                self._held[key] = self._column(str(lag.of.plain), kind)
            else:
                self._held[key] = self._computed(lag)
        return self._held[key]

    def _column(self, name: str, kind: Kind) -> Column:
        if lag := self._lag(name):
            places = np.arange(len(self.timeline.positions))
            return self._lagged(lag, kind, self._expression(lag, kind), places)
        return whole_columns(self.inner, {name: kind}).column(name)[self.timeline.positions]

    def _computed(self, lag: Lag) -> Array:
        """Infinite where it is undefined, so that a row that needs it is an error and not a gap."""
        bound = Binder(lag.text, self.kind, self.inner.has).numeric(lag.of)
        columns = {
            name: self._column(name, self.kind(name)) for name in require_columns(lag.text, bound).columns
        }
        size = len(self.timeline.positions)
        try:
            with np.errstate(all="ignore"):
                values = Evaluator(Batch(0, size, columns), {}).value(bound.node)[0]
        except RowError as error:
            raise RowError(error.template, int(self.timeline.positions[error.position])) from None
        missing = np.logical_or.reduce([is_missing(column) for column in columns.values()])
        return np.where(missing, np.nan, np.where(np.isnan(values), np.inf, values))


def with_lags(table: Table, names: Iterable[str], chronology: Chronology) -> Table:
    """The table, with those of these columns that it lacks and that are lags."""
    if isinstance(table, LaggedTable):
        names, table = [*table.lags, *names], table.inner
    lags = {name: lag for name in names if (lag := lag_named(name)) and name not in table.names}
    return LaggedTable(table, lags, chronology) if lags else table
