"""A printed result as plain parts, and its rendering as text or HTML. All content is treated as text."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

_WIDTH = 100
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Grid:
    """The first `labels` columns are aligned left, the rest right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Part: TypeAlias = str | Heading | Grid | Facts | Bullets


def printable(text: str) -> str:
    """Text with the characters that would steer a terminal written out as escapes."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def _wrapped(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _grid_text(grid: Grid) -> str:
    rows = [[printable(cell) for cell in row] for row in (grid.headers, *grid.rows)]
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join(c + gaps[i] if i < grid.labels else gaps[i] + c for i, c in enumerate(row)).rstrip()

    return "\n".join(map(line, [rows[0], ["-" * width for width in widths], *rows[1:]]))


def _part_text(part: Part) -> str:
    match part:
        case Heading(text):
            return _wrapped(text, rest="    ")
        case Grid():
            return _grid_text(part)
        case Facts(pairs):
            width = max(display_width(printable(name)) for name, _ in pairs) + 2
            starts = [printable(name) + " " * (width - display_width(printable(name))) for name, _ in pairs]
            return "\n".join(
                _wrapped(pair[1], start, " " * width) for start, pair in zip(starts, pairs, strict=True)
            )
        case Bullets(items):
            return "\n".join(_wrapped(item, "- ", "  ") for item in items)
    return _wrapped(part)


def _part_html(part: Part) -> str:
    def row(tag: str, cells: Sequence[str], labels: int) -> str:
        sides = ["left" if place < labels else "right" for place in range(len(cells))]
        inside = (
            f'<{tag} style="text-align:{s}">{escape(c)}</{tag}>' for c, s in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(inside)}</tr>"

    match part:
        case Heading(text):
            return f"<p><strong>{escape(text)}</strong></p>"
        case Grid(headers, rows, labels):
            body = "".join(row("td", cells, labels) for cells in rows)
            return f"<table><thead>{row('th', headers, labels)}</thead><tbody>{body}</tbody></table>"
        case Facts(pairs):
            return f"<table>{''.join(row('td', pair, 2) for pair in pairs)}</table>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
    return f"<p>{escape(part)}</p>"


def as_text(parts: Sequence[Part]) -> str:
    """Parts are set apart by a blank line, except that a heading stays with what follows it."""
    return "".join(
        _part_text(part) + ("\n" if isinstance(part, Heading) else "\n\n") for part in parts
    ).rstrip()


def as_html(parts: Sequence[Part]) -> str:
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_part_html, parts))}</div>'


class Printable:
    """A result that shows its `_parts` as text in a terminal and as HTML in a notebook."""

    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())
