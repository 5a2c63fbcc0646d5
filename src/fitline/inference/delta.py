"""Any function of the coefficients, with its error by the delta method."""

import re
from typing import Any, NoReturn

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError, suggestion
from fitline.fitting.model import Model
from fitline.formula.derivative import DERIVATIVES, chain_rule
from fitline.formula.operand import ELEMENTARY
from fitline.inference.answer import Answer, doubts, tested
from fitline.inference.hypothesis_text import HypothesisParser

_CALL = re.compile(r"(?:np\.)?(\w+)(?=\()")


class FunctionParser(HypothesisParser):
    """Values are vectors of the derivative by each coefficient, and last the value itself."""

    endings = HypothesisParser.endings + "^"

    def __init__(self, text: str, model: Model) -> None:
        super().__init__(model.design)
        self.start(text)
        self.coef = model.coef
        self.named: list[int] = []

    def fail(self, problem: str, remedy: str = 'Write, for example, "-a / (2 * b)".') -> NoReturn:
        raise FitlineError(f"The function {self.given[:200]!r} {problem}. {remedy}")

    def whole(self) -> Array:
        value = self.sum()
        if self.at < len(self.text):
            equation = self.text[self.at] == "="
            self.fail(f"has an unexpected {self.text[self.at]!r}", *["To test it, use fit.test."] * equation)
        if not self.named:
            self.fail("names no coefficient")
        return value

    def place_of(self, name: str) -> int:
        self.named.append(place := super().place_of(name))
        return place

    def unit(self, place: int) -> Array:
        value = super().unit(place)
        if place >= 0:
            value[-1] = self.coef[place]
        return value

    def product(self) -> Array:
        value = self.signed()
        while sign := self.take("*/"):
            value = _combined(sign, value, self.signed())
        return value

    def signed(self) -> Array:
        sign, value = self.sign(), self.call()
        return sign * (_combined("^", value, self.nested(self.signed)) if self.take("^") else value)

    def call(self) -> Array:
        """A term of the model, such as log(x), comes before the function of a coefficient."""
        if self.name():
            return self.atom()
        if found := _CALL.match(self.text, self.at):
            if (name := found[1]) not in DERIVATIVES:
                remedy = suggestion(self.text[self.at :], self.labels, suggestion(name, DERIVATIVES))
                self.fail(f"has {name}(), which is neither a term of the model nor a function", remedy)
            self.at = found.end()
            inner = self.atom()
            return np.append(DERIVATIVES[name](inner[-1]) * inner[:-1], ELEMENTARY[name](inner[-1]))
        if re.match(r"pi\b", self.text[self.at : self.at + 3]):
            self.at += 2
            return np.pi * self.unit(-1)
        return self.atom()


def _combined(sign: str, left: Array, right: Array) -> Array:
    slopes = (one[:-1] if one[:-1].any() else None for one in (left, right))
    value, slope = chain_rule(sign, *zip((left[-1], right[-1]), slopes, strict=True))
    return np.append(np.zeros(len(left) - 1) if slope is None else slope, value)


def function_of_coefficients(model: Model, text: Any, level: float) -> Answer:
    if not isinstance(text, str):
        raise FitlineError('Write the function as text, as in fit.estimate("-a / (2 * b)").')
    model.require_convergence("A function of the coefficients")
    parser, notes = FunctionParser(text, model), []
    with np.errstate(all="ignore"):
        result = parser.whole()
    estimate, gradient = result[-1:], result[None, :-1]
    error, df = np.full((2, 1), np.nan)
    if np.isnan(model.coef[parser.named]).any():
        estimate = np.array([np.nan])
    elif not np.isfinite(result).all():
        parser.fail("is undefined at the fitted coefficients", "Check for a log or root of a negative one.")
    elif model.covariance and not gradient.any():
        notes.append("The function is flat at the fitted coefficients, where the delta method does not hold.")
    elif model.covariance:
        error, df[:] = model.covariance.of_contrasts(gradient[:, model.covariance.solution.kept])
    keys, figures = {"term": [text.strip()]}, tested(model, estimate, error, df, level)
    notes += doubts(model, keys, figures)
    title = "A function of the coefficients, by the delta method"
    return Answer(title, keys, figures, df, level, "Estimate", notes, null=0.0)
