"""`fitline rolling`."""

from functools import partial
from typing import Any

import click

from fitline.cli.model import ModelArguments, by_option, model_arguments
from fitline.cli.output import plot_option, remark, show, write_beside
from fitline.document import numbers
from fitline.results.rolling import rolling


@click.command("rolling")
@model_arguments
@click.option(
    "--window",
    required=True,
    metavar="N|TIME|all",
    help="Rows; a time such as 90d or 6mo; or all, to expand.",
)
@click.option("--min-rows", type=click.IntRange(1), metavar="N", help="The fewest rows to fit a window on.")
@by_option
@click.option(
    "-o", "--output", metavar="FILE", help="Write each row's fit to a .csv, .parquet or .xlsx file."
)
@plot_option
def command(model: ModelArguments, window: str, output: str | None, plot: str | None, **options: Any) -> None:
    """Fit the window that ends at each row, and show how the coefficients move.

    \b
    fitline rolling example:auto_insurance "Y ~ X" --window 30
    fitline rolling returns.csv "stock ~ market" --time date --window 90d -o betas.csv
    """
    import polars as pl

    from fitline.document.table_files import check_fits_a_sheet, table_format, write_table

    form = output and table_format(output)
    length = int(window) if window.isdecimal() and len(window) < 19 else window
    expands = window.lower() in ("all", "none", "expanding")
    fits = model.fit(partial(rolling, window=None if expands else length), **options)
    if output:
        frame = pl.DataFrame(fits.table()).fill_nan(None)
        if form == ".xlsx":
            check_fits_a_sheet(*frame.shape)
        write_table([frame], output)
    write_beside(fits, plot)
    show(fits)
    if output:
        remark(f"Wrote {numbers.count(len(fits.n), 'row')} to {output}.")
