"""What a report says, apart from how it looks. HTML, Markdown and Excel are all written from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from fitline.document.cells import Number
from fitline.document.parts import Bullets
from fitline.errors import FitlineError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone: TypeAlias = Literal["good", "mild", "serious", "neutral"]


@dataclass(frozen=True)
class Histogram:
    counts: Sequence[float]

    @property
    def heights(self) -> list[float]:
        """From 0 to 1, with even the rarest bar tall enough to see."""
        tallest = max(self.counts, default=0)
        return [max(count / tallest, 0.06) if count else 0.0 for count in self.counts]

    def __str__(self) -> str:
        return "".join("·▁▂▃▄▅▆▇█"[round(7 * height) + (height > 0)] for height in self.heights)


@dataclass(frozen=True)
class Correlation(Number):
    """A number from -1 to 1, shaded by its size."""


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone

    def __str__(self) -> str:
        return self.text


Cell: TypeAlias = str | Number | Histogram | Badge


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def left(self) -> list[bool]:
        """Which columns are aligned left: those without numbers."""
        return [
            place == 0 or not any(isinstance(row[place], Number) for row in self.rows)
            for place in range(len(self.headers))
        ]


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str | Number]]


@dataclass(frozen=True)
class Equation:
    response: str
    terms: Sequence[tuple[str, str, str]]
    """The sign, the size and the label of each."""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.response, "=", *(part for term in self.terms for part in term)]))


@dataclass(frozen=True)
class Score:
    name: str
    value: Number
    remark: str


@dataclass(frozen=True)
class Scores:
    items: Sequence[Score]


@dataclass(frozen=True)
class Statement:
    """A sentence in three parts, of which the middle one is stressed."""

    opening: str
    amount: str
    interval: str

    def __str__(self) -> str:
        return f"{self.opening} {self.amount}" + (f" ({self.interval})." if self.interval else ".")


@dataclass(frozen=True)
class Meaning:
    column: str
    caption: str
    statements: Sequence[Statement]
    remark: str = ""


@dataclass(frozen=True)
class Meanings:
    items: Sequence[Meaning]


@dataclass(frozen=True)
class Caution:
    badge: Badge
    title: str
    evidence: str
    remedy: str


@dataclass(frozen=True)
class Cautions:
    items: Sequence[Caution]


@dataclass(frozen=True)
class Picture:
    """A plot, drawn only by the formats that show it. `name` is fit to be part of a file's name."""

    name: str
    title: str
    draw: "Callable[[], Figure]"
    reading: str = ""
    badge: Badge | None = None
    verdict: str = ""

    def rendered(self, form: Literal["svg", "png"]) -> "bytes | Omitted":
        from matplotlib import rc_context

        from fitline.document.canvas import figure_bytes

        try:
            # Text left as text is set by the reader's browser, which has fonts for the reader's script.
            with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fitline"}):
                return figure_bytes(self.draw(), form, dpi=130)
        except FitlineError as error:
            return Omitted(str(error))


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    columns: int = 1
    """How many stand side by side, where there is room."""


@dataclass(frozen=True)
class Omitted:
    reason: str

    def __str__(self) -> str:
        return f"Left out. {self.reason}"


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Input:
    name: str
    kind: Literal["number", "date", "datetime-local", "choice"]
    start: str
    hint: str = ""
    choices: Sequence[str] = ()


@dataclass(frozen=True)
class Calculator:
    response: str
    inputs: Sequence[Input]
    model: Mapping[str, Any]
    """JSON for calculator.js, which says what it holds."""
    unlogged: str = ""
    """What the response is the logarithm of, if it is one."""


Block: TypeAlias = (
    str
    | Bullets
    | Facts
    | Table
    | Equation
    | Scores
    | Meanings
    | Cautions
    | Gallery
    | Omitted
    | Code
    | Calculator
)


@dataclass(frozen=True)
class Topic:
    title: str
    blocks: Sequence[Block]
    sheet: str | None
    """Where it goes in a workbook; None if it does not."""


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    topics: Sequence[Topic]


@dataclass(frozen=True)
class Report:
    title: str
    formula: str
    byline: str
    sections: Sequence[Section]
