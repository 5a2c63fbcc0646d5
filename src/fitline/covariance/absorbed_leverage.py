"""Absorbed effects' share of the hat matrix, which CR2 and CR3 need unless the clusters contain the levels.

Without it, period effects would spread one treated unit over all the others, and hide that it stands alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import reduce
from itertools import combinations
from operator import iadd
from typing import Any

import numpy as np

from fitline.covariance.meat import Whitened
from fitline.covariance.nesting import nested_factors
from fitline.data.batch import Array
from fitline.estimation.observations import Rows
from fitline.estimation.within import Within
from fitline.moments.level_passes import level_moments
from fitline.moments.levels import LevelReader, by_slot, in_fours
from fitline.records import record
from fitline.solvers.effects import EffectEquations, dense
from fitline.solvers.eliminate import FEWEST_LEVELS

MAX_COLUMNS_OF_LEVELS = 256
_MOST_CELLS = 1 << 26


@record
class AbsorbedColumns:
    """Orthonormal columns for the effects that link one cluster to another."""

    reader: LevelReader
    weights: Sequence[Array]
    by_codes: int | None = None
    """A large factor that crosses the clusters, whose columns are held as codes."""
    tables: Mapping[int, Array] = field(default_factory=dict)
    """By factor, levels x columns. A row's columns are the sum of its levels'."""
    scaling: float = 1.0
    """How many times too small any effects that are left out make the residuals' variance, on average."""

    @property
    def width(self) -> int:
        return max((table.shape[1] for table in self.tables.values()), default=0)

    def __call__(self, rows: Rows, design: Whitened) -> Whitened:
        codes, within = [rows.block.pick(own) for own in self.reader.codes(rows.batch)], design.within
        if self.tables:
            effects = reduce(iadd, (own.take(codes[at], axis=0) for at, own in self.tables.items()))
            within = np.hstack([within, effects])
        if self.by_codes is None:
            return Whitened(within, design.codes, design.own, 0)
        own, weights = codes[self.by_codes].astype(np.intp), self.weights[self.by_codes]
        return Whitened(within, own, weights[own] ** -0.5, len(weights))


def absorbed_columns(within: Within, cluster: str) -> AbsorbedColumns | None:
    """Exact if all the factors are narrow but those nested in the clusters, or else but the largest."""
    if cluster not in within.by_cluster:
        within.by_cluster[cluster] = _columns(within, sorted(nested_factors(within, cluster)))
    return within.by_cluster[cluster]


def _columns(within: Within, nested: list[int]) -> AbsorbedColumns | None:
    reader, counts = within.demeaner.reader, within.level_counts
    factors, tally = range(len(counts)), within.moments.tally
    if (
        reader.selection.has_precisions
        and max(counts) < FEWEST_LEVELS
        and sum(counts) <= MAX_COLUMNS_OF_LEVELS
    ):
        nested = []  # All as columns, so that the working model is the one that dummies have.
    elif len(nested) == len(counts):
        return None
    weights = np.split(np.nan_to_num(within.weights), reader.starts[1:-1])
    pairs = level_moments(within.sample, reader).pairs if within.singletons else within.equations.pairs

    def equations(some: Sequence[int]) -> EffectEquations:
        own = {(some.index(f), some.index(g)): pairs[f, g] for f, g in combinations(some, 2)}
        return EffectEquations([weights[at] for at in some], own, reader.compiled)

    choices: list[tuple[list[int], int | None]] = [(nested, None), ([0], None if 0 in nested else 0)]
    if not nested and not (reader.selection.has_precisions and max(counts) < FEWEST_LEVELS):
        choices.reverse()
    for inner, by_codes in choices:
        narrow = [at for at in factors if at not in inner]
        width = sum(counts[at] for at in narrow)
        if width <= MAX_COLUMNS_OF_LEVELS and reader.starts[-1] * width <= _MOST_CELLS:
            tables = (
                _tables(weights, pairs, narrow, inner, equations(inner) if inner else None) if narrow else {}
            )
            return AbsorbedColumns(reader, weights, by_codes, tables)
    free = tally.observations - int(np.count_nonzero(within.moments.lengths[1:-1]))
    scaling = (free - (equations(nested).rank if nested else 0)) / max(free - within.df_absorbed, 1)
    small = [at for at in factors if at not in nested and counts[at] <= MAX_COLUMNS_OF_LEVELS][-1:]
    if not small or reader.starts[-1] * counts[small[0]] > _MOST_CELLS:
        return AbsorbedColumns(reader, weights, scaling=scaling)
    tables = _tables(weights, pairs, small, nested, equations(nested) if nested else None)
    scaling -= tables[small[0]].shape[1] / max(free - within.df_absorbed, 1)
    return AbsorbedColumns(reader, weights, None, tables, max(scaling, 1.0))


def _tables(
    weights: Sequence[Array],
    pairs: Any,
    narrow: list[int],
    inner: list[int],
    equations: EffectEquations | None,
) -> dict[int, Array]:
    """For the dummies of the `narrow` factors, with the `inner` ones partialled out by their `equations`."""
    used = {at: np.flatnonzero(weights[at]) for at in narrow}

    def shared(at: int, other: int) -> Array:
        if other == at:
            return (np.arange(len(weights[at]))[:, None] == used[at]) * weights[at][used[at]]
        return dense((pairs[at, other] if at < other else pairs[other, at].T)[:, used[other]])

    products = np.block([[shared(at, other)[used[at]] for other in narrow] for at in narrow])
    sizes = products.diagonal().copy()
    if equations:
        sums = np.block([[shared(at, other) for other in narrow] for at in inner])
        effects = _effects(equations, sums, sizes)
        products -= sums.T @ effects
    values, vectors = np.linalg.eigh(products / np.sqrt(np.outer(sizes, sizes)))
    root = vectors[:, values > 1e-11] / np.sqrt(values[values > 1e-11]) / np.sqrt(sizes)[:, None]
    tables = {at: np.zeros((len(weights[at]), root.shape[1])) for at in narrow}
    for at, part in zip(narrow, np.split(root, np.cumsum([len(used[at]) for at in narrow])), strict=False):
        tables[at][used[at]] = part
    if equations:
        tables |= zip(inner, np.split(-effects @ root, equations.starts[1:-1]), strict=True)
    return tables


def _effects(equations: EffectEquations, sums: Array, squares: Array) -> Array:
    groups = zip(in_fours(sums), in_fours(squares), strict=True)
    found = [equations.solve(part.copy(), own, 1e-13, 1e-14 * np.sqrt(own)) for part, own in groups]
    return by_slot(np.array(found), len(squares))
