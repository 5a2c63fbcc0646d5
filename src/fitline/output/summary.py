"""The summary of a model, for people and as plain data."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fitline.covariance.covariance import Covariance
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Heading, Part, bullets
from fitline.errors import listing
from fitline.fitting.model import Model
from fitline.formula.selection import Selection

_ESTIMATES_SHOWN = 40
_FORMATS: Mapping[str, tuple[str, Any]] = {
    "estimate": ("estimate", numbers.number),
    "std_error": ("std error", numbers.number),
    "statistic": ("t", numbers.decimals),
    "df": ("df", numbers.degrees),
    "p_value": ("p", numbers.p_value),
    "conf_low": ("95% low", numbers.number),
    "conf_high": ("95% high", numbers.number),
}
_OVERALL = (
    "df_residual se_type sigma r_squared adj_r_squared f_statistic f_p_value log_likelihood aic bic digits"
)


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    listed = (values if isinstance(values, list) else values.tolist() for values in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*listed, strict=True)]


def overall(model: Model, name: str) -> Any:
    """One of a fit's overall figures, by its public name."""
    if name in model.estimate.public:
        return getattr(model.estimate, name)
    if name in ("n", "n_dropped"):
        return getattr(model, name)
    if name in ("r_squared", "rmse") and name not in model.estimate.lacks:
        return getattr(model.goodness, name)
    covariance = model.errors(name)
    if name in model.estimate.lacks:
        raise model.estimate.refusal(name, model.estimate.lacks[name])
    match name:
        case "se_type":
            return covariance.errors.name
        case "f_statistic":
            return covariance.overall_f
        case "f_p_value":
            return covariance.overall_p_value
        case "digits":
            return max(0, math.floor(-math.log10(covariance.error)))
    return getattr(model.goodness, name)


def summary_data(model: Model) -> dict[str, Any]:
    names = ["n", "n_dropped", *(_OVERALL.split() if model.covariance else ["r_squared"])]
    summary = {"formula": model.formula} | {
        name: overall(model, name) for name in names if name not in model.estimate.lacks
    }
    summary |= {} if model.covariance else {"selected": model.estimate.selected}
    summary |= {"notes": model.notes, "terms": records(model.coefficients()), **model.estimate.figures()}
    return numbers.plain(summary | ({"holdout": model.holdout.to_dict()} if model.holdout else {}))


def coefficient_grid(columns: Mapping[str, Any], baselines: Collection[str] = ()) -> Grid:
    shown = [name for name in _FORMATS if name in columns]

    def cells(row: dict[str, Any]) -> list[str]:
        if math.isnan(row["estimate"]):
            why = "baseline" if row["term"] in baselines else "aliased"
            return [row["term"], why, *[""] * (len(shown) - 1)]
        return [row["term"], *(_FORMATS[name][1](row[name]) for name in shown)]

    return Grid(["term", *(_FORMATS[name][0] for name in shown)], list(map(cells, records(columns))))


def selection_facts(selection: Selection) -> list[tuple[str, str]]:
    facts = [("Where", selection.where.text)] if selection.where else []
    if selection.weights is not None:
        facts.append(
            ("Weights", f"{selection.weights}, as {'frequencies' if selection.frequency else 'precisions'}")
        )
    return facts


def data_facts(model: Model) -> list[tuple[str, str]]:
    selection, baselines = model.selection, model.baselines
    rows = f"{model.estimate.tally.rows:,} used" + f", {model.n_dropped:,} dropped" * bool(model.n_dropped)
    facts = [("Rows", rows + f", standing for {model.n:,} observations" * selection.frequency)]
    facts += selection_facts(selection)
    if baselines:
        facts.append(("Baselines", listing((f"{name} = {level}" for name, level in baselines.items()), 50)))
    return facts


def method_facts(model: Model) -> list[tuple[str, str]]:
    left_out = model.estimate.left_out
    return [("Left out", listing(left_out, 20))] * bool(left_out) + model.estimate.facts()


def _inference_facts(
    model: Model, covariance: Covariance, r_squared: tuple[str, str]
) -> list[tuple[str, str]]:
    goodness, number = model.goodness, numbers.number
    f_test = numbers.f_test(*covariance.overall)
    f_test += f", p {numbers.p_value(covariance.overall_p_value)}"
    lacks = model.estimate.lacks
    adjusted = f", adjusted {numbers.share(goodness.adj_r_squared)}" * ("adj_r_squared" not in lacks)
    likelihood = f"{number(goodness.log_likelihood)}, AIC {number(goodness.aic)}, BIC {number(goodness.bic)}"
    facts = {
        "se_type": ("Errors", covariance.description),
        "sigma": ("Sigma", f"{number(goodness.sigma)} on {goodness.df_residual:,} df"),
        "r_squared": (r_squared[0], r_squared[1] + adjusted),
        "f_statistic": ("F", f_test if covariance.overall_f >= 0 else numbers.UNDEFINED),
        "log_likelihood": ("Log-likelihood", likelihood),
    }
    return [fact for name, fact in facts.items() if name not in lacks]


def summary_parts(model: Model) -> list[Part]:
    estimate, goodness, columns = model.estimate, model.goodness, model.coefficients()
    r_squared = ("R²" if goodness.centred else "R² (uncentred)", numbers.share(goodness.r_squared))
    hidden = 0
    if model.covariance:
        scores = _inference_facts(model, model.covariance, r_squared)
    else:
        places, scores = estimate.in_model, [(r_squared[0], f"{r_squared[1]} on the rows fitted")]
        columns = {name: np.asarray(values)[places[:_ESTIMATES_SHOWN]] for name, values in columns.items()}
        hidden = len(places) - _ESTIMATES_SHOWN
    grid = coefficient_grid(columns, {*estimate.aliased} - {*estimate.surprises})
    guess = model.frame.choice.guess if model.frame and model.frame.choice else ""
    return [
        Heading(f"{estimate.title}: {model.formula}"),
        *filter(None, [guess]),
        model.equation(),
        *[grid] * bool(grid.rows),
        *[f"And {hidden:,} more: see coefficients()."] * (hidden > 0),
        Facts([*data_facts(model), *method_facts(model), *scores]),
        *estimate.sections(),
        *(model.holdout._parts() if model.holdout else ()),
        *bullets([note for note in model.notes if note != guess], "Notes"),
    ]
