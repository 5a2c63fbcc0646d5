"""`fit.test(..., bootstrap="wild")`: which fits allow it, and what it reports."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fitline.covariance.wild import MAX_DRAWS, wild_bootstrap
from fitline.data.threads import one_blas_thread
from fitline.errors import FitlineError, check_choice, check_whole
from fitline.fitting.model import Model
from fitline.inference.wald import OrthonormalEffects


@dataclass(frozen=True)
class WildRequest:
    draws: int
    seed: int

    @classmethod
    def of(cls, bootstrap: Any, draws: Any, seed: Any) -> "WildRequest | None":
        if bootstrap is None:
            if draws is not None or seed is not None:
                raise FitlineError('draws= and seed= are for the bootstrap. Add bootstrap="wild".')
            return None
        check_choice("bootstrap", bootstrap, ["wild"])
        draws, seed = 9999 if draws is None else draws, 0 if seed is None else seed
        check_whole("draws", draws, 19, MAX_DRAWS)
        check_whole("seed", seed, 0, 2**63)
        return cls(int(draws), int(seed))


class WildTest(NamedTuple):
    figures: dict[str, Any]
    """Fields of the test's result."""
    accepted: tuple[float, float] = (math.nan, math.nan)
    """For one restriction, the lowest and highest effect that is not rejected."""


def wild_test(model: Model, found: OrthonormalEffects, level: float, request: WildRequest) -> WildTest:
    covariance, (directions, effects) = model.errors(), (found.directions, found.effects)
    cluster = _cluster(model)
    if np.isnan(covariance.standardised(directions, effects)).any():
        return WildTest({"statistic": math.nan, "p_value": math.nan})
    fitted = model.fitted_rows("The bootstrap")
    with one_blas_thread():  # Its products are many and thin.
        drawn = wild_bootstrap(fitted, cluster, directions, effects, request.draws, request.seed)
    units, n = drawn.weights.units, model.n
    factor = (n - 1) / model.goodness.df_residual * units / (units - 1)
    statistic = "CR1" if cluster else "HC1"
    seed = "" if drawn.weights.exhaustive else f", seed {request.seed}"
    figures = {
        "statistic": drawn.wald(effects) / factor / len(effects),
        "p_value": drawn.p_value(effects),
        "bootstrap": f"wild, of F under {statistic}, null imposed, {drawn.weights.description}{seed}",
    }
    return WildTest(figures, drawn.accepted(level)) if len(effects) == 1 else WildTest(figures)


def _cluster(model: Model) -> str | None:
    """What takes one weight a draw; None for each row."""
    estimate, errors = model.estimate, model.errors().errors
    if not estimate.is_least_squares:
        raise estimate.refusal("wild bootstrap", "its draws are those of least squares. Leave out bootstrap=")
    if len(errors.clusters) > 1:
        raise FitlineError(
            "The wild bootstrap draws one weight a cluster, so it needs one column of clusters. "
            f"Fit with se='cluster:{errors.clusters[0]}', or the other."
        )
    if errors.clusters:
        return errors.clusters[0]
    if errors.allows_dependence:
        raise FitlineError(
            f"The wild bootstrap takes rows as independent, and se={errors.name!r} does not. "
            "Cluster by stretches of time, or leave out bootstrap=."
        )
    if model.selection.frequency:
        raise FitlineError(
            "With frequency weights a row is several observations, which the wild bootstrap cannot "
            "draw apart. Repeat the rows, or cluster the errors."
        )
    return None
