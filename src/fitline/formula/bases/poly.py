"""poly(x, 3): orthonormal polynomials, as in R, or with raw=True the powers of x.

One pass learns the mean and sd of x. A second learns `centres` and `norms`: the three-term recurrence of the
polynomials that are orthonormal on (x - mean) / sd.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.bases.standardising import Standardising
from fitline.formula.basis import State
from fitline.formula.operand import MAX_DEGREE, Operand
from fitline.formula.syntax import Node


class _TriangularFactor:
    """R of the QR factorisation of some rows."""

    def __init__(self, rows: Array) -> None:
        self.r = np.asarray(np.linalg.qr(rows, mode="r"))

    def __add__(self, other: "_TriangularFactor") -> "_TriangularFactor":
        return _TriangularFactor(np.vstack([self.r, other.r]))


@dataclass(frozen=True)
class PolyBasis(Standardising):
    name = "poly"
    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.degree <= MAX_DEGREE:
            raise FitlineError(f"The degree must be a whole number from 1 to {MAX_DEGREE}.")

    @property
    def width(self) -> int:
        return self.degree

    def is_learned(self, state: State) -> bool:
        return self.raw or "norms" in state

    def summarise(self, x: Array, repeats: Array | None, known: State) -> Any:
        if not known:
            return super().summarise(x, repeats, known)
        powers = np.vander((x - known["mean"]) / known["sd"], self.degree + 1, True)
        return _TriangularFactor(powers if repeats is None else powers * np.sqrt(repeats)[:, None])

    def learn(self, summary: Any, known: State) -> State:
        if not known:
            return super().learn(summary, known)
        lengths = np.abs(np.diag(summary.r))
        if len(lengths) <= self.degree or (lengths < 1e-13 * np.linalg.norm(summary.r, axis=0)).any():
            raise FitlineError(f"It has too few distinct values for degree {self.degree}. Lower the degree.")
        centres = np.diff(np.diag(summary.r, 1) / np.diag(summary.r)[:-1], prepend=0.0)
        return {**known, "centres": centres, "norms": [lengths[0], *lengths[1:] / lengths[:-1]]}

    def checked(self, state: State) -> State:
        centres, norms = state["centres"][: self.degree], state["norms"][: self.degree + 1]
        if not min(norms) > 0:
            raise ValueError("norms")
        return {**super().checked(state), "centres": centres, "norms": norms}

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        if self.raw:
            return list(accumulate([x] * self.degree, mul))
        standard, centres, norms = (x - state["mean"]) / state["sd"], state["centres"], state["norms"]
        columns = [x.constant(0), x.constant(1 / norms[0])]
        for k in range(self.degree):
            columns.append(((standard - centres[k]) * columns[-1] - columns[-2] * norms[k]) / norms[k + 1])
        return columns[2:]

    def recall(self, old: State, count: int, stretch: Fraction, offset: Fraction, known: State) -> Any:
        if not known:
            return super().recall(old, count, stretch, offset, known)
        # The new standardised x is slope * t + step in the old one, t. Write its powers in t's polynomials.
        slope = float(stretch) * old["sd"] / known["sd"]
        step = float(stretch * Fraction(old["mean"]) + offset - Fraction(known["mean"])) / known["sd"]
        first, *norms = old["norms"]
        times_t = np.diag([*old["centres"], 0.0]) + np.diag(norms, 1) + np.diag(norms, -1)
        powers = [first * np.eye(self.degree + 1)[0]]
        for _ in norms:
            powers.append(slope * (times_t @ powers[-1]) + step * powers[-1])
        return _TriangularFactor(np.transpose(powers))

    def describe(self, x: Node, column: int) -> Node | str:
        if not self.raw:
            return f"degree {column + 1}"
        return Node("power", "", (x, Node("number", repr(column + 1.0)))) if column else x

    def higher_degrees(self) -> list["PolyBasis"]:
        return [replace(self, degree=k) for k in (self.degree + 1, self.degree + 2) if k <= MAX_DEGREE]
