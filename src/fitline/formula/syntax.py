"""Formula text to a tree. The tree is only ever walked: nothing here or later runs code."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NoReturn

from fitline.errors import FitlineError

MAX_LENGTH = 5_000_000
MAX_NESTING = 40

_NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
        |(?P<name>{_NAME})
        |`(?P<quoted>(?:[^`]|``)+)`
        |(?P<string>"[^"]*"|'[^']*')
        |(?P<sign>\*\*|[<>=!]=|&&|\|\||%in%|[-+*/:^~(),=.|&!<>\[\]])
        |(?P<stray>\S))""",
    re.VERBOSE,
)
_PRECEDENCE = (("+", "-"), ("*", "/"), (":",))
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_MEANT = {
    "=": "To compare, write ==.",
    "and": "Write & for and.",
    "or": "Write | for or, inside I() if this is a formula.",
    "not": "Write ! for not, as in !(g in [1, 2]).",
    "~": "A formula has one ~. In a condition, write ! for not.",
} | dict.fromkeys(
    (*_COMPARISONS, "&", "!"),
    "In a formula, put a condition inside I(); join two with &, as in 1 < x & x < 3.",
)


@dataclass(frozen=True)
class Node:
    """`op` is name, number, string, dot, call, keyword, negate, power, chain, list, compare, logic or not.

    A compare node has its sign, or "in", as its `value`, and a logic node & or |. Binding to a table turns a
    comparison of text into `level` (a column, then the strings it may equal) or `alike` (two columns).

    A chain is a run of operands of one precedence, with the sign before each in `value`, so that a long
    sum is wide and not deep. Nodes are equal when they mean the same, however they were spelt.
    """

    op: str
    value: str = ""
    args: tuple["Node", ...] = ()
    text: str = field(default="", compare=False)
    start: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Formula:
    text: str
    response: Node
    predictors: Node
    absorbed: Node | None = None
    endogenous: Node | None = None
    instruments: Node | None = None
    """As in `response ~ predictors | absorbed | endogenous ~ instruments`."""


def quote(name: str) -> str:
    """A column name as it must be written in a formula."""
    return name if re.fullmatch(_NAME, name) else "`" + name.replace("`", "``") + "`"


def fail(formula: str, at: int, problem: str, remedy: str = "") -> NoReturn:
    start = max(0, at - 50)
    shown = re.sub(r"\s", " ", formula[start : at + 30])
    raise FitlineError(
        f"{problem}\n    {shown}\n    {' ' * (at - start)}^" + (f"\n{remedy}" if remedy else "")
    )


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise FitlineError(
                f"The formula is over {MAX_LENGTH:,} characters long. Write . for all the columns."
            )
        self.text = text
        self.tokens = [
            (
                str(found.lastgroup),
                found[str(found.lastgroup)],
                found.end() - len(found[0].lstrip()),
                found.end(),
            )
            for found in _TOKEN.finditer(text.rstrip())
        ]
        self.tokens.append(("end", "", len(text.rstrip()), len(text)))
        self.place = 0
        self.nesting = 0

    def take(self, *signs: str) -> str | None:
        kind, value, _, _ = self.tokens[self.place]
        if kind != "sign" or value not in signs:
            return None
        self.place += 1
        return value

    def node(self, op: str, value: str, args: list[Node], start: int) -> Node:
        return Node(op, value, tuple(args), self.text[start : self.tokens[self.place - 1][3]], start)

    def unexpected(self, wanted: str) -> NoReturn:
        kind, value, start, _ = self.tokens[self.place]
        if kind == "end":
            fail(self.text, start, "The formula ends too early.", f"Add {wanted}.")
        remedy = f"Expected {wanted}. Put a column name with spaces or signs in backticks: `year built`."
        remedy = f"{_MEANT[value]} {remedy}" if value in _MEANT else remedy
        fail(self.text, start, f"The formula has an unexpected {value[:30]!r}.", remedy)

    def end(self) -> None:
        if self.tokens[self.place][0] != "end":
            self.unexpected("+ or another operator")

    def condition(self, sign: str = "|") -> Node:
        """Anything. Only at the top of a formula does | part it; everywhere else it means or."""
        start, operands = self.tokens[self.place][2], list[Node]()
        while not operands or self.take(sign, sign * 2):
            operands.append(self.condition("&") if sign == "|" else self.comparison())
        return self.node("logic", sign, operands, start) if len(operands) > 1 else operands[0]

    def comparison(self) -> Node:
        start, negations = self.tokens[self.place][2], 0
        while self.take("!"):
            negations += 1
        node = self.chain()
        if sign := self.take(*_COMPARISONS):
            node = self.node("compare", sign, [node, self.chain()], start)
        elif self.tokens[self.place][:2] in (("name", "in"), ("sign", "%in%")):
            self.place += 1
            among = self.signed()
            node = self.node("compare", "in", [node, *(among.args if among.op == "list" else [among])], start)
        for _ in range(negations and 2 - negations % 2):
            node = self.node("not", "", [node], start)
        return node

    def listed(self, closing: str) -> list[Node]:
        args = [self.argument()]
        while self.take(","):
            args.append(self.argument())
        if not self.take(closing):
            self.unexpected("a closing bracket")
        return args

    def chain(self, level: int = 0) -> Node:
        if level == len(_PRECEDENCE):
            return self.signed()
        start = self.tokens[self.place][2]
        signs, operands = [_PRECEDENCE[level][0]], [self.chain(level + 1)]
        while sign := self.take(*_PRECEDENCE[level]):
            signs.append(sign)
            operands.append(self.chain(level + 1))
        return self.node("chain", "".join(signs), operands, start) if len(operands) > 1 else operands[0]

    def signed(self) -> Node:
        start = self.tokens[self.place][2]
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            fail(self.text, start, f"The formula nests more than {MAX_NESTING} deep.", "Simplify it.")
        if sign := self.take("-", "+"):
            node = self.signed()
            if sign == "-":
                node = self.node("negate", "", [node], start)
        else:
            node = self.atom()
            if self.take("^", "**"):
                node = self.node("power", "", [node, self.signed()], start)
        self.nesting -= 1
        return node

    def atom(self) -> Node:
        if self.take("("):
            inner = self.condition()
            if not self.take(")"):
                self.unexpected("a closing bracket")
            return inner
        kind, value, start, _ = self.tokens[self.place]
        if self.take("."):
            return self.node("dot", "", [], start)
        if self.take("["):
            return self.node("list", "", self.listed("]"), start)
        if kind not in ("number", "name", "quoted", "string"):
            self.unexpected("a column name")
        self.place += 1
        if kind == "number":
            return self.node("number", repr(float(value)), [], start)
        if kind == "string":
            return self.node("string", value[1:-1], [], start)
        if kind == "quoted" or not self.take("("):
            return self.node("name", value.replace("``", "`"), [], start)
        args = self.listed(")")
        if value == "c":
            return self.node("list", "", args, start)
        return self.node("call", re.sub(r"^(np|numpy)\.", "", value), args, start)

    def argument(self) -> Node:
        kind, name, start, _ = self.tokens[self.place]
        if kind == "name" and self.tokens[self.place + 1][:2] == ("sign", "="):
            self.place += 2
            return self.node("keyword", name, [self.condition()], start)
        return self.condition()


@lru_cache(maxsize=64)
def parse(text: str) -> Formula:
    if "~" not in text:
        fail(
            text, 0, "The formula has no ~.", 'Write the response, then ~, then the predictors: "y ~ x + z".'
        )
    parser = _Parser(text)
    if parser.take("~"):
        fail(text, text.index("~"), "The formula has no response.", 'Name it before the ~: "y ~ x".')
    response = parser.chain()
    if not parser.take("~"):
        parser.unexpected("~")
    predictors, absorbed, endogenous, instruments = parser.chain(), None, None, None
    while not instruments and parser.take("|"):
        part = parser.chain()
        if parser.take("~"):
            endogenous, instruments = part, parser.chain()
        elif absorbed:
            remedy = 'Join the factors with +, as in "y ~ x | firm + year".'
            fail(text, part.start, "The formula has two lists of absorbed factors.", remedy)
        else:
            absorbed = part
    parser.end()
    return Formula(text.strip(), response, predictors, absorbed, endogenous, instruments)


@lru_cache(maxsize=64)
def parse_expression(text: str) -> Node:
    """Arithmetic on its own, in the language of formulas."""
    parser = _Parser(text)
    node = parser.condition()
    parser.end()
    return node
