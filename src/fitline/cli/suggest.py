"""`fitline suggest`."""

from dataclasses import replace
from typing import Any

import click

import fitline
from fitline.cli.method import one_fit
from fitline.cli.model import ModelArguments, groups_option, model_arguments, se_option
from fitline.cli.output import json_option, present, remark
from fitline.formula.syntax import parse
from fitline.formula.variables import walk


@click.command("suggest")
@model_arguments
@se_option
@groups_option
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Default: 10, or 5 in time order.")
@click.option(
    "--test-size",
    type=click.FloatRange(0, 0.5, min_open=True),
    help="The share of rows kept out of the search, for the final error. Default: 0.2.",
)
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", default=0, help="Chooses those rows, and the folds."
)
@json_option
def command(model: ModelArguments, se: str | None, groups: str | None, as_json: bool, **options: Any) -> None:
    """Try logs, curves, factors, interactions and dropping terms, and keep what predicts better.

    \b
    fitline suggest example:diabetes
    fitline suggest example:diabetes "y ~ bmi + bp + s5" --json
    """
    takes_all = not model.written or any(node.op == "dot" for node in walk(parse(model.written).predictors))
    if groups and takes_all and not model.rows.get("x"):
        model = replace(model, rows={**model.rows, "exclude": [*model.rows.get("exclude", ()), groups]})
    fit = one_fit(model.fit(fitline.ols, se=se), "suggest")
    for note in fit._model.source("A search")[0].notes:
        remark(note)
    present(fit.suggest(groups=groups, **options), as_json)
