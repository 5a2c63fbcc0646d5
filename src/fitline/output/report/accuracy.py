"""How well a fit predicts rows that it has not seen."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from fitline.document import numbers
from fitline.document.model import Grid, Part, bullets
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate
from fitline.fitting.model import Model
from fitline.formula.terms import Terms
from fitline.methods.method import FoldingMethod
from fitline.moments.sample import Sample
from fitline.output.labels import expression
from fitline.output.report.shapes import unlogged
from fitline.resampling.holdout import TrainingRows
from fitline.resampling.scheme import FoldScheme
from fitline.resampling.scoring import scored_sides

_PURPOSE = "Cross-validation"


@dataclass(frozen=True)
class Accuracy:
    scheme: str
    rmse: float
    baseline_rmse: float
    """That of always predicting the mean of the training rows."""
    notes: list[str]
    fitted: tuple[float, float] | None = None
    """The two errors on the fitted rows, where the fit's own sums are weighted and cannot give them."""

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


def _unweighted(
    fit: Model, scheme: str, splits: Iterable[tuple[Estimate, Any, Any]], notes: list[str]
) -> Accuracy:
    """Each split is a fit, its rows and its test rows. Weighted errors are those of the most precise rows."""
    table, rows, squares, baseline = fit.data("Scoring"), 0, 0.0, 0.0
    for estimate, *masks in splits:
        train, test = scored_sides(table, estimate, masks, plain=True)
        if test.rows:
            rows, squares = rows + test.rows, squares + float(test.squares[0])
            baseline += float(
                test.response.squares + test.rows * (test.response.mean - train.response.mean) ** 2
            )
    if not rows:
        raise FitlineError("Every held-out row has a level that no training row has.")
    (own,) = scored_sides(table, fit.estimate, [fit.selection.subset or fit.selection.considered], plain=True)
    fitted = math.sqrt(own.squares[0] / own.rows), math.sqrt(own.response.squares / own.rows)
    return Accuracy(scheme, math.sqrt(squares / rows), math.sqrt(baseline / rows), notes, fitted)


def accuracy(fit: Model) -> Accuracy:
    """By the fit's own hold-out test if it has one, and else by cross-validation."""
    if target := fit.estimate.target:
        raise FitlineError(f"Squared errors judge a prediction of the mean, and this line is {target}.")
    if holdout := fit.holdout:
        rows = f"{numbers.count(holdout.n_test, 'row')} held out of the fit"
        if fit.selection.has_precisions and isinstance(training := fit.selection.first_subset, TrainingRows):
            return _unweighted(fit, rows, [(fit.estimate, training, training.complement)], holdout.notes)
        return Accuracy(rows, holdout.test.rmse, holdout.baseline_test.rmse, holdout.notes)
    fit.require_convergence(_PURPOSE)
    frame, procedure = fit.source(_PURPOSE)
    if isinstance(procedure.method, FoldingMethod) and not procedure.method.scheme.leaves_one_out:
        return _in_folds(fit, procedure.method.scheme)
    scheme = procedure.errors.fold_scheme()
    if (order := frame.selection.order) and (order.time or not order.panel):
        scheme = FoldScheme(5, in_time=True, column=order.time)
    try:
        return _in_folds(fit, scheme)
    except FitlineError:
        if scheme == FoldScheme():
            raise
    # The periods or clusters are too few, or have effects of their own, which no other rows can tell.
    found = _in_folds(fit, FoldScheme())
    unseen = "later periods" if scheme.in_time else "new clusters"
    note = f"The model cannot be tested on {unseen}, where its error may be larger."
    return replace(found, notes=[note, *found.notes])


def _in_folds(fit: Model, scheme: FoldScheme) -> Accuracy:
    frame, procedure = fit.source(_PURPOSE)
    absorbs_clusters = fit.design.terms.absorbed and scheme.column and not scheme.in_time
    if (absorbs_clusters or scheme.column in fit.design.levels) and not scheme.given:
        scheme = FoldScheme()  # A cluster with a coefficient of its own can be predicted only from its rows.
    learned = fit.design.terms is frame.terms
    sample = Sample(frame.table, fit.design, frame.selection) if learned else frame.sample()
    _, folds, error = procedure.method.cross_validate(sample, scheme)
    assert error.validation and folds
    how = f"cross-validation, {error.validation.scheme}"
    if fit.selection.has_precisions:
        method, within = procedure.method.nested_in(scheme), sample.selection.within
        splits = (
            (
                method.estimate(sample.within(folds.training(k))),
                within(folds.training(k)).subset,
                within(folds.held_out(k)).subset,
            )
            for k in folds.tested
        )
        return _unweighted(fit, how, splits, error.notes)
    mse = error.mse if error.mse > 1e-32 * error.baseline_mse else 0.0  # What rounding left of a perfect fit.
    return Accuracy(how, math.sqrt(mse), math.sqrt(error.baseline_mse), error.notes)


def accuracy_blocks(fit: Model, found: Accuracy) -> list[Part]:
    goodness = fit.goodness
    weight, about_mean = goodness.weight, goodness.total_squares
    if not goodness.centred:
        moments = fit.estimate.moments
        about_mean = moments.total_squares(True) if moments else about_mean - weight * goodness.mean**2
    own = found.fitted or [
        math.sqrt(max(one, 0.0) / weight) for one in (goodness.residual_squares, about_mean)
    ]
    rows = [
        [name, numbers.significant(fitted), numbers.significant(unseen)]
        for name, fitted, unseen in zip(
            ("This model", "The mean alone"), own, (found.rmse, found.baseline_rmse), strict=True
        )
    ]
    kind = "root mean square errors" + ", with each row counted once whatever its weight" * bool(found.fitted)
    return [
        found.verdict(fit.design.terms),
        Grid(["Predicted by", "Error on fitted rows", "Error on unseen rows"], rows),
        f"These are {kind}. Tested by {found.scheme}.",
        *bullets(found.notes),
    ]
