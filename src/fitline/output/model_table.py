"""Models side by side, as text, Markdown, LaTeX, HTML or Excel."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from fitline.atomic import refuse_inputs, replacing
from fitline.document.cells import Number
from fitline.document.markup import latex, markdown, markdown_table
from fitline.document.parts import Bullets, Grid, Heading, Part, as_text, display_width
from fitline.document.workbook import new_book
from fitline.errors import FitlineError

_BEYOND_PDFLATEX = re.compile(r"[^\x00-\u017f\u2010-\u2027€]")
_FONT_HINT = "% Compile with XeLaTeX or LuaLaTeX, and a font (\\setmainfont) that has this table's script.\n"


@dataclass(frozen=True)
class Entry:
    """One model's cell: a word, or one or two numbers, perhaps in brackets or with stars."""

    content: str | tuple[Number, ...] = ""
    brackets: str = ""
    stars: int = 0

    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return self.brackets[:1] + ", ".join(map(str, self.content)) + self.brackets[1:]


Row = tuple[str, Sequence[Entry]]


@dataclass(frozen=True, repr=False)
class ModelTable:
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

    @property
    def _groups(self) -> list[Sequence[Row]]:
        return [group for group in (self.responses, self.estimates, self.statistics) if group]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_text(self) -> str:
        """The table for a terminal, with the last digits in line."""
        room = max(1, *(entry.stars for _, entries in self.estimates for entry in entries))

        def cell(entry: Entry) -> str:
            return entry.text() + ("*" * entry.stars).ljust(room - bool(entry.brackets))

        rows = []
        for group in self._groups:
            rows += [[label, *map(cell, entries)] for label, entries in group] + [
                [""] * (len(self.names) + 1)
            ]
        grid = Grid(["", *(name + " " * room for name in self.names)], rows[:-1])
        parts: list[Part] = [Heading(self.caption)] if self.caption else []
        return as_text([*parts, grid, *([Bullets(self.notes)] if self.notes else [])])

    def to_markdown(self) -> str:
        """A pipe table, with the notes under it."""
        rows = [
            [label, *(entry.text() + "*" * entry.stars for entry in entries)]
            for group in self._groups
            for label, entries in group
        ]
        table = markdown_table(["", *self.names], rows, [True] + [False] * len(self.names))
        caption = [f"**{markdown(self.caption)}**"] if self.caption else []
        return "\n\n".join([*caption, table, *map(markdown, self.notes)]) + "\n"

    def to_latex(self, label: str | None = None) -> str:
        r"""A `table` environment that needs only \usepackage{booktabs}. `label` is for \ref."""
        if label is not None and not (self.caption and re.fullmatch(r"[\w:./-]+", label, re.ASCII)):
            raise FitlineError("A label needs a caption, and may hold only letters, digits and : . / - _")

        def cell(entry: Entry) -> str:
            if isinstance(entry.content, str):
                return latex(entry.content)
            text = re.sub(r",(?=\d)", "{,}", entry.text()).replace("<", "{<}")
            text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text)
            return f"${text}$" + (rf"\rlap{{$^{{{'*' * entry.stars}}}$}}" if entry.stars else "")

        def line(cells: Sequence[str]) -> str:
            return "  " + " & ".join(cells) + r" \\"

        lines = [r"\begin{table}[htbp]", r"\centering"]
        if self.caption:
            lines.append(rf"\caption{{{latex(self.caption)}}}" + (rf"\label{{{label}}}" if label else ""))
            lines.append(r"\smallskip")
        columns = r"c@{\hspace{2em}}" * len(self.names)
        lines += [rf"\begin{{tabular}}{{l{columns}}}", r"\toprule", line(["", *map(latex, self.names)])]
        for group in self._groups:
            lines += [] if group is self.responses else [r"\midrule"]
            lines += [line([latex(name), *map(cell, entries)]) for name, entries in group]
        lines += [r"\bottomrule", r"\end{tabular}"]
        if self.notes:
            lines.append(rf"\par\smallskip{{\footnotesize {latex(' '.join(self.notes))}\par}}")
        text = "\n".join([*lines, r"\end{table}", ""])
        return _FONT_HINT + text if _BEYOND_PDFLATEX.search(text) else text

    def to_html(self) -> str:
        """A `<table>` that carries its own styles, so that it can be pasted anywhere."""

        def row(label: str, cells: Sequence[str], tag: str = "td") -> str:
            inside = "".join(f'<{tag} style="text-align:center;padding:.1em 1em">{c}</{tag}>' for c in cells)
            start = '<th scope="row" style="text-align:left;font-weight:normal;padding:.1em .5em">'
            return f"<tr>{start}{escape(label)}</th>{inside}</tr>"

        def cell(entry: Entry) -> str:
            return escape(entry.text()) + (f"<sup>{'*' * entry.stars}</sup>" if entry.stars else "")

        bodies = "".join(
            f'<tbody style="border-bottom:1px solid">'
            f"{''.join(row(label, list(map(cell, entries))) for label, entries in group)}</tbody>"
            for group in self._groups
        )
        caption = f"<caption>{escape(self.caption)}</caption>" if self.caption else ""
        notes = f'<td colspan="{len(self.names) + 1}" style="text-align:left;font-size:85%;max-width:30em">'
        return (
            '<table class="tex2jax_ignore mathjax_ignore" '
            'style="border-collapse:collapse;border-top:2px solid">'
            f"{caption}<thead>{row('', list(map(escape, self.names)), 'th')}</thead>{bodies}"
            f"<tfoot><tr>{notes}{escape(' '.join(self.notes))}</td></tr></tfoot></table>"
        )

    def to_excel(self, path: str | os.PathLike[str]) -> Path:
        """Write a workbook of numbers at full precision; brackets and stars are only their formats."""
        refuse_inputs([path], self.inputs)
        rows = [row for group in self._groups for row in group]
        span = max(len(e.content) for _, row in rows for e in row if not isinstance(e.content, str))
        with new_book(path) as book:
            sheet = book.workbook.add_worksheet("Models")
            sheet.hide_gridlines(2)
            sheet.set_column(0, 0, min(60, 3 + max(display_width(label) for label, _ in rows)))
            sheet.set_column(1, span * len(self.names), 16)
            at = 0
            if self.caption:
                book.put(sheet, 0, 0, self.caption, bold=True)
                at = 1
            for group in [[("", list(map(Entry, self.names)))], *self._groups]:
                for place, (label, entries) in enumerate(group, 1):
                    style = {"bottom": int(place == len(group)), "bold": at == bool(self.caption)}
                    book.put(sheet, at, 0, label, **style)
                    cells = (cell for entry in entries for cell in _excel_cells(entry, span))
                    for column, cell in enumerate(cells, 1):
                        book.put(sheet, at, column, cell, align="center", **style)
                    at += 1
            for offset, note in enumerate(self.notes):
                book.put(sheet, at + offset, 0, note, font_size=9)
        return Path(path)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the table as .txt, .md, .tex, .html or .xlsx."""
        suffix = Path(path).suffix.lower()
        if suffix == ".xlsx":
            return self.to_excel(path)
        opening = (
            f'<!doctype html>\n<meta charset="utf-8">\n<title>{escape(self.caption or "Models")}</title>\n'
        )
        writers = {
            ".txt": lambda: self.to_text() + "\n",
            ".md": self.to_markdown,
            ".tex": self.to_latex,
            ".html": lambda: f"{opening}{self.to_html()}\n",
        }
        if suffix not in writers:
            raise FitlineError(
                f"Cannot tell the format of {path}. End it in .txt, .md, .tex, .html or .xlsx."
            )
        refuse_inputs([path], self.inputs)
        with replacing(path) as scratch:
            scratch.write_text(writers[suffix](), encoding="utf-8")
        return Path(path)


def _excel_cells(entry: Entry, span: int) -> list[str | Number]:
    if isinstance(entry.content, str):
        return [entry.content, *[""] * (span - 1)]
    cells: list[str | Number] = []
    for place, number in enumerate(entry.content, 1):
        before = entry.brackets[:1] * (place == 1)
        after = entry.brackets[1:] + "*" * entry.stars if place == len(entry.content) else ","
        shape = number.pattern.rpartition(";")[2]
        pattern = f'"{before}"{shape}"{after}";"{before}-"{shape}"{after}"'.replace('""', "")
        cells.append(Number(number.value, number.text, pattern))
    return cells + [""] * (span - len(cells))
