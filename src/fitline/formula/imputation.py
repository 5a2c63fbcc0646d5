"""`impute=True`: what the training rows put in the place of a gap, and the terms that mark one."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Batch, Kind, is_missing
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.basis import State
from fitline.formula.filled import MISSING_LEVEL, Fills
from fitline.formula.lags import lag_named
from fitline.formula.selection import Selection
from fitline.formula.syntax import parse, quote
from fitline.formula.terms import Terms, terms_with_kinds
from fitline.formula.variables import Factor, Numeric
from fitline.records import record

if TYPE_CHECKING:
    from fitline.formula.quantiles import Buckets

_HALF = np.array([0.5])
_MOST_DAYS = 1e11
_Medians = tuple[dict[str, float], Counter[str]]


def fillable(terms: Terms, selection: Selection) -> list[str]:
    """An offset, a lag and the response's own columns are data that no median can stand for."""
    used = [name for term in (*terms.terms, *terms.instruments) for name in term.columns]
    whole = {name for variable in (terms.response, *terms.offsets) for name in variable.columns}
    names = dict.fromkeys([*used, *sum(terms.absorbed, ())])
    return [name for name in names if name not in whole and not (selection.order and lag_named(name))]


@record
class _Found:
    rows: int
    gaps: Counter[str]
    values: dict[str, Buckets]

    def __add__(self, other: _Found) -> _Found:
        values = {name: own + other.values[name] for name, own in self.values.items()}
        return _Found(self.rows + other.rows, self.gaps + other.gaps, values)


@record
class _MedianPass:
    terms: Terms
    selection: Selection
    counted: Collection[str]
    known: Mapping[str, State]
    """How far the median of each column has been narrowed down."""

    def __call__(self, batch: Batch) -> _Found:
        rows = self.selection.choose(batch, self.terms.kinds).rows
        picked = slice(None) if rows is None else rows
        gaps = Counter({name: int(is_missing(batch.column(name))[picked].sum()) for name in self.counted})
        repeats = self.selection.row_weights(batch)[picked] * 1.0 if self.selection.frequency else None
        values = {}
        from fitline.formula.evaluate import Evaluator
        from fitline.formula.quantiles import Buckets

        for name, known in self.known.items():
            x = Evaluator(batch, {}).column(name)[0][picked]
            present = ~np.isnan(x)
            values[name] = Buckets.of(x[present], None if repeats is None else repeats[present], known)
        return _Found(batch.size if rows is None else len(rows), +gaps, values)


def _in_passes(terms: Terms, table: Table, selection: Selection, names: Collection[str]) -> _Medians:
    pending: dict[str, State] = {name: {} for name in names if terms.kinds[name] is not Kind.TEXT}
    found, gaps = dict[str, float](), Counter[str]()
    while names or pending:
        work = _MedianPass(terms, selection, names, pending)
        seen = table.reduce(selection.wanted(terms.kinds), work, _Found.__add__)
        if not seen.rows:
            raise selection.no_rows()
        states = {n: own.narrowed(_HALF, pending[n]) for n, own in seen.values.items() if len(own.keys)}
        found |= {name: float(own["quantiles"][0]) for name, own in states.items() if "quantiles" in own}
        pending = {name: own for name, own in states.items() if name not in found}
        gaps, names = gaps + seen.gaps, ()
    return found, gaps


def _at_once(terms: Terms, selection: Selection, names: Collection[str], batch: Batch) -> _Medians:
    """From a batch that has all the rows."""
    from fitline.formula.evaluate import Evaluator

    rows, evaluator = selection.choose(batch, terms.kinds).rows, Evaluator(batch, {})
    if rows is not None and not len(rows):
        raise selection.no_rows()
    picked, found, gaps = slice(None) if rows is None or len(rows) == batch.size else rows, {}, Counter[str]()
    for name in names:
        if terms.kinds[name] is Kind.TEXT:
            gaps[name] = int(np.count_nonzero(is_missing(batch.column(name))[picked]))
            continue
        x = np.array(evaluator.column(name)[0][picked])
        gaps[name] = int(np.count_nonzero(np.isnan(x)))
        if count := len(x) - gaps[name]:
            x.partition(middle := count // 2)  # Gaps sort last.
            found[name] = float(x[middle] if count % 2 else x[:middle].max() / 2 + x[middle] / 2) + 0.0
    return found, gaps


def medians(terms: Terms, table: Table, selection: Selection, names: Collection[str]) -> _Medians:
    """The exact median of those columns that have one, and every column's count of gaps."""

    def whole(batch: Batch) -> _Medians | None:
        return _at_once(terms, selection, names, batch) if batch.size == table.rows else None

    quick = None
    if names and table.in_memory and table.rows and not selection.frequency:
        quick = table.reduce(selection.wanted(terms.kinds), whole, lambda *_: None, table.rows)
    found, gaps = quick or _in_passes(terms, table, selection, names)
    for name in found:
        if terms.kinds[name] is Kind.DATE:
            found[name] = round(found[name] * 86_400) / 86_400
    return found, gaps


def learn_fills(terms: Terms, table: Table, selection: Selection) -> tuple[Terms, dict[str, float | str]]:
    """With an indicator for each column that has gaps, unless they are a level of its own."""
    names = fillable(terms, selection)
    found, gaps = medians(terms, table, selection, names)
    for name in names:
        if terms.kinds[name] is not Kind.TEXT and name not in found:
            raise FitlineError(
                f"Column {name!r} is empty in all the rows used, so it has no median. "
                f"Leave it out: write - {quote(name)}."
            )
    variables = [v for term in (*terms.terms, *terms.instruments) for v in term.variables]
    computed = {name for v in variables if isinstance(v, Numeric) or v.source for name in v.columns}
    levelled = {v.column for v in variables if isinstance(v, Factor)} - found.keys()
    unmarked = computed - levelled - set(terms.indicated)
    marks = [name for name in names if gaps[name] and name in unmarked]
    return _with_indicators(terms, tuple(marks)), {name: found.get(name, MISSING_LEVEL) for name in names}


@lru_cache(maxsize=8)
def _with_indicators(terms: Terms, names: tuple[str, ...]) -> Terms:
    if not names:
        return terms
    text, parsed = terms.expanded, parse(terms.expanded)
    after = parsed.absorbed or parsed.endogenous
    end = text.rindex("|", 0, after.start) if after else len(text)
    marks = "".join(f" + missing({quote(name)})" for name in names)
    longer = terms_with_kinds(f"{text[:end].rstrip()}{marks} {text[end:]}", terms.kinds)
    return replace(longer, formula=terms.formula)


def with_commonest(fills: Fills, totals: Mapping[str, Mapping[str, float]]) -> dict[str, float | str]:
    """A factor that had no gaps has no level for them, and so gives them its commonest."""
    return {
        name: max(sorted(own), key=own.__getitem__)
        if fill == MISSING_LEVEL and (own := totals.get(name)) and MISSING_LEVEL not in own
        else fill
        for name, fill in fills.items()
    }


def checked_fills(terms: Terms, levels: Mapping[str, tuple[str, ...]], fills: Any) -> dict[str, float | str]:
    """From a model file, or from a larger model."""

    def sound(name: str, fill: Any) -> bool:
        if terms.kinds[name] is Kind.TEXT:
            return isinstance(fill, str) and fill in levels.get(name, (MISSING_LEVEL,))
        most = _MOST_DAYS if terms.kinds[name] is Kind.DATE else math.inf
        return isinstance(fill, float) and abs(fill) < most

    if isinstance(fills, Mapping):
        kept = {name: fill for name, fill in fills.items() if name in terms.kinds}
        if all(sound(*pair) for pair in kept.items()):
            return kept
    raise FitlineError("The values that fill the gaps are damaged. Fit the model again.")
