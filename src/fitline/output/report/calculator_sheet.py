"""The workbook's calculator: cells to type in, and the prediction as live formulas."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Batch, Kind
from fitline.document import numbers
from fitline.document.workbook import Sheet
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.fitting.original_units import OriginalUnits
from fitline.formula.effects import FixedEffects
from fitline.formula.evaluate import Evaluator
from fitline.output.report.predictors import Predictor
from fitline.output.written_line import Lookup, WrittenLine

MAX_SHEET_ROWS = 20_000
WORKINGS = "Workings"
_FIRST_INPUT = 7
_LONGEST = 200
"""A longer formula gets a cell of its own, which keeps every one within Excel's limits."""
_DAYS_TO_1970 = 25_569
_SIGNS = {"==": "=", "!=": "<>"}
_FUNCTIONS = {
    "log": "LN({})",
    "log2": "LOG({},2)",
    "log1p": "LN(1+{})",
    "floor": "INT({})",
    "negate": "(0-{})",
}
_TO_TYPE_IN: dict[str, Any] = {
    "bg_color": "#FFF8C5",
    "border": 1,
    "border_color": "#D0D7DE",
    "align": "right",
}
_ARITHMETIC = Evaluator(Batch(0, 1, {}), {})


class Cell(NamedTuple):
    """A formula without its =, and its value at the starting inputs, for viewers that do not calculate."""

    formula: str
    value: Any


def _paths(lookup: Any) -> Iterator[tuple[tuple[Any, ...], float]]:
    if not isinstance(lookup, Lookup):
        yield (), lookup
        return
    for level, inner in lookup.choices.items():
        yield from (((level, *levels), value) for levels, value in _paths(inner))


class _SheetLine(WrittenLine[Cell]):
    """`rows` are those of the sheet of workings. Users' text is only ever in a cell, never in a formula."""

    def __init__(self, model: Model, predictors: Mapping[str, Predictor]) -> None:
        super().__init__(model)
        self.rows: list[list[Any]] = [["What the calculator works with. Nothing here needs changing."]]
        self._kept: dict[str, Cell] = {}
        self.inputs = {name: predictors[name] for name in self.design.terms.slope_kinds}
        for own in effects.factors if (effects := FixedEffects.of(self.design)) else ():
            commonest = own.factor.column_codes(np.array([np.nanargmax(own.weights)]))
            for name, levels, code in zip(own.factor.columns, own.factor.levels, commonest, strict=True):
                self._check_room(len(levels.labels))
                one = Predictor(name, Kind.TEXT, levels.labels[int(code[0])], sorted(levels.labels))
                self.inputs.setdefault(name, one)
        if any(one.levels and one.kind is Kind.DATE for one in self.inputs.values()):
            raise FitlineError("The formula uses a date both as a number and as a factor.")
        self._places = {
            name: f"Calculator!$B${row}" for row, name in enumerate(self.inputs, _FIRST_INPUT + 1)
        }

    def _check_room(self, more: int) -> None:
        if len(self.rows) + more > MAX_SHEET_ROWS:
            raise FitlineError(
                f"It would need over {MAX_SHEET_ROWS:,} rows. Use predict, or fitline predict."
            )

    def table(self, title: str, rows: Sequence[Sequence[Any]]) -> list[str]:
        """The range of each of its columns."""
        from xlsxwriter.utility import xl_col_to_name

        self._check_room(len(rows))
        first = len(self.rows) + 1
        self.rows += [[title * (not place), *row] for place, row in enumerate(rows)]
        columns = map(xl_col_to_name, range(1, len(rows[0]) + 1))
        return [f"{WORKINGS}!${column}${first}:${column}${len(self.rows)}" for column in columns]

    def kept(self, cell: Cell, title: str = "step") -> Cell:
        if cell.formula not in self._kept:
            self._kept[cell.formula] = Cell(self.table(title, [[cell]])[0].partition(":")[0], cell.value)
        return self._kept[cell.formula]

    def _made(self, formula: str, value: Any) -> Cell:
        cell = Cell(formula, float(value))
        return self.kept(cell) if len(formula) > _LONGEST else cell

    def number(self, value: float) -> Cell:
        text = repr(max(-9e307, min(float(value), 9e307))).removesuffix(".0").upper()
        return Cell(f"({text})" if text[0] == "-" else text, value)

    def combine(self, sign: str, left: Cell, right: Cell) -> Cell:
        value = _ARITHMETIC.combine(sign, (np.float64(left.value), None), (np.float64(right.value), None))[0]
        if sign in "&|":
            return self._made(
                f"IF({'AND' if sign == '&' else 'OR'}({left.formula},{right.formula}),1,0)", value
            )
        text = f"{left.formula}{_SIGNS.get(sign, sign)}{right.formula}"
        return self._made(f"({text})" if sign in "+-*/^" else f"IF({text},1,0)", value)

    def call(self, name: str, value: Cell) -> Cell:
        x = np.float64(value.value)
        result = np.sinh(x) if name == "sinh" else _ARITHMETIC.call(name, (x, None))[0]
        return self._made(_FUNCTIONS.get(name, name.upper() + "({})").format(value.formula), result)

    def gap(self, name: str) -> Cell:
        return Cell(f'IF({self._places[name]}="",1,0)', 0.0)

    def column(self, name: str) -> Cell:
        one, typed, fill = self.inputs[name], self._places[name], self.design.fills.get(name)
        if one.kind is Kind.TEXT:
            return self.has_level(name, ["True"])
        value = f"{typed}-{_DAYS_TO_1970}" if one.kind is Kind.DATE else typed
        otherwise = f"VALUE({typed})" if one.levels else "NA()"
        blank = "NA()" if fill is None else self.number(float(fill)).formula
        formula = f'IF(ISNUMBER({typed}),{value},IF({typed}="",{blank},{otherwise}))'
        return self.kept(Cell(formula, float(one.usual)), name)

    def _level(self, name: str) -> Cell:
        typed, fill = self._places[name], self.design.fills.get(name)
        blank = "NA()" if fill is None else self.kept_text(f"{name}, if blank", str(fill))
        text = f'{typed}&""'
        if "True" in self.inputs[name].levels:  # A spreadsheet may make its own TRUE of a typed True.
            text = f'IF(ISTEXT({typed}),{typed},IF({typed},"True","False"))'
        formula = f'IF({typed}="",{blank},{text})'
        return self.kept(Cell(formula, self.inputs[name].usual), name)

    def kept_text(self, title: str, text: str) -> str:
        if title not in self._kept:
            self._kept[title] = Cell(self.table(title, [[text]])[0].partition(":")[0], text)
        return self._kept[title].formula

    def has_level(self, name: str, labels: Sequence[str]) -> Cell:
        level = self._level(name)
        listed = self.table(f"{name} is one of", [[one] for one in dict.fromkeys(labels)])[0]
        return self._made(f"SUMPRODUCT(1*EXACT({listed},{level.formula}))", level.value in labels)

    def look_up(self, lookup: Lookup) -> Cell:
        """By EXACT, since MATCH ignores case and reads * and ? as wildcards."""
        keys, names, inner, paths = [], [], lookup, dict(_paths(lookup))
        while isinstance(inner, Lookup):
            key, inner = inner.key, next(iter(inner.choices.values()))
            names.append(key if isinstance(key, str) else key.label)
            if not isinstance(key, str):
                keys.append(self.kept(self.value(key.node), key.label))
            else:
                keys.append(self._level(key) if self.inputs[key].kind is Kind.TEXT else self.column(key))

        def typed(levels: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(
                one if isinstance(key.value, str) else float(one)
                for key, one in zip(keys, levels, strict=True)
            )

        paths = {typed(levels): value for levels, value in paths.items()}
        *ranges, values = self.table(":".join(names), [[*levels, value] for levels, value in paths.items()])
        matches = "*".join(
            f"EXACT({own},{key.formula})" if isinstance(key.value, str) else f"({own}={key.formula})"
            for own, key in zip(ranges, keys, strict=True)
        )
        formula = f"IF(SUMPRODUCT(1*{matches})=0,NA(),SUMPRODUCT({matches}*{values}))"
        return self._made(formula, paths.get(tuple(key.value for key in keys), math.nan))


def _put(sheet: Sheet, column: int, item: Any, **style: Any) -> None:
    if isinstance(item, Cell):
        shown = item.value if isinstance(item.value, str) or math.isfinite(item.value) else "#N/A"
        sheet.cells.write_formula(sheet.row, column, f"={item.formula}", sheet.format(**style), shown)
    elif isinstance(item, str):
        sheet.put(column, item, **style)
    else:
        sheet.cells.write_number(sheet.row, column, item, sheet.format(**style))


def _row(sheet: Sheet, *items: Any, **style: Any) -> None:
    for column, item in enumerate(items):
        _put(sheet, column, item, **style)
    sheet.row += 1


class CalculatorSheets:
    """Making one refuses a model that formulas cannot hold, before anything is written."""

    def __init__(self, model: Model, predictors: Mapping[str, Predictor]) -> None:
        self.line = line = _SheetLine(model, predictors)
        with np.errstate(all="ignore"):
            self.parts = list(line.parts())
            first = _FIRST_INPUT + len(line.inputs) + 3
            total = f"SUM(B{first}:B{first + len(self.parts) - 1})"
            self.answers = [(model.response, Cell(total, sum(cell.value for _, cell in self.parts)))]
            with suppress(FitlineError):  # The answer then stays on the formula's scale.
                if units := OriginalUnits.of(model):
                    undone = line.in_original_units(units, Cell("Calculator!$B$5", self.answers[0][1].value))
                    self.answers.insert(0, (f"{units.name}, the typical value", undone))
        self.choices = {
            name: line.table(f"choices of {name}", [[level] for level in one.levels])[0]
            for name, one in line.inputs.items()
            if one.levels
        }

    def write(self, book: Any) -> None:
        sheet, workings = Sheet(book, "Calculator"), Sheet(book, WORKINGS)
        for cells in (sheet.cells, workings.cells):
            cells.set_column(0, 0, 44)
            cells.set_column(1, 2, 30)
        sheet.cells.hide_gridlines(2)
        _row(sheet, "Calculator", bold=True, font_size=18)
        blanks = " A blank is filled as in the fit." * bool(self.line.design.fills)
        _row(sheet, f"Change the yellow cells.{blanks} #N/A means that one holds what the model cannot use.")
        sheet.row += 1
        for name, cell in self.answers:
            pattern = numbers.significant(abs(cell.value) if math.isfinite(cell.value) else 1.0).pattern
            is_date = self.line.design.terms.kinds.get(name) is Kind.DATE
            _put(sheet, 0, f"Predicted {name}" + ", in days since 1970" * is_date, bold=True, font_size=13)
            _put(sheet, 1, cell, bold=True, font_size=13, num_format=pattern)
            sheet.row += 1
        sheet.row = _FIRST_INPUT - 1
        _row(sheet, "Predictor", "Value", "Fitted range", bold=True, bottom=1)
        for one in self.line.inputs.values():
            self._input(sheet, one)
        sheet.row += 1
        _row(sheet, "Term", "Adds", bold=True, bottom=1)
        for part in self.parts:
            _row(sheet, *part)
        for row in self.line.rows:
            _row(workings, *row)

    def _input(self, sheet: Sheet, one: Predictor) -> None:
        style = dict(_TO_TYPE_IN)
        _put(sheet, 0, one.name)
        if isinstance(one.usual, str):
            _put(sheet, 1, one.usual, num_format="@", **style)
            sheet.cells.data_validation(
                sheet.row, 1, sheet.row, 1, {"validate": "list", "source": f"={self.choices[one.name]}"}
            )
        else:
            origin, typed = _DAYS_TO_1970 * (one.kind is Kind.DATE), f"B{sheet.row + 1}"
            style |= {"num_format": "yyyy-mm-dd" + " hh:mm" * one.has_times} if origin else {}
            _put(sheet, 1, one.usual + origin, **style)
            _put(sheet, 2, " to ".join(map(one.end_text, one.span)), indent=1)
            low, high = (self.line.number(end + origin).formula for end in one.span)
            outside = f'IF(ISNUMBER({typed}),IF(OR({typed}<{low},{typed}>{high}),"Outside the range",""),"")'
            _put(sheet, 3, Cell(outside, ""), font_color="#B3261E")
        sheet.row += 1
