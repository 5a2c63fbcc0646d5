"""The types that Arrow's and pandas' metadata declare, and that polars does not apply by itself."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fitline.data.cleaning.levels import label_of
from fitline.errors import FitlineError
from fitline.records import record

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_NUMPY_UNITS = {"min": "m", "T": "m", "H": "h", "S": "s", "L": "ms", "U": "us", "N": "ns"}


@record
class PandasTypes:
    """What pandas says of a frame that it has saved."""

    index: Sequence[str] = ()
    categorical: Sequence[str] = ()
    counted: dict[str, Any] | None = None
    """An index that has a name but only counts, and so was saved as its start and step."""

    @classmethod
    def of(cls, text: str) -> "PandasTypes":
        """From text that starts with pandas' JSON, if it does."""
        try:
            about = json.JSONDecoder().raw_decode(text)[0]
            counted = next((i for i in about["index_columns"] if isinstance(i, dict) and i["name"]), None)
            saved = [name for name in about["index_columns"] if isinstance(name, str)]
            factors = [own["field_name"] for own in about["columns"] if own["pandas_type"] == "categorical"]
            return cls([str(counted["name"])] if counted else saved, factors, counted)
        except (ValueError, KeyError, TypeError, RecursionError):
            return cls()


def declared_levels(values: Any, from_pandas: bool) -> list[Any] | None:
    """Of a pyarrow array: its levels if it is a factor, where an empty list leaves their order open."""
    if not hasattr(values.type, "index_type"):
        return [] if from_pandas else None
    chunks = getattr(values, "chunks", [values]) if from_pandas or values.type.ordered else []
    return [level for chunk in chunks for level in chunk.dictionary.to_pylist()]


def arrow_series(name: str, values: Any, from_pandas: bool = False) -> Any:
    import polars as pl

    if str(values.type) == "month_day_nano_interval":
        return _durations(name, values.combine_chunks() if hasattr(values, "chunks") else values)
    return as_declared(pl.from_arrow(values, rechunk=False), declared_levels(values, from_pandas))


def _durations(name: str, intervals: Any) -> Any:
    """SQL's intervals, which polars does not take."""
    import polars as pl

    parts = np.frombuffer(intervals.buffers()[1] or b"", "i4,i4,i8", len(intervals), 16 * intervals.offset)
    absent = intervals.is_null().to_numpy(zero_copy_only=False)
    parts = np.where(absent, np.zeros(1, parts.dtype), parts)  # A null's bytes may hold anything.
    if parts["f0"].any():
        raise FitlineError(f"Column {name!r} counts months, which differ in length. Convert it to days.")
    spans = parts["f1"].astype("m8[D]") + parts["f2"].astype("m8[ns]").astype("m8[us]")
    return pl.Series(np.where(absent, np.timedelta64("NaT", "us"), spans))


def as_declared(series: Any, levels: Sequence[Any] | None = None) -> Any:
    """A polars Series with periods as their first moments, and as a factor if it is given `levels`."""
    if levels is None and type(series.dtype).__name__ != "Extension":
        return series
    import polars as pl

    if levels is None:
        stored, dtype = series.ext.storage(), series.dtype
        is_period = dtype.ext_name() == "pandas.period"
        return _period_starts(stored, json.loads(dtype.ext_metadata())["freq"]) if is_period else stored
    name, series, dtype = series.name, series.alias(""), series.dtype
    closed = ""
    if isinstance(dtype, pl.Extension):
        closed, series = json.loads(dtype.ext_metadata() or "{}").get("closed", ""), series.ext.storage()
    label = partial(_interval_label, closed) if closed else label_of
    if closed:
        series = pl.Series([cell and label(cell) for cell in series], dtype=pl.String)
    found = series.unique().drop_nulls()
    labels = [label_of(cell) for cell in found]
    ordered = dict.fromkeys([*map(label, levels), *sorted(filter(None, labels))])
    dtype = pl.Enum(list(filter(None, ordered))) if levels else pl.Categorical
    if series.dtype in (pl.Categorical, pl.Enum):
        series, found = series.cast(pl.String), found.cast(pl.String)
    texts = series.replace_strict(found, labels, default=None, return_dtype=pl.String)
    return texts.cast(pl.String).cast(dtype).alias(name)


def _interval_label(closed: str, ends: dict[str, Any]) -> str:
    """As pandas prints the bins of `cut`."""
    before, after = "[" if closed in ("left", "both") else "(", "]" if closed in ("right", "both") else ")"
    return f"{before}{ends['left']}, {ends['right']}{after}"


def _period_starts(ordinals: Any, frequency: str) -> Any:
    """Years stay numbers, as they are in a file of text."""
    import polars as pl

    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in ("A", "Y"):
        return ordinals + 1970
    counts = ordinals.fill_null(0).to_numpy()
    if unit == "Q":
        counts, unit = 3 * counts + _MONTHS.index(end) - 11, "M"
    elif unit == "W":
        counts, unit = 7 * counts + _WEEKDAYS.index(end) - 9, "D"
    elif unit == "B":
        counts, unit = np.busday_offset(np.datetime64("1970-01-01"), counts).astype(np.int64), "D"
    starts = counts.astype(f"M8[{_NUMPY_UNITS.get(unit, unit)}]").astype("M8[us]")
    starts[ordinals.is_null().to_numpy()] = np.datetime64("NaT", "us")
    return pl.Series(ordinals.name, starts)
