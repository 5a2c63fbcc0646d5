"""The calculator's form on the report's page, which calculator.js brings to life."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal

from fitline.document.html import Markup, tag


def script() -> str:
    return (files(__package__) / "calculator.js").read_text("utf-8")


def _options(choices: Sequence[Any], chosen: Any, unit: str = "") -> list[str]:
    return [
        tag("option", f"{one}{unit}", value=one, selected="" if one == chosen else None) for one in choices
    ]


def _interval(name: str) -> list[str]:
    return [tag("output", id=f"{name}-lower"), " to ", tag("output", id=f"{name}-upper")]


@dataclass(frozen=True)
class Input:
    name: str
    kind: Literal["number", "date", "datetime-local", "choice"]
    start: str
    hint: str = ""
    choices: Sequence[str] = ()

    def html(self, key: str) -> Markup:
        field = tag("input", id=key, type=self.kind, step="any", value=self.start)
        if self.kind == "choice":
            field = tag("select", *_options(self.choices, self.start), id=key)
        return tag("div", tag("label", self.name, for_=key), field, tag("small", self.hint))


@dataclass(frozen=True)
class Calculator:
    response: str
    inputs: Sequence[Input]
    model: Mapping[str, Any]
    """JSON for calculator.js, which says what it holds."""
    unlogged: str = ""
    """What the response is the logarithm of, if it is one."""

    def html(self) -> Markup:
        levels = _options(self.model["levels"], 95, "%")
        level = tag("select", *levels, id="level", aria_label="Level of the intervals")
        hidden = None if self.model["criticals"] else ""  # The method gives no intervals.
        intervals = [
            tag("dt", level, " interval for one new case", hidden=hidden),
            tag("dd", *_interval("prediction"), hidden=hidden),
            tag("dt", "Interval for the average of such cases", hidden=hidden),
            tag("dd", *_interval("mean"), hidden=hidden),
        ]
        if self.unlogged:
            words = tag("span", ", and the interval for one case", hidden=hidden)
            ends = tag("span", " (", *_interval("unlogged"), ")", hidden=hidden)
            intervals.append(tag("dt", f"Typical {self.unlogged}", words))
            intervals.append(tag("dd", tag("output", id="unlogged"), ends))
        answer = [
            tag("p", f"Predicted {self.response}", class_="label"),
            tag("output", id="predicted", class_="big"),
            tag("dl", *intervals),
            tag("p", id="calculator-note", role="status"),
            tag("noscript", "The calculator needs JavaScript."),
        ]
        # Without a "<", no name in the model can close the script.
        model = json.dumps(self.model, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
        return tag(
            "div",
            tag("div", *(one.html(f"input-{at}") for at, one in enumerate(self.inputs)), class_="inputs"),
            tag("div", *answer, class_="answer", aria_live="polite"),
            tag("script", Markup(model), type="application/json", id="model"),
            tag("script", Markup(script())),
            class_="calculator",
        )
