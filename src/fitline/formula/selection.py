"""Which rows of a batch are observations, and a count of those that are not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch, Kind, is_missing
from fitline.errors import FitlineError, RowError
from fitline.formula.block import Block
from fitline.formula.filled import unfilled
from fitline.records import record

if TYPE_CHECKING:
    from fitline.data.timeline import Chronology
    from fitline.formula.row_expression import RowExpression

GIVEN_WEIGHTS = "(weights)"
"""The column name of weights passed as a vector."""
_OTHER_WEIGHTS = "Leave out such rows with where= (--where), or choose other weights"


class UsedRows(NamedTuple):
    rows: Array | None
    """Ascending places in the batch, or None for all."""
    dropped: Counter[str]
    """By reason; a row counts under its first."""


@record
class _Narrowed:
    outer: Callable[[Batch], Array]
    inner: Callable[[Batch], Array]

    def __call__(self, batch: Batch) -> Array:
        return self.outer(batch) & self.inner(batch)


@dataclass(frozen=True)
class Selection:
    weights: str | None = None
    frequency: bool = False
    """Whether the weights count repeats of a row, and not its precision."""
    required: Mapping[str, Kind] = field(default_factory=dict)
    """Further columns, such as clusters, that a row must have."""
    subset: Callable[[Batch], Array] | None = None
    """A mask of the rows to consider at all, such as the training rows. The rest are not counted."""
    where: RowExpression | None = None
    """The user's condition. Rows that fail it are not counted; those that a gap leaves open are dropped."""
    weighting: RowExpression | None = None
    """How the weights are worked out, if `weights` is arithmetic and not a column."""
    order: Chronology | None = None
    impute: bool = False
    """Whether a gap is filled, and so drops no row, unless it is in one of the `unfilled` columns."""
    unfilled: tuple[str, ...] = ()

    @property
    def has_precisions(self) -> bool:
        return self.weights is not None and not self.frequency

    def no_rows(self) -> FitlineError:
        if self.where:
            return FitlineError(
                f"No row meets {self.where.text[:200]} and has all the model's columns filled in. "
                "Check the condition."
            )
        return FitlineError("No row has all the model's columns filled in. Leave out the emptiest column.")

    def considered(self, batch: Batch) -> Array:
        """A mask of the rows that `where` does not rule out."""
        return self.where(batch) != 0 if self.where else np.ones(batch.size, bool)

    def row_weights(self, batch: Batch) -> Array:
        return self.weighting(batch) if self.weighting else batch.numbers(str(self.weights))

    def within(self, mask: Callable[[Batch], Array]) -> Selection:
        return replace(self, subset=mask if self.subset is None else _Narrowed(self.subset, mask))

    @property
    def first_subset(self) -> Callable[[Batch], Array] | None:
        """Before it was narrowed: the training rows, say, with the singletons that a fit then dropped."""
        subset = self.subset
        while isinstance(subset, _Narrowed):
            subset = subset.outer
        return subset

    def weighing(self, batch: Batch, block: Block) -> Block:
        return block if self.weights is None else replace(block, weights=self.row_weights(batch))

    def wanted(self, kinds: Mapping[str, Kind]) -> Mapping[str, Kind]:
        """The columns to read, given those of the formula."""
        return _joined(self._needed(kinds), self.where.kinds) if self.where else self._needed(kinds)

    @property
    def weight_kinds(self) -> Mapping[str, Kind]:
        if self.weighting:
            return self.weighting.kinds
        return {} if self.weights is None else {self.weights: Kind.NUMBER}

    def _needed(self, kinds: Mapping[str, Kind]) -> Mapping[str, Kind]:
        """The columns that a row must have."""
        if not self.required and self.weights is None:
            return kinds
        return _joined(kinds, {**self.required, **self.weight_kinds})

    def takes_all_complete(self, batch: Batch) -> bool:
        """Whether only a gap in the formula's own columns could drop a row of this batch."""
        if self.subset is not None or self.frequency or self.where or self.weighting:
            return False
        if self.required and _may_have_gaps(batch, self.required).any():
            return False
        return self.weights is None or bool(batch.numbers(self.weights).min() > 0)

    def choose(self, batch: Batch, kinds: Mapping[str, Kind]) -> UsedRows:
        """The rows with every value present and a positive weight. An infinite value is an error."""
        wanted, weights, batch = self._needed(kinds), None, unfilled(batch)
        keep = None if self.subset is None else self.subset(batch)
        dropped: Counter[str] = Counter()
        if self.where:
            keep = _meeting(self.where, batch, keep, dropped)
        # A column of the formula is read as numbers if the condition computes with it.
        wanted = (
            {name: kind for name, kind in self.wanted(kinds).items() if name in wanted}
            if self.where
            else wanted
        )
        suspect = _may_have_gaps(
            batch, {n: wanted[n] for n in self.unfilled if n in wanted} if self.impute else wanted
        )
        for strip in (
            batch.strips([n for n, kind in wanted.items() if kind is Kind.NUMBER]) if self.impute else ()
        ):
            if (infinite := np.isinf(strip)).any():
                suspect |= infinite.any(axis=0)
        if self.weights is not None:
            weights = self.row_weights(batch)
            suspect |= ~((weights > 0) & (weights < np.inf)) if self.weighting else weights <= 0
            if self.frequency and weights.dtype.kind == "f":
                suspect |= weights != np.floor(weights)
        places = np.flatnonzero(suspect if keep is None else suspect & keep)
        if len(places):
            keep = np.ones(batch.size, bool) if keep is None else keep.copy()
            keep[places] = False
            keep[self._cleared(batch, wanted, weights, places, dropped)] = True
        return UsedRows(None if keep is None else np.flatnonzero(keep), dropped)

    def _cleared(
        self,
        batch: Batch,
        wanted: Mapping[str, Kind],
        all_weights: Array | None,
        places: Array,
        dropped: Counter[str],
    ) -> Array:
        def drop(reason: str, mask: Array) -> Array:
            if count := int(mask.sum()):
                dropped[reason] += count
            return places[~mask] if count else places

        if all_weights is not None:
            weights = all_weights[places]
            _refuse(batch, places[weights < 0], f"The weight {self.weights!r} is negative", "Use 0 or more")
            if self.frequency:
                problem = f"The frequency weight {self.weights!r} is not a whole number"
                _refuse(
                    batch, places[np.floor(weights) < weights], problem, "For precision weights, use weights"
                )
            places = drop("zero weight", weights == 0)
        for name in filter(self.unfilled.__contains__, wanted) if self.impute else wanted:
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
        if all_weights is not None:
            problem = f"The weight {self.weights} is infinite or undefined"
            _refuse(batch, places[~np.isfinite(all_weights[places])], problem, _OTHER_WEIGHTS)
        return places


EVERY_ROW = Selection()


def _joined(kinds: Mapping[str, Kind], extra: Mapping[str, Kind]) -> dict[str, Kind]:
    return {
        **kinds,
        **{name: kind for name, kind in extra.items() if kinds.get(name, Kind.TEXT) == Kind.TEXT},
    }


def _meeting(where: RowExpression, batch: Batch, keep: Array | None, dropped: Counter[str]) -> Array:
    """Those of the kept rows at which the condition is true."""
    truth = where(batch) if keep is None else np.where(keep, where(batch), 0.0)
    places = np.flatnonzero((truth != 0) & (truth != 1))
    problem = f"where={where.text[:200]!r} is neither true nor false"
    _refuse(batch, places[~np.isnan(truth[places])], problem, "Write a comparison, such as x > 0")
    for name in where.kinds:
        if (missing := is_missing(batch.column(name)[places])).any():
            dropped[f"{name} missing"] += int(missing.sum())
            places = places[~missing]
    _refuse(batch, places, problem, "Rule out such rows first, as in x > 0 & log(x) < 2")
    return np.asarray(truth == 1)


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
