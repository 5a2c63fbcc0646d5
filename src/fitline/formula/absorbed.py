"""The part of a formula after |: the factors to absorb, and how their levels are found in a batch."""

from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from fitline.data.batch import Array, Coded, WholeLabels
from fitline.formula.syntax import Formula, Node, fail
from fitline.records import cached_property, record

MAX_ABSORBED = 32
_MOST_TABULATED = 1 << 22
_MOST_MET = 1 << 18


def absorbed_factors(formula: Formula, resolve: Callable[[str], str]) -> tuple[tuple[str, ...], ...]:
    """The columns of each. `a:b` is one factor, whose levels are the combinations."""

    def parts(node: Node, sign: str) -> list[Node]:
        if node.op == "chain" and set(node.value[1:]) == {sign}:
            return [part for operand in node.args for part in parts(operand, sign)]
        return [node]

    def column(node: Node) -> str:
        if node.op == "call" and node.value in ("C", "factor", "as.factor") and len(node.args) == 1:
            node = node.args[0]
        if node.op != "name":
            remedy = "After |, join columns with +, and write a:b for the combinations of two."
            remedy += " A computed factor, such as month(date), goes before the |." * (node.op == "call")
            fail(formula.text, node.start, f"{node.text[:40]} cannot be absorbed.", remedy)
        resolve(node.value)
        return node.value

    factors: dict[frozenset[str], tuple[str, ...]] = {}
    for node in parts(formula.absorbed, "+") if formula.absorbed else ():
        columns = tuple(dict.fromkeys(map(column, parts(node, ":"))))
        factors.setdefault(frozenset(columns), columns)
        if len(factors) > MAX_ABSORBED:
            fail(formula.text, node.start, f"At most {MAX_ABSORBED} factors can be absorbed.", "Use fewer.")
    return tuple(factors.values())


def _places_in(ascending: Array, values: Array) -> Array:
    places = np.searchsorted(ascending, values).clip(max=len(ascending) - 1)
    return np.where(ascending[places] == values, places, -1)


@record
class ColumnLevels:
    """The labels of one column, in no set order. Some may belong to no row."""

    labels: Sequence[str]

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.labels, range(len(self.labels)), strict=True))

    @cached_property
    def _met(self) -> dict[int, tuple[Sequence[str], Array]]:
        """Other lists of labels, with their places. Many batches and passes bring the same list."""
        return {}

    def __reduce__(self) -> tuple[type, tuple[Sequence[str]]]:
        return ColumnLevels, (self.labels,)

    def codes(self, column: Coded) -> Array:
        """Each row's place among the labels, or -1."""
        if (theirs := column.labels) is self.labels:
            return column.codes
        if (known := self._met.get(id(theirs))) is None:
            if sum(len(labels) + 1000 for labels, _ in list(self._met.values())) > _MOST_MET:
                self._met.clear()
            known = self._met[id(theirs)] = theirs, np.append(self._lookup(theirs), -1).astype(np.int32)
        return known[1].take(column.codes)

    def _lookup(self, theirs: Sequence[str]) -> Array:
        if isinstance(ours := self.labels, WholeLabels) and isinstance(theirs, WholeLabels) and len(ours):
            return _places_in(ours.values, theirs.values)
        return np.fromiter(map(self._places.get, theirs, repeat(-1)), np.intp, len(theirs))


@record
class AbsorbedFactor:
    columns: tuple[str, ...]
    levels: tuple[ColumnLevels, ...]
    combinations: Array | None = None
    """Of several columns, the `keys` that occur, ascending."""

    @property
    def label(self) -> str:
        return ":".join(self.columns)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(own.labels) for own in self.levels)

    def __len__(self) -> int:
        return len(self.levels[0].labels if self.combinations is None else self.combinations)

    def keys(self, read: Callable[[str], Coded]) -> Array:
        """One number for each row's labels, or -1 if any is missing or unknown."""
        keys, *others = (own.codes(read(name)) for name, own in zip(self.columns, self.levels, strict=True))
        for codes, size in zip(others, self.shape[1:], strict=True):
            keys = np.where((keys < 0) | (codes < 0), -1, keys.astype(np.int64) * size + codes)
        return keys

    def codes(self, read: Callable[[str], Coded]) -> Array:
        """Each row's level, or -1."""
        keys = self.keys(read)
        if self.combinations is None:
            return keys.astype(np.int32, copy=False)
        if (size := int(np.prod(self.shape))) > min(_MOST_TABULATED, 16 * len(keys)):
            return _places_in(self.combinations, keys).astype(np.int32)
        places = np.full(size + 1, -1, np.int32)
        places[self.combinations] = np.arange(len(self))
        return places.take(keys)

    def column_codes(self, levels: Array) -> tuple[Array, ...]:
        """For each column, where these levels' labels are."""
        if self.combinations is None:
            return (levels,)
        return np.unravel_index(self.combinations[levels], self.shape)
