"""`fitline.cross_validate`."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.parts import Facts, Part
from fitline.errors import FitlineError, FitlineWarning
from fitline.formula.learn import span_is_learned
from fitline.inference.choice.held_out import k_fold, leave_one_out, require_spare_rows
from fitline.inference.goodness import goodness
from fitline.inference.rows import FittedRows
from fitline.models.choice.chosen import Chosen, common_fields, describe_error
from fitline.models.choice.resampling import DEFAULT_FOLDS, DataKeywords, resampling
from fitline.models.estimated import aliasing_note
from fitline.solvers.least_squares import least_squares


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation(Chosen):
    """How well a least squares model predicts rows that it has not seen. It predicts as the fit to all rows.

    >>> import fitline
    >>> result = fitline.cross_validate("Y ~ X", "example:auto_insurance", folds="loo")
    >>> round(result.rmse, 2)
    36.3
    """

    mse: float
    """The mean squared error over all held-out rows, weighted if the fit is."""
    std_error: float
    """The standard error of `mse`."""
    training_rmse: float

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @property
    def held_out_r_squared(self) -> float:
        return 1 - self.mse / (self.spread**2 or math.nan)

    @property
    def fold_mse(self) -> Array:
        """The mean squared error of each fold."""
        if self.validation is None:
            raise FitlineError("Leave-one-out keeps no error for each row. See fitline.ols(...).influence().")
        return self.validation.errors[:, 0]

    @property
    def _scheme(self) -> str:
        return "each row left out in turn" if self.validation is None else self.validation.scheme

    def _details(self) -> dict[str, Any]:
        names = ("mse", "std_error", "rmse", "training_rmse", "held_out_r_squared")
        by_fold = None if self.validation is None else self.fold_mse
        return {"folds": self._scheme, **{name: getattr(self, name) for name in names}, "fold_mse": by_fold}

    def _drawings(self) -> Mapping[str, Callable[[Any], None]]:
        from fitline.document.charts import FoldErrors

        by_fold = np.empty(0) if self.validation is None else self.fold_mse
        return {"cv": FoldErrors(by_fold, self.mse, self.std_error, self.training_rmse**2, self._scheme).draw}

    def _parts(self) -> list[Part]:
        name = "R²" if self.design.terms.intercept else "R² (uncentred)"
        pairs = [
            ("Cross-validation", self._scheme),
            ("Held-out error", describe_error(self.mse, self.std_error)),
            ("Training error", f"RMSE {numbers.number(self.training_rmse)}"),
            (
                name,
                f"{numbers.share(self.held_out_r_squared)} held out, "
                f"{numbers.share(self.r_squared)} in training",
            ),
        ]
        facts = Facts([*self._data_facts().pairs, *pairs])
        return [*self._opening("Cross-validated least squares"), facts, *self._closing()]


def cross_validate(formula: Any, data: Any = None, **options: Unpack[DataKeywords]) -> CrossValidation:
    """Estimate the error of least squares on new rows: `cross_validate(formula, data)` or `(X, y)`.

    Args:
        formula: As for `fitline.ols`, and so are `data`, `intercept`, the weights and the reading options.
        folds: How many (10); "loo" to leave out each row, or each group, in turn; or each row's fold, as a
            column's name or a vector.
        groups: A column's name or a vector. Rows with the same value stay in one fold.
        time: A column's name, a vector, or True for row order. Each fold is predicted from earlier rows only.
        seed: Which rows share a fold.

    >>> import fitline
    >>> result = fitline.cross_validate("y ~ bmi + bp + s5", "example:diabetes", folds=10)
    >>> round(result.rmse), len(result.fold_mse)
    (56, 10)
    """
    plan = resampling(formula, data, **options)
    design, table, selection = plan.design, plan.problem.table, plan.problem.selection
    if plan.leaves_one_out and not span_is_learned(design.terms):
        moments, solution = least_squares(design, table, selection)
        require_spare_rows(moments, solution)
        mse, std_error, notes = leave_one_out(FittedRows(table, design, selection, moments, solution))
        folds = validation = None
    else:
        held_out = k_fold(design, table, selection, folds := plan.folds())
        moments, solution, validation = held_out.moments, held_out.solution, held_out.validation
        mse, std_error, notes = float(validation.mse[0]), float(validation.std_error[0]), held_out.notes
        if plan.option is None and (plan.count or 0) > max(moments.tally.rows, DEFAULT_FOLDS):
            raise FitlineError(
                f"{plan.count:,} folds are more than the {moments.tally.rows:,} rows. "
                'Use fewer, or folds="loo".'
            )
    if not solution.kept.all():
        notes = [
            aliasing_note([design.columns[place].label for place in np.flatnonzero(~solution.kept)]),
            *notes,
        ]
        warnings.warn(notes[0], FitlineWarning, stacklevel=2)
    quality = goodness(moments, solution, design.terms.intercept)
    return CrossValidation(
        **common_fields(plan, notes),
        line=solution.line,
        coef=solution.coef.copy(),
        counts=moments.tally,
        spread=math.sqrt(max(quality.total_squares, 0.0) / moments.weight),
        r_squared=quality.r_squared,
        validation=validation,
        folds=folds,
        mse=mse,
        std_error=std_error,
        training_rmse=math.sqrt(solution.residual_squares / moments.weight),
    )
