"""Any method, with the error that it makes on held-out folds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.estimation.estimate import Charts, Estimate
from fitline.estimation.goodness import r_squared
from fitline.methods.method import FoldingMethod, Method
from fitline.methods.ols import LeastSquares
from fitline.moments.sample import Sample
from fitline.resampling.folds import Folds
from fitline.resampling.scheme import DEFAULT_FOLDS, FoldScheme
from fitline.resampling.scoring import describe_check_loss
from fitline.resampling.validation import VALIDATION, HeldOutError, Validation, describe_error
from fitline.schema import REAL, TEXT, Nullable, Record


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidatedEstimate(Estimate):
    """It predicts as the fit to all the rows."""

    name = "cross_validation"
    stored = Record(
        dict,
        subject=TEXT,
        mse=REAL,
        std_error=REAL,
        check_loss=Nullable(REAL),
        validation=Nullable(VALIDATION),
    )
    public = (
        "mse",
        "std_error",
        "rmse",
        "training_rmse",
        "held_out_r_squared",
        "check_loss",
        "fold_mse",
        "validation",
    )
    family = "Cross-validated"
    why_no_errors = "it measures only the error of predictions. Use the fit itself"

    subject: str
    """The title of the method that was validated."""
    mse: float
    std_error: float
    validation: Validation | None
    check_loss: float | None
    """Of a quantile fit: its mean over the held-out rows."""
    folds: Folds | None = None

    @property
    def title(self) -> str:
        return f"Cross-validated {self.subject.lower()}"

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @property
    def training_rmse(self) -> float:
        return self.goodness.rmse

    @property
    def held_out_r_squared(self) -> float:
        return r_squared(self.mse, self.goodness.spread**2)

    @property
    def fold_mse(self) -> Array:
        if self.validation is None:
            raise FitlineError("Leave-one-out keeps no error for each row. See fitline.ols(...).influence().")
        return self.validation.errors[:, 0]

    @property
    def _scheme(self) -> str:
        return "each row left out in turn" if self.validation is None else self.validation.scheme

    def facts(self) -> list[tuple[str, str]]:
        losses = (
            [] if self.check_loss is None else [("Held-out check loss", describe_check_loss(self.check_loss))]
        )
        return [
            ("Cross-validation", self._scheme),
            *losses,
            ("Held-out error", describe_error(self.mse, self.std_error)),
            ("Held-out R²", numbers.share(self.held_out_r_squared)),
            ("Training error", f"RMSE {numbers.number(self.training_rmse)}"),
        ]

    def figures(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in self.public[: 5 if self.check_loss is None else 6]}
        return {"folds": self._scheme, **figures, "fold_mse": self.validation and self.fold_mse}

    def charts(self) -> Charts:
        from fitline.document.charts import draw_fold_errors

        by_fold = np.empty(0) if self.validation is None else self.fold_mse
        errors = by_fold, self.mse, self.std_error, self.training_rmse**2
        return {"cv": partial(draw_fold_errors, *errors, self._scheme)}


@dataclass(frozen=True)
class CrossValidation(FoldingMethod):
    absorbs = True
    subject: Method = LeastSquares()  # noqa: RUF009

    @property
    def required(self) -> Mapping[str, Kind | None]:
        return {**self.subject.required, **self.scheme.required}

    def cross_validate(
        self, sample: Sample, scheme: FoldScheme
    ) -> tuple[Estimate, Folds | None, HeldOutError]:
        return self.subject.cross_validate(sample, scheme)

    def estimate(self, sample: Sample) -> Estimate:
        whole, folds, error = self.cross_validate(sample, self.scheme)
        count, rows = self.scheme.count or 0, whole.tally.rows
        if self.scheme.column is None and count > max(rows, DEFAULT_FOLDS):
            raise FitlineError(f'{count:,} folds are more than the {rows:,} rows. Use fewer, or folds="loo".')
        shortfall = () if whole.converged else whole.warnings
        return CrossValidatedEstimate(
            **replace(whole, moments=None, solution=None).common_fields(*shortfall, *error.notes),
            subject=whole.title,
            mse=error.mse,
            std_error=error.std_error,
            validation=error.validation,
            check_loss=error.check_loss,
            folds=folds,
        )
