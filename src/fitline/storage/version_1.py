"""The migration of a version 1 file's content to that of version 2. No figure is worked out anew."""

import re
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.cleaning.levels import label_of
from fitline.data.cleaning.numerals import take_apart
from fitline.data.reading import ColumnReading
from fitline.formula.learn import states_from_version_1
from fitline.formula.terms import terms_with_kinds
from fitline.schema import ArrayOf, require
from fitline.storage.version_2 import READING

_METHODS = {
    "least squares": "ols",
    "penalised": "penalised",
    "least angle": "lars",
    "subset": "subset",
    "cross-validated": "cross_validation",
}
_RENAMED = {
    "anchor": "pilot",
    "depth": "precision",
    "noise": "product_error",
    "jitter": "column_error",
    "rounding": "input_error",
    "directions": "inverse_factor",
    "direction_root": "unshifted_factor",
    "blind": "leverage_one",
    "lone_rows": "leverage_one_rows",
    "absorbed": "eliminated",
    "rows": "used",
}


def _plain(node: Any, earlier: dict[str, Any], path: str) -> Any:
    """Without type names, with references followed, and with the fields' new names."""
    if not isinstance(node, dict) or not ({"is", "same_as"} & node.keys()):
        return node
    if node.keys() == {"same_as"}:
        return earlier[node["same_as"]]
    if not isinstance(node.get("is"), str):  # A map whose key happens to be so spelt.
        return node
    fields = {_RENAMED.get(k, k): _plain(v, earlier, f"{path}.{k}") for k, v in node.items() if k != "is"}
    return earlier.setdefault(path, fields)


def _without(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    require(str(content.get("kind")) in _METHODS, "its kind")
    method, recipe, earlier = _METHODS[content["kind"]], content["recipe"], dict[str, Any]()
    # The keys may have been sorted, and a reference must come after what it names.
    keys = sorted(content["model"], key=lambda key: {"solution": 1, "covariance": 2}.get(key, 0))
    old = {key: content["model"][key] for key in keys}
    old |= {key: _plain(old[key], earlier, f"model.{key}") for key in keys if key not in ("units", "offered")}

    terms = terms_with_kinds(recipe["expanded"], {name: Kind(kind) for name, kind in recipe["kinds"].items()})
    spreads = {key: _without(spread, "is") for key, spread in recipe["spreads"].items()}
    estimate = {
        "selection": {key: recipe[key] for key in ("weights", "frequency", "required")}
        | dict.fromkeys(("order", "where", "weighting"))
        | {"impute": False, "unfilled": []},
        "coef": old["coef"],
        "line": old["line"],
    }
    columns = list(terms.predictor_kinds)
    if method == "ols":
        estimate |= _least_squares(old)
        details = {"descent": old["descent"]} if old.get("descent") else {}
        errors = _errors(old["covariance"])
    else:
        estimate |= _chosen(old, terms.intercept)
        details, errors = _details(method, old), None
        columns = list(old["offered"])[: old["offered_predictors"]] if method == "subset" else columns
    return {
        "method": "descent" if "descent" in details else method,
        "design": {
            "formula": recipe["formula"],
            "expanded": recipe["expanded"],
            "columns": recipe["kinds"],
            "levels": {
                name: [label_of(np.datetime64(one)) for one in own] if terms.kinds[name] is Kind.DATE else own
                for name, own in recipe["levels"].items()
            },
            "learned": states_from_version_1(terms, spreads),
            "totals": {},
        },
        "details": details,
        "estimate": estimate,
        "errors": errors,
        "holdout": old.get("holdout") and old["holdout"] | {"check_loss": None},
        "array_columns": columns if old["positional"] else None,
        "pandas": old["pandas"],
        "notes": old["remarks"],
        "readings": {name: READING.write(reading) for name, reading in _readings(old, recipe).items()},
    }


def _errors(covariance: dict[str, Any]) -> dict[str, Any]:
    """What version 1 called `cluster` is CR1."""
    name = re.sub("^cluster:", "cr1:", covariance["errors"]["name"])
    sandwich = covariance.get("sandwich")
    return {"se": name, "sandwich": sandwich and sandwich | {"degrees": None, "gap": None, "scaling": 1.0}}


def _readings(old: dict[str, Any], recipe: dict[str, Any]) -> dict[str, ColumnReading]:
    """Levels that were numbers were kept without their spelling."""
    readings = {name: ColumnReading(unit=unit) for name, unit in old.get("units", {}).items()}
    for name, levels in recipe["levels"].items():
        if all(map(take_apart, levels)):
            readings.setdefault(name, ColumnReading(numeric_levels=True))
    return readings


def _least_squares(old: dict[str, Any]) -> dict[str, Any]:
    moments, goodness, left = old["moments"], old["goodness"], old["solution"]["residual_squares"]
    weight = float(ArrayOf("any", "any", "any").read(moments["products"], "model.moments", {})[0, 0, 0])
    if old.get("descent") and old["covariance"]["goodness"] is not goodness:  # It stopped short.
        left = max(left, float(ArrayOf("any").read(old["descent"]["loss"], "model.descent", {})[-1]) * weight)
    return {
        "rows": moments["tally"],
        "goodness": goodness | {"weight": weight, "mean": "nan", "residual_squares": left},
        "moments": _without(moments, "tally"),
        "solution": _without(old["solution"], "slots"),
    }


def _chosen(old: dict[str, Any], centred: bool) -> dict[str, Any]:
    """These kept only mean squares, which are the sums of a total weight of 1."""
    total, share = old["spread"] ** 2, float(old["r_squared"])
    left = old["training_rmse"] ** 2 if "training_rmse" in old else max(0.0, total * (1 - share))
    goodness = {"centred": centred, "weight": 1.0, "total_squares": total, "residual_squares": left}
    goodness |= {"r_squared": old["r_squared"], "df_model": 0, "df_residual": 0, "notes": []}
    goodness |= dict.fromkeys(("mean", "sigma", "adj_r_squared", "log_likelihood", "aic", "bic"), "nan")
    return {"rows": old["counts"], "goodness": goodness, "moments": None, "solution": None}


def _details(method: str, old: dict[str, Any]) -> dict[str, Any]:
    same = {
        "penalised": ("choice", "path", "standardize", "l1_ratio", "rule"),
        "lars": ("choice", "path", "standardize", "entry_order", "l1_norms", "cp"),
        "subset": ("choice", "criterion", "rule", "sizes"),
        "cross_validation": ("mse", "std_error"),
    }[method]
    details = {key: old[key] for key in (*same, "validation")}
    if method == "cross_validation":
        return details | {"subject": "Least squares", "check_loss": None}
    details[{"penalised": "penalty", "lars": "variant", "subset": "search"}[method]] = old["method"]
    return details | ({"offered": old["candidates"]} if method == "subset" else {})
