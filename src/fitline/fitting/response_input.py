"""Several responses as users give them: `cbind(a, b) ~ x`, or a Y with several columns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.frames import as_array, has_index, library
from fitline.data.options import ReadKeywords
from fitline.data.source import Arrays, open_arrays, open_table
from fitline.errors import FitlineError
from fitline.fitting.frame import ModelFrame
from fitline.fitting.responses import ManyResponses
from fitline.formula.responses import separate_responses
from fitline.formula.syntax import Node, quote
from fitline.formula.variables import walk

Binder = Callable[..., ModelFrame]
"""`model_frame`, with the call's options other than those for reading."""


def many_responses(model: Any, data: Any, reading: ReadKeywords, bind: Binder) -> ManyResponses | None:
    if isinstance(model, str):
        return _of_formula(model, data, reading, bind)
    if reading:
        raise FitlineError(
            f"{next(iter(reading))} is an option for reading files, and X and Y are not files."
        )
    return _of_arrays(model, data, bind)


def _of_formula(text: str, data: Any, reading: ReadKeywords, bind: Binder) -> ManyResponses | None:
    if (parts := separate_responses(text)) is None or data is None:
        return None
    (responses, right), table = parts, open_table(data, **reading)
    labels, nodes = list(responses), list(responses.values())
    for node in nodes:
        if node.op == "name":
            table.resolve(node.value)
    taken = [one.value for node in nodes for one in walk(node) if one.op == "name" and table.has(one.value)]

    def frame_of(place: int) -> ModelFrame:
        left = quote(labels[place]) if nodes[place].op == "name" else labels[place]
        return bind(f"{left} {right}", table, other_responses=taken)

    return ManyResponses(labels, text, frame_of, nodes=nodes)


def _of_arrays(X: Any, Y: Any, bind: Binder) -> ManyResponses:
    arrays = open_arrays(X)
    names = getattr(Y, "column_names", getattr(Y, "columns", None))
    if names is None and library(Y) != "dask":
        Y = as_array("Y", Y)
    keys = list(range(Y.shape[1]) if names is None else names)
    labels = [key if isinstance(key, str) else f"y{place}" for place, key in enumerate(keys, 1)]
    if len({*labels, *arrays.predictors}) < len(labels) + len(arrays.predictors):
        twice = next(one for at, one in enumerate(labels) if one in labels[:at] or one in arrays.predictors)
        raise FitlineError(f"{twice!r} names two of the columns of X and Y. Rename one.")

    def column(place: int) -> Any:
        return Y[:, place] if names is None else Y[keys[place]]

    if arrays.table.in_memory and (matrix := _matrix(X, Y)) is not None:
        return ManyResponses(
            labels, None, lambda place: bind(X, column(place), response=labels[place]), matrix
        )
    columns: Mapping[str, Any] = {label: column(place) for place, label in enumerate(labels)}
    table, right = open_arrays(X, None, columns).table, arrays.predictors

    def frame_of(place: int) -> ModelFrame:
        return bind(Arrays(table, right, labels[place]), table)

    return ManyResponses(labels, None, frame_of, nodes=[Node("name", one, text=quote(one)) for one in labels])


def _matrix(X: Any, Y: Any) -> Array | None:
    """Y as it stands in memory, if it is one block of float64 whose rows pair with X's by position."""
    if library(Y) == "pandas" and (Y.dtypes == np.float64).all():
        aligned = not has_index(X) or X.index.equals(Y.index)
        return Y.to_numpy() if aligned else None
    return Y if type(Y) is np.ndarray and Y.dtype.kind in "fiu" else None
