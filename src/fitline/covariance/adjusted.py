"""CR2 and CR3: clustered errors whose residuals are first freed of their own cluster's pull on the fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from fitline.covariance.absorbed_leverage import AbsorbedColumns, absorbed_columns
from fitline.covariance.cluster_keys import Numbering, cluster_codes, require_two
from fitline.covariance.hat_blocks import MOST_COMPILED_ROWS, HatBlocks
from fitline.covariance.kind import Sandwich, Scores
from fitline.covariance.meat import Meat, Whitened, cluster_meat
from fitline.covariance.satterthwaite import Satterthwaite
from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.estimation.observations import Rows
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.stacks import Condensed, Stack, folded, joined, stacks
from fitline.numerics.totals import Grouped, group_sums, numbered
from fitline.solvers.solution import Eliminated

_FEW = 500
_PATIENCE_CELLS = 1 << 23


def adjusted_sandwich(scores: Scores, name: str, power: float) -> Sandwich:
    solution = scores.fitted.solution
    eliminated, width = solution.eliminated, solution.unshifted_factor.shape[1]
    absorbed = absorbed_columns(scores.estimate.within, name) if scores.estimate.within else None
    scores = Scores(replace(scores.fitted, further=absorbed.width)) if absorbed else scores
    columns = width + scores.fitted.further
    # Levels that were taken out by their weighted means fit only the working model of variances 1 / w.
    equal = power == 0.5 and scores.estimate.selection.has_precisions and scores.parameters == columns
    if mix := scores.estimate.residual_mix:
        if name not in mix.found:
            mix.found[name] = scores, _cluster_rows(scores, name, equal, absorbed)
        scores, (parts, cells, nested) = mix.found[name]
        parts, cells = [_mixed(part, mix.weights) for part in parts], cells and _mixed(cells, mix.weights)
    else:
        parts, cells, nested = _cluster_rows(scores, name, equal, absorbed)
    weighted = (part.sums[:, columns:-1] for part in parts)
    excess = np.sum([own.T @ own for own in weighted], axis=0) if equal else None
    if cells:
        others = np.zeros(sum(len(part.sums) for part in parts), np.intp)
        own, levels = np.append(others, cells.sums[:, 0]), np.append(others, cells.keys[1])
        parts = [joined([*parts, Grouped(cells.keys[:1], cells.sums[:, 1:].copy())])]

    def work(job: tuple[Stack, Array]) -> list[tuple[HatBlocks, Array]]:
        some = replace(hat_blocks(*job, power, excess), may_compile=compiled)
        if cells:
            some = replace(some, own=job[0].of(own)[:, :, None], levels=job[0].of(levels))
        return [(part, part.adjusted(part.residuals)) for part in some.by_leverage()]

    jobs = [(stack, part.sums) for part in parts for stack in stacks(part.keys[0], part.sums.shape[1])]
    small = sum(len(stack.groups) for stack, _ in jobs if stack.rows.shape[1] <= MOST_COMPILED_ROWS)
    compiled = not (equal or cells) and small > _FEW and worth_compiling(small * 8e-7, "small clusters")
    threaded = sum(part.sums.size for part in parts) > 1 << 18
    found = list(chain.from_iterable(map_in_order(work, jobs, 4) if threaded else map(work, jobs)))
    blocks = [some for some, _ in found]
    require_two(name, count := sum(len(some.clusters) for some in blocks))
    sandwich = scores.sandwich(
        _meat(eliminated, [(some, some.influence[:, :, :width], values) for some, values in found])
    )
    lone = [(some, some.design[:, :, :width], some.lone) for some in blocks if some.lone is not None]
    constant = sandwich.constant if scores.estimate.columns_hold_constant else None
    # Effects that are left out of the hat matrix shrink a shock that a whole cluster shares by the
    # full ratio, so its square is needed, as in the jackknife.
    scaling = absorbed.scaling if absorbed else 1.0
    return replace(
        sandwich,
        clusters=(count,),
        scaling=scaling**2,
        gap=min(float(some.gaps.min()) for some in blocks),
        leverage_one=_meat(eliminated, lone, nested, width) if lone or len(nested) else None,
        degrees=Satterthwaite(blocks, solution, constant, scaling) if power == 0.5 else None,
    )


def _mixed(rows: Grouped, weights: Array) -> Grouped:
    design, span = np.hsplit(rows.sums, [-len(weights)])
    return Grouped(rows.keys, np.column_stack([design, span @ weights]))


def hat_blocks(stack: Stack, rows: Array, power: float, excess: Array | None = None) -> HatBlocks:
    values = stack.of(rows)
    width = rows.shape[1] - 1 if excess is None else excess.shape[-1]
    weighted = None if excess is None else values[:, :, width:-1]
    return HatBlocks(stack.groups, values[:, :, :width], values[:, :, -1:], power, weighted, excess)


def _cluster_rows(
    scores: Scores, name: str, equal: bool, absorbed: AbsorbedColumns | None
) -> tuple[list[Grouped], Grouped | None, Array]:
    """One pass, for a few rows with each cluster's cross-products: the design, and last the residuals.

    A wide factor adds a row for each of its cells in a cluster, unless the level is `nested` in the cluster.
    """
    mean_weight = scores.estimate.goodness.weight / scores.n

    def work(rows: Rows, design: Whitened) -> tuple[Sequence[str], Grouped, Grouped, Grouped | None]:
        (labels,), codes = cluster_codes(rows.batch, rows.block, [name])
        design = absorbed(rows, design) if absorbed else design
        residuals = (rows.scores[None] if rows.span is None else rows.span * rows.weights).T
        if equal:
            # Both halves are about as large as the design times the weights' roots, whatever their unit.
            plain, weights = design.within * mean_weight**0.5, rows.weights[:, None] / mean_weight
            residuals = residuals / np.where(weights > 0, weights, 1.0) / mean_weight**0.5
            return labels, *folded(Grouped(codes, np.hstack([plain, plain * weights, residuals]))), None
        if (rows.weights != 1).any():
            roots = np.sqrt(rows.weights)
            design, residuals = design.scaled(roots), residuals / np.where(roots > 0, roots, 1.0)[:, None]
        if not design.levels:
            return labels, *folded(Grouped(codes, np.hstack([design.within, residuals]))), None
        values = np.hstack([design.own[:, None], design.within, residuals])
        cells, rest = _by_cell(Grouped(np.vstack([codes, design.codes]), values))
        return labels, *folded(rest), cells

    def merged(parts: list[Grouped]) -> Grouped:
        cells, rest = _by_cell(joined(parts))
        condensed.add(*folded(rest))
        return cells

    numbering, condensed, waiting = Numbering(), Condensed(), list[Grouped]()
    for labels, short, products, part in scores.map(work):
        condensed.add(numbering.renumbered(labels, short), numbering.renumbered(labels, products))
        if part:
            waiting.append(numbering.renumbered(labels, part))
            if sum(own.sums.size for own in waiting) > max(2 * waiting[0].sums.size, _PATIENCE_CELLS):
                waiting = [merged(waiting)]
    if not waiting:
        return condensed.rows(), None, np.empty(0, np.intp)
    cells = merged(waiting)
    held = cells.sums[:, 0] > 0
    shared = held & (np.bincount(cells.keys[1], held)[cells.keys[1]] > 1)
    condensed.add(*folded(Grouped(cells.keys[:1, ~shared], cells.sums[~shared, 1:])))
    crossed = Grouped(cells.keys[:, shared], cells.sums[shared]) if shared.any() else None
    return condensed.rows(), crossed, cells.keys[1, held & ~shared]


def _by_cell(rows: Grouped) -> tuple[Grouped, Grouped]:
    """Rotates the rows of each cluster and level, so that only one has a value in the level's own column.

    That column comes first. Gives those rows, and by cluster the rest without that column.
    """
    (keys, places), own = numbered(rows.keys), rows.sums[:, 0]
    cells = group_sums(places, rows.sums, keys.shape[1], own)
    lengths = np.sqrt(np.where(cells[:, 0] > 0, cells[:, 0], 1.0))
    cells /= lengths[:, None]
    some = np.flatnonzero(np.bincount(places)[places] > 1)
    means = cells.take(places[some], axis=0) * (own[some] / lengths[places[some]])[:, None]
    return Grouped(keys, cells), Grouped(rows.keys[:1, some], rows.sums[some, 1:] - means[:, 1:])


def _meat(
    eliminated: Eliminated | None,
    parts: Sequence[tuple[HatBlocks, Array, Array]],
    nested: Array = np.empty(0, np.intp),  # noqa: B008
    width: int = 0,
) -> Meat:
    """The sum of squares of some scores: for each stack, its columns times each of its vectors."""
    sums = [_flat(vectors.swapaxes(1, 2) @ columns) for _, columns, vectors in parts]
    within = np.vstack([*sums, np.zeros((len(nested), sums[0].shape[1] if sums else width))])
    clusters = Grouped(np.arange(len(within))[None], within)
    if not eliminated:
        return cluster_meat(None, clusters)
    starts = np.cumsum([0, *map(len, sums)])
    cells = [Grouped(np.array([starts[-1] + np.arange(len(nested)), nested]), np.ones((len(nested), 1)))]
    for start, (some, _, vectors) in zip(starts, parts, strict=False):
        cells.extend(_cell_scores(start, some, vectors))
    return cluster_meat(eliminated, clusters, joined(cells))


def _flat(scores: Array) -> Array:
    return scores.reshape(scores.shape[0] * scores.shape[1], scores.shape[2])


def _cell_scores(start: int, some: HatBlocks, vectors: Array) -> Iterator[Grouped]:
    if some.own is not None and some.levels is not None:
        scores = some.own * vectors
        clusters, rows, columns = np.nonzero(scores)
        keys = np.array([start + clusters * vectors.shape[2] + columns, some.levels[clusters, rows]])
        yield Grouped(keys, scores[clusters, rows, columns, None])
