"""`fitline.table`."""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from fitline.document import numbers
from fitline.document.model import Number, Styled
from fitline.errors import FitlineError, check_choice, check_whole, listing, suggestion
from fitline.estimation.estimable import entangled
from fitline.fitting.model import Model
from fitline.output.labels import Label, column_labels, expression, factor_name
from fitline.output.model_table import ModelTable, Row
from fitline.output.summary import records
from fitline.output.table_rows import effect_rows, method_rows, own_rows, rounded, statistic_rows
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


def table(
    models: Fit | Fits | Iterable[Fit | Fits] | Mapping[Any, Fit | Fits],
    *,
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    keep: str | Sequence[str] | None = None,
    omit: str | Sequence[str] = (),
    below: str | None = "se",
    stars: bool | Sequence[float] = True,
    digits: int = 3,
    statistics: Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    caption: str | None = None,
) -> ModelTable:
    """Models side by side, for a paper. The result prints, and has `to_latex`, `save` and the like.

    Args:
        models: Fits, in a list or in a dict by name; or those of `by=`.
        names: A heading for each model, in place of (1), (2), ...
        labels: New names for terms, or for columns wherever they appear.
        keep: The only terms or columns to show, in this order.
        omit: Terms or columns to sum up in one "Yes" row each, as for fixed effects.
        below: What stands under each estimate: "se", "t", "p", "ci" or None.
        stars: False for none, or the p-values under which one, two, ... stars are given.
        digits: Decimal places; a small number gets more.
        statistics: Any of n, r_squared, adj_r_squared, sigma, f_statistic, log_likelihood, aic, bic,
            within_r_squared and first_stage_f. By default the first four, and these two where they apply.
        rows: Rows of your own, each with a value for each model: {"Sample": ["All", "Urban"]}.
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
    check_whole("digits", digits, 0, 10)
    if not isinstance(labels, Mapping | None):
        raise FitlineError('labels must be a dict from names to labels, as in {"bp": "Blood pressure"}.')
    levels, omitted = _star_levels(stars), _listed("omit", omit)
    figures = None if statistics is None else _listed("statistics", statistics)
    wanted = None if keep is None else _listed("keep", keep)
    renamed = {old: str(new) for old, new in (labels or {}).items()}
    labelled = [column_labels(fit.design, renamed) for fit in fits]
    _check_known([*renamed, *omitted, *(wanted or ())], fits, labelled)

    def place(label: Label) -> int | None:
        """Among the rows; None if it is not shown."""
        if any(map(label.is_named, omitted)):
            return None
        if wanted is None:
            return int(label.key is not None)
        return next((at for at, name in enumerate(wanted) if label.is_named(name)), None)

    places: dict[Hashable, int] = {}
    factors: set[str] = set()
    texts: dict[Hashable, str] = {}
    columns, absorptions = [], []
    for fit, own, heading in zip(fits, labelled, headings, strict=True):
        column = dict(zip((label.key for label in own), _entries(fit, below, levels, digits), strict=True))
        unseen = np.array([place(label) is None for label in own], bool)
        for label in compress(own, ~unseen):
            texts.setdefault(label.key, label.text)
            places.setdefault(label.key, place(label) or 0)
            factors |= label.aliases
        column |= {own[at].key: ("baseline", "") for at in fit.estimate.left_as_baseline}
        if fit.estimate.moments and fit.estimate.solution and unseen.any():
            lost = list(
                compress(own, entangled(fit.estimate.moments, fit.estimate.plain_solution, unseen) & ~unseen)
            )
            column |= {label.key: ("absorbed", "") for label in lost}
            if lost:
                absorptions.append(
                    f"Not identified in {heading}, being absorbed by the terms "
                    f"{'marked Yes' if wanted is None else 'not shown'}: "
                    f"{listing([label.text for label in lost], 20)}."
                )
        columns.append(column)
    estimates: list[Row] = []
    for key in sorted(texts, key=places.__getitem__):
        pairs = [column.get(key, ("", "")) for column in columns]
        estimates.append((texts[key], [pair[0] for pair in pairs]))
        if any(pair[1] for pair in pairs):
            estimates.append(("", [pair[1] for pair in pairs]))
    present = [[name for name in omitted if any(label.is_named(name) for label in own)] for own in labelled]
    estimates += effect_rows(fits, omitted, present, renamed)

    responses = [
        renamed.get(fit.response) or expression(fit.design.terms.response.node, renamed) for fit in fits
    ]
    return ModelTable(
        headings,
        [("Response", responses)],
        estimates,
        [
            *own_rows(rows, len(fits), digits),
            *statistic_rows(fits, figures, digits),
            *method_rows(fits, renamed),
        ],
        _notes(fits, headings, below, levels, renamed, factors) + absorptions,
        caption,
        [path for fit in fits if fit.table is not None for path in fit.table.paths],
    )


def _named(models: Any, names: Sequence[str] | None) -> tuple[list[Model], list[str]]:
    listed = models if isinstance(models, Iterable) and not isinstance(models, Fits) else [models]
    named: list[tuple[Any, Any]] = []
    for name, model in listed.items() if isinstance(listed, Mapping) else ((None, one) for one in listed):
        members = model.items() if isinstance(model, Fits) else [(None, model)]
        named += [
            (", ".join(str(part) for part in (name, key) if part is not None), fit) for key, fit in members
        ]
    if not named or not all(isinstance(fit, Fit) for _, fit in named):
        raise FitlineError("A table needs fitted models, as in fitline.table([fit1, fit2]).")
    fits = [fit._model for _, fit in named]
    if names is None:
        return fits, [name or f"({place})" for place, (name, _) in enumerate(named, 1)]
    if isinstance(names, str) or not isinstance(names, Collection) or len(names) != len(fits):
        raise FitlineError(f"names must be a list of {numbers.count(len(fits), 'name')}, one for each model.")
    return fits, list(map(str, names))


def _listed(option: str, names: Any) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise FitlineError(f"{option} must be a name, or a list of names, and not {names!r}.")
    return listed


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
        known |= {row.name for row in fit.estimate.table_rows() if row.value is True}
    for name in names:
        if name not in known:
            raise FitlineError(
                f"No model has a term or column {name!r}. {suggestion(str(name), sorted(known))}"
            )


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
            ("aliased" if math.isnan(value) else rounded(value, digits), "") for value in fit.coef.tolist()
        ]
    entries = []
    for row in (Coefficient(**record) for record in records(fit.coefficients())):
        if math.isnan(row.estimate):
            entries.append(("aliased", ""))
            continue
        under = {
            "se": (rounded(row.std_error, digits),),
            "t": (numbers.fixed(row.statistic, 2),),
            "p": (numbers.probability(row.p_value),),
            "ci": (rounded(row.conf_low, digits), rounded(row.conf_high, digits)),
        }.get(below or "", ())
        stars = "*" * sum(row.p_value < level for level in levels)
        estimate = numbers.marked(rounded(row.estimate, digits), "", stars)
        entries.append((estimate, _bracketed(*under) if under else ""))
    return entries


def _notes(
    fits: Sequence[Model],
    headings: Sequence[str],
    below: str | None,
    levels: Sequence[float],
    renamed: Mapping[str, str],
    shown: Collection[str],
) -> list[str]:
    notes = []
    if any(fit.covariance for fit in fits):
        key = ", ".join(f"{'*' * count} p < {level:g}" for count, level in enumerate(levels, 1))
        notes += [_BELOW[below], key and f"Stars: {key}."]
    baselines: dict[str, dict[str, list[str]]] = {}
    for fit, heading in zip(fits, headings, strict=True):
        for factor in fit.design.terms.factors:
            if factor.label in fit.baselines and factor.label in shown:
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
