"""Which rows of a batch are observations, and a count of those that are not."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch, Kind, is_missing
from fitline.data.timeline import Chronology
from fitline.errors import FitlineError, RowError
from fitline.formula.block import Block

GIVEN_WEIGHTS = "(weights)"
"""The column name of weights passed as a vector."""


class UsedRows(NamedTuple):
    rows: Array | None
    """Ascending places in the batch, or None for all."""
    dropped: Counter[str]
    """By reason; a row counts under its first."""


@dataclass(frozen=True)
class Selection:
    weights: str | None = None
    frequency: bool = False
    """Whether the weights count repeats of a row, and not its precision."""
    required: Mapping[str, Kind] = field(default_factory=dict)
    """Further columns, such as clusters, that a row must have."""
    subset: Callable[[Batch], Array] | None = None
    """A mask of the rows to consider at all, such as the training rows. The rest are not counted."""
    order: Chronology | None = None

    @property
    def has_precisions(self) -> bool:
        return self.weights is not None and not self.frequency

    def no_rows(self) -> FitlineError:
        return FitlineError("No row has all the model's columns filled in. Leave out the emptiest column.")

    def within(self, mask: Callable[[Batch], Array]) -> "Selection":
        outer = self.subset
        return replace(self, subset=mask if outer is None else lambda batch: outer(batch) & mask(batch))

    def weighing(self, batch: Batch, block: Block) -> Block:
        return block if self.weights is None else replace(block, weights=batch.numbers(self.weights))

    def wanted(self, kinds: Mapping[str, Kind]) -> Mapping[str, Kind]:
        """The columns to read, given those of the formula."""
        if not self.required and self.weights is None:
            return kinds
        extra = {**self.required, **({} if self.weights is None else {self.weights: Kind.NUMBER})}
        return {
            **kinds,
            **{name: kind for name, kind in extra.items() if kinds.get(name, Kind.TEXT) == Kind.TEXT},
        }

    def takes_all_complete(self, batch: Batch) -> bool:
        """Whether only a gap in the formula's own columns could drop a row of this batch."""
        if self.required or self.subset is not None or self.frequency:
            return False
        return self.weights is None or bool(batch.numbers(self.weights).min() > 0)

    def choose(self, batch: Batch, kinds: Mapping[str, Kind]) -> UsedRows:
        """The rows with every value present and a positive weight. An infinite value is an error."""
        wanted = self.wanted(kinds)
        keep = None if self.subset is None else self.subset(batch)
        suspect = _may_have_gaps(batch, wanted)
        if self.weights is not None:
            weights = batch.numbers(self.weights)
            suspect |= weights <= 0
            if self.frequency and weights.dtype.kind == "f":
                suspect |= weights != np.floor(weights)
        dropped: Counter[str] = Counter()
        places = np.flatnonzero(suspect if keep is None else suspect & keep)
        if len(places):
            keep = np.ones(batch.size, bool) if keep is None else keep.copy()
            keep[places] = False
            keep[self._cleared(batch, wanted, places, dropped)] = True
        return UsedRows(None if keep is None else np.flatnonzero(keep), dropped)

    def _cleared(
        self, batch: Batch, wanted: Mapping[str, Kind], places: Array, dropped: Counter[str]
    ) -> Array:
        def drop(reason: str, mask: Array) -> Array:
            if count := int(mask.sum()):
                dropped[reason] += count
            return places[~mask] if count else places

        if self.weights is not None:
            weights = batch.numbers(self.weights)[places]
            _refuse(batch, places[weights < 0], f"The weight {self.weights!r} is negative", "Use 0 or more")
            if self.frequency:
                problem = f"The frequency weight {self.weights!r} is not a whole number"
                _refuse(
                    batch, places[np.floor(weights) < weights], problem, "For precision weights, use weights"
                )
            places = drop("zero weight", weights == 0)
        for name in wanted:
            places = drop(f"{name} missing", is_missing(batch.column(name)[places]))
        faults = [
            (infinite[0], name)
            for name in wanted
            if wanted[name] is Kind.NUMBER and len(infinite := places[np.isinf(batch.numbers(name)[places])])
        ]
        if faults:
            place, name = min(faults)
            _refuse(
                batch, np.array([place]), f"Column {name!r} is infinite", "Correct it, or make it missing"
            )
        return places


def _refuse(batch: Batch, places: Array, problem: str, remedy: str) -> None:
    if len(places):
        raise RowError(f"{problem} in {{row}}. {remedy}.", batch.start + int(places[0]))


def _may_have_gaps(batch: Batch, wanted: Mapping[str, Kind]) -> Array:
    suspect = np.zeros(batch.size, bool)
    with np.errstate(all="ignore"):
        for strip in batch.strips([name for name, kind in wanted.items() if kind is Kind.NUMBER]):
            if strip.dtype.kind == "f":
                # A sum is finite only if all its terms are.
                suspect |= ~np.isfinite(
                    strip[0] if len(strip) == 1 else np.ones(len(strip), strip.dtype) @ strip
                )
    for name, kind in wanted.items():
        if kind is not Kind.NUMBER:
            suspect |= is_missing(batch.column(name))
    return suspect
