"""Opening the data to predict from, which may be looser than the data that was fitted."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Kind
from fitline.data.frames import library
from fitline.data.matrix import MatrixTable, array_names
from fitline.data.options import ReadKeywords
from fitline.data.source import open_table
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, listing


def open_new_data(
    new: Any, kinds: Wanted, array_columns: tuple[str, ...] | None, **reading: Unpack[ReadKeywords]
) -> Table:
    """Named columns are matched by name; bare values by position, where their order cannot be mistaken."""
    positional = array_columns is not None
    names = tuple(kinds) if array_columns is None else array_columns
    if isinstance(new, Mapping) and all(np.ndim(value) == 0 for value in new.values()):
        return open_table({name: [value] for name, value in new.items()}, **reading)
    if library(new) in ("pandas", "polars") and len(getattr(new, "shape", ())) == 1:
        if library(new) == "pandas" and kinds and set(kinds) <= set(new.index):
            return open_table({name: [new[name]] for name in kinds}, **reading)
        if len(names) == 1 and (new.name in (None, "") or names == array_names(1)):
            new = new.rename(names[0])
        return open_table(new.to_frame(), **reading)
    if not _is_bare(new):
        table = open_table(new, **reading)
        unnamed = positional and names == array_names(len(table.names)) and not set(names) & set(table.names)
        if not unnamed or not hasattr(new, "columns"):
            return table
        return open_table({name: new[column] for name, column in zip(names, new.columns, strict=True)})
    if not positional and len(names) > 1:
        raise FitlineError(f"The new data needs column names: pass a frame or a dict with {listing(names)}.")
    values = new if isinstance(new, np.ndarray) else np.array(new, dtype=object)
    if values.ndim < 2:
        values = values.reshape((-1, 1) if len(names) == 1 else (1, -1))
    if values.ndim != 2 or values.shape[1] != len(names):
        raise FitlineError(
            f"The model has {len(names):,} predictors, but the new data's shape is {values.shape}. "
            "Pass one row for each prediction."
        )
    if type(values) is np.ndarray and values.dtype.kind in "fiu" and Kind.TEXT not in kinds.values():
        return MatrixTable(values, names, {})
    return open_table(dict(zip(names, values.T, strict=True)), **reading)


def _is_bare(new: Any) -> bool:
    if isinstance(new, np.ndarray):
        return new.dtype.names is None
    if isinstance(new, list | tuple):
        return not new or not all(isinstance(item, Mapping | str | os.PathLike) for item in new)
    return isinstance(new, int | float | np.number)
