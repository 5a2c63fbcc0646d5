"""`fitline compare`."""

from typing import Any

import click

from fitline.cli.model import ModelArguments, holdout_options, model_arguments
from fitline.cli.output import json_option, plot_option, present, write_beside
from fitline.results.compare import compare


@click.command("compare")
@model_arguments
@holdout_options(0.2)
@json_option
@plot_option
def command(model: ModelArguments, as_json: bool, plot: str | None, **options: Any) -> None:
    """Fit exactly, by gradient descent, with scikit-learn and with statsmodels.

    \b
    fitline compare example:auto_insurance --plot comparison.png
    """
    write_beside(comparison := model.fit(compare, **options), plot)
    present(comparison, as_json)
