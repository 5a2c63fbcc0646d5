"""One fit a group. Plain least squares is solved for all groups at once, and the rest one by one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.table import Table
from fitline.document import numbers
from fitline.errors import FitlineError, listing
from fitline.fitting.batched import considered_groups, estimate_groups
from fitline.fitting.family import Family, GroupSource, SharedFacts
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import formula_notes
from fitline.fitting.pipeline import reading_notes
from fitline.fitting.procedure import Procedure
from fitline.formula.learn import ordered_levels


def fit_groups(frame: ModelFrame, by: Sequence[str], procedure: Procedure) -> Family:
    table, source = frame.table, GroupSource(frame, by, procedure)
    considered = considered_groups(frame, by)
    if considered and not considered.keys:
        raise frame.selection.no_rows()
    census = estimate_groups(frame, by, procedure, considered)
    if not census.keys:
        raise FitlineError(f"No row has a value of {listing(by)}, so there are no groups. Check the data.")
    order = _key_order(census.keys, by, table)
    if considered:  # A group that the condition rules out whole is no group.
        kept = set(considered.keys)
        order = order[[census.keys[group] in kept for group in order.tolist()]]
    labels, sizes = [census.keys[group] for group in order.tolist()], census.sizes[order]
    places = np.zeros(len(census.keys), np.intp)
    places[order] = np.arange(len(order))
    batched = [part._replace(groups=places[part.groups]) for part in census.estimates if len(part.groups)]

    left = np.setdiff1d(
        np.arange(len(labels)), np.concatenate([[], *(part.groups for part in batched)]), True
    )
    models, reasons = {}, {}
    if len(left):
        split = source.split([labels[group] for group in left], sizes[left])
        for place, group in enumerate(left.tolist()):
            try:
                models[group] = source.fit(split[place]).without_rows()
            except FitlineError as error:
                reasons[group] = str(error)
    if len(reasons) == len(labels):
        raise FitlineError(f"No group could be fitted. In {labels[0]!r}: {reasons[0]}")

    wanted = frame.selection.wanted(frame.terms.kinds)
    remarks = [*frame.notes, *reading_notes(table, wanted)]
    if keyless := (considered or census).keyless:
        remarks.append(f"Left out {numbers.count(keyless, 'row')} with {' or '.join(by)} missing.")
    numeric = [table.kind(table.resolve(name)) is Kind.NUMBER for name in by]
    shared = SharedFacts.of(frame, procedure, next(iter(models.values()), None), wanted)
    remarks += frame.selection.where.doubts if frame.selection.where else ()
    remarks += formula_notes(frame.terms)
    return Family(by, labels, numeric, sizes, reasons, remarks, models, shared, batched, source)


def _key_order(keys: Sequence[Any], by: Sequence[str], table: Table) -> Array:
    """Groups come in the order in which a factor's levels would."""
    ranks = []
    for name, labels in zip(by, [keys] if len(by) == 1 else zip(*keys, strict=True), strict=True):
        ordered = ordered_levels(dict.fromkeys(labels), table.declared_levels(table.resolve(name)))
        rank = dict(zip(ordered, range(len(ordered)), strict=True))
        ranks.append([rank[label] for label in labels])
    return np.lexsort(ranks[::-1])
