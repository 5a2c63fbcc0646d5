"""`fitline describe`."""

from typing import Any

import click

from fitline.atomic import refuse_inputs
from fitline.cli.output import given, json_option, plot_option, present, write_beside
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
def command(data: str, reading: ReadKeywords, as_json: bool, plot: str | None, **options: Any) -> None:
    """Summarise each column, and how the columns are correlated.

    \b
    fitline describe example:diabetes --plot diabetes.png
    """
    table = open_table(data, **reading)
    refuse_inputs([plot], table.paths)
    write_beside(description := describe(table, **given(options)), plot)
    present(description, as_json)
