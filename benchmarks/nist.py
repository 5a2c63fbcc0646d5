"""Correct digits on NIST's reference sets."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import fitline

HEADER = "| set | fitline | its errors | R `lm` | statsmodels | scikit-learn |\n| --- |" + " --: |" * 5
FOLDER = Path(__file__).parents[2] / "shared" / "data" / "nist"


def digits(found, certified):
    expected = np.array(certified, float)
    error = np.nan_to_num(
        np.abs(found - expected) / np.where(expected == 0, 1, np.abs(expected)), nan=1
    ).max()
    return f"{max(0, -np.log10(max(error, 1e-15))):.1f}"


def r_coefficients(formula, path):
    script = f'cat(sprintf("%.17g", coef(lm({formula}, read.csv(commandArgs(TRUE))))))'
    printed = subprocess.run(
        ["Rscript", "-e", script, path], capture_output=True, text=True, check=True
    ).stdout
    return np.array(printed.replace("NA", "nan").split(), float)


def races(_):
    if not FOLDER.is_dir():
        yield "The NIST files are absent."
        return
    for name, case in json.loads((FOLDER / "certified.json").read_text()).items():
        model, path = case["model"], FOLDER / case["file"]
        degree, intercept = model.get("polynomial_degree") or 1, model["intercept"]
        right = f"poly(x, {degree}, raw=TRUE)" if degree > 1 else " + ".join(model["columns"])
        formula = f"y ~ {right}{'' if intercept else ' - 1'}"
        data = pd.read_csv(path, dtype=float, float_precision="round_trip")
        X = np.column_stack([data[column] ** k for column in model["columns"] for k in range(1, degree + 1)])
        fit, scikit = fitline.ols(formula, path), LinearRegression(fit_intercept=intercept).fit(X, data.y)
        cells = [
            digits(fit.coef, case["coefficients"]),
            digits(fit.se, case["standard_deviations"]),
            digits(r_coefficients(formula, path), case["coefficients"]) if shutil.which("Rscript") else "",
            digits(
                sm.OLS(data.y.to_numpy(), sm.add_constant(X) if intercept else X).fit().params,
                case["coefficients"],
            ),
            digits([scikit.intercept_] * intercept + list(scikit.coef_), case["coefficients"]),
        ]
        yield f"| {name} | {' | '.join(cells)} |"
