"""One least squares fit for the window that ends at each row."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Column, Kind
from fitline.data.threads import map_in_order
from fitline.data.timeline import Chronology, Timeline, whole_columns
from fitline.document import numbers
from fitline.errors import FitlineError, RowError
from fitline.estimation.least_squares import has_constant
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import formula_notes
from fitline.fitting.pipeline import reading_notes
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.selection import Selection
from fitline.records import record
from fitline.resampling.scoring import reasons
from fitline.resampling.windows import Window
from fitline.solvers.windows import WindowProblem

MAX_TERMS = 200
MAX_CELLS = 1 << 29
_PIECE = 1 << 15


@record
class WindowFits:
    """Arrays have an entry for each row of the data, last."""

    formula: str
    response: str
    window: Window
    order: Chronology
    positions: Array
    follows: Array
    """These two are the timeline's."""
    keys: Mapping[str, Column]
    """What tells the rows apart: their units and times, or else their own names."""
    pandas_index: Any
    terms: list[str]
    coef: Array
    se: Array
    sigma: Array
    r_squared: Array
    n: Array
    predicted: Array
    notes: Sequence[str]


def fit_windows(frame: ModelFrame, window: Window, by: Sequence[str], min_rows: int | None) -> WindowFits:
    try:
        return _fitted(frame, window, by, min_rows)
    except RowError as error:
        raise FitlineError(
            error.template.replace("{row}", frame.table.describe_row(error.position))
        ) from None


def _fitted(frame: ModelFrame, window: Window, by: Sequence[str], min_rows: int | None) -> WindowFits:
    table, selection, design = frame.table, frame.selection, _checked_design(frame, window, min_rows)
    k, wanted = len(design.slots), selection.wanted(frame.terms.kinds)
    timeline = _timeline(frame, window, by)
    batch = whole_columns(table, wanted)
    rows, dropped = selection.choose(batch, frame.terms.kinds)
    if rows is not None and not len(rows):
        raise selection.no_rows()
    if selection.where:
        timeline = timeline.only(selection.considered(batch))
    timeline.check_distinct()
    block = selection.weighing(batch, design.block(batch, rows, precise=True))
    columns, lows = _columns(design, block)
    problem = _problem(timeline, window, block, selection.frequency, k, min_rows)
    problem = replace(
        problem, columns=[*columns, block.strips[-1][-1]], lows=lows, centred=frame.terms.intercept
    )
    out = problem.solve()
    if has_constant(frame.terms) and not frame.terms.intercept:
        response = {0: lows[len(columns)]} if len(columns) in lows else {}
        spread = replace(problem, columns=problem.columns[-1:], lows=response, centred=True).solve()[-2]
        with np.errstate(all="ignore"):
            out[-1] = 1 - (out[-2] / spread) ** 2 * (problem.counts - k) / (problem.counts - 1)
    predicted = _one_step_ahead(design, batch, block, columns, timeline, out[:k])

    notes = frame.notes + reading_notes(table, wanted) + formula_notes(frame.terms)
    if dropped:
        notes.append(f"Left {numbers.count(dropped.total(), 'row')} out of the windows: {reasons(dropped)}.")
    if singular := int(np.count_nonzero(problem.fitted) - np.count_nonzero(out[0] == out[0])):
        notes.append(
            f"{numbers.count(singular, 'window')} could not be fitted: within it, a term is constant or "
            "follows from the others."
        )
    if not problem.fitted.any():
        notes.append("No window has enough rows. Use a shorter one, or set min_rows.")
    out, predicted, counts = (
        _by_row(timeline, *own) for own in ((out, np.nan), (predicted, np.nan), (problem.counts, 0))
    )
    terms = [column.label for column in design.columns]
    order = timeline.chronology
    keys: dict[str, Column] = {}
    if not order.time:
        keys["row"] = table.row_labels(timeline.positions if timeline.in_order else np.arange(batch.size))
    keys |= {name: batch.column(name) for name in order.required}
    return WindowFits(
        frame.terms.formula,
        frame.terms.response.label,
        window,
        order,
        timeline.positions,
        timeline.follows,
        keys,
        table.pandas_index,
        terms,
        out[:k],
        out[k:-2],
        out[-2],
        out[-1],
        counts,
        predicted,
        notes,
    )


def _checked_design(frame: ModelFrame, window: Window, min_rows: int | None) -> Design:
    if frame.terms.absorbed:
        raise FitlineError("Rolling fits absorb no effects. Give panel=, or add C(g) as a term.")
    for call in frame.terms.learners:
        raise FitlineError(
            f"{call.text} learns from all the rows, and a window must not see later ones. Write the numbers "
            "out, as in I(x - 10) + x^2."
        )
    design = frame.sample().design
    k = len(design.slots)
    if k > MAX_TERMS:
        raise FitlineError(
            f"A rolling fit can have up to {MAX_TERMS} coefficients, not {k:,}. Use fewer terms."
        )
    if 0 < window.rows < k and not frame.selection.frequency:
        raise FitlineError(f"A window of {window.description} cannot fit {k} coefficients. Use a longer one.")
    if 0 < window.rows < (min_rows or 0) and not frame.selection.frequency:
        raise FitlineError(f"min_rows is more than the window's {window.description}. Lower it.")
    return design


def _timeline(frame: ModelFrame, window: Window, by: Sequence[str]) -> Timeline:
    wanted, order = frame.selection.wanted(frame.terms.kinds), frame.selection.order or Chronology()
    if window.is_of_time and not (order.time and wanted[order.time] is Kind.DATE):
        remedy = "Give time= (--time) a column of dates, or the window as a number of rows."
        raise FitlineError(f"A window of {window.description} needs each row's date. {remedy}")
    timeline = Timeline.of(frame.table, replace(order, by=tuple(by)), wanted)
    timeline.check_dates(
        {n: k for n, k in frame.terms.kinds.items() if n in frame.table.names}, "Windows follow"
    )
    if timeline.rows * (cells := 3 * len(frame.terms.terms) + 6) > MAX_CELLS:
        raise FitlineError(
            f"The results would take {timeline.rows * cells / 2**27:.0f} GB. Fit fewer rows at a time."
        )
    return timeline


def _columns(design: Design, block: Block) -> tuple[list[Array], Mapping[int, Array]]:
    """The columns but the intercept, at every row of the batch; and their low words and the response's."""
    dense, slots = [line for strip in block.strips for line in strip], design.slots[design.slots > 0].tolist()
    columns, lows = [], dict[int, Array]()
    for place, slot in enumerate(slots):
        cells = next((own for own in block.cells if own.offset <= slot < own.offset + own.width), None)
        if cells is None:
            column, low = dense[slot - 1], block.lows.get(slot)
        else:
            here = cells.codes == slot - cells.offset
            column = here if cells.values is None else np.where(here, cells.values, 0.0)
            low = None if cells.low is None else np.where(here, cells.low, 0.0)
        columns.append(column)
        lows |= {} if low is None else {place: low}
    if design.response_slot in block.lows:
        lows[len(slots)] = block.lows[design.response_slot]
    return columns, lows


def _problem(
    timeline: Timeline, window: Window, block: Block, frequency: bool, k: int, min_rows: int | None
) -> WindowProblem:
    """The windows, in terms of the rows that are used. It has no columns yet."""
    starts = window.starts(timeline.times, timeline.follows)
    stops, used = (
        np.arange(1, len(starts) + 1, dtype=starts.dtype),
        None if timeline.in_order else timeline.positions,
    )
    counts = stops - starts
    whole = counts >= min(window.rows, len(starts) + 1) if min_rows is None else True
    if block.rows is not None:
        usable = np.zeros(block.length, bool)
        usable[block.rows] = True
        usable = usable[timeline.positions]
        before = np.append(0, np.cumsum(usable))
        starts, stops, used = before[starts], before[1:], timeline.positions[usable]
        counts = stops - starts
    fitted = whole & (counts >= k)
    if frequency and block.weights is not None:
        repeats = np.append(
            0, np.cumsum(block.weights[slice(None) if used is None else used].astype(np.int64))
        )
        counts = repeats[stops] - repeats[starts]
    if min_rows:
        fitted &= counts >= min_rows
    return WindowProblem((), False, starts, stops, counts, fitted, used, block.weights)


def _one_step_ahead(
    design: Design, batch: Batch, block: Block, columns: Sequence[Array], timeline: Timeline, coef: Array
) -> Array:
    """By place, from the window that ends at the place before. A row needs no response to be predicted."""
    result, intercept = np.empty(len(timeline.positions)), design.terms.intercept

    def fill(at: int) -> None:
        span = slice(at, min(at + _PIECE, len(result)))
        rows = span if timeline.in_order else timeline.positions[span]
        before = coef[:, at - 1 : span.stop - 1]
        with np.errstate(all="ignore"):
            total = before[0].copy() if intercept else np.zeros(before.shape[1])
            for slopes, column in zip(before[int(intercept) :], columns, strict=True):
                total += slopes * column[rows]
            total += 0.0 if block.offset is None else block.offset[rows]
        result[span] = np.where(timeline.follows[at - 1 : span.stop - 1] & np.isfinite(total), total, np.nan)

    list(map_in_order(fill, range(1, len(result), _PIECE)))
    result[:1] = np.nan
    if block.rows is not None and block.cells:
        # A level that is missing, or that no used row has, has no coefficient.
        known = np.zeros(batch.size, bool)
        known[block.rows] = True
        with suppress(RowError):
            complete = Selection().choose(batch, design.terms.predictor_kinds).rows
            known[design.block(batch, complete, response=False).places] = True
        result[~known[timeline.positions]] = np.nan
    return result


def _by_row(timeline: Timeline, values: Array, absent: float) -> Array:
    if timeline.in_order:
        return values
    result = values.take(timeline.places, axis=-1)
    result[..., timeline.places < 0] = absent
    return result
