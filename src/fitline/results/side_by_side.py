"""`fitline.table`."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from fitline.document import numbers
from fitline.document.model import Number, Styled
from fitline.errors import FitlineError, check_choice, listing, suggestion
from fitline.estimation.estimable import entangled
from fitline.fitting.model import Model
from fitline.output.labels import Label, column_labels, expression, factor_name
from fitline.output.model_table import ModelTable, Row
from fitline.output.summary import records
from fitline.results.fit import Fit
from fitline.results.fits import Fits
from fitline.results.values import Coefficient

_BELOW = {
    "se": "Standard errors in parentheses.",
    "t": "t statistics in parentheses.",
    "p": "p-values in parentheses.",
    "ci": "95% confidence intervals in brackets.",
    None: "",
}
_STATISTICS = {
    "n": "Observations",
    "r_squared": "R²",
    "adj_r_squared": "Adjusted R²",
    "sigma": "Residual std. error",
    "f_statistic": "F",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}


def table(
    models: Fit | Fits | Iterable[Fit] | Mapping[Any, Fit],
    *,
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    omit: str | Sequence[str] = (),
    below: str | None = "se",
    stars: bool | Sequence[float] = True,
    digits: int = 3,
    statistics: Sequence[str] = ("n", "r_squared", "adj_r_squared", "sigma"),
    caption: str | None = None,
) -> ModelTable:
    """Models side by side, for a paper. The result prints, and has `to_latex`, `save` and the like.

    Args:
        models: Fits, in a list or in a dict by name; or those of `by=`.
        names: A heading for each model, in place of (1), (2), ...
        labels: New names for terms, or for columns wherever they appear.
        omit: Terms or columns to sum up in one "Yes" row each, as for fixed effects.
        below: What stands under each estimate: "se", "t", "p", "ci" or None.
        stars: False for none, or the p-values under which one, two, ... stars are given.
        digits: Decimal places; a small number gets more.
        statistics: Any of n, r_squared, adj_r_squared, sigma, f_statistic, log_likelihood, aic, bic.
        caption: The table's title.

    >>> import fitline
    >>> fits = [fitline.ols(formula, "example:diabetes") for formula in ("y ~ bmi", "y ~ bmi + bp")]
    >>> print(fitline.table(fits, labels={"bp": "Blood pressure"}, statistics=["n"]))
    <BLANKLINE>
    ...
    bmi               10.233***     8.519***
                      (0.674)      (0.705)
    Blood pressure                  1.385***
                                   (0.225)
    ...
    """
    fits, headings = _named(models, names)
    check_choice("below", below, _BELOW)
    check_choice("digits", digits, range(11))
    statistics = [statistics] if isinstance(statistics, str) else statistics
    for statistic in statistics:
        check_choice("statistics", statistic, _STATISTICS)
    levels = _star_levels(stars)
    omitted = [omit] if isinstance(omit, str) else list(omit)
    renamed = {old: str(new) for old, new in (labels or {}).items()}
    labelled = [column_labels(fit.design, renamed) for fit in fits]
    _check_known([*renamed, *omitted], fits, labelled)

    def hidden(label: Label, name: str) -> bool:
        return name == label.term or name in label.aliases

    texts: dict[Hashable, str] = {}
    columns, absorptions = [], []
    for fit, own, heading in zip(fits, labelled, headings, strict=True):
        column = dict(zip((label.key for label in own), _entries(fit, below, levels, digits), strict=True))
        unseen = np.array([any(hidden(label, name) for name in omitted) for label in own], bool)
        for label in compress(own, ~unseen):
            texts.setdefault(label.key, label.text)
        if fit.estimate.moments and fit.estimate.solution and unseen.any():
            lost = list(
                compress(own, entangled(fit.estimate.moments, fit.estimate.solution, unseen) & ~unseen)
            )
            column |= {label.key: ("absorbed", "") for label in lost}
            if lost:
                absorptions.append(
                    f"Not identified in {heading}, being absorbed by the terms marked Yes: "
                    f"{listing([label.text for label in lost], 20)}."
                )
        columns.append(column)
    estimates: list[Row] = []
    for key in sorted(texts, key=lambda key: key is not None):
        pairs = [column.get(key, ("", "")) for column in columns]
        estimates.append((texts[key], [pair[0] for pair in pairs]))
        if any(pair[1] for pair in pairs):
            estimates.append(("", [pair[1] for pair in pairs]))
    for name in omitted:
        marks = ["Yes" if any(hidden(label, name) for label in own) else "No" for own in labelled]
        estimates.append((renamed.get(name, name), marks))

    responses = [
        renamed.get(fit.response) or expression(fit.design.terms.response.node, renamed) for fit in fits
    ]
    summary: list[Row] = [
        (_STATISTICS[name], [_statistic(fit, name, digits) for fit in fits]) for name in statistics
    ]
    return ModelTable(
        headings,
        [("Response", responses)],
        estimates,
        summary + _methods(fits, renamed),
        _notes(fits, headings, below, levels, renamed, omitted) + absorptions,
        caption,
        [path for fit in fits if fit.table is not None for path in fit.table.paths],
    )


def _named(models: Any, names: Sequence[str] | None) -> tuple[list[Model], list[str]]:
    if isinstance(models, Fits):
        models = dict(models.items())
    elif not isinstance(models, Iterable):
        models = [models]
    fits = list(models.values() if isinstance(models, Mapping) else models)
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise FitlineError("A table needs fitted models, as in fitline.table([fit1, fit2]).")
    fits = [fit._model for fit in fits]
    if names is None:
        numbered = [f"({place + 1})" for place in range(len(fits))]
        return fits, list(map(str, models)) if isinstance(models, Mapping) else numbered
    if isinstance(names, str) or len(names) != len(fits):
        raise FitlineError(f"names must be a list of {numbers.count(len(fits), 'name')}, one for each model.")
    return fits, list(map(str, names))


def _star_levels(stars: bool | Sequence[float]) -> list[float]:
    if isinstance(stars, bool):
        return [0.05, 0.01, 0.001] if stars else []
    if not isinstance(stars, Sequence) or not all(isinstance(p, float) and 0 < p < 1 for p in stars):
        raise FitlineError(f"stars cannot be {stars!r}. Give True, False, or p-values such as [0.1, 0.05].")
    return sorted(stars, reverse=True)


def _check_known(names: Sequence[str], fits: Sequence[Model], labelled: Sequence[Sequence[Label]]) -> None:
    known = {name for own in labelled for label in own for name in (label.term, *label.aliases)}
    for fit in fits:
        known |= {fit.response, *fit.design.terms.kinds, fit.selection.weights or fit.response}
    for name in names:
        if name not in known:
            raise FitlineError(
                f"No model has a term or column {name!r}. {suggestion(str(name), sorted(known))}"
            )


def _rounded(value: float, digits: int) -> Number:
    """To `digits` places, or to more if that would leave under two significant digits."""
    small = 0 < abs(value) < 10.0 ** (1 - digits)
    return numbers.significant(value, 2) if small else numbers.fixed(value, digits)


def _bracketed(*values: Number) -> str:
    """One number in parentheses, or the ends of an interval in brackets."""
    if any(math.isnan(number.value) for number in values):
        return f"({numbers.UNDEFINED})"
    if len(values) == 1:
        return numbers.marked(values[0], "(", ")")
    return Styled(numbers.marked(values[0], "[", ","), " ", numbers.marked(values[1], "", "]"))


def _entries(fit: Model, below: str | None, levels: Sequence[float], digits: int) -> list[tuple[str, str]]:
    """For each coefficient, the estimate and what stands under it."""
    if not fit.covariance:
        return [
            ("aliased" if math.isnan(value) else _rounded(value, digits), "") for value in fit.coef.tolist()
        ]
    entries = []
    for row in (Coefficient(**record) for record in records(fit.coefficients())):
        if math.isnan(row.estimate):
            entries.append(("aliased", ""))
            continue
        under = {
            "se": (_rounded(row.std_error, digits),),
            "t": (numbers.fixed(row.statistic, 2),),
            "p": (numbers.probability(row.p_value),),
            "ci": (_rounded(row.conf_low, digits), _rounded(row.conf_high, digits)),
        }.get(below or "", ())
        stars = "*" * sum(row.p_value < level for level in levels)
        estimate = numbers.marked(_rounded(row.estimate, digits), "", stars)
        entries.append((estimate, _bracketed(*under) if under else ""))
    return entries


def _statistic(fit: Model, name: str, digits: int) -> str:
    value = getattr(Fit(fit), name, None)
    if value is None or not math.isfinite(value):
        return "" if value is None else numbers.UNDEFINED
    return numbers.fixed(value, 0) if name == "n" else _rounded(value, digits)


def _errors(fit: Model, renamed: Mapping[str, str]) -> tuple[str, str]:
    """The kind of errors in words, and the number of clusters."""
    if (covariance := fit.covariance) is None:
        return "", ""
    if not (names := covariance.errors.clusters):
        return covariance.description, ""
    counts = covariance.sandwich.clusters if covariance.sandwich else ()
    return (
        f"clustered by {' and '.join(renamed.get(name, name) for name in names)}",
        " and ".join(f"{count:,}" for count in counts),
    )


def _methods(fits: Sequence[Model], renamed: Mapping[str, str]) -> list[Row]:
    """Rows for the kind of errors and the weights, if any model departs from the plain."""
    errors, counts = zip(*(_errors(fit, renamed) for fit in fits), strict=True)
    weights = [fit.selection.weights or "" for fit in fits]
    rows: list[Row] = []
    if set(errors) - {"classical", ""}:
        rows.append(("Standard errors", errors))
    if any(counts):
        rows.append(("Clusters", counts))
    if any(weights):
        rows.append(("Weights", [renamed.get(name, name) for name in weights]))
    return rows


def _notes(
    fits: Sequence[Model],
    headings: Sequence[str],
    below: str | None,
    levels: Sequence[float],
    renamed: Mapping[str, str],
    omitted: Sequence[str],
) -> list[str]:
    notes = []
    if any(fit.covariance for fit in fits):
        key = ", ".join(f"{'*' * count} p < {level:g}" for count, level in enumerate(levels, 1))
        notes += [_BELOW[below], key and f"Stars: {key}."]
    baselines: dict[str, dict[str, list[str]]] = {}
    for fit, heading in zip(fits, headings, strict=True):
        for factor in fit.design.terms.factors:
            if factor.label in fit.baselines and not {factor.label, factor.column} & set(omitted):
                name = renamed.get(factor.label) or factor_name(factor, renamed)
                baselines.setdefault(name, {}).setdefault(fit.baselines[factor.label], []).append(heading)
    stated = [
        f"{name} = {level}" + (f" in {listing(where)}" if len(by_level) > 1 else "")
        for name, by_level in baselines.items()
        for level, where in by_level.items()
    ]
    if stated:
        notes.append(f"Baselines: {'; '.join(stated)}.")
    named = list(zip(fits, headings, strict=True))
    if uncentred := [name for fit, name in named if not fit.goodness.centred]:
        notes.append(f"R² is uncentred in {listing(uncentred)}, for want of a constant.")
    for family in dict.fromkeys(fit.estimate.family for fit in fits if not fit.covariance):
        without = [name for fit, name in named if fit.estimate.family == family and not fit.covariance]
        notes.append(f"{family}, and so without standard errors: {listing(without)}.")
    return [note for note in notes if note]
