"""The uncertainty of the fitted mean at new rows, which intervals for predictions rest on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitline.covariance.classical import CLASSICAL
from fitline.data.batch import Array, Batch
from fitline.estimation.level_errors import LevelErrors
from fitline.estimation.leverage import MAX_EXACT_LEVELS
from fitline.fitting.model import Model
from fitline.fitting.unseen import averaged_rows
from fitline.formula.block import Block
from fitline.formula.effects import FactorEffects, FixedEffects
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
        for at, rows in averaged_rows(block):
            df, solution = np.full(block.size, df, np.float64), covariance.solution
            errors, df[at] = covariance.of_contrasts(rows[:, solution.slots[solution.kept]])
            variance[at] = errors**2
        if kind == "prediction" and covariance.errors.clusters and (alone := np.isnan(variance)).any():
            classical = noise * covariance.solution.unit_leverages(block)
            return np.where(alone, classical, variance), np.where(alone, covariance.df, df)
        return variance, df

    if not model.design.terms.absorbed:
        return of_terms
    known, absorbed = _level_errors(model, kind), FixedEffects.of(model.design)
    assert absorbed
    fitted, effects, shift = [absorbed.factors[place] for place in known.order], known.table, known.shift

    def with_effects(batch: Batch, block: Block) -> tuple[Array, Any]:
        codes, values = [block.pick(own.codes(batch)) for own in fitted], block.shifted(shift)[0]
        for at, rows in averaged_rows(block):
            values[:, at] = (rows[:, : len(values)] - shift[: len(values)]).T
        for factor, own, start in zip(fitted, codes, known.starts, strict=False):
            taken = by_slot(effects.take(own.clip(0) + start, axis=1), len(values))
            if own.min(initial=0) < 0:
                weights = np.nan_to_num(factor.weights)
                every = by_slot(effects[:, start : start + len(weights)], len(values))
                taken[own < 0] = weights @ every / weights.sum()
            values -= taken.T
        slopes, df = of_terms(batch, Block([values[1:]], block.size))
        levels = noise * _level_leverages(known, fitted, codes)
        # A row at its levels' own means owes the slopes nothing, and has no df of theirs.
        return slopes + levels, covariance.df_with_noise(np.nan_to_num(df, nan=covariance.df), slopes, levels)

    return with_effects


def _level_leverages(errors: LevelErrors, factors: Sequence[FactorEffects], codes: Sequence[Array]) -> Array:
    """Beside an average level, the other factors count as if they were balanced."""
    known, overall = np.min(codes, axis=0) >= 0, 1 / np.nansum(factors[0].weights)
    result = np.full(len(known), overall)
    for factor, own in zip(factors, codes, strict=True) if not known.all() else ():
        weights = factor.weights[own]
        result += np.where(own < 0, 0.0, 1 / np.where(weights > 0, weights, 1.0) - overall)
    result[known] = errors.leverages.of_levels([own[known] for own in codes])
    return result


def _level_errors(model: Model, kind: str) -> LevelErrors:
    within, dummies = model.estimate.within, "write the factors as terms, as in + C(firm)"
    if kind == "mean" and model.errors().errors != CLASSICAL:
        reason = (
            f"absorbed effects have classical errors only. Use those, or a prediction interval, or {dummies}"
        )
    elif model.estimate.level_errors:
        return model.estimate.level_errors
    elif within is None:
        reason = "pickled, or saved with many levels, it keeps no errors of absorbed effects. Fit it again"
    elif within.solved_levels > MAX_EXACT_LEVELS:
        reason = (
            f"they allow {MAX_EXACT_LEVELS:,} absorbed levels beside the largest factor's, and there are "
            f"{within.solved_levels:,}. Absorb fewer"
        )
    else:
        return LevelErrors.of(within)
    raise model.estimate.refusal(f"intervals for {kind}s", reason)
