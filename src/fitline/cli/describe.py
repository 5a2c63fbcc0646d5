"""`fitline describe`."""

import click

from fitline.atomic import refuse_inputs
from fitline.cli.output import json_option, plot_option, present
from fitline.cli.reading import reading_options
from fitline.data.options import ReadKeywords
from fitline.data.source import open_table
from fitline.output.describe import describe


@click.command("describe")
@click.argument("data")
@click.option("--column", "columns", metavar="COL", multiple=True, help="Describe only this; repeatable.")
@click.option("--where", metavar="CONDITION", help="Describe only the rows that meet this.")
@reading_options
@json_option
@plot_option
def command(
    data: str,
    columns: tuple[str, ...],
    where: str | None,
    reading: ReadKeywords,
    as_json: bool,
    plot: str | None,
) -> None:
    """Summarise each column, and how the columns are correlated.

    \b
    fitline describe example:diabetes --plot diabetes.png
    """
    table = open_table(data, **reading)
    refuse_inputs([plot], table.paths)
    present(describe(table, columns or None, where=where), as_json, plot)
