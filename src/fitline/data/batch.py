"""A run of rows, as named columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"
    """Booleans too, as the labels "False" and "True"."""
    DATE = "date"


class WholeLabels(Sequence[str]):
    """The labels of ascending whole numbers. Each is spelt only when asked for: IDs come in millions."""

    __slots__ = ("values",)

    def __init__(self, values: Array) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, place: Any) -> Any:
        values = self.values[place]
        return list(map(str, values.tolist())) if isinstance(place, slice) else str(values)

    def __iter__(self) -> Iterator[str]:
        return map(str, self.values.tolist())


@dataclass(frozen=True, slots=True)
class Coded:
    """A text column: signed integer codes into distinct `labels`, with -1 for missing.

    Labels may be unused, and may differ from one batch to the next.
    """

    codes: Array
    labels: Sequence[str]

    def __getitem__(self, rows: slice | Array) -> "Coded":
        return Coded(self.codes[rows], self.labels)

    def __len__(self) -> int:
        return len(self.codes)

    def texts(self) -> Array:
        """An object array of the labels row by row, with None for missing."""
        return np.array([*self.labels, None], dtype=object)[self.codes]


Column: TypeAlias = Array | Coded
"""Numbers of any real dtype with NaN for missing, datetime64 with NaT, or coded text."""


def is_missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Coded) else np.isnan(column)


class Batch:
    """`size` consecutive rows of a table, of which the first is at position `start`."""

    __slots__ = ("_columns", "size", "start")

    def __init__(self, start: int, size: int, columns: dict[str, Column]) -> None:
        self.start = start
        self.size = size
        self._columns = columns

    def column(self, name: str) -> Column:
        return self._columns[name]

    def numbers(self, name: str) -> Array:
        column = self.column(name)
        assert not isinstance(column, Coded)
        return column

    def coded(self, name: str) -> Coded:
        column = self.column(name)
        assert isinstance(column, Coded)
        return column

    def strips(self, names: Sequence[str]) -> list[Array]:
        """These number columns as 2-D views (columns x rows), neighbours in memory sharing one."""
        return [self.numbers(name)[None] for name in names]

    def cut(self, start: int, stop: int) -> "Batch":
        stop = min(stop, self.size)
        columns = {name: column[start:stop] for name, column in self._columns.items()}
        return Batch(self.start + start, stop - start, columns)

    def cuts(self, size: int) -> Iterator["Batch"]:
        return (self.cut(start, start + size) for start in range(0, self.size, size))

    def renamed(self, sources: dict[str, str]) -> "Batch":
        return Batch(self.start, self.size, {name: self.column(source) for name, source in sources.items()})


def joined(batches: Sequence[Batch], names: Iterable[str]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    columns = {name: joined_column([batch.column(name) for batch in batches]) for name in names}
    return Batch(batches[0].start, sum(batch.size for batch in batches), columns)


def label_numbers(labels: Iterable[Any], numbers: dict[Any, int]) -> Array:
    """Each label's entry in `numbers`, where one that is new gets the next number."""
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)


def joined_column(parts: Sequence[Any]) -> Column:
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], Coded):
        return np.concatenate(parts)
    labels: Sequence[str]
    if all(isinstance(part.labels, WholeLabels) for part in parts):
        labels = WholeLabels(whole := np.unique(np.concatenate([part.labels.values for part in parts])))
        numbers = [np.searchsorted(whole, part.labels.values) for part in parts]
    else:
        places: dict[str, int] = {}
        numbers, labels = [label_numbers(part.labels, places) for part in parts], list(places)
    codes = (
        np.append(own, -1).astype(np.int32)[part.codes] for own, part in zip(numbers, parts, strict=True)
    )
    return Coded(np.concatenate(list(codes)), labels)
