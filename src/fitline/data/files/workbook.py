"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.data.files.grid import CellGrid
from fitline.data.files.header import Plan, plan_table
from fitline.data.files.layout import UNCALCULATED, Row
from fitline.data.files.limits import check_cells, check_unpacked
from fitline.data.files.sieve import Body, chosen_table
from fitline.data.files.text import reading_errors
from fitline.data.names import match_name
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.errors import FitlineError, listing

_UNCALCULATED_CELL = (
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v>%b</v>)?</c>'
)
Merges: TypeAlias = Iterable[tuple[tuple[int, int], tuple[int, int]]]
"""The first and last cell of each merged range, as row and column."""


class _Tab(NamedTuple):
    visible: bool
    rows: Callable[[], Sequence[Row]]


def workbook_body(path: Path, options: ReadOptions, origin: Provenance) -> Body:
    with reading_errors(origin.source):
        check_unpacked(origin.source, path.stat().st_size)
        content = path.read_bytes()
        sheets = (_zipped_sheets if content.startswith(b"PK") else _binary_sheets)(content, origin.source)
    if options.sheet is None:
        names = [name for name, sheet in sheets.items() if sheet.visible]
    else:
        names = [_sheet_name(options.sheet, list(sheets))]
    best, find = -1, None
    for name in names:
        with reading_errors(origin.source):
            rows = sheets[name].rows()
        grid = CellGrid.of(rows, np.arange(1, len(rows) + 1)).between((options.skip_rows or 0) + 1)
        if not grid.rows:
            continue
        told = len(sheets) > 1 and options.sheet is None
        notes = [f"Read the sheet {name!r}, of {listing(map(repr, sheets))} (see --sheet)."] * told
        candidate = cache(partial(_body, grid, replace(origin, typed=False, notes=notes)))
        if (merit := _merit(grid, candidate(options, 0, None).plan)) > best:
            best, find = merit, candidate
        if merit == 3:
            break
    if find is None:
        where = origin.source if options.sheet is None else f"The sheet {names[0]!r} of {origin.source}"
        raise FitlineError(f"{where} is empty. Check it, and --sheet and --skip-rows if given.")
    return chosen_table(find, options)


def _body(grid: CellGrid, origin: Provenance, options: ReadOptions, after: int, stop: int | None) -> Body:
    grid = grid.between(after + 1, stop)
    plan = plan_table(grid.rows, grid.lines.tolist(), options, origin, {})
    rows = grid.between(plan.first_line)
    return Body.held(plan, rows, rows.columns)


def _unmerged(rows: list[list[Any]], merges: Merges) -> Sequence[Row]:
    """A merged value holds in each of its cells. Text merged across columns is a title, and stays one."""
    for (top, left), (bottom, right) in merges:
        value = rows[top][left] if top < len(rows) and left < len(rows[top]) else ""
        is_text = isinstance(value, str)
        for row in rows[top : bottom + 1] if value != "" and not (is_text and right > left) else ():
            row[left : right + 1] = [value] * len(row[left : right + 1])
    return rows


def _merit(grid: CellGrid, plan: Plan) -> int:
    """How much a sheet looks like a table rather than notes, from 0 to 3."""
    data = sum(map(plan.pattern.is_data, grid.between(plan.first_line).rows[:20]))
    if not data or len(plan.names) < 2:
        return int(data > 0)
    return 2 + (data >= 3 and (bool(plan.header) or len(plan.pattern.typed) > 1))


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    if isinstance(sheet, str) and sheet in names:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    return match_name(str(sheet), names, "sheet")


def _zipped_sheets(content: bytes, source: str) -> dict[str, _Tab]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    content, merged, spanned = _inspected(content, source)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))

    def rows(name: str) -> Sequence[Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
        check_cells(source, sheet.total_height, sheet.total_width)
        cells: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        if time in set(map(type, chain.from_iterable(cells))):
            zero = datetime.min
            cells = [[datetime.combine(zero, c) - zero if type(c) is time else c for c in r] for r in cells]
        if spanned:
            return _unmerged(cells, spanned[book.sheet_names.index(name)])
        return _unmerged(cells, sheet.merged_cell_ranges if merged else ())

    return {
        sheet.name: _Tab(sheet.visible == SheetVisibleEnum.Visible, partial(rows, sheet.name))
        for sheet in book.sheets_metadata
    }


def _inspected(content: bytes, source: str) -> tuple[bytes, bool, list[Merges]]:
    """The workbook with uncalculated formulas marked, whether Excel merged cells, and an ODS's merges."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        check_unpacked(source, sum(member.file_size for member in archive.infolist()))
        if "content.xml" in names:
            sheets = archive.read("content.xml").split(b"</table:table>")
            return content, False, [_open_document_merges(sheet, source) for sheet in sheets]
        if "[Content_Types].xml" not in names:
            raise FitlineError(f"{source} is a zip archive, not a workbook. Unpack it first.")
        merged, mended = False, {}
        for name in filter(re.compile(r"worksheets/[^/]+\.xml$").search, names):
            check_cells(source, *_span(xml := archive.read(name)))
            merged |= b"mergeCell" in xml
            if b"</f>" in xml and (marked := _marking_uncalculated(xml, archive)) != xml:
                mended[name] = marked
        if mended:
            with zipfile.ZipFile(copy := io.BytesIO(), "w") as changed:
                for name in names:
                    changed.writestr(name, mended.get(name) or archive.read(name))
            content = copy.getvalue()
    return content, merged, []


def _marking_uncalculated(sheet: bytes, archive: zipfile.ZipFile) -> bytes:
    """openpyxl stores no value for a formula. XlsxWriter stores 0 for all, and asks Excel to calculate."""
    zeros = b"fullCalcOnLoad" in archive.read("xl/workbook.xml") and not re.search(rb"</f><v>(?!0?<)", sheet)
    marker = rb'<c r="\1" t="str"><v>%b</v></c>' % UNCALCULATED.encode()
    return re.sub(_UNCALCULATED_CELL % (b"0?" if zeros else b""), marker, sheet)


def _span(sheet: bytes) -> tuple[int, int]:
    """A bound on a sheet's rows and columns. The parser sets memory aside for every cell within them."""
    last = max(sheet.rfind(b"v>"), sheet.rfind(b"is>"), 0)
    cell = re.compile(rb' r="[A-Z]+(\d+)"').match(sheet, max(0, sheet.rfind(b' r="', 0, last)))
    names = set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', sheet))
    columns = (sum((code - 64) * 26**i for i, code in enumerate(reversed(name))) for name in names)
    return int(cell[1]) if cell else 0, max(columns, default=26)


def _open_document_merges(sheet: bytes, source: str) -> Merges:
    """Also checks the sheet's size, since a few bytes can repeat a row or a cell any number of times."""

    def count(tag: bytes, what: bytes) -> int:
        return int(found[1]) if what in tag and (found := re.search(what + rb'="(\d+)"', tag)) else 1

    merges, rows, column, widest = [], 0, 0, 0
    for tag in re.findall(rb"<table:(?:table-row|table-cell|covered-table-cell)(?: [^>]*|/?)>", sheet):
        if tag.startswith(b"<table:table-row"):
            rows, column = rows + count(tag, b"rows-repeated"), 0
            continue
        if b"-spanned" in tag:
            last = rows - 2 + count(tag, b"rows-spanned"), column - 1 + count(tag, b"columns-spanned")
            merges.append(((rows - 1, column), last))
        column += count(tag, b"columns-repeated")
        if b"office:value-type" in tag:
            check_cells(source, rows, widest := max(widest, column))
    return merges


def _binary_sheets(content: bytes, source: str) -> dict[str, _Tab]:
    import xlrd

    if "EncryptedPackage".encode("utf-16-le") in content:
        raise FitlineError(f"{source} is protected by a password. Save a copy without one.")
    book = xlrd.open_workbook(
        file_contents=content, logfile=io.StringIO(), ragged_rows=True, formatting_info=True
    )
    # Without its quoted text and its colours, a format that shows no day or year is one of durations.
    shown = (
        re.sub(r'"[^"]*"|\[[^]]*]', "", getattr(book.format_map.get(xf.format_key), "format_str", "") or "")
        for xf in book.xf_list
    )
    durations = [":" in form and not re.search("[dy]", form, re.IGNORECASE) for form in shown]

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE and durations[cell.xf_index]:
            return timedelta(cell.value)
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < 2.9e6:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return "#N/A"
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows(sheet: Any) -> Sequence[Row]:
        cells = [[*map(value, row), *[""] * (sheet.ncols - len(row))] for row in sheet.get_rows()]
        merges = (((top, left), (end - 1, right - 1)) for top, end, left, right in sheet.merged_cells)
        return _unmerged(cells, merges)

    return {sheet.name: _Tab(not sheet.visibility, partial(rows, sheet)) for sheet in book.sheets()}
