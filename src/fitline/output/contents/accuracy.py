"""How well a fit predicts rows that it has not seen."""

import math
from dataclasses import dataclass

from fitline.document import numbers
from fitline.document.model import Bullets, Grid, Part
from fitline.formula.terms import Terms
from fitline.inference.choice.folds import Folds, Shuffled, UsableRows, by_group, in_time_order
from fitline.inference.choice.held_out import k_fold
from fitline.models.choice.resampling import DEFAULT_FOLDS
from fitline.models.fit import Fit
from fitline.output.contents.shapes import unlogged
from fitline.output.labels import expression


@dataclass(frozen=True)
class Accuracy:
    scheme: str
    rmse: float
    baseline_rmse: float
    """That of always predicting the mean of the training rows."""
    notes: list[str]

    @property
    def gain(self) -> float:
        """The share of the baseline's error that the model removes."""
        return 1 - self.rmse / self.baseline_rmse if self.baseline_rmse > 0 else math.nan

    def verdict(self, terms: Terms) -> str:
        miss = (
            f"On rows it was not fitted to, the model typically misses {expression(terms.response.node)} by "
        )
        miss += numbers.brief(self.rmse)
        if (logged := unlogged(terms)) and self.rmse * logged[1] < 10:
            ratio = math.exp(self.rmse * logged[1])
            size = (
                f"about {numbers.brief(100 * (ratio - 1), 2)}%" if ratio < 1.5 else f"a factor of {ratio:.1f}"
            )
            miss += f" ({size} in {logged[0]})"
        if math.isnan(self.gain):
            return f"{miss}."
        baseline = f"always guessing the mean ({numbers.brief(self.baseline_rmse)})"
        if self.gain < 0.005:
            return f"{miss}, which is no better than {baseline}."
        return f"{miss}: {numbers.percent(self.gain)} less than {baseline}."


def _folds(fit: Fit) -> Folds:
    """Rows that the errors treat as dependent must not be on both sides of a split."""
    rows = UsableRows(fit.data("Cross-validation"), fit.selection, fit.design.terms.kinds)
    errors = fit.covariance.errors
    # A cluster with a coefficient of its own can be predicted only from its other rows.
    if errors.clusters and errors.clusters[0] not in fit.design.levels:
        return by_group(rows, errors.clusters[0], DEFAULT_FOLDS, 0)
    if errors.kind == "hac":
        return in_time_order(rows, None, 5)
    return Shuffled(DEFAULT_FOLDS, "at random", 0)


def accuracy(fit: Fit) -> Accuracy:
    """By the fit's own hold-out test if it has one, and else by cross-validation."""
    if holdout := fit.holdout:
        scheme = f"{numbers.count(holdout.n_test, 'row')} held out of the fit"
        return Accuracy(scheme, holdout.test.rmse, holdout.baseline_test.rmse, holdout.notes)
    fit.require_exact_line("Cross-validation")
    held_out = k_fold(fit.design, fit.data("Cross-validation"), fit.selection, _folds(fit))
    scheme, mse = f"cross-validation, {held_out.validation.scheme}", held_out.validation.mse[0]
    mse = mse if mse > 1e-32 * held_out.baseline_mse else 0.0  # What rounding left of a perfect fit.
    return Accuracy(scheme, math.sqrt(mse), math.sqrt(held_out.baseline_mse), held_out.notes)


def accuracy_blocks(fit: Fit, found: Accuracy) -> list[Part]:
    weight = fit.moments.weight
    left = fit.solution.residual_squares
    if fit.descent and not fit.descent.converged:
        left = float(fit.descent.loss[-1]) * weight
    squares = (left, max(fit.moments.total_squares(centred=True), 0.0))
    rows = [
        [name, numbers.significant(math.sqrt(fitted / weight)), numbers.significant(unseen)]
        for name, fitted, unseen in zip(
            ("This model", "The mean alone"), squares, (found.rmse, found.baseline_rmse), strict=True
        )
    ]
    kind = "weighted root mean square errors" if fit.selection.weights else "root mean square errors"
    return [
        found.verdict(fit.design.terms),
        Grid(["Predicted by", "Error on fitted rows", "Error on unseen rows"], rows),
        f"These are {kind}. Tested by {found.scheme}.",
        *([Bullets(found.notes)] if found.notes else []),
    ]
