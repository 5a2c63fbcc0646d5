"""The arguments that say which model to fit, shared by the commands that fit one."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from fitline.atomic import refuse_inputs
from fitline.cli.output import SHARE, Command, given, stacked
from fitline.cli.reading import reading_options
from fitline.console import printable
from fitline.covariance.kind import covariance_type
from fitline.data.options import ReadKeywords
from fitline.data.source import open_table
from fitline.data.table import Table
from fitline.errors import FitlineError

_REPEATED = {"metavar": "COL", "multiple": True, "callback": lambda _, __, names: list(names) or None}
_ROW_OPTIONS: dict[str, dict[str, Any]] = {
    "y": {"metavar": "COL", "help": "The response. Default: the column named y, else the last."},
    "x": _REPEATED | {"help": "A predictor; repeatable. Default: every usable column."},
    "exclude": _REPEATED | {"help": "A column to leave out, also of a formula's dot; repeatable."},
    "factor": _REPEATED | {"help": "A column whose numbers are codes, not amounts; repeatable."},
    "weights": {
        "metavar": "COL",
        "help": "Precision weights, 1 / variance: a column, or arithmetic such as '1 / x^2'.",
    },
    "frequency_weights": {"metavar": "COL", "help": "How many times each row was observed."},
    "where": {"metavar": "CONDITION", "help": "Use only the rows that meet this, such as 'year >= 1990'."},
    "time": {"metavar": "COL|True", "help": "The order of the rows, for lags, hac errors, checks and folds."},
    "panel": {"metavar": "COL", "help": "The units, such as firms, that each have their own times."},
    "impute": {"is_flag": True, "help": "Fill gaps in predictors: a median and an indicator, or a level."},
}


@dataclass(frozen=True)
class ModelArguments:
    table: Table
    written: str | None
    rows: Mapping[str, Any]
    """Those of `_ROW_OPTIONS` that were given, as every fitting function takes them."""

    def fit(self, function: Callable[..., Any], **options: Any) -> Any:
        return function(self.written, self.table, **self.rows, **given(options))


scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Have a Dask cluster's workers read the files: tcp://HOST:PORT."
)


def open_data(data: str, reading: ReadKeywords, scheduler: str | None) -> Table:
    """The DATA argument. A scheduler stays connected until the command ends."""
    table = open_table(data, **reading)
    if scheduler is None:
        return table
    from fitline.data.dask.scheduled import ScheduledFiles, connected

    table = ScheduledFiles(table)
    click.get_current_context().with_resource(connected(scheduler))
    return table


_row_options = stacked(
    *(click.option(f"--{name.replace('_', '-')}", default=None, **own) for name, own in _ROW_OPTIONS.items())
)


def model_arguments(command: Command) -> Command:
    """Adds DATA, FORMULA, --scheduler and the options on columns, rows and reading, as `model`.

    No file that the command is to write may be among the data's.
    """

    @click.argument("data")
    @click.argument("formula", required=False)
    @_row_options
    @scheduler_option
    @reading_options
    @wraps(command)
    def with_model(
        data: str, formula: str | None, scheduler: str | None, reading: ReadKeywords, **rest: Any
    ) -> Any:
        if formula is not None and (rest["y"] is not None or rest["x"]):
            raise click.UsageError("Give a formula, or --y and an --x for each predictor, but not both.")
        if formula is not None and "~" in data[1:] and "~" not in formula and os.path.exists(formula):
            raise click.UsageError("DATA comes first, and then the formula.")
        table = open_data(data, reading, scheduler)
        refuse_inputs(map(rest.get, ("output", "plot", "save")), table.paths)
        rows = given({name: rest.pop(name) for name in _ROW_OPTIONS})
        if rows.get("time") == "True" and not table.has("True"):
            rows["time"] = True
        return command(model=ModelArguments(table, formula, rows), **rest)

    return with_model


def _errors_kind(text: str) -> str:
    try:
        return covariance_type(text).name
    except FitlineError as error:
        raise click.BadParameter(printable(str(error))) from None


by_option = click.option(
    "--by", metavar="COL", multiple=True, help="Make one fit for each value of this column."
)
groups_option = click.option("--groups", metavar="COL", help="Keep rows with the same value in one fold.")
se_option = click.option(
    "--se",
    type=_errors_kind,
    metavar="KIND",
    help="Standard errors: classical (default), hc0 to hc3, cluster:COL (CR2), cr1:COL (as in Stata), "
    "cr3:COL, cluster:COL1,COL2 or hac:LAGS.",
)


def holdout_options(default: float | None) -> Callable[[Command], Command]:
    """Adds --test-size, --seed and --no-shuffle, passed as `test_size`, `seed` and `shuffle`."""
    held_out, seeded = "The share of rows held out for testing.", "Chooses the rows held out, and any folds."
    return stacked(
        click.option("--test-size", type=SHARE, default=default, show_default=True, help=held_out),
        click.option("--seed", type=click.IntRange(0), metavar="N", default=0, help=seeded),
        click.option(
            "--no-shuffle", "shuffle", flag_value=False, default=True, help="Hold out the last rows."
        ),
    )
