"""What a robust fit made of each row."""

from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.fitting.model import Model


def _rows(model: Model, what: str) -> FittedRows:
    if not model.estimate.reweights:
        raise model.estimate.refusal(what, "its method does not judge rows. Use fitline.robust")
    return model.fitted_rows(f"Listing the {what}")


def robust_weights(model: Model) -> Array:
    def work(rows: Rows) -> Array:
        weights = np.full(rows.batch.size, np.nan)
        weights[rows.block.places] = rows.robust_weights
        return weights

    return np.concatenate(list(_rows(model, "robust weights").map(work)))


def set_aside(model: Model) -> list[Any]:
    fitted = _rows(model, "rows set aside")
    positions = np.concatenate(list(fitted.map(lambda rows: rows.positions[rows.set_aside])))
    return np.asarray(fitted.table.row_labels(positions)).tolist()
