"""Documents as text for a terminal."""

import textwrap
import unicodedata
from collections.abc import Sequence

from fitline.console import legible, printable
from fitline.document.model import Bullets, Facts, Grid, Heading, Part

_WIDTH = 100


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def padded(text: str, width: int, left: bool = True) -> str:
    gap = " " * (width - display_width(text))
    return text + gap if left else gap + text


def _grid(grid: Grid, encoding: str | None) -> str:
    rows = [[legible(printable(cell), encoding) for cell in row] for row in (grid.headers, *grid.rows)]
    if grid.group_ends:
        # Stars and brackets hang in a margin, so that the last digits are in line.
        hanging = [[len(cell) - len(cell.rstrip("*)]")) for cell in row[1:]] for row in rows]
        room = max(1, *map(max, hanging))
        for row, overhangs in zip(rows, hanging, strict=True):
            row[1:] = [cell + " " * (room - over) for cell, over in zip(row[1:], overhangs, strict=True)]
    widths, left = [max(map(display_width, column)) for column in zip(*rows, strict=True)], grid.left
    lines = ["  ".join(map(padded, row, widths, left)).rstrip() for row in rows]
    lines[0] += "\n" + "  ".join("-" * width for width in widths)
    for end in grid.group_ends[:-1]:
        lines[end] += "\n"
    return "\n".join(lines)


def _text(part: Part, encoding: str | None) -> str:
    def wrapped(text: str, first: str = "", rest: str = "") -> str:
        return textwrap.fill(
            legible(printable(text), encoding),
            _WIDTH,
            initial_indent=first,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )

    match part:
        case Heading(text):
            return wrapped(text, rest="    ")
        case Grid():
            return _grid(part, encoding) + "\n"
        case Facts(pairs):
            names = [legible(printable(pair[0]), encoding) for pair in pairs]
            width = max(map(display_width, names)) + 2
            return "".join(
                wrapped(" ".join(pair[1:]), padded(name, width), " " * width) + "\n"
                for name, pair in zip(names, pairs, strict=True)
            )
        case Bullets(items):
            return "".join(wrapped(item, "- ", "  ") + "\n" for item in items)
    return wrapped(str(part)) + "\n"


def as_text(parts: Sequence[Part], encoding: str | None = None) -> str:
    """Text that `encoding`, by default that of standard output, can hold. Blank lines set the parts apart."""
    return "\n".join(_text(part, encoding) for part in parts).rstrip()
