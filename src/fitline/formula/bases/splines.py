"""bs(x, 5) and ns(x, 4): B-splines and natural cubic splines, with the columns of R's splines package.

The state is `knots`: the lower boundary, the inner knots, and the upper boundary.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from operator import add
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.basis import Basis, State
from fitline.formula.operand import Operand
from fitline.formula.quantiles import Buckets
from fitline.formula.syntax import Node

MAX_SPLINE_COLUMNS = 200
MAX_SPLINE_DEGREE = 10


@dataclass(frozen=True)
class Ends:
    """The least and greatest of some values; and of those among them that an updated fit had before."""

    ends: tuple[float, float]
    before: tuple[float, float] | None = None

    def __add__(self, other: "Ends") -> "Ends":
        both = (*self.ends, *other.ends)
        return Ends((min(both), max(both)), self.before or other.before)

    def unmoved(self, remedy: str) -> tuple[float, float]:
        if self.before not in (None, self.ends):
            raise FitlineError(
                f"New rows outside its range would change the old rows' columns. {remedy}, "
                "or fit all the rows again."
            )
        return self.ends


class Curves(NamedTuple):
    """Combinations of B-splines. SciPy has them, but importing scipy.interpolate takes 0.1 s."""

    knots: Array
    mixing: Array
    """Curves x B-splines."""
    degree: int

    def at(self, x: Any, derivative: int = 0) -> Array:
        """Curves x points, by de Boor's recurrence. Beyond the knots the end pieces carry on."""
        knots, mixing, degree = self
        if derivative:
            spans = knots[degree + 1 : -1] - knots[1 : -degree - 1]
            slopes = degree * np.diff(mixing) / np.where(spans > 0, spans, np.inf)
            return Curves(knots[1:-1], slopes, degree - 1).at(x, derivative - 1)
        first = np.searchsorted(knots[degree + 1 : -degree - 1], x, "right")
        near = [knots[place:].take(first) for place in range(1, 2 * degree + 1)]
        gaps, splines = [x - knot for knot in near], [np.ones(np.shape(x))]
        for order in range(1, degree + 1):
            carried: Any = 0.0
            for place, spline in enumerate(splines):
                low, high = degree + place - order, degree + place
                share = spline / (near[high] - near[low])
                splines[place], carried = carried - gaps[high] * share, gaps[low] * share
            splines.append(carried)
        every = np.zeros((np.size(x), mixing.shape[1]))
        starts = np.arange(len(every)) * every.shape[1] + first
        for place, spline in enumerate(splines):
            every.ravel()[place:][starts] = spline
        return np.asarray(mixing @ every.T)


@lru_cache(maxsize=64)
def _curves(knots: tuple[float, ...], degree: int, natural: bool) -> Curves:
    padded = np.array([knots[0]] * degree + list(knots) + [knots[-1]] * degree)
    curves = Curves(padded, np.eye(len(padded) - degree - 1)[1:], degree)
    if natural:  # The combinations that do not bend at the boundaries, picked as R picks them.
        bends = curves.at(np.array([knots[0], knots[-1]]), 2) + 0.0
        return curves._replace(mixing=np.linalg.qr(bends, mode="complete")[0][:, 2:].T @ curves.mixing)
    return curves


@dataclass(frozen=True)
class Spline(Basis):
    natural: ClassVar[bool]
    df: int | None = None
    knots: tuple[float, ...] | None = None

    def _shape(self) -> tuple[int, tuple[float, ...] | None]:
        """The degree, and the boundary if it was given."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        degree, boundary = self._shape()
        if not 1 <= degree <= MAX_SPLINE_DEGREE:
            raise FitlineError(f"The degree must be from 1 to {MAX_SPLINE_DEGREE}.")
        if self.knots is not None and self.df not in (None, self.width):
            raise FitlineError(f"These knots give {self.width} columns, not {self.df}. Leave out df.")
        if not self._unbent <= self.width <= MAX_SPLINE_COLUMNS:
            raise FitlineError(f"df must be from {self._unbent} to {MAX_SPLINE_COLUMNS}.")
        if boundary is not None and not (len(boundary) == 2 and boundary[0] < boundary[1]):
            raise FitlineError("The boundary is two numbers, the lower first.")
        if not all(map(math.isfinite, [*(self.knots or ()), *(boundary or ())])):
            raise FitlineError("Knots must be finite.")
        if boundary and self.knots is not None:
            self._joined(boundary, self.knots)

    @property
    def _unbent(self) -> int:
        """The columns that it has with no inner knot."""
        return 1 if self.natural else self._shape()[0]

    @property
    def width(self) -> int:
        if self.knots is not None:
            return self._unbent + len(self.knots)
        return self._unbent if self.df is None else self.df

    @property
    def _at_quantiles(self) -> bool:
        return self.knots is None and self.width > self._unbent

    def is_learned(self, state: State) -> bool:
        return "knots" in state or bool(self._shape()[1] and not self._at_quantiles)

    def summarise(self, x: Array, repeats: Array | None, known: State) -> Any:
        if not self._at_quantiles:
            return Ends((float(x.min()), float(x.max())))
        if boundary := self._shape()[1]:
            inside = (boundary[0] <= x) & (x <= boundary[1])
            x, repeats = x[inside], None if repeats is None else repeats[inside]
        return Buckets.of(x, repeats, known)

    def learn(self, summary: Any, known: State) -> State:
        if not self._at_quantiles:
            ends = summary.unmoved("Give it a boundary=[low, high] that holds them all")
            return {"knots": self._joined(ends, self.knots or ())}
        if not len(summary.keys):
            raise FitlineError("No value lies within the boundary. Widen it.")
        state = summary.narrowed(np.linspace(0, 1, self.width - self._unbent + 2), known)
        if "quantiles" not in state:
            return state
        inner = state["quantiles"][1:-1]
        lowest, highest = self._shape()[1] or state["quantiles"][[0, -1]]
        # As R does, move a knot that falls on a boundary an eighth of the way to the next one.
        for end in (lowest, highest):
            if (inner == end).all():
                raise FitlineError(f"Too many of its values are {end:g} to place knots. Give knots=[...].")
            others = inner[inner != end]
            inner = np.where(inner == end, end + (others[np.abs(others - end).argmin()] - end) / 8, inner)
        return {"knots": self._joined((lowest, highest), inner.tolist())}

    def _joined(self, ends: tuple[float, ...], inner: Any) -> tuple[float, ...]:
        if not ends[0] < ends[1]:
            raise FitlineError("It has only one value. Leave it out.")
        if outside := [knot for knot in inner if not ends[0] < knot < ends[1]]:
            raise FitlineError(
                f"The knot {outside[0]:g} is not inside {ends[0]:g} to {ends[1]:g}. Move or drop it."
            )
        gaps = np.diff(np.unique([*ends, *inner]))
        if not 1e-25 < gaps.min() <= gaps.max() < 1e25:
            raise FitlineError("Its knots lie too near or too far apart. Change the column's units.")
        return (ends[0], *sorted(inner), ends[1])

    def checked(self, state: State) -> State:
        lowest, *inner, highest = state["knots"]
        return {"knots": self._joined((lowest, highest), inner)}

    def recall(self, old: State, count: int, stretch: Fraction, offset: Fraction, known: State) -> Any:
        if self._at_quantiles or (stretch, offset) != (1, 0):
            raise FitlineError(
                f"The fit cannot be updated exactly: new rows move the knots of {self.name}(). "
                "Give knots=[...] and boundary=[low, high] in the formula, or fit all the rows again."
            )
        ends = old["knots"][0], old["knots"][-1]
        return Ends(ends, ends)

    def _knots(self, state: State) -> tuple[float, ...]:
        return tuple(state["knots"]) if state else self._joined(self._shape()[1] or (), self.knots or ())

    def columns(self, x: Array, state: State) -> list[Array]:
        knots = self._knots(state)
        curves = _curves(knots, self._shape()[0], self.natural)
        inside = np.clip(x, knots[0], knots[-1]) if self.natural else x
        values = curves.at(inside)
        if self.natural and len(beyond := np.flatnonzero(inside != x)):
            values[:, beyond] += (x - inside)[beyond] * curves.at(inside[beyond], 1)
        return list(values)

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        """The same columns, as a polynomial between each pair of knots."""
        knots, degree = self._knots(state), self._shape()[0]
        curves, breaks = _curves(knots, degree, self.natural), sorted(set(knots))
        pieces = [(start, degree) for start in breaks[:-1]]
        if self.natural:
            pieces, breaks = [(breaks[0], 1), *pieces, (breaks[-1], 1)], [-math.inf, *breaks, math.inf]
        past = [x.constant(1), *(x >= start for start in breaks[1:-1]), x.constant(0)]
        parts: list[list[Operand]] = [[] for _ in range(self.width)]
        for place, (start, order) in enumerate(pieces):
            within, step = past[place] - past[place + 1], x - start
            taylor = np.array([curves.at(start, k)[:, 0] / math.factorial(k) for k in range(order, -1, -1)])
            for column in np.flatnonzero(taylor.any(axis=0)):
                value = x.constant(taylor[0, column])
                for factor in taylor[1:, column].tolist():
                    value = value * step + factor
                parts[column].append(within * value)
        return [reduce(add, own) if own else x * 0 for own in parts]

    def describe(self, x: Node, column: int) -> str:
        return f"{'natural ' * self.natural}spline {column + 1} of {self.width}"


@dataclass(frozen=True)
class BSplineBasis(Spline):
    name = "bs"
    natural = False
    degree: int = 3
    boundary: tuple[float, ...] | None = None

    def _shape(self) -> tuple[int, tuple[float, ...] | None]:
        return self.degree, self.boundary


@dataclass(frozen=True)
class NaturalSplineBasis(Spline):
    name = "ns"
    other_spellings = ("cr", "rcs", "s", "spline")
    natural = True
    boundary: tuple[float, ...] | None = None

    def _shape(self) -> tuple[int, tuple[float, ...] | None]:
        return 3, self.boundary
