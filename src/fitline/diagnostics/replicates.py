"""Pure error: the scatter among rows whose predictors are all equal."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.formula.design import as_coded
from fitline.numerics.hashing import scrambled
from fitline.numerics.totals import Grouped, Totals, grouped

MAX_GROUPS = 100_000


def _fingerprints(rows: Rows, kinds: Mapping[str, Kind], codes: Mapping[str, Mapping[str, int]]) -> Array:
    """62 bits for each row's predictors. Two of MAX_GROUPS collide about once in a billion runs."""
    prints = np.zeros(rows.block.size, np.uint64)
    for name, kind in kinds.items():
        if kind is Kind.TEXT:
            column = as_coded(rows.batch, name)
            known = codes.get(name, {"true": 1})
            lookup = [known.get(label if name in codes else label.lower(), 0) for label in column.labels]
            values = np.array([*lookup, 0], np.float64)[rows.block.pick(column.codes)]
        else:
            values = rows.block.pick(rows.batch.numbers(name))
            values = values.astype("datetime64[us]") if kind is Kind.DATE else values.astype(np.float64) + 0.0
        prints = scrambled((prints + np.uint64(0x9E3779B97F4A7C15)) ^ values.view(np.uint64))
    return (prints >> 2).astype(np.int64)


def replicates(fitted: FittedRows) -> tuple[int, float] | None:
    """The number of groups, and the part of the residual sum of squares between them: the lack of fit.

    None if the predictors take more than MAX_GROUPS combinations of values.
    """
    design = fitted.design
    kinds = design.terms.predictor_kinds
    codes = {name: {level: code for code, level in enumerate(own)} for name, own in design.levels.items()}
    for name, compared in design.terms.compared.items():
        codes.setdefault(name, {level: code for code, level in enumerate(compared, 1)})

    def work(rows: Rows) -> Grouped:
        sums = np.array([rows.weights, rows.weights * rows.residuals])
        return grouped(_fingerprints(rows, kinds, codes)[None], sums.T)

    totals = Totals()
    parts: Any = fitted.map(work)
    with closing(parts):
        for part in parts:
            totals.add(part)
            if totals.known_groups > MAX_GROUPS:
                return None
    weights, sums = totals.merged().sums.T
    return (len(sums), float(sums @ (sums / weights))) if len(sums) <= MAX_GROUPS else None
