"""Documents as Markdown, in which users' text is shown as it was typed."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from fitline.console import printable
from fitline.document import model
from fitline.document.text import display_width, padded

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# An underscore inside a word, and a tilde between spaces, mean nothing to Markdown.
_MARKDOWN_SIGN = re.compile(r"[\\`*\[\]|$#{]|(?<![^\W_])_|_(?![^\W_])|(?<! )~|~(?! )|:(?=//)|(?<=www)\.")
_MARKDOWN_OPENING = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |-|$)))")


def markdown(text: str) -> str:
    r"""Text for one line of Markdown.

    >>> print(markdown("<b> a|b $x_1$"))
    &lt;b&gt; a\|b \$x_1\$
    """
    escaped = _MARKDOWN_SIGN.sub(r"\\\g<0>", printable(text).strip().translate(_ENTITIES))
    return _MARKDOWN_OPENING.sub(r"\1\\", escaped)


def _table(grid: model.Grid) -> str:
    rows, left = [list(map(markdown, row)) for row in (grid.headers, *grid.rows)], grid.left
    widths = [min(40, max(3, *map(display_width, column))) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + ":-"[is_left] for width, is_left in zip(widths, left, strict=True)]
    return "\n".join(
        f"| {' | '.join(map(padded, row, widths, left))} |" for row in (rows[0], rule, *rows[1:])
    )


def _fact(name: str, *values: str) -> str:
    joint = " " if len(values) == 1 or isinstance(values[0], model.Number) else "\n    - "
    return joint.join([f"- **{markdown(name)}:**", *map(markdown, values)])


def _paragraphs(part: model.Part, stem: str, images: dict[str, bytes]) -> Iterator[str]:
    match part:
        case model.Heading(text, level):
            yield f"{'#' * level} {markdown(text)}" if level < 4 else f"**{markdown(text)}**"
        case model.Grid():
            yield _table(part)
        case model.Facts(pairs):
            yield "\n".join(_fact(*pair) for pair in pairs)
        case model.Bullets(items):
            yield "\n".join(f"- {markdown(item)}" for item in items)
        case model.Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield "\n".join([fence, *map(printable, text.split("\n")), fence])
        case model.Gallery(pictures):
            for picture in pictures:
                image = picture.rendered("png")
                if isinstance(image, model.Omitted):
                    yield markdown(image.sentence(f"{picture.title}. Left out."))
                    continue
                images[name := f"{stem}-{picture.name}.png"] = image
                yield f"![{markdown(picture.title)}]({quote(name)})"
                yield from map(markdown, picture.caption)
        case str():
            yield "> " * (getattr(part, "style", "") == "equation") + markdown(part)


def as_markdown(parts: Sequence[model.Part], stem: str = "") -> tuple[str, dict[str, bytes]]:
    """The text, and the pictures by the names that it gives them, which begin with `stem`."""
    images: dict[str, bytes] = {}
    return "\n\n".join(text for part in parts for text in _paragraphs(part, stem, images)) + "\n", images
