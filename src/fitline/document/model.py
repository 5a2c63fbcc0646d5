"""What a document says, apart from how it looks. Every format is written from these parts.

A cell is a string. Its subclasses carry more, for the formats that can use it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from fitline.errors import FitlineError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Number(str):
    """Text that a workbook stores as `value`, in the Excel number format `pattern`."""

    value: float
    pattern: str

    def __new__(cls, text: str, value: float = math.nan, pattern: str = "General") -> Self:
        self = super().__new__(cls, text)
        self.value, self.pattern = value, pattern
        return self


class Styled(str):
    """Pieces of text in a `style` of page.css. Formats without styles show `plain`, or the pieces joined."""

    pieces: Sequence[str]
    style: str

    def __new__(cls, *pieces: str, style: str = "", plain: str = "") -> Self:
        self = super().__new__(cls, plain or "".join(pieces))
        self.pieces, self.style = pieces, style
        return self


class Histogram(str):
    """Bars from 0 to 1 high, of which even the rarest is tall enough to see."""

    heights: list[float]

    @classmethod
    def of(cls, counts: Sequence[float]) -> Self:
        heights = [max(count / max(counts), 0.06) if count else 0.0 for count in counts]
        self = cls("".join("·▁▂▃▄▅▆▇█"[round(7 * height) + (height > 0)] for height in heights))
        self.heights = heights
        return self


@dataclass(frozen=True)
class Heading:
    """Level 1 is a document's title, 2 opens a section that `anchor` links to, and 4 is only a caption."""

    text: str
    level: int = 4
    anchor: str = ""


@dataclass(frozen=True)
class Grid:
    """A table, whose first `labels` columns are aligned left."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    shaded: bool = False
    """Whether its numbers, from -1 to 1, are coloured by their size."""
    group_ends: Sequence[int] = ()
    """Given these counts of rows, it is set as in a journal: centred, and ruled only after each group."""

    @property
    def left(self) -> list[bool]:
        """Which columns are aligned left: the labels, and columns of words among those of `Number`s."""
        places = range(len(self.headers))
        numeric = [any(isinstance(row[place], Number) for row in self.rows) for place in places]
        return [place < self.labels or (any(numeric) and not numeric[place]) for place in places]


@dataclass(frozen=True)
class Facts:
    """Names, each followed by its value or by several lines, in a `style` of page.css."""

    pairs: Sequence[Sequence[str]]
    style: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


class Omitted(str):
    """The reason that a part could not be made, which stands in its place."""

    def sentence(self, opening: str = "Left out.") -> Styled:
        return Styled(f"{opening} {self}", style="omitted")


@dataclass(frozen=True)
class Illustration:
    """A plot, drawn only by the formats that show it. `name` is fit to be part of a file's name."""

    name: str
    title: str
    draw: "Callable[[], Figure]"
    caption: Sequence[str] = ()

    def rendered(self, form: Literal["svg", "png"]) -> bytes | Omitted:
        from fitline.document.figures import embedded_bytes

        try:
            return embedded_bytes(self.draw(), form)
        except FitlineError as error:
            return Omitted(error)


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Illustration]
    columns: int = 1
    """How many stand side by side, where there is room."""


Part: TypeAlias = str | Heading | Grid | Facts | Bullets | Code | Gallery


def bullets(items: Sequence[str], heading: str = "") -> list[Part]:
    """A list under any heading; nothing, if it would be empty."""
    return [*([Heading(heading)] if heading else []), Bullets(items)] if items else []
