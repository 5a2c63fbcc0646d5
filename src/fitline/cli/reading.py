"""The options that every command with a DATA argument takes."""

from functools import wraps
from typing import Any

import click

from fitline.cli.output import Command, given, stacked
from fitline.data.options import DATE_ORDERS, TOTALS, ReadKeywords

_options = stacked(
    click.option("--sep", metavar="CHAR", help="What separates the cells: a character, 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1250 or shift-jis."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    click.option("--skip-rows", type=click.IntRange(0), metavar="N", help="Lines or rows above the table."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--table", metavar="N", help="Which of a file's tables, from 1; or 'all' with one header."),
    click.option("--totals", type=click.Choice(TOTALS), help="What to do with rows that may be totals."),
    click.option("--missing", multiple=True, metavar="VALUE", help="A cell that means missing. Repeatable."),
    click.option("--not-missing", multiple=True, metavar="VALUE", help="A cell such as NA that is a level."),
    click.option("--footnotes", metavar="MARKS", help="Footnote marks to drop after numbers, such as 'be*'."),
    click.option("--date-order", type=click.Choice(DATE_ORDERS), help="How to read dates like 01/02/2024."),
    click.option("--query", metavar="SQL", help="The SELECT to run on a SQLite or DuckDB file."),
)


def reading_options(command: Command) -> Command:
    """Add the reading options, and pass those that were given as one argument, `reading`."""

    @_options
    @wraps(command)
    def gathered(**options: Any) -> Any:
        reading = given({name: options.pop(name) for name in ReadKeywords.__annotations__})
        return command(reading=reading, **options)

    return gathered
