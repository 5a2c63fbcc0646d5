"""Documents and long tables as Excel workbooks, in which text is always text and numbers are numbers."""

import math
import tempfile
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from fitline.document import model
from fitline.document.model import Grid, Number, Part, Styled
from fitline.document.text import display_width

MAX_ROWS, MAX_TEXT = 1_048_576, 32_767
_DEEP = "#0E2F4A"
_HEADER = {"bold": True, "font_color": "white", "bg_color": _DEEP}
_TINTS = {"good": "#E1F4EC", "mild": "#FDF1D5", "serious": "#FDE6DC", "neutral": "#EAEEF2"}
_FIRST_WIDTH, _WIDTH = 28, 16


@contextmanager
def new_book(path: Path) -> Iterator[Any]:
    """An XlsxWriter workbook that streams its rows to disk. A failure to write is an OSError."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(prefix=".fitline-", dir=path.parent) as folder:
        book = Workbook(
            path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True, "remove_timezone": True}
        )
        left_open = []
        try:
            yield book
            book.close()
        except FileCreateError as error:
            # XlsxWriter abandons its archive, which would try to write again, aloud, when it is collected.
            frames = traceback.walk_tb(error.args[0].__traceback__)
            left_open = [
                one for frame, _ in frames for one in frame.f_locals.values() if type(one) is ZipFile
            ]
            raise error.args[0] from None
        finally:
            left_open += [one for sheet in book.worksheets() for one in (sheet.row_data_fh, sheet.fh)]
            for file in left_open:
                with suppress(OSError):
                    file.close()


class Sheet:
    """A worksheet, written from the top down. Prose runs across it as far as the column `last`."""

    def __init__(self, book: Any, name: str, last: int = 6) -> None:
        self.cells, self.last, self.row = book.add_worksheet(name), last, 0
        self.format = cache(lambda **style: book.add_format(style))
        self.cells.fit_to_pages(1, 0)

    def put(self, column: int, cell: str, **style: Any) -> None:
        if isinstance(cell, Number) and math.isfinite(cell.value):
            self.cells.write_number(
                self.row, column, cell.value, self.format(num_format=cell.pattern, **style)
            )
        elif not cell:
            self.cells.write_blank(self.row, column, None, self.format(**style))
        elif cell.startswith("<r>") and cell.endswith("</r>"):
            # XlsxWriter takes such a string for rich text of its own making, and writes it as raw XML.
            runs = [cell[0], self.format(), cell[1:MAX_TEXT], self.format(**style)]
            self.cells.write_rich_string(self.row, column, *runs)
        else:
            self.cells.write_string(self.row, column, cell[:MAX_TEXT], self.format(**style))

    def append(self, columns: Mapping[str, Sequence[Any]], patterns: Sequence[str] = ()) -> None:
        """More rows of a long table of plain values. The first call heads it, and sets number formats."""
        if not self.row:
            self.cells.freeze_panes(1, 0)
            self.cells.repeat_rows(0)
            for place, name in enumerate(columns):
                shown = self.format(num_format=patterns[place]) if patterns else None
                wide = patterns or any(isinstance(value, datetime) for value in columns[name])
                self.cells.set_column(place, place, min(40, max(22 if wide else 14, len(name) + 4)), shown)
                self.put(place, name, **_HEADER)
            self.row = 1
        for values in zip(*columns.values(), strict=True):
            for place, value in enumerate(values):
                if (kind := type(value)) in (float, int) and math.isfinite(value):
                    self.cells.write_number(self.row, place, value)
                elif kind is str and not value.startswith("<r>"):
                    self.cells.write_string(self.row, place, value)
                elif kind is bool:
                    self.cells.write_boolean(self.row, place, value)
                elif isinstance(value, date):
                    shown = self.format(num_format="yyyy-mm-dd" + " hh:mm:ss" * isinstance(value, datetime))
                    self.cells.write_datetime(self.row, place, value, shown)
                elif value is not None and value == value:
                    self.put(place, str(value))
            self.row += 1

    def write(self, parts: Sequence[Part]) -> None:
        self.cells.hide_gridlines(2)
        self.cells.set_landscape()
        self.cells.set_column(0, 0, _FIRST_WIDTH)
        self.cells.set_column(1, max(30, self.last), _WIDTH)
        for part in parts:
            match part:
                case model.Heading(text, level):
                    self.row += self.row > 0
                    self._line([], text, bold=True, font_size=18 if level == 1 else 13, font_color=_DEEP)
                case Grid():
                    self._grid(part)
                case model.Facts(pairs):
                    for name, *values in pairs:
                        number = values[:1] if isinstance(values[0], Number) else []
                        self._line([name, *number], "\n".join(values[len(number) :]), ["left", "right"])
                case model.Bullets(items):
                    for item in items:
                        self._line([], item)
                case model.Code(text):
                    self._line([], text, font_name="Consolas")
                case str():
                    self._line([], part)

    def _grid(self, grid: Grid) -> None:
        if not self.row:
            self.cells.freeze_panes(1, 0)
        sides = ["left" if left else "right" for left in grid.left]
        for place, row in enumerate([grid.headers, *grid.rows]):
            style: dict[str, Any] = {"bottom": 1, "bottom_color": "#DFE4EA"} if place else _HEADER
            if grid.group_ends:
                span = self.last // (len(row) - 1)
                cells = [one for cell in row[1:] for one in [*numbers_in(cell), *[""] * span][:span]]
                style = {"bottom": int(place in grid.group_ends)} if place else _HEADER
                self._line([row[0], *cells], None, ["left", *["center"] * self.last], **style)
            elif len(row) > 1 and sides[-1] == "left":
                self._line(row[:-1], row[-1], sides, **style)
            else:
                self._line(row, None, sides, grid.shaded, **style)
        self.row += 1

    def _line(
        self,
        cells: Sequence[str],
        prose: str | None,
        sides: Sequence[str] = (),
        shaded: bool = False,
        **style: Any,
    ) -> None:
        """One row: the cells, aligned to their `sides`, and then prose that takes the rest of the width."""
        widths = [_FIRST_WIDTH, *[_WIDTH] * max(len(cells), self.last)]
        spaces = [pair for pair in zip(cells, widths, strict=False) if type(pair[0]) in (str, Styled)]
        spaces.append((prose or "", sum(widths[len(cells) : self.last + 1]) or _WIDTH))
        size = style.get("font_size", 11)
        # Excel does not fit the height of a row to its merged cells.
        lines = max(
            sum(max(1, math.ceil(display_width(part) * size / 11 / width)) for part in text.split("\n"))
            for text, width in spaces
        )
        self.cells.set_row(self.row, min(409, 1.36 * size * lines + 3))
        for column, cell in enumerate([*cells, *[prose or ""] * (prose is not None)]):
            side = sides[column] if column < min(len(cells), len(sides)) else "left"
            indent = int(side == "left" and column > 0)
            own = {"text_wrap": True, "valign": "top", "align": side, "indent": indent}
            own |= style | _own_style(cell, shaded)
            if len(cells) == column < self.last:
                self.cells.merge_range(self.row, column, self.row, self.last, "", self.format(**own))
            self.put(column, cell, **own)
        self.row += 1


def numbers_in(cell: str) -> list[str]:
    """The numbers that a cell is made of, each of which needs a column; or else the cell itself."""
    return [piece for piece in getattr(cell, "pieces", ()) if isinstance(piece, Number)] or [cell]


def _own_style(cell: str, shaded: bool) -> dict[str, Any]:
    if isinstance(cell, model.Histogram):
        return {"text_wrap": False, "shrink": True, "indent": 0, "font_color": "#0072B2"}
    if shaded and isinstance(cell, Number) and abs(cell.value) >= 0.5:
        return {"bg_color": "#BFDCEC" if cell.value > 0 else "#F5D7BF"}
    for piece in (cell, *getattr(cell, "pieces", ())):
        if isinstance(piece, Styled) and (tint := _TINTS.get(piece.style.removeprefix("badge "))):
            return {"bg_color": tint, "bold": True}
    return {}
