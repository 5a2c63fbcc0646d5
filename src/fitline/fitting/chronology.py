"""The options `time=` and `panel=`, and the lags of the rows to fit and of those to predict."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Batch, is_missing
from fitline.data.names import fold
from fitline.data.reading import Readings
from fitline.data.table import NoRowsError, Table, Wanted
from fitline.errors import FitlineError, FitlineWarning, listing
from fitline.formula.lags import lag_named, may_have_lags, sources, with_lag_columns
from fitline.formula.selection import Selection
from fitline.formula.syntax import parse
from fitline.formula.terms import Terms
from fitline.formula.variables import walk

if TYPE_CHECKING:
    from fitline.data.timeline import Chronology


def chronology_of(time: Any, panel: Any) -> tuple[Chronology | None, dict[str, Any]]:
    """The order that the options give, if any, and the values of those that are vectors."""
    time = None if time is False else time
    if time is None and panel is None:
        return None, {}
    vectors = {}
    # A few distinct strings are names: as a vector, they would leave no unit a second row.
    several = (
        isinstance(panel, list | tuple) and 0 < len(panel) <= 3 and len(set(map(repr, panel))) == len(panel)
    )
    units = tuple(panel) if several and all(isinstance(name, str) for name in panel) else None
    for option, value in (("time", None if time is True else time), ("panel", None if units else panel)):
        if not isinstance(value, str | None):
            if not hasattr(value, "__len__"):
                raise FitlineError(f"{option} must be a column's name or a vector, not {value!r}.")
            vectors[f"({option})"] = value
    units = units or (() if panel is None else ("(panel)",) if "(panel)" in vectors else (panel,))
    column = "(time)" if "(time)" in vectors else None if time is True else time
    if column in units:
        raise FitlineError(f"{column} is both the time and the panel. The panel is the column of units.")
    from fitline.data.timeline import Chronology

    return Chronology(column, units, trusts_rows=time is True), vectors


def lagged_for(
    formula: str, table: Table, order: Chronology | None, by: Sequence[str]
) -> tuple[Table, list[str]]:
    """The table with the formula's lags, and the columns behind any in the response, which `.` leaves out."""
    if not may_have_lags(formula):
        return table, []
    parsed = with_lag_columns(parse(formula.strip()))
    parts = (parsed.response, parsed.predictors, parsed.absorbed, parsed.endogenous, parsed.instruments)
    names = [[node.value for node in walk(part) if node.op == "name"] for part in parts if part]
    from fitline.data.timeline import Chronology
    from fitline.formula.lagged_table import with_lags

    table = with_lags(
        table, [name for own in names for name in own], replace(order or Chronology(), by=tuple(by))
    )
    return table, [source for name in names[0] if name not in table.names for source in sources(name)]


def refuse_lags_across_units(
    table: Table, order: Chronology | None, terms: Terms, clusters: Iterable[str], by: Sequence[str]
) -> None:
    """Row order would lag one unit into the next. Absorbed factors and clusters speak of a panel."""
    if order is not None or not hasattr(table, "lags"):
        return
    from fitline.formula.units import names_units

    groupings = [name for name in dict.fromkeys([*sum(terms.absorbed, ()), *clusters]) if name not in by]
    factors = dict.fromkeys(f.column for f in terms.factors if not (f.source or f.column in table.lags))
    if groupings := groupings or [name for name in factors if name not in by and names_units(table, name)]:
        raise FitlineError(
            f"The rows are grouped by {listing(groupings, 3)}, and lags in row order would run from one "
            "group into the next. Name the units with panel= (--panel) and their order with time= (--time). "
            "If the rows are one series, give time= alone, or time=True."
        )


def ordered(selection: Selection, order: Chronology | None, table: Table, kinds: Wanted) -> Selection:
    """The selection, with the order that later passes and predictions are to follow."""
    if order is None and not hasattr(table, "lags"):
        return selection
    from fitline.formula.lagged_table import LaggedTable

    if isinstance(table, LaggedTable):
        own = {name: kind for name, kind in kinds.items() if name not in table.lags}
        table.timeline.check_dates(own, "Lags follow")
        order = table.timeline.learned()
    if order is None:
        return selection
    required = {name: kind or table.kind(table.resolve(name)) for name, kind in order.required.items()}
    if order.time:
        from fitline.data.timeline import check_time_kind

        check_time_kind(order.time, required[order.time])
    return replace(selection, order=order, required={**selection.required, **required})


def lags_among(names: Iterable[str], order: Chronology | None) -> list[str]:
    """A fit with no order has none, whatever its columns are called."""
    return [name for name in names if lag_named(name)] if order else []


def as_fitted(table: Table, names: Collection[str], order: Chronology | None, readings: Readings) -> Table:
    """New rows, read as a model's were. Lags that they do not bring are taken from these rows alone."""
    lacking = [name for name in lags_among(names, order) if name not in table.names]
    used = {*names, *(source for name in lacking for source in sources(name))}
    used |= set(order.required if order and lacking else ())
    table = table.read_as({name: how for name, how in readings.items() if name in used})
    if not (order and lacking):
        return table
    present = set(map(fold, (*table.names, *table.index_names)))
    order = replace(order, by=tuple(name for name in order.by if fold(name) in present))
    needed = dict.fromkeys([*order.required, *(source for name in lacking for source in sources(name))])
    if absent := [name for name in needed if fold(name) not in present]:
        raise FitlineError(
            f"To work out {listing(lacking, 3)}, the new data needs {listing(absent)}, and the earlier rows. "
            f"Add them, or give each lag as a column named like {lacking[0]!r}."
        )
    try:
        from fitline.formula.lagged_table import with_lags

        lagged = with_lags(table, lacking, order)
    except NoRowsError:
        raise FitlineError("The new data has no rows to take lags from. Check it.") from None
    _warn_without_history(lagged, {name: lagged.kind(name) for name in lacking})
    return lagged


def _warn_without_history(table: Table, lags: Mapping[str, Any]) -> None:
    def any_complete(batch: Batch) -> bool:
        return not np.logical_or.reduce([is_missing(batch.column(name)) for name in lags]).all()

    if not any(table.map(lags, any_complete)):
        message = (
            f"No new row has the earlier rows that {listing(lags, 3)} would need, so none is predicted. "
            "Put those rows before them."
        )
        warnings.warn(message, FitlineWarning, stacklevel=1)
