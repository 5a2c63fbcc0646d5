"""One column as NumPy, pandas or polars holds it, behind one face."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.forks import check_polars

DAY = np.timedelta64(1, "D")
BULK_CELLS = 2000
"""With more cells of text than this, polars is faster than Python."""


class Distinct(NamedTuple):
    """A column's distinct cells, of any type, and each row's index into them (-1 for none)."""

    codes: Array
    cells: Sequence[Any]


class WholeCells(Sequence[int]):
    """Distinct cells that are whole numbers, ascending."""

    def __init__(self, values: Array) -> None:
        self.values = values.astype(np.int64, copy=False)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, place: Any) -> Any:
        return self.values[place].tolist()

    def __iter__(self) -> Iterator[int]:
        return iter(self.values.tolist())


class Stored(ABC):
    """A column before any rule of reading is applied."""

    kind: Kind | None = None
    """What its type says it holds, or None if only the cells can tell."""
    levels: Sequence[Any] | None = None
    is_duration = False
    zone: str | None = None
    fault = ""
    """What it holds, if that can be no part of a model."""
    text: Any = None
    """The cells as a polars Series of strings, if they can be had so."""
    parsed: tuple[str, Array] | None = None
    """A decimal mark, and the numbers that its text is with that mark."""
    _distinct: Distinct | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: slice | Array) -> Array:
        """These rows as an array: a view where that can be had."""

    @abstractmethod
    def _factorise(self) -> Distinct: ...

    @property
    def distinct(self) -> Distinct:
        if self._distinct is None:
            codes, cells = self._factorise()
            self._distinct = Distinct(codes.astype(code_type(len(cells)), copy=False), cells)
        return self._distinct

    def has_values(self) -> bool:
        """An empty column has no telling type."""
        if self.kind in (Kind.NUMBER, Kind.DATE):
            return not np.isnan(self[:]).all()
        codes, cells = self.distinct
        return bool((codes >= 0).any()) and any(cell is not None for cell in cells)

    def _take_kind(self, dtype: Any) -> None:
        self.kind = _KINDS.get(dtype.kind)
        if dtype.kind in "mcV":
            self.is_duration = dtype.kind == "m"
            self.fault = {"c": "complex numbers", "V": "records"}.get(dtype.kind, "")


_KINDS = {**dict.fromkeys("fium", Kind.NUMBER), "M": Kind.DATE, "b": Kind.TEXT}


def code_type(count: int) -> type:
    return np.int8 if count < 2**7 else np.int16 if count < 2**15 else np.int32


def factorise(cells: Sequence[Any]) -> Distinct:
    try:
        distinct = list(dict.fromkeys(cells))
    except TypeError:
        return factorise(
            [str(cell) if isinstance(cell, list | dict | set | np.ndarray) else cell for cell in cells]
        )
    places = dict(zip(distinct, range(len(distinct)), strict=True))
    return Distinct(np.fromiter(map(places.__getitem__, cells), np.int32, len(cells)), distinct)


def _factorise_numbers(values: Array) -> Distinct:
    if values.dtype.kind in "iu" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 4 * len(values) and high < 2**63:
            offsets = np.subtract(values, low, dtype=np.intp) if low else values
            present = np.zeros(high - low + 1, bool)
            present[offsets] = True
            cells = np.flatnonzero(present) + low
            if len(cells) < len(present):
                offsets = (present.cumsum() - 1).astype(code_type(len(cells))).take(offsets)
            return Distinct(offsets, WholeCells(cells))
        if high < 2**63:
            cells, codes = np.unique(values, return_inverse=True)
            return Distinct(codes, WholeCells(cells))
    elif values.dtype == np.float64 and len(values) > BULK_CELLS:  # IDs become floats once there is a gap.
        given = values[filled := ~np.isnan(values)]
        if len(given) and np.abs(given).max() < 2**53 and ((whole := given.astype(np.int64)) == given).all():
            codes = np.full(len(values), -1, np.int32)
            codes[filled], found = _factorise_numbers(whole)
            return Distinct(codes, found)
    cells, codes = np.unique(values, return_inverse=True)
    return Distinct(codes, list(cells))


class NumpyColumn(Stored):
    def __init__(self, values: Array) -> None:
        self._values = values
        self._take_kind(values.dtype)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, rows: slice | Array) -> Array:
        values = self._values[rows]
        if self.is_duration:
            values = values / DAY
        if hasattr(values, "mask"):
            blank: Any = {Kind.NUMBER: np.nan, Kind.DATE: np.datetime64("NaT", "D")}.get(self.kind)  # type: ignore[arg-type]
            return np.where(values.mask, blank, values.data)
        return values

    def _factorise(self) -> Distinct:
        values = self[:]
        if values.dtype == bool:
            return Distinct(values.astype(np.int8), [False, True])
        return _factorise_numbers(values) if values.dtype.kind in "fiuM" else factorise(values.tolist())


class PandasColumn(Stored):
    """An extension array, or an array of objects, which pandas factorises fastest."""

    def __init__(self, values: Any) -> None:
        self._values = values
        self._take_kind(values.dtype)
        if zone := getattr(getattr(values.dtype, "pyarrow_dtype", values.dtype), "tz", None):
            self.zone = str(zone)
        if values.dtype.name == "category":
            self.kind, self.levels = Kind.TEXT, values.categories.tolist()
        elif values.dtype.name.startswith("period[") and values.freqstr[0] not in "AY":
            self.kind, self._values = Kind.DATE, values.to_timestamp()

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, rows: slice | Array) -> Array:
        values = self._values[rows]
        if self.is_duration:
            return values.to_numpy("m8[ns]", na_value=np.timedelta64("NaT", "ns")) / DAY
        if self.kind is Kind.DATE:
            import pandas as pd

            return pd.to_datetime(values, utc=True).tz_localize(None).to_numpy()
        if self.kind is Kind.NUMBER:
            dtype = values.dtype.numpy_dtype if hasattr(values.dtype, "numpy_dtype") else float
            return values.to_numpy(dtype if values.dtype.kind == "f" else float, na_value=np.nan)
        return np.asarray(values, dtype=object)

    def _factorise(self) -> Distinct:
        import pandas as pd

        if self.levels is not None:
            return Distinct(self._values.codes, self.levels)
        if self.kind is Kind.DATE or self.is_duration:
            return _factorise_numbers(self[:])
        try:
            codes, cells = pd.factorize(self._values)
        except (TypeError, NotImplementedError):
            return factorise(self[:].tolist())
        return Distinct(codes, list(cells) if self.kind else cells.tolist())


def pandas_values(values: Any) -> Stored:
    if type(values).__name__ in ("NumpyExtensionArray", "SparseArray"):
        values = np.asarray(values)
    plain = isinstance(values, np.ndarray) and values.dtype != object
    return NumpyColumn(values) if plain else PandasColumn(values)


class PolarsColumn(Stored):
    def __init__(self, series: Any) -> None:
        # polars' own methods take a name such as * or ^a$ for a pattern.
        self.series = series = series.alias("") if series.name.startswith(("*", "^")) else series
        dtype = series.dtype
        self._type = name = type(dtype).__name__
        if dtype.is_numeric() or name == "Duration":
            self.kind, self.is_duration = Kind.NUMBER, name == "Duration"
        elif name in ("Date", "Datetime"):
            self.kind, self.zone = Kind.DATE, getattr(dtype, "time_zone", None)
        elif name in ("Boolean", "Categorical", "Enum"):
            self.kind = Kind.TEXT
            self.levels = dtype.categories.to_list() if name == "Enum" else None
        elif name in ("String", "Time"):
            self.text = series if name == "String" else series.dt.to_string("%H:%M:%S%.f")
        elif dtype.is_nested():
            self.fault = "lists or records"
        self.is_extension = name == "Extension"
        self._is_wide = name in ("Decimal", "Int128", "UInt128")
        plain = name.startswith(("Float", "Int", "UInt")) and series.n_chunks() == 1 and not self._is_wide
        self._view: Array | None = series.to_numpy() if plain and not series.has_nulls() else None

    def __len__(self) -> int:
        return len(self.series)

    def __getstate__(self) -> object:
        if self.series.n_chunks() > 1:
            check_polars()
        return vars(self)

    def __getitem__(self, rows: slice | Array) -> Array:
        if self._view is not None:
            return self._view[rows]
        part = self.series[rows]
        # polars would turn small integers with nulls into float32, which reads as rounded data.
        as_float = self._is_wide or (part.dtype.is_integer() and part.has_nulls())
        values = (part.cast(float) if as_float else part).to_numpy()
        return values / DAY if self.is_duration else values

    def _factorise(self) -> Distinct:
        import polars as pl

        check_polars()
        series = self.series
        if self._type == "Enum":
            return Distinct(_physical(series), self.levels or [])
        if self.text is not None and len(early := _in_order_met(self.text.head(5000))) < 100:
            # Most columns show all their levels early, which saves a pass to find them.
            coded = self.text.cast(pl.Enum(early), strict=False)
            if coded.null_count() == series.null_count():
                return Distinct(_physical(coded), early.to_list())
        if self.text is not None or self._type == "Categorical":
            # Categories of its own, since the usual ones are shared with every other column.
            text = series.cast(pl.String) if self.text is None else self.text
            series = text.cast(pl.Categorical(pl.Categories.random()))
            used = _in_order_met(series)
            codes, places = _physical(series), _physical(used)
            recode = np.full(places.max(initial=0) + 2, -1, code_type(len(used)))
            recode[places] = np.arange(len(used))
            return Distinct(recode[codes], used.to_list())
        if self._type == "Boolean":
            return Distinct(series.cast(pl.Int8).fill_null(-1).to_numpy(), [False, True])
        if self._is_wide or (series.dtype.is_integer() and series.has_nulls()):
            codes = series.rank("dense").cast(pl.Int32).fill_null(0).to_numpy() - 1
            return Distinct(codes, series.drop_nulls().unique().sort().to_list())
        return _factorise_numbers(self[:]) if self.kind else factorise(series.to_list())


def _in_order_met(series: Any) -> Any:
    """polars' own order is random, and would reach the last bits of sums over the levels."""
    return series.unique(maintain_order=True).drop_nulls()


def _physical(series: Any) -> Array:
    import polars as pl

    return series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
