"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fitline.data.files.grid import Grid, Plan, grid_table, plan_table
from fitline.data.files.layout import Row
from fitline.data.files.limits import check_cells, check_unpacked
from fitline.data.files.text import reading_errors
from fitline.data.names import match_name
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin
from fitline.data.table import Table
from fitline.errors import FitlineError, listing


class _Sheet(NamedTuple):
    visible: bool
    rows: Callable[[], Sequence[Row]]


def open_workbook(path: Path, options: ReadOptions, origin: Origin) -> Table:
    with reading_errors(origin.source):
        check_unpacked(origin.source, path.stat().st_size)
        content = path.read_bytes()
        sheets = (_zipped_sheets if content.startswith(b"PK") else _binary_sheets)(content, origin.source)
    if options.sheet is None:
        names = [name for name, sheet in sheets.items() if sheet.visible]
    else:
        names = [_sheet_name(options.sheet, list(sheets))]
    best: tuple[int, Grid, Plan] | None = None
    for name in names:
        with reading_errors(origin.source):
            rows = sheets[name].rows()
        grid = Grid.of(rows[options.skip_rows :], range((options.skip_rows or 0) + 1, len(rows) + 1))
        if not grid.rows:
            continue
        told = len(sheets) > 1 and options.sheet is None
        notes = [f"Read the sheet {name!r}, of {listing(map(repr, sheets))} (see --sheet)."] * told
        plan = plan_table(grid, options, replace(origin, typed=False, notes=notes))
        merit = _merit(grid, plan)
        if best is None or merit > best[0]:
            best = merit, grid, plan
        if merit == 3:
            break
    if best is None:
        where = origin.source if options.sheet is None else f"The sheet {names[0]!r} of {origin.source}"
        raise FitlineError(f"{where} is empty. Check it, and --sheet and --skip-rows if given.")
    return grid_table(best[1], best[2], options)


def _merit(grid: Grid, plan: Plan) -> int:
    """How much a sheet looks like a table rather than notes, from 0 to 3."""
    data = sum(map(plan.pattern.is_data, grid.rows[plan.start : plan.start + 20]))
    if not data or len(plan.names) < 2:
        return int(data > 0)
    return 2 + (data >= 3 and (plan.header is not None or len(plan.pattern.typed) > 1))


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    if isinstance(sheet, str) and sheet in names:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    return match_name(str(sheet), names, "sheet")


def _zipped_sheets(content: bytes, source: str) -> dict[str, _Sheet]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {"content.xml", "[Content_Types].xml"} & set(archive.namelist()):
            raise FitlineError(f"{source} is a zip archive, not a workbook. Unpack it first.")
        check_unpacked(source, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if re.search(r"worksheets/[^/]+\.xml$", name):
                check_cells(source, *_span(archive, name))
            elif name == "content.xml":
                for sheet in archive.read(name).split(b"</table:table>"):
                    check_cells(source, *_open_document_span(sheet))
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))

    def rows(name: str) -> Sequence[Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        check_cells(source, sheet.total_height, sheet.total_width)
        return sheet.to_python(skip_empty_area=False)

    return {
        sheet.name: _Sheet(sheet.visible == SheetVisibleEnum.Visible, partial(rows, sheet.name))
        for sheet in book.sheets_metadata
    }


def _span(archive: zipfile.ZipFile, name: str) -> tuple[int, int]:
    """A bound on a sheet's rows and columns. The parser sets memory aside for every cell within them."""
    rows, columns = 0, 26
    with archive.open(name) as sheet:
        while block := sheet.read(1 << 22):
            last = max(block.rfind(b"v>"), block.rfind(b"is>"), 0)
            cell = re.compile(rb' r="[A-Z]+(\d+)"').match(block, max(0, block.rfind(b' r="', 0, last)))
            rows = max(rows, int(cell[1]) if cell else 0)
            for letters in set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', block)):
                columns = max(columns, sum((code - 64) * 26**i for i, code in enumerate(reversed(letters))))
    return rows, columns


def _open_document_span(sheet: bytes) -> tuple[int, int]:
    """Likewise for OpenDocument, where a few bytes can repeat a row or a cell any number of times."""
    passed = rows = columns = 0
    for row in sheet.split(b"</table:table-row>"):
        passed += 1 + sum(int(count) - 1 for count in re.findall(rb'rows-repeated="(\d+)"', row))
        if (last := row.rfind(b"office:value-type")) >= 0:
            cells = row[max(0, row.find(b"<table:table-row")) : row.find(b">", last)]
            repeats = sum(int(count) - 1 for count in re.findall(rb'columns-repeated="(\d+)"', cells))
            rows, columns = passed, max(columns, cells.count(b"<table:table-cell") + repeats)
    return rows, columns


def _binary_sheets(content: bytes, source: str) -> dict[str, _Sheet]:
    import xlrd

    if "EncryptedPackage".encode("utf-16-le") in content:
        raise FitlineError(f"{source} is protected by a password. Save a copy without one.")
    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), ragged_rows=True)

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < 2.9e6:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return "#N/A"
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows(sheet: Any) -> Sequence[Row]:
        return [[*map(value, row), *[""] * (sheet.ncols - len(row))] for row in sheet.get_rows()]

    return {sheet.name: _Sheet(not sheet.visibility, partial(rows, sheet)) for sheet in book.sheets()}
