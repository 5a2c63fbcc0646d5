"""From the `where` and `weights` that a user gives to a `Selection` on a table."""

from __future__ import annotations

import re
import warnings
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Batch, Kind
from fitline.data.table import Table
from fitline.errors import FitlineError, FitlineWarning, suggestion
from fitline.formula.selection import EVERY_ROW, Selection
from fitline.formula.variables import compared_levels
from fitline.formula.zones import check_zones

if TYPE_CHECKING:
    from fitline.formula.row_expression import RowExpression

_ARITHMETIC = re.compile(r"[-+*/^(`<>=!]")
_MOST_SUGGESTED = 1000


def selection_for(table: Table, weights: str | None, frequency: bool, where: Any) -> Selection:
    if weights is None and where is None:
        return EVERY_ROW
    weighting = None if weights is None else weighting_for(table, weights)
    return Selection(weights, frequency, where=where_for(table, where), weighting=weighting)


def _on(table: Table, text: str) -> RowExpression:
    from fitline.formula.row_expression import RowExpression

    made = RowExpression.of(text, lambda name: table.kind(table.resolve(name)), table.has)
    check_zones(table, made.kinds, [made.node])
    return made


def weighting_for(table: Table, weights: str) -> RowExpression | None:
    """None if `weights` is a column's name, which wins over what it would mean as arithmetic."""
    return None if table.has(weights) or not _ARITHMETIC.search(weights) else _on(table, weights)


def where_for(table: Table, where: Any) -> RowExpression | None:
    if where is None:
        return None
    if not isinstance(where, str) or not where.strip():
        raise FitlineError("where is a condition as text, such as where='year >= 1990 & region != \"West\"'.")
    condition = _on(table, where.strip())
    compared = compared_levels([condition.node]) if table.rereadable else {}
    doubts = tuple(filter(None, (_absent(table, name, set(labels)) for name, labels in compared.items())))
    for doubt in doubts:
        warnings.warn(doubt, FitlineWarning, stacklevel=2)
    return replace(condition, doubts=doubts)


def _absent(table: Table, name: str, labels: set[str]) -> str | None:
    """A misspelt level would leave in the rows that it was to leave out. The look ends once all are found."""

    def present(batch: Batch) -> set[str]:
        column = batch.coded(name)
        return {column.labels[code] for code in np.flatnonzero(np.bincount(column.codes + 1)[1:]).tolist()}

    seen: set[str] = set()
    found: Any = table.map({name: Kind.TEXT}, present)
    with closing(found):
        for own in found:
            if not (labels := labels - own):
                return None
            seen |= own if len(seen) < _MOST_SUGGESTED else set()
    absent = min(labels)
    hint = suggestion(absent, sorted(seen)[:_MOST_SUGGESTED])
    return f"where= looks for {absent!r} in {name}, but no row has it. {hint}".strip()
