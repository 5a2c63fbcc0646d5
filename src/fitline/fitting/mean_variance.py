"""The uncertainty of the fitted mean at new rows, which intervals for predictions rest on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitline.covariance.classical import CLASSICAL
from fitline.data.batch import Array, Batch
from fitline.estimation.leverage import MAX_EXACT_LEVELS
from fitline.estimation.within import Within
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.moments.levels import by_slot

MeanVariance = Callable[[Batch, Block], tuple[Array, Any]]
"""Gives each row's variance, and its degrees of freedom."""


def mean_variance(model: Model, kind: str) -> MeanVariance:
    """A prediction interval takes a new row's noise to be independent and of the one sigma. So where
    robust errors can say nothing of a level's own effect, it takes the same of the rows behind that effect.
    """
    covariance, noise = model.errors("intervals"), model.goodness.sigma**2

    def of_terms(_: Batch, block: Block) -> tuple[Array, Any]:
        variance, df = covariance.of_predictions(block), covariance.df_of_predictions(block)
        if kind == "prediction" and covariance.errors.clusters and (alone := np.isnan(variance)).any():
            classical = noise * covariance.solution.unit_leverages(block)
            return np.where(alone, classical, variance), np.where(alone, covariance.df, df)
        return variance, df

    if not model.design.terms.absorbed:
        return of_terms
    within = _within(model, kind)
    reader, effects, leverages = within.demeaner.reader, within.demeaner.effects, within.exact_leverages

    def with_effects(batch: Batch, block: Block) -> tuple[Array, Any]:
        codes, values = [block.pick(own) for own in reader.codes(batch)], block.shifted(reader.shift)[0]
        for own, start in zip(codes, reader.starts, strict=False):
            values -= by_slot(effects.take(own + start, axis=1), len(values)).T
        slopes, df = of_terms(batch, Block([values[1:]], block.size))
        levels = noise * leverages.of_levels(codes)
        # A row at its levels' own means owes the slopes nothing, and has no df of theirs.
        return slopes + levels, covariance.df_with_noise(np.nan_to_num(df, nan=covariance.df), slopes, levels)

    return with_effects


def _within(model: Model, kind: str) -> Within:
    within, dummies = model.estimate.within, "write the factors as terms, as in + C(firm)"
    if within is None:
        reason = f"a saved model keeps no errors of absorbed effects. Fit the data again, or {dummies}"
    elif kind == "mean" and model.errors().errors != CLASSICAL:
        reason = f'absorbed effects have classical errors only. Use those, or kind="prediction", or {dummies}'
    elif within.solved_levels > MAX_EXACT_LEVELS:
        reason = (
            f"they allow {MAX_EXACT_LEVELS:,} absorbed levels beside the largest factor's, and there are "
            f"{within.solved_levels:,}. Absorb fewer"
        )
    else:
        return within
    raise model.estimate.refusal(f"intervals for {kind}s", reason)
