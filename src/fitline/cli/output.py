"""How commands print results and write files."""

import errno
import io
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

import click

from fitline.console import printable

Command = Callable[..., Any]
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, at full precision."
)
plot_option = click.option("--plot", metavar="FILE", help="Draw it in a .png, .svg or .pdf file.")
rows_option = click.option(
    "-o", "--output", metavar="FILE", help="A .csv, .parquet or .xlsx file. Default: print CSV."
)
save_option = click.option("--save", metavar="FILE", help="Save the model as JSON, for fitline predict.")


def stacked(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator, in the order of --help."""
    return lambda command: reduce(lambda inner, decorator: decorator(inner), reversed(decorators), command)


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that a function's own defaults hold."""
    return {name: value for name, value in options.items() if value not in (None, ())}


def show(result: Any) -> None:
    """Print text, or a dict as JSON. A character that the terminal lacks is escaped, not fatal."""
    text = json.dumps(result, allow_nan=False, indent=2) if isinstance(result, dict) else str(result)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def write_beside(result: Any, plot: str | None, save: str | None = None, kind: str | None = None) -> None:
    if save:
        result.save(save)
    if plot:
        from fitline.document.figures import save_figure

        save_figure(result.plot(kind) if kind else result.plot(), plot)


def present(result: Any, as_json: bool, **more: Any) -> None:
    """Further results are printed below, or in the JSON by their names."""
    if as_json:
        show(result.to_dict() | {name: one.to_dict() for name, one in more.items()})
    else:
        show("\n\n".join(map(str, [result, *more.values()])))


def remark(text: str) -> None:
    click.echo(printable(text), err=True)


@contextmanager
def checked_output() -> Iterator[None]:
    """Output that could not all be written is a short error. click itself ends quietly on a closed pipe."""
    stream = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(getattr(stream, "buffer", None), io.FileIO):
        # Under PYTHONUNBUFFERED, Python drops the rest of a write that a full disk cuts short.
        stream = open(stream.fileno(), "w", encoding=stream.encoding, errors=stream.errors, closefd=False)  # noqa: SIM115
    sys.stdout = stream
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF):
            raise
        with suppress(OSError):
            stream.close()  # Or Python would try what is left again as it exits.
        click.echo(
            f"Error: Cannot write the output: {error.strerror}. Make room, or send it elsewhere.", err=True
        )
        sys.exit(1)
