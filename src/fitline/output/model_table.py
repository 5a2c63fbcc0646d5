"""Models side by side, as text, Markdown, LaTeX, HTML or Excel."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from fitline.atomic import refuse_inputs, replacing
from fitline.console import allow_any_character
from fitline.document import html
from fitline.document.latex import as_latex
from fitline.document.markdown import as_markdown
from fitline.document.model import Grid, Heading, Part, bullets
from fitline.document.printable import Printable
from fitline.document.text import as_text
from fitline.document.workbook import Sheet, new_book, numbers_in
from fitline.errors import FitlineError

Row = tuple[str, Sequence[str]]


@dataclass(frozen=True, repr=False)
class ModelTable(Printable):
    """What `fitline.table` returns. It prints as text, and shows as HTML in a notebook.

    >>> import fitline
    >>> table = fitline.table([fitline.ols("Y ~ X", "example:auto_insurance")])
    >>> table.save("models.tex").name
    'models.tex'
    """

    names: Sequence[str]
    responses: Sequence[Row]
    estimates: Sequence[Row]
    statistics: Sequence[Row]
    notes: Sequence[str]
    caption: str | None = None
    inputs: Sequence[Path] = ()

    def __post_init__(self) -> None:
        allow_any_character()

    def _grid(self) -> Grid:
        groups = [group for group in (self.responses, self.estimates, self.statistics) if group]
        rows = [[label, *cells] for group in groups for label, cells in group]
        return Grid(["", *self.names], rows, group_ends=list(accumulate(map(len, groups))))

    def _parts(self) -> list[Part]:
        caption = [Heading(self.caption)] if self.caption else []
        return [*caption, self._grid(), *bullets(self.notes)]

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_text(self) -> str:
        """The table for a terminal, with the last digits in line."""
        return as_text(self._parts(), "utf-8")

    def to_markdown(self) -> str:
        """A pipe table, with the notes under it."""
        return as_markdown(self._parts())[0]

    def to_latex(self, label: str | None = None) -> str:
        r"""A `table` environment that needs only \usepackage{booktabs}. `label` is for \ref."""
        return as_latex(self._grid(), self.caption, self.notes, label)

    def to_html(self) -> str:
        """A `<table>` that carries its own styles, so that it can be pasted anywhere."""
        return str(html.table(self._grid(), self.caption, self.notes))

    def to_excel(self, path: str | os.PathLike[str]) -> Path:
        """Write a workbook of numbers at full precision; brackets and stars are only their formats."""
        refuse_inputs([path], self.inputs)
        span = max(len(numbers_in(cell)) for row in self._grid().rows for cell in row)
        with replacing(path) as scratch, new_book(scratch) as book:
            Sheet(book, "Models", span * len(self.names)).write(self._parts())
        return Path(path)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the table as .txt, .md, .tex, .html or .xlsx."""
        suffix = Path(path).suffix.lower()
        if suffix == ".xlsx":
            return self.to_excel(path)
        writers = {
            ".txt": lambda: self.to_text() + "\n",
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: html.file(self.caption or "Models", [html.Markup(self.to_html())]),
        }
        if suffix not in writers:
            raise FitlineError(
                f"Cannot tell the format of {path}. End it in .txt, .md, .tex, .html or .xlsx."
            )
        refuse_inputs([path], self.inputs)
        with replacing(path) as scratch:
            scratch.write_text(writers[suffix](), encoding="utf-8")
        return Path(path)
