"""A model's predictions, and their intervals, for new rows and for its own."""

import math
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.names import fold
from fitline.data.options import ReadKeywords
from fitline.data.reading import NOTHING
from fitline.data.source import with_columns
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, FitlineWarning, RowError, check_choice, is_vector, listing
from fitline.estimation.observations import Rows
from fitline.fitting.chronology import as_fitted
from fitline.fitting.model import Model
from fitline.fitting.needed import needed
from fitline.fitting.new_data import open_new_data
from fitline.fitting.original_units import OriginalUnits, on_scale
from fitline.fitting.unseen import NewRows, check_unseen, unseen_effects
from fitline.formula.block import Block
from fitline.formula.design import Design
from fitline.formula.evaluate import Evaluator
from fitline.formula.row_expression import WorkedWeight
from fitline.formula.row_options import weighting_for
from fitline.formula.selection import GIVEN_WEIGHTS
from fitline.formula.syntax import Node
from fitline.formula.zones import check_zones
from fitline.numerics.distributions import t_critical
from fitline.records import record

_LONG_STRIP = 2_000
_ROWS_OF_SEVERAL_BATCHES = 100_000

RowWork = Callable[[Batch, Block], Array]
NewWeight = str | float | None | WorkedWeight
"""The weight of new observations: a column, one number, none, or arithmetic on their columns."""


def new_table(
    model: Model, new: Any, reading: ReadKeywords, also: Collection[str] = (), kinds: Mapping[str, Kind] = {}
) -> Table:
    """New data, with the predictors, any further `kinds` of them, and `also` read as the model's were."""
    terms = needed(model).design.terms
    table = open_new_data(new, {**terms.predictor_kinds, **kinds}, model.array_columns, **reading)
    check_zones(table, terms.kinds, (variable.node for variable in terms.numerics[:-1]))
    table = as_fitted(table, [*terms.predictor_kinds, *kinds, *also], model.selection.order, model.readings)
    check_signs(table, terms.kinds if also else terms.predictor_kinds, lambda: model)
    return table


def check_signs(table: Table, kinds: Wanted, fitted: Callable[[], Model]) -> None:
    """40% and 400K are read as 0.4 and 400, which is wrong if the model was fitted on 30 or 300000."""
    for name, unit in table.units(name for name, kind in kinds.items() if kind is Kind.NUMBER).items():
        model = fitted()
        size, known = max(map(abs, model.ranges.get(name, [0]))), model.readings.get(name, NOTHING).unit
        if not known and size > {"%": 1, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}.get(unit[-1], np.inf):
            raise FitlineError(
                f"Column {name!r} is in {unit} in {table.source or 'the new data'}, but the model was fitted "
                f"on plain numbers as large as {size:g}. Write them alike."
            )


def on_complete_rows(
    model: Model, work: RowWork, precise: bool, unseen: str = "error"
) -> Callable[..., Array]:
    """`work` of the rows in a batch of new data that can be predicted, with NaN in the place of the others.

    After the batch it may be given an array, in which it puts the reason for each of those.
    """
    design, estimate, breaks_relation = model.design, model.estimate, model.estimate.aliasing_test()
    new_rows = NewRows(design, precise, unseen, estimate)
    aliased = estimate.surprises if design.terms.absorbed else estimate.aliased

    def spread(batch: Batch, reasons: Array | None = None) -> Array:
        batch = design.filled(batch)
        block = new_rows.block(batch, reasons)
        if breaks_relation and breaks_relation(batch, block):
            message = (
                f"Some predictions depend on the aliased {listing(aliased)}, which the data could not "
                "estimate, and which counts as 0 in them."
            )
            warnings.warn(message, FitlineWarning, stacklevel=1)
        return _placed(work(batch, block), block.rows, batch.size)

    return spread


def _placed(values: Array, rows: Array | None, size: int) -> Array:
    if rows is None:
        return values
    result = np.full((size, *values.shape[1:]), np.nan)
    result[rows] = values
    return result


def joined(batches: Iterator[Array]) -> Array:
    parts = list(batches)
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])


def predict(
    model: Model, new: Any, reading: ReadKeywords, scale: str = "model", unseen: str = "error"
) -> Array:
    if not (type(scale) is type(unseen) is str and (scale, unseen) == ("model", "error")):
        check_unseen(unseen)
        if units := OriginalUnits.of(model, scale):
            return units(predict(model, new, reading, unseen=unseen))
    equation = model.once(_plain_equation)
    if equation and not reading and (quick := equation.of_bare(new)) is not None:
        return quick
    table, wanted = new_table(model, new, reading), needed(model).new_kinds
    if equation and table.in_memory and (table.rows or 0) > _ROWS_OF_SEVERAL_BATCHES:
        (quick,) = table.map(wanted, equation.of_one_strip, table.rows)
        if quick is not None:
            return quick
    return joined(table.map(wanted, batch_predictor(model, unseen)))


def extrapolates(model: Model, new: Any, reading: ReadKeywords) -> Array:
    table, model = new_table(model, new, reading), needed(model)
    flags = table.map(model.new_kinds, outside_ranges(model))
    return np.concatenate([np.empty(0, bool), *flags])


def line_work(model: Model) -> RowWork:
    predictor = model.predictor
    return lambda _, block: predictor.predict(block)


def batch_predictor(model: Model, unseen: str = "error") -> Callable[[Batch], Array]:
    model = needed(model)
    predictor, equation = model.predictor, model.once(_plain_equation)
    careful = on_complete_rows(model, line_work(model), predictor.precise, unseen)

    def either(batch: Batch) -> Array:
        quick = equation.of_strips(batch.strips(equation.names), batch.size) if equation else None
        return careful(batch) if quick is None else quick

    return either


@record
class _PlainEquation:
    """Slopes that can be applied to the columns as they stand, without losing digits."""

    names: tuple[str, ...]
    slopes: Array
    intercept: float
    takes_rows: bool
    takes_arrays: bool
    for_gaps: Array | None
    """What a gap adds in the place of each column, if gaps are filled."""

    def of_bare(self, new: Any) -> Array | None:
        """For a clean array, or one row as a dict, as a service would pass them."""
        if type(new) is dict and self.takes_rows:
            row = [new.get(name) for name in self.names]
            if not all(isinstance(value, float | int) for value in row):
                return None
            new = np.array([row], np.float64)
        elif not (
            self.takes_arrays and type(new) is np.ndarray and new.dtype == np.float64 and new.flags.forc
        ):
            return None
        return self.of_strips([new.T], len(new)) if new.shape[1:] == self.slopes.shape else None

    def of_one_strip(self, batch: Batch) -> Array | None:
        """One product, on BLAS's threads, spares starting our own and joining their results."""
        strips = _side_by_side(batch.strips(self.names))
        is_one = len(strips) == 1 and strips[0].dtype == np.float64 and self.for_gaps is None
        return self.of_strips(strips, batch.size) if is_one else None

    def of_strips(self, strips: list[Array], rows: int) -> Array | None:
        """None if a gap or an infinity calls for a closer look."""
        result, place = None, 0
        with np.errstate(all="ignore"):
            for strip in _side_by_side(strips):
                part = self._share(slice(place, place := place + len(strip)), strip)
                result = part if result is None else np.add(result, part, out=result)
            result = np.zeros(rows) if result is None else result
            result += self.intercept
            return result if math.isfinite(result.sum()) else None

    def _share(self, own: slice, strip: Array) -> Array:
        slopes = self.slopes[own]
        if self.for_gaps is None:
            return slopes[0] * strip[0] if len(strip) == 1 else slopes @ strip
        share = np.empty(strip.shape[1])
        for start in range(0, len(share), step := max(256, (1 << 15) // len(strip))):
            gaps = np.isnan(part := strip[:, start : start + step])
            present = slopes.dot(np.where(gaps, 0.0, part))
            share[start : start + step] = present + self.for_gaps[own].dot(gaps.astype(np.float64))
        return share


def _side_by_side(strips: list[Array]) -> list[Array]:
    """One strip, if they are short, or are evenly spaced in one array as a pandas frame's often are."""
    if len(strips) > 1 and strips[0].shape[1] < _LONG_STRIP:
        return [np.concatenate(strips, dtype=np.float64)]
    if len(strips) < 2 or (first := strips[0]).base is None:
        return strips
    layout = 1, np.float64, first.strides[1]
    if not all(one.base is first.base and (len(one), one.dtype, one.strides[1]) == layout for one in strips):
        return strips
    step, *others = set(np.diff([strip.ctypes.data for strip in strips]).tolist())
    if others or step <= 0:
        return strips
    return [np.lib.stride_tricks.as_strided(first, (len(strips), first.shape[1]), (step, first.strides[1]))]


def _indicator_slots(design: Design) -> dict[str, int]:
    """By column, the slots that are just missing(x)."""
    alone = ((slot, part.powers) for slot, part in enumerate(design.dense_blocks, 1) if not part.factors)
    return {
        powers[0][0].columns[0]: slot
        for slot, powers in alone
        if len(powers) == 1 and powers[0][0].node.op == "missing" and not powers[0][0].call
    }


def _plain_equation(model: Model) -> _PlainEquation | None:
    design, predictor, names = model.design, model.predictor, model.design.measured[:-1]
    marks = _indicator_slots(design) if design.fills else {}
    if (
        len(design.plain_slots) + len(marks) < design.slot_count - 1
        or predictor.precise
        or model.estimate.aliased
    ):
        return None
    if not marks.keys() <= design.plain_slots.keys():
        return None
    slopes, shift = predictor.weights[0, 1:-1], predictor.shift
    if np.abs(slopes) @ np.abs(shift[1:-1]) > 1000 * (model.goodness.spread + abs(shift[-1])):
        return None
    for_gaps = None
    if design.fills:
        weights = predictor.weights[0]
        slopes = weights[[design.plain_slots[name] for name in names]]
        for_gaps = slopes * [design.fills.get(name, math.nan) for name in names]
        for_gaps += [weights[marks[name]] if name in marks else 0.0 for name in names]
    # A number may be a mark for a missing value, or be bare where the fitted ones had a unit.
    as_they_stand = not any(how.missing or how.unit for how in model.readings.values())
    return _PlainEquation(
        names,
        slopes,
        predictor.intercept,
        as_they_stand and bool(names),
        model.array_columns == names,
        for_gaps,
    )


def outside_ranges(model: Model) -> Callable[[Batch], Array]:
    ranges = {name: ends for name, ends in model.ranges.items() if name in model.design.terms.predictor_kinds}

    def work(batch: Batch) -> Array:
        outside = np.zeros(batch.size, bool)
        for name, (lowest, highest) in ranges.items():
            values = Evaluator(batch, {}).value(Node("name", name))[0]
            slack = 1e-14 * max(abs(lowest), abs(highest))
            outside |= (values < lowest - slack) | (values > highest + slack)
        return outside

    return work


def interval_work(model: Model, kind: str, level: float, weight: NewWeight = None) -> RowWork:
    """What gives fit, lower and upper. A new observation has this `weight`, or that in this column."""
    check_choice("kind", kind, ["prediction", "mean"])
    predictor, covariance = model.predictor, model.errors("intervals")
    from fitline.fitting.mean_variance import mean_variance

    uncertainty = mean_variance(model, kind)
    if kind == "prediction":
        model.new_case_errors("prediction intervals")
    variance = model.goodness.sigma**2 if kind == "prediction" else 0.0
    t_critical(level, 1)  # A wrong level is refused before any row is read.

    def work(batch: Batch, block: Block) -> Array:
        result = np.empty((3, block.size))
        result[0] = predictor.predict(block)
        own = _new_weights(batch, block, weight, result[0])
        of_mean, df = uncertainty(batch, block)
        df = covariance.df_with_noise(df, of_mean, variance / own)
        half_width = t_critical(level, df) * np.sqrt(of_mean + variance / own)
        if (
            kind == "prediction"
            and (further := unseen_effects(model.design, batch, block, level)) is not None
        ):
            half_width = np.hypot(half_width, further)
        result[1], result[2] = result[0] - half_width, result[0] + half_width
        return result.T

    return work


def with_new_weights(model: Model, table: Table, kind: str, weights: Any) -> tuple[Table, NewWeight]:
    """The weight of new observations, or its column: as given, or else the one that the fit used."""
    model.errors("intervals")
    check_choice("kind", kind, ["prediction", "mean"])
    if kind == "mean":
        return table, None
    if is_vector(weights):
        return with_columns(table, {GIVEN_WEIGHTS: weights}), GIVEN_WEIGHTS
    weighting = weighting_for(table, weights) if isinstance(weights, str) else None
    if weights is None and model.selection.has_precisions:
        weighting = model.selection.weighting
    if weighting:
        worked = WorkedWeight(weighting, model.design.terms.response.plain)
        if lacking := [name for name in worked.kinds if not table.has(name)]:
            raise FitlineError(
                f"A prediction interval needs each new row's weight, {weighting.text}. Give the new data a "
                f'column {lacking[0]!r}, or pass weights=, or ask for kind="mean" (--interval mean).'
            )
        return table.read_as({n: how for n, how in model.readings.items() if n in worked.kinds}), worked
    if weights is None and model.selection.has_precisions:
        weights = str(model.selection.weights)
        if fold(weights) not in map(fold, table.names):
            raise FitlineError(
                "The fit is weighted, so a prediction interval needs each new row's weight. Give "
                + ("" if weights == GIVEN_WEIGHTS else f"the new data a column {weights!r}, or pass ")
                + 'weights=, or ask for kind="mean" (--interval mean).'
            )
    if not (
        weights is None or isinstance(weights, str) or (isinstance(weights, Real) and float(weights) > 0)
    ):
        raise FitlineError(f"The new rows' weight must be above 0, not {weights}.")
    weight = weights if isinstance(weights, str | None) else float(weights)
    return table.read_as({n: how for n, how in model.readings.items() if n == weight}), weight


def worked_weight(model: Model) -> WorkedWeight | None:
    """The fit's precision weights, if they follow from its predictors and response."""
    weighting, terms = model.selection.weighting, model.design.terms
    if not (weighting and model.selection.has_precisions):
        return None
    weight = WorkedWeight(weighting, terms.response.plain)
    return weight if weight.kinds.items() <= terms.predictor_kinds.items() else None


def weight_column(weight: NewWeight) -> dict[str, Kind]:
    if isinstance(weight, WorkedWeight):
        return weight.kinds
    return {weight: Kind.NUMBER} if isinstance(weight, str) else {}


def predict_interval(
    model: Model,
    table: Table,
    kind: str,
    level: float,
    weights: Any,
    scale: str = "model",
    unseen: str = "error",
) -> Any:
    check_unseen(unseen)
    table, weight = with_new_weights(model, table, kind, weights)
    work = on_complete_rows(model, interval_work(model, kind, level, weight), model.precise, unseen)
    values = joined(table.map(weight_column(weight) | model.new_kinds, work))
    values = on_scale(model, scale, values.reshape(-1, 3))
    return model.result_table(dict(zip(("fit", "lower", "upper"), values.T, strict=True)), table.pandas_index)


def _new_weights(batch: Batch, block: Block, weight: NewWeight, predicted: Array) -> Array | float:
    if isinstance(weight, WorkedWeight):
        name, weights = weight.weighting.text, weight.at(batch, block, predicted)
    elif isinstance(weight, str):
        name, weights = weight, block.pick(batch.numbers(weight)).astype(np.float64)
    else:
        return weight or 1.0
    if (weights < 0).any():
        place = int(block.places[np.argmax(weights < 0)])
        raise RowError(f"The weight {name!r} is negative in {{row}}. Use 0 or more.", batch.start + place)
    # An infinite weight, as 1 / x^2 gives at 0, leaves only the line's own uncertainty.
    return np.where(weights > 0, weights, np.nan)


def fitted_and_residuals(model: Model) -> Array:
    """2 x the data's rows, with NaN for those that were not used."""
    predictor, solution = model.predictor, model.estimate.solution
    other_line = model.estimate.is_least_squares and solution and solution.predictor is not predictor

    def work(rows: Rows) -> Array:
        residuals = predictor.residuals(rows.block) if other_line else rows.residuals
        return _placed(np.array([rows.response - residuals, residuals]).T, rows.block.rows, rows.batch.size).T

    return np.concatenate(list(model.fitted_rows("Listing fitted values or residuals").map(work)), axis=1)
