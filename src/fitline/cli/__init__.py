"""The `fitline` command. Each subcommand is the `command` of the module of its name, loaded on use."""

import signal
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import click

from fitline.cli.output import checked_output, remark
from fitline.cli.signals import stopping_on_signals
from fitline.console import printable
from fitline.errors import FitlineError, FitlineWarning
from fitline.version import __version__

_COMMANDS = (
    "report",
    "fit",
    "ask",
    "compare",
    "suggest",
    "select",
    "rolling",
    "predict",
    "sql",
    "calibrate",
    "update",
    "table",
    "describe",
    "examples",
)


def _show_warning(
    ctx: click.Context, shown: set[str], usual: Callable[..., None], message: Warning | str, *details: Any
) -> None:
    """Whatever a fit warns of is among its notes, which are printed. Predictions have no notes."""
    if not isinstance(message, FitlineWarning):
        usual(message, *details)
    elif ctx.invoked_subcommand == "predict" and str(message) not in shown:
        shown.add(str(message))
        remark(f"Warning: {message}")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"fitline.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def main(self, *args: Any, **options: Any) -> Any:
        with stopping_on_signals(), checked_output():
            return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", FitlineWarning)
            warnings.showwarning = partial(_show_warning, ctx, set(), warnings.showwarning)
            try:
                return super().invoke(ctx)
            except FitlineError as error:
                raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from None
            except KeyboardInterrupt:  # polars raises its own, which click would turn into status 1.
                ctx.exit(128 + signal.SIGINT)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="fitline")
def main() -> None:
    """Linear regression that is exact, fast and explains itself.

    DATA is a file, a glob, - for standard input, or example:NAME. Try: fitline fit example:auto_insurance
    """
