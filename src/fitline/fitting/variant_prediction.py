"""The predictions of several variants side by side, from one reading of the new data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.options import ReadKeywords
from fitline.data.table import Table, Wanted
from fitline.fitting.family import Family
from fitline.fitting.group_prediction import group_predictor, new_group_table, wanted_columns
from fitline.fitting.model import Model
from fitline.fitting.needed import needed
from fitline.fitting.original_units import on_scale
from fitline.fitting.prediction import batch_predictor, joined, new_table
from fitline.fitting.unseen import check_unseen
from fitline.fitting.variants import Variants


def fitted_variants(family: Variants) -> dict[Any, Model | Family]:
    """By name, without the rows."""
    each = map(family.model, range(len(family.names))) if len(family.by) == 1 else family.each()
    return {name: one for name, one in zip(family.names, each, strict=True) if one}


def table_for(fitted: Model | Family, new: Any, reading: ReadKeywords) -> Table:
    """New data, read as the fitted rows were."""
    each = list(fitted_variants(fitted).values()) if isinstance(fitted, Variants) else [fitted]
    return _table(each, new, reading)


def _table(each: Sequence[Model | Family], new: Any, reading: ReadKeywords) -> Table:
    if isinstance(first := each[0], Model):
        return new_table(first, new, reading, kinds=wanted_by(each))
    return new_group_table(first, new, reading, wanted_by(each))


def wanted_by(each: Sequence[Model | Family]) -> Wanted:
    """A lasso of each response may have kept other columns."""
    wanted: dict[str, Kind] = {}
    for one in each:
        wanted |= needed(one).new_kinds if isinstance(one, Model) else wanted_columns(one)
    return wanted


def _predictor(fitted: Model | Family, scale: str, unseen: str) -> Callable[[Batch], Array]:
    if not isinstance(fitted, Model):
        return group_predictor(fitted, scale, unseen)
    line = batch_predictor(fitted, unseen)
    return lambda batch: on_scale(fitted, scale, line(batch))


def predict_variants(family: Variants, new: Any, reading: ReadKeywords, scale: str, unseen: str) -> Array:
    """Rows x variants."""
    each = list(fitted_variants(family).values())
    check_unseen(unseen)
    works = [_predictor(one, scale, unseen) for one in each]
    table = _table(each, new, reading)
    batches = table.map(wanted_by(each), lambda batch: np.column_stack([work(batch) for work in works]))
    return joined(batches).reshape(-1, len(each))
