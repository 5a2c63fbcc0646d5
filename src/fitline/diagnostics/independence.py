"""The verdict on whether each residual follows from the one before it, and what would mend that."""

import math
from dataclasses import replace

import numpy as np

from fitline.data.batch import Kind
from fitline.data.timeline import MAX_LAGS, TimeOrderError
from fitline.diagnostics import serial
from fitline.diagnostics.advice import refitted
from fitline.diagnostics.survey import Survey
from fitline.diagnostics.verdicts import Check, finding
from fitline.document.numbers import p_clause
from fitline.fitting.model import Model
from fitline.formula.submodel import written
from fitline.formula.terms import Term
from fitline.formula.variables import Factor, Variable
from fitline.numerics.distributions import chi_squared_p_value
from fitline.search.columns import Draft

UNRELATED = "Neighbouring rows' residuals are unrelated."
_NAME, _ALPHA = "independence", 0.01
_MOST_TRIED = 40


def independence(model: Model, survey: Survey) -> Check:
    """With no fault found it is "ok", however few the rows."""
    scale, errors, order = survey.scale, model.errors().errors, model.selection.order
    if scale.frequency:
        return Check(
            _NAME, "unclear", "Rows with frequency weights are in no order that could show dependence."
        )
    fitted = model.fitted_rows("Checking the assumptions")
    try:
        stretch = serial.neighbours(fitted, survey.serial)
    except TimeOrderError as error:
        return Check(_NAME, "unclear", str(error))
    if scale.df < 2 or (pairs := serial.adjacent_pairs(stretch)) < 2:
        return Check(_NAME, "unclear", f"There are too few {'neighbouring ' * (scale.df >= 2)}rows to tell.")
    rho = serial.autocorrelation(fitted, stretch)
    p_value = float(chi_squared_p_value(scale.df * pairs / (scale.n - 1) * rho**2, 1))
    where = f", {order}," if order and not order.is_row_order else ""
    evidence = f"Neighbouring residuals{where} have correlation {rho:z.2f} ({p_clause(p_value)})."
    if p_value >= _ALPHA or abs(rho) < 0.1:
        return Check(_NAME, "ok", UNRELATED, evidence)
    summary = f"Each residual {'resembles' if rho > 0 else 'opposes'} the one before it"
    allowed = Check(
        _NAME, "ok", f"{summary}, which the {errors.kind} errors are meant to allow for.", evidence
    )
    lags = int(errors.argument) if errors.kind == "hac" else None
    if errors.allows_dependence and lags is None:
        return allowed
    in_time = lags is not None or order is not None
    # Other errors have a finding either way, and more lags may be all that they need.
    if rho >= (0.7 if lags is None else 0.6) and _wanders(rho, pairs, model.design.response_slot - 1):
        advice = _differences(model)
        if advice or in_time:
            summary = (
                "The residuals wander like a random walk, so the relation may be spurious: no number of "
                "Newey-West lags mends that."
            )
            unsure = (
                "" if in_time else " If the rows are sorted and not in time order, a term may be missing."
            )
            remedy = advice or "Trust no p-value of this fit, and look for a missing term."
            return finding(_NAME, rho / (0.4 if rho >= 0.7 else 0.7), summary, evidence, remedy + unsure)
    # Andrews's bandwidth for Bartlett's kernel under a first-order autoregression.
    bandwidth = 1.1447 * (scale.n * (2 * rho / (1 - min(rho**2, 0.94))) ** 2) ** (1 / 3)
    enough = max(1, min(round(bandwidth), scale.n // 4, MAX_LAGS))
    use = f'se="hac:{enough}" (--se hac:{enough})'
    if order and len(order.panel) == 1 and not order.panel[0].startswith("("):
        clustered, run = f'se="cluster:{order.panel[0]}"', scale.n / (scale.n - pairs)
        use = clustered if run < 4 * enough else f"{use}, or with many units {clustered}"
    if lags is not None:
        if enough <= 2 * lags or (share := _covered(rho, lags)) >= 0.5:
            return allowed
        summary += f", for longer than hac:{lags} reaches, so the errors are probably too small."
        return finding(_NAME, 1 - share, summary, evidence, f"Use {use}.")
    remedy = f"Use {use}."
    if not in_time:
        remedy = f'For rows in time order, use {use}; for rows in groups, se="cluster:COLUMN". '
        remedy += "If they are only sorted, a term may be missing."
    summary += f", so the errors are probably too {'small' if rho > 0 else 'large'}."
    return finding(_NAME, abs(rho) / 0.4, summary, evidence, remedy)


def _wanders(rho: float, pairs: int, predictors: int) -> bool:
    """Whether a unit root stands, by Engle and Granger's t against about its 1% point."""
    return rho >= 0.98 or (1 - rho) * math.sqrt(pairs / (1 - rho**2)) < 3.5 + 0.4 * min(predictors, 5)


def _covered(rho: float, lags: int) -> float:
    """The share of a first-order autoregression's long-run variance that Bartlett's weights take in."""
    steps = np.arange(1, lags + 1)
    return float((1 + 2 * (1 - steps / (lags + 1)) @ rho**steps) * (1 - rho) / (1 + rho))


def _differenced(term: Term, model: Model) -> str:
    """A trend becomes the intercept, and a factor, such as the season, stays."""
    order, kinds = model.selection.order, model.design.terms.kinds

    def is_trend(variable: Variable) -> bool:
        name = None if isinstance(variable, Factor) else variable.plain
        return name is not None and (kinds[name] is Kind.DATE or name == (order and order.time))

    if len(term.variables) == 1 and is_trend(term.variables[0]):
        return ""
    factors = [written(v) for v in term.variables if isinstance(v, Factor)]
    numbers = " * ".join(written(v) for v in term.variables if not isinstance(v, Factor))
    return ":".join([f"diff({numbers})"] * bool(numbers) + factors)


def _differences(model: Model) -> str:
    """A formula whose residuals were found not to wander, as advice, or "" if none was."""
    terms = model.design.terms
    if terms.endogenous or terms.offsets or len(terms.terms) > _MOST_TRIED:
        return ""
    response = f"diff({written(terms.response)})"
    changes = tuple((text,) for term in terms.terms if (text := _differenced(term, model)))
    tried = {
        Draft(response, changes).formula(replace(terms, intercept=True)): "Fit the differences",
        f"{response} ~ {terms.expanded.partition('~')[2].strip()}": "Fit the response's differences",
    }
    for formula, advice in tried.items():
        if abs(rho := _autocorrelation_of(formula, model)) < 0.6:
            return f'{advice}: "{formula}". That leaves a correlation of {rho:z.2f}.'
    return ""


def _autocorrelation_of(formula: str, model: Model) -> float:
    if not ((other := refitted(model, formula)) and other.goodness.sigma > 0):
        return math.nan
    fitted = other.fitted_rows("Trying differences")
    return serial.autocorrelation(fitted, serial.gather(fitted, 1))
