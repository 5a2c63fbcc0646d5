"""What absorbed effects mean for clustered errors, which turns on whether they are nested in the clusters."""

from contextlib import closing
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from fitline.covariance.cluster_keys import Numbering, require_two
from fitline.covariance.kind import Sandwich
from fitline.covariance.meat import Meat
from fitline.data.batch import Array, Batch, Kind
from fitline.data.memory import MemoryTable
from fitline.estimation.estimate import Estimate
from fitline.estimation.within import Within
from fitline.formula.design import as_coded
from fitline.moments.level_passes import over_batches


def nested_factors(within: Within, name: str) -> set[int]:
    """The places of the factors each of whose levels lies in one cluster of this column."""
    reader, resolve = within.demeaner.reader, within.sample.table.resolve
    named = {at for at, own in enumerate(reader.factors) if resolve(name) in map(resolve, own.columns)}
    owners = {at: np.full(len(own), -1) for at, own in enumerate(reader.factors) if at not in named}

    def work(batch: Batch) -> tuple[Any, ...]:
        rows, clusters = reader(batch)[0], as_coded(batch, name)
        return clusters.labels, rows.block.pick(clusters.codes), list(map(rows.block.pick, rows.codes))

    numbering, parts = Numbering(), within.sample.table.map(within.sample.wanted, work, 1 << 15)
    with closing(parts):  # type: ignore[type-var]
        for labels, clusters, codes in parts if owners else ():
            clusters = numbering(labels)[clusters]
            for at, owner in list(owners.items()):
                before, owner[codes[at]] = owner[codes[at]], clusters
                if ((owner[codes[at]] != clusters) | ((before >= 0) & (before != clusters))).any():
                    del owners[at]
            if not owners:
                break
    return named | set(owners)


def counted_effects(within: Within, names: tuple[str, ...]) -> int:
    """For CR1, as fixest counts them: the constant, and the factors that are nested in no clusters."""
    if not (nested := set().union(*(nested_factors(within, name) for name in names))):
        return within.df_absorbed
    others = (count - 1 for at, count in enumerate(within.level_counts) if at not in nested)
    return min(1 + sum(others), within.df_absorbed)


def quick_sandwich(estimate: Estimate, within: Within, name: str) -> Sandwich | None:
    """CR0 by one kernel, for a narrow least squares fit in memory, where batches share their labels."""
    reader, effects, solution = within.demeaner.reader, within.demeaner.effects, estimate.solution
    if not (estimate.is_least_squares and reader.compiled and len(effects) == 1 and solution):
        return None
    table, slots = within.sample.table, solution.slots[solution.kept]
    if solution.precise or not isinstance(table, MemoryTable) or within.sample.wanted[name] is not Kind.TEXT:
        return None
    combination = np.pad(-solution.predictor.weights[0], (0, 4 - len(reader.shift)))
    combination[estimate.design.response_slot] = 1.0

    def work(batch: Batch) -> Array:
        return reader(batch)[0].scores(effects, combination, batch.coded(name))

    sums = reduce(iadd, over_batches(within.sample, effects.shape[1], work))
    require_two(name, count := int(np.count_nonzero(sums[:, 0])))
    root = np.zeros((4, solution.rank))
    root[slots] = solution.inverse_factor[0]
    scores = sums @ root
    explained = within.moments.products[0, -1, slots] @ root[slots]
    return Sandwich(Meat.plain(scores.T @ scores), explained, np.zeros(solution.rank), (count,))
