"""How commands print results and write files."""

import json
import sys
from typing import Any

import click

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, at full precision."
)
plot_option = click.option("--plot", metavar="FILE", help="Draw it in a .png, .svg or .pdf file.")
save_option = click.option("--save", metavar="FILE", help="Save the model as JSON, for fitline predict.")


def show(result: Any) -> None:
    """Print text, or a dict as JSON. A character that the terminal lacks is escaped, not fatal."""
    text = json.dumps(result, allow_nan=False, indent=2) if isinstance(result, dict) else str(result)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
