"""`fitline report`."""

import shlex
from typing import Any

import click
from click.core import ParameterSource

from fitline.cli.method import fit_by_method, method_options
from fitline.cli.model import ModelArguments, holdout_options, model_arguments
from fitline.cli.output import show
from fitline.console import printable
from fitline.results.fit import Fit


def _command_line(context: click.Context) -> str:
    """The command as it was given, less the cluster's address, which is nothing to a reader."""
    words = ["fitline", "report"]
    for parameter in sorted(context.command.params, key=lambda one: isinstance(one, click.Option)):
        name = str(parameter.name)
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE or name == "scheduler":
            continue
        value = context.params[name]
        if not isinstance(parameter, click.Option):
            words.append(value)
        elif parameter.is_flag:
            words.append((parameter.opts if value else parameter.secondary_opts or parameter.opts)[0])
        else:
            for one in value if parameter.multiple else [value]:
                words += [parameter.opts[0], str(one)]
    return shlex.join(words)


@click.command("report")
@model_arguments
@method_options
@holdout_options(None)
@click.option("--title", help="The report's heading.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="report.html",
    show_default=True,
    help="An .html, .xlsx or .md file.",
)
def command(model: ModelArguments, title: str | None, output: str, **options: Any) -> None:
    """Write the whole analysis as a report to send to someone.

    \b
    fitline report example:diabetes -o report.html
    fitline report sales.xlsx "log(price) ~ area * city" --se hc3 -o report.xlsx
    """
    from fitline.output.report import check_destination, write_report

    check_destination(output, list(model.table.paths))
    fit = fit_by_method(model, **options)
    if not isinstance(fit, Fit):
        raise click.UsageError("A report is of one fit, so give one response and at most one --q.")
    write_report(fit._model, output, title, _command_line(click.get_current_context()))
    show(printable(f"Wrote {output}: {fit.formula}"))
