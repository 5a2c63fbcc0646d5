"""A report's standard errors. It does not show intervals that its own checks call wrong."""

from dataclasses import replace

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.covariance import covariance
from fitline.covariance.kind import covariance_type
from fitline.diagnostics.checks import unevenness
from fitline.diagnostics.survey import survey
from fitline.errors import FitlineError
from fitline.fitting.model import Model

SWITCHED = (
    "The residuals' spread is uneven, so this report uses HC3 standard errors, which allow for that. "
    'The estimates are the same. For the usual errors, give se="classical" (--se classical).'
)


def as_reported(fit: Model) -> Model:
    """With HC3 errors, if none were asked for and the checks would call the classical ones wrong."""
    asked = fit.procedure is None or fit.procedure.options.get("se") is not None
    if asked or not (fit.estimate.is_least_squares and fit.covariance and fit.covariance.errors == CLASSICAL):
        return fit
    try:
        if not ((found := fit.once(unevenness)) and found.is_real):
            return fit
        robust = replace(
            fit, covariance=covariance(covariance_type("hc3"), fit.data("A report"), fit.estimate)
        )
    except FitlineError:  # The report then says why it has no checks, or warns of the spread.
        return fit
    robust.share(fit, survey, unevenness)
    return robust


def was_switched(fit: Model) -> bool:
    return bool(fit.procedure and fit.covariance and fit.covariance.errors != fit.procedure.errors)
