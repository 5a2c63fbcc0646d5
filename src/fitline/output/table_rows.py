"""The rows under the estimates, in a table of models."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from fitline.document import numbers
from fitline.document.model import Number
from fitline.errors import FitlineError, UnavailableError, check_choice
from fitline.fitting.model import Model
from fitline.output.labels import expression
from fitline.output.model_table import Row
from fitline.output.summary import overall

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
_USUAL = ("n", "r_squared", "adj_r_squared", "sigma")


def rounded(value: float, digits: int) -> Number:
    """To `digits` places, or to more if that would leave under two significant digits."""
    small = 0 < abs(value) < 10.0 ** (1 - digits)
    return numbers.significant(value, 2) if small else numbers.fixed(value, digits)


def _cell(value: Any, digits: int) -> str:
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if isinstance(value, Integral):
        return numbers.fixed(int(value), 0)
    if not isinstance(value, Real):
        return "" if value is None else str(value)
    if math.isfinite(value):
        return rounded(float(value), digits)
    return "infinite" if value == math.inf else numbers.UNDEFINED


def effect_rows(
    fits: Sequence[Model],
    omitted: Sequence[str],
    present: Sequence[Collection[str]],
    renamed: Mapping[str, str],
) -> list[Row]:
    """A factor has one row, whether a model absorbs it or has it among the `present` of the omitted terms."""
    marked = [{row.name: row.label for row in fit.estimate.table_rows() if row.value is True} for fit in fits]
    labels = {name: name for name in omitted} | {name: label for own in marked for name, label in own.items()}
    has = [
        {*own, *hidden, *_factor_terms(fit)} for fit, own, hidden in zip(fits, marked, present, strict=True)
    ]
    return [
        (renamed.get(name, label), [_cell(name in own, 0) for own in has]) for name, label in labels.items()
    ]


def _factor_terms(fit: Model) -> list[str]:
    terms = fit.design.terms
    return [":".join(term.columns) for term in terms.terms if set(term.variables) <= set(terms.factors)]


def own_rows(rows: Any, models: int, digits: int) -> list[Row]:
    if not isinstance(rows := {} if rows is None else rows, Mapping):
        raise FitlineError('rows must be a dict of lists, as in {"Sample": ["All", "Urban"]}.')
    made: list[Row] = []
    for label, given in rows.items():
        values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if len(values) != models:
            raise FitlineError(
                f"The row {label!r} has {numbers.count(len(values), 'value')} for "
                f"{numbers.count(models, 'model')}. Give one for each."
            )
        made.append((str(label), [_cell(value, digits) for value in values]))
    return made


def statistic_rows(fits: Sequence[Model], names: Sequence[str] | None, digits: int) -> list[Row]:
    """By default the usual ones, and all that the methods offer."""
    offered: dict[str, dict[str, list[Any]]] = {}
    for place, fit in enumerate(fits):
        for name, label, value in fit.estimate.table_rows():
            if value is not True:
                offered.setdefault(name, {}).setdefault(label, [None] * len(fits))[place] = value
    rows: list[Row] = []
    for name in [*_USUAL, *offered] if names is None else names:
        check_choice("statistics", name, [*_STATISTICS, *offered])
        found = offered.get(name) or {_STATISTICS[name]: [_statistic(fit, name) for fit in fits]}
        rows += [(label, [_cell(value, digits) for value in values]) for label, values in found.items()]
    return rows


def _statistic(fit: Model, name: str) -> Any:
    try:
        return overall(fit, name)
    except UnavailableError:
        return None


def _errors(fit: Model, say_kind: bool) -> tuple[str, str]:
    """The kind of errors in words, and the number of clusters. A column's label is for its effects."""
    if (covariance := fit.covariance) is None:
        return "", ""
    if not (names := covariance.errors.clusters):
        return covariance.description, ""
    counts = covariance.sandwich.clusters if covariance.sandwich else ()
    kind = f" ({_adjustment(fit)})" * say_kind
    return f"clustered by {' and '.join(names)}{kind}", " and ".join(f"{count:,}" for count in counts)


def _adjustment(fit: Model) -> str:
    errors = fit.errors().errors
    return "CR1" if len(errors.clusters) > 1 else errors.kind.replace("cluster", "cr2").upper()


def method_rows(fits: Sequence[Model], renamed: Mapping[str, str]) -> list[Row]:
    """Rows for the method, the kind of errors and the weights, if any model departs from the plain."""
    kinds = {_adjustment(fit) for fit in fits if fit.covariance and fit.covariance.errors.clusters}
    errors, counts = zip(*(_errors(fit, len(kinds) > 1) for fit in fits), strict=True)
    offsets = [" + ".join(expression(one.node, renamed) for one in fit.design.terms.offsets) for fit in fits]
    targeted = any(fit.estimate.target for fit in fits)
    methods = [fit.estimate.title for fit in fits]
    rows: dict[str, Sequence[str]] = {
        "Method": methods if set(methods) != {"Least squares"} else (),
        "Line": [fit.estimate.target.removeprefix("the ") or "mean" for fit in fits if targeted],
        "Standard errors": errors if set(errors) - {"classical", ""} else (),
        "Clusters": counts,
        "Weights": [renamed.get(name := fit.selection.weights or "", name) for fit in fits],
        "Offset": offsets,
        "Where": [expression(where.node, renamed) if (where := fit.selection.where) else "" for fit in fits],
    }
    return [(label, cells) for label, cells in rows.items() if any(cells)]
