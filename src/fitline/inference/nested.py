"""`fitline.anova`: does a larger model fit better than a smaller one within it?"""

import math
import warnings
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.covariance.meat import Whitener
from fitline.data.batch import Array
from fitline.errors import FitlineError, FitlineWarning
from fitline.estimation.observations import Rows
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import Model
from fitline.fitting.pipeline import fit_model
from fitline.fitting.procedure import Procedure
from fitline.inference.anova import Anova, TermTest
from fitline.inference.wald import OrthonormalEffects, check_joint
from fitline.methods.ols import LeastSquares
from fitline.solvers.exact import solve

_PURPOSE = "Comparing these models"


def nested_anova(models: list[Model]) -> Any:
    if len({frozenset(map(frozenset, model.design.terms.absorbed)) for model in models}) > 1:
        raise FitlineError(
            "The models absorb different factors, so F cannot compare their slopes. Absorb the same ones, "
            "and write a factor that is to be tested as a term: + C(year)."
        )
    models.sort(key=lambda model: model.least_squares("test of nested models")[1].rank)
    largest = models[-1]
    for place, model in enumerate(models[:-1]):
        models[place] = _on_rows_of(largest, model)
    steps = [_step(small, large, largest) for small, large in pairwise(models)]
    return largest.result_table(
        {
            "model": [model.formula for model in models],
            "df_residual": [model.goodness.df_residual for model in models],
            "residual_sum_sq": [model.errors().solution.residual_squares for model in models],
            "df": [None, *(step.df for step in steps)],
            "sum_sq": [math.nan, *(step.sum_sq for step in steps)],
            "statistic": [math.nan, *(step.statistic for step in steps)],
            "p_value": [math.nan, *(step.p_value for step in steps)],
        }
    )


def _named(*models: Model) -> bool:
    """Not so for fits of X and y, where x1 of one need not be x1 of another."""
    return all(model.array_columns is None for model in models)


def _same_rows(first: Model, second: Model) -> bool:
    """Whether the rows agree in number, weight and response, and in what the shared columns explain."""
    shared = set(first.terms) & set(second.terms) if _named(first, second) else set()

    def marks(fit: Model) -> list[float]:
        moments = fit.least_squares(_PURPOSE)[0]
        slots = np.array([column.slot for column in fit.design.columns if column.label in shared], np.intp)
        left = solve(moments, slots).residual_squares if len(slots) else 0.0
        return [moments.weight, moments.total_squares(centred=True), moments.total_squares(False), left]

    if len({(fit.n, fit.estimate.tally.rows) for fit in (first, second)}) > 1:
        return False
    ours, theirs = marks(first), marks(second)
    # With no intercept the sums are not centred, so they are rounded at the size of the response.
    rounding = 0 if first.design.terms.intercept and second.design.terms.intercept else 1e-13 * ours[2]
    return bool(np.isclose(ours, theirs, rtol=1e-9, atol=np.array([0, rounding, 0, rounding])).all())


def _on_rows_of(largest: Model, model: Model) -> Model:
    if _named(model, largest) and model.design.terms.response != largest.design.terms.response:
        raise FitlineError(
            f"The models have different responses, {model.response} and {largest.response}. Use the same one."
        )
    if set(model.design.terms.offsets) != set(largest.design.terms.offsets):
        raise FitlineError(
            'The models have different offsets. To test that a coefficient is 1, use fit.test("z = 1").'
        )
    if _same_rows(model, largest):
        return model
    refusal = FitlineError(
        f"{model.formula!r} and {largest.formula!r} were not fitted on the same rows with the same weights "
        f"({model.n:,} and {largest.n:,} observations). Fit both on the rows that are complete for both."
    )
    table, chosen, kinds = largest.table, largest.selection, largest.design.terms.kinds
    # An order drops rows only through the columns that it requires.
    comparable = replace(model.selection, required={}, order=None) == replace(chosen, required={}, order=None)
    if table is None or model.table is None or model.n <= largest.n or not comparable:
        raise refusal
    try:
        # This pass succeeds only if the smaller model was fitted on the very same data.
        replace(model.fitted_rows(_PURPOSE), table=table).reduce(lambda _: 0, max)
    except FitlineError:
        raise refusal from None
    selection = replace(chosen, required={**chosen.required, **kinds})
    refitted = fit_model(
        ModelFrame(table, model.design.terms, selection), Procedure(LeastSquares(), largest.errors().errors)
    )
    if refitted.n != largest.n:
        raise refusal
    message = (
        f"{model.formula!r} was refitted on the {largest.n:,} rows, of {model.n:,}, that all models use."
    )
    warnings.warn(message, FitlineWarning, stacklevel=4)
    return refitted


def _further_slots(small: Model, large: Model, owner: Model) -> Array | None:
    """The slots, in `owner`, of the columns that `large` adds; None if the models spell them differently."""
    ours, theirs = set(small.terms), set(large.terms)
    spelt_alike = ours <= theirs <= set(owner.terms) and (small is large or _named(small, large))
    if not spelt_alike or "Intercept" in theirs - ours:
        return None
    return np.array([c.slot for c in owner.design.columns if c.label in theirs - ours], np.intp)


def _step(small: Model, large: Model, largest: Model) -> TermTest:
    """The test of what `large` adds to `small`."""
    tested, absent = _further_slots(small, large, largest), _further_slots(large, largest, largest)
    df = large.errors().solution.rank - small.errors().solution.rank
    if not df:
        raise FitlineError(
            f"{small.formula!r} and {large.formula!r} have the same number of coefficients, so neither is "
            "within the other. Compare them by aic or with fitline.cross_validate."
        )
    if tested is not None and absent is not None:
        return Anova(largest).conditional("", tested, absent)
    if largest.design.terms.absorbed:
        raise FitlineError(
            f"With absorbed factors, {large.formula!r} must repeat every term of {small.formula!r}."
        )
    check_joint(largest.errors().solution.rank)
    sums = (_spans if _named(small, large) else _spans_side_by_side)(largest, small, large)
    inner, outer, response = sums[: (rank := small.errors().solution.rank)].T, sums[rank:-1].T, sums[-1]
    lost = inner - outer @ (outer.T @ inner)
    outside = (one.shape[1] - np.vdot(one, one) for one in (inner, outer))
    if max(*outside, np.vdot(lost, lost)) > 1e-8:
        raise FitlineError(
            f"{small.formula!r} is not within {large.formula!r} on the same data, so F cannot compare them. "
            "Compare them by aic or with fitline.cross_validate."
        )
    beyond = np.linalg.qr(outer, mode="complete")[0][:, outer.shape[1] :]
    added = outer @ np.linalg.qr(outer.T @ inner, mode="complete")[0][:, inner.shape[1] :]
    directions = np.hstack([beyond, added]).T
    effects = OrthonormalEffects(directions, directions @ response)
    squares = float(np.sum(effects.effects[-df:] ** 2))
    return TermTest.of("", squares, effects.test(largest.errors(), beyond.shape[1]))


def _spans(largest: Model, small: Model, large: Model) -> Array:
    """Two models' orthonormal columns, and the first one's residuals, in the largest model's coordinates."""
    whiten = Whitener(largest.errors().solution)
    parts = [(fit.design, fit.errors().solution) for fit in (small, large)]

    def work(rows: Rows) -> Array:
        blocks = [design.block(rows.batch, rows.block.rows, solution.precise) for design, solution in parts]
        columns = [
            Whitener(solution)(block).dense().T for (_, solution), block in zip(parts, blocks, strict=True)
        ]
        return whiten(rows.block).sums(np.vstack([*columns, parts[0][1].residuals(blocks[0])]) * rows.weights)

    also = {**small.design.terms.kinds, **large.design.terms.kinds}
    return replace(largest.fitted_rows(_PURPOSE), dense=True).reduce(work, np.add, also)


def _spans_side_by_side(largest: Model, small: Model, large: Model) -> Array:
    """The same from each model's own rows, for fits of X and y. Those are in memory anyway."""

    def whole(fit: Model) -> Array:
        whiten = Whitener(fit.errors().solution)

        def work(rows: Rows) -> Array:
            return np.vstack([whiten(rows.block).dense().T, rows.residuals]) * np.sqrt(rows.weights)

        return np.hstack(list(fit.fitted_rows(_PURPOSE).map(work)))

    first = whole(small)
    return np.vstack([first[:-1], whole(large)[:-1], first[-1]]) @ whole(largest)[:-1].T
