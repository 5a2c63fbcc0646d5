"""What the default model must know of each column. It comes from every row, so size changes no choice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Kind, WholeLabels, is_missing
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.selection import Selection
from fitline.numerics.totals import added
from fitline.records import record

MOST_LEVELS = 1000
_WORTH_SAVING_A_PASS, _SAMPLE_ROWS = 50_000, 2048


@record
class ColumnCount:
    """Of a run of rows. Neighbouring runs add."""

    rows: int
    filled: int
    levels: frozenset[str] | None = frozenset()
    """Those of a text column; None past MOST_LEVELS."""
    whole: bool = True
    """Whether it is free of fractions."""
    ends: tuple[Any, Any] | None = None
    """The least and the greatest value."""
    rises: bool = True
    """Whether each value is above the one before."""
    total: float = 0.0

    def __add__(self, other: "ColumnCount") -> "ColumnCount":
        levels = None if self.levels is None or other.levels is None else self.levels | other.levels
        ends, rises = self.ends or other.ends, self.rises and other.rises
        if self.ends and other.ends:
            ends = min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])
            rises = rises and self.ends[1] < other.ends[0]
        return ColumnCount(
            self.rows + other.rows,
            self.filled + other.filled,
            levels if levels is not None and len(levels) <= MOST_LEVELS else None,
            self.whole and other.whole,
            ends,
            rises,
            self.total + other.total,
        )

    @property
    def is_constant(self) -> bool:
        return self.ends[0] == self.ends[1] if self.ends else self.levels is not None and len(self.levels) < 2

    @property
    def counts_rows(self) -> bool:
        """Whether it is 1, 2, 3 from any start: in any order, or in order with a few rows taken out."""
        if not (self.ends and self.whole and self.filled == self.rows):
            return False
        low, high = self.ends
        if self.rises:
            return bool(self.rows >= 0.9 * (high - low + 1))
        middle = abs(self.total / self.rows - (low + high) / 2) < 1e-12 * abs(high)
        return bool(high - low + 1 == self.rows and middle and low in (0, 1))


def _count(column: Any) -> ColumnCount:
    if isinstance(column, Coded):
        used = np.flatnonzero(np.bincount(codes := column.codes[column.codes >= 0]))
        labels = column.labels
        levels = frozenset(labels[code] for code in used.tolist()) if len(used) <= MOST_LEVELS else None
        whole = isinstance(labels, WholeLabels) or not any("." in labels[code] for code in used.tolist())
        return ColumnCount(len(column), len(codes), levels, whole)
    values = column[~gaps] if (gaps := np.isnan(column)).any() else column
    if not len(values):
        return ColumnCount(len(column), 0)
    if values.dtype.kind == "M":
        return ColumnCount(len(column), len(values), whole=False, ends=(values.min(), values.max()))
    # The first rows settle it for nearly every measurement, which then needs no further scan.
    whole = all(np.array_equal(part, np.floor(part)) for part in (values[:16], values))
    ends = float(values.min()), float(values.max())
    if not (whole and np.isfinite(ends).all()):
        return ColumnCount(len(column), len(values), whole=False, ends=ends)
    rises = bool((values[1:] > values[:-1]).all())
    return ColumnCount(len(column), len(values), ends=ends, rises=rises, total=float(values.sum(dtype=float)))


def _rows(selection: Selection, needed: Mapping[str, Kind], batch: Batch) -> Array | slice:
    rows = selection.choose(batch, needed).rows
    return slice(None) if rows is None else rows


def _counts(names: Sequence[str], chosen: Callable[[Batch], Any], batch: Batch) -> list[ColumnCount]:
    rows = chosen(batch)
    return [_count(batch.column(name)[rows]) for name in names]


def column_counts(
    table: Table, kinds: Mapping[str, Kind], selection: Selection, needed: Mapping[str, Kind]
) -> dict[str, ColumnCount]:
    """One pass, over the rows of the selection that have all the `needed` columns."""
    work = partial(_counts, list(kinds), partial(_rows, selection, needed))
    return dict(zip(kinds, table.reduce(selection.wanted({**needed, **kinds}), work, added), strict=True))


def presumed_counts(table: Table, kinds: Mapping[str, Kind]) -> dict[str, ColumnCount] | None:
    """From a sample, if it proves every column a measurement that varies, and so leaves only gaps unknown."""
    numeric = set(kinds.values()) == {Kind.NUMBER}
    if not (numeric and table.rereadable and (table.expected_rows() or 0) > _WORTH_SAVING_A_PASS):
        return None
    counts = {}
    if few := table.sample(kinds, _SAMPLE_ROWS):
        for name in kinds:
            count = _count(values := few.numbers(name))
            may_count_rows = count.whole and len(np.unique(values)) == few.size
            if count.filled < few.size or count.is_constant or may_count_rows:
                return None
            counts[name] = replace(count, whole=False)
    return counts


def _losses(names: Sequence[str], chosen: Callable[[Batch], Any], batch: Batch) -> Array:
    rows = chosen(batch)
    lost, counts = np.zeros(batch.size, bool)[rows], []
    for name in names:
        lost |= (gaps := is_missing(batch.column(name)[rows]))
        counts.append((gaps.sum(), lost.sum(), len(lost)))
    return np.array(counts)


def rows_lost(
    table: Table, kinds: Mapping[str, Kind], selection: Selection, needed: Mapping[str, Kind]
) -> list[list[int]]:
    """For each column: its gaps, the rows with a gap in it or an earlier one, and all the rows."""
    work = partial(_losses, list(kinds), partial(_rows, selection, needed))
    return list(table.reduce(selection.wanted({**needed, **kinds}), work, add).tolist())


def stray_cells(table: Table, kinds: Mapping[str, Kind]) -> dict[str, str]:
    """The columns that cannot be read as their kind, found by halving, each with its error."""
    kinds = {name: kind for name, kind in kinds.items() if kind is not Kind.TEXT}
    try:
        for _ in table.map(kinds, lambda _: None):
            pass
    except FitlineError as error:
        if len(kinds) < 2:
            return dict.fromkeys(kinds, str(error))
        items, half = list(kinds.items()), len(kinds) // 2
        return stray_cells(table, dict(items[:half])) | stray_cells(table, dict(items[half:]))
    return {}
