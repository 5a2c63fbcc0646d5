"""What a basis writes its columns with, so that one definition serves rows, exact algebra and the page."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

MAX_DEGREE = 30
ELEMENTARY = {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
} | {"asinh": np.arcsinh, "floor": np.floor}
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_CALLS = {np.negative: "negate"} | {function: name for name, function in ELEMENTARY.items()}
_SIGNS = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/"}
_SIGNS |= {function: sign for sign, function in COMPARISONS.items()}


@dataclass(eq=False)
class Operand(NDArrayOperatorsMixin):
    """A value in some `evaluate.Arithmetic`. It takes + - * / **, `COMPARISONS` and `ELEMENTARY`."""

    value: Any
    arithmetic: Any

    def constant(self, number: float) -> "Operand":
        """A number as an operand, so that what is done with it is not rounded first."""
        return Operand(self.arithmetic.number(float(number)), self.arithmetic)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        values = [(one if isinstance(one, Operand) else self.constant(one)).value for one in inputs]
        if function in _SIGNS:
            result = self.arithmetic.combine(_SIGNS[function], *values)
        elif function is np.power:
            result = self.arithmetic.power(*values, None if isinstance(inputs[1], Operand) else inputs[1])
        elif function in _CALLS:
            result = self.arithmetic.call(_CALLS[function], *values)
        else:
            return NotImplemented
        return Operand(result, self.arithmetic)
