"""center(x): x less its mean."""

from fitline.data.batch import Array
from fitline.formula.bases.standardising import Standardising
from fitline.formula.basis import State
from fitline.formula.operand import Operand
from fitline.numerics.scatter import MeanAndSquares


class CenterBasis(Standardising):
    name = "center"

    def learn(self, summary: MeanAndSquares, known: State) -> State:
        return {"mean": summary.mean}

    def checked(self, state: State) -> State:
        return {"mean": state["mean"]}

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        return [x - state["mean"]]

    def inverse(self, values: Array, state: State) -> tuple[Array, float]:
        return values + state["mean"], 1.0
