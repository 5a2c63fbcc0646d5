"""Clustered errors of many small fits at once. A group in any doubt gets NaN, to be fitted on its own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fitline.covariance.adjusted import hat_blocks
from fitline.covariance.cluster_keys import Labels, Numberings
from fitline.covariance.clustered import Clustered
from fitline.covariance.satterthwaite import links_of
from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.numerics.stacks import Condensed, Stack, folded, group_products, joined, stacks, transposed
from fitline.numerics.totals import Grouped, Totals, group_sums, grouped, numbered
from fitline.numerics.wide import power_of_two


class GroupErrors(NamedTuple):
    variances: Array
    """groups x columns, for residuals of length 1 and before the small-sample factor for the rows."""
    df: Array
    clusters: Array
    """The fewest in any way."""


def condense(errors: Clustered, keys: Array, rows: Array, weights: Array | None) -> list[Grouped]:
    """What a batch adds. `keys` has the groups and then each way's codes; `rows` are whitened, times √w.

    `weights` are given for the working model of equal variances.
    """
    if not errors.power:
        scores = rows[:, :-1] * rows[:, -1:]
        return [grouped(keys[[0, *(column + 1 for column in way)]], scores) for way in errors.ways]
    if weights is not None:
        roots = np.sqrt(weights)[:, None]
        rows = np.hstack([rows[:, :-1] / roots, rows[:, :-1] * roots, rows[:, -1:] / roots])
    return list(folded(Grouped(keys, rows)))


def group_errors(
    errors: Clustered, equal: bool, root: Array, batches: Iterable[tuple[Labels, Sequence[Grouped]]]
) -> GroupErrors:
    """`root` is groups x columns x coordinates, and each batch gives what `condense` made of it."""
    numberings, totals, condensed = (
        Numberings(len(errors.clusters)),
        [Totals() for _ in errors.ways],
        Condensed(),
    )
    for labels, found in batches:
        parts = [
            numberings.renumbered(labels, way, part, first=1)
            for way, part in zip(errors.ways * 2, found, strict=False)
        ]
        if errors.power:
            condensed.add(*parts)
        for total, part in zip(totals, () if errors.power else parts, strict=False):
            total.add(part)
    if errors.power:
        return _adjusted(errors, equal, root, joined(condensed.rows()))
    variances, counts = np.zeros(root.shape[:2]), []
    for total, sign in zip(totals, (1, 1, -1), strict=False):
        (groups, *_), scores = total.merged().keys, total.merged().sums
        counts.append(count := np.bincount(groups, minlength=len(root)))
        meat = group_products(groups, scores, len(root))
        variances += (
            np.einsum("gij,gij->gi", root @ meat, root) * (sign * errors.cluster_factor(count))[:, None]
        )
    fewest = np.min(counts, axis=0)
    return GroupErrors(variances, np.broadcast_to(fewest[:, None] - 1.0, variances.shape), fewest)


def _adjusted(errors: Clustered, equal: bool, root: Array, rows: Grouped) -> GroupErrors:
    (owners, _), codes = numbered(rows.keys)
    groups, width, satterthwaite = len(root), root.shape[2], errors.estimator == "CR2"
    excess = group_products(rows.keys[0], rows.sums[:, width:-1].copy(), groups) if equal else None
    # The df are of fourth powers, which the units of a coefficient could take out of range.
    sizes = power_of_two(np.abs(root).max(axis=2))
    by_column, moves = transposed(root / sizes[:, :, None]), np.empty((len(owners), width))
    own, links = (
        np.empty((len(owners) * satterthwaite, *shape)) for shape in ([width], [width, width * (1 + equal)])
    )

    def work(stack: Stack) -> None:
        blocks = hat_blocks(
            stack, rows.sums, errors.power, None if excess is None else excess[owners[stack.groups]]
        )
        with np.errstate(all="ignore"):
            for some in blocks.by_leverage():
                pulls = some.influence @ by_column[owners[some.clusters]]
                adjusted = some.adjusted(pulls)
                moves[some.clusters] = np.einsum("grm,gr->gm", adjusted, some.residuals[:, :, 0])
                moves[some.clusters[some.gaps < 1e-3]] = np.nan
                if satterthwaite:
                    visible = some.visible(pulls)
                    own[some.clusters], links[some.clusters] = (
                        np.einsum("grm,grm->gm", visible, visible),
                        links_of(some, adjusted),
                    )
                if some.lone is not None:
                    moves[some.clusters[some.lone.any(axis=(1, 2))]] = np.nan

    list(map_in_order(work, stacks(codes, rows.sums.shape[1]), 4))
    counts = np.bincount(owners, minlength=groups)
    variances = group_sums(owners, moves**2, groups) * np.reshape(errors.cluster_factor(counts), (-1, 1))
    variances *= sizes**2
    if not satterthwaite:
        return GroupErrors(variances, np.broadcast_to(counts[:, None] - 1.0, variances.shape), counts)
    # As `Satterthwaite` has it, for one coefficient at a time.
    outer, duals = group_products(owners, links, groups), np.roll(links, width, 2) if equal else links
    squares = group_sums(owners, own**2 - np.einsum("gma,gma->gm", links, duals) ** 2, groups)
    squares += np.einsum("gmab,gmab->gm", outer, np.roll(outer, (width, width), (2, 3)) if equal else outer)
    return GroupErrors(variances, group_sums(owners, own, groups) ** 2 / squares, counts)
