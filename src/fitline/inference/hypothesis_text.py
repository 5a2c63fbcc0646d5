"""Linear hypotheses written as text, such as "area = 2 * rooms, age = 0"."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NoReturn

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError, suggestion
from fitline.formula.design import Design
from fitline.formula.lookup import spellings
from fitline.formula.syntax import MAX_NESTING
from fitline.inference.baselines import baseline_labels
from fitline.inference.wald import check_joint

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def _squeezed(text: str) -> tuple[str, list[int]]:
    """Text without what does not change a term's name, and where each character came from."""
    found = list(re.finditer(r"\*\*|\n|[^\s`]", text))
    return "".join("^" if one[0] == "**" else one[0] for one in found), [one.start() for one in found]


class HypothesisParser:
    """Values are vectors with an entry for each coefficient, and a last one for the constant."""

    endings = "+-*/()=,;\n"
    """What may follow a name."""

    def __init__(self, design: Design) -> None:
        self.labels = [column.label for column in design.columns]
        self.names: dict[str, list[int]] = {}
        self.terms: dict[str, list[int]] = {}
        for place, column in enumerate(design.columns):
            for spelling in dict.fromkeys(spellings(column.label)):
                self.names.setdefault(spelling, []).append(place)
            if column.term is not None:
                for spelling in dict.fromkeys(spellings(design.terms.terms[column.term].label)):
                    self.terms.setdefault(spelling, []).append(place)
        if design.terms.intercept:
            self.names.setdefault("(Intercept)", [0])
        self.baselines = {name for label in baseline_labels(design) for name in spellings(label)}
        self.baselines -= {*self.names, *self.terms}
        self.known = {*self.names, *self.terms, *self.baselines}
        self.lengths = sorted(set(map(len, self.known)), reverse=True)

    def start(self, text: str) -> None:
        self.given = text
        self.text, self.origins = _squeezed(text)
        self.at = self.nesting = 0

    def fail(self, problem: str, remedy: str = 'Write, for example, "x = 0" or "x = 2 * z".') -> NoReturn:
        raise FitlineError(f"The hypothesis {self.given[:200]!r} {problem}. {remedy}")

    def take(self, signs: str) -> str:
        sign = self.text[self.at : self.at + 1]
        self.at += bool(sign and sign in signs)
        return sign if sign in signs else ""

    def written(self, start: int, stop: int) -> str:
        end = self.origins[stop] if stop < len(self.origins) else len(self.given)
        return self.given[self.origins[start - 1] + 1 if start else 0 : end].strip()

    def name(self) -> str:
        """The longest name of a coefficient or a term that stands here."""
        for length in self.lengths:
            end = self.at + length
            name, after = self.text[self.at : end], self.text[end : end + 1]
            if name in self.known and after in self.endings:
                return name
        return ""

    def equations(self, text: str) -> list[tuple[str, Array]]:
        self.start(text)
        found: list[tuple[str, Array]] = []
        while self.at < len(self.text):
            if self.take(",;\n"):
                continue
            found += self.whole_term() or self.chain()
            check_joint(len(found))
            if self.at < len(self.text) and not self.take(",;\n"):
                self.fail(f"has an unexpected {self.text[self.at]!r}")
        return found

    def whole_term(self) -> list[tuple[str, Array]]:
        """A factor or a polynomial, alone or set to 0, means each of its coefficients."""
        name = self.name()
        ending = re.compile(r"(==?0)?(?=$|[,;\n])").match(self.text, self.at + len(name))
        if name not in self.terms or name in self.names or not ending:
            return []
        self.at = ending.end()
        check_joint(len(self.terms[name]))
        return [(f"{self.labels[place]} = 0", self.unit(place)) for place in self.terms[name]]

    def chain(self) -> list[tuple[str, Array]]:
        sides = []
        while True:
            start, value = self.at, self.sum()
            sides.append((self.written(start, self.at), value))
            if not self.take("="):
                break
            self.take("=")
        if len(sides) == 1:
            sides.append(("0", 0 * self.unit(-1)))
        return [(f"{left} = {right}", a - b) for (left, a), (right, b) in pairwise(sides)]

    def unit(self, place: int) -> Array:
        return np.eye(1, len(self.labels) + 1, place % (len(self.labels) + 1))[0]

    def sum(self) -> Array:
        value = self.product()
        while sign := self.take("+-"):
            value = value + self.product() * (1 if sign == "+" else -1)
        return value

    def product(self) -> Array:
        value = self.atom()
        while (sign := self.take("*/")) or (not value[:-1].any() and self.name()):
            other = self.atom()
            if other[:-1].any() and (sign == "/" or value[:-1].any()):
                self.fail("is not linear", "Multiply and divide coefficients only by numbers.")
            if sign == "/" and not other[-1]:
                self.fail("divides by zero")
            if other[:-1].any():
                value, other = other, value
            value = value / other[-1] if sign == "/" else value * other[-1]
        return value

    def sign(self) -> float:
        sign = 1.0
        while not self.name() and (found := self.take("+-")):
            sign *= 1 if found == "+" else -1
        return sign

    def atom(self) -> Array:
        sign, name, number = self.sign(), self.name(), _NUMBER.match(self.text, self.at)
        if name and not (number and len(number[0]) >= len(name) and not self.quoted()):
            self.at += len(name)
            return 0 * self.unit(-1) if name in self.baselines else sign * self.unit(self.place_of(name))
        if number:
            self.at = number.end()
            return sign * float(number[0]) * self.unit(-1)
        if not self.take("("):
            self.unknown()
        value = self.nested(self.sum)
        return sign * value if self.take(")") else self.fail("lacks a closing bracket")

    def nested(self, part: Callable[[], Array]) -> Array:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            self.fail(f"nests more than {MAX_NESTING} deep")
        value = part()
        self.nesting -= 1
        return value

    def quoted(self) -> bool:
        return self.given[: self.origins[self.at]].endswith("`")

    def place_of(self, name: str) -> int:
        if name not in self.names:
            example = self.labels[self.terms[name][0]]
            self.fail(
                f"uses the whole term {name} in arithmetic", f"Name one coefficient, such as {example}."
            )
        places = self.names[name]
        written = self.written(self.at - len(name), self.at).strip("`")
        exact = [place for place in places if self.labels[place] == written]
        if len(places) > 1 and len(exact) != 1:
            self.fail(f"names {written}, which could be several terms", "Spell it as in fit.terms.")
        return (exact or places)[0]

    def unknown(self) -> NoReturn:
        word = re.compile(r"(?:\[.*?\]|\(.*?\)|[^-+*/()=,;\n<>])*").match(self.text, self.at)
        if not word or not word[0]:
            self.fail("lacks a term or a number")
        name = self.written(self.at, word.end()).strip("`")
        if name in self.labels:
            self.fail("is not an equation", "Hypotheses are two-sided and use =.")
        self.fail(f"names {name[:60]!r}, which is not a term of the model", suggestion(name, self.labels))
