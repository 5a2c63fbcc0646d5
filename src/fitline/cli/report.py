"""`fitline report`."""

import os
import shlex
from typing import Any

import click
from click.core import ParameterSource

from fitline.cli.fit import FILE_OPTIONS, fit_options, fitted
from fitline.cli.model import ModelArguments
from fitline.cli.output import present, remark, write_beside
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
@fit_options
@click.option("--title", help="The report's heading.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="report.html",
    show_default=True,
    help="An .html, .xlsx or .md file.",
)
def command(
    model: ModelArguments, title: str | None, output: str, check: bool, as_json: bool, **options: Any
) -> None:
    """Write the whole analysis as a report to send to someone.

    \b
    fitline report example:diabetes -o report.html
    fitline report sales.xlsx "log(price) ~ area * city" --se hc3 -o report.xlsx
    """
    from fitline.output.report import check_destination, write_report
    from fitline.output.report.errors import as_reported, was_switched
    from fitline.output.report.wording import for_command

    line, files = (
        _command_line(click.get_current_context()),
        {name: options.pop(name) for name in FILE_OPTIONS},
    )
    paths = [
        os.path.realpath(os.path.expanduser(name)) for name in (output, files["plot"], files["save"]) if name
    ]
    if len(set(paths)) < len(paths):
        raise click.UsageError("Give -o, --plot and --save a file each.")
    check_destination(output)
    fit = fitted(model, check, files, options)
    if isinstance(fit, Fit):
        fit = Fit(as_reported(fit._model))  # What is saved and printed agrees with the page.
        write_report(fit._model, output, title, line)
        switched = ["The spread is uneven, so the errors are HC3."] * was_switched(fit._model)
        for note in () if as_json else (*fit._model.source("A report")[0].notes, *switched):
            remark(for_command(note))
    else:
        write_report(fit._family, output, title, line)
    checks = {"checks": fit.check()} if check else {}
    write_beside(fit, **files)
    present(fit if as_json else printable(f"Wrote {output}: {fit.formula}"), as_json, **checks)
