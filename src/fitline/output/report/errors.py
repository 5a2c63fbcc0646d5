"""The standard errors of `fitline report`. In Python a report shows those of the fit that the user holds."""

from dataclasses import replace

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.covariance import covariance
from fitline.covariance.kind import covariance_type
from fitline.diagnostics.checks import Examiner
from fitline.diagnostics.examine import surveyed
from fitline.errors import FitlineError
from fitline.fitting.model import Model

SWITCHED = (
    "The residuals' spread is uneven, so this report uses HC3 standard errors, which allow for that. "
    "The estimates are the same. For the usual errors, give --se classical."
)


def as_reported(fit: Model) -> Model:
    """With HC3 errors, if none were asked for and the checks would call the classical ones wrong."""
    asked = fit.procedure is None or fit.procedure.options.get("se") is not None
    if asked or not (fit.estimate.is_least_squares and fit.covariance and fit.covariance.errors == CLASSICAL):
        return fit
    try:
        if not Examiner(fit, surveyed(fit, "A report")).constant_variance().size:
            return fit
        return replace(fit, covariance=covariance(covariance_type("hc3"), fit.data("A report"), fit.estimate))
    except FitlineError:  # The report then says why it has no checks, or warns of the spread.
        return fit


def was_switched(fit: Model) -> bool:
    return bool(fit.procedure and fit.covariance and fit.covariance.errors != fit.procedure.errors)
