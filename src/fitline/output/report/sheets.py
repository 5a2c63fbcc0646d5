"""A report as an Excel workbook: its topics sheet by sheet, each row's results, and a chart of them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fitline.atomic import replacing
from fitline.console import printable
from fitline.data.batch import Array
from fitline.diagnostics.examine import influence_batches
from fitline.document.cloud import Extent
from fitline.document.model import Omitted, Part, Styled
from fitline.document.numbers import fixed, significant
from fitline.document.workbook import MAX_ROWS, Sheet, new_book
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.fitting.model import Model
from fitline.output.report.analysis import attempt
from fitline.output.report.calculator_sheet import CalculatorSheets
from fitline.output.report.predictors import Predictor

_SHEETS = ("Summary", "Coefficients", "ANOVA", "Checks", "Data")
_CHART_ROWS = 5000
_HEADINGS = {
    "fitted": "Fitted",
    "residual": "Residual",
    "leverage": "Leverage",
    "student_residual": "Studentised residual",
    "cooks_distance": "Cook's distance",
}


def _row_results(fit: Model, fitted: FittedRows) -> Iterator[dict[str, Array]]:
    """Batches of columns by heading. The first three are the label, the response and the fitted value."""

    def plain(rows: Rows) -> tuple[Array, dict[str, Array]]:
        return rows.positions, {"fitted": rows.fitted, "residual": rows.residuals}

    for at, batch in influence_batches(fit) if fit.estimate.is_least_squares else fitted.map(plain):
        columns = {"Row": fitted.table.row_labels(at), "Actual": batch["fitted"] + batch["residual"]}
        yield columns | {heading: batch[name] for name, heading in _HEADINGS.items() if name in batch}


def _write_rows(sheet: Sheet, batches: Iterable[Mapping[str, Array]]) -> Extent:
    """Returns the range of the values that are charted."""
    span = Extent()
    for batch in batches:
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


def _chart(book: Any, count: int, response: str, span: Extent) -> Any:
    chart = book.add_chart({"type": "scatter", "subtype": "straight_with_markers"})
    last = min(count, _CHART_ROWS)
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
    cut = f", first {last:,} rows" if last < count else ""
    chart.set_title({"name": f"Actual against fitted{cut}", "name_font": {"size": 12}})
    for axis, word in ((chart.set_x_axis, "Fitted"), (chart.set_y_axis, "Actual")):
        grid = {"visible": True, "line": {"color": "#EAEEF2"}}
        # XlsxWriter would read a name such as Sheet!A1 as a reference.
        name = word if "!" in response else f"{word} {printable(response)[:80]}"
        axis({"name": name, "major_gridlines": grid, "label_position": "low", **limits})
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 560, "height": 420})
    return chart


def write_workbook(
    title: str,
    contents: Mapping[str, Sequence[Part]],
    fit: Model,
    typical: Mapping[str, Predictor],
    path: Path,
) -> Path:
    """`contents` has the parts of each sheet. Those under "" open the first."""
    fitted, count = attempt(fit.fitted_rows, "Listing the rows"), fit.estimate.tally.rows
    with replacing(path) as scratch, new_book(scratch) as book:
        book.set_properties({"title": title[:255]})
        sheets = {name: Sheet(book, name) for name in _SHEETS}
        summary = sheets["Summary"]
        summary.write(contents[""])
        if isinstance(fitted, Omitted):
            summary.write([fitted.sentence("The rows and their chart are left out.")])
        else:
            span = _write_rows(Sheet(book, "Rows"), _row_results(fit, fitted))
            if count > (room := MAX_ROWS - 1):
                cut = f"Excel has room for only the first {room:,} of the {count:,} rows, so the "
                cut += f"last {count - room:,} are left out of the Rows sheet. The fit uses all."
                summary.write([Styled(cut, style="mild")])
            chart = _chart(book, count, fit.response, span)
            summary.cells.insert_chart(1, summary.last + 1, chart, {"x_offset": 16})
        if isinstance(calculator := attempt(CalculatorSheets, fit, typical), Omitted):
            summary.write([calculator.sentence("The calculator is left out.")])
        else:
            calculator.write(book)
        for name, sheet in sheets.items():
            sheet.write(contents.get(name, []))
    return path
