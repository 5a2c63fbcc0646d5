"""One fit a group. Plain groups are solved all at once, and the rest one by one as any other fit is."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.table import Table
from fitline.document import numbers
from fitline.errors import FitlineError, FitlineWarning, listing
from fitline.formula.learn import ordered_levels
from fitline.inference.by_group import STATISTICS, Census, Estimates, estimate_groups
from fitline.inference.covariance import Errors
from fitline.models.estimated import aliasing_note
from fitline.models.fit import Fit
from fitline.models.group_fits import GroupFits, GroupSource
from fitline.models.problem import Problem


def fit_groups(problem: Problem, by: list[str], errors: Errors) -> GroupFits:
    table, terms, by = problem.table, problem.terms, list(dict.fromkeys(by))
    census = estimate_groups(table, terms, problem.selection, by, errors)
    if not census.keys:
        raise FitlineError(f"No row has a value of {listing(by)}, so there are no groups. Check the data.")
    source = GroupSource(problem, by, errors)
    estimates, reasons, notes = _one_by_one(source, census)
    estimates += census.estimates
    order = _key_order(census.keys, by, table)
    places = np.argsort(order)
    statistics = np.empty((len(order), len(STATISTICS)))
    for part in estimates:
        statistics[places[part.groups]] = part.statistics
    owners = np.concatenate([np.repeat(places[part.groups], len(part.terms)) for part in estimates])
    rows = np.argsort(owners, kind="stable")
    return GroupFits(
        terms.formula,
        tuple(by),
        errors.name,
        [census.keys[group] for group in order.tolist()],
        tuple(table.kind(table.resolve(name)) is Kind.NUMBER for name in by),
        census.sizes[order],
        statistics,
        np.append(0, np.cumsum(np.bincount(owners))),
        np.concatenate([np.tile(np.array(part.terms, object), len(part.groups)) for part in estimates])[rows],
        np.concatenate([part.coef.ravel() for part in estimates])[rows],
        np.concatenate([part.se.ravel() for part in estimates])[rows],
        dict(sorted((int(places[group]), reason) for group, reason in reasons.items())),
        {int(places[group]): own for group, own in notes.items()},
        _remarks(problem, by, census.keyless),
        table.pandas_index is not None,
        source,
    )


def _remarks(problem: Problem, by: Sequence[str], keyless: int) -> tuple[str, ...]:
    table, kinds = problem.table, problem.terms.kinds
    remarks = [*table.notes(list(map(table.resolve, problem.selection.wanted(kinds))))]
    if keyless:
        remarks.append(f"Left out {numbers.count(keyless, 'row')} with {' or '.join(by)} missing.")
    remarks += [f"{name} is a date: its slope is per day." for name in kinds if kinds[name] is Kind.DATE]
    return tuple(remarks)


def _one_by_one(
    source: GroupSource, census: Census
) -> tuple[list[Estimates], dict[int, str], dict[int, list[str]]]:
    """The groups that the census left: their estimates, why some have none, and the others' notes."""
    left = np.ones(len(census.keys), bool)
    for part in census.estimates:
        left[part.groups] = False
    groups = np.flatnonzero(left).tolist()
    if not groups:
        return [], {}, {}
    split = source.split([census.keys[group] for group in groups], census.sizes[groups])
    estimates, reasons, notes, aliased = [], {}, {}, []
    for place, group in enumerate(groups):
        try:
            fit = source.fit(split[place])
        except FitlineError as error:
            reasons[group] = str(error)
            estimates.append(_blank(group, census.sizes[group]))
            continue
        estimates.append(_estimates(group, fit))
        own = [aliasing_note(fit.aliased)] if fit.aliased else []
        aliased += [census.keys[group]] * len(own)
        if own := [*own, *fit.goodness.notes, *fit.covariance.notes]:
            notes[group] = own
    if len(reasons) == len(census.keys):
        raise FitlineError(f"No group could be fitted. In {census.keys[0]!r}: {reasons[0]}")
    if aliased:
        message = f"Terms are aliased, and so left without an estimate, in these groups: {listing(aliased)}."
        warnings.warn(message, FitlineWarning, stacklevel=4)
    return estimates, reasons, notes


def _blank(group: int, rows: int) -> Estimates:
    """One row of the table, for a group that was not fitted."""
    statistics = [{"n": 0, "n_dropped": rows, "df_residual": 0}.get(name, np.nan) for name in STATISTICS]
    nothing = np.full((1, 1), np.nan)
    return Estimates(np.array([group]), [None], nothing, nothing, np.array([statistics]))


def _estimates(group: int, fit: Fit) -> Estimates:
    statistics = [fit.covariance.df if name == "df" else getattr(fit, name) for name in STATISTICS]
    return Estimates(np.array([group]), fit.terms, fit.coef[None], fit.se[None], np.array([statistics]))


def _key_order(keys: Sequence[Any], by: Sequence[str], table: Table) -> Array:
    """Groups come in the order in which a factor's levels would."""
    ranks = []
    for name, labels in zip(by, [keys] if len(by) == 1 else zip(*keys, strict=True), strict=True):
        ordered = ordered_levels(dict.fromkeys(labels), table.declared_levels(table.resolve(name)))
        rank = dict(zip(ordered, range(len(ordered)), strict=True))
        ranks.append([rank[label] for label in labels])
    return np.lexsort(ranks[::-1])
