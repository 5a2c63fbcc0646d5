"""`fit.report`: gathering what a report says, and writing it."""

import os
from contextlib import ExitStack
from pathlib import Path

from fitline.atomic import refuse_inputs, replacing
from fitline.document.html import page
from fitline.document.markdown import as_markdown
from fitline.document.model import Part
from fitline.document.workbook import Sheet, new_book
from fitline.errors import FitlineError, check_path
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.output.report.calculator import script
from fitline.output.report.family import family_outline
from fitline.output.report.outline import default_title, outline
from fitline.output.report.recipe import recipe
from fitline.output.report.sheets import write_workbook

_SUFFIXES = (".html", ".htm", ".xlsx", ".md")


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Raise now what would otherwise be raised only after all the work."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in _SUFFIXES:
        raise FitlineError(f"Cannot write a report as {path}. End its name with .html, .xlsx or .md.")
    if not os.path.isdir(target.parent):
        raise FitlineError(f"Cannot write {path}: there is no folder {target.parent}. Make it first.")
    return target


def write_report(
    fitted: Model | Family, path: str | os.PathLike[str], title: str | None = None, command: str | None = None
) -> Path:
    """`command` is the command line that asked for the report, if one did."""
    origin = fitted if isinstance(fitted, Model) else fitted.origin
    inputs = list(origin.frame.table.paths) if origin and origin.frame else []
    check_path(path)
    refuse_inputs([path], inputs)
    target = check_destination(path)
    suffix, made_by = target.suffix.lower(), command or recipe(fitted, target, title)
    heading = default_title(fitted) if title is None else str(title)
    if isinstance(fitted, Model):
        parts, sheets, typical = outline(fitted, heading, made_by, suffix.startswith(".htm"), command)
        if suffix == ".xlsx":
            return write_workbook(heading, sheets, fitted, typical, target)
    else:
        parts = family_outline(fitted, heading, made_by, command)
        if suffix == ".xlsx":
            with replacing(target) as scratch, new_book(scratch) as book:
                Sheet(book, "Summary").write(parts)
            return target
    return _write_text(heading, parts, target, inputs)


def _write_text(heading: str, parts: list[Part], target: Path, inputs: list[Path]) -> Path:
    suffix = target.suffix.lower()
    text, images = (
        as_markdown(parts, target.stem) if suffix == ".md" else (page(heading, parts, script()), {})
    )
    files = {target: text.encode("utf-8", "backslashreplace")} | {
        target.with_name(name): image for name, image in images.items()
    }
    refuse_inputs(files, inputs)
    # Nothing takes its place until everything has been written.
    with ExitStack() as stack:
        for destination, contents in files.items():
            stack.enter_context(replacing(destination)).write_bytes(contents)
    return target
