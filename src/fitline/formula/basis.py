"""The contract of a formula function that learns from the rows, such as center, scale and poly."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from fitline.data.batch import Array
from fitline.numerics.wide import Pair

State: TypeAlias = Mapping[str, Any]
"""What a basis learned: numbers and lists of them, which the model file stores as they are."""


class Basis(ABC):
    """One call in a formula, with its options. A subclass in `formula/bases/` is found by its `names`."""

    names: ClassVar[Sequence[str]]
    width: int | None = None
    """How many design columns it gives; None for a single value, which may stand inside arithmetic."""

    @abstractmethod
    def summarise(self, x: Array, repeats: Array | None, known: State) -> Any:
        """What one batch of the fitted rows teaches. The results add with `+`, in any grouping."""

    @abstractmethod
    def learn(self, summary: Any, known: State) -> State:
        """The state after a pass over all the rows."""

    def is_learned(self, state: State) -> bool:
        """Whether no further pass is needed."""
        return bool(state)

    @abstractmethod
    def columns(self, x: Pair, state: State, combine: Any) -> list[Pair]:
        """Its columns at these values. `combine(sign, left, right)` is arithmetic that keeps low words."""
