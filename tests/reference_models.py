"""The tables and models of tests/inference/reference.R, and its figures."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import fitline

FIGURES = json.loads((Path(__file__).parent / "inference" / "reference.json").read_text())


def extended(table, gapped):
    i = np.arange(len(table))
    return table.with_columns(
        pl.when(pl.Series(i % 37 != 3)).then(pl.col(gapped)),
        w=np.where(i % 29 == 5, 0, 0.5 + i * 7 % 11 / 4),
        f=i * 5 % 4,
        firm=pl.Series([f"f{k}" for k in i // 9]),
        period=i * 11 % 31,
        band=pl.Series(np.array(["low", "mid", "top"])[i * i % 7 % 3]),
        site=pl.Series([f"s{k:02}" for k in i * 13 % 70]),
    )


def diabetes():
    return extended(fitline.example("diabetes"), "bmi")


def table_of(figures, request):
    name = figures["table"]
    if name in ("diabetes", "few"):
        return diabetes().head(40 if name == "few" else 442)
    path = request.getfixturevalue("shared_data") / "textbook" / f"{name.capitalize()}.csv"
    table = pl.read_csv(path, null_values="?", infer_schema_length=None)
    return extended(table, {"carseats": "Price", "auto": "weight"}[name])


def fit_of(figures, table, se="classical"):
    weights = {"weights": {"weights": "w"}, "frequency_weights": {"frequency_weights": "f"}, "none": {}}
    with warnings.catch_warnings(action="ignore", category=fitline.FitlineWarning):
        return fitline.ols(figures["formula"], table, se=se, **weights[figures["weighting"]])


def agree(ours, theirs, digits=9):
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), rtol=10.0**-digits, atol=0)
