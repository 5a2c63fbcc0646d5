"""The contract of a formula function that learns from the rows, or gives several columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.bases import register_bases
from fitline.formula.operand import ELEMENTARY, Operand
from fitline.formula.syntax import Node

State: TypeAlias = Mapping[str, Any]
"""What a basis learned: finite numbers and lists of them, which the model file stores as they are."""

if TYPE_CHECKING:
    from fractions import Fraction

BASES: dict[str, type["Basis"]] = {}


def bases() -> dict[str, type["Basis"]]:
    """By name. They are imported when a formula first calls a function."""
    register_bases()
    return BASES


@dataclass(frozen=True)
class Basis:
    """One call in a formula. A subclass is a frozen dataclass, and giving it a `name` registers it.

    Its fields (int, float, bool, str or a tuple of floats) are the call's arguments after the first.
    It defines `expressions` or `columns`, and all else is optional. It refuses options, in `__post_init__`,
    and rows, in `learn`, with a FitlineError.
    """

    name: ClassVar[str]
    other_spellings: ClassVar[Sequence[str]] = ()
    """Other packages' names for it, which get a hint."""
    polynomial: ClassVar[bool] = False
    """Whether, whatever is learned, its k-th column is a polynomial in x of degree k."""
    undefined: ClassVar[str] = ""
    """The remedy for a row at which it has no value."""

    def __init_subclass__(cls) -> None:
        if (name := vars(cls).get("name")) is None:
            return
        if not cls.__module__.startswith("fitline."):
            register_bases()
        # A notebook may run a definition twice.
        if (
            name in (*ELEMENTARY, "I", "C", "c", "factor", "offset", "missing")
            or BASES.get(name, cls).__module__ != cls.__module__
        ):
            raise FitlineError(f"Formulas already have a function {name!r}. Give the basis another name.")
        BASES[name] = cls

    @property
    def width(self) -> int | None:
        """How many design columns it gives; None for a single value, which may stand inside arithmetic."""
        return None

    @property
    def is_factor(self) -> bool:
        """Whether, as a term of its own, its single value picks one of its `levels`."""
        return False

    def levels(self, state: State) -> dict[float, str]:
        """The label of each value that it can take, in order."""
        return {}

    def summarise(self, x: Array, repeats: Array | None, known: State) -> Any:
        """What one batch of the fitted rows teaches. The results add with `+`, in any grouping."""
        from fitline.numerics.scatter import MeanAndSquares

        return MeanAndSquares.of(x, repeats)

    def learn(self, summary: Any, known: State) -> State:
        """The state after a pass over all the rows. `known` is the state before it, at first empty."""
        return known

    def is_learned(self, state: State) -> bool:
        """Whether no further pass is needed."""
        return bool(state) or type(self).learn is Basis.learn

    def checked(self, state: State) -> State:
        """A state from a model file. It raises ValueError for one that evaluates, but cannot be right."""
        return state

    def expressions(self, x: Operand, state: State) -> Sequence[Operand]:
        """Its columns as arithmetic, which keeps extra digits and also runs in a report's calculator."""
        raise FitlineError(f"{self.name}() is not written as arithmetic. Predict with the fit itself.")

    def columns(self, x: Array, state: State) -> Sequence[Array]:
        """Its columns by any other means, used in preference. x may be NaN in rows that do not count."""
        raise NotImplementedError

    def recall(self, old: State, count: int, stretch: "Fraction", offset: "Fraction", known: State) -> Any:
        """For `update`: `summarise` of the rows that taught `old`, whose x is now stretch * x + offset."""
        raise FitlineError(f"{self.name}() cannot learn from new rows alone. Fit all the rows again.")

    def inverse(self, values: Array, state: State) -> tuple[Array, Array | float]:
        """For calibration: the x that gives each value, and its derivative by the value."""
        raise FitlineError(f"{self.name}() cannot be undone. Make it a column of its own, and fit on that.")

    def describe(self, x: Node, column: int) -> Node | str:
        """For tables: a note that tells this column from others of x, or the arithmetic that it equals."""
        return ", ".join([self.name, *self._options(), f"column {column + 1}"])

    def higher_degrees(self) -> Sequence["Basis"]:
        """What the checks may try in place of a polynomial, when the residuals bend."""
        return ()

    def written(self, x: str) -> str:
        """The call in one spelling."""
        return f"{self.name}({', '.join([x, *self._options()])})"

    def _options(self) -> list[str]:
        return [
            f"{option.name}=" * bool(place) + repr(list(value) if isinstance(value, tuple) else value)
            for place, option in enumerate(fields(self))
            if (value := getattr(self, option.name)) != option.default
        ]
