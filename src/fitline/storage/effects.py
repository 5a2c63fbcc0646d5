"""Absorbed effects in the model file. Only the levels that the fit met are kept."""

from dataclasses import replace
from typing import Any

import numpy as np

from fitline.data.batch import WholeLabels
from fitline.formula.absorbed import AbsorbedFactor, ColumnLevels
from fitline.formula.design import Design
from fitline.formula.effects import FactorEffects, FixedEffects
from fitline.schema import TEXT, ArrayOf, ListOf, Nullable, Record, require

_WHOLE, _REAL = ArrayOf("levels", dtype="int64"), ArrayOf("levels", finite=True)
_LABELS = Record(dict, numbers=Nullable(_WHOLE), texts=Nullable(ListOf(TEXT)))
_FACTOR = Record(
    dict,
    labels=ListOf(_LABELS),
    combinations=Nullable(_WHOLE),
    estimates=_REAL,
    weights=_REAL,
    parts=Nullable(_WHOLE),
    aliasing=Nullable(_REAL),
)


def effects_content(effects: FixedEffects) -> list[dict[str, Any]]:
    return [_factor_content(own) for own in effects.factors]


def _factor_content(own: FactorEffects) -> dict[str, Any]:
    met, labels, codes = np.flatnonzero(~np.isnan(own.weights)), [], []
    for levels, column in zip(own.factor.levels, own.factor.column_codes(met), strict=True):
        used, places = np.unique(column, return_inverse=True)
        codes.append(places)
        if isinstance(levels.labels, WholeLabels):
            labels.append({"numbers": _WHOLE.write(levels.labels.values[used]), "texts": None})
        else:
            labels.append({"numbers": None, "texts": [levels.labels[code] for code in used.tolist()]})
    shape = [int(places.max()) + 1 for places in codes]
    return {
        "labels": labels,
        "combinations": _WHOLE.write(np.ravel_multi_index(codes, shape)) if len(codes) > 1 else None,
        "estimates": _REAL.write(own.estimates[met]),
        "weights": _REAL.write(own.weights[met]),
        "aliasing": None if own.aliasing is None else _REAL.write(own.aliasing[met]),
        "parts": None if own.parts is None else _WHOLE.write(own.parts[met]),
    }


def with_saved_effects(design: Design, content: Any) -> Design:
    saved = ListOf(_FACTOR).read(content, "effects", {})
    require(len(saved) == len(design.terms.absorbed), "effects")
    factors = tuple(
        _factor(columns, **own) for columns, own in zip(design.terms.absorbed, saved, strict=True)
    )
    require(sum(own.parts is not None for own in factors) in (0, 2), "effects.parts")
    return replace(design, offset_terms=(FixedEffects(factors),))


def _factor(columns: tuple[str, ...], labels: Any, combinations: Any, **by_level: Any) -> FactorEffects:
    require(len(labels) == len(columns) and (combinations is None) == (len(columns) == 1), "effects.labels")
    factor = AbsorbedFactor(columns, tuple(_levels(**own) for own in labels), combinations)
    if combinations is not None:
        within = len(combinations) and 0 <= combinations[0] <= combinations[-1] < np.prod(
            factor.shape, dtype=object
        )
        require(within and (np.diff(combinations) > 0).all(), "effects.combinations")
    require(all(own is None or len(own) == len(factor) for own in by_level.values()), "effects")
    require(by_level["weights"].min(initial=0) >= 0 and by_level["weights"].any(), "effects.weights")
    return FactorEffects(factor, **by_level)


def _levels(numbers: Any, texts: Any) -> ColumnLevels:
    require((numbers is None) != (texts is None), "effects.labels")
    distinct = len(set(texts)) == len(texts) if numbers is None else (numbers[1:] > numbers[:-1]).all()
    require(distinct, "effects.labels")
    return ColumnLevels(texts if numbers is None else WholeLabels(numbers))
