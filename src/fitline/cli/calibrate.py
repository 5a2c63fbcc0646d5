"""`fitline calibrate`."""

from pathlib import Path
from typing import Any

import click

from fitline.atomic import refuse_inputs
from fitline.cli.output import SHARE, json_option, rows_option, show
from fitline.cli.predict import write_rows
from fitline.cli.reading import reading_options
from fitline.console import printable
from fitline.data.options import ReadKeywords
from fitline.data.source import open_table
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.inference.calibration import reading_column
from fitline.storage.files import read_file

_FOR_READINGS = ("y", "level", "weights", "output")
_FOR_LIMITS = ("alpha", "beta", "k", "method", "as_json")


@click.command("calibrate")
@click.argument("model")
@click.argument("data", required=False)
@click.option("--y", metavar="COL", help="The readings. Default: the column named as the model's response.")
@click.option("--level", type=SHARE, default=0.95, show_default=True, help="How sure the intervals are.")
@click.option("--replicates", type=click.IntRange(1), default=1, help="Each reading is a mean of so many.")
@click.option("--weights", metavar="COL", help="The readings' weights, if the model cannot work them out.")
@rows_option
@click.option(
    "--alpha", type=SHARE, default=0.05, show_default=True, help="Limits: the risk of a false find."
)
@click.option("--beta", type=SHARE, help="Limits: the risk of a miss. Default: alpha.")
@click.option("--k", type=float, default=3, show_default=True, help="Limits: quantified means within 1 / k.")
@click.option("--method", type=click.Choice(["din", "band"]), default="din", help="Limits: whose definition.")
@json_option
@reading_options
def command(model: str, data: str | None, reading: ReadKeywords, **options: Any) -> None:
    """Turn the readings in DATA into amounts with intervals. Without DATA, print the limits of detection.

    \b
    fitline fit standards.csv "area ~ conc" --weights "1 / conc^2" --save curve.json
    fitline calibrate curve.json samples.csv -o amounts.xlsx
    fitline calibrate curve.json --alpha 0.01
    """
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(str(option.name)) is click.core.ParameterSource.COMMANDLINE
        if given and option.name in (_FOR_LIMITS if data else _FOR_READINGS):
            when = "without DATA" if data else "with DATA, a file of readings"
            raise click.UsageError(f"{option.opts[-1]} only matters {when}.")
    loaded = read_file(model)
    if data is None:
        return _show_limits(loaded, options)
    from fitline.output.amounts import Amounts
    from fitline.output.predictions import any_model

    readings = dict(loaded.readings if isinstance(loaded, Model) else loaded.shared.readings)
    if options["y"] and (usual := reading_column(any_model(loaded))) in readings:
        readings[options["y"]] = readings.pop(usual)
    table = open_table(data, **reading)
    table = table.read_as({name: how for name, how in readings.items() if table.has(name)})
    refuse_inputs([options["output"]], [Path(model).expanduser(), *table.paths])
    chosen = {"level": options["level"], "weight": options["weights"], "replicates": options["replicates"]}
    return write_rows(Amounts(loaded, table, column=options["y"], **chosen), options["output"])


def _show_limits(loaded: Model | Family, options: dict[str, Any]) -> None:
    from fitline.inference.detection import detection_limits

    settings = [options[name] for name in ("alpha", "beta", "k", "replicates", "method")]
    if isinstance(loaded, Model):
        limits = detection_limits(loaded, *settings)
        return show(limits.to_dict() if options["as_json"] else limits)
    by_group = {
        loaded.labels[group]: detection_limits(one, *settings) for group, one in loaded.models.items()
    }
    if options["as_json"]:
        return show({"groups": [{"group": label, **one.to_dict()} for label, one in by_group.items()]})
    return show("\n\n".join(f"{printable(str(label))}: {one}" for label, one in by_group.items()))
