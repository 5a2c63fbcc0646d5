"""The classical tests of a linear model's assumptions. One that cannot be computed says why."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitline.data.timeline import TimeOrderError
from fitline.diagnostics import serial
from fitline.diagnostics.normality import MAX_SHAPIRO, shapiro_wilk
from fitline.diagnostics.replicates import MAX_GROUPS, replicates
from fitline.diagnostics.spread import MAX_WHITE, SQUARES, Dependence, white
from fitline.diagnostics.survey import Survey
from fitline.estimation.rows import FittedRows
from fitline.numerics.distributions import chi_squared_p_value, f_p_value

QUESTIONS = {
    "RESET": "linearity",
    "Lack of fit": "linearity",
    "Breusch-Pagan": "constant variance",
    "White": "constant variance",
    "Durbin-Watson": "independence",
    "Breusch-Godfrey": "independence",
    "Jarque-Bera": "normality",
    "Omnibus": "normality",
    "Shapiro-Wilk": "normality",
}
# Rows times coefficients squared. Breusch-Godfrey answers the same question at any size.
_MOST_FOR_DURBIN_WATSON = 5e9


@dataclass(frozen=True)
class TestResult:
    """If the test cannot be computed, `statistic` and `p_value` are NaN and `note` is the reason."""

    name: str
    question: str
    statistic: float
    df: tuple[int, ...]
    p_value: float
    note: str = ""


def _result(name: str, statistic: float, df: tuple[int, ...], p_value: float, note: str = "") -> TestResult:
    return TestResult(name, QUESTIONS[name], float(statistic), df, float(p_value), note)


def not_computed(name: str, reason: str) -> TestResult:
    return _result(name, math.nan, (), math.nan, reason)


def _chi_squared(name: str, statistic: float, df: int) -> TestResult:
    return _result(name, statistic, (df,), chi_squared_p_value(statistic, df))


def _reset(survey: Survey) -> TestResult:
    statistic, df = survey.reset()
    if math.isnan(statistic):
        reason = (
            "There are too few rows." if df else "The model already spans the powers of its fitted values."
        )
        return not_computed("RESET", reason)
    return _result(
        "RESET", statistic, (df, survey.scale.df - df), f_p_value(statistic, df, survey.scale.df - df)
    )


def _lack_of_fit(fitted: FittedRows, survey: Survey) -> TestResult:
    name, scale, seen = "Lack of fit", survey.scale, survey.sample.points.fitted
    # So many rows in so few groups would put dozens of replicates in the sample, so the pass can be spared.
    hopeless = fitted.moments.tally.rows >= 2 * MAX_GROUPS and len(np.unique(seen)) == len(seen)
    found = None if hopeless else replicates(fitted)
    if found is None:
        return not_computed(name, f"The predictors take more than {MAX_GROUPS:,} combinations of values.")
    groups, between = found
    df, pure = (groups - scale.rank, scale.n - groups), scale.residual_squares - between
    if df[1] <= 0:
        return not_computed(name, "No two rows have the same predictors.")
    if df[0] <= 0:
        return not_computed(name, "The model already has a coefficient for each combination of predictors.")
    if pure <= 1e-12 * scale.residual_squares:
        return not_computed(
            name, "Rows with the same predictors have the same response: there is no pure error."
        )
    statistic = between / df[0] / (pure / df[1])
    return _result(name, statistic, df, f_p_value(statistic, *df))


def _dependence(name: str, found: Dependence, note: str = "") -> TestResult:
    if not found.df:
        return not_computed(name, "The model has no predictors.")
    if found.df >= found.n - 1:
        return not_computed(name, "There are too few rows for so many terms.")
    if math.isnan(found.statistic):
        return not_computed(name, "The residuals are all of one size.")
    return _result(name, found.statistic, (found.df,), found.p_value, note)


def _white(fitted: FittedRows, survey: Survey, centred: bool) -> TestResult:
    if survey.scale.rank - centred <= MAX_WHITE:
        return _dependence("White", white(fitted, centred))
    note = f"With more than {MAX_WHITE} predictors, it uses the fitted values and their squares."
    return _dependence("White", survey.spread.on_fitted(SQUARES), note)


def _independence(fitted: FittedRows, survey: Survey, lags: int) -> list[TestResult]:
    try:
        stretch = serial.neighbours(fitted, survey.serial)
        reason = "" if serial.adjacent_pairs(stretch) else "No two rows are neighbours in time."
    except TimeOrderError as error:
        reason = str(error)
    if reason:
        return [not_computed(name, reason) for name in ("Durbin-Watson", "Breusch-Godfrey")]
    survey = replace(survey, serial=stretch)
    return [_durbin_watson(fitted, survey), _breusch_godfrey(fitted, survey, lags)]


def _durbin_watson(fitted: FittedRows, survey: Survey) -> TestResult:
    name, scale, statistic = "Durbin-Watson", survey.scale, serial.durbin_watson(survey.serial)
    if scale.df < 2:
        return not_computed(name, "There are too few rows.")
    if fitted.moments.tally.rows * scale.rank**2 > _MOST_FOR_DURBIN_WATSON:
        return _result(name, statistic, (), math.nan, "For a design this large, read Breusch-Godfrey's p.")
    p_value = serial.durbin_watson_p_value(fitted, statistic)
    return _result(name, statistic, (), p_value, "Its p is for positive autocorrelation only.")


def _breusch_godfrey(fitted: FittedRows, survey: Survey, lags: int) -> TestResult:
    if lags >= survey.scale.df:
        return not_computed("Breusch-Godfrey", "There are too few rows for so many lags.")
    if serial.is_mirrored(fitted, survey.serial):
        reason = "The fit itself sets neighbours against each other, as units' dummies do. See fit.check()."
        return not_computed("Breusch-Godfrey", reason)
    stretch = survey.serial if lags == 1 else serial.gather(fitted, lags)
    return _chi_squared("Breusch-Godfrey", serial.breusch_godfrey(fitted, stretch, survey.scale.n), lags)


def _normality(survey: Survey) -> list[TestResult]:
    shape, names = survey.shape, ("Jarque-Bera", "Omnibus", "Shapiro-Wilk")
    if math.isnan(shape.skew):
        return [not_computed(name, "The residuals are all equal.") for name in names]
    if shape.n < 8:
        omnibus = not_computed("Omnibus", "It needs at least 8 rows.")
    else:
        omnibus = _chi_squared("Omnibus", shape.omnibus, 2)
    if 4 <= shape.n <= MAX_SHAPIRO:
        points = survey.sample.points
        statistic, p_value = shapiro_wilk(
            points.pearson.repeat(points.counts.astype(int)) / survey.scale.sigma
        )
        shapiro = _result("Shapiro-Wilk", statistic, (), p_value)
    else:
        shapiro = not_computed("Shapiro-Wilk", f"It is for 4 to {MAX_SHAPIRO:,} rows.")
    return [_chi_squared("Jarque-Bera", shape.jarque_bera, 2), omnibus, shapiro]


def battery(fitted: FittedRows, survey: Survey, centred: bool, lags: int) -> tuple[TestResult, ...]:
    if fitted.design.terms.absorbed:
        reason = "It does not allow for absorbed effects: see fit.check(), or write the factors as terms."
        others = (not_computed(name, reason) for name, asks in QUESTIONS.items() if asks != "normality")
        return (*others, *_normality(survey))
    return (
        _reset(survey),
        _lack_of_fit(fitted, survey),
        _dependence("Breusch-Pagan", survey.spread.on_design(SQUARES)),
        _white(fitted, survey, centred),
        *_independence(fitted, survey, lags),
        *_normality(survey),
    )
