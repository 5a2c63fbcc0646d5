"""A report as an Excel workbook: its topics sheet by sheet, each row's results, and a chart of them."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fitline.present.cells import Number
from fitline.present.document import Bullets, display_width, printable
from fitline.present.report import content
from fitline.present.report.content import Badge, Block, Cell, Correlation, Report, Topic
from fitline.present.workbook import MAX_ROWS, Book, new_book
from fitline.tables.batch import Array

_SHEETS = ("Summary", "Coefficients", "ANOVA", "Checks", "Data")
_DEEP, _BLUE, _QUIET = "#0E2F4A", "#0072B2", "#5A6775"
_HEADER = {"bold": True, "font_color": "white", "bg_color": _DEEP, "text_wrap": True, "valign": "vcenter"}
_TINTS = {"good": "#E1F4EC", "mild": "#FDF1D5", "serious": "#FDE6DC", "neutral": "#EAEEF2"}
_FIRST_WIDTH, _WIDTH, _LAST_COLUMN = 28, 15, 6
_CHART_ROWS = 5000


@dataclass(frozen=True)
class RowResults:
    """Batches of columns by heading. The first three are the label, the response and the fitted value."""

    count: int
    response: str
    batches: Iterable[Mapping[str, Array]]


class _Sheet:
    """Writes blocks one under another."""

    def __init__(self, book: Book, name: str) -> None:
        self.book, self.sheet, self.row = book, book.workbook.add_worksheet(name), 0
        self.sheet.hide_gridlines(2)
        self.sheet.set_column(0, 0, _FIRST_WIDTH)
        self.sheet.set_column(1, 30, _WIDTH)
        self.sheet.set_landscape()
        self.sheet.fit_to_pages(1, 0)

    def line(self, cells: Sequence[Cell], prose: str | None = None, **style: Any) -> None:
        """One row: the cells, and then text that takes the rest of the sheet's width."""
        widths = [_FIRST_WIDTH, *[_WIDTH] * max(len(cells), _LAST_COLUMN)]
        spaces = [
            (str(cell), width)
            for cell, width in zip(cells, widths, strict=False)
            if not isinstance(cell, Number)
        ]
        spaces.append((prose or "", sum(widths[len(cells) : _LAST_COLUMN + 1]) or 1))
        size = style.get("font_size", 11)
        # Excel does not fit the height of a row to its merged cells.
        lines = max(
            sum(max(1, math.ceil(display_width(part) * size / 11 / width)) for part in text.split("\n"))
            for text, width in spaces
        )
        self.sheet.set_row(self.row, min(409, 1.36 * size * lines + 3))
        style = {"text_wrap": True, "valign": "top"} | style
        for column, cell in enumerate(cells):
            shown = cell if isinstance(cell, Number) else str(cell)
            self.book.put(self.sheet, self.row, column, shown, **style | _colour(cell))
        if prose is not None:
            style |= {"indent": int(len(cells) > 1)}
            if len(cells) < _LAST_COLUMN:
                self.sheet.merge_range(
                    self.row, len(cells), self.row, _LAST_COLUMN, "", self.book.format(**style)
                )
            self.book.put(self.sheet, self.row, len(cells), prose, **style)
        self.row += 1

    def topic(self, topic: Topic, heading: str) -> None:
        if heading:
            self.line([], heading, bold=True, font_size=13, font_color=_DEEP)
        for block in topic.blocks:
            self.block(block)
        self.row += 1

    def block(self, block: Block) -> None:
        match block:
            case content.Table(headers, rows):
                for column, (header, left) in enumerate(zip(headers, block.left, strict=True)):
                    self.book.put(
                        self.sheet, self.row, column, header, align="left" if left else "right", **_HEADER
                    )
                self.row += 1
                for row in rows:
                    self.line(row, bottom=1, bottom_color="#DFE4EA")
                self.row += 1
            case content.Facts(pairs):
                for name, value in pairs:
                    if isinstance(value, Number):
                        self.line([name, value], align="left")
                    else:
                        self.line([name], value)
            case content.Scores(scores):
                for score in scores:
                    self.line([score.name, score.value], score.remark)
            case content.Meanings(meanings):
                for meaning in meanings:
                    self.line(
                        [meaning.column], "\n".join(map(str, [*meaning.statements, meaning.remark])).strip()
                    )
            case content.Cautions(cautions):
                for one in cautions:
                    self.line([one.badge], f"{one.title}. {one.evidence}\nWhat to do: {one.remedy}")
            case content.Gallery(pictures):
                for picture in pictures:
                    if picture.badge:
                        self.line([picture.title, picture.badge], picture.verdict)
            case Bullets(items):
                for item in items:
                    self.line([], item)
            case content.Code(text):
                self.line([], text, font_name="Consolas")
            case _:
                self.line([], str(block))


def _colour(cell: Cell) -> dict[str, Any]:
    if isinstance(cell, Badge):
        return {"bg_color": _TINTS[cell.tone], "bold": True}
    if isinstance(cell, Correlation) and abs(cell.value) >= 0.5:
        return {"bg_color": "#BFDCEC" if cell.value > 0 else "#F5D7BF"}
    return {}


def _write_rows(book: Book, results: RowResults) -> int:
    """Returns how many rows there was room for."""
    sheet, written = book.workbook.add_worksheet("Rows"), 0
    sheet.freeze_panes(1, 1)
    sheet.repeat_rows(0)
    sheet.fit_to_pages(1, 0)
    for batch in results.batches:
        if not written:
            sheet.set_column(0, len(batch) - 1, 19)
            sheet.autofilter(0, 0, min(results.count, MAX_ROWS - 1), len(batch) - 1)
            for column, header in enumerate(batch):
                book.put(sheet, 0, column, header, **_HEADER)
        # Batches past the limit are still drawn, because a pass checks at its end that the data is unchanged.
        room = MAX_ROWS - 1 - written
        for label, *values in zip(*(column[:room].tolist() for column in batch.values()), strict=True):
            written += 1
            if type(label) is int:
                sheet.write_number(written, 0, label)
            else:
                book.put_text(sheet, written, 0, str(label))
            for column, value in enumerate(values, 1):
                if math.isfinite(value):
                    sheet.write_number(written, column, value)
    return written


def _chart(book: Book, results: RowResults) -> Any:
    chart, last = book.workbook.add_chart({"type": "scatter"}), min(results.count, _CHART_ROWS)
    marker = {"type": "circle", "size": 4, "fill": {"color": _BLUE}, "border": {"none": True}}
    fitted = ["Rows", 1, 2, last, 2]
    chart.add_series(
        {"name": "Rows", "categories": fitted, "values": ["Rows", 1, 1, last, 1], "marker": marker}
    )
    diagonal = {"marker": {"type": "none"}, "line": {"color": "#D55E00", "width": 1.5}}
    chart.add_series({"name": "Perfect prediction", "categories": fitted, "values": fitted, **diagonal})
    cut = f", first {last:,} rows" if last < results.count else ""
    chart.set_title({"name": f"Actual against fitted{cut}", "name_font": {"size": 12}})
    for axis, word in ((chart.set_x_axis, "Fitted"), (chart.set_y_axis, "Actual")):
        grid = {"visible": True, "line": {"color": "#EAEEF2"}}
        # XlsxWriter would read a name such as Sheet!A1 as a reference.
        name = word if "!" in results.response else f"{word} {printable(results.response)[:80]}"
        axis({"name": name, "major_gridlines": grid, "label_position": "low"})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 560, "height": 420})
    return chart


def write_workbook(
    report: Report, results: RowResults | content.Omitted, path: str | os.PathLike[str]
) -> None:
    with new_book(path) as book:
        book.workbook.set_properties({"title": report.title[:255]})
        sheets = {name: _Sheet(book, name) for name in _SHEETS}
        summary = sheets["Summary"]
        summary.line([], report.title, bold=True, font_size=18, font_color=_DEEP)
        summary.line([], report.formula, font_name="Consolas")
        summary.line([], report.byline, font_color=_QUIET)
        if isinstance(results, content.Omitted):
            summary.line([], f"The rows and their chart are left out. {results.reason}", bold=True)
        else:
            if (written := _write_rows(book, results)) < results.count:
                cut = f"Excel has room for only the first {written:,} of the {results.count:,} rows, so the "
                cut += f"last {results.count - written:,} are left out of the Rows sheet. The fit uses all."
                summary.line([], cut, bold=True, bg_color=_TINTS["mild"])
            summary.sheet.insert_chart(1, _LAST_COLUMN + 1, _chart(book, results), {"x_offset": 16})
        summary.row += 1
        for section in report.sections:
            for topic in section.topics:
                if topic.sheet is not None:
                    sheet = sheets[topic.sheet]
                    # A sheet that opens with a table has its headings in row 1, where programs look for them.
                    bare = not sheet.row and isinstance(topic.blocks[0], content.Table)
                    if bare:
                        sheet.sheet.freeze_panes(1, 0)
                    sheet.topic(topic, "" if bare else topic.title or section.title)
