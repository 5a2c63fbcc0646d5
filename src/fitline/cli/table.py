"""`fitline table`."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fitline.api import load
from fitline.atomic import refuse_inputs
from fitline.cli.output import SHARE, given, show
from fitline.console import printable
from fitline.results.side_by_side import table


def _pairs(_: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    """A term such as C(g, ref="a") may hold a = of its own, inside brackets."""
    pairs = {}
    for text in texts:
        ends = (at for at, sign in enumerate(text) if sign == "=")
        end = next((at for at in ends if text.count("(", 0, at) == text.count(")", 0, at)), 0)
        if not end:
            raise click.BadParameter(printable(f"{text!r} must be written as {option.metavar}."))
        pairs[text[:end].strip()] = text[end + 1 :].strip()
    return pairs


@click.command("table")
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option("--name", "names", metavar="TEXT", multiple=True, help="A heading; one for each model.")
@click.option(
    "--label", "labels", metavar="NAME=TEXT", multiple=True, callback=_pairs, help="Rename a term or column."
)
@click.option("--keep", metavar="TERM", multiple=True, help="Show only these terms or columns; repeatable.")
@click.option("--omit", metavar="TERM", multiple=True, help='Sum this up in one "Yes" row; repeatable.')
@click.option(
    "--below",
    type=click.Choice(["se", "t", "p", "ci", "none"]),
    default="se",
    help="What stands under each estimate. Default: se.",
)
@click.option(
    "--stars", type=SHARE, metavar="P", multiple=True, help="A p-value that earns a star; repeatable."
)
@click.option("--no-stars", is_flag=True, help="Give no stars.")
@click.option("--digits", type=click.IntRange(0, 10), default=3, show_default=True, help="Decimal places.")
@click.option(
    "--statistic",
    "statistics",
    metavar="NAME",
    multiple=True,
    help="Such as n, r_squared or aic; repeatable.",
)
@click.option(
    "--row",
    "rows",
    metavar="LABEL=A,B",
    multiple=True,
    callback=_pairs,
    help="A row of your own; repeatable.",
)
@click.option("--caption", help="The table's title.")
@click.option(
    "-o", "--output", metavar="FILE", help="A .tex, .md, .html, .xlsx or .txt file. Default: print it."
)
def command(
    models: Sequence[str],
    below: str,
    stars: Sequence[float],
    no_stars: bool,
    rows: dict[str, str],
    output: str | None,
    **options: Any,
) -> None:
    """Set saved models side by side, for a paper.

    \b
    fitline fit example:diabetes "y ~ bmi" --save small.json
    fitline fit example:diabetes "y ~ bmi + bp" --save large.json
    fitline table small.json large.json --label "bp=Blood pressure" -o table.tex
    """
    if stars and no_stars:
        raise click.UsageError("Give --stars or --no-stars, not both.")
    refuse_inputs([output], list(map(Path, models)))
    made = table(
        list(map(load, models)),
        below=None if below == "none" else below,
        stars=stars or not no_stars,
        rows={label: next(csv.reader([cells], skipinitialspace=True)) for label, cells in rows.items()},
        **given(options),
    )
    show(printable(f"Wrote {made.save(output)}") if output else made)
