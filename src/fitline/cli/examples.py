"""`fitline examples`."""

import click

from fitline.cli.output import show
from fitline.data.examples import EXAMPLES
from fitline.document.model import Facts, Heading, Part
from fitline.document.text import as_text


@click.command("examples")
def command() -> None:
    """List the bundled tables."""
    parts: list[Part] = []
    for example in EXAMPLES:
        parts.append(Heading(f"example:{example.name} ({example.rows} rows): {example.title}"))
        columns = [*example.captions.items(), ("from", example.credit)]
        parts.append(Facts([(f"  {name}", text) for name, text in columns]))
    show(as_text(parts))
