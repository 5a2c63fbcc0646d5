"""The calculator on the report's page: its form, and the fit as the data that calculator.js needs."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from fitline.covariance.covariance import VANISHING, Covariance
from fitline.covariance.meat import Meat
from fitline.data.batch import Array, Kind
from fitline.document import numbers
from fitline.document.html import Markup, tag
from fitline.document.names import abridged, room_for
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.formula.design import Design, named_levels
from fitline.formula.evaluate import Arithmetic
from fitline.formula.syntax import Node
from fitline.formula.variables import Factor, compared_levels
from fitline.inference.grid import levels_of
from fitline.numerics.distributions import t_critical
from fitline.output.labels import expression
from fitline.output.report.predictors import Predictor
from fitline.output.report.shapes import unlogged

_LEVELS = (80, 90, 95, 99)
_MOST_NUMBERS = 150_000
_SHORT_OPTION, _LONG_OPTION, _LONG_LABEL = 12, 30, 26
"""In characters: what fits a field, what fits one of double width, and a name that needs that width."""


def calculator(fit: Model, predictors: Mapping[str, Predictor]) -> Markup:
    design, solution, covariance = fit.design, fit.estimate.solution, fit.covariance
    sandwich = covariance and covariance.sandwich
    if design.terms.absorbed:
        raise FitlineError("A page cannot hold the absorbed effects. Use predict, or fitline predict.")
    if not predictors:
        raise FitlineError("The model has no predictors to type in.")
    if any(one.levels and one.kind is Kind.DATE for one in predictors.values()):
        raise FitlineError("The formula uses a date both as a number and as a factor. Use predict_interval.")
    words, width = (1 + solution.precise, solution.inverse_factor.shape[2]) if solution else (1, 0)
    if design.slot_count * (width + 2) * (words + (sandwich is not None)) > _MOST_NUMBERS:
        raise FitlineError(
            "The model is too large to fit in a page. Use predict_interval, or fitline predict."
        )
    factor = np.zeros((words, design.slot_count, width))
    if solution:
        known = solution.inverse_factor[:words]
        factor[: len(known), solution.slots[solution.kept]] = known
    places = {name: place for place, name in enumerate(predictors)}
    inputs = [_predictor_input(place, one) for place, one in enumerate(predictors.values())]
    specifications = [_input_data(one, design.fills.get(name)) for name, one in predictors.items()]
    weighted = fit.selection.has_precisions and bool(covariance)
    weighting = fit.selection.weighting if weighted else None
    if weighting and (weighting.kinds.keys() - places.keys() or compared_levels([weighting.node])):
        weighting = None
    if weighted and not weighting:
        average = repr(float(f"{fit.goodness.weight / fit.n:.2g}"))
        hint = "the new case's weight"
        inputs.append(_input(len(inputs), str(fit.selection.weights), "positive", average, hint))
        specifications.append({"name": fit.selection.weights})
    logged, node = unlogged(design.terms), design.terms.response.node
    model = {
        "inputs": specifications,
        **_design_data(design, places, weighting.node if weighting else None),
        "line": _product(fit.predictor.shift, fit.predictor.weights[:2, :, None]),
        "offset": fit.predictor.shift[-1],
        "whiten": _product((solution.predictor if solution else fit.predictor).shift, factor),
        "eliminated": solution and solution.eliminated and solution.eliminated.weights,
        "meat": sandwich and _meat_data(sandwich.meat),
        "leverageOne": sandwich and sandwich.leverage_one and _meat_data(sandwich.leverage_one),
        "vanishing": VANISHING,
        "variance": covariance and covariance.goodness.sigma**2,
        "weighted": weighted,
        "levels": _LEVELS,
        **_critical_data(covariance),
        "logarithm": logged and {"rate": logged[1], "added": int(node.value == "log1p")},
    }
    response = expression(node)
    if design.terms.kinds.get(response) is Kind.DATE:
        response += ", in days since 1970"
    original = expression(node.args[0]) if logged else ""
    return _form(response, inputs, numbers.plain(model), original, fit.estimate.target)


def _critical_data(covariance: Covariance | None) -> dict[str, Any]:
    """Where each prediction has its own df, the page interpolates the quantiles of t in 1 / df."""
    if not (covariance and covariance.degrees):
        return {"criticals": [t_critical(level / 100, covariance.df) for level in _LEVELS if covariance]}
    if not (moments := covariance.degrees.moments) or moments.covariance.size > _MOST_NUMBERS:
        raise FitlineError("The model's CR2 errors are too large to fit in a page. Use predict_interval.")
    grid = 1 / np.linspace(1e-15, 1, 257)
    degrees = {"mean": moments.mean, "covariance": moments.covariance, "usual": covariance.df}
    return {"criticals": [np.log(t_critical(level / 100, grid)) for level in _LEVELS], "degrees": degrees}


def script() -> str:
    return (files(__package__) / "calculator.js").read_text("utf-8")


def _options(choices: Sequence[Any], chosen: Any, shown: Sequence[str]) -> list[str]:
    return [
        tag("option", text, value=one, selected="" if one == chosen else None)
        for one, text in zip(choices, shown, strict=True)
    ]


def _interval(name: str) -> list[str]:
    return [tag("output", id=f"{name}-lower"), " to ", tag("output", id=f"{name}-upper")]


def _input(place: int, name: str, kind: str, start: str, hint: str = "", choices: Sequence[str] = ()) -> str:
    """`kind` is "number", "positive", "choice", or the type of a date's field."""
    key = f"input-{place}"
    shared = {"id": key, "aria_describedby": f"{key}-hint {key}-note"}
    if choices:
        shown = abridged(choices, room_for(choices, _LONG_OPTION))
        field = tag("select", *_options(choices, start, shown), **shared)
    elif kind.startswith("date"):
        field = tag("input", type=kind, step="any", value=start, **shared)
    else:
        # A browser's own number field drops the comma of 10,5. A phone's decimal keypad has no minus.
        keypad = "decimal" if kind == "positive" else None
        field = tag("input", type="text", inputmode=keypad, autocomplete="off", value=start, **shared)
    wide = (
        kind == "datetime-local"
        or len(name) > _LONG_LABEL
        or any(len(one) > _SHORT_OPTION for one in choices)
    )
    notes = tag("small", hint, id=f"{key}-hint"), tag("small", id=f"{key}-note", class_="note", role="status")
    return tag(
        "div", tag("label", name, for_=key), field, tag("div", *notes), class_="wide" if wide else None
    )


def _predictor_input(place: int, predictor: Predictor) -> str:
    name, usual = predictor.name, predictor.usual
    if isinstance(usual, str):
        return _input(place, name, "choice", usual, choices=predictor.levels)
    hint = " to ".join(map(predictor.end_text, predictor.span))
    if predictor.kind is not Kind.DATE:
        kind = "positive" if predictor.span[0] >= 0 else "number"
        return _input(place, name, kind, repr(usual).removesuffix(".0"), hint)
    kind = "datetime-local" if predictor.has_times else "date"
    return _input(place, name, kind, predictor.text(usual).replace(" ", "T"), hint)


def _form(
    response: str, inputs: Sequence[str], model: Mapping[str, Any], unlogged: str, target: str
) -> Markup:
    """calculator.js says what `model` holds. `unlogged` is what the response is the logarithm of, if any."""
    levels = _options(_LEVELS, 95, [f"{one}%" for one in _LEVELS])
    level = tag("select", *levels, id="level", aria_label="Level of the intervals")
    centre = "typical value" if unlogged else "average"
    intervals = {"prediction": "one new case", "mean": f"the {centre} of such cases"}
    intervals = {"mean": target} if target else intervals
    intervals = intervals if model["criticals"] else {}

    def listed(prefix: str, first: Sequence[str]) -> str:
        lines: list[str] = []
        for kind, subject in intervals.items():
            lines.append(tag("dt", *(["Interval"] if lines else first), f" for {subject}"))
            lines.append(tag("dd", *_interval(prefix + kind)))
        return tag("dl", *lines)

    heading = f"{'Typical' if unlogged and not target else 'Predicted'} {unlogged or response}"
    big = tag("output", id="unlogged" if unlogged else "predicted", class_="big")
    details = [listed("unlogged-" if unlogged else "", [level, " interval"])]
    if unlogged:
        median = tag("small", "Undoing the logarithm gives the median, which is below the average.")
        logged = tag("summary", f"As {response}: ", tag("output", id="predicted")), listed("", ["Interval"])
        details += ["" if target else median, tag("details", *logged)]
    details.append(tag("noscript", "The calculator needs JavaScript."))
    lead = tag("p", heading, class_="label"), big, tag("p", id="calculator-note")
    answer = tag("div", *lead, class_="lead", aria_live="polite"), tag("div", *details)
    # Without a "<", no name in the model can close the script.
    data = json.dumps(model, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    return tag(
        "div",
        tag("div", *inputs, class_="inputs"),
        tag("div", *answer, class_="answer"),
        tag("script", Markup(data), type="application/json", id="model"),
        tag("script", Markup(script())),
        class_="calculator",
    )


def _input_data(predictor: Predictor, fill: float | str | None) -> dict[str, Any]:
    """A choice has the number that each level stands for in arithmetic."""
    if predictor.levels:
        is_text = predictor.kind is Kind.TEXT
        values = [int(level.lower() == "true") if is_text else float(level) for level in predictor.levels]
        own: dict[str, Any] = {"values": values}
    else:
        own = {"range": predictor.printed_span, "date": predictor.kind is Kind.DATE}
    return {"name": predictor.name, **own, **({"fill": fill} if isinstance(fill, float) else {})}


class _CalculatorSteps(Arithmetic[int]):
    """A list of [operation, *arguments] for the page to run in order. A value is the place of its step."""

    def __init__(self, design: Design, places: Mapping[str, int]) -> None:
        self.design, self.states, self.places = design, design.states, places
        self.steps: dict[tuple[Any, ...], int] = {}

    def call(self, name: str, *arguments: Any) -> int:
        return self.steps.setdefault((name, *arguments), len(self.steps))

    def combine(self, sign: str, left: int, right: int) -> int:
        return self.call(sign, left, right)

    def number(self, value: float) -> int:
        return self.call("number", json.dumps(value))  # As text, since JSON has no infinity.

    def column(self, name: str) -> int:
        return self.call("input", self.places[name])

    def gap(self, name: str) -> int:
        return self.call("gap", self.places[name])

    def has_level(self, name: str, labels: Sequence[str]) -> int:
        return self.call(
            "level", self.places[name], tuple(int(one in labels) for one in levels_of(self.design, name))
        )

    def factor(self, factor: Factor) -> dict[str, Any]:
        """The input that picks its level; or the step that does, with the value that stands for each."""
        if factor.source is None:
            return {"input": self.places[factor.column]}
        named = {label: value for value, label in named_levels(factor.source, self.states).items()}
        values = [named[level] if named else float(level) for level in self.design.levels[factor.column]]
        return {"step": self.value(factor.source.node), "values": values}


def _design_data(design: Design, places: Mapping[str, int], weight: Node | None) -> dict[str, Any]:
    program = _CalculatorSteps(design, places)
    columns = {variable: program.columns(variable) for variable in design.terms.numerics[:-1]}
    blocks = [
        {
            "slot": slot,
            "numbers": [columns[variable][column] for variable, column in block.powers],
            "factors": list(map(program.factor, block.factors)),
        }
        for block, slot in design.offsets.items()
    ]
    offsets = [columns[offset][0] for offset in design.terms.offsets]
    return {
        "offsets": offsets,
        "weight": weight and program.value(weight),
        "steps": list(program.steps),
        "blocks": [{"slot": 0, "numbers": [], "factors": []}, *blocks],
    }


def _product(shift: Array, matrix: Array) -> dict[str, Any]:
    return {"shift": shift[:-1], "matrix": matrix}


def _meat_data(meat: Meat) -> dict[str, Any]:
    return {"within": meat.within, "cross": meat.cross, "diagonal": meat.diagonal}
