"""A report as Markdown, with its pictures as files beside it."""

from collections.abc import Iterator
from urllib.parse import quote

from fitline.document.markup import markdown, markdown_code, markdown_table
from fitline.document.parts import Bullets
from fitline.output.report import content
from fitline.output.report.content import Block, Omitted, Picture, Report


def _picture(picture: Picture, stem: str, images: dict[str, bytes]) -> Iterator[str]:
    image = picture.rendered("png")
    if isinstance(image, Omitted):
        yield markdown(f"{picture.title}. {image}")
        return
    images[name := f"{stem}-{picture.name}.png"] = image
    yield f"![{markdown(picture.title)}]({quote(name)})"
    if picture.badge:
        yield f"**{markdown(picture.badge.text)}.** {markdown(picture.verdict)}"
    if picture.reading:
        yield markdown(picture.reading)


def _meaning(meaning: content.Meaning) -> str:
    heading = f"- **{markdown(meaning.column)}**" + (
        f" ({markdown(meaning.caption)})" if meaning.caption else ""
    )
    lines = [markdown(str(line)) for line in (*meaning.statements, meaning.remark) if line]
    return f"{heading}: {lines[0]}" if len(lines) == 1 else "\n    - ".join([heading, *lines])


def _paragraphs(block: Block, stem: str, images: dict[str, bytes]) -> Iterator[str]:
    match block:
        case content.Table(headers, rows):
            yield markdown_table(headers, [[str(cell) for cell in row] for row in rows], block.left)
        case content.Gallery(pictures):
            for picture in pictures:
                yield from _picture(picture, stem, images)
        case Bullets(items):
            yield "\n".join(f"- {markdown(item)}" for item in items)
        case content.Facts(pairs):
            yield "\n".join(f"- **{markdown(name)}:** {markdown(str(value))}" for name, value in pairs)
        case content.Scores(scores):
            yield "\n".join(
                f"- **{markdown(f'{s.name}: {s.value}')}** ({markdown(s.remark)})" for s in scores
            )
        case content.Meanings(meanings):
            yield "\n".join(map(_meaning, meanings))
        case content.Cautions(cautions):
            yield "\n".join(
                f"{rank}. **{markdown(caution.title)}** ({caution.badge}). "
                + markdown(f"{caution.evidence} What to do: {caution.remedy}")
                for rank, caution in enumerate(cautions, 1)
            )
        case content.Code(text):
            yield markdown_code(text)
        case content.Equation():
            yield f"> {markdown(str(block))}"
        case _:
            yield markdown(str(block))


def document(report: Report, stem: str) -> tuple[str, dict[str, bytes]]:
    """The text, and the pictures by the names it gives them, which begin with `stem`."""
    images: dict[str, bytes] = {}
    parts = [f"# {markdown(report.title)}", markdown(report.byline), markdown_code(report.formula)]
    for section in report.sections:
        parts.append(f"## {markdown(section.title)}")
        for topic in section.topics:
            parts += [f"### {markdown(topic.title)}"] if topic.title else []
            parts += [paragraph for block in topic.blocks for paragraph in _paragraphs(block, stem, images)]
    return "\n\n".join(parts) + "\n", images
