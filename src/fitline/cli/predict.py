"""`fitline predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fitline.atomic import refuse_inputs
from fitline.cli.output import SHARE, remark, rows_option
from fitline.cli.reading import reading_options
from fitline.data.options import ReadKeywords
from fitline.document import numbers
from fitline.fitting.model import Model
from fitline.fitting.unseen import UNSEEN
from fitline.fitting.variant_prediction import table_for
from fitline.storage.files import read_file

if TYPE_CHECKING:
    from fitline.output.predictions import Predictions


@click.command("predict")
@click.argument("model")
@click.argument("data")
@click.option(
    "--interval",
    type=click.Choice(["prediction", "mean"]),
    help="Add lower and upper: for a new observation, or for the line.",
)
@click.option("--level", type=SHARE, default=0.95, show_default=True, help="How sure the interval is.")
@click.option("--weights", metavar="COL", help="The new rows' precision weights, for a prediction interval.")
@click.option(
    "--unseen",
    type=click.Choice(UNSEEN),
    default="blank",
    show_default=True,
    help="What a row gets at a level, or in a group, that the fit did not meet.",
)
@rows_option
@reading_options
def command(
    model: str,
    data: str,
    interval: str | None,
    level: float,
    weights: str | None,
    unseen: str,
    output: str | None,
    reading: ReadKeywords,
) -> None:
    """Add a saved model's predictions to each row of DATA.

    A row that cannot be predicted is left blank, with its reason. A response such as log(y) is also
    given in its own units, as predicted_y.

    \b
    fitline fit example:auto_insurance --save model.json
    fitline predict model.json new.csv --interval prediction -o predicted.xlsx
    """
    from fitline.output.predictions import Predictions

    if weights is not None and interval != "prediction":
        raise click.UsageError("--weights only matters to --interval prediction.")
    loaded = read_file(model)
    table = table_for(loaded, data, reading)
    refuse_inputs([output], [Path(model).expanduser(), *table.paths])
    write_rows(Predictions(loaded, table, interval, level, weights, unseen), output)
    errors = loaded.covariance if isinstance(loaded, Model) and not loaded.estimate.target else None
    if interval == "prediction" and errors and errors.errors.allows_uneven_variance:
        remark("The model's errors allow for uneven variance, but prediction intervals do not.")


def write_rows(predictions: "Predictions", output: str | None) -> None:
    """The table's rows and the new columns, to a file or standard output; and then the notes."""
    from fitline.document.table_files import check_fits_a_sheet, table_format, write_csv, write_table

    form, table = ".csv" if output is None else table_format(output), predictions.table
    if form == ".xlsx":
        check_fits_a_sheet(
            table.rows or table.reduce({}, lambda batch: batch.size, int.__add__), len(table.names)
        )
    frames = predictions.frames(typed=form != ".csv")
    if output is None:
        write_csv(frames, sys.stdout.buffer, sys.stdout.isatty())
        sys.stdout.buffer.flush()
    else:
        write_table(frames, output)
    written = [] if output is None else [f"Wrote {numbers.count(predictions.rows, 'row')} to {output}."]
    for note in [*written, *predictions.notes]:
        remark(note)
