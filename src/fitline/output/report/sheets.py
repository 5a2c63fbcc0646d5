"""A report as an Excel workbook: its topics sheet by sheet, each row's results, and a chart of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fitline.atomic import replacing
from fitline.console import printable
from fitline.data.batch import Array
from fitline.document.cloud import Extent
from fitline.document.model import Omitted, Part, Styled
from fitline.document.numbers import fixed, significant
from fitline.document.workbook import MAX_ROWS, Sheet, new_book

_SHEETS = ("Summary", "Coefficients", "ANOVA", "Checks", "Data")
_CHART_ROWS = 5000


@dataclass(frozen=True)
class RowResults:
    """Batches of columns by heading. The first three are the label, the response and the fitted value."""

    count: int
    response: str
    batches: Iterable[Mapping[str, Array]]


def _write_rows(sheet: Sheet, results: RowResults) -> Extent:
    """Returns the range of the values that are charted."""
    span = Extent()
    for batch in results.batches:
        labels, *figures = batch.values()
        if not len(labels):
            continue
        written = max(sheet.row - 1, 0)
        if written < _CHART_ROWS:
            charted = np.array([column[: _CHART_ROWS - written] for column in figures[:2]])
            span += Extent(float(charted.min()), float(charted.max()))
        typical = (float(np.median(np.nan_to_num(np.abs(values)))) or 1.0 for values in figures)
        # Batches past the limit are still drawn, because a pass checks at its end that the data is unchanged.
        columns = {name: values[: MAX_ROWS - 1 - written].tolist() for name, values in batch.items()}
        columns["Row"] = [label if type(label) is int else str(label) for label in columns["Row"]]
        sheet.append(columns, ["0", *(significant(size).pattern for size in typical)])
        sheet.cells.autofilter(0, 0, sheet.row - 1, len(figures))
    return span


def _chart(book: Any, results: RowResults, span: Extent) -> Any:
    chart = book.add_chart({"type": "scatter", "subtype": "straight_with_markers"})
    last = min(results.count, _CHART_ROWS)
    places = -math.floor(math.log10((span.highest - span.lowest) / 2 or 1))
    step = 10.0**-places
    limits: dict[str, Any] = {"min": span.lowest // step * step, "max": (span.highest // step + 1) * step}
    limits["num_format"] = fixed(0, min(places + 1, 15) if places >= 0 else 0).pattern
    marker = {"type": "circle", "size": 4, "fill": {"color": "#0072B2"}, "border": {"none": True}}
    fitted = ["Rows", 1, 2, last, 2]
    points = {"values": ["Rows", 1, 1, last, 1], "marker": marker, "line": {"none": True}}
    chart.add_series({"name": "Rows", "categories": fitted, **points})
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
    title: str, contents: Mapping[str, Sequence[Part]], results: RowResults | Omitted, path: Path
) -> None:
    """`contents` has the parts of each sheet. Those under "" open the first."""
    with replacing(path) as scratch, new_book(scratch) as book:
        book.set_properties({"title": title[:255]})
        sheets = {name: Sheet(book, name) for name in _SHEETS}
        summary = sheets["Summary"]
        summary.write(contents[""])
        if isinstance(results, Omitted):
            summary.write([results.sentence("The rows and their chart are left out.")])
        else:
            span = _write_rows(Sheet(book, "Rows"), results)
            if results.count > (room := MAX_ROWS - 1):
                cut = f"Excel has room for only the first {room:,} of the {results.count:,} rows, so the "
                cut += f"last {results.count - room:,} are left out of the Rows sheet. The fit uses all."
                summary.write([Styled(cut, style="mild")])
            summary.cells.insert_chart(1, summary.last + 1, _chart(book, results, span), {"x_offset": 16})
        for name, sheet in sheets.items():
            sheet.write(contents.get(name, []))
