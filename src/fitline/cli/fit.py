"""`fitline fit`."""

from typing import Any

import click

from fitline.atomic import refuse_inputs
from fitline.cli.method import fit_by_method, method_options
from fitline.cli.model import Command, ModelArguments, by_option, holdout_options, model_arguments
from fitline.cli.output import json_option, plot_option, present, save_option
from fitline.results.fit import Fit

_OPTIONS = (
    method_options,
    by_option,
    click.option("--solver", type=click.Choice(["exact", "gd"]), help="gd is gradient descent."),
    click.option(
        "--learning-rate", type=float, help="The step of gradient descent, which otherwise picks its own."
    ),
    click.option(
        "--max-steps", type=click.IntRange(1), help="The most steps that gradient descent may take."
    ),
    holdout_options(None),
    click.option("--check", is_flag=True, help="Check the assumptions, and say what to do about them."),
    json_option,
    plot_option,
    click.option(
        "--plot-kind", metavar="KIND", help="What --plot draws, such as event, effects or residuals."
    ),
    save_option,
)


def fit_options(command: Command) -> Command:
    """All of this command's options, which `fitline report` takes too."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return model_arguments(command)


def fitted(
    model: ModelArguments, plot: str | None, kind: str | None, save: str | None, check: bool, **options: Any
) -> Any:
    if kind and not plot:
        raise click.UsageError("--plot-kind needs --plot FILE.")
    if options["by"] and check:
        raise click.UsageError("--check works on one model, so not with --by.")
    refuse_inputs([plot, save], model.table.paths)
    fit = fit_by_method(model, **options)
    if kind and not isinstance(fit, Fit):
        raise click.UsageError("--plot-kind works on one model, and there are several.")
    return fit


@click.command("fit")
@fit_options
def command(
    model: ModelArguments,
    check: bool,
    as_json: bool,
    plot: str | None,
    plot_kind: str | None,
    save: str | None,
    **options: Any,
) -> None:
    """Fit a linear model and print its summary.

    \b
    fitline fit example:auto_insurance
    fitline fit example:diabetes "y ~ bmi * sex + log(s5) + bp"
    """
    fit = fitted(model, plot, plot_kind, save, check, **options)
    present(fit, as_json, plot, save, plot_kind, **({"checks": fit.check()} if check else {}))
