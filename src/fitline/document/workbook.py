"""Writing an Excel workbook in which text is always text and numbers are numbers."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fitline.atomic import replacing
from fitline.document.cells import Number

MAX_ROWS = 1_048_576
_MAX_TEXT = 32_767


class Book:
    """An XlsxWriter workbook, with its formats shared. Each sheet's rows must be written in order."""

    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self._formats: dict[tuple[tuple[str, Any], ...], Any] = {}

    def format(self, **style: Any) -> Any:
        key = tuple(sorted(style.items()))
        if key not in self._formats:
            self._formats[key] = self.workbook.add_format(style)
        return self._formats[key]

    def put(self, sheet: Any, row: int, column: int, cell: str | Number, **style: Any) -> None:
        if isinstance(cell, Number) and math.isfinite(cell.value):
            sheet.write_number(row, column, cell.value, self.format(num_format=cell.pattern, **style))
        else:
            self.put_text(sheet, row, column, str(cell), self.format(**style))

    def put_text(self, sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
        if not text:
            sheet.write_blank(row, column, None, style)
        elif text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for rich text of its own making, and writes it as raw XML.
            runs = [text[0], self.format(), text[1:_MAX_TEXT]]
            sheet.write_rich_string(row, column, *runs, style or self.format())
        else:
            sheet.write_string(row, column, text[:_MAX_TEXT], style)


@contextmanager
def new_book(path: str | os.PathLike[str]) -> Iterator[Book]:
    """A workbook that streams its rows to disk, and appears at `path` only once it is whole."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with replacing(path) as scratch, tempfile.TemporaryDirectory() as folder:
        workbook = Workbook(scratch, {"constant_memory": True, "tmpdir": folder})
        try:
            yield Book(workbook)
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in workbook.worksheets():
                sheet.row_data_fh.close()
