"""GroupEstimates for many groups at once. A group in any doubt is left out, to be fitted on its own."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.covariance.classical import Classical
from fitline.covariance.cluster_keys import Labels, cluster_codes
from fitline.covariance.clustered import Clustered
from fitline.covariance.heteroskedastic import Heteroskedastic
from fitline.covariance.kind import CovarianceType
from fitline.data.batch import Array, Batch, label_numbers
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError
from fitline.estimation.goodness import least_squares_scores
from fitline.estimation.least_squares import ALLOWED_ERROR, has_constant
from fitline.fitting.family import GroupEstimates
from fitline.fitting.frame import ModelFrame
from fitline.fitting.procedure import Procedure
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.learn import checked_design, ordered_levels
from fitline.formula.relearn import old_slots
from fitline.formula.row_expression import RowExpression
from fitline.methods.ols import LeastSquares
from fitline.moments.by_group import GroupPass, GroupSums, TooManyProducts, group_codes
from fitline.numerics.totals import Grouped
from fitline.records import record
from fitline.solvers.by_group import GroupSolutions

if TYPE_CHECKING:
    from fitline.covariance.by_group import GroupErrors

MAX_GROUPS = 1_000_000
_MOST_SLOTS = 64
# From an error this small, one more pass over the whitened rows can restore the digits.
_REFINABLE = 1e-3
_HIGHEST_LEVERAGE = 0.999


@record
class Census:
    keys: list[Hashable]
    sizes: Array
    """The rows that bear each key."""
    keyless: int
    estimates: list[GroupEstimates]


def considered_groups(frame: ModelFrame, by: Sequence[str]) -> Census | None:
    """Of the rows that `where` does not rule out, if there is such a condition."""
    selection = frame.selection
    if not selection.where:
        return None
    return _counted(frame.table, selection.wanted(frame.terms.kinds), by, selection.where)


def estimate_groups(
    frame: ModelFrame, by: Sequence[str], procedure: Procedure, considered: Census | None = None
) -> Census:
    table, terms, selection, errors = frame.table, frame.terms, frame.selection, procedure.errors
    batched = type(procedure.method) is LeastSquares and type(errors) in (
        Classical,
        Heteroskedastic,
        Clustered,
    )
    # Only a whole model remembers that a factor was read as numbers or dates.
    batched &= terms.kinds.items() <= selection.wanted(terms.kinds).items()
    if batched and not terms.absorbed and procedure.test_size is None and (design := _shared_design(frame)):
        passes = GroupPass(design, selection, by)
        try:
            summed = _summed(table, passes)
        except TooManyProducts:
            summed = None
        if summed:
            keys, sums, rows = summed
            sizes = sums.seen
            if considered:
                counts = dict(zip(considered.keys, considered.sizes.tolist(), strict=True))
                sums = replace(sums, seen=np.array([counts.get(key, 0) for key in keys], np.intp))
            with np.errstate(all="ignore"):
                estimates = list(_estimates(table, passes, keys, sums, errors)) if keys else []
            return Census(keys, sizes, rows - int(sizes.sum()), estimates)
    return _counted(table, selection.wanted(terms.kinds), by)


def _check_count(groups: int, by: Sequence[str]) -> None:
    if groups > MAX_GROUPS:
        raise FitlineError(
            f"{' and '.join(by)} makes more than {MAX_GROUPS:,} groups, the limit. Use wider groups."
        )


def _counted(table: Table, wanted: Wanted, by: Sequence[str], where: RowExpression | None = None) -> Census:
    def work(batch: Batch) -> tuple[dict[Hashable, int], int]:
        codes, keys = group_codes(batch, by)
        codes = codes[where(batch) != 0] if where else codes
        counts = np.bincount(codes[codes >= 0])
        return {keys[code]: int(counts[code]) for code in np.flatnonzero(counts).tolist()}, int(
            (codes < 0).sum()
        )

    sizes: dict[Hashable, int] = {}
    keyless = 0
    for counts, missing in table.map({n: wanted[n] for n in (*by, *(where.kinds if where else ()))}, work):
        keyless += missing
        for key, count in counts.items():
            sizes[key] = sizes.get(key, 0) + count
        _check_count(len(sizes), by)
    return Census(list(sizes), np.array(list(sizes.values()), np.intp), keyless, [])


def _shared_design(frame: ModelFrame) -> Design | None:
    """One design whose slots hold every group's columns, if there is one and it is narrow."""
    try:
        design = None if frame.terms.learns or frame.selection.impute else frame.sample().design
    except FitlineError:  # It may be the fault of one group, which is then to say so.
        return None
    return design if design and design.slot_count <= _MOST_SLOTS else None


def _summed(table: Table, passes: GroupPass) -> tuple[list[Hashable], GroupSums, int] | None:
    """The keys, their sums and the table's length; None if it has no rows."""
    numbers: dict[Hashable, int] = {}
    total, rows = None, 0
    for size, (keys, part) in table.map(passes.wanted, lambda b: (b.size, passes.sums(b)), passes.batch_rows):
        rows += size
        groups = label_numbers(keys, numbers)
        _check_count(len(numbers), passes.by)
        passes.check_room(len(numbers))
        total = total or part.take(groups[:0])
        if len(numbers) > len(total.rows):
            total = total.grown(max(len(numbers), len(total.rows) * 3 // 2))
        with np.errstate(all="ignore"):
            total.add(groups, part)
    return None if total is None else (list(numbers), total.take(slice(len(numbers))), rows)


def _own_designs(passes: GroupPass, sums: GroupSums) -> Iterator[tuple[Array, Design, Array]]:
    """Groups that hold the same levels, their design, and where its columns are among the shared ones."""
    design, places = passes.design, np.argsort(passes.order)
    if not design.levels:
        yield np.arange(len(sums.rows)), design, places[design.slots]
        return
    present: dict[str, Any] = {}
    for panel, offset in design.cell_blocks.items():
        shape = [len(design.levels[factor.column]) for factor in panel.factors]
        cells = sums.filled[:, offset : offset + design.width(panel)].reshape(-1, *shape)
        for axis, factor in enumerate(panel.factors, 1):
            present[factor.column] = cells.any(axis=tuple(set(range(1, cells.ndim)) - {axis}))
    flags = np.hstack(list(present.values()))
    patterns = flags @ (np.uint64(1) << np.arange(flags.shape[1], dtype=np.uint64))
    order = np.argsort(patterns, kind="stable")
    for groups in np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1):
        levels = {
            name: tuple(
                level for level, held in zip(design.levels[name], has[groups[0]], strict=True) if held
            )
            for name, has in present.items()
        }
        if not all(_same_order(own, design.levels[name]) for name, own in levels.items()):
            continue
        with suppress(FitlineError):
            own = checked_design(design.terms, levels, {})
            # With nearly a level a row, the separate fit is to say whether the column only names the rows.
            groups = groups[sums.rows[groups] * 0.9 >= max(map(len, levels.values()))]
            yield groups, own, places[old_slots(design, own)[own.slots]]


def _same_order(own: tuple[str, ...], shared: tuple[str, ...]) -> bool:
    """Not so where a group's levels are all numbers, and sort as numbers, while the others' are not."""
    return bool(own) and (ordered_levels(own) == own or ordered_levels(shared) != shared)


def _estimates(
    table: Table, passes: GroupPass, keys: list[Hashable], sums: GroupSums, errors: CovarianceType
) -> Iterator[GroupEstimates]:
    design, frequency, robust = passes.design, passes.selection.frequency, not isinstance(errors, Classical)
    designs = list(_own_designs(passes, sums))
    used = np.zeros(sums.shift.shape, bool)
    for groups, _, columns in designs:
        used[groups[:, None], np.append(columns, -1)] = True
    computed = ~np.isin(passes.order, [0, *design.plain_slots.values()])
    n = np.round(sums.products[:, 0, 0]) if frequency else sums.rows
    solutions = GroupSolutions.of(sums, used)
    df = n - solutions.rank
    centred, total, plain = _total_squares(design, solutions)
    plain &= used[:, -1] & ~sums.faulty & (df > 0) & solutions.is_clear()

    def products(groups: Array, scored: partial[Array] | None = None) -> Array:
        own = [keys[group] for group in groups.tolist()]
        return passes.whitened_products(table, own, sums.shift[groups], solutions.whitening[groups], scored)

    error = solutions.error(df, computed, robust)
    if len(rough := np.flatnonzero(plain & (error > ALLOWED_ERROR) & (error < _REFINABLE))):
        solutions = solutions.refine(rough, products(rough))
        error = solutions.error(df, computed, robust)
    plain &= error <= ALLOWED_ERROR
    # The variances are in units of the residual sum of squares, or else they could overflow.
    left, variances = solutions.residual_squares, solutions.unit_variances / df[:, None]
    if isinstance(errors, Heteroskedastic) and len(groups := np.flatnonzero(plain)):
        meat = products(groups, partial(_scores, errors, frequency))
        root, factor = solutions.root[groups], errors.small_sample_factor(n, solutions.rank) * np.ones(len(n))
        sandwiches = np.einsum("gij,gij->gi", root @ meat[:, :-1, :-1], root) * factor[groups, None]
        plain[groups] = (sandwiches >= 1e-4 * variances[groups]).all(axis=1)
        variances[groups] = sandwiches
    errors_df, clusters = np.repeat(df[:, None] * 1.0, variances.shape[1], axis=1), np.zeros(len(keys), int)
    if isinstance(errors, Clustered) and len(groups := np.flatnonzero(plain)):
        found = _clustered(
            table, passes, [keys[group] for group in groups.tolist()], solutions, groups, errors
        )
        factor = errors.small_sample_factor(n, solutions.rank) * np.ones(len(n))
        sandwiches = found.variances * factor[groups, None]
        plain[groups] = (sandwiches >= 1e-4 * variances[groups]).all(axis=1) & (found.clusters > 1)
        variances[groups], errors_df[groups], clusters[groups] = sandwiches, found.df, found.clusters
    sigma, r_squared, adjusted = least_squares_scores(left, total, n, solutions.rank, centred)
    counts = {"n": n, "n_dropped": sums.seen - sums.rows, "df_residual": df}
    statistics = counts | {"sigma": sigma, "r_squared": r_squared, "adj_r_squared": adjusted}
    for groups, own, columns in designs:
        groups = groups[plain[groups]]
        cells, labels = (groups[:, None], columns), [column.label for column in own.columns]
        coef, figures = solutions.coef[cells], {name: values[groups] for name, values in statistics.items()}
        centres = np.column_stack([sums.shift[cells] + (columns == 0), solutions.height[groups]])
        se = np.sqrt(variances[cells]) * np.sqrt(left[groups, None])
        own_df = isinstance(errors, Clustered) and errors.estimator == "CR2"
        yield GroupEstimates(
            groups, labels, coef, se, errors_df[cells], figures, own, centres, clusters[groups], own_df
        )


def _clustered(
    table: Table,
    passes: GroupPass,
    keys: list[Hashable],
    solutions: GroupSolutions,
    groups: Array,
    errors: Clustered,
) -> "GroupErrors":
    from fitline.covariance.by_group import condense, group_errors

    equal = errors.estimator == "CR2" and passes.selection.has_precisions
    mean_weights = solutions.sums.products[groups, 0, 0] / solutions.sums.rows[groups]

    def work(batch: Batch, block: Block, places: Array, rows: Array) -> tuple[Labels, list[Grouped]]:
        labels, codes = cluster_codes(batch, block, errors.clusters)
        weights = block.row_weights() / mean_weights[places] if equal else None
        return labels, condense(errors, np.vstack([places, codes]), rows, weights)

    batches = passes.whitened_rows(
        table, keys, solutions.sums.shift[groups], solutions.whitening[groups], work
    )
    return group_errors(errors, equal, solutions.root[groups], batches)


def _total_squares(design: Design, solutions: GroupSolutions) -> tuple[bool, Array, Array]:
    """Whether R² is centred, each group's sum of squares, and whether both are beyond doubt."""
    products = solutions.sums.products
    weight, squares = products[:, 0, 0], products[:, -1, -1]
    if has_constant(design.terms):
        about_mean = squares - products[:, 0, -1] ** 2 / weight
        return True, about_mean, about_mean > 1e-3 * squares
    projection = np.einsum("gi,gij->gj", products[:, 0, :-1], solutions.root)
    return False, squares, (projection**2).sum(axis=1) < (1 - 1e-6) * weight


def _scores(errors: Heteroskedastic, frequency: bool, whitened: Array, weights: Array | None) -> Array:
    """Whitened tiles, whose last column is the residual, as the scores behind HC0 to HC3."""
    residuals, leverages = whitened[:, -1], np.einsum("tir,tir->tr", whitened[:, :-1], whitened[:, :-1])
    if frequency and weights is not None:
        repeats = np.maximum(weights, 1.0)
        residuals, leverages = residuals / np.sqrt(repeats), leverages / repeats
    scores = np.where(leverages < _HIGHEST_LEVERAGE, errors.inflated(residuals, leverages), np.nan)
    return whitened * scores[:, None]
