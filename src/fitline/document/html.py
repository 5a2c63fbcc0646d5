"""Documents as HTML: a fragment for a notebook, or a whole page that asks for nothing else."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from itertools import pairwise

from fitline.document import model
from fitline.document.model import Grid, Heading, Number, Part, Styled

_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""These classes keep a notebook from reading dollar signs as mathematics."""
_ELEMENTS = {"strong": "strong", "name": "var", "small": "small"}
_LONG_TABLE, _LONG_CELL, _LONG_MENU = 25, 40, 110
_PHONE, _LONG_WORD = 46, 16
"""In characters: what fits across a phone, and the most that a column of words needs before it folds."""


class Markup(str):
    """Finished HTML. Any other string is escaped."""


def tag(element: str, /, *children: str, **attributes: object) -> Markup:
    """An element. In an attribute's name an underscore is a hyphen; one that is None is left out.

    >>> tag("p", "a < b", class_="note", id=None)
    '<p class="note">a &lt; b</p>'
    """
    written = "".join(
        f' {name.strip("_").replace("_", "-")}="{escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    closing = "" if element in ("img", "input", "meta", "link") else f"</{element}>"
    return Markup(f"<{element}{written}>{''.join(map(_inline, children))}{closing}")


def _inline(text: str) -> str:
    match text:
        case Markup():
            return text
        case Styled():
            return tag(_ELEMENTS.get(text.style, "span"), *text.pieces, class_=text.style or None)
        case Number() if stars := text.count("*"):
            return escape(text[:-stars]) + tag("sup", "*" * stars)
        case model.Histogram():
            bars = "".join(f"M{at} 1v-{height:.2f}h.85V1z" for at, height in enumerate(text.heights))
            box = {"viewBox": f"0 0 {len(text)} 1", "preserveAspectRatio": "none"}
            return tag("svg", tag("path", d=bars), class_="bars", role="img", aria_label="Histogram", **box)
    return escape(text)


def table(grid: Grid, caption: str | None = None, notes: Sequence[str] = ()) -> Markup:
    """A `<table>` that carries the styles that it needs, so that it can be pasted anywhere."""
    left, journal = grid.left, bool(grid.group_ends)

    def cell(text: str, place: int, heads: bool) -> str:
        style = f"text-align:{'left' if left[place] else 'center' if journal else 'right'}"
        style += ";font-weight:normal" * (journal and not heads) + ";padding:.1em 1em" * journal
        if grid.shaded and isinstance(text, Number) and abs(text.value) > 0:
            colour = "0,114,178" if text.value > 0 else "213,94,0"
            style += f";background:rgba({colour},{0.55 * abs(text.value):.2f})"
        if heads and grid.shaded:
            text = tag("span", text)  # So that page.css can turn it upright.
        if heads or not place:
            return tag("th", text, scope="col" if heads else "row", style=style)
        prose = left[place] and len(text) > _LONG_CELL and not isinstance(text, model.Histogram)
        return tag("td", text, style=style, class_="prose" if prose else None)

    def group(element: str, rows: Sequence[Sequence[str]]) -> Markup:
        lines = (tag("tr", *(cell(c, at, element == "thead") for at, c in enumerate(row))) for row in rows)
        return tag(element, *lines, style="border-bottom:1px solid" if journal else None)

    ends = pairwise([0, *(grid.group_ends or [len(grid.rows)])])
    inside = [tag("caption", caption)] if caption else []
    inside += [group("thead", [grid.headers]), *(group("tbody", grid.rows[a:b]) for a, b in ends)]
    if notes:
        note = tag(
            "td", " ".join(notes), colspan=len(left), style="text-align:left;font-size:85%;max-width:30em"
        )
        inside.append(tag("tfoot", tag("tr", note)))
    style = "border-collapse:collapse;border-top:2px solid" if journal else f"--columns:{len(left)}"
    return tag("table", *inside, class_=_NO_MATHEMATICS, style=style)


def _framed(grid: Grid) -> str:
    """A table with what page.css needs to fit it to a phone or a sheet of paper."""
    matrix = grid.shaded and grid.labels == 1
    upright = matrix and len(grid.headers) > 3 and sum(map(len, grid.headers)) > _PHONE
    across = 0
    for header, left, *cells in zip(grid.headers, grid.left, *grid.rows, strict=False):
        heading = 2 * (1 + len(header) // _LONG_WORD) if upright else max(map(len, header.split()), default=0)
        longest = max([heading, *map(len, cells)])
        across += 2 + (min(longest, _LONG_WORD) if left else longest)
    stacked = not matrix and (across > _PHONE or any(len(row[0]) > _LONG_CELL for row in grid.rows))
    style = "scroll" + " matrix" * matrix + " upright" * upright + " stacked" * stacked
    frame = tag("div", table(grid), class_=style, style=f"--characters:{across or 1}", tabindex=0)
    return tag("div", frame, data_length=f"{len(grid.rows):,} rows" if len(grid.rows) > _LONG_TABLE else None)


def _figure(picture: model.Illustration) -> str:
    image = picture.rendered("svg")
    if isinstance(image, model.Omitted):
        return tag("figure", _html(image.sentence(f"{picture.title}. Left out.")))
    shown = tag("img", src=f"data:image/svg+xml;base64,{b64encode(image).decode()}", alt=picture.title)
    return tag("figure", shown, tag("figcaption", *map(_html, picture.caption)) if picture.caption else "")


def _html(part: Part) -> str:
    match part:
        case Heading(text, level):
            return tag(f"h{level}", text) if level < 4 else tag("p", tag("strong", text))
        case Grid():
            return _framed(part)
        case model.Facts(pairs, ""):
            lines = (tag("tr", *(tag("td", c, style="text-align:left") for c in pair)) for pair in pairs)
            return tag("table", *lines, class_="facts")
        case model.Facts(pairs, style):
            items = (tag("div", tag("dt", name), *(tag("dd", one) for one in rest)) for name, *rest in pairs)
            return tag("dl", *items, class_=style)
        case model.Bullets(lines_):
            return tag("ul", *(tag("li", line) for line in lines_))
        case model.Code(text):
            return tag("pre", tag("code", text))
        case model.Gallery(pictures, columns):
            return tag("div", *map(_figure, pictures), class_=f"gallery of-{columns}")
        case Styled():
            return tag("p", *part.pieces, class_=part.style or None)
    return part if isinstance(part, Markup) else tag("p", str(part))


def as_html(parts: Sequence[Part]) -> str:
    return str(tag("div", *map(_html, parts), class_=_NO_MATHEMATICS))


def file(title: str, body: Sequence[str], head: Sequence[str] = ()) -> str:
    top = tag("head", tag("meta", charset="utf-8"), tag("title", title), *head)
    return f"<!doctype html>\n{tag('html', top, tag('body', *body), lang='en')}\n"


def page(title: str, parts: Sequence[Part], script: str) -> str:
    """The parts before the first section are the page's header. No script but `script` may run."""
    from hashlib import sha256
    from importlib.resources import files

    opened = [(at, part) for at, part in enumerate(parts) if isinstance(part, Heading) and part.level == 2]
    starts = [*(at for at, _ in opened), len(parts)]
    sections = (
        tag("section", *map(_html, parts[start:end]), id=heading.anchor)
        for (start, heading), end in zip(opened, starts[1:], strict=True)
    )
    links = (tag("a", heading.text, href=f"#{heading.anchor}") for _, heading in opened)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = [
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("style", Markup((files(__package__) / "page.css").read_text("utf-8"))),
    ]
    header = tag("header", *map(_html, parts[: starts[0]]))
    long = sum(len(heading.text) + 2 for _, heading in opened) > _LONG_MENU
    menu = tag("nav", *links, class_="long" if long else None, aria_label="Sections")
    return file(title, [header, menu, tag("main", *sections)], head)
