"""From the options that say how to cross-validate to the folds of a sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

from fitline.data.batch import Kind
from fitline.errors import FitlineError, check_whole, is_vector, is_whole
from fitline.moments.sample import Sample

if TYPE_CHECKING:
    from fitline.resampling.folds import Folds

DEFAULT_FOLDS = 10


class FoldOptions(TypedDict, total=False):
    """`fitline.cross_validate` describes them."""

    folds: Any
    groups: Any
    time: Any


@dataclass(frozen=True)
class FoldScheme:
    count: int | None = DEFAULT_FOLDS
    """The number of folds; None for one to each row, or to each value of `column`."""
    in_time: bool = False
    column: str | None = None
    seed: int = 0
    vector: Any = field(default=None, compare=False)
    """The values of `column`, if they are not in the data."""
    given: tuple[str, ...] = ()
    """The options that were given."""

    @classmethod
    def of(cls, options: Mapping[str, Any], vector_name: str = "({})") -> FoldScheme:
        folds, seed = options.get("folds", DEFAULT_FOLDS), options.get("seed", 0)
        check_whole("seed", seed, 0, 2**63)
        loo = isinstance(folds, str) and folds == "loo"
        labelled = not loo and (isinstance(folds, str) or is_vector(folds))
        from fitline.resampling.folds import MAX_FOLDS

        if not (loo or labelled or (is_whole(folds) and 2 <= folds <= MAX_FOLDS)):
            raise FitlineError(
                f'folds must be a whole number from 2 to {MAX_FOLDS:,}, or "loo", not {folds!r}.'
            )
        given = [
            n for n in FoldOptions.__annotations__ if not any(options.get(n) is x for x in (None, False))
        ]
        sources = [name for name in given if name != "folds" or labelled]
        if len(sources) > 1:
            raise FitlineError(
                f"{' and '.join(sources)} each say which rows share a fold. Give only one of them."
            )
        if loo and "time" in sources:
            raise FitlineError("Folds in time order are periods, not single rows. Give a number of folds.")
        column, vector = options[sources[0]] if sources else None, None
        if column is True and "time" in sources:
            column = None
        elif not isinstance(column, str | None):
            column, vector = vector_name.format(sources[0]), column
        count = None if loo or labelled else int(folds)
        return cls(count, "time" in sources, column, int(seed), vector, tuple(given))

    @property
    def required(self) -> dict[str, Kind | None]:
        return {} if self.column is None else {self.column: None if self.in_time else Kind.TEXT}

    @property
    def vectors(self) -> dict[str, Any]:
        return {} if self.vector is None else {str(self.column): self.vector}

    @property
    def leaves_one_out(self) -> bool:
        return self.count is None and self.column is None

    def refuse_unused(self, reason: str, remedy: str) -> None:
        """An option that would change nothing is an error."""
        if unused := [name for name in self.given if name != "time"]:  # That orders the rows for lags too.
            raise FitlineError(f"{unused[0]} is for cross-validation, which is not run {reason}. {remedy}.")

    def folds(self, sample: Sample) -> Folds:
        from fitline.resampling.folds import Shuffled, by_group, distinct_times, in_time_order, single_rows

        if self.in_time:
            if self.column is not None:
                from fitline.data.timeline import check_time_kind

                check_time_kind(self.column, sample.wanted[self.column])
            return in_time_order(sample, self.column, self.count or 0, or_fewer="folds" not in self.given)
        if self.column is not None:
            return by_group(sample, self.column, self.count, self.seed)
        if self.count is None:
            return single_rows(distinct_times(sample, None)[0], "Leaving out each row")
        return Shuffled(self.count, f"at random, seed {self.seed}", self.seed)
