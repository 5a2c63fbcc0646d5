"""cut(x, 4) and cut(x, breaks=[...]): a factor of the intervals that x falls in, as in R."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.bases.splines import Ends
from fitline.formula.basis import Basis, State
from fitline.formula.operand import Operand

MAX_INTERVALS = 1000


def _written(breaks: Sequence[float], digits: int) -> list[str]:
    """To `digits` digits, or as many more as tell them apart. A whole part is never rounded."""
    for more in range(digits, 18):
        texts = [f"{x:.0f}" if 10**more <= abs(x) < 1e15 else f"{x + 0.0:.{more}g}" for x in breaks]
        if len(set(texts)) == len(texts):
            break
    return [text.replace("inf", "Inf") for text in texts]


@dataclass(frozen=True)
class CutBasis(Basis):
    """Its value is the number of the interval, from 1. The state is `ends`, the range that it divides."""

    name = "cut"
    is_factor = True
    undefined = (
        "Its breaks leave that value out. Widen them, as with Inf, or leave out such rows with where=."
    )
    breaks: int | tuple[float, ...]
    right: bool = True
    include_lowest: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.breaks, tuple) and len(set(self.breaks)) < len(self.breaks):
            raise FitlineError("A break is given twice.")
        if not 2 <= (self.breaks if isinstance(self.breaks, int) else len(self.breaks) - 1) <= MAX_INTERVALS:
            raise FitlineError(
                f"The breaks, with both ends among them, must make 2 to {MAX_INTERVALS:,} intervals."
            )

    def is_learned(self, state: State) -> bool:
        return bool(state) or isinstance(self.breaks, tuple)

    def summarise(self, x: Array, repeats: Array | None, known: State) -> Ends:
        return Ends((float(x.min()), float(x.max())))

    def learn(self, summary: Ends, known: State) -> State:
        return self.checked({"ends": summary.unmoved("Give it breaks=[...]")})

    def checked(self, state: State) -> State:
        if not (np.diff(self._breaks(state)) > 0).all():
            raise FitlineError("It has no range to divide. Leave it out.")
        return {"ends": state["ends"]}

    def recall(self, old: State, count: int, stretch: Fraction, offset: Fraction, known: State) -> Any:
        if (stretch, offset) != (1, 0):
            return super().recall(old, count, stretch, offset, known)
        return Ends(tuple(old["ends"]), tuple(old["ends"]))

    def _breaks(self, state: State) -> list[float]:
        if isinstance(self.breaks, tuple):
            return sorted(self.breaks)
        lowest, highest = state["ends"]
        margin = (highest - lowest) / 1000
        return [
            lowest - margin,
            *np.linspace(lowest, highest, self.breaks + 1)[1:-1].tolist(),
            highest + margin,
        ]

    def levels(self, state: State) -> dict[float, str]:
        texts = _written(self._breaks(state), 3 if isinstance(self.breaks, int) else 12)
        labels = [f"({low},{high}]" if self.right else f"[{low},{high})" for low, high in pairwise(texts)]
        if self.include_lowest:
            labels[0], labels[-1] = "[" + labels[0][1:], labels[-1][:-1] + "]"
        return dict(enumerate(labels, 1))

    def _inside(self, x: Any, state: State) -> Any:
        """Learned intervals are open at the far ends, so that any new value has one."""
        if isinstance(self.breaks, int):
            return 1.0
        lowest, highest = min(self.breaks), max(self.breaks)
        above = x > lowest if self.right and not self.include_lowest else x >= lowest
        return above * (x <= highest if self.right or self.include_lowest else x < highest)

    def columns(self, x: Array, state: State) -> list[Array]:
        places = np.searchsorted(self._breaks(state)[1:-1], x, "left" if self.right else "right")
        return [np.where(np.logical_and(self._inside(x, state), ~np.isnan(x)), places + 1.0, math.nan)]

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        passed = (x > one if self.right else x >= one for one in self._breaks(state)[1:-1])
        return [reduce(add, passed, x.constant(1)) / self._inside(x, state)]
