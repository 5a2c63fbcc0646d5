"""Estimates for many groups at once. A group in any doubt is left out, to be fitted on its own."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError
from fitline.formula.design import Design, as_coded
from fitline.formula.learn import checked_design, ordered_levels
from fitline.formula.relearn import old_slots
from fitline.formula.selection import Selection
from fitline.formula.terms import Terms
from fitline.inference.covariance import Errors
from fitline.moments.by_group import GroupPass, GroupSums, TooManyProducts, group_codes
from fitline.solvers.by_group import GroupSolutions
from fitline.solvers.least_squares import ALLOWED_ERROR

MAX_GROUPS = 1_000_000
_MOST_SLOTS = 64
# From an error this small, one more pass over the whitened rows can restore the digits.
_REFINABLE = 1e-3
_HIGHEST_LEVERAGE = 0.999
STATISTICS = ("n", "n_dropped", "df_residual", "df", "sigma", "r_squared", "adj_r_squared")


class Estimates(NamedTuple):
    """Of some groups that have the same terms."""

    groups: Array
    terms: Sequence[str | None]
    coef: Array
    se: Array
    """groups x terms"""
    statistics: Array
    """groups x `STATISTICS`"""


@dataclass(frozen=True)
class Census:
    keys: list[Hashable]
    sizes: Array
    """The rows that bear each key."""
    keyless: int
    estimates: list[Estimates]


def estimate_groups(
    table: Table, terms: Terms, selection: Selection, by: Sequence[str], errors: Errors
) -> Census:
    design = _shared_design(table, terms, errors)
    if design is not None:
        passes = GroupPass(design, selection, by)
        try:
            summed = _summed(table, passes)
        except TooManyProducts:
            summed = None
        if summed:
            keys, sums, rows = summed
            with np.errstate(all="ignore"):
                estimates = list(_estimates(table, passes, keys, sums, errors)) if keys else []
            return Census(keys, sums.seen, rows - int(sums.seen.sum()), estimates)
    return _counted(table, selection.wanted(terms.kinds), by)


def _check_count(groups: int, by: Sequence[str]) -> None:
    if groups > MAX_GROUPS:
        raise FitlineError(
            f"{' and '.join(by)} makes more than {MAX_GROUPS:,} groups, the limit. Use wider groups."
        )


def _counted(table: Table, wanted: Wanted, by: Sequence[str]) -> Census:
    def work(batch: Batch) -> tuple[dict[Hashable, int], int]:
        codes, keys = group_codes(batch, by)
        counts = np.bincount(codes[codes >= 0])
        return {keys[code]: int(counts[code]) for code in np.flatnonzero(counts).tolist()}, int(
            (codes < 0).sum()
        )

    sizes: dict[Hashable, int] = {}
    keyless = 0
    for counts, missing in table.map({name: wanted[name] for name in by}, work):
        keyless += missing
        for key, count in counts.items():
            sizes[key] = sizes.get(key, 0) + count
        _check_count(len(sizes), by)
    return Census(list(sizes), np.array(list(sizes.values()), np.intp), keyless, [])


def _shared_design(table: Table, terms: Terms, errors: Errors) -> Design | None:
    """One design whose slots hold every group's columns, if there is one and it is narrow."""
    if errors.kind in ("cluster", "hac") or terms.learns:
        return None
    found: dict[str, set[str]] = {factor.column: set() for factor in terms.factors}
    names = list(found)

    def labels(batch: Batch) -> list[list[str]]:
        columns = [as_coded(batch, name) for name in names]
        return [
            [c.labels[code] for code in np.flatnonzero(np.bincount(c.codes[c.codes >= 0])).tolist()]
            for c in columns
        ]

    for part in table.map({name: terms.kinds[name] for name in names}, labels) if names else ():
        for seen, more in zip(found.values(), part, strict=True):
            seen.update(more)
            if len(seen) > _MOST_SLOTS:
                return None
    declared = {name: table.declared_levels(table.resolve(name)) for name in names}
    design = Design(terms, {name: ordered_levels(found[name], declared[name]) for name in names})
    return design if design.slot_count <= _MOST_SLOTS and all(found.values()) else None


def _summed(table: Table, passes: GroupPass) -> tuple[list[Hashable], GroupSums, int] | None:
    """The keys, their sums and the table's length; None if it has no rows."""
    numbers: dict[Hashable, int] = {}
    total, rows = None, 0
    for size, (keys, part) in table.map(passes.wanted, lambda b: (b.size, passes.sums(b)), passes.batch_rows):
        rows += size
        groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)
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
    table: Table, passes: GroupPass, keys: list[Hashable], sums: GroupSums, errors: Errors
) -> Iterator[Estimates]:
    design, frequency, robust = passes.design, passes.selection.frequency, errors.kind != "classical"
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
    left = solutions.residual_squares
    variances = solutions.unit_variances * (left / df)[:, None]
    if robust and len(groups := np.flatnonzero(plain)):
        meat = products(groups, partial(_scores, {"hc2": 0.5, "hc3": 1.0}.get(errors.kind, 0.0), frequency))
        root, factor = solutions.root[groups], left * (n / df if errors.kind == "hc1" else 1.0)
        sandwiches = np.einsum("gij,gij->gi", root @ meat[:, :-1, :-1], root) * factor[groups, None]
        plain[groups] = (sandwiches >= 1e-4 * variances[groups]).all(axis=1)
        variances[groups] = sandwiches
    unexplained = np.where(solutions.rank > centred, np.minimum(left / total, 1.0), 1.0)
    statistics = np.column_stack(
        [
            n,
            sums.seen - sums.rows,
            df,
            df,
            np.sqrt(left / df),
            1 - unexplained,
            1 - unexplained * (n - centred) / df,
        ]
    )
    for groups, own, columns in designs:
        groups = groups[plain[groups]]
        cells = (groups[:, None], columns)
        labels = [column.label for column in own.columns]
        yield Estimates(groups, labels, solutions.coef[cells], np.sqrt(variances[cells]), statistics[groups])


def _total_squares(design: Design, solutions: GroupSolutions) -> tuple[bool, Array, Array]:
    """Whether R² is centred, each group's sum of squares, and whether both are beyond doubt."""
    products, terms = solutions.sums.products, design.terms
    weight, squares = products[:, 0, 0], products[:, -1, -1]
    if terms.intercept or any(len(t.variables) == 1 and t.variables[0] in terms.factors for t in terms.terms):
        about_mean = squares - products[:, 0, -1] ** 2 / weight
        return True, about_mean, about_mean > 1e-3 * squares
    projection = np.einsum("gi,gij->gj", products[:, 0, :-1], solutions.root)
    return False, squares, (projection**2).sum(axis=1) < (1 - 1e-6) * weight


def _scores(power: float, frequency: bool, whitened: Array, weights: Array | None) -> Array:
    """Whitened tiles, whose last column is the residual, as the scores behind HC0 to HC3."""
    residuals, leverages = whitened[:, -1], np.einsum("tir,tir->tr", whitened[:, :-1], whitened[:, :-1])
    if frequency and weights is not None:
        repeats = np.maximum(weights, 1.0)
        residuals, leverages = residuals / np.sqrt(repeats), leverages / repeats
    scores = np.where(leverages < _HIGHEST_LEVERAGE, residuals / (1 - leverages) ** power, np.nan)
    return whitened * scores[:, None]
