"""`fitline fit`."""

from collections.abc import Mapping
from typing import Any

import click

from fitline.cli.method import fit_by_method, method_options, one_fit
from fitline.cli.model import ModelArguments, by_option, holdout_options, model_arguments
from fitline.cli.output import json_option, plot_option, present, save_option, stacked, write_beside
from fitline.results.fit import Fit

FILE_OPTIONS = ("plot", "save", "kind")
fit_options = stacked(
    model_arguments,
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
        "--plot-kind", "kind", metavar="KIND", help="What --plot draws, such as event, effects or residuals."
    ),
    save_option,
)
"""All of this command's options, which `fitline report` takes too."""


def fitted(model: ModelArguments, check: bool, files: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    if files["kind"] and not files["plot"]:
        raise click.UsageError("--plot-kind needs --plot FILE.")
    if options["by"] and check:
        raise click.UsageError("--check works on one model, so not with --by.")
    fit = fit_by_method(model, **options)
    if files["kind"] and not isinstance(fit, Fit):
        raise click.UsageError("--plot-kind works on one model, and there are several.")
    return one_fit(fit, "--check") if check else fit


@click.command("fit")
@fit_options
def command(model: ModelArguments, check: bool, as_json: bool, **options: Any) -> None:
    """Fit a linear model and print its summary.

    \b
    fitline fit example:auto_insurance
    fitline fit example:diabetes "y ~ bmi * sex + log(s5) + bp"
    """
    files = {name: options.pop(name) for name in FILE_OPTIONS}
    fit = fitted(model, check, files, options)
    checks = {"checks": fit.check()} if check else {}
    write_beside(fit, **files)
    present(fit, as_json, **checks)
