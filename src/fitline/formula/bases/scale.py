"""scale(x): x less its mean, over its standard deviation."""

from fitline.data.batch import Array
from fitline.formula.bases.standardising import Standardising
from fitline.formula.basis import State
from fitline.formula.operand import Operand


class ScaleBasis(Standardising):
    name = "scale"
    other_spellings = ("standardize",)

    def expressions(self, x: Operand, state: State) -> list[Operand]:
        return [(x - state["mean"]) / state["sd"]]

    def inverse(self, values: Array, state: State) -> tuple[Array, float]:
        return values * state["sd"] + state["mean"], state["sd"]
