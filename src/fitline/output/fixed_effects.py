"""The table of a fit's absorbed effects."""

from typing import Any

import numpy as np

from fitline.data.batch import Array, WholeLabels
from fitline.fitting.model import Model
from fitline.formula.effects import FactorEffects, FixedEffects
from fitline.formula.learn import ordered_levels


def _normalised(effects: FixedEffects) -> list[Array]:
    """The first factor holds the constant, and the others average zero: the second of the two largest does
    so in each connected part. The sum of a row's effects stays as it is."""
    factors = effects.factors
    estimates = [own.estimates.copy() for own in factors]
    weights = [np.nan_to_num(own.weights) for own in factors]
    if linked := [at for at, own in enumerate(factors) if own.parts is not None]:
        first, second = (np.asarray(factors[at].parts) for at in linked)
        parts, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
        first, second, at = codes[: len(first)], codes[len(first) :], linked[1]
        totals = np.bincount(second, weights[at], len(parts))
        sums = np.bincount(second, weights[at] * estimates[at], len(parts))
        means = sums / np.where(totals > 0, totals, 1.0)
        estimates[linked[0]] += means[first]
        estimates[at] -= means[second]
    for own, own_weights in zip(estimates[1:], weights[1:], strict=True):
        mean = np.average(own, weights=own_weights)
        own -= mean
        estimates[0] += mean
    return estimates


def _listed(model: Model, own: FactorEffects) -> tuple[Array, list[str]]:
    """The levels of the rows fitted, in the order that any factor's would have, and their labels."""
    used, table, ranks, texts = np.flatnonzero(own.weights > 0), model.table, [], []
    for name, levels, codes in zip(
        own.factor.columns, own.factor.levels, own.factor.column_codes(used), strict=True
    ):
        labels = list(levels.labels)
        texts.append(np.array(labels, object)[codes])
        if not isinstance(levels.labels, WholeLabels):
            declared = table.declared_levels(table.resolve(name)) if table else None
            rank = {label: place for place, label in enumerate(ordered_levels(labels, declared))}
            codes = np.array([rank[label] for label in labels])[codes]
        ranks.append(codes)
    order = np.lexsort(ranks[::-1])
    return used[order], list(map(":".join, zip(*(column[order] for column in texts), strict=True)))


def effect_columns(model: Model) -> dict[str, Any]:
    if not (effects := FixedEffects.of(model.design)):
        raise model.estimate.refusal("fixed effects", 'its formula absorbs no factor, as "y ~ x | firm" does')
    factors, levels, estimates = list[str](), list[str](), []
    for own, values in zip(effects.factors, _normalised(effects), strict=True):
        used, labels = _listed(model, own)
        factors += [own.factor.label] * len(used)
        levels += labels
        estimates.append(values[used])
    return {"factor": factors, "level": levels, "estimate": np.concatenate(estimates)}
