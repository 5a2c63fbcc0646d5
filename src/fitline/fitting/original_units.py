"""Predictions turned back from the formula's left side, such as log(y), to the response's own units."""

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError, check_choice
from fitline.fitting.model import Model
from fitline.formula.evaluate import Evaluator
from fitline.formula.inverse import invert
from fitline.formula.syntax import Node
from fitline.formula.variables import Numeric
from fitline.records import record


@record
class OriginalUnits:
    name: str
    response: Numeric
    ends: Evaluator

    @classmethod
    def of(cls, model: Model, scale: str = "original") -> "OriginalUnits | None":
        """None if there is nothing to undo. Of several columns, as in log(a / b), only the logarithm is."""
        check_choice("scale", scale, ("model", "original"))
        response = model.design.terms.response
        if scale == "model" or response.plain is not None:
            return None
        node, name = response.node, response.columns[0]
        if len(response.columns) > 1 and node.op == "call" and node.value.startswith("log"):
            name = node.args[0].text
            response = Numeric(response.label, Node("call", node.value, (Node("name", name),)))
        ends = Batch(0, 2, {name: np.array(model.ranges.get(name, (0.0, 1.0)))})
        units = cls(name, response, Evaluator(ends, model.design.states))
        try:
            units(np.zeros(0))
        except (FitlineError, KeyError):
            raise FitlineError(
                f'{response.label} cannot be turned back into one value of one column. Use scale="model".'
            ) from None
        return units

    def __call__(self, values: Array) -> Array:
        """Predictions, or rows of a prediction and its two bounds. One out of reach stops at the end."""
        undone = np.where(np.isnan(values), np.nan, invert(self.response, self.ends, values)[0])
        if values.shape[1:] == (3,):
            undone[:, 1:].sort(axis=1)
        return undone


def on_scale(model: Model, scale: str, values: Array) -> Array:
    return units(values) if (units := OriginalUnits.of(model, scale)) else values
