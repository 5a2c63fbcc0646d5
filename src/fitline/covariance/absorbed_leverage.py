"""Absorbed effects' share of the hat matrix, which CR2 and CR3 need unless the clusters contain the levels.

Without it, period effects would spread one treated unit over all the others, and hide that it stands alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.covariance.cluster_keys import Labels, Numbering, cluster_codes
from fitline.covariance.meat import Whitened
from fitline.data.batch import Array
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.formula.effects import FactorEffects, FixedEffects

MAX_COLUMNS_OF_LEVELS = 256
_MOST_CELLS = 1 << 25


@dataclass(frozen=True, eq=False)
class AbsorbedColumns:
    """Orthonormal columns for the effects: one factor's by its codes, and what the others add to it."""

    first: FactorEffects
    crossed: bool
    """Whether some level of `first` is in several clusters. If none is, its own columns change nothing."""
    others: Sequence[FactorEffects] = ()
    tables: Sequence[Array] = ()
    """For `first` and each of `others`, levels x columns. A row's columns are the sum of its levels'."""

    def __call__(self, rows: Rows, design: Whitened) -> Whitened:
        codes, within = [_codes(rows, own) for own in (self.first, *self.others)], design.within
        if self.tables:
            more = sum(table.take(own, axis=0) for table, own in zip(self.tables, codes, strict=True))
            within = np.hstack([within, more])
        if not self.crossed:
            return Whitened(within, design.codes, design.own, 0)
        return Whitened(within, codes[0], self.first.weights[codes[0]] ** -0.5, len(self.first.weights))


def absorbed_columns(fitted: FittedRows, cluster: str) -> AbsorbedColumns | None:
    """All the effects if the smaller factors are narrow; otherwise the widest that crosses the clusters."""
    effects = [term.factors for term in fitted.design.offset_terms if isinstance(term, FixedEffects)]
    factors = sorted(effects[0] if effects else (), key=lambda own: -own.count)
    if all(cluster in own.factor.columns for own in factors):
        return None
    sizes = [len(own.weights) for own in factors]
    starts, width = np.cumsum([0, *sizes[1:]]), sum(sizes[1:])
    narrow = width <= MAX_COLUMNS_OF_LEVELS and sizes[0] * width <= _MOST_CELLS
    pairs, products = np.zeros((sizes[0] * narrow, width)), np.zeros((width * narrow, width))

    def work(rows: Rows) -> tuple[Labels, Array, list[Array], Array]:
        return (
            *cluster_codes(rows.batch, rows.block, [cluster]),
            [_codes(rows, own) for own in factors],
            rows.weights,
        )

    numbering, owners, crossed = (
        Numbering(),
        [np.full(size, -1) for size in sizes],
        np.zeros(len(sizes), bool),
    )
    for (labels,), (clusters,), codes, weights in fitted.map(work):
        clusters = numbering(labels)[clusters]
        for place in np.flatnonzero(~crossed):
            earlier = owners[place][codes[place]]
            owners[place][codes[place]] = np.where(earlier < 0, clusters, earlier)
            crossed[place] = (owners[place][codes[place]] != clusters).any()
        columns = [start + own for start, own in zip(starts, codes[1:], strict=False)] if narrow else []
        for own in columns:
            np.add.at(pairs.ravel(), codes[0] * width + own, weights)
            for other in columns:
                np.add.at(products.ravel(), own * width + other, weights)
    if not crossed.any():
        return None
    held = min(fitted.estimate.tally.rows, len(numbering.labels) * width) * width
    if not (width and narrow and held <= _MOST_CELLS):
        return AbsorbedColumns(factors[int(crossed.argmax())], True)
    means = pairs / np.where(factors[0].weights > 0, factors[0].weights, 1.0)[:, None]
    scale = np.where(products.diagonal() > 0, products.diagonal(), 1.0) ** -0.5
    values, vectors = np.linalg.eigh((products - pairs.T @ means) * np.outer(scale, scale))
    root = scale[:, None] * vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    return AbsorbedColumns(
        factors[0], crossed[0], factors[1:], [-means @ root, *np.split(root, starts[1:-1])]
    )


def _codes(rows: Rows, effects: FactorEffects) -> Array:
    return rows.block.pick(effects.codes(rows.batch)).astype(np.intp)
