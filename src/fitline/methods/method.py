"""The contract of an estimator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fitline.data.batch import Kind
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate
from fitline.moments.sample import Sample
from fitline.resampling.scheme import FoldScheme

if TYPE_CHECKING:
    from fitline.resampling.folds import Folds
    from fitline.resampling.validation import HeldOutError


@dataclass(frozen=True)
class Method(ABC):
    """A subclass's fields are its options, which it checks in `__post_init__`."""

    default_se: ClassVar[str | None] = None
    """If its estimates have a `solution`, it takes `se=`, and this is the default."""

    also_takes: ClassVar[tuple[str, ...]] = ()
    """Options of its function that are not its own fields."""

    absorbs: ClassVar[bool] = False
    """Whether its formula may have absorbed factors."""

    instrumented: ClassVar[bool] = False
    """Whether its formula may have instruments."""

    @abstractmethod
    def estimate(self, sample: Sample) -> Estimate: ...

    def check_errors(self, kind: str, allows_dependence: bool) -> None:
        """Raise if `se=` names a kind other than its default that it cannot give."""
        if kind == "sandwich":
            raise FitlineError('se="sandwich" is for robust fits. Here, try se="hc3".')
        if kind in ("kernel", "jackknife"):
            raise FitlineError(f'se="{kind}" is for quantile or Deming fits. Here, try se="hc3".')

    @property
    def required(self) -> Mapping[str, Kind | None]:
        """Further columns that it reads, each with its kind, or None for the column's own."""
        return {}

    @property
    def vectors(self) -> Mapping[str, Any]:
        """The values of those that were not given by name."""
        return {}

    def nested_in(self, outer: FoldScheme) -> Method:
        """This method, as it runs on the training rows of those folds."""
        return self

    def cross_validate(
        self, sample: Sample, scheme: FoldScheme
    ) -> tuple[Estimate, Folds | None, HeldOutError]:
        """The estimate from all the rows, and the error of repeating the whole method in each fold."""
        from fitline.document import numbers
        from fitline.resampling.scoring import reasons, scored_sides
        from fitline.resampling.validation import HeldOutError

        folds, sums = scheme.folds(sample), []
        for fold in folds.tested:
            estimate = self.nested_in(scheme).estimate(sample.within(folds.training(fold)))
            held_out = sample.selection.within(folds.held_out(fold)).subset
            assert held_out
            sums += scored_sides(sample.table, estimate, [held_out])
        whole = self.estimate(sample)
        lost = sum((one.unscored for one in sums), Counter[str]())
        unscored = Counter({reason: n for reason, n in lost.items() if reason not in whole.tally.dropped})
        if not (sums := [one for one in sums if one.rows]):
            remedy = "Give time=False, for random folds" if scheme.in_time else "Use other folds"
            raise FitlineError(f"No held-out row can be scored ({reasons(unscored)}). {remedy}.")
        notes = [f"Left {numbers.count(unscored.total(), 'held-out row')} unscored: {reasons(unscored)}."]
        squares, weights = (
            np.array([one.squares for one in sums]),
            np.array([one.response.weight for one in sums]),
        )
        error = HeldOutError.of(folds.description, squares, weights, notes * bool(unscored))
        return whole, folds, replace(error, check_loss=sum(sums[1:], sums[0]).check_loss(whole.share_below))


@dataclass(frozen=True)
class FoldingMethod(Method):
    """One that may cross-validate, and so takes `folds`, `groups`, `time` and `seed`."""

    scheme: FoldScheme

    @property
    def required(self) -> Mapping[str, Kind | None]:
        return self.scheme.required

    @property
    def vectors(self) -> Mapping[str, Any]:
        return self.scheme.vectors

    def nested_in(self, outer: FoldScheme) -> Method:
        """Random folds go by position, so with the same count and seed one of its own would be empty."""
        own = self.scheme
        same = (own.count, own.seed, own.column) == (outer.count, outer.seed, outer.column)
        return replace(self, scheme=replace(own, seed=own.seed + same))
