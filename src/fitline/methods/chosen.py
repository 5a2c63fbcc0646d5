"""What the estimates that were chosen among many models have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fitline.document.model import Grid, Heading, Part
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate
from fitline.formula.design import Design
from fitline.resampling.folds import Folds
from fitline.resampling.validation import VALIDATION, Validation, describe_error
from fitline.schema import COUNT, Nullable, ValueType

_STEPS_SHOWN = 30
RULES = {"min": "the least held-out error", "1se": "the largest within one standard error of the best"}
CHOSEN: dict[str, ValueType] = {"choice": COUNT, "validation": Nullable(VALIDATION)}


@dataclass(frozen=True, eq=False, kw_only=True)
class ChosenEstimate(Estimate):
    """It holds no moments, which may be far larger than it."""

    why_no_errors = (
        "the same rows chose the model, so the usual errors and p-values would be too small. "
        "Fit its terms with fitline.ols on other rows"
    )

    choice: int
    """Which of the steps this model is."""
    validation: Validation | None
    folds: Folds | None = None

    @property
    def notes(self) -> list[str]:
        note = "There are no p-values: the same rows chose this model, so the usual ones would be too small."
        return [*super().notes, note]

    def facts(self) -> list[tuple[str, str]]:
        if (found := self.validation) is None:
            return []
        error = describe_error(found.mse[self.choice], found.std_error[self.choice])
        return [("Cross-validation", found.scheme), ("Held-out error", error)]

    def steps(self) -> dict[str, Any]:
        found = self.validation
        return {} if found is None else {"cv_mse": found.mse, "cv_std_error": found.std_error}

    def steps_section(
        self, title: str, headers: list[str], row: Callable[[int], list[str]], count: int
    ) -> list[Part]:
        shown = sorted({*range(min(count, _STEPS_SHOWN)), self.choice})
        rows = [[*row(step), "*" * (step == self.choice)] for step in shown]
        return [
            Heading(title + " (steps() has all)" * (len(shown) < count)),
            Grid([*headers, "chosen"], rows, 2),
        ]


def require_predictors(design: Design) -> None:
    if not design.terms.terms:
        raise FitlineError(
            'The formula has no predictors to choose among. Add some, or write "y ~ ." for all.'
        )
