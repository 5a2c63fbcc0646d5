"""What the bases that start from a mean and a standard deviation have in common."""

import math
from fractions import Fraction
from typing import Any

from fitline.errors import FitlineError
from fitline.formula.basis import Basis, State
from fitline.numerics.scatter import MeanAndSquares


class Standardising(Basis):
    polynomial = True

    def learn(self, summary: Any, known: State) -> State:
        if not 0 < summary.squares < math.inf:
            raise FitlineError("It has no spread to divide by. Leave it out.")
        return {"mean": summary.mean, "sd": math.sqrt(summary.squares / max(summary.weight - 1, 1))}

    def checked(self, state: State) -> State:
        if not state["sd"] > 0:
            raise ValueError("sd")
        return {"mean": state["mean"], "sd": state["sd"]}

    def recall(self, old: State, count: int, stretch: Fraction, offset: Fraction, known: State) -> Any:
        squares = (float(stretch) * old.get("sd", 0.0)) ** 2 * (count - 1)
        return MeanAndSquares(float(count), float(stretch * Fraction(old["mean"]) + offset), squares)
