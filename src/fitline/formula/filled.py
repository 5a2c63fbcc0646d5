"""A batch with its gaps filled, as a model fitted with `impute=True` reads it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column, Kind, is_missing

FILLS = "(fills)"
"""The key of the `Fills` among a design's states, which no call can have."""
MISSING_LEVEL = "(missing)"

Fills: TypeAlias = Mapping[str, float | str]
"""What takes the place of a gap in each column: a number, a date in days since 1970, or a level."""


def date_at(days: float) -> np.datetime64:
    """To the second."""
    return np.datetime64(round(days * 86_400), "s")


def fill_text(fill: float | str, kind: Kind) -> str:
    if isinstance(fill, str):
        return fill
    return (
        str(date_at(fill)).removesuffix("T00:00:00").replace("T", " ")
        if kind is Kind.DATE
        else f"{fill:.10g}"
    )


def with_fill(column: Column, fill: float | str) -> Column:
    if not (gaps := is_missing(column)).any():
        return column
    if isinstance(column, Coded):
        labels = list(column.labels)
        labels += [str(fill)] * (fill not in labels)
        return Coded(np.where(gaps, np.int32(labels.index(str(fill))), column.codes), labels)
    if isinstance(fill, str):  # Something else, such as the condition, reads this factor as numbers.
        return column
    return np.where(gaps, date_at(fill) if column.dtype.kind == "M" else np.float64(fill), column)


class FilledBatch(Batch):
    """A column is filled when it is first asked for."""

    __slots__ = ("fills", "raw")

    def __init__(self, batch: Batch, fills: Fills) -> None:
        super().__init__(batch.start, batch.size, {})
        self.raw: Batch = unfilled(batch)
        self.fills = fills

    def column(self, name: str) -> Column:
        if name not in self._columns:
            column = self.raw.column(name)
            self._columns[name] = with_fill(column, self.fills[name]) if name in self.fills else column
        return self._columns[name]

    def strips(self, names: Sequence[str]) -> list[Array]:
        fills = np.array([self.fills.get(name, np.nan) for name in names])[:, None]
        strips, place = [], 0
        for strip in self.raw.strips(names):
            gaps = np.isnan(strip)
            strips.append(np.where(gaps, fills[place : place + len(strip)], strip) if gaps.any() else strip)
            place += len(strip)
        return strips

    def cut(self, start: int, stop: int) -> Batch:
        return FilledBatch(self.raw.cut(start, stop), self.fills)


def unfilled(batch: Batch) -> Batch:
    return batch.raw if isinstance(batch, FilledBatch) else batch


def filled(batch: Batch, fills: Fills | None) -> Batch:
    if not fills or (isinstance(batch, FilledBatch) and batch.fills is fills):
        return batch
    return FilledBatch(batch, fills)
