"""`fitline update`."""

import click

from fitline.api import load
from fitline.atomic import locked, refuse_inputs
from fitline.cli.model import open_data, scheduler_option
from fitline.cli.output import json_option, present
from fitline.cli.reading import reading_options
from fitline.data.options import ReadKeywords
from fitline.errors import FitlineError
from fitline.fitting.updating import check_updatable
from fitline.results.fit import Fit


@click.command("update")
@click.argument("model")
@click.argument("data")
@click.option(
    "--weights", metavar="COL", help="The new rows' weights, if not in the column that the fit used."
)
@click.option("--save", metavar="FILE", help="Save the new model here, and leave MODEL as it is.")
@json_option
@scheduler_option
@reading_options
def command(
    model: str,
    data: str,
    weights: str | None,
    save: str | None,
    as_json: bool,
    scheduler: str | None,
    reading: ReadKeywords,
) -> None:
    """Add rows to a saved model, as if all had been fitted at once.

    \b
    fitline fit january.csv "y ~ x" --save model.json
    fitline update model.json february.csv
    """
    turn = locked(save or model, lambda: click.echo("Waiting for another update of this model.", err=True))
    click.get_current_context().with_resource(turn)
    fit = load(model)
    if not isinstance(fit, Fit):
        raise FitlineError(
            f"{model} holds a fit for each group, which cannot be updated. Fit all the rows again."
        )
    check_updatable(fit._model)
    table = open_data(data, reading, scheduler)
    refuse_inputs([save or model], table.paths)
    updated = fit.update(table, weights=weights)
    updated.save(save or model)
    added = f"Added {updated.n - fit.n:,} to {fit.n:,} observations, and saved {save or model}."
    click.echo(added, err=True)
    present(updated, as_json)
