"""`fitline sql`."""

import sys

import click

from fitline.console import printable
from fitline.errors import FitlineError
from fitline.fitting.variants import Variants
from fitline.storage.files import read_file


@click.command("sql")
@click.argument("model")
@click.option(
    "--scale",
    type=click.Choice(["model", "original"]),
    default="model",
    show_default=True,
    help="original undoes log(y) and the like.",
)
@click.option(
    "--unseen",
    type=click.Choice(["blank", "average"]),
    default="blank",
    show_default=True,
    help="What a level that the fit did not meet gives: NULL, or the average.",
)
@click.option("--table", metavar="NAME", help="The table or alias to put before each column's name.")
def command(model: str, scale: str, unseen: str, table: str | None) -> None:
    """Print a saved model as one SQL expression, for SQLite, DuckDB or PostgreSQL.

    \b
    fitline sql model.json --scale original > prediction.sql
    """
    from fitline.output.sql import to_sql

    if isinstance(loaded := read_file(model), Variants):
        raise FitlineError("The file holds several responses or quantiles. Fit and save one of them.")
    text = to_sql(loaded, scale, unseen, table)
    click.echo("\n".join(map(printable, text.split("\n"))) if sys.stdout.isatty() else text, color=True)
