"""The scale that an answer is given on: that of the formula's left side, or of the response's own column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.errors import check_choice
from fitline.fitting.model import Model
from fitline.formula.evaluate import Evaluator
from fitline.formula.inverse import LOGARITHMS, invert
from fitline.formula.syntax import Node
from fitline.formula.terms import Terms
from fitline.formula.variables import walk


def log_rate(node: Node) -> float:
    """If this is a logarithm, the natural logarithm of its base, and else 0."""
    return LOGARITHMS.get(node.value, 0.0) if node.op == "call" else 0.0


def is_logged(terms: Terms, name: str) -> bool:
    """Whether the formula uses a column only through its logarithm."""
    column = Node("name", name)
    nodes = [node for v in terms.numerics if name in v.columns for node in walk(v.node)]
    logs = sum(bool(log_rate(node)) and node.args[0] == column for node in nodes)
    return 0 < logs == nodes.count(column)


def response_rate(terms: Terms) -> float:
    """`log_rate`, if the response is the logarithm of one column as it stands."""
    node = terms.response.node
    return log_rate(node) and log_rate(node) * (node.args[0].op == "name")


@dataclass(frozen=True, eq=False)
class ResponseScale:
    model: Model
    is_undone: bool

    @classmethod
    def of(cls, model: Model, scale: str) -> "ResponseScale":
        check_choice("scale", scale, ("model", "original"))
        return cls(model, scale == "original" and model.design.terms.response.plain is None)

    @property
    def rate(self) -> float:
        """Above 0 if differences become ratios: see `log_rate`."""
        return log_rate(self.model.design.terms.response.node) * self.is_undone

    @property
    def name(self) -> str:
        response = self.model.design.terms.response
        if self.rate:
            inside = response.node.args[0]
            return inside.value if inside.op == "name" else inside.text
        return response.columns[0] if self.is_undone else response.label

    @property
    def caption(self) -> str:
        return self.model.caption(self.name)

    def inverse(self, values: Array) -> tuple[Array, Array]:
        """The values in original units, and their derivatives. One that is out of reach stops at the end."""
        if rate := self.rate:
            with np.errstate(over="ignore"):
                return np.exp(rate * values), rate * np.exp(rate * values)
        design = self.model.design
        ends = {name: np.array(self.model.ranges.get(name, (0, 1))) for name in design.terms.response.columns}
        undone, slopes, _ = invert(
            design.terms.response, Evaluator(Batch(0, 2, {**ends}), design.states), values
        )
        return np.where(np.isnan(values), np.nan, undone), slopes

    def undone(self, figures: Mapping[str, Array]) -> dict[str, Array]:
        """Estimates with their errors and intervals."""
        if not self.is_undone:
            return dict(figures)
        estimates, slopes = self.inverse(figures["estimate"])
        if "std_error" not in figures:
            return {"estimate": estimates}
        low, high = np.sort([self.inverse(figures[end])[0] for end in ("conf_low", "conf_high")], axis=0)
        errors = np.abs(slopes) * figures["std_error"]
        return {"estimate": estimates, "std_error": errors, "conf_low": low, "conf_high": high}

    def notes(self, what: str) -> list[str]:
        response = self.model.design.terms.response
        if self.is_undone:
            kind = "geometric means" if self.rate else "typical values"
            return [f"Turned back from {response.label}, the fitted means are {kind} of {self.name}."]
        if not log_rate(response.node):
            return []
        gives = "geometric means" if what == "means" else "ratios"
        return [f'These are {what} of {response.label}. scale="original" gives {gives}.']
