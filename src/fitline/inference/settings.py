"""The values that a question gives to the predictors: those asked for, or else the data's own."""

import datetime
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.cleaning.levels import label_of
from fitline.data.names import match_name
from fitline.errors import FitlineError, UnavailableError, listing, suggestion
from fitline.estimation.observations import Rows
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.formula.lookup import squeezed
from fitline.formula.variables import Factor
from fitline.inference.grid import OTHER, Value, levels_of

MAX_ANSWERS = 100_000
MAX_CELLS = 1 << 27
"""Of a question's rows times the model's coefficients."""
Settings = dict[str, list[Value]]
_MOST_CURVES = 8
_EPOCH, _DAY = np.datetime64(0, "us"), np.timedelta64(1, "D")


def predictor_names(model: Model, given: Any, option: str) -> list[str]:
    """One name, several joined by : or *, or a list of them."""
    design = model.design
    known = {squeezed(factor.label): factor.column for factor in design.terms.factors}
    known |= {squeezed(source.label): name for name, source in design.terms.factor_sources.items()}
    known |= {name: name for name in (*design.terms.slope_kinds, *design.terms.factor_sources)}
    if isinstance(given, str):
        whole = given in known or squeezed(given) in known
        given = [given] if whole else [name.strip() for name in given.replace("*", ":").split(":")]
    if given is None:
        return []
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise FitlineError(f"{option} must be a predictor's name, or a list of them, not {given!r:.60}.")
    absorbed = {name for columns in design.terms.absorbed for name in columns}
    if only := [name for name in given if name in absorbed and name not in known]:
        raise FitlineError(f"{listing(only)} is absorbed, so it has no means or slopes. Write it as a term.")
    names = (name if name in known or squeezed(name) not in known else squeezed(name) for name in given)
    return list(
        {known.get(n) or known[match_name(n.strip("`"), list(known), "predictor")]: None for n in names}
    )


def _measured(model: Model) -> set[str]:
    """The columns that count in themselves, and not only through the levels of a computed factor."""
    terms = model.design.terms
    own = (v for v in (*terms.variables, *terms.offsets) if not (isinstance(v, Factor) and v.source))
    return {name for variable in own for name in variable.columns}


def factor_names(model: Model, given: Any, option: str, at: Collection[str]) -> list[str]:
    """As `predictor_names`, where a column such as x stands for the one factor cut(x, 4) that uses it."""
    sources, names, own = model.design.terms.factor_sources, [], {*_measured(model), *at}
    for name in predictor_names(model, given, option):
        factors = [key for key, source in sources.items() if name in source.columns]
        stands_in = len(factors) == 1 and name not in own and not levels_of(model.design, name)
        names.append(factors[0] if stands_in else name)
    return list(dict.fromkeys(names))


def varied_inputs(model: Model, asked: Collection[str]) -> list[str]:
    """What a mean depends on. A computed factor follows its columns if they are set, and else is averaged."""
    design, needed, free = model.design, {*_measured(model), *asked}, []
    for name, source in design.terms.factor_sources.items():
        if name not in asked and any(one in asked or levels_of(design, one) for one in source.columns):
            needed |= set(source.columns)
        else:
            free.append(name)
    return [name for name in design.terms.slope_kinds if name in needed] + free


def written(model: Model, name: str) -> str:
    source = model.design.terms.factor_sources.get(name)
    return source.label if source else name


def given_settings(model: Model, at: Any) -> Settings:
    if at is not None and not isinstance(at, Mapping):
        raise FitlineError('at gives predictors their values, as in at={"age": [30, 50], "sex": "F"}.')
    settings = {}
    for key, given in (at or {}).items():
        (name,) = predictor_names(model, [key], "Each key of at")
        several = hasattr(given, "__len__") and not isinstance(given, str) and np.ndim(given)
        settings[name] = list({_value(model, name, one): None for one in (given if several else [given])})
        if not settings[name]:
            raise FitlineError(f"at gives {name} no value. Give one or more, or leave it out.")
    return settings


def _value(model: Model, name: str, given: Any) -> Value:
    if levels := levels_of(model.design, name):
        if (label := str(label_of(given))) not in levels:
            raise FitlineError(f"{name} has no level {label!r}. {suggestion(label, levels[:2000])}")
        return label
    value, dated = math.nan, model.design.terms.slope_kinds[name] is Kind.DATE
    if dated and isinstance(given, str | datetime.date | np.datetime64):
        with suppress(ValueError):
            value = float((np.array(given, "datetime64[us]") - _EPOCH) / _DAY)
    elif not dated and isinstance(given, Real):
        value = float(given)
    if not math.isfinite(value):
        wanted = 'a date, such as "2024-12-31"' if dated else "a finite number"
        raise FitlineError(f"at must give {name} {wanted}, not {given!r:.60}.")
    return value


def _shown(model: Model, name: str, value: Value) -> Any:
    if isinstance(value, str) or model.design.terms.slope_kinds[name] is not Kind.DATE:
        return value
    moment = np.datetime64(round(value * 86_400), "s").item()
    return moment if any(end % 1 for end in model.ranges[name]) else moment.date()


def key_columns(model: Model, cells: Settings) -> dict[str, list[Any]]:
    """Columns of values, under the names and in the types that a table gives them."""
    return {written(model, name): [_shown(model, name, one) for one in own] for name, own in cells.items()}


def own_values(model: Model, name: str) -> list[Value]:
    """As in emmeans: every level of a factor, both values of a number that has two, and else its mean."""
    if levels := levels_of(model.design, name):
        return list(levels)
    low, high = model.ranges[name]
    if low == high:
        return [low]
    found = model.once(_means_from_moments)
    if name not in found and model.table is None:
        raise UnavailableError(
            f"This needs the mean of {name}, and a saved or updated model holds no rows. "
            f"Give its value, as in at={{{name!r}: ...}}, or fit the data again."
        )
    mean, two_valued = (found if name in found else model.once(_means_from_rows))[name]
    return [low, high] if two_valued else [mean]


def _means_from_moments(model: Model) -> dict[str, tuple[float, bool]]:
    """Only a column with two values has the greatest variance that its mean and range allow."""
    estimate, design, moments = model.estimate, model.design, model.estimate.moments
    if not (moments and estimate.is_least_squares) or model.selection.has_precisions:
        return {}
    if design.offset_terms or (model.table is not None and model.table.in_memory):
        return {}
    means, variances = moments.means(), moments.column_squares(centred=True) / moments.weight
    found = {}
    for name, slot in design.plain_slots.items():
        (low, high), mean = model.ranges[name], float(means[slot])
        found[name] = mean, bool(variances[slot] >= (1 - 1e-11) * (mean - low) * (high - mean))
    return found


def _means_from_rows(model: Model) -> dict[str, tuple[float, bool]]:
    ranges = {name: ends for name, ends in model.ranges.items() if name in model.design.terms.slope_kinds}
    frequency = model.selection.frequency

    def work(rows: Rows) -> Array:
        counts, sums = rows.weights if frequency else np.ones(rows.block.size), []
        for name, (low, high) in ranges.items():
            values = rows.block.pick(Evaluator(rows.batch, {}).column(name)[0])
            sums.append([(values - low) @ counts, np.count_nonzero((low < values) & (values < high))])
        return np.array(sums)

    sums = model.fitted_rows("The means of the predictors").reduce(work, lambda a, b: a + b).tolist()
    return {
        name: (low + total / model.n, not between)
        for (name, (low, _)), (total, between) in zip(ranges.items(), sums, strict=True)
    }


def check_size(model: Model, rows: int) -> None:
    most = min(MAX_ANSWERS, MAX_CELLS // len(model.coef))
    if rows > most:
        raise FitlineError(
            f"The answer would have {rows:,} rows, and for this model the limit is {most:,}. "
            "Choose some of the levels with at=."
        )


def crossed(model: Model, settings: Mapping[str, Sequence[Value]]) -> Settings:
    """Every combination of the values, as columns. The last name varies fastest."""
    check_size(model, math.prod(map(len, settings.values())))
    return dict(zip(settings, map(list, zip(*product(*settings.values()), strict=True)), strict=True))


def group_places(model: Model, batch: Batch, block: Block, groups: Settings) -> Array:
    """Which of the `crossed` values each of the block's rows has, or -1."""
    joint = np.zeros(batch.size, np.intp)
    for name, values in groups.items():
        if isinstance(values[0], str):
            column = model.design.coded(batch, name, block.rows)
            known = {value: place for place, value in enumerate(values)}
            other = -1 if name in model.design.levels else known.get(OTHER, -1)
            places = np.take([known.get(label, other) for label in column.labels], column.codes, mode="clip")
        else:
            equal = np.equal.outer(values, Evaluator(batch, {}).column(name)[0])
            places = np.where(equal.any(axis=0), equal.argmax(axis=0), -1)
        joint = np.where((joint < 0) | (places < 0), -1, joint * len(values) + places)
    return block.pick(joint)


def curves_of(model: Model) -> tuple[str, Settings] | None:
    """If the whole model is a few curves in one number or date: its name, and the factors that part them."""
    design = model.design
    groups: Settings = {
        name: list(own) for name in design.terms.slope_kinds if (own := levels_of(design, name))
    }
    numbers = [name for name in design.terms.slope_kinds if name not in groups]
    few = len(numbers) == 1 and math.prod(map(len, groups.values())) <= _MOST_CURVES
    return (numbers[0], groups) if few else None


def outside_notes(model: Model, settings: Settings) -> list[str]:
    ranges = model.ranges
    return [
        f"{name} is set outside the range that the model was fitted on."
        for name, values in settings.items()
        if any(not isinstance(v, str) and not ranges[name][0] <= v <= ranges[name][1] for v in values)
    ]
