"""A report as an Excel workbook: its topics sheet by sheet, each row's results, and a chart of them."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document.cells import Number, fixed, significant
from fitline.document.parts import Bullets, display_width, printable
from fitline.document.workbook import MAX_ROWS, Book, new_book
from fitline.inference.cloud import Span
from fitline.output.report import content
from fitline.output.report.content import Badge, Block, Cell, Correlation, Report, Topic

_SHEETS = ("Summary", "Coefficients", "ANOVA", "Checks", "Data")
_DEEP, _BLUE, _QUIET = "#0E2F4A", "#0072B2", "#5A6775"
_HEADER = {"bold": True, "font_color": "white", "bg_color": _DEEP}
_TINTS = {"good": "#E1F4EC", "mild": "#FDF1D5", "serious": "#FDE6DC", "neutral": "#EAEEF2"}
_FIRST_WIDTH, _WIDTH, _LAST_COLUMN = 28, 16, 6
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

    def line(
        self, cells: Sequence[Cell], prose: str | None = None, left: Sequence[bool] = (), **style: Any
    ) -> None:
        """One row: the cells, aligned as `left` says, and then text that takes the rest of the width."""
        widths = [_FIRST_WIDTH, *[_WIDTH] * max(len(cells), _LAST_COLUMN)]
        spaces = [(cell, width) for cell, width in zip(cells, widths, strict=False) if isinstance(cell, str)]
        spaces.append((prose or "", sum(widths[len(cells) : _LAST_COLUMN + 1]) or 1))
        size = style.get("font_size", 11)
        # Excel does not fit the height of a row to its merged cells.
        lines = max(
            sum(max(1, math.ceil(display_width(part) * size / 11 / width)) for part in text.split("\n"))
            for text, width in spaces
        )
        self.sheet.set_row(self.row, min(409, 1.36 * size * lines + 3))

        def styled(column: int) -> dict[str, Any]:
            is_left = column >= len(left) or left[column]
            side = {"align": "left", "indent": int(column > 0)} if is_left else {"align": "right"}
            return {"text_wrap": True, "valign": "top"} | side | style

        for column, cell in enumerate(cells):
            shown = cell if isinstance(cell, Number) else str(cell)
            self.book.put(self.sheet, self.row, column, shown, **styled(column) | _own_style(cell))
        if prose is not None:
            first = len(cells)
            if first < _LAST_COLUMN:
                self.sheet.merge_range(
                    self.row, first, self.row, _LAST_COLUMN, "", self.book.format(**styled(first))
                )
            self.book.put(self.sheet, self.row, first, prose, **styled(first))
        self.row += 1

    def table(self, table: content.Table) -> None:
        left = table.left
        ends_in_prose = len(left) > 1 and left[-1]
        for row in (table.headers, *table.rows):
            style = _HEADER if row is table.headers else {"bottom": 1, "bottom_color": "#DFE4EA"}
            if ends_in_prose:
                self.line(row[:-1], str(row[-1]), left, **style)
            else:
                self.line(row, None, left, **style)
        self.row += 1

    def topic(self, topic: Topic, heading: str) -> None:
        if heading:
            self.line([], heading, bold=True, font_size=13, font_color=_DEEP)
        for block in topic.blocks:
            self.block(block)
        self.row += 1

    def block(self, block: Block) -> None:
        match block:
            case content.Table():
                self.table(block)
            case content.Facts(pairs):
                for name, value in pairs:
                    if isinstance(value, Number):
                        self.line([name, value], left=[True, False])
                    else:
                        self.line([name], value)
            case content.Scores(scores):
                for score in scores:
                    self.line([score.name, score.value], score.remark, left=[True, False])
            case content.Meanings(meanings):
                for meaning in meanings:
                    self.line(
                        [meaning.column], "\n".join(map(str, [*meaning.statements, meaning.remark])).strip()
                    )
            case content.Cautions(cautions):
                for one in cautions:
                    self.line([one.badge], f"{one.title}. {one.evidence}\nWhat to do: {one.remedy}")
            case Bullets(items):
                for item in items:
                    self.line([], item)
            case content.Code(text):
                self.line([], text, font_name="Consolas")
            case _:
                self.line([], str(block))


def _own_style(cell: Cell) -> dict[str, Any]:
    if isinstance(cell, content.Histogram):
        return {"text_wrap": False, "shrink": True, "indent": 0, "font_color": _BLUE}
    if isinstance(cell, Badge):
        return {"bg_color": _TINTS[cell.tone], "bold": True}
    if isinstance(cell, Correlation) and abs(cell.value) >= 0.5:
        return {"bg_color": "#BFDCEC" if cell.value > 0 else "#F5D7BF"}
    return {}


def _write_rows(book: Book, results: RowResults) -> tuple[int, Span]:
    """Returns how many rows there was room for, and the range of the values that are charted."""
    sheet, written, span = book.workbook.add_worksheet("Rows"), 0, Span()
    sheet.freeze_panes(1, 1)
    sheet.repeat_rows(0)
    sheet.fit_to_pages(1, 0)
    for batch in results.batches:
        columns = list(batch.values())
        if not len(columns[0]):
            continue
        if not written:
            sheet.autofilter(0, 0, min(results.count, MAX_ROWS - 1), len(batch) - 1)
            sheet.set_column(0, 0, 12, book.format(align="left"))
            for column, (header, values) in enumerate(batch.items()):
                book.put(sheet, 0, column, header, align="center" if column else "left", **_HEADER)
                if column:
                    typical = float(np.median(np.nan_to_num(np.abs(values)))) or 1.0
                    sheet.set_column(column, column, 22, book.format(num_format=significant(typical).pattern))
        if written < _CHART_ROWS:
            charted = np.array([column[: _CHART_ROWS - written] for column in columns[1:3]])
            span += Span(float(charted.min()), float(charted.max()))
        # Batches past the limit are still drawn, because a pass checks at its end that the data is unchanged.
        room = MAX_ROWS - 1 - written
        for label, *figures in zip(*(column[:room].tolist() for column in columns), strict=True):
            written += 1
            if type(label) is int:
                sheet.write_number(written, 0, label)
            else:
                book.put_text(sheet, written, 0, str(label))
            for column, value in enumerate(figures, 1):
                if math.isfinite(value):
                    sheet.write_number(written, column, value)
    return written, span


def _chart(book: Book, results: RowResults, span: Span) -> Any:
    chart, last = (
        book.workbook.add_chart({"type": "scatter", "subtype": "straight_with_markers"}),
        min(results.count, _CHART_ROWS),
    )
    places = -math.floor(math.log10((span.highest - span.lowest) / 2 or 1))
    step = 10.0**-places
    limits: dict[str, Any] = {"min": span.lowest // step * step, "max": (span.highest // step + 1) * step}
    limits["num_format"] = fixed(0, min(places + 1, 15) if places >= 0 else 0).pattern
    marker = {"type": "circle", "size": 4, "fill": {"color": _BLUE}, "border": {"none": True}}
    fitted = ["Rows", 1, 2, last, 2]
    chart.add_series(
        {
            "name": "Rows",
            "categories": fitted,
            "values": ["Rows", 1, 1, last, 1],
            "marker": marker,
            "line": {"none": True},
        }
    )
    diagonal = {"marker": {"type": "none"}, "line": {"color": "#D55E00", "width": 1.5}}
    chart.add_series({"name": "Perfect prediction", "categories": fitted, "values": fitted, **diagonal})
    cut = f", first {last:,} rows" if last < results.count else ""
    chart.set_title({"name": f"Actual against fitted{cut}", "name_font": {"size": 12}})
    for axis, word in ((chart.set_x_axis, "Fitted"), (chart.set_y_axis, "Actual")):
        grid = {"visible": True, "line": {"color": "#EAEEF2"}}
        # XlsxWriter would read a name such as Sheet!A1 as a reference.
        name = word if "!" in results.response else f"{word} {printable(results.response)[:80]}"
        axis({"name": name, "major_gridlines": grid, "label_position": "low", **limits})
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
            written, span = _write_rows(book, results)
            if written < results.count:
                cut = f"Excel has room for only the first {written:,} of the {results.count:,} rows, so the "
                cut += f"last {results.count - written:,} are left out of the Rows sheet. The fit uses all."
                summary.line([], cut, bold=True, bg_color=_TINTS["mild"])
            summary.sheet.insert_chart(1, _LAST_COLUMN + 1, _chart(book, results, span), {"x_offset": 16})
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
