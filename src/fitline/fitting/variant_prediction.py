"""The predictions of several variants side by side, from one reading of the new data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.options import ReadKeywords
from fitline.data.table import Table, Wanted
from fitline.fitting.family import Family
from fitline.fitting.group_prediction import ByGroup, new_group_table, wanted_columns
from fitline.fitting.model import Model
from fitline.fitting.prediction import batch_predictor, joined, new_table
from fitline.fitting.variants import Variants


def fitted_variants(family: Variants) -> dict[Any, Model | Family]:
    """By name, without the rows."""
    each = map(family.model, range(len(family.names))) if len(family.by) == 1 else family.each()
    return {name: one for name, one in zip(family.names, each, strict=True) if one}


def table_for(fitted: Model | Family, new: Any, reading: ReadKeywords) -> Table:
    """New data, read as the fitted rows were."""
    if isinstance(fitted, Variants):
        fitted = next(iter(fitted_variants(fitted).values()))
    if isinstance(fitted, Model):
        return new_table(fitted, new, reading)
    return new_group_table(fitted, new, reading)


def wanted_by(fitted: Model | Family) -> Wanted:
    return fitted.design.terms.predictor_kinds if isinstance(fitted, Model) else wanted_columns(fitted)


def side_by_side(works: Sequence[Callable[[Batch], Array]]) -> Callable[[Batch], Array]:
    return lambda batch: np.column_stack([work(batch) for work in works])


def predict_variants(family: Variants, new: Any, reading: ReadKeywords) -> Array:
    """Rows x variants."""
    each = list(fitted_variants(family).values())
    works = [batch_predictor(one) if isinstance(one, Model) else ByGroup.of(one) for one in each]
    table = table_for(each[0], new, reading)
    return joined(table.map(wanted_by(each[0]), side_by_side(works))).reshape(-1, len(each))
