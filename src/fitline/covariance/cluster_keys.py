"""Which cluster each row is in, by one numbering across batches."""

from collections.abc import Sequence

import numpy as np

from fitline.data.batch import Array, Batch, label_numbers
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.formula.design import as_coded
from fitline.numerics.totals import Grouped

Labels = list[Sequence[str]]


def cluster_codes(batch: Batch, block: Block, names: Sequence[str]) -> tuple[Labels, Array]:
    """Each column's labels in this batch, and the rows' codes among them (columns x rows)."""
    columns = [as_coded(batch, name) for name in names]
    return [c.labels for c in columns], np.array([block.pick(c.codes) for c in columns], np.intp)


def require_two(name: str, clusters: int) -> None:
    if clusters < 2:
        raise FitlineError(f"Column {name!r} holds only one cluster. Clustered errors need two or more.")


class Numbering:
    """One numbering of a column's labels across batches, each of which may code them in its own way."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._labels: Sequence[str] = ()
        self._lookup = np.empty(0, np.intp)

    def __call__(self, labels: Sequence[str]) -> Array:
        if labels is self._labels:
            return self._lookup
        if not len(self._labels) and not self._numbers:  # Data in memory has one list of labels throughout.
            self._lookup = np.arange(len(labels))
        else:
            numbers = self._numbers = self._numbers or {label: at for at, label in enumerate(self._labels)}
            self._lookup = label_numbers(labels, numbers)
        self._labels = labels
        return self._lookup

    @property
    def labels(self) -> Sequence[str]:
        """By number."""
        return list(self._numbers) or self._labels

    def renumbered(self, labels: Sequence[str], part: Grouped) -> Grouped:
        """Its first row of keys holds the codes."""
        return Grouped(np.vstack([self(labels)[part.keys[0]], part.keys[1:]]), part.sums)


class Numberings:
    """A `Numbering` for each of several columns."""

    def __init__(self, columns: int) -> None:
        self._each = [Numbering() for _ in range(columns)]

    def renumbered(self, labels: Labels, way: Sequence[int], part: Grouped, first: int = 0) -> Grouped:
        """From its row `first` on, `part.keys` holds the codes of the columns in `way`."""
        keys = list(part.keys)
        for row, column in enumerate(way, first):
            keys[row] = self._each[column](labels[column])[keys[row]]
        return Grouped(np.array(keys), part.sums)
